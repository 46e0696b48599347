//! Cuts a transaction that cannot go whole into parts: it is large, holds DDL, or lies in several segments.

use std::ops::Range;
use std::sync::Arc;

use super::chunk::{AppliedDdl, Chunk, EventRef, TransactionPart, TransactionSlice};
use super::sizer::ChunkSizer;
use crate::base::error::Result;
use crate::binlog::Decoded;
use crate::binlog::event::{Event, HEADER_LEN, Role, kind};
use crate::binlog::rows::{Fragment, Rows};
use crate::input::reader::ScannedTransaction;
use crate::input::reader::transaction_events::{LoggedDdl, ddl_in, each_event};
use crate::input::source::{Segment, SegmentRange};
use crate::schema::{Record, SchemaHistory};

pub struct Splitter<'a> {
    scanned: &'a ScannedTransaction,
    undone: &'a [Range<u32>],
    /// What completes the definition that the transaction's DDL gives.
    completions: Vec<Record>,
    sizer: &'a ChunkSizer,
    history: &'a mut SchemaHistory,
    emit: &'a mut dyn FnMut(Chunk) -> Result<()>,
    /// What a part that began at the next event would need to know.
    statement: TransactionPart,
    /// The next event's index in the transaction.
    event_index: u32,
    open: Option<Chunk>,
    /// The open part ends in what leads up to a change, such as a statement's text, table maps or variables.
    awaits_change: bool,
    /// The first bytes of the rows event whose fragments are being passed.
    fragmented_start: Vec<u8>,
}

impl<'a> Splitter<'a> {
    pub fn new(
        scanned: &'a ScannedTransaction,
        undone: &'a [Range<u32>],
        completions: Vec<Record>,
        sizer: &'a ChunkSizer,
        history: &'a mut SchemaHistory,
        emit: &'a mut dyn FnMut(Chunk) -> Result<()>,
    ) -> Self {
        Self {
            scanned,
            undone,
            completions,
            sizer,
            history,
            emit,
            statement: TransactionPart::default(),
            event_index: 0,
            open: None,
            awaits_change: false,
            fragmented_start: Vec::new(),
        }
    }

    /// Emits the parts in order. A DDL statement is a part of its own, and is applied before the parts after it.
    pub fn run(mut self, ranges: &[SegmentRange]) -> Result<()> {
        each_event(ranges, |events, offset, event| self.add_event(events, offset, event))?;
        if let Some(Chunk { part: Some(last), .. }) = &mut self.open {
            last.is_last = true;
        }
        self.emit_open()
    }

    fn add_event(&mut self, events: &SegmentRange, offset: u64, event: &Event) -> Result<()> {
        let segment = &events.segment;
        let undecodable = |reason| segment.undecodable(offset, &reason);
        let ddl = if self.scanned.has_ddl {
            ddl_in(events, event, &self.scanned.transaction).map_err(undecodable)?
        } else {
            None
        };
        if ddl.is_some() || offset == events.range.start || self.is_open_part_complete(event) {
            self.emit_open()?;
        }
        let mut chunk = match self.open.take() {
            Some(chunk) => chunk,
            None => self.begin_part(segment, offset, ddl),
        };
        chunk.transactions[0].range.end = offset + u64::from(event.header.length);
        self.open = Some(chunk);
        self.awaits_change =
            matches!(event.header.role(), Role::Annotation | Role::TableMap) || event.header.kind == kind::USER_VAR;
        self.follow_statement(segment, offset, event).map_err(undecodable)
    }

    fn is_open_part_complete(&self, next: &Event) -> bool {
        let Some(chunk) = &self.open else { return false };
        let is_ddl = chunk.part.as_ref().is_some_and(|part| part.ddl.is_some());
        // The next part would have to read all that again, and the sequencer would have to escape the text.
        let must_stay = self.awaits_change || next.header.role() == Role::RowsFragment;
        is_ddl || chunk.bytes() >= self.sizer.chunk_bytes() && !must_stay
    }

    fn emit_open(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), &mut self.emit)
    }

    fn begin_part(&mut self, segment: &Arc<Segment>, offset: u64, ddl: Option<LoggedDdl>) -> Chunk {
        let mut part = self.statement.clone();
        if let Some(LoggedDdl { ddl, context }) = ddl {
            let effects = self.history.apply(&ddl.action, &context);
            part.ddl = Some(AppliedDdl { kind: ddl.kind, effects });
            for record in self.completions.drain(..) {
                self.history.complete_with(record);
            }
        }
        let events = TransactionSlice {
            range: offset..offset,
            has_plain_texts: false,
            unpacked: None,
            first_event: self.event_index,
            transaction: self.scanned.transaction.clone(),
            undone: self.undone.to_vec(),
        };
        Chunk {
            segment: segment.clone(),
            schema: self.history.schema().clone(),
            transactions: vec![events],
            part: Some(part),
        }
    }

    /// Keeps track of the events that a later part of the same statement needs.
    fn follow_statement(&mut self, segment: &Arc<Segment>, offset: u64, event: &Event) -> Decoded<()> {
        let role = event.header.role();
        match role {
            Role::Housekeeping => return Ok(()),
            Role::Query => self.statement = TransactionPart::default(),
            // The worker verifies the event; until then a wrong one may pass for the middle of a statement.
            Role::Rows if Rows::parse(event).is_ok_and(|rows| rows.ends_statement) => self.end_rows(),
            Role::QueryContext if matches!(event.header.kind, kind::BEGIN_LOAD_QUERY | kind::APPEND_BLOCK) => {}
            Role::Annotation | Role::TableMap | Role::QueryContext | Role::RowsFragment => {
                if role == Role::Annotation || role == Role::QueryContext && self.statement.is_annotated {
                    self.statement =
                        TransactionPart { is_annotated: role == Role::Annotation, ..TransactionPart::default() };
                }
                self.statement.statement.get_or_insert(self.event_index);
                self.statement.context.push(EventRef { segment: segment.clone(), offset });
                if role == Role::RowsFragment {
                    self.follow_fragment(event)?;
                }
            }
            _ => {}
        }
        self.event_index += 1;
        Ok(())
    }

    /// The table maps end here, but a statement's text also covers rows that follow those of a sequence.
    fn end_rows(&mut self) {
        if self.statement.is_annotated {
            self.statement.context.truncate(1);
        } else {
            self.statement = TransactionPart::default();
        }
    }

    /// Fragments stay in the context only until their event is whole, and that event may end the statement.
    fn follow_fragment(&mut self, event: &Event) -> Decoded<()> {
        const TABLE_ID_LEN: usize = 6;
        const FLAGS_OFFSET: usize = HEADER_LEN + TABLE_ID_LEN;
        const ENDS_STATEMENT: u8 = 1;
        let fragment = Fragment::parse(event.body)?;
        if fragment.number == 1 {
            self.fragmented_start.clear();
        }
        let missing = (FLAGS_OFFSET + 1).saturating_sub(self.fragmented_start.len());
        self.fragmented_start.extend(fragment.data.iter().take(missing));
        if fragment.number == fragment.total {
            let context = &mut self.statement.context;
            context.truncate(context.len().saturating_sub(fragment.total as usize));
            if self.fragmented_start.get(FLAGS_OFFSET).is_some_and(|flags| flags & ENDS_STATEMENT != 0) {
                self.end_rows();
            }
        }
        Ok(())
    }
}
