//! Notices that two sources of one command hold the same changes, as the logs of a primary and of its replica do.

use std::ops::RangeInclusive;

use crate::base::error::{Error, Remedy, Result};
use crate::binlog::position::GtidSet;
use crate::change::Transaction;
use crate::pipeline::scan::ScanItem;
use crate::schema::{FileId, Mark};

const READ_ONE_AT_A_TIME: Remedy = Remedy::new("Give only one of them, or read them one at a time");

#[derive(Default)]
pub struct Overlap {
    earlier: Vec<Span>,
    present: Span,
}

/// What one source has given.
#[derive(Default)]
struct Span {
    source: String,
    files: Vec<FileId>,
    /// The first GTID of each server, and the last.
    first: GtidSet,
    last: GtidSet,
    /// Servers that have nothing to do with each other give out the same GTIDs, but seldom at the same times.
    times: Option<RangeInclusive<u32>>,
}

impl Span {
    fn has(&self, transaction: &Transaction) -> bool {
        let Some(gtid) = &transaction.gtid else { return false };
        let is_before = self.first.is_past(gtid);
        self.last.includes(gtid)
            && !is_before
            && self.times.as_ref().is_some_and(|times| times.contains(&transaction.timestamp))
    }

    fn add(&mut self, transaction: &Transaction) {
        let Some(gtid) = &transaction.gtid else { return };
        if !self.first.has_server_of(gtid) {
            self.first.record(gtid);
        }
        self.last.record(gtid);
        let time = transaction.timestamp;
        self.times =
            Some(self.times.take().map_or(time..=time, |times| time.min(*times.start())..=time.max(*times.end())));
    }
}

impl Overlap {
    pub fn begin_source(&mut self, source: String) {
        self.earlier.push(std::mem::replace(&mut self.present, Span { source, ..Span::default() }));
    }

    /// Fails before a change would be given a second time.
    pub fn see(&mut self, item: &ScanItem) -> Result<()> {
        let refusal = |earlier: &Span, what: String| {
            let problem = format!(
                "{} and {} both have {what}, whose changes would come twice",
                earlier.source, self.present.source
            );
            Err(Error::usage(problem).with_remedy(READ_ONE_AT_A_TIME))
        };
        let transactions = || item.chunk.iter().flat_map(|chunk| &chunk.transactions).map(|slice| &slice.transaction);
        let position = item.resume_point.as_ref().and_then(|point| point.position());
        for earlier in &self.earlier {
            if let Some(gtid) =
                transactions().find(|transaction| earlier.has(transaction)).and_then(|found| found.gtid.as_ref())
            {
                return refusal(earlier, format!("the transaction {gtid}"));
            } else if let Some(position) = position.filter(|position| earlier.files.contains(&Mark::of(position).file))
            {
                return refusal(earlier, format!("the file {}", position.log));
            }
        }
        transactions().for_each(|transaction| self.present.add(transaction));
        let file = position.map(|position| Mark::of(position).file);
        self.present.files.extend(file.filter(|file| self.present.files.last() != Some(file)));
        Ok(())
    }
}
