//! DDL, of the dump and of the log.

use super::replayer::Replayer;
use super::unknown_rows::why_rows_are_unknown;
use crate::base::error::{Error, Result};
use crate::change::{EmitResult, LoggedQuery, UnfitValues};
use crate::schema::Record;
use crate::schema::sql::ddl::{Action, CharsetChoice, ColumnSource, Ddl, DdlKind, DdlObject, DdlVerb};
use crate::schema::sql::rewrite::{
    with_database_named, with_definer, with_event_disabled, with_guard, with_pinned_database,
};
use crate::schema::sql::{Cursor, Dialect, TableName};
use crate::tables::restore::inventory::{Step, plain_name};
use crate::tables::restore::request::place_of;
use crate::tables::target::{Attempt, Failure, Target};

pub struct Definition<'a> {
    pub sql: &'a [u8],
    pub cursor: Cursor<'a>,
    pub ddl: Ddl,
    /// The session's database.
    pub database: &'a str,
    /// `None` for one of the dump's, which has set the session up itself.
    pub logged: Option<&'a LoggedQuery<'a>>,
    pub line: usize,
}

impl Definition<'_> {
    fn place(&self) -> String {
        let of_table = self.ddl.action.touches().first().map(|name| format!(", on {name}")).unwrap_or_default();
        self.logged
            .map_or_else(|| format!("line {} of the dump{of_table}", self.line), |logged| place_of(&logged.origin))
    }

    /// The view or the program that it makes.
    fn program(&self) -> Option<&TableName> {
        match (&self.ddl.action, self.ddl.kind) {
            (_, DdlKind(DdlVerb::Drop, _)) => None,
            (Action::Other(name), DdlKind(_, DdlObject::View)) => Some(name),
            _ => self.ddl.program.as_ref().map(|program| &program.name),
        }
    }
}

impl Replayer<'_> {
    pub fn take_ddl(&mut self, statement: &Definition) -> EmitResult {
        let touched: Vec<_> = statement.ddl.action.touches().iter().map(|name| self.inventory.key(name)).collect();
        self.end_undoing()?;
        self.flush(|| statement.place())?;
        self.close_tables(&touched)?;
        let refused = |this: &Self, failure| {
            this.explain(failure, &format!("the {} at {}", statement.ddl.kind, statement.place()))
        };
        match self.inventory.take_ddl(&statement.ddl, statement.cursor, statement.logged) {
            Step::OnTables(keys) if self.is_built(&keys[0]) => {
                self.require_known_rows(statement)?;
                keys.iter()
                    .try_for_each(|key| self.staging.ensure(&mut self.session, &key.database).map(drop))
                    .map_err(Error::from)?;
                self.run_ddl(statement, plain_name(&keys[0]).1)?;
            }
            Step::InDatabase(database) if self.builds_in(&database, statement.ddl.kind.1) => {
                self.staging.ensure(&mut self.session, &database).map_err(Error::from)?;
                self.run_ddl(statement, false)?;
            }
            Step::OnTables(keys) | Step::Drop(keys) => {
                keys.iter()
                    .try_for_each(|key| self.drop_table(key, statement))
                    .map_err(|failure| refused(self, failure))?;
            }
            Step::Rename(pairs) => {
                pairs
                    .iter()
                    .try_for_each(|(from, to)| self.rename(from, to.as_ref(), statement))
                    .map_err(|failure| refused(self, failure))?;
            }
            Step::InDatabase(_) | Step::Nothing => {}
        }
        statement.logged.map_or(Ok(()), |logged| Ok(self.learn_definitions(logged)?))
    }

    fn require_known_rows(&mut self, statement: &Definition) -> Result<()> {
        let (Action::AlterTable(alter), Some(logged)) = (&statement.ddl.action, statement.logged) else {
            return Ok(());
        };
        let before = logged.effects.first().and_then(|effect| effect.before.as_deref());
        let Some(reason) = why_rows_are_unknown(alter, statement.cursor, before) else { return Ok(()) };
        if !self.session.server.has_rows(&self.staging.place(&self.inventory.key(&alter.name))).unwrap_or(false) {
            return Ok(());
        }
        let problem =
            format!("{} {reason}, at {}, and the log does not have the result", alter.name, statement.place());
        if self.request.options.policy.unfit_values == UnfitValues::Substitute {
            log::warn!("{problem}; it gets the target's");
            return Ok(());
        }
        Err(Error::lasting(format!(
            "{problem}; give a later dump, or set UNFIT_VALUES=substitute to take the target's"
        )))
    }

    fn builds_in(&self, database: &str, object: DdlObject) -> bool {
        match object {
            DdlObject::Database | DdlObject::Trigger => {
                self.selection.built.iter().any(|name| name.database == database)
            }
            DdlObject::Event => self.selection.databases.contains(database),
            _ => self.selection.built.contains(&TableName::new(database, "")),
        }
    }

    fn run_ddl(&mut self, statement: &Definition, is_temporary: bool) -> EmitResult {
        let DdlKind(verb, object) = statement.ddl.kind;
        let what = || format!("the {} at {}", statement.ddl.kind, statement.place());
        let Some(sql) = self.text_of(statement).map_err(|failure| self.explain(failure, &what()))? else {
            return Ok(());
        };
        let database =
            if statement.ddl.kind == DdlKind(DdlVerb::Create, DdlObject::Database) { "" } else { statement.database };
        match statement.logged {
            Some(logged) => self.prepare_for(logged, database)?,
            None => self.use_database(database).map_err(Error::from)?,
        }
        let mut run = || {
            if let (true, Some(logged), Action::CreateTable(create)) =
                (is_temporary, statement.logged, &statement.ddl.action)
            {
                // A restart of the source has ended its sessions, whose numbers come again.
                self.session.use_thread(logged.query.thread_id)?;
                self.session
                    .run(format!("DROP TEMPORARY TABLE IF EXISTS {}", self.staging.place(&create.name).quoted()))?;
            }
            // Otherwise MariaDB has an exchange of partitions wait for itself.
            self.session.run("SET autocommit = 1")?;
            let outcome = match self.session.run(&sql) {
                // The parent of a foreign key may not be among the tables.
                Err(Failure::Rejected(_))
                    if statement.logged.is_some() && statement.ddl.kind.table_verb().is_some() =>
                {
                    self.session.set(&[("foreign_key_checks", "0")])?;
                    self.session.run(&sql)
                }
                outcome => outcome,
            };
            // MySQL takes nothing else after the CREATE TABLE that it logs for a query.
            let ended = self.session.server.commit().and_then(|()| self.session.run("SET autocommit = 0"));
            outcome.and(ended).map(drop)
        };
        let program = statement.program().map(|name| format!("the {} {name}", object.keyword().to_lowercase()));
        match (run(), object) {
            (Ok(()), _) => drop(program.map(|program| self.refused.remove(&program))),
            (Err(Failure::Rejected(_)), DdlObject::Trigger) if verb == DdlVerb::Drop => {}
            // A statement that needs it fails in its turn.
            (
                Err(Failure::Rejected(reason)),
                DdlObject::View | DdlObject::Procedure | DdlObject::Function | DdlObject::Event | DdlObject::Package,
            ) => {
                if let Some((program, name)) = program.zip(statement.program()) {
                    self.session.server.ask(
                        format!("DROP {} IF EXISTS {}", object.keyword(), self.staging.place(name).quoted()).as_bytes(),
                    )?;
                    self.refused.insert(program, self.in_users_words(&reason));
                }
            }
            (Err(failure), _) => return Err(self.explain(failure, &what()).into()),
        }
        if let Action::CreateDatabase { name, .. } = &statement.ddl.action {
            self.staging.note(&self.staging.place(&TableName::new(name, "")).database, true);
        }
        Ok(())
    }

    pub fn use_database(&mut self, database: &str) -> Attempt<()> {
        let staged = self.staging.ensure(&mut self.session, database)?;
        self.session.use_database(&staged)
    }

    /// What the target is to run. `None` if it has nothing to do.
    fn text_of(&mut self, statement: &Definition) -> Attempt<Option<Vec<u8>>> {
        let dialect: Dialect = statement.cursor.dialect();
        let DdlKind(verb, object) = statement.ddl.kind;
        let sql = self.staging.rewritten(statement.sql, dialect);
        match &statement.ddl.action {
            Action::CreateDatabase { name, if_not_exists: true, .. }
                if self.staging.is_defined(name) || self.inventory.tables().any(|(key, _)| key.database == *name) =>
            {
                return Ok(None);
            }
            Action::CreateDatabase { name, .. } | Action::AlterDatabase { name, .. } | Action::DropDatabase(name) => {
                let staged = self.staging.place(&TableName::new(name, "")).database;
                let mut sql = with_database_named(&sql, dialect, name, &staged);
                if verb != DdlVerb::Alter {
                    // It is made before its first use, and no foreign key may hold up its drop.
                    self.session.set(&[("foreign_key_checks", "0")])?;
                    self.session.run(format!("DROP DATABASE IF EXISTS {staged}"))?;
                    self.staging.note(&staged, false);
                    self.session.forget_settings();
                    sql.retain(|_| verb == DdlVerb::Create);
                }
                return Ok(Some(sql).filter(|sql| !sql.is_empty()));
            }
            Action::CreateTable(create)
                if create.options.charset == CharsetChoice::Unstated
                    && !self.staging.is_defined(&create.name.database) =>
            {
                self.guessed_charsets.insert(create.name.database.clone());
            }
            _ => {}
        }
        let sql = match (&statement.ddl.action, statement.program()) {
            (Action::CreateTable(create), _) if matches!(create.origin, ColumnSource::Query) => {
                with_pinned_database(sql, dialect, statement.database)
            }
            (_, Some(program)) if object != DdlObject::View => with_pinned_database(sql, dialect, &program.database),
            _ => sql,
        };
        let (sql, definer) = with_definer(&sql, dialect, b"");
        if let Some((name, definer)) = statement.program().zip(definer) {
            self.definers.insert(
                (object, TableName::new(self.inventory.key(name).database, name.table.to_lowercase())),
                definer,
            );
        }
        Ok(Some(match (verb, object) {
            (DdlVerb::Create, DdlObject::Trigger) => {
                with_guard(&sql, dialect).ok_or(Failure::Rejected("it has no body".into()))?
            }
            (DdlVerb::Create | DdlVerb::Alter, DdlObject::Event) => {
                with_event_disabled(&sql, dialect, verb == DdlVerb::Create)
            }
            _ => sql,
        }))
    }

    /// For a statement of the restore's own on this table.
    fn prepare_own(&mut self, key: &TableName, statement: &Definition) -> Attempt<()> {
        let Some(logged) = statement.logged else { return Ok(()) };
        self.session.set_for_rows(false)?;
        self.session.use_thread(if plain_name(key).1 { logged.query.thread_id } else { 0 })
    }

    fn drop_table(&mut self, key: &TableName, statement: &Definition) -> Attempt<()> {
        if !self.selection.built.contains(key) {
            return Ok(());
        }
        self.prepare_own(key, statement)?;
        let kind = match statement.ddl.kind.1 {
            DdlObject::View => "VIEW",
            _ if plain_name(key).1 => "TEMPORARY TABLE",
            _ => "TABLE",
        };
        self.refused.remove(&format!("the view {key}"));
        self.session.run(format!("DROP {kind} IF EXISTS {}", self.staging.place(key).quoted())).map(drop)
    }

    fn rename(&mut self, from: &TableName, to: Option<&TableName>, statement: &Definition) -> Attempt<()> {
        let Some(to) = to.filter(|_| self.selection.built.contains(from)) else {
            return self.drop_table(from, statement);
        };
        self.prepare_own(from, statement)?;
        self.staging.ensure(&mut self.session, &to.database)?;
        let as_view = |name: &TableName| (DdlObject::View, TableName::new(&name.database, name.table.to_lowercase()));
        if let Some(definer) = self.definers.remove(&as_view(from)) {
            self.definers.insert(as_view(to), definer);
        }
        if let Some(reason) = self.refused.remove(&format!("the view {from}")) {
            self.refused.insert(format!("the view {to}"), reason);
            return Ok(());
        }
        self.session
            .run(format!("RENAME TABLE {} TO {}", self.staging.place(from).quoted(), self.staging.place(to).quoted()))
            .map(drop)
    }

    /// Asks the target for the tables that the scan has lost track of.
    fn learn_definitions(&mut self, logged: &LoggedQuery) -> Result<()> {
        let mut names: Vec<_> =
            logged.effects.iter().flat_map(|effect| effect.tables()).map(|name| self.inventory.key(name)).collect();
        names.dedup();
        self.definitions.retain(|name, _| self.inventory.can_build(name));
        self.completed = None;
        for name in names {
            let was_asked_for = self.definitions.remove(&name).is_some();
            if self.is_built(&name)
                && !self.inventory.is_view(&name)
                && (was_asked_for || logged.schema.table(&name).is_none())
            {
                self.session.set_for_rows(false)?;
                if let Some(Record::Table { definition, .. }) =
                    self.session.server.catalog.table(&self.staging.place(&name))?
                {
                    self.definitions.insert(name.clone(), Record::Table { name, definition });
                }
            }
        }
        Ok(())
    }
}
