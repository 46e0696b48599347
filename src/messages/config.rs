//! Messages as a destination: a format, a sink, and the delivery between them.

use std::path::Path;
use std::time::Duration;

use super::delivery::{Delivery, DeliverySettings, Routes, check_receiver, require_no_earlier_state};
use super::sink::{Sink, SinkConfig, SinkContext, SinkSettings};
use crate::base::error::{Remedy, Result};
use crate::change::addressing::Addressing;
use crate::pipeline::checkpointer::Checkpointer;
use crate::pipeline::destination::{Destination, DestinationConfig, RunContext, Tried, USE_OWN_STATE, foreign_state};
use crate::pipeline::format::AnyFormat;
use crate::pipeline::retry::Waiter;
use crate::pipeline::routing::Routing;
use crate::state::{Checkpoint, Delivered, StateStore};

const REPLAY_OR_USE_OWN_STATE: Remedy =
    Remedy::new("Add --replay, which saves nothing, or give this run its own CLIENT_ID");

const LONGEST_CHECK: Duration = Duration::from_secs(10);

pub struct MessagesConfig {
    pub format: Box<dyn AnyFormat>,
    pub sink: Box<dyn SinkConfig>,
    pub sink_settings: SinkSettings,
    pub addressing: Addressing,
    pub delivery: DeliverySettings,
}

impl MessagesConfig {
    pub fn build_sink(&self, context: &RunContext, settings: SinkSettings, saves_state: bool) -> Result<Box<dyn Sink>> {
        let (runtime, metrics) = (context.runtime.clone(), context.metrics.clone());
        self.sink.build(&SinkContext { settings, runtime, metrics, saves_state })
    }
}

impl DestinationConfig for MessagesConfig {
    fn format(&self) -> Box<dyn AnyFormat> {
        self.format.boxed_clone()
    }

    fn routing(&self) -> Routing {
        self.sink.routing()
    }

    fn addressing(&self) -> Addressing {
        self.addressing.clone()
    }

    fn files(&self) -> Vec<(&'static str, &Path)> {
        let files =
            [("PRODUCER_HOST", self.sink.file()), ("DEAD_LETTER_FILE", self.delivery.dead_letter_file.as_deref())];
        files.into_iter().filter_map(|(setting, path)| Some((setting, path?))).collect()
    }

    fn is_receiver(&self) -> bool {
        self.sink.is_receiver()
    }

    fn require_own_state(&self, store: &dyn StateStore, delivered: &Delivered) -> Result<()> {
        let remedy = if self.is_receiver() { USE_OWN_STATE } else { REPLAY_OR_USE_OWN_STATE };
        match delivered.stamp() {
            Some(stamp) if stamp.commits > 0 => Err(foreign_state(store, "a copy", remedy)),
            None if !self.is_receiver() && (delivered.feeds_receiver || delivered.sink.is_some()) => {
                Err(foreign_state(store, "a receiver", remedy))
            }
            _ => Ok(()),
        }
    }

    fn build(
        &self,
        context: &RunContext,
        checkpointer: Checkpointer,
        waiter: Waiter,
    ) -> Result<(Box<dyn Destination>, String)> {
        let sink = self.build_sink(context, self.sink_settings.clone(), checkpointer.lease().is_some())?;
        let description = sink.describe();
        let is_limited = self.sink.makes_addresses() && self.addressing.has_open_addresses();
        let routes =
            is_limited.then(|| Routes::load(checkpointer.lease(), self.delivery.producer_max_routes)).transpose()?;
        Ok((Box::new(Delivery::new(sink, checkpointer, routes, self.delivery.clone(), waiter, context)), description))
    }

    fn check(&self, context: &RunContext, saved: &Checkpoint) -> Result<Tried> {
        let timeout = self.sink_settings.timeout.min(LONGEST_CHECK);
        let mut sink = self.build_sink(context, SinkSettings { timeout, ..self.sink_settings.clone() }, false)?;
        let accepted_gaps = &context.options.reader.accepted_gaps;
        let outcome = self.sink.check(&mut *sink, timeout).and_then(|()| {
            require_no_earlier_state(&mut *sink, &saved.delivered, accepted_gaps)?;
            check_receiver(&mut *sink, &saved.delivered, accepted_gaps).map(drop)
        });
        let most_message_bytes = self.delivery.stopping_bytes(sink.limits().message_bytes);
        sink.close();
        outcome.map(|()| Tried { description: sink.describe(), most_message_bytes })
    }
}
