//! An open SQLite file, and what its errors mean for a copy.

use std::path::Path;
use std::time::Duration;

use rusqlite::functions::FunctionFlags;
use rusqlite::{Connection, ErrorCode, Params, ffi};

use super::values::EXACT_DOUBLE;
use crate::base::error::{Error, Remedy, Result};
use crate::schema::sql::TableName;
use crate::tables::target::contract::{Attempt, Failure, MAKE_ROOM_ON_TARGET};

const CHECK_PATH: Remedy =
    Remedy::new("PRODUCER_HOST must name an SQLite file, or a new one, in a folder that binferry can write");

pub struct Sqlite {
    pub(super) connection: Connection,
    path: String,
    /// Then a table's name does not begin with its database's.
    pub(super) has_one_database: bool,
}

impl Sqlite {
    /// With a write-ahead log, readers and the copy do not wait for each other. A view follows no table's rename.
    pub fn open(path: &Path, timeout: Duration, has_one_database: bool) -> Result<Self> {
        let open = || {
            let connection = Connection::open(path)?;
            connection.busy_timeout(timeout)?;
            connection.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = OFF; \
                 PRAGMA legacy_alter_table = ON; PRAGMA cache_size = -16384",
            )?;
            let flags = FunctionFlags::SQLITE_DETERMINISTIC;
            connection.create_scalar_function(EXACT_DOUBLE, 1, flags, |call| {
                Ok(f64::from_bits(call.get::<i64>(0)? as u64))
            })?;
            Ok(connection)
        };
        let path = path.display().to_string();
        let connection = open().map_err(|error| classify(&error, &path))?;
        Ok(Self { connection, path, has_one_database })
    }

    pub(super) fn own_name(&self, name: &TableName) -> String {
        if self.has_one_database || name.database == "binferry" { name.table.clone() } else { name.to_string() }
    }

    pub(super) fn attempt<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Attempt<T> {
        work(&self.connection).map_err(|error| classify(&error, &self.path))
    }

    /// Begins a transaction that may write, if none is open.
    pub(super) fn write<T>(&self, work: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Attempt<T> {
        if self.connection.is_autocommit() {
            self.attempt(|connection| connection.execute_batch("BEGIN IMMEDIATE"))?;
        }
        self.attempt(work)
    }

    pub(super) fn define(&self, statements: &str) -> Attempt<()> {
        self.write(|connection| connection.execute_batch(statements))
    }

    pub(super) fn rows<const N: usize>(&self, sql: &str, values: impl Params) -> Attempt<Vec<[String; N]>> {
        let texts = |row: &rusqlite::Row| Ok(std::array::from_fn(|index| row.get(index).unwrap_or_default()));
        self.attempt(|connection| connection.prepare(sql)?.query_map(values, texts)?.collect())
    }
}

/// Its messages name tables and columns, and quote no values.
fn classify(error: &rusqlite::Error, path: &str) -> Failure {
    if let rusqlite::Error::SqlInputError { msg, .. } = error {
        return Failure::Rejected(msg.clone());
    }
    let Some(cause) = error.sqlite_error() else { return Failure::Rejected(error.to_string()) };
    let problem = format!("the target {path} is not available: {error}");
    Failure::Failed(match cause.code {
        _ if [ffi::SQLITE_CONSTRAINT_UNIQUE, ffi::SQLITE_CONSTRAINT_PRIMARYKEY]
            .contains(&cause.extended_code.get()) =>
        {
            return Failure::Duplicate;
        }
        ErrorCode::DiskFull => Error::unavailable(problem).with_remedy(MAKE_ROOM_ON_TARGET),
        ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked | ErrorCode::SystemIoFailure | ErrorCode::OutOfMemory => {
            Error::unavailable(problem)
        }
        ErrorCode::CannotOpen | ErrorCode::NotADatabase | ErrorCode::ReadOnly | ErrorCode::PermissionDenied => {
            Error::usage(problem).with_remedy(CHECK_PATH)
        }
        ErrorCode::DatabaseCorrupt => Error::lasting(problem),
        _ => return Failure::Rejected(error.to_string()),
    })
}
