//! A second look at the events of a transaction that the reader has found whole.

use std::collections::BTreeSet;

use crate::base::error::Result;
use crate::binlog::Decoded;
use crate::binlog::event::{Event, Role};
use crate::binlog::query::Query;
use crate::binlog::table_map::{self, TableMap};
use crate::change::Transaction;
use crate::input::source::{PageCursor, SegmentRange};
use crate::schema::sql::ddl::Ddl;
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, Dialect, TableName};
use crate::schema::{Connection, Context};

/// A DDL statement, with the session that ran it.
pub struct LoggedDdl {
    pub ddl: Ddl,
    pub context: Context,
}

/// Calls `visit` with each event, its range and its offset.
pub fn each_event(
    ranges: &[SegmentRange],
    mut visit: impl FnMut(&SegmentRange, u64, &Event) -> Result<()>,
) -> Result<()> {
    let mut decrypted = Vec::new();
    for events in ranges {
        let mut offset = events.range.start;
        let mut pages = PageCursor::starting_at(offset);
        while offset < events.range.end {
            let event = events.segment.whole_event(offset, &mut decrypted)?;
            visit(events, offset, &event)?;
            offset += u64::from(event.header.length);
            pages.follow(&events.segment.mapping, offset);
        }
    }
    Ok(())
}

pub fn verify(ranges: &[SegmentRange]) -> Result<()> {
    each_event(ranges, |events, offset, event| {
        events.segment.verify(event).map_err(|reason| events.segment.damage(offset, &reason))
    })
}

pub fn mapped_tables(ranges: &[SegmentRange]) -> Result<Vec<TableName>> {
    let mut tables = BTreeSet::new();
    each_event(ranges, |events, offset, event| {
        if event.header.role() == Role::TableMap {
            let names = table_map::split_id(event.body).and_then(|(_, description)| TableMap::names(description));
            let (database, table) = names.map_err(|reason| events.segment.undecodable(offset, &reason))?;
            tables.insert(TableName { database, table });
        }
        Ok(())
    })?;
    Ok(Vec::from_iter(tables))
}

pub fn each_ddl(
    ranges: &[SegmentRange],
    transaction: &Transaction,
    mut visit: impl FnMut(&Ddl, &Context),
) -> Result<()> {
    each_event(ranges, |events, offset, event| {
        let found = ddl_in(events, event, transaction).map_err(|reason| events.segment.undecodable(offset, &reason))?;
        if let Some(LoggedDdl { ddl, context }) = found {
            visit(&ddl, &context);
        }
        Ok(())
    })
}

/// `None` for any event but a Query that holds DDL.
pub fn ddl_in(events: &SegmentRange, event: &Event, transaction: &Transaction) -> Decoded<Option<LoggedDdl>> {
    if event.header.role() != Role::Query {
        return Ok(None);
    }
    let mut inflated = Vec::new();
    let query = Query::parse(event, &mut inflated)?;
    let session = query.session();
    let is_from_query = transaction.creates_from_query;
    let dialect = Dialect::of(&query, &session, events.segment.format.flavour, is_from_query);
    let Statement::Definition(cursor) = Statement::classify(Cursor::new(query.sql, dialect, query.database)) else {
        return Ok(None);
    };
    let context = Context {
        connection: Connection { server_id: event.header.server_id, thread_id: query.thread_id },
        dialect,
        server_charset: session.server_charset,
        surely_created: session.has_ddl_xid || is_from_query,
        marks_innodb_ddl: session.uses_ddl_xids,
        may_use_temporary: query.is_thread_specific,
        is_from_query,
        forgets_inline_keys: events.segment.format.forgets_inline_keys,
    };
    Ok(Ddl::parse(cursor).map(|ddl| LoggedDdl { ddl, context }))
}
