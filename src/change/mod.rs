//! A change as the decoder hands it to a format, and the policy that decides which changes and columns go out.

pub mod filter;
mod id;
pub mod mask;
pub mod pattern;
mod policy;
mod row;
pub mod statement;
mod warnings;

use std::sync::Arc;

use crate::binlog::Malformed;
use crate::binlog::charset::Charset;
use crate::binlog::gtid::Gtid;
use crate::error::Error;
use crate::schema::Effect;
pub use id::ChangeId;
pub use policy::{Policy, Statements};
pub use row::{Image, RowChange, TablePlan, plain_text};
pub use statement::StatementChange;
pub use warnings::Warnings;

/// What a change does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Operation {
    /// Adds a row.
    Insert,
    /// Changes a row.
    Update,
    /// Removes a row.
    Delete,
    /// Removes every row of a table.
    Truncate,
    /// CREATE, ALTER, RENAME or DROP.
    Ddl,
}

impl Operation {
    pub(crate) const ALL: [Self; 5] = [Self::Insert, Self::Update, Self::Delete, Self::Truncate, Self::Ddl];

    /// The name in lower case, such as `insert`.
    pub fn name(self) -> &'static str {
        ["insert", "update", "delete", "truncate", "ddl"][self as usize]
    }
}

/// What all changes of a transaction share.
#[derive(Debug, Clone, Default)]
pub struct Transaction {
    /// The number of the file in which it commits.
    pub file: u64,
    /// Where its last event ends.
    pub offset: u64,
    /// Made from the file's identity and the last event.
    pub stamp: u32,
    pub timestamp: u32,
    pub gtid: Option<Gtid>,
    pub xid: Option<u64>,
    /// It starts with a CREATE TABLE, which a server logs inside a transaction only for CREATE ... SELECT.
    pub creates_from_query: bool,
    pub thread_id: Option<u32>,
}

/// A statement's text as the log has it.
#[derive(Debug, Clone, Copy, Default)]
pub struct SqlText<'a> {
    /// Empty if the log lacks it, or if it might show a masked value.
    pub bytes: &'a [u8],
    /// An annotation gives neither the charset nor the session's database.
    pub charset: Option<Charset>,
    pub database: &'a str,
}

/// Where a change is in the log.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub commit: &'a Transaction,
    pub file: &'a str,
    /// Where its event starts.
    pub offset: u64,
    /// The size of its event with those that lead up to it, such as the statement's text and the table maps.
    pub bytes: u64,
    /// The event's place in the transaction, and the change's place in the event.
    pub event: u32,
    pub row: u32,
    /// The place of its statement's first event.
    pub statement: u32,
    pub timestamp: u32,
    pub server_id: u32,
    pub thread_id: Option<u32>,
    /// A row that was changed with `foreign_key_checks` off.
    pub skips_foreign_keys: bool,
    pub sql: SqlText<'a>,
}

impl Origin<'_> {
    pub fn id(&self) -> ChangeId {
        ChangeId::new(self.commit, self.event, self.row)
    }
}

pub struct DdlChange<'a> {
    /// Such as `CREATE TABLE`.
    pub kind: &'a str,
    pub effect: &'a Effect,
    /// Whether a column of the table, before or after, is masked. Its labels are values too.
    pub is_masked: &'a dyn Fn(&str) -> bool,
}

/// Why a change could not be handed on.
pub enum EmitError {
    /// The event is wrong; the decoder adds where it is.
    Damaged(Malformed),
    Other(Error),
}

impl From<Malformed> for EmitError {
    fn from(reason: Malformed) -> Self {
        Self::Damaged(reason)
    }
}

impl From<Error> for EmitError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub type EmitResult = Result<(), EmitError>;

/// Takes the changes that passed the policy, in order.
pub trait Emitter {
    /// What the emitter works out once per table map.
    type Prepared;

    fn prepare(&self, table: &Arc<TablePlan>) -> Self::Prepared;
    fn row(&mut self, origin: &Origin, change: &RowChange, prepared: &Self::Prepared) -> EmitResult;
    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult;
    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult;
    /// The end of a transaction, or of the part of one that this emitter is given.
    fn end_piece(&mut self) {}
}
