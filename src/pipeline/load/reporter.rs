//! Tells the log and the monitor how far a load has come.

use std::time::{Duration, Instant};

use crate::pipeline::metrics::{LoadStatus, SharedMetrics};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub struct Reporter {
    metrics: SharedMetrics,
    name: String,
    started: Instant,
    /// The rows that an earlier run had sent.
    rows_at_start: u64,
    logged_at: Instant,
}

impl Reporter {
    pub fn new(metrics: &SharedMetrics, name: String, rows_at_start: u64) -> Self {
        Self { metrics: metrics.clone(), name, started: Instant::now(), rows_at_start, logged_at: Instant::now() }
    }

    pub fn report(&mut self, rows: u64, estimated_rows: u64) {
        let rate = rows.saturating_sub(self.rows_at_start) as f64 / self.started.elapsed().as_secs_f64().max(0.001);
        let seconds_left = (rate > 0.0 && estimated_rows > rows).then(|| (estimated_rows - rows) as f64 / rate);
        let status =
            LoadStatus { name: self.name.clone(), rows, estimated_rows: estimated_rows.max(rows), rate, seconds_left };
        if self.logged_at.elapsed() >= LOG_INTERVAL {
            self.logged_at = Instant::now();
            let left = seconds_left.map_or("unknown".into(), |seconds| format!("{seconds:.0}s"));
            log::info!(
                "loading {}: rows={rows} of about {} rate={rate:.0}/s left={left}",
                self.name,
                status.estimated_rows
            );
        }
        self.metrics.lock().load = Some(status);
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.metrics.lock().load = None;
    }
}
