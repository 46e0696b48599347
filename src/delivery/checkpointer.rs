//! Keeps the confirmed prefix, and writes it to the state folder.

use std::time::{Duration, Instant};

use crate::binlog::gtid::Gtid;
use crate::change::ChangeId;
use crate::error::Result;
use crate::format::Batch;
use crate::sink::{BatchSlice, Sink};
use crate::state::{Delivered, ResumePoint, Store};

/// Saving syncs the disk twice, so under load it is done only this often.
const SAVE_INTERVAL: Duration = Duration::from_millis(200);

pub struct Checkpointer {
    /// `None` when replaying.
    store: Option<Store>,
    /// The last confirmed mark, with all records since the last save.
    pub mark: ResumePoint,
    delivered: Delivered,
    /// The transaction of the last confirmed message, which may have more.
    open_transaction: Option<Gtid>,
    /// Messages up to here were confirmed in an earlier run.
    repeats_through: Option<ChangeId>,
    unsaved_since: Option<Instant>,
}

impl Checkpointer {
    pub fn new(store: Option<Store>, mark: ResumePoint, delivered: Delivered) -> Self {
        Self { store, mark, repeats_through: delivered.through, delivered, open_transaction: None, unsaved_since: None }
    }

    pub fn count(&self) -> u64 {
        self.delivered.count
    }

    /// The mark for the next pass, which after a failover must also know what was delivered past it.
    pub fn resume_point(&mut self, by_gtid: bool) -> ResumePoint {
        self.repeats_through = self.delivered.through;
        let mut mark = ResumePoint { records: Vec::new(), ..self.mark.clone() };
        if by_gtid {
            mark.progress.sent_elsewhere.merge(&self.delivered.gtids);
        }
        mark
    }

    pub fn first_undelivered(&self, batch: &Batch) -> usize {
        self.repeats_through.map_or(0, |through| batch.messages().partition_point(|message| message.id <= through))
    }

    /// Sees a mark in its place among the batches, before it is confirmed.
    pub fn expect(&mut self, mark: &ResumePoint) {
        self.repeats_through.take_if(|through| has_passed(mark, *through));
    }

    pub fn confirm(&mut self, parcel: &BatchSlice) {
        let last = parcel.range.end - 1;
        for gtid in parcel.range.clone().map(|index| &parcel.batch.commit(index).gtid) {
            if *gtid != self.open_transaction
                && let Some(whole) = std::mem::replace(&mut self.open_transaction, gtid.clone())
            {
                self.delivered.gtids.record(&whole);
            }
        }
        self.delivered.through = Some(parcel.batch.messages()[last].id);
        self.delivered.count += parcel.range.len() as u64;
        self.delivered.event_time = Some(parcel.batch.commit(last).timestamp);
        self.unsaved_since.get_or_insert_with(Instant::now);
    }

    pub fn confirm_mark(&mut self, mut mark: ResumePoint) {
        if self.delivered.through.take_if(|through| has_passed(&mark, *through)).is_some() {
            (self.delivered.gtids, self.open_transaction) = Default::default();
        }
        self.mark.records.append(&mut mark.records);
        self.mark = ResumePoint { records: std::mem::take(&mut self.mark.records), ..mark };
        self.unsaved_since.get_or_insert_with(Instant::now);
    }

    pub fn is_due(&self) -> bool {
        self.unsaved_since.is_some_and(|since| since.elapsed() >= SAVE_INTERVAL)
    }

    /// The sink syncs first, so the checkpoint never covers more than the sink holds.
    pub fn save(&mut self, sink: &mut dyn Sink) -> Result<()> {
        loop {
            self.delivered.sink = sink.sync()?;
            match &mut self.store {
                Some(store) if self.mark.progress.bookmark.position.is_some() || self.delivered.sink.is_some() => {
                    store.save(&mut self.mark, &self.delivered)?
                }
                Some(_) => {}
                None => self.mark.records.clear(),
            }
            self.unsaved_since = None;
            if !sink.after_checkpoint()? {
                return Ok(());
            }
        }
    }
}

fn has_passed(mark: &ResumePoint, id: ChangeId) -> bool {
    mark.rebased
        || mark.progress.bookmark.position.as_ref().is_some_and(|position| position.point() >= (id.file, id.offset))
}
