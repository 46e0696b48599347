//! The default message, in which every value is an SQL literal inside a JSON string.

use chrono::{Local, TimeZone};

use super::encoder::{Encoder, Prepared, close};
use super::query_text::Limit;
use super::{Style, escape, write_number};
use crate::binlog::Decoded;
use crate::binlog::value::{Value, write_float};
use crate::change::statement::Field;
use crate::change::{DdlChange, Image, Operation, Origin, RowChange, StatementChange};

/// `Ts` and `DbTs` as text, since nearly every message has the seconds of the one before.
#[derive(Default)]
pub(super) struct Clock {
    processed: Option<(u64, Vec<u8>)>,
    logged: Option<(u32, Vec<u8>)>,
}

fn cached<K: PartialEq>(cache: &mut Option<(K, Vec<u8>)>, key: K, make: impl FnOnce() -> String) -> &[u8] {
    cache.take_if(|(known, _)| *known != key);
    &cache.get_or_insert_with(|| (key, make().into_bytes())).1
}

impl Encoder {
    #[inline]
    pub(super) fn dumont_row(&mut self, origin: &Origin, change: &RowChange, prepared: &Prepared) -> Decoded<()> {
        self.batch.bytes.extend_from_slice(&prepared.opening);
        self.type_and_time(type_name(change.operation()));
        change.after.as_ref().map(|image| self.image(image, prepared)).transpose()?;
        self.between_maps();
        change.before.as_ref().map(|image| self.image(image, prepared)).transpose()?;
        self.query_and_time(origin, false);
        Ok(())
    }

    pub(super) fn dumont_statement(&mut self, origin: &Origin, change: &StatementChange) {
        Self::write_opening(Style::Dumont, change.name, &mut self.batch.bytes);
        self.type_and_time(type_name(change.operation));
        write_fields(change.data, &mut self.batch.bytes);
        self.between_maps();
        write_fields(change.old, &mut self.batch.bytes);
        self.query_and_time(origin, change.operation != Operation::Truncate);
    }

    pub(super) fn dumont_ddl(&mut self, origin: &Origin, change: &DdlChange) {
        Self::write_opening(Style::Dumont, &change.effect.name, &mut self.batch.bytes);
        self.type_and_time(change.kind);
        self.between_maps();
        self.query_and_time(origin, false);
    }

    #[inline(always)]
    fn type_and_time(&mut self, type_name: &str) {
        let (out, now) = (&mut self.batch.bytes, self.now.as_secs());
        out.extend_from_slice(b",\"Type\":\"");
        out.extend_from_slice(type_name.as_bytes());
        out.extend_from_slice(cached(&mut self.clock.processed, now, || format!("\",\"Ts\":{now},\"Data\":{{")));
    }

    #[inline(always)]
    fn between_maps(&mut self) {
        close(b'}', &mut self.batch.bytes);
        self.batch.bytes.extend_from_slice(b",\"Old\":{");
    }

    #[inline]
    fn query_and_time(&mut self, origin: &Origin, is_statement: bool) {
        close(b'}', &mut self.batch.bytes);
        self.batch.bytes.extend_from_slice(b",\"RawQuery\":");
        self.write_query(origin, Limit::Later(self.options.raw_query_max_bytes));
        self.batch.bytes.extend_from_slice(cached(&mut self.clock.logged, origin.timestamp, || {
            let time = Local.timestamp_opt(origin.timestamp.into(), 0).single().unwrap_or_default();
            time.format(",\"DbTs\":\"%y%m%d %H:%M:%S\"").to_string()
        }));
        if is_statement {
            self.batch.bytes.extend_from_slice(b",\"Statement\":true");
        }
        if self.options.position || self.options.gtid || self.options.id {
            self.write_whereabouts(origin, ["Position", "Gtid", "Id"]);
        }
    }

    fn image(&mut self, image: &Image, prepared: &Prepared) -> Decoded<()> {
        let out = &mut self.batch.bytes;
        for column in prepared.columns.iter().filter(|column| image.has(column.index)) {
            column.key.write(out);
            match image.raw(column.index) {
                Some(text) if column.is_ascii_text && escape::is_plain(text) => write_quoted(text, out),
                _ => write_literal(image.value(column.index, &mut self.scratch)?, out),
            }
        }
        Ok(())
    }
}

fn type_name(operation: Operation) -> &'static str {
    ["INSERT", "UPDATE", "DELETE", "TRUNCATE", "DDL"][operation as usize]
}

fn write_fields(fields: &[Field], out: &mut Vec<u8>) {
    for field in fields {
        escape::json_string(field.name.as_bytes(), out);
        out.push(b':');
        write_literal(field.literal.value(), out);
    }
}

#[inline(always)]
fn write_quoted(plain: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(b"\"'");
    out.extend_from_slice(plain);
    out.extend_from_slice(b"'\",");
}

/// Writes the JSON string and a comma.
#[inline(always)]
fn write_literal(value: Value, out: &mut Vec<u8>) {
    out.push(b'"');
    match value {
        Value::Null => out.extend_from_slice(b"NULL"),
        Value::Signed(number) => write_number(number, out),
        Value::Unsigned(number) => write_number(number, out),
        Value::Float(number) => write_float(number, out),
        Value::Double(number) => write_float(number, out),
        Value::Decimal(digits) => out.extend_from_slice(digits),
        Value::NoLabel => out.extend_from_slice(b"''"),
        Value::Temporal(text) => {
            out.push(b'\'');
            out.extend_from_slice(text);
            out.push(b'\'');
        }
        Value::Text(text) | Value::Json(text) | Value::Set(text) => {
            out.push(b'\'');
            escape::sql_in_json(text, out);
            out.push(b'\'');
        }
        Value::Bytes(bytes) | Value::Geometry(bytes) => {
            out.extend_from_slice(b"X'");
            escape::hex(bytes, out);
            out.push(b'\'');
        }
    }
    out.extend_from_slice(b"\",");
}
