//! Changes that own their values.

use std::sync::Arc;

use crate::change::{ChangeId, Operation};

/// What is known of a column of a changed row.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Column {
    /// Its name, or `@1`, `@2` and so on if that is unknown.
    pub name: String,
    /// Its type as `information_schema.COLUMNS.DATA_TYPE` names it, such as `varchar`, except that MariaDB's JSON is
    /// `json`. `None` where the log cannot tell.
    pub sql_type: Option<String>,
    /// Whether it may hold NULL.
    pub nullable: bool,
    /// Whether it is known to be part of the primary key.
    pub in_primary_key: bool,
}

/// A column's value, as SELECT would have shown it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// A signed integer column.
    Signed(i64),
    /// An unsigned integer, `BIT` or `YEAR` column.
    Unsigned(u64),
    /// `FLOAT`.
    Float(f32),
    /// `DOUBLE`.
    Double(f64),
    /// `DECIMAL` at its scale, or any number in a statement's text.
    Decimal(String),
    /// A date or time as the server spells it, which need not be a valid one; `TIMESTAMP` in UTC.
    Temporal(String),
    /// Text, an `ENUM` label, `SET` labels joined by commas, a `UUID` or an address.
    Text(String),
    /// The text of a JSON column.
    Json(String),
    /// A binary string, a `VECTOR`, or geometry as its SRID and WKB.
    Bytes(Vec<u8>),
}

/// Columns in table order. One that the log leaves out is absent, which is not [`Value::Null`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row(pub(super) Vec<(String, Value)>);

impl Row {
    /// The value of the column with this name.
    pub fn get(&self, column: &str) -> Option<&Value> {
        self.iter().find(|(name, _)| *name == column).map(|(_, value)| value)
    }

    /// Names and values. Columns whose names are unknown are called `@1`, `@2` and so on.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

/// One committed change.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// Its id, the same at every reading.
    pub id: ChangeId,
    /// `FILE:OFFSET` of the end of its transaction.
    pub position: String,
    /// Its transaction's GTID, if the log has them.
    pub gtid: Option<String>,
    /// When its statement began, in Unix seconds.
    pub timestamp: u32,
    /// The database of its table.
    pub database: String,
    /// Empty if the log does not say, as for the call of a stored function.
    pub table: String,
    /// What it does.
    pub operation: Operation,
    /// The row before an update or a delete.
    pub before: Row,
    /// The row after an insert or an update.
    pub after: Row,
    /// The table's columns as they were at that moment. Empty for a change that was logged as SQL text.
    pub columns: Arc<[Column]>,
    /// It was logged as SQL text, so the rows hold only what that text says.
    pub from_statement: bool,
}
