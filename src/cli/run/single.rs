//! `binferry` and `binferry --once`.

use std::path::Path;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::config::{PollerConfig, worker_pool};
use super::progress::Bar;
use super::runtime;
use crate::driver::poller;
use crate::error::{Error, Result};
use crate::metrics::SharedMetrics;
use crate::monitor::{self, Monitor};
use crate::settings::Pairs;
use crate::sink::SinkContext;
use crate::state::Store;
use crate::stop::Stop;

pub struct Flags {
    pub once: bool,
    pub replay: bool,
}

pub fn poll(pairs: &Pairs, flags: Flags, metrics: &SharedMetrics) -> Result<()> {
    let PollerConfig { producer, options, format, schedule, monitor: shown } =
        PollerConfig::new(pairs, flags.once, flags.replay)?;
    let pool = worker_pool(pairs, &options, format, &producer.config.routing())?;
    let monitor =
        Monitor { metrics: metrics.clone(), warnings: options.warnings.clone(), health_timeout: shown.health_timeout };
    metrics.lock().counts_by_table = shown.monitor_addr.is_some() || shown.metrics_file.is_some();

    let runtime = runtime::start()?;
    stop_on_signals(&runtime, options.stop.clone(), schedule.delivery.shutdown_timeout, flags.once)?;
    show_progress(&runtime, Bar::new(producer.is_stdout), metrics.clone());
    let context = SinkContext {
        settings: producer.settings,
        runtime: runtime.handle().clone(),
        metrics: metrics.clone(),
        state_folder: schedule.state_folder.clone(),
    };
    let sink = producer.config.build(&context)?;
    // The lock comes first, so that a second run is told of the first, and not of a port that is in use.
    let store = schedule.state_folder.as_deref().map(Store::open).transpose()?;
    if let Some(address) = shown.monitor_addr {
        monitor::serve(monitor.clone(), address, runtime.handle())?;
    }
    let outcome = poller::run(&schedule, &options, &pool, sink, store, metrics);
    runtime.shutdown_timeout(Duration::from_millis(100));
    outcome?;
    shown.metrics_file.map_or(Ok(()), |path| write_metrics(&path, &monitor))
}

/// The first signal drains. The position is saved within the drain's time, so whatever still hangs after that, or
/// after a second signal, can be cut off with nothing lost.
fn stop_on_signals(runtime: &Runtime, stop: Stop, drain_timeout: Duration, is_single_pass: bool) -> Result<()> {
    let _inside = runtime.enter();
    let listen = |kind| signal(kind).map_err(|error| Error::lasting(format!("cannot listen for signals: {error}")));
    let mut terminate = listen(SignalKind::terminate())?;
    let mut interrupt = listen(SignalKind::interrupt())?;
    runtime.spawn(async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        log::info!("stopping");
        stop.request();
        let code = tokio::select! {
            _ = interrupt.recv() => 130,
            () = tokio::time::sleep(drain_timeout + Duration::from_millis(1500)) => if is_single_pass { 75 } else { 0 },
        };
        log::warn!("exiting without waiting any longer; messages after the saved position will be sent again");
        std::process::exit(code);
    });
    Ok(())
}

fn show_progress(runtime: &Runtime, mut bar: Bar, metrics: SharedMetrics) {
    if !bar.is_wanted() {
        return;
    }
    runtime.spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_millis(100)).await;
            let metrics = metrics.lock();
            let is_reading = !metrics.caught_up && metrics.waiting_for.is_none();
            let unread_bytes = metrics.lag_bytes();
            let load = metrics.load.clone();
            drop(metrics);
            match load {
                Some(load) => bar.show_load(&load),
                None if is_reading => bar.show(unread_bytes),
                None => bar.clear(),
            }
        }
    });
}

/// By renaming, so that node_exporter never reads half a file.
fn write_metrics(path: &Path, monitor: &Monitor) -> Result<()> {
    let temporary = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written =
        std::fs::write(&temporary, monitor::prometheus_text(monitor)).and_then(|()| std::fs::rename(&temporary, path));
    written.map_err(|error| Error::lasting(format!("cannot write METRICS_FILE {}: {error}", path.display())))
}
