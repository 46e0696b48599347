//! A change's id.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Transaction;

/// Names a change, and sorts in delivery order within one binlog history, as a value and as text.
///
/// It depends on the log alone, so a change that is sent again has the same id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChangeId {
    pub(crate) file: u64,
    pub(crate) offset: u64,
    event: u32,
    row: u32,
    stamp: u32,
}

impl ChangeId {
    pub(crate) const TEXT_LEN: usize = 51;

    pub(crate) fn new(commit: &Transaction, event: u32, row: u32) -> Self {
        Self { file: commit.file, offset: commit.offset, event, row, stamp: commit.stamp }
    }
}

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}-{:013}-{:08x}-{:08x}-{:08x}", self.file, self.offset, self.event, self.row, self.stamp)
    }
}
