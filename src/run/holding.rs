//! The poller's side of a [hold](crate::tables::hold).

use std::time::Duration;

use super::poller::{PassEnd, Poller};
use crate::base::error::Result;
use crate::binlog::position::{Bound, Position};
use crate::input::source::server::LogEnd;
use crate::pipeline::load::{Log, XaCommits};
use crate::pipeline::scan::ScanEnd;
use crate::state::ResumePoint;
use crate::tables::hold::{Arrival, HoldListener, LONGEST_STEP, Paused};

impl Poller<'_> {
    /// Returns early for a stop, or when a hold is asked for.
    pub(super) fn rest(&mut self, duration: Duration) {
        const TICK: Duration = Duration::from_millis(20);
        let options = self.options;
        let Some(holds) = &mut self.holds else { return options.sleep(duration) };
        let started = self.options.clock.now();
        while self.options.clock.since(started) < duration && !options.stop.is_requested() && !holds.is_asked() {
            options.sleep(TICK.min(duration));
        }
    }

    /// Reads to exactly the position that `verify` asks for, if it does. Returns how the pass ends if that failed.
    pub(super) fn serve_hold(&mut self) -> Result<Option<PassEnd>> {
        let Some(mut hold) = self.holds.as_mut().and_then(HoldListener::accept) else { return Ok(None) };
        let Some(wanted) = hold.await_position(&Paused { writer: self.confirmed().server_id }) else { return Ok(None) };
        let bound = Bound::Offset(wanted.log.clone(), wanted.offset);
        let mut is_reached = false;
        let started = self.options.clock.now();
        while !is_reached && can_stop_at(self.confirmed(), &wanted) && self.options.clock.since(started) < LONGEST_STEP
        {
            self.read_to = None;
            let mut scan_end = ScanEnd::EndOfLog;
            let cut_short = self.run_workers(|work, from, sizer, emit| {
                scan_end = work.driver.scan_on(from, &bound, sizer, emit)?;
                Ok(())
            })?;
            if cut_short.is_some() {
                return Ok(cut_short);
            }
            is_reached = scan_end == ScanEnd::AtBound || bound.is_reached_by(&self.confirmed().progress.bookmark);
            if !is_reached {
                self.options.sleep(self.options.clock.since(started) / 4);
            }
        }
        let is_held = is_reached && self.destination.is_level();
        hold.await_release(&if is_held { Arrival::Reached(XaCommits::at(self.confirmed())) } else { Arrival::Missed });
        Ok(None)
    }
}

/// Whether a scan from the point can end with exactly the changes before the position.
fn can_stop_at(point: &ResumePoint, wanted: &LogEnd) -> bool {
    let has_later_changes = point.progress.awaited_gtids().is_some();
    let is_before = |position: &Position| {
        position.log.stem() == wanted.log.stem()
            && position.log.at(position.anchor.offset) < wanted.log.at(wanted.offset)
    };
    !has_later_changes && point.position().is_some_and(is_before)
}
