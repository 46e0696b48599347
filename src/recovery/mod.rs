//! Keeps logs in an archive, finds changes in them, and writes SQL that makes those again or takes them back.

pub mod archive;
pub mod history;
pub mod literal;
pub mod redo;
pub mod redo_ddl;
pub mod search;
pub mod sql_text;
pub mod undo;
