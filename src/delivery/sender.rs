//! Feeds a sink, resends from the first unconfirmed message after a failure, and saves the confirmed prefix.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checkpointer::Checkpointer;
use super::retry::Retry;
use crate::error::{Error, ErrorKind, Result};
use crate::format::Batch;
use crate::metrics::SharedMetrics;
use crate::sink::{Ack, BatchSlice, DeadLetters, Sink};
use crate::state::ResumePoint;
use crate::wait::Stop;
use crate::workers::Outlet;

/// Batches that wait for confirms may hold this much. The sink's client keeps a copy of what it has not yet written.
const IN_FLIGHT_BYTES: usize = 16 << 20;
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct DeliverySettings {
    pub max_message_bytes: usize,
    pub dead_letter_file: Option<PathBuf>,
    /// A sink that gives no verdict for this long is opened again.
    pub timeout: Duration,
    /// How long a stop waits for the confirms of what has been sent.
    pub drain_timeout: Duration,
    pub counts_by_table: bool,
}

enum Entry {
    /// With the time at which they were sent, or queued.
    Messages(BatchSlice, Instant),
    ResumePoint(Box<ResumePoint>),
}

pub struct Delivery {
    pub sink: Box<dyn Sink>,
    pub checkpointer: Checkpointer,
    settings: DeliverySettings,
    retry: Retry,
    stats: SharedMetrics,
    stop: Stop,
    is_open: bool,
    unsent: VecDeque<Entry>,
    in_flight: VecDeque<Entry>,
    /// The parcels in flight, their messages, and the memory of their batches.
    load: (usize, u64, usize),
    /// After a failure the window reopens by one parcel per confirm, so a failure that lasts repeats little.
    window: usize,
    last_verdict: Instant,
    follows_ddl: bool,
    has_failed: bool,
}

impl Delivery {
    pub fn new(
        sink: Box<dyn Sink>,
        checkpointer: Checkpointer,
        settings: DeliverySettings,
        retry: Retry,
        stats: SharedMetrics,
        stop: Stop,
    ) -> Self {
        let (unsent, in_flight) = (VecDeque::new(), VecDeque::new());
        Self {
            sink,
            checkpointer,
            settings,
            retry,
            stats,
            stop,
            is_open: false,
            unsent,
            in_flight,
            load: (0, 0, 0),
            window: usize::MAX,
            last_verdict: Instant::now(),
            follows_ddl: false,
            has_failed: false,
        }
    }

    /// Whether a failure of the pass came from elsewhere, so that what has been queued can still be delivered.
    pub fn is_sound(&self) -> bool {
        !self.has_failed
    }

    /// Connects now, so that a wrong setting shows before there is anything to send.
    /// With nothing to send, this is also what notices that the receiver has gone.
    pub fn connect(&mut self) -> Result<()> {
        self.is_open &= self.sink.is_connected();
        if !self.is_open {
            self.persist(Self::ensure_open)?;
            self.retry.succeeded();
        }
        Ok(())
    }

    /// Waits until all is confirmed, and saves.
    pub fn drain(&mut self) -> Result<()> {
        self.persist(|this| {
            this.send_all()?;
            while !this.in_flight.is_empty() {
                this.await_verdict()?;
            }
            Ok(())
        })?;
        self.save()
    }

    /// Sends no more. Takes the confirms that come soon, and saves.
    pub fn wind_up(&mut self) -> Result<()> {
        let deadline = Instant::now() + self.settings.drain_timeout;
        while self.is_open && self.load.0 > 0 && Instant::now() < deadline && self.collect(TICK).is_ok() {}
        self.sink.finish_writes();
        let saved = self.save();
        self.sink.close();
        (self.is_open, self.load) = (false, (0, 0, 0));
        saved
    }

    fn save(&mut self) -> Result<()> {
        self.checkpointer.save(&mut *self.sink)
    }

    /// Repeats `work` for as long as the sink fails in a way that may pass.
    fn persist(&mut self, work: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        loop {
            match work(self) {
                Err(error) if error.kind() == ErrorKind::Unavailable => {
                    (self.is_open, self.load, self.window) = (false, (0, 0, 0), 1);
                    while let Some(entry) = self.in_flight.pop_back() {
                        self.unsent.push_front(entry);
                    }
                    self.save()?;
                    self.retry.after(error)?;
                }
                outcome => return outcome.inspect_err(|_| self.has_failed = true),
            }
        }
    }

    fn ensure_open(&mut self) -> Result<()> {
        if !self.is_open {
            self.sink.open()?;
            self.is_open = true;
            // A file's starting length must be on record before anything is added to it.
            self.save()?;
        }
        Ok(())
    }

    fn send_all(&mut self) -> Result<()> {
        while let Some(entry) = self.unsent.front() {
            if let Entry::Messages(..) = entry {
                self.ensure_open()?;
                self.send_one()?;
            } else {
                self.in_flight.extend(self.unsent.pop_front());
            }
            self.collect(Duration::ZERO)?;
        }
        Ok(())
    }

    /// Sends the next parcel, or waits for the room to.
    fn send_one(&mut self) -> Result<()> {
        if self.stop.is_requested() {
            return Err(Error::stopped());
        }
        if self.sink.announce_writes() {
            self.save()?;
        }
        self.shorten_next();
        let Some(Entry::Messages(queued, _)) = self.unsent.front() else { return Ok(()) };
        let (limits, (parcels, messages, bytes)) = (self.sink.limits(), self.load);
        let (batch, Range { start, end }) = (&queued.batch, queued.range.clone());
        let largest = limits.message_bytes.min(self.settings.max_message_bytes);
        let is_oversized = |index: usize| batch.body(index).len() > largest;
        let is_full =
            parcels >= limits.window.min(self.window) || bytes >= IN_FLIGHT_BYTES || messages >= limits.window_rows;
        if parcels > 0 && (is_full || is_oversized(start)) {
            return self.await_verdict();
        }

        let mut parcel =
            BatchSlice { range: start..start + 1, sequence: self.checkpointer.count() + messages, ..queued.clone() };
        let refusal = is_oversized(start).then(|| {
            format!(
                "it has {} bytes, above the limit of {largest} (MAX_MESSAGE_BYTES, or the broker's own)",
                batch.body(start).len()
            )
        });
        let fits = |next: usize| {
            next - start < limits.parcel_rows && batch.lines(start..next + 1).len() <= limits.parcel_bytes.min(largest)
        };
        while refusal.is_none()
            && parcel.range.end < end
            && fits(parcel.range.end)
            && self.sink.joins(&parcel, parcel.range.end)
        {
            parcel.range.end += 1;
        }
        match &refusal {
            Some(reason) => self.refuse(&parcel, reason)?,
            None => self.sink.send(parcel.clone())?,
        }
        match self.unsent.front_mut() {
            Some(Entry::Messages(rest, _)) if parcel.range.end < end => {
                (rest.range.start, rest.follows_ddl) = (parcel.range.end, false)
            }
            _ => drop(self.unsent.pop_front()),
        }
        if refusal.is_none() {
            if parcels == 0 {
                self.last_verdict = Instant::now();
            }
            self.load = (parcels + 1, messages + parcel.range.len() as u64, bytes + weight(&parcel));
            self.in_flight.push_back(Entry::Messages(parcel, Instant::now()));
        }
        Ok(())
    }

    /// Cuts the statement's text in the next message, if that makes it fit.
    fn shorten_next(&mut self) {
        let largest = self.sink.limits().message_bytes.min(self.settings.max_message_bytes);
        let Some(Entry::Messages(queued, _)) = self.unsent.front_mut() else { return };
        let index = queued.range.start;
        if queued.batch.body(index).len() <= largest {
            return;
        }
        let Some(shortened) = queued.batch.shortened(index, largest) else { return };
        log::warn!(
            "the SQL text in a message of {} is cut, so that it fits {largest} bytes",
            queued.batch.table(index)
        );
        let first = BatchSlice { batch: Arc::new(shortened), range: 0..1, ..queued.clone() };
        queued.range.start += 1;
        queued.follows_ddl = false;
        if queued.range.is_empty() {
            self.unsent.pop_front();
        }
        self.unsent.push_front(Entry::Messages(first, Instant::now()));
    }

    fn await_verdict(&mut self) -> Result<()> {
        if self.collect(TICK)? {
            return Ok(());
        } else if self.stop.is_requested() {
            return Err(Error::stopped());
        }
        self.stats.lock().retries += self.sink.take_retries();
        let silence = self.last_verdict.elapsed();
        match self.sink.obstacle() {
            Some(obstacle) => self.retry.note(&obstacle, self.last_verdict).map(drop),
            None if silence > self.settings.timeout && !self.sink.limits().has_own_timeouts => Err(Error::unavailable(
                format!("{} has confirmed nothing for {} s", self.sink.describe(), silence.as_secs()),
            )),
            None => Ok(()),
        }
    }

    /// Takes the verdicts that are there, waiting for the first; returns whether anything moved.
    fn collect(&mut self, patience: Duration) -> Result<bool> {
        // After an error the sink's later verdicts no longer line up with the parcels.
        let has_moved = self.take_verdicts(patience).inspect_err(|_| self.is_open = false)?;
        if self.checkpointer.is_due() || self.sink.needs_checkpoint() {
            self.save()?;
        }
        Ok(has_moved)
    }

    fn take_verdicts(&mut self, mut patience: Duration) -> Result<bool> {
        let mut has_moved = false;
        while let Some(entry) = self.in_flight.front() {
            if let Entry::Messages(parcel, sent) = entry {
                let Some(verdict) = self.sink.next_verdict(std::mem::take(&mut patience))? else { break };
                let (parcel, sent) = (parcel.clone(), *sent);
                self.last_verdict = Instant::now();
                self.load = (self.load.0 - 1, self.load.1 - parcel.range.len() as u64, self.load.2 - weight(&parcel));
                self.window = self.window.saturating_add(1);
                match verdict {
                    Ack::Refused(reason) => self.refuse(&parcel, &reason)?,
                    Ack::Confirmed => {
                        self.checkpointer.confirm(&parcel);
                        let mut figures = self.stats.lock();
                        figures.count(&parcel, self.last_verdict - sent, self.settings.counts_by_table);
                        figures.last_progress = Some(self.last_verdict);
                    }
                }
                self.retry.succeeded();
            }
            if let Some(Entry::ResumePoint(mark)) = self.in_flight.pop_front() {
                let mut figures = self.stats.lock();
                if figures.position != mark.progress.bookmark.position {
                    (figures.position, figures.last_progress) =
                        (mark.progress.bookmark.position.clone(), Some(Instant::now()));
                }
                self.checkpointer.confirm_mark(*mark);
            }
            has_moved = true;
        }
        Ok(has_moved)
    }

    /// All before the parcel is confirmed. It goes to the dead-letter file, or ends the run.
    fn refuse(&mut self, parcel: &BatchSlice, reason: &str) -> Result<()> {
        let (table, id) = (parcel.batch.table(parcel.range.start), parcel.batch.messages()[parcel.range.start].id);
        let what = format!(
            "a message of {table}, committed at offset {} of binlog number {} (id {id}), cannot be delivered: {reason}",
            id.offset, id.file
        );
        let Some(path) = self.settings.dead_letter_file.clone() else {
            return Err(Error::lasting(format!(
                "{what}. Raise the limit, or set DEAD_LETTER_FILE to put such messages aside"
            )));
        };
        log::warn!("{what}; it goes to {}", path.display());
        DeadLetters(path).add(parcel, reason)?;
        self.stats.lock().dead_letters += parcel.range.len() as u64;
        self.checkpointer.confirm(parcel);
        Ok(())
    }
}

/// A batch's memory counts against its last parcel, which is the one that frees it.
fn weight(parcel: &BatchSlice) -> usize {
    if parcel.range.end == parcel.batch.messages().len() { parcel.batch.footprint() } else { 0 }
}

impl Outlet for Delivery {
    fn batch(&mut self, batch: Batch) -> Result<()> {
        let range = self.checkpointer.first_undelivered(&batch)..batch.messages().len();
        if !range.is_empty() {
            let parcel = BatchSlice {
                batch: Arc::new(batch),
                range,
                sequence: 0,
                follows_ddl: std::mem::take(&mut self.follows_ddl),
            };
            self.unsent.push_back(Entry::Messages(parcel, Instant::now()));
        }
        self.persist(Self::send_all)
    }

    fn mark(&mut self, mark: ResumePoint) -> Result<()> {
        self.checkpointer.expect(&mark);
        self.unsent.push_back(Entry::ResumePoint(Box::new(mark)));
        self.persist(Self::send_all)
    }

    fn ddl_passed(&mut self) {
        self.follows_ddl = true;
    }

    fn idle(&mut self) -> Result<()> {
        if self.stop.is_requested() {
            // The scan may be stuck in a call to a remote source, so the position is saved without waiting for it.
            return self.wind_up().and(Err(Error::stopped()));
        }
        self.persist(|this| this.send_all().and_then(|()| this.collect(Duration::ZERO)).map(drop))
    }
}
