//! What is worked out once for a table: its layout, masks and filters.

use std::sync::Arc;

use super::Policy;
use super::addressing::AddressedColumns;
use super::mask::Mask;
use super::row_filter::RowFilter;
use super::tested_columns::{ColumnNames, TestedColumns};
use crate::base::error::{Error, Result};
use crate::schema::layout::RowLayout;
use crate::schema::sql::TableName;
use crate::schema::{Printer, Record, Schema, TableDef};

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
    pub addressed: AddressedColumns,
    /// `None` if the table is filtered out.
    pub(super) filter: Option<RowFilter>,
    pub(super) tested: TestedColumns,
    /// Why no row of it may go out: a mask or a filter cannot be applied.
    obstacle: Option<Error>,
}

impl TablePlan {
    /// For rows that a SELECT or a dump gives. Fails if the rules do not fit the table.
    pub fn of_printed(
        name: &TableName,
        definition: &Arc<TableDef>,
        printer: Printer,
        policy: &Policy,
        schema: &Schema,
    ) -> Result<Self> {
        // A route follows its column through renames, which only the log shows.
        let mut definition = definition.clone();
        for known in
            schema.table(name).iter().flat_map(|table| &table.columns).filter(|known| !known.former_names.is_empty())
        {
            if let Some(position) = definition.position(&known.name) {
                Arc::make_mut(&mut definition).columns[position].former_names.clone_from(&known.former_names);
            }
        }
        let definition = &definition;
        let mut schema = schema.clone();
        // Masks follow generated columns by the definition, which the schema may lack.
        schema.replay(&Record::Table { name: name.clone(), definition: definition.clone() });
        let plan = Self::new(name.clone(), RowLayout::of_printed(definition, printer), policy, &schema);
        plan.require_rules_to_fit()?;
        Ok(plan)
    }

    /// The plan that rows would have of a table whose changes are logged as text. `None` without a definition.
    pub fn of_statements(name: &TableName, policy: &Policy, schema: &Schema) -> Option<Self> {
        Some(Self::new(name.clone(), RowLayout::of_printed(schema.table(name)?, Printer::Select), policy, schema))
    }

    pub fn new(name: TableName, layout: RowLayout, policy: &Policy, schema: &Schema) -> Self {
        let names = || layout.columns.iter().map(|column| column.name.as_str());
        let masks: Vec<_> = names().map(|column| policy.masks.of(&name, column, schema)).collect();
        let fit_rules = || {
            let Some(filter) = policy.filter_for(&name, schema)?.filter(|_| !layout.sequence) else {
                return Ok((None, TestedColumns::default()));
            };
            if layout.has_names() {
                policy.masks.check_spelling(&name, names(), schema)?;
            }
            let tested = TestedColumns::find(&name, &ColumnNames::of_layout(&layout), &filter, &policy.filter, schema)?;
            Ok((Some(filter), tested))
        };
        let ((filter, tested), obstacle) = match fit_rules() {
            Ok(fitted) => (fitted, None),
            Err(error) => ((Some(RowFilter::default()), TestedColumns::default()), Some(error)),
        };
        let published: Vec<_> = (0..masks.len()).filter(|&index| !matches!(masks[index], Some(Mask::Drop))).collect();
        Self {
            addressed: AddressedColumns::find(&policy.addressing, &layout, &published),
            published,
            key_columns: KeyColumns::of(&layout, &masks).map(Arc::new),
            name: Arc::new(name),
            masks,
            filter,
            tested,
            obstacle,
            layout,
        }
    }

    /// Must succeed before any of its rows goes out.
    pub fn require_rules_to_fit(&self) -> Result<()> {
        self.obstacle.clone().map_or(Ok(()), Err)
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

    /// The column that a rule of the row filter tests.
    pub fn filtered_column(&self, rule: usize) -> Option<usize> {
        self.tested.filtered[rule]
    }

    pub fn has_masks(&self) -> bool {
        self.masks.iter().any(Option::is_some)
    }
}
