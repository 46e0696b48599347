//! Holds loads to a number of rows a second.

use std::time::{Duration, Instant};

use crate::base::clock::Clock;

pub struct Pace {
    rows_per_second: Option<usize>,
    /// When the rows that were sent so far are paid for.
    due: Instant,
    clock: Clock,
}

impl Pace {
    /// Time that was not used counts for at most this long, so that a pause is not followed by a burst.
    const CREDIT: Duration = Duration::from_millis(200);

    pub fn new(rows_per_second: Option<usize>, clock: Clock) -> Self {
        Self { rows_per_second, due: clock.now(), clock }
    }

    pub fn charge(&mut self, rows: u64) {
        let Some(rate) = self.rows_per_second else { return };
        let earliest = self.clock.now().checked_sub(Self::CREDIT).unwrap_or(self.due);
        self.due = self.due.max(earliest) + Duration::from_secs_f64(rows as f64 / rate as f64);
    }

    /// How long to wait before more rows.
    pub fn pause(&self) -> Duration {
        self.due.saturating_duration_since(self.clock.now())
    }

    /// The most rows that should go out at once.
    pub fn burst(&self) -> usize {
        self.rows_per_second.map_or(usize::MAX, |rate| rate.div_ceil(10))
    }
}
