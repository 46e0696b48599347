//! What is worked out once for a table: its layout, masks and filters.

use std::sync::Arc;

use super::filter::RowFilter;
use super::mask::Mask;
use super::{Policy, Warnings};
use crate::schema::Schema;
use crate::schema::layout::RowLayout;
use crate::sql::{TableName, same_name};

/// The names of the columns by which a consumer finds a row. It is empty if the published values cannot tell rows
/// apart: the table has no primary key, or a part of it is dropped or blanked.
#[derive(Debug, PartialEq, Eq)]
pub struct KeyColumns(pub Vec<String>);

impl KeyColumns {
    /// `None` if the table's definition is not known.
    fn of(layout: &RowLayout, masks: &[Option<Mask>]) -> Option<Self> {
        if !layout.has_names() {
            return None;
        }
        let is_hidden = |&index: &usize| matches!(masks[index], Some(Mask::Drop | Mask::Blank));
        if layout.primary_key.iter().any(is_hidden) {
            return Some(Self(Vec::new()));
        }
        Some(Self(layout.primary_key.iter().map(|&index| layout.columns[index].name.clone()).collect()))
    }

    /// As a JSON array.
    pub fn to_json(&self) -> String {
        serde_json::Value::from(self.0.as_slice()).to_string()
    }
}

/// Everything about a table that does not depend on the row.
pub struct TablePlan {
    pub name: Arc<TableName>,
    pub layout: RowLayout,
    /// The columns that are published, in table order.
    pub published: Vec<usize>,
    /// `None` if they are not known.
    pub key_columns: Option<Arc<KeyColumns>>,
    /// One for each column of the layout.
    pub masks: Vec<Option<Mask>>,
    /// `None` if the table is filtered out.
    pub(super) filter: Option<RowFilter>,
    /// For each column rule of the filter, its column's position.
    pub(super) filter_columns: Vec<Option<usize>>,
    pub(super) watched: Option<Vec<usize>>,
}

impl TablePlan {
    pub fn new(name: TableName, layout: RowLayout, policy: &Policy, schema: &Schema, warnings: &Warnings) -> Self {
        let names = || layout.columns.iter().map(|column| column.name.as_str());
        let masks: Vec<_> = names().map(|column| policy.masks.of(&name, column, schema)).collect();
        let filter = policy.filter_for(&name, schema, warnings).filter(|_| !layout.sequence);
        let position = |wanted: &str| names().position(|column| same_name(column, wanted));
        let watches = policy.filter.watches(&name, schema.folds_case()).filter(|_| layout.has_names());
        Self {
            published: (0..masks.len()).filter(|&index| !matches!(masks[index], Some(Mask::Drop))).collect(),
            key_columns: KeyColumns::of(&layout, &masks).map(Arc::new),
            filter_columns: filter.iter().flat_map(RowFilter::columns).map(position).collect(),
            watched: watches
                .map(|watches| (0..masks.len()).filter(|&index| watches(&layout.columns[index].name)).collect()),
            name: Arc::new(name.clone()),
            masks,
            filter,
            layout,
        }
    }

    pub fn is_published(&self) -> bool {
        self.filter.is_some()
    }

    /// `None` if the table is filtered out.
    pub fn row_filter(&self) -> Option<&RowFilter> {
        self.filter.as_ref()
    }

    /// The columns of the primary key, but for those that are dropped.
    pub fn published_key(&self) -> impl Iterator<Item = usize> {
        self.layout.primary_key.iter().copied().filter(|column| self.published.contains(column))
    }

    pub fn is_filtered_by(&self, column: usize) -> bool {
        self.filter_columns.contains(&Some(column))
    }

    pub fn has_masks(&self) -> bool {
        self.masks.iter().any(Option::is_some)
    }
}
