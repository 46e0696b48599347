//! The schedule: one pass after another, each from the last confirmed mark to the end of what is there.

use std::path::PathBuf;

use std::time::{Duration, Instant};

use super::backlog_watcher::BacklogWatcher;
use super::start::{Start, resume_point};
use crate::delivery::Checkpointer;
use crate::delivery::Delivery;
use crate::delivery::DeliverySettings;
use crate::delivery::Retry;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::metrics::{SharedMetrics, unix_now};
use crate::position::{BinlogName, Position};
use crate::reader::find_successor;
use crate::resolver::SchemaResolver;
use crate::scan::ReadOptions;
use crate::scan::Scanner;
use crate::sink::Sink;
use crate::source::FileHeader;
use crate::source::{Listing, Source, SourceSettings};
use crate::sql::TableName;
use crate::state::{Delivered, Store};
use crate::workers::WorkerPool;

#[derive(Clone)]
pub struct Schedule {
    pub source: SourceSettings,
    /// The client's folder; `None` replays, reading and writing no state.
    pub state_folder: Option<PathBuf>,
    /// START_FROM, if it is set.
    pub start: Option<Start>,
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
    other_series: Vec<BinlogName>,
}

enum PassEnd {
    CaughtUp,
    /// Another pass must follow at once.
    MoreToRead,
    /// Another pass can go on from the last resume point.
    SourceFailed(Error),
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
    /// A file of the series that the server went on in, until the position is there.
    successor: Option<BinlogName>,
    /// The last table whose definition was asked for again, and where reading stood then.
    refreshed: Option<(TableName, Option<Position>)>,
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
        let name_case = loop {
            match reading.schema.name_case() {
                Ok(name_case) => break name_case,
                Err(error) => retry.after(error)?,
            }
        };
        let (saved, delivered) = store
            .as_ref()
            .map_or(Ok((None, Delivered::default())), |store| store.restore(&reading.rules.keys, name_case))?;
        delivered.sink.iter().for_each(|offset| sink.restore(offset));
        let mark = resume_point(saved, &delivered, schedule.start.as_ref(), name_case);
        if schedule.interval.is_some() {
            let start = match (&mark.progress.bookmark.position, &schedule.start) {
                (Some(position), _) => format!("the saved position {position}"),
                (None, None | Some(Start::Earliest)) => "the oldest log".into(),
                (None, Some(Start::Latest)) => "the end of the log".into(),
                (None, Some(Start::At(place))) => place.to_string(),
            };
            log::info!("following {} from {start}, to {}", settings.describe(), sink.describe());
        }
        let mut figures = stats.lock();
        (figures.position, figures.event_time) = (mark.progress.bookmark.position.clone(), delivered.event_time);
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
            successor: None,
            refreshed: None,
            has_judged_start: false,
        };
        let _survey = schedule.is_watched.then(|| BacklogWatcher::start(settings.clone(), stats.clone()));
        let outcome = poller.poll(&mut retry);
        poller.delivery.wind_up().and(outcome)
    })();
    match outcome {
        Err(error) if error.kind() == ErrorKind::Stopped && schedule.interval.is_none() => {
            Err(Error::unavailable("the pass was stopped before the end of the log; the next run goes on from there"))
        }
        Err(error) if error.kind() == ErrorKind::Stopped => Ok(()),
        outcome => outcome,
    }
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
            let started = Instant::now();
            let before = self.position().cloned();
            match self.pass()? {
                PassEnd::CaughtUp => retry.succeeded(),
                PassEnd::MoreToRead => continue,
                PassEnd::SourceFailed(error) => {
                    if self.position() != before.as_ref() {
                        retry.succeeded();
                    }
                    retry.after(error)?;
                    continue;
                }
            }
            let Some(interval) = self.schedule.interval else { return Ok(()) };
            self.reading.stop.sleep(interval.saturating_sub(started.elapsed()));
        }
        Err(Error::stopped())
    }

    fn position(&self) -> Option<&Position> {
        self.delivery.checkpointer.mark.progress.bookmark.position.as_ref()
    }

    /// The files, and those of them that are not wholly read.
    fn list(&mut self) -> Result<(Listing, Vec<(BinlogName, u64)>)> {
        let position = self.position().cloned();
        let series = self.successor.as_ref().or(position.as_ref().map(|position| &position.log));
        let listing = self.source.list(series)?;
        if listing.logs.is_empty() {
            let lack = self.schedule.source.lack_of_logs(ErrorKind::Unavailable);
            // A single pass with no position has lost nothing, and may only be ahead of its server's first start.
            if position.is_some() || self.schedule.interval.is_some() {
                return Err(lack);
            }
            log::warn!("{lack}");
        }
        let unread = unread_files(&mut *self.source, &listing, position.as_ref())?;
        self.date_backlog(&unread)?;
        Ok((listing, unread))
    }

    /// Before anything is confirmed, the oldest change is no older than its file.
    fn date_backlog(&mut self, unread: &[(BinlogName, u64)]) -> Result<()> {
        let figures = self.stats.lock();
        let is_dated = figures.event_time.is_some() || figures.complete_until.is_some();
        drop(figures);
        if let Some((oldest, _)) = unread.first().filter(|_| self.schedule.is_watched && !is_dated) {
            let description = FileHeader::description(&self.source.head(oldest)?);
            self.stats.lock().complete_until = description.map(|description| description.timestamp.into());
        }
        Ok(())
    }

    fn pass(&mut self) -> Result<PassEnd> {
        let started = Instant::now();
        let listed_at = unix_now();
        let rows_before = self.stats.lock().begin_pass();
        let (listing, files) = match self.list() {
            Ok(listed) => listed,
            Err(error) => return Ok(PassEnd::SourceFailed(error)),
        };
        let tip =
            Tip { newest: files.last().cloned(), limit: listing.newest_size, other_series: listing.others.clone() };
        let is_idle = self.exhausted.as_ref() == Some(&tip);
        self.stats.lock().note_listing(files, is_idle);
        self.delivery.connect()?;
        if !is_idle {
            self.exhausted = None;
            match self.read(&listing) {
                Ok(Ok(())) => {}
                Ok(Err(error)) => return Ok(PassEnd::SourceFailed(error)),
                Err(error) => return self.refresh_definition(error),
            }
            self.source.rest();
            self.warn_of_awaited_start();
            self.exhausted = Some(tip);
        }
        let position = self.position().cloned();
        self.successor.take_if(|log| position.as_ref().is_some_and(|position| position.log.stem() == log.stem()));
        // A series can be listed before its first event is written, so idle passes look again.
        if self.successor.is_none() && position.is_some() {
            match find_successor(&mut *self.source, &listing) {
                Ok(None) => {}
                Ok(found) => {
                    self.successor = found;
                    return Ok(PassEnd::MoreToRead);
                }
                Err(error) => return Ok(PassEnd::SourceFailed(error)),
            }
        }

        let mut figures = self.stats.lock();
        figures.end_pass(listed_at);
        let rows = figures.rows - rows_before;
        let event_time = figures.event_time;
        let files = figures.files.len();
        drop(figures);
        if let (Some(position), Some(event_time), 1..) = (position, event_time, rows) {
            let rate = rows as f64 / started.elapsed().as_secs_f64();
            let lag = (unix_now() - f64::from(event_time)).max(0.0);
            log::info!("pass: files={files} rows={rows} rate={rate:.0}/s lag={lag:.0}s position={position}");
        }
        Ok(PassEnd::CaughtUp)
    }

    /// Has the server asked about a table whose definition proved stale, unless that has just been tried.
    fn refresh_definition(&mut self, error: Error) -> Result<PassEnd> {
        let Cause::StaleDefinition { database, table } = error.cause() else { return Err(error) };
        let name = TableName::new(database, table);
        let attempt = Some((name.clone(), self.position().cloned()));
        if self.refreshed == attempt || !self.names.ask_again(name) {
            return Err(error);
        }
        log::warn!("{}; asking the server for its definition", error.message());
        self.refreshed = attempt;
        Ok(PassEnd::MoreToRead)
    }

    /// Says once that changes are being passed over, since a mistyped START_FROM looks like a quiet database.
    fn warn_of_awaited_start(&mut self) {
        let progress = &self.delivery.checkpointer.mark.progress;
        if progress.bookmark.position.is_none() || std::mem::replace(&mut self.has_judged_start, true) {
            return;
        }
        if let Some(start) = progress.awaited_start().filter(|_| !matches!(self.schedule.start, Some(Start::Latest))) {
            log::warn!(
                "the log ends at {}, before START_FROM {start}, so changes are passed over until it gets there; if that \
                 is a mistake, mend START_FROM and start binferry again",
                progress.describe()
            );
        }
    }

    fn read(&mut self, listing: &Listing) -> Result<Result<()>> {
        let mut mark = self.delivery.checkpointer.resume_point(self.reading.rules.resumes_by_gtid);
        let first_index = Start::apply(self.schedule.start.as_ref(), &mut mark.progress, listing, self.reading);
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
            Ok(Ok(())) => Err(Error::stopped()),
            outcome => outcome,
        }
    }
}
