//! What is worked out once for a table whose changes are logged as text.

use std::sync::{Arc, OnceLock};

use super::filter::{RowFilter, is_grant_table};
use super::mask::Mask;
use super::{Policy, Warnings};
use crate::error::Result;
use crate::schema::{Schema, TableDef};
use crate::sql::TableName;

pub struct StatementPlan {
    /// As the server logs it.
    pub name: Arc<TableName>,
    pub definition: Option<Arc<TableDef>>,
    /// `None` if the table is filtered out.
    pub filter: Option<RowFilter>,
    /// One for each column of the definition.
    pub masks: Vec<Option<Mask>>,
    /// Its statements' text may show a masked value or a password.
    pub withholds_text: bool,
    /// Whether a masking rule nearly spells one of its columns. That is an error only once a change would go out.
    spelling: OnceLock<Result<()>>,
}

impl StatementPlan {
    pub fn new(written: &TableName, policy: &Policy, schema: &Schema, warnings: &Warnings) -> Self {
        let name = Arc::new(schema.key(written).into_owned());
        let definition = schema.table(&name).cloned();
        let columns = definition.iter().flat_map(|table| &table.columns);
        let masks: Vec<_> = columns.map(|column| policy.masks.of(&name, &column.name, schema)).collect();
        // What has no known definition may be a view of a masked table, under any column names.
        let may_be_masked =
            if definition.is_some() { masks.iter().any(Option::is_some) } else { !policy.masks.is_empty() };
        Self {
            filter: policy.filter_for(&name, schema, warnings),
            withholds_text: may_be_masked || is_grant_table(&name),
            spelling: OnceLock::new(),
            masks,
            definition,
            name,
        }
    }

    pub fn check_spelling(&self, policy: &Policy, schema: &Schema, warnings: &Warnings) -> Result<()> {
        let Some(table) = &self.definition else { return Ok(()) };
        let columns = table.columns.iter().map(|column| column.name.as_str());
        self.spelling.get_or_init(|| policy.masks.check_spelling(&self.name, columns, schema, warnings)).clone()
    }
}
