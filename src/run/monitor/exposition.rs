//! The metrics in Prometheus's text format, which node_exporter's text files must have too.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use prometheus::proto::MetricFamily;
use prometheus::{Gauge, IntCounter, IntCounterVec, Opts, Registry, TextEncoder};

use super::report::Monitor;
use crate::change::Operation;
use crate::pipeline::metrics::{Metrics, Role};

pub fn prometheus_text(monitors: &[Monitor]) -> String {
    TextEncoder::new().encode_to_string(&families(monitors)).expect("gathered families have names and samples")
}

/// Each name comes once, with the samples of all pipelines.
pub(super) fn families(monitors: &[Monitor]) -> Vec<MetricFamily> {
    let mut by_name = BTreeMap::<String, MetricFamily>::new();
    for monitor in monitors {
        for mut family in register_all(monitor).expect("the names are valid and distinct").gather() {
            match by_name.entry(family.name().to_owned()) {
                Entry::Occupied(known) => known.into_mut().mut_metric().append(family.mut_metric()),
                Entry::Vacant(place) => _ = place.insert(family),
            }
        }
    }
    by_name.into_values().collect()
}

fn register_all(monitor: &Monitor) -> prometheus::Result<Registry> {
    let metrics = monitor.metrics.lock().clone();
    let labels = monitor.name.clone().map(|name| [("pipeline".to_owned(), name)].into());
    let registry = Registry::new_custom(Some("binferry".into()), labels)?;
    let counter = |name: &str, help: &str, value: u64| {
        let counter = IntCounter::new(name, help)?;
        counter.inc_by(value);
        registry.register(Box::new(counter))
    };
    let gauge = |name: &str, help: &str, value: f64| {
        let gauge = Gauge::new(name, help)?;
        gauge.set(value);
        registry.register(Box::new(gauge))
    };
    let unnamed_tables = monitor.warnings.unnamed_tables().len();
    let is_healthy = metrics.is_healthy(monitor.health_timeout);
    let last_good_pass = metrics.last_good_pass.unwrap_or(0.0);
    counter("sent_bytes_total", "Size of the confirmed messages.", metrics.bytes)?;
    counter("dead_letters_total", "Messages put in the dead-letter file.", metrics.dead_letters)?;
    counter("retries_total", "Tries repeated after a failure of the source or the producer.", metrics.retries)?;
    gauge("lag_seconds", "Age of the oldest unconfirmed change at most; 0 when there is none.", metrics.lag_seconds())?;
    gauge(
        "lag_bytes",
        "Binlog bytes past the confirmed position, as of the last listing.",
        metrics.lag_bytes() as f64,
    )?;
    gauge(
        "seconds_until_purge",
        "Least time until the server may purge the position; +Inf if logs do not expire.",
        metrics.seconds_until_purge(),
    )?;
    gauge("tables_without_names", "Tables published with numbered columns.", unnamed_tables as f64)?;
    gauge("holds_state", "1 if it has the state, and 0 as a standby.", (metrics.role == Role::Holder).into())?;
    counter("takeovers_total", "Times that it has taken the state over as a standby.", metrics.takeovers)?;
    gauge("healthy", "1 if the health check passes.", is_healthy.into())?;
    gauge("last_good_pass_timestamp_seconds", "When a pass last reached the end; 0 if none has.", last_good_pass)?;
    let load = metrics.load.clone().unwrap_or_default();
    let pending_loads = metrics.waiting_loads + usize::from(metrics.load.is_some());
    counter("snapshot_rows_total", "Confirmed rows of loads.", metrics.loaded_rows)?;
    counter("snapshot_failures_total", "Requested loads that were given up.", metrics.failed_loads)?;
    gauge("snapshot_loads", "Loads that are under way or waiting.", pending_loads as f64)?;
    gauge("snapshot_rows", "Rows that the load under way has read.", load.rows as f64)?;
    gauge("snapshot_estimated_rows", "Rows that it is expected to have.", load.estimated_rows as f64)?;
    gauge("snapshot_rows_per_second", "Its rate.", load.rate)?;
    gauge("snapshot_seconds_left", "Its estimated time left; 0 if that is unknown.", load.seconds_left.unwrap_or(0.0))?;
    counter("copy_drifted_rows_total", "Rows that the copy had otherwise than the log says.", metrics.drifted_rows)?;
    counter("copy_reloads_total", "Times that a table of the copy came to need a new load.", metrics.reloads)?;
    registry.register(Box::new(rows_by_table(&metrics)?))?;
    registry.register(Box::new(metrics.confirm_latency.0))?;
    Ok(registry)
}

fn rows_by_table(metrics: &Metrics) -> prometheus::Result<IntCounterVec> {
    let options = Opts::new("rows_total", "Confirmed changes. Tables beyond the first 500 share empty names.");
    let rows = IntCounterVec::new(options, &["database", "table", "type"])?;
    for (name, counts) in &metrics.by_table {
        for operation in Operation::ALL.into_iter().filter(|&operation| counts[operation] > 0) {
            rows.with_label_values(&[&name.database, &name.table, operation.name()]).inc_by(counts[operation]);
        }
    }
    Ok(rows)
}
