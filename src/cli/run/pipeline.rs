//! One pipeline, from its settings to the end of its run.

use std::sync::Arc;

use tokio::runtime::Handle;

use crate::cli::config::{PollerConfig, Producer, worker_pool};
use crate::driver::poller::{self, Schedule};
use crate::error::Result;
use crate::metrics::SharedMetrics;
use crate::monitor::Monitor;
use crate::read_options::ReadOptions;
use crate::settings::Pairs;
use crate::sink::SinkContext;
use crate::state::Store;
use crate::stop::Stop;
use crate::workers::{Turns, WorkerPool};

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
        let pool = worker_pool(pairs, &options, format, &producer.config.routing())?;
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
        let context = SinkContext {
            settings: self.producer.settings,
            runtime: runtime.clone(),
            metrics: self.metrics.clone(),
            state_folder: self.schedule.state_folder.clone(),
        };
        let sink = self.producer.config.build(&context)?;
        poller::run(&self.schedule, &self.options, &self.pool, sink, store, &self.metrics)
    }
}
