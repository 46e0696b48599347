//! One pipeline, from its settings to the end of its run.

use std::sync::Arc;

use tokio::runtime::Handle;

use super::config::{Host, PollerConfig, client_id, hosts, with_rotated_secrets};
use super::hosts::{HostWatcher, choose};
use super::last_stop;
use super::monitor::Monitor;
use super::poller::{self, Parts};
use super::standby::{await_state, has_lost_state};
use crate::base::error::{Cause, Error, ErrorKind, Result};
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::pipeline::destination::RunContext;
use crate::pipeline::load::ServerTables;
use crate::pipeline::metrics::Role;
use crate::pipeline::retry::Waiter;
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
    monitor: Monitor,
    turns: Option<Arc<Turns>>,
}

impl Pipeline {
    /// It reports to `monitor`, and opens nothing yet.
    pub fn new(mut config: PollerConfig, monitor: &Monitor, stop: &Stop) -> Result<Self> {
        config.options.warnings = monitor.warnings.clone();
        config.options.stop = stop.clone();
        let PollerConfig { options, destination, workers, .. } = &config;
        let pool = WorkerPool::new(options, destination.format(), &destination.routing(), workers.sizer())?;
        monitor.metrics.lock().client_id = client_id(&config.pairs)?;
        Ok(Self { config, pool, monitor: monitor.clone(), turns: None })
    }

    pub fn sharing(self, turns: Arc<Turns>) -> Self {
        Self { pool: self.pool.sharing(turns.clone()), turns: Some(turns), ..self }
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
        self.monitor.metrics.lock().note_role(Role::Seeking, None);
        let mut is_proved = false;
        while let Some(state) = await_state(store, &self.monitor.metrics, stop)? {
            let proof = if is_proved { Ok(()) } else { store.try_writing() };
            is_proved = proof.is_ok();
            match proof.and_then(|()| self.run(Some(state), runtime)) {
                Err(error) if has_lost_state(&error) && !stop.is_requested() => {
                    log::warn!("standing by: {}", error.message().trim_end_matches(", so this one stops"));
                    self.monitor.metrics.lock().note_role(Role::Seeking, None);
                }
                outcome => return outcome,
            }
        }
        Ok(())
    }

    pub fn context(&self, runtime: &Handle) -> RunContext {
        RunContext {
            options: self.config.options.clone(),
            metrics: self.monitor.metrics.clone(),
            runtime: runtime.clone(),
        }
    }

    pub fn run(&self, state: Option<HeldState>, runtime: &Handle) -> Result<()> {
        let hosts = hosts(&self.config.pairs)?;
        if hosts.len() > 1 { self.run_on_any(&hosts, state, runtime) } else { self.poll(state, runtime) }
    }

    /// One run after another, each on one server. All that a run knows of its server ends with it.
    fn run_on_any(&self, hosts: &[Host], mut state: Option<HeldState>, runtime: &Handle) -> Result<()> {
        let PollerConfig { pairs, options, schedule, .. } = &self.config;
        let mut unreadable: Option<(Host, Error)> = None;
        loop {
            let saved = state.as_ref().and_then(HeldState::saved).cloned().unwrap_or_default();
            let mut waiter = Waiter::new(schedule.retry, options, &self.monitor.metrics);
            self.monitor.metrics.lock().note_progress();
            let chosen = waiter.retry(|| {
                state.iter().try_for_each(|state| state.lease().require())?;
                choose(pairs, hosts, &saved)
            });
            let host = match chosen {
                Err(error) if error.kind() == ErrorKind::Stopped && schedule.interval.is_some() => return Ok(()),
                chosen => chosen?,
            };
            waiter.succeeded();
            if let Some((_, error)) = unreadable.take().filter(|(former, _)| *former == host) {
                return Err(error);
            }
            let stop = options.stop.child();
            let mut pipeline = Self::new(self.config.on_host(&host)?, &self.monitor, &stop)?;
            if let Some(turns) = &self.turns {
                pipeline = pipeline.sharing(turns.clone());
            }
            // A replay has no position to take to another server.
            if state.is_none() {
                return pipeline.poll(state, runtime);
            }
            let watcher = HostWatcher::start(pairs, hosts, &host, &stop);
            let outcome = pipeline.poll(state, runtime);
            let may_pass = outcome.as_ref().err().is_none_or(|error| error.kind() == ErrorKind::Unavailable);
            match (outcome, watcher.verdict()) {
                (outcome, _) if options.stop.is_requested() => return outcome,
                (_, Some(reason)) if may_pass => log::warn!(host:%; "looking for another server, as {reason}"),
                // The server may have lost its logs, as a Galera node does in a state transfer.
                (Err(error), _) if *error.cause() == Cause::UnreadableLog => unreadable = Some((host, error)),
                (outcome, _) => return outcome,
            }
            self.monitor.metrics.lock().waiting_for = None;
            state = self.take_state()?;
        }
    }

    fn poll(&self, state: Option<HeldState>, runtime: &Handle) -> Result<()> {
        let lease = state.as_ref().filter(|_| self.config.schedule.is_monitored).map(|state| state.lease().clone());
        lease.iter().for_each(|lease| last_stop::recall(lease, &self.monitor.metrics));
        let context = &self.context(runtime);
        let tables = context.options.schema.server.as_ref().map(|server| Box::new(ServerTables::new(server)) as _);
        let destination = &*self.config.destination;
        poller::run(&self.config.schedule, Parts { context, pool: &self.pool, destination, state, tables })
            .inspect_err(|error| lease.iter().for_each(|lease| last_stop::keep(lease, error)))
    }
}

/// The settings to start again with, if a run may have ended only because a secret's file has changed since it began.
pub fn after_rotation(outcome: &Result<()>, pairs: &Pairs) -> Option<Pairs> {
    let error = outcome.as_ref().err().filter(|error| error.kind() != ErrorKind::Stopped)?;
    let rotated = with_rotated_secrets(pairs)?;
    log::warn!("{}; starting again, as a secret's file has changed", error.message());
    Some(rotated)
}
