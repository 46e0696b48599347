//! The sequential step: keeps the schema up with the log, holds back what is not committed, and cuts chunks.

use std::sync::Arc;

use super::chunk::{Chunk, Sizing, TransactionSlice};
use super::copies;
use super::splitter::{self, Splitter};
use crate::binlog::gtid::Gtid;
use crate::change::Transaction;
use crate::error::{Error, ErrorKind, Remedy, Result};
use crate::position::Bound;
use crate::position::GtidSet;
use crate::reader::{FileStart, LogReader, Outcome, ScannedTransaction, Step};
use crate::resolver::SchemaResolver;
use crate::scan::ReadOptions;
use crate::schema::{Record, Schema, SchemaHistory};
use crate::source::{Listing, SegmentRange, Source};
use crate::state::{Prepared, Progress, ResumePoint};

/// Work, or a point to resume from once all work before it is confirmed, or one followed by the other.
pub struct Item {
    pub chunk: Option<Chunk>,
    pub mark: Option<ResumePoint>,
    /// There was DDL in the log just before this item, published or not.
    pub follows_ddl: bool,
}

pub struct Scanner<'a> {
    walker: LogReader<'a>,
    listing: &'a Listing,
    reading: &'a ReadOptions,
    sizing: &'a Sizing,
    names: &'a mut SchemaResolver,
    emit: &'a mut dyn FnMut(Item) -> Result<()>,
    /// Its bookmark is the reader's to keep.
    progress: Progress,
    history: SchemaHistory,
    prepared: Vec<Arc<Prepared>>,
    filling: Option<Chunk>,
    /// The bytes of the groups passed since the last mark.
    unmarked_bytes: u64,
    chunk_bytes: u64,
    rebased: bool,
    follows_ddl: bool,
    /// A group is half handed on, so the position is no point to resume from.
    is_inside_group: bool,
}

impl<'a> Scanner<'a> {
    pub fn new(
        source: &'a mut dyn Source,
        listing: &'a Listing,
        reading: &'a ReadOptions,
        sizing: &'a Sizing,
        names: &'a mut SchemaResolver,
        mark: ResumePoint,
        emit: &'a mut dyn FnMut(Item) -> Result<()>,
    ) -> Self {
        let ResumePoint { mut progress, schema, prepared, .. } = mark;
        let mut walker = LogReader::new(source, listing, &reading.rules, std::mem::take(&mut progress.bookmark));
        walker.seen_maps = reading.schema.server.is_some().then(Default::default);
        let history = SchemaHistory::new(Schema::clone(&schema));
        let chunk_bytes = sizing.chunk_bytes();
        Self {
            walker,
            listing,
            reading,
            sizing,
            names,
            emit,
            progress,
            history,
            prepared,
            filling: None,
            unmarked_bytes: 0,
            chunk_bytes,
            rebased: false,
            follows_ddl: false,
            is_inside_group: false,
        }
    }

    /// Starts at this file when there is no position yet.
    pub fn starting_with(mut self, index: usize) -> Self {
        self.walker.first_index = index;
        self
    }

    /// All that was committed before a failure is handed on before the failure is returned.
    pub fn run(mut self, until: Option<&Bound>) -> Result<()> {
        let start = self.progress.start.as_ref().filter(|_| self.walker.bookmark.position.is_none());
        let outcome = self.listing.require_start(start).and_then(|()| self.scan(until));
        if self.is_inside_group || outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped) {
            return outcome;
        }
        self.flush().and(outcome)
    }

    fn scan(&mut self, until: Option<&Bound>) -> Result<()> {
        let mut group = ScannedTransaction::default();
        let mut is_first_file = self.walker.bookmark.position.is_none();
        loop {
            match self.walker.next(&mut group)? {
                Step::End => return Ok(()),
                Step::Moved if group.is_open => {}
                Step::Moved => {
                    if std::mem::take(&mut is_first_file)
                        && let Some(oldest) = self.walker.notes.opened.take()
                    {
                        // With no position saved, a corrected setting takes effect.
                        self.check_start(&oldest).inspect_err(|_| self.walker.bookmark.position = None)?;
                    }
                    self.take_notes();
                    self.names.consult(&mut self.history, &mut self.progress, &self.walker.bookmark)?;
                    self.flush()?;
                }
                Step::Transaction if until.is_some_and(|until| is_past(until, &group, &self.walker.bookmark.gtids)) => {
                    return Ok(());
                }
                Step::Transaction => self.handle(&group, until)?,
            }
            if self.reading.stop.is_requested() {
                return Err(Error::stopped());
            }
        }
    }

    /// Tells of a start whose logs are gone.
    fn check_start(&self, oldest: &FileStart) -> Result<()> {
        let Some(start) = &self.progress.start else { return Ok(()) };
        let before = oldest.gtids_before.clone().unwrap_or_default();
        let refusal = |problem: String| Err(Error::usage(problem).with_remedy(Remedy::CheckStart));
        match start {
            Bound::Gtids(gtids) => {
                if let Some(gone) = gtids.missing(&before).find(|gone| gtids.has_stream_of(gone)) {
                    return refusal(format!("reading cannot start after {start}: the oldest file begins after {gone}"));
                }
                if let Some(gone) = gtids.first_missing(&before) {
                    log::warn!(
                        "the start {start} does not name the stream of {gone}, whose changes before {} are gone",
                        oldest.log
                    );
                }
            }
            Bound::Time(time) if *time < i64::from(oldest.time) && (oldest.log.number > 1 || !before.is_empty()) => {
                let began = Bound::Time(oldest.time.into());
                let problem = format!(
                    "the oldest log at hand, {}, begins at {began}, so earlier changes from {start} on are gone",
                    oldest.log
                );
                if self.reading.rules.requires_start {
                    return refusal(problem);
                }
                log::warn!("{problem}");
            }
            Bound::Time(_) | Bound::Offset(..) => {}
        }
        Ok(())
    }

    fn take_notes(&mut self) {
        let notes = std::mem::take(&mut self.walker.notes);
        if notes.lost {
            self.history.record(Record::Forget);
            self.progress.server_asked = false;
        } else if notes.server_restarted && self.history.schema().has_temporaries() {
            self.history.record(Record::DropTemporaries);
        }
        if notes.lost || notes.rebased {
            self.names.forget();
        }
        if notes.rebased {
            self.rebased = true;
            self.progress.start.take_if(|start| matches!(start, Bound::Offset(..)));
        }
    }

    #[inline]
    fn handle(&mut self, group: &ScannedTransaction, until: Option<&Bound>) -> Result<()> {
        let gtid = group.commit.gtid.as_ref();
        let is_known = gtid.map_or(Ok(false), |gtid| self.was_read_elsewhere(gtid))?;
        let is_beyond = match (until, gtid) {
            (Some(Bound::Gtids(last)), Some(gtid)) => last.has_stream_of(gtid) && !last.covers(gtid),
            _ => false,
        };
        let was_sent = gtid.is_some_and(|gtid| self.progress.sent_elsewhere.includes(gtid));
        let publishes = self.has_started(group, gtid) && !is_beyond && !was_sent;
        if !group.new_maps.is_empty() && !group.has_ddl && publishes && !is_known {
            self.names.ask_about_maps(&group.new_maps, &mut self.history, &self.walker.bookmark)?;
        }
        let masks = &self.reading.policy.masks;
        if !masks.is_empty() && !is_known {
            copies::trace(&self.walker.spans(group), &group.commit, masks, &mut self.history)?;
        }
        let bytes = group.range.end - group.range.start;
        let is_simple = group.earlier.is_empty() && !group.has_ddl && self.sizing.keeps_whole(bytes);
        match &group.outcome {
            _ if is_known => {}
            Outcome::Committed if publishes && is_simple => self.add_whole(group)?,
            Outcome::Committed => self.cut(&self.walker.spans(group), group, &group.undone, publishes)?,
            Outcome::Prepared(xid) => self.prepare(xid, group)?,
            Outcome::XaCommit(xid) => self.commit_prepared(xid, group, publishes)?,
            Outcome::XaRollback(xid) => self.prepared.retain(|prepared| prepared.xid != *xid),
            Outcome::Void => {}
        }
        self.walker.pass(group);
        self.is_inside_group = false;
        // MySQL's sets cost more to compare, and the order of its GTIDs means nothing, so once for each mark is enough.
        if let Some(Gtid::MariaDb(_)) = gtid {
            self.drop_reached_gtids();
        }
        if group.has_ddl {
            self.follows_ddl = true;
            self.walker.seen_maps.iter_mut().for_each(|seen| seen.clear());
            self.names.consult(&mut self.history, &mut self.progress, &self.walker.bookmark)?;
        }
        self.unmarked_bytes += bytes;
        if self.unmarked_bytes >= self.chunk_bytes || !is_simple { self.flush() } else { Ok(()) }
    }

    /// Forgets what was read from a former server once this one's log has passed it.
    #[inline]
    fn drop_reached_gtids(&mut self) {
        let bookmark = &mut self.walker.bookmark;
        if !bookmark.read_elsewhere.is_empty() {
            bookmark.read_elsewhere.drop_reached(&bookmark.gtids);
        }
        if bookmark.read_elsewhere.is_empty() && !self.progress.sent_elsewhere.is_empty() {
            self.progress.sent_elsewhere.drop_reached(&bookmark.gtids);
        }
    }

    /// After a failover, a MariaDB's log must go on exactly from what was read. A MySQL was checked when it was opened.
    #[inline]
    fn was_read_elsewhere(&mut self, gtid: &Gtid) -> Result<bool> {
        let read = &mut self.walker.bookmark.read_elsewhere;
        if !read.has_stream_of(gtid) {
            return Ok(false);
        }
        let (Gtid::MariaDb(next), false) = (gtid, read.includes(gtid)) else { return Ok(read.includes(gtid)) };
        if !read.is_followed_by(gtid) {
            let problem = if read.covers(gtid) {
                "so it lacks changes that were published from the former server"
            } else {
                "so some are missing; it may lack log_slave_updates"
            };
            let what = format!("reading had come to {read}, but this server's log goes on with {gtid}, {problem}");
            self.reading.rules.gap(&format!("before@{gtid}"), &what)?;
        }
        read.drop_domain(next.domain);
        Ok(false)
    }

    #[inline]
    fn has_started(&mut self, group: &ScannedTransaction, gtid: Option<&Gtid>) -> bool {
        let (has_started, for_good) = match &self.progress.start {
            None => return true,
            Some(Bound::Offset(log, offset)) => {
                ((group.commit.file, group.commit.offset) > (log.number, *offset), true)
            }
            Some(Bound::Time(time)) => (i64::from(group.commit.timestamp) >= *time, true),
            Some(Bound::Gtids(start)) => (
                !gtid.is_some_and(|gtid| start.covers(gtid)),
                self.walker.bookmark.gtids.first_missing(start).is_none(),
            ),
        };
        if has_started && for_good {
            self.progress.start = None;
        }
        has_started
    }

    #[inline]
    fn add_whole(&mut self, group: &ScannedTransaction) -> Result<()> {
        let (segment, schema) = (self.walker.segment(), self.history.schema());
        if self
            .filling
            .as_ref()
            .is_some_and(|chunk| !Arc::ptr_eq(&chunk.segment, segment) || !Arc::ptr_eq(&chunk.schema, schema))
        {
            self.flush()?;
        }
        let new = || Chunk {
            segment: self.walker.segment().clone(),
            schema: self.history.schema().clone(),
            pieces: Vec::new(),
            part: None,
        };
        let piece = TransactionSlice {
            range: group.range.clone(),
            first_event: 0,
            commit: group.commit.clone(),
            undone: group.undone.clone(),
        };
        self.filling.get_or_insert_with(new).pieces.push(piece);
        Ok(())
    }

    fn cut(
        &mut self,
        spans: &[SegmentRange],
        group: &ScannedTransaction,
        undone: &[std::ops::Range<u32>],
        publishes: bool,
    ) -> Result<()> {
        let completions = if publishes { self.ask_about_new_table(spans, &group.commit)? } else { Vec::new() };
        if publishes {
            self.flush()?;
        }
        self.is_inside_group = true;
        if group.has_ddl {
            splitter::each_ddl(spans, &group.commit, |ddl, context| {
                self.names.note_ddl(&ddl.action);
                if !publishes {
                    self.history.apply(&ddl.action, context);
                }
            })?;
        }
        if !publishes {
            return Ok(());
        }

        let cutter = Splitter {
            completions,
            commit: &group.commit,
            undone,
            has_ddl: group.has_ddl,
            sizing: self.sizing,
            history: &mut self.history,
        };
        cutter.run(spans, |chunk| {
            if self.reading.stop.is_requested() {
                return Err(Error::stopped());
            }
            (self.emit)(Item { chunk: Some(chunk), mark: None, follows_ddl: std::mem::take(&mut self.follows_ddl) })
        })
    }

    fn ask_about_new_table(&mut self, spans: &[SegmentRange], transaction: &Transaction) -> Result<Vec<Record>> {
        if !transaction.creates_from_query || self.reading.schema.server.is_none() {
            return Ok(Vec::new());
        }
        let mut ahead = SchemaHistory::new(Schema::clone(self.history.schema()));
        let mut effects = Vec::new();
        splitter::each_ddl(spans, transaction, |ddl, context| effects = ahead.apply(&ddl.action, context))?;
        let Some(made) = effects.first() else { return Ok(Vec::new()) };
        let end = (transaction.file, transaction.offset);
        self.names.ask_about_new_table(made, end, self.history.schema(), &self.walker.bookmark)
    }

    fn prepare(&mut self, xid: &str, group: &ScannedTransaction) -> Result<()> {
        // No worker will see these events before the commit, and by then their file may be gone.
        let spans = self.walker.spans(group);
        splitter::verify(&spans)?;
        let spans = spans.into_iter().map(Prepared::hold).collect::<Result<_>>()?;
        let label = format!("{}-{}-{:08x}", group.commit.file, group.commit.offset, group.commit.stamp);
        self.prepared.retain(|prepared| prepared.xid != xid);
        self.prepared.push(Arc::new(Prepared { xid: xid.to_owned(), label, spans, undone: group.undone.clone() }));
        Ok(())
    }

    fn commit_prepared(&mut self, xid: &str, group: &ScannedTransaction, publishes: bool) -> Result<()> {
        match self.prepared.iter().find(|prepared| prepared.xid == xid).cloned() {
            Some(prepared) => self.cut(&prepared.spans, group, &prepared.undone, publishes)?,
            None if publishes => {
                let (segment, at) = (self.walker.segment(), group.start.1);
                let what = format!(
                    "{} commits the XA transaction {xid} at offset {at}, but its XA PREPARE, with its rows, is in no file that was read",
                    segment.place
                );
                self.reading.rules.gap(&format!("xa@{}:{at}", segment.log), &what)?;
            }
            None => {}
        }
        self.prepared.retain(|prepared| prepared.xid != xid);
        Ok(())
    }

    /// Hands on the chunk being filled, with a mark at the present position.
    fn flush(&mut self) -> Result<()> {
        self.drop_reached_gtids();
        let mark = self.walker.bookmark.position.is_some().then(|| ResumePoint {
            progress: Progress { bookmark: self.walker.bookmark.clone(), ..self.progress.clone() },
            schema: self.history.schema().clone(),
            records: self.history.collect(),
            prepared: self.prepared.clone(),
            rebased: std::mem::take(&mut self.rebased),
        });
        (self.unmarked_bytes, self.chunk_bytes) = (0, self.sizing.chunk_bytes());
        (self.emit)(Item { chunk: self.filling.take(), mark, follows_ddl: std::mem::take(&mut self.follows_ddl) })
    }
}

/// Whether the group lies past the end of a range. `reached` has the GTIDs before it.
pub fn is_past(end: &Bound, group: &ScannedTransaction, reached: &GtidSet) -> bool {
    match end {
        Bound::Offset(log, offset) => group.start >= (log.number, *offset),
        Bound::Time(time) => i64::from(group.commit.timestamp) > *time,
        Bound::Gtids(last) => reached.first_missing(last).is_none(),
    }
}
