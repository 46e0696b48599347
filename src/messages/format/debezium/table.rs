//! What all messages of a table share.

use std::sync::OnceLock;

use super::column::Column;
use super::schema::{self, Schema};
use super::settings::Settings;
use super::source::TableSource;
use crate::binlog::format::Flavour;
use crate::change::TablePlan;
use crate::change::mask::Mask;
use crate::schema::sql::TableName;

pub struct Table {
    pub columns: Vec<Column>,
    /// Indexes into `columns`, in the key's order. Empty if the published values cannot tell rows apart.
    pub key: Vec<usize>,
    pub source: TableSource,
    /// Each is all that stands before a payload, and is made when it is first wanted.
    key_opening: OnceLock<Vec<u8>>,
    value_opening: OnceLock<Vec<u8>>,
}

impl Table {
    pub fn new(table: &TablePlan, settings: &Settings) -> Self {
        let published_at = |column: &usize| {
            let is_shown = !matches!(table.masks[*column], Some(Mask::Blank));
            table.published.iter().position(|published| published == column).filter(|_| is_shown)
        };
        Self {
            columns: table.published.iter().map(|&index| Column::new(table, index, settings)).collect(),
            key: key_columns(table).iter().map(published_at).collect::<Option<_>>().unwrap_or_default(),
            source: TableSource::new(&table.name),
            key_opening: OnceLock::new(),
            value_opening: OnceLock::new(),
        }
    }

    pub fn key_columns(&self) -> impl Iterator<Item = &Column> {
        self.key.iter().map(|&index| &self.columns[index])
    }

    pub fn key_opening(&self, plan: &TablePlan, prefix: &str) -> &[u8] {
        self.key_opening.get_or_init(|| {
            Schema::structure(fields(self.key_columns(), plan))
                .named(&format!("{}.Key", qualified_name(&plan.name, prefix)))
                .opening()
        })
    }

    pub fn value_opening(&self, plan: &TablePlan, prefix: &str, flavour: Flavour) -> &[u8] {
        let envelope =
            || schema::envelope(&qualified_name(&plan.name, prefix), fields(self.columns.iter(), plan), flavour);
        self.value_opening.get_or_init(|| envelope().opening())
    }
}

fn key_columns(table: &TablePlan) -> Vec<usize> {
    let layout = &table.layout;
    match &layout.definition {
        Some(definition) if layout.primary_key.is_empty() => {
            definition.identifying_key(|column| layout.columns[column].is_nullable)
        }
        _ => layout.primary_key.clone(),
    }
}

/// The table's topic, which the names of its schemas start with too.
pub fn qualified_name(name: &TableName, prefix: &str) -> String {
    format!("{prefix}.{}.{}", name.database, name.table)
}

fn fields<'a>(columns: impl Iterator<Item = &'a Column>, plan: &TablePlan) -> Vec<Schema> {
    let field = |column: &Column| {
        Schema::of(&column.field).optional_if(column.is_optional).field(&plan.layout.columns[column.json.index].name)
    };
    columns.map(field).collect()
}
