//! Where in the log something has gone wrong.

use std::fmt;

use crate::binlog::position::local_time;
use crate::change::Transaction;

#[derive(Default)]
pub struct LogPlace {
    log: String,
    /// That of the next change, if it is another.
    next_log: Option<String>,
    /// These are of a transaction's end.
    pub offset: u64,
    pub timestamp: u32,
}

impl LogPlace {
    pub fn enter(&mut self, log: &str) {
        self.next_log = Some(log).filter(|log| *log != self.log).map(String::from);
    }

    #[inline]
    pub fn note(&mut self, transaction: &Transaction) {
        if let Some(log) = self.next_log.take() {
            self.log = log;
        }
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
