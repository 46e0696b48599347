//! Table definitions as the server has them now. It only reads.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::connection::{Answer, Connection, row_values};
use super::listing::show_binary_logs;
use super::{Settings, login};
use crate::base::error::Result;
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::binlog::position::BinlogName;
use crate::binlog::value::LOST_CHARACTER;
use crate::schema::sql::ddl::{DataType, Ddl, DefaultCharset};
use crate::schema::sql::{Cursor, Dialect, TableName, quote_identifier};
use crate::schema::{ColumnDef, Context, DatabaseDef, Record, SchemaHistory};

pub struct Catalog(Connection);

#[derive(Clone, Serialize, Deserialize)]
pub struct LogEnd {
    pub log: BinlogName,
    pub offset: u64,
}

impl Catalog {
    /// Runs `work` on a connection of its own.
    pub fn with<T>(settings: &Settings, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Self::connect(settings)?.run_and_quit(work)
    }

    pub fn run_and_quit<T>(mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let result = work(&mut self)?;
        self.0.quit();
        Ok(result)
    }

    pub fn connect(settings: &Settings) -> Result<Self> {
        login::connect(settings).map(Self)
    }

    pub fn connection(&mut self) -> &mut Connection {
        &mut self.0
    }

    pub fn variable(&mut self, name: &str) -> Result<String> {
        self.0.value(&format!("SELECT @@GLOBAL.{name}"))
    }

    /// `None` for a variable that this server does not have.
    pub fn optional_variable(&mut self, name: &str) -> Result<Option<String>> {
        let rows = self.0.rows(&format!("SHOW GLOBAL VARIABLES WHERE Variable_name = '{name}'"))?;
        Ok(rows.into_iter().flatten().nth(1))
    }

    /// If a setting keeps whole rows out of the log: the setting and its cure, in words that follow "the server has".
    pub fn obstacle_to_whole_rows(&mut self) -> Result<Option<String>> {
        for (setting, wanted) in [("binlog_format", "ROW"), ("binlog_row_image", "FULL")] {
            let value = self.variable(setting)?;
            if !value.starts_with(wanted) {
                return Ok(Some(format!("{setting}={value}; set {setting}={wanted} there")));
            }
        }
        Ok(None)
    }

    /// From 9.6, MySQL carries cascades out above its engine, unless it is told not to.
    pub fn logs_cascades(&mut self) -> Result<bool> {
        Ok(self.optional_variable("innodb_native_foreign_keys")?.is_some_and(|native| native == "OFF"))
    }

    pub fn account(&mut self) -> Result<String> {
        self.0.account()
    }

    /// The tables that the account can see, and that have rows of their own.
    pub fn tables(&mut self) -> Result<Vec<TableName>> {
        let rows = self.0.rows(
            "SELECT table_schema, table_name FROM information_schema.tables \
             WHERE table_type IN ('BASE TABLE', 'SYSTEM VERSIONED', 'SEQUENCE') AND table_schema <> 'performance_schema' \
             AND NOT engine <=> 'MRG_MyISAM'",
        )?;
        Ok(rows.into_iter().filter_map(|row| Some(TableName::new(row.first()?, row.get(1)?))).collect())
    }

    pub fn databases(&mut self) -> Result<Vec<Record>> {
        let rows = self.0.rows("SELECT schema_name, default_character_set_name FROM information_schema.schemata")?;
        let record = |row: &Vec<String>| {
            let definition = DatabaseDef::with_charset(DefaultCharset::certain(Charset::named(row.get(1)?)));
            Some(Record::Database { name: row.first()?.clone(), definition })
        };
        Ok(rows.iter().filter_map(record).collect())
    }

    /// `None` for a table that is gone, or that the account may not see.
    pub fn table(&mut self, name: &TableName) -> Result<Option<Record>> {
        let quoted = name.quoted();
        let rows = match self.0.ask(&format!("SHOW CREATE TABLE {quoted}"))? {
            Answer::Given(rows) => rows,
            Answer::Refused(refusal) if refusal.lacks_privilege() => {
                let account = self.0.account()?;
                let database = quote_identifier(&name.database);
                log::warn!(
                    "the server does not show {name} to {account}; run there: GRANT SELECT ON {database}.* TO {account};"
                );
                return Ok(None);
            }
            Answer::Refused(refusal) if refusal.is_missing_table() => return Ok(None),
            Answer::Refused(refusal) => {
                let error = refusal.into_error(&self.0.address);
                if error.kind() == crate::base::error::ErrorKind::Unavailable {
                    return Err(error);
                }
                // One broken table is no reason to hold up the others.
                log::warn!("the definition of {name} cannot be had: {error}");
                return Ok(None);
            }
        };
        let dialect = Dialect { flavour: self.0.flavour, ..Dialect::SHOWN };
        let ddl = rows.first().and_then(|row| Ddl::parse(Cursor::new(row.get(1)?.as_bytes(), dialect, &name.database)));
        let effects = ddl.map(|ddl| SchemaHistory::default().apply(&ddl.action, &Context::outside_log(dialect)));
        let Some(mut definition) = effects.into_iter().flatten().find_map(|effect| effect.after) else {
            log::warn!("the server's definition of {name} cannot be read");
            return Ok(None);
        };
        for column in &mut Arc::make_mut(&mut definition).columns {
            self.recover_labels(&quoted, column)?;
        }
        Ok(Some(Record::Table { name: name.clone(), definition }))
    }

    /// Asks for the labels that `SHOW CREATE TABLE` prints with a `?`, by selecting values that have them.
    fn recover_labels(&mut self, table: &str, column: &mut ColumnDef) -> Result<()> {
        let name = quote_identifier(&column.name);
        let is_set = matches!(column.data_type, DataType::Set(_));
        let labels = column.data_type.labels_mut().into_iter().flatten().enumerate();
        for (index, label) in labels.filter(|(_, label)| label.contains(LOST_CHARACTER)) {
            let number = if is_set { 1 << (index % 64) } else { index as u64 + 1 };
            let sql = match self.0.flavour {
                Flavour::MariaDb => {
                    format!("BEGIN NOT ATOMIC DECLARE v TYPE OF {table}.{name}; SET v = {number}; SELECT v; END")
                }
                // Only a row that has the label can show it here, and the search for one is cut short.
                Flavour::MySql => {
                    format!(
                        "SELECT /*+ MAX_EXECUTION_TIME(1000) */ {name} FROM {table} WHERE {name} = {number} LIMIT 1"
                    )
                }
            };
            match self.0.ask(&sql)? {
                Answer::Given(rows) => *label = rows.into_iter().flatten().next().unwrap_or_else(|| label.clone()),
                // The label stays marked, and is told of when a row has it.
                Answer::Refused(refusal) => log::debug!("a label of {table}.{name} cannot be had: {}", refusal.message),
            }
        }
        Ok(())
    }

    /// The ids of the prepared XA transactions, as the log spells them. `None` if the account may not see them.
    pub fn prepared_xa(&mut self) -> Result<Option<Vec<String>>> {
        let mut xids = Vec::new();
        let garbled = self.0.broken("its list of XA transactions is garbled");
        let answer = self.0.each_row("XA RECOVER", |packet| {
            xids.push(recovered_xid(packet).ok_or_else(|| garbled.clone())?);
            Ok(())
        })?;
        match answer {
            Answer::Given(()) => Ok(Some(xids)),
            // MySQL gives its general XA error to an account without XA_RECOVER_ADMIN.
            Answer::Refused(refusal) if refusal.lacks_privilege() || refusal.code == 1401 => Ok(None),
            Answer::Refused(refusal) => Err(refusal.into_error(&self.0.address)),
        }
    }

    /// Where the binlog ends now, or where a snapshot of MariaDB's was taken; `None` if the server writes none.
    pub fn log_end(&mut self) -> Result<Option<LogEnd>> {
        if self.0.flavour == Flavour::MySql {
            return Ok(show_binary_logs(&mut self.0)?
                .pop()
                .map(|newest| LogEnd { log: newest.log, offset: newest.size }));
        }
        // MariaDB shows these two to every account.
        let rows =
            self.0.rows("SHOW STATUS WHERE Variable_name IN ('Binlog_snapshot_file', 'Binlog_snapshot_position')")?;
        let value = |end: &str| rows.iter().find(|row| row.first().is_some_and(|name| name.ends_with(end)))?.get(1);
        let log = value("file").and_then(|name| BinlogName::parse(name));
        let offset = value("position").and_then(|offset| offset.parse().ok());
        Ok(log.zip(offset).map(|(log, offset)| LogEnd { log, offset }))
    }
}

fn recovered_xid(packet: &[u8]) -> Option<String> {
    let [format, global_length, _, data] = row_values(packet)?[..] else { return None };
    let (global, branch) = data.split_at_checked(str::from_utf8(global_length).ok()?.parse().ok()?)?;
    Some(format!("X'{}',X'{}',{}", const_hex::encode(global), const_hex::encode(branch), str::from_utf8(format).ok()?))
}
