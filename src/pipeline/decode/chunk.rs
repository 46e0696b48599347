//! Goes through a chunk's events, verifies each, and hands it to the code for its kind.

use std::borrow::Cow;

use super::context::{EventContext, OpenStatement};
use super::decoder::Decoder;
use crate::base::error::Result;
use crate::binlog::event::{Event, HEADER_LEN, Role, kind};
use crate::binlog::rows::Fragment;
use crate::binlog::{Malformed, query, shrink_buffer};
use crate::change::{EmitResult, Emitter};
use crate::pipeline::scan::chunk::{Chunk, TransactionSlice};

impl<E: Emitter> Decoder<E> {
    pub fn run(&mut self, chunk: &Chunk, emitter: &mut E) -> Result<()> {
        self.use_schema(&chunk.schema);
        let mut decrypted = Vec::new();
        for events in &chunk.transactions {
            self.take_transaction(chunk, events, &mut decrypted, emitter)?;
            emitter.end_slice();
        }
        shrink_buffer(&mut decrypted);
        shrink_buffer(&mut self.inflated);
        self.buffers.shrink();
        Ok(())
    }

    #[inline]
    fn take_transaction(
        &mut self,
        chunk: &Chunk,
        events: &TransactionSlice,
        decrypted: &mut Vec<u8>,
        emitter: &mut E,
    ) -> Result<()> {
        let mut statement = OpenStatement { has_plain_text: events.has_plain_texts, ..OpenStatement::default() };
        self.end_statement(&mut statement);
        let mut context = EventContext {
            segment: &chunk.segment,
            offset: events.range.start,
            bytes: 0,
            event: events.first_event,
            transaction: &events.transaction,
            undone: &events.undone,
            part: chunk.part.as_ref(),
        };
        if let Some(part) = &chunk.part {
            // The parts that held these events have verified them.
            for earlier in &part.context {
                let index = part.statement.unwrap_or(0);
                let context =
                    EventContext { segment: &earlier.segment, offset: earlier.offset, event: index, ..context };
                let event = earlier.segment.whole_event(earlier.offset, decrypted)?;
                self.take_event(&event, &context, &mut statement, emitter).map_err(|fault| context.locate(fault))?;
            }
            statement.is_continued = true;
        }
        self.take_events(&mut context, events.range.end, &mut statement, decrypted, emitter)?;
        if let Some(unpacked) = &events.unpacked {
            context.segment = &unpacked.segment;
            context.offset = unpacked.range.start;
            self.take_events(&mut context, unpacked.range.end, &mut statement, decrypted, emitter)?;
        }
        if statement.fragment_count > 0 && chunk.part.as_ref().is_none_or(|part| part.is_last) {
            return Err(chunk
                .segment
                .damage(events.range.start, &Malformed::new("a rows event lacks its last fragment")));
        }
        Ok(())
    }

    /// From the context's offset up to `end`.
    fn take_events<'a>(
        &mut self,
        context: &mut EventContext<'a>,
        end: u64,
        statement: &mut OpenStatement<'a>,
        decrypted: &mut Vec<u8>,
        emitter: &mut E,
    ) -> Result<()> {
        let segment = context.segment;
        while context.offset < end {
            let event = segment.whole_event(context.offset, decrypted)?;
            let role = event.header.role();
            context.bytes = self.leading_bytes + u64::from(event.header.length);
            self.leading_bytes = if matches!(role, Role::Rows | Role::Query | Role::Xid) { 0 } else { context.bytes };
            // The scan has verified these two, as it acted on them.
            if !matches!(role, Role::Gtid | Role::Xid) {
                segment.verify(&event).map_err(|reason| context.locate(reason.into()))?;
                self.take_event(&event, context, statement, emitter).map_err(|fault| context.locate(fault))?;
            }
            if role != Role::Housekeeping {
                context.event += 1;
            }
            context.offset += u64::from(event.header.length);
        }
        Ok(())
    }

    #[inline]
    fn end_statement(&mut self, statement: &mut OpenStatement) {
        statement.first_event = None;
        statement.text = Cow::default();
        statement.is_screened = false;
        statement.is_continued = false;
        self.tables.end_statement();
        self.variables.clear();
    }

    #[inline(always)]
    fn take_event<'a>(
        &mut self,
        event: &Event,
        context: &EventContext<'a>,
        statement: &mut OpenStatement<'a>,
        emitter: &mut E,
    ) -> EmitResult {
        match event.header.role() {
            Role::Annotation => {
                self.end_statement(statement);
                statement.first_event = Some(context.event);
                statement.text = annotation(event, context);
            }
            Role::TableMap => {
                statement.first_event.get_or_insert(context.event);
                self.map_table(event, context.segment.format.flavour, emitter)?;
            }
            Role::Rows => self.rows(event, context, statement, emitter)?,
            Role::RowsFragment => self.take_fragment(event, context, statement, emitter)?,
            Role::Query => {
                self.query(event, context, emitter)?;
                self.end_statement(statement);
            }
            Role::QueryContext if E::REPLAYS => emitter.variable(event)?,
            _ if event.header.kind == kind::INTVAR => {
                self.variables.insert_id = query::insert_id(event.body)?.or(self.variables.insert_id);
            }
            _ if event.header.kind == kind::USER_VAR => self.variables.read_user_variable(event.body)?,
            _ => {}
        }
        Ok(())
    }

    fn take_fragment(
        &mut self,
        event: &Event,
        context: &EventContext,
        statement: &mut OpenStatement,
        emitter: &mut E,
    ) -> EmitResult {
        let fragment = Fragment::parse(event.body)?;
        statement.fragment_count += 1;
        let length = (statement.fragments.len() + fragment.data.len()) as u64;
        if fragment.number != statement.fragment_count || length > Fragment::MAX_JOINED_LEN {
            return Err(Malformed::new("the fragments of a rows event are out of order, or exceed 8 GiB").into());
        }
        statement.fragments.extend_from_slice(fragment.data);
        if fragment.number < fragment.total {
            return Ok(());
        }
        let joined = std::mem::take(&mut statement.fragments);
        statement.fragment_count = 0;
        self.leading_bytes = 0;
        let whole = Event::new(&joined, false)?;
        if whole.header.role() != Role::Rows {
            return Err(Malformed::new("fragments join to something other than a rows event").into());
        }
        self.rows(&whole, context, statement, emitter)
    }
}

/// The statement's text, borrowed from the mapping unless it had to be decrypted.
#[inline]
fn annotation<'a>(event: &Event, context: &EventContext<'a>) -> Cow<'a, [u8]> {
    let text = query::annotation(event);
    if context.segment.cipher.is_some() {
        return text.to_vec().into();
    }
    let end = context.offset + (HEADER_LEN + event.body.len()) as u64;
    context.segment.mapping.range(end - text.len() as u64, end).into()
}
