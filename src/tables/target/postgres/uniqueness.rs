//! What a unique key of the source forbids, where the copy's own index is weaker or missing.

use std::sync::LazyLock;

use regex::Regex;

use super::definitions::{OwnIndex, column_name, declared_type, table_name};
use super::names::{self, quoted};
use crate::schema::sql::ddl::IndexKind;
use crate::tables::model::Column;
use crate::tables::target::config::Cast;
use crate::tables::target::successor::{Addition, Blueprint, NAME, name_of_item, unquoted};

static PART: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(&format!(r"^[(,]({NAME})(?:\((\d+)\))?(?: DESC)?")).expect("it is valid"));

/// `item` is a primary or a unique key, as `SHOW CREATE TABLE` prints it.
pub fn of_item(table: &Blueprint, item: &str, casts: &[Cast]) -> Vec<Addition> {
    let subject = format!("what the index {} keeps unique", name_of_item(item));
    let name = unquoted(name_of_item(item));
    let Some(parts) = parts_of(table, item) else { return vec![Addition::new(subject, None)] };
    let own = table.shape.indexes.iter().find(|index| index.name == name);
    let own = own.and_then(|index| OwnIndex::of(&table.shape, index));
    let mut additions = Vec::new();
    if own.is_none_or(|own| own.kind == IndexKind::Plain) || parts.iter().any(|(_, prefix)| prefix.is_some()) {
        let parts: Vec<_> = parts.iter().map(|&(column, prefix)| digest(column, prefix, casts)).collect();
        let index = quoted(&names::of_table(&format!("{}_{name}_unique", table.place.table)));
        let sql =
            format!("CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {} ({})", table_name(&table.place), parts.join(", "));
        additions.push(Addition::new(&subject, sql));
    }
    let ignores_case =
        |column: &Column| column.is_string() && column.collation.as_ref().is_some_and(|name| name.ends_with("_ci"));
    if !casts.contains(&Cast::Citext) && parts.iter().any(|(column, _)| ignores_case(column)) {
        additions.push(Addition::new(format!("that the index {} ignores case", name_of_item(item)), None));
    }
    additions
}

/// Each column with its prefix. `None` if a part is an expression, a period or a masked column.
fn parts_of<'a>(table: &'a Blueprint, item: &str) -> Option<Vec<(&'a Column, Option<u32>)>> {
    let mut rest =
        item.strip_prefix("PRIMARY KEY").or_else(|| Some(item.split_once(name_of_item(item))?.1))?.trim_start();
    let mut parts = Vec::new();
    while !rest.starts_with(')') {
        let part = PART.captures(rest)?;
        let column = &table.shape.columns[table.shape.position(&unquoted(&part[1]))?];
        parts.push((
            column.mask.is_none().then_some(column)?,
            part.get(2).and_then(|prefix| prefix.as_str().parse().ok()),
        ));
        rest = &rest[part[0].len()..];
    }
    Some(parts)
}

/// A B-tree has no room for a long value, and always has for its hash.
fn digest(column: &Column, prefix: Option<u32>, casts: &[Cast]) -> String {
    let name = column_name(&column.name);
    let value = match declared_type(column, casts).as_str() {
        "citext" => format!("lower({name}::text)"),
        "json" => format!("{name}::text"),
        _ if column.is_string() => name,
        _ => return name,
    };
    prefix.map_or(format!("md5({value})"), |length| format!("md5(substr({value}, 1, {length}))"))
}
