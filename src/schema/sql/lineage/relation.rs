//! A table or a query's result, with the stored columns that each of its columns is computed from.

use serde::{Deserialize, Serialize};

use crate::schema::sql::{TableName, same_name};

/// No server allows more. The limit keeps nested `SELECT *, *` from doubling without end.
const MAX_COLUMNS: usize = 4096;

/// Knows the tables that a statement names.
pub trait Catalog {
    /// `None` if the table is unknown.
    fn columns(&self, table: &TableName) -> Option<Vec<Column>>;
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SourceColumn {
    pub table: TableName,
    pub column: String,
}

#[derive(Debug, Clone)]
pub struct Column {
    pub(super) name: String,
    pub(super) sources: Vec<SourceColumn>,
    is_invisible: bool,
}

impl Column {
    pub fn stored(table: &TableName, name: &str, is_invisible: bool) -> Self {
        let source = SourceColumn { table: table.clone(), column: name.to_owned() };
        Self { name: name.to_owned(), sources: vec![source], is_invisible }
    }

    pub(super) fn computed(name: String, sources: Vec<SourceColumn>) -> Self {
        let mut column = Self { name, sources: Vec::new(), is_invisible: false };
        column.add_sources(sources);
        column
    }

    fn add_sources(&mut self, sources: Vec<SourceColumn>) {
        self.sources.extend(sources);
        self.sources.sort();
        self.sources.dedup();
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Relation {
    /// What qualifies its columns: an alias, or the table's name.
    pub name: String,
    /// Set if it is a stored table.
    pub table: Option<TableName>,
    pub columns: Vec<Column>,
    /// Unknown tables whose columns it has too, under their own names.
    pub unknown_tables: Vec<TableName>,
}

impl Relation {
    pub fn of_table(table: TableName, catalog: &dyn Catalog) -> Self {
        let mut relation = Self { name: table.table.clone(), table: Some(table.clone()), ..Self::default() };
        match catalog.columns(&table) {
            Some(columns) => relation.columns = columns,
            None => relation.unknown_tables.push(table),
        }
        relation
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| same_name(&column.name, name))
    }

    /// What a reference to this column reads.
    pub fn sources_of(&self, name: &str) -> Vec<SourceColumn> {
        if let Some(column) = self.columns.iter().find(|column| same_name(&column.name, name)) {
            return column.sources.clone();
        }
        self.unknown_tables.iter().map(|table| SourceColumn { table: table.clone(), column: name.to_owned() }).collect()
    }

    /// Adds the column if it is new.
    pub fn add_to_column(&mut self, name: &str, sources: Vec<SourceColumn>) {
        match self.columns.iter_mut().find(|column| same_name(&column.name, name)) {
            Some(column) => column.add_sources(sources),
            None => self.columns.push(Column::computed(name.to_owned(), sources)),
        }
    }

    pub fn visible_names(&self) -> Vec<String> {
        self.columns.iter().filter(|column| !column.is_invisible).map(|column| column.name.clone()).collect()
    }

    /// Adds the columns that `*` gives of the other relation.
    pub fn append(&mut self, other: &Self) {
        self.columns.extend(other.columns.iter().filter(|column| !column.is_invisible).cloned());
        self.columns.truncate(MAX_COLUMNS);
        self.add_unknown_tables(other);
    }

    /// Takes in a further branch of a UNION, or a further row of VALUES.
    pub fn unite(&mut self, other: Self) {
        self.add_unknown_tables(&other);
        for (index, column) in other.columns.into_iter().enumerate() {
            match self.columns.get_mut(index) {
                Some(existing) => existing.add_sources(column.sources),
                None => self.columns.push(column),
            }
        }
    }

    /// What `*` gives of a join with USING: the shared columns once, and then the rest of each side.
    pub fn joined(mut self, mut other: Self, shared: &[String]) -> Self {
        let is_shared = |column: &Column| shared.iter().any(|name| same_name(name, &column.name));
        let mut joined = Self::default();
        for mut column in self.columns.iter().filter(|column| is_shared(column)).cloned() {
            column.add_sources(other.sources_of(&column.name));
            joined.columns.push(column);
        }
        self.columns.retain(|column| !is_shared(column));
        other.columns.retain(|column| !is_shared(column));
        joined.append(&self);
        joined.append(&other);
        joined
    }

    pub fn rename_columns(&mut self, names: Vec<String>) {
        for (column, name) in self.columns.iter_mut().zip(names) {
            column.name = name;
        }
    }

    fn add_unknown_tables(&mut self, other: &Self) {
        self.unknown_tables.extend(other.unknown_tables.iter().cloned());
        self.unknown_tables.sort();
        self.unknown_tables.dedup();
    }
}

impl SourceColumn {
    const RESULT: &str = "()";

    /// What a stored function returns, as the one column of a table that is named after it.
    pub fn result_of(function: &TableName) -> Self {
        let table = TableName::new(&function.database, function.table.to_lowercase() + Self::RESULT);
        Self { table, column: Self::RESULT.into() }
    }

    pub fn is_result(&self) -> bool {
        self.column == Self::RESULT
    }
}
