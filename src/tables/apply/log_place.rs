//! Where in the log something has gone wrong.

use std::fmt;

use crate::binlog::position::local_time;
use crate::change::Transaction;

#[derive(Default)]
pub struct LogPlace {
    pub log: String,
    /// These are of a transaction's end.
    pub offset: u64,
    pub timestamp: u32,
}

impl LogPlace {
    #[inline]
    pub fn note(&mut self, transaction: &Transaction) {
        (self.offset, self.timestamp) = (transaction.end.offset, transaction.timestamp);
    }
}

impl fmt::Display for LogPlace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.offset {
            0 => write!(f, "in the dump"),
            offset => write!(f, "by {}:{offset} ({})", self.log, local_time(self.timestamp)),
        }
    }
}
