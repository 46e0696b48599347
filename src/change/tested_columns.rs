//! Finds in a table the columns that filters test. A rule follows its column through renames.

use super::filter::Filter;
use super::masks::MEND_COLUMN_RULE;
use super::pattern::{ColumnPattern, Presence};
use super::row_filter::RowFilter;
use crate::base::error::{Error, Result};
use crate::schema::layout::RowLayout;
use crate::schema::sql::TableName;
use crate::schema::{Schema, TableDef};

#[derive(Clone, Default)]
pub struct TestedColumns {
    /// For each column rule of the row filter, its column. `None` where the table rightly lacks it.
    pub filtered: Vec<Option<usize>>,
    /// An update passes only if it changes one of these. `None` if all pass.
    pub watched: Option<Vec<usize>>,
}

/// A table's columns by their present and former names.
pub(super) struct ColumnNames<'a> {
    present: Vec<&'a str>,
    definition: Option<&'a TableDef>,
    is_numbered: bool,
}

impl<'a> ColumnNames<'a> {
    pub fn of_layout(layout: &'a RowLayout) -> Self {
        let present = layout.columns.iter().map(|column| column.name.as_str()).collect();
        Self { present, definition: layout.definition.as_deref(), is_numbered: !layout.has_names() }
    }

    pub fn of_definition(definition: &'a TableDef) -> Self {
        let present = definition.columns.iter().map(|column| column.name.as_str()).collect();
        Self { present, definition: Some(definition), is_numbered: false }
    }

    /// The columns that have the rule's name, or else those that had it. It fails if the table has lost a column that
    /// the rule needs.
    fn named_by(&self, rule: &ColumnPattern, table: &TableName, schema: &Schema) -> Result<Vec<usize>> {
        let all = 0..self.present.len();
        let mut found: Vec<_> = all.clone().filter(|&index| rule.names_column(self.present[index])).collect();
        if let (true, Some(definition)) = (found.is_empty(), self.definition) {
            let had_name =
                |&index: &usize| definition.columns[index].former_names.iter().any(|name| rule.names_column(name));
            found.extend(all.filter(had_name));
        }
        // With no definition a rename shows only in the lineage, which does not tell it from a copy.
        let may_be_renamed = || {
            let mut pairs = schema.lineage(table).into_iter().flat_map(|lineage| &lineage.columns);
            self.definition.is_none() && pairs.any(|(_, former)| rule.names_column(former))
        };
        if found.is_empty() && !self.is_numbered && (rule.needs_column() || may_be_renamed()) {
            let problem =
                format!("{table} has no column that the filter's rule {} names, so it cannot be tested", rule.text);
            return Err(Error::usage(problem).with_remedy(MEND_COLUMN_RULE));
        }
        Ok(found)
    }
}

impl TestedColumns {
    pub(super) fn find(
        table: &TableName,
        columns: &ColumnNames,
        rows: &RowFilter,
        filter: &Filter,
        schema: &Schema,
    ) -> Result<Self> {
        let mut tested = Self::default();
        for rule in rows.columns() {
            tested.filtered.push(columns.named_by(rule, table, schema)?.last().copied());
        }
        for rule in filter.watches(table, schema.folds_case()).filter(|_| !columns.is_numbered) {
            let found = columns.named_by(rule, table, schema)?;
            if !found.is_empty() || rule.presence != Presence::Optional && !rule.is_added_later() {
                tested.watched.get_or_insert_default().extend(found);
            }
        }
        Ok(tested)
    }
}
