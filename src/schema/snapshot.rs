//! The schema at one point in the log.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::record::{Connection, DatabaseDef, Record};
use super::shared_map::{ByTable, SharedMap};
use super::sql::ddl::{Cascade, DefaultCharset, ReferentialAction};
use super::sql::lineage::SourceColumn;
use super::sql::{TableName, name_key};
use super::{ColumnCopy, CopyMaker, Lineage, TableDef};

/// What is known of the server's `lower_case_table_names`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum NameCase {
    #[default]
    Unknown,
    Sensitive,
    /// Names are kept in lower case.
    Folded,
}

/// An immutable snapshot. Clones share their structure, so neither a snapshot nor a change copies the whole.
#[derive(Clone, Default)]
pub struct Schema {
    databases: SharedMap<String, DatabaseDef>,
    tables: ByTable<Arc<TableDef>>,
    /// For each parent, the tables whose foreign keys cascade from it.
    children: SharedMap<TableName, SharedMap<TableName, ()>>,
    lineages: SharedMap<TableName, Lineage>,
    /// How many of those each database has.
    lineage_counts: SharedMap<String, usize>,
    /// For each present name of a column, its former names in all lineages, and how many lineages have each.
    former_columns: SharedMap<String, BTreeMap<String, usize>>,
    standing_copies: SharedMap<CopyMaker, Arc<[ColumnCopy]>>,
    temporary: SharedMap<(Connection, TableName), ()>,
    /// The tables whose every row has been published: they were loaded, or followed from their creation.
    complete: ByTable<()>,
    name_case: NameCase,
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
        self.tables.get(&self.key(name))
    }

    /// The foreign keys that cascade from this table, each with its own table, in the order of those names.
    pub fn children_of(&self, parent: &TableName) -> impl Iterator<Item = (&TableName, &Cascade)> + use<'_> {
        let parent = self.key(parent);
        let mut keys = Vec::new();
        for child in self.children.get(&*parent).into_iter().flat_map(SharedMap::keys) {
            let cascades = self.tables.get(child).into_iter().flat_map(|table| &table.cascades);
            keys.extend(cascades.filter(|key| self.key(&key.parent) == parent).map(|key| (child, key)));
        }
        keys.sort_by_key(|&(child, _)| child);
        keys.into_iter()
    }

    /// The values that foreign keys copy when their parents' change.
    pub fn cascaded_copies(&self) -> impl Iterator<Item = ColumnCopy> {
        let keys = self.children.keys().flat_map(|parent| self.children_of(parent));
        keys.filter(|(_, key)| key.on_update == Some(ReferentialAction::Cascade)).flat_map(|(child, key)| {
            key.parent_columns.iter().zip(&key.columns).map(|(from, to)| ColumnCopy {
                from: SourceColumn { table: key.parent.clone(), column: from.clone() },
                to: SourceColumn { table: child.clone(), column: to.clone() },
            })
        })
    }

    pub fn lineage(&self, name: &TableName) -> Option<&Lineage> {
        self.lineages.get(&*self.key(name))
    }

    pub fn lineages(&self) -> impl Iterator<Item = &Lineage> {
        self.lineages.values()
    }

    /// Whether the last that the log showed of this name is a RENAME TABLE that may have been a temporary table's.
    pub fn was_renamed_away(&self, name: &TableName) -> bool {
        self.lineage(name).is_some_and(|lineage| lineage.is_left_behind) && self.table(name).is_none()
    }

    /// Views are on record only if the log was read with masks.
    pub fn is_view(&self, name: &TableName) -> bool {
        self.table(name).is_none() && self.standing_copies.contains_key(&CopyMaker::View(name.clone()))
    }

    /// The databases that have tables with a lineage.
    pub fn databases_with_lineage(&self) -> impl Iterator<Item = &str> {
        self.lineage_counts.keys().map(String::as_str)
    }

    pub fn standing_copies(&self) -> impl Iterator<Item = &ColumnCopy> {
        self.standing_copies.values().flat_map(|copies| copies.iter())
    }

    pub fn standing_copies_of(&self, maker: &CopyMaker) -> &[ColumnCopy] {
        self.standing_copies.get(maker).map_or(&[], |copies| copies)
    }

    /// The former names of every column that now has this name, in any table.
    pub fn former_column_names(&self, column: &str) -> impl Iterator<Item = &str> + use<'_> {
        let formers = if self.former_columns.is_empty() { None } else { self.former_columns.get(&name_key(column)) };
        formers.into_iter().flat_map(BTreeMap::keys).map(String::as_str)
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
        self.complete.get(&self.key(name)).is_some()
    }

    pub fn complete_tables(&self) -> impl Iterator<Item = &TableName> {
        self.complete.iter().map(|(name, ())| name)
    }

    pub fn complete_tables_of(&self, database: &str) -> impl Iterator<Item = &TableName> {
        self.complete.names_in(&self.database_key(database))
    }

    pub fn has_temporaries(&self) -> bool {
        !self.temporary.is_empty()
    }

    pub fn is_temporary(&self, owner: Connection, name: &TableName) -> bool {
        self.has_temporaries() && self.temporary.contains_key(&(owner, self.key(name).into_owned()))
    }

    pub fn table_count(&self) -> usize {
        self.tables.count()
    }

    pub fn record_count(&self) -> usize {
        self.databases.size()
            + self.tables.count()
            + self.lineages.size()
            + self.standing_copies.size()
            + self.temporary.size()
            + self.complete.count()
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
        let complete = self.complete_tables().map(|name| Record::Complete { name: name.clone(), is_complete: true });
        let standing = self.standing_copies.iter();
        let standing =
            standing.map(|(maker, copies)| Record::StandingCopies { maker: maker.clone(), copies: copies.clone() });
        databases.chain(tables).chain(lineages).chain(standing).chain(temporary).chain(complete)
    }

    pub fn replay(&mut self, record: &Record) {
        match record {
            Record::Database { name, definition } => self.databases.insert_mut(self.database_key(name), *definition),
            Record::DropDatabase(name) => {
                let name = self.database_key(name);
                for table in self.tables.names_in(&name).cloned().collect::<Vec<_>>() {
                    self.unlink_parents(&table);
                }
                self.tables.remove_database(&name);
                self.databases.remove_mut(&name);
            }
            Record::Table { name, definition } => {
                let name = self.key(name).into_owned();
                self.unlink_parents(&name);
                self.change_children(definition, |children| children.insert_mut(name.clone(), ()));
                self.tables.insert(name, definition.clone());
            }
            Record::DropTable(name) => {
                let name = self.key(name);
                self.unlink_parents(&name);
                self.tables.remove(&name);
            }
            Record::Lineage { name, lineage } => self.set_lineage(self.key(name).into_owned(), lineage),
            Record::Temporary { owner, name, exists } => {
                let key = (*owner, self.key(name).into_owned());
                if *exists {
                    self.temporary.insert_mut(key, ())
                } else {
                    self.temporary.remove_mut(&key);
                }
            }
            Record::Complete { name, is_complete: true } => self.complete.insert(self.key(name).into_owned(), ()),
            Record::Complete { name, is_complete: false } => self.complete.remove(&self.key(name)),
            Record::StandingCopies { maker, copies } if copies.is_empty() => _ = self.standing_copies.remove_mut(maker),
            Record::StandingCopies { maker, copies } => self.standing_copies.insert_mut(maker.clone(), copies.clone()),
            Record::DropTemporaries => self.temporary = SharedMap::default(),
            Record::Forget => {
                self.databases = SharedMap::default();
                self.tables = ByTable::default();
                self.children = SharedMap::default();
                self.temporary = SharedMap::default();
            }
        }
    }

    fn unlink_parents(&mut self, child: &TableName) {
        if let Some(definition) = self.tables.get(child).cloned() {
            self.change_children(&definition, |children| _ = children.remove_mut(child));
        }
    }

    /// Changes the children of each of this table's parents.
    fn change_children(&mut self, child: &TableDef, change: impl Fn(&mut SharedMap<TableName, ()>)) {
        for cascade in &child.cascades {
            let parent = self.key(&cascade.parent).into_owned();
            let mut children = self.children.get(&parent).cloned().unwrap_or_default();
            change(&mut children);
            if children.is_empty() {
                self.children.remove_mut(&parent);
            } else {
                self.children.insert_mut(parent, children);
            }
        }
    }

    fn set_lineage(&mut self, key: TableName, lineage: &Lineage) {
        let before = self.lineages.get(&key).cloned().unwrap_or_default();
        self.count_former_columns(&before, -1);
        self.count_former_columns(lineage, 1);
        let others = self.lineage_counts.get(&key.database).map_or(0, |count| count - usize::from(!before.is_empty()));
        match others + usize::from(!lineage.is_empty()) {
            0 => _ = self.lineage_counts.remove_mut(&key.database),
            count => self.lineage_counts.insert_mut(key.database.clone(), count),
        }
        if lineage.is_empty() {
            self.lineages.remove_mut(&key);
        } else {
            self.lineages.insert_mut(key, lineage.clone());
        }
    }

    fn count_former_columns(&mut self, lineage: &Lineage, change: isize) {
        for (present, former) in &lineage.columns {
            let key = name_key(present);
            let mut counts = self.former_columns.get(&key).cloned().unwrap_or_default();
            let count = counts.entry(former.clone()).or_default();
            *count = count.saturating_add_signed(change);
            counts.retain(|_, count| *count > 0);
            if counts.is_empty() {
                self.former_columns.remove_mut(&key);
            } else {
                self.former_columns.insert_mut(key, counts);
            }
        }
    }
}
