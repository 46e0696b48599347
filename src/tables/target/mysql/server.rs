//! A session on MariaDB or MySQL.

use std::collections::HashMap;

use super::definitions::{Definitions, collation_choices};
use super::failure::{classify, of_target, packet_too_large};
use super::values::{MySqlSpelling, select_list, selected_values, write_exact_match};
use crate::base::error::{Error, Result};
use crate::base::escape::quoted;
use crate::binlog::format::Flavour;
use crate::input::source::server::{self, Answer, Catalog, Rows};
use crate::schema::sql::{TableName, quote_identifier};
use crate::tables::model::{Cell, Column, Migration, Shape, Tuple, write_value};
use crate::tables::target::contract::{Attempt, Failure, Spelling, Target};
use crate::tables::target::silence::Silence;

const LENIENT_MODE: &str = "ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION";

pub struct MySql {
    catalog: Catalog,
    flavour: Flavour,
    address: String,
    account: String,
    settings: server::Settings,
    session_id: String,
    /// The one database that all tables go to, if there is one.
    database: Option<String>,
    folds_case: bool,
    most_packet_bytes: usize,
    /// Whether the server has a collation, for all that were asked about.
    collations: HashMap<String, bool>,
}

impl MySql {
    pub fn connect(settings: &server::Settings, database: Option<String>) -> Result<Self> {
        Self::try_connect(settings, database).map_err(of_target)
    }

    fn try_connect(settings: &server::Settings, database: Option<String>) -> Result<Self> {
        let mut catalog = Catalog::connect(settings)?;
        let folds_case = catalog.variable("lower_case_table_names")? != "0";
        let connection = catalog.connection();
        let no_time_limit = match connection.flavour {
            Flavour::MariaDb => "max_statement_time = 0",
            Flavour::MySql => "max_execution_time = 0",
        };
        connection.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ")?;
        connection.rows(&format!(
            "SET SESSION time_zone = '+00:00', sql_mode = 'STRICT_ALL_TABLES,{LENIENT_MODE}', autocommit = 0, \
             completion_type = 0, sql_auto_is_null = 0, sql_safe_updates = 0, foreign_key_checks = 0, \
             lock_wait_timeout = 86400, wait_timeout = 28800, net_write_timeout = 600, {no_time_limit}"
        ))?;
        Ok(Self {
            flavour: connection.flavour,
            address: settings.address(),
            account: connection.account()?,
            most_packet_bytes: connection.value("SELECT @@max_allowed_packet")?.parse().unwrap_or(usize::MAX),
            session_id: connection.value("SELECT CONNECTION_ID()")?,
            settings: settings.clone(),
            catalog,
            database,
            folds_case,
            collations: HashMap::new(),
        })
    }

    fn require<T>(&self, answer: Result<Answer<T>>) -> Attempt<T> {
        match answer.map_err(of_target)? {
            Answer::Given(value) => Ok(value),
            Answer::Refused(refusal) => Err(classify(refusal, &self.address, &self.account)),
        }
    }

    fn rows(&mut self, sql: &str) -> Attempt<Rows> {
        let answer = self.catalog.connection().ask(sql);
        self.require(answer)
    }

    fn query(&mut self, sql: &[u8], visit: impl FnMut(&[u8]) -> Result<()>) -> Result<Answer<()>> {
        let connection = self.catalog.connection();
        connection.send_query(sql)?;
        let mut silence = Silence::begin();
        while !connection.has_answer()? {
            let look = format!("SELECT command FROM information_schema.processlist WHERE id = {}", self.session_id);
            let command = Catalog::with(&self.settings, |catalog| catalog.connection().value(&look))?;
            silence.bear(command == "Query", &self.address)?;
        }
        connection.read_answer(visit)
    }

    /// The name that the target has for it.
    fn own_name(&self, name: &TableName) -> TableName {
        let database = self.database.as_ref().unwrap_or(&name.database);
        if self.folds_case {
            TableName::new(database.to_lowercase(), name.table.to_lowercase())
        } else {
            TableName::new(database, &name.table)
        }
    }

    fn has_collation(&mut self, column: &Column, collation: &str) -> Result<bool> {
        if let Some(&is_there) = self.collations.get(collation) {
            return Ok(is_there);
        }
        let charset = column.charset.map_or("binary", |charset| charset.name());
        let is_there =
            match self.rows(&format!("SELECT CONVERT('' USING {charset}) COLLATE {}", quote_identifier(collation))) {
                Ok(_) => true,
                Err(failure) => failure.into_reason().map(|_| false)?,
            };
        self.collations.insert(collation.to_owned(), is_there);
        Ok(is_there)
    }

    /// Finds the best collation that the server has for each column.
    fn ask_for_collations(&mut self, shape: &Shape) -> Result<()> {
        for column in &shape.columns {
            for choice in collation_choices(column) {
                if self.has_collation(column, &choice)? {
                    break;
                }
            }
        }
        Ok(())
    }

    fn definitions(&self) -> Definitions<'_> {
        Definitions { flavour: self.flavour, collations: &self.collations }
    }

    /// An account may have the right to use a database, and not to make it.
    fn ensure_database(&mut self, name: &TableName) -> Attempt<()> {
        let database = self.own_name(name).database;
        let sql =
            format!("SELECT schema_name FROM information_schema.schemata WHERE schema_name = {}", quoted(&database));
        if !self.rows(&sql)?.iter().flatten().any(|found| *found == database) {
            self.execute(format!("CREATE DATABASE IF NOT EXISTS {}", quote_identifier(&database)).as_bytes())?;
        }
        Ok(())
    }

    /// Runs an INSERT of the rows, which ends in `ending`.
    fn write_rows(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple], ending: &str) -> Attempt<u64> {
        let names: Vec<_> = shape.columns.iter().map(|column| quote_identifier(&column.name)).collect();
        let mut sql = format!("INSERT INTO {} ({}) VALUES ", self.table_name(name), names.join(",")).into_bytes();
        sql.reserve(rows.iter().map(|row| row.0.len()).sum());
        let mut has_no_label = false;
        for row in rows {
            let mut separator = b'(';
            for (column, cell) in shape.columns.iter().zip(row.cells()) {
                sql.push(std::mem::replace(&mut separator, b','));
                has_no_label |= cell == Cell::NoLabel;
                MySqlSpelling.write_literal(column, cell, &mut sql);
            }
            sql.extend_from_slice(b"),");
        }
        sql.pop();
        sql.extend_from_slice(ending.as_bytes());
        if !has_no_label {
            return self.execute(&sql);
        }
        // Only a lenient session can store the ENUM value that has no label.
        self.execute(format!("SET SESSION sql_mode = '{LENIENT_MODE}'").as_bytes())?;
        let outcome = self.execute(&sql);
        if matches!(outcome, Ok(_) | Err(Failure::Duplicate)) {
            self.execute(format!("SET SESSION sql_mode = 'STRICT_ALL_TABLES,{LENIENT_MODE}'").as_bytes())?;
        }
        outcome
    }
}

impl Spelling for MySql {
    fn column_name(&self, name: &str) -> String {
        MySqlSpelling.column_name(name)
    }

    fn write_literal(&self, column: &Column, cell: Cell, out: &mut Vec<u8>) {
        MySqlSpelling.write_literal(column, cell, out);
    }
}

impl Target for MySql {
    fn table_name(&self, name: &TableName) -> String {
        self.own_name(name).quoted()
    }

    fn has_one_database(&self) -> bool {
        self.database.is_some()
    }

    fn has_transactional_ddl(&self) -> bool {
        false
    }

    fn keeps_collation(&mut self, column: &Column) -> Result<bool> {
        column.collation.as_ref().map_or(Ok(false), |collation| self.has_collation(column, collation))
    }

    fn execute(&mut self, sql: &[u8]) -> Attempt<u64> {
        // The server would only close the connection.
        if sql.len() >= self.most_packet_bytes {
            return Err(packet_too_large(&self.address).into());
        }
        let answer = self.query(sql, |_| Ok(()));
        self.require(answer)?;
        Ok(self.catalog.connection().affected_rows())
    }

    fn select(
        &mut self,
        name: &TableName,
        columns: &[&Column],
        clauses: &[u8],
        visit: &mut dyn FnMut(Tuple) -> Result<()>,
    ) -> Attempt<()> {
        let head = format!("SELECT {} FROM {} ", select_list(columns), self.table_name(name));
        let mut tuple = Vec::new();
        let answer = self.query(&[head.as_bytes(), clauses].concat(), |packet| {
            tuple.clear();
            selected_values(columns, packet)?.into_iter().for_each(|value| write_value(value, &mut tuple));
            visit(Tuple(&tuple))
        });
        self.require(answer)
    }

    fn commit(&mut self) -> Attempt<()> {
        self.execute(b"COMMIT").map(drop)
    }

    fn roll_back(&mut self) -> Attempt<()> {
        self.execute(b"ROLLBACK").map(drop)
    }

    fn begin_snapshot(&mut self) -> Attempt<()> {
        self.execute(b"START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY").map(drop)
    }

    fn insert(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<()> {
        self.write_rows(name, shape, rows, "").map(drop)
    }

    fn update(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<u64> {
        let assignment = |column: &Column| format!("{0}=VALUES({0})", quote_identifier(&column.name));
        let ending =
            format!(" ON DUPLICATE KEY UPDATE {}", shape.columns.iter().map(assignment).collect::<Vec<_>>().join(","));
        // The server counts a row that it changes twice, and one that it inserts once.
        let count = rows.len() as u64;
        Ok((2 * count).saturating_sub(self.write_rows(name, shape, rows, &ending)?).min(count))
    }

    fn delete_equal(&mut self, name: &TableName, shape: &Shape, row: Tuple, count: u64) -> Attempt<u64> {
        let mut sql = format!("DELETE FROM {} WHERE TRUE", self.table_name(name)).into_bytes();
        for (column, cell) in shape.columns.iter().zip(row.cells()) {
            sql.extend_from_slice(b" AND ");
            write_exact_match(column, cell, &mut sql);
        }
        sql.extend_from_slice(format!(" LIMIT {count}").as_bytes());
        self.execute(&sql)
    }

    fn column_names(&mut self, name: &TableName) -> Attempt<Vec<String>> {
        const EXTRA: usize = 5;
        let sql = format!("SHOW COLUMNS FROM {}", self.table_name(name));
        let rows = match self.catalog.connection().ask(&sql) {
            Ok(Answer::Refused(refusal)) if refusal.is_missing_table() => Vec::new(),
            answer => self.require(answer)?,
        };
        // MySQL may add an invisible key of its own.
        let visible = rows.iter().filter(|row| !row.get(EXTRA).is_some_and(|extra| extra.contains("INVISIBLE")));
        Ok(visible.filter_map(|row| row.first()).map(|name| quote_identifier(name)).collect())
    }

    fn has_rows(&mut self, name: &TableName) -> Attempt<bool> {
        Ok(!self.rows(&format!("SELECT 1 FROM {} LIMIT 1", self.table_name(name)))?.is_empty())
    }

    /// TRUNCATE would commit.
    fn empty(&mut self, name: &TableName) -> Attempt<()> {
        self.execute(format!("DELETE FROM {}", self.table_name(name)).as_bytes()).map(drop)
    }

    fn create(&mut self, name: &TableName, shape: &Shape) -> Attempt<()> {
        self.ensure_database(name)?;
        self.ask_for_collations(shape)?;
        let sql = self.definitions().create(&self.table_name(name), shape);
        self.execute(sql.as_bytes()).map(drop)
    }

    fn alter(&mut self, name: &TableName, migration: &Migration) -> Attempt<()> {
        self.ask_for_collations(migration.old)?;
        self.ask_for_collations(&migration.new)?;
        for sql in self.definitions().alter(&self.table_name(name), migration) {
            self.execute(&sql)?;
        }
        Ok(())
    }

    fn rename(&mut self, pairs: &[(TableName, TableName)]) -> Attempt<()> {
        let mut steps = Vec::new();
        for (from, to) in pairs {
            self.ensure_database(to)?;
            steps.push(format!("{} TO {}", self.table_name(from), self.table_name(to)));
        }
        self.execute(format!("RENAME TABLE {}", steps.join(", ")).as_bytes()).map(drop)
    }

    fn seize_lock(&mut self, name: &str) -> Result<()> {
        // The name of a lock is short, and holds for the whole server.
        let lock = format!("'binferry-{:08x}'", crc32fast::hash(format!("{:?}{name}", self.database).as_bytes()));
        let holder = self.rows(&format!("SELECT IS_USED_LOCK({lock})"))?.concat().concat();
        if let Ok(session) = holder.parse::<u64>() {
            // It may have ended by now, or belong to another account. The lock tells.
            self.catalog.connection().ask(&format!("KILL CONNECTION {session}")).map_err(of_target)?;
        }
        if self.rows(&format!("SELECT GET_LOCK({lock}, 2)"))?.concat() == ["1"] {
            return Ok(());
        }
        Err(Error::unavailable(format!(
            "an earlier session of this client is still at work on the target {}",
            self.address
        )))
    }

    /// The server checks the right to a table before it looks for the table.
    fn try_privileges(&mut self, databases: &[String]) -> Result<()> {
        for database in databases {
            let absent = self.table_name(&TableName::new(database, "binferry_absent"));
            let other = self.table_name(&TableName::new(database, "binferry_absent_too"));
            for sql in [
                format!("CREATE TABLE {absent} LIKE {other}"),
                format!("INSERT INTO {absent} VALUES ()"),
                format!("UPDATE {absent} SET a = 1"),
                format!("DELETE FROM {absent}"),
                format!("ALTER TABLE {absent} ADD a INT"),
                format!("TRUNCATE {absent}"),
            ] {
                if let Err(Failure::Failed(error)) = self.execute(sql.as_bytes()) {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn mark_server(&mut self, mark: &str) -> Result<()> {
        Ok(self.rows(&format!("SELECT GET_LOCK({}, 0)", quoted(mark))).map(drop)?)
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        self.catalog.connection().quit();
    }
}
