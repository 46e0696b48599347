#!/bin/sh
exec mariadb-admin --silent --protocol=tcp ping
