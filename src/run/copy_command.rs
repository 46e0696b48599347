//! What `verify`, `finish` and `status` need in order to look at a copy, and to bring it up to its source.

use std::time::Duration;

use tokio::runtime::Runtime;

use super::config::{self, PollerConfig};
use super::dry_run;
use super::pipeline::Pipeline;
use super::reporting::new_monitor;
use crate::base::error::{ErrorKind, Result};
use crate::base::settings::Pairs;
use crate::base::stop::Stop;
use crate::pipeline::driver::Beginning;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::runtime;
use crate::state::{Checkpoint, HeldState};
use crate::tables::CopyContext;
use crate::tables::verify::Verifier;

pub struct CopyCommand {
    pairs: Pairs,
    pipeline: Pipeline,
    stop: Stop,
    pub context: CopyContext,
    runtime: Runtime,
}

impl CopyCommand {
    pub fn new(pairs: &Pairs) -> Result<Self> {
        let copy = config::copy_config(pairs)?;
        let mut config = PollerConfig::new(pairs, true, false)?;
        config.schedule.interval = Some(Duration::from_millis(200));
        config.schedule.is_monitored = false;
        let monitor = new_monitor(None, SharedMetrics::default(), &config.monitoring);
        let stop = Stop::default();
        let pipeline = Pipeline::new(config, &monitor, &stop)?;
        let runtime = runtime::start()?;
        let context = CopyContext::new(&copy, &pipeline.context(runtime.handle()));
        Ok(Self { pairs: pairs.clone(), pipeline, stop, context, runtime })
    }

    pub fn verifier(&self) -> Result<Verifier> {
        let source = self.context.options.schema.server.clone().expect("a copy has a source");
        Verifier::new(
            self.context.clone(),
            source,
            &config::state_store(&self.pairs)?,
            self.pipeline.config.schedule.retry,
        )
    }

    /// `None` while a poller has it.
    pub fn take_state(&self) -> Result<Option<HeldState>> {
        match self.pipeline.take_state() {
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(None),
            outcome => outcome,
        }
    }

    /// Whether the log has changes for the copy past the saved position, or too much to tell.
    pub fn is_behind_source(&self) -> Result<bool> {
        let (store, options) = (config::state_store(&self.pairs)?, &self.context.options);
        let saved = Checkpoint::load(&*store)?.unwrap_or_default();
        let Some(point) = saved.resume_point(&*store, &options.reader.keys, options.schema.name_case()?)? else {
            return Ok(true);
        };
        let beginning = Beginning { point, start: None, dump: None };
        let found =
            dry_run::run(&self.pipeline.config.schedule.source, options, &beginning, &self.pipeline.pool, usize::MAX)?;
        Ok(found.has_messages || found.stopped_at.is_some())
    }

    /// Runs a poller for as long as the work takes.
    pub fn beside_poller(self, state: HeldState, work: impl FnOnce() -> Result<()> + Send) -> Result<()> {
        let outcome = std::thread::scope(|scope| {
            let worker = scope.spawn(|| {
                let outcome = work();
                self.stop.request();
                outcome
            });
            let polled = self.pipeline.run(Some(state), self.runtime.handle());
            self.stop.request();
            polled.and(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
        });
        runtime::end(self.runtime);
        outcome
    }
}
