//! The commands that look inside binlogs, with no server.

mod events;
mod files;
mod sql;
mod stats;
mod table;
mod undo;

use crate::driver::LogRange;
use crate::error::Result;
use crate::scan::ReadOptions;
use crate::source::EventCursor;
pub use events::events;
pub use files::files;
pub use sql::sql;
pub use stats::stats;
pub use undo::undo;

/// Visits each file until `visit` says that it has seen enough.
fn each_file(
    reading: &ReadOptions,
    log_range: &LogRange,
    mut visit: impl FnMut(EventCursor) -> Result<bool>,
) -> Result<()> {
    for settings in &log_range.sources {
        let (mut source, listing) = log_range.open(settings)?;
        for log in &listing.logs {
            if !visit(EventCursor::open(&mut *source, log, &reading.rules.keys)?)? {
                return Ok(());
            }
        }
    }
    Ok(())
}
