//! Keeps few of a mapping's pages resident while it is read.

use std::io::{self, Read};

use super::mapping::{CACHE_LINE, Mapping};
use crate::base::memory;

/// Releases the pages that a reader has left behind, so that they do not count as resident, and loads those ahead.
pub struct PageCursor {
    /// More than the workers can be behind the scan.
    lag: u64,
    /// How far the reader is past the released pages when more are released.
    most_behind: u64,
    released: u64,
    steps: u32,
    prefetched: u64,
}

impl Default for PageCursor {
    fn default() -> Self {
        Self::starting_at(0)
    }
}

impl PageCursor {
    pub fn starting_at(offset: u64) -> Self {
        let lag = memory::share(16 << 20).max(512 << 10);
        Self { lag, most_behind: lag + lag / 4, released: offset, steps: 0, prefetched: 0 }
    }

    /// Each event's length leads to the next, so without this the scan waits on memory for most of its time.
    #[inline]
    pub fn look_ahead(&mut self, mapping: &Mapping, at: u64) {
        const DISTANCE: u64 = 2048;
        let end = (at + DISTANCE).next_multiple_of(CACHE_LINE);
        mapping.prefetch(std::mem::replace(&mut self.prefetched, end).max(end - DISTANCE)..end);
    }

    #[inline]
    pub fn follow(&mut self, mapping: &Mapping, at: u64) {
        if at < self.released + self.most_behind {
            return;
        }
        // A worker that looks back at a statement's text maps pages again, so now and then all are swept.
        self.steps += 1;
        mapping.release(if self.steps.is_multiple_of(16) { 0 } else { self.released }, at - self.lag);
        self.released = at - self.lag;
    }
}

/// Reads some of a mapping's bytes once, and releases their pages behind it.
pub struct ReleasingReader<'a> {
    mapping: &'a Mapping,
    /// From the first byte that is not released.
    rest: &'a [u8],
    position: usize,
}

impl<'a> ReleasingReader<'a> {
    pub const STEP: usize = 4 << 20;

    pub fn new(mapping: &'a Mapping, bytes: &'a [u8]) -> Self {
        Self { mapping, rest: bytes, position: 0 }
    }
}

impl Read for ReleasingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&self.rest[self.position..]).read(buffer)?;
        self.position += count;
        if self.position >= Self::STEP {
            let (passed, rest) = self.rest.split_at(self.position);
            self.mapping.release_bytes(passed);
            *self = Self::new(self.mapping, rest);
        }
        Ok(count)
    }
}
