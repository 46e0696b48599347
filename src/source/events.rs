//! The events of one local file, one after another, for looking inside it.

use super::{FileHeader, PageCursor, Segment, Source};
use crate::binlog::Malformed;
use crate::binlog::event::{Event, Role, kind};
use crate::binlog::format::{FIRST_EVENT, FormatDescription};
use crate::binlog::gtid::GtidEvent;
use crate::binlog::key_file::Keys;
use crate::error::{Error, Result};
use crate::position::GtidSet;
use crate::position::{BinlogName, Bound, Coordinates};

pub struct EventCursor {
    pub segment: Segment,
    pub description: FormatDescription,
    at: u64,
    trail: PageCursor,
    decrypted: Vec<u8>,
    complaint: Option<String>,
}

impl EventCursor {
    /// The source must give whole files, as a folder does.
    pub fn open(source: &mut dyn Source, log: &BinlogName, keys: &Keys) -> Result<Self> {
        let (fetched, place) = (source.fetch(log, 0, 0)?, source.describe(log));
        let head = FileHeader::parse(&fetched.head, &place, log, keys)?;
        let head = head.ok_or_else(|| {
            Error::lasting(format!("{place} is not a whole binlog: it ends before its first event does"))
        })?;
        let (end, format) = (fetched.window.end(), head.description.format);
        let segment = Segment {
            log: log.clone(),
            place,
            window: fetched.window,
            end,
            format,
            cipher: head.cipher,
            packed_at: None,
        };
        Ok(Self {
            segment,
            description: head.description,
            at: FIRST_EVENT,
            trail: PageCursor::default(),
            decrypted: Vec::new(),
            complaint: fetched.complaint,
        })
    }

    /// The next event, verified, with its offset. A file that is still open may end inside an event.
    pub fn next_event(&mut self) -> Result<Option<(u64, Event<'_>)>> {
        let at = self.at;
        self.trail.follow(&self.segment.window, at);
        // A relay log's later descriptions change how the events after them are read.
        let found = self.segment.event(at, &mut self.decrypted).map_err(|reason| self.segment.damage(at, &reason))?;
        match (found, &self.complaint) {
            (Some(event), _) if event.header.kind == kind::FORMAT_DESCRIPTION => {
                self.segment.format =
                    FormatDescription::parse(event.raw).map_err(|reason| self.segment.damage(at, &reason))?.format;
            }
            (Some(_), _) => {}
            (None, Some(complaint)) => return Err(self.segment.damage(at, &Malformed::because(complaint.clone()))),
            (None, None) if at >= self.segment.end || self.description.in_use => {
                return self.segment.check_intact().map(|()| None);
            }
            (None, None) => {}
        }
        let event = self.segment.whole_event(at, &mut self.decrypted)?;
        event.verify().map_err(|reason| self.segment.damage(at, &reason))?;
        self.at += u64::from(event.header.length);
        Ok(Some((at, event)))
    }
}

/// Where an event lies in an [`EventRange`].
pub enum Side {
    Before,
    Within,
    Past,
}

/// Two places held against single events, whatever transactions they are in.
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
    pub fn place(&mut self, point: Coordinates, event: &Event) -> Side {
        let is_opening = event.header.role() == Role::Gtid;
        let is_at = |bound: &Bound, strictly: bool| match bound {
            Bound::Offset(log, start) => point >= (log.number, *start),
            Bound::Time(time) => i64::from(event.header.timestamp) >= time + i64::from(strictly),
            Bound::Gtids(last) => is_opening && self.gtids.first_missing(last).is_none(),
        };
        self.from.take_if(|from| is_at(from, false));
        if self.to.as_ref().is_some_and(|to| is_at(to, true)) {
            return Side::Past;
        } else if let Ok(Some(list)) = GtidSet::listed_in(event) {
            self.gtids.merge(&list);
        } else if is_opening && let Ok(GtidEvent { gtid: Some(gtid), .. }) = GtidEvent::parse(event) {
            self.gtids.record(&gtid);
        }
        if self.from.is_some() { Side::Before } else { Side::Within }
    }
}
