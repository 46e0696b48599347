//! The schedule: one pass after another, each from the last confirmed mark to the end of what is there.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::backlog_watcher::BacklogWatcher;
use crate::delivery::Checkpointer;
use crate::delivery::Delivery;
use crate::delivery::DeliverySettings;
use crate::delivery::Retry;
use crate::error::{ErrorKind, Result};
use crate::metrics::{SharedMetrics, unix_now};
use crate::resolver::SchemaResolver;
use crate::scan::ReadOptions;
use crate::scan::Scanner;
use crate::schema::Schema;
use crate::sink::Sink;
use crate::source::{BinlogName, Bound, Listing, Position, Source, SourceSettings};
use crate::state::{Delivered, ResumePoint, Store};
use crate::workers::WorkerPool;

#[derive(Debug, Clone)]
pub enum Start {
    Earliest,
    Latest,
    At(Bound),
}

#[derive(Clone)]
pub struct Schedule {
    pub source: SourceSettings,
    /// The client's folder; `None` replays, reading and writing no state.
    pub state_folder: Option<PathBuf>,
    pub start: Start,
    /// `None` makes one pass.
    pub interval: Option<Duration>,
    /// How long a single pass waits for a service.
    pub retry_timeout: Duration,
    /// A monitor shows the figures while the run goes on.
    pub is_watched: bool,
    pub delivery: DeliverySettings,
}

/// The end of the log.
#[derive(PartialEq)]
struct Tip {
    /// With its size as it is stored, which is all that is known of an archive.
    newest: Option<(BinlogName, u64)>,
    /// How far a pass reads in it.
    limit: u64,
}

struct Poller<'a> {
    schedule: &'a Schedule,
    reading: &'a ReadOptions,
    engine: &'a WorkerPool,
    stats: &'a SharedMetrics,
    source: Box<dyn Source>,
    names: SchemaResolver,
    delivery: Delivery,
    /// What the last pass that reached the end had listed.
    exhausted: Option<Tip>,
    has_judged_start: bool,
}

/// Runs until the stop is requested, or for one pass. Whatever was confirmed is saved however it ends.
/// `once_locked` runs when the state is this run's alone.
pub fn run(
    schedule: &Schedule,
    reading: &ReadOptions,
    engine: &WorkerPool,
    mut sink: Box<dyn Sink>,
    stats: &SharedMetrics,
    once_locked: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let store = schedule.state_folder.as_deref().map(Store::open).transpose()?;
    once_locked()?;
    let mut settings = schedule.source.clone();
    settings.spool.folder = store.as_ref().map_or(settings.spool.folder, Store::spool_folder);
    let new_retry = || Retry::new(schedule.interval.is_none().then_some(schedule.retry_timeout), &reading.stop, stats);
    let mut retry = new_retry();
    stats.lock().last_progress = Some(Instant::now());

    let outcome = (|| {
        let fold_case = loop {
            match reading.schema.folds_case() {
                Ok(fold_case) => break fold_case,
                Err(error) => retry.after(error)?,
            }
        };
        let (mark, delivered) = store
            .as_ref()
            .map_or(Ok((None, Delivered::default())), |store| store.restore(&reading.rules.keys, fold_case))?;
        delivered.sink.iter().for_each(|offset| sink.restore(offset));
        let mark =
            mark.unwrap_or_else(|| ResumePoint { schema: Arc::new(Schema::new(fold_case)), ..ResumePoint::default() });
        if schedule.interval.is_some() {
            let start = match (&mark.progress.position, &schedule.start) {
                (Some(position), _) => format!("the saved position {position}"),
                (None, Start::Earliest) => "the oldest log".into(),
                (None, Start::Latest) => "the end of the log".into(),
                (None, Start::At(place)) => place.to_string(),
            };
            log::info!("following {} from {start}, to {}", settings.describe(), sink.describe());
        }
        let mut figures = stats.lock();
        (figures.position, figures.event_time) = (mark.progress.position.clone(), delivered.event_time);
        drop(figures);
        let delivery = Delivery::new(
            sink,
            Checkpointer::new(store, mark, delivered),
            schedule.delivery.clone(),
            new_retry(),
            stats.clone(),
            reading.stop.clone(),
        );
        let mut poller = Poller {
            schedule,
            reading,
            engine,
            stats,
            source: settings.open(),
            names: SchemaResolver::new(reading, &settings),
            delivery,
            exhausted: None,
            has_judged_start: false,
        };
        let _survey = schedule.is_watched.then(|| BacklogWatcher::start(settings.clone(), stats.clone()));
        let outcome = poller.poll(&mut retry);
        poller.delivery.wind_up().and(outcome)
    })();
    outcome.or_else(|error| if error.kind() == ErrorKind::Stopped { Ok(()) } else { Err(error) })
}

/// The listed files from the position on, with their sizes.
pub fn unread_files(
    source: &mut dyn Source,
    listing: &Listing,
    position: Option<&Position>,
) -> Result<Vec<(BinlogName, u64)>> {
    let first = position.and_then(|position| listing.logs.iter().position(|log| *log == position.log)).unwrap_or(0);
    listing.logs[first..].iter().map(|log| Ok((log.clone(), source.size(log)?))).collect()
}

impl Poller<'_> {
    fn poll(&mut self, retry: &mut Retry) -> Result<()> {
        while !self.reading.stop.is_requested() {
            let (started, before) = (Instant::now(), self.position().cloned());
            if let Err(error) = self.pass()? {
                if self.position() != before.as_ref() {
                    retry.succeeded();
                }
                retry.after(error)?;
                continue;
            }
            retry.succeeded();
            let Some(interval) = self.schedule.interval else { break };
            self.reading.stop.sleep(interval.saturating_sub(started.elapsed()));
        }
        Ok(())
    }

    fn position(&self) -> Option<&Position> {
        self.delivery.checkpointer.mark.progress.position.as_ref()
    }

    /// The inner error is the source's, after which another pass can go on from the last mark.
    fn pass(&mut self) -> Result<Result<()>> {
        let (started, before) = (Instant::now(), self.position().cloned());
        let listed = self.source.list(before.as_ref().map(|position| &position.log));
        let listed =
            listed.and_then(|listing| Ok((unread_files(&mut *self.source, &listing, before.as_ref())?, listing)));
        let (files, listing) = match listed {
            Ok(listed) => listed,
            Err(error) => return Ok(Err(error)),
        };
        let mut figures = self.stats.lock();
        let tip = Tip { newest: files.last().cloned(), limit: listing.newest_size };
        let is_idle = self.exhausted.as_ref() == Some(&tip);
        let rows_before = figures.rows;
        (figures.files, figures.caught_up, figures.passes) = (files, is_idle, figures.passes + 1);
        drop(figures);

        if !is_idle {
            if listing.logs.is_empty() {
                log::warn!("{}", self.schedule.source.lack_of_logs());
            }
            self.exhausted = None;
            self.delivery.connect()?;
            if let Err(error) = self.read(&listing)? {
                return Ok(Err(error));
            }
            self.source.rest();
            self.exhausted = Some(tip);
            self.warn_of_awaited_start();
        }
        let mut figures = self.stats.lock();
        (figures.caught_up, figures.last_good_pass, figures.last_progress) =
            (true, Some(unix_now()), Some(Instant::now()));
        let (rows, event_time) = (figures.rows - rows_before, figures.event_time);
        let files = figures.files.len();
        drop(figures);
        if let (Some(position), Some(event_time), 1..) = (self.position(), event_time, rows) {
            let (seconds, lag) = (started.elapsed().as_secs_f64(), (unix_now() - f64::from(event_time)).max(0.0));
            log::info!(
                "pass: files={files} rows={rows} rate={:.0}/s lag={lag:.0}s position={position}",
                rows as f64 / seconds
            );
        }
        Ok(Ok(()))
    }

    /// Says once that changes are being passed over, since a mistyped START_FROM looks like a quiet database.
    fn warn_of_awaited_start(&mut self) {
        let progress = &self.delivery.checkpointer.mark.progress;
        if progress.position.is_none() || std::mem::replace(&mut self.has_judged_start, true) {
            return;
        }
        if let Some(start) = progress.awaited_start().filter(|_| !matches!(self.schedule.start, Start::Latest)) {
            let folder = self.schedule.state_folder.as_ref();
            let cure = folder.map(|folder| format!(" and remove {}", folder.display())).unwrap_or_default();
            log::warn!(
                "the log ends at {}, before START_FROM {start}, so changes are passed over until it gets there; if that \
                 is a mistake, mend START_FROM{cure}",
                progress.describe()
            );
        }
    }

    fn read(&mut self, listing: &Listing) -> Result<Result<()>> {
        let (mut mark, mut first_index) =
            (self.delivery.checkpointer.resume_point(self.reading.rules.resumes_by_gtid), 0);
        if let (None, Some(newest)) = (&mark.progress.position, listing.logs.last()) {
            mark.progress.start = match &self.schedule.start {
                Start::Earliest => None,
                Start::At(bound) => Some(bound.clone()),
                Start::Latest => {
                    // Older files are read for their DDL alone, which a live server makes needless.
                    first_index = if self.reading.schema.server.is_some() { listing.logs.len() - 1 } else { 0 };
                    Some(Bound::Offset(newest.clone(), listing.newest_size))
                }
            };
        }
        let Self { source, reading, engine, names, delivery, .. } = self;
        let scan = |emit: &mut dyn FnMut(_) -> _| {
            Scanner::new(&mut **source, listing, reading, &engine.sizing, names, mark, emit)
                .starting_with(first_index)
                .run(None)
        };
        match engine.run(scan, delivery) {
            // What came before a damaged event is delivered before the damage is reported.
            Err(error) if error.kind() == ErrorKind::Lasting && delivery.is_sound() => delivery.drain().and(Err(error)),
            Ok(scanned) if !reading.stop.is_requested() => delivery.drain().map(|()| scanned),
            outcome => outcome,
        }
    }
}
