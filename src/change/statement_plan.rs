//! What is worked out once for a table whose changes are logged as text.

use std::sync::Arc;

use super::Policy;
use super::mask::Mask;
use super::row_filter::RowFilter;
use super::tested_columns::{ColumnNames, TestedColumns};
use crate::base::error::Result;
use crate::schema::sql::TableName;
use crate::schema::{Schema, TableDef};

pub struct StatementPlan {
    /// As the server logs it.
    pub name: Arc<TableName>,
    pub definition: Option<Arc<TableDef>>,
    /// `None` if the table is filtered out. An error is one only once a change of the table would go out.
    pub rules: Result<Option<StatementRules>>,
    /// One for each column of the definition.
    pub masks: Vec<Option<Mask>>,
}

pub struct StatementRules {
    pub filter: RowFilter,
    /// `None` without a definition.
    pub tested: Option<TestedColumns>,
}

impl StatementPlan {
    pub fn new(written: &TableName, policy: &Policy, schema: &Schema) -> Self {
        let name = Arc::new(schema.key(written).into_owned());
        let definition = schema.table(&name).cloned();
        let columns = || definition.iter().flat_map(|table| &table.columns).map(|column| column.name.as_str());
        let fit_rules = || {
            let Some(filter) = policy.filter_for(&name, schema)? else { return Ok(None) };
            let Some(table) = &definition else { return Ok(Some(StatementRules { filter, tested: None })) };
            policy.masks.check_spelling(&name, columns(), schema)?;
            let tested =
                TestedColumns::find(&name, &ColumnNames::of_definition(table), &filter, &policy.filter, schema)?;
            Ok(Some(StatementRules { filter, tested: Some(tested) }))
        };
        Self {
            rules: fit_rules(),
            masks: columns().map(|column| policy.masks.of(&name, column, schema)).collect(),
            definition,
            name,
        }
    }
}
