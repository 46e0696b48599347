//! Counts changes by table, by transaction and over time, for `binferry stats`.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::change::{
    DdlChange, EmitResult, Emitter, Operation, OperationCounts, Origin, RowChange, StatementChange, TablePlan,
    Transaction,
};
use crate::pipeline::scan::Chunk;
use crate::schema::sql::TableName;

const TOP: usize = 10;
const MOST_BUCKETS: u32 = 48;
const BUCKET_SECONDS: [u32; 10] = [1, 10, 60, 300, 900, 3600, 6 * 3600, 86_400, 7 * 86_400, 365 * 86_400];

#[derive(Clone, Copy, Default)]
pub struct Volume {
    pub changes: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct TableStats {
    pub counts: OperationCounts,
    pub bytes: u64,
}

#[derive(Clone, Default)]
pub struct TransactionStats {
    pub transaction: Transaction,
    /// `FILE:OFFSET` of its first change.
    pub position: String,
    pub first_table: Arc<TableName>,
    began: u32,
    pub volume: Volume,
}

impl TransactionStats {
    pub fn seconds(&self) -> u64 {
        self.transaction.timestamp.saturating_sub(self.began).into()
    }
}

/// Volume by commit time, in buckets that widen as the span grows.
#[derive(Default)]
pub struct Histogram {
    /// By their first second.
    pub buckets: BTreeMap<u32, Volume>,
    width_index: usize,
}

impl Histogram {
    pub fn bucket_seconds(&self) -> u32 {
        BUCKET_SECONDS[self.width_index]
    }

    /// The start of every bucket from the first to the last, empty ones too.
    pub fn times(&self) -> Vec<u32> {
        let (Some(&first), Some(&last)) = (self.buckets.keys().next(), self.buckets.keys().next_back()) else {
            return Vec::new();
        };
        (first..=last).step_by(self.bucket_seconds() as usize).collect()
    }

    fn add(&mut self, time: u32, volume: Volume) {
        self.add_to_bucket(time, volume);
        while self.span() / self.bucket_seconds() >= MOST_BUCKETS && self.width_index + 1 < BUCKET_SECONDS.len() {
            self.width_index += 1;
            for (time, volume) in std::mem::take(&mut self.buckets) {
                self.add_to_bucket(time, volume);
            }
        }
    }

    fn add_to_bucket(&mut self, time: u32, volume: Volume) {
        let bucket = self.buckets.entry(time - time % self.bucket_seconds()).or_default();
        bucket.changes += volume.changes;
        bucket.bytes += volume.bytes;
    }

    fn span(&self) -> u32 {
        self.buckets.keys().next_back().unwrap_or(&0) - self.buckets.keys().next().unwrap_or(&0)
    }
}

#[derive(Default)]
pub struct Tally {
    pub tables: BTreeMap<Arc<TableName>, TableStats>,
    pub histogram: Histogram,
    pub largest: Vec<TransactionStats>,
    pub longest: Vec<TransactionStats>,
    pub transactions: u64,
    current: TransactionStats,
    /// The event of the current transaction's last change.
    last_event: Option<u32>,
    /// The sizes of the chunk's slices that are still to come, last first.
    slice_bytes: Vec<u64>,
    slice_has_changes: bool,
    /// The transaction goes on after this chunk.
    is_continued: bool,
    /// The text of a large statement can be a part of its own, and counts towards the rows after it.
    carried_bytes: u64,
}

impl Tally {
    pub fn begin_chunk(&mut self, chunk: &Chunk) {
        self.slice_bytes = chunk.transactions.iter().rev().map(|events| events.bytes()).collect();
        self.is_continued = chunk.part.as_ref().is_some_and(|part| !part.is_last);
    }

    pub fn end_transaction(&mut self) {
        let ended = std::mem::take(&mut self.current);
        self.last_event = None;
        if ended.volume.changes == 0 {
            return;
        }
        self.transactions += 1;
        rank(&mut self.largest, &ended, |stats| stats.volume.bytes);
        rank(&mut self.longest, &ended, TransactionStats::seconds);
        self.histogram.add(ended.transaction.timestamp, ended.volume);
    }

    fn count(&mut self, origin: &Origin, name: &Arc<TableName>, operation: Operation) -> EmitResult {
        if origin.transaction.end != self.current.transaction.end {
            self.end_transaction();
            self.current = TransactionStats {
                transaction: origin.transaction.clone(),
                position: format!("{}:{}", origin.file, origin.offset),
                first_table: name.clone(),
                began: origin.timestamp,
                volume: Volume::default(),
            };
        }
        self.current.volume.changes += 1;
        self.current.began = self.current.began.min(origin.timestamp);
        let table = self.tables.entry(name.clone()).or_default();
        table.counts[operation] += 1;
        if self.last_event != Some(origin.event) {
            self.last_event = Some(origin.event);
            table.bytes += origin.bytes;
        }
        self.slice_has_changes = true;
        Ok(())
    }
}

/// Puts a transaction into a list of those with the greatest measure, if it belongs there.
fn rank(top: &mut Vec<TransactionStats>, candidate: &TransactionStats, measure: fn(&TransactionStats) -> u64) {
    let rank = top.partition_point(|known| measure(known) >= measure(candidate));
    if rank < TOP {
        top.insert(rank, candidate.clone());
        top.truncate(TOP);
    }
}

impl Emitter for Tally {
    type Prepared = ();

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    fn row(&mut self, origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        self.count(origin, &change.table.name, change.operation())
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        self.count(origin, change.name, change.operation)
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        self.count(origin, &Arc::new(change.effect.name.clone()), Operation::Ddl)
    }

    fn end_slice(&mut self) {
        let bytes = self.slice_bytes.pop().unwrap_or(0) + self.carried_bytes;
        self.carried_bytes = 0;
        if self.slice_has_changes {
            self.current.volume.bytes += bytes;
        } else if self.is_continued {
            self.carried_bytes = bytes;
        }
        self.slice_has_changes = false;
    }
}
