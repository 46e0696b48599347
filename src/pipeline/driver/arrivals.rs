//! Scans changes as they arrive, within one pass. So none waits for the confirms or the checkpoint of the one before.

use std::time::Duration;

use super::log_driver::Driver;
use crate::base::error::Result;
use crate::input::options::ReadOptions;
use crate::input::source::Listing;
use crate::pipeline::scan::{ChunkSizer, EmitScanItem, ScanEnd, ScanItem};
use crate::state::ResumePoint;

/// Requests and the monitor's figures are seen to between passes.
const LONGEST_PASS: Duration = Duration::from_secs(3);
const LONGEST_QUIET: Duration = Duration::from_millis(100);

impl Driver {
    /// Like `scan`, and then goes on while the log keeps growing. `listing` ends as the last that was read.
    pub fn scan_arrivals(
        &mut self,
        listing: &mut Listing,
        mut reached: ResumePoint,
        ReadOptions { clock, stop, .. }: &ReadOptions,
        sizer: &ChunkSizer,
        emit: EmitScanItem,
    ) -> Result<ScanEnd> {
        let started = clock.now();
        loop {
            let end = self.scan(listing, reached.clone(), sizer, &mut |item: ScanItem| {
                item.resume_point.iter().for_each(|point| reached.clone_from(point));
                emit(item)
            })?;
            if end == ScanEnd::AtBound || clock.since(started) > LONGEST_PASS || stop.is_requested() {
                return Ok(end);
            }
            self.source().release();
            if self.source().await_growth(LONGEST_QUIET) != Some(true) {
                return Ok(end);
            }
            let grown = self.list(reached.position())?;
            if grown.logs.is_empty() {
                return Ok(end);
            }
            *listing = grown;
        }
    }
}
