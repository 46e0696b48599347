//! A load's connections, and what their errors mean for it.

use crate::base::error::{Error, ErrorKind, Remedy, Result};
use crate::binlog::format::Flavour;
use crate::input::source::server::{self, Answer, Catalog, LogEnd, Refusal, Rows};
use crate::schema::sql::{TableName, quote_identifier};

pub const LOAD_FROM_WRITER_OF_LOG: Remedy =
    Remedy::new("For a load, DATABASE_HOST must be the server that writes BINLOG_SOURCE");

/// Why a load cannot go on for now.
pub enum Setback {
    /// What was read cannot be used, for this reason. Reading it again may work at once.
    Stale(String),
    /// This load cannot be made, though the stream can go on.
    Refused(Error),
    Failed(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Setback {
    pub fn into_error(self) -> Error {
        match self {
            Self::Stale(reason) => Error::unavailable(reason),
            Self::Refused(error) | Self::Failed(error) => error,
        }
    }
}

pub type Attempt<T> = Result<T, Setback>;

/// A read-only session that shows values the same way whatever the server's global settings are.
pub struct LoadConnection {
    pub catalog: Catalog,
    server_id: String,
}

impl LoadConnection {
    pub fn connect(settings: &server::Settings) -> Result<Self> {
        let mut catalog = Catalog::connect(settings)?;
        let connection = catalog.connection();
        let own_settings = match connection.flavour {
            Flavour::MariaDb => "max_statement_time = 0, system_versioning_asof = DEFAULT",
            Flavour::MySql => {
                "max_execution_time = 0 /*!80030 , show_gipk_in_create_table_and_information_schema = ON */"
            }
        };
        // A lock that is waited for holds up the table's writers, so the wait is short.
        connection.rows(&format!(
            "SET SESSION time_zone = '+00:00', sql_mode = 'ALLOW_INVALID_DATES', sql_auto_is_null = 0, completion_type = 0, \
             lock_wait_timeout = 1, wait_timeout = 28800, net_write_timeout = 600, {own_settings}"
        ))?;
        // At any other level, MariaDB freezes a snapshot's position and not its rows.
        connection.rows("SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")?;
        Ok(Self { server_id: catalog.variable("server_id")?, catalog })
    }

    pub fn flavour(&mut self) -> Flavour {
        self.catalog.connection().flavour
    }

    pub fn address(&mut self) -> String {
        self.catalog.connection().address.clone()
    }

    /// Positions mean something only on the server that wrote the log. The two differ for a moment in a failover.
    pub fn require_writer_of_log(&mut self, writer: Option<u32>) -> Result<()> {
        let Some(writer) = writer.filter(|writer| writer.to_string() != self.server_id) else { return Ok(()) };
        let address = self.address();
        let problem = format!("{address} has the server id {}, and the log was written by {writer}", self.server_id);
        Err(Error::unavailable(problem).with_remedy(LOAD_FROM_WRITER_OF_LOG))
    }

    pub fn run(&mut self, sql: &str, table: &TableName) -> Attempt<Rows> {
        match self.catalog.connection().ask(sql)? {
            Answer::Given(rows) => Ok(rows),
            Answer::Refused(refusal) => Err(self.setback(refusal, table, "SELECT")),
        }
    }

    pub fn lock(&mut self, table: &TableName) -> Attempt<()> {
        match self.catalog.connection().ask(&format!("LOCK TABLES {} READ", table.quoted()))? {
            Answer::Given(_) => Ok(()),
            Answer::Refused(refusal) => Err(self.setback(refusal, table, "SELECT, LOCK TABLES")),
        }
    }

    pub fn log_end(&mut self) -> Attempt<LogEnd> {
        let address = self.address();
        let lacks_log =
            || Error::usage(format!("the database server {address} writes no binlog; start it with log_bin"));
        match self.catalog.log_end() {
            Err(error) if error.kind() == ErrorKind::Usage => Err(Setback::Refused(error)),
            end => end?.ok_or_else(|| Setback::Refused(lacks_log())),
        }
    }

    /// `privileges` are those that the statement needs.
    pub fn setback(&mut self, refusal: Refusal, table: &TableName, privileges: &str) -> Setback {
        let address = self.address();
        match refusal.code {
            // No such database, column, table or index; a table that is newer than the snapshot.
            1049 | 1054 | 1146 | 1176 | 1412 => Setback::Stale(format!("{table} changed while it was being read")),
            // A lock's timeout, or a deadlock.
            1205 | 1213 => Setback::Stale(format!("{table} cannot be loaded while another session has it locked")),
            _ if refusal.lacks_privilege() => match self.catalog.account() {
                Ok(account) => Setback::Refused(Error::usage(format!(
                    "{address} does not let {account} load {table}; run there: GRANT {privileges} ON {}.* TO {account};",
                    quote_identifier(&table.database)
                ))),
                Err(error) => Setback::Failed(error),
            },
            code => match refusal.into_error(&address) {
                error if error.kind() == ErrorKind::Unavailable => Setback::Failed(error),
                // The server's own words can quote a row.
                _ => Setback::Refused(Error::lasting(format!(
                    "{address} answered a read of {table} with error {code}; `perror {code}` says what that is"
                ))),
            },
        }
    }
}

impl Drop for LoadConnection {
    fn drop(&mut self) {
        self.catalog.connection().quit();
    }
}
