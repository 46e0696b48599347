//! A change that was logged as SQL text. It holds only what that text says.

use std::borrow::Cow;
use std::sync::Arc;

use super::{Operation, TablePlan};
use crate::schema::TableDef;
use crate::schema::sql::dml::Literal;
use crate::schema::sql::{TableName, same_name};

pub struct Field<'a> {
    pub name: Cow<'a, str>,
    pub literal: Literal<'a>,
    /// The column's position in its table, where that is known.
    pub(super) position: Option<usize>,
}

pub struct StatementChange<'a> {
    pub name: &'a Arc<TableName>,
    pub definition: Option<&'a TableDef>,
    /// Makes the plan that its table's rows would have. `None` without a definition.
    pub table_plan: &'a dyn Fn() -> Option<TablePlan>,
    pub operation: Operation,
    pub data: &'a [Field<'a>],
    pub old: &'a [Field<'a>],
}

impl StatementChange<'_> {
    /// The column's newest value that the statement gives.
    pub fn latest(&self, column: &str) -> Option<&Literal<'_>> {
        self.data.iter().chain(self.old).find(|field| same_name(&field.name, column)).map(|field| &field.literal)
    }
}
