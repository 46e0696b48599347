//! Keeps track of what is confirmed, and writes it to the state.

use std::time::{Duration, Instant};

use super::message::{Batch, BatchSlice};
use super::partial_transaction::{Mismatch, PartialTransaction};
use crate::base::clock::Clock;
use crate::base::error::Result;
use crate::binlog::position::BinlogName;
use crate::change::ChangeId;
use crate::schema::{Mark, SchemaStep};
use crate::state::{Checkpoint, Delivered, HeldState, Lease, ResumePoint, SinkPosition};

/// Saving syncs the disk twice, so under load it is done only this often.
const SAVE_INTERVAL: Duration = Duration::from_millis(200);
/// A slow save, as of thousands of prepared transactions, has this many times as long without one before and after it.
const PAUSE_FACTOR: u32 = 4;
/// About what it takes to save one prepared transaction, which is a file of its own.
const PREPARED_SAVE_TIME: Duration = Duration::from_micros(200);
/// They put a save off by at most this, however fast they come.
const LONGEST_DELAY: Duration = Duration::from_secs(10);

pub struct Checkpointer {
    /// `None` when replaying.
    store: Option<HeldState>,
    /// The last resume point that is confirmed. It has no records.
    confirmed: ResumePoint,
    /// These lead from the saved schema to that of the confirmed point.
    unsaved_steps: Vec<SchemaStep>,
    delivered: Delivered,
    /// Messages up to here were confirmed before this pass began, and are not sent again.
    skip_through: Option<ChangeId>,
    partial: PartialTransaction,
    unsaved_since: Option<Instant>,
    save_interval: Duration,
    clock: Clock,
}

impl Checkpointer {
    pub fn new(store: Option<HeldState>, mut confirmed: ResumePoint, delivered: Delivered, clock: Clock) -> Self {
        Self {
            unsaved_steps: vec![take_step(&mut confirmed)],
            store,
            confirmed,
            skip_through: delivered.through,
            partial: PartialTransaction::new(delivered.partly_sent.clone()),
            delivered,
            unsaved_since: None,
            save_interval: SAVE_INTERVAL,
            clock,
        }
    }

    /// How many messages this client has ever delivered.
    pub fn count(&self) -> u64 {
        self.delivered.count
    }

    /// `None` when replaying.
    pub fn lease(&self) -> Option<&Lease> {
        self.store.as_ref().map(HeldState::lease)
    }

    /// See [`Lease::prove`].
    pub fn prove_lease(&self) -> Result<()> {
        self.lease().map_or(Ok(()), Lease::prove)
    }

    pub fn delivered(&self) -> &Delivered {
        &self.delivered
    }

    pub fn confirmed(&self) -> &ResumePoint {
        &self.confirmed
    }

    pub fn sink_position(&self) -> Option<&SinkPosition> {
        self.delivered.sink.as_ref()
    }

    /// Returns where the pass starts. One that may go on by GTID must also know what was delivered past that point.
    pub fn begin_pass(&mut self, resumes_by_gtid: bool) -> ResumePoint {
        self.skip_through = self.delivered.through;
        self.partial.expect_again(self.skip_through.is_none());
        let mut start = self.confirmed.clone();
        if resumes_by_gtid {
            start.progress.sent_elsewhere.merge(&self.delivered.gtids);
            start.progress.sent_in_cluster = self.delivered.cluster_place.or(start.progress.sent_in_cluster);
        }
        start
    }

    pub fn first_undelivered(&mut self, batch: &Batch) -> Result<usize, Mismatch> {
        let Some(through) = self.skip_through else { return self.partial.count_sent(batch) };
        Ok(batch.envelopes().take_while(|envelope| envelope.id <= through && !envelope.is_loaded).count())
    }

    /// Sees a resume point in its turn among the batches, before it is confirmed.
    pub fn note_queued(&mut self, point: &ResumePoint) {
        if point.is_new_history {
            self.partial.expect_again(true);
        }
        if self.skip_through.is_some_and(|id| point.is_past(id)) {
            self.skip_through = None;
        }
    }

    pub fn confirm(&mut self, slice: &BatchSlice) {
        for index in slice.range.clone() {
            if slice.batch.envelope(index).ends_transaction
                && let Some(gtid) = &slice.batch.transaction(index).gtid
            {
                self.delivered.gtids.record(gtid);
                self.delivered.cluster_place = slice.batch.transaction(index).cluster_place;
            }
        }
        let last = slice.batch.envelope(slice.range.end - 1);
        // A load goes on from its resume point by reading again, and may then find other rows.
        if !last.is_loaded {
            self.delivered.through = Some(last.id);
            self.partial.confirm(slice);
        }
        self.delivered.count += slice.range.len() as u64;
        self.delivered.event_time = Some(slice.last_timestamp());
        self.unsaved_since.get_or_insert_with(|| self.clock.now());
    }

    /// For a receiver that takes whole transactions, and so needs no message to be remembered.
    pub fn count_confirmed(&mut self, messages: u64, event_time: Option<u32>) {
        self.delivered.count += messages;
        self.delivered.event_time = event_time.or(self.delivered.event_time);
    }

    pub fn confirm_resume_point(&mut self, mut point: ResumePoint) {
        if self.delivered.through.is_some_and(|id| point.is_past(id)) {
            self.delivered.forget_past_point();
            if !point.is_new_history {
                self.partial.forget();
            }
        }
        let step = take_step(&mut point);
        let file_of = |mark: Option<Mark>| mark.map(|mark| mark.file);
        if !step.records.is_empty() || file_of(step.mark) != file_of(self.confirmed.mark()) {
            self.unsaved_steps.push(step);
        }
        self.confirmed = point;
        self.unsaved_since.get_or_insert_with(|| self.clock.now());
    }

    /// Lets go of the past schemas that none of these binlogs needs.
    pub fn prune_past(&self, logs: &[BinlogName]) -> Result<()> {
        self.store.as_ref().map_or(Ok(()), |store| store.prune_past(logs))
    }

    pub fn is_due(&self) -> bool {
        let saved_count = self.store.as_ref().and_then(HeldState::saved).map_or(0, Checkpoint::prepared_count);
        let unsaved_count = self.confirmed.prepared.size().saturating_sub(saved_count) as u32;
        let interval = self.save_interval.max(LONGEST_DELAY.min(PREPARED_SAVE_TIME * PAUSE_FACTOR * unsaved_count));
        self.unsaved_since.is_some_and(|since| self.clock.since(since) >= interval)
    }

    pub fn save(&mut self, sink_position: Option<SinkPosition>) -> Result<()> {
        let started = self.clock.now();
        self.delivered.sink = sink_position;
        self.delivered.partly_sent = self.partial.record();
        let has_any_position = self.confirmed.position().is_some() || self.delivered.sink.is_some();
        match &mut self.store {
            Some(store) if has_any_position => store.save(&self.confirmed, &self.unsaved_steps, &self.delivered)?,
            Some(_) => return Ok(()),
            None => {}
        }
        self.unsaved_steps.clear();
        self.unsaved_since = None;
        self.save_interval = SAVE_INTERVAL.max(self.clock.since(started) * PAUSE_FACTOR);
        Ok(())
    }
}

fn take_step(point: &mut ResumePoint) -> SchemaStep {
    SchemaStep { records: std::mem::take(&mut point.records), mark: point.mark() }
}
