//! The first look at the range. It refuses what cannot be undone, and notes which tables and rows are touched.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::conflicts::{ChangeSet, Columns, RowIds, Touches};
use super::steps::Changed;
use super::tables::{Tables, UndoneTable, refusal};
use crate::base::error::Result;
use crate::binlog::position::Coordinates;
use crate::binlog::value::Scratch;
use crate::change::{
    ChangeId, DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, TablePlan,
};
use crate::recovery::sql_text::position;
use crate::schema::sql::{TableName, name_key};
use crate::schema::{Removal, Schema, TableChange};

pub struct Survey {
    pub touches: Touches,
    pub tables: Tables,
    /// That of the chunk whose changes come next.
    pub schema: Arc<Schema>,
    pub covered: Option<Covered>,
    /// The tables of which the filters have kept back changes.
    pub left_out: BTreeSet<Arc<TableName>>,
    /// Where each table had DDL.
    pub altered: BTreeMap<TableName, String>,
    /// How many changes there are to undo.
    pub changes: u64,
    /// The first and the last change that may have cascaded unseen.
    pub cascading: Option<RangeInclusive<ChangeId>>,
    /// The changes that a foreign key made, and that the server has logged before their parent's.
    pub cascaded: ChangeSet,
    /// The log is that of several histories, so ids do not order its changes.
    pub has_histories: bool,
    transaction: Option<OpenTransaction>,
    scratch: Scratch,
}

struct OpenTransaction {
    end: Coordinates,

    /// The statement of its last change, and the tables that this has changed.
    statement: u32,
    statement_tables: Vec<Arc<TableName>>,
    /// The first of that statement's last changes that were all made with foreign key checks off.
    unchecked_from: Option<u64>,
}

/// The transactions that are undone, by their GTIDs or positions.
pub struct Covered {
    pub count: u64,
    pub first: String,
    pub last: String,
}

impl Survey {
    pub fn new() -> Result<Self> {
        Ok(Self {
            touches: Touches::new()?,
            has_histories: false,
            tables: Tables::new(),
            schema: Arc::default(),
            covered: None,
            left_out: BTreeSet::new(),
            altered: BTreeMap::new(),
            changes: 0,
            cascading: None,
            cascaded: ChangeSet::default(),
            transaction: None,
            scratch: Scratch::default(),
        })
    }

    fn enter(&mut self, origin: &Origin) {
        let end = origin.transaction.end;
        if self.transaction.as_ref().is_some_and(|open| open.end == end) {
            return;
        }
        self.transaction = Some(OpenTransaction {
            end,
            statement: origin.statement,
            statement_tables: Vec::new(),
            unchecked_from: None,
        });
        let name = origin.transaction.gtid.as_ref().map_or_else(|| position(origin), ToString::to_string);
        let covered =
            self.covered.get_or_insert_with(|| Covered { count: 0, first: name.clone(), last: String::new() });
        covered.count += 1;
        covered.last = name;
    }

    /// A server that logs cascades makes them with checks off, and then changes their parent with checks on.
    fn note_cascades(&mut self, origin: &Origin) {
        let Some(open) = &mut self.transaction else { return };
        if std::mem::replace(&mut open.statement, origin.statement) != origin.statement {
            open.statement_tables.clear();
            open.unchecked_from = None;
        }
        if may_be_cascaded(origin) {
            open.unchecked_from.get_or_insert(self.changes);
        } else if let Some(first) = open.unchecked_from.take() {
            (first..self.changes).for_each(|change| self.cascaded.insert(change));
        }
    }

    /// The parent's change may be among those that the filters leave out.
    pub fn is_cascaded(&self, change: u64, origin: &Origin) -> bool {
        self.cascaded.contains(change) || may_be_cascaded(origin) && !self.left_out.is_empty()
    }

    fn note_companions(&mut self, origin: &Origin, name: &Arc<TableName>) {
        let Some(open) = &mut self.transaction else { return };
        if may_be_cascaded(origin) || open.statement_tables.contains(name) {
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

fn may_be_cascaded(origin: &Origin) -> bool {
    origin.logs_cascades && origin.skips_foreign_keys
}

fn obstacle(change: &RowChange) -> Option<&'static str> {
    let table = change.table;
    let columns = &table.layout.columns;
    let mut images = change.before.iter().chain(&change.after);
    if !table.layout.has_names() {
        Some("has unknown column names; SCHEMA_FILE or DATABASE_HOST gives them")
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

impl Emitter for Survey {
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
        if !changed.needs_step(change) {
            return Ok(());
        }
        self.enter(origin);
        let number = self.tables.len();
        self.tables.entry(name.clone()).or_insert_with(|| UndoneTable::new(number, plan.clone()));
        self.note_cascades(origin);
        self.note_companions(origin, name);
        let table = self.tables.get_mut(name).expect("it was added above");
        if !Arc::ptr_eq(&table.plan, plan) && !have_same_columns(&table.plan, plan) {
            return Err(refusal(name, &position(origin), "has DDL").into());
        }

        if change.before.is_some() && !origin.skips_foreign_keys && !origin.logs_cascades {
            table.hides_cascades = true;
            self.cascading = Some(self.cascading.as_ref().map_or(origin.id(), |known| *known.start())..=origin.id());
        }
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
        let effect = change.effect;
        if let Some(removal) = effect.removal {
            let how = if removal == Removal::Partial { "had rows taken away by DDL" } else { "was dropped" };
            return Err(refusal(&effect.name, &position(origin), &format!("{how}, which logs no rows")).into());
        }
        if !effect.name.table.is_empty() && !matches!(effect.change, TableChange::Dropped) {
            for name in effect.tables() {
                self.altered.insert(self.schema.key(name).into_owned(), position(origin));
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
