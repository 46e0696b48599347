//! Which columns' values must not leave. Where it cannot be told whether a rule covers a value, it is taken to.

use std::sync::Arc;

use super::former_names::{AncestorMatches, column_names, own_names, table_names};
use super::mask::Mask;
use super::pattern::{ColumnPattern, Pattern, Presence};
use crate::base::error::{Error, Remedy, Result};
use crate::schema::sql::lineage::SourceColumn;
use crate::schema::sql::{Cursor, TableName, disclosure, same_name};
use crate::schema::{Lineage, NameCase, Schema};

/// A mask or a filter names a column that is not there.
pub const MEND_COLUMN_RULE: Remedy = Remedy::new(
    "Check its spelling in MASK_COLUMNS, HASH_COLUMNS, EXCLUDE_COLUMNS, CHANGED_COLUMNS or FILTER. If the column \
     may be absent, end its name with ?",
);

/// Where two rules match a column, the earlier one holds.
#[derive(Clone, Default)]
pub struct Masks {
    rules: Vec<MaskRule>,
    ancestor_matches: Arc<AncestorMatches>,
}

#[derive(Clone)]
struct MaskRule {
    columns: ColumnPattern,
    mask: Mask,
}

impl MaskRule {
    fn names_every_table(&self) -> bool {
        matches!((&self.columns.database, &self.columns.table), (Pattern::Any, Pattern::Any))
    }
}

/// A rule that covers a column, with the names under which it does.
struct Cover<'a> {
    mask: &'a Mask,
    table: TableName,
    column: &'a str,
}

impl Masks {
    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn add(&mut self, columns: Vec<ColumnPattern>, mask: &Mask) {
        self.rules.extend(columns.into_iter().map(|columns| MaskRule { columns, mask: mask.clone() }));
        self.ancestor_matches = Arc::default();
    }

    pub fn patterns(&self) -> impl Iterator<Item = &ColumnPattern> + Clone {
        self.rules.iter().map(|rule| &rule.columns)
    }

    /// The databases that rules name outright.
    pub fn databases(&self) -> impl Iterator<Item = &str> {
        self.patterns().filter_map(|rule| rule.database.literal())
    }

    /// The tables that rules name outright.
    pub fn named_tables(&self) -> impl Iterator<Item = TableName> {
        self.patterns().filter_map(|rule| Some(TableName::new(rule.database.literal()?, rule.table.literal()?)))
    }

    /// The rules for a table, each with the first of its names that the rule matches.
    fn rules_for(&self, name: &TableName, schema: &Schema) -> impl Iterator<Item = (&MaskRule, TableName)> {
        let names = if self.is_empty() { Vec::new() } else { own_names(name) };
        let any_case = ignores_case(schema);
        let lineages = names.iter().filter_map(|name| schema.lineage(name));
        let inherited: Vec<_> =
            lineages.map(|lineage| self.ancestor_matches.of(&lineage.tables, self.patterns(), any_case)).collect();
        self.rules.iter().enumerate().filter_map(move |(index, rule)| {
            let own = names.iter().find(|name| rule.columns.names(name, any_case));
            let matched = own.or_else(|| inherited.iter().find_map(|matches| matches[index].as_deref()))?;
            Some((rule, matched.clone()))
        })
    }

    /// Whether some rule names this table, or one that it has its rows from.
    pub fn concern(&self, name: &TableName, schema: &Schema) -> bool {
        self.rules_for(name, schema).next().is_some()
    }

    /// The same, but for the rules that name every table.
    pub fn single_out(&self, name: &TableName, schema: &Schema) -> bool {
        self.rules_for(name, schema).any(|(rule, _)| !rule.names_every_table())
    }

    /// The same, but only by the table's own name.
    pub fn single_out_by_name(&self, name: &TableName, schema: &Schema) -> bool {
        self.rules_for(name, schema).any(|(rule, matched)| !rule.names_every_table() && matched == *name)
    }

    /// One of the columns that this table's rules name outright.
    pub fn a_named_column(&self, name: &TableName, schema: &Schema) -> Option<&str> {
        self.rules_for(name, schema).find_map(|(rule, _)| rule.columns.column.literal())
    }

    fn cover<'a>(&'a self, name: &TableName, column: &'a str, schema: &'a Schema) -> Option<Cover<'a>> {
        self.rules_for(name, schema).find_map(|(rule, table)| {
            let column =
                column_names(name, column, schema).into_iter().find(|column| rule.columns.names_column(column))?;
            Some(Cover { mask: &rule.mask, table, column })
        })
    }

    pub fn of(&self, name: &TableName, column: &str, schema: &Schema) -> Option<Mask> {
        self.cover(name, column, schema).map(|cover| cover.mask.clone())
    }

    /// The names under which a rule covers the column.
    pub fn origin_of(&self, name: &TableName, column: &str, schema: &Schema) -> Option<SourceColumn> {
        self.cover(name, column, schema).map(|cover| SourceColumn { table: cover.table, column: cover.column.into() })
    }

    /// Whether the table has a masked column, or may have.
    pub fn touch(&self, name: &TableName, schema: &Schema) -> bool {
        match schema.table(name) {
            _ if !self.concern(name, schema) => false,
            Some(table) => table.columns.iter().any(|column| self.cover(name, &column.name, schema).is_some()),
            None => true,
        }
    }

    /// What a table must inherit so that its column `to`, a copy of `from` in `source`, has that column's mask.
    pub fn lineage_of_copy(&self, source: &TableName, from: &str, to: &str, schema: &Schema) -> Lineage {
        let Some(cover) = self.cover(source, from, schema) else { return Lineage::default() };
        let renamed = (!same_name(to, cover.column)).then(|| (to.to_owned(), cover.column.to_owned()));
        Lineage {
            tables: [&cover.table].into_iter().collect(),
            columns: renamed.into_iter().collect(),
            is_left_behind: false,
        }
    }

    /// Whether the rule covers any of these columns of a table.
    pub fn is_used_by<'a>(
        rule: &ColumnPattern,
        name: &TableName,
        mut columns: impl Iterator<Item = &'a str>,
        schema: &Schema,
    ) -> bool {
        // A table can have thousands of ancestors, so its columns are looked at first.
        columns.any(|column| column_names(name, column, schema).iter().any(|column| rule.names_column(column)))
            && table_names(&own_names(name), schema).any(|name| rule.names(name, ignores_case(schema)))
    }

    /// Looks at the rules that name this very table and none of its columns. Each has been found to name a column at
    /// some time, unless its table may be absent. So such a rule is an error only if it nearly spells a column that
    /// would be published, or if it has waited for this table.
    pub fn check_spelling<'a>(
        &self,
        name: &TableName,
        columns: impl Iterator<Item = &'a str> + Clone,
        schema: &Schema,
    ) -> Result<()> {
        for rule in self.patterns().filter(|rule| rule.needs_column() && rule.names(name, ignores_case(schema))) {
            if Self::is_used_by(rule, name, columns.clone(), schema) {
                continue;
            }
            let mut published = columns.clone().filter(|column| self.cover(name, column, schema).is_none());
            let meant = published.find(|column| rule.column.literal().is_some_and(|typed| is_slip(typed, column)));
            if meant.is_some() || rule.presence == Presence::IfTableExists {
                let hint =
                    meant.map(|meant| format!(", but it has {}, which would be published", meant.escape_debug()));
                let message = format!("{name} has no column that {} names{}", rule.text, hint.unwrap_or_default());
                return Err(Error::usage(message).with_remedy(MEND_COLUMN_RULE));
            }
        }
        Ok(())
    }

    /// Whether a statement names a masked column, as one that only reads it does. Its text is then withheld too.
    pub fn are_named_in(&self, statement: Cursor, schema: &Schema) -> bool {
        let is_masked = |word: &str| {
            self.patterns().any(|rule| match &rule.column {
                Pattern::Any => rule.table.matches_name(word, ignores_case(schema)),
                _ => {
                    rule.names_column(word) || schema.former_column_names(word).any(|former| rule.names_column(former))
                }
            })
        };
        !self.is_empty() && disclosure::mentions(statement, is_masked)
    }
}

fn ignores_case(schema: &Schema) -> bool {
    schema.name_case() != NameCase::Sensitive
}

/// Whether one name is the other with a slip of the finger. `phone2` is no slip for `phone`: tables have such pairs.
pub fn is_slip(typed: &str, column: &str) -> bool {
    let without_digits = |name: &str| name.to_lowercase().replace(|c: char| c.is_ascii_digit(), "");
    if without_digits(typed) == without_digits(column) {
        return false;
    }
    let slips = if typed.len() < 8 { 1 } else { 2 };
    typed.len() > 2 && strsim::osa_distance(&typed.to_lowercase(), &column.to_lowercase()) <= slips
}
