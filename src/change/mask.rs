//! Columns whose values must not leave. Where it cannot be told whether a rule covers a value, it is taken to.

use std::sync::LazyLock;

use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::sign::Signer;
use regex::Regex;

use super::pattern::{ColumnPattern, Pattern};
use super::{Warnings, plain_text};
use crate::binlog::value::{Scratch, Value};
use crate::binlog::{Decoded, Malformed};
use crate::error::{Error, Remedy, Result};
use crate::schema::{Lineage, NameCase, Schema};
use crate::sql::{Cursor, TableName, disclosure, same_name};

#[derive(Clone)]
pub enum Mask {
    Drop,
    Blank,
    /// HMAC-SHA256 with this key.
    Hash(PKey<Private>),
}

impl Mask {
    /// What stands in for a value; `None` if it is NULL, which stays as it is.
    pub fn replacement(&self, value: Value) -> Decoded<Option<String>> {
        let Some(text) = plain_text(value) else { return Ok(None) };
        let Self::Hash(key) = self else { return Ok(Some("***".into())) };
        let digest = Signer::new(MessageDigest::sha256(), key)
            .and_then(|mut signer| signer.sign_oneshot_to_vec(text.as_bytes()));
        let digest = digest.map_err(|error| Malformed::library("HMAC", error))?;
        Ok(Some(const_hex::encode(digest)))
    }

    pub(super) fn as_value(replacement: Option<String>, scratch: &mut Scratch) -> Value<'_> {
        let buffer = scratch.buffer();
        buffer.extend_from_slice(replacement.as_deref().unwrap_or_default().as_bytes());
        if replacement.is_some() { Value::Text(buffer) } else { Value::Null }
    }
}

/// Where two rules match a column, the earlier one holds.
#[derive(Clone, Default)]
pub struct Masks(Vec<MaskRule>);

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
        self.0.is_empty()
    }

    pub fn add(&mut self, columns: Vec<ColumnPattern>, mask: &Mask) {
        self.0.extend(columns.into_iter().map(|columns| MaskRule { columns, mask: mask.clone() }));
    }

    pub fn patterns(&self) -> impl Iterator<Item = &ColumnPattern> {
        self.0.iter().map(|rule| &rule.columns)
    }

    /// The databases that rules name outright.
    pub fn databases(&self) -> impl Iterator<Item = &str> {
        self.patterns().filter_map(|rule| rule.database.literal())
    }

    /// The tables that rules name outright.
    pub fn named_tables(&self) -> impl Iterator<Item = TableName> {
        self.patterns().filter_map(|rule| Some(TableName::new(rule.database.literal()?, rule.table.literal()?)))
    }

    /// The rules for a table, each with the name of it that the rule matches.
    fn rules_for(&self, name: &TableName, schema: &Schema) -> impl Iterator<Item = (&MaskRule, TableName)> {
        let names = if self.is_empty() { Vec::new() } else { table_names(name, schema) };
        let any_case = ignores_case(schema);
        self.0.iter().filter_map(move |rule| {
            let matched = names.iter().find(|name| rule.columns.names(name, any_case))?;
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

    /// Whether the table has a masked column, or may have.
    pub fn touch(&self, name: &TableName, schema: &Schema) -> bool {
        match schema.table(name) {
            Some(table) => table.columns.iter().any(|column| self.cover(name, &column.name, schema).is_some()),
            None => self.concern(name, schema),
        }
    }

    /// What a table must inherit so that its column `to`, a copy of `from` in `source`, has that column's mask.
    pub fn lineage_of_copy(&self, source: &TableName, from: &str, to: &str, schema: &Schema) -> Lineage {
        let Some(cover) = self.cover(source, from, schema) else { return Lineage::default() };
        let renamed = (!same_name(to, cover.column)).then(|| (to.to_owned(), cover.column.to_owned()));
        Lineage { tables: vec![cover.table], columns: renamed.into_iter().collect() }
    }

    /// Whether the rule covers any of these columns of a table.
    pub fn is_used_by<'a>(
        rule: &ColumnPattern,
        name: &TableName,
        mut columns: impl Iterator<Item = &'a str>,
        schema: &Schema,
    ) -> bool {
        table_names(name, schema).iter().any(|name| rule.names(name, ignores_case(schema)))
            && columns.any(|column| column_names(name, column, schema).iter().any(|column| rule.names_column(column)))
    }

    /// Looks at the rules that name this very table and none of its columns. A dropped column leaves such a rule
    /// behind, which gets a warning. One that nearly spells a column that would be published is an error.
    pub fn check_spelling<'a>(
        &self,
        name: &TableName,
        columns: impl Iterator<Item = &'a str> + Clone,
        schema: &Schema,
        warnings: &Warnings,
    ) -> Result<()> {
        let mut idle = Vec::new();
        for rule in self.patterns().filter(|rule| rule.names(name, ignores_case(schema))) {
            if rule.table.literal().is_none() || Self::is_used_by(rule, name, columns.clone(), schema) {
                continue;
            }
            let mut published = columns.clone().filter(|column| self.cover(name, column, schema).is_none());
            if let Some(meant) =
                published.find(|column| rule.column.literal().is_some_and(|typed| is_slip(typed, column)))
            {
                let message = format!(
                    "{name} has no column that {} names, but it has {}, which would be published",
                    rule.text,
                    meant.escape_debug()
                );
                return Err(Error::usage(message).with_remedy(Remedy::CheckMaskSpelling));
            }
            idle.push(rule.text.as_str());
        }
        if !idle.is_empty() {
            warnings.warn_once("idle mask", name, || {
                let cause =
                    format!("{name} has no column that {} names, so nothing is masked by it", idle.join(" or "));
                Remedy::CheckMaskSpelling.after(&cause)
            });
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
fn is_slip(typed: &str, column: &str) -> bool {
    let without_digits = |name: &str| name.to_lowercase().replace(|c: char| c.is_ascii_digit(), "");
    if without_digits(typed) == without_digits(column) {
        return false;
    }
    let slips = if typed.len() < 8 { 1 } else { 2 };
    typed.len() > 2 && strsim::osa_distance(&typed.to_lowercase(), &column.to_lowercase()) <= slips
}

/// The table's name, and those of the tables that it has its rows from.
fn table_names(name: &TableName, schema: &Schema) -> Vec<TableName> {
    /// The working tables of pt-online-schema-change and gh-ost.
    static SHADOW: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(_+)(.+?)(?:_[0-9]{14})?_(?:new|old|gho|del)$").expect("the pattern is valid"));
    let mut names = vec![name.clone()];
    if let Some(found) = SHADOW.captures(&name.table) {
        // Any of the leading underscores but the first may be the original's own.
        let originals = (0..found[1].len()).map(|kept| format!("{}{}", &found[1][..kept], &found[2]));
        names.extend(originals.map(|table| TableName::new(&name.database, table)));
    }
    let formers: Vec<_> =
        names.iter().filter_map(|name| schema.lineage(name)).flat_map(|lineage| &lineage.tables).collect();
    names.extend(formers.into_iter().cloned());
    names
}

/// The column's name, its former ones, and those of the columns that it is generated from.
fn column_names<'a>(table: &TableName, column: &'a str, schema: &'a Schema) -> Vec<&'a str> {
    let mut names = vec![column];
    if let Some(definition) = schema.table(table) {
        let mut next = 0;
        while let Some(name) = names.get(next) {
            let bases = definition.position(name).into_iter().flat_map(|index| &definition.columns[index].derived_from);
            let new: Vec<_> = bases.map(String::as_str).filter(|base| !names.contains(base)).collect();
            names.extend(new);
            next += 1;
        }
    }
    let tables = table_names(table, schema);
    let lineages = tables.iter().filter_map(|table| schema.lineage(table));
    let formers: Vec<_> =
        lineages.flat_map(|lineage| names.iter().flat_map(|name| lineage.former_names(name))).collect();
    names.extend(formers);
    names
}
