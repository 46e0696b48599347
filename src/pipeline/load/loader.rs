//! Decides which load is next, and records how each has ended.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::bootstrap_table::BootstrapSettings;
use super::connection::{Attempt, Setback};
use super::dump_file::DumpFile;
use super::dump_load::{KEEP_SNAPSHOT_FILE, send_dump};
use super::inbox::Inbox;
use super::interleaver::Interleaver;
use super::pace::Pace;
use super::preflight::{Preflight, incomplete_tables, lack_of_server, require_published};
use super::ranges::Ranges;
use super::reporter::Reporter;
use super::settings::{Bootstrapper, FirstLoad, LoadSettings};
use super::table_load::{OpenTable, Turn, TurnEnd};
use super::tables::TableSource;
use crate::base::error::{Error, Result};
use crate::input::options::ReadOptions;
use crate::pipeline::destination::{Destination, WantedLoad};
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::retry::Waiter;
use crate::schema::Schema;
use crate::schema::sql::TableName;
use crate::state::loads::{EndedLoad, Outcome, Request, RequestId, TableLoad};
use crate::state::{Requests, ResumePoint};

const TURN: Duration = Duration::from_secs(2);
const PAUSE_BEFORE_READING_AGAIN: Duration = Duration::from_millis(20);
const MOST_ENDED: usize = 20;

pub enum Next {
    Idle,
    /// Make another pass after this pause.
    Wait(Duration),
    Task(LoadTask),
}

/// Work that needs the stream.
pub enum LoadTask {
    SendDump,
    Begin(Request),
    Continue,
    Cancel,
    SkipInitial(Request),
    /// Note that these ended requests are gone.
    Withdraw(Vec<RequestId>),
}

pub struct Loader {
    settings: LoadSettings,
    options: ReadOptions,
    metrics: SharedMetrics,
    spool: PathBuf,
    inbox: Inbox,
    source: Option<Box<dyn TableSource>>,
    open: Option<OpenTable>,
    pace: Pace,
    /// The dump, if it has been read through in this run.
    pub dump: Option<DumpFile>,
    /// The tables that were incomplete under the schema `surveyed`.
    due: VecDeque<TableName>,
    surveyed: Option<Arc<Schema>>,
    /// The error of the last requested load that failed in this run.
    pub failure: Option<Error>,
}

impl Loader {
    pub fn new(
        settings: &LoadSettings,
        options: &ReadOptions,
        metrics: &SharedMetrics,
        source: Option<Box<dyn TableSource>>,
        spool: PathBuf,
        requests: Option<Requests>,
        bootstrap: Option<BootstrapSettings>,
    ) -> Self {
        Self {
            settings: settings.clone(),
            options: options.clone(),
            metrics: metrics.clone(),
            spool,
            inbox: Inbox::new(requests, bootstrap),
            source,
            open: None,
            pace: Pace::new(settings.rows_per_second, options.clock.clone()),
            dump: None,
            due: VecDeque::new(),
            surveyed: None,
            failure: None,
        }
    }

    /// Call this when the stream has caught up, with the point that is saved.
    pub fn next(&mut self, saved: &ResumePoint, destination: &mut dyn Destination) -> Result<Next> {
        let loads = &saved.progress.loads;
        if saved.position().is_none() {
            return Ok(Next::Idle);
        } else if loads.dump.is_some() {
            return Ok(Next::Task(LoadTask::SendDump));
        }
        self.inbox.refresh(loads)?;
        let is_active = |request: &Request| loads.active.as_ref().is_some_and(|active| active.request.id == request.id);
        let waiting: Vec<_> =
            self.inbox.requests().filter(|request| loads.end_of(request.id).is_none() && !is_active(request)).collect();
        self.metrics.lock().waiting_loads = waiting.len() + self.due.len();
        let ended_ids = loads.ended.iter().filter(|ended| !ended.is_withdrawn).map(|ended| ended.request.id);
        let withdrawn: Vec<_> = ended_ids.filter(|&id| self.inbox.lacks(id)).collect();
        let is_given_up = |load: &TableLoad| destination.has_given_up_load(&load.table, !load.key.is_empty());
        let step = if !withdrawn.is_empty() {
            LoadTask::Withdraw(withdrawn)
        } else if let Some(&request) = waiting.iter().find(|request| request.skips_initial) {
            LoadTask::SkipInitial(request.clone())
        } else if loads.active.as_ref().is_some_and(|active| !self.is_wanted(active.request.id) || is_given_up(active))
        {
            LoadTask::Cancel
        } else if loads.active.is_some() {
            let pause = self.pace.pause();
            return Ok(if pause.is_zero() { Next::Task(LoadTask::Continue) } else { Next::Wait(pause) });
        } else if let Some(&request) = waiting.first() {
            LoadTask::Begin(request.clone())
        } else {
            match destination.wanted_load()? {
                WantedLoad::Table(request) => LoadTask::Begin(request),
                WantedLoad::Unknown => return self.next_initial(&saved.schema),
                WantedLoad::Nothing => {
                    self.close_source();
                    return Ok(Next::Idle);
                }
            }
        };
        Ok(Next::Task(step))
    }

    fn close_source(&mut self) {
        self.source.iter_mut().for_each(|source| source.close());
    }

    fn is_wanted(&self, id: RequestId) -> bool {
        if id == RequestId::Initial { self.settings.snapshot == FirstLoad::Initial } else { !self.inbox.lacks(id) }
    }

    fn next_initial(&mut self, schema: &Arc<Schema>) -> Result<Next> {
        while let Some(table) = self.due.pop_front() {
            if !schema.is_complete(&table) {
                return Ok(Next::Task(LoadTask::Begin(Request::new(RequestId::Initial, table))));
            }
        }
        let is_surveyed = self.surveyed.as_ref().is_some_and(|surveyed| Arc::ptr_eq(surveyed, schema));
        let Some(source) = &mut self.source else { return Ok(Next::Idle) };
        if self.settings.snapshot == FirstLoad::Initial && !is_surveyed {
            let found = incomplete_tables(&mut **source, schema, &self.options);
            self.due = found.inspect_err(|_| source.close())?.into();
            self.surveyed = Some(schema.clone());
        }
        if self.due.is_empty() {
            source.close();
            return Ok(Next::Idle);
        }
        // The stream first catches up with the list, as it may be about to see some of these tables made.
        Ok(Next::Wait(Duration::ZERO))
    }

    pub fn take(&mut self, step: LoadTask, stream: &mut Interleaver, waiter: &mut Waiter) -> Result<()> {
        match step {
            LoadTask::SendDump => return self.send_dump(stream),
            LoadTask::Continue => return self.take_turn(stream, waiter),
            LoadTask::Begin(request) => {
                self.open = None;
                let table = stream.point().schema.key(&request.table).into_owned();
                stream.loads().active = Some(TableLoad::new(request, table));
                stream.mark()?;
                return self.take_turn(stream, waiter);
            }
            LoadTask::Cancel => self.end(stream, Outcome::Cancelled),
            LoadTask::SkipInitial(request) => {
                let table = stream.point().schema.key(&request.table).into_owned();
                if stream
                    .loads()
                    .active
                    .as_ref()
                    .is_some_and(|load| load.request.id == RequestId::Initial && load.table == table)
                {
                    self.end(stream, Outcome::Cancelled);
                }
                stream.change_schema(|history| history.set_complete(&table, true));
                stream.loads().ended.push(EndedLoad {
                    request,
                    rows: 0,
                    outcome: Outcome::Cancelled,
                    is_withdrawn: false,
                });
            }
            LoadTask::Withdraw(ids) => {
                let ended = &mut stream.loads().ended;
                for load in ended.iter_mut().filter(|load| ids.contains(&load.request.id)) {
                    load.is_withdrawn = true;
                }
                let surplus = ended.len().saturating_sub(MOST_ENDED);
                ended.extract_if(..surplus, |load| load.is_withdrawn).for_each(drop);
            }
        }
        stream.mark()
    }

    fn send_dump(&mut self, stream: &mut Interleaver) -> Result<()> {
        let Some(path) = &self.settings.dump else {
            return Err(Error::usage("the load of a dump is unfinished").with_remedy(KEEP_SNAPSHOT_FILE));
        };
        let name_case = stream.point().schema.name_case();
        let dump = self.dump.take().map_or_else(|| DumpFile::survey(path, &self.options, name_case), Ok)?;
        send_dump(self.dump.insert(dump), stream, &mut self.pace, &self.metrics)
    }

    /// Works on the active load for a while. Ranges that turn out stale are read again.
    fn take_turn(&mut self, stream: &mut Interleaver, waiter: &mut Waiter) -> Result<()> {
        let deadline = self.options.clock.now() + TURN;
        let chunks_before = stream.loads().chunks;
        let id = active(stream).request.id;
        let outcome = loop {
            let setback = match self.attempt(stream, waiter, deadline) {
                Ok(Some(outcome)) => break outcome,
                Ok(None) => return Ok(()),
                Err(setback) => setback,
            };
            self.open = None;
            self.close_source();
            match setback {
                Setback::Stale(_) if self.inbox.lacks(id) => break Outcome::Cancelled,
                Setback::Stale(reason) if self.options.clock.now() < deadline => log::debug!("{reason}"),
                Setback::Stale(_) if stream.loads().chunks > chunks_before => return Ok(()),
                Setback::Refused(error) if id != RequestId::Initial => {
                    break Outcome::Failed(self.failure.insert(error).to_string());
                }
                setback => return Err(setback.into_error()),
            }
            self.options.sleep(PAUSE_BEFORE_READING_AGAIN);
        };
        self.end(stream, outcome);
        stream.mark()
    }

    /// `None` if the load has not ended.
    fn attempt(
        &mut self,
        stream: &mut Interleaver,
        waiter: &mut Waiter,
        deadline: Instant,
    ) -> Attempt<Option<Outcome>> {
        let load = active(stream).clone();
        let id = load.request.id;
        match require_published(&load.table, &stream.point().schema, &self.options) {
            // It was renamed, or the filters have changed.
            Err(_) if id == RequestId::Initial => return Ok(Some(Outcome::Cancelled)),
            checked => checked.map_err(Setback::Refused)?,
        }
        let mut turn = Turn {
            stream,
            source: self.source.as_deref_mut().ok_or_else(|| Setback::Refused(lack_of_server()))?,
            settings: &self.settings,
            pace: &mut self.pace,
            waiter,
            metrics: &self.metrics,
            spool: &self.spool,
            deadline,
            is_cancelled: &|| self.inbox.lacks(id),
        };
        self.open.take_if(|open| open.revision != load.revision);
        if self.open.is_none() {
            self.open = open_table(&mut turn, &load)?;
        }
        match &mut self.open {
            // The stream does not publish a sequence's row either.
            Some(open) if open.table.definition.sequence => Ok(Some(Outcome::Done)),
            Some(open) => Ok((turn.run(open)? == TurnEnd::Loaded).then_some(Outcome::Done)),
            None if load.was_dropped || id == RequestId::Initial => Ok(Some(Outcome::TableDropped)),
            None => Err(Setback::Refused(Preflight::no_such_table(&load.table))),
        }
    }

    fn end(&mut self, stream: &mut Interleaver, outcome: Outcome) {
        self.open = None;
        let Some(TableLoad { request, table, rows, has_sent_marker, .. }) = stream.loads().active.take() else {
            return;
        };
        match &outcome {
            Outcome::Done => log::info!(table:%, rows; "loaded {table}: rows={rows}"),
            Outcome::Cancelled => log::warn!("the load of {table} is cancelled after {rows} rows"),
            Outcome::TableDropped => log::info!("{table} is gone, so its load ends"),
            Outcome::Failed(reason) => {
                log::warn!("the load {} is given up: {reason}", request.id);
                self.metrics.lock().failed_loads += 1;
            }
        }
        if request.condition.is_none() {
            let is_done = outcome == Outcome::Done;
            if is_done || (has_sent_marker || rows > 0) && outcome != Outcome::Cancelled {
                stream.change_schema(|history| history.set_complete(&table, is_done));
            }
        }
        if request.id != RequestId::Initial {
            stream.loads().ended.push(EndedLoad { request, rows, outcome, is_withdrawn: false });
        }
    }
}

fn active<'a>(stream: &'a mut Interleaver) -> &'a TableLoad {
    stream.loads().active.as_ref().expect("a load is active")
}

/// `None` if there is no such table, and the log does not say that it has another name now.
fn open_table(turn: &mut Turn, load: &TableLoad) -> Attempt<Option<OpenTable>> {
    let request = &load.request;
    let is_sync = matches!(request.id, RequestId::Bootstrap(_)) && turn.settings.bootstrapper == Bootstrapper::Sync;
    let holds_stream = is_sync || request.in_one_piece;
    let (described, log_end) =
        turn.source.describe(&load.table, request, holds_stream, turn.stream.point().server_id)?;
    // The description may be from after DDL that the stream has not met.
    turn.require_same_series(&log_end)?;
    turn.reach(&log_end, load.revision, |_| {})?;
    let Some(table) = described else { return Ok(None) };
    if load.key.is_empty() {
        let cost = table.cost().map(|cost| format!("; {cost}")).unwrap_or_default();
        log::info!(table:% = table.name, estimated_rows = table.estimated_rows; "loading {}, with about {} rows{cost}", table.name, table.estimated_rows);
    }
    let most_rows = turn.settings.most_range_rows.min(turn.pace.burst());
    Ok(Some(OpenTable {
        revision: load.revision,
        ranges: Ranges::new(most_rows, turn.settings.range_bytes()),
        reporter: Reporter::new(turn.metrics, table.name.to_string(), load.rows),
        table,
    }))
}
