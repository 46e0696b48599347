//! The emitter that fills batches with JSON messages.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::dumont::Clock;
use super::query_text::{self, Limit, QueryText};
use super::routing::Route;
use super::{Batch, Envelope, Options, Style, escape, maxwell};
use crate::binlog::value::{Codec, Scratch};
use crate::change::{
    DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, SqlText, StatementChange, TablePlan, Transaction,
};
use crate::error::Result;
use crate::sql::TableName;

/// The escaped text that every message of a table shares.
pub struct Prepared {
    pub(super) opening: Vec<u8>,
    pub(super) columns: Vec<PreparedColumn>,
}

pub(super) struct PreparedColumn {
    pub index: usize,
    /// `"name":`
    pub key: Snippet,
    /// A plain ASCII cell is its own value.
    pub is_ascii_text: bool,
}

/// Short text, padded so that it can be copied with one move of fixed size.
pub(super) struct Snippet {
    padded: Box<[u8]>,
    length: usize,
}

impl Snippet {
    const MOVE: usize = 32;

    fn new(mut text: Vec<u8>) -> Self {
        let length = text.len();
        text.resize(length.max(Self::MOVE), 0);
        Self { padded: text.into(), length }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        match <&[u8; Self::MOVE]>::try_from(&*self.padded) {
            Ok(padded) => {
                out.extend_from_slice(padded);
                out.truncate(out.len() - Self::MOVE + self.length);
            }
            Err(_) => out.extend_from_slice(&self.padded),
        }
    }
}

/// A part of a transaction that was cut across chunks.
#[derive(Clone, Copy)]
pub struct Part<'a> {
    pub commit: &'a Transaction,
    /// The statement that began in an earlier part.
    pub continued: Option<u32>,
}

/// The shortened text in the first message of a part. Only the reorder step knows whether an earlier part had a
/// message of the same statement; if none had, this one must carry the whole text.
pub struct CutQuery(Range<usize>);

impl CutQuery {
    pub fn restore(self, batch: &mut Batch, sql: SqlText) {
        let mut whole = Vec::new();
        query_text::write_whole(sql, &mut whole);
        batch.splice(0, self.0, &whole);
    }
}

type Outlet = Box<dyn FnMut(Batch, Option<CutQuery>) -> Result<()> + Send>;

pub struct Encoder {
    pub(super) options: Arc<Options>,
    pub(super) batch: Batch,
    pub(super) scratch: Scratch,
    pub(super) clock: Clock,
    /// The wall clock since 1970, read once per batch.
    pub(super) now: Duration,
    query: QueryText,
    /// Where the message being written has its ordinal slot, as an offset into the batch.
    pub(super) slot: Option<usize>,
    /// The next `xoffset`, or `None` in a part, whose ordinals the reorder step fills in.
    pub(super) ordinal: Option<u64>,
    /// The last message with an ordinal, and that ordinal's length.
    pub(super) last_counted: Option<(usize, usize)>,
    continued: Option<u32>,
    cut_query: Option<CutQuery>,
    /// How many of the batch's messages belong to pieces that have ended.
    complete: usize,
    /// The memory that the chunk's batches have taken so far.
    written: u64,
    batch_bytes: usize,
    outlet: Option<Outlet>,
}

impl Encoder {
    pub fn new(options: Arc<Options>, batch_bytes: usize) -> Self {
        Self {
            options,
            batch: Batch::default(),
            scratch: Scratch::default(),
            clock: Clock::default(),
            now: Duration::ZERO,
            query: QueryText::default(),
            slot: None,
            ordinal: None,
            last_counted: None,
            continued: None,
            cut_query: None,
            complete: 0,
            written: 0,
            batch_bytes,
            outlet: None,
        }
    }

    /// Starts a chunk, whose batches go to `outlet` as they fill.
    pub fn begin(&mut self, part: Option<Part>, outlet: Outlet) {
        self.continued = part.and_then(|part| part.continued);
        self.query.reset(part.and_then(|part| Some((part.commit.file, part.commit.offset, part.continued?))));
        self.ordinal = part.is_none().then_some(0);
        self.outlet = Some(outlet);
        self.new_batch();
    }

    /// Ends a chunk, and returns the size of its output. What an unfinished piece has written so far is dropped.
    pub fn finish(&mut self) -> Result<u64> {
        self.batch.truncate(self.complete);
        let sent = if self.complete > 0 { self.send() } else { Ok(()) };
        (self.outlet, self.cut_query, self.batch) = (None, None, Batch::default());
        sent.map(|()| std::mem::take(&mut self.written))
    }

    fn new_batch(&mut self) {
        self.batch = Batch::recycled();
        // Room for the message that fills it, so that the buffer does not double.
        self.batch.bytes.reserve(self.batch_bytes + (8 << 10));
        (self.complete, self.last_counted) = (0, None);
        self.now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    }

    fn send(&mut self) -> Result<()> {
        let (batch, cut_query) = (std::mem::take(&mut self.batch), self.cut_query.take());
        self.written += batch.used_bytes() as u64;
        self.outlet.as_mut().map_or(Ok(()), |outlet| outlet(batch, cut_query))
    }

    /// A full batch leaves only when another message comes, so a transaction's last message is always at hand.
    #[inline]
    fn make_room(&mut self) -> Result<()> {
        if self.batch.used_bytes() >= self.batch_bytes {
            let sent = self.send();
            self.new_batch();
            sent?;
        }
        Ok(())
    }

    /// Writes the statement's text as a JSON string.
    #[inline]
    pub(super) fn write_query(&mut self, origin: &Origin, limit: Limit) {
        self.batch.bytes.push(b'"');
        let start = self.batch.bytes.len();
        self.query.write(origin, limit, &mut self.batch.bytes);
        if self.continued.take() == Some(origin.statement)
            && self.batch.messages.is_empty()
            && !origin.sql.bytes.is_empty()
            && matches!(limit, Limit::Later(1..))
        {
            self.cut_query = Some(CutQuery(start..self.batch.bytes.len()));
        }
        self.batch.bytes.push(b'"');
    }

    #[inline]
    fn seal(
        &mut self,
        origin: &Origin,
        name: &Arc<TableName>,
        operation: Operation,
        from_statement: bool,
        route: Route,
    ) {
        let batch = &mut self.batch;
        batch.bytes.extend_from_slice(b"}\n");
        let envelope = Envelope {
            id: origin.id(),
            operation,
            from_statement,
            route,
            statement: origin.statement,
            end: batch.bytes.len(),
            key_end: batch.keys.len(),
            ordinal_slot: self.slot.take().map_or(0, |slot| slot - batch.start_of(batch.messages.len())),
            table: batch.table_index(name),
            commit: batch.commit_index(origin.commit),
        };
        batch.messages.push(envelope);
    }

    pub(super) fn write_opening(style: Style, name: &TableName, out: &mut Vec<u8>) {
        let (database, table): (&[u8], &[u8]) = match style {
            Style::Dumont => (b"{\"Database\":", b",\"Table\":"),
            Style::Maxwell => (b"{\"database\":", b",\"table\":"),
        };
        out.extend_from_slice(database);
        escape::json_string(&name.database, out);
        out.extend_from_slice(table);
        escape::json_string(&name.table, out);
    }

    /// The optional keys that both formats have, under the names given.
    pub(super) fn write_whereabouts(&mut self, origin: &Origin, [position, gtid, id]: [&str; 3]) {
        let out = &mut self.batch.bytes;
        let mut field = |key: &str, value: Option<String>| {
            out.extend_from_slice(format!(",\"{key}\":").as_bytes());
            match value {
                Some(text) => escape::json_string(text, out),
                None => out.extend_from_slice(b"null"),
            }
        };
        if self.options.position {
            field(position, Some(format!("{}:{}", origin.file, origin.offset)));
        }
        if self.options.gtid {
            field(gtid, origin.commit.gtid.as_ref().map(ToString::to_string));
        }
        if self.options.id {
            field(id, Some(origin.id().to_string()));
        }
    }
}

/// Ends an object or array whose every member was followed by a comma.
#[inline]
pub(super) fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(comma @ b',') => *comma = bracket,
        _ => out.push(bracket),
    }
}

impl Emitter for Encoder {
    type Prepared = Prepared;

    fn prepare(&self, table: &Arc<TablePlan>) -> Prepared {
        let mut opening = Vec::new();
        Self::write_opening(self.options.style, &table.name, &mut opening);
        let column = |&index: &usize| {
            let (column, mut key) = (&table.layout.columns[index], Vec::new());
            escape::json_string(&column.name, &mut key);
            key.push(b':');
            let is_text =
                matches!(column.codec, Codec::Text(charset) if charset.is_none_or(|charset| charset.extends_ascii()));
            PreparedColumn { index, key: Snippet::new(key), is_ascii_text: is_text && table.masks[index].is_none() }
        };
        Prepared { opening, columns: table.published.iter().map(column).collect() }
    }

    #[inline]
    fn row(&mut self, origin: &Origin, change: &RowChange, prepared: &Prepared) -> EmitResult {
        self.make_room()?;
        match self.options.style {
            Style::Dumont => self.dumont_row(origin, change, prepared)?,
            Style::Maxwell => self.maxwell_row(origin, change, prepared)?,
        }
        let route = self.options.routing.of_row(origin, change, &mut self.scratch, &mut self.batch.keys)?;
        self.seal(origin, &change.table.name, change.operation(), false, route);
        Ok(())
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        self.make_room()?;
        match self.options.style {
            Style::Dumont => self.dumont_statement(origin, change),
            Style::Maxwell => self.maxwell_statement(origin, change),
        }
        let route = self.options.routing.of_statement(origin, change, &mut self.batch.keys);
        self.seal(origin, change.name, change.operation, true, route);
        Ok(())
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        let style = self.options.style;
        match style {
            Style::Dumont => self.dumont_ddl(origin, change),
            Style::Maxwell if self.maxwell_ddl(origin, change) => {}
            Style::Maxwell => return Ok(()),
        }
        let route = self.options.routing.of_ddl(origin, &change.effect.name, &mut self.batch.keys);
        self.seal(origin, &Arc::new(change.effect.name.clone()), Operation::Ddl, true, route);
        Ok(())
    }

    #[inline]
    fn end_piece(&mut self) {
        if let Some((index, length)) = self.last_counted.take() {
            let slot = self.batch.messages[index].ordinal_slot;
            self.batch.splice(index, slot..slot + length, maxwell::COMMIT);
        }
        self.ordinal = self.ordinal.map(|_| 0);
        self.complete = self.batch.messages.len();
    }
}
