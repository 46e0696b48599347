//! The commands that look inside binlogs. They change nothing.

mod each_file;
mod events;
mod files;
mod history;
mod search;
mod stats;
mod table;
mod tally;

pub use events::events;
pub use files::files;
pub use history::history;
pub use search::search;
pub use stats::stats;
