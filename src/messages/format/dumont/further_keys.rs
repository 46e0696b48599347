//! The foreign keys that a consumer follows by itself from a cascade's rows.

use serde_json::{Value, json};

use crate::change::FurtherKey;
use crate::schema::sql::ddl::ReferentialAction;

pub fn write_further_keys(keys: &[FurtherKey], out: &mut Vec<u8>) {
    let action = |action| match action {
        Some(ReferentialAction::Cascade) => "CASCADE",
        Some(ReferentialAction::SetNull) => "SET NULL",
        None => "RESTRICT",
    };
    let entry = |FurtherKey { child, key }: &FurtherKey| {
        json!({
            "Database": child.database,
            "Table": child.table,
            "Columns": key.columns,
            "Parent": { "Database": key.parent.database, "Table": key.parent.table, "Columns": key.parent_columns },
            "OnDelete": action(key.on_delete),
            "OnUpdate": action(key.on_update),
        })
    };
    out.extend_from_slice(b",\"Keys\":");
    out.extend_from_slice(keys.iter().map(entry).collect::<Value>().to_string().as_bytes());
}
