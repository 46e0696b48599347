//! Cuts streams into the windows that a reader asks for. A small one of a local file stays in memory.

use std::sync::Arc;

use super::contract::Fetched;
use super::mapping::Mapping;
use super::repository::Repository;
use super::spool::{Spool, SpoolFile, SpoolSettings};
use super::stored::StoredLog;
use super::stream::Stream;
use crate::base::error::{Error, Result};
use crate::base::memory;

/// The scan's, the lookahead's, and that of the next file.
const MOST_READINGS: usize = 3;
/// A transaction that is larger goes to the spool.
const MOST_BYTES_IN_MEMORY: u64 = 4 << 20;

pub struct Windows {
    repository: Repository,
    spool: Spool,
    limits: SpoolSettings,
    /// The one that was used last comes last.
    readings: Vec<Reading>,
}

struct Reading {
    stored: StoredLog,
    /// That of the stored file when the reading began.
    size: u64,
    stream: Stream,
    /// The last window. The stream goes on from its end.
    last: Fetched,
}

impl Reading {
    /// The next bytes. After a failure, the reading is of no use.
    fn next(&mut self) -> (Vec<u8>, Result<()>) {
        let block = self.stream.next();
        if let Some(head) = block.head {
            self.last.head = head;
        }
        self.last.reaches_end = block.end.is_some();
        (block.bytes, block.end.unwrap_or(Ok(None)).map(|damage| self.last.damage = damage))
    }
}

impl Windows {
    pub fn new(repository: Repository, spool: SpoolSettings) -> Self {
        Self { repository, limits: spool.clone(), spool: Spool::new(spool), readings: Vec::new() }
    }

    fn begin(&self, stored: &StoredLog, from: u64) -> Result<Reading> {
        let mapping = Arc::new(Mapping::owned(from, Vec::new()));
        Ok(Reading {
            stored: stored.clone(),
            size: self.repository.size(stored)?,
            stream: Stream::start(&self.repository, stored, from, &self.limits)?,
            last: Fetched { head: Vec::new(), mapping, reaches_end: false, damage: None },
        })
    }

    fn keep(&mut self, reading: Reading) {
        // One that has ended is of use only until the reader has gone on to another log.
        self.readings.retain(|kept| !kept.last.reaches_end);
        self.readings.push(reading);
        self.readings.drain(..self.readings.len().saturating_sub(MOST_READINGS));
    }

    pub fn prefetch(&mut self, stored: &StoredLog) {
        if !self.readings.iter().any(|reading| reading.stored == *stored)
            && let Ok(reading) = self.begin(stored, 0)
        {
            self.keep(reading);
        }
    }

    /// As `Source::fetch`.
    pub fn fetch(&mut self, stored: &StoredLog, from: u64, beyond: u64) -> Result<Fetched> {
        let serves = |reading: &Reading| {
            reading.stored == *stored && (reading.last.mapping.start()..=reading.last.mapping.end()).contains(&from)
        };
        let begun = self.readings.iter().rposition(serves).map(|index| self.readings.remove(index));
        let reading = match begun {
            Some(reading) if reading.last.mapping.end() > beyond || reading.last.reaches_end => reading,
            _ if !self.repository.storage.is_remote() && beyond - from <= memory::share(MOST_BYTES_IN_MEMORY) => {
                in_memory(begun.map_or_else(|| self.begin(stored, from), Ok)?, from, beyond)?
            }
            _ => return self.through_spool(stored, begun, from, beyond),
        };
        let fetched = reading.last.clone();
        self.keep(reading);
        Ok(fetched)
    }

    fn through_spool(&mut self, stored: &StoredLog, begun: Option<Reading>, from: u64, beyond: u64) -> Result<Fetched> {
        let mut spooled = self.spool.take(&stored.log, from);
        // What an earlier try has left goes too far. Taking again gives an empty one.
        let limit =
            begun.as_ref().map_or_else(|| self.repository.size(stored), |reading| Ok(reading.last.mapping.end()))?;
        if spooled.end > limit {
            spooled = self.spool.take(&stored.log, from);
        }
        let mut reading = begun.map_or_else(|| self.begin(stored, spooled.end), Ok)?;
        let last = reading.last.mapping.clone();
        for bytes in last.range(spooled.end, last.end()).chunks(1 << 20) {
            self.spool.append(&mut spooled, bytes)?;
            last.release_bytes(bytes);
        }
        let target = if beyond == 0 { 1 } else { self.spool.target(from, beyond) };
        if let Err(error) = self.fill(&mut reading, &mut spooled, target) {
            return self.spool.salvage(spooled, beyond, error);
        }
        reading.last = self.spool.finish(spooled, reading.last.reaches_end, reading.last.damage.take())?;
        let fetched = reading.last.clone();
        self.keep(reading);
        Ok(fetched)
    }

    fn fill(&self, reading: &mut Reading, spooled: &mut SpoolFile, target: u64) -> Result<()> {
        loop {
            let (bytes, outcome) = reading.next();
            if !reading.last.head.is_empty() {
                if !spooled.head.is_empty() && !spooled.is_of(&reading.last.head) {
                    spooled.discard();
                    let name = self.repository.storage.describe(&reading.stored.path);
                    return Err(Error::unavailable(format!("{name} changed while it was being fetched")));
                }
                spooled.head.clone_from(&reading.last.head);
            }
            self.spool.append(spooled, &bytes)?;
            outcome?;
            if spooled.end >= target || reading.last.reaches_end {
                return Ok(());
            }
        }
    }

    /// Call this after a listing. Only a compressed file that has kept its size is sure to have the same bytes.
    pub fn forget_changed(&mut self) {
        let is_unchanged = |Reading { stored, size, .. }: &Reading| {
            !stored.is_plain() && self.repository.size(stored).is_ok_and(|present| present == *size)
        };
        self.readings.retain(is_unchanged);
    }

    pub fn clear(&mut self) {
        self.readings.clear();
        self.spool.clear();
    }
}

fn in_memory(mut reading: Reading, from: u64, beyond: u64) -> Result<Reading> {
    let last = reading.last.mapping.clone();
    let mut window = last.range(from, last.end()).to_vec();
    while from + window.len() as u64 <= beyond && !reading.last.reaches_end {
        let (bytes, outcome) = reading.next();
        outcome?;
        window.reserve_exact(bytes.len());
        window.extend_from_slice(&bytes);
    }
    reading.last.mapping = Arc::new(Mapping::owned(from, window));
    Ok(reading)
}
