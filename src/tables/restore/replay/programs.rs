//! Views, routines, triggers and events. They cannot be moved, so they are made anew from what the target shows.

use std::collections::BTreeSet;

use super::replayer::Replayer;
use crate::base::error::Result;
use crate::base::escape::quoted;
use crate::schema::sql::ddl::DdlObject;
use crate::schema::sql::mentions::users_last;
use crate::schema::sql::rewrite::{with_databases, with_definer, without_guard, without_pinned_database};
use crate::schema::sql::script::mode_after;
use crate::schema::sql::{Dialect, TableName, quote_identifier, quote_text};
use crate::tables::source::naming;

/// What makes one of them in its place.
pub struct Program {
    pub description: String,
    pub database: String,
    pub settings: String,
    pub sql: String,
}

impl Replayer<'_> {
    /// In an order in which they can be made. The triggers are dropped, as a table cannot move with them.
    pub fn take_programs(&mut self) -> Result<Vec<Program>> {
        self.session.set_for_rows(false)?;
        self.session.use_database(&self.staging.id)?;
        let mut programs = Vec::new();
        let mut views = Vec::new();
        for database in &self.selection.databases {
            let staged = quote_text(&self.staging.ensure(&mut self.session, database)?);
            for row in self.session.server.rows(&format!(
                "SELECT routine_type, routine_name FROM information_schema.routines WHERE routine_schema = {staged} ORDER BY 1, 2"
            ))? {
                let object = match row[0].as_str() {
                    "FUNCTION" => DdlObject::Function,
                    "PROCEDURE" => DdlObject::Procedure,
                    _ => DdlObject::Package,
                };
                programs.push(self.show(object, &row[0], &TableName::new(database, &row[1]))?);
            }
            let sql =
                format!("SELECT event_name FROM information_schema.events WHERE event_schema = {staged} ORDER BY 1");
            for name in self.session.server.rows(&sql)?.concat() {
                programs.push(self.show(DdlObject::Event, "EVENT", &TableName::new(database, name))?);
            }
            let sql = format!(
                "SELECT table_name FROM information_schema.tables WHERE table_schema = {staged} AND table_type = 'VIEW' ORDER BY 1"
            );
            for name in self.session.server.rows(&sql)?.concat() {
                let view = self.show(DdlObject::View, "VIEW", &TableName::new(database, &name))?;
                views.push((name, view));
            }
        }
        let databases = BTreeSet::from_iter(self.selection.tables.iter().map(|name| &name.database));
        for database in databases {
            let staged = self.staging.ensure(&mut self.session, database)?;
            for row in self.session.server.rows(&format!(
                "SELECT trigger_name, event_object_table FROM information_schema.triggers WHERE trigger_schema = {} ORDER BY action_order",
                quote_text(&staged)
            ))? {
                let table = TableName::new(database, &row[1]);
                let trigger = self.show(DdlObject::Trigger, "TRIGGER", &TableName::new(database, &row[0]))?;
                if self.selection.has(&table) && self.request.place(&table).table == table.table {
                    programs.push(trigger);
                } else if self.selection.has(&table) {
                    self.refused.insert(trigger.description, "its table has another name".into());
                }
                self.session.run(format!("DROP TRIGGER {staged}.{}", quote_identifier(&row[0])))?;
            }
        }
        Ok(programs.into_iter().chain(users_last(views).into_iter().map(|(_, view)| view)).collect())
    }

    fn show(&mut self, object: DdlObject, keyword: &str, name: &TableName) -> Result<Program> {
        let row =
            self.session.server.rows(&format!("SHOW CREATE {keyword} {}", self.staging.place(name).quoted()))?.concat();
        let field = |index: usize| row.get(index).map_or("", String::as_str);
        let (mode, zone, first) = match object {
            DdlObject::View => ("", "+00:00", 1),
            DdlObject::Event => (field(1), field(2), 3),
            _ => (field(1), "+00:00", 2),
        };
        let (text, client, collation) = (field(first), field(first + 1), field(first + 2));
        let dialect = Dialect {
            sql_mode: mode_after(format!("SET sql_mode='{mode}'").as_bytes()).unwrap_or(0),
            ..Dialect::PLAIN
        };
        let text =
            without_pinned_database(&if object == DdlObject::Trigger { without_guard(text) } else { text.to_owned() });
        let mut sql = self.with_final_databases(&text, dialect);
        if let Some(definer) = self.definers.get(&(object, TableName::new(&name.database, name.table.to_lowercase()))) {
            sql = with_definer(&sql, dialect, definer).0;
        }
        // It is shown in UTF-8, whatever its author wrote in.
        let client = if sql.is_ascii() || client.starts_with("utf8") { client } else { "utf8mb4" };
        let [mode, zone, client, collation] = [mode, zone, client, collation].map(quoted);
        Ok(Program {
            description: format!("the {} {name}", keyword.to_lowercase()),
            database: self.final_database(&name.database),
            settings: format!(
                "SET sql_mode = {mode}, time_zone = {zone}, character_set_client = {client}, collation_connection = {collation}"
            ),
            // A view names a column after its expression.
            sql: self.in_users_words(&String::from_utf8_lossy(&sql)),
        })
    }

    /// A default names its sequence with the database, and does not follow it when it moves.
    pub fn defaults_from_sequences(&mut self, name: &TableName) -> Result<Option<Program>> {
        let rows = self.session.server.rows(&format!(
            "SELECT column_name, column_default FROM information_schema.columns WHERE {} AND INSTR(column_default, '`{}_')",
            naming(&self.staging.place(name)),
            self.staging.id
        ))?;
        let place = self.request.place(name);
        let step = |row: &Vec<String>| {
            let default = self.with_final_databases(&row[1], Dialect::PLAIN);
            format!("ALTER {} SET DEFAULT ({})", quote_identifier(&row[0]), String::from_utf8_lossy(&default))
        };
        // The server refuses a statement that leaves any of them wrong.
        Ok((!rows.is_empty()).then(|| Program {
            description: format!("the defaults that {name} takes from sequences"),
            database: place.database.clone(),
            settings: "DO 0".into(),
            sql: format!("ALTER TABLE {} {}", place.quoted(), Vec::from_iter(rows.iter().map(step)).join(", ")),
        }))
    }

    fn with_final_databases(&self, text: &str, dialect: Dialect) -> Vec<u8> {
        let places: Vec<_> =
            self.staging.staged_databases().map(|(name, staged)| (staged, self.final_database(name))).collect();
        let place_of =
            |staged: &str| places.iter().find(|(known, _)| *known == staged).map(|(_, place)| place.as_str());
        with_databases(text.as_bytes(), dialect, place_of, |_| true).into_owned()
    }

    /// One that nothing is restored from keeps its name.
    pub fn final_database(&self, database: &str) -> String {
        let is_restored = self.selection.databases.contains(database)
            || self.selection.tables.iter().any(|name| name.database == database);
        if is_restored { self.request.place(&TableName::new(database, "")).database } else { database.to_owned() }
    }
}

impl AsRef<[u8]> for Program {
    fn as_ref(&self) -> &[u8] {
        self.sql.as_bytes()
    }
}
