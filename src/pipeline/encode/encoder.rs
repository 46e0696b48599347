//! A worker's emitter: it has the format write each change, and sends the batches on as they fill.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::address::{address_next, subject_of};
use super::outbox::{is_event, outbox_statement, write_event};
use crate::base::error::Result;
use crate::binlog::value::Scratch;
use crate::change::addressing::Addressing;
use crate::change::{
    DdlChange, EmitError, EmitResult, Emitter, KeyColumns, LoadMarker, Operation, Origin, RowChange, StatementChange,
    Subject, TablePlan,
};
use crate::pipeline::format::{AnyFormat, MessageWriter, RowPart, StatementText, TransactionPosition};
use crate::pipeline::message::{Batch, Envelope, Route, Spans};
use crate::pipeline::routing::{KeyedRouting, Routing};
use crate::pipeline::scan::{Chunk, ChunkSizer};
use crate::schema::sql::TableName;

pub struct EncodedBatch {
    pub batch: Batch,
    /// Its first message has a shortened text, in case an earlier part of the transaction had a message of the same
    /// statement. Only the sequencer knows whether one had.
    pub starts_with_short_text: bool,
}

/// Where one chunk's batches go. Its methods may wait for memory.
pub trait BatchOutput: Send {
    fn send(&mut self, encoded: EncodedBatch) -> Result<()>;

    /// As in [`Emitter::make_room`].
    fn make_room(&mut self, input_bytes: u64) -> Result<()>;
    /// Says that another message of the transaction is sure to come, and waits until the earlier ones have gone on.
    fn announce(&mut self) -> Result<()> {
        Ok(())
    }
}

type Output = Box<dyn BatchOutput>;

pub struct Encoder {
    pub(super) format: Box<dyn AnyFormat>,
    pub(super) routing: Routing,
    /// Set for a format that has keys of its own.
    pub(super) keyed: Option<KeyedRouting>,
    /// `None` if there is nothing to work out.
    pub(super) addressing: Option<Arc<Addressing>>,
    pub(super) scratch: Scratch,
    text: StatementText,
    /// Room for the position of a transaction's last message.
    last_position: Vec<u8>,
    /// Read once for each batch.
    now: Duration,
    batch_bytes: usize,
    pub(super) open: EncodedBatch,
    /// How many of the open batch's messages belong to transactions that have ended.
    complete: usize,
    /// The batch before the open one. It waits until the open one has a message, so that a transaction's last message
    /// is always at hand when the transaction ends.
    full: Option<EncodedBatch>,
    /// The next message's index in its transaction. `None` in a part, which the sequencer finishes.
    position_index: Option<u64>,
    /// The statement that began before this chunk, until the chunk's first message.
    continued_statement: Option<u32>,
    /// The memory that the chunk's batches have taken so far.
    output_bytes: u64,
    /// The next row is too large to be in memory beside the message before it.
    is_next_row_huge: bool,
    output: Option<Output>,
}

impl Encoder {
    pub fn new(format: Box<dyn AnyFormat>, routing: Routing, addressing: &Arc<Addressing>) -> Self {
        let keyed = format.as_keyed().map(|_| KeyedRouting::of(routing.clone()));
        Self {
            routing: keyed.as_ref().map_or(routing, |keyed| keyed.rest.clone()),
            keyed,
            open: EncodedBatch { batch: Batch::new(format.encoding()), starts_with_short_text: false },
            format,
            addressing: Some(addressing.clone()).filter(|addressing| !addressing.is_empty()),
            scratch: Scratch::default(),
            text: StatementText::default(),
            last_position: Vec::new(),
            now: Duration::ZERO,
            batch_bytes: ChunkSizer::batch_bytes(),
            complete: 0,
            full: None,
            position_index: None,
            continued_statement: None,
            output_bytes: 0,
            is_next_row_huge: false,
            output: None,
        }
    }

    /// The chunk's batches go to `output` as they fill.
    pub fn begin_chunk(&mut self, chunk: &Chunk, output: Output) {
        self.text.reset();
        self.continued_statement = chunk.part.as_ref().and_then(|part| part.statement);
        if let (Some(statement), Some(first)) = (self.continued_statement, chunk.transactions.first()) {
            self.text.continue_statement(first.transaction.end, statement);
        }
        self.position_index = if chunk.part.is_some() { None } else { Some(0) };
        self.output = Some(output);
        self.begin_batch();
    }

    pub fn begin_loaded_chunk(&mut self, output: Output) {
        self.text.reset();
        self.continued_statement = None;
        self.position_index = Some(0);
        self.output = Some(output);
        self.begin_batch();
    }

    /// Returns the size of the chunk's output. What an unfinished transaction has in the open batch is dropped.
    pub fn end_chunk(&mut self) -> Result<u64> {
        self.open.batch.truncate(self.complete);
        let last = self.take_open();
        let sent = self.send_full().and_then(|()| self.send(last));
        self.output = None;
        self.scratch.shrink();
        let output_bytes = std::mem::take(&mut self.output_bytes);
        sent.map(|()| output_bytes)
    }

    /// Sends nothing more of the chunk.
    pub fn abandon_chunk(&mut self) {
        self.full = None;
        self.output = None;
    }

    fn begin_batch(&mut self) {
        // This is room for the message that fills it, so that the buffer does not double.
        const SPARE_BYTES: usize = 8 << 10;
        self.open.batch = Batch::recycled(self.format.encoding());
        self.open.batch.body_buffer().reserve(self.batch_bytes + SPARE_BYTES);
        self.complete = 0;
        self.now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    }

    fn take_open(&mut self) -> EncodedBatch {
        let empty = EncodedBatch { batch: Batch::new(self.format.encoding()), starts_with_short_text: false };
        std::mem::replace(&mut self.open, empty)
    }

    fn send_full(&mut self) -> Result<()> {
        self.full.take().map_or(Ok(()), |full| self.send(full))
    }

    fn send(&mut self, encoded: EncodedBatch) -> Result<()> {
        self.output_bytes += encoded.batch.used_bytes() as u64;
        match &mut self.output {
            Some(output) if !encoded.batch.is_empty() => output.send(encoded),
            _ => Ok(()),
        }
    }

    #[inline(always)]
    fn begin_message(&mut self) {
        if self.open.batch.used_bytes() >= self.batch_bytes {
            self.full = Some(self.take_open());
            self.begin_batch();
        }
    }

    /// Gives the next message its address and its headers.
    #[inline(always)]
    pub(super) fn address(&mut self, subject: Subject) -> EmitResult {
        let Some(addressing) = &self.addressing else { return Ok(()) };
        address_next(addressing, subject, &mut self.scratch, &mut self.open.batch)
    }

    #[inline(always)]
    fn encode_row(&mut self, origin: &Origin, change: &RowChange, table: &dyn Any) -> EmitResult {
        if self.keyed.is_some() {
            return self.keyed_row(origin, change, table);
        }
        if self.is_next_row_huge {
            self.announce_row()?;
        }
        let written = self.write_message(|format, message| format.row(origin, change, table, message))?;
        let Some(spans) = written else { return Ok(()) };
        let route = self.routing.of_row(origin, change, &mut self.scratch, self.open.batch.key_buffer())?;
        self.address(subject_of(origin, change))?;
        let envelope = envelope(origin, change.operation(), route, spans);
        let key_columns = change.table.key_columns.as_ref().filter(|_| origin.cascade.is_none());
        self.end_message(envelope, origin, &change.table.name, key_columns)
    }

    #[cold]
    fn announce_row(&mut self) -> Result<()> {
        self.is_next_row_huge = false;
        let is_in_part = self.position_index.is_none();
        match &mut self.output {
            Some(output) if is_in_part && self.format.writes_every_row() => output.announce(),
            _ => Ok(()),
        }
    }

    /// Neither route is shown what the row has on the other. A cascade has no values but the key's, so both get it whole.
    #[cold]
    fn encode_move(&mut self, origin: &Origin, change: &RowChange, table: &dyn Any) -> EmitResult {
        let [removal, addition] = [RowPart::Removal, RowPart::Addition].map(|part| part.of(change));
        // What further keys do at an update is not what they do at a delete.
        let origin = Origin { cascade: origin.cascade.map(|_| &[][..]), ..*origin };
        self.encode_row(&origin, &removal, table)?;
        // A removal may be followed by a tombstone, but not a cascade's.
        let part = origin.part + if origin.cascade.is_some() { 1 } else { 2 };
        self.encode_row(&Origin { part, ..origin }, &addition, table)
    }

    fn outbox_row(&mut self, origin: &Origin, change: &RowChange, addressing: &Addressing) -> EmitResult {
        let Some(outbox) = &addressing.outbox else { return Ok(()) };
        if !is_event(origin, change, outbox)? {
            return Ok(());
        }
        self.begin_message();
        self.address(subject_of(origin, change))?;
        let route = write_event(origin, change, addressing, outbox, &mut self.scratch, &mut self.open.batch)?;
        self.end_message(envelope(origin, Operation::Insert, route, Spans::default()), origin, &change.table.name, None)
    }

    fn is_outbox(&self) -> bool {
        self.addressing.as_ref().is_some_and(|addressing| addressing.outbox.is_some())
    }

    /// Has the format write one message. `None` if it wrote none.
    #[inline(always)]
    pub(super) fn write_message(
        &mut self,
        write: impl FnOnce(&mut dyn AnyFormat, &mut MessageWriter) -> EmitResult,
    ) -> Result<Option<Spans>, EmitError> {
        self.begin_message();
        let out = self.open.batch.body_buffer();
        let mut message = MessageWriter::new(out, &mut self.scratch, &mut self.text, self.now, self.position_index);
        write(&mut *self.format, &mut message)?;
        Ok(message.finish())
    }

    #[inline(always)]
    pub(super) fn end_message(
        &mut self,
        envelope: Envelope,
        origin: &Origin,
        table: &Arc<TableName>,
        key_columns: Option<&Arc<KeyColumns>>,
    ) -> EmitResult {
        if let (Some(_), Some(index)) = (envelope.spans.position, &mut self.position_index) {
            *index += 1;
        }
        if self.continued_statement.take() == Some(origin.statement) {
            self.open.starts_with_short_text = self.text.was_whole_text_left_out() && !origin.sql.bytes.is_empty();
        }
        self.open.batch.end_message(envelope, table, key_columns, origin.transaction);
        if self.full.is_some() {
            self.send_full()?;
        }
        Ok(())
    }
}

/// The envelope of a row.
#[inline(always)]
pub(super) fn envelope(origin: &Origin, operation: Operation, route: Route, spans: Spans) -> Envelope {
    Envelope {
        id: origin.id(),
        operation,
        from_statement: origin.cascade.is_some(),
        is_loaded: origin.load.is_some(),
        ends_transaction: false,
        has_values: true,
        route,
        statement: origin.statement,
        timestamp: origin.timestamp,
        spans,
    }
}

impl Emitter for Encoder {
    type Prepared = Box<dyn Any + Send + Sync>;

    fn prepare(&self, table: &Arc<TablePlan>) -> Self::Prepared {
        self.format.prepare(table)
    }

    fn make_room(&mut self, input_bytes: u64) -> Result<()> {
        self.is_next_row_huge |= input_bytes > ChunkSizer::output_budget() / 3;
        self.output.as_mut().map_or(Ok(()), |output| output.make_room(input_bytes))
    }

    #[inline]
    fn row(&mut self, origin: &Origin, change: &RowChange, table: &Self::Prepared) -> EmitResult {
        match &self.addressing {
            Some(addressing) if addressing.outbox.is_some() => self.outbox_row(origin, change, &addressing.clone()),
            Some(addressing) if addressing.is_move(change, &mut self.scratch)? => {
                self.encode_move(origin, change, &**table)
            }
            _ => self.encode_row(origin, change, &**table),
        }
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        if self.is_outbox() {
            return outbox_statement(origin, change);
        }
        self.addressing.iter().try_for_each(|addressing| addressing.require_no_routing_value(change))?;
        let written = self.write_message(|format, message| {
            format.statement(origin, change, message);
            Ok(())
        })?;
        let Some(spans) = written else { return Ok(()) };
        let route = self.routing.of_statement(origin, change, self.open.batch.key_buffer())?;
        let route = self.keyed.as_ref().map_or(route, |keyed| keyed.route(route, &[], change.name));
        let envelope = Envelope {
            from_statement: true,
            has_values: change.operation == Operation::Insert && !change.data.is_empty(),
            ..envelope(origin, change.operation, route, spans)
        };
        self.address(Subject::whole(change.name, change.operation))?;
        self.end_message(envelope, origin, change.name, None)
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        if self.is_outbox() {
            return Ok(());
        }
        let written = self.write_message(|format, message| {
            format.ddl(origin, change, message);
            Ok(())
        })?;
        let Some(spans) = written else { return Ok(()) };
        let route = self.routing.of_ddl(origin, &change.effect.name, self.open.batch.key_buffer());
        let route = self.add_ddl_key(origin, &change.effect.name, route);
        let envelope =
            Envelope { from_statement: true, has_values: false, ..envelope(origin, Operation::Ddl, route, spans) };
        self.address(Subject::whole(&change.effect.name, Operation::Ddl))?;
        self.end_message(envelope, origin, &Arc::new(change.effect.name.clone()), None)
    }

    fn load_marker(&mut self, origin: &Origin, table: &TablePlan, marker: LoadMarker) -> EmitResult {
        if self.is_outbox() {
            return Ok(());
        }
        let written = self.write_message(|format, message| {
            format.load_marker(origin, table, marker, message);
            Ok(())
        })?;
        let Some(spans) = written else { return Ok(()) };
        // It takes the route of a statement on the whole table, as a TRUNCATE does.
        let operation = Operation::Snapshot;
        let change = StatementChange {
            name: &table.name,
            definition: None,
            table_plan: &|| None,
            operation,
            data: &[],
            old: &[],
        };
        let route = self.routing.of_statement(origin, &change, self.open.batch.key_buffer())?;
        let envelope =
            Envelope { from_statement: true, has_values: false, ..envelope(origin, operation, route, spans) };
        self.address(Subject::whole(&table.name, operation))?;
        self.end_message(envelope, origin, &table.name, None)
    }

    #[inline]
    fn end_slice(&mut self) {
        self.complete = self.open.batch.len();
        let Some(count) = self.position_index else { return };
        self.position_index = Some(0);
        let batch = &mut self.full.as_mut().unwrap_or(&mut self.open).batch;
        batch.end_transaction();
        if let Some(index) = count.checked_sub(1) {
            self.last_position.clear();
            self.format.write_position(TransactionPosition { index, is_last: true }, &mut self.last_position);
            batch.set_position(batch.len() - 1, &self.last_position);
        }
    }
}
