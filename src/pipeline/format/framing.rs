//! The further contract of a format that marks the start and the end of each transaction.

use std::sync::Arc;

use crate::change::Transaction;
use crate::schema::sql::TableName;

pub struct TableCount {
    pub table: Arc<TableName>,
    pub messages: u64,
}

/// It is used in the log's order, for the messages that have called `MessageWriter::position`.
pub trait Framing {
    fn write_begin(&self, transaction: &Transaction, out: &mut Vec<u8>);

    /// The tables are in the order in which they first came.
    fn write_end(&self, transaction: &Transaction, counts: &[TableCount], out: &mut Vec<u8>);

    /// The key of those two.
    fn write_key(&self, transaction: &Transaction, out: &mut Vec<u8>);

    /// A message's position, from 1: among all of the transaction, and among those of its table.
    fn write_order(&self, transaction: &Transaction, in_all: u64, in_table: u64, out: &mut Vec<u8>);
}
