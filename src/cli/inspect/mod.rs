//! The commands that look inside binlogs, with no server.

mod each_file;
mod events;
mod files;
mod sql;
mod sql_text;
mod stats;
mod table;
mod tally;
mod undo;

pub use events::events;
pub use files::files;
pub use sql::sql;
pub use stats::stats;
pub use undo::undo;
