//! Finishes the messages of a transaction that was cut into parts. Only here, in order, is it known which message
//! is a statement's first, how many came before it, and which is the transaction's last.

use super::encoder::EncodedBatch;
use crate::base::error::Result;
use crate::binlog::event::Role;
use crate::binlog::query;
use crate::change::SqlText;
use crate::pipeline::format::{AnyFormat, StatementText, TransactionPosition};
use crate::pipeline::message::Batch;
use crate::pipeline::scan::chunk::TransactionPart;

pub struct Sequencer {
    format: Box<dyn AnyFormat>,
    /// The statement of the transaction's last message so far.
    last_statement: Option<u32>,
    next_index: u64,
    /// The latest batch, until it is known whether it ends the transaction.
    held: Option<Batch>,
}

impl Sequencer {
    pub fn new(format: Box<dyn AnyFormat>) -> Self {
        Self { format, last_statement: None, next_index: 0, held: None }
    }

    /// Takes a batch, which is not empty, and returns the one before it.
    pub fn push(&mut self, part: &TransactionPart, encoded: EncodedBatch) -> Result<Option<Batch>> {
        let mut batch = encoded.batch;
        if encoded.starts_with_short_text && self.last_statement != part.statement {
            restore_text(&mut batch, part)?;
        }
        self.last_statement = Some(batch.envelope(batch.len() - 1).statement);
        Ok(self.held.replace(batch).map(|earlier| self.with_positions(earlier)))
    }

    /// Returns the latest batch, once another is sure to follow.
    pub fn release(&mut self) -> Option<Batch> {
        self.held.take().map(|batch| self.with_positions(batch))
    }

    /// Returns the transaction's last batch.
    pub fn end_transaction(&mut self) -> Option<Batch> {
        let last = self.held.take().map(|mut batch| {
            batch.end_transaction();
            self.with_positions(batch)
        });
        self.last_statement = None;
        self.next_index = 0;
        last
    }

    /// After a failure: the messages that are known not to be the transaction's last.
    pub fn salvage(&mut self) -> Option<Batch> {
        let mut batch = self.held.take()?;
        batch.truncate(batch.len() - 1);
        Some(self.with_positions(batch))
    }

    fn with_positions(&mut self, mut batch: Batch) -> Batch {
        if batch.envelopes().all(|envelope| envelope.spans.position.is_none()) {
            return batch;
        }
        let mut text = Vec::new();
        if batch.len() == 1 {
            self.fill_position(&mut batch, 0, &mut text);
            return batch;
        }
        // Filling them in where they are would move the rest of the batch for each.
        let mut filled = Batch::recycled(batch.encoding());
        for index in 0..batch.len() {
            filled.push_copy(&batch, index);
            self.fill_position(&mut filled, index, &mut text);
        }
        filled
    }

    fn fill_position(&mut self, batch: &mut Batch, index: usize, text: &mut Vec<u8>) {
        let envelope = batch.envelope(index);
        if envelope.spans.position.is_some() {
            let position = TransactionPosition { index: self.next_index, is_last: envelope.ends_transaction };
            self.next_index += 1;
            text.clear();
            self.format.write_position(position, text);
            batch.set_position(index, text);
        }
    }
}

/// Gives the batch's first message the whole text of the statement that its part continues.
fn restore_text(batch: &mut Batch, part: &TransactionPart) -> Result<()> {
    let Some(first) = part.context.first() else { return Ok(()) };
    let mut decrypted = Vec::new();
    let event = first.segment.whole_event(first.offset, &mut decrypted)?;
    if event.header.role() == Role::Annotation {
        let mut whole = Vec::new();
        StatementText::write_whole(SqlText { bytes: query::annotation(&event), ..SqlText::default() }, &mut whole);
        batch.set_statement_text(0, &whole);
    }
    Ok(())
}
