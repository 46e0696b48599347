//! A session on MariaDB or MySQL.

use std::collections::HashMap;

use super::definitions::{Definitions, collation_choices};
use super::failure::{classify, of_target, packet_too_large};
use super::values::{MySqlSpelling, select_list, selected_values, write_exact_match};
use crate::base::error::{Error, Result};
use crate::base::escape::quoted;
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::change::UnfitValues;
use crate::input::options::ReadOptions;
use crate::input::source::server::{self, Answer, Catalog, Refusal, Rows};
use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::schema::sql::{TableName, quote_identifier};
use crate::tables::model::{Cell, Column, Migration, Shape, Tuple, write_value};
use crate::tables::target::config::ServerAddress;
use crate::tables::target::contract::{
    Additions, Attempt, Definition, Failure, FoundColumn, HIDDEN_PREFIX, Replacement, Spelling, Target,
};
use crate::tables::target::lock_wait::LockPolicy;
use crate::tables::target::silence::Silence;
use crate::tables::target::successor::{Successor, name_of_item};

pub const LENIENT_MODE: &str = "ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO";

pub struct MySql {
    pub catalog: Catalog,
    pub flavour: Flavour,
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
    /// Outside strict mode the server stores a substitute for a value that it cannot hold.
    substitutes: bool,
    /// If not, the caller sets `sql_mode`.
    pub sets_mode: bool,
    locks: LockPolicy,
}

impl MySql {
    pub fn connect(address: &ServerAddress, options: &ReadOptions) -> Result<Self> {
        Self::try_connect(address, options).map_err(of_target)
    }

    fn try_connect(address: &ServerAddress, options: &ReadOptions) -> Result<Self> {
        let settings = &address.server;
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
        // The source may have taken a table that is too wide for strict mode. MySQL lets only some accounts leave that.
        connection.ask("SET SESSION innodb_strict_mode = 0")?;
        Ok(Self {
            substitutes: options.policy.unfit_values == UnfitValues::Substitute,
            locks: LockPolicy { limit: address.lock_timeout, stop: options.stop.clone() },
            flavour: connection.flavour,
            address: settings.address(),
            account: connection.account()?,
            most_packet_bytes: connection.value("SELECT @@max_allowed_packet")?.parse().unwrap_or(usize::MAX),
            session_id: connection.value("SELECT CONNECTION_ID()")?,
            settings: settings.clone(),
            catalog,
            database: address.database.clone(),
            folds_case,
            sets_mode: true,
            collations: HashMap::new(),
        })
    }

    fn require<T>(&self, answer: Result<Answer<T>>) -> Attempt<T> {
        match answer.map_err(of_target)? {
            Answer::Given(value) => Ok(value),
            Answer::Refused(refusal) => Err(self.failure(refusal)),
        }
    }

    pub fn rows(&mut self, sql: &str) -> Attempt<Rows> {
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
    pub(super) fn own_name(&self, name: &TableName) -> TableName {
        let database = self.database.as_ref().unwrap_or(&name.database);
        if self.folds_case {
            TableName::new(database.to_lowercase(), name.table.to_lowercase())
        } else {
            TableName::new(database, &name.table)
        }
    }

    pub(super) fn has_collation(&mut self, collation: &str) -> Result<bool> {
        if let Some(&is_there) = self.collations.get(collation) {
            return Ok(is_there);
        }
        let charset = Charset::of_collation_name(collation).map_or("binary", |charset| charset.name());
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
            for choice in collation_choices(self.flavour, column) {
                if self.has_collation(&choice)? {
                    break;
                }
            }
        }
        Ok(())
    }

    pub(super) fn definitions(&self) -> Definitions<'_> {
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

    /// Runs DDL on a table that may have readers.
    pub(super) fn define(&mut self, name: &TableName, sql: impl AsRef<[u8]>) -> Attempt<()> {
        let mut wait = self.locks.begin();
        self.execute(b"SET SESSION lock_wait_timeout = 1")?;
        let outcome = loop {
            match self.run(sql.as_ref()) {
                Err(Failure::Blocked(_)) => {}
                outcome => break outcome.map(drop),
            }
            // It shows other accounts' sessions only with the PROCESS privilege.
            let look = "SELECT trx_mysql_thread_id FROM information_schema.innodb_trx WHERE trx_started < NOW() - INTERVAL 1 SECOND LIMIT 5";
            let sessions = self.rows(look).unwrap_or_default().concat();
            if let Err(failure) = wait.bear(&self.table_name(name), &sessions) {
                break Err(failure);
            }
        };
        if !matches!(outcome, Err(Failure::Failed(_))) {
            self.execute(b"SET SESSION lock_wait_timeout = 86400")?;
        }
        outcome
    }

    /// Runs a statement of any length and duration, and passes over any rows that it gives.
    pub fn ask(&mut self, sql: &[u8]) -> Result<Answer<()>> {
        // The server would only close the connection.
        if sql.len() >= self.most_packet_bytes {
            return Err(packet_too_large(&self.address));
        }
        self.query(sql, |_| Ok(())).map_err(of_target)
    }

    fn run(&mut self, sql: &[u8]) -> Attempt<u64> {
        if let Answer::Refused(refusal) = self.ask(sql)? {
            return Err(self.failure(refusal));
        }
        Ok(self.catalog.connection().affected_rows())
    }

    pub fn failure(&self, refusal: Refusal) -> Failure {
        classify(refusal, &self.address, &self.account)
    }

    /// Only a lenient session can store the ENUM value that has no label.
    pub(super) fn leniently<T>(&mut self, work: impl FnOnce(&mut Self) -> Attempt<T>) -> Attempt<T> {
        if !self.sets_mode {
            return work(self);
        }
        self.execute(format!("SET SESSION sql_mode = '{LENIENT_MODE}'").as_bytes())?;
        let outcome = work(self);
        if matches!(outcome, Ok(_) | Err(Failure::Duplicate)) {
            self.execute(format!("SET SESSION sql_mode = 'STRICT_ALL_TABLES,{LENIENT_MODE}'").as_bytes())?;
        }
        outcome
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
                let cell = if self.substitutes { substitute(column, cell) } else { cell };
                MySqlSpelling.write_literal(column, cell, &mut sql);
            }
            sql.extend_from_slice(b"),");
        }
        sql.pop();
        sql.extend_from_slice(ending.as_bytes());
        if has_no_label || self.substitutes { self.leniently(|this| this.execute(&sql)) } else { self.execute(&sql) }
    }
}

/// Where a table lies between its replacement and its drop.
pub(super) fn retired(hidden: &TableName) -> TableName {
    TableName::new(&hidden.database, format!("{}_old", hidden.table))
}

/// No mode takes an empty geometry, nor a text that is no UTF-8.
fn substitute<'a>(column: &Column, cell: Cell<'a>) -> Cell<'a> {
    match cell {
        Cell::Bytes([]) if matches!(column.data_type, DataType::Geometry(_)) => Cell::Null,
        Cell::Bytes(bytes) if column.charset.is_some_and(Charset::is_utf8) => {
            Cell::Text(bytes.utf8_chunks().next().map_or(&[], |chunk| chunk.valid().as_bytes()))
        }
        _ => cell,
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
        column.collation.as_ref().map_or(Ok(false), |collation| self.has_collation(collation))
    }

    fn execute(&mut self, sql: &[u8]) -> Attempt<u64> {
        match self.run(sql) {
            // A wait for a row's lock has timed out.
            Err(Failure::Blocked(reason)) => {
                Err(Error::unavailable(format!("the target {} is busy: {reason}", self.address)).into())
            }
            outcome => outcome,
        }
    }

    fn select(
        &mut self,
        name: &TableName,
        columns: &[&Column],
        clauses: &[u8],
        visit: &mut dyn FnMut(Tuple) -> Result<()>,
    ) -> Attempt<()> {
        // A decimal that is text here would be rounded on its way through a number.
        let is_text = |column: &Column| self.flavour == Flavour::MySql && column.scale > 30;
        let selected =
            |column: &&Column| if is_text(column) { quote_identifier(&column.name) } else { select_list(&[column]) };
        let head = format!(
            "SELECT {} FROM {} ",
            columns.iter().map(selected).collect::<Vec<_>>().join(", "),
            self.table_name(name)
        );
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

    fn equal_rows(&self, _name: &TableName, shape: &Shape, row: Tuple, count: u64) -> Vec<u8> {
        let mut sql = b"WHERE TRUE".to_vec();
        for (column, cell) in shape.columns.iter().zip(row.cells()) {
            sql.extend_from_slice(b" AND ");
            write_exact_match(column, cell, &mut sql);
        }
        [sql, format!(" LIMIT {count}").into_bytes()].concat()
    }

    fn describe(&mut self, name: &TableName) -> Attempt<Option<Definition>> {
        let sql = format!("SHOW FULL COLUMNS FROM {}", self.table_name(name));
        let rows = match self.catalog.connection().ask(&sql) {
            Ok(Answer::Refused(refusal)) if refusal.is_missing_table() => return Ok(None),
            answer => self.require(answer)?,
        };
        let column = |row: &Vec<String>| match &row[..] {
            // MySQL may add an invisible key of its own.
            [name, declared, collation, nullable, _, _, extra, ..] if !extra.contains("INVISIBLE") => {
                Some(FoundColumn {
                    name: quote_identifier(name),
                    declared: comparable_type(declared, collation),
                    is_nullable: nullable == "YES",
                })
            }
            _ => None,
        };
        let columns = rows.iter().filter_map(column).collect();
        let mut parts = self.rows(&format!("SHOW INDEX FROM {}", self.table_name(name)))?;
        parts.retain(|row| row.len() > 4 && row[1] == "0");
        let keys = parts
            .chunk_by(|a, b| a[2] == b[2])
            .map(|parts| parts.iter().map(|part| quote_identifier(&part[4])).collect());
        Ok(Some(Definition { columns, keys: keys.collect() }))
    }

    fn definition_for(&mut self, shape: &Shape) -> Attempt<Definition> {
        self.ask_for_collations(shape)?;
        let found = |column: &Column| {
            let declared = self.definitions().declared_type(column);
            let collation = declared.rsplit_once(" COLLATE ").map_or("", |(_, name)| name.trim_matches('`'));
            let declared = comparable_type(&declared, collation);
            FoundColumn { name: quote_identifier(&column.name), declared, is_nullable: column.is_nullable }
        };
        let unique = shape.indexes.iter().filter(|index| index.kind != IndexKind::Plain);
        let keys = unique.map(|index| index.parts.iter().map(|part| quote_identifier(&part.column)).collect());
        Ok(Definition { columns: shape.columns.iter().map(found).collect(), keys: keys.collect() })
    }

    /// This session checks no foreign keys.
    fn is_watched(&mut self, name: &TableName) -> Attempt<bool> {
        let TableName { database, table } = self.own_name(name);
        let found = self.rows(&format!(
            "SELECT 1 FROM information_schema.triggers WHERE event_object_schema = {} AND event_object_table = {} LIMIT 1",
            quoted(&database),
            quoted(&table)
        ))?;
        Ok(!found.is_empty())
    }

    fn additions(&mut self, name: &TableName, own: &Shape) -> Attempt<Additions> {
        let has_any =
            self.describe(name)?.is_some() && (!self.added_items(name, &[own])?.is_empty() || self.is_watched(name)?);
        Ok(if has_any { Additions::Some } else { Additions::None })
    }

    fn replace(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()> {
        self.replace_table(name, replacement)
    }

    fn drop_table(&mut self, name: &TableName) -> Attempt<()> {
        let retired = name.table.starts_with(HIDDEN_PREFIX).then(|| format!(", {}", self.table_name(&retired(name))));
        self.define(name, format!("DROP TABLE IF EXISTS {}{}", self.table_name(name), retired.unwrap_or_default()))
    }

    fn as_successor(&mut self) -> Option<&mut dyn Successor> {
        Some(self)
    }

    fn has_rows(&mut self, name: &TableName) -> Attempt<bool> {
        Ok(!self.rows(&format!("SELECT 1 FROM {} LIMIT 1", self.table_name(name)))?.is_empty())
    }

    fn count(&mut self, name: &TableName) -> Attempt<u64> {
        Ok(self
            .rows(&format!("SELECT COUNT(*) FROM {}", self.table_name(name)))?
            .concat()
            .concat()
            .parse()
            .unwrap_or(0))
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
        for column in migration.dropped_columns().iter().map(|column| quote_identifier(&column.name)) {
            if let Some(item) = self.added_items(name, &[migration.old])?.iter().find(|item| item.contains(&column)) {
                return Err(Failure::Rejected(format!(
                    "the column {column} is to go, and {} depends on it",
                    name_of_item(item)
                )));
            }
        }
        let statements = self.definitions().alter(&self.table_name(name), migration);
        // The rows may have values with no label, which a strict session would not copy.
        let has_labels = migration.new.columns.iter().any(|column| column.data_type.labels().is_some());
        let run = |this: &mut Self| statements.iter().try_for_each(|sql| this.define(name, sql));
        if has_labels && !migration.forbids_null() { self.leniently(run) } else { run(self) }
    }

    fn rename(&mut self, pairs: &[(TableName, TableName)]) -> Attempt<()> {
        let mut steps = Vec::new();
        for (from, to) in pairs {
            self.ensure_database(to)?;
            steps.push(format!("{} TO {}", self.table_name(from), self.table_name(to)));
        }
        self.define(&pairs[0].0, format!("RENAME TABLE {}", steps.join(", ")))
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

/// Without what servers print in their own ways: display widths, a precision of 0, and labels.
fn comparable_type(declared: &str, collation: &str) -> String {
    let declared = declared.split(" CHARACTER SET ").next().unwrap_or_default().split(" /*").next().unwrap_or_default();
    let (name, rest) = declared.split_once('(').unwrap_or((declared, ""));
    let bare = match (name.ends_with("int") || name == "year", rest) {
        (true, _) => format!("{name}{}", rest.split_once(')').map_or("", |(_, sign)| sign)),
        (_, "0)") if name.contains("time") => name.into(),
        _ if ["enum", "set"].contains(&name) => return name.into(),
        _ => declared.replace("geomcollection", "geometrycollection"),
    };
    if collation.is_empty() || collation.starts_with("ascii") && bare.starts_with("varchar") {
        bare
    } else {
        format!("{bare} {collation}")
    }
}

impl Drop for MySql {
    fn drop(&mut self) {
        self.catalog.connection().quit();
    }
}
