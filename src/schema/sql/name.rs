//! Names of tables and columns.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TableName {
    pub database: String,
    pub table: String,
}

impl TableName {
    pub fn new(database: impl Into<String>, table: impl Into<String>) -> Self {
        Self { database: database.into(), table: table.into() }
    }

    /// `db.table` as a user types it. Either part may be in backticks, and must be if it has a dot.
    pub fn from_typed(text: &str) -> Option<Self> {
        let pattern =
            regex::Regex::new(r"^(`(?:[^`]|``)+`|[^.`]+)\.(`(?:[^`]|``)+`|[^.`]+)$").expect("the pattern is valid");
        let (_, parts) = pattern.captures(text.trim())?.extract();
        let [database, table] = parts.map(|part| match part.strip_prefix('`') {
            Some(rest) => rest[..rest.len() - 1].replace("``", "`"),
            None => part.to_owned(),
        });
        Some(Self { database, table })
    }

    /// The name as SQL takes it.
    pub fn quoted(&self) -> String {
        format!("{}.{}", quote_identifier(&self.database), quote_identifier(&self.table))
    }
}

impl fmt::Display for TableName {
    /// For log lines: a name cannot start a new one.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{}", self.database, self.table);
        f.write_str(&text.replace(char::is_control, "\u{FFFD}"))
    }
}

/// Whether two column or index names are the same to the server.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    let mut pairs = a.bytes().zip(b.bytes());
    match pairs.find(|(a, b)| !a.eq_ignore_ascii_case(b)) {
        None => a.len() == b.len(),
        Some((a, b)) if a.is_ascii() && b.is_ascii() => false,
        Some(_) => same_in_lower_case(a, b),
    }
}

fn same_in_lower_case(a: &str, b: &str) -> bool {
    a.chars().flat_map(char::to_lowercase).eq(b.chars().flat_map(char::to_lowercase))
}

/// Adds those of the columns' names that the list lacks.
pub fn add_names<'a>(list: &mut Vec<String>, names: impl IntoIterator<Item = &'a String>) {
    for name in names {
        if !list.iter().any(|known| same_name(known, name)) {
            list.push(name.clone());
        }
    }
}

/// Equal for the names that [`same_name`] takes as the same.
pub fn name_key(name: &str) -> String {
    name.chars().flat_map(char::to_lowercase).collect()
}

pub fn quote_identifier(name: &str) -> String {
    ["`", &name.replace('`', "``"), "`"].concat()
}

/// A literal of this text, which means the same in every `sql_mode`.
pub fn quote_text(text: &str) -> String {
    format!("_utf8mb4 X'{}'", const_hex::encode(text))
}
