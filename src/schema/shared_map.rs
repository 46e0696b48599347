//! Maps whose clones share their structure.

use super::sql::TableName;

pub type SharedMap<K, V> = rpds::HashTrieMap<K, V, archery::ArcTK, rustc_hash::FxBuildHasher>;

/// A value for each table, grouped by database so that dropping one costs only its own tables.
#[derive(Clone)]
pub struct ByTable<V> {
    databases: SharedMap<String, SharedMap<TableName, V>>,
    count: usize,
}

impl<V> Default for ByTable<V> {
    fn default() -> Self {
        Self { databases: SharedMap::default(), count: 0 }
    }
}

impl<V> ByTable<V> {
    pub fn count(&self) -> usize {
        self.count
    }

    pub fn get(&self, name: &TableName) -> Option<&V> {
        self.databases.get(&name.database)?.get(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&TableName, &V)> {
        self.databases.values().flatten()
    }

    pub fn names_in(&self, database: &str) -> impl Iterator<Item = &TableName> + use<'_, V> {
        self.databases.get(database).into_iter().flat_map(SharedMap::keys)
    }

    pub fn insert(&mut self, name: TableName, value: V) {
        self.change(name.database.clone(), |tables| tables.insert_mut(name, value));
    }

    pub fn remove(&mut self, name: &TableName) {
        self.change(name.database.clone(), |tables| _ = tables.remove_mut(name));
    }

    pub fn remove_database(&mut self, database: &str) {
        self.change(database.to_owned(), |tables| *tables = SharedMap::default());
    }

    fn change(&mut self, database: String, change: impl FnOnce(&mut SharedMap<TableName, V>)) {
        let mut tables = self.databases.get(&database).cloned().unwrap_or_default();
        self.count -= tables.size();
        change(&mut tables);
        self.count += tables.size();
        if tables.is_empty() {
            self.databases.remove_mut(&database);
        } else {
            self.databases.insert_mut(database, tables);
        }
    }
}
