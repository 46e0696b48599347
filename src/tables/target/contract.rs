//! What every target does. Which statements to run, and when to commit, is the caller's business.

pub use super::failure::{Attempt, Failure};
use super::successor::Successor;
use crate::base::error::{Remedy, Result};
use crate::schema::sql::TableName;
use crate::tables::model::{Cell, Column, Migration, Shape, Tuple};

pub const CHECK_TARGET_LOGIN: Remedy =
    Remedy::new("Check the user, the password, the database and the sslmode in PRODUCER_HOST, and PRODUCER_CA_FILE");
pub const MAKE_ROOM_ON_TARGET: Remedy =
    Remedy::new("Make room there; nothing is lost while the source keeps its binlogs");

/// How the names of the tables begin that loads fill.
pub const HIDDEN_PREFIX: &str = "binferry_load_";

/// A table as the target has it. Names are spelled as by `column_name`.
#[derive(Default, PartialEq)]
pub struct Definition {
    pub columns: Vec<FoundColumn>,
    /// The columns of each unique index.
    pub keys: Vec<Vec<String>>,
}

#[derive(Clone, PartialEq)]
pub struct FoundColumn {
    pub name: String,
    /// In any words that are the same for the same type.
    pub declared: String,
    pub is_nullable: bool,
}

impl Definition {
    pub fn column(&self, name: &str) -> Option<&FoundColumn> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn has_key(&self, columns: &[String]) -> bool {
        self.keys.iter().any(|key| key.len() == columns.len() && key.iter().all(|part| columns.contains(part)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Additions {
    None,
    Some,
    /// Among them are policies that keep rows from readers.
    Policies,
}

pub struct Replacement<'a> {
    pub hidden: &'a TableName,
    pub shape: &'a Shape,
    /// The shape that the table was made with. If it is not known, every column and unique index counts as binferry's.
    pub former: Option<&'a Shape>,
    /// Only the rows may change.
    pub keeps_definition: bool,
}

/// How a server's SQL spells names and values. Whatever they hold, they stay names and values.
pub trait Spelling {
    /// Takes the source's name.
    fn column_name(&self, name: &str) -> String;

    /// `Cell` says what a value can be.
    fn write_literal(&self, column: &Column, cell: Cell, out: &mut Vec<u8>);
}

/// One session. A statement begins a transaction if none is open, and dropping the session rolls that back.
/// A statement may take any time, as long as the server is at work on it.
/// Tables go by their places: the names that the caller wants there, before any rule of the server's. After a failure
/// the session is of no use, except for `Duplicate` from `insert` and `Blocked` from `drop_table`.
///
/// The caller's own statements are `DELETE`, and `UPDATE` with literals. `WHERE` has `=`, `IN`, `AND`, `OR`, `IS NOT NULL`
/// and `NOT EXISTS`.
pub trait Target: Spelling + Send {
    /// Two tables that would be one on the target get the same text.
    fn table_name(&self, name: &TableName) -> String;

    /// Whether `table_name` gives one table for texts that differ in case.
    fn ignores_case_of_names(&self) -> bool {
        false
    }

    /// Has a SELECT lock its rows until the transaction ends.
    fn locking_clause(&self) -> &'static str {
        " FOR UPDATE"
    }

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

    /// Gives `visit` each row, with a `Number` for a numeric or BIT column, `Bytes` for a binary one, and else `Text`.
    /// `clauses` is what follows FROM.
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

    /// Writes rows over those with their keys, from which they differ. Inserts those that it does not find, and
    /// returns how many it found missing or equal.
    fn update(&mut self, name: &TableName, shape: &Shape, rows: &[Tuple]) -> Attempt<u64>;

    /// Fails for a row that `insert` would refuse before it reaches the server.
    fn admit(&mut self, _shape: &Shape, _row: Tuple) -> Attempt<()> {
        Ok(())
    }

    /// The end of a DELETE or an UPDATE, from WHERE on, that takes at most `count` rows with exactly these values.
    fn equal_rows(&self, name: &TableName, shape: &Shape, row: Tuple, count: u64) -> Vec<u8>;

    /// `None` if there is no such table.
    fn describe(&mut self, name: &TableName) -> Attempt<Option<Definition>>;

    /// What `describe` would give for a table that was made with this shape.
    fn definition_for(&mut self, shape: &Shape) -> Attempt<Definition>;

    /// Whether a trigger or a foreign key there could tell an UPDATE from a DELETE and an INSERT.
    fn is_watched(&mut self, name: &TableName) -> Attempt<bool>;

    /// What users have added that goes with the table, and not with its name. `own` is the shape that it was made with.
    fn additions(&mut self, name: &TableName, own: &Shape) -> Attempt<Additions>;

    /// Gives the table the rows of a hidden one, and drops that. Readers see the old rows or the new, and all that users
    /// have added stays.
    fn replace(&mut self, name: &TableName, replacement: &Replacement) -> Attempt<()>;

    /// It need not be there. `Blocked` if something depends on it, or if it keeps rows from some readers.
    fn drop_table(&mut self, name: &TableName) -> Attempt<()>;

    /// What it has had to change of names and values since it was last asked.
    fn take_remarks(&mut self) -> Vec<String> {
        Vec::new()
    }

    /// `None` if an application cannot move to this kind of target.
    fn as_successor(&mut self) -> Option<&mut dyn Successor> {
        None
    }

    fn has_rows(&mut self, name: &TableName) -> Attempt<bool>;

    fn count(&mut self, name: &TableName) -> Attempt<u64>;

    /// Removes every row, within the transaction.
    fn empty(&mut self, name: &TableName) -> Attempt<()>;

    /// Also makes its database or schema, if need be.
    fn create(&mut self, name: &TableName, shape: &Shape) -> Attempt<()>;

    fn alter(&mut self, name: &TableName, migration: &Migration) -> Attempt<()>;

    /// In order, and so that readers see all or none.
    fn rename(&mut self, pairs: &[(TableName, TableName)]) -> Attempt<()>;

    /// Ends any session that holds this lock, and holds it from now on. The server may not have noticed that a former
    /// session's client has gone, and would keep its rows locked. Where that cannot happen it may do nothing, as the ledger fences.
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
