//! Which trigger a statement makes or drops, and what fires it.

use super::DdlVerb;
use crate::schema::sql::{Cursor, TableName};

#[derive(Debug, Clone)]
pub enum TriggerDdl {
    Create(Trigger),
    /// With the trigger's database and name.
    Drop(TableName),
}

#[derive(Debug, Clone)]
pub struct Trigger {
    /// With its database.
    pub name: TableName,
    pub table: TableName,
    /// Each is `INSERT`, `UPDATE` or `DELETE`.
    pub events: Vec<String>,
}

impl TriggerDdl {
    /// Reads from the trigger's name on.
    pub(super) fn parse(verb: DdlVerb, mut cursor: Cursor) -> Option<Self> {
        let name = cursor.table_name()?;
        if verb == DdlVerb::Drop {
            return Some(Self::Drop(name));
        }
        let mut events = Vec::new();
        while !cursor.eat("ON") && !cursor.at_end() {
            if cursor.is_any(&["INSERT", "UPDATE", "DELETE"]) {
                events.push(cursor.keyword());
            }
            cursor.advance();
        }
        // A trigger is always in its table's database.
        let table = TableName::new(&name.database, cursor.table_name()?.table);
        Some(Self::Create(Trigger { name, table, events }))
    }
}
