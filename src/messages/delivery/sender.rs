//! Feeds a sink, sends again from the first unconfirmed message after a failure, and has what is confirmed saved.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::earlier_state::require_no_earlier_state;
use super::in_flight::InFlight;
use super::loss::check_receiver;
use super::refusal::PUT_MESSAGES_ASIDE;
use super::routes::Routes;
use super::unsent::{Entry, Unsent};
use super::{dead_letter, refusal};
use crate::base::clock::Clock;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::random;
use crate::base::settings::value::{duration, number, path, size};
use crate::base::stop::Stop;
use crate::messages::sink::{Reply, Sink};
use crate::pipeline::checkpointer::Checkpointer;
use crate::pipeline::destination::{Destination, RunContext};
use crate::pipeline::message::{Batch, BatchSlice};
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::retry::Waiter;
use crate::pipeline::workers::BatchConsumer;
use crate::state::ResumePoint;

/// How long one wait for a reply lasts, and so how soon a stop is noticed.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct DeliverySettings {
    /// A larger message stops the run, or is a dead letter. Default: `16M`.
    #[serde(deserialize_with = "size::<1, _, _>")]
    pub max_message_bytes: usize,
    /// Takes the messages that cannot be delivered.
    #[serde(deserialize_with = "path")]
    pub dead_letter_file: Option<PathBuf>,
    /// How many queues, streams, topics or keys values may make. Default: `256`.
    #[serde(deserialize_with = "number::<1, 1_000_000, _, _>")]
    pub producer_max_routes: usize,
    /// How long SIGTERM waits for confirms. Default: `8`.
    #[serde(deserialize_with = "duration")]
    pub shutdown_timeout: Duration,
}

impl Default for DeliverySettings {
    fn default() -> Self {
        Self {
            max_message_bytes: 16 << 20,
            dead_letter_file: None,
            producer_max_routes: 256,
            shutdown_timeout: Duration::from_secs(8),
        }
    }
}

impl DeliverySettings {
    /// The size above which a message stops the run, given the receiver's own limit.
    pub fn stopping_bytes(&self, receivers_limit: usize) -> usize {
        if self.dead_letter_file.is_some() { usize::MAX } else { receivers_limit.min(self.max_message_bytes) }
    }
}

pub struct Delivery {
    sink: Box<dyn Sink>,
    checkpointer: Checkpointer,
    /// `None` if values make no queues.
    routes: Option<Routes>,
    has_left_mark: bool,
    settings: DeliverySettings,
    waiter: Waiter,
    metrics: SharedMetrics,
    stop: Stop,
    clock: Clock,
    accepted_gaps: Vec<String>,
    is_open: bool,
    unsent: Unsent,
    in_flight: InFlight,
    /// The last reply, or the last send with nothing else in flight.
    waiting_since: Instant,
    /// DDL lies before the next batch.
    follows_ddl: bool,
    /// The last batch belonged to a load.
    follows_load: bool,
    has_failed: bool,
    must_read_again: bool,
}

impl Delivery {
    pub fn new(
        mut sink: Box<dyn Sink>,
        checkpointer: Checkpointer,
        routes: Option<Routes>,
        settings: DeliverySettings,
        waiter: Waiter,
        RunContext { options, metrics, .. }: &RunContext,
    ) -> Self {
        if let Some(sink) = sink.as_positioned() {
            checkpointer.lease().inspect(|state| sink.keep_records_in(state));
            checkpointer.sink_position().inspect(|position| sink.restore(position));
        }
        Self {
            sink,
            has_left_mark: checkpointer.lease().is_none(),
            checkpointer,
            routes,
            settings,
            waiter,
            metrics: metrics.clone(),
            clock: options.clock.clone(),
            stop: options.stop.clone(),
            accepted_gaps: options.reader.accepted_gaps.clone(),
            is_open: false,
            unsent: Unsent::default(),
            in_flight: InFlight::default(),
            waiting_since: options.clock.now(),
            follows_ddl: false,
            follows_load: false,
            has_failed: false,
            must_read_again: false,
        }
    }

    /// A sink that holds its own position syncs first, so the checkpoint never covers more than the sink holds.
    fn save(&mut self) -> Result<()> {
        let Some(sink) = self.sink.as_positioned() else { return self.checkpointer.save(None) };
        loop {
            self.checkpointer.save(sink.sync()?)?;
            if !self.has_left_mark && self.is_open && self.checkpointer.count() > 0 {
                self.has_left_mark = sink.leave_mark(random::number() as u32);
            }
            if !sink.after_checkpoint()? {
                return Ok(());
            }
        }
    }

    /// Repeats `work` for as long as the sink fails in a way that may pass.
    fn with_retries(&mut self, work: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        while let Err(error) = work(self) {
            if error.kind() != ErrorKind::Unavailable {
                self.has_failed = true;
                return Err(error);
            }
            self.is_open = false;
            self.unsent.put_back(self.in_flight.abandon());
            self.metrics.lock().in_flight = 0;
            self.save()?;
            self.waiter.pause_after(error)?;
        }
        Ok(())
    }

    fn ensure_open(&mut self) -> Result<()> {
        if !self.is_open {
            self.checkpointer.prove_lease()?;
            self.sink.open()?;
            self.checkpointer.prove_lease()?;
            self.check_for_loss()?;
            self.is_open = true;
            // A sink's starting position must be on record before anything is added to it.
            self.save()?;
        }
        Ok(())
    }

    fn check_for_loss(&mut self) -> Result<()> {
        if self.checkpointer.lease().is_some() {
            require_no_earlier_state(&mut *self.sink, self.checkpointer.delivered(), &self.accepted_gaps)?;
        }
        if check_receiver(&mut *self.sink, self.checkpointer.delivered(), &self.accepted_gaps)?
            && let Some(sink) = self.sink.as_positioned()
        {
            sink.accept_loss();
        }
        Ok(())
    }

    fn send_all(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            if let Some(point) = self.unsent.pop_resume_point() {
                self.in_flight.push(point, self.clock.now());
            } else {
                self.ensure_open()?;
                self.send_next()?;
            }
            self.collect_replies(Duration::ZERO)?;
        }
        Ok(())
    }

    /// Sends the next slice, or waits a moment for the room to.
    fn send_next(&mut self) -> Result<()> {
        if self.stop.is_requested() {
            return Err(Error::stopped());
        }
        let mut limits = self.sink.limits();
        limits.message_bytes = limits.message_bytes.min(self.settings.max_message_bytes);
        if self.unsent.is_next_above(limits.message_bytes) {
            self.unsent.shorten_next(limits.message_bytes);
        }
        let is_too_large = self.unsent.is_next_above(limits.message_bytes);
        let is_idle = self.in_flight.messages() == 0;
        // A message is given up only once all before it is confirmed, as that moves the checkpoint.
        if !is_idle && (is_too_large || self.in_flight.is_full(&limits)) {
            return self.await_reply();
        }

        let Some(mut slice) = self.unsent.next_slice(&limits) else { return Ok(()) };
        slice.sequence = self.checkpointer.count() + self.in_flight.messages();
        if is_too_large {
            self.give_up(&slice, &refusal::too_large(&slice, limits.message_bytes))?;
            self.unsent.remove(slice.range.len());
            return Ok(());
        }
        if self.sink.as_positioned().is_some_and(|sink| sink.begin_write(&slice)) {
            self.save()?;
        }
        self.sink.send(slice.clone())?;
        self.unsent.remove(slice.range.len());
        self.in_flight.push(Entry::Messages(slice), self.clock.now());
        if is_idle {
            self.waiting_since = self.clock.now();
        }
        Ok(())
    }

    /// Waits one tick for the oldest reply. Fails if the sink has been silent or blocked for too long.
    fn await_reply(&mut self) -> Result<()> {
        let waiting_since = self.waiting_since;
        let last_reply = self.collect_replies(TICK)?;
        if self.waiting_since != waiting_since || self.in_flight.front().is_none() {
            return Ok(());
        }
        if self.stop.is_requested() {
            return Err(Error::stopped());
        }
        if let Reply::Blocked(reason) = last_reply {
            return self.waiter.keep_waiting(&reason, waiting_since);
        }
        let silence = self.clock.since(waiting_since);
        if self.sink.limits().reply_timeout.is_some_and(|timeout| silence > timeout) {
            let sink = self.sink.describe();
            return Err(Error::unavailable(format!("{sink} has confirmed nothing for {} s", silence.as_secs())));
        }
        Ok(())
    }

    /// Takes the replies that are there, waiting up to `timeout` for the first, and saves if that is due. Returns
    /// `Pending` or `Blocked`, for what is left.
    fn collect_replies(&mut self, timeout: Duration) -> Result<Reply> {
        let outcome = self.take_replies(timeout);
        self.metrics.lock().in_flight = self.in_flight.messages();
        if outcome.is_err() {
            // The sink's later replies no longer line up with the slices.
            self.is_open = false;
        } else if self.checkpointer.is_due() || self.sink.as_positioned().is_some_and(|sink| sink.needs_checkpoint()) {
            self.save()?;
        }
        outcome
    }

    fn take_replies(&mut self, mut timeout: Duration) -> Result<Reply> {
        while let Some(oldest) = self.in_flight.front() {
            let mut refusal = None;
            if let Entry::Messages(_) = oldest {
                match self.sink.reply(timeout)? {
                    Reply::Confirmed => {}
                    Reply::Refused(reason) => refusal = Some(reason),
                    unanswered => return Ok(unanswered),
                }
                timeout = Duration::ZERO;
            }
            self.settle_oldest(refusal)?;
        }
        Ok(Reply::Pending)
    }

    fn settle_oldest(&mut self, refusal: Option<String>) -> Result<()> {
        let Some(sent) = self.in_flight.pop() else { return Ok(()) };
        let slice = match sent.entry {
            Entry::Messages(slice) => slice,
            Entry::ResumePoint(point) => {
                self.metrics.lock().note_position(point.position());
                self.checkpointer.confirm_resume_point(*point);
                return Ok(());
            }
        };
        self.waiting_since = self.clock.now();
        if let Some(reason) = refusal {
            self.give_up(&slice, &reason)?;
        } else {
            self.checkpointer.confirm(&slice);
            self.metrics.lock().count_confirmed(&slice, sent.sent_at, self.waiting_since);
        }
        self.waiter.succeeded();
        Ok(())
    }

    /// The slice goes to the dead-letter file, or ends the run. All before it must be confirmed.
    fn give_up(&mut self, slice: &BatchSlice, reason: &str) -> Result<()> {
        let problem = refusal::describe(slice, reason);
        let Some(path) = &self.settings.dead_letter_file else {
            return Err(Error::lasting(problem).with_remedy(PUT_MESSAGES_ASIDE));
        };
        log::warn!(id:% = slice.first().id, table:% = slice.first_table(); "{problem}; it goes to {}", path.display());
        dead_letter::put_aside(path, slice, reason)?;
        self.metrics.lock().count_dead_letters(slice.range.len() as u64);
        self.checkpointer.confirm(slice);
        Ok(())
    }
}

impl Destination for Delivery {
    fn checkpointer(&self) -> &Checkpointer {
        &self.checkpointer
    }

    fn begin_pass(&mut self, resumes_by_gtid: bool) -> ResumePoint {
        self.checkpointer.begin_pass(resumes_by_gtid)
    }

    fn has_failed(&self) -> bool {
        self.has_failed
    }

    fn recover(&mut self) -> Result<bool> {
        Ok(std::mem::take(&mut self.must_read_again))
    }

    fn connect(&mut self) -> Result<()> {
        if self.sink.is_connected() && self.is_open {
            return Ok(());
        }
        // The receiver is held to all that it has confirmed.
        if self.is_open {
            self.save()?;
        }
        self.is_open = false;
        self.with_retries(Self::ensure_open)?;
        self.waiter.succeeded();
        Ok(())
    }

    fn drain(&mut self) -> Result<()> {
        self.with_retries(|this| {
            this.send_all()?;
            while this.in_flight.front().is_some() {
                this.await_reply()?;
            }
            Ok(())
        })?;
        self.save()
    }

    fn shut_down(&mut self) -> Result<()> {
        let deadline = self.clock.now() + self.settings.shutdown_timeout;
        while self.is_open && self.in_flight.messages() > 0 && self.clock.now() < deadline {
            // What stays unconfirmed is sent by the next run.
            if self.collect_replies(TICK).is_err() {
                break;
            }
        }
        if let Some(sink) = self.sink.as_positioned() {
            sink.end_writes();
        }
        let saved = self.save();
        self.sink.close();
        self.is_open = false;
        saved
    }
}

impl BatchConsumer for Delivery {
    fn batch(&mut self, batch: Batch) -> Result<()> {
        let Ok(first) = self.checkpointer.first_undelivered(&batch) else {
            self.must_read_again = true;
            return Err(Error::unavailable("a transaction that was partly sent has other messages on this server"));
        };
        let admitted = self.routes.as_mut().map_or(Ok(batch.len()), |routes| routes.admit(&batch))?;
        let excess =
            self.routes.as_ref().filter(|_| admitted < batch.len()).map(|routes| routes.excess(&batch, admitted));
        let range = first..admitted;
        if !range.is_empty() {
            // A loaded row has other bytes than its changes in the log, and so may have another route.
            let is_loaded = batch.envelope(0).is_loaded;
            let routes_changed = self.follows_ddl || is_loaded != self.follows_load;
            self.follows_load = is_loaded;
            let slice = BatchSlice { batch: Arc::new(batch), range, sequence: 0, routes_changed };
            self.unsent.push(Entry::Messages(slice));
            self.follows_ddl = false;
        }
        let queued_at = self.clock.now();
        self.with_retries(Self::send_all)?;
        if let Some(samples) = &mut self.metrics.lock().samples {
            samples.queue_time.add(self.clock.since(queued_at).as_secs_f64());
        }
        excess.map_or(Ok(()), Err)
    }

    fn resume_point(&mut self, point: ResumePoint) -> Result<()> {
        // A state from before the start could lead to older changes, after newer ones have been sent.
        let is_at_start = self.checkpointer.confirmed().progress.start.is_some() && point.progress.start.is_none();
        self.checkpointer.note_queued(&point);
        self.unsent.push(Entry::ResumePoint(Box::new(point)));
        if is_at_start { self.drain() } else { self.with_retries(Self::send_all) }
    }

    fn ddl_passed(&mut self) {
        self.follows_ddl = true;
    }

    fn caught_up(&mut self) -> Result<()> {
        // It waits in short steps, since a confirm may take longer than the next change does to come.
        const STEP: Duration = Duration::from_micros(200);
        let deadline = self.clock.now() + TICK;
        self.with_retries(|this| {
            while this.in_flight.messages() > 0 && this.sink.holds_back() && this.clock.now() < deadline {
                this.collect_replies(STEP)?;
            }
            Ok(())
        })
    }

    fn idle(&mut self) -> Result<()> {
        if self.stop.is_requested() {
            // The scan may be stuck in a call to a remote source, so the position is saved without waiting for it.
            self.shut_down()?;
            return Err(Error::stopped());
        }
        self.with_retries(|this| {
            this.send_all()?;
            this.collect_replies(Duration::ZERO).map(drop)
        })
    }
}
