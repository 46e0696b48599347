//! Finishes the messages of a transaction that was cut into parts. Only here, in order, is it known which message
//! is a statement's first, how many came before it, and which is the transaction's last.

use std::sync::Arc;

use crate::binlog::event::Role;
use crate::binlog::query;
use crate::change::SqlText;
use crate::error::Result;
use crate::format::{Batch, CutQuery, Options, maxwell};
use crate::scan::chunk::Part;

pub struct Sequencer {
    options: Arc<Options>,
    /// The statement of the transaction's last message so far.
    last_statement: Option<u32>,
    ordinal: u64,
    /// The last message so far, until it is known whether it gets `xoffset` or `commit`.
    held: Option<Batch>,
}

impl Sequencer {
    pub fn new(options: Arc<Options>) -> Self {
        Self { options, last_statement: None, ordinal: 0, held: None }
    }

    pub fn take(
        &mut self,
        part: &Part,
        mut batch: Batch,
        cut_query: Option<CutQuery>,
        out: &mut impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        if let (Some(cut_query), Some((segment, offset))) =
            (cut_query.filter(|_| self.last_statement != part.statement), part.context.first())
        {
            let mut decrypted = Vec::new();
            let event = segment.whole_event(*offset, &mut decrypted)?;
            if event.header.role() == Role::Annotation {
                cut_query.restore(&mut batch, SqlText { bytes: query::annotation(&event), ..SqlText::default() });
            }
        }
        let Some(last) = batch.messages().last().copied() else { return Ok(()) };
        self.last_statement = Some(last.statement);
        if self.held.is_none() && !batch.messages().iter().any(|message| message.is_counted()) {
            return out(batch);
        }
        let mut number = |bytes: &mut Vec<u8>| {
            self.options.maxwell.write_ordinal(self.ordinal, bytes);
            self.ordinal += 1;
        };
        if let Some(held) = self.held.take() {
            out(held.copy(0..1, &mut number))?;
        }
        let (count, settled) = (batch.messages().len(), batch.messages().len() - usize::from(last.is_counted()));
        self.held = (settled < count).then(|| batch.copy(settled..count, |_| {}));
        if settled > 0 { out(batch.copy(0..settled, number)) } else { Ok(()) }
    }

    pub fn end_transaction(&mut self, out: &mut impl FnMut(Batch) -> Result<()>) -> Result<()> {
        (self.last_statement, self.ordinal) = (None, 0);
        self.held.take().map_or(Ok(()), |held| out(held.copy(0..1, |bytes| bytes.extend_from_slice(maxwell::COMMIT))))
    }
}
