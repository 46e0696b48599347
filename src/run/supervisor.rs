//! The run of a folder's pipelines, each on threads of its own, so that none waits for another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use super::config::{Monitoring, NamedPairs, PollerConfig, Resources, worker_count};
use super::monitor::Monitor;
use super::outcomes;
use super::pipeline::{Flags, Pipeline, after_rotation};
use super::reporting::{Reporting, new_monitor};
use super::signals::stop_on_signals;
use crate::base::error::{Cause, Error, Result};
use crate::base::memory;
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::pipeline::metrics::{PipelineLabel, SharedMetrics};
use crate::pipeline::runtime;
use crate::pipeline::workers::Turns;

/// `common` are the settings under those of each file. Nothing starts unless all settings are valid.
pub fn poll_all(common: &Pairs, pipelines: &[NamedPairs], flags: Flags) -> Result<()> {
    memory::divide_among(pipelines.len());
    let monitoring = Monitoring::new(common)?;
    let mut resources = Resources::default();
    let mut monitors = Vec::new();
    let mut drain_timeout = Duration::ZERO;
    for pipeline in pipelines {
        let config =
            PollerConfig::new(&pipeline.pairs, flags.once, flags.replay).map_err(|error| pipeline.blame(error))?;
        resources.claim(&pipeline.name, &config)?;
        drain_timeout = drain_timeout.max(config.shutdown_timeout);
        monitors.push(new_monitor(Some(pipeline.name.clone()), SharedMetrics::default(), &config.monitoring));
    }
    let supervisor = Supervisor { flags, stop: Stop::default(), turns: Turns::new(worker_count(common)?) };

    let runtime = runtime::start()?;
    stop_on_signals(&runtime, supervisor.stop.clone(), drain_timeout, flags.once)?;
    let reporting = Reporting::start(monitors.clone().into(), monitoring, runtime.handle())?;
    let results = std::thread::scope(|scope| {
        let threads = pipelines.iter().zip(&monitors).map(|(pipeline, monitor)| {
            (&pipeline.name[..], scope.spawn(|| supervisor.keep_running(&pipeline.pairs, monitor)))
        });
        let started: Vec<_> = threads.collect();
        started.into_iter().map(|(name, thread)| (name, thread.join().unwrap_or_else(|_| Err(crashed())))).collect()
    });
    let outcome = reporting.finish(outcomes::combine(results));
    runtime::end(runtime);
    outcome
}

struct Supervisor {
    flags: Flags,
    stop: Stop,
    turns: Arc<Turns>,
}

impl Supervisor {
    /// A poller that fails is started again, as a process of its own would be. A replay is not, since it would send
    /// everything again. Nor is one that was fenced, since it would fence its successor in turn.
    fn keep_running(&self, pairs: &Pairs, monitor: &Monitor) -> Result<()> {
        const PAUSE: Duration = Duration::from_secs(30);
        PipelineLabel { name: monitor.name.clone(), metrics: Some(monitor.metrics.clone()) }.apply();
        let mut pairs = pairs.clone();
        loop {
            let mut saves_state = true;
            let run = || {
                let config = PollerConfig::new(&pairs, self.flags.once, self.flags.replay)?;
                saves_state = config.store.is_some();
                self.run(config, monitor)
            };
            let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|_| Err(crashed()));
            if saves_state && let Some(rotated) = after_rotation(&outcome, &pairs) {
                pairs = rotated;
                continue;
            }
            let Err(error) = outcome else { return Ok(()) };
            log::error!(cause = error.message(), cure = error.advice(); "{error}");
            monitor.metrics.lock().note_failure(error.to_string());
            if self.flags.once || !saves_state || *error.cause() == Cause::Fenced || self.stop.is_requested() {
                return Err(error);
            }
            log::info!("starting again in {} s", PAUSE.as_secs());
            self.stop.sleep(PAUSE);
            if self.stop.is_requested() {
                return Err(error);
            }
        }
    }

    fn run(&self, config: PollerConfig, monitor: &Monitor) -> Result<()> {
        let pipeline = Pipeline::new(config, monitor, &self.stop)?.sharing(self.turns.clone());
        let runtime = runtime::start()?;
        let outcome = pipeline.take_and_run(runtime.handle());
        runtime::end(runtime);
        outcome
    }
}

fn crashed() -> Error {
    Error::lasting("the pipeline has crashed; please report the lines before this one")
}
