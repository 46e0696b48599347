//! Messages that travel together from a worker to the sink.

use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, Mutex, PoisonError};

use super::{Encoding, Envelope, Span};
use crate::binlog::shrink_buffer;
use crate::change::{KeyColumns, OperationCounts, Transaction};
use crate::schema::sql::TableName;

/// Messages back to back, each followed by a newline, so that any run of them can be written as it is.
pub struct Batch {
    encoding: Encoding,
    buffers: Buffers,
    keys: Vec<u8>,
    addresses: Vec<u8>,
    /// They are in order, each with its message's index.
    headers: Vec<(usize, Header)>,
    header_bytes: usize,
    tables: Vec<Table>,
    transactions: Vec<Transaction>,
}

/// What goes beside a message, for a receiver that has headers.
#[derive(Clone)]
pub struct Header {
    pub name: Arc<str>,
    pub value: Vec<u8>,
}

struct Table {
    name: Arc<TableName>,
    key_columns: Option<Arc<KeyColumns>>,
}

#[derive(Default)]
struct Buffers {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
}

/// An envelope, and where the rest of its message is in the batch.
#[derive(Clone, Copy)]
struct Entry {
    envelope: Envelope,
    /// After the newline.
    line_end: usize,
    key_end: u32,
    address_end: u32,
    table: u32,
    transaction: u32,
}

/// Buffers of dropped batches. The allocator would hand ones this large back to the kernel and fault them in again.
static SPARE: Mutex<Vec<Buffers>> = Mutex::new(Vec::new());
const MOST_SPARE_BYTES: usize = 16 << 20;
const SPARE_CAPACITY: RangeInclusive<usize> = 64 << 10..=2 << 20;

impl Drop for Batch {
    fn drop(&mut self) {
        if SPARE_CAPACITY.contains(&self.buffers.bytes.capacity()) {
            self.truncate(0);
            let mut spare = SPARE.lock().unwrap_or_else(PoisonError::into_inner);
            if spare.iter().map(|buffers| buffers.bytes.capacity()).sum::<usize>() < MOST_SPARE_BYTES {
                spare.push(std::mem::take(&mut self.buffers));
            }
        } else {
            shrink_buffer(&mut self.buffers.bytes);
        }
    }
}

impl Batch {
    pub fn new(encoding: Encoding) -> Self {
        Self {
            encoding,
            buffers: Buffers::default(),
            keys: Vec::new(),
            addresses: Vec::new(),
            headers: Vec::new(),
            header_bytes: 0,
            tables: Vec::new(),
            transactions: Vec::new(),
        }
    }

    /// An empty batch that takes over the buffers of a dropped one, if there is one.
    pub fn recycled(encoding: Encoding) -> Self {
        let mut batch = Self::new(encoding);
        batch.buffers = SPARE.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        batch
    }

    pub fn encoding(&self) -> Encoding {
        self.encoding
    }

    pub fn len(&self) -> usize {
        self.buffers.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.buffers.entries.is_empty()
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        self.buffers.bytes.len()
            + self.keys.len()
            + self.addresses.len()
            + self.header_bytes
            + self.len() * size_of::<Entry>()
    }

    /// The memory that it holds, used or not.
    pub fn footprint(&self) -> usize {
        self.header_bytes
            + self.addresses.capacity()
            + self.buffers.bytes.capacity()
            + self.keys.capacity()
            + self.buffers.entries.capacity() * size_of::<Entry>()
    }

    pub fn envelope(&self, index: usize) -> &Envelope {
        &self.buffers.entries[index].envelope
    }

    pub fn envelopes(&self) -> impl Iterator<Item = &Envelope> {
        self.buffers.entries.iter().map(|entry| &entry.envelope)
    }

    /// Whole messages, each with its newline.
    pub fn lines(&self, range: Range<usize>) -> &[u8] {
        &self.buffers.bytes[self.line_start(range.start)..self.line_start(range.end)]
    }

    /// One message, without the newline. That of a tombstone is empty.
    pub fn body(&self, index: usize) -> &[u8] {
        &self.buffers.bytes[self.line_start(index)..self.buffers.entries[index].line_end - 1]
    }

    /// The message's key. It is empty unless the sink's routing asks for keys.
    pub fn key(&self, index: usize) -> &[u8] {
        &self.keys[self.key_start(index)..self.key_start(index + 1)]
    }

    /// The message's queue, routing key, topic or key. It is empty if the sink has one for all.
    #[inline]
    pub fn address(&self, index: usize) -> &[u8] {
        &self.addresses[self.address_start(index)..self.address_start(index + 1)]
    }

    #[inline]
    pub fn headers(&self, index: usize) -> impl Iterator<Item = &Header> + Clone {
        let first = self.headers.partition_point(|(message, _)| *message < index);
        self.headers[first..].iter().take_while(move |(message, _)| *message == index).map(|(_, header)| header)
    }

    #[inline]
    pub fn header(&self, index: usize, name: &str) -> Option<&[u8]> {
        self.headers(index).find(|header| *header.name == *name).map(|header| &header.value[..])
    }

    pub fn table(&self, index: usize) -> &Arc<TableName> {
        &self.tables[self.buffers.entries[index].table as usize].name
    }

    /// `None` unless the message is a row of a table whose definition is known.
    pub fn key_columns(&self, index: usize) -> Option<&Arc<KeyColumns>> {
        self.tables[self.buffers.entries[index].table as usize].key_columns.as_ref()
    }

    pub fn transaction(&self, index: usize) -> &Transaction {
        &self.transactions[self.buffers.entries[index].transaction as usize]
    }

    /// How many of these messages each table has. A table may come more than once.
    pub fn counts_by_table(&self, range: Range<usize>) -> impl Iterator<Item = (&Arc<TableName>, OperationCounts)> {
        let entries = &self.buffers.entries[range];
        let first = entries.iter().map(|entry| entry.table).min().unwrap_or(0) as usize;
        let end = entries.iter().map(|entry| entry.table + 1).max().unwrap_or(0) as usize;
        let mut counts = vec![OperationCounts::default(); end - first];
        for entry in entries {
            counts[entry.table as usize - first][entry.envelope.operation] += 1;
        }
        self.tables[first..end].iter().map(|table| &table.name).zip(counts)
    }

    /// The next message is written at the end of this buffer, and then closed by [`Self::end_message`].
    #[inline]
    pub fn body_buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffers.bytes
    }

    /// The same for its key.
    #[inline]
    pub fn key_buffer(&mut self) -> &mut Vec<u8> {
        &mut self.keys
    }

    /// The same for its address.
    #[inline]
    pub fn address_buffer(&mut self) -> &mut Vec<u8> {
        &mut self.addresses
    }

    /// Gives the next message a header.
    pub fn add_header(&mut self, header: Header) {
        self.header_bytes += size_of::<(usize, Header)>() + header.value.capacity();
        self.headers.push((self.len(), header));
    }

    #[inline(always)]
    pub fn end_message(
        &mut self,
        envelope: Envelope,
        table: &Arc<TableName>,
        key_columns: Option<&Arc<KeyColumns>>,
        transaction: &Transaction,
    ) {
        self.buffers.bytes.push(b'\n');
        let entry = Entry {
            envelope,
            line_end: self.buffers.bytes.len(),
            key_end: self.keys.len() as u32,
            address_end: self.addresses.len() as u32,
            table: self.table_index(table, key_columns),
            transaction: self.transaction_index(transaction),
        };
        self.buffers.entries.push(entry);
    }

    /// Marks the last message as the end of its transaction.
    #[inline]
    pub fn end_transaction(&mut self) {
        if let Some(last) = self.buffers.entries.last_mut() {
            last.envelope.ends_transaction = true;
        }
    }

    /// Keeps the first `count` messages.
    pub fn truncate(&mut self, count: usize) {
        self.buffers.bytes.truncate(self.line_start(count));
        self.keys.truncate(self.key_start(count));
        self.addresses.truncate(self.address_start(count));
        self.headers.retain(|(message, _)| *message < count);
        self.buffers.entries.truncate(count);
    }

    /// Replaces a message's position in its transaction, if it has one.
    #[inline]
    pub fn set_position(&mut self, index: usize, text: &[u8]) {
        if let Some(old) = self.envelope(index).spans.position {
            let new = self.replace(index, old, text);
            self.buffers.entries[index].envelope.spans.position = Some(new);
        }
    }

    pub fn set_statement_text(&mut self, index: usize, text: &[u8]) {
        let new = self.replace(index, self.envelope(index).spans.statement_text, text);
        self.buffers.entries[index].envelope.spans.statement_text = new;
    }

    /// Returns the span of the new bytes. All later messages move, so this is cheap only near the end.
    fn replace(&mut self, index: usize, span: Span, text: &[u8]) -> Span {
        let start = self.line_start(index) + span.start;
        let removed = span.range().len();
        let Buffers { bytes, entries } = &mut self.buffers;
        let old_length = bytes.len();
        let new_length = old_length + text.len() - removed;
        bytes.resize(new_length.max(old_length), 0);
        bytes.copy_within(start + removed..old_length, start + text.len());
        bytes[start..start + text.len()].copy_from_slice(text);
        bytes.truncate(new_length);
        entries[index].envelope.spans.follow_replacement(span, text.len());
        for entry in &mut entries[index..] {
            entry.line_end = entry.line_end + text.len() - removed;
        }
        Span { start: span.start, end: span.start + text.len() }
    }

    /// Adds a copy of a message of another batch.
    pub fn push_copy(&mut self, other: &Self, index: usize) {
        self.push_copy_as(other, index, *other.envelope(index));
    }

    pub fn push_copy_as(&mut self, other: &Self, index: usize, envelope: Envelope) {
        other.headers(index).for_each(|header| self.add_header(header.clone()));
        self.addresses.extend_from_slice(other.address(index));
        self.buffers.bytes.extend_from_slice(other.body(index));
        self.keys.extend_from_slice(other.key(index));
        self.end_message(envelope, other.table(index), other.key_columns(index), other.transaction(index));
    }

    fn line_start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.buffers.entries[previous].line_end)
    }

    fn key_start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.buffers.entries[previous].key_end as usize)
    }

    fn address_start(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |previous| self.buffers.entries[previous].address_end as usize)
    }

    /// Only the latest tables are searched, so a table may be listed twice.
    #[inline]
    fn table_index(&mut self, name: &Arc<TableName>, key_columns: Option<&Arc<KeyColumns>>) -> u32 {
        const SEARCHED: usize = 16;
        let first = self.tables.len().saturating_sub(SEARCHED);
        let recent = &self.tables[first..];
        let has_same_key = |known: &Table| known.key_columns.as_ref() == key_columns;
        let by_pointer = recent.iter().rposition(|known| Arc::ptr_eq(&known.name, name) && has_same_key(known));
        let by_name = || recent.iter().rposition(|known| known.name == *name && has_same_key(known));
        if let Some(found) = by_pointer.or_else(by_name) {
            return (first + found) as u32;
        }
        self.tables.push(Table { name: name.clone(), key_columns: key_columns.cloned() });
        (self.tables.len() - 1) as u32
    }

    #[inline]
    fn transaction_index(&mut self, transaction: &Transaction) -> u32 {
        if self.transactions.last().is_none_or(|last| last.end != transaction.end) {
            self.transactions.push(transaction.clone());
        }
        (self.transactions.len() - 1) as u32
    }
}
