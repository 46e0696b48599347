//! The keys of a message, and their order.

use std::sync::Arc;

use chrono::{Local, TimeZone};

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::further_keys::write_further_keys;
use super::value::{Column, write_literal};
use crate::base::escape;
use crate::base::settings::value::{flag, size};
use crate::binlog::Decoded;
use crate::change::statement::Field;
use crate::change::{
    DdlChange, EmitResult, FormatNeeds, Image, LoadMarker, MarkerKind, Operation, Origin, RowChange, StatementChange,
    TablePlan,
};
use crate::messages::format::json::{Keys, close, write_opening};
use crate::messages::format::origin_keys::{OriginKeys, Wanted};
use crate::pipeline::format::{Format, Limit, MessageWriter, TransactionPosition};
use crate::pipeline::message::Encoding;
use crate::schema::sql::TableName;

const KEYS: Keys = Keys { database: "Database", table: "Table", position: "Position", gtid: "Gtid", id: "Id" };

#[derive(Deserialize, DocumentedFieldsOpt, Default)]
#[serde(default)]
pub struct Settings {
    /// The most text in a statement's later messages. `0` leaves it empty in all. Default: `1024`.
    #[serde(deserialize_with = "size::<0, _, _>")]
    raw_query_max_bytes: Option<usize>,
    /// Add the position. Default: `false`.
    #[serde(deserialize_with = "flag")]
    output_binlog_position: bool,
    /// Add the GTID. Default: `false`.
    #[serde(deserialize_with = "flag")]
    output_gtid_position: bool,
    /// Add the change's id. Default: `false`.
    #[serde(deserialize_with = "flag")]
    output_id: bool,
    /// Name the key's columns. Default: `false`.
    #[serde(deserialize_with = "flag")]
    output_primary_key_columns: bool,
    /// Mark a transaction's last message. Default: `false`; `true` in Maxwell's format.
    #[serde(deserialize_with = "flag")]
    output_commit_info: bool,
}

pub struct Table {
    /// From the opening brace to the table's name.
    opening: Vec<u8>,
    columns: Vec<Column>,
    /// `PrimaryKey` with its comma, or nothing if it is not asked for.
    key_member: Vec<u8>,
}

/// It is aligned so that no two workers' clones share a cache line.
#[derive(Clone)]
#[repr(align(128))]
pub struct Dumont {
    text_limit: Limit,
    origin_keys: OriginKeys,
    names_key_columns: bool,
    marks_commits: bool,
    processed_at: CachedTime,
    logged_at: CachedTime,
    /// Where each column of an update's `Data` starts, and where the last ends.
    member_starts: Vec<usize>,
    /// Those of the tables of the latest statement events.
    openings: Vec<(Arc<TableName>, Vec<u8>)>,
}

/// A time as text. Nearly every message has the same second as the one before.
#[derive(Clone, Default)]
struct CachedTime {
    seconds: Option<u64>,
    text: String,
}

impl CachedTime {
    #[inline(always)]
    fn get(&mut self, seconds: u64, spell: impl FnOnce() -> String) -> &[u8] {
        if self.seconds != Some(seconds) {
            self.seconds = Some(seconds);
            self.text = spell();
        }
        self.text.as_bytes()
    }
}

impl Format for Dumont {
    const ENCODING: Encoding = Encoding::JSON;
    const WRITES_EVERY_ROW: bool = true;
    type Settings = Settings;
    type Table = Table;

    fn new(settings: Settings) -> Self {
        let wanted = Wanted {
            position: settings.output_binlog_position,
            gtid: settings.output_gtid_position,
            id: settings.output_id,
        };
        Self {
            text_limit: Limit::later_bytes(settings.raw_query_max_bytes),
            origin_keys: OriginKeys::new(wanted, &KEYS),
            names_key_columns: settings.output_primary_key_columns,
            marks_commits: settings.output_commit_info,
            processed_at: CachedTime::default(),
            logged_at: CachedTime::default(),
            member_starts: Vec::new(),
            openings: Vec::new(),
        }
    }

    fn needs(&self) -> FormatNeeds {
        FormatNeeds { removals: true, cascades: true, ..FormatNeeds::default() }
    }

    fn prepare(&self, table: &TablePlan) -> Table {
        let mut key_member = String::new();
        if self.names_key_columns {
            let names = table.key_columns.as_ref().map_or("null".into(), |columns| columns.to_json());
            key_member = format!(",\"PrimaryKey\":{names}");
        }
        let mut opening = Vec::new();
        write_opening(&table.name, &KEYS, &mut opening);
        let columns = table.published.iter().map(|&index| Column::new(table, index)).collect();
        Table { opening, columns, key_member: key_member.into() }
    }

    #[inline]
    fn row(&mut self, origin: &Origin, change: &RowChange, table: &Table, message: &mut MessageWriter) -> EmitResult {
        message.push(&table.opening);
        // Each of the usual three is a copy of fixed size.
        match (origin.cascade, change.operation()) {
            (None, Operation::Insert) => self.open_data("INSERT", message),
            (None, Operation::Update) => self.open_data("UPDATE", message),
            (None, _) => self.open_data("DELETE", message),
            (Some(_), operation) => self.open_data(&format!("CASCADE {}", type_name(operation)), message),
        }
        if let (Some(before), Some(after)) = (&change.before, &change.after) {
            self.write_update(before, after, table, message)?;
        } else {
            write_image(change.after.as_ref(), table, message)?;
            open_old(message);
            write_image(change.before.as_ref(), table, message)?;
        }
        self.write_query_and_time(origin, message);
        if origin.load.is_some() {
            message.push(b",\"Snapshot\":true");
        }
        if let Some(keys @ [_, ..]) = origin.cascade {
            write_further_keys(keys, message.out);
        }
        if self.names_key_columns && origin.cascade.is_none() {
            message.push(&table.key_member);
        }
        self.end(origin, message);
        Ok(())
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange, message: &mut MessageWriter) {
        self.write_known_opening(change.name, message.out);
        self.open_data(type_name(change.operation), message);
        write_fields(change.data, message.out);
        open_old(message);
        write_fields(change.old, message.out);
        self.write_query_and_time(origin, message);
        if change.operation != Operation::Truncate {
            message.push(b",\"Statement\":true");
        }
        self.end(origin, message);
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange, message: &mut MessageWriter) {
        self.write_without_values(origin, &change.effect.name, &change.kind.to_string(), message);
    }

    fn load_marker(&mut self, origin: &Origin, table: &TablePlan, marker: LoadMarker, message: &mut MessageWriter) {
        let type_name = match marker.kind {
            _ if marker.is_partial => return,
            MarkerKind::Begin => "SNAPSHOT BEGIN",
            MarkerKind::End => "SNAPSHOT END",
        };
        self.write_without_values(origin, &table.name, type_name, message);
    }

    fn write_position(&self, position: TransactionPosition, out: &mut Vec<u8>) {
        if position.is_last {
            out.extend_from_slice(b",\"Commit\":true");
        }
    }
}

impl Dumont {
    /// Most columns of an update stay as they were, and `Old` gets a copy of their text in `Data`.
    fn write_update(
        &mut self,
        before: &Image,
        after: &Image,
        table: &Table,
        message: &mut MessageWriter,
    ) -> Decoded<()> {
        self.member_starts.clear();
        for column in &table.columns {
            self.member_starts.push(message.out.len());
            column.write(after, message)?;
        }
        self.member_starts.push(message.out.len());
        open_old(message);
        for (column, &[start, end]) in table.columns.iter().zip(self.member_starts.array_windows()) {
            if before.stores_same_as(after, column.index) {
                // The last member's comma has become a brace.
                message.out.extend_from_within(start..end - 1);
                message.out.push(b',');
            } else {
                column.write(before, message)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn write_known_opening(&mut self, name: &Arc<TableName>, out: &mut Vec<u8>) {
        const MOST_KEPT: usize = 32;
        if let Some((_, opening)) = self.openings.iter().find(|(known, _)| Arc::ptr_eq(known, name)) {
            return out.extend_from_slice(opening);
        }
        let start = out.len();
        write_opening(name, &KEYS, out);
        self.openings.truncate(MOST_KEPT - 1);
        self.openings.insert(0, (name.clone(), out[start..].to_vec()));
    }

    fn write_without_values(
        &mut self,
        origin: &Origin,
        name: &TableName,
        type_name: &str,
        message: &mut MessageWriter,
    ) {
        write_opening(name, &KEYS, message.out);
        self.open_data(type_name, message);
        open_old(message);
        self.write_query_and_time(origin, message);
        self.end(origin, message);
    }

    /// Writes `Type` and `Ts`, and opens `Data`.
    #[inline(always)]
    fn open_data(&mut self, type_name: &str, message: &mut MessageWriter) {
        message.push(b",\"Type\":\"");
        message.push(type_name.as_bytes());
        message.push(b"\",\"Ts\":");
        let now = message.now.as_secs();
        message.clock(self.processed_at.get(now, || now.to_string()));
        message.push(b",\"Data\":{");
    }

    /// Closes `Old`, and writes `RawQuery` and `DbTs`.
    #[inline]
    fn write_query_and_time(&mut self, origin: &Origin, message: &mut MessageWriter) {
        close(b'}', message.out);
        message.push(b",\"RawQuery\":");
        message.json_statement_text(origin, self.text_limit);
        message.push(self.logged_at.get(origin.timestamp.into(), || {
            let time = Local.timestamp_opt(origin.timestamp.into(), 0).single().unwrap_or_default();
            time.format(",\"DbTs\":\"%y%m%d %H:%M:%S\"").to_string()
        }));
    }

    #[inline(always)]
    fn end(&mut self, origin: &Origin, message: &mut MessageWriter) {
        self.origin_keys.write(origin, message.out);
        if self.marks_commits {
            // Only a transaction's last message has anything here.
            message.position(|_, _| {});
        }
        message.push(b"}");
    }
}

/// Closes `Data`, and opens `Old`.
#[inline(always)]
fn open_old(message: &mut MessageWriter) {
    close(b'}', message.out);
    message.push(b",\"Old\":{");
}

fn write_image(image: Option<&Image>, table: &Table, message: &mut MessageWriter) -> Decoded<()> {
    let Some(image) = image else { return Ok(()) };
    for column in &table.columns {
        column.write(image, message)?;
    }
    Ok(())
}

fn type_name(operation: Operation) -> &'static str {
    match operation {
        Operation::Insert => "INSERT",
        Operation::Update => "UPDATE",
        Operation::Delete => "DELETE",
        Operation::Truncate => "TRUNCATE",
        Operation::Ddl => "DDL",
        Operation::Snapshot => "SNAPSHOT",
        Operation::Transaction => "TRANSACTION",
    }
}

fn write_fields(fields: &[Field], out: &mut Vec<u8>) {
    for field in fields {
        escape::json_string(field.name.as_bytes(), out);
        out.push(b':');
        write_literal(field.literal.value(), out);
    }
}
