//! Messages that travel together from a worker to the sink.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use super::routing::Route;
use crate::change::{ChangeId, Operation, Transaction};
use crate::sql::TableName;

/// What a sink needs to know about a message without reading it.
#[derive(Debug, Clone, Copy)]
pub struct Envelope {
    pub id: ChangeId,
    pub operation: Operation,
    /// It came from SQL text, so it may concern any number of rows.
    pub from_statement: bool,
    pub route: Route,
    /// The place in the transaction of its statement's first event.
    pub statement: u32,
    /// Where its line ends, after the newline.
    pub(super) end: usize,
    pub(super) key_end: usize,
    /// How far into the line Maxwell's `xoffset` or `commit` goes; 0 for a message that has neither.
    pub(super) ordinal_slot: usize,
    pub(super) table: u32,
    pub(super) commit: u32,
}

/// JSON lines, back to back, with an envelope each.
#[derive(Default)]
pub struct Batch {
    pub(super) bytes: Vec<u8>,
    pub(super) messages: Vec<Envelope>,
    pub(super) keys: Vec<u8>,
    pub(super) tables: Vec<Arc<TableName>>,
    pub(super) commits: Vec<Transaction>,
}

/// Buffers of dropped batches. The allocator would hand ones this large back to the kernel and fault them in again.
static SPARE: Mutex<Vec<(Vec<u8>, Vec<Envelope>)>> = Mutex::new(Vec::new());
const MOST_SPARE: usize = 64;
const SPARE_CAPACITY: std::ops::RangeInclusive<usize> = 64 << 10..=300 << 10;

impl Drop for Batch {
    fn drop(&mut self) {
        if SPARE_CAPACITY.contains(&self.bytes.capacity()) {
            self.truncate(0);
            let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
            if spare.len() < MOST_SPARE {
                spare.push((std::mem::take(&mut self.bytes), std::mem::take(&mut self.messages)));
            }
        }
    }
}

impl Batch {
    pub(super) fn recycled() -> Self {
        let mut batch = Self::default();
        (batch.bytes, batch.messages) = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        batch
    }

    pub fn messages(&self) -> &[Envelope] {
        &self.messages
    }

    #[inline]
    pub(super) fn used_bytes(&self) -> usize {
        self.bytes.len() + self.messages.len() * size_of::<Envelope>()
    }

    /// The memory that it holds, used or not.
    pub fn footprint(&self) -> usize {
        self.bytes.capacity() + self.keys.capacity() + self.messages.capacity() * size_of::<Envelope>()
    }

    pub(super) fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.messages[previous].end)
    }

    fn key_start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.messages[previous].key_end)
    }

    /// Whole lines, each with its newline.
    pub fn lines(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[self.start_of(range.start)..self.start_of(range.end)]
    }

    /// One message, without the newline.
    pub fn body(&self, index: usize) -> &[u8] {
        &self.bytes[self.start_of(index)..self.messages[index].end - 1]
    }

    /// Maxwell's message key, if the routing asked for it.
    pub fn key(&self, index: usize) -> &[u8] {
        &self.keys[self.key_start_of(index)..self.messages[index].key_end]
    }

    pub fn table(&self, index: usize) -> &Arc<TableName> {
        &self.tables[self.messages[index].table as usize]
    }

    pub fn commit(&self, index: usize) -> &Transaction {
        &self.commits[self.messages[index].commit as usize]
    }

    /// How many of these messages each table has, by operation. A table may come more than once.
    pub fn tally(&self, range: Range<usize>) -> Vec<(&Arc<TableName>, [u64; Operation::ALL.len()])> {
        let messages = &self.messages[range];
        let first = messages.iter().map(|message| message.table).min().unwrap_or(0) as usize;
        let last = messages.iter().map(|message| message.table + 1).max().unwrap_or(0) as usize;
        let mut counts: Vec<_> = self.tables[first..last].iter().map(|table| (table, [0; _])).collect();
        messages.iter().for_each(|message| counts[message.table as usize - first].1[message.operation as usize] += 1);
        counts
    }

    pub(super) fn truncate(&mut self, count: usize) {
        self.bytes.truncate(self.start_of(count));
        self.keys.truncate(self.key_start_of(count));
        self.messages.truncate(count);
    }

    #[inline]
    pub(super) fn table_index(&mut self, name: &Arc<TableName>) -> u32 {
        let recent = || self.tables.iter().rev().take(16);
        let found =
            recent().position(|known| Arc::ptr_eq(known, name)).or_else(|| recent().position(|known| known == name));
        if found.is_none() {
            self.tables.push(name.clone());
        }
        (self.tables.len() - 1 - found.unwrap_or(0)) as u32
    }

    #[inline]
    pub(super) fn commit_index(&mut self, commit: &Transaction) -> u32 {
        if self.commits.last().is_none_or(|last| (last.file, last.offset) != (commit.file, commit.offset)) {
            self.commits.push(commit.clone());
        }
        (self.commits.len() - 1) as u32
    }

    /// Replaces a range of one message's line.
    pub(super) fn splice(&mut self, index: usize, range: Range<usize>, text: &[u8]) {
        let (start, old_length) = (self.start_of(index), self.bytes.len());
        let length = old_length + text.len() - range.len();
        self.bytes.resize(length.max(old_length), 0);
        self.bytes.copy_within(start + range.end..old_length, start + range.start + text.len());
        self.bytes[start + range.start..][..text.len()].copy_from_slice(text);
        self.bytes.truncate(length);
        if self.messages[index].ordinal_slot > range.start {
            self.messages[index].ordinal_slot = self.messages[index].ordinal_slot + text.len() - range.len();
        }
        self.messages[index..].iter_mut().for_each(|message| message.end = message.end + text.len() - range.len());
    }

    /// Copies messages into a new batch. Each one that has an ordinal slot gets what `fill` writes there.
    pub fn copy(&self, range: Range<usize>, mut fill: impl FnMut(&mut Vec<u8>)) -> Self {
        let mut copy = if range.len() > 1 { Self::recycled() } else { Self::default() };
        for index in range {
            let mut envelope = self.messages[index];
            let (head, tail) = self.lines(index..index + 1).split_at(envelope.ordinal_slot);
            copy.bytes.extend_from_slice(head);
            if envelope.ordinal_slot > 0 {
                fill(&mut copy.bytes);
            }
            copy.bytes.extend_from_slice(tail);
            copy.keys.extend_from_slice(self.key(index));
            (envelope.end, envelope.key_end) = (copy.bytes.len(), copy.keys.len());
            (envelope.table, envelope.commit) =
                (copy.table_index(self.table(index)), copy.commit_index(self.commit(index)));
            copy.messages.push(envelope);
        }
        copy
    }
}

impl Envelope {
    /// Whether Maxwell's `xoffset` or `commit` has a place in this message.
    pub fn is_counted(&self) -> bool {
        self.ordinal_slot > 0
    }
}
