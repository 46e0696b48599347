//! A tolerant reader of the SQL that servers log: it takes what affects columns and changes, and skips the rest.
//!
//! Nesting is counted, not recursed into, so no statement can exhaust the stack.

mod cursor;
pub mod ddl;
pub mod dml;
mod lexer;
pub mod redact;
pub mod script;
pub mod statement;

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::binlog::query::Session;
pub use cursor::Cursor;

/// What decides how a statement's text reads.
#[derive(Debug, Clone, Copy)]
pub struct Dialect {
    pub flavour: Flavour,
    pub sql_mode: u64,
    pub charset: Charset,
}

pub mod mode {
    pub const REAL_AS_FLOAT: u64 = 0x1;
    pub const ANSI_QUOTES: u64 = 0x4;
    pub const ORACLE: u64 = 0x200;
    pub const MSSQL: u64 = 0x400;
    pub const MAXDB: u64 = 0x1000;
    pub const NO_AUTO_VALUE_ON_ZERO: u64 = 0x8_0000;
    pub const NO_BACKSLASH_ESCAPES: u64 = 0x10_0000;
    /// MariaDB only.
    pub const EMPTY_STRING_IS_NULL: u64 = 1 << 32;
}

impl Dialect {
    /// The output of `SHOW CREATE TABLE` and of dump programs.
    pub const PLAIN: Self = Self { flavour: Flavour::MariaDb, sql_mode: 0, charset: Charset::Utf8mb4 };

    pub fn of(session: &Session, flavour: Flavour) -> Self {
        Self { flavour, sql_mode: session.sql_mode, charset: session.client_charset }
    }

    pub fn has(&self, mode: u64) -> bool {
        self.sql_mode & mode != 0
    }
}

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
