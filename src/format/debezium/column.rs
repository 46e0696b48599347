//! One column as a member of a JSON object.

use std::cell::Cell;

use super::field::FieldType;
use super::settings::Settings;
use super::value::{self, Damage};
use crate::binlog::Decoded;
use crate::binlog::format::Flavour;
use crate::binlog::value::Scratch;
use crate::change::{Image, TablePlan, Warnings};
use crate::format::escape;
use crate::format::json::JsonColumn;

pub struct Column {
    pub json: JsonColumn,
    pub field: FieldType,
    pub is_optional: bool,
    /// A bit for each kind of damage that has been told.
    told: Cell<u16>,
}

/// What the columns of one row are written with.
pub struct RowWriter<'a> {
    pub row: &'a Image<'a>,
    pub flavour: Flavour,
    pub warnings: &'a Warnings,
    pub scratch: &'a mut Scratch,
    pub out: &'a mut Vec<u8>,
}

impl Column {
    pub fn new(table: &TablePlan, index: usize, settings: &Settings) -> Self {
        Self {
            json: JsonColumn::new(table, index),
            field: FieldType::of(table, index, settings),
            is_optional: table.layout.columns[index].is_nullable,
            told: Cell::new(0),
        }
    }
}

impl RowWriter<'_> {
    #[inline(always)]
    pub fn write_object<'c>(&mut self, columns: impl Iterator<Item = &'c Column>) -> Decoded<()> {
        self.out.push(b'{');
        for column in columns {
            self.write_member(column)?;
        }
        crate::format::close(b'}', self.out);
        Ok(())
    }

    #[inline(always)]
    fn write_member(&mut self, column: &Column) -> Decoded<()> {
        let out = &mut *self.out;
        column.json.key.write(out);
        if column.json.is_ascii_text
            && let Some(text) = self.row.raw(column.json.index)
            && escape::is_plain(text)
        {
            out.push(b'"');
            out.extend_from_slice(text);
            out.extend_from_slice(b"\",");
            return Ok(());
        }
        let value = self.row.value(column.json.index, self.scratch)?;
        let damage = value::write(value, &column.field, column.is_optional, self.flavour, out);
        out.push(b',');
        if let Some(damage) = damage {
            self.tell(column, damage);
        }
        Ok(())
    }

    #[cold]
    fn tell(&self, column: &Column, damage: Damage) {
        let bit = 1 << damage as u16;
        if column.told.replace(column.told.get() | bit) & bit != 0 {
            return;
        }
        let table = self.row.table;
        let name = table.layout.columns[column.json.index].name.escape_debug();
        self.warnings.warn_once(&format!("{damage:?} {name}"), &table.name, || {
            let problem = format!("{}: the column {name} has a value that {}", table.name, damage.describe());
            match damage.remedy() {
                Some(remedy) => remedy.after(&problem),
                None => format!("{problem}; no mode of this format keeps it"),
            }
        });
    }
}
