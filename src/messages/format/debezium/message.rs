//! The envelope, with its keys in Debezium's order.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::column::RowWriter;
use super::settings::Settings;
use super::source::{SourceWriter, TableSource};
use super::table::{Table, qualified_name};
use super::transaction::TransactionMetadata;
use super::{key, schema, schema_change};
use crate::binlog::Decoded;
use crate::binlog::value::Scratch;
use crate::change::addressing::Topics;
use crate::change::{
    DdlChange, EmitResult, FormatNeeds, Image, Operation, Origin, RowChange, StatementChange, TablePlan, Warnings,
};
use crate::pipeline::format::{Format, Framing, KeyedFormat, Limit, MessageWriter, RowPart};
use crate::pipeline::message::Encoding;
use crate::schema::sql::TableName;

#[derive(Clone)]
pub struct Debezium {
    settings: Settings,
    /// Shared by all workers.
    warnings: Arc<Warnings>,
    source: SourceWriter,
    /// The time of processing, and its three members without the first key.
    clock: Option<Duration>,
    clock_text: Vec<u8>,
}

impl Format for Debezium {
    const ENCODING: Encoding = Encoding::JSON;
    const SETTING_PREFIX: Option<&'static str> = Some("DEBEZIUM_");
    type Settings = Settings;
    type Table = Table;

    fn new(settings: Settings) -> Self {
        let source = SourceWriter::new(&settings.prefix);
        Self { settings, warnings: Arc::default(), source, clock: None, clock_text: Vec::new() }
    }

    fn needs(&self) -> FormatNeeds {
        FormatNeeds { ddl: self.settings.has_schema_changes, whole_rows: true, ..FormatNeeds::default() }
    }

    fn as_keyed(&self) -> Option<&dyn KeyedFormat> {
        Some(self)
    }

    fn framing(&self) -> Option<Box<dyn Framing>> {
        let metadata = TransactionMetadata {
            has_key_schemas: self.settings.has_key_schemas(),
            has_value_schemas: self.settings.has_value_schemas(),
        };
        if self.settings.has_transactions { Some(Box::new(metadata)) } else { None }
    }

    fn prepare(&self, table: &TablePlan) -> Table {
        Table::new(table, &self.settings)
    }

    #[inline]
    fn row(&mut self, origin: &Origin, change: &RowChange, table: &Table, message: &mut MessageWriter) -> EmitResult {
        if self.settings.has_value_schemas() {
            message.push(table.value_opening(change.table, &self.settings.prefix, origin.flavour));
        }
        message.push(b"{\"before\":");
        self.write_image(origin, change.before.as_ref(), table, message)?;
        message.push(b",\"after\":");
        self.write_image(origin, change.after.as_ref(), table, message)?;
        message.push(b",");
        self.write_source(origin, &table.source, message);
        message.push(b",\"transaction\":");
        if self.settings.has_transactions && origin.load.is_none() {
            message.position(|_, _| {});
        } else {
            message.push(b"null");
        }
        let operation = match change.operation() {
            _ if origin.load.is_some() => b'r',
            Operation::Insert => b'c',
            Operation::Update => b'u',
            _ => b'd',
        };
        self.write_end(operation, message);
        Ok(())
    }

    /// It is a TRUNCATE, as this format is given no other.
    fn statement(&mut self, origin: &Origin, change: &StatementChange, message: &mut MessageWriter) {
        let name = change.name;
        if self.settings.skipped.contains(&Operation::Truncate) {
            return;
        }
        if self.settings.has_value_schemas() {
            message.push(&self.truncate_opening(origin, change));
        }
        message.push(b"{\"before\":null,\"after\":null,");
        self.write_source(&Origin { thread_id: None, ..*origin }, &TableSource::new(name), message);
        message.push(b",\"transaction\":null");
        self.write_end(b't', message);
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange, message: &mut MessageWriter) {
        if !self.settings.has_schema_changes {
            return;
        }
        if self.settings.has_value_schemas() {
            message.push(&schema_change::value_schema(origin.flavour).opening());
        }
        let name = change.effect.renamed_to.as_ref().unwrap_or(&change.effect.name);
        message.push(b"{");
        self.source.write_up_to_query(
            &Origin { thread_id: None, row: 0, ..*origin },
            &TableSource::new(name),
            message.out,
        );
        message.push(b"null},\"ts_ms\":");
        message.clock(message.now.as_millis().to_string().as_bytes());
        // The further members take the place of their own opening brace.
        message.push(b",");
        message.push(&schema_change::describe(origin, change).to_string().as_bytes()[1..]);
        if self.settings.has_value_schemas() {
            message.push(b"}");
        }
    }
}

impl Debezium {
    /// The schema has no columns if the table's definition is not known.
    fn truncate_opening(&self, origin: &Origin, change: &StatementChange) -> Vec<u8> {
        let prefix = &self.settings.prefix;
        match (change.table_plan)() {
            Some(plan) => self.prepare(&plan).value_opening(&plan, prefix, origin.flavour).to_vec(),
            None => schema::envelope(&qualified_name(change.name, prefix), Vec::new(), origin.flavour).opening(),
        }
    }

    #[inline(always)]
    fn write_image(
        &self,
        origin: &Origin,
        row: Option<&Image>,
        table: &Table,
        message: &mut MessageWriter,
    ) -> EmitResult {
        let Some(row) = row else {
            message.push(b"null");
            return Ok(());
        };
        let MessageWriter { scratch, out, .. } = message;
        let mut writer = RowWriter { row, flavour: origin.flavour, scratch, out, damaged: Vec::new() };
        writer.write_object(table.columns.iter())?;
        for (column, damage) in writer.damaged {
            column.admit(damage, row.table, self.settings.unfit_values, &self.warnings)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write_source(&mut self, origin: &Origin, table: &TableSource, message: &mut MessageWriter) {
        self.source.write_up_to_query(origin, table, message.out);
        if self.settings.has_query && !origin.sql.bytes.is_empty() {
            message.json_statement_text(origin, Limit::Characters(usize::MAX));
            message.push(b"}");
        } else {
            message.push(b"null}");
        }
    }

    /// From the key `op` on.
    #[inline(always)]
    fn write_end(&mut self, operation: u8, message: &mut MessageWriter) {
        let now = message.now;
        if self.clock != Some(now) {
            self.clock = Some(now);
            self.clock_text =
                format!("{},\"ts_us\":{},\"ts_ns\":{}", now.as_millis(), now.as_micros(), now.as_nanos()).into_bytes();
        }
        let mut text = *b",\"op\":\"?\",\"ts_ms\":";
        text[",\"op\":\"".len()] = operation;
        message.push(&text);
        message.clock(&self.clock_text);
        message.push(b"}");
        if self.settings.has_value_schemas() {
            message.push(b"}");
        }
    }
}

impl KeyedFormat for Debezium {
    fn topics(&self) -> Topics {
        let prefix = self.settings.prefix.clone();
        Arc::new(move |name, operation| match operation {
            Operation::Ddl => prefix.clone(),
            Operation::Transaction => format!("{prefix}.transaction"),
            _ => qualified_name(name, &prefix),
        })
    }

    #[inline]
    fn parts(&self, origin: &Origin, change: &RowChange, table: &dyn Any) -> &'static [RowPart] {
        use RowPart::{Addition, Removal, Tombstone, Whole};
        let operation = change.operation();
        if origin.load.is_none() && self.settings.skipped.contains(&operation) {
            return &[];
        }
        let changes_key = || prepared(table).key_columns().any(|column| change.differs(column.json.index));
        match (operation, self.settings.has_tombstones) {
            (Operation::Update, true) if changes_key() => &[Removal, Tombstone, Addition],
            (Operation::Update, false) if changes_key() => &[Removal, Addition],
            (Operation::Delete, true) => &[Whole, Tombstone],
            _ => &[Whole],
        }
    }

    fn write_row_key(
        &self,
        origin: &Origin,
        row: &Image,
        table: &dyn Any,
        scratch: &mut Scratch,
        out: &mut Vec<u8>,
    ) -> Decoded<()> {
        let table = prepared(table);
        if table.key.is_empty() {
            return Ok(());
        }
        let start = out.len();
        if self.settings.has_key_schemas() {
            out.extend_from_slice(table.key_opening(row.table, &self.settings.prefix));
        }
        // The row's own message has admitted its values.
        RowWriter { row, flavour: origin.flavour, scratch, out, damaged: Vec::new() }
            .write_object(table.key_columns())?;
        if self.settings.has_key_schemas() {
            out.push(b'}');
        }
        key::respell_escapes(start, out);
        Ok(())
    }

    fn write_ddl_key(&self, origin: &Origin, name: &TableName, out: &mut Vec<u8>) {
        let schema = self.settings.has_key_schemas().then(|| schema_change::key_schema(origin.flavour));
        schema::write_with(schema, &json!({ "databaseName": name.database }), out);
    }

    fn header_name(&self, part: RowPart) -> &'static str {
        if part == RowPart::Addition { "__debezium.oldkey" } else { "__debezium.newkey" }
    }
}

#[inline]
fn prepared(table: &dyn Any) -> &Table {
    table.downcast_ref().expect("this format prepared the table")
}
