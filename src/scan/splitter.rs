//! Cuts a transaction that cannot go as one piece: it is large, holds DDL, or lies in several segments.

use std::ops::Range;

use super::chunk::{AppliedDdl, Chunk, Part, Sizing, TransactionSlice};
use crate::binlog::Decoded;
use crate::binlog::event::{Event, Role, kind};

use crate::binlog::query::Query;
use crate::binlog::rows::{Fragment, Rows};
use crate::change::Transaction;
use crate::error::Result;
use crate::schema::{Context, Record, SchemaHistory};
use crate::source::{PageCursor, SegmentRange};
use crate::sql::ddl::Ddl;
use crate::sql::statement::Statement;
use crate::sql::{Cursor, Dialect};

/// The DDL statement that a Query event holds, if it holds one.
pub(super) fn ddl_in(
    span: &SegmentRange,
    event: &Event,
    transaction: &Transaction,
    inflated: &mut Vec<u8>,
) -> Decoded<Option<(Ddl, Context)>> {
    let query = Query::parse(event, inflated)?;
    let session = query.session();
    let is_from_query = transaction.creates_from_query;
    let dialect = Dialect::of(&query, &session, span.segment.format.flavour, is_from_query);
    let Statement::Definition(cursor) = Statement::classify(Cursor::new(query.sql, dialect, query.database)) else {
        return Ok(None);
    };
    let context = Context {
        connection: (event.header.server_id, query.thread_id),
        dialect,
        server_charset: session.server_charset,
        surely_created: session.has_ddl_xid || is_from_query,
        is_from_query,
    };
    Ok(Ddl::parse(cursor).map(|ddl| (ddl, context)))
}

/// Calls `visit` with each event, its span and its offset.
pub(super) fn each_event(
    spans: &[SegmentRange],
    mut visit: impl FnMut(&SegmentRange, u64, &Event) -> Result<()>,
) -> Result<()> {
    let mut decrypted = Vec::new();
    for span in spans {
        let (mut at, mut trail) = (span.range.start, PageCursor::starting_at(span.range.start));
        while at < span.range.end {
            let event = span.segment.whole_event(at, &mut decrypted)?;
            visit(span, at, &event)?;
            at += u64::from(event.header.length);
            trail.follow(&span.segment.window, at);
        }
    }
    Ok(())
}

pub fn verify(spans: &[SegmentRange]) -> Result<()> {
    each_event(spans, |span, at, event| event.verify().map_err(|reason| span.segment.damage(at, &reason)))
}

pub fn each_ddl(
    spans: &[SegmentRange],
    transaction: &Transaction,
    mut visit: impl FnMut(&Ddl, &Context),
) -> Result<()> {
    let mut inflated = Vec::new();
    each_event(spans, |span, at, event| {
        let segment = &span.segment;
        if event.header.role() == Role::Query {
            let found =
                ddl_in(span, event, transaction, &mut inflated).map_err(|reason| segment.undecodable(at, &reason))?;
            found.iter().for_each(|(ddl, context)| visit(ddl, context));
        }
        Ok(())
    })
}

/// The table maps end here, but a statement's text also covers rows that follow those of a sequence.
fn end_rows(state: &mut Part) {
    state.context.truncate(usize::from(state.is_annotated));
    state.statement.take_if(|_| !state.is_annotated);
}

/// Fragments stay in the context only until their event is whole, and that event may end the statement.
fn follow_fragment(event: &Event, state: &mut Part, joined_start: &mut Vec<u8>) -> Decoded<()> {
    // After the inner header and the table id come the flags.
    const FLAGS_AT: usize = 19 + 6;
    let fragment = Fragment::parse(event.body)?;
    if fragment.number == 1 {
        joined_start.clear();
    }
    joined_start.extend(fragment.data.iter().take((FLAGS_AT + 1).saturating_sub(joined_start.len())));
    if fragment.number == fragment.total {
        state.context.truncate(state.context.len().saturating_sub(fragment.total as usize));
        if joined_start.get(FLAGS_AT).is_some_and(|flags| flags & 1 == 1) {
            end_rows(state);
        }
    }
    Ok(())
}

pub struct Splitter<'a> {
    pub commit: &'a Transaction,
    pub undone: &'a [Range<u32>],
    pub has_ddl: bool,
    pub sizing: &'a Sizing,
    pub history: &'a mut SchemaHistory,
    /// What completes the definition that the transaction's DDL gives.
    pub completions: Vec<Record>,
}

impl Splitter<'_> {
    /// Emits the parts in order, applying each DDL statement between the parts around it.
    pub fn run(self, spans: &[SegmentRange], mut emit: impl FnMut(Chunk) -> Result<()>) -> Result<()> {
        let Self { commit, undone, has_ddl, sizing, history, mut completions } = self;
        // The statement under way, the next event's place, and the part being filled.
        let (mut state, mut place, mut open) = (Part::default(), 0, None::<Chunk>);
        let (mut inflated, mut joined_start, mut must_cut) = (Vec::new(), Vec::new(), false);
        each_event(spans, |span, at, event| {
            let (segment, role) = (&span.segment, event.header.role());
            let damage = |reason| segment.undecodable(at, &reason);
            let ddl = if has_ddl && role == Role::Query {
                ddl_in(span, event, commit, &mut inflated).map_err(damage)?
            } else {
                None
            };
            let is_full =
                open.as_ref().is_some_and(|chunk| chunk.bytes() >= sizing.chunk_bytes() && role != Role::RowsFragment);
            if std::mem::take(&mut must_cut) || is_full || ddl.is_some() || at == span.range.start {
                open.take().map(&mut emit).transpose()?;
            }
            let ddl =
                ddl.map(|(ddl, context)| AppliedDdl { effects: history.apply(&ddl.action, &context), kind: ddl.kind });
            if ddl.is_some() {
                completions.drain(..).for_each(|record| history.complete_with(record));
            }
            let chunk = open.get_or_insert_with(|| Chunk {
                segment: segment.clone(),
                schema: history.schema().clone(),
                pieces: vec![TransactionSlice {
                    range: at..at,
                    first_event: place,
                    commit: commit.clone(),
                    undone: undone.to_vec(),
                }],
                part: Some(state.clone()),
            });
            chunk.pieces[0].range.end = at + u64::from(event.header.length);
            if let (Some(ddl), Some(part)) = (ddl, &mut chunk.part) {
                part.ddl = Some(ddl);
                must_cut = true;
            }

            match role {
                Role::Housekeeping => return Ok(()),
                Role::Query => state = Part::default(),
                // The worker verifies the event; until then a wrong one may pass for the middle of a statement.
                Role::Rows if Rows::parse(event).is_ok_and(|rows| rows.ends_statement) => end_rows(&mut state),
                Role::QueryContext if matches!(event.header.kind, kind::BEGIN_LOAD_QUERY | kind::APPEND_BLOCK) => {}
                Role::Annotation | Role::TableMap | Role::QueryContext | Role::RowsFragment => {
                    if role == Role::QueryContext && state.is_annotated {
                        state = Part::default();
                    } else if role == Role::Annotation {
                        state = Part { is_annotated: true, ..Part::default() };
                    }
                    state.statement.get_or_insert(place);
                    state.context.push((segment.clone(), at));
                    if role == Role::RowsFragment {
                        follow_fragment(event, &mut state, &mut joined_start).map_err(damage)?;
                    }
                }
                _ => {}
            }
            place += 1;
            Ok(())
        })?;
        open.into_iter().try_for_each(|mut last| {
            last.part.iter_mut().for_each(|part| part.closes = true);
            emit(last)
        })
    }
}
