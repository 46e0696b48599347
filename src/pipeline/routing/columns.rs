//! A change's columns by name, whether it came from a row or from a statement.

use crate::binlog::Decoded;
use crate::binlog::value::{Scratch, Value};
use crate::change::{RowChange, StatementChange};
use crate::schema::sql::{TableName, same_name};

pub enum Columns<'a> {
    Row(&'a RowChange<'a>, &'a mut Scratch),
    Statement(&'a StatementChange<'a>),
}

impl Columns<'_> {
    pub fn table(&self) -> &TableName {
        match self {
            Self::Row(change, _) => &change.table.name,
            Self::Statement(change) => change.name,
        }
    }

    /// The primary key's columns, in lower case. A statement has none unless it gives them all.
    pub fn key_names(&self) -> Vec<String> {
        match self {
            Self::Row(change, _) => {
                let table = change.table;
                table.published_key().map(|index| table.layout.columns[index].name.to_lowercase()).collect()
            }
            Self::Statement(change) => {
                let Some(table) = change.definition else { return Vec::new() };
                let names: Vec<_> = table.primary_key().into_iter().map(|index| &table.columns[index].name).collect();
                if names.iter().any(|name| change.latest(name).is_none()) {
                    return Vec::new();
                }
                names.iter().map(|name| name.to_lowercase()).collect()
            }
        }
    }

    /// The column's newest published value, or NULL if there is none.
    pub fn value(&mut self, name: &str) -> Decoded<Value<'_>> {
        match self {
            Self::Row(change, scratch) => {
                let table = change.table;
                let found = table.published.iter().find(|&&index| same_name(&table.layout.columns[index].name, name));
                let Some(&index) = found else { return Ok(Value::Null) };
                change.latest(index).map_or(Ok(Value::Null), |image| image.value(index, scratch))
            }
            Self::Statement(change) => Ok(change.latest(name).map_or(Value::Null, |literal| literal.value())),
        }
    }
}
