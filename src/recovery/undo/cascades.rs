//! Works out what foreign keys did in cascade, which most servers do not log.
//!
//! It rebuilds the child tables from the start of the log, and carries out each cascade on them. A table counts only
//! if the log has its creation and every change since. Anything else leaves a doubt.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use rusqlite::{Connection, params};

use super::migrations::keeps_values;
use super::row_store::{Refill, RowStore, StoredTable, packed, store_failure, temporary_database};
use super::sql_row::{SqlRow, SqlValue, sql_row};
use crate::base::error::Result;
use crate::binlog::charset::Charset;
use crate::binlog::value::Scratch;
use crate::change::filter::Filter;
use crate::change::{
    ChangeId, DdlChange, EmitResult, Emitter, Operation, Origin, Policy, RowChange, StatementChange, TablePlan,
};
use crate::input::options::ReadOptions;
use crate::pipeline::driver::LogRange;
use crate::pipeline::scan::ScanItem;
use crate::schema::sql::ddl::{Cascade, ReferentialAction};
use crate::schema::sql::{TableName, same_name};
use crate::schema::{AlterSummary, ColumnOrigin, Effect, Record, Schema, TableChange, TableDef};

/// InnoDB refuses a deeper cascade.
const DEEPEST: usize = 16;

/// What a cascade did to a table.
pub enum Consequence {
    Deleted(SqlRow),
    /// The row before, in which these columns became NULL.
    Emptied(SqlRow, Vec<usize>),
    /// The log cannot tell.
    Doubt,
}

/// The consequences of the range's changes, in the order in which they came about.
pub struct Consequences(Connection);

struct Replay {
    store: RowStore,
    family: BTreeSet<TableName>,
    tables: BTreeMap<TableName, Rebuilt>,
    schema: Arc<Schema>,
    range: RangeInclusive<ChangeId>,
    /// The change that is being carried out, if it is in the range.
    cause: Option<ChangeId>,
    consequences: Consequences,
    scratch: Scratch,
}

#[derive(Clone)]
struct Rebuilt {
    stored: StoredTable,
    definition: Arc<TableDef>,
    /// The columns that have had a text which a collation may take for another.
    loose_columns: BTreeSet<usize>,
}

/// The tables that bear on the cascades from these, under all the names that they have had.
pub fn family<'a>(parents: impl Iterator<Item = &'a TableName>, schema: &Schema) -> BTreeSet<TableName> {
    let mut family: BTreeSet<_> = parents.flat_map(|parent| descendants(parent, schema)).collect();
    let mut unvisited: Vec<_> = family.iter().cloned().collect();
    while let Some(name) = unvisited.pop() {
        let keys = schema.table(&name).into_iter().flat_map(|table| &table.cascades);
        let former_names = schema.lineage(&name).into_iter().flat_map(|lineage| lineage.tables.latest_first());
        for other in keys.map(|key| &key.parent).chain(former_names.map(|former| &*former.name)) {
            let other = schema.key(other).into_owned();
            unvisited.extend(family.insert(other.clone()).then_some(other));
        }
    }
    family
}

/// The tables that a cascade from this one can reach.
pub fn descendants(parent: &TableName, schema: &Schema) -> BTreeSet<TableName> {
    let mut found = BTreeSet::new();
    let mut unvisited = vec![parent];
    while let Some(name) = unvisited.pop() {
        let children = enforced_keys(name, schema).map(|(child, _)| child);
        unvisited.extend(children.filter(|&child| found.insert(child.clone())));
    }
    found
}

/// How many tables a cascade can come to this one from. A child has more than each of its parents.
pub fn ancestor_count(child: &TableName, schema: &Schema) -> usize {
    let mut found = BTreeSet::from([child.clone()]);
    let mut unvisited = vec![child.clone()];
    while let Some(name) = unvisited.pop() {
        let keys = schema.table(&name).into_iter().flat_map(|table| &table.cascades);
        unvisited
            .extend(keys.map(|key| schema.key(&key.parent).into_owned()).filter(|parent| found.insert(parent.clone())));
    }
    found.len() - 1
}

/// An engine without transactions reads a foreign key and forgets it.
pub fn enforced_keys<'a>(
    parent: &TableName,
    schema: &'a Schema,
) -> impl Iterator<Item = (&'a TableName, &'a Cascade)> + use<'a> {
    schema.children_of(parent).filter(|(child, _)| schema.table(child).is_some_and(|table| !table.ignores_rollback()))
}

impl Consequences {
    /// `range` has the changes whose consequences are wanted.
    pub fn find(
        family: BTreeSet<TableName>,
        range: RangeInclusive<ChangeId>,
        log_range: &LogRange,
        options: &ReadOptions,
    ) -> Result<Self> {
        let database = temporary_database()?;
        let layout = "CREATE TABLE consequences (cause TEXT, entry TEXT); CREATE INDEX causes ON consequences (cause)";
        database.execute_batch(layout).map_err(store_failure)?;
        let policy = Policy {
            filter: Filter::of_tables(&family.iter().collect::<Vec<_>>()),
            masks: options.policy.masks.clone(),
            assumed_charset: options.policy.assumed_charset,
            publishes_ddl: true,
            ..Policy::default()
        };
        let mut options = ReadOptions { policy: policy.into(), ..options.clone() };
        options.warnings = crate::change::Warnings::silent().into();
        let mut replay = Replay {
            store: RowStore::new()?,
            family,
            tables: BTreeMap::new(),
            schema: Arc::default(),
            range,
            cause: None,
            consequences: Self(database),
            scratch: Scratch::default(),
        };
        let mut outcome = Ok(());
        LogRange { from: None, ..log_range.clone() }.emit_to(&options, &mut replay, |item, replay| {
            outcome = std::mem::replace(&mut outcome, Ok(())).and_then(|()| replay.see(item));
        })?;
        outcome.map(|()| replay.consequences)
    }

    pub fn each_of(&self, cause: ChangeId, mut visit: impl FnMut(&TableName, Consequence) -> Result<()>) -> Result<()> {
        let sql = "SELECT entry FROM consequences WHERE cause = ? ORDER BY rowid";
        let mut statement = self.0.prepare_cached(sql).map_err(store_failure)?;
        for entry in statement.query_map([cause.to_string()], |row| row.get::<_, String>(0)).map_err(store_failure)? {
            let (table, row, emptied): Entry =
                serde_json::from_str(&entry.map_err(store_failure)?).expect("it was written as such");
            let row = row.map(|row| row.iter().map(|value| value.as_deref().and_then(SqlValue::unpack)).collect());
            let consequence = match row {
                None => Consequence::Doubt,
                Some(row) if emptied.is_empty() => Consequence::Deleted(row),
                Some(row) => Consequence::Emptied(row, emptied),
            };
            visit(&table, consequence)?;
        }
        Ok(())
    }

    fn add(&self, cause: ChangeId, table: &TableName, consequence: Consequence) -> Result<()> {
        let entry: Entry = match consequence {
            Consequence::Doubt => (table.clone(), None, Vec::new()),
            Consequence::Deleted(row) => (table.clone(), Some(packed(&row).collect()), Vec::new()),
            Consequence::Emptied(row, columns) => (table.clone(), Some(packed(&row).collect()), columns),
        };
        let values = params![cause.to_string(), serde_json::json!(entry).to_string()];
        let outcome =
            self.0.prepare_cached("INSERT INTO consequences VALUES (?, ?)").and_then(|mut sql| sql.execute(values));
        outcome.map(drop).map_err(store_failure)
    }
}

/// A consequence as it is stored: its table, its row and its emptied columns.
type Entry = (TableName, Option<Vec<Option<String>>>, Vec<usize>);

fn positions(table: &TableDef, names: &[String]) -> Option<Vec<usize>> {
    names.iter().map(|name| table.position(name)).collect::<Option<Vec<_>>>().filter(|found| !found.is_empty())
}

fn pick(row: &SqlRow, columns: &[usize]) -> SqlRow {
    columns.iter().map(|&column| row[column].clone()).collect()
}

impl Replay {
    fn see(&mut self, item: &ScanItem) -> Result<()> {
        if let Some(chunk) = &item.chunk {
            self.schema = chunk.schema.clone();
        }
        item.effects().iter().try_for_each(|effect| self.follow(effect))?;
        let mut records = item.resume_point.iter().flat_map(|point| &point.records);
        if records.any(|record| matches!(record, Record::Forget)) {
            self.tables.clear();
        }
        Ok(())
    }

    fn follow(&mut self, effect: &Effect) -> Result<()> {
        let name = self.schema.key(&effect.name).into_owned();
        let old = match &effect.change {
            TableChange::None => return Ok(()),
            TableChange::Dropped if name.table.is_empty() => {
                self.tables.retain(|table, _| table.database != name.database);
                return Ok(());
            }
            TableChange::Unknown { exchanged: Some(other) } => {
                self.tables.remove(&self.schema.key(other));
                self.tables.remove(&name)
            }
            _ => self.tables.remove(&name),
        };
        let new_name = self.schema.key(effect.renamed_to.as_ref().unwrap_or(&name)).into_owned();
        let is_wanted = |table: &Arc<TableDef>| !table.versioned && self.family.contains(&new_name);
        let (stored, definition, loose_columns) = match (&effect.change, old, effect.after.clone().filter(is_wanted)) {
            (TableChange::Created, _, Some(new)) => (self.store.create(new.columns.len())?, new, BTreeSet::new()),
            (TableChange::Renamed, Some(old), Some(new)) => (old.stored, new, old.loose_columns),
            (TableChange::Altered(summary), Some(old), Some(new)) if names_dropped_keys(summary, &old.definition) => {
                let refills = refills(summary, &old.definition, &new);
                let is_loose = |&column: &usize| matches!(refills[column], Refill::Column { former, .. } if old.loose_columns.contains(&former));
                let loose_columns = (0..refills.len()).filter(is_loose).collect();
                (self.store.alter(old.stored, &refills)?, new, loose_columns)
            }
            (_, old, _) => return old.map_or(Ok(()), |old| self.store.remove(old.stored)),
        };
        self.tables.insert(new_name, Rebuilt { stored, definition, loose_columns });
        Ok(())
    }

    fn note(&self, table: &TableName, consequence: Consequence) -> Result<()> {
        self.cause.map_or(Ok(()), |cause| self.consequences.add(cause, table, consequence))
    }

    /// Rows of the table may have changed in cascade, and so may those of its descendants.
    fn doubt(&mut self, table: &TableName) -> Result<()> {
        for name in descendants(table, &self.schema).iter().chain([table]) {
            self.tables.remove(name);
            self.note(name, Consequence::Doubt)?;
        }
        Ok(())
    }

    fn insert(&mut self, name: &TableName, row: &SqlRow) -> Result<()> {
        let Some(table) = self.tables.get_mut(name) else { return Ok(()) };
        let is_loose = |&column: &usize| row[column].as_ref().is_some_and(SqlValue::may_equal_other_text);
        table.loose_columns.extend((0..row.len()).filter(is_loose));
        self.store.insert(table.stored, row)
    }

    /// Takes a logged row out of its table, and tells whether it was there.
    fn take(&mut self, table: &Rebuilt, row: &SqlRow) -> Result<bool> {
        let mut key = table.definition.primary_key();
        if key.is_empty() {
            key = (0..row.len()).filter(|&column| !table.definition.columns[column].generated).collect();
        }
        let values = pick(row, &key);
        match self.store.find(table.stored, &key, &values)?.filter(|found| pick(&found.values, &key) == values) {
            Some(found) => Ok(self.store.take(table.stored, found.id)?.is_some()),
            None => Ok(false),
        }
    }

    /// Carries out what follows from a row's change. `after` is `None` for a delete.
    fn cascade(&mut self, parent: &TableName, before: &SqlRow, after: Option<&SqlRow>, depth: usize) -> Result<()> {
        let schema = self.schema.clone();
        for (child, key) in enforced_keys(parent, &schema) {
            let Some(action) = (if after.is_some() { key.on_update } else { key.on_delete }) else { continue };
            let referenced = schema.table(parent).and_then(|table| positions(table, &key.parent_columns));
            let Some(referenced) = referenced.filter(|columns| columns.iter().all(|&column| column < before.len()))
            else {
                self.doubt(child)?;
                continue;
            };
            let old = pick(before, &referenced);
            let new = after.map(|after| pick(after, &referenced));
            let is_sure = old.iter().chain(new.iter().flatten()).all(Option::is_some);
            if is_sure && (new.as_ref() == Some(&old) || old.iter().flatten().any(SqlValue::is_null)) {
                continue;
            }
            let replacement = match action {
                ReferentialAction::Cascade => new,
                ReferentialAction::SetNull => Some(vec![Some(SqlValue::null()); old.len()]),
            };
            let is_undone_by_parent = after.is_some() && action == ReferentialAction::Cascade;
            // The parent's own undo would empty such rows again, and newer ones with them.
            let is_beyond_undo = depth > 0 && after.is_some() && !is_undone_by_parent || depth == DEEPEST;
            if !is_sure || is_beyond_undo || !self.change_children(child, key, &old, replacement, depth)? {
                let cause = self.cause;
                self.cause = cause.filter(|_| !is_undone_by_parent || outlasts_parents_undo(child, key, &schema));
                self.doubt(child)?;
                self.cause = cause;
            }
        }
        Ok(())
    }

    /// Deletes the rows that refer to `old`, or gives them other values. Returns whether it is sure of those rows.
    fn change_children(
        &mut self,
        name: &TableName,
        key: &Cascade,
        old: &SqlRow,
        replacement: Option<SqlRow>,
        depth: usize,
    ) -> Result<bool> {
        let Some(table) = self.tables.get(name).cloned() else { return Ok(false) };
        let Some(columns) = positions(&table.definition, &key.columns) else { return Ok(false) };
        let is_loose = old.iter().flatten().any(SqlValue::may_equal_other_text)
            || columns.iter().any(|column| table.loose_columns.contains(column));
        if is_loose || self.store.has_unknown(table.stored, &columns)? {
            return Ok(false);
        }
        // An orphan that has the new values already would follow the parent's undo too.
        if let Some(new) = replacement.as_ref().filter(|new| !new.iter().flatten().any(SqlValue::is_null))
            && self.store.find(table.stored, &columns, new)?.is_some()
        {
            self.note(name, Consequence::Doubt)?;
        }
        while let Some(found) = self.store.find(table.stored, &columns, old)? {
            // Whether a row that differs in case refers to this parent depends on a collation.
            if pick(&found.values, &columns) != *old || !self.tables.contains_key(name) {
                return Ok(false);
            }
            self.store.take(table.stored, found.id)?;
            let Some(replacement) = &replacement else {
                // Children come before their parent, so that the script brings them back after it.
                self.cascade(name, &found.values, None, depth + 1)?;
                self.note(name, Consequence::Deleted(found.values))?;
                continue;
            };
            let mut changed = found.values.clone();
            columns.iter().zip(replacement).for_each(|(&column, value)| changed[column].clone_from(value));
            self.insert(name, &changed)?;
            self.cascade(name, &found.values, Some(&changed), depth + 1)?;
            if key.on_update != Some(ReferentialAction::Cascade) || replacement.iter().flatten().all(SqlValue::is_null)
            {
                self.note(name, Consequence::Emptied(found.values, columns.clone()))?;
            }
        }
        Ok(true)
    }
}

/// Whether an update in cascade can do more than the undo of its parent's update takes back. A text may have been
/// spelled otherwise than its parent's, and the cascade can go on to a key that sets NULL.
pub fn outlasts_parents_undo(table: &TableName, key: &Cascade, schema: &Schema) -> bool {
    let may_be_text = |name: &String| {
        let column = schema.table(table).and_then(|table| table.columns.get(table.position(name)?));
        column.is_none_or(|column| column.data_type.has_charset() && column.charset != Some(Charset::Binary))
    };
    let empties = |name| enforced_keys(name, schema).any(|(_, key)| key.on_update == Some(ReferentialAction::SetNull));
    key.columns.iter().any(may_be_text) || descendants(table, schema).iter().chain([table]).any(empties)
}

/// The server names a key that has no name, so a statement that drops one by that name cannot be followed.
fn names_dropped_keys(summary: &AlterSummary, old: &TableDef) -> bool {
    let is_named = |name: &String| old.cascades.iter().any(|key| same_name(&key.name, name));
    let dropped = summary.dropped_indexes.iter().filter(|name| name.contains("_ibfk_"));
    old.cascades.iter().all(|key| !key.name.is_empty()) || dropped.chain(&summary.dropped_foreign_keys).all(is_named)
}

fn refills(summary: &AlterSummary, old: &TableDef, new: &TableDef) -> Vec<Refill> {
    let refill = |(origin, column): (&ColumnOrigin, _)| match origin {
        ColumnOrigin::Added(default) => Refill::Value(SqlValue::of_added(column, default)),
        ColumnOrigin::Clipped(_) => Refill::Value(None),
        ColumnOrigin::Kept(name) | ColumnOrigin::Redefined(name) => {
            match old.position(name).filter(|&former| keeps_values(column, &old.columns[former])) {
                Some(former) => Refill::Column { former, keeps_null: column.not_null == Some(false) },
                None => Refill::Value(None),
            }
        }
    };
    summary.columns.iter().zip(&new.columns).map(refill).collect()
}

impl Emitter for Replay {
    type Prepared = ();

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    fn row(&mut self, origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        let plan = change.table;
        let name = &*plan.name;
        self.cause = Some(origin.id()).filter(|id| self.range.contains(id));
        let is_sure = |column: usize| plan.masks[column].is_none() && plan.layout.columns[column].uncertainty.is_none();
        let is_known = |column| plan.layout.definition.is_some() && is_sure(column);
        let mut row_of =
            |image: &Option<_>| image.as_ref().map(|image| sql_row(image, is_known, &mut self.scratch)).transpose();
        let (before, after) = (row_of(&change.before)?, row_of(&change.after)?);
        if let Some(table) = self.tables.get(name).cloned() {
            let fits = plan.layout.columns.len() == table.definition.columns.len();
            if !fits || !before.as_ref().map_or(Ok(true), |before| self.take(&table, before))? {
                self.tables.remove(name);
            }
        }
        after.as_ref().map_or(Ok(()), |after| self.insert(name, after))?;
        if let Some(before) = before.filter(|_| !origin.skips_foreign_keys && !origin.logs_cascades) {
            self.cascade(name, &before, after.as_ref(), 0)?;
        }
        Ok(())
    }

    fn statement(&mut self, _origin: &Origin, change: &StatementChange) -> EmitResult {
        self.cause = None;
        let name = self.schema.key(change.name).into_owned();
        match change.definition.filter(|_| change.operation == Operation::Truncate) {
            Some(_) => {
                let after = self.schema.table(&name).cloned();
                self.follow(&Effect { name, after, change: TableChange::Created, ..Effect::default() })?;
            }
            None => self.doubt(&name)?,
        }
        Ok(())
    }

    fn ddl(&mut self, _origin: &Origin, _change: &DdlChange) -> EmitResult {
        Ok(())
    }
}
