//! A worker's job: verifies a chunk's events and turns them into changes for an emitter.

mod plans;
mod query;
mod rows;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::binlog::Malformed;
use crate::binlog::event::{Event, HEADER_LEN, Role, kind};
use crate::binlog::query as events;
use crate::binlog::rows::Fragment;
use crate::change::statement::Variables;
use crate::change::{EmitError, EmitResult, Emitter, Origin, Policy, SqlText, Transaction, Warnings};
use crate::error::Result;
use crate::scan::ReadOptions;
use crate::scan::chunk::{Chunk, Part};
use crate::schema::Schema;
use crate::source::Segment;
use plans::Tables;

pub struct Decoder<E: Emitter> {
    policy: Arc<Policy>,
    warnings: Arc<Warnings>,
    schema: Arc<Schema>,
    tables: Tables<E::Prepared>,
    buffers: rows::Buffers,
    variables: Variables,
    inflated: Vec<u8>,
    /// The bytes decoded since the last event that can hold changes.
    leading_bytes: u64,
}

/// What is known of the statement under way.
#[derive(Default)]
struct Statement<'a> {
    first_event: Option<u32>,
    text: Cow<'a, [u8]>,
    /// Whether the text has been held against the masking rules.
    is_screened: bool,
    /// The fragments of a rows event so far, and how many they are.
    joined: (Vec<u8>, u32),
}

/// Where the event being decoded is.
struct Place<'a> {
    segment: &'a Segment,
    offset: u64,
    /// As in [`Origin`].
    bytes: u64,
    event: u32,
    commit: &'a Transaction,
    undone: &'a [Range<u32>],
    part: Option<&'a Part>,
}

impl<'a> Place<'a> {
    #[inline]
    fn is_undone(&self) -> bool {
        let next = self.undone.partition_point(|range| range.end <= self.event);
        self.undone.get(next).is_some_and(|range| range.start <= self.event)
    }

    #[inline]
    fn origin(&self, event: &Event, statement: u32, sql: SqlText<'a>) -> Origin<'a> {
        Origin {
            commit: self.commit,
            file: &self.segment.log.name,
            offset: self.segment.file_offset(self.offset),
            bytes: self.bytes,
            event: self.event,
            row: 0,
            statement,
            timestamp: event.header.timestamp,
            server_id: event.header.server_id,
            thread_id: self.commit.thread_id,
            skips_foreign_keys: false,
            sql,
        }
    }

    #[cold]
    fn locate(&self, fault: EmitError) -> crate::Error {
        match fault {
            EmitError::Damaged(reason) => self.segment.undecodable(self.offset, &reason),
            EmitError::Other(error) => error,
        }
    }
}

impl<E: Emitter> Decoder<E> {
    pub fn new(reading: &ReadOptions) -> Self {
        Self {
            policy: reading.policy.clone(),
            warnings: reading.warnings.clone(),
            schema: Arc::default(),
            tables: Tables::default(),
            buffers: rows::Buffers::default(),
            variables: Variables::default(),
            inflated: Vec::new(),
            leading_bytes: 0,
        }
    }

    pub fn run(&mut self, chunk: &Chunk, emitter: &mut E) -> Result<()> {
        if !Arc::ptr_eq(&self.schema, &chunk.schema) {
            (self.schema, self.tables) = (chunk.schema.clone(), Tables::default());
        }
        let (part, mut decrypted) = (chunk.part.as_ref(), Vec::new());
        for piece in &chunk.pieces {
            let mut statement = Statement::default();
            self.end_statement(&mut statement);
            let (segment, commit, undone) = (&*chunk.segment, &piece.commit, &piece.undone[..]);
            let mut place =
                Place { segment, offset: piece.range.start, bytes: 0, event: piece.first_event, commit, undone, part };
            // The part that held these events has verified them.
            for (segment, offset) in part.iter().flat_map(|part| &part.context) {
                let place = Place {
                    segment,
                    offset: *offset,
                    event: part.and_then(|part| part.statement).unwrap_or(0),
                    ..place
                };
                let event = segment.whole_event(*offset, &mut decrypted)?;
                self.take(&event, &place, &mut statement, emitter).map_err(|fault| place.locate(fault))?;
            }
            while place.offset < piece.range.end {
                let event = segment.whole_event(place.offset, &mut decrypted)?;
                let role = event.header.role();
                place.bytes = self.leading_bytes + u64::from(event.header.length);
                self.leading_bytes = if matches!(role, Role::Rows | Role::Query | Role::Xid) { 0 } else { place.bytes };
                // The scan has verified these two, as it acted on them.
                if !matches!(role, Role::Gtid | Role::Xid) {
                    let verified = event.verify().map_err(EmitError::from);
                    verified
                        .and_then(|()| self.take(&event, &place, &mut statement, emitter))
                        .map_err(|fault| place.locate(fault))?;
                }
                place.event += u32::from(role != Role::Housekeeping);
                place.offset += u64::from(event.header.length);
            }
            if statement.joined.1 > 0 && part.is_none_or(|part| part.closes) {
                return Err(segment.damage(piece.range.start, &Malformed::new("a rows event lacks its last fragment")));
            }
            emitter.end_piece();
        }
        self.inflated.shrink_to(1 << 20);
        Ok(())
    }

    #[inline]
    fn end_statement(&mut self, statement: &mut Statement) {
        (statement.first_event, statement.text, statement.is_screened) = (None, Cow::default(), false);
        self.tables.end_statement();
        self.variables.clear();
    }

    #[inline(always)]
    fn take<'a>(
        &mut self,
        event: &Event,
        place: &Place<'a>,
        statement: &mut Statement<'a>,
        emitter: &mut E,
    ) -> EmitResult {
        let role = event.header.role();
        if role == Role::Annotation {
            self.end_statement(statement);
        }
        if matches!(role, Role::Annotation | Role::TableMap) {
            statement.first_event.get_or_insert(place.event);
        }
        match role {
            Role::Annotation => statement.text = annotation_at(event, place),
            Role::TableMap => self.map_table(event, place.segment.format.flavour, emitter)?,
            Role::Rows => self.rows(event, place, statement, emitter)?,
            Role::RowsFragment => self.fragment(event, place, statement, emitter)?,
            Role::Query => {
                self.query(event, place, emitter)?;
                self.end_statement(statement);
            }
            _ if event.header.kind == kind::INTVAR => {
                self.variables.insert_id = events::insert_id(event.body)?.or(self.variables.insert_id)
            }
            _ if event.header.kind == kind::USER_VAR => self.variables.read_user_variable(event.body)?,
            _ => {}
        }
        Ok(())
    }

    fn fragment<'a>(
        &mut self,
        event: &Event,
        place: &Place<'a>,
        statement: &mut Statement<'a>,
        emitter: &mut E,
    ) -> EmitResult {
        let (fragment, (joined, count)) = (Fragment::parse(event.body)?, &mut statement.joined);
        *count += 1;
        if fragment.number != *count || (joined.len() + fragment.data.len()) as u64 > Fragment::MAX_JOINED_LEN {
            return Err(Malformed::new("the fragments of a rows event are out of order, or exceed 8 GiB").into());
        }
        joined.extend_from_slice(fragment.data);
        if fragment.number < fragment.total {
            return Ok(());
        }
        let (joined, _) = std::mem::take(&mut statement.joined);
        self.leading_bytes = 0;
        match Event::new(&joined, false)? {
            whole if whole.header.role() == Role::Rows => self.rows(&whole, place, statement, emitter),
            _ => Err(Malformed::new("fragments join to something other than a rows event").into()),
        }
    }
}

/// The text, borrowed from the map unless it had to be decrypted.
#[inline]
fn annotation_at<'a>(event: &Event, place: &Place<'a>) -> Cow<'a, [u8]> {
    let text = events::annotation(event);
    if place.segment.cipher.is_some() {
        return text.to_vec().into();
    }
    let end = place.offset + (HEADER_LEN + event.body.len()) as u64;
    place.segment.window.range(end - text.len() as u64, end).into()
}
