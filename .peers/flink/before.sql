CREATE DATABASE shop;
USE shop;
CREATE TABLE customers (id INT PRIMARY KEY, city VARCHAR(20));
CREATE TABLE orders (id BIGINT PRIMARY KEY, customer INT NOT NULL, amount DECIMAL(12,2), placed DATETIME(3) NOT NULL);
INSERT customers SELECT seq, ELT(seq % 5, 'Recife', 'São Paulo', '東京', 'O''Fallon 😀') FROM seq_1_to_500;
INSERT orders SELECT seq, 1 + seq % 500, RAND(1) * 2000 - 100, '2026-01-01' + INTERVAL seq * 61.5 SECOND FROM seq_1_to_20000;

DELIMITER //
CREATE PROCEDURE write_at_random(rounds INT)
BEGIN
    FOR round IN 1..rounds DO
        SET @order = FLOOR(RAND() * 20000), @customer = FLOOR(RAND() * 500), @new = (SELECT MAX(id) + 1 FROM orders);
        CASE round % 7
            WHEN 0 THEN INSERT orders VALUES (@new, @customer, NULL, NOW(3));
            WHEN 1 THEN UPDATE orders SET amount = amount * 1.5, customer = @customer WHERE id BETWEEN @order AND @order + 9;
            WHEN 2 THEN DELETE FROM orders WHERE id BETWEEN @order AND @order + 2;
            WHEN 3 THEN UPDATE orders SET id = @new, amount = -amount WHERE id = @order;
            WHEN 4 THEN UPDATE IGNORE orders SET id = @order WHERE id = @new - 1;
            WHEN 5 THEN UPDATE customers SET city = ELT(1 + @order % 3, 'Recife', 'Köln') WHERE id = @customer;
            WHEN 6 THEN UPDATE IGNORE customers SET id = @order % 600 WHERE id = @customer;
        END CASE;
        DO SLEEP(0.002);
    END FOR;
END//
