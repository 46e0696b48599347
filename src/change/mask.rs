//! Columns whose values must not leave.

use openssl::hash::MessageDigest;
use openssl::pkey::{PKey, Private};
use openssl::sign::Signer;

use super::pattern::{ColumnPattern, Pattern};
use super::{Warnings, plain_text};
use crate::binlog::value::{Scratch, Value};
use crate::binlog::{Decoded, Malformed};
use crate::schema::Schema;
use crate::sql::{Cursor, TableName};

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
        let digest = digest.map_err(|error| Malformed::because(format!("HMAC failed: {error}")))?;
        Ok(Some(digest.iter().map(|byte| format!("{byte:02x}")).collect()))
    }

    pub(super) fn as_value(replacement: Option<String>, scratch: &mut Scratch) -> Value<'_> {
        let buffer = scratch.buffer();
        buffer.extend_from_slice(replacement.as_deref().unwrap_or_default().as_bytes());
        if replacement.is_some() { Value::Text(buffer) } else { Value::Null }
    }
}

/// Where two rules match a column, the earlier one holds.
#[derive(Clone, Default)]
pub struct Masks(pub Vec<(ColumnPattern, Mask)>);

impl Masks {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn rules_for<'a>(
        &'a self,
        name: &'a TableName,
        schema: &'a Schema,
    ) -> impl Iterator<Item = &'a (ColumnPattern, Mask)> {
        self.0.iter().filter(move |(pattern, _)| {
            let mut names =
                [name].into_iter().chain(schema.lineage(name).into_iter().flat_map(|lineage| &lineage.tables));
            names.any(|name| pattern.names(name))
        })
    }

    /// Whether some rule names this table, under its present name or a former one.
    pub fn concern(&self, name: &TableName, schema: &Schema) -> bool {
        self.rules_for(name, schema).next().is_some()
    }

    pub fn of(&self, name: &TableName, column: &str, schema: &Schema) -> Option<Mask> {
        let found = self.rules_for(name, schema).find(|(pattern, _)| covers(pattern, name, column, schema));
        found.map(|(_, mask)| mask.clone())
    }

    /// Warns of a rule that names this very table and none of its columns, since a typo would publish the values.
    pub fn warn_of_idle_rules<'a>(
        &self,
        name: &TableName,
        columns: impl Iterator<Item = &'a str> + Clone,
        schema: &Schema,
        warnings: &Warnings,
    ) {
        let rules = self.rules_for(name, schema).map(|(rule, _)| rule);
        let idle: Vec<_> = rules
            .filter(|rule| matches!(rule.table, Pattern::Exact(_)))
            .filter(|rule| !columns.clone().any(|column| covers(rule, name, column, schema)))
            .map(|rule| rule.text.as_str())
            .collect();
        if !idle.is_empty() {
            warnings.warn_once("idle mask", name, || {
                format!(
                    "{name} has no column that {} names, so nothing is masked by it; check its spelling",
                    idle.join(" or ")
                )
            });
        }
    }

    /// Whether a statement names a masked column, as one that only reads it does. Its text is then withheld too.
    pub fn are_named_in(&self, statement: Cursor, schema: &Schema) -> bool {
        let is_masked = |word: &str| {
            self.0.iter().any(|(pattern, _)| match &pattern.column {
                Pattern::Any => pattern.table.matches(word),
                column => column.matches(word) || schema.former_column_names(word).any(|former| column.matches(former)),
            })
        };
        !self.is_empty() && statement.mentions(is_masked)
    }
}

/// Whether the rule names the column, under its present name or a former one.
fn covers(rule: &ColumnPattern, table: &TableName, column: &str, schema: &Schema) -> bool {
    let formers = schema.lineage(table).into_iter().flat_map(|lineage| lineage.former_names(column));
    [column].into_iter().chain(formers).any(|column| rule.column.matches(column))
}
