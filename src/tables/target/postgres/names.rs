//! The source's names as PostgreSQL can have them.

use std::borrow::Cow;

use crate::tables::model::Index;

/// PostgreSQL would cut a longer name in silence, and so make two names one.
const MOST_BYTES: usize = 63;
const SYSTEM_COLUMNS: &[&str] = &["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn of_table(name: &str) -> Cow<'_, str> {
    if name.len() > MOST_BYTES { with_checksum(name).into() } else { name.into() }
}

pub fn of_column(name: &str) -> Cow<'_, str> {
    if SYSTEM_COLUMNS.contains(&name) { with_checksum(name).into() } else { of_table(name) }
}

pub fn of_schema(database: &str) -> Cow<'_, str> {
    if database.starts_with("pg_") { with_checksum(&format!("_{database}")).into() } else { of_table(database) }
}

pub fn of_index(index: &Index) -> String {
    with_suffix(&index.name, index.id)
}

fn with_checksum(name: &str) -> String {
    with_suffix(name, crc32fast::hash(name.as_bytes()))
}

fn with_suffix(name: &str, number: u32) -> String {
    let suffix = format!("_{number:08x}");
    format!("{}{suffix}", &name[..name.floor_char_boundary(MOST_BYTES - suffix.len())])
}
