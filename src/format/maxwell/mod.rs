//! Maxwell's message, with its keys in its order.

mod ddl;
mod geometry;
pub mod value;

use std::io::Write;

use super::encoder::{Encoder, Prepared, PreparedColumn, close};
use super::query_text::Limit;
use super::{Style, escape, write_number};
use crate::binlog::Decoded;
use crate::binlog::value::Value;
use crate::change::statement::Field;
use crate::change::{Image, Operation, Origin, RowChange, StatementChange};

/// What the last message of a transaction has in place of its ordinal.
pub const COMMIT: &[u8] = b",\"commit\":true";

#[derive(Debug, Clone)]
pub struct Options {
    pub commit_info: bool,
    pub xoffset: bool,
    pub nulls: bool,
    pub null_zero_dates: bool,
    pub server_id: bool,
    pub thread_id: bool,
    pub row_query: bool,
    pub row_query_max_length: Option<usize>,
    pub push_timestamp: bool,
    pub primary_keys: bool,
    pub primary_key_columns: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            commit_info: true,
            xoffset: true,
            nulls: true,
            null_zero_dates: false,
            server_id: false,
            thread_id: false,
            row_query: false,
            row_query_max_length: None,
            push_timestamp: false,
            primary_keys: false,
            primary_key_columns: false,
        }
    }
}

impl Options {
    /// What a message that is not its transaction's last has in its ordinal slot.
    pub fn write_ordinal(&self, ordinal: u64, out: &mut Vec<u8>) {
        if self.xoffset {
            out.extend_from_slice(b",\"xoffset\":");
            write_number(ordinal, out);
        }
    }

    fn query_limit(&self) -> Limit {
        Limit::Every(self.row_query_max_length.unwrap_or(usize::MAX))
    }
}

impl Encoder {
    #[inline]
    pub(super) fn maxwell_row(&mut self, origin: &Origin, change: &RowChange, prepared: &Prepared) -> Decoded<()> {
        self.batch.bytes.extend_from_slice(&prepared.opening);
        if self.options.maxwell.row_query && !origin.sql.bytes.is_empty() {
            self.batch.bytes.extend_from_slice(b",\"query\":");
            self.write_query(origin, self.options.maxwell.query_limit());
        }
        self.write_context(origin, change.operation().name());
        self.write_primary_key(change)?;

        self.batch.bytes.extend_from_slice(b",\"data\":{");
        let newest = change.after.as_ref().or(change.before.as_ref());
        let mut is_partial = false;
        for column in &prepared.columns {
            match newest.filter(|image| image.has(column.index)) {
                Some(image) => self.write_member(image, column)?,
                None => is_partial = true,
            }
        }
        let update = change.before.as_ref().zip(change.after.as_ref());
        if let Some((before, after)) = update.filter(|_| is_partial) {
            for column in prepared.columns.iter().filter(|column| before.has(column.index) && !after.has(column.index))
            {
                self.write_member(before, column)?;
            }
        }
        close(b'}', &mut self.batch.bytes);

        let Some((before, _)) = update else { return Ok(()) };
        let mut changed = prepared.columns.iter().filter(|column| change.differs(column.index)).peekable();
        if changed.peek().is_some() {
            self.batch.bytes.extend_from_slice(b",\"old\":{");
            changed.try_for_each(|column| self.write_member(before, column))?;
            close(b'}', &mut self.batch.bytes);
        }
        Ok(())
    }

    /// A statement's message has no meaning without its text, so that is there whatever the options say.
    pub(super) fn maxwell_statement(&mut self, origin: &Origin, change: &StatementChange) {
        Self::write_opening(Style::Maxwell, change.name, &mut self.batch.bytes);
        self.batch.bytes.extend_from_slice(b",\"query\":");
        let options = &self.options.maxwell;
        self.write_query(
            origin,
            if options.row_query { options.query_limit() } else { Limit::Later(self.options.raw_query_max_bytes) },
        );
        if change.operation == Operation::Truncate {
            self.write_context(origin, "truncate");
        } else {
            self.write_context(origin, "statement");
            let _ = write!(self.batch.bytes, ",\"operation\":\"{}\"", change.operation.name());
        }
        self.write_fields(b",\"data\":{", change.data);
        if !change.old.is_empty() {
            self.write_fields(b",\"old\":{", change.old);
        }
    }

    fn write_fields(&mut self, opening: &[u8], fields: &[Field]) {
        let out = &mut self.batch.bytes;
        out.extend_from_slice(opening);
        for field in fields.iter().filter(|field| self.options.maxwell.nulls || field.literal.value() != Value::Null) {
            escape::json_string(field.name.as_bytes(), out);
            out.push(b':');
            value::write(field.literal.value(), out);
            out.push(b',');
        }
        close(b'}', out);
    }

    /// The keys from `type` to `push_ts`.
    #[inline(always)]
    fn write_context(&mut self, origin: &Origin, type_name: &str) {
        let (out, options) = (&mut self.batch.bytes, &self.options.maxwell);
        out.extend_from_slice(b",\"type\":\"");
        out.extend_from_slice(type_name.as_bytes());
        out.extend_from_slice(b"\",\"ts\":");
        write_number(origin.timestamp, out);
        if options.commit_info {
            if let Some(xid) = origin.commit.xid {
                out.extend_from_slice(b",\"xid\":");
                write_number(xid, out);
            }
            let slot = *self.slot.insert(out.len());
            if let Some(ordinal) = &mut self.ordinal {
                options.write_ordinal(*ordinal, out);
                *ordinal += 1;
                self.last_counted = Some((self.batch.messages.len(), out.len() - slot));
            }
        }
        if self.options.position || self.options.gtid || self.options.id {
            self.write_whereabouts(origin, ["position", "gtid", "id"]);
        }
        let (out, options) = (&mut self.batch.bytes, &self.options.maxwell);
        if options.server_id {
            let _ = write!(out, ",\"server_id\":{}", origin.server_id);
        }
        if let Some(thread_id) = origin.thread_id.filter(|_| options.thread_id) {
            let _ = write!(out, ",\"thread_id\":{thread_id}");
        }
        if options.push_timestamp {
            let _ = write!(out, ",\"push_ts\":{}.{:06}", self.now.as_secs(), self.now.subsec_micros());
        }
    }

    #[inline]
    fn write_primary_key(&mut self, change: &RowChange) -> Decoded<()> {
        let (out, table) = (&mut self.batch.bytes, change.table);
        let columns = || table.layout.primary_key.iter().copied().filter(|column| table.published.contains(column));
        if self.options.maxwell.primary_keys {
            out.extend_from_slice(b",\"primary_key\":[");
            for column in columns() {
                let value = change.latest(column).map(|image| image.value(column, &mut self.scratch)).transpose()?;
                value::write(value.unwrap_or(Value::Null), out);
                out.push(b',');
            }
            close(b']', out);
        }
        if self.options.maxwell.primary_key_columns {
            out.extend_from_slice(b",\"primary_key_columns\":[");
            for column in columns() {
                escape::json_string(&table.layout.columns[column].name, out);
                out.push(b',');
            }
            close(b']', out);
        }
        Ok(())
    }

    #[inline(always)]
    fn write_member(&mut self, image: &Image, column: &PreparedColumn) -> Decoded<()> {
        let (out, options) = (&mut self.batch.bytes, &self.options.maxwell);
        if let Some(text) = image.raw(column.index).filter(|text| column.is_ascii_text && escape::is_plain(text)) {
            column.key.write(out);
            out.push(b'"');
            out.extend_from_slice(text);
            out.extend_from_slice(b"\",");
            return Ok(());
        }
        let value = match image.value(column.index, &mut self.scratch)? {
            Value::Temporal(text) if options.null_zero_dates && text.starts_with(b"0000-00-00") => Value::Null,
            Value::NoLabel => Value::Null,
            value => value,
        };
        if options.nulls || !matches!(value, Value::Null) {
            column.key.write(out);
            value::write(value, out);
            out.push(b',');
        }
        Ok(())
    }
}
