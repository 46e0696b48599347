CREATE DATABASE example CHARACTER SET utf8mb4;
CREATE TABLE example.people (
    id INT PRIMARY KEY AUTO_INCREMENT,
    name VARCHAR(50),
    last_name VARCHAR(50)
);
INSERT INTO example.people (name, last_name) VALUES ('Santos', 'Dumont');
