//! Takes the changes of the range, refuses what cannot be undone, and writes the steps that undo the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::conflicts::{Columns, RowIds, Touches};
use super::script::Body;
use super::steps::{Changed, OnConflict, StepWriter};
use super::tables::{Tables, UndoneTable, refusal};
use crate::binlog::value::Scratch;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, TablePlan};
use crate::cli::inspect::sql_text::{comment, describe, foreign_key_setting};
use crate::error::Result;
use crate::position::Coordinates;
use crate::schema::Schema;
use crate::sql::{TableName, name_key};

/// A longer key is cut in the list of conflicts.
const LONGEST_ROW_NAME: usize = 300;

pub struct Reverser {
    on_conflict: OnConflict,
    pub body: Body,
    pub touches: Touches,
    pub tables: Tables,
    /// That of the chunk whose changes come next.
    pub schema: Arc<Schema>,
    pub covered: Option<Covered>,
    /// The tables of which the filters have kept back changes.
    pub left_out: BTreeSet<Arc<TableName>>,
    /// Where each table, or database, had DDL.
    pub altered: BTreeMap<TableName, String>,
    /// That of the last change.
    pub skips_foreign_keys: bool,
    changes: u64,
    transaction: Option<OpenTransaction>,
    scratch: Scratch,
}

struct OpenTransaction {
    end: Coordinates,
    heading: String,
    /// The statement of its last change, and the tables that this has changed.
    statement: u32,
    statement_tables: Vec<Arc<TableName>>,
}

/// The transactions that are undone, by their GTIDs or positions.
pub struct Covered {
    pub count: u64,
    pub first: String,
    pub last: String,
}

pub fn position(origin: &Origin) -> String {
    format!("{}:{}", origin.file, origin.offset)
}

impl Reverser {
    pub fn new(on_conflict: OnConflict) -> Result<Self> {
        Ok(Self {
            on_conflict,
            body: Body::new()?,
            touches: Touches::new()?,
            tables: Tables::new(),
            schema: Arc::default(),
            covered: None,
            left_out: BTreeSet::new(),
            altered: BTreeMap::new(),
            skips_foreign_keys: false,
            changes: 0,
            transaction: None,
            scratch: Scratch::default(),
        })
    }

    /// A heading goes on the stack after its transaction's steps, so that it comes off before them.
    pub fn end_transaction(&mut self) -> Result<()> {
        self.transaction.take().map_or(Ok(()), |ended| self.body.push_text(&ended.heading))
    }

    fn enter(&mut self, origin: &Origin) -> Result<()> {
        // Like a heading, the setting goes on the stack after the steps that it is for.
        if self.skips_foreign_keys != origin.skips_foreign_keys && self.changes > 0 {
            self.body.push_text(&foreign_key_setting(self.skips_foreign_keys))?;
        }
        self.skips_foreign_keys = origin.skips_foreign_keys;
        if self.transaction.as_ref().is_some_and(|open| open.end == origin.transaction.end) {
            return Ok(());
        }
        self.end_transaction()?;
        self.transaction = Some(OpenTransaction {
            end: origin.transaction.end,
            heading: comment(&describe(origin)),
            statement: origin.statement,
            statement_tables: Vec::new(),
        });
        let name = origin.transaction.gtid.as_ref().map_or_else(|| position(origin), ToString::to_string);
        let covered =
            self.covered.get_or_insert_with(|| Covered { count: 0, first: name.clone(), last: String::new() });
        covered.count += 1;
        covered.last = name;
        Ok(())
    }

    fn note_companions(&mut self, origin: &Origin, name: &Arc<TableName>) {
        let Some(open) = &mut self.transaction else { return };
        if std::mem::replace(&mut open.statement, origin.statement) != origin.statement {
            open.statement_tables.clear();
        }
        if open.statement_tables.contains(name) {
            return;
        }
        for other in &open.statement_tables {
            for (table, companion) in [(name, other), (other, name)] {
                self.tables.entry(table.clone()).and_modify(|table| _ = table.companions.insert(companion.clone()));
            }
        }
        open.statement_tables.push(name.clone());
    }
}

fn obstacle(change: &RowChange) -> Option<&'static str> {
    let table = change.table;
    let columns = &table.layout.columns;
    let mut images = change.before.iter().chain(&change.after);
    if !table.layout.has_names() {
        Some("has unknown column names; SCHEMA_FILE or DATABASE_HOST gives them")
    } else if table.layout.uncertainty.is_some() {
        Some("has text in an unknown charset; SCHEMA_FILE or DATABASE_HOST gives it")
    } else if table.has_masks() {
        Some("has masked columns")
    } else if images.any(|image| (0..columns.len()).any(|index| !image.has(index) && !columns[index].generated)) {
        Some("has partial row images, as binlog_row_image was not FULL")
    } else {
        None
    }
}

/// Notes what a later change must not have touched.
fn add_touches(
    touches: &mut Touches,
    number: u64,
    change: &RowChange,
    changed: &Changed,
    table: &mut UndoneTable,
) -> Result<()> {
    let layout = &change.table.layout;
    let mut columns = Columns::default();
    for &column in &changed.checked {
        let next = table.updated_columns.len();
        columns = columns.with(*table.updated_columns.entry(name_key(&layout.columns[column].name)).or_insert(next));
    }
    let RowIds { before, after } = RowIds::of(change, table);
    if let Some(after) = after {
        touches.add_in_range(after, if before.is_some() { columns } else { Columns::ALL }, number)?;
    }
    let Some(given_up) = before.filter(|_| before != after) else { return Ok(()) };
    // A key that was given up must still be free. With no key, this only links the changes of one row.
    let needed = if layout.primary_key.is_empty() { Columns::default() } else { Columns::ALL };
    touches.add_in_range(given_up, needed, number)
}

impl Emitter for Reverser {
    type Prepared = Arc<TablePlan>;

    fn prepare(&self, table: &Arc<TablePlan>) -> Arc<TablePlan> {
        table.clone()
    }

    fn row(&mut self, origin: &Origin, change: &RowChange, plan: &Arc<TablePlan>) -> EmitResult {
        let name = &plan.name;
        if let Some(reason) = obstacle(change) {
            return Err(refusal(name, &position(origin), reason).into());
        }
        let changed = Changed::of(change, &mut self.scratch)?;
        if change.operation() == Operation::Update && changed.checked.is_empty() {
            return Ok(());
        }
        self.enter(origin)?;
        let number = self.tables.len();
        self.tables.entry(name.clone()).or_insert_with(|| UndoneTable::new(number, plan, &self.schema));
        self.note_companions(origin, name);
        let table = self.tables.get_mut(name).expect("it was added above");
        if !Arc::ptr_eq(&table.plan, plan) && !have_same_columns(&table.plan, plan) {
            return Err(refusal(name, &position(origin), "has DDL").into());
        }

        let mut writer = StepWriter::new(table, self.on_conflict, &mut self.scratch);
        let (image, undone_by) = match (&change.before, &change.after) {
            (Some(before), Some(after)) => {
                writer.undo_update(before, after, &changed).map(|()| (after, Operation::Update))?
            }
            (None, Some(after)) => {
                writer.undo_insert(after, !origin.skips_foreign_keys).map(|()| (after, Operation::Delete))?
            }
            (Some(before), None) => writer.undo_delete(before).map(|()| (before, Operation::Insert))?,
            (None, None) => return Ok(()),
        };
        if let Some(column) = writer.inexact_column {
            let column = plan.layout.columns[column].name.escape_debug();
            let reason = format!(
                "has a JSON value in {column} that no SQL writes exactly, such as a BLOB, a BIT or a long TIME"
            );
            return Err(refusal(name, &position(origin), &reason).into());
        }
        let mut row = [format!("{name} ").into_bytes(), writer.key_of(image)?].concat();
        row.truncate(LONGEST_ROW_NAME);
        self.body.push_steps(self.changes, &row, &writer.steps)?;
        table.steps[undone_by] += 1;
        add_touches(&mut self.touches, self.changes, change, &changed, table)?;
        self.changes += 1;
        Ok(())
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        let reason = if change.operation == Operation::Truncate {
            "was truncated, which logs no rows"
        } else {
            "has a statement event, which logs no rows"
        };
        Err(refusal(change.name, &position(origin), reason).into())
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        if change.kind == "DROP DATABASE" || !change.effect.name.table.is_empty() {
            for name in [&change.effect.name].into_iter().chain(&change.effect.renamed_to) {
                self.altered.insert(name.clone(), position(origin));
            }
        }
        Ok(())
    }

    fn left_out(&mut self, table: &Arc<TableName>) {
        if !self.left_out.contains(table) {
            self.left_out.insert(table.clone());
        }
    }
}

fn have_same_columns(one: &TablePlan, other: &TablePlan) -> bool {
    one.layout.columns.iter().map(|column| &column.name).eq(other.layout.columns.iter().map(|column| &column.name))
}
