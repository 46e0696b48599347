//! Starts and ends all that shows or pushes the metrics of a run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::runtime::Handle;

use super::config::Monitoring;
use super::monitor::{self, Monitor, Periodic};
use crate::base::error::{Error, Result};
use crate::pipeline::metrics::SharedMetrics;

pub fn new_monitor(name: Option<String>, metrics: SharedMetrics, monitoring: &Monitoring) -> Monitor {
    metrics.lock().counts_by_table = monitoring.shows_tables();
    Monitor { name, metrics, warnings: Arc::default(), health_timeout: monitoring.own.health_timeout }
}

pub struct Reporting {
    monitors: Arc<[Monitor]>,
    pushers: Vec<Periodic>,
    metrics_file: Option<PathBuf>,
}

impl Reporting {
    /// The runtime must outlive it.
    pub fn start(monitors: Arc<[Monitor]>, monitoring: Monitoring, runtime: &Handle) -> Result<Self> {
        if let Some(address) = monitoring.own.monitor_addr {
            monitor::serve(monitors.clone(), address, runtime)?;
        }
        let mut pushers = Vec::from_iter(monitor::push_to_statsd(monitors.clone(), monitoring.statsd));
        // A configuration of Maxwell's has one pipeline.
        if let ([only], true) = (&monitors[..], monitoring.maxwell.is_on()) {
            pushers.extend(monitor::maxwell::start(only, monitoring.maxwell, runtime)?);
        }
        Ok(Self { monitors, pushers, metrics_file: monitoring.own.metrics_file })
    }

    /// Pushes a last time. The file is left to age if the run has failed.
    pub fn finish(self, outcome: Result<()>) -> Result<()> {
        drop(self.pushers);
        outcome?;
        self.metrics_file.map_or(Ok(()), |path| write_metrics(&path, &self.monitors))
    }
}

/// By renaming, so that node_exporter never reads half a file.
fn write_metrics(path: &Path, monitors: &[Monitor]) -> Result<()> {
    let temporary = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written =
        std::fs::write(&temporary, monitor::prometheus_text(monitors)).and_then(|()| std::fs::rename(&temporary, path));
    written.map_err(|error| Error::lasting(format!("cannot write METRICS_FILE {}: {error}", path.display())))
}
