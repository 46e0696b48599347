//! The kinds of change.

use std::ops::{Index, IndexMut};

/// What a change does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Operation {
    /// Adds a row.
    Insert,
    /// Changes a row.
    Update,
    /// Removes a row.
    Delete,
    /// Removes every row of a table.
    Truncate,
    /// CREATE, ALTER, RENAME or DROP.
    Ddl,
    /// The start or the end of a table's load.
    Snapshot,
    /// The start or the end of a transaction, in a format that marks them.
    Transaction,
}

impl Operation {
    pub(crate) const ALL: [Self; 7] =
        [Self::Insert, Self::Update, Self::Delete, Self::Truncate, Self::Ddl, Self::Snapshot, Self::Transaction];

    /// The name in lower case, such as `insert`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Truncate => "truncate",
            Self::Ddl => "ddl",
            Self::Snapshot => "snapshot",
            Self::Transaction => "transaction",
        }
    }
}

/// A count for each operation.
#[derive(Debug, Clone, Copy, Default)]
pub struct OperationCounts([u64; Operation::ALL.len()]);

impl Index<Operation> for OperationCounts {
    type Output = u64;

    fn index(&self, operation: Operation) -> &u64 {
        &self.0[operation as usize]
    }
}

impl IndexMut<Operation> for OperationCounts {
    fn index_mut(&mut self, operation: Operation) -> &mut u64 {
        &mut self.0[operation as usize]
    }
}
