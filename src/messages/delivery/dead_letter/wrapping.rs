//! What a dead letter keeps beside its message, so that it can be sent again as it was. It is a stored format.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::binlog::position::parse_gtid;
use crate::change::{ChangeId, Operation, Transaction};
use crate::pipeline::message::{Batch, Encoding, Envelope, Header, Route, Spans};
use crate::schema::sql::TableName;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Wrapping {
    database: String,
    table: String,
    #[serde(rename = "type")]
    operation: String,
    gtid: Option<String>,
    commit: bool,
    hash: u32,
    #[serde(skip_serializing_if = "String::is_empty")]
    key: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub address: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    headers: Vec<(String, String)>,
    /// The exact bytes of a message that is not in the line as JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    base64: Option<String>,
}

impl Wrapping {
    pub fn of(batch: &Batch, index: usize, is_body_exact: bool) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let (TableName { database, table }, envelope) = (TableName::clone(batch.table(index)), batch.envelope(index));
        Self {
            database,
            table,
            operation: envelope.operation.name().into(),
            gtid: batch.transaction(index).gtid.as_ref().map(ToString::to_string),
            commit: envelope.ends_transaction,
            hash: envelope.route.hash,
            key: text(batch.key(index)),
            address: text(batch.address(index)),
            headers: batch.headers(index).map(|header| (header.name.to_string(), text(&header.value))).collect(),
            base64: (!is_body_exact).then(|| BASE64_STANDARD.encode(batch.body(index))),
        }
    }

    pub fn table(&self) -> TableName {
        TableName::new(&self.database, &self.table)
    }

    /// `message` is as the line has it. `None` if the bytes are damaged.
    pub fn around(&self, id: ChangeId, message: &str, encoding: Encoding) -> Option<Batch> {
        let mut batch = Batch::new(encoding);
        match &self.base64 {
            Some(exact) => BASE64_STANDARD.decode_vec(exact, batch.body_buffer()).ok()?,
            None if message == "null" => {}
            None => batch.body_buffer().extend_from_slice(message.as_bytes()),
        }
        batch.key_buffer().extend_from_slice(self.key.as_bytes());
        batch.address_buffer().extend_from_slice(self.address.as_bytes());
        self.headers.iter().for_each(|(name, value)| {
            batch.add_header(Header { name: name.as_str().into(), value: value.clone().into() })
        });
        let envelope = Envelope {
            id,
            operation: Operation::ALL
                .into_iter()
                .find(|known| known.name() == self.operation)
                .unwrap_or(Operation::Insert),
            from_statement: false,
            is_loaded: false,
            ends_transaction: self.commit,
            has_values: true,
            route: Route::to(self.hash),
            statement: 0,
            timestamp: 0,
            spans: Spans::default(),
        };
        let transaction = Transaction { gtid: self.gtid.as_deref().and_then(parse_gtid), ..Transaction::default() };
        batch.end_message(envelope, &Arc::new(self.table()), None, &transaction);
        Some(batch)
    }
}
