//! CREATE TABLE and CREATE INDEX for SQLite.

use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::tables::model::{Column, Index, Shape};

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn declared_type(column: &Column) -> &'static str {
    match column.data_type {
        _ if column.is_binary() => "BLOB",
        // With no type, a value past 63 bits stays text. An INTEGER would round it.
        DataType::Integer { bytes: 8, unsigned: true } => "",
        DataType::Bit if column.precision == 64 => "",
        DataType::Integer { .. } | DataType::Bit | DataType::Year { .. } => "INTEGER",
        DataType::Float | DataType::Double => "REAL",
        _ => "TEXT",
    }
}

pub fn column_item(column: &Column) -> String {
    format!("{} {}{}", quoted(&column.name), declared_type(column), if column.is_nullable { "" } else { " NOT NULL" })
}

pub fn columns_of(index: &Index) -> Vec<String> {
    index.parts.iter().map(|part| quoted(&part.column)).collect()
}

pub fn create_table(table: &str, shape: &Shape) -> String {
    let key = shape.indexes.iter().filter(|index| index.kind == IndexKind::Primary);
    let key = key.map(|index| format!("PRIMARY KEY ({})", columns_of(index).join(", ")));
    format!(
        "CREATE TABLE {table} ({})",
        shape.columns.iter().map(column_item).chain(key).collect::<Vec<_>>().join(", ")
    )
}

/// All indexes of a file share one namespace.
pub fn index_name(index: &Index) -> String {
    format!("{}_{:08x}", index.name.replace("sqlite_", "_sqlite_"), index.id)
}

/// It is empty for the primary key, which is part of the table.
pub fn create_index(table: &str, index: &Index) -> String {
    let kind = match index.kind {
        IndexKind::Primary => return String::new(),
        IndexKind::Unique => "UNIQUE INDEX",
        IndexKind::Plain => "INDEX",
    };
    format!("CREATE {kind} {} ON {table} ({});", quoted(&index_name(index)), columns_of(index).join(", "))
}
