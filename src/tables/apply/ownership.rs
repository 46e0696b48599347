//! Which of the target's tables are the copy's. It changes no other.

use super::applier::Applier;
use super::setback::Rejection;
use crate::base::error::{Error, Remedy, Result};
use crate::pipeline::load::known_tables;
use crate::schema::sql::TableName;
use crate::tables::ledger::{Ledger, State, TableRecord};
use crate::tables::remedy::EXCLUDE_FROM_COPY;

const TAKE_OVER_TABLE: Remedy = Remedy::new(
    "Drop or empty it, or leave it out with EXCLUDE_TABLES. To replace every such table, run once with \
     COPY_TAKE_OVER=true",
);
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
        self.require_unowned(name)?;
        let table = self.target.table_name(name);
        if !self.context.config.takes_over
            && !self.target.column_names(name)?.is_empty()
            && self.target.has_rows(name)?
        {
            return Err(Error::usage(format!("the target has rows in {table}, which this copy did not put there"))
                .with_remedy(TAKE_OVER_TABLE));
        }
        self.tables.insert(TableRecord::pending(name.clone()));
        Ok(())
    }

    fn require_unowned(&self, name: &TableName) -> Result<()> {
        let table = self.target.table_name(name);
        if let Some(client) = self.other_owners.get(&table) {
            let problem = format!("{table} on the target belongs to the copy of the client {}", client.escape_debug());
            return Err(Error::usage(problem).with_remedy(RELEASE_TABLE));
        }
        for other in self.tables.records().map(|record| &record.name) {
            if self.target.has_one_database() && other.database != name.database && self.is_copied(other) {
                let problem = format!("the target's URL names one database, and the filters pass {other} and {name}");
                return Err(Error::usage(problem).with_remedy(COPY_ONE_DATABASE));
            }
            if other.table.eq_ignore_ascii_case(&name.table) && self.target.table_name(other) == table {
                let problem = format!("{other} and {name} would both be {table} on the target");
                return Err(Error::usage(problem).with_remedy(EXCLUDE_FROM_COPY));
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
        for name in &names {
            if self.tables.get(name).is_none()
                && let Some(cascades) = self.source.cascades(name)?
            {
                self.claim(name)?;
                let cascades = self.with_folded_parents(cascades);
                self.tables.change(name, |record| record.cascades = cascades);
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
        let mut databases: Vec<_> =
            self.tables.names().into_iter().map(|name| name.database).chain([Ledger::database()]).collect();
        databases.sort();
        databases.dedup();
        self.target.try_privileges(&databases)?;
        Ok(count)
    }

    /// Has the tables of a statement that the target refused made anew, and loaded.
    pub fn distrust(&mut self, rejection: &Rejection) -> Result<()> {
        for name in rejection.tables.iter().filter(|name| self.is_copied(name)).cloned().collect::<Vec<_>>() {
            self.claim(&name)?;
        }
        for name in &rejection.tables {
            log::warn!("{name} is made and loaded again, as the target refused a change to it: {}", rejection.reason);
            self.context.metrics.lock().reloads += 1;
            self.tables.change(name, |record| {
                record.state = State::Pending { in_one_piece: false, was_rejected: true };
                record.shape = None;
            });
        }
        Ok(())
    }
}
