//! The settings that decide what is published.

use super::filter::{Filter, RowFilter};
use super::masks::Masks;
use super::warnings::Warnings;
use crate::error::{Error, Remedy, Result};
use crate::schema::layout::TableUncertainty;
use crate::schema::uncertainty::ColumnUncertainty;
use crate::schema::{NameCase, Schema};
use crate::sql::TableName;

/// What to do with changes that are logged as SQL text.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Statements {
    #[default]
    Publish,
    Skip,
    Stop,
}

/// What a format asks of the changes that it is given.
#[derive(Debug, Clone, Copy, Default)]
pub struct FormatNeeds {
    /// It publishes DDL under a setting of its own.
    pub ddl: bool,
    /// It cannot express a statement event, a partial row image or numbered columns.
    pub whole_rows: bool,
    /// It keeps a copy. So it takes all DDL, and applies the filters on values itself, to each side of a change.
    pub copy: bool,
}

impl FormatNeeds {
    pub const OF_COPY: Self = Self { ddl: true, whole_rows: false, copy: true };
}

#[derive(Clone, Default)]
pub struct Policy {
    pub filter: Filter,
    pub masks: Masks,
    pub statements: Statements,
    pub skips_truncate: bool,
    pub publishes_ddl: bool,
    pub requires_names: bool,
    /// A value that its column's definition leaves uncertain is an error.
    pub requires_certainty: bool,
    /// As in [`FormatNeeds`].
    pub requires_whole_rows: bool,
    pub feeds_copy: bool,
}

impl Policy {
    pub fn meeting(self, needs: FormatNeeds) -> Self {
        Self {
            publishes_ddl: self.publishes_ddl || needs.ddl,
            requires_whole_rows: needs.whole_rows,
            feeds_copy: needs.copy,
            ..self
        }
    }

    /// The table's row filter; `None` if none of its rows is published.
    pub fn filter_for(&self, table: &TableName, schema: &Schema, warnings: &Warnings) -> Option<RowFilter> {
        let may_be_folded = schema.name_case() == NameCase::Unknown && !table.to_string().contains(char::is_uppercase);
        if may_be_folded && self.filter.depends_on_case(table) {
            warnings.warn_once("case", table, || {
                Remedy::StateNameCase
                    .after(&format!("{table}: a filter names it in another case, and is taken not to match"))
            });
        }
        self.filter.for_table(table, schema.folds_case())
    }

    /// Warns that rows go out with numbered columns, or fails if they must not.
    pub fn admit_numbering(
        &self,
        table: &TableName,
        uncertainty: TableUncertainty,
        schema: &Schema,
        warnings: &Warnings,
    ) -> Result<()> {
        let filter = self.filter.for_table(table, schema.folds_case()).unwrap_or_default();
        let reason = if self.masks.concern(table, schema) {
            "a rule drops, masks or hashes columns of it"
        } else if filter.columns().any(|column| !column.starts_with('@')) {
            "a filter tests a column of it"
        } else if self.requires_whole_rows {
            "the format cannot express numbered columns"
        } else if self.requires_names {
            "numbered columns are set to stop the run"
        } else {
            warnings.uncertain(table, uncertainty);
            return Ok(());
        };
        Err(warnings.explained(table, &format!("the column names of {table} are unknown, and {reason}")))
    }

    /// Warns of a value that may be wrong, or fails if none may go out.
    pub fn admit_uncertain_value(
        &self,
        table: &TableName,
        column: &str,
        uncertainty: ColumnUncertainty,
        warnings: &Warnings,
    ) -> Result<()> {
        let cause = format!("{table}: the column {} {}", column.escape_debug(), uncertainty.describe());
        let remedy =
            if uncertainty.is_about_definition() { Remedy::CompleteDefinition } else { Remedy::RefreshDefinition };
        if self.requires_certainty && uncertainty.is_about_definition() {
            return Err(Error::lasting(cause).with_remedy(remedy));
        }
        warnings.warn_once(&format!("uncertain {column}"), table, || remedy.after(&cause));
        Ok(())
    }
}
