//! The second look at the range, which writes the steps that undo it.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::cascades::{Consequence, Consequences, ancestor_count, outlasts_parents_undo};
use super::choices::{OnConflict, UndoChoices};
use super::conflicts::ChangeSet;
use super::foreign_keys::PresentKeys;
use super::script::Body;
use super::sql_row::{SqlRow, SqlValue, sql_row};
use super::steps::{Changed, Flaw, Step, StepWriter};
use super::survey::Survey;
use super::tables::{Tables, UndoneTable, refusal, refusal_with};
use crate::base::error::{Error, Result};
use crate::binlog::position::Coordinates;
use crate::binlog::value::Scratch;
use crate::change::filter::Filter;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, TablePlan};
use crate::recovery::sql_text::{comment, describe, foreign_key_setting, position};
use crate::schema::Schema;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{Cascade, ReferentialAction};

/// A longer key is cut in the list of conflicts.
const LONGEST_ROW_NAME: usize = 300;

const NO_SCRIPT: &str = "no script can be made for it, so leave it and its child tables out with EXCLUDE_TABLES";

pub struct Reverser<'a> {
    pub choices: &'a UndoChoices,
    pub filter: &'a Filter,
    pub keys: &'a PresentKeys,
    /// `None` if no foreign key is known to have cascaded.
    pub consequences: Option<&'a Consequences>,
    pub survey: &'a mut Survey,
    pub script: Script,
    pub scratch: Scratch,
}

/// What the steps so far come to.
pub struct Script {
    pub body: Body,
    changes: u64,
    /// The changes that have more steps than their own row's.
    pub with_children: ChangeSet,
    /// The tables whose rows a cascade may have changed, and which the script does not bring back.
    pub lost_children: BTreeSet<TableName>,
    /// That of the last change.
    pub skips_foreign_keys: bool,
    /// The end of the open transaction, and its heading.
    transaction: Option<(Coordinates, String)>,
    /// The steps for the rows of a logged cascade, by how far their tables are from the top. The log has a row before
    /// its children, and they must come back in that order too.
    held_back: BTreeMap<usize, Body>,
}

impl Script {
    pub fn new() -> Result<Self> {
        Ok(Self {
            body: Body::new()?,
            changes: 0,
            with_children: ChangeSet::default(),
            lost_children: BTreeSet::new(),
            skips_foreign_keys: false,
            transaction: None,
            held_back: BTreeMap::new(),
        })
    }

    /// A heading goes on the stack after its transaction's steps, so that it comes off before them.
    pub fn end_transaction(&mut self) -> Result<()> {
        self.release()?;
        self.transaction.take().map_or(Ok(()), |(_, heading)| self.body.push_text(&heading))
    }

    fn hold_back(&mut self, depth: usize, written: &Written) -> Result<()> {
        let body = match self.held_back.entry(depth) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Body::new()?),
        };
        // They are turned round once more on their way to the stack.
        written.steps.chunks(1).try_for_each(|step| body.push_steps(self.changes, &written.row, step))
    }

    fn release(&mut self) -> Result<()> {
        for mut body in std::mem::take(&mut self.held_back).into_values().rev() {
            body.each_line(|line| self.body.push(&line))?;
        }
        Ok(())
    }

    fn enter(&mut self, origin: &Origin, is_cascaded: bool) -> Result<()> {
        if !is_cascaded {
            self.release()?;
        }
        let skips_foreign_keys = origin.skips_foreign_keys && !is_cascaded;
        // Like a heading, the setting goes on the stack after the steps that it is for.
        if self.skips_foreign_keys != skips_foreign_keys && self.changes > 0 {
            self.body.push_text(&foreign_key_setting(self.skips_foreign_keys))?;
        }
        self.skips_foreign_keys = skips_foreign_keys;
        if self.transaction.as_ref().is_none_or(|(end, _)| *end != origin.transaction.end) {
            self.end_transaction()?;
            self.transaction = Some((origin.transaction.end, comment(&describe(origin))));
        }
        Ok(())
    }
}

/// The steps for one row, and the row's name.
struct Written {
    steps: Vec<Step>,
    row: Vec<u8>,
}

impl Reverser<'_> {
    fn schema(&self) -> &Schema {
        &self.survey.schema
    }

    fn tables(&self) -> &Tables {
        &self.survey.tables
    }

    /// Fails if DDL, in the range or after it, stands in the way of steps for this table.
    fn require_same_table(&self, name: &TableName, table: &UndoneTable) -> Result<()> {
        let migrations = &table.migrations;
        let cure = NO_SCRIPT;
        if let Some(position) = self.survey.altered.get(name) {
            Err(refusal(name, position, "has DDL"))
        } else if let Some(statement) = &migrations.obstacle {
            Err(refusal_with(name, &format!("may not be the same table since the {statement}"), cure))
        } else if !migrations.keeps_key() {
            Err(refusal_with(name, "has another primary key since", "give it the former one for the undo"))
        } else if let Some(statement) = &migrations.removal
            && self.choices.on_conflict != OnConflict::Overwrite
        {
            let reason = format!("has lost rows since by the {statement}, which may have been meant for these too");
            Err(refusal_with(name, &reason, "to undo it all the same, add --overwrite-conflicts"))
        } else {
            Ok(())
        }
    }

    /// `restored` is the row as the steps leave it, and `found` as they find it.
    fn write(
        &self,
        name: &TableName,
        [restored, found]: [Option<&SqlRow>; 2],
        write: impl FnOnce(&mut StepWriter),
    ) -> Result<Result<Written, (usize, Flaw)>> {
        let table = &self.tables()[name];
        self.require_same_table(name, table)?;
        if let Some(column) = table.migrations.unfilled_column().filter(|_| found.is_none()) {
            let reason = format!(
                "has the new column {}, which needs a value that a deleted row never got",
                column.escape_debug()
            );
            return Err(refusal_with(name, &reason, "let it take NULL for the undo, and fill it afterwards"));
        }
        if let Some(column) = table.migrations.reworked.as_ref().filter(|_| found.is_none())
            && self.choices.on_conflict != OnConflict::Overwrite
        {
            let reason = format!("has the new column {}, which was changed again since it came", column.escape_debug());
            return Err(refusal_with(
                name,
                &reason,
                "to give deleted rows its present default, add --overwrite-conflicts",
            ));
        }
        let mut writer = StepWriter::new(table, self.choices);
        if let Some(column) = restored.and_then(|row| writer.unproved_column(row))
            && self.choices.time_zone.is_none()
        {
            let column = column.escape_debug();
            let reason = format!("has the stored column {column}, which depends on a time zone that the log lacks");
            let cure = "give the zone of the sessions that write the table, as in --time-zone=+09:00";
            return Err(refusal_with(name, &reason, cure));
        }
        write(&mut writer);
        let mut row = writer.name_of(found.or(restored));
        row.truncate(LONGEST_ROW_NAME);
        Ok(writer.flaw.map_or(Ok(Written { steps: writer.steps, row }), Err))
    }

    fn count_step(&mut self, name: &TableName, kind: Operation) {
        self.survey.tables.get_mut(name).expect("the survey has met it").steps[kind] += 1;
    }

    fn push(&mut self, name: &TableName, kind: Operation, written: &Written) -> Result<()> {
        self.count_step(name, kind);
        self.script.body.push_steps(self.script.changes, &written.row, &written.steps)
    }

    fn flawed(&self, name: &TableName, (column, flaw): (usize, Flaw), origin: &Origin) -> Error {
        let table = &self.tables()[name];
        let is_dropped = table.migrations.names[column].is_none();
        let column = table.plan.layout.columns[column].name.escape_debug();
        let reason = match flaw {
            Flaw::Inexact => {
                format!("has a JSON value in {column} that no SQL writes exactly, such as a BLOB, a BIT or a long TIME")
            }
            Flaw::Unknown => format!("has a row whose value in {column} is not in the log"),
            Flaw::Lost => {
                let statement = table.migrations.last.as_deref().unwrap_or_default();
                let reason = format!(
                    "has lost the column {column}, or its type may not keep the values now, as of the {statement}"
                );
                return refusal_with(
                    name,
                    &reason,
                    if is_dropped { NO_SCRIPT } else { "give the column its former type for the undo" },
                );
            }
        };
        refusal(name, &position(origin), &reason)
    }

    /// The log cannot give the rows of this table that a change of `parent` reached.
    fn give_up(&mut self, child: &TableName, parent: &TableName, origin: &Origin) -> Result<()> {
        let is_wanted = self.filter.for_table(child, self.schema().folds_case()).is_some();
        if is_wanted && !self.choices.allows_lost_children {
            let reason = format!(
                "cascades to {child} (at {}), and the log does not show for certain which rows of that it changed, or all their values",
                position(origin)
            );
            let cure = "to undo the rest, add --allow-lost-children, and take those rows from a backup";
            return Err(refusal_with(parent, &reason, cure));
        }
        self.script.lost_children.insert(child.clone());
        Ok(())
    }

    /// Their steps go on the stack before the parent's, so that they run after it.
    fn bring_back_children(&mut self, origin: &Origin, change: &RowChange, changed: &Changed) -> Result<()> {
        let parent = &*change.table.name;
        let keys = self.keys;
        for (child, key) in keys.unseen_in(parent, self.schema()) {
            if self.may_have_hit(parent, (child, key), change.operation(), changed) {
                self.give_up(child, parent, origin)?;
            }
        }
        if change.after.is_none() || may_move_key(change, changed) {
            keys.unknown_children.iter().try_for_each(|child| self.give_up(child, parent, origin))?;
        }
        let Some(consequences) = self.consequences else { return Ok(()) };
        consequences.each_of(origin.id(), |child, consequence| {
            let is_whole =
                self.filter.for_table(child, self.schema().folds_case()).is_some_and(|rows| rows.passes_all());
            let has_key = self.tables().get(child).map(|table| !table.plan.layout.primary_key.is_empty());
            let (kind, written) = match (consequence, has_key.filter(|_| is_whole)) {
                (Consequence::Deleted(row), Some(_)) => {
                    (Operation::Insert, self.write(child, [Some(&row), None], |writer| writer.undo_delete(&row))?)
                }
                (Consequence::Emptied(row, checked), Some(_)) => {
                    let mut emptied = row.clone();
                    checked.iter().for_each(|&column| emptied[column] = Some(SqlValue::null()));
                    let changed = Changed { checked, clocks: Vec::new() };
                    let write = |writer: &mut StepWriter| writer.undo_update(&row, &emptied, &changed, true);
                    (Operation::Update, self.write(child, [Some(&row), Some(&emptied)], write)?)
                }
                _ => return self.give_up(child, parent, origin),
            };
            match written {
                Ok(written) => {
                    self.script.with_children.insert(self.script.changes);
                    self.push(child, kind, &written)
                }
                Err((_, Flaw::Unknown)) => self.give_up(child, parent, origin),
                Err(flaw) => Err(self.flawed(child, flaw, origin)),
            }
        })
    }

    /// Whether the key may have done something that the parent's own undo does not take back.
    fn may_have_hit(
        &self,
        parent: &TableName,
        (child, key): (&TableName, &Cascade),
        operation: Operation,
        changed: &Changed,
    ) -> bool {
        let referenced = self.tables()[parent].child(child, key).referenced;
        let is_moved = referenced.is_none_or(|columns| columns.iter().any(|column| changed.checked.contains(column)));
        match (operation, key.on_update) {
            (Operation::Delete, _) => key.on_delete.is_some(),
            (_, Some(ReferentialAction::SetNull)) => is_moved,
            (_, Some(ReferentialAction::Cascade)) => is_moved && outlasts_parents_undo(child, key, self.schema()),
            (_, None) => false,
        }
    }
}

/// A foreign key can refer only to columns of an index.
fn may_move_key(change: &RowChange, changed: &Changed) -> bool {
    let Some(table) = &change.table.layout.definition else { return true };
    let mut indexed = table.indexes.iter().flat_map(|index| &index.parts);
    indexed.any(|part| table.position(&part.column).is_none_or(|column| changed.checked.contains(&column)))
}

impl Emitter for Reverser<'_> {
    type Prepared = ();

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    fn row(&mut self, origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        let changed = Changed::of(change, &mut self.scratch)?;
        // The log may have grown since the survey.
        if !changed.needs_step(change) || self.script.changes == self.survey.changes {
            return Ok(());
        }
        let is_cascaded = self.survey.is_cascaded(self.script.changes, origin);
        self.script.enter(origin, is_cascaded)?;
        let checks_keys = !origin.skips_foreign_keys;
        if change.before.is_some() && checks_keys && !origin.logs_cascades {
            self.bring_back_children(origin, change, &changed)?;
        }
        if self.script.skips_foreign_keys && self.keys.is_newly_bound(&change.table.name) {
            let reason = "was changed with foreign key checks off, and has a new foreign key since";
            return Err(refusal_with(&change.table.name, reason, "drop that key for the undo").into());
        }
        let mut row_of =
            |image: &Option<_>| image.as_ref().map(|image| sql_row(image, |_| true, &mut self.scratch)).transpose();
        let (before, after) = (row_of(&change.before)?, row_of(&change.after)?);
        let name = &*change.table.name;
        let written = self.write(name, [before.as_ref(), after.as_ref()], |writer| match (&before, &after) {
            (Some(before), Some(after)) => {
                writer.undo_update(before, after, &changed, checks_keys);
                // The undo of the parent's update may have taken it back already.
                if is_cascaded {
                    writer.accept_undone(before, &changed);
                }
            }
            (None, Some(after)) => writer.undo_insert(after, checks_keys),
            (Some(before), None) => writer.undo_delete(before),
            (None, None) => {}
        })?;
        let kind = match change.operation() {
            Operation::Insert => Operation::Delete,
            Operation::Delete => Operation::Insert,
            other => other,
        };
        let written = written.map_err(|flaw| self.flawed(name, flaw, origin))?;
        if is_cascaded && kind == Operation::Insert {
            self.count_step(name, kind);
            self.script.hold_back(ancestor_count(name, self.schema()), &written)?;
        } else {
            self.push(name, kind, &written)?;
        }
        self.script.changes += 1;
        Ok(())
    }

    // The survey has refused these, or noted them.

    fn statement(&mut self, _origin: &Origin, _change: &StatementChange) -> EmitResult {
        Ok(())
    }

    fn ddl(&mut self, _origin: &Origin, _change: &DdlChange) -> EmitResult {
        Ok(())
    }
}
