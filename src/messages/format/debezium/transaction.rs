//! Transaction metadata: the messages BEGIN and END, and each change's place between them.

use serde::{Serialize, Serializer};

use super::schema::{self, Schema, optional, required};
use crate::change::Transaction;
use crate::pipeline::format::{Framing, TableCount};

pub struct TransactionMetadata {
    pub has_key_schemas: bool,
    pub has_value_schemas: bool,
}

/// The transaction's GTID, or else where it ends.
struct Id<'a>(&'a Transaction);

#[derive(Serialize)]
struct Key<'a> {
    id: Id<'a>,
}

#[derive(Serialize)]
struct Order<'a> {
    id: Id<'a>,
    total_order: u64,
    data_collection_order: u64,
}

#[derive(Serialize)]
struct Marker<'a> {
    status: &'static str,
    id: Id<'a>,
    event_count: Option<u64>,
    data_collections: Option<Vec<Collection>>,
    ts_ms: u64,
}

#[derive(Serialize)]
struct Collection {
    data_collection: String,
    event_count: u64,
}

impl Framing for TransactionMetadata {
    fn write_begin(&self, transaction: &Transaction, out: &mut Vec<u8>) {
        schema::write_with(self.has_value_schemas.then(marker_schema), &Marker::begin(transaction), out);
    }

    fn write_end(&self, transaction: &Transaction, counts: &[TableCount], out: &mut Vec<u8>) {
        let collection = |TableCount { table, messages }: &TableCount| Collection {
            data_collection: [&table.database[..], &table.table].join("."),
            event_count: *messages,
        };
        let marker = Marker {
            status: "END",
            event_count: Some(counts.iter().map(|count| count.messages).sum()),
            data_collections: Some(counts.iter().map(collection).collect()),
            ..Marker::begin(transaction)
        };
        schema::write_with(self.has_value_schemas.then(marker_schema), &marker, out);
    }

    fn write_key(&self, transaction: &Transaction, out: &mut Vec<u8>) {
        let schema = || Schema::structure(vec![required("id", "string")]).logical(&name("Key"));
        schema::write_with(self.has_key_schemas.then(schema), &Key { id: Id(transaction) }, out);
    }

    fn write_order(&self, transaction: &Transaction, in_all: u64, in_table: u64, out: &mut Vec<u8>) {
        let order = Order { id: Id(transaction), total_order: in_all, data_collection_order: in_table };
        schema::write_with(None, &order, out);
    }
}

impl<'a> Marker<'a> {
    fn begin(transaction: &'a Transaction) -> Self {
        let micros = transaction.commit_micros.map_or(u64::from(transaction.timestamp) * 1_000_000, u64::from);
        Self { status: "BEGIN", id: Id(transaction), event_count: None, data_collections: None, ts_ms: micros / 1000 }
    }
}

impl Serialize for Id<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Transaction { gtid, end, .. } = self.0;
        match gtid {
            Some(gtid) => serializer.collect_str(gtid),
            None => serializer.collect_str(&format_args!("file={},pos={}", end.file, end.offset)),
        }
    }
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
