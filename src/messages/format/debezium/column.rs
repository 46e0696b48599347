//! One column as a member of a JSON object.

use std::sync::atomic::{AtomicU16, Ordering};

use super::field::FieldType;
use super::settings::Settings;
use super::value::{self, Damage};
use crate::base::error::Error;
use crate::base::escape;
use crate::binlog::Decoded;
use crate::binlog::format::Flavour;
use crate::binlog::value::Scratch;
use crate::change::{EmitResult, Image, TablePlan, UnfitValues, Warnings, substitute_remedy};
use crate::messages::format::json::JsonColumn;

pub struct Column {
    pub json: JsonColumn,
    pub field: FieldType,
    pub is_optional: bool,
    /// A bit for each kind of damage that has been told.
    told: AtomicU16,
}

/// What the columns of one row are written with.
pub struct RowWriter<'a> {
    pub row: &'a Image<'a>,
    pub flavour: Flavour,
    pub scratch: &'a mut Scratch,
    pub out: &'a mut Vec<u8>,
    /// The columns whose values were not written as they are.
    pub damaged: Vec<(&'a Column, Damage)>,
}

impl Column {
    pub fn new(table: &TablePlan, index: usize, settings: &Settings) -> Self {
        Self {
            json: JsonColumn::new(table, index),
            field: FieldType::of(table, index, settings),
            is_optional: table.layout.columns[index].is_nullable,
            told: AtomicU16::new(0),
        }
    }

    /// Fails unless values may be substituted.
    #[cold]
    pub fn admit(&self, damage: Damage, table: &TablePlan, unfit: UnfitValues, warnings: &Warnings) -> EmitResult {
        let bit = 1 << damage as u16;
        if self.told.load(Ordering::Relaxed) & bit != 0 {
            return Ok(());
        }
        let name = table.layout.columns[self.json.index].name.escape_debug();
        let (flaw, substitute) = damage.describe();
        let cause = format!("{}: the column {name} has a value that {flaw}", table.name);
        if unfit == UnfitValues::Stop {
            let problem = format!("{cause}, which this format cannot hold");
            let remedy = substitute_remedy(substitute, damage.remedy());
            return Err(Error::lasting(problem).with_remedy(remedy).into());
        }
        self.told.fetch_or(bit, Ordering::Relaxed);
        warnings.warn_once(&cause, &table.name, || {
            let problem = format!("{cause}, and it goes out {substitute}");
            damage.remedy().map_or_else(|| problem.clone(), |remedy| remedy.after(&problem))
        });
        Ok(())
    }
}

impl<'a> RowWriter<'a> {
    #[inline(always)]
    pub fn write_object(&mut self, columns: impl Iterator<Item = &'a Column>) -> Decoded<()> {
        self.out.push(b'{');
        for column in columns {
            self.write_member(column)?;
        }
        crate::messages::format::close(b'}', self.out);
        Ok(())
    }

    #[inline(always)]
    fn write_member(&mut self, column: &'a Column) -> Decoded<()> {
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
            self.damaged.push((column, damage));
        }
        Ok(())
    }
}
