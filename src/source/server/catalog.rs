//! Table definitions as the server has them now. It only reads.

use super::Settings;
use super::connection::Connection;
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::error::Result;
use crate::schema::{Context, Record, SchemaHistory};
use crate::source::BinlogName;
use crate::sql::ddl::Ddl;
use crate::sql::{Cursor, Dialect, TableName, quote_identifier};

pub struct Catalog(Connection);

impl Catalog {
    /// Runs `work` on a connection of its own.
    pub fn with<T>(settings: &Settings, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut catalog = Self(Connection::open(settings)?);
        let result = work(&mut catalog)?;
        catalog.0.quit();
        Ok(result)
    }

    pub fn variable(&mut self, name: &str) -> Result<String> {
        self.0.value(&format!("SELECT @@GLOBAL.{name}"))
    }

    pub fn account(&mut self) -> Result<String> {
        self.0.account()
    }

    /// The tables that the account can see.
    pub fn tables(&mut self) -> Result<Vec<TableName>> {
        let rows = self.0.rows(
            "SELECT table_schema, table_name FROM information_schema.tables \
             WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'SEQUENCE') AND table_schema <> 'performance_schema'",
        )?;
        Ok(rows.into_iter().filter_map(|row| Some(TableName::new(row.first()?, row.get(1)?))).collect())
    }

    pub fn databases(&mut self) -> Result<Vec<Record>> {
        let rows = self.0.rows("SELECT schema_name, default_character_set_name FROM information_schema.schemata")?;
        let record = |row: &Vec<String>| {
            Some(Record::Database { name: row.first()?.clone(), charset: Charset::named(row.get(1)?) })
        };
        Ok(rows.iter().filter_map(record).collect())
    }

    /// `None` for a table that is gone, or that the account may not see.
    pub fn table(&mut self, name: &TableName) -> Result<Option<Record>> {
        let sql = format!("SHOW CREATE TABLE {}.{}", quote_identifier(&name.database), quote_identifier(&name.table));
        let rows = match self.0.ask(&sql)? {
            Ok(rows) => rows,
            Err(refusal) if refusal.lacks_privilege() => {
                let (account, database) = (self.0.account()?, quote_identifier(&name.database));
                log::warn!(
                    "the server does not show {name} to {account}; run there: GRANT SELECT ON {database}.* TO {account};"
                );
                return Ok(None);
            }
            Err(refusal) => {
                let error = refusal.into_error(&self.0.address);
                return if error.kind() == crate::ErrorKind::Unavailable { Err(error) } else { Ok(None) };
            }
        };
        let dialect = Dialect { flavour: self.0.flavour, ..Dialect::PLAIN };
        let ddl = rows.first().and_then(|row| Ddl::parse(Cursor::new(row.get(1)?.as_bytes(), dialect, &name.database)));
        let effects =
            ddl.map(|ddl| SchemaHistory::default().apply(&ddl.action, &Context::default())).unwrap_or_default();
        Ok(effects.into_iter().find_map(|effect| Some(Record::Table { name: name.clone(), definition: effect.after? })))
    }

    /// Where the binlog ends now; `None` if the server writes none.
    pub fn position(&mut self) -> Result<Option<(BinlogName, u64)>> {
        // MariaDB shows these two to every account.
        let (file, offset) = if self.0.flavour == Flavour::MariaDb {
            let rows = self
                .0
                .rows("SHOW STATUS WHERE Variable_name IN ('Binlog_snapshot_file', 'Binlog_snapshot_position')")?;
            let value = |end: &str| {
                rows.iter().find(|row| row.first().is_some_and(|name| name.ends_with(end)))?.get(1).cloned()
            };
            (value("file"), value("position"))
        } else {
            let account = self.0.account()?;
            let rows =
                self.0.ask("SHOW BINARY LOGS")?.map_err(|refusal| self.0.replication_refused(&account, refusal))?;
            let mut newest = rows.into_iter().next_back().unwrap_or_default().into_iter();
            (newest.next(), newest.next())
        };
        Ok(file.as_deref().and_then(BinlogName::parse).zip(offset.and_then(|offset| offset.parse().ok())))
    }
}
