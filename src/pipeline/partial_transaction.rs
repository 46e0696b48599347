//! Counts the confirmed messages of a transaction, so that they can be passed over in another server's log too.
//!
//! Ids differ there. So as many messages are passed over as were confirmed, and the last must be the very same.

use super::message::{Batch, BatchSlice};
use crate::binlog::position::GtidSet;
use crate::state::PartlySent;

pub struct PartialTransaction {
    confirmed: u64,
    /// The last slice that was confirmed, until it is on record.
    latest: Option<BatchSlice>,
    record: Option<PartlySent>,
    /// How many messages have been passed over, while that goes on.
    passed: Option<u64>,
}

/// Messages were passed over that are not those which were sent. The transaction must be read again.
pub struct Mismatch;

impl PartialTransaction {
    pub fn new(record: Option<PartlySent>) -> Self {
        Self { confirmed: record.as_ref().map_or(0, |record| record.messages), latest: None, record, passed: None }
    }

    pub fn forget(&mut self) {
        *self = Self::new(None);
    }

    pub fn confirm(&mut self, slice: &BatchSlice) {
        let unfinished =
            slice.range.clone().rev().take_while(|&index| !slice.batch.envelope(index).ends_transaction).count();
        if unfinished < slice.range.len() {
            self.forget();
        }
        self.confirmed += unfinished as u64;
        self.latest = (unfinished > 0).then(|| slice.clone());
    }

    pub fn record(&mut self) -> Option<PartlySent> {
        if let Some(BatchSlice { batch, range, .. }) = self.latest.take() {
            let transaction = batch.transaction(range.end - 1);
            let mut gtids = GtidSet::default();
            transaction.gtid.iter().for_each(|gtid| gtids.record(gtid));
            let checksum = checksum(&batch, range.end - 1);
            self.record = Some(PartlySent {
                gtids,
                cluster_place: transaction.cluster_place,
                messages: self.confirmed,
                checksum,
            });
        }
        self.record.clone()
    }

    /// Says whether the transaction is to come from its start, and with other ids than it had.
    pub fn expect_again(&mut self, is_expected: bool) {
        self.passed = self.record().filter(|_| is_expected).map(|_| 0);
    }

    /// How many of the batch's first messages have been confirmed.
    pub fn count_sent(&mut self, batch: &Batch) -> Result<usize, Mismatch> {
        let (Some(passed), Some(record), false) = (self.passed, &self.record, batch.is_empty()) else { return Ok(0) };
        let transaction = batch.transaction(0);
        let is_same = match (record.cluster_place, &transaction.gtid) {
            (Some(place), _) => transaction.cluster_place == Some(place),
            (None, Some(gtid)) => record.gtids.includes(gtid) && !record.gtids.is_past(gtid),
            (None, None) => false,
        };
        let unfinished = batch
            .envelopes()
            .take_while(|envelope| is_same && !envelope.ends_transaction && !envelope.is_loaded)
            .count();
        let wanted = (record.messages - passed) as usize;
        if unfinished == batch.len() && unfinished < wanted {
            self.passed = Some(passed + unfinished as u64);
            return Ok(unfinished);
        } else if unfinished >= wanted && checksum(batch, wanted - 1) == record.checksum {
            self.passed = None;
            return Ok(wanted);
        }
        self.forget();
        if passed == 0 { Ok(0) } else { Err(Mismatch) }
    }
}

fn checksum(batch: &Batch, index: usize) -> u32 {
    let (body, clock) = (batch.body(index), batch.envelope(index).spans.clock);
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(&body[..clock.start]);
    hasher.update(&body[clock.end..]);
    hasher.finalize()
}
