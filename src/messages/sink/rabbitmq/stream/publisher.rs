//! The sink: it moves messages from the outbox to the sessions of their streams.

use std::time::{Duration, Instant};

use serde::Deserialize;

use super::failure::{Failure, Purpose};
use super::outbox::{Outbox, StreamPosition};
use super::protocol::Code;
use super::publication::Event;
use super::sessions::Sessions;
use crate::base::error::{Error, Result};
use crate::messages::sink::{Limits, PositionedSink, Reply, Sink, SinkContext};
use crate::pipeline::message::BatchSlice;
use crate::state::{Lease, ProducerName, SentFile, SinkPosition};

/// Putting messages on record syncs the disk. Under load, a sync is followed by this many times as long without one.
const PAUSE_FACTOR: u32 = 3;

pub struct StreamPublisher {
    sessions: Sessions,
    /// It is entered at each `open`. That is the empty one if messages have none, or else one whose stream has had a loss.
    first_address: Option<Vec<u8>>,
    is_open: bool,
    window: usize,
    outbox: Outbox,
    next_record_at: Instant,
}

impl StreamPublisher {
    pub fn new(sessions: Sessions, has_one_address: bool, context: &SinkContext) -> Self {
        Self {
            sessions,
            first_address: has_one_address.then(Vec::new),
            is_open: false,
            window: context.settings.window,
            outbox: Outbox::new(),
            next_record_at: Instant::now(),
        }
    }

    fn record_and_send(&mut self) -> Result<()> {
        let started = Instant::now();
        let runs = self.outbox.record()?;
        self.next_record_at = Instant::now() + started.elapsed() * PAUSE_FACTOR;
        runs.into_iter().for_each(|run| self.sessions.send(run));
        Ok(())
    }

    fn take_event(&mut self, event: Event) -> Result<()> {
        let failure = match event {
            Event::Confirms(numbers) => {
                self.outbox.count_confirms(&numbers);
                return Ok(());
            }
            // A publisher that is gone stays gone, so nothing later was taken either.
            Event::Rejected { code: Code::NO_PUBLISHER, .. } => Failure::NoLeader,
            Event::Rejected { number, code } => {
                self.outbox.burn_numbers_from(number)?;
                Failure::Refused(Purpose::Publish, code)
            }
            Event::Failed(failure) => failure,
        };
        Err(failure.to_error(&self.describe()))
    }

    fn has_one_address(&self) -> bool {
        self.first_address.as_ref().is_some_and(Vec::is_empty)
    }
}

impl Sink for StreamPublisher {
    fn describe(&self) -> String {
        self.sessions.describe()
    }

    fn open(&mut self) -> Result<()> {
        self.close();
        self.sessions.begin(self.first_address.as_deref(), &mut self.outbox)?;
        self.is_open = true;
        Ok(())
    }

    /// The slice leaves with a later call of `reply`, together with its neighbours.
    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        for address in slice.range.clone().map(|index| slice.batch.address(index)) {
            if !self.sessions.has(address) {
                self.sessions.enter(address, &mut self.outbox)?;
                // Delivery asks for a loss after it has opened the sink.
                if self.sessions.loss.is_some() {
                    self.first_address = Some(address.into());
                    return Err(Error::unavailable(format!("{} may have lost changes", self.describe())));
                }
            }
        }
        self.outbox.push(&slice, |index| self.sessions.stream_of(&slice.batch, index));
        Ok(())
    }

    fn reply(&mut self, timeout: Duration) -> Result<Reply> {
        if self.outbox.has_unrecorded() && (!timeout.is_zero() || Instant::now() >= self.next_record_at) {
            self.record_and_send()?;
        }
        let deadline = Instant::now() + timeout;
        while !self.outbox.pop_confirmed() {
            match self.sessions.next_event(deadline.saturating_duration_since(Instant::now())) {
                Some(event) => self.take_event(event)?,
                None => return Ok(Reply::Pending),
            }
        }
        Ok(Reply::Confirmed)
    }

    fn limits(&self) -> Limits {
        let reply_timeout = Some(self.sessions.stream().timeout);
        Limits { window: self.window, message_bytes: self.sessions.message_bytes, reply_timeout, ..Limits::default() }
    }

    fn holds_back(&self) -> bool {
        self.outbox.has_unrecorded()
    }

    fn is_connected(&self) -> bool {
        self.is_open && self.sessions.are_alive()
    }

    fn close(&mut self) {
        self.is_open = false;
        self.sessions.close();
    }

    fn as_positioned(&mut self) -> Option<&mut dyn PositionedSink> {
        Some(self)
    }
}

/// How a state of format 2 names the producer of its one stream's last change.
#[derive(Deserialize)]
struct FormerPosition {
    producer: ProducerName,
    stream: Option<String>,
}

impl PositionedSink for StreamPublisher {
    fn keep_records_in(&mut self, state: &Lease) {
        self.outbox.sent_file = Some(SentFile::of(state));
    }

    /// The position of another kind of sink says nothing about this one.
    fn restore(&mut self, position: &SinkPosition) {
        let Ok(mut saved) = StreamPosition::deserialize(position) else { return };
        if let Ok(FormerPosition { producer, stream }) = FormerPosition::deserialize(position) {
            saved
                .streams
                .insert(stream.as_deref().unwrap_or(&self.sessions.stream().name).into(), (saved.number, producer));
        }
        self.outbox.restore(saved);
    }

    fn sync(&mut self) -> Result<Option<SinkPosition>> {
        Ok(Some(serde_json::json!(self.outbox.position())))
    }

    fn find_loss(&mut self, position: &SinkPosition) -> Result<Option<String>> {
        // Only a check opens the sink with no position.
        if self.outbox.position().number == 0
            && StreamPosition::deserialize(position).is_ok_and(|saved| saved.number > 0)
        {
            self.restore(position);
            self.open()?;
        }
        Ok(self.sessions.loss.take())
    }

    /// Streams that values name come and go, so they have none.
    fn find_mark(&mut self) -> Result<Option<u32>> {
        Ok(self.sessions.mark.filter(|_| self.has_one_address()))
    }

    fn leave_mark(&mut self, mark: u32) -> bool {
        if self.has_one_address() {
            self.sessions.leave_mark(mark);
        }
        true
    }

    /// What is answered for is the receiver's state at this count, so it holds for streams that are not open too.
    fn accept_loss(&mut self) {
        self.outbox.last_in_streams.clear();
    }

    fn after_checkpoint(&mut self) -> Result<bool> {
        self.outbox.drop_confirmed();
        Ok(false)
    }
}
