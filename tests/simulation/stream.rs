//! A stream, reached through the real numbering. It drops a message whose number is not above its producer's last.
//!
//! Nothing fences it, so what a former holder had under way arrives after its successor has begun.

use std::collections::VecDeque;
use std::time::Duration;

use serde::Deserialize;

use super::world::{Actor, Plan};
use crate::base::error::{Error, Result};
use crate::messages::sink::rabbitmq::stream::outbox::{Outbox, Run, StreamId, StreamPosition};
use crate::messages::sink::{Limits, PositionedSink, Reply, Sink, SinkConfig, SinkContext, SinkUrl};
use crate::pipeline::message::BatchSlice;
use crate::state::{Lease, SentFile, SinkPosition};

pub struct StreamConfig(pub Actor, pub Plan);

struct ModelStream {
    actor: Actor,
    plan: Plan,
    outbox: Outbox,
    under_way: VecDeque<Run>,
}

impl SinkConfig for StreamConfig {
    fn new(url: &SinkUrl) -> Result<Self> {
        Err(url.invalid("no URL names the model"))
    }

    fn build(&self, _context: &SinkContext) -> Result<Box<dyn Sink>> {
        Ok(Box::new(ModelStream {
            actor: self.0.clone(),
            plan: self.1,
            outbox: Outbox::new(),
            under_way: VecDeque::new(),
        }))
    }
}

impl Sink for ModelStream {
    fn describe(&self) -> String {
        "the model".into()
    }

    fn open(&mut self) -> Result<()> {
        self.under_way.clear();
        self.outbox.begin_connection()?;
        self.actor.ask("connects to the stream").map(drop)
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        let only = StreamId { index: 0, name: "model".into(), seed: 0 };
        self.outbox.push(&slice, |_| &only);
        Ok(())
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        self.under_way.extend(self.outbox.record()?);
        while !self.outbox.pop_confirmed() {
            let mut world = self.actor.step("waits for a confirm")?;
            if world.is_stormy && world.one_in(if timeout.is_zero() { 2 } else { 5 }) {
                world.now += timeout;
                return Ok(Reply::Pending);
            }
            drop(world);
            let run = self.under_way.pop_front().ok_or(Error::lasting("a slice has nothing under way"))?;
            self.actor.write(&format!("{} messages arrive", run.messages.len()), |world| {
                for &(index, number) in &run.messages {
                    let last = world.last_numbers.entry(run.producer).or_default();
                    if number > std::mem::replace(last, number.max(*last)) {
                        world.received.push(serde_json::from_slice(run.batch.body(index)).unwrap());
                    }
                }
                Ok(())
            })?;
            self.outbox.count_confirms(&Vec::from_iter(run.messages.iter().map(|&(_, number)| number)));
        }
        Ok(Reply::Confirmed)
    }

    fn limits(&self) -> Limits {
        Limits { window: self.plan.window, slice_messages: self.plan.slice_messages, ..Limits::default() }
    }

    fn as_positioned(&mut self) -> Option<&mut dyn PositionedSink> {
        Some(self)
    }
}

impl PositionedSink for ModelStream {
    fn keep_records_in(&mut self, state: &Lease) {
        self.outbox.sent_file = Some(SentFile::of(state));
    }

    fn restore(&mut self, position: &SinkPosition) {
        self.outbox.restore(StreamPosition::deserialize(position).unwrap());
    }

    fn sync(&mut self) -> Result<Option<SinkPosition>> {
        Ok(Some(serde_json::json!(self.outbox.position())))
    }

    fn after_checkpoint(&mut self) -> Result<bool> {
        self.outbox.drop_confirmed();
        Ok(false)
    }
}
