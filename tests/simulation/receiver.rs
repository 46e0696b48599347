//! A receiver of messages, and the sink that reaches it. A slice may be lost on its way, and so may its confirm.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::Value;

use super::world::{Actor, Kind, Plan};
use crate::base::error::{Error, Result};
use crate::messages::sink::{Limits, PositionedSink, Reply, Sink, SinkConfig, SinkContext, SinkUrl};
use crate::pipeline::message::BatchSlice;
use crate::state::SinkPosition;

pub type Received = Vec<Value>;

#[derive(Clone)]
pub struct ModelSink {
    actor: Actor,
    plan: Plan,
    /// The slices that have no reply, oldest first. The first `arrived` of them are at the receiver.
    unanswered: VecDeque<Received>,
    arrived: usize,
    /// How many of the receiver's messages have been confirmed. `None` before the first connection.
    confirmed: Option<usize>,
}

impl ModelSink {
    pub fn new(actor: &Actor, plan: Plan) -> Self {
        Self { actor: actor.clone(), plan, unanswered: VecDeque::new(), arrived: 0, confirmed: None }
    }

    fn let_next_arrive(&mut self) -> Result<()> {
        let Some(messages) = self.unanswered.get(self.arrived) else { return Ok(()) };
        self.arrived += 1;
        let call = format!("{} messages arrive", messages.len());
        self.actor.write(&call, |world| {
            world.received.extend(messages.iter().cloned());
            Ok(())
        })
    }
}

impl SinkConfig for ModelSink {
    fn new(url: &SinkUrl) -> Result<Self> {
        Err(url.invalid("no URL names the model"))
    }

    fn build(&self, _context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(self.clone()))
    }
}

impl Sink for ModelSink {
    fn describe(&self) -> String {
        "the model".into()
    }

    fn open(&mut self) -> Result<()> {
        self.unanswered.clear();
        self.arrived = 0;
        let mut world = self.actor.ask("connects to the receiver")?;
        if self.plan.kind == Kind::Positioned {
            let confirmed = *self.confirmed.get_or_insert(world.received.len());
            world.received.truncate(confirmed);
        }
        Ok(())
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        let parse = |index| serde_json::from_slice(slice.batch.body(index)).unwrap();
        self.unanswered.push_back(slice.range.clone().map(parse).collect());
        let is_quick = self.actor.step("sends")?.random.bool();
        if is_quick { self.let_next_arrive() } else { Ok(()) }
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        let mut world = self.actor.step("waits for a confirm")?;
        if world.is_stormy && world.one_in(if timeout.is_zero() { 2 } else { 5 }) {
            world.now += timeout;
            return Ok(Reply::Pending);
        }
        if self.arrived > 0 && world.has_fault() {
            world.note("a lost confirm");
            return Err(Error::unavailable("injected: a lost confirm"));
        }
        drop(world);
        if self.arrived == 0 {
            self.let_next_arrive()?;
        }
        self.arrived -= 1;
        let count = self.unanswered.pop_front().expect("a reply is asked for only while a slice has none").len();
        self.confirmed = self.confirmed.map(|confirmed| confirmed + count);
        Ok(Reply::Confirmed)
    }

    fn limits(&self) -> Limits {
        Limits { window: self.plan.window, slice_messages: self.plan.slice_messages, ..Limits::default() }
    }

    fn as_positioned(&mut self) -> Option<&mut dyn PositionedSink> {
        (self.plan.kind == Kind::Positioned).then_some(self)
    }
}

impl PositionedSink for ModelSink {
    fn restore(&mut self, position: &SinkPosition) {
        self.confirmed = position.as_u64().map(|count| count as usize);
    }

    fn sync(&mut self) -> Result<Option<SinkPosition>> {
        Ok(self.confirmed.map(Value::from))
    }

    fn after_checkpoint(&mut self) -> Result<bool> {
        Ok(false)
    }
}
