//! The constraints that bear on changes: foreign keys that cascade, and periods that keys can hold.

use serde::{Deserialize, Serialize};

use crate::sql::{Cursor, TableName};

/// A foreign key that deletes or changes its table's rows when their parent changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cascade {
    /// Empty if the server chose it.
    pub name: String,
    pub parent: TableName,
    /// As they were named when the key was made. Either list is empty if it is not known.
    #[serde(default)]
    pub columns: Vec<String>,
    #[serde(default)]
    pub parent_columns: Vec<String>,
}

impl Cascade {
    /// Reads from after `REFERENCES` to the end of the key's actions. `None` for a key that only restricts.
    pub(super) fn parse(name: String, columns: Vec<String>, cursor: &mut Cursor) -> Option<Self> {
        let parent = cursor.table_name()?;
        let mut parent_columns = Vec::new();
        if cursor.at(b'(') {
            parent_columns = cursor.names_in_group();
            cursor.skip();
        }
        if cursor.eat("MATCH") {
            cursor.advance();
        }
        let mut cascades = false;
        while cursor.eat_all(&["ON", "DELETE"]) || cursor.eat_all(&["ON", "UPDATE"]) {
            cascades |= cursor.is_any(&["CASCADE", "SET"]);
            cursor.eat_any(&["SET", "NO"]);
            cursor.advance();
        }
        cascades.then_some(Self { name, parent, columns, parent_columns })
    }
}

/// A table's one application-time period.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub start: String,
    pub end: String,
}

impl Period {
    /// Reads from after `FOR`. `None` for the period of system versioning.
    pub(super) fn parse(mut cursor: Cursor) -> Option<Self> {
        if cursor.is("SYSTEM_TIME") {
            return None;
        }
        cursor.name()?;
        cursor.expect(b'(')?;
        let start = cursor.column_name()?;
        cursor.expect(b',')?;
        Some(Self { start, end: cursor.column_name()? })
    }
}
