//! The run of a process's only pipeline.

use std::time::Duration;

use tokio::runtime::Runtime;

use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::binlog::position::Bound;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::progress::Bar;
use crate::pipeline::runtime;
use crate::run::config;
use crate::run::config::PollerConfig;
use crate::run::pipeline::{Flags, Pipeline, after_rotation};
use crate::run::reporting::{Reporting, new_monitor};
use crate::run::signals::stop_on_signals;

pub fn poll(pairs: &Pairs, flags: Flags, until: Option<Bound>, metrics: &SharedMetrics) -> Result<()> {
    let configure = |pairs: &Pairs| {
        let mut config = PollerConfig::new(pairs, flags.once, flags.replay)?;
        config.schedule.until.clone_from(&until);
        Result::Ok(config)
    };
    let config = configure(pairs)?;
    let monitoring = config.monitoring.clone();
    let monitor = new_monitor(None, metrics.clone(), &monitoring);
    let stop = Stop::default();
    let pipeline = Pipeline::new(config, &monitor, &stop)?;

    let runtime = runtime::start()?;
    stop_on_signals(&runtime, stop.clone(), pipeline.config.shutdown_timeout, flags.once)?;
    show_progress(&runtime, Bar::new(config::prints_messages(pairs)), metrics.clone());
    // The lock comes first, so that a second run is told of the first, and not of a port that is in use.
    let state = if pipeline.stands_by() { None } else { pipeline.take_state()? };
    let saves_state = pipeline.config.store.is_some();
    let reporting = Reporting::start([monitor.clone()].into(), monitoring, runtime.handle())?;
    let mut outcome = match state {
        None => pipeline.take_and_run(runtime.handle()),
        state => pipeline.run(state, runtime.handle()),
    };
    let mut pairs = pairs.clone();
    while saves_state && let Some(rotated) = after_rotation(&outcome, &pairs) {
        pairs = rotated;
        outcome =
            configure(&pairs).and_then(|config| Pipeline::new(config, &monitor, &stop)?.take_and_run(runtime.handle()));
    }
    let outcome = reporting.finish(outcome);
    runtime::end(runtime);
    outcome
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
