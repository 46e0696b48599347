//! A tolerant reader of the SQL that servers log: it takes what affects columns and changes, and skips the rest.
//!
//! Nesting is counted, not recursed into, so no statement can exhaust the stack.

pub mod copy;
mod cursor;
pub mod ddl;
mod dialect;
pub mod disclosure;
pub mod dml;
mod lexer;
pub mod redact;
pub mod script;
pub mod statement;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use cursor::Cursor;
pub use dialect::{Author, Dialect, mode};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }
}

impl fmt::Display for TableName {
    /// For log lines: a name cannot start a new one.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{}", self.database, self.table);
        f.write_str(&text.replace(char::is_control, "\u{FFFD}"))
    }
}

/// Whether two column or index names are the same to the server.
pub fn same_name(a: &str, b: &str) -> bool {
    if a.is_ascii() && b.is_ascii() {
        return a.eq_ignore_ascii_case(b);
    }
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

pub fn quote_identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
