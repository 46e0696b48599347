//! Gives a table the rows of a hidden one, within the transaction.

use super::contract::{Attempt, Definition, Failure, Replacement, Target};
use crate::schema::sql::TableName;
use crate::tables::model::Column;

/// The parts of the statements that servers spell in their own ways.
pub struct Dialect<'a> {
    /// Takes the hidden table's column, and gives a value of the type that the table has for it.
    pub value: &'a dyn Fn(&Column, String) -> String,
    /// A condition that holds if the two are not exactly the same.
    pub differs: fn(&str, &str) -> String,
    /// An UPDATE has its second table before SET.
    pub joins_first: bool,
    /// Stands between the columns of an INSERT and its SELECT.
    pub insert_option: &'static str,
}

/// A table that is watched, and has a key, gets only the changes that make the difference.
pub fn refill(target: &mut dyn Target, name: &TableName, replacement: &Replacement, dialect: &Dialect) -> Attempt<()> {
    let shape = replacement.shape;
    let (table, hidden) = (target.table_name(name), target.table_name(replacement.hidden));
    let names: Vec<_> = shape.columns.iter().map(|column| target.column_name(&column.name)).collect();
    let values: Vec<_> = shape
        .columns
        .iter()
        .zip(&names)
        .map(|(column, name)| (dialect.value)(column, format!("{hidden}.{name}")))
        .collect();
    let insert = format!(
        "INSERT INTO {table} ({}) {} SELECT {} FROM {hidden}",
        names.join(", "),
        dialect.insert_option,
        values.join(", ")
    );
    let has_same_key = replacement.former.is_none_or(|former| {
        former
            .columns_at(&former.key)
            .iter()
            .map(|column| &column.name)
            .eq(shape.columns_at(&shape.key).iter().map(|column| &column.name))
    });
    if shape.key.is_empty() || !has_same_key || !target.is_watched(name)? {
        target.execute(format!("DELETE FROM {table}").as_bytes())?;
        return target.execute(insert.as_bytes()).map(drop);
    }
    let join = |positions: &[usize], separator, term: &dyn Fn(&str, &str) -> String| {
        positions.iter().map(|&at| term(&names[at], &values[at])).collect::<Vec<_>>().join(separator)
    };
    let same_key = join(&shape.key, " AND ", &|name, value| format!("{table}.{name} = {value}"));
    // Text can be an equal key, and be spelled otherwise.
    let assigned: Vec<_> =
        (0..names.len()).filter(|at| !shape.key.contains(at) || shape.columns[*at].is_string()).collect();
    let differs = join(&assigned, " OR ", &|name, value| (dialect.differs)(&format!("{table}.{name}"), value));
    let update = if dialect.joins_first {
        let assignments = join(&assigned, ", ", &|name, value| format!("{table}.{name} = {value}"));
        format!("UPDATE {table}, {hidden} SET {assignments} WHERE {same_key} AND ({differs})")
    } else {
        let assignments = join(&assigned, ", ", &|name, value| format!("{name} = {value}"));
        format!("UPDATE {table} SET {assignments} FROM {hidden} WHERE {same_key} AND ({differs})")
    };
    target.execute(
        format!("DELETE FROM {table} WHERE NOT EXISTS (SELECT 1 FROM {hidden} WHERE {same_key})").as_bytes(),
    )?;
    if !assigned.is_empty() {
        target.execute(update.as_bytes())?;
    }
    target.execute(format!("{insert} WHERE NOT EXISTS (SELECT 1 FROM {table} WHERE {same_key})").as_bytes()).map(drop)
}

/// The table's columns that binferry made, and that it is to lose.
pub fn outdated_columns(
    target: &dyn Target,
    found: &Definition,
    wanted: &Definition,
    replacement: &Replacement,
) -> Vec<String> {
    let is_own = |name: &String| {
        replacement
            .former
            .is_none_or(|former| former.columns.iter().any(|column| target.column_name(&column.name) == *name))
    };
    let names = found.columns.iter().map(|column| column.name.clone());
    names.filter(|name| wanted.column(name).is_none() && is_own(name)).collect()
}

pub fn missing_table() -> Failure {
    Failure::Rejected("the target has no such table".into())
}
