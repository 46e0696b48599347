CREATE DATABASE shop CHARACTER SET utf8mb4;
USE shop;
CREATE TABLE people (id INT PRIMARY KEY, name VARCHAR(40));
CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, person INT, total DECIMAL(8,2),
  FOREIGN KEY (person) REFERENCES people (id) ON DELETE CASCADE);
INSERT people VALUES (1, 'Ana'), (2, 'Bruno');
INSERT orders (person, total) VALUES (1, 19.90), (2, 5.00), (1, 7.25);
-- forget
-- dump: nightly.sql
ALTER TABLE orders ADD state VARCHAR(10) NOT NULL DEFAULT 'new';
UPDATE orders SET state = 'paid' WHERE id = 1;
DELETE FROM people WHERE id = 2;
INSERT orders (person, total) VALUES (1, 120.00);
DROP TABLE orders;
