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

/// Has glibc give every large block back once it is freed. By itself it comes to keep them in a heap for each thread, and a
/// load of 8 MiB rows then takes 160 MiB in place of 110.
#[allow(unsafe_code)]
pub fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    for parameter in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: it only sets a number, and is called before any other thread is started.
        unsafe { libc::mallopt(parameter, 4 << 20) };
    }
}
