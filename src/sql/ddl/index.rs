//! A table's keys.

use serde::{Deserialize, Serialize};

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
    /// Each column, with the length of its prefix if it has one.
    pub parts: Vec<(String, Option<u32>)>,
    pub using_hash: bool,
    /// It ends in the table's period, whose end and start become its last two parts once it is in a table.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_overlaps: bool,
}
