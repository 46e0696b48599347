//! Which of the target's tables are the copy's. It changes no other.

use super::applier::Applier;
use crate::base::error::{Error, Remedy, Result};
use crate::pipeline::load::known_tables;
use crate::schema::sql::TableName;
use crate::tables::ledger::{Ledger, TableRecord};
use crate::tables::target::Additions;

const TAKE_OVER_TABLE: Remedy = Remedy::new(
    "Drop it, leave it out with EXCLUDE_TABLES, or write into it with COPY_TABLES=existing. To replace the columns and \
     rows of every such table, run once with COPY_TAKE_OVER=true",
);
const TAKE_OVER_ROWS: Remedy =
    Remedy::new("Empty it, or have its rows replaced by running once with COPY_TAKE_OVER=true");
const RENAME_OR_EXCLUDE: Remedy =
    Remedy::new("Give it another name with COPY_RENAME, or leave it out with EXCLUDE_TABLES");
/// Another client's copy has the table.
const RELEASE_TABLE: Remedy = Remedy::new(
    "Leave it out of one copy with EXCLUDE_TABLES, or delete that client's rows from binferry_tables there",
);
const COPY_ONE_DATABASE: Remedy =
    Remedy::new("Set DATABASE_NAME to the one to copy, or leave the database out of PRODUCER_HOST");

impl Applier {
    /// Gives a table that has no record a pending one. Fails if what the target has of that name is not for taking.
    pub(super) fn claim(&mut self, name: &TableName) -> Result<()> {
        if self.tables.get(name).is_some() {
            return Ok(());
        }
        // Its hidden name is its own.
        if self.context.is_restore() {
            self.tables.insert(TableRecord::pending(name.clone()));
            return Ok(());
        }
        self.require_unowned(name)?;
        let place = self.context.place(name);
        let config = &self.context.config;
        let guarded = self.tables.records().find(|record| record.guarded_name.as_ref() == Some(name)).cloned();
        if !config.takes_over && self.target.describe(&place)?.is_some() {
            let table = self.target.table_name(&place);
            if !config.keeps_definitions {
                return Err(Error::usage(format!("the target has a table {table}, which this copy did not make"))
                    .with_remedy(TAKE_OVER_TABLE));
            } else if self.target.has_rows(&place)? {
                return Err(Error::usage(format!("the target has rows in {table}, which this copy did not put there"))
                    .with_remedy(TAKE_OVER_ROWS));
            }
        }
        self.tables.insert(TableRecord::pending(name.clone()));
        guarded.map_or(Ok(()), |holder| self.take_back(name, &holder))
    }

    /// A table with policies was renamed away, and another now gets its name. The policies were meant for the name.
    fn take_back(&mut self, name: &TableName, holder: &TableRecord) -> Result<()> {
        self.tables.change(&holder.name, |record| record.guarded_name = None);
        if self.additions(&holder.name)? == Additions::Policies {
            self.target.rename(&[(self.context.place(&holder.name), self.context.place(name))])?;
            self.tables.change(name, |record| record.shape = holder.shown().cloned());
            self.reload(&holder.name, &format!("its table has the policies of {name}, and so has that name again"));
            self.tables.change(&holder.name, TableRecord::forget_shapes);
        }
        Ok(())
    }

    fn require_unowned(&self, name: &TableName) -> Result<()> {
        let place = self.context.place(name);
        let table = self.target.table_name(&place);
        if let Some(client) = self.other_owners.get(&table) {
            let problem = format!("{table} on the target belongs to the copy of the client {}", client.escape_debug());
            return Err(Error::usage(problem).with_remedy(RELEASE_TABLE));
        }
        let is_there = |other: &TableName| {
            let ignores_case = self.target.ignores_case_of_names();
            let is_same = |spelled: String| spelled == table || ignores_case && spelled.eq_ignore_ascii_case(&table);
            other.table.eq_ignore_ascii_case(&place.table) && is_same(self.target.table_name(other))
        };
        if Ledger::places().iter().any(is_there) {
            return Err(Error::usage(format!("{name} would be the ledger's {table} on the target"))
                .with_remedy(RENAME_OR_EXCLUDE));
        }
        for other in self.tables.records().map(|record| &record.name) {
            if self.target.has_one_database() && other.database != name.database && self.is_copied(other) {
                let problem = format!("the target's URL names one database, and the filters pass {other} and {name}");
                return Err(Error::usage(problem).with_remedy(COPY_ONE_DATABASE));
            } else if is_there(&self.context.place(other)) {
                let problem = format!("{other} and {name} would both be {table} on the target");
                return Err(Error::usage(problem).with_remedy(RENAME_OR_EXCLUDE));
            }
        }
        Ok(())
    }

    /// Claims every table that the source has and the filters pass. Returns how many there are.
    pub(super) fn survey(&mut self) -> Result<usize> {
        let mut names = known_tables(self.source.names()?, &self.schema, &self.context.options);
        names =
            names.iter().map(|name| self.schema.key(name).into_owned()).filter(|name| self.is_copied(name)).collect();
        names.sort();
        names.dedup();
        if names.is_empty() {
            let account = self.source.catalog()?.account()?;
            self.context.options.warnings.warn_once("nothing to load", &TableName::default(), || {
                format!("no table is copied: the source shows {account} none that passes the filters; check those, and its right to SELECT")
            });
        }
        for rule in self.context.config.renames.unmet(&names) {
            let shown = if rule.table.is_empty() { rule.database.clone() } else { rule.to_string() };
            self.context
                .options
                .warnings
                .warn_once("rename", rule, || format!("COPY_RENAME names {shown}, which is not copied"));
        }
        for name in &names {
            if self.tables.get(name).is_none()
                && let Some(cascades) = self.source.cascades(name)?
            {
                self.claim(name)?;
                let cascades = self.with_folded_parents(cascades);
                self.tables.change(name, |record| record.cascades = cascades);
                self.follow_parents(name)?;
                self.note_progress();
            }
        }
        self.is_surveyed = true;
        Ok(names.iter().filter(|name| self.tables.get(name).is_some()).count())
    }

    /// Finds what a run would meet, and commits nothing. Returns how many tables are copied.
    pub fn try_all(&mut self) -> Result<usize> {
        Ledger::try_write(&mut *self.target)?;
        self.read_tables()?;
        let count = self.survey()?;
        let mut databases: Vec<_> = self
            .tables
            .names()
            .iter()
            .map(|name| self.context.place(name).database)
            .chain([Ledger::database()])
            .collect();
        databases.sort();
        databases.dedup();
        if self.context.config.keeps_definitions {
            databases = vec![Ledger::database()];
        }
        self.target.try_privileges(&databases)?;
        Ok(count)
    }
}
