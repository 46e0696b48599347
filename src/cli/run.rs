//! `binferry` and `binferry --once`.

use std::path::Path;
use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::progress::Bar;
use super::settings::Variables;
use crate::driver::poller;
use crate::error::{Error, Result};
use crate::metrics::SharedMetrics;
use crate::monitor::Monitor;
use crate::sink::Target;
use crate::wait::Stop;

pub fn runtime() -> Result<Runtime> {
    let built = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    built.map_err(|error| Error::lasting(format!("cannot start threads: {error}")))
}

pub fn poll(variables: &Variables, once: bool, replay: bool, stats: &SharedMetrics) -> Result<()> {
    let (producer, reading) = (variables.producer()?, variables.reading()?);
    let (schedule, address) = (variables.schedule(once, replay)?, variables.monitor_address()?);
    let patience = variables.health_timeout.duration()?.unwrap_or(Duration::from_secs(60));
    let engine =
        variables.engine(&reading, crate::format::Options { routing: producer.routing, ..variables.format()? })?;
    let monitor = Monitor { stats: stats.clone(), warnings: reading.warnings.clone(), patience };

    let runtime = runtime()?;
    stop_on_signals(&runtime, reading.stop.clone(), schedule.delivery.drain_timeout, once)?;
    show_progress(&runtime, Bar::new(matches!(producer.target, Target::Stdout)), stats.clone());
    let serve = || address.map_or(Ok(()), |address| monitor.clone().serve(address, runtime.handle()));
    let outcome = poller::run(
        &schedule,
        &reading,
        &engine,
        producer.target.build(&producer.common, runtime.handle()),
        stats,
        serve,
    );
    runtime.shutdown_timeout(Duration::from_millis(100));
    outcome?;
    variables.metrics_file.path().map_or(Ok(()), |path| write_metrics(&path, &monitor))
}

/// The first signal drains. The position is saved within the drain's time, so whatever still hangs after that, or
/// after a second signal, can be cut off with nothing lost.
fn stop_on_signals(runtime: &Runtime, stop: Stop, drain_timeout: Duration, is_single_pass: bool) -> Result<()> {
    let _inside = runtime.enter();
    let listen = |kind| signal(kind).map_err(|error| Error::lasting(format!("cannot listen for signals: {error}")));
    let (mut terminate, mut interrupt) = (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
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

fn show_progress(runtime: &Runtime, mut bar: Bar, stats: SharedMetrics) {
    if bar.is_wanted() {
        runtime.spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_millis(100)).await;
                let unread = Some(stats.lock())
                    .filter(|figures| !figures.caught_up && figures.waiting_for.is_none())
                    .map(|figures| figures.lag_bytes());
                match unread {
                    Some(bytes) => bar.show(bytes),
                    None => bar.clear(),
                }
            }
        });
    }
}

/// By renaming, so that node_exporter never reads half a file.
fn write_metrics(path: &Path, monitor: &Monitor) -> Result<()> {
    let temporary = path.with_added_extension(format!("{}.tmp", std::process::id()));
    let written = std::fs::write(&temporary, monitor.metrics()).and_then(|()| std::fs::rename(&temporary, path));
    written.map_err(|error| Error::lasting(format!("cannot write METRICS_FILE {}: {error}", path.display())))
}
