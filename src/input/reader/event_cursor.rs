//! The events of one file, one after another, for looking inside it.

use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::binlog::Malformed;
use crate::binlog::event::{Event, kind};
use crate::binlog::format::{FIRST_EVENT, FormatDescription};
use crate::binlog::key_file::Keys;
use crate::binlog::position::BinlogName;
use crate::input::source::{FileHeader, PageCursor, Segment, Source};
use crate::input::storage::Damage;

pub struct EventCursor {
    /// The bytes at hand, which hold the last event.
    pub segment: Arc<Segment>,
    pub description: FormatDescription,
    offset: u64,
    pages: PageCursor,
    decrypted: Vec<u8>,
    reaches_end: bool,
    damage: Option<Damage>,
}

impl EventCursor {
    pub fn open(source: &mut dyn Source, log: &BinlogName, keys: &Keys) -> Result<Self> {
        let fetched = source.fetch(log, 0, 0)?;
        let name = source.describe(log);
        let head = FileHeader::parse(&fetched.head, &name, log, keys)?;
        let head = head.ok_or_else(|| {
            Error::lasting(format!("{name} is not a whole binlog: it ends before its first event does"))
        })?;
        let end = fetched.mapping.end();
        let format = head.description.format;
        let segment = Segment {
            log: log.clone(),
            name,
            mapping: fetched.mapping,
            end,
            format,
            cipher: head.cipher,
            packed_at: None,
        };
        Ok(Self {
            segment: Arc::new(segment),
            reaches_end: fetched.reaches_end,
            description: head.description,
            offset: FIRST_EVENT,
            pages: PageCursor::default(),
            decrypted: Vec::new(),
            damage: fetched.damage,
        })
    }

    /// Fetches until the next event is at hand, or the file has ended.
    pub fn fetch_next(&mut self, source: &mut dyn Source) -> Result<()> {
        while !self.reaches_end && self.damage.is_none() && matches!(self.segment.header(self.offset), Ok(None)) {
            let fetched = source.fetch(&self.segment.log, self.offset, self.segment.end)?;
            let segment = Arc::make_mut(&mut self.segment);
            segment.end = fetched.mapping.end();
            segment.mapping = fetched.mapping;
            self.pages = PageCursor::starting_at(self.offset);
            self.reaches_end = fetched.reaches_end;
            self.damage = fetched.damage;
        }
        Ok(())
    }

    /// The next event, verified, with its offset. A file that is still open may end inside an event.
    pub fn next_event(&mut self) -> Result<Option<(u64, Event<'_>)>> {
        let offset = self.offset;
        self.pages.follow(&self.segment.mapping, offset);
        // A relay log's later descriptions change how the events after them are read.
        let found =
            self.segment.event(offset, &mut self.decrypted).map_err(|reason| self.segment.damage(offset, &reason))?;
        match (found, &self.damage) {
            (Some(event), _) if event.header.kind == kind::FORMAT_DESCRIPTION => {
                Arc::make_mut(&mut self.segment).format =
                    FormatDescription::parse(event.raw).map_err(|reason| self.segment.damage(offset, &reason))?.format;
            }
            (Some(_), _) => {}
            (None, Some(damage)) => return Err(self.segment.damage(offset, &Malformed::because(damage.to_string()))),
            (None, None) if offset >= self.segment.end || self.description.in_use => {
                return self.segment.check_intact().map(|()| None);
            }
            (None, None) => {}
        }
        let event = self.segment.whole_event(offset, &mut self.decrypted)?;
        event.verify().map_err(|reason| self.segment.damage(offset, &reason))?;
        self.offset += u64::from(event.header.length);
        Ok(Some((offset, event)))
    }
}
