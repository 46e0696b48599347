#!/bin/bash
# Takes an order twice a second, and bills every other one. Each event is in its order's transaction, and is deleted at once.
set -euo pipefail
trap exit TERM
mariadb --host mariadb --execute "
    CREATE DATABASE IF NOT EXISTS shop;
    CREATE TABLE IF NOT EXISTS shop.orders (id INT PRIMARY KEY AUTO_INCREMENT);
    CREATE TABLE IF NOT EXISTS shop.outbox (
        id CHAR(36) PRIMARY KEY, aggregatetype VARCHAR(255), aggregateid VARCHAR(255), type VARCHAR(255), payload JSON
    )"
while sleep 0.5; do
    mariadb --host mariadb shop --execute "
        BEGIN;
        INSERT orders VALUES ();
        SET @id = LAST_INSERT_ID();
        INSERT outbox VALUES (UUID(), 'order', @id, 'OrderPlaced', JSON_OBJECT('order', @id));
        INSERT outbox SELECT UUID(), 'invoice', @id, 'InvoiceDue', JSON_OBJECT('order', @id) FROM dual WHERE @id % 2 = 0;
        DELETE FROM outbox;
        COMMIT"
done
