//! The schema at one point in the log, and the steps from one to the next.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Lineage, TableDef};
use crate::binlog::charset::Charset;
use crate::sql::TableName;
use crate::sql::ddl::DefaultCharset;

type SharedMap<K, V> = rpds::HashTrieMap<K, V, archery::ArcTK, rustc_hash::FxBuildHasher>;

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

/// What is known of the server's `lower_case_table_names`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NameCase {
    #[default]
    Unknown,
    Sensitive,
    /// Names are kept in lower case.
    Folded,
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

/// An immutable snapshot. Clones share their structure, so neither a snapshot nor a change copies the whole.
#[derive(Clone, Default)]
pub struct Schema {
    databases: SharedMap<String, DatabaseDef>,
    tables: SharedMap<TableName, Arc<TableDef>>,
    lineages: SharedMap<TableName, Lineage>,
    temporary: SharedMap<(Connection, TableName), ()>,
    /// The tables whose every row has been published: they were loaded, or followed from their creation.
    complete: SharedMap<TableName, ()>,
    name_case: NameCase,
}

/// One step from a schema to the next. The state folder's journal is a list of these, so they are a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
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
        lineage: Lineage,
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
    /// The server restarted.
    DropTemporaries,
    /// Part of the log was skipped, so no definition known before still holds.
    Forget,
}

impl Schema {
    pub fn new(name_case: NameCase) -> Self {
        Self { name_case, ..Self::default() }
    }

    pub fn name_case(&self) -> NameCase {
        self.name_case
    }

    pub fn folds_case(&self) -> bool {
        self.name_case == NameCase::Folded
    }

    pub fn tables(&self) -> impl Iterator<Item = (&TableName, &Arc<TableDef>)> {
        self.tables.iter()
    }

    /// The name under which the server logs this table's rows.
    pub fn key<'a>(&self, name: &'a TableName) -> Cow<'a, TableName> {
        if self.folds_case() {
            Cow::Owned(TableName::new(name.database.to_lowercase(), name.table.to_lowercase()))
        } else {
            Cow::Borrowed(name)
        }
    }

    pub fn database_key(&self, name: &str) -> String {
        if self.folds_case() { name.to_lowercase() } else { name.to_owned() }
    }

    pub fn table(&self, name: &TableName) -> Option<&Arc<TableDef>> {
        self.tables.get(&*self.key(name))
    }

    pub fn lineage(&self, name: &TableName) -> Option<&Lineage> {
        self.lineages.get(&*self.key(name))
    }

    /// The former names of every column that now has this name, in any table.
    pub fn former_column_names<'a>(&'a self, column: &'a str) -> impl Iterator<Item = &'a str> {
        self.lineages.values().flat_map(move |lineage| lineage.former_names(column))
    }

    pub fn database(&self, name: &str) -> Option<DatabaseDef> {
        self.databases.get(&self.database_key(name)).copied()
    }

    pub fn database_charset(&self, name: &str) -> DefaultCharset {
        let known = self.database(name).unwrap_or_default();
        DefaultCharset { charset: known.charset, is_assumed: known.assumed_charset }
    }

    /// Whether every row of the table has been published.
    pub fn is_complete(&self, name: &TableName) -> bool {
        self.complete.contains_key(&*self.key(name))
    }

    pub fn complete_tables(&self) -> impl Iterator<Item = &TableName> {
        self.complete.keys()
    }

    pub fn has_temporaries(&self) -> bool {
        !self.temporary.is_empty()
    }

    pub fn is_temporary(&self, owner: Connection, name: &TableName) -> bool {
        self.has_temporaries() && self.temporary.contains_key(&(owner, self.key(name).into_owned()))
    }

    pub fn record_count(&self) -> usize {
        self.databases.size() + self.tables.size() + self.lineages.size() + self.temporary.size() + self.complete.size()
    }

    /// The shortest list of records that builds this schema.
    pub fn records(&self) -> impl Iterator<Item = Record> + '_ {
        let databases =
            self.databases.iter().map(|(name, &definition)| Record::Database { name: name.clone(), definition });
        let tables =
            self.tables.iter().map(|(name, table)| Record::Table { name: name.clone(), definition: table.clone() });
        let temporary = self.temporary.keys().map(|(owner, name)| Record::Temporary {
            owner: *owner,
            name: name.clone(),
            exists: true,
        });
        let lineages = self
            .lineages
            .iter()
            .map(|(name, lineage)| Record::Lineage { name: name.clone(), lineage: lineage.clone() });
        let complete = self.complete.keys().map(|name| Record::Complete { name: name.clone(), is_complete: true });
        databases.chain(tables).chain(lineages).chain(temporary).chain(complete)
    }

    pub fn replay(&mut self, record: &Record) {
        match record {
            Record::Database { name, definition } => self.databases.insert_mut(self.database_key(name), *definition),
            Record::DropDatabase(name) => {
                let name = self.database_key(name);
                let dropped: Vec<_> = self.tables.keys().filter(|table| table.database == name).cloned().collect();
                for table in dropped {
                    self.tables.remove_mut(&table);
                }
                self.databases.remove_mut(&name);
            }
            Record::Table { name, definition } => {
                self.tables.insert_mut(self.key(name).into_owned(), definition.clone())
            }
            Record::DropTable(name) => _ = self.tables.remove_mut(&*self.key(name)),
            Record::Lineage { name, lineage } => {
                let key = self.key(name).into_owned();
                if lineage.is_empty() {
                    self.lineages.remove_mut(&key);
                } else {
                    self.lineages.insert_mut(key, lineage.clone())
                }
            }
            Record::Temporary { owner, name, exists } => {
                let key = (*owner, self.key(name).into_owned());
                if *exists {
                    self.temporary.insert_mut(key, ())
                } else {
                    self.temporary.remove_mut(&key);
                }
            }
            Record::Complete { name, is_complete: true } => self.complete.insert_mut(self.key(name).into_owned(), ()),
            Record::Complete { name, is_complete: false } => _ = self.complete.remove_mut(&*self.key(name)),
            Record::DropTemporaries => self.temporary = SharedMap::default(),
            Record::Forget => {
                self.databases = SharedMap::default();
                self.tables = SharedMap::default();
                self.temporary = SharedMap::default();
            }
        }
    }
}
