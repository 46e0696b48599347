//! The counts and the condition of one pipeline.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use prometheus::{Histogram, HistogramOpts};

use super::samples::Samples;
use super::tally::Tally;
use super::trend::Trend;
use crate::binlog::position::Position;
use crate::change::{Operation, OperationCounts};
use crate::input::source::Backlog;
use crate::pipeline::message::BatchSlice;
use crate::schema::sql::TableName;

/// Tables beyond this many are counted together, under an empty name, so that labels stay bounded.
const MOST_TABLES: usize = 500;
const MOST_WARNINGS: usize = 20;
const LATENCY_BOUNDS: [f64; 10] = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

pub fn unix_now() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

#[derive(Clone, Copy, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    #[default]
    Holder,
    Standby,
    /// It has not reached the server that keeps its state.
    Seeking,
}

/// Times are in Unix seconds.
#[derive(Clone, Default)]
pub struct Metrics {
    pub client_id: String,
    /// The source and the destination, as log lines name them.
    pub course: Option<[String; 2]>,
    pub role: Role,
    /// How often it has come to hold the state after it stood by.
    pub takeovers: u64,
    pub rows: u64,
    pub bytes: u64,
    pub dead_letters: u64,
    pub last_dead_letter: Option<Instant>,
    pub retries: u64,
    /// Messages that wait for their confirms.
    pub in_flight: u64,
    /// `None` unless something shows them.
    pub samples: Option<Samples>,
    /// Counting by table costs time, so it is done only if something shows it.
    pub counts_by_table: bool,
    pub by_table: BTreeMap<Arc<TableName>, OperationCounts>,
    pub confirm_latency: ConfirmLatency,
    pub position: Option<Position>,
    /// How many have listed the files.
    pub passes: u64,
    /// As of the last listing.
    pub backlog: Backlog,
    /// The last pass read all there was; what is left is a transaction that is still being written.
    pub caught_up: bool,
    /// The event time of the last confirmed message.
    pub event_time: Option<u32>,
    pub last_good_pass: Option<f64>,
    /// No unconfirmed change was committed before this time.
    pub complete_until: Option<f64>,
    is_in_pass: bool,
    /// When there was last a confirm, a move of the position, or nothing to do.
    pub last_progress: Option<Instant>,
    pub waiting_for: Option<String>,
    /// What ended the pipeline, until it makes progress again.
    pub failure: Option<String>,
    /// Which tables of a copy are parked, and why.
    pub parked: Option<String>,
    /// The load under way.
    pub load: Option<LoadStatus>,
    pub waiting_loads: usize,
    pub failed_loads: u64,
    pub loaded_rows: u64,
    /// Rows that a copy's target had otherwise than the log says.
    pub drifted_rows: u64,
    /// How often a copy's table has come to need a new load.
    pub reloads: u64,
    /// The latest first.
    pub warnings: VecDeque<Notice>,
    /// The error that last ended a poller with this state.
    pub last_stop: Option<Notice>,
    /// How long the server keeps a log, if it has said that they expire.
    pub retention: Option<Duration>,
    pub trend: Trend,
}

#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Notice {
    time: f64,
    text: String,
}

impl Notice {
    pub fn now(text: String) -> Self {
        Self { time: unix_now(), text }
    }
}

#[derive(Clone, Default, serde::Serialize)]
pub struct LoadStatus {
    /// The table, or the dump.
    pub name: String,
    pub rows: u64,
    pub estimated_rows: u64,
    /// In rows a second.
    pub rate: f64,
    /// `None` once the load has outrun the estimate.
    pub seconds_left: Option<f64>,
}

/// The time from sending a slice to its confirm.
#[derive(Clone)]
pub struct ConfirmLatency(pub Histogram);

impl Default for ConfirmLatency {
    fn default() -> Self {
        let options = HistogramOpts::new("confirm_latency_seconds", "Time from sending to the confirm.");
        Self(Histogram::with_opts(options.buckets(LATENCY_BOUNDS.to_vec())).expect("the bounds are in order"))
    }
}

impl Metrics {
    pub fn note_progress(&mut self) {
        self.last_progress = Some(Instant::now());
    }

    /// Only the holder has a backlog.
    pub fn note_role(&mut self, role: Role, waiting_for: Option<String>) {
        self.takeovers += u64::from(self.role == Role::Standby && role == Role::Holder);
        if role != Role::Seeking || self.last_progress.is_none() {
            self.note_progress();
        }
        (self.role, self.waiting_for, self.caught_up) = (role, waiting_for, role == Role::Standby);
        (self.is_in_pass, self.in_flight, self.backlog) = (false, 0, Backlog::default());
        (self.failure, self.parked, self.load) = (None, None, None);
    }

    pub fn begin_pass(&mut self) {
        // The pause between passes is no standstill. A pass that follows a failed one goes on with its clock.
        if !self.is_in_pass {
            self.last_progress = Some(Instant::now());
        }
        self.is_in_pass = true;
    }

    pub fn note_listing(&mut self, backlog: Backlog, is_idle: bool) {
        self.backlog = backlog;
        self.caught_up = is_idle;
        self.passes += 1;
    }

    /// A pass has read all that was there when it listed the files.
    pub fn end_pass(&mut self, listed_at: f64) {
        self.caught_up = true;
        self.is_in_pass = false;
        self.failure = None;
        self.complete_until = Some(listed_at);
        self.last_good_pass = Some(unix_now());
        self.last_progress = Some(Instant::now());
    }

    pub fn note_position(&mut self, position: Option<&Position>) {
        if self.position.as_ref() != position {
            self.position = position.cloned();
            self.failure = None;
            self.last_progress = Some(Instant::now());
        }
    }

    pub fn count_confirmed(&mut self, slice: &BatchSlice, sent_at: Instant, confirmed_at: Instant) {
        self.rows += slice.range.len() as u64;
        if slice.first().is_loaded && slice.first().has_values {
            self.loaded_rows += slice.range.len() as u64;
        }
        self.bytes += slice.lines().len() as u64;
        self.event_time = Some(slice.last_timestamp());
        self.last_progress = Some(confirmed_at);
        self.confirm_latency.0.observe((confirmed_at - sent_at).as_secs_f64());
        if let Some(samples) = &mut self.samples {
            samples.add_confirmed(slice, confirmed_at - sent_at, unix_now());
        }
        if self.counts_by_table {
            for (table, counts) in slice.batch.counts_by_table(slice.range.clone()) {
                self.count_for_table(table, counts);
            }
        }
    }

    pub fn count_committed(&mut self, tally: &Tally, latency: Duration) {
        self.rows += tally.messages;
        self.loaded_rows += tally.loaded_rows;
        self.bytes += tally.bytes;
        self.event_time = tally.event_time.or(self.event_time);
        self.confirm_latency.0.observe(latency.as_secs_f64());
        if self.counts_by_table {
            for (table, counts) in &tally.by_table {
                self.count_for_table(table, *counts);
            }
        }
    }

    pub fn count_dead_letters(&mut self, count: u64) {
        self.dead_letters += count;
        self.last_dead_letter = Some(Instant::now());
    }

    pub fn note_failure(&mut self, failure: String) {
        self.failure = Some(failure);
        self.waiting_for = None;
        self.in_flight = 0;
    }

    fn count_for_table(&mut self, table: &Arc<TableName>, counts: OperationCounts) {
        let has_room = self.by_table.len() < MOST_TABLES || self.by_table.contains_key(table);
        let totals = self.by_table.entry(if has_room { table.clone() } else { Arc::default() }).or_default();
        for operation in Operation::ALL {
            totals[operation] += counts[operation];
        }
    }

    /// Whether this pass is the latest, and has not come to the end.
    pub fn is_reading_in(&self, pass: u64) -> bool {
        self.passes == pass && !self.caught_up
    }

    pub fn knows_age_of_backlog(&self) -> bool {
        self.event_time.is_some() || self.complete_until.is_some()
    }

    pub fn lag_bytes(&self) -> u64 {
        self.backlog.bytes_past(self.position.as_ref())
    }

    pub fn lag_seconds(&self) -> f64 {
        // A source that cannot be listed may hold anything.
        if (self.caught_up || self.lag_bytes() == 0) && self.waiting_for.is_none() && self.failure.is_none() {
            return 0.0;
        }
        match [self.event_time.map(f64::from), self.complete_until].into_iter().flatten().reduce(f64::max) {
            Some(since) => (unix_now() - since).max(0.0),
            // Until the source has answered, all that is known is how long this has lasted.
            None => self.last_progress.map_or(0.0, |since| since.elapsed().as_secs_f64()),
        }
    }

    /// At least this long remains until the file of the position expires. It was written to no earlier than the lag says.
    pub fn seconds_until_purge(&self) -> f64 {
        self.retention.map_or(f64::INFINITY, |retention| (retention.as_secs_f64() - self.lag_seconds()).max(0.0))
    }

    /// A quiet database is healthy; a backlog that does not shrink, or a service that stays away, is not.
    pub fn is_healthy(&self, timeout: Duration) -> bool {
        let has_work = self.waiting_for.is_some() || !self.caught_up || self.is_in_pass;
        self.failure.is_none()
            && self.parked.is_none()
            && (!has_work || self.last_progress.is_none_or(|since| since.elapsed() < timeout))
    }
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
        warnings.push_front(Notice::now(text));
        warnings.truncate(MOST_WARNINGS);
    }
}
