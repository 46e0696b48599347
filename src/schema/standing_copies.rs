//! Copies that the server makes again and again with no statement in the log, as a trigger or a view does.

use serde::{Deserialize, Serialize};

use super::sql::TableName;
use super::sql::lineage::SourceColumn;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CopyMaker {
    View(TableName),
    /// A trigger, a routine or an event, by its kind and its name.
    Program(String, TableName),
    /// A masking rule, whose column has other names until the log renames it.
    Rule(String),
    /// A masked table that was dropped, and may be restored from a dump.
    Dropped(TableName),
}

/// The column `to` gets values of the column `from`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnCopy {
    pub from: SourceColumn,
    pub to: SourceColumn,
}

impl ColumnCopy {
    pub(super) fn with_table_renamed(&self, old: &TableName, new: &TableName) -> Self {
        let renamed = |end: &SourceColumn| SourceColumn {
            table: if end.table == *old { new } else { &end.table }.clone(),
            column: end.column.clone(),
        };
        Self { from: renamed(&self.from), to: renamed(&self.to) }
    }
}
