//! Follows one DDL statement.

use super::applier::{Applier, MOST_TABLES_AT_ONCE};
use super::foreign_keys::{add_possible, altered, follow_renames, is_exact};
use super::setback::{Outcome, Setback};
use crate::base::error::Error;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::tables::feed::{Alteration, Change, TableEffect};
use crate::tables::ledger::{State, TableRecord};
use crate::tables::model::{Migration, Shape};
use crate::tables::target::{Additions, Attempt, Failure};

/// Renames that wait, so that the target makes a swap in one statement.
type Renames = Vec<(TableName, TableName)>;

const REPLACED: &str = "another table has taken its name, and what users have added to it is to stay";

impl Applier {
    /// Call this with nothing uncommitted.
    pub fn apply_ddl(&mut self, steps: Vec<TableEffect>) -> Outcome<()> {
        let steps: Vec<_> = steps.into_iter().flat_map(|step| self.by_table(step)).collect();
        for step in &steps {
            if !matches!(step.change, Change::Drop) && self.is_copied(&step.new_name) {
                self.claim(&step.new_name)?;
            }
        }
        let mut names: Vec<_> = steps.iter().flat_map(|step| [&step.name, &step.new_name]).cloned().collect();
        names.sort();
        names.dedup();
        let (names, others): (Vec<_>, Vec<_>) = names.into_iter().partition(|name| self.tables.get(name).is_some());
        if !names.is_empty() {
            self.announce_ddl(&names)?;
        }
        self.spellings.forget();
        self.watched.clear();
        self.run_steps(steps).map_err(|failure| Setback::of(failure, &names))?;
        self.follow_new_parents(&names, &others)?;
        self.note_progress();
        Ok(())
    }

    /// `others` are the statement's tables that are not copied.
    fn follow_new_parents(&mut self, names: &[TableName], others: &[TableName]) -> Outcome<()> {
        let mut children = names.to_vec();
        for other in others.iter().filter(|other| self.tables.links_to(other).is_some()).collect::<Vec<_>>() {
            let filter = self.context.options.policy.clone();
            let parents = self.ask_about_parent(other)?;
            let unseen = parents.iter().chain([other]).filter(|name| !self.is_copied(name));
            let has_new = unseen.filter(|name| filter.filter.cascading_parents.add(name)).count() > 0;
            let below = self.tables.descendants(other);
            below
                .iter()
                .filter(|_| has_new)
                .for_each(|name| self.reload(name, "it has a parent whose changes were not followed"));
            children.extend(below);
        }
        for name in &children {
            self.tell_remarks(name);
            if self.follow_parents(name)? {
                self.reload(name, "it has a parent whose changes were not followed");
            }
        }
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

    /// The names that the statement takes from one table and gives to another, where users have added to the first.
    fn kept_names(&mut self, steps: &[TableEffect]) -> Attempt<Vec<TableName>> {
        let arrives = |step: &&TableEffect| step.name != step.new_name || matches!(step.change, Change::Create(_));
        let mut kept = Vec::new();
        for name in steps.iter().filter(arrives).map(|step| &step.new_name) {
            if self.is_copied(name) && self.additions(name)? != Additions::None {
                kept.push(name.clone());
            }
        }
        Ok(kept)
    }

    pub(super) fn additions(&mut self, name: &TableName) -> Attempt<Additions> {
        match self.tables.get(name).and_then(|record| record.shown().cloned()) {
            _ if self.context.config.keeps_definitions => Ok(Additions::Some),
            Some(shape) => self.target.additions(&self.context.place(name), &shape),
            // It was taken over, or DDL on it was cut short.
            None if self.target.describe(&self.context.place(name))?.is_some() => Ok(Additions::Some),
            None => Ok(Additions::None),
        }
    }

    fn run_steps(&mut self, steps: Vec<TableEffect>) -> Attempt<()> {
        let kept = self.kept_names(&steps)?;
        let mut renames = Renames::new();
        let mut renamed = Vec::new();
        let mut drops = 0;
        for TableEffect { name, new_name, cascades, change } in steps {
            if name != new_name {
                self.rename(&name, &new_name, &kept, &mut renames)?;
                renamed.push(new_name.clone());
            }
            if !matches!(change, Change::Rename) {
                self.run_renames(&mut renames)?;
            }
            match change {
                Change::Rename => {}
                Change::Drop | Change::Create(_) if kept.contains(&new_name) => self.reload(&new_name, REPLACED),
                Change::Drop => {
                    drops += usize::from(self.tables.get(&new_name).is_some());
                    self.remove(&new_name)?;
                    // The ledger has them all as pending by now, so a commit in between does no harm.
                    if drops > MOST_TABLES_AT_ONCE {
                        drops = 1;
                        self.commit_position()?;
                    }
                }
                Change::Create(shape) => self.create(&new_name, shape, &cascades)?,
                Change::Alter(alteration) => self.alter(&new_name, alteration)?,
                Change::Unknown { exchanged } => {
                    let names: Vec<_> =
                        exchanged.iter().chain([&new_name]).map(|name| self.schema.key(name).into_owned()).collect();
                    names.iter().for_each(|name| {
                        self.reload(name, "the log does not tell which rows it has after a statement")
                    });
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

    /// A table cannot be parked between two names, so the whole copy waits for a lock on it.
    fn run_renames(&mut self, renames: &mut Renames) -> Attempt<()> {
        if renames.is_empty() {
            return Ok(());
        }
        match self.target.rename(&std::mem::take(renames)) {
            Err(Failure::Blocked(reason)) => Err(Error::unavailable(reason).into()),
            outcome => outcome,
        }
    }

    /// The source has dropped the table. One that is parked is left for its next try.
    fn remove(&mut self, name: &TableName) -> Attempt<()> {
        if self.tables.get(name).is_some_and(|record| record.state == State::Parked) {
            Ok(())
        } else {
            self.drop_for_good(name)
        }
    }

    /// A table that the user has made, or that the filters have come to leave out, is only given up.
    pub(super) fn drop_for_good(&mut self, name: &TableName) -> Attempt<()> {
        let Some(record) = self.tables.get(name).cloned() else { return Ok(()) };
        let is_dropped = self.is_copied(name) && !self.context.config.keeps_definitions;
        let hidden = record.hidden.as_ref().map(|hidden| hidden.place.clone());
        for place in hidden.into_iter().chain(is_dropped.then(|| self.context.place(name))) {
            match self.target.drop_table(&place) {
                Err(Failure::Blocked(reason)) => {
                    self.park(name, &format!("the source has dropped it, and the target cannot: {reason}"));
                    return Ok(());
                }
                outcome => outcome?,
            }
        }
        if record.shown().is_some() && !self.context.is_restore() {
            log::info!(
                "{name} is {} on the target, as the source has it no more",
                if is_dropped { "dropped" } else { "left as it is" }
            );
        }
        self.tables.remove(name);
        Ok(())
    }

    fn rename(&mut self, from: &TableName, to: &TableName, kept: &[TableName], renames: &mut Renames) -> Attempt<()> {
        self.tables.change_links_to(from, |cascade| cascade.parent = to.clone());
        let record = self.tables.get(from).cloned();
        let can_move = |record: &TableRecord| {
            let was_rejected = matches!(record.state, State::Pending { was_rejected: true, .. });
            let stays = |name| kept.contains(name) || !self.is_copied(name);
            record.shown().is_some()
                && !was_rejected
                && !stays(from)
                && !stays(to)
                && !self.context.config.keeps_definitions
        };
        if let Some(mut record) = record.clone().filter(can_move) {
            let is_waiting = renames.iter().any(|(_, place)| *place == self.context.place(from));
            if !is_waiting && self.additions(from)? == Additions::Policies {
                record.guarded_name.get_or_insert(from.clone());
            }
            if self.tables.get(to).is_some_and(|record| record.shown().is_some() || record.hidden.is_some()) {
                self.run_renames(renames)?;
                self.drop_for_good(to)?;
            }
            self.tables.remove(from);
            self.tables.insert(TableRecord { name: to.clone(), ..record });
            renames.push((self.context.place(from), self.context.place(to)));
            return Ok(());
        }
        self.run_renames(renames)?;
        if kept.contains(from) {
            self.reload(from, REPLACED);
        } else {
            self.remove(from)?;
        }
        if self.is_copied(to) {
            if self.tables.get(to).is_none() {
                self.tables.insert(TableRecord::pending(to.clone()));
            }
            self.reload(to, REPLACED);
            self.tables.change(to, |arrived| {
                add_possible(&mut arrived.cascades, &record.map(|record| record.cascades).unwrap_or_default())
            });
        }
        Ok(())
    }

    fn create(&mut self, name: &TableName, mut shape: Shape, cascades: &[Cascade]) -> Attempt<()> {
        if self.is_copied(name) && self.tables.get(name).is_none() {
            self.tables.insert(TableRecord::pending(name.clone()));
        }
        let Some(record) = self.tables.get(name).cloned() else { return Ok(()) };
        let is_refused = matches!(record.state, State::Pending { was_rejected: true, .. } | State::Parked);
        if is_refused || !self.is_copied(name) || !cascades.iter().all(is_exact) || !self.source_has(name, cascades)? {
            self.reload(name, "it is made anew");
            return Ok(());
        }
        if record.shown().is_some() || record.hidden.is_some() {
            self.drop_for_good(name)?;
        }
        if self.tables.get(name).is_some_and(|record| record.state == State::Parked) {
            return Ok(());
        }
        self.tables.insert(TableRecord { cascades: cascades.to_vec(), ..TableRecord::pending(name.clone()) });
        self.complete(name, &mut shape, cascades)?;
        self.target.create(&self.context.place(name), &shape)?;
        self.tables.change(name, |record| (record.state, record.shape) = (State::Complete, Some(shape.into())));
        Ok(())
    }

    fn alter(&mut self, name: &TableName, alteration: Alteration) -> Attempt<()> {
        self.tables.change_links_to(name, |cascade| follow_renames(&mut cascade.parent_columns, &alteration));
        self.tables.change(name, |record| {
            record.cascades.iter_mut().for_each(|cascade| follow_renames(&mut cascade.columns, &alteration))
        });
        let (Some(table), Some(record)) = (self.tables.followed(name), self.tables.get(name)) else { return Ok(()) };
        let cascades = altered(record.cascades.clone(), &alteration);
        let (Some(cascades), true) = (cascades, self.source_has(name, &alteration.added_cascades)?) else {
            self.reload(name, "the log does not tell which foreign keys it has now");
            return Ok(());
        };
        self.tables.change(name, |record| record.cascades.clone_from(&cascades));
        match Migration::plan(&table.shape, alteration.shape.clone(), alteration.provenances) {
            Ok(migration) => self.migrate(name, migration)?,
            Err(_) if self.context.is_restore() && !self.target.has_rows(&table.place)? => {
                self.create(name, alteration.shape, &cascades)?
            }
            Err(reason) => self.reload(name, &reason),
        }
        Ok(())
    }

    fn migrate(&mut self, name: &TableName, mut migration: Migration) -> Attempt<()> {
        let Some(table) = self.tables.followed(name) else { return Ok(()) };
        let cascades = self.tables.get(name).map(|record| record.cascades.clone()).unwrap_or_default();
        self.complete(name, &mut migration.new, &cascades)?;
        if table.is_loading || !self.context.config.keeps_definitions {
            self.target.alter(&table.place, &migration)?;
        } else if migration.changes_rows() {
            self.reload(name, "its columns have changed, which COPY_TABLES=existing leaves to you");
            return Ok(());
        }
        self.tables.change(name, |record| record.shape = Some(migration.shape().into()));
        Ok(())
    }
}
