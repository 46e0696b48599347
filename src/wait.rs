//! Waiting that a stop request cuts short, and the pauses between retries.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

/// A request to stop, shared by everything that loops or sleeps.
#[derive(Clone, Default)]
pub struct Stop(Arc<(AtomicBool, Mutex<()>, Condvar)>);

impl Stop {
    pub fn request(&self) {
        let (requested, lock, changed) = &*self.0;
        let _held = lock.lock().unwrap_or_else(PoisonError::into_inner);
        requested.store(true, Ordering::Relaxed);
        changed.notify_all();
    }

    pub fn is_requested(&self) -> bool {
        self.0.0.load(Ordering::Relaxed)
    }

    pub fn sleep(&self, duration: Duration) {
        let (_, lock, changed) = &*self.0;
        let held = lock.lock().unwrap_or_else(PoisonError::into_inner);
        drop(changed.wait_timeout_while(held, duration, |()| !self.is_requested()));
    }
}

/// Pauses that double from a tenth of a second up to ten seconds.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next_pause(&mut self) -> Duration {
        self.failures += 1;
        (Duration::from_millis(50) * 2u32.pow(self.failures.min(8))).min(Duration::from_secs(10))
    }
}
