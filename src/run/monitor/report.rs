//! The health check's answer, and the metrics as the status page takes them.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::change::{Operation, OperationCounts, Warnings};
use crate::pipeline::metrics::{Metrics, SharedMetrics, unix_now};
use crate::schema::sql::TableName;

const MOST_FILES: usize = 50;

/// What is shown of one pipeline.
#[derive(Clone)]
pub struct Monitor {
    /// `None` for a process's only pipeline.
    pub name: Option<String>,
    pub metrics: SharedMetrics,
    pub warnings: Arc<Warnings>,
    /// How long a backlog may stand still before the health check fails.
    pub health_timeout: Duration,
}

impl Monitor {
    /// The error says why changes do not flow.
    pub(super) fn health(&self) -> Result<(), String> {
        let metrics = self.metrics.lock();
        if metrics.is_healthy(self.health_timeout) {
            return Ok(());
        }
        if let Some(failure) = &metrics.failure {
            return Err(format!("it has failed: {failure}"));
        } else if let Some(parked) = &metrics.parked {
            return Err(parked.clone());
        }
        let reason = metrics.waiting_for.clone().unwrap_or_else(|| format!("{} bytes are unread", metrics.lag_bytes()));
        Err(format!("no progress for over {} s: {reason}", self.health_timeout.as_secs()))
    }

    fn json(&self) -> Value {
        let metrics = self.metrics.lock().clone();
        let latency = &metrics.confirm_latency.0;
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "time": unix_now(),
            "healthy": metrics.is_healthy(self.health_timeout),
            "client_id": metrics.client_id,
            "source": metrics.course.as_ref().map(|[source, _]| source),
            "destination": metrics.course.as_ref().map(|[_, destination]| destination),
            "role": metrics.role,
            "parked": metrics.parked,
            "last_stop": metrics.last_stop,
            "trend": metrics.trend,
        "waiting_for": metrics.waiting_for,
            "rows": metrics.rows,
            "bytes": metrics.bytes,
            "dead_letters": metrics.dead_letters,
            "retries": metrics.retries,
            "lag_seconds": metrics.lag_seconds(),
            "lag_bytes": metrics.lag_bytes(),
            "confirm_latency": { "count": latency.get_sample_count(), "sum_seconds": latency.get_sample_sum() },
            "last_good_pass": metrics.last_good_pass,
            "position": metrics.position.as_ref().map(ToString::to_string),
            "load": metrics.load,
            "waiting_loads": metrics.waiting_loads,
            "files": unread_files(&metrics),
            "tables": metrics.by_table.iter().map(|(name, counts)| table(name, counts)).collect::<Value>(),
            "tables_without_names": self.warnings.unnamed_tables().iter().map(ToString::to_string).collect::<Value>(),
            "warnings": metrics.warnings,
        })
    }
}

/// The error has a line for each pipeline that is not healthy.
pub(super) fn health(monitors: &[Monitor]) -> Result<(), String> {
    let mut lines = Vec::new();
    for monitor in monitors {
        match (monitor.health(), &monitor.name) {
            (Ok(()), _) => {}
            (Err(reason), Some(name)) => lines.push(format!("{name}: {reason}")),
            (Err(reason), None) => lines.push(reason),
        }
    }
    if lines.is_empty() { Ok(()) } else { Err(lines.join("\n")) }
}

pub(super) fn stats(monitors: &[Monitor]) -> Value {
    if let [only @ Monitor { name: None, .. }] = monitors {
        return only.json();
    }
    let named = |monitor: &Monitor| {
        let mut stats = monitor.json();
        stats["name"] = json!(monitor.name);
        stats["failure"] = json!(monitor.metrics.lock().failure);
        stats
    };
    json!({ "healthy": health(monitors).is_ok(), "pipelines": monitors.iter().map(named).collect::<Value>() })
}

fn table(name: &TableName, counts: &OperationCounts) -> Value {
    let rows: u64 = Operation::ALL.iter().map(|&operation| counts[operation]).sum();
    let mut table = json!({ "database": name.database, "table": name.table, "rows": rows });
    for operation in Operation::ALL {
        table[operation.name()] = json!(counts[operation]);
    }
    table
}

fn unread_files(metrics: &Metrics) -> Vec<Value> {
    let position = metrics.position.as_ref();
    let first_number = position.map_or(0, |position| position.log.number);
    let mut files = Vec::new();
    for file in metrics.backlog.files.iter().filter(|file| file.log.number >= first_number).take(MOST_FILES) {
        let read = position.filter(|position| position.log == file.log).map_or(0, |position| position.offset);
        files.push(json!({ "name": file.log.name, "size": file.size, "read": read }));
    }
    files
}
