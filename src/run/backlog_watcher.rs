//! Keeps the monitor's backlog up to date while a pass is long or held up, and so lists nothing itself.

use std::time::Duration;

use crate::base::stop::Stop;
use crate::input::source::{Backlog, Source, SourceSettings};
use crate::pipeline::metrics::SharedMetrics;

const PERIOD: Duration = Duration::from_secs(2);

/// Ends its thread when dropped. The thread is not joined, since a remote source may keep it waiting.
pub struct BacklogWatcher(Stop);

impl BacklogWatcher {
    pub fn start(settings: SourceSettings, metrics: SharedMetrics) -> Self {
        let stop = Stop::default();
        let watcher = Self(stop.clone());
        std::thread::spawn(move || watch(&settings, &metrics, &stop));
        watcher
    }
}

impl Drop for BacklogWatcher {
    fn drop(&mut self) {
        self.0.request();
    }
}

fn watch(settings: &SourceSettings, metrics: &SharedMetrics, stop: &Stop) {
    // It stays connected only while one pass lasts.
    let mut source: Option<Box<dyn Source>> = None;
    while !stop.is_requested() {
        let pass = metrics.lock().passes;
        stop.sleep(PERIOD);
        if !metrics.lock().is_reading_in(pass) || stop.is_requested() {
            source = None;
            continue;
        }
        let position = metrics.lock().position.clone();
        let source = &mut **source.get_or_insert_with(|| settings.open());
        let listing = source.list(position.as_ref().map(|position| &position.log));
        // A failure is the pass's to report.
        let Ok(backlog) = listing.and_then(|listing| Backlog::measure(source, &listing, position.as_ref())) else {
            continue;
        };
        let mut metrics = metrics.lock();
        if metrics.is_reading_in(pass) {
            metrics.backlog = backlog;
        }
    }
}
