//! Counts that wait for a commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::change::{Operation, OperationCounts};
use crate::pipeline::message::Batch;
use crate::schema::sql::TableName;

#[derive(Default)]
pub struct Tally {
    pub messages: u64,
    pub(super) loaded_rows: u64,
    pub(super) bytes: u64,
    pub(super) by_table: BTreeMap<Arc<TableName>, OperationCounts>,
    /// That of the last message.
    pub event_time: Option<u32>,
}

impl Tally {
    /// Counts the batch's messages from `first` on. There must be one.
    pub fn add(&mut self, batch: &Batch, first: usize) {
        let range = first..batch.len();
        let last = batch.envelope(batch.len() - 1);
        self.messages += range.len() as u64;
        if last.is_loaded && last.has_values {
            self.loaded_rows += range.len() as u64;
        }
        self.bytes += batch.lines(range.clone()).len() as u64;
        self.event_time = Some(last.timestamp);
        for (table, counts) in batch.counts_by_table(range) {
            let totals = self.by_table.entry(table.clone()).or_default();
            for operation in Operation::ALL {
                totals[operation] += counts[operation];
            }
        }
    }
}
