//! What the tables looked like at a point in the log.

mod alter;
mod apply;
pub mod dump;
pub mod layout;
mod lineage;
mod table;

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::binlog::charset::Charset;
use crate::sql::TableName;
pub use apply::{Context, Effect};
pub use lineage::Lineage;
pub use table::{ColumnDef, TableDef};

type SharedMap<K, V> = rpds::HashTrieMap<K, V, archery::ArcTK, rustc_hash::FxBuildHasher>;

/// A connection to the server, which owns temporary tables: its server id and its thread id.
pub type Connection = (u32, u32);

/// An immutable snapshot. Clones share their structure, so neither a snapshot nor a change copies the whole.
#[derive(Clone, Default)]
pub struct Schema {
    databases: SharedMap<String, Option<Charset>>,
    tables: SharedMap<TableName, Arc<TableDef>>,
    lineages: SharedMap<TableName, Lineage>,
    temporary: SharedMap<(Connection, TableName), ()>,
    /// The server has `lower_case_table_names`, so names are kept in lower case.
    fold_case: bool,
}

/// One step from a schema to the next. The state folder's journal is a list of these, so they are a stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Database {
        name: String,
        charset: Option<Charset>,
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
    /// The server restarted.
    DropTemporaries,
    /// Part of the log was skipped, so no definition known before still holds.
    Forget,
}

impl Schema {
    pub fn new(fold_case: bool) -> Self {
        Self { fold_case, ..Self::default() }
    }

    pub fn folds_case(&self) -> bool {
        self.fold_case
    }

    /// The name under which the server logs this table's rows.
    pub fn key<'a>(&self, name: &'a TableName) -> Cow<'a, TableName> {
        if self.fold_case {
            Cow::Owned(TableName::new(name.database.to_lowercase(), name.table.to_lowercase()))
        } else {
            Cow::Borrowed(name)
        }
    }

    pub fn database_key(&self, name: &str) -> String {
        if self.fold_case { name.to_lowercase() } else { name.to_owned() }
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

    pub fn has_database(&self, name: &str) -> bool {
        self.databases.contains_key(&self.database_key(name))
    }

    pub fn database_charset(&self, name: &str) -> Option<Charset> {
        self.databases.get(&self.database_key(name)).copied().flatten()
    }

    pub fn has_temporaries(&self) -> bool {
        !self.temporary.is_empty()
    }

    pub fn is_temporary(&self, owner: Connection, name: &TableName) -> bool {
        self.has_temporaries() && self.temporary.contains_key(&(owner, self.key(name).into_owned()))
    }

    pub fn record_count(&self) -> usize {
        self.databases.size() + self.tables.size() + self.lineages.size() + self.temporary.size()
    }

    /// The shortest list of records that builds this schema.
    pub fn records(&self) -> impl Iterator<Item = Record> + '_ {
        let databases = self.databases.iter().map(|(name, &charset)| Record::Database { name: name.clone(), charset });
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
        databases.chain(tables).chain(lineages).chain(temporary)
    }

    pub fn replay(&mut self, record: &Record) {
        match record {
            Record::Database { name, charset } => self.databases.insert_mut(self.database_key(name), *charset),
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
            Record::DropTemporaries => self.temporary = SharedMap::default(),
            Record::Forget => *self = Self { lineages: self.lineages.clone(), ..Self::new(self.fold_case) },
        }
    }
}

/// A schema that is being moved along the log, with the records that nobody has collected yet.
#[derive(Clone, Default)]
pub struct SchemaHistory {
    schema: Arc<Schema>,
    uncollected: Vec<Record>,
}

impl SchemaHistory {
    pub fn new(schema: Schema) -> Self {
        Self { schema: Arc::new(schema), uncollected: Vec::new() }
    }

    /// The pointer changes whenever the schema does, as long as the caller holds a clone.
    pub fn schema(&self) -> &Arc<Schema> {
        &self.schema
    }

    pub fn record(&mut self, record: Record) {
        Arc::make_mut(&mut self.schema).replay(&record);
        self.uncollected.push(record);
    }

    pub fn collect(&mut self) -> Vec<Record> {
        std::mem::take(&mut self.uncollected)
    }

    /// Takes a record from a less trusted source, where it fills a blank.
    pub fn complete_with(&mut self, record: Record) {
        match record {
            Record::Database { ref name, charset: Some(_) } if self.schema.database_charset(name).is_none() => {
                self.record(record);
            }
            Record::Table { ref name, ref definition }
                if self
                    .schema
                    .table(name)
                    .is_none_or(|known| known.lacks_charsets() && known.has_same_names(definition)) =>
            {
                self.record(record);
            }
            _ => {}
        }
    }
}
