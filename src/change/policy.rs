//! The settings that decide what is published.

use std::sync::Arc;

use super::Operation;
use super::addressing::Addressing;
use super::filter::Filter;
use super::masks::Masks;
use super::pattern::ColumnPattern;
use super::row_filter::RowFilter;
use super::unfit::UnfitValues;
use super::warnings::Warnings;
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::charset::Charset;
use crate::schema::layout::TableUncertainty;
use crate::schema::sql::TableName;
use crate::schema::{NameCase, Schema};

/// Say whether the server folds the case of table names.
const STATE_NAME_CASE: Remedy = Remedy::new("Set LOWER_CASE_TABLE_NAMES as the server has it, or set DATABASE_HOST");
pub const EXCLUDE_COLUMN: Remedy =
    Remedy::new("The server does not always log or dump a generated column; put it in EXCLUDE_COLUMNS");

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
    /// It publishes the DDL that removes rows, wherever it publishes a TRUNCATE.
    pub removals: bool,
    /// It says which rows a foreign key has changed.
    pub cascades: bool,
    /// It cannot express a statement event, a partial row image or numbered columns.
    pub whole_rows: bool,
    /// It keeps a copy. So it takes all DDL, and applies the filters on values itself, to each side of a change.
    pub copy: bool,
}

impl FormatNeeds {
    pub const OF_COPY: Self = Self { ddl: true, removals: false, cascades: false, whole_rows: false, copy: true };
}

#[derive(Clone, Default)]
pub struct Policy {
    pub filter: Filter,
    pub masks: Masks,
    pub statements: Statements,
    pub skips_truncate: bool,
    pub skips_cascades: bool,
    pub publishes_ddl: bool,
    pub requires_names: bool,
    /// An uncertain value in a named table is an error. Otherwise a stand-in is shown, with a warning.
    pub requires_certainty: bool,
    /// The charset of every column whose own is in doubt.
    pub assumed_charset: Option<Charset>,
    pub unfit_values: UnfitValues,
    /// The run loads tables, so its consumer counts on getting all changes of a table under that table's name.
    pub loads_tables: bool,
    /// Changes that the filters leave out give messages for their cascades too.
    pub follows_filtered_parents: bool,
    pub addressing: Arc<Addressing>,
    /// The columns that it names.
    pub addressed_columns: Vec<ColumnPattern>,
    /// These four are as in [`FormatNeeds`].
    pub publishes_cascades: bool,
    pub publishes_removals: bool,
    pub requires_whole_rows: bool,
    pub feeds_copy: bool,
}

impl Policy {
    pub fn meeting(self, needs: FormatNeeds) -> Self {
        Self {
            publishes_ddl: self.publishes_ddl || needs.ddl,
            publishes_removals: needs.removals
                && !self.skips_truncate
                && self.filter.passes_operation(Operation::Truncate),
            publishes_cascades: needs.cascades && !self.skips_cascades && self.addressing.outbox.is_none(),
            requires_whole_rows: needs.whole_rows,
            feeds_copy: needs.copy,
            ..self
        }
    }

    /// Call this before [`Self::meeting`].
    pub fn addressed(mut self, addressing: Addressing) -> Self {
        self.filter.only_table = addressing.outbox.as_ref().map(|outbox| outbox.table.clone());
        Self { addressed_columns: addressing.column_rules(), addressing: addressing.into(), ..self }
    }

    /// A statement's text may have values that are meant for another route.
    pub fn routes_by_value(&self) -> bool {
        self.addressing.routing_columns().next().is_some()
    }

    /// The masks, filters and routes that name columns.
    pub fn column_rules(&self) -> impl Iterator<Item = &ColumnPattern> {
        self.masks.patterns().chain(self.filter.column_rules()).chain(&self.addressed_columns)
    }

    /// The table's row filter; `None` if none of its rows is published.
    pub fn filter_for(&self, table: &TableName, schema: &Schema) -> Result<Option<RowFilter>> {
        let may_be_folded = schema.name_case() == NameCase::Unknown && !table.to_string().contains(char::is_uppercase);
        if may_be_folded && self.filter.depends_on_case(table) {
            let problem = format!(
                "a filter names {table} in another case, and it is not known whether the server minds the case of names"
            );
            return Err(Error::usage(problem).with_remedy(STATE_NAME_CASE));
        }
        Ok(self.filter.for_table(table, schema.folds_case()))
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
        } else if filter.columns().any(|rule| !rule.is_numbered()) {
            "a filter tests a column of it"
        } else if self.addressing.columns().next().is_some() {
            "a route, a header or the outbox takes columns by name"
        } else if schema.was_renamed_away(table) {
            "the log has it renamed, so that RENAME TABLE was of a temporary table or the table was made outside the log"
        } else if self.requires_whole_rows {
            "the format cannot express numbered columns"
        } else if self.requires_names {
            "numbered columns are set to stop the run"
        } else {
            warnings.numbered(table, uncertainty);
            return Ok(());
        };
        Err(warnings.explained(table, &format!("the column names of {table} are unknown, and {reason}")))
    }

    /// Fails if nothing uncertain may go out. Otherwise it warns of the doubt, and of what is shown.
    pub fn admit_doubt(&self, table: &TableName, doubt: Doubt, warnings: &Warnings) -> Result<()> {
        let cause = format!("{table}: {}", doubt.cause);
        if self.requires_certainty {
            return Err(Error::lasting(warnings.with_reason(table, &cause)).with_remedy(doubt.remedy));
        }
        warnings.warn_once(&cause, table, || doubt.remedy.after(&format!("{cause}, so {}", doubt.stand_in)));
        Ok(())
    }
}

/// Something that the log leaves open about a named table's values.
pub struct Doubt {
    pub cause: String,
    /// What a command shows in their place.
    pub stand_in: &'static str,
    pub remedy: Remedy,
}

/// How to have the value go out as `substitute` says, or keep it by another mode.
pub fn substitute_remedy(substitute: &str, keeper: Option<Remedy>) -> Remedy {
    let kept = keeper.map(|keeper| format!("{keeper}. ")).unwrap_or_default();
    format!("{kept}With UNFIT_VALUES=substitute, it goes out {substitute}").into()
}
