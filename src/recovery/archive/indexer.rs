//! Reads a log through, verifies every event, and makes its index.

use std::collections::{BTreeSet, HashSet};

use crate::base::error::{Error, Result};
use crate::binlog::Decoded;
use crate::binlog::event::{Event, Role};
use crate::binlog::position::{BinlogName, Bookmark};
use crate::binlog::query::Query;
use crate::binlog::table_map::{self, TableMap};
use crate::input::reader::transaction_events::{ddl_in, each_event};
use crate::input::reader::{Encounter, LogReader, Outcome, ReaderOptions, ScannedTransaction};
use crate::input::source::index::{Index, Outline, OutlinedDdl};
use crate::input::source::{Listing, SegmentRange, Source};
use crate::schema::sql::ddl::{Action, ColumnSource};
use crate::schema::sql::dml::Dml;
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, Dialect, TableName, redact};

/// The index must stay below its own limit, with this in base64 and as text.
const MOST_OUTLINE_BYTES: usize = 2 << 20;

#[derive(Default)]
struct Indexer {
    index: Index,
    tables: BTreeSet<TableName>,
    /// Their descriptions.
    seen_maps: HashSet<Vec<u8>>,
    prepared: HashSet<String>,
    outline_bytes: usize,
}

/// Fails on damage. An index of an encrypted log must not be stored, as it has names in clear.
pub fn index_of(source: &mut dyn Source, log: &BinlogName, options: &ReaderOptions) -> Result<Index> {
    let listing = Listing { logs: vec![log.clone()], newest_size: u64::MAX, ..Listing::default() };
    let options = ReaderOptions { ends_whole: true, ..options.clone() };
    let mut indexer = Indexer::default();
    indexer.index = Index {
        version: Index::VERSION,
        stored_bytes: source.size(log)?,
        outline: Some(Outline::default()),
        ..indexer.index
    };
    let mut reader = LogReader::new(source, &listing, &options, Bookmark::default());
    let mut scanned = ScannedTransaction::default();
    let mut has_begun = false;
    loop {
        match reader.next(&mut scanned)? {
            Encounter::Boundary(boundary) if !has_begun => {
                indexer.index.first_time = boundary.opened.map_or(indexer.index.first_time, |opened| opened.time);
                indexer.take_start(&reader);
            }
            // As in a relay log.
            Encounter::Boundary(_) => indexer.index.outline = None,
            Encounter::Transaction => {
                has_begun = true;
                indexer.take_transaction(&reader, &scanned)?;
                reader.pass(&scanned);
            }
            Encounter::End => break,
        }
    }
    let Bookmark { position, gtids, gtid_coverage, .. } = reader.bookmark().clone();
    let Indexer { index, tables, prepared, .. } = indexer;
    // A log with an accepted gap must be read, so that the gap is met.
    let is_plain = reader.has_passed_closing_event() && prepared.is_empty() && options.accepted_gaps.is_empty();
    Ok(Index {
        log_bytes: position.ok_or_else(|| Error::lasting(format!("{log} has no event")))?.offset,
        last_time: index.last_time.max(index.first_time),
        gtids_after: gtids,
        coverage_after: gtid_coverage,
        tables: tables.into_iter().collect(),
        outline: index.outline.filter(|_| is_plain),
        ..index
    })
}

impl Indexer {
    fn take_start(&mut self, reader: &LogReader) {
        self.index.gtids_before.clone_from(&reader.bookmark().gtids);
        let start = reader.segment().mapping.range(0, reader.offset());
        self.index.outline.take_if(|_| start.is_empty());
        if let Some(outline) = &mut self.index.outline {
            outline.start = start.to_vec();
        }
    }

    fn take_transaction(&mut self, reader: &LogReader, scanned: &ScannedTransaction) -> Result<()> {
        let ranges = reader.ranges(scanned);
        let mut sql = String::new();
        // The outline cannot have DDL that comes with rows or values, nor one half of an XA transaction.
        let mut fits_outline = match &scanned.outcome {
            Outcome::Prepared(xid) => self.prepared.insert(xid.clone()),
            Outcome::XaCommit(xid) | Outcome::XaRollback(xid) => self.prepared.remove(xid),
            Outcome::Committed | Outcome::Void => {
                !scanned.has_ddl || ranges.len() == 1 && !scanned.transaction.creates_from_query
            }
        };
        each_event(&ranges, |events, offset, event| {
            events.segment.verify(event).map_err(|reason| events.segment.damage(offset, &reason))?;
            let taken = self.take_event(events, event, scanned, &mut sql);
            taken.map(|fits| fits_outline &= fits).map_err(|reason| events.segment.undecodable(offset, &reason))
        })?;
        self.index.last_time = self.index.last_time.max(scanned.transaction.timestamp);
        self.index.has_anonymous |= scanned.transaction.gtid.is_none();
        self.outline_bytes += if scanned.has_ddl { scanned.bytes() as usize } else { 0 };
        self.index.outline.take_if(|_| !fits_outline || self.outline_bytes > MOST_OUTLINE_BYTES);
        if let Some(outline) = self.index.outline.as_mut().filter(|_| scanned.has_ddl) {
            let SegmentRange { segment, range } = &ranges[0];
            let events = segment.mapping.range(range.start, range.end).to_vec();
            outline.ddl.push(OutlinedDdl {
                offset: range.start,
                sql,
                gtids_before: reader.bookmark().gtids.clone(),
                events,
            });
        }
        Ok(())
    }

    /// Returns whether an outline may have it.
    fn take_event(
        &mut self,
        events: &SegmentRange,
        event: &Event,
        scanned: &ScannedTransaction,
        sql: &mut String,
    ) -> Decoded<bool> {
        if event.header.role() == Role::TableMap {
            let (_, description) = table_map::split_id(event.body)?;
            if !self.seen_maps.contains(description) {
                let (database, table) = TableMap::names(description)?;
                self.tables.insert(TableName::new(database, table));
                self.seen_maps.insert(description.to_vec());
            }
        }
        if event.header.role() != Role::Query {
            return Ok(true);
        }
        let mut inflated = Vec::new();
        let query = Query::parse(event, &mut inflated)?;
        let dialect = Dialect::of(
            &query,
            &query.session(),
            events.segment.format.flavour,
            scanned.transaction.creates_from_query,
        );
        match Statement::classify(Cursor::new(query.sql, dialect, query.database)) {
            Statement::Change(cursor) => {
                if let Some(Dml { targets, .. }) = Dml::parse(cursor) {
                    self.index.has_unknown_tables |= targets.is_empty();
                    self.tables.extend(targets.into_iter().map(|target| target.table));
                }
                Ok(true)
            }
            Statement::Definition(_) => {
                *sql = String::from_utf8_lossy(&redact::without_credentials(query.sql, dialect)).into_owned();
                let action = ddl_in(events, event, &scanned.transaction)?.map(|logged| logged.ddl.action);
                let is_filled =
                    |origin: &ColumnSource| matches!(origin, ColumnSource::Select { .. } | ColumnSource::Query);
                Ok(!matches!(action, Some(Action::CreateTable(create)) if is_filled(&create.origin)))
            }
            _ => Ok(true),
        }
    }
}
