//! `binferry sql --undo`. The range is reversed into a temporary file, and the rest of the log is searched for
//! conflicts. Only then, with the whole range proved fit to undo, is anything printed.

mod command;
mod conflicts;
mod head;
mod later;
mod reverser;
mod script;
mod steps;
mod tables;

pub use command::undo;
pub use steps::OnConflict;
