//! From the log to SQL that makes changes again or takes them back, and to the history of a row.

pub mod history;
pub mod json_sql;
pub mod literal;
pub mod redo;
pub mod redo_ddl;
pub mod sql_text;
pub mod undo;
