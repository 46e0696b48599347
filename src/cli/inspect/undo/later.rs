//! Takes the changes that follow the range, and notes what they did to the tables that the script changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::conflicts::{Columns, RowIds, Touches};
use super::reverser::position;
use super::steps::Changed;
use super::tables::{Tables, UndoneTable, refusal};
use crate::binlog::value::Scratch;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, TablePlan};
use crate::cli::inspect::sql_text::describe;
use crate::error::Error;
use crate::position::Coordinates;
use crate::schema::{ColumnDef, TableDef};
use crate::sql::ddl::DataType;
use crate::sql::{TableName, name_key};

pub struct LaterChanges<'a> {
    tables: &'a Tables,
    touches: &'a mut Touches,
    /// For each table, the first later event of which the log cannot tell what it did to the rows.
    pub blind_spots: BTreeMap<TableName, String>,
    /// Why the script would not restore the values, if DDL has made it so.
    pub obstacle: Option<Error>,
    transaction: Option<Coordinates>,
    scratch: Scratch,
}

impl<'a> LaterChanges<'a> {
    pub fn new(tables: &'a Tables, touches: &'a mut Touches) -> Self {
        Self {
            tables,
            touches,
            blind_spots: BTreeMap::new(),
            obstacle: None,
            transaction: None,
            scratch: Scratch::default(),
        }
    }

    fn note_blind_spot(&mut self, name: &TableName, what: &str, origin: &Origin) {
        if self.tables.contains_key(name) && !self.blind_spots.contains_key(name) {
            self.blind_spots.insert(name.clone(), format!("{what} at {}", position(origin)));
        }
    }
}

impl Emitter for LaterChanges<'_> {
    type Prepared = ();

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    fn row(&mut self, origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        let layout = &change.table.layout;
        let Some(table) = self.tables.get(&change.table.name) else { return Ok(()) };
        if !layout.has_names() {
            self.note_blind_spot(&change.table.name, "rows with unknown column names", origin);
            return Ok(());
        }
        if self.transaction.replace(origin.transaction.end) != Some(origin.transaction.end) {
            self.touches.begin_later_transaction(&describe(origin))?;
        }
        let RowIds { before, after } = RowIds::of(change, table);
        if let Some(row) = before.filter(|_| before == after) {
            let changed = Changed::of(change, &mut self.scratch)?.checked;
            let updated =
                changed.iter().filter_map(|&column| table.updated_columns.get(&name_key(&layout.columns[column].name)));
            return Ok(self.touches.add_later(row, updated.copied().fold(Columns::ANY, Columns::with))?);
        }
        // With no key, one more row of the same values takes nothing from the first.
        let taken = after.filter(|_| !layout.primary_key.is_empty());
        for row in before.into_iter().chain(taken) {
            self.touches.add_later(row, Columns::ALL)?;
        }
        Ok(())
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        let what = if change.operation == Operation::Truncate { "a TRUNCATE" } else { "a statement event" };
        self.note_blind_spot(change.name, what, origin);
        Ok(())
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        let effect = change.effect;
        let name = effect.renamed_to.as_ref().unwrap_or(&effect.name);
        for name in [&effect.name, name] {
            self.note_blind_spot(name, change.kind, origin);
        }
        if let (Some(table), Some(altered)) = (self.tables.get(name), &effect.after) {
            let column = lost_column(table, altered).map(str::escape_debug);
            let reason = column.map(|column| format!("has lost the column {column} since, or that holds less now"));
            self.obstacle = reason.map(|reason| refusal(name, &position(origin), &reason)).or(self.obstacle.take());
        }
        Ok(())
    }
}

/// A column that the script writes, and that may not take its old values any more. Outside strict mode the server
/// would cut those to fit.
fn lost_column<'a>(table: &'a UndoneTable, altered: &TableDef) -> Option<&'a str> {
    let is_written = |column: &&ColumnDef| {
        let is_set = table.steps[Operation::Insert] > 0 || table.updated_columns.contains_key(&name_key(&column.name));
        is_set && !column.generated
    };
    let is_lost =
        |old: &&ColumnDef| altered.position(&old.name).is_none_or(|position| !holds(&altered.columns[position], old));
    let written = table.definition.iter().flat_map(|definition| &definition.columns).filter(is_written);
    written.filter(is_lost).map(|column| column.name.as_str()).next()
}

/// Whether the new column takes every value of the old one.
fn holds(new: &ColumnDef, old: &ColumnDef) -> bool {
    use DataType::{Char, DateTime, Enum, Integer, Set, Text, Time, Timestamp, VarChar};
    let is_as_large = match (&new.data_type, &old.data_type) {
        (Integer { bytes: new, unsigned }, Integer { bytes: old, unsigned: was_unsigned }) => {
            new >= old && unsigned == was_unsigned || new > old && !unsigned
        }
        (Char { length: new }, Char { length: old }) => new >= old,
        (VarChar { length: new }, VarChar { length: old } | Char { length: old }) => new >= old,
        (Text { size: new }, Text { size: old }) => new >= old,
        (Text { size: 2.. }, VarChar { .. } | Char { .. }) => true,
        (Time { digits: new }, Time { digits: old })
        | (DateTime { digits: new }, DateTime { digits: old })
        | (Timestamp { digits: new }, Timestamp { digits: old }) => new >= old,
        (Enum(new), Enum(old)) | (Set(new), Set(old)) => new.starts_with(old),
        (new, old) => new == old,
    };
    is_as_large && new.charset == old.charset && !new.generated
}
