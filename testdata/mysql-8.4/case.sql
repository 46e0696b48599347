-- Run on MySQL 8.4 with gtid_mode=ON and binlog_rows_query_log_events=ON. selected.jsonl is what the calls print.
-- The last update logs a change to a document without the document, so it has no line there.
SET NAMES utf8mb4;
CREATE DATABASE d;
USE d;
CREATE TABLE t (id INT UNSIGNED PRIMARY KEY, j JSON, s VARCHAR(9) CHARSET gb18030, at DATETIME(3), e ENUM('lo','hí'), m DECIMAL(20,4), KEY ((id + 1)));
SET sql_log_bin = 0;
CREATE PROCEDURE show_row(wanted INT UNSIGNED) SELECT JSON_OBJECT('id', CAST(id AS CHAR), 'j', QUOTE(CAST(j AS CHAR)), 's', QUOTE(CONVERT(s USING utf8mb4)), 'at', QUOTE(at), 'e', QUOTE(e), 'm', IFNULL(CAST(m AS CHAR), 'NULL')) FROM t WHERE id = wanted;
SET sql_log_bin = 1;
INSERT INTO t VALUES (4000000000, '{"b": [1, -70000, 18446744073709551615, 2.5, 1.0, 1e15, 1e300, 1e-16, true, null], "aa": {"é\\n": "😀\\""}, "": {}}', '表😀', '2024-02-29 01:02:03.4', 'hí', -1.5);
CALL show_row(4000000000);
INSERT INTO t (id, j) VALUES (1, JSON_ARRAY(1.50, DATE '2012-03-18', TIME '-87:31:46.5', TIMESTAMP '2012-03-18 11:30:45', X'CAFE', JSON_OBJECT('large', REPEAT('x', 66000), 'n', -70000)));
CALL show_row(1);
DELETE FROM t WHERE id = 1;
SELECT '{}';
SET binlog_row_value_options = PARTIAL_JSON;
UPDATE t SET j = JSON_REMOVE(JSON_SET(j, '$.b[0]', 7, '$.aa."é\\n"', 'z'), '$.b[3]');
CALL show_row(4000000000);
SET binlog_transaction_compression = ON, gtid_next = 'AUTOMATIC:mine';
INSERT INTO t (id, j) VALUES (2, JSON_ARRAY(REPEAT('ab', 300)));
CALL show_row(2);
SET binlog_row_image = MINIMAL;
UPDATE t SET j = JSON_SET(j, '$.b[0]', 8) WHERE id > 2;
