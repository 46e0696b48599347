//! The sequential step: keeps the schema up with the log, holds back what is not committed, and cuts chunks.

use std::sync::Arc;

use super::chunk::{Chunk, Sizing, TransactionSlice};
use super::splitter::{self as cut, Splitter};
use crate::binlog::gtid::{Gtid, GtidSet, MariaDbGtid};
use crate::error::{Error, ErrorKind, Result};
use crate::reader::{LogReader, Outcome, ScannedTransaction, Step};
use crate::resolver::SchemaResolver;
use crate::scan::ReadOptions;
use crate::schema::{Record, Schema, SchemaHistory};
use crate::source::{Bound, Listing, SegmentRange, Source};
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
    /// Its position and GTIDs are the walker's to keep.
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
        let mut walker = LogReader::new(
            source,
            listing,
            &reading.rules,
            progress.position.take(),
            std::mem::take(&mut progress.gtids),
        );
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
        let start = self.progress.start.as_ref().filter(|_| self.walker.position.is_none());
        let outcome = self.listing.require_start(start).and_then(|()| self.scan(until));
        if self.is_inside_group || outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Stopped) {
            return outcome;
        }
        self.flush().and(outcome)
    }

    fn scan(&mut self, until: Option<&Bound>) -> Result<()> {
        let (mut group, mut knows_gtids) = (ScannedTransaction::default(), self.walker.position.is_some());
        loop {
            match self.walker.next(&mut group)? {
                Step::End => return Ok(()),
                Step::Moved if group.is_open => {}
                Step::Moved => {
                    if let Some(list) =
                        self.walker.notes.gtid_list.take().filter(|_| !std::mem::replace(&mut knows_gtids, true))
                    {
                        self.check_first_gtids(&list)?;
                    }
                    // A saved position would let the next run past the check above.
                    if !knows_gtids && matches!(self.progress.start, Some(Bound::Gtids(_))) {
                        continue;
                    }
                    self.take_notes();
                    self.names.consult(&mut self.history, &mut self.progress, &self.walker)?;
                    self.flush()?;
                }
                Step::Transaction if until.is_some_and(|until| is_past(until, &group, &self.walker.gtids)) => {
                    return Ok(());
                }
                Step::Transaction => self.handle(&group, until)?,
            }
            if self.reading.stop.is_requested() {
                return Err(Error::stopped());
            }
        }
    }

    fn check_first_gtids(&mut self, list: &GtidSet) -> Result<()> {
        let Some(Bound::Gtids(start)) = &self.progress.start else { return Ok(()) };
        let Some(first) = list.iter().find(|gtid| start.has_domain(gtid.domain) && !start.covers(*gtid)) else {
            return Ok(());
        };
        // With no position, a corrected setting takes effect.
        self.walker.position = None;
        Err(Error::usage(format!(
            "reading cannot start after {start}: the oldest file begins after {first}; check START_FROM or --from"
        )))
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
        self.progress.read_elsewhere.merge(&notes.read_elsewhere.unwrap_or_default());
    }

    #[inline]
    fn handle(&mut self, group: &ScannedTransaction, until: Option<&Bound>) -> Result<()> {
        let gtid = match group.commit.gtid {
            Some(Gtid::MariaDb(gtid)) => Some(gtid),
            _ => None,
        };
        let is_known = gtid.map_or(Ok(false), |gtid| self.was_read_elsewhere(gtid))?;
        let is_beyond = matches!((until, gtid), (Some(Bound::Gtids(last)), Some(gtid)) if last.has_domain(gtid.domain) && !last.covers(gtid));
        let publishes = self.has_started(group, gtid)
            && !is_beyond
            && !gtid.is_some_and(|gtid| self.progress.sent_elsewhere.includes(gtid));
        if !group.new_maps.is_empty() && !group.has_ddl && publishes && !is_known {
            self.names.ask_about_maps(&group.new_maps, &mut self.history, &self.walker)?;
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
        if !self.progress.read_elsewhere.is_empty() || !self.progress.sent_elsewhere.is_empty() {
            self.progress.read_elsewhere.drop_reached(&self.walker.gtids);
            if self.progress.read_elsewhere.is_empty() {
                self.progress.sent_elsewhere.drop_reached(&self.walker.gtids);
            }
        }
        if group.has_ddl {
            self.follows_ddl = true;
            self.walker.seen_maps.iter_mut().for_each(|seen| seen.clear());
            self.names.consult(&mut self.history, &mut self.progress, &self.walker)?;
        }
        self.unmarked_bytes += bytes;
        if self.unmarked_bytes >= self.chunk_bytes || !is_simple { self.flush() } else { Ok(()) }
    }

    /// After a failover, the new server's log must reach back to what was read from the former one.
    #[inline]
    fn was_read_elsewhere(&mut self, gtid: MariaDbGtid) -> Result<bool> {
        let read = &self.progress.read_elsewhere;
        if !read.has_domain(gtid.domain) {
            return Ok(false);
        } else if read.includes(gtid) {
            return Ok(true);
        }
        let problem = if read.covers(gtid) {
            Some("so it lacks changes that were published from the former server")
        } else {
            (!read.covers(MariaDbGtid { sequence: gtid.sequence.saturating_sub(1), ..gtid }))
                .then_some("so some are missing; does it have log_slave_updates?")
        };
        if let Some(problem) = problem {
            let what = format!("reading had come to {read}, but this server's log goes on with {gtid}, {problem}");
            self.reading.rules.gap(&format!("before@{gtid}"), &what)?;
        }
        self.progress.read_elsewhere.drop_domain(gtid.domain);
        Ok(false)
    }

    #[inline]
    fn has_started(&mut self, group: &ScannedTransaction, gtid: Option<MariaDbGtid>) -> bool {
        let (has_started, for_good) = match &self.progress.start {
            None => return true,
            Some(Bound::Offset(log, offset)) => {
                ((group.commit.file, group.commit.offset) > (log.number, *offset), true)
            }
            Some(Bound::Time(time)) => (i64::from(group.commit.timestamp) >= *time, true),
            Some(Bound::Gtids(start)) => {
                (!gtid.is_some_and(|gtid| start.covers(gtid)), self.walker.gtids.first_missing(start).is_none())
            }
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
        if publishes {
            self.flush()?;
        }
        self.is_inside_group = true;
        if group.has_ddl {
            cut::each_ddl(spans, |ddl, context| {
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

    fn prepare(&mut self, xid: &str, group: &ScannedTransaction) -> Result<()> {
        // No worker will see these events before the commit, and by then their file may be gone.
        let spans = self.walker.spans(group);
        cut::verify(&spans)?;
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
        let mark = self.walker.position.is_some().then(|| ResumePoint {
            progress: Progress {
                position: self.walker.position.clone(),
                gtids: self.walker.gtids.clone(),
                ..self.progress.clone()
            },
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
