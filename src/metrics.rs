//! What the poller has done so far, for its log lines and for monitoring.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use crate::change::Operation;
use crate::position::{BinlogName, Position};
use crate::sink::BatchSlice;
use crate::sql::TableName;

/// Tables beyond this many are counted together, under an empty name, so that labels stay bounded.
const MOST_TABLES: usize = 500;
const MOST_WARNINGS: usize = 20;
pub const LATENCY_BOUNDS: [f64; 10] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

pub fn unix_now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[derive(Clone, Default)]
pub struct Metrics {
    pub rows: u64,
    pub bytes: u64,
    pub dead_letters: u64,
    pub retries: u64,
    pub by_table: BTreeMap<Arc<TableName>, [u64; Operation::ALL.len()]>,
    /// Parcels by the first bound that their wait for a confirm stayed within; the last is for the rest.
    pub latency_counts: [u64; LATENCY_BOUNDS.len() + 1],
    pub latency_sum: f64,
    pub position: Option<Position>,
    /// How many have begun.
    pub passes: u64,
    /// The files from the position on, with their sizes when they were last listed.
    pub files: Vec<(BinlogName, u64)>,
    /// The last pass read all there was; what is left is a transaction that is still being written.
    pub caught_up: bool,
    /// The event time of the last confirmed message.
    pub event_time: Option<u32>,
    pub last_good_pass: Option<f64>,
    /// No unconfirmed change was committed before this time.
    pub complete_until: Option<f64>,
    /// A pass is under way.
    pub is_passing: bool,
    /// When there was last a confirm, a move of the position, or nothing to do.
    pub last_progress: Option<Instant>,
    pub waiting_for: Option<String>,
    pub warnings: VecDeque<(f64, String)>,
}

impl Metrics {
    /// Returns the count of rows so far.
    pub fn begin_pass(&mut self) -> u64 {
        // The pause between passes is no standstill.
        if !std::mem::replace(&mut self.is_passing, true) {
            self.last_progress = Some(Instant::now());
        }
        self.rows
    }

    pub fn note_listing(&mut self, unread_files: Vec<(BinlogName, u64)>, is_idle: bool) {
        self.files = unread_files;
        self.caught_up = is_idle;
        self.passes += 1;
    }

    /// A pass has read all that was there when it listed the files.
    pub fn end_pass(&mut self, listed_at: f64) {
        self.caught_up = true;
        self.is_passing = false;
        self.complete_until = Some(listed_at);
        self.last_good_pass = Some(unix_now());
        self.last_progress = Some(Instant::now());
    }

    pub fn lag_bytes(&self) -> u64 {
        backlog(&self.files, self.position.as_ref())
    }

    pub fn lag_seconds(&self) -> f64 {
        // What cannot be listed may hold anything.
        if (self.caught_up || self.lag_bytes() == 0) && self.waiting_for.is_none() {
            return 0.0;
        }
        match [self.event_time.map(f64::from), self.complete_until].into_iter().flatten().reduce(f64::max) {
            Some(since) => (unix_now() - since).max(0.0),
            // Until the source has answered, all that is known is how long this has lasted.
            None => self.last_progress.map_or(0.0, |since| since.elapsed().as_secs_f64()),
        }
    }

    /// A quiet database is healthy; a backlog that does not shrink, or a service that stays away, is not.
    pub fn is_healthy(&self, patience: Duration) -> bool {
        let has_work = self.waiting_for.is_some() || !self.caught_up || self.is_passing;
        !has_work || self.last_progress.is_none_or(|since| since.elapsed() < patience)
    }

    pub fn count(&mut self, parcel: &BatchSlice, waited: Duration, by_table: bool) {
        self.rows += parcel.range.len() as u64;
        self.bytes += parcel.batch.lines(parcel.range.clone()).len() as u64;
        self.event_time = Some(parcel.batch.commit(parcel.range.end - 1).timestamp);
        self.latency_counts[LATENCY_BOUNDS.partition_point(|&bound| bound < waited.as_secs_f64())] += 1;
        self.latency_sum += waited.as_secs_f64();
        for (table, counts) in by_table.then(|| parcel.batch.tally(parcel.range.clone())).into_iter().flatten() {
            let has_room = self.by_table.len() < MOST_TABLES || self.by_table.contains_key(table);
            let totals = self.by_table.entry(if has_room { table.clone() } else { Arc::default() }).or_default();
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
    }
}

/// The bytes of these files that lie past the position.
pub fn backlog(files: &[(BinlogName, u64)], position: Option<&Position>) -> u64 {
    let unread = |(log, size): &(BinlogName, u64)| match position.filter(|at| at.log.stem() == log.stem()) {
        Some(at) if log.number < at.log.number => 0,
        Some(at) if log.number == at.log.number => size.saturating_sub(at.offset),
        _ => *size,
    };
    files.iter().map(unread).sum()
}

#[derive(Clone, Default)]
pub struct SharedMetrics(Arc<Mutex<Metrics>>);

impl SharedMetrics {
    /// Nothing may be logged while this is held, since warnings are kept here too.
    pub fn lock(&self) -> MutexGuard<'_, Metrics> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn add_warning(&self, text: String) {
        let warnings = &mut self.lock().warnings;
        warnings.push_front((unix_now(), text));
        warnings.truncate(MOST_WARNINGS);
    }
}
