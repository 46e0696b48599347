//! The steps from one schema to the next.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::sql::TableName;
use super::sql::ddl::DefaultCharset;
use super::{ColumnCopy, CopyMaker, Lineage, TableDef};
use crate::binlog::charset::Charset;

/// A connection to the server, which owns temporary tables. It is stored as a pair.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "[u32; 2]", into = "[u32; 2]")]
pub struct Connection {
    pub server_id: u32,
    pub thread_id: u32,
}

impl From<[u32; 2]> for Connection {
    fn from([server_id, thread_id]: [u32; 2]) -> Self {
        Self { server_id, thread_id }
    }
}

impl From<Connection> for [u32; 2] {
    fn from(connection: Connection) -> Self {
        [connection.server_id, connection.thread_id]
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DatabaseDef {
    pub charset: Option<Charset>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assumed_charset: bool,
    /// It has been followed from its creation, so a table that the schema lacks does not exist.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_all_tables: bool,
}

impl DatabaseDef {
    pub fn with_charset(charset: DefaultCharset) -> Self {
        Self { charset: charset.charset, assumed_charset: charset.is_assumed, has_all_tables: false }
    }
}

/// One step from a schema to the next. The state folder's journal is a list of these, so they are a stored format.
/// `L` is the form of a lineage, which the journal shortens.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record<L = Lineage> {
    Database {
        name: String,
        #[serde(flatten)]
        definition: DatabaseDef,
    },
    DropDatabase(String),
    Table {
        name: TableName,
        definition: Arc<TableDef>,
    },
    DropTable(TableName),
    Lineage {
        name: TableName,
        lineage: L,
    },
    Temporary {
        owner: Connection,
        name: TableName,
        exists: bool,
    },
    Complete {
        name: TableName,
        is_complete: bool,
    },
    /// With no copies, the maker is gone.
    StandingCopies {
        maker: CopyMaker,
        copies: Arc<[ColumnCopy]>,
    },
    /// The server restarted.
    DropTemporaries,
    /// Part of the log was skipped, so no definition known before still holds.
    Forget,
}

impl<L> Record<L> {
    /// The same record with its lineage, if it has one, in another form.
    pub fn map_lineage<M, E>(self, convert: impl FnOnce(L) -> Result<M, E>) -> Result<Record<M>, E> {
        Ok(match self {
            Self::Lineage { name, lineage } => Record::Lineage { name, lineage: convert(lineage)? },
            Self::Database { name, definition } => Record::Database { name, definition },
            Self::DropDatabase(name) => Record::DropDatabase(name),
            Self::Table { name, definition } => Record::Table { name, definition },
            Self::DropTable(name) => Record::DropTable(name),
            Self::Temporary { owner, name, exists } => Record::Temporary { owner, name, exists },
            Self::Complete { name, is_complete } => Record::Complete { name, is_complete },
            Self::StandingCopies { maker, copies } => Record::StandingCopies { maker, copies },
            Self::DropTemporaries => Record::DropTemporaries,
            Self::Forget => Record::Forget,
        })
    }
}
