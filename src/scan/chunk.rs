//! The unit of work that the scan hands to a worker, and how large it is.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::change::Transaction;
use crate::schema::{Effect, Schema};
use crate::source::Segment;

/// Whole transactions, or one part of a transaction that was cut.
pub struct Chunk {
    pub segment: Arc<Segment>,
    pub schema: Arc<Schema>,
    pub pieces: Vec<TransactionSlice>,
    pub part: Option<Part>,
}

pub struct TransactionSlice {
    pub range: Range<u64>,
    /// The place of its first event in the transaction.
    pub first_event: u32,
    pub commit: Transaction,
    /// The places of the events that were rolled back.
    pub undone: Vec<Range<u32>>,
}

/// Where an event is.
pub type EventRef = (Arc<Segment>, u64);

#[derive(Clone, Default)]
pub struct Part {
    /// The events of earlier parts that the statement under way still needs: its text, table maps and variables.
    pub context: Vec<EventRef>,
    /// The place of that statement's first event.
    pub statement: Option<u32>,
    /// The context starts with the statement's text.
    pub is_annotated: bool,
    /// The transaction ends in this part.
    pub closes: bool,
    /// The part is this one DDL statement.
    pub ddl: Option<AppliedDdl>,
}

#[derive(Clone)]
pub struct AppliedDdl {
    /// Such as `CREATE TABLE`.
    pub kind: String,
    pub effects: Vec<Effect>,
}

impl Chunk {
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.range.end - piece.range.start).sum()
    }
}

/// Shares one memory budget among the chunks that are under way.
pub struct Sizing {
    pub in_flight: usize,
    fixed_bytes: Option<u64>,
    /// Output bytes per 16 input bytes, as lately seen. It rises at once and falls slowly, since too large a chunk costs more.
    expansion: AtomicU64,
}

impl Sizing {
    pub const BATCH_BYTES: usize = 256 << 10;
    const INPUT_BUDGET: u64 = 16 << 20;
    const OUTPUT_BUDGET: usize = 24 << 20;

    /// `fixed_bytes` turns off the fitting of chunks to their output.
    pub fn new(workers: usize, fixed_bytes: Option<u64>) -> Self {
        Self { in_flight: (2 * workers + 2).min(48), fixed_bytes, expansion: AtomicU64::new(64) }
    }

    /// A worker that has this many batches waiting stops until they are taken.
    pub fn batches_per_chunk(&self) -> usize {
        (Self::OUTPUT_BUDGET / (self.in_flight + 2) / Self::BATCH_BYTES).max(1)
    }

    /// Small enough that a chunk's output fits its share, or workers would wait for their turn instead of working.
    pub fn chunk_bytes(&self) -> u64 {
        let share = (self.batches_per_chunk() * Self::BATCH_BYTES) as u64;
        let fitted = share * 8 / self.expansion.load(Ordering::Relaxed).max(1);
        self.fixed_bytes.unwrap_or(fitted.min(self.whole_bytes() / 2).clamp(8 << 10, 1 << 20))
    }

    /// A transaction up to this size stays in one piece.
    pub fn whole_bytes(&self) -> u64 {
        self.fixed_bytes.unwrap_or(Self::INPUT_BUDGET / (self.in_flight as u64 + 2))
    }

    /// Whether a transaction of this size is left whole: it is, unless its output would overflow a chunk's share.
    pub fn keeps_whole(&self, bytes: u64) -> bool {
        bytes <= self.whole_bytes().min(self.fixed_bytes.unwrap_or(self.chunk_bytes() * 3 / 2))
    }

    pub fn observe(&self, input: u64, output: u64) {
        if input >= 4096 {
            let before = self.expansion.load(Ordering::Relaxed);
            self.expansion.store((output * 16 / input).max(before - before / 4), Ordering::Relaxed);
        }
    }
}
