//! A log with its size.

use std::cmp::Ordering;

use crate::binlog::position::{BinlogName, Position};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SizedLog {
    pub log: BinlogName,
    /// As it is stored, which is all that is known of a compressed one.
    pub size: u64,
}

impl SizedLog {
    pub fn bytes_past(&self, position: Option<&Position>) -> u64 {
        position.map_or(self.size, |position| self.bytes_past_offset(&position.log, position.offset))
    }

    pub fn bytes_past_offset(&self, log: &BinlogName, offset: u64) -> u64 {
        match self.log.number.cmp(&log.number) {
            _ if self.log.stem() != log.stem() => self.size,
            Ordering::Less => 0,
            Ordering::Equal => self.size.saturating_sub(offset),
            Ordering::Greater => self.size,
        }
    }
}
