//! How much of the log is still to be read.

use super::contract::{Listing, Source};
use super::sized_log::SizedLog;
use crate::base::error::Result;
use crate::binlog::position::Position;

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
