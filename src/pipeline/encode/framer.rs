//! Puts a message before and after each transaction, and numbers those between. It sees all batches in order.
//!
//! A run starts again only between two transactions, so the numbers and the ids are the same at every sending.

use std::collections::HashMap;
use std::sync::Arc;

use super::address::address_next;
use crate::binlog::value::Scratch;
use crate::change::addressing::Addressing;
use crate::change::{ChangeId, Operation, Subject, Transaction};
use crate::pipeline::format::{Framing, TableCount};
use crate::pipeline::message::{Batch, Envelope, Route, Spans};
use crate::pipeline::routing::KeyedRouting;
use crate::schema::sql::TableName;

/// It stands for an event's index in ids, and sorts after a transaction's rows and before the rows of a load.
const END_EVENT: u32 = (1 << 31) - 1;

pub struct Framer {
    framing: Box<dyn Framing>,
    routing: KeyedRouting,
    addressing: Arc<Addressing>,
    /// Empty between transactions.
    counts: Vec<TableCount>,
    indexes: HashMap<Arc<TableName>, usize>,
    total: u64,
    no_table: Arc<TableName>,
}

impl Framer {
    pub fn new(framing: Box<dyn Framing>, routing: KeyedRouting, addressing: Arc<Addressing>) -> Self {
        Self {
            framing,
            routing,
            addressing,
            counts: Vec::new(),
            indexes: HashMap::new(),
            total: 0,
            no_table: Arc::default(),
        }
    }

    pub fn frame(&mut self, batch: &Batch) -> Batch {
        let mut framed = Batch::recycled(batch.encoding());
        let mut text = Vec::new();
        for (index, envelope) in batch.envelopes().enumerate() {
            let transaction = batch.transaction(index);
            let is_numbered = envelope.spans.position.is_some();
            if is_numbered && self.total == 0 {
                self.framing.write_begin(transaction, framed.body_buffer());
                // The event before a first row has no message, and is past the DDL of a CREATE ... SELECT.
                self.end_marker(&mut framed, transaction, envelope.id.event.saturating_sub(1), envelope.timestamp);
            }
            let is_framed = is_numbered || self.total > 0;
            let ends_transaction = envelope.ends_transaction && !is_framed;
            framed.push_copy_as(batch, index, Envelope { ends_transaction, ..*envelope });
            if is_numbered {
                let in_table = self.count(batch.table(index));
                text.clear();
                self.framing.write_order(transaction, self.total, in_table, &mut text);
                framed.set_position(framed.len() - 1, &text);
            }
            if is_framed && envelope.ends_transaction {
                self.framing.write_end(transaction, &self.counts, framed.body_buffer());
                self.end_marker(&mut framed, transaction, END_EVENT, envelope.timestamp);
                self.counts.clear();
                self.indexes.clear();
                self.total = 0;
            }
        }
        framed
    }

    /// Returns how many messages the table has had with this one.
    fn count(&mut self, table: &Arc<TableName>) -> u64 {
        let index = *self.indexes.entry(table.clone()).or_insert(self.counts.len());
        if index == self.counts.len() {
            self.counts.push(TableCount { table: table.clone(), messages: 0 });
        }
        self.total += 1;
        self.counts[index].messages += 1;
        self.counts[index].messages
    }

    fn end_marker(&self, batch: &mut Batch, transaction: &Transaction, event: u32, timestamp: u32) {
        let keys = batch.key_buffer();
        let start = keys.len();
        if self.routing.wants_keys {
            self.framing.write_key(transaction, keys);
        }
        let envelope = Envelope {
            id: ChangeId::new(transaction.end, event, 0, transaction.stamp),
            operation: Operation::Transaction,
            from_statement: true,
            is_loaded: false,
            ends_transaction: event == END_EVENT,
            has_values: false,
            route: self.routing.route(Route::default(), &keys[start..], &self.no_table),
            statement: event,
            timestamp,
            spans: Spans::default(),
        };
        let subject = Subject::whole(&self.no_table, Operation::Transaction);
        // Only a row's values can fail.
        let _ = address_next(&self.addressing, subject, &mut Scratch::default(), batch);
        batch.end_message(envelope, &self.no_table, None, transaction);
    }
}
