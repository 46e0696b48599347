//! What the server says of a table that is to be loaded, and how that table can be read soundly.

use std::sync::Arc;

use super::connection::{Attempt, LoadConnection, Setback};
use super::key::Key;
use crate::base::error::{Error, ErrorKind};
use crate::binlog::format::Flavour;
use crate::binlog::value::Printed;
use crate::input::source::server::Answer;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::{Cursor, Dialect, TableName, quote_identifier, quote_text};
use crate::schema::{ColumnDef, Record, TableDef};

/// How a read's rows are tied to a position in the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    /// MariaDB says where in the log a snapshot lies.
    Snapshot,
    /// MySQL's snapshot lies between its executed GTIDs and its log's end. Rows that change there are left to the stream.
    GtidWindow,
    /// The table's writers wait while a snapshot is begun.
    LockedStart,
    /// The engine has no snapshots, so the table's writers wait until the read ends.
    Lock,
}

pub struct Table {
    pub name: TableName,
    pub definition: Arc<TableDef>,
    /// `None` if the table is read in one piece.
    pub key: Option<Key>,
    pub method: Method,
    /// In parentheses.
    pub condition: Option<String>,
    pub estimated_rows: u64,
}

impl Table {
    /// `None` if there is no such table.
    pub fn describe(
        session: &mut LoadConnection,
        name: &TableName,
        condition: Option<&str>,
        in_one_piece: bool,
    ) -> Attempt<Option<Self>> {
        require_whole_rows(session)?;
        let condition = condition.map(|text| enclosed(text, name)).transpose()?;
        // From its first read on, the transaction keeps DDL away.
        session.run("START TRANSACTION", name)?;
        if !exists(session, name, condition.as_deref())? {
            session.run("COMMIT", name)?;
            return Ok(None);
        }
        let Some(Record::Table { definition, .. }) = session.catalog.table(name)? else {
            return Err(Setback::Refused(Error::usage(format!(
                "{name} cannot be loaded: it is a view, or its definition cannot be read"
            ))));
        };
        if definition.is_merge() {
            let problem = format!("{name} cannot be loaded: it is a MERGE table, so load the tables that it shows");
            return Err(Setback::Refused(Error::usage(problem)));
        }
        let indexes = session.run(&format!("SHOW INDEX FROM {}", name.quoted()), name)?;
        let columns = session.run(&format!("SHOW FULL COLUMNS FROM {}", name.quoted()), name)?;
        session.run("COMMIT", name)?;

        let mut key = Key::choose(&indexes, &columns, &definition, session.flavour()).filter(|_| !in_one_piece);
        let method = if definition.engine.as_deref() != Some("innodb") {
            Method::Lock
        } else if session.flavour() == Flavour::MariaDb {
            Method::Snapshot
        } else if key.is_some() && session.catalog.optional_variable("gtid_mode")?.is_some_and(|mode| mode == "ON") {
            Method::GtidWindow
        } else {
            key = None;
            Method::LockedStart
        };
        let estimated_rows = estimate_rows(session, name)?;
        Ok(Some(Self { name: name.clone(), definition, key, method, condition, estimated_rows }))
    }

    /// What the load costs beyond its reads; `None` for the usual method.
    pub fn cost(&self) -> Option<&'static str> {
        match (self.method, &self.key) {
            (Method::Snapshot | Method::GtidWindow, Some(_)) => None,
            (Method::Snapshot | Method::GtidWindow, None) => {
                Some("it is read in one transaction, and the stream waits for it")
            }
            (Method::LockedStart, _) => Some(
                "with no key or without gtid_mode=ON, it is locked for a moment and read in one transaction, and the stream \
                 waits for it",
            ),
            (Method::Lock, Some(_)) => {
                Some("its engine has no snapshots, so its writers wait while each range is read")
            }
            (Method::Lock, None) => {
                Some("its engine has no snapshots, so its writers and the stream wait while it is read")
            }
        }
    }

    /// The rows in a range, which `bounds` gives as conditions.
    pub fn select(&self, bounds: &[String]) -> String {
        let columns: Vec<_> = self.definition.columns.iter().map(selected).collect();
        format!("SELECT SQL_NO_CACHE {} {}", columns.join(", "), self.source_of(bounds, true))
    }

    /// FROM and WHERE. The load's own condition may be served better by another index than the key.
    pub fn source_of(&self, bounds: &[String], with_condition: bool) -> String {
        let condition = self.condition.as_ref().filter(|_| with_condition);
        let mut sql = format!("FROM {}", self.name.quoted());
        if let (Some(key), None) = (&self.key, condition) {
            sql += &format!(" FORCE INDEX ({})", key.index);
        }
        for (index, term) in bounds.iter().chain(condition).enumerate() {
            sql += &format!(" {} ({term})", if index == 0 { "WHERE" } else { "AND" });
        }
        sql
    }

    /// Reads no row, and keeps DDL away until the transaction ends.
    pub fn touch(&self) -> String {
        format!("SELECT 1 FROM {} LIMIT 0", self.name.quoted())
    }
}

/// Spells the column so that its value is printed in full.
fn selected(column: &ColumnDef) -> String {
    let name = quote_identifier(&column.name);
    match &column.data_type {
        // On its own, a FLOAT is printed with six digits. Adding zero would lose the sign of -0.
        DataType::Float | DataType::Double => format!("{name} * 1e0"),
        DataType::Bit => format!("{name} + 0"),
        DataType::Enum(labels) if labels.iter().any(String::is_empty) => {
            let no_label = const_hex::encode(Printed::NO_LABEL);
            format!("IF({name} + 0 = 0, X'{no_label}', CAST(CONVERT({name} USING utf8mb4) AS BINARY))")
        }
        DataType::Enum(_) | DataType::Set(_) => format!("CONVERT({name} USING utf8mb4)"),
        _ => name,
    }
}

/// A row that changes during a load is right only if the stream has all of it.
fn require_whole_rows(session: &mut LoadConnection) -> Attempt<()> {
    let Some(obstacle) = session.catalog.obstacle_to_whole_rows()? else { return Ok(()) };
    let address = session.address();
    Err(Setback::Refused(Error::usage(format!("a load needs whole rows in the log, but {address} has {obstacle}"))))
}

fn bad_condition(name: &TableName, problem: &str) -> Setback {
    Setback::Refused(Error::usage(format!("the condition for the load of {name} is not valid: {problem}")))
}

/// The line break ends a comment that the condition may close with.
fn enclosed(condition: &str, name: &TableName) -> Attempt<String> {
    if !Cursor::new(condition.as_bytes(), Dialect::PLAIN, "").is_balanced() {
        return Err(bad_condition(name, "it has a semicolon, or its parentheses do not pair up"));
    }
    Ok(format!("({condition}\n)"))
}

/// Also tries the account's rights, and the condition.
fn exists(session: &mut LoadConnection, name: &TableName, condition: Option<&str>) -> Attempt<bool> {
    match session.catalog.connection().ask(&format!("SELECT * FROM {} LIMIT 0", name.quoted()))? {
        Answer::Given(_) => {}
        Answer::Refused(refusal) if refusal.is_missing_table() => return Ok(false),
        Answer::Refused(refusal) => return Err(session.setback(refusal, name, "SELECT")),
    }
    let Some(condition) = condition else { return Ok(true) };
    match session.catalog.connection().ask(&format!("SELECT 1 FROM {} WHERE {condition} LIMIT 0", name.quoted()))? {
        Answer::Given(_) => Ok(true),
        Answer::Refused(refusal) => {
            let problem = refusal.message.clone();
            let error = refusal.into_error(&session.address());
            Err(if error.kind() == ErrorKind::Unavailable {
                Setback::Failed(error)
            } else {
                bad_condition(name, &problem)
            })
        }
    }
}

fn estimate_rows(session: &mut LoadConnection, name: &TableName) -> Attempt<u64> {
    let sql = format!(
        "SELECT table_rows FROM information_schema.tables WHERE table_schema = {} AND table_name = {}",
        quote_text(&name.database),
        quote_text(&name.table)
    );
    Ok(session.run(&sql, name)?.iter().flatten().find_map(|count| count.parse().ok()).unwrap_or(0))
}
