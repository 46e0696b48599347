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
    offset: u64,
    pages: PageCursor,
    decrypted: Vec<u8>,
    damage: Option<String>,
}

impl EventCursor {
    /// The source must give whole files, as a folder does.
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
            segment,
            description: head.description,
            offset: FIRST_EVENT,
            pages: PageCursor::default(),
            decrypted: Vec::new(),
            damage: fetched.damage,
        })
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
                self.segment.format =
                    FormatDescription::parse(event.raw).map_err(|reason| self.segment.damage(offset, &reason))?.format;
            }
            (Some(_), _) => {}
            (None, Some(damage)) => return Err(self.segment.damage(offset, &Malformed::because(damage.clone()))),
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
