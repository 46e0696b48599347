//! Goes through the files of a range, for the commands that show events as they are.

use std::ops::ControlFlow;

use crate::driver::LogRange;
use crate::error::Result;
use crate::read_options::ReadOptions;
use crate::reader::EventCursor;

pub fn each_file(
    options: &ReadOptions,
    log_range: &LogRange,
    mut visit: impl FnMut(EventCursor) -> Result<ControlFlow<()>>,
) -> Result<()> {
    for settings in &log_range.sources {
        let mut source = settings.open();
        for log in &log_range.list(settings, &mut *source)?.logs {
            if visit(EventCursor::open(&mut *source, log, &options.reader.keys)?)?.is_break() {
                return Ok(());
            }
        }
    }
    Ok(())
}
