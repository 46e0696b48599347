//! Work that is repeated on a thread of its own, such as a push of metrics.

use std::thread::JoinHandle;
use std::time::Duration;

use crate::base::error::Result;
use crate::base::stop::Stop;

/// Dropping it does the work a last time, so that a short run is reported too.
pub struct Periodic {
    stop: Stop,
    thread: Option<JoinHandle<()>>,
}

impl Periodic {
    /// A failure is told once, until the work has succeeded again.
    pub fn start(interval: Duration, mut work: impl FnMut() -> Result<()> + Send + 'static) -> Self {
        let stop = Stop::default();
        let seen_stop = stop.clone();
        let thread = std::thread::spawn(move || {
            let mut is_failing = false;
            let mut is_last = false;
            while !is_last {
                seen_stop.sleep(interval);
                is_last = seen_stop.is_requested();
                let outcome = work();
                if let (Err(error), false) = (&outcome, is_failing) {
                    log::warn!("{error}");
                }
                is_failing = outcome.is_err();
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Periodic {
    fn drop(&mut self) {
        self.stop.request();
        if self.thread.take().is_some_and(|thread| thread.join().is_err()) {
            log::warn!("metrics were not reported to the end");
        }
    }
}
