//! Raw events as an iterator.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::base::error::Result;
use crate::binlog::event::kind;
use crate::binlog::key_file::Keys;
use crate::binlog::position::{BinlogName, EventRange, Side};
use crate::input::reader::EventCursor;
use crate::input::source::Source;
use crate::pipeline::driver::LogRange;

/// One event as the server wrote it.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Event {
    /// The name of its file.
    pub file: String,
    /// Where it starts in that file.
    pub offset: u64,
    /// The type code.
    pub code: u8,
    /// The type as `SHOW BINLOG EVENTS` names it.
    pub name: &'static str,
    /// In Unix seconds.
    pub timestamp: u32,
    /// The server on which it first happened.
    pub server_id: u32,
    /// The bytes between the header and the checksum.
    pub body: Vec<u8>,
}

/// The iterator of [`Reader::events`](crate::Reader::events). An error is its last item.
pub struct Events {
    keys: Arc<Keys>,
    unread: VecDeque<Series>,
    range: EventRange,
    cursor: Option<EventCursor>,
}

struct Series {
    source: Box<dyn Source>,
    logs: std::vec::IntoIter<BinlogName>,
}

impl Events {
    pub(super) fn new(log_range: LogRange, keys: Arc<Keys>) -> Result<Self> {
        let series = log_range.each_series()?.into_iter();
        let unread = series.map(|(source, listing)| Series { source, logs: listing.logs.into_iter() }).collect();
        Ok(Self { keys, unread, range: EventRange::new(log_range.from, log_range.to), cursor: None })
    }

    fn advance(&mut self) -> Result<Option<Event>> {
        loop {
            if self.cursor.is_none() {
                self.cursor = self.open_next_file()?;
            }
            let (Some(cursor), Some(series)) = (&mut self.cursor, self.unread.front_mut()) else { return Ok(None) };
            cursor.fetch_next(&mut *series.source)?;
            let log = cursor.segment.log.clone();
            let Some((offset, event)) = cursor.next_event()? else {
                self.cursor = None;
                continue;
            };
            match self.range.side_of(log.at(offset), &event) {
                Side::Outside => continue,
                Side::Within => {}
                Side::Past => return Ok(None),
            }
            return Ok(Some(Event {
                file: log.name,
                offset,
                code: event.header.kind,
                name: kind::name(event.header.kind),
                timestamp: event.header.timestamp,
                server_id: event.header.server_id,
                body: event.body.to_vec(),
            }));
        }
    }

    fn open_next_file(&mut self) -> Result<Option<EventCursor>> {
        while let Some(series) = self.unread.front_mut() {
            if let Some(log) = series.logs.next() {
                return EventCursor::open(&mut *series.source, &log, &self.keys).map(Some);
            }
            self.unread.pop_front();
        }
        Ok(None)
    }
}

impl Iterator for Events {
    type Item = Result<Event>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = self.advance().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.unread.clear();
            self.cursor = None;
        }
        next
    }
}
