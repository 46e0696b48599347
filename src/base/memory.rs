//! Divides the budgets of memory among the pipelines of this process.
//!
//! The shares are equal and fixed. A pipeline whose receiver is away fills its own, and can take none of another's.

use std::sync::atomic::{AtomicU64, Ordering};

static PIPELINES: AtomicU64 = AtomicU64::new(1);

/// Call this before the first of them starts.
pub fn divide_among(pipelines: usize) {
    PIPELINES.store(pipelines.max(1) as u64, Ordering::Relaxed);
}

/// One pipeline's part of a budget.
pub fn share(budget: u64) -> u64 {
    budget / PIPELINES.load(Ordering::Relaxed)
}
