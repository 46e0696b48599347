//! How far the building has come.

use crate::binlog::position::local_time;
use crate::pipeline::progress::Bar;
use crate::pipeline::scan::ScanItem;
use crate::pipeline::scan::chunk::{LoadedChunk, LoadedContent};

pub struct Progress {
    bar: Bar,
    /// The bytes that are still to come.
    of_dump: u64,
    of_log: u64,
}

impl Progress {
    pub fn new(of_dump: u64, of_log: u64) -> Self {
        Self { bar: Bar::new(false).of_length(of_dump + of_log), of_dump, of_log }
    }

    pub fn pass_dumped(&mut self, bytes: usize) {
        self.of_dump = self.of_dump.saturating_sub(bytes as u64);
        self.bar.show_at(self.of_dump + self.of_log, || "the dump".into());
    }

    pub fn follow(&mut self, item: &ScanItem) {
        if let Some(LoadedChunk { content: LoadedContent::Rows(rows), .. }) = &item.loaded {
            self.pass_dumped(rows.bytes.len());
        } else if let Some(chunk) = &item.chunk
            && let Some(last) = chunk.transactions.last()
        {
            self.of_log = self.of_log.saturating_sub(chunk.bytes());
            self.bar.show_at(self.of_log, || local_time(last.transaction.timestamp));
        }
    }
}
