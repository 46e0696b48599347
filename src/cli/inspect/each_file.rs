//! Goes through the files of a range, for the commands that show events as they are.

use std::ops::ControlFlow;
use std::sync::Arc;

use crate::base::error::Result;
use crate::binlog::event::Event;
use crate::input::options::ReadOptions;
use crate::input::reader::EventCursor;
use crate::input::source::{Segment, Source};
use crate::pipeline::driver::LogRange;
use crate::pipeline::progress::LogBar;

pub struct FileEvents<'a> {
    pub cursor: EventCursor,
    source: &'a mut dyn Source,
    bar: &'a mut LogBar,
    /// The offset at which the bar is drawn next.
    next_shown: u64,
}

pub struct FoundEvent<'a> {
    pub segment: Arc<Segment>,
    pub offset: u64,
    pub event: Event<'a>,
}

impl FileEvents<'_> {
    pub fn next(&mut self) -> Result<Option<FoundEvent<'_>>> {
        const BYTES_BETWEEN_DRAWINGS: u64 = 1 << 20;
        self.cursor.fetch_next(self.source)?;
        let segment = self.cursor.segment.clone();
        let Some((offset, event)) = self.cursor.next_event()? else { return Ok(None) };
        if offset >= self.next_shown {
            self.bar.show(&segment.log, offset);
            self.next_shown = offset + BYTES_BETWEEN_DRAWINGS;
        }
        Ok(Some(FoundEvent { segment, offset, event }))
    }
}

pub fn each_file(
    options: &ReadOptions,
    log_range: &LogRange,
    mut bar: LogBar,
    mut visit: impl FnMut(FileEvents) -> Result<ControlFlow<()>>,
) -> Result<()> {
    for (mut source, listing) in log_range.each_series()? {
        for log in &listing.logs {
            let cursor = EventCursor::open(&mut *source, log, &options.reader.keys)?;
            if visit(FileEvents { cursor, source: &mut *source, bar: &mut bar, next_shown: 0 })?.is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}
