//! Takes the changes that follow the range, and notes what they did to the tables that the script changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::conflicts::{Columns, RowIds, Touches};
use super::steps::Changed;
use super::tables::Tables;
use crate::binlog::position::Coordinates;
use crate::binlog::value::Scratch;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, TablePlan};
use crate::recovery::sql_text::{describe, position};
use crate::schema::sql::{TableName, name_key};
use crate::schema::{Schema, TableChange};

pub struct LaterChanges<'a> {
    tables: &'a mut Tables,
    /// That at the end of the range, for the case of names.
    schema: &'a Schema,
    touches: &'a mut Touches,
    /// For each table, the first later event of which the log cannot tell what it did to the rows.
    pub blind_spots: BTreeMap<TableName, String>,

    transaction: Option<Coordinates>,
    scratch: Scratch,
}

impl<'a> LaterChanges<'a> {
    pub fn new(tables: &'a mut Tables, schema: &'a Schema, touches: &'a mut Touches) -> Self {
        Self { schema, tables, touches, blind_spots: BTreeMap::new(), transaction: None, scratch: Scratch::default() }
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
        let name = self.schema.key(change.name);
        match self.tables.get_mut(&*name).filter(|_| change.operation == Operation::Truncate) {
            Some(table) => _ = table.migrations.removal.get_or_insert(format!("TRUNCATE at {}", position(origin))),
            None => self.note_blind_spot(&name, "a statement event", origin),
        }
        Ok(())
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        let effect = change.effect;
        for name in effect.tables().map(|name| self.schema.key(name)) {
            let is_meant = |table: &TableName| {
                table.database == name.database && (name.table.is_empty() || table.table == name.table)
            };
            for (_, table) in self.tables.iter_mut().filter(|(table, _)| is_meant(table)) {
                table.migrations.follow(change, origin.sql.bytes, &position(origin));
            }
            if !matches!(effect.change, TableChange::None) {
                self.note_blind_spot(&name, &change.kind.to_string(), origin);
            }
        }
        Ok(())
    }
}
