//! Turns changes into a copy's messages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::instruction::{Instruction, TableEffect};
use super::message::{RowFlags, RowWriter, fingerprint};
use crate::schema::sql::ddl::{IndexKind, KeyPart};
use crate::schema::sql::same_name;

use crate::binlog::charset::Charset;
use crate::binlog::value::Codec;
use crate::change::{
    DdlChange, EmitError, EmitResult, FormatNeeds, Image, LoadMarker, MarkerKind, Operation, Origin, RowChange,
    StatementChange, TablePlan,
};
use crate::pipeline::format::{Format, MessageWriter};
use crate::pipeline::message::Encoding;
use crate::tables::model::{Cell, Layout, MaskKind, write_value};

/// The layouts that the workers have met, by their fingerprints. Clones share them.
#[derive(Clone, Default)]
pub struct Layouts(Arc<Mutex<HashMap<u64, Arc<Layout>>>>);

impl Layouts {
    pub fn get(&self, fingerprint: u64) -> Arc<Layout> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&fingerprint).cloned().unwrap_or_default()
    }

    fn add(&self, layout: Layout) -> u64 {
        let fingerprint = fingerprint(&layout);
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(fingerprint, layout.into());
        fingerprint
    }
}

#[derive(Clone, Default)]
pub struct CopyFormat {
    pub layouts: Layouts,
    /// The target has the source's charsets. Some of their characters do not survive a trip through Unicode.
    pub keeps_charsets: bool,
    pub is_restore: bool,
}

#[derive(Deserialize, DocumentedFieldsOpt)]
pub struct NoSettings {}

pub struct PreparedTable {
    fingerprint: u64,
    /// For each column of the plan, the charset of text that goes as it is stored.
    stored_charsets: Vec<Option<Charset>>,
    /// The unique columns whose text is converted from a legacy charset.
    converted_keys: Vec<(usize, Charset)>,
}

impl Format for CopyFormat {
    const ENCODING: Encoding = Encoding::BINARY;
    const WRITES_EVERY_ROW: bool = true;
    type Settings = NoSettings;
    type Table = PreparedTable;

    fn new(_: NoSettings) -> Self {
        Self::default()
    }

    fn needs(&self) -> FormatNeeds {
        FormatNeeds::OF_COPY
    }

    fn prepare(&self, table: &TablePlan) -> PreparedTable {
        let columns = &table.layout.columns;
        let entry = |&index: &usize| (columns[index].name.clone(), table.masks[index].as_ref().map(MaskKind::of));
        let is_defined = |index: usize, charset| {
            table.layout.definition.as_ref().is_none_or(|definition| definition.columns[index].charset == Some(charset))
        };
        let stored_charset = |index: usize| match columns[index].codec {
            // MariaDB lacks gb18030, whose characters are those of Unicode.
            Codec::Text(Some(charset))
                if self.keeps_charsets
                    && is_defined(index, charset)
                    && !charset.is_utf8()
                    && charset != Charset::Gb18030 =>
            {
                (table.masks[index].is_none() && !columns[index].generated).then_some(charset)
            }
            _ => None,
        };
        let indexes = table.layout.definition.iter().flat_map(|definition| &definition.indexes);
        let unique_parts = indexes.filter(|index| index.kind != IndexKind::Plain).flat_map(|index| &index.parts);
        let converted = |part: &KeyPart| {
            let index = columns.iter().position(|column| same_name(&column.name, &part.column))?;
            match columns[index].codec {
                Codec::Text(Some(charset)) if !charset.is_utf8() && stored_charset(index).is_none() => {
                    Some((index, charset))
                }
                _ => None,
            }
        };
        PreparedTable {
            converted_keys: unique_parts.filter_map(converted).collect(),
            fingerprint: self.layouts.add(Layout(table.published.iter().map(entry).collect())),
            stored_charsets: (0..columns.len()).map(stored_charset).collect(),
        }
    }

    fn row(
        &mut self,
        origin: &Origin,
        change: &RowChange,
        table: &PreparedTable,
        message: &mut MessageWriter,
    ) -> EmitResult {
        let mut flags = RowFlags::default();
        flags.add_if(origin.skips_foreign_keys || origin.logs_cascades, RowFlags::NO_CASCADES);
        flags.add_if(origin.load.is_some_and(|load| load.is_partial), RowFlags::OF_PARTIAL_LOAD);
        let mut writer = RowWriter::begin(message.out);
        if let Some(image) = change.before {
            let is_kept = write_image(image, table, &mut flags, message)?;
            flags.add_if(is_kept, RowFlags::KEEPS_BEFORE);
        }
        writer.end_before(message.out);
        if let Some(image) = change.after {
            let is_ambiguous = |&(column, charset): &(usize, Charset)| {
                image.has(column) && image.raw(column).is_some_and(|stored| !charset.round_trips(stored))
            };
            flags.add_if(table.converted_keys.iter().any(is_ambiguous), RowFlags::AMBIGUOUS_KEY);
            let is_kept = write_image(image, table, &mut flags, message)?;
            flags.add_if(is_kept, RowFlags::KEEPS_AFTER);
        }
        writer.end(flags, table.fingerprint, message.out);
        Ok(())
    }

    fn statement(&mut self, _origin: &Origin, change: &StatementChange, message: &mut MessageWriter) {
        let instruction =
            if change.operation == Operation::Truncate { Instruction::Truncate } else { Instruction::Statement };
        write_instruction(Some(instruction), message);
    }

    fn ddl(&mut self, _origin: &Origin, change: &DdlChange, message: &mut MessageWriter) {
        write_instruction(TableEffect::of(change, self.is_restore).map(|step| Instruction::Ddl(step.into())), message);
    }

    fn load_marker(&mut self, origin: &Origin, table: &TablePlan, marker: LoadMarker, message: &mut MessageWriter) {
        let replaces = origin.load.and_then(|load| load.replaces.clone());
        let instruction = match (marker.kind, marker.is_partial) {
            (MarkerKind::Begin, false) => {
                Instruction::begin_load(table, origin.load.is_some_and(|load| load.remakes_table))
            }
            (MarkerKind::End, false) => Some(Instruction::EndLoad),
            (MarkerKind::Begin, true) => replaces.map(Instruction::BeginRepair),
            (MarkerKind::End, true) => replaces.map(|_| Instruction::EndRepair),
        };
        write_instruction(instruction, message);
    }
}

fn write_instruction(instruction: Option<Instruction>, message: &mut MessageWriter) {
    if let Some(instruction) = instruction {
        serde_json::to_writer(&mut *message.out, &instruction).expect("an instruction has only text for keys");
    }
}

/// Returns whether the filters keep the row.
#[inline]
fn write_image(
    image: Image,
    prepared: &PreparedTable,
    flags: &mut RowFlags,
    message: &mut MessageWriter,
) -> Result<bool, EmitError> {
    let table = image.table;
    for &column in &table.published {
        if !image.has(column) {
            let is_generated = table.layout.columns[column].generated;
            flags.add_if(is_generated, RowFlags::LACKS_GENERATED);
            flags.add_if(!is_generated, RowFlags::LACKS_STORED);
            Cell::Absent.write(message.out);
        } else if let Some(charset) = prepared.stored_charsets[column]
            && let Some(stored) = image.raw(column)
        {
            let is_utf8_too = charset.extends_ascii() && stored.is_ascii();
            let cell = if is_utf8_too { Cell::Text(stored) } else { Cell::Bytes(stored) };
            cell.write(message.out);
        } else {
            write_value(image.value(column, message.scratch)?, message.out);
        }
    }
    RowChange { table, before: None, after: Some(image) }.passes_value_rules(message.scratch)
}
