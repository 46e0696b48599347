//! Reads a table's ranges, several at once, and sends each when the stream stands at its position.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::connection::{Attempt, LOAD_FROM_WRITER_OF_LOG, Setback};
use super::interleaver::Interleaver;
use super::pace::Pace;
use super::ranges::Ranges;
use super::reporter::Reporter;
use super::row_buffer::{BufferSettings, RowBuffer};
use super::settings::LoadSettings;
use super::table::Table;
use super::tables::{BegunRead, TableSource};
use super::touched_keys::KeyFinder;
use super::view::{Exception, View};
use crate::base::error::{Error, Result};
use crate::binlog::position::Bound;
use crate::change::{LoadMarker, LoadOrigin, MarkerKind, TablePlan};
use crate::input::source::server::LogEnd;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::retry::Waiter;
use crate::pipeline::scan::chunk::LoadedContent;
use crate::pipeline::scan::{Chunk, ScanEnd};
use crate::schema::Printer;
use crate::state::loads::TableLoad;

const TICK: Duration = Duration::from_millis(20);

/// What is kept of a table from one turn of its load to the next.
pub struct OpenTable {
    pub table: Table,
    /// That of the load when the table was described.
    pub revision: u64,
    pub ranges: Ranges,
    pub reporter: Reporter,
}

/// One stretch of work on the active load.
pub struct Turn<'a, 's> {
    pub stream: &'a mut Interleaver<'s>,
    pub source: &'a mut (dyn TableSource + 'static),
    pub settings: &'a LoadSettings,
    pub pace: &'a mut Pace,
    pub waiter: &'a mut Waiter,
    pub metrics: &'a SharedMetrics,
    pub spool: &'a Path,
    /// No range is begun after this, so that the poller gets to look at requests.
    pub deadline: Instant,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

#[derive(PartialEq, Eq)]
pub enum TurnEnd {
    Loaded,
    Unfinished,
}

/// A range that is being read, or waits for its turn.
struct Read {
    view: View,
    through: Option<Vec<String>>,
    result: Receiver<Attempt<RowBuffer>>,
}

/// The ranges under way, in the order of their keys and so of their positions.
struct Reads {
    queue: VecDeque<Read>,
    /// The key after which the next one starts; `None` once the last has been begun.
    next_after: Option<Vec<String>>,
}

impl Turn<'_, '_> {
    pub fn load(&mut self) -> &mut TableLoad {
        self.stream.loads().active.as_mut().expect("a load is active")
    }

    pub fn run(&mut self, open: &mut OpenTable) -> Attempt<TurnEnd> {
        self.require_open_stream()?;
        // A table without a key gets its marker together with its rows, as no change may lie between them.
        if let Some(key) = open.table.key.as_ref().map(|key| key.order()).filter(|key| *key != self.load().key) {
            self.send_marker(&open.table, MarkerKind::Begin)?;
            let load = self.load();
            load.key = key;
            load.sent_through.clear();
            load.rows = 0;
            self.stream.mark()?;
        }
        let is_abandoned = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let outcome = self.send_ranges(open, scope, &is_abandoned);
            // A range is soon read to its end, which spares the server an aborted connection.
            is_abandoned.store(open.table.key.is_none(), Ordering::Relaxed);
            outcome
        })
    }

    /// While the stream passes over changes, a loaded row could be older than what the consumer has or will miss.
    fn require_open_stream(&mut self) -> Attempt<()> {
        let progress = &self.stream.point().progress;
        if let Some(start) = progress.awaited_start() {
            return Err(Setback::Stale(format!("a load waits until the log has reached the start {start}")));
        }
        match progress.awaited_gtids() {
            Some(gtids) => Err(Setback::Stale(format!("a load waits until this server has caught up with {gtids}"))),
            None => Ok(()),
        }
    }

    fn send_ranges<'t>(
        &mut self,
        open: &mut OpenTable,
        scope: &'t Scope<'t, '_>,
        is_abandoned: &'t AtomicBool,
    ) -> Attempt<TurnEnd> {
        let mut reads = Reads { queue: VecDeque::new(), next_after: Some(self.load().sent_through.clone()) };
        let key_names = open.table.key.as_ref().map(|key| key.names()).unwrap_or_default();
        let mut finder = KeyFinder::new(self.stream.options, open.table.name.clone(), key_names);
        self.begin_read(&mut reads, open, scope, is_abandoned)?;
        loop {
            while self.may_begin_read(&reads) {
                self.begin_read(&mut reads, open, scope, is_abandoned)?;
            }
            let Some(position) = reads.queue.front().map(|read| read.view.position.clone()) else {
                return Ok(TurnEnd::Unfinished);
            };
            self.require_stream_before(&position)?;
            self.reach(&position, open.revision, |chunk| note_touched_keys(chunk, &mut finder, &mut reads.queue))?;
            let read = reads.queue.pop_front().expect("it was there just now");
            if let Some(flaw) = read.view.flaw(self.stream.point()) {
                return Err(Setback::Stale(format!("a range of {} is read again, as {flaw}", open.table.name)));
            }
            let rows = self.await_rows(&read)?;
            open.ranges.observe(rows.rows, rows.bytes);
            // The server reads on while these rows are sent.
            if self.may_begin_read(&reads) {
                self.begin_read(&mut reads, open, scope, is_abandoned)?;
            }
            self.send_rows(rows, &read.view, open)?;
            let Some(through) = read.through else {
                self.send_marker(&open.table, MarkerKind::End)?;
                return Ok(TurnEnd::Loaded);
            };
            self.load().sent_through = through;
            self.stream.mark()?;
        }
    }

    fn may_begin_read(&self, reads: &Reads) -> bool {
        let has_room = reads.queue.len() < self.settings.connections;
        reads.next_after.is_some()
            && has_room
            && self.stream.options.clock.now() < self.deadline
            && self.pace.pause().is_zero()
    }

    fn begin_read<'t>(
        &mut self,
        reads: &mut Reads,
        open: &mut OpenTable,
        scope: &'t Scope<'t, '_>,
        is_abandoned: &'t AtomicBool,
    ) -> Attempt<()> {
        let table = &open.table;
        let after = reads.next_after.take().unwrap_or_default();
        let BegunRead { range, view, read } =
            self.source.begin_read(table, &mut open.ranges, &after, self.stream.point())?;
        reads.next_after = range.through.clone();

        let mut rows = RowBuffer::new(BufferSettings {
            folder: self.spool.to_owned(),
            memory_bytes: self.settings.range_bytes() * 2,
            chunk_bytes: self.stream.sizer.chunk_bytes() as usize,
            columns: (0..table.definition.columns.len()).collect(),
        });
        let metrics = self.metrics.clone();
        let read_rows = move || {
            read(&mut |packet| {
                if rows.push(packet)? {
                    metrics.lock().note_progress();
                }
                if is_abandoned.load(Ordering::Relaxed) { Err(Error::stopped()) } else { Ok(()) }
            })?;
            Ok(rows)
        };
        let (sender, result) = mpsc::channel();
        // Nobody waits for the result once the turn has ended.
        scope.spawn(move || drop(sender.send(read_rows())));
        reads.queue.push_back(Read { view, through: range.through, result });
        Ok(())
    }

    /// The log can hold a transaction that the server has not committed yet, and so be ahead of a new snapshot.
    fn require_stream_before(&mut self, target: &LogEnd) -> Attempt<()> {
        self.require_same_series(target)?;
        let position = self.stream.position();
        if position.log.at(position.anchor.offset) >= target.log.at(target.offset) {
            let problem =
                format!("a load waits for the server to commit its log past {}:{}", target.log, target.offset);
            return Err(Setback::Stale(problem));
        }
        Ok(())
    }

    pub fn require_same_series(&self, target: &LogEnd) -> Result<()> {
        let log = &self.stream.position().log;
        if log.stem() == target.log.stem() {
            return Ok(());
        }
        let problem = format!("the server logs to {}, and the stream is in {log}", target.log);
        Err(Error::unavailable(problem).with_remedy(LOAD_FROM_WRITER_OF_LOG))
    }

    /// Publishes the log up to the target. Fails if the table has had DDL since it was described.
    pub fn reach(&mut self, target: &LogEnd, revision: u64, mut inspect: impl FnMut(&Chunk)) -> Attempt<()> {
        const QUIET_WAIT: Duration = Duration::from_secs(2);
        let bound = Bound::Offset(target.log.clone(), target.offset);
        let is_reached = |stream: &Interleaver| bound.is_reached_by(&stream.point().progress.bookmark);
        let started = self.stream.options.clock.now();
        while !is_reached(self.stream) {
            let end = self.stream.advance(&bound, &mut inspect)?;
            if self.load().revision != revision {
                return Err(Setback::Stale(format!("{} changed while it was being read", self.load().table)));
            }
            if end == ScanEnd::AtBound || is_reached(self.stream) {
                break;
            }
            if self.stream.options.clock.since(started) > QUIET_WAIT {
                let reason = format!("the log at hand has not reached {bound}, where a load's rows belong");
                self.waiter.keep_waiting(&reason, started)?;
            }
            self.pause((self.stream.options.clock.since(started) / 4).clamp(TICK, QUIET_WAIT))?;
        }
        self.waiter.succeeded();
        Ok(())
    }

    fn pause(&mut self, duration: Duration) -> Attempt<()> {
        let stop = &self.stream.options.stop;
        self.stream.options.sleep(duration);
        if stop.is_requested() {
            return Err(Error::stopped().into());
        }
        if (self.is_cancelled)() { Err(Setback::Stale("the load is cancelled".into())) } else { Ok(()) }
    }

    fn await_rows(&mut self, read: &Read) -> Attempt<RowBuffer> {
        loop {
            match read.result.recv_timeout(TICK) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => self.pause(Duration::ZERO)?,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::lasting("a load's reader ended without a result").into());
                }
            }
        }
    }

    fn send_rows(&mut self, mut buffer: RowBuffer, view: &View, open: &mut OpenTable) -> Attempt<()> {
        let table = &open.table;
        let plan = self.plan(table)?;
        let origin = self.origin();
        if table.key.is_none() {
            self.load().key.clear();
            self.load().rows = 0;
            self.send_marker(table, MarkerKind::Begin)?;
        }
        while let Some(mut rows) = buffer.pop()? {
            self.pace.charge(rows.count);
            self.load().rows += rows.count;
            if let (Exception::Touched(touched), Some(key)) = (&view.exception, &table.key) {
                let unreadable = |reason| Error::lasting(format!("a row of {} cannot be loaded: {reason}", table.name));
                rows = touched.remove_from(rows, &plan, &key.positions()).map_err(unreadable)?;
            }
            self.stream.send(&plan, &origin, LoadedContent::Rows(rows))?;
            open.reporter.report(self.load().rows, table.estimated_rows);
            if table.key.is_none() {
                self.pause(self.pace.pause())?;
            }
        }
        Ok(())
    }

    fn send_marker(&mut self, table: &Table, kind: MarkerKind) -> Result<()> {
        let marker = LoadMarker { kind, is_partial: table.condition.is_some() };
        let origin = self.origin();
        self.stream.send(&self.plan(table)?, &origin, LoadedContent::Marker(marker))?;
        self.load().has_sent_marker = true;
        Ok(())
    }

    fn plan(&self, table: &Table) -> Result<Arc<TablePlan>> {
        self.stream.plan(&table.name, &table.definition, Printer::Select)
    }

    fn origin(&mut self) -> LoadOrigin {
        let request = &self.load().request;
        LoadOrigin {
            comment: request.comment.clone(),
            is_partial: request.condition.is_some(),
            replaces: request.replaces.clone(),
            remakes_table: request.remakes_table,
        }
    }
}

/// Each read that is under way learns of the rows that the chunk changes.
fn note_touched_keys(chunk: &Chunk, finder: &mut KeyFinder, reads: &mut VecDeque<Read>) {
    let mut found = None;
    for read in reads {
        if let Exception::Touched(touched) = &mut read.view.exception {
            touched.merge(found.get_or_insert_with(|| finder.find(chunk)));
        }
    }
}
