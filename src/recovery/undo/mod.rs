//! `binferry sql --undo`. The range and the rest of the log are surveyed for conflicts and DDL. Then the range is
//! reversed into a temporary file. Only then, with all of it proved fit to undo, is anything printed.

mod cascades;
mod checks;
mod choices;
mod command;
mod conflicts;
mod foreign_keys;
mod head;
mod later;
mod migrations;
mod reverser;
mod row_store;
mod script;
mod sql_row;
pub mod stack;
mod steps;
mod survey;
mod tables;

pub use choices::{OnConflict, UndoChoices};
pub use command::undo;
