//! The second look at the range, which writes the steps that undo it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::cascades::{Consequence, Consequences, outlasts_parents_undo};
use super::choices::{OnConflict, UndoChoices};
use super::conflicts::ChangeSet;
use super::foreign_keys::PresentKeys;
use super::script::Body;
use super::sql_row::{SqlRow, SqlValue, sql_row};
use super::steps::{Changed, Flaw, Step, StepWriter};
use super::survey::Survey;
use super::tables::{Tables, UndoneTable, refusal, refusal_with};
use crate::binlog::value::Scratch;
use crate::change::filter::Filter;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, TablePlan};
use crate::cli::inspect::sql_text::{comment, describe, foreign_key_setting, position};
use crate::error::{Error, Result};
use crate::position::Coordinates;
use crate::schema::Schema;
use crate::sql::TableName;
use crate::sql::ddl::{Cascade, ReferentialAction};

/// A longer key is cut in the list of conflicts.
const LONGEST_ROW_NAME: usize = 300;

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
        })
    }

    /// A heading goes on the stack after its transaction's steps, so that it comes off before them.
    pub fn end_transaction(&mut self) -> Result<()> {
        self.transaction.take().map_or(Ok(()), |(_, heading)| self.body.push_text(&heading))
    }

    fn enter(&mut self, origin: &Origin) -> Result<()> {
        // Like a heading, the setting goes on the stack after the steps that it is for.
        if self.skips_foreign_keys != origin.skips_foreign_keys && self.changes > 0 {
            self.body.push_text(&foreign_key_setting(self.skips_foreign_keys))?;
        }
        self.skips_foreign_keys = origin.skips_foreign_keys;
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
        let cure = "no script can be made for it, so leave it out with EXCLUDE_TABLES";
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
        let key = found.or(restored).map(|row| writer.key_of(row)).unwrap_or_default();
        let mut row = [format!("{name} ").into_bytes(), key].concat();
        row.truncate(LONGEST_ROW_NAME);
        Ok(writer.flaw.map_or(Ok(Written { steps: writer.steps, row }), Err))
    }

    fn push(&mut self, name: &TableName, kind: Operation, written: &Written) -> Result<()> {
        self.survey.tables.get_mut(name).expect("the survey has met it").steps[kind] += 1;
        self.script.body.push_steps(self.script.changes, &written.row, &written.steps)
    }

    fn flawed(&self, name: &TableName, (column, flaw): (usize, Flaw), origin: &Origin) -> Error {
        let table = &self.tables()[name];
        let column = table.plan.layout.columns[column].name.escape_debug();
        let reason = match flaw {
            Flaw::Inexact => {
                format!("has a JSON value in {column} that no SQL writes exactly, such as a BLOB, a BIT or a long TIME")
            }
            Flaw::Unknown => format!("has a row whose value in {column} is not in the log"),
            Flaw::Lost => {
                let statement = table.migrations.last.as_deref().unwrap_or_default();
                let reason = format!("has lost the column {column}, or that holds less now, as of the {statement}");
                return refusal_with(
                    name,
                    &reason,
                    "widen a narrowed column again, or leave the table out with EXCLUDE_TABLES",
                );
            }
        };
        refusal(name, &position(origin), &reason)
    }

    /// The log cannot give the rows of this table that a change of `parent` reached.
    fn give_up(&mut self, child: &TableName, parent: &TableName, origin: &Origin) -> Result<()> {
        let is_wanted = self.filter.for_table(child, self.schema().folds_case()).is_some();
        if is_wanted && !self.choices.allows_lost_children {
            let reason =
                format!("cascades to {child} (at {}), and the log does not have every row of that", position(origin));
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

/// Whether this update may be a logged cascade, which the undo of its parent's update takes back by itself.
fn may_follow_parent(origin: &Origin, plan: &TablePlan, changed: &Changed) -> bool {
    let explains = |key: &Cascade| {
        let is_in_key = |&column: &usize| {
            key.columns.iter().any(|name| crate::sql::same_name(name, &plan.layout.columns[column].name))
        };
        key.on_update == Some(ReferentialAction::Cascade) && changed.checked.iter().all(is_in_key)
    };
    origin.logs_cascades
        && !origin.skips_foreign_keys
        && plan.layout.definition.as_ref().is_none_or(|table| table.cascades.iter().any(explains))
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
        self.script.enter(origin)?;
        let checks_keys = !origin.skips_foreign_keys;
        if change.before.is_some() && checks_keys && !origin.logs_cascades {
            self.bring_back_children(origin, change, &changed)?;
        }
        let mut row_of =
            |image: &Option<_>| image.as_ref().map(|image| sql_row(image, |_| true, &mut self.scratch)).transpose();
        let (before, after) = (row_of(&change.before)?, row_of(&change.after)?);
        let name = &*change.table.name;
        let written = self.write(name, [before.as_ref(), after.as_ref()], |writer| match (&before, &after) {
            (Some(before), Some(after)) => {
                writer.undo_update(before, after, &changed, checks_keys);
                if may_follow_parent(origin, change.table, &changed) {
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
        self.push(name, kind, &written.map_err(|flaw| self.flawed(name, flaw, origin))?)?;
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
