//! Transaction metadata: the messages BEGIN and END, and each change's place between them.

use serde_json::{Value, json};

use super::schema::{self, Schema, optional, required};
use crate::change::Transaction;
use crate::format::{Framing, TableCount};

pub struct TransactionMetadata {
    pub has_key_schemas: bool,
    pub has_value_schemas: bool,
}

impl Framing for TransactionMetadata {
    fn write_begin(&self, transaction: &Transaction, out: &mut Vec<u8>) {
        self.write_marker(transaction, None, out);
    }

    fn write_end(&self, transaction: &Transaction, counts: &[TableCount], out: &mut Vec<u8>) {
        self.write_marker(transaction, Some(counts), out);
    }

    fn write_key(&self, transaction: &Transaction, out: &mut Vec<u8>) {
        let schema = || Schema::structure(vec![required("id", "string")]).logical(&name("Key"));
        schema::write_with(self.has_key_schemas.then(schema), &json!({ "id": id(transaction) }), out);
    }

    fn write_order(&self, transaction: &Transaction, in_all: u64, in_table: u64, out: &mut Vec<u8>) {
        let order = json!({ "id": id(transaction), "total_order": in_all, "data_collection_order": in_table });
        schema::write_with(None, &order, out);
    }
}

impl TransactionMetadata {
    /// `counts` is `None` at the start.
    fn write_marker(&self, transaction: &Transaction, counts: Option<&[TableCount]>, out: &mut Vec<u8>) {
        let collection = |TableCount { table, messages }: &TableCount| json!({ "data_collection": format!("{}.{}", table.database, table.table), "event_count": messages });
        let micros = transaction.commit_micros.map_or(u64::from(transaction.timestamp) * 1_000_000, u64::from);
        let marker = json!({
            "status": if counts.is_some() { "END" } else { "BEGIN" },
            "id": id(transaction),
            "event_count": counts.map(|counts| counts.iter().map(|count| count.messages).sum::<u64>()),
            "data_collections": counts.map(|counts| counts.iter().map(collection).collect::<Value>()),
            "ts_ms": micros / 1000,
        });
        schema::write_with(self.has_value_schemas.then(marker_schema), &marker, out);
    }
}

/// Its GTID, or else where it ends.
fn id(transaction: &Transaction) -> String {
    let end = transaction.end;
    transaction.gtid.as_ref().map_or_else(|| format!("file={},pos={}", end.file, end.offset), ToString::to_string)
}

fn name(part: &str) -> String {
    format!("io.debezium.connector.common.TransactionMetadata{part}")
}

fn marker_schema() -> Schema {
    let collection = Schema::structure(vec![required("data_collection", "string"), required("event_count", "int64")]);
    let fields = vec![
        required("status", "string"),
        required("id", "string"),
        optional("event_count", "int64"),
        Schema::array(collection.logical("event.collection")).optional_if(true).field("data_collections"),
        required("ts_ms", "int64"),
    ];
    Schema::structure(fields).logical(&name("Value"))
}
