//! What every target does. Which statements to run, and when to commit, is the caller's business.

use crate::base::error::{Error, Remedy, Result};
use crate::schema::sql::TableName;
use crate::tables::model::{Cell, Column, Migration, Shape, Tuple};

pub const CHECK_TARGET_LOGIN: Remedy =
    Remedy::new("Check the user, the password, the database and the sslmode in PRODUCER_HOST, and PRODUCER_CA_FILE");
pub const MAKE_ROOM_ON_TARGET: Remedy =
    Remedy::new("Make room there; nothing is lost while the source keeps its binlogs");

pub enum Failure {
    /// A unique index has the value already.
    Duplicate,
    /// The table is not as expected, or cannot hold a value. The reason quotes no value.
    Rejected(String),
    Failed(Error),
}

pub type Attempt<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Failure {
    /// The reason of a rejection. Any other failure is the error.
    pub fn into_reason(self) -> Result<String> {
        match self {
            Self::Duplicate => Ok("two rows have the same value in a unique index".into()),
            Self::Rejected(reason) => Ok(reason),
            Self::Failed(error) => Err(error),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure
            .into_reason()
            .map_or_else(|error| error, |reason| Self::lasting(format!("the target refused a statement: {reason}")))
    }
}

/// How a server's SQL spells names and values. Whatever they hold, they stay names and values.
pub trait Spelling {
    /// Takes the source's name.
    fn column_name(&self, name: &str) -> String;

    fn write_literal(&self, column: &Column, cell: Cell, out: &mut Vec<u8>);
}

/// One session. A statement begins a transaction if none is open, and dropping the session rolls that back.
/// A statement may take any time, as long as the server is at work on it.
/// Tables go by the source's names. After a failure other than `Duplicate` from `insert`, the session is of no use.
pub trait Target: Spelling + Send {
    /// Two tables that would be one on the target get the same text.
    fn table_name(&self, name: &TableName) -> String;

    /// Whether all tables go to one database, whichever they come from.
    fn has_one_database(&self) -> bool {
        false
    }

    /// If not, DDL commits what came before it.
    fn has_transactional_ddl(&self) -> bool;

    /// Whether the column compares text as it does on the source.
    fn keeps_collation(&mut self, column: &Column) -> Result<bool>;

    /// Returns how many rows it has changed.
    fn execute(&mut self, sql: &[u8]) -> Attempt<u64>;

    /// Gives `visit` each row, with numbers and bytes as the source has them. `clauses` is what follows FROM.
    fn select(
        &mut self,
        name: &TableName,
        columns: &[&Column],
        clauses: &[u8],
        visit: &mut dyn FnMut(Tuple) -> Result<()>,
    ) -> Attempt<()>;

    fn commit(&mut self) -> Attempt<()>;

    fn roll_back(&mut self) -> Attempt<()>;

    /// Until the transaction ends, all reads see what is committed now.
    fn begin_snapshot(&mut self) -> Attempt<()>;

    /// Inserts all of the rows or none.
    fn insert(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<()>;

    /// Writes rows over those with their keys, from which they differ. Returns how many it did not find so.
    fn update(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<u64>;

    /// Deletes at most `count` rows that have exactly these values, and returns how many.
    fn delete_equal(&mut self, name: &TableName, shape: &Shape, row: Tuple, count: u64) -> Attempt<u64>;

    /// Spelled as by `column_name`. It is empty if there is no such table.
    fn column_names(&mut self, name: &TableName) -> Attempt<Vec<String>>;

    fn has_rows(&mut self, name: &TableName) -> Attempt<bool>;

    /// Removes every row, within the transaction.
    fn empty(&mut self, name: &TableName) -> Attempt<()>;

    /// Also makes its database or schema, if need be.
    fn create(&mut self, name: &TableName, shape: &Shape) -> Attempt<()>;

    fn alter(&mut self, name: &TableName, migration: &Migration) -> Attempt<()>;

    /// In order, and so that readers see all or none.
    fn rename(&mut self, pairs: &[(TableName, TableName)]) -> Attempt<()>;

    /// Ends any session that holds this lock, and holds it from now on. The server may not have noticed that a former
    /// session's client has gone, and would keep its rows locked.
    fn seize_lock(&mut self, name: &str) -> Result<()>;

    /// Fails if the account lacks a right that a copy of these databases needs. It changes nothing.
    fn try_privileges(&mut self, databases: &[String]) -> Result<()>;

    /// Takes a lock that `IS_USED_LOCK` shows on the same server, if this is a kind of server that has that.
    fn mark_server(&mut self, _mark: &str) -> Result<()> {
        Ok(())
    }

    /// Tells it that a table has got many rows.
    fn analyze(&mut self, _name: &TableName) -> Attempt<()> {
        Ok(())
    }
}
