//! A table's keys.

use serde::{Deserialize, Serialize};

use crate::schema::sql::same_name;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IndexKind {
    Primary,
    Unique,
    Plain,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Index {
    /// Empty until the server's default name is given.
    pub name: String,
    pub kind: IndexKind,
    pub parts: Vec<KeyPart>,
    pub using_hash: bool,
    /// It ends in the table's period, whose end and start become its last two parts once it is in a table.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_overlaps: bool,
    /// Its parts may be equal in two rows: it has an expression beside them, or it is not known to hold yet.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_repeat: bool,
}

impl Index {
    pub fn has_columns_of(&self, other: &Self) -> bool {
        self.parts.len() == other.parts.len()
            && self.parts.iter().zip(&other.parts).all(|(ours, theirs)| same_name(&ours.column, &theirs.column))
    }
}

/// One column of a key. It is stored as a pair.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(String, Option<u32>)", into = "(String, Option<u32>)")]
pub struct KeyPart {
    pub column: String,
    /// How many of its characters the key holds, if not all.
    pub prefix: Option<u32>,
}

impl KeyPart {
    pub fn whole(column: impl Into<String>) -> Self {
        Self { column: column.into(), prefix: None }
    }
}

impl From<(String, Option<u32>)> for KeyPart {
    fn from((column, prefix): (String, Option<u32>)) -> Self {
        Self { column, prefix }
    }
}

impl From<KeyPart> for (String, Option<u32>) {
    fn from(part: KeyPart) -> Self {
        (part.column, part.prefix)
    }
}
