//! The schedule: one pass after another, each from the last confirmed resume point to the end of what is there.

use std::time::{Duration, Instant};

use super::backlog_watcher::BacklogWatcher;
use super::coverage::{note_retention, require_whole_log};
use super::rewind::with_past_if_rewound;
use super::takeover::StartChoice;
use crate::base::error::{Error, ErrorKind, Result};
use crate::binlog::position::{BinlogName, Bookmark, Bound, Position};
use crate::input::options::ReadOptions;
use crate::input::source::{Backlog, CHECK_START, FileHeader, Listing, SizedLog, SourceSettings};
use crate::pipeline::checkpointer::Checkpointer;
use crate::pipeline::destination::{Destination, DestinationConfig, RunContext};
use crate::pipeline::driver::{Beginning, Driver, Start};
use crate::pipeline::load::tables::TableSource;
use crate::pipeline::load::{BootstrapSettings, Interleaver, LoadSettings, Loader, Next};
use crate::pipeline::metrics::{SharedMetrics, unix_now};
use crate::pipeline::retry::{RetryPolicy, Waiter};
use crate::pipeline::scan::{ChunkSizer, EmitScanItem, ScanEnd};
use crate::pipeline::workers::{PassError, WorkerPool};
use crate::state::{Delivered, HeldState, Lease, Requests, ResumePoint};
use crate::tables::hold::HoldListener;

#[derive(Clone)]
pub struct Schedule {
    pub source: SourceSettings,
    pub start: StartChoice,
    /// `None` makes one pass. With zero, a pass begins as soon as the log grows.
    pub interval: Option<Duration>,
    /// Where a single pass ends.
    pub until: Option<Bound>,
    pub retry: RetryPolicy,
    /// A monitor shows the metrics while the run goes on.
    pub is_monitored: bool,
    pub loads: LoadSettings,
    pub bootstrap: Option<BootstrapSettings>,
}

/// What a poller works with, beside its source.
pub struct Parts<'a> {
    pub context: &'a RunContext,
    pub pool: &'a WorkerPool,
    pub destination: &'a dyn DestinationConfig,
    /// `None` for a replay.
    pub state: Option<HeldState>,
    /// `None` if there is no server to load from.
    pub tables: Option<Box<dyn TableSource>>,
}

/// Runs until a stop is requested, or for one pass. Whatever was confirmed is saved, however it ends.
pub fn run(schedule: &Schedule, parts: Parts) -> Result<()> {
    let outcome = Poller::start(schedule, parts).and_then(|mut poller| {
        let polled = poller.poll();
        poller.destination.shut_down().and(polled)
    });
    match outcome {
        Err(error) if error.kind() == ErrorKind::Stopped && schedule.interval.is_none() => {
            Err(Error::unavailable("the pass was stopped before the end of the log; the next run goes on from there"))
        }
        Err(error) if error.kind() == ErrorKind::Stopped => Ok(()),
        outcome => outcome,
    }
}

/// The end of the log. While it stays the same, a pass has nothing to read.
#[derive(PartialEq)]
pub(super) struct EndOfLog {
    newest: Option<SizedLog>,
    /// How far a pass reads in it.
    limit: u64,
    other_series: Vec<BinlogName>,
}

pub(super) enum PassEnd {
    CaughtUp,
    /// Another pass must follow at once.
    MoreToRead,
    /// A load goes on in another pass, after this pause.
    Loading(Duration),
    /// Another pass can go on from the last resume point.
    SourceFailed(Error),
}

/// What the scan's thread borrows from the poller.
pub(super) struct ScanThread<'a> {
    pub driver: &'a mut Driver,
    loader: &'a mut Loader,
    waiter: &'a mut Waiter,
}

pub(super) struct Poller<'a> {
    schedule: &'a Schedule,
    pub options: &'a ReadOptions,
    pool: &'a WorkerPool,
    metrics: &'a SharedMetrics,
    driver: Driver,
    pub destination: Box<dyn Destination>,
    /// Only a copy that goes on running has one.
    pub holds: Option<HoldListener>,
    loader: Loader,
    source_waiter: Waiter,
    /// What the last pass that reached the end had listed.
    pub read_to: Option<EndOfLog>,
    /// A load may have work, so a pass must end as soon as it can.
    is_loading: bool,
    has_checked_start: bool,
    /// When the server last said that it logs all that is wanted.
    covered_at: Instant,
    /// The oldest binlog at the last pruning of past schemas.
    pruned_at: Option<BinlogName>,
    _backlog_watcher: Option<BacklogWatcher>,
}

impl<'a> Poller<'a> {
    fn start(schedule: &'a Schedule, parts: Parts<'a>) -> Result<Self> {
        let Parts { context, pool, destination: config, mut state, tables } = parts;
        let RunContext { options, metrics, .. } = context;
        let store = state.as_ref().map(|state| state.lease().store.clone());
        if let Some((state, store)) = state.as_ref().zip(store.as_ref()) {
            config.require_own_state(&**store, &state.delivered())?;
        }
        let new_waiter = || Waiter::new(schedule.retry, options, metrics);
        let mut source_waiter = new_waiter();
        metrics.lock().note_progress();
        let name_case = source_waiter.retry(|| options.schema.name_case())?;
        source_waiter.retry(|| require_whole_log(options, name_case))?;
        note_retention(options, metrics);
        let mut source = schedule.source.clone();
        let mut saved = None;
        let mut delivered = Delivered::default();
        if let Some(state) = &mut state {
            source.spool.folder = state.prepare_spool()?.unwrap_or(source.spool.folder);
            saved = state.resume_point(&options.reader.keys, name_case)?;
            delivered = state.delivered();
        }
        let dump = schedule.loads.dump.as_deref();
        delivered.feeds_receiver |= config.is_receiver();
        let start = source_waiter.retry(|| schedule.start.resolve(saved.is_none(), options))?;
        let mut beginning = Beginning::find(saved, &delivered, start.as_ref(), dump, options, name_case)?;
        let options_of_scan = with_past_if_rewound(options, &beginning.point.progress, store.as_ref())?;
        source_waiter.retry(|| beginning.check_rules(&source, &options_of_scan))?;
        let Beginning { point: first, start, dump } = beginning;
        let requests = store.as_ref().map(Requests::of);
        let spool = source.spool.folder.clone();
        let mut loader =
            Loader::new(&schedule.loads, options, metrics, tables, spool, requests, schedule.bootstrap.clone());
        loader.dump = dump;
        let described_start = describe_start(first.position(), start.as_ref());
        let mut driver = Driver::new(&source, &options_of_scan, start).until(schedule.until.clone());
        metrics.lock().position = first.position().cloned();
        metrics.lock().event_time = delivered.event_time;
        let checkpointer = Checkpointer::new(state, first, delivered, options.clock.clone());
        let (destination, described) = config.build(context, checkpointer, new_waiter())?;
        metrics.lock().course = Some([source.describe(), described.clone()]);
        let mut holds = None;
        if schedule.interval.is_some() {
            log::info!(source:% = source.describe(), destination:% = described; "following {} from {described_start}, to {described}", source.describe());
            driver.follow();
            holds = store.as_ref().filter(|_| config.can_be_held()).and_then(HoldListener::bind);
        }
        Ok(Self {
            schedule,
            options,
            pool,
            metrics,
            driver,
            loader,
            destination,
            holds,
            source_waiter,
            read_to: None,
            is_loading: true,
            has_checked_start: false,
            covered_at: options.clock.now(),
            pruned_at: None,
            _backlog_watcher: schedule.is_monitored.then(|| BacklogWatcher::start(source, metrics.clone())),
        })
    }

    fn poll(&mut self) -> Result<()> {
        while !self.options.stop.is_requested() {
            let started = self.options.clock.now();
            let position_before = self.position();
            let chunks_before = self.confirmed().progress.loads.chunks;
            self.destination.checkpointer().lease().map_or(Ok(()), Lease::require)?;
            self.check_coverage()?;
            match self.pass()? {
                PassEnd::MoreToRead => {}
                PassEnd::Loading(pause) => {
                    self.source_waiter.succeeded();
                    self.is_loading = true;
                    match self.schedule.interval {
                        Some(Duration::ZERO) => self.await_growth(pause),
                        interval => self.options.sleep(pause.min(interval.unwrap_or(pause))),
                    }
                }
                PassEnd::SourceFailed(error) => {
                    // A link that keeps breaking is no outage while it makes progress.
                    if self.position() != position_before || self.confirmed().progress.loads.chunks != chunks_before {
                        self.source_waiter.succeeded();
                    }
                    self.source_waiter.pause_after(error)?;
                }
                PassEnd::CaughtUp => {
                    self.source_waiter.succeeded();
                    self.is_loading = false;
                    match self.schedule.interval {
                        None => return self.report_failed_load(),
                        Some(Duration::ZERO) => self.await_growth(Duration::MAX),
                        Some(interval) => self.rest(interval.saturating_sub(self.options.clock.since(started))),
                    }
                }
            }
        }
        Err(Error::stopped())
    }

    /// A folder may give no notices, and a stop must be seen, so it never waits long.
    fn await_growth(&mut self, longest: Duration) {
        const LONGEST_WAIT: Duration = Duration::from_millis(250);
        const PAUSE_WITHOUT_NOTICES: Duration = Duration::from_secs(1);
        if !longest.is_zero() && self.driver.source().await_growth(longest.min(LONGEST_WAIT)).is_none() {
            self.rest(longest.min(PAUSE_WITHOUT_NOTICES));
        }
    }

    /// A server can become a replica, or come back with other settings, while the poller runs.
    fn check_coverage(&mut self) -> Result<()> {
        const INTERVAL: Duration = Duration::from_secs(60);
        if self.options.clock.since(self.covered_at) < INTERVAL {
            return Ok(());
        }
        self.covered_at = self.options.clock.now();
        note_retention(self.options, self.metrics);
        match require_whole_log(self.options, self.confirmed().schema.name_case()) {
            Err(error) if error.kind() == ErrorKind::Unavailable => Ok(()),
            outcome => outcome,
        }
    }

    /// Whoever runs a single pass learns of a failed request or a parked table from its exit code.
    fn report_failed_load(&mut self) -> Result<()> {
        let parked = self.metrics.lock().parked.clone().map(Error::lasting);
        self.loader.failure.take().or(parked).map_or(Ok(()), Err)
    }

    pub fn confirmed(&self) -> &ResumePoint {
        self.destination.checkpointer().confirmed()
    }

    fn position(&self) -> Option<Position> {
        self.confirmed().position().cloned()
    }

    fn pass(&mut self) -> Result<PassEnd> {
        let started = self.options.clock.now();
        let listed_at = unix_now();
        self.metrics.lock().begin_pass();
        let rows_before = self.metrics.lock().rows;
        let (mut listing, backlog) = match self.list() {
            Ok(listed) => listed,
            Err(error) => return Ok(PassEnd::SourceFailed(error)),
        };
        let end = EndOfLog {
            newest: backlog.files.last().cloned(),
            limit: listing.newest_size,
            other_series: listing.others.clone(),
        };
        let is_idle = self.read_to.as_ref() == Some(&end);
        self.metrics.lock().note_listing(backlog, is_idle);
        self.destination.connect()?;
        if !is_idle {
            self.read_to = None;
            let mut scan_end = ScanEnd::EndOfLog;
            let (options, listed) = (self.options, listing.clone());
            let takes_arrivals = self.schedule.interval == Some(Duration::ZERO) && !self.is_loading;
            let cut_short = self.run_workers(|work, from, sizer, emit| {
                scan_end = match takes_arrivals {
                    true => work.driver.scan_arrivals(&mut listing, from, options, sizer, emit)?,
                    false => work.driver.scan(&listing, from, sizer, emit)?,
                };
                Ok(())
            })?;
            if let Some(end) = cut_short {
                return Ok(end);
            } else if self.schedule.until.is_some() && scan_end == ScanEnd::AtBound {
                return self.end_batch(true);
            }
            self.read_to = Some(end).filter(|_| listing == listed);
            self.driver.source().release();
            self.warn_of_awaited_start();
            self.prune_past(&listing);
        }
        // Until a dump's rows are sent, the stream stops short of the listing's end.
        let position_at_end = self.position().filter(|_| self.confirmed().progress.loads.dump.is_none());
        let read =
            position_at_end.as_ref().map_or_else(Bookmark::default, |_| self.confirmed().progress.bookmark.clone());
        match self.driver.find_successor(&listing, &read) {
            Ok(false) if self.schedule.until.is_some() => return self.end_batch(false),
            Ok(false) => {}
            Ok(true) => {
                self.read_to = None;
                return Ok(PassEnd::MoreToRead);
            }
            Err(error) => return Ok(PassEnd::SourceFailed(error)),
        }
        if position_at_end.is_some() || self.position().is_none() {
            self.metrics.lock().end_pass(listed_at);
        }
        self.log_pass(rows_before, self.options.clock.since(started));
        match self.load()? {
            end @ (PassEnd::CaughtUp | PassEnd::Loading(_)) => Ok(self.serve_hold()?.unwrap_or(end)),
            end => Ok(end),
        }
    }

    /// A load would move the stream to where the server stands, and so past the place.
    fn end_batch(&mut self, is_at_place: bool) -> Result<PassEnd> {
        let saved = self.confirmed().clone();
        let reached = &saved.progress.bookmark;
        if !matches!(self.loader.next(&saved, &mut *self.destination)?, Next::Idle) {
            return Err(Error::usage("a load is due, and a run with --to makes none; run once without it"));
        }
        match &self.schedule.until {
            Some(until) if !is_at_place && until.is_ahead_of(reached) => Err(Error::unavailable(format!(
                "the log ends at {reached}, before {until}; a later run goes on from there"
            ))),
            _ => Ok(PassEnd::CaughtUp),
        }
    }

    /// Gives the loads a turn, now that the stream has caught up and is saved.
    fn load(&mut self) -> Result<PassEnd> {
        let saved = self.confirmed().clone();
        let step = match self.loader.next(&saved, &mut *self.destination) {
            Ok(Next::Idle) => return Ok(PassEnd::CaughtUp),
            Ok(Next::Wait(pause)) => return Ok(PassEnd::Loading(pause)),
            Ok(Next::Task(step)) => step,
            Err(_) if self.destination.recover()? => return Ok(PassEnd::MoreToRead),
            Err(error) => return Ok(PassEnd::SourceFailed(error)),
        };
        self.read_to = None;
        self.metrics.lock().begin_pass();
        let options = self.options;
        let end = self.run_workers(|work, from, sizer, emit| {
            work.loader.take(step, &mut Interleaver::new(work.driver, from, options, sizer, emit), work.waiter)
        })?;
        Ok(end.unwrap_or(PassEnd::Loading(Duration::ZERO)))
    }

    fn list(&mut self) -> Result<(Listing, Backlog)> {
        let position = self.position();
        let listing = self.driver.list(position.as_ref())?;
        if listing.logs.is_empty() {
            let problem = self.schedule.source.lack_of_logs(ErrorKind::Unavailable);
            // A single pass with no position has lost nothing, and may only be ahead of its server's first start.
            if position.is_some() || self.schedule.interval.is_some() {
                return Err(problem);
            }
            log::warn!("{problem}");
        }
        let backlog = Backlog::measure(self.driver.source(), &listing, position.as_ref())?;
        // Before anything is confirmed, the lag is counted from the time of the oldest file.
        if self.schedule.is_monitored
            && !self.metrics.lock().knows_age_of_backlog()
            && let Some(oldest) = backlog.files.first()
        {
            let description = FileHeader::description(&self.driver.source().head(&oldest.log)?);
            self.metrics.lock().complete_until = description.map(|description| description.timestamp.into());
        }
        Ok((listing, backlog))
    }

    /// Delivers all that `produce` emits. Returns how the pass ends if that was cut short.
    pub fn run_workers(
        &mut self,
        produce: impl FnOnce(ScanThread, ResumePoint, &ChunkSizer, EmitScanItem) -> Result<()> + Send,
    ) -> Result<Option<PassEnd>> {
        let from = self.destination.begin_pass(self.options.reader.resumes_by_gtid);
        let work = ScanThread { driver: &mut self.driver, loader: &mut self.loader, waiter: &mut self.source_waiter };
        let outcome = self.pool.run(|sizer, emit| produce(work, from, sizer, emit), &mut *self.destination);
        match self.drain_after(outcome) {
            Ok(()) => Ok(None),
            Err(PassError::Scan(error)) => Ok(Some(PassEnd::SourceFailed(error))),
            Err(PassError::Downstream(_)) if self.destination.recover()? => Ok(Some(PassEnd::MoreToRead)),
            Err(PassError::Downstream(error)) => {
                self.driver.refresh_definition(error, self.position().as_ref())?;
                Ok(Some(PassEnd::MoreToRead))
            }
        }
    }

    fn drain_after(&mut self, outcome: Result<(), PassError>) -> Result<(), PassError> {
        let can_drain = match &outcome {
            // What came before a damaged event is delivered before the damage is reported.
            Err(PassError::Downstream(error)) => error.kind() == ErrorKind::Lasting && !self.destination.has_failed(),
            Ok(()) if self.options.stop.is_requested() => return Err(PassError::Downstream(Error::stopped())),
            Ok(()) | Err(PassError::Scan(_)) => !self.options.stop.is_requested(),
        };
        if can_drain {
            self.destination.drain().map_err(PassError::Downstream)?;
        }
        outcome
    }

    /// Delivery does not depend on past schemas, so a failure here does not stop it.
    fn prune_past(&mut self, listing: &Listing) {
        if !listing.is_partial && listing.logs.first() != self.pruned_at.as_ref() {
            self.pruned_at = listing.logs.first().cloned();
            if let Err(error) = self.destination.checkpointer().prune_past(&listing.logs) {
                log::warn!("old schemas cannot be removed: {}", error.message());
            }
        }
    }

    /// Says once that changes are being passed over, since a mistyped start looks like a quiet database.
    fn warn_of_awaited_start(&mut self) {
        let progress = &self.destination.checkpointer().confirmed().progress;
        if self.has_checked_start || progress.bookmark.position.is_none() {
            return;
        }
        self.has_checked_start = true;
        if let Some(start) = progress.awaited_start()
            && !matches!(self.schedule.start, StartChoice::Given(Some(Start::Latest)))
        {
            let problem = format!(
                "the log ends at {}, before the start {start}, so changes are passed over until it gets there",
                progress.bookmark
            );
            log::warn!("{}", CHECK_START.after(&problem));
        }
    }

    fn log_pass(&self, rows_before: u64, took: Duration) {
        let metrics = self.metrics.lock();
        let rows = metrics.rows - rows_before;
        let files = metrics.backlog.files.len();
        let event_time = metrics.event_time;
        drop(metrics);
        if let (Some(position), Some(event_time), 1..) = (self.position(), event_time, rows) {
            let rate = rows as f64 / took.as_secs_f64();
            let lag = (unix_now() - f64::from(event_time)).max(0.0);
            log::info!(files, rows, rate = rate as u64, lag = lag as u64, position:%; "pass: files={files} rows={rows} rate={rate:.0}/s lag={lag:.0}s position={position}");
        }
    }
}

fn describe_start(saved: Option<&Position>, start: Option<&Start>) -> String {
    match (saved, start) {
        (Some(position), _) => format!("the saved position {position}"),
        (None, None | Some(Start::Earliest)) => "the oldest log".into(),
        (None, Some(Start::Latest)) => "the end of the log".into(),
        (None, Some(Start::At(bound))) => bound.to_string(),
    }
}
