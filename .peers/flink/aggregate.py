"""Runs a query over the files in the working folder as a streaming job, and prints its last result as MariaDB's client would."""

import sys
from collections import Counter
from datetime import datetime
from pathlib import Path

from pyflink.common import RowKind
from pyflink.table import EnvironmentSettings, TableEnvironment

COLUMNS = {
    "customers": "id INT, city STRING",
    "orders": "id BIGINT, customer INT, amount DECIMAL(12, 2), placed BIGINT",
}


def text(value):
    if isinstance(value, datetime):
        return value.isoformat(" ", "milliseconds")
    return "NULL" if value is None else str(value)


flink = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
for name, value in {
    # One reader keeps a file's order.
    "parallelism.default": "1",
    "table.exec.source.cdc-events-duplicate": "true",
    "table.local-time-zone": "UTC",
    # Python takes results slowly, so the job gives fewer on its way to the last.
    "table.exec.mini-batch.enabled": "true",
    "table.exec.mini-batch.allow-latency": "1 min",
    "table.exec.mini-batch.size": "5000",
    "jobmanager.bind-host": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
}.items():
    flink.get_config().set(name, value)
for table, columns in COLUMNS.items():
    flink.execute_sql(f"""
        CREATE TABLE {table}_log ({columns}, PRIMARY KEY (id) NOT ENFORCED)
        WITH ('connector' = 'filesystem', 'path' = '{Path(table).resolve()}.jsonl', 'format' = 'debezium-json')""")
flink.execute_sql("CREATE VIEW customers AS SELECT * FROM customers_log")
flink.execute_sql("""
    CREATE VIEW orders AS
    SELECT id, customer, amount, CAST(TO_TIMESTAMP_LTZ(placed, 3) AS TIMESTAMP(3)) AS placed FROM orders_log""")

result = Counter()
with flink.execute_sql(sys.argv[1]).collect() as changes:
    for row in changes:
        is_added = row.get_row_kind() in (RowKind.INSERT, RowKind.UPDATE_AFTER)
        result["\t".join(map(text, row))] += 1 if is_added else -1
print(*result.elements(), sep="\n")
