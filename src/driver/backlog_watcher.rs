//! Keeps the monitor's backlog up to date while a pass is long or held up, and so lists nothing itself.

use std::time::Duration;

use super::poller::unread_files;
use crate::metrics::SharedMetrics;
use crate::source::SourceSettings;
use crate::wait::Stop;

const PERIOD: Duration = Duration::from_secs(2);

/// Ends its thread when dropped. The thread is not joined, since a remote source may keep it waiting.
pub struct BacklogWatcher(Stop);

impl BacklogWatcher {
    pub fn start(settings: SourceSettings, stats: SharedMetrics) -> Self {
        let stop = Stop::default();
        let survey = Self(stop.clone());
        std::thread::spawn(move || {
            let mut source = None;
            while !stop.is_requested() {
                let passes = stats.lock().passes;
                stop.sleep(PERIOD);
                let figures = stats.lock();
                if figures.caught_up || figures.passes != passes || stop.is_requested() {
                    source = None;
                    continue;
                }
                let position = figures.position.clone();
                drop(figures);
                let source = source.get_or_insert_with(|| settings.open());
                let listing = source.list(position.as_ref().map(|position| &position.log));
                // A failure is the pass's to report.
                let files = listing.and_then(|listing| unread_files(&mut **source, &listing, position.as_ref()));
                let mut figures = stats.lock();
                if let (Ok(files), true) = (files, figures.passes == passes && !figures.caught_up) {
                    figures.files = files;
                }
            }
        });
        survey
    }
}

impl Drop for BacklogWatcher {
    fn drop(&mut self) {
        self.0.request();
    }
}
