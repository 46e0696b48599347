//! `binferry events`, whose last column is worded as in `SHOW BINLOG EVENTS`.

use std::ops::{ControlFlow, Range};

use serde_json::json;

use super::each_file::{FoundEvent, each_file};
use super::table::Table;
use crate::base::error::Result;
use crate::binlog::event::{Event, Role, kind};
use crate::binlog::format::{Flavour, FormatDescription};
use crate::binlog::gtid::{self, GtidEvent, XaPrepare};
use crate::binlog::position::{EventRange, GtidSet, Side, local_time};
use crate::binlog::query::{self, Query};
use crate::binlog::rows::Rows;
use crate::binlog::table_map::{self, TableMap};
use crate::binlog::{Decoded, little_endian};
use crate::change::SqlText;
use crate::change::filter::{is_grant_table, is_grant_table_name};
use crate::input::options::ReadOptions;
use crate::input::source::Segment;
use crate::pipeline::driver::LogRange;
use crate::pipeline::progress::LogBar;
use crate::schema::sql::dml::Dml;
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, Dialect, TableName, disclosure, quote_identifier, redact};

pub fn events(options: &ReadOptions, log_range: &LogRange, wanted: Range<u64>, as_json: bool) -> Result<()> {
    let mut table = Table::new(as_json);
    let mut count = 0;
    let has_masks = !options.policy.masks.is_empty();
    let mut range = EventRange::new(log_range.from.clone(), log_range.to.clone());
    let outcome = each_file(options, log_range, LogBar::new(&log_range.sources, true)?, |mut events| {
        while let Some(FoundEvent { segment, offset, event }) = events.next()? {
            match range.side_of(segment.log.at(offset), &event) {
                Side::Outside => continue,
                Side::Within if count < wanted.end => count += 1,
                _ => return Ok(ControlFlow::Break(())),
            }
            if count > wanted.start {
                let annotates_grants = event.header.role() == Role::Annotation
                    && maps_grant_table(&segment, offset + u64::from(event.header.length));
                let info = info(&event, segment.format.flavour, !has_masks && !annotates_grants)
                    .map_err(|reason| segment.undecodable(offset, &reason))?;
                table.add(&json!({
                    "file": segment.log.name,
                    "pos": offset,
                    "time": local_time(event.header.timestamp),
                    "type": kind::name(event.header.kind),
                    "server_id": event.header.server_id,
                    "end_pos": offset + u64::from(event.header.length),
                    "info": info,
                }))?;
            }
        }
        Ok(ControlFlow::Continue(()))
    });
    table.flush().and(outcome)?;
    log_range.require_transaction(count > 0 || wanted.end == 0)
}

/// Whether one of the table maps that start at this offset is of a grant table.
fn maps_grant_table(segment: &Segment, mut at: u64) -> bool {
    let mut decrypted = Vec::new();
    let mut has_map = false;
    while let Ok(Some(event)) = segment.event(at, &mut decrypted)
        && event.header.role() == Role::TableMap
    {
        let map = table_map::split_id(event.body)
            .and_then(|(_, description)| TableMap::parse(description, segment.format.flavour));
        if map.map_or(true, |map| is_grant_table(&TableName::new(map.database, map.table))) {
            return true;
        }
        has_map = true;
        at += u64::from(event.header.length);
    }
    // The maps are not written yet, so it cannot be told.
    !has_map
}

fn changes_grant_table(statement: Cursor) -> bool {
    let Statement::Change(cursor) = Statement::classify(statement) else { return false };
    match Dml::parse(cursor) {
        Some(dml) if !dml.targets.is_empty() => dml.targets.iter().any(|target| is_grant_table(&target.table)),
        _ => disclosure::mentions(cursor, is_grant_table_name),
    }
}

/// Passwords are taken out of statements. With masking rules no text is shown, since nothing here knows the tables.
fn info(event: &Event, flavour: Flavour, shows_text: bool) -> Decoded<String> {
    let body = event.body;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let number = |range: Range<usize>| little_endian(body.get(range).unwrap_or_default());
    let rest = |at: usize| body.get(at..).unwrap_or_default();
    let statement = |sql: &[u8], dialect: Dialect, shows_text: bool| {
        let bytes = if shows_text { redact::without_credentials(sql, dialect) } else { b"(withheld)".to_vec() };
        SqlText { bytes: &bytes, charset: Some(dialect.charset), database: "" }.to_utf8().into_owned()
    };
    Ok(match (event.header.role(), event.header.kind) {
        (Role::Query, _) => {
            const SUPPRESS_USE: u16 = 0x08;
            let mut inflated = Vec::new();
            let query = Query::parse(event, &mut inflated)?;
            let dialect = Dialect::of(&query, &query.session(), flavour, false);
            let changes_grants = changes_grant_table(Cursor::new(query.sql, dialect, query.database));
            let sql = statement(query.sql, dialect, shows_text && !changes_grants);
            if query.database.is_empty() || event.header.flags & SUPPRESS_USE != 0 {
                sql
            } else {
                format!("use {}; {sql}", quote_identifier(query.database))
            }
        }
        (Role::Annotation, _) => statement(query::annotation(event), Dialect::PLAIN, shows_text),
        (Role::TableMap, _) => {
            let (id, description) = table_map::split_id(body)?;
            TableMap::parse(description, flavour)
                .map(|map| format!("table_id: {id} ({}.{})", map.database, map.table))?
        }
        (Role::Rows, _) => Rows::parse(event).map(|rows| {
            format!("table_id: {}{}", rows.table_id, if rows.ends_statement { " flags: STMT_END_F" } else { "" })
        })?,
        (Role::Gtid, _) => {
            let opening = GtidEvent::parse(event)?;
            let gtid = opening.gtid.map_or("ANONYMOUS".into(), |gtid| gtid.to_string());
            format!("{}GTID {gtid}", if opening.standalone { "" } else { "BEGIN " })
        }
        (Role::Xid, _) => format!("COMMIT /* xid={} */", number(0..8)),
        (Role::XaPrepare, _) => format!("XA PREPARE {}", XaPrepare::parse(body)?.xid),
        (Role::Format, _) => {
            format!("Server ver: {}, Binlog ver: 4", FormatDescription::parse(event.raw)?.server_version)
        }
        (Role::Incident, _) => format!("#{} (LOST_EVENTS)", number(0..2)),
        (_, kind::GTID_LIST) => {
            format!("[{}]", gtid::gtid_list(body)?.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
        }
        (_, kind::PREVIOUS_GTIDS) => GtidSet::listed_in(event)?.unwrap_or_default().to_string(),
        (_, kind::BINLOG_CHECKPOINT) => text(rest(4)),
        (_, kind::ROTATE) => format!("{};pos={}", text(rest(8)), number(0..8)),
        (_, kind::INTVAR) => format!("{}INSERT_ID={}", if number(0..1) == 1 { "LAST_" } else { "" }, number(1..9)),
        (_, kind::RAND) => format!("rand_seed1={},rand_seed2={}", number(0..8), number(8..16)),
        (_, kind::USER_VAR) => format!("@{}", quote_identifier(&text(query::user_variable(body)?.0))),
        (_, kind::BEGIN_LOAD_QUERY | kind::APPEND_BLOCK) => {
            format!(";file_id={};block_len={}", number(0..4), rest(4).len())
        }
        _ => String::new(),
    })
}
