//! What the scan gives: chunks of work, and points to resume from.

use std::ops::Range;
use std::sync::Arc;

use crate::base::error::Result;
use crate::base::memory;
use crate::binlog::format::Flavour;
use crate::binlog::gtid::Gtid;
use crate::change::{LoadMarker, LoadOrigin, PrintedRows, TablePlan, Transaction};
use crate::input::source::{Segment, SegmentRange};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{DdlKind, TriggerDdl};
use crate::schema::{Effect, Schema};
use crate::state::ResumePoint;

/// A chunk, or a point to resume from once all before it is confirmed, or one followed by the other.
#[derive(Default)]
pub struct ScanItem {
    pub chunk: Option<Chunk>,
    /// Only a load gives one, in an item without a chunk of the log.
    pub loaded: Option<LoadedChunk>,
    /// A trigger was made or dropped here, whether or not that is published.
    pub trigger: Option<TriggerDdl>,
    pub skipped: Option<Skipped>,
    pub resume_point: Option<ResumePoint>,
    /// There was DDL in the log just before this item, published or not.
    pub follows_ddl: bool,
}

/// A transaction that the options leave out.
pub struct Skipped {
    pub gtid: Gtid,
    /// Those whose rows it has changed. `None` if that was logged as text.
    pub tables: Option<Vec<TableName>>,
}

impl ScanItem {
    /// What its DDL did, whether or not that is published.
    pub fn effects(&self) -> &[Effect] {
        self.chunk.as_ref().and_then(|chunk| chunk.part.as_ref()?.ddl.as_ref()).map_or(&[], |ddl| &ddl.effects)
    }
}

pub type EmitScanItem<'a> = &'a mut dyn FnMut(ScanItem) -> Result<()>;

/// A worker's unit of work: whole transactions, or one part of a transaction that was cut.
pub struct Chunk {
    pub segment: Arc<Segment>,
    pub schema: Arc<Schema>,
    pub transactions: Vec<TransactionSlice>,
    pub part: Option<TransactionPart>,
}

/// A worker's unit of work in a load.
pub struct LoadedChunk {
    pub table: Arc<TablePlan>,
    /// It ends where the stream stands, and has a stamp of its own.
    pub transaction: Transaction,
    pub flavour: Flavour,
    pub file: String,
    /// Takes the place of an event's index in ids.
    pub number: u32,
    pub origin: LoadOrigin,
    pub content: LoadedContent,
}

pub enum LoadedContent {
    Marker(LoadMarker),
    Rows(PrintedRows),
}

/// The events that one transaction has in a chunk.
pub struct TransactionSlice {
    pub range: Range<u64>,
    /// The events that follow those, if the transaction was compressed.
    pub unpacked: Option<SegmentRange>,
    /// The index of the first of them in the transaction.
    pub first_event: u32,
    pub transaction: Transaction,
    /// Each of its statements is known to have a plain spelling.
    pub has_plain_texts: bool,
    /// The indexes of the events that were rolled back.
    pub undone: Vec<Range<u32>>,
}

#[derive(Clone)]
pub struct EventRef {
    pub segment: Arc<Segment>,
    pub offset: u64,
}

/// What a worker needs in order to start in the middle of a transaction.
#[derive(Clone, Default)]
pub struct TransactionPart {
    /// The events of earlier parts that the statement under way still needs: its text, table maps and variables.
    pub context: Vec<EventRef>,
    /// The index of that statement's first event.
    pub statement: Option<u32>,
    /// The context starts with the statement's text.
    pub is_annotated: bool,
    /// The transaction ends in this part.
    pub is_last: bool,
    /// The part is this one DDL statement.
    pub ddl: Option<AppliedDdl>,
}

#[derive(Clone)]
pub struct AppliedDdl {
    /// Such as `CREATE TABLE`.
    pub kind: DdlKind,
    pub effects: Vec<Effect>,
}

impl Chunk {
    pub fn bytes(&self) -> u64 {
        self.transactions.iter().map(TransactionSlice::bytes).sum()
    }

    /// Call this once it is decoded. The scan releases pages too, but only far behind it, and on the one serial thread.
    pub fn release_pages(&self) {
        // A release interrupts every thread, so small chunks leave it to the one that completes a block.
        let block = memory::share(4 << 20).max(256 << 10);
        let (Some(first), Some(last)) = (self.transactions.first(), self.transactions.last()) else { return };
        let Range { start, end } = first.range.start..last.range.end;
        if end - start >= block / 2 {
            self.segment.mapping.release(start, end);
        } else if start / block < end / block {
            // Other workers may still be in the block that this chunk completes.
            let passed = start - start % block;
            self.segment.mapping.release(passed.saturating_sub(block), passed);
        }
    }
}

impl LoadedChunk {
    pub fn bytes(&self) -> u64 {
        if let LoadedContent::Rows(rows) = &self.content { rows.bytes.len() as u64 } else { 0 }
    }
}

impl TransactionSlice {
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start + self.unpacked.as_ref().map_or(0, SegmentRange::bytes)
    }
}
