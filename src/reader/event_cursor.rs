//! The events of one local file, one after another, for looking inside it.

use crate::binlog::Malformed;
use crate::binlog::event::{Event, kind};
use crate::binlog::format::{FIRST_EVENT, FormatDescription};
use crate::binlog::key_file::Keys;
use crate::error::{Error, Result};
use crate::position::BinlogName;
use crate::source::{FileHeader, PageCursor, Segment, Source};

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
