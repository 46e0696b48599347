//! One pipeline, from its settings to the end of its run.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::config::{PollerConfig, with_rotated_secrets};
use super::monitor::Monitor;
use super::poller::{self, Parts};
use crate::base::error::{ErrorKind, Result};
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::pipeline::destination::RunContext;
use crate::pipeline::load::ServerTables;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::workers::{Turns, WorkerPool};
use crate::state::HeldState;

#[derive(Clone, Copy)]
pub struct Flags {
    pub once: bool,
    pub replay: bool,
}

pub struct Pipeline {
    pub config: PollerConfig,
    pub(super) pool: WorkerPool,
    metrics: SharedMetrics,
}

impl Pipeline {
    /// It reports to `monitor`, and opens nothing yet.
    pub fn new(mut config: PollerConfig, monitor: &Monitor, stop: &Stop) -> Result<Self> {
        config.options.warnings = monitor.warnings.clone();
        config.options.stop = stop.clone();
        let PollerConfig { options, destination, workers, .. } = &config;
        let pool = WorkerPool::new(options, destination.format(), &destination.routing(), workers.sizer())?;
        Ok(Self { config, pool, metrics: monitor.metrics.clone() })
    }

    pub fn sharing(self, turns: Arc<Turns>) -> Self {
        Self { pool: self.pool.sharing(turns), ..self }
    }

    /// `None` for a replay.
    pub fn take_state(&self) -> Result<Option<HeldState>> {
        self.config.store.as_ref().map(HeldState::take).transpose()
    }

    pub fn context(&self, runtime: &Handle) -> RunContext {
        RunContext { options: self.config.options.clone(), metrics: self.metrics.clone(), runtime: runtime.clone() }
    }

    pub fn run(self, state: Option<HeldState>, runtime: &Handle) -> Result<()> {
        let context = &self.context(runtime);
        let tables = context.options.schema.server.as_ref().map(|server| Box::new(ServerTables::new(server)) as _);
        let destination = &*self.config.destination;
        poller::run(&self.config.schedule, Parts { context, pool: &self.pool, destination, state, tables })
    }
}

/// The settings to start again with, if a run may have ended only because a secret's file has changed since it began.
pub fn after_rotation(outcome: &Result<()>, pairs: &Pairs) -> Option<Pairs> {
    let error = outcome.as_ref().err().filter(|error| error.kind() != ErrorKind::Stopped)?;
    let rotated = with_rotated_secrets(pairs)?;
    log::warn!("{}; starting again, as a secret's file has changed", error.message());
    Some(rotated)
}
