//! One pipeline, from its settings to the end of its run.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::Receiver;
use super::config::{PollerConfig, Producer, ProducerKind, with_rotated_secrets, worker_pool};
use super::monitor::Monitor;
use super::poller::{self, Schedule};
use crate::base::error::{ErrorKind, Result};
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::input::options::ReadOptions;
use crate::messages::sink::SinkContext;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::routing::Routing;
use crate::pipeline::workers::{Turns, WorkerPool};
use crate::state::Store;
use crate::tables::CopyContext;

#[derive(Clone, Copy)]
pub struct Flags {
    pub once: bool,
    pub replay: bool,
}

pub struct Pipeline {
    pub producer: Producer,
    pub schedule: Schedule,
    options: ReadOptions,
    pool: WorkerPool,
    metrics: SharedMetrics,
}

impl Pipeline {
    /// It reports to `monitor`, and opens nothing yet.
    pub fn new(pairs: &Pairs, config: PollerConfig, monitor: &Monitor, stop: &Stop) -> Result<Self> {
        let PollerConfig { producer, options, format, schedule, .. } = config;
        let options = ReadOptions { warnings: monitor.warnings.clone(), stop: stop.clone(), ..options };
        let pool = worker_pool(pairs, &options, format, &producer.sink().map_or(Routing::None, |sink| sink.routing()))?;
        Ok(Self { producer, schedule, options, pool, metrics: monitor.metrics.clone() })
    }

    pub fn sharing(self, turns: Arc<Turns>) -> Self {
        Self { pool: self.pool.sharing(turns), ..self }
    }

    /// `None` for a replay.
    pub fn lock_state(&self) -> Result<Option<Store>> {
        self.schedule.state_folder.as_deref().map(Store::open).transpose()
    }

    pub fn run(self, store: Option<Store>, runtime: &Handle) -> Result<()> {
        if let (Some(folder), Some(store)) = (&self.schedule.state_folder, &store) {
            self.producer.require_own_state(folder, &store.delivered())?;
        }
        let receiver = self.receiver(runtime)?;
        poller::run(&self.schedule, &self.options, &self.pool, receiver, store, &self.metrics)
    }

    pub fn receiver(&self, runtime: &Handle) -> Result<Receiver> {
        let runtime = runtime.clone();
        let metrics = self.metrics.clone();
        Ok(match &self.producer.kind {
            ProducerKind::Sink(config) => {
                let settings = self.producer.settings.clone();
                let state_folder = self.schedule.state_folder.clone();
                Receiver::Sink(config.build(&SinkContext { settings, runtime, metrics, state_folder })?)
            }
            ProducerKind::Copy(config) => Receiver::Copy(
                CopyContext { config: config.clone(), options: self.options.clone(), metrics, runtime }.into(),
            ),
        })
    }
}

/// The settings to start again with, if a run may have ended only because a secret's file has changed since it began.
pub fn after_rotation(outcome: &Result<()>, pairs: &Pairs) -> Option<Pairs> {
    let error = outcome.as_ref().err().filter(|error| error.kind() != ErrorKind::Stopped)?;
    let rotated = with_rotated_secrets(pairs)?;
    log::warn!("{}; starting again, as a secret's file has changed", error.message());
    Some(rotated)
}
