//! The last bytes that the archive has of a log. A source that has the same ones there has the same log.

use crate::base::error::Result;
use crate::binlog::position::BinlogName;
use crate::input::source::{Birth, Source};

const SAMPLE_BYTES: u64 = 64;
/// Where an event has its end position and its flags, which a server may alter on the way.
const UNSTABLE: std::ops::Range<usize> = 13..19;

#[derive(Clone)]
pub struct Tail {
    pub log: BinlogName,
    pub birth: Option<Birth>,
    /// Where the last whole event starts, and where it ends.
    pub start: u64,
    pub end: u64,
    sample: Vec<u8>,
}

fn sample_of(event: &[u8]) -> Vec<u8> {
    let stable = event.iter().take(SAMPLE_BYTES as usize).enumerate().filter(|(index, _)| !UNSTABLE.contains(index));
    stable.map(|(_, &byte)| byte).collect()
}

impl Tail {
    pub fn before(log: &BinlogName) -> Self {
        Self { log: log.clone(), birth: None, start: 0, end: 0, sample: Vec::new() }
    }

    pub fn advance(&mut self, start: u64, event: &[u8]) {
        (self.start, self.end, self.sample) = (start, start + event.len() as u64, sample_of(event));
    }

    pub fn is_in(&self, source: &mut dyn Source) -> Result<bool> {
        if self.end == 0 {
            return Ok(true);
        }
        let fetched = source.fetch(&self.log, self.start, self.end - 1)?;
        let event = fetched.mapping.range(self.start, self.end);
        Ok(Birth::of(&fetched.head) == self.birth && !event.is_empty() && sample_of(event) == self.sample)
    }
}
