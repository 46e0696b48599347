//! One pipeline, from its settings to the end of its run.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::config::{PollerConfig, with_rotated_secrets};
use super::monitor::Monitor;
use super::poller::{self, Parts};
use super::standby::{await_state, has_lost_state};
use crate::base::error::{ErrorKind, Result};
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::pipeline::destination::RunContext;
use crate::pipeline::load::ServerTables;
use crate::pipeline::metrics::{Role, SharedMetrics};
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

    /// Whether it waits for a state that it cannot have now.
    pub fn stands_by(&self) -> bool {
        self.config.schedule.interval.is_some() && self.config.store.as_ref().is_some_and(|store| store.has_standbys())
    }

    /// One that stands by runs whenever it has the state, until it is stopped or fails for another cause.
    pub fn take_and_run(&self, runtime: &Handle) -> Result<()> {
        let Some(store) = self.config.store.as_ref().filter(|_| self.stands_by()) else {
            return self.run(self.take_state()?, runtime);
        };
        let stop = &self.config.options.stop;
        self.metrics.lock().note_role(Role::Seeking, None);
        let mut is_proved = false;
        while let Some(state) = await_state(store, &self.metrics, stop)? {
            let proof = if is_proved { Ok(()) } else { store.try_writing() };
            is_proved = proof.is_ok();
            match proof.and_then(|()| self.run(Some(state), runtime)) {
                Err(error) if has_lost_state(&error) && !stop.is_requested() => {
                    log::warn!("standing by: {}", error.message().trim_end_matches(", so this one stops"));
                    self.metrics.lock().note_role(Role::Seeking, None);
                }
                outcome => return outcome,
            }
        }
        Ok(())
    }

    pub fn context(&self, runtime: &Handle) -> RunContext {
        RunContext { options: self.config.options.clone(), metrics: self.metrics.clone(), runtime: runtime.clone() }
    }

    pub fn run(&self, state: Option<HeldState>, runtime: &Handle) -> Result<()> {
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
