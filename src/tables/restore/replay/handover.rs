//! Moves the tables to their places in one statement, and then makes their programs.
//!
//! A table with the programs that are still to be made moves with them. It marks the result as unfinished, and lets
//! the next restore finish it.

use std::collections::BTreeMap;

use regex::Regex;

use super::programs::Program;
use super::replayer::Replayer;
use super::session::Session;
use crate::base::error::Result;
use crate::input::source::server::Answer;
use crate::schema::sql::rewrite::with_definer;
use crate::schema::sql::{Dialect, TableName, quote_identifier, quote_text};
use crate::tables::restore::inventory::Kind;
use crate::tables::source::naming;
use crate::tables::target::{Attempt, Target};

const UNFINISHED: &str = "binferry_unfinished_restore";

impl Replayer<'_> {
    /// `mark` stands for what was asked for.
    pub fn hand_over(&mut self, mark: &str) -> Result<()> {
        let mut programs = self.take_programs()?;
        let mut defaults = Vec::new();
        let mut moves = Vec::new();
        let mut databases =
            BTreeMap::from_iter(self.selection.databases.iter().map(|name| (self.final_database(name), name)));
        for name in &self.selection.tables {
            self.complete_table(name)
                .map_err(|failure| self.explain(failure, &format!("the last changes to {name}")))?;
            defaults.extend(self.defaults_from_sequences(name)?);
            moves.push((self.staging.place(name), self.request.place(name)));
            databases.entry(self.request.place(name).database).or_insert(&name.database);
        }
        for (name, _) in self.inventory.tables().filter(|(_, table)| matches!(table.kind, Kind::Sequence)) {
            let place = TableName::new(self.final_database(&name.database), &name.table);
            let is_used = defaults.iter().any(|default| default.sql.contains(&place.quoted()));
            if is_used && !self.selection.has(name) && self.session.server.describe(&place)?.is_none() {
                moves.push((self.staging.place(name), place));
            }
        }
        programs.splice(..0, defaults);
        for (place, database) in databases {
            self.make_database(&place, database)?;
        }
        let (list, home) = (TableName::new(&self.staging.id, UNFINISHED), moves[0].1.database.clone());
        self.session.run(format!(
            "CREATE TABLE {} (step INT PRIMARY KEY, what BLOB, in_database BLOB, settings BLOB, statement LONGBLOB)",
            list.quoted()
        ))?;
        let first =
            Program { description: mark.into(), database: String::new(), settings: String::new(), sql: String::new() };
        for (step, program) in [&first].into_iter().chain(&programs).enumerate() {
            let values =
                [&program.description, &program.database, &program.settings, &program.sql].map(|text| quote_text(text));
            self.session.run(format!("INSERT INTO {} VALUES ({step}, {})", list.quoted(), values.join(", ")))?;
        }
        moves.push((list, TableName::new(&home, UNFINISHED)));
        self.session
            .server
            .rename(&moves)
            .map_err(|failure| self.explain(failure, "the move of the tables to their places"))?;
        for (program, reason) in &self.refused {
            log::warn!("{program} is not restored: {reason}");
        }
        make_programs(&mut self.session, &home).map(drop)
    }

    /// One that is there stays as it is.
    fn make_database(&mut self, place: &str, database: &str) -> Attempt<()> {
        let staged = self.staging.ensure(&mut self.session, database)?;
        let options = |name: &str| {
            format!(
                "SELECT default_collation_name FROM information_schema.schemata WHERE schema_name = {}",
                quote_text(name)
            )
        };
        if self.session.value(&options(place))?.is_empty() {
            let collation = self.session.value(&options(&staged))?;
            self.session.run(format!(
                "CREATE DATABASE IF NOT EXISTS {} COLLATE {}",
                quote_identifier(place),
                quote_identifier(&collation)
            ))?;
        }
        Ok(())
    }

    /// A foreign key follows a parent that moves. One to any other parent must get that table's own name, and one whose
    /// name is taken another.
    fn complete_table(&mut self, name: &TableName) -> Attempt<()> {
        let (staged, place) = (self.staging.place(name), self.request.place(name));
        let definition = self.session.definition_of(&staged)?;
        let identifier = "`((?:[^`]|``)+)`";
        let pattern = format!(
            r"(?m)^  CONSTRAINT {identifier} (FOREIGN KEY .*? REFERENCES )(?:{identifier}\.)?{identifier}( \(.*?),?$"
        );
        for key in Regex::new(&pattern).expect("the pattern is valid").captures_iter(&definition) {
            let part = |index: usize| key.get(index).map(|found| found.as_str().replace("``", "`"));
            let database = part(3).map_or(Some(&*name.database), |staged| self.staging.source_of(&staged));
            let parent =
                TableName::new(database.map(String::from).or(part(3)).unwrap_or_default(), part(4).unwrap_or_default());
            let own = part(1).unwrap_or_default();
            let is_taken = !own.starts_with(&format!("{}_ibfk_", name.table)) && !self.session.server.rows(&format!(
                "SELECT 1 FROM information_schema.referential_constraints WHERE constraint_schema = {} AND constraint_name = {}",
                quote_text(&place.database),
                quote_text(&own)
            ))?.is_empty();
            let moves = self.selection.has(&parent);
            if is_taken || !moves {
                let on_source = parent.clone();
                let parent = if moves {
                    self.staging.place(&parent)
                } else {
                    TableName::new(self.final_database(&parent.database), parent.table)
                };
                let new = if is_taken { String::new() } else { quote_identifier(&own) };
                self.session.run(format!(
                    "ALTER TABLE {} DROP FOREIGN KEY {}",
                    staged.quoted(),
                    quote_identifier(&own)
                ))?;
                // Beside the live tables, it would hold up their deletes, or lose its rows to them.
                let has_parent = moves || self.session.server.describe(&parent)?.is_some();
                if !moves && place != *name && (has_parent || self.session.server.describe(&on_source)?.is_some()) {
                    log::warn!(
                        "{place} gets no foreign key to {on_source}, which is not restored with it. If you rename it to \
                        {name}, then run: ALTER TABLE {} ADD CONSTRAINT {} {}{}{}",
                        name.quoted(),
                        quote_identifier(&own),
                        &key[2],
                        on_source.quoted(),
                        &key[5]
                    );
                    continue;
                } else if !has_parent {
                    log::warn!("{place} takes no new rows until {parent} is there, to which it has a foreign key");
                }
                self.session.run(format!(
                    "ALTER TABLE {} ADD CONSTRAINT {new} {}{}{}",
                    staged.quoted(),
                    &key[2],
                    parent.quoted(),
                    &key[5]
                ))?;
            }
        }

        // A query names a column after its expression.
        let columns = format!("SELECT column_name FROM information_schema.columns WHERE {}", naming(&staged));
        if definition.contains(&self.staging.id) {
            for column in
                self.session.server.rows(&columns)?.concat().iter().filter(|column| column.contains(&self.staging.id))
            {
                let [old, new] = [column, &self.in_users_words(column)].map(|name| quote_identifier(name));
                self.session.run(format!("ALTER TABLE {} RENAME COLUMN {old} TO {new}", staged.quoted()))?;
            }
        }
        let versioned = format!(
            "SELECT 1 FROM information_schema.tables WHERE {} AND table_type = 'SYSTEM VERSIONED'",
            naming(&staged)
        );
        if definition.contains("SYSTEM VERSIONING") && !self.session.server.rows(&versioned)?.is_empty() {
            log::warn!("{name} has its current rows, and none of their history");
            self.session.run(format!("DELETE HISTORY FROM {}", staged.quoted()))?;
        }
        Ok(())
    }
}

/// Finishes the restore whose tables are in this database, if one is unfinished. Returns its mark.
pub fn make_programs(session: &mut Session, database: &str) -> Result<Option<String>> {
    let list = TableName::new(database, UNFINISHED);
    if session.server.describe(&list)?.is_none() {
        return Ok(None);
    }
    let steps = session.server.rows(&format!("SELECT * FROM {} ORDER BY step", list.quoted()))?;
    for row in steps.iter().skip(1) {
        let [step, description, database, settings, sql] = &row[..] else { continue };
        session.set_for_rows(false)?;
        session.use_database(database)?;
        session.run(settings)?;
        session.forget_settings();
        make(session, description, sql)?;
        session.set_for_rows(false)?;
        session.run(format!("DELETE FROM {} WHERE step = {}", list.quoted(), quote_text(step)))?;
        session.server.commit()?;
    }
    session.run(format!("DROP TABLE {}", list.quoted()))?;
    Ok(steps.first().and_then(|row| row.get(1)).cloned())
}

fn make(session: &mut Session, description: &str, sql: &str) -> Result<()> {
    const NO_SUCH_ACCOUNT: &str = "1449";
    let mut answer = session.server.ask(sql.as_bytes())?;
    if matches!(&answer, Answer::Refused(refusal) if refusal.lacks_privilege()) {
        answer = session.server.ask(&with_definer(sql.as_bytes(), Dialect::PLAIN, b"").0)?;
        if let Answer::Given(()) = answer {
            log::warn!("{description} runs with the rights of this account, which may not name its definer");
        }
    }
    match answer {
        Answer::Refused(refusal) => {
            log::warn!(
                "{description} is not restored: {}",
                session.server.failure(refusal).into_reason().unwrap_or_else(|error| error.to_string())
            );
        }
        Answer::Given(()) => {
            if let Some(warning) = session.server.rows("SHOW WARNINGS")?.iter().find(|row| row[1] == NO_SUCH_ACCOUNT) {
                log::warn!("{description} works only once its account is made on the target: {}", warning[2]);
            }
        }
    }
    Ok(())
}
