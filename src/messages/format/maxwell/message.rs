//! Maxwell's message, with its keys in its order.

use super::settings::Settings;
use super::{ddl, value};
use crate::base::escape;
use crate::binlog::Decoded;
use crate::binlog::value::Value;
use crate::change::statement::Field;
use crate::change::{
    DdlChange, EmitResult, Image, LoadMarker, MarkerKind, Operation, Origin, RowChange, StatementChange, TablePlan,
};
use crate::messages::format::json::{JsonColumn, JsonTable, Keys, close, write_number, write_opening};
use crate::messages::format::origin_keys::{OriginKeys, Wanted};
use crate::pipeline::format::{Format, Limit, MessageWriter, TransactionPosition};
use crate::pipeline::message::Encoding;

const KEYS: Keys = Keys { database: "database", table: "table", position: "position", gtid: "gtid", id: "id" };

#[derive(Clone)]
pub struct Maxwell {
    settings: Settings,
    origin_keys: OriginKeys,
    text_limit: Limit,
}

impl Format for Maxwell {
    const ENCODING: Encoding = Encoding::JSON;
    const WRITES_EVERY_ROW: bool = true;
    type Settings = Settings;
    type Table = JsonTable;

    fn new(settings: Settings) -> Self {
        let text_limit = match settings.row_query_max_length {
            _ if !settings.output_row_query => Limit::later_bytes(settings.raw_query_max_bytes),
            0 => Limit::Characters(usize::MAX),
            length => Limit::Characters(length),
        };
        let wanted = Wanted {
            position: settings.output_binlog_position,
            gtid: settings.output_gtid_position,
            id: settings.output_id,
        };
        Self { settings, origin_keys: OriginKeys::new(wanted, &KEYS), text_limit }
    }

    fn prepare(&self, table: &TablePlan) -> JsonTable {
        JsonTable::new(table, &KEYS)
    }

    #[inline]
    fn row(
        &mut self,
        origin: &Origin,
        change: &RowChange,
        table: &JsonTable,
        message: &mut MessageWriter,
    ) -> EmitResult {
        message.push(&table.opening);
        if self.settings.output_row_query && !origin.sql.bytes.is_empty() {
            self.write_query(origin, message);
        }
        if origin.load.is_some() {
            self.write_load_context(origin, "bootstrap-insert", message);
        } else {
            self.write_context(origin, change.operation().name(), message);
        }
        self.write_primary_key(change, message)?;
        self.write_data(change, table, message)?;
        self.write_old(change, table, message)?;
        message.push(b"}");
        Ok(())
    }

    /// A statement's message has no meaning without its text, so that is there whatever the settings say.
    fn statement(&mut self, origin: &Origin, change: &StatementChange, message: &mut MessageWriter) {
        write_opening(change.name, &KEYS, message.out);
        self.write_query(origin, message);
        if change.operation == Operation::Truncate {
            self.write_context(origin, "truncate", message);
        } else {
            self.write_context(origin, "statement", message);
            message.push(b",\"operation\":");
            escape::json_string(change.operation.name(), message.out);
        }
        self.write_fields(b",\"data\":{", change.data, message.out);
        if !change.old.is_empty() {
            self.write_fields(b",\"old\":{", change.old, message.out);
        }
        message.push(b"}");
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange, message: &mut MessageWriter) {
        let Some(object) = ddl::describe(origin, change) else { return };
        message.push(object.to_string().as_bytes());
        // The origin's keys go inside the closing brace.
        message.out.pop();
        self.origin_keys.write(origin, message.out);
        message.push(b"}");
    }

    /// As in Maxwell, the start names the key's columns, and neither marker has its values.
    fn load_marker(&mut self, origin: &Origin, table: &TablePlan, marker: LoadMarker, message: &mut MessageWriter) {
        let is_start = marker.kind == MarkerKind::Begin;
        write_opening(&table.name, &KEYS, message.out);
        self.write_load_context(origin, if is_start { "bootstrap-start" } else { "bootstrap-complete" }, message);
        let key: Vec<_> = table.published_key().filter(|_| is_start).collect();
        if self.settings.output_primary_keys {
            message.push(b",\"primary_key\":[");
            message.push(&b"null,".repeat(key.len()));
            close(b']', message.out);
        }
        self.write_key_columns(table, key.into_iter(), message);
        message.push(b",\"data\":{}}");
    }

    #[inline]
    fn write_position(&self, position: TransactionPosition, out: &mut Vec<u8>) {
        if position.is_last {
            out.extend_from_slice(b",\"commit\":true");
        } else if self.settings.output_xoffset {
            out.extend_from_slice(b",\"xoffset\":");
            write_number(position.index, out);
        }
    }
}

impl Maxwell {
    fn write_query(&self, origin: &Origin, message: &mut MessageWriter) {
        message.push(b",\"query\":");
        message.json_statement_text(origin, self.text_limit);
    }

    /// The keys from `type` to `push_ts`.
    #[inline(always)]
    fn write_context(&mut self, origin: &Origin, type_name: &str, message: &mut MessageWriter) {
        message.push(b",\"type\":\"");
        message.push(type_name.as_bytes());
        message.push(b"\",\"ts\":");
        write_number(origin.timestamp, message.out);
        if self.settings.output_commit_info {
            if let Some(xid) = origin.transaction.xid {
                message.push(b",\"xid\":");
                write_number(xid, message.out);
            }
            message.position(|index, out| self.write_position(TransactionPosition { index, is_last: false }, out));
        }
        self.origin_keys.write(origin, message.out);
        if self.settings.output_server_id {
            message.push(b",\"server_id\":");
            write_number(origin.server_id, message.out);
        }
        if self.settings.output_thread_id
            && let Some(thread_id) = origin.thread_id
        {
            message.push(b",\"thread_id\":");
            write_number(thread_id, message.out);
        }
        self.write_push_time(message);
    }

    /// The same for a load, whose messages have no transaction and no position.
    fn write_load_context(&self, origin: &Origin, type_name: &str, message: &mut MessageWriter) {
        message.push(b",\"type\":\"");
        message.push(type_name.as_bytes());
        message.push(b"\",\"ts\":");
        write_number(origin.timestamp, message.out);
        self.origin_keys.write_id(origin, message.out);
        self.write_push_time(message);
        if let Some(comment) = origin.load.and_then(|load| load.comment.as_ref()) {
            message.push(b",\"comment\":");
            escape::json_string(comment, message.out);
        }
    }

    #[inline]
    fn write_push_time(&self, message: &mut MessageWriter) {
        if self.settings.output_push_timestamp {
            message.push(b",\"push_ts\":");
            message.clock(format!("{}.{:06}", message.now.as_secs(), message.now.subsec_micros()).as_bytes());
        }
    }

    #[inline]
    fn write_primary_key(&self, change: &RowChange, message: &mut MessageWriter) -> Decoded<()> {
        if self.settings.output_primary_keys {
            message.push(b",\"primary_key\":[");
            for column in change.table.published_key() {
                let key_value = match change.latest(column) {
                    Some(image) => image.value(column, message.scratch)?,
                    None => Value::Null,
                };
                value::write(key_value, message.out);
                message.push(b",");
            }
            close(b']', message.out);
        }
        self.write_key_columns(change.table, change.table.published_key(), message);
        Ok(())
    }

    #[inline]
    fn write_key_columns(&self, table: &TablePlan, key: impl Iterator<Item = usize>, message: &mut MessageWriter) {
        if self.settings.output_primary_key_columns {
            message.push(b",\"primary_key_columns\":[");
            for column in key {
                escape::json_string(&table.layout.columns[column].name, message.out);
                message.push(b",");
            }
            close(b']', message.out);
        }
    }

    /// The newest image. Where that of an update is partial, the columns that only the old image has follow it.
    #[inline]
    fn write_data(&self, change: &RowChange, table: &JsonTable, message: &mut MessageWriter) -> Decoded<()> {
        message.push(b",\"data\":{");
        let newest = change.after.as_ref().or(change.before.as_ref());
        let mut is_partial = false;
        for column in &table.columns {
            match newest {
                Some(image) if image.has(column.index) => self.write_member(image, column, message)?,
                _ => is_partial = true,
            }
        }
        if is_partial && let (Some(before), Some(after)) = (&change.before, &change.after) {
            for column in table.columns.iter().filter(|column| before.has(column.index) && !after.has(column.index)) {
                self.write_member(before, column, message)?;
            }
        }
        close(b'}', message.out);
        Ok(())
    }

    /// The former values of the columns that an update changed.
    #[inline]
    fn write_old(&self, change: &RowChange, table: &JsonTable, message: &mut MessageWriter) -> Decoded<()> {
        let (Some(before), Some(_)) = (&change.before, &change.after) else { return Ok(()) };
        let mut changed = table.columns.iter().filter(|column| change.differs(column.index)).peekable();
        if changed.peek().is_none() {
            return Ok(());
        }
        message.push(b",\"old\":{");
        for column in changed {
            self.write_member(before, column, message)?;
        }
        close(b'}', message.out);
        Ok(())
    }

    #[inline(always)]
    fn write_member(&self, image: &Image, column: &JsonColumn, message: &mut MessageWriter) -> Decoded<()> {
        let out = &mut *message.out;
        if column.is_ascii_text
            && let Some(text) = image.raw(column.index)
            && escape::is_plain(text)
        {
            column.key.write(out);
            out.push(b'"');
            out.extend_from_slice(text);
            out.extend_from_slice(b"\",");
            return Ok(());
        }
        let value = match image.value(column.index, message.scratch)? {
            Value::Temporal(text) if self.settings.output_null_zerodates && text.starts_with(b"0000-00-00") => {
                Value::Null
            }
            Value::NoLabel => Value::Null,
            value => value,
        };
        if self.settings.output_nulls || !matches!(value, Value::Null) {
            column.key.write(out);
            value::write(value, out);
            out.push(b',');
        }
        Ok(())
    }

    fn write_fields(&self, opening: &[u8], fields: &[Field], out: &mut Vec<u8>) {
        out.extend_from_slice(opening);
        for field in fields.iter().filter(|field| self.settings.output_nulls || field.literal.value() != Value::Null) {
            escape::json_string(field.name.as_bytes(), out);
            out.push(b':');
            value::write(field.literal.value(), out);
            out.push(b',');
        }
        close(b'}', out);
    }
}
