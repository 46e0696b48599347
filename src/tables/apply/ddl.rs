//! Follows one DDL statement.

use super::applier::Applier;
use super::foreign_keys::{add_possible, altered, follow_renames, is_exact};
use super::setback::{Outcome, Setback};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::tables::feed::{Alteration, Change, TableEffect};
use crate::tables::ledger::{State, TableRecord};
use crate::tables::model::{Migration, Shape};
use crate::tables::target::Attempt;

/// Renames that wait, so that the target makes a swap in one statement.
type Renames = Vec<(TableName, TableName)>;

impl Applier {
    /// Call this with nothing uncommitted.
    pub fn apply_ddl(&mut self, steps: Vec<TableEffect>) -> Outcome<()> {
        let steps: Vec<_> = steps.into_iter().flat_map(|step| self.by_table(step)).collect();
        for step in &steps {
            if !matches!(step.change, Change::Drop) && self.is_copied(&step.new_name) {
                self.claim(&step.new_name)?;
            }
        }
        let mut names: Vec<_> = steps
            .iter()
            .flat_map(|step| [&step.name, &step.new_name])
            .filter(|name| self.tables.get(name).is_some())
            .cloned()
            .collect();
        names.sort();
        names.dedup();
        if !names.is_empty() {
            self.announce_ddl(&names)?;
        }
        self.run_steps(steps).map_err(|failure| Setback::of(failure, &names))?;
        for name in &names {
            self.warn_of_cascades(name)?;
        }
        self.note_progress();
        Ok(())
    }

    /// Gives a step the names that the log's rows have, and makes a database's drop that of its tables.
    fn by_table(&self, mut step: TableEffect) -> Vec<TableEffect> {
        step.name = self.schema.key(&step.name).into_owned();
        step.new_name = self.schema.key(&step.new_name).into_owned();
        step.cascades = self.with_folded_parents(step.cascades);
        if let Change::Alter(alteration) = &mut step.change {
            alteration.added_cascades = self.with_folded_parents(std::mem::take(&mut alteration.added_cascades));
        }
        if !step.name.table.is_empty() {
            return vec![step];
        }
        let names = self.tables.names().into_iter().filter(|name| name.database == step.name.database);
        names
            .map(|name| TableEffect { new_name: name.clone(), name, cascades: Vec::new(), change: Change::Drop })
            .collect()
    }

    fn run_steps(&mut self, steps: Vec<TableEffect>) -> Attempt<()> {
        let mut renames = Renames::new();
        let mut renamed = Vec::new();
        for TableEffect { name, new_name, cascades, change } in steps {
            if name != new_name {
                self.rename(&name, &new_name, &mut renames)?;
                renamed.push(new_name.clone());
            }
            if !matches!(change, Change::Rename) {
                self.run_renames(&mut renames)?;
            }
            match change {
                Change::Rename => {}
                Change::Drop => self.remove(&new_name)?,
                Change::Create(shape) => self.create(&new_name, shape, &cascades)?,
                Change::Alter(alteration) => self.alter(&new_name, alteration)?,
                Change::Unknown { exchanged } => {
                    for name in exchanged
                        .iter()
                        .chain([&new_name])
                        .map(|name| self.schema.key(name).into_owned())
                        .collect::<Vec<_>>()
                    {
                        self.reload(&name, "the log does not tell which rows it has after a statement");
                    }
                }
            }
            if self.tables.followed(&new_name).is_none() {
                self.tables.change(&new_name, |record| add_possible(&mut record.cascades, &cascades));
            }
        }
        self.run_renames(&mut renames)?;
        // Under its former name the table may have been gone before the source was asked for its details.
        for name in renamed {
            self.check_filters(&name);
            if let Some(table) = self.tables.followed(&name) {
                self.migrate(&name, Migration::identity(&table.shape))?;
            }
            self.unchecked.push(name);
        }
        Ok(())
    }

    fn run_renames(&mut self, renames: &mut Renames) -> Attempt<()> {
        if renames.is_empty() { Ok(()) } else { self.target.rename(&std::mem::take(renames)) }
    }

    /// Drops a table that the copy owns. One that the filters have come to leave out is only given up.
    pub(super) fn remove(&mut self, name: &TableName) -> Attempt<()> {
        if self.tables.remove(name).is_some() && self.is_copied(name) {
            self.drop_table(name)?;
        }
        Ok(())
    }

    fn rename(&mut self, from: &TableName, to: &TableName, renames: &mut Renames) -> Attempt<()> {
        self.tables.change_links_to(from, |cascade| cascade.parent = to.clone());
        let kept = self
            .tables
            .get(from)
            .filter(|record| record.shape.is_some() && self.is_copied(from) && self.is_copied(to))
            .cloned();
        if kept.is_none() || self.tables.get(to).is_some() {
            self.run_renames(renames)?;
            self.remove(to)?;
        }
        if let Some(record) = kept {
            self.tables.remove(from);
            self.tables.insert(TableRecord { name: to.clone(), ..record });
            renames.push((from.clone(), to.clone()));
            return Ok(());
        }
        let cascades = self.tables.get(from).map(|record| record.cascades.clone()).unwrap_or_default();
        self.remove(from)?;
        if self.is_copied(to) {
            self.tables.insert(TableRecord { cascades, ..TableRecord::pending(to.clone()) });
        }
        Ok(())
    }

    fn create(&mut self, name: &TableName, mut shape: Shape, cascades: &[Cascade]) -> Attempt<()> {
        let Some(record) = self.tables.get(name) else { return Ok(()) };
        let was_rejected = matches!(record.state, State::Pending { was_rejected: true, .. });
        if was_rejected || !self.is_copied(name) || !cascades.iter().all(is_exact) {
            self.reload(name, "it is made anew");
            return Ok(());
        }
        shape.complete(self.source.details(name)?, cascades);
        self.drop_table(name)?;
        self.target.create(name, &shape)?;
        self.tables.insert(TableRecord {
            name: name.clone(),
            state: State::Complete,
            shape: Some(shape.into()),
            cascades: cascades.to_vec(),
        });
        Ok(())
    }

    fn alter(&mut self, name: &TableName, alteration: Alteration) -> Attempt<()> {
        self.tables.change_links_to(name, |cascade| follow_renames(&mut cascade.parent_columns, &alteration));
        self.tables.change(name, |record| {
            record.cascades.iter_mut().for_each(|cascade| follow_renames(&mut cascade.columns, &alteration))
        });
        let (Some(table), Some(record)) = (self.tables.followed(name), self.tables.get(name)) else { return Ok(()) };
        let Some(cascades) = altered(record.cascades.clone(), &alteration) else {
            self.reload(name, "the log does not tell which foreign keys it has now");
            return Ok(());
        };
        self.tables.change(name, |record| record.cascades = cascades);
        match Migration::plan(&table.shape, alteration.shape, alteration.provenances) {
            Ok(migration) => self.migrate(name, migration)?,
            Err(reason) => self.reload(name, &reason),
        }
        Ok(())
    }

    fn migrate(&mut self, name: &TableName, mut migration: Migration) -> Attempt<()> {
        let cascades = self.tables.get(name).map(|record| record.cascades.clone()).unwrap_or_default();
        migration.new.complete(self.source.details(name)?, &cascades);
        self.target.alter(name, &migration)?;
        self.tables.change(name, |record| record.shape = Some(migration.into_shape().into()));
        Ok(())
    }
}
