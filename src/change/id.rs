//! A change's id.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::position::Coordinates;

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

    pub(crate) fn new(transaction_end: Coordinates, event: u32, row: u32, stamp: u32) -> Self {
        Self { file: transaction_end.file, offset: transaction_end.offset, event, row, stamp }
    }

    pub(crate) fn transaction_end(self) -> Coordinates {
        Coordinates::new(self.file, self.offset)
    }
}

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010}-{:013}-{:08x}-{:08x}-{:08x}", self.file, self.offset, self.event, self.row, self.stamp)
    }
}
