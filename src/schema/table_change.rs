//! What DDL does to the rows that a table has, which the log does not show.

use std::sync::Arc;

use super::sql::TableName;
use super::sql::ddl::{Cascade, ColumnDefault};

#[derive(Debug, Clone, Default)]
pub enum TableChange {
    /// No table is touched.
    #[default]
    None,
    /// The table is new and empty.
    Created,
    /// The table is gone, or all those of a database.
    Dropped,
    Renamed,
    Altered(Arc<AlterSummary>),
    /// The table is there, and what it holds cannot be told. The same goes for one that it has swapped rows with.
    Unknown {
        exchanged: Option<TableName>,
    },
}

impl TableChange {
    pub(super) const UNKNOWN: Self = Self::Unknown { exchanged: None };
}

#[derive(Debug)]
pub struct AlterSummary {
    /// One for each column that the table has afterwards.
    pub columns: Vec<ColumnOrigin>,
    pub added_cascades: Vec<Cascade>,
    pub dropped_foreign_keys: Vec<String>,
    /// With the constraints that were dropped without naming their kind.
    pub dropped_indexes: Vec<String>,
    /// If the server has copied the rows, a date with a zero part or no such day has become the zero date.
    pub may_zero_dates: bool,
}

/// Where a column's values come from. A name is the one that it had before.
#[derive(Debug)]
pub enum ColumnOrigin {
    Kept(String),
    /// Its values are converted to a new definition.
    Redefined(String),
    /// The same, and negative ones become zero. A definition shows that only for integers.
    Clipped(String),
    Added(ColumnDefault),
}

impl ColumnOrigin {
    pub fn former_name(&self) -> Option<&str> {
        match self {
            Self::Kept(name) | Self::Redefined(name) | Self::Clipped(name) => Some(name),
            Self::Added(_) => None,
        }
    }
}

/// How a statement takes rows away, which the log does not show one by one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Removal {
    /// The table is dropped, or all those of a database.
    Dropped,
    /// The same, by `CREATE OR REPLACE`.
    Replaced,
    /// Some rows may go or come, as with a partition.
    Partial,
}
