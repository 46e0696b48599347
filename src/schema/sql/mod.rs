//! A tolerant reader of the SQL that servers log: it takes what affects columns and changes, and skips the rest.
//!
//! Nesting is counted, not recursed into, so no statement can exhaust the stack.

mod cursor;
pub mod ddl;
mod dialect;
pub mod disclosure;
pub mod dml;
mod lexer;
pub mod lineage;
pub mod mentions;
mod name;
pub mod reach;
mod readings;
pub mod redact;
pub mod rewrite;
pub mod script;
pub mod statement;
pub mod stencil;

pub use cursor::Cursor;
pub use dialect::{Author, Dialect, mode};
pub use name::{TableName, add_names, name_key, quote_identifier, quote_text, same_name};
pub use readings::readings;
