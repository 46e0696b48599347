//! The commands that look inside binlogs. They change nothing.

mod each_file;
mod events;
mod files;
mod history;
mod json_sql;
mod literal;
mod sql;
mod sql_ddl;
mod sql_text;
mod stack;
mod stats;
mod table;
mod tally;
mod undo;

pub use events::events;
pub use files::files;
pub use history::history;
pub use sql::sql;
pub use stats::stats;
pub use undo::{OnConflict, UndoChoices, undo};
