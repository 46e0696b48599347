//! One scan: keeps the schema up with the log, holds back what is not committed, and fills chunks.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, EmitScanItem, ScanItem, Skipped, TransactionSlice};
use super::lineage_tracer::LineageTracer;
use super::load_tracker;
use super::sizer::ChunkSizer;
use super::splitter::Splitter;
use super::start_check::check_start;
use super::xa::PreparedTransactions;
use crate::base::error::{Error, ErrorKind, Result};
use crate::binlog::gtid::Gtid;
use crate::binlog::position::{Bound, Coordinates, Side, StartSide};
use crate::change::Transaction;
use crate::input::options::ReadOptions;
use crate::input::reader::transaction_events::{each_ddl, mapped_tables};
use crate::input::reader::{Boundary, Encounter, LogReader, Outcome, ScannedTransaction};
use crate::input::resolver::SchemaResolver;
use crate::input::source::{Listing, SegmentRange, Source};
use crate::schema::{Mark, Record, Schema, SchemaHistory};
use crate::state::{Progress, ResumePoint};

/// What to scan.
pub struct ScanRequest<'a> {
    pub listing: &'a Listing,
    pub from: ResumePoint,
    /// The file of the listing to start with, if `from` has no position.
    pub first_index: usize,
    pub until: Option<&'a Bound>,
    /// The scan ends before the first transaction that it would publish.
    pub stops_at_start: bool,
    pub sizer: &'a ChunkSizer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScanEnd {
    /// The next transaction lies past the request's end, or is the first to publish and must wait.
    AtBound,
    EndOfLog,
}

/// All that was committed before a failure is emitted before the failure is returned.
pub fn scan(
    source: &mut dyn Source,
    resolver: &mut SchemaResolver,
    options: &ReadOptions,
    request: ScanRequest,
    emit: EmitScanItem,
) -> Result<ScanEnd> {
    let ResumePoint { mut progress, schema, prepared, last_xa_commit, .. } = request.from;
    let bookmark = std::mem::take(&mut progress.bookmark);
    let is_first_start = bookmark.position.is_none();
    if is_first_start {
        request.listing.require_start(progress.start.as_ref())?;
    }
    let reader = LogReader::new(source, request.listing, &options.reader, bookmark)
        .starting_with(request.first_index)
        .having_sent(progress.sent_in_cluster)
        .leaping(options.leaps(progress.start.as_ref(), request.until))
        .reporting_new_maps(resolver.has_server())
        .helped_by(request.sizer.threads.clone(), !options.policy.masks.is_empty());
    let mut scanner = Scanner {
        reader,
        resolver,
        options,
        sizer: request.sizer,
        until: request.until,
        stops_at_start: request.stops_at_start || progress.loads.dump.is_some(),
        emit,
        progress,
        history: SchemaHistory::new(Schema::clone(&schema)),
        tracer: LineageTracer::new(schema.clone()),
        prepared: PreparedTransactions(prepared),
        last_xa_commit,
        open_chunk: None,
        bytes_since_flush: 0,
        chunk_bytes: request.sizer.chunk_bytes(),
        is_new_history: false,
        follows_ddl: false,
        phase: if is_first_start { Phase::BeforeFirstFile } else { Phase::BetweenTransactions },
    };
    let outcome = scanner.run();
    let was_stopped = outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped);
    if scanner.phase == Phase::BetweenTransactions && !was_stopped {
        scanner.flush()?;
    }
    outcome
}

/// Only between transactions is the reader's position a point to resume from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// The start has not been checked. While no position is saved, a corrected start takes effect.
    BeforeFirstFile,
    BetweenTransactions,
    /// Some of a transaction has been emitted, or applied to the schema.
    InsideTransaction,
}

struct Scanner<'a> {
    reader: LogReader<'a>,
    resolver: &'a mut SchemaResolver,
    options: &'a ReadOptions,
    sizer: &'a ChunkSizer,
    until: Option<&'a Bound>,
    stops_at_start: bool,
    emit: EmitScanItem<'a>,
    /// Without its bookmark, which the reader keeps.
    progress: Progress,
    history: SchemaHistory,
    tracer: LineageTracer,
    prepared: PreparedTransactions,
    last_xa_commit: Option<Coordinates>,
    open_chunk: Option<Chunk>,
    bytes_since_flush: u64,
    /// How many of those make the next flush due.
    chunk_bytes: u64,
    /// These two are for the next item to report.
    is_new_history: bool,
    follows_ddl: bool,
    phase: Phase,
}

impl Scanner<'_> {
    fn run(&mut self) -> Result<ScanEnd> {
        let mut scanned = ScannedTransaction::default();
        loop {
            match self.reader.next(&mut scanned)? {
                Encounter::End => {
                    self.resolver.recall(&mut self.history, self.reader.bookmark())?;
                    return self.take_first_answer().map(|()| ScanEnd::EndOfLog);
                }
                Encounter::Boundary(boundary) => self.cross(&boundary)?,
                Encounter::Transaction => {
                    self.resolver.recall(&mut self.history, self.reader.bookmark())?;
                    let side = self.until.map_or(Side::Within, |until| until.as_end(self.reader.extent(&scanned)));
                    // A position that is saved must not pass a change that a later run owes.
                    if side == Side::Past || side == Side::Outside && self.options.policy.requires_certainty {
                        return Ok(ScanEnd::AtBound);
                    }
                    if self.stops_at_start && self.has_started(&scanned) {
                        return self.take_first_answer().map(|()| ScanEnd::AtBound);
                    }
                    self.take_transaction(&scanned, side)?;
                }
            }
            if self.options.stop.is_requested() {
                return Err(Error::stopped());
            }
        }
    }

    fn cross(&mut self, boundary: &Boundary) -> Result<()> {
        if self.phase == Phase::BeforeFirstFile
            && let (Some(start), Some(oldest)) = (&self.progress.start, &boundary.opened)
        {
            check_start(start, oldest, self.options.reader.requires_start)?;
        }
        self.phase = Phase::BetweenTransactions;
        if boundary.follows_gap {
            self.history.record(Record::Forget);
            self.progress.resolver.server_asked = false;
        } else if boundary.server_restarted && self.history.schema().has_temporaries() {
            self.history.record(Record::DropTemporaries);
        }
        if let Some(load) = &mut self.progress.loads.active {
            if boundary.follows_gap {
                load.start_over();
            } else if boundary.is_new_history {
                load.revision += 1;
            }
        }
        if boundary.follows_gap || boundary.is_new_history {
            self.last_xa_commit = None;
            self.resolver.forget();
        }
        if let Some(sent) = &boundary.sent_here {
            self.progress.sent_elsewhere = sent.clone();
        }
        if boundary.is_new_history {
            self.is_new_history = true;
            self.progress.rewound_from = None;
            // An offset means nothing in another history.
            if let Some(start) = self.progress.start.take_if(|start| matches!(start, Bound::Offset(..))) {
                log::info!("the start {start} is of another history, so all changes from here on are taken");
                self.reader.note_start_reached();
            }
        }
        self.resolve_schema()?;
        self.flush()
    }

    fn resolve_schema(&mut self) -> Result<()> {
        self.resolver.resolve(&mut self.history, &mut self.progress.resolver, self.reader.bookmark())
    }

    fn take_first_answer(&mut self) -> Result<()> {
        self.resolver.take_first_answer(&mut self.history, &mut self.progress.resolver, self.reader.bookmark())
    }

    #[inline]
    fn take_transaction(&mut self, scanned: &ScannedTransaction, side_of_end: Side) -> Result<()> {
        if self.resolver.needs_first_answer(scanned, || self.reader.ranges(scanned), self.history.schema())? {
            self.take_first_answer()?;
        }
        let gtid = scanned.transaction.gtid.as_ref();
        let is_repeat = self.reader.was_read_elsewhere(scanned)?;
        let was_sent = gtid.is_some_and(|gtid| self.progress.sent_elsewhere.includes(gtid));
        let awaits_offset = matches!(self.progress.start, Some(Bound::Offset(..)));
        let is_published = self.has_started(scanned) && side_of_end == Side::Within && !was_sent;
        // An offset is lost in another history, so the place that it stands for needs a resume point of its own.
        if awaits_offset && self.progress.start.is_none() {
            self.flush()?;
        }
        let bytes = scanned.bytes();
        let stays_whole = scanned.earlier.is_empty() && !scanned.has_ddl && self.sizer.keeps_whole(bytes);
        if let Some(gtid) = gtid.filter(|gtid| is_published && self.options.skipped.contains(gtid)) {
            self.tracer.pass_over(scanned);
            self.skip(gtid, scanned)?;
        } else if is_repeat {
            self.tracer.pass_over(scanned);
        } else {
            self.prepare_schema_for(scanned, is_published)?;
            // The state remembers a schema for the place of the resume point that brings it.
            if self.history.has_uncollected() {
                self.flush()?;
            }
            match &scanned.outcome {
                Outcome::Committed if is_published && stays_whole => self.add_to_chunk(scanned)?,
                Outcome::Committed => {
                    self.split(&self.reader.ranges(scanned), &scanned.undone, scanned, is_published)?
                }
                Outcome::Prepared(xid) => self.prepared.add(xid, scanned, self.reader.ranges(scanned))?,
                Outcome::XaCommit(xid) => self.commit_prepared(xid, scanned, is_published)?,
                Outcome::XaRollback(xid) => self.prepared.remove(xid),
                Outcome::Void => {}
            }
        }
        self.reader.pass(scanned);
        self.phase = Phase::BetweenTransactions;
        // MySQL's sets cost more to compare, and their order means nothing, so for those once in each flush is enough.
        if let Some(Gtid::MariaDb(_)) = gtid {
            self.drop_reached_gtids();
        }
        if scanned.has_ddl {
            self.follows_ddl = true;
            self.resolve_schema()?;
        }
        self.bytes_since_flush += bytes;
        if self.bytes_since_flush >= self.chunk_bytes || !stays_whole {
            self.flush()?;
        }
        Ok(())
    }

    #[inline]
    fn has_started(&mut self, scanned: &ScannedTransaction) -> bool {
        let Some(start) = &self.progress.start else { return true };
        let side = start.as_start(self.reader.extent(scanned));
        if side == StartSide::AfterForGood {
            self.progress.start = None;
            self.reader.note_start_reached();
        }
        side != StartSide::Before
    }

    /// Gets the definitions of the transaction's tables, and the masks of the columns that it copies values to.
    #[inline]
    fn prepare_schema_for(&mut self, scanned: &ScannedTransaction, is_published: bool) -> Result<()> {
        if is_published && !scanned.new_maps.is_empty() && !scanned.has_ddl {
            self.resolver.ask_about_maps(&scanned.new_maps, &mut self.history, self.reader.bookmark())?;
        }
        let masks = &self.options.policy.masks;
        if !masks.is_empty() && !self.tracer.knows_as_plain(scanned, self.history.schema()) {
            self.tracer.trace(&self.reader.ranges(scanned), scanned, masks, &mut self.history)?;
        }
        Ok(())
    }

    #[inline]
    fn drop_reached_gtids(&mut self) {
        self.reader.drop_reached_gtids();
        let bookmark = self.reader.bookmark();
        if bookmark.read_elsewhere.is_empty() && !self.progress.sent_elsewhere.is_empty() {
            self.progress.sent_elsewhere.drop_reached(&bookmark.gtids);
        }
    }

    #[inline]
    fn add_to_chunk(&mut self, scanned: &ScannedTransaction) -> Result<()> {
        let can_join = |chunk: &Chunk| {
            Arc::ptr_eq(&chunk.segment, self.reader.segment()) && Arc::ptr_eq(&chunk.schema, self.history.schema())
        };
        if !self.open_chunk.as_ref().is_none_or(can_join) {
            self.flush()?;
        }
        let chunk = self.open_chunk.get_or_insert_with(|| Chunk {
            segment: self.reader.segment().clone(),
            schema: self.history.schema().clone(),
            transactions: Vec::with_capacity((self.chunk_bytes / scanned.bytes().max(1)).min(1024) as usize),
            part: None,
        });
        chunk.transactions.push(TransactionSlice {
            range: scanned.range.clone(),
            unpacked: scanned.unpacked.clone(),
            first_event: 0,
            has_plain_texts: scanned.is_like_earlier,
            transaction: scanned.transaction.clone(),
            undone: scanned.undone.clone(),
        });
        Ok(())
    }

    /// Emits the events in parts. If they are not published, only their DDL is applied.
    fn split(
        &mut self,
        ranges: &[SegmentRange],
        undone: &[Range<u32>],
        scanned: &ScannedTransaction,
        is_published: bool,
    ) -> Result<()> {
        let mut completions = Vec::new();
        if is_published {
            completions = self.ask_about_new_table(ranges, &scanned.transaction)?;
            self.flush()?;
        }
        self.phase = Phase::InsideTransaction;
        let mut trigger = None;
        if scanned.has_ddl {
            each_ddl(ranges, &scanned.transaction, |ddl, context| {
                trigger.clone_from(&ddl.trigger);
                self.resolver.note_ddl(&ddl.action);
                let filter = is_published.then_some(&self.options.policy.filter);
                load_tracker::track_completeness(&ddl.action, context, filter, &mut self.history);
                if let Some(load) = &mut self.progress.loads.active {
                    load_tracker::track_active_load(&ddl.action, load, &self.history);
                }
                if !is_published {
                    self.history.apply(&ddl.action, context);
                }
            })?;
        }
        if trigger.is_some() {
            (self.emit)(ScanItem { trigger, ..ScanItem::default() })?;
        }
        if !is_published {
            return Ok(());
        }
        let mut emit = |chunk| {
            if self.options.stop.is_requested() {
                return Err(Error::stopped());
            }
            let follows_ddl = std::mem::take(&mut self.follows_ddl);
            (self.emit)(ScanItem { chunk: Some(chunk), follows_ddl, ..ScanItem::default() })
        };
        Splitter::new(scanned, undone, completions, self.sizer, &mut self.history, &mut emit).run(ranges)
    }

    #[cold]
    fn skip(&mut self, gtid: &Gtid, scanned: &ScannedTransaction) -> Result<()> {
        let tables = match &scanned.outcome {
            Outcome::Committed if !scanned.has_statements => Some(mapped_tables(&self.reader.ranges(scanned))?),
            Outcome::Prepared(_) => {
                return Err(Error::usage(format!(
                    "{gtid} only prepares an XA transaction; skip the one that commits it"
                )));
            }
            _ => None,
        };
        (self.emit)(ScanItem { skipped: Some(Skipped { gtid: gtid.clone(), tables }), ..ScanItem::default() })
    }

    fn ask_about_new_table(&mut self, ranges: &[SegmentRange], transaction: &Transaction) -> Result<Vec<Record>> {
        if !transaction.creates_from_query || !self.resolver.has_server() {
            return Ok(Vec::new());
        }
        let mut afterwards = SchemaHistory::new(Schema::clone(self.history.schema()));
        let mut effects = Vec::new();
        each_ddl(ranges, transaction, |ddl, context| effects = afterwards.apply(&ddl.action, context))?;
        let Some(made) = effects.first() else { return Ok(Vec::new()) };
        self.resolver.ask_about_new_table(made, transaction.end, self.history.schema(), self.reader.bookmark())
    }

    fn commit_prepared(&mut self, xid: &str, scanned: &ScannedTransaction, is_published: bool) -> Result<()> {
        self.last_xa_commit = Some(scanned.transaction.end);
        if let Some(prepared) = self.prepared.find(xid) {
            self.split(&prepared.ranges, &prepared.undone, scanned, is_published)?;
            self.prepared.remove(xid);
        } else if is_published {
            let segment = self.reader.segment();
            let offset = scanned.start.offset;
            let problem = format!(
                "{} commits the XA transaction {xid} at offset {offset}, but its XA PREPARE, with its rows, is in no \
                 file that was read",
                segment.name
            );
            self.options.reader.check_gap(&format!("xa@{}:{offset}", segment.log), &problem)?;
        }
        Ok(())
    }

    /// Emits the open chunk, with a resume point at the present position.
    fn flush(&mut self) -> Result<()> {
        self.drop_reached_gtids();
        self.progress.sent_in_cluster.take_if(|_| self.progress.sent_elsewhere.is_empty());
        let here = self.reader.bookmark().position.as_ref().map(|position| Mark::of(position).coordinates());
        self.progress.rewound_from.take_if(|mark| Some(mark.coordinates()) <= here);
        let resume_point = ResumePoint {
            progress: Progress { bookmark: self.reader.bookmark().clone(), ..self.progress.clone() },
            schema: self.history.schema().clone(),
            records: self.history.collect(),
            prepared: self.prepared.0.clone(),
            is_new_history: self.is_new_history,
            server_id: self.reader.server_id(),
            file_flavour: self.reader.flavour(),
            last_xa_commit: self.last_xa_commit,
        };
        let item = ScanItem {
            chunk: self.open_chunk.take(),
            loaded: None,
            skipped: None,
            trigger: None,
            resume_point: Some(resume_point),
            follows_ddl: self.follows_ddl,
        };
        self.is_new_history = false;
        self.follows_ddl = false;
        self.bytes_since_flush = 0;
        self.chunk_bytes = self.sizer.chunk_bytes();
        (self.emit)(item)
    }
}
