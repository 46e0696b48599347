//! Migrations whose rows depend on something that neither the dump nor the log has.

use crate::schema::TableDef;
use crate::schema::sql::Cursor;
use crate::schema::sql::ddl::{Alter, Alteration};
use crate::schema::sql::mentions::{calls_any, has_phrase};

const VOLATILE: &[&str] = &[
    "UUID",
    "UUID_SHORT",
    "UUID_V4",
    "UUID_V7",
    "SYS_GUID",
    "SYSDATE",
    "RANDOM_BYTES",
    "USER",
    "CURRENT_USER",
    "DATABASE",
    "NEXTVAL",
];

/// Says why, in words that follow the table's name. `before` is its definition, if that is known.
pub fn why_rows_are_unknown(alter: &Alter, statement: Cursor, before: Option<&TableDef>) -> Option<&'static str> {
    let added = || {
        alter.steps.iter().filter(|step| matches!(step, Alteration::AddColumn { .. })).filter_map(Alteration::column)
    };
    if added().next().is_some() && (calls_any(statement, VOLATILE) || has_phrase(statement, &["NEXT", "VALUE", "FOR"]))
    {
        return Some("gets a column whose default is another at each call");
    }
    // A dump may list such rows by an index, and the log does not say which of two equal rows has changed.
    let has_hidden_order = before.is_some_and(|table| {
        table.ignores_rollback()
            || table.identifying_key(|position| table.is_nullable(position) != Some(false)).is_empty()
    });
    let goes_by_order = added().any(|column| column.auto_increment) || has_phrase(statement, &["IGNORE", "TABLE"]);
    (has_hidden_order && goes_by_order).then_some("is altered by the order of its rows, which no key gives")
}
