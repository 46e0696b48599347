//! Every comparison of a bound with the log.
//!
//! A transaction is in a range if any of it lies between the offsets, if its commit time lies between the times, both
//! included, or if its GTID comes after the first set and is in the second.

use super::{Bookmark, Bound, Coordinates, GtidSet};
use crate::binlog::event::{Event, Role};
use crate::binlog::gtid::{Gtid, GtidEvent};

/// Where and when a transaction is.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    pub start: Coordinates,
    /// Where its Xid event starts, or else its end. An offset from there on has none of its changes after it.
    pub end_of_changes: Coordinates,
    pub timestamp: u32,
    pub gtid: Option<&'a Gtid>,
    /// The GTIDs that were read before it.
    pub gtids_before: &'a GtidSet,
}

/// Where a transaction lies against the start of a range.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StartSide {
    Before,
    /// It is after the start, but a later one of another GTID stream may still be before it.
    After,
    /// It is after the start, and so is every later one.
    AfterForGood,
}

/// Where something lies against a range.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Within,
    /// It is left out, but something later may be within.
    Outside,
    /// It is past the end, and so is everything later.
    Past,
}

impl Bound {
    #[inline]
    pub fn as_start(&self, transaction: Extent) -> StartSide {
        match self {
            Self::Offset(log, offset) if transaction.end_of_changes <= log.at(*offset) => StartSide::Before,
            Self::Time(time) if i64::from(transaction.timestamp) < *time => StartSide::Before,
            Self::Gtids(start) if transaction.gtid.is_some_and(|gtid| start.covers(gtid)) => StartSide::Before,
            Self::Gtids(start) if !has_all(transaction.gtids_before, start) => StartSide::After,
            Self::Transaction(gtid) if transaction.gtid == Some(gtid) => StartSide::After,
            Self::Transaction(_) => StartSide::Before,
            _ => StartSide::AfterForGood,
        }
    }

    #[inline]
    pub fn as_end(&self, transaction: Extent) -> Side {
        match self {
            Self::Offset(log, offset) if transaction.start >= log.at(*offset) => Side::Past,
            Self::Time(time) if i64::from(transaction.timestamp) > *time => Side::Past,
            Self::Gtids(last) if has_all(transaction.gtids_before, last) => Side::Past,
            Self::Transaction(gtid) if transaction.gtids_before.includes(gtid) => Side::Past,
            Self::Gtids(last)
                if transaction.gtid.is_some_and(|gtid| last.has_stream_of(gtid) && !last.covers(gtid)) =>
            {
                Side::Outside
            }
            _ => Side::Within,
        }
    }

    /// Whether reading has come this far. A bookmark has no time, so it never reaches one.
    pub fn is_reached_by(&self, bookmark: &Bookmark) -> bool {
        match self {
            Self::Offset(log, offset) => {
                bookmark.position.as_ref().is_some_and(|position| position.coordinates() >= log.at(*offset))
            }
            Self::Gtids(gtids) => has_all(&bookmark.gtids, gtids),
            Self::Transaction(gtid) => bookmark.gtids.includes(gtid),
            Self::Time(_) => false,
        }
    }

    /// Whether it lies ahead of all that has been read; for a time, whether it is still to come.
    pub fn is_ahead_of(&self, bookmark: &Bookmark) -> bool {
        match self {
            Self::Time(time) => *time > chrono::Utc::now().timestamp(),
            _ => !self.is_reached_by(bookmark),
        }
    }

    /// Whether it lies before a file that began at this time, after these GTIDs. Other bounds are simply not met.
    pub fn is_before_file(&self, began: u32, gtids_before: Option<&GtidSet>) -> bool {
        match self {
            Self::Offset(..) | Self::Transaction(_) => false,
            Self::Gtids(gtids) => gtids_before.is_some_and(|before| !has_all(gtids, before)),
            Self::Time(time) => *time < i64::from(began),
        }
    }
}

fn has_all(read: &GtidSet, wanted: &GtidSet) -> bool {
    read.first_missing(wanted).is_none()
}

/// Two bounds held against single events, whatever transactions they are in.
pub struct EventRange {
    /// `None` once it has been reached.
    from: Option<Bound>,
    to: Option<Bound>,
    gtids: GtidSet,
}

impl EventRange {
    pub fn new(from: Option<Bound>, to: Option<Bound>) -> Self {
        Self { from, to, gtids: GtidSet::default() }
    }

    /// Must be given every event, in order.
    pub fn side_of(&mut self, start: Coordinates, event: &Event) -> Side {
        let opens_transaction = event.header.role() == Role::Gtid;
        let gtid = if opens_transaction { GtidEvent::parse(event).ok().and_then(|opening| opening.gtid) } else { None };
        if let Some(Bound::Transaction(wanted)) = &self.to {
            let is_between_transactions =
                opens_transaction || matches!(event.header.role(), Role::Housekeeping | Role::Format);
            return match &self.from {
                None if is_between_transactions => Side::Past,
                Some(_) if gtid.as_ref() != Some(wanted) => Side::Outside,
                _ => {
                    self.from = None;
                    Side::Within
                }
            };
        }
        let timestamp = i64::from(event.header.timestamp);
        let has_come_to = |bound: &Bound| match bound {
            Bound::Offset(log, offset) => start >= log.at(*offset),
            Bound::Time(time) => timestamp >= *time,
            Bound::Gtids(last) => opens_transaction && has_all(&self.gtids, last),
            Bound::Transaction(_) => false,
        };
        if self.from.as_ref().is_some_and(has_come_to) {
            self.from = None;
        }
        match &self.to {
            // The last second is part of the range.
            Some(Bound::Time(time)) if timestamp == *time => {}
            Some(to) if has_come_to(to) => return Side::Past,
            _ => {}
        }
        if let Ok(Some(list)) = GtidSet::listed_in(event) {
            self.gtids.merge(&list);
        } else if let Some(gtid) = gtid {
            self.gtids.record(&gtid);
        }
        if self.from.is_some() { Side::Outside } else { Side::Within }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The transaction 0-1-5 lies from 100 to 200 in file 2, and commits 1000 s after 1970 began.
    #[test]
    fn a_transaction_is_held_against_each_kind_of_bound() {
        let gtids_before: GtidSet = "0-1-4,1-1-7".parse().unwrap();
        let gtid = GtidSet::default().first_missing(&"0-1-5".parse().unwrap());
        let transaction = Extent {
            start: Coordinates::new(2, 100),
            end_of_changes: Coordinates::new(2, 200),
            timestamp: 1000,
            gtid: gtid.as_ref(),
            gtids_before: &gtids_before,
        };
        for (bound, as_start, as_end) in [
            ("bin.000001:900", StartSide::AfterForGood, Side::Past),
            ("bin.000002:100", StartSide::AfterForGood, Side::Past),
            ("bin.000002:150", StartSide::AfterForGood, Side::Within),
            ("bin.000002:200", StartSide::Before, Side::Within),
            ("bin.000003", StartSide::Before, Side::Within),
            ("1970-01-01T00:16:39Z", StartSide::AfterForGood, Side::Past),
            ("1970-01-01T00:16:40Z", StartSide::AfterForGood, Side::Within),
            ("1970-01-01T00:16:41Z", StartSide::Before, Side::Within),
            ("0-1-4", StartSide::AfterForGood, Side::Past),
            ("0-1-5", StartSide::Before, Side::Within),
            ("0-1-4,1-1-8", StartSide::After, Side::Outside),
            ("1-1-8", StartSide::After, Side::Within),
        ] {
            let parsed: Bound = bound.parse().unwrap();
            assert_eq!(parsed.as_start(transaction), as_start, "{bound}");
            assert_eq!(parsed.as_end(transaction), as_end, "{bound}");
        }
    }

    #[test]
    fn a_bound_is_ahead_until_reading_or_the_clock_has_come_to_it() {
        let bookmark = Bookmark { gtids: "0-1-5".parse().unwrap(), ..Bookmark::default() };
        for (bound, is_reached, is_ahead) in [
            ("0-1-5", true, false),
            ("0-1-6", false, true),
            ("0-1-5,1-1-1", false, true),
            ("bin.000001:4", false, true),
            ("2000-01-01", false, false),
            ("2999-01-01", false, true),
        ] {
            let parsed: Bound = bound.parse().unwrap();
            assert_eq!(parsed.is_reached_by(&bookmark), is_reached, "{bound}");
            assert_eq!(parsed.is_ahead_of(&bookmark), is_ahead, "{bound}");
        }
    }
}
