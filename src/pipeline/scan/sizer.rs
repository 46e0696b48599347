//! Sizes chunks so that all that are under way fit the budgets of memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rayon::ThreadPool;

use crate::base::memory;

const MOST_IN_FLIGHT: usize = 48;
/// The expansion is counted for this many bytes of input.
const EXPANSION_UNIT: u64 = 16;

pub struct ChunkSizer {
    workers: usize,
    /// Those of the workers, if they have any of their own.
    pub threads: Option<Arc<ThreadPool>>,
    fixed_bytes: Option<u64>,
    /// The bytes of output for a unit of input, as lately seen.
    expansion: AtomicU64,
}

impl ChunkSizer {
    /// For all that the workers have been given and not yet read.
    pub fn input_budget() -> u64 {
        memory::share(16 << 20)
    }

    /// For all that the workers have made and the sink has not yet taken.
    pub fn output_budget() -> u64 {
        memory::share(24 << 20)
    }

    pub fn batch_bytes() -> usize {
        (Self::output_budget() / 24).clamp(64 << 10, 512 << 10) as usize
    }

    /// `fixed_bytes` turns off the fitting of chunks to their output.
    pub fn new(workers: usize, fixed_bytes: Option<u64>) -> Self {
        Self {
            // Each worker holds two batches beside the budget.
            workers: workers.min(memory::share(MOST_IN_FLIGHT as u64).max(2) as usize),
            threads: None,
            fixed_bytes,
            expansion: AtomicU64::new(4 * EXPANSION_UNIT),
        }
    }

    /// For decoding on the scan's own thread.
    pub fn single_threaded() -> Self {
        Self::new(1, None)
    }

    pub fn workers(&self) -> usize {
        self.workers
    }

    /// How many chunks may be under way at once.
    pub fn in_flight(&self) -> usize {
        (2 * self.workers + 2).min(MOST_IN_FLIGHT)
    }

    /// A chunk's output should fill half its share. If it overflowed, workers would wait for their turn.
    pub fn chunk_bytes(&self) -> u64 {
        let share = Self::output_budget() / self.shares() as u64;
        let fitted = share / 2 * EXPANSION_UNIT / self.expansion.load(Ordering::Relaxed).max(1);
        self.fixed_bytes.unwrap_or(fitted.min(self.input_share() / 2).clamp(8 << 10, 1 << 20))
    }

    /// Whether a transaction of this size is left whole. It is, unless its input or output would overflow a share.
    pub fn keeps_whole(&self, bytes: u64) -> bool {
        bytes <= self.fixed_bytes.unwrap_or_else(|| self.input_share().min(self.chunk_bytes() * 3 / 2))
    }

    /// The estimate rises at once and falls slowly, since too large a chunk costs more than too small a one.
    pub fn observe(&self, input_bytes: u64, output_bytes: u64) {
        const LEAST_SAMPLE: u64 = 4096;
        if input_bytes >= LEAST_SAMPLE {
            let before = self.expansion.load(Ordering::Relaxed);
            let seen = output_bytes * EXPANSION_UNIT / input_bytes;
            self.expansion.store(seen.max(before - before / 4), Ordering::Relaxed);
        }
    }

    /// Beside the chunks in flight, one is being filled and one collected.
    fn shares(&self) -> usize {
        self.in_flight() + 2
    }

    fn input_share(&self) -> u64 {
        Self::input_budget() / self.shares() as u64
    }
}
