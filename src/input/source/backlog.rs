//! How much of the log is still to be read.

use std::cmp::Ordering;

use super::contract::{Listing, Source};
use crate::base::error::Result;
use crate::binlog::position::{BinlogName, Position};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SizedLog {
    pub log: BinlogName,
    /// As it is stored, which is all that is known of an archive.
    pub size: u64,
}

/// The listed files from a position on.
#[derive(Debug, Clone, Default)]
pub struct Backlog {
    pub files: Vec<SizedLog>,
}

impl Backlog {
    pub fn measure(source: &mut dyn Source, listing: &Listing, position: Option<&Position>) -> Result<Self> {
        let first = position.and_then(|position| listing.logs.iter().position(|log| *log == position.log));
        let mut files = Vec::new();
        for log in &listing.logs[first.unwrap_or(0)..] {
            files.push(SizedLog { log: log.clone(), size: source.size(log)? });
        }
        Ok(Self { files })
    }

    pub fn bytes_past(&self, position: Option<&Position>) -> u64 {
        self.files.iter().map(|file| file.bytes_past(position)).sum()
    }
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
