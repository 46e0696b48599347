//! Maxwell's `bootstrap` table, whose rows ask for loads and show their progress.

use crate::base::error::{Error, Result};
use crate::input::source::server::{self, Answer, Catalog, Rows};
use crate::schema::sql::{TableName, quote_identifier, quote_text};
use crate::state::loads::{Request, RequestId};

#[derive(Clone)]
pub struct BootstrapSettings {
    pub server: server::Settings,
    pub database: String,
    /// Only the rows with this id are for this instance.
    pub client_id: String,
}

pub struct BootstrapTable {
    catalog: Catalog,
    settings: BootstrapSettings,
    name: TableName,
}

pub struct BootstrapProgress {
    pub rows: u64,
    pub total_rows: u64,
    pub is_complete: bool,
}

/// The columns that Maxwell's own tools expect.
const COLUMNS: &str = "id BIGINT NOT NULL AUTO_INCREMENT PRIMARY KEY, database_name VARCHAR(255) NOT NULL, \
    table_name VARCHAR(255) NOT NULL, where_clause TEXT, is_complete TINYINT UNSIGNED NOT NULL DEFAULT 0, \
    inserted_rows BIGINT UNSIGNED NOT NULL DEFAULT 0, total_rows BIGINT UNSIGNED NOT NULL DEFAULT 0, created_at DATETIME, \
    started_at DATETIME, completed_at DATETIME, binlog_file VARCHAR(255), binlog_position INT UNSIGNED DEFAULT 0, \
    client_id VARCHAR(255) CHARSET latin1 NOT NULL DEFAULT 'maxwell', comment VARCHAR(255)";

impl BootstrapTable {
    pub fn connect(settings: &BootstrapSettings) -> Result<Self> {
        let name = TableName::new(&settings.database, "bootstrap");
        Ok(Self { catalog: Catalog::connect(&settings.server)?, settings: settings.clone(), name })
    }

    /// `None` if there is no such table.
    fn ask(&mut self, sql: &str) -> Result<Option<Rows>> {
        match self.catalog.connection().ask(sql)? {
            Answer::Given(rows) => Ok(Some(rows)),
            Answer::Refused(refusal) if matches!(refusal.code, 1049 | 1146) => Ok(None),
            Answer::Refused(refusal) if refusal.lacks_privilege() => {
                let account = self.catalog.account()?;
                Err(Error::usage(format!(
                    "{} does not let {account} use {}; run there: GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON {}.* TO {account};",
                    self.settings.server.address(),
                    self.name,
                    quote_identifier(&self.name.database)
                )))
            }
            Answer::Refused(refusal) => Err(refusal.into_error(&self.settings.server.address())),
        }
    }

    /// The requests that are due, in Maxwell's order: those with a starting time first.
    pub(super) fn due(&mut self) -> Result<Vec<Request>> {
        let sql = format!(
            "SELECT id, database_name, table_name, where_clause, comment FROM {} WHERE is_complete = 0 AND client_id = {} \
             AND (started_at IS NULL OR started_at <= NOW()) ORDER BY started_at IS NULL, started_at, id",
            self.name.quoted(),
            quote_text(&self.settings.client_id)
        );
        let request = |row: Vec<String>| {
            let [id, database, table, condition, comment] = <[String; 5]>::try_from(row).ok()?;
            let given = |text: String| (!text.trim().is_empty()).then_some(text);
            let plain = Request::new(RequestId::Bootstrap(id.parse().ok()?), TableName::new(database, table));
            Some(Request { condition: given(condition), comment: given(comment), ..plain })
        };
        Ok(self.ask(&sql)?.into_iter().flatten().filter_map(request).collect())
    }

    pub(super) fn write_progress(&mut self, id: u64, rows: u64, is_complete: bool) -> Result<()> {
        let completion = if is_complete { ", is_complete = 1, completed_at = NOW()" } else { "" };
        let assignments = format!("inserted_rows = {rows}, started_at = COALESCE(started_at, NOW()){completion}");
        self.ask(&format!("UPDATE {} SET {assignments} WHERE id = {id}", self.name.quoted())).map(drop)
    }

    /// Makes the table if it is missing, and returns the new row's id.
    pub fn add(&mut self, request: &Request, total_rows: u64) -> Result<u64> {
        let optional = |text: &Option<String>| text.as_deref().map_or("NULL".into(), quote_text);
        let values = [
            quote_text(&request.table.database),
            quote_text(&request.table.table),
            optional(&request.condition),
            optional(&request.comment),
            quote_text(&self.settings.client_id),
        ];
        let table = self.name.quoted();
        let insert = format!(
            "INSERT INTO {table} (database_name, table_name, where_clause, comment, client_id, total_rows, created_at) \
             VALUES ({}, {total_rows}, NOW())",
            values.join(", ")
        );
        if self.ask(&insert)?.is_none() {
            self.ask(&format!("CREATE DATABASE IF NOT EXISTS {}", quote_identifier(&self.name.database)))?;
            self.ask(&format!("CREATE TABLE IF NOT EXISTS {table} ({COLUMNS}) CHARSET utf8mb4"))?;
            self.ask(&insert)?;
        }
        let id = self.catalog.connection().value("SELECT LAST_INSERT_ID()")?.parse().ok().filter(|&id| id != 0);
        id.ok_or_else(|| Error::lasting(format!("{} gave the request no id", self.name)))
    }

    /// `None` if there is no such row.
    pub fn progress(&mut self, id: u64) -> Result<Option<BootstrapProgress>> {
        let sql = format!("SELECT inserted_rows, total_rows, is_complete FROM {} WHERE id = {id}", self.name.quoted());
        let numbers: Vec<u64> =
            self.ask(&sql)?.iter().flatten().flatten().map(|text| text.parse().unwrap_or(0)).collect();
        let [rows, total_rows, is_complete] = numbers[..] else { return Ok(None) };
        Ok(Some(BootstrapProgress { rows, total_rows, is_complete: is_complete != 0 }))
    }

    pub fn remove(&mut self, id: u64) -> Result<()> {
        self.ask(&format!("DELETE FROM {} WHERE id = {id}", self.name.quoted())).map(drop)
    }
}

impl Drop for BootstrapTable {
    fn drop(&mut self) {
        self.catalog.connection().quit();
    }
}
