//! CREATE TABLE and ALTER TABLE for PostgreSQL.

use super::names::{self, quoted};
use super::values::Input;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::tables::model::{Column, Index, Migration, Shape, Tuple};

/// A B-tree refuses a longer entry.
const MOST_ENTRY_BYTES: u64 = 2600;

pub fn table_name(name: &TableName) -> String {
    format!("{}.{}", schema_name(name), quoted(&names::of_table(&name.table)))
}

pub fn schema_name(name: &TableName) -> String {
    quoted(&names::of_schema(&name.database))
}

pub fn column_name(name: &str) -> String {
    quoted(&names::of_column(name))
}

fn declared_type(column: &Column) -> String {
    match column.data_type {
        _ if column.is_binary() => "bytea".into(),
        DataType::Integer { bytes, unsigned } => match u32::from(bytes) * 8 + u32::from(unsigned) {
            ..=16 => "smallint".into(),
            17..=32 => "integer".into(),
            33..=64 => "bigint".into(),
            _ => "numeric(20)".into(),
        },
        DataType::Float => "real".into(),
        DataType::Double => "double precision".into(),
        DataType::Decimal => format!("numeric({},{})", column.precision, column.scale),
        DataType::Bit => format!("bit({})", column.precision),
        DataType::Year { .. } => "smallint".into(),
        DataType::Date => "date".into(),
        DataType::Time { digits } => format!("interval({digits})"),
        DataType::DateTime { digits } => format!("timestamp({digits})"),
        DataType::Timestamp { digits } => format!("timestamptz({digits})"),
        DataType::Char { length: length @ 1.. } | DataType::VarChar { length: length @ 1.. } => {
            format!("varchar({length})")
        }
        // jsonb would drop white space, the order of keys and repeated keys.
        DataType::Json => "json".into(),
        DataType::Uuid => "uuid".into(),
        DataType::Inet4 | DataType::Inet6 => "inet".into(),
        _ => "text".into(),
    }
}

fn column_item(column: &Column) -> String {
    format!(
        "{} {}{}",
        column_name(&column.name),
        declared_type(column),
        if column.is_nullable { "" } else { " NOT NULL" }
    )
}

/// The statements to run, in order.
pub fn create(name: &TableName, shape: &Shape) -> Vec<String> {
    let columns: Vec<_> = shape.columns.iter().map(column_item).collect();
    let table = format!("CREATE TABLE {} ({})", table_name(name), columns.join(", "));
    [table].into_iter().chain(shape.indexes.iter().filter_map(|index| create_index(name, shape, index))).collect()
}

/// An index holds whole values. `None` for one on JSON, which has no order.
fn create_index(name: &TableName, shape: &Shape, index: &Index) -> Option<String> {
    let columns: Vec<_> = shape.parts_of(index).map(|(_, column)| column).collect();
    if columns.iter().any(|column| column.data_type == DataType::Json) {
        return None;
    }
    let table = table_name(name);
    let own_name = quoted(&names::of_index(index));
    let parts: Vec<_> = columns.iter().map(|column| column_name(&column.name)).collect();
    let is_key =
        columns.iter().map(|column| &column.name).eq(shape.key.iter().map(|&position| &shape.columns[position].name));
    let may_overflow = columns.iter().map(|column| column.key_bytes(None)).sum::<u64>() > MOST_ENTRY_BYTES;
    Some(match index.kind {
        IndexKind::Primary => {
            format!("ALTER TABLE {table} ADD CONSTRAINT {own_name} PRIMARY KEY ({})", parts.join(", "))
        }
        IndexKind::Unique if is_key || !may_overflow => {
            format!("CREATE UNIQUE INDEX {own_name} ON {table} ({})", parts.join(", "))
        }
        _ if may_overflow && columns[0].data_type != DataType::Bit => {
            format!("CREATE INDEX {own_name} ON {table} USING hash ({})", parts[0])
        }
        _ if may_overflow => return None,
        _ => format!("CREATE INDEX {own_name} ON {table} ({})", parts.join(", ")),
    })
}

/// The statements to run, in order. An added column comes last, wherever the source has it.
pub fn alter(name: &TableName, migration: &Migration) -> Vec<String> {
    let alter = format!("ALTER TABLE {}", table_name(name));
    let mut statements = Vec::new();
    for index in migration.dropped_indexes() {
        let own_name = quoted(&names::of_index(index));
        statements.push(match index.kind {
            IndexKind::Primary => format!("{alter} DROP CONSTRAINT {own_name}"),
            _ => format!("DROP INDEX IF EXISTS {}.{own_name}", schema_name(name)),
        });
    }
    statements.extend(
        migration.dropped_columns().iter().map(|column| format!("{alter} DROP COLUMN {}", column_name(&column.name))),
    );
    statements.extend(column_renames(migration).iter().map(|step| format!("{alter} {step}")));
    for (position, column) in migration.new.columns.iter().enumerate() {
        let steps = match migration.former_position(position) {
            Some(former) => redefinition(&migration.old.columns[former], column),
            None => addition(column, Tuple(migration.filling(position))),
        };
        statements.extend(steps.iter().map(|step| format!("{alter} {step}")));
    }
    statements.extend(migration.added_indexes().iter().filter_map(|index| create_index(name, &migration.new, index)));
    statements
}

/// Each goes by way of a name of its own, since columns can swap theirs.
fn column_renames(migration: &Migration) -> Vec<String> {
    let mut first_steps = Vec::new();
    let mut second_steps = Vec::new();
    for (position, column) in migration.new.columns.iter().enumerate() {
        let former = migration.former_position(position).map(|former| &migration.old.columns[former].name);
        if let Some(former) = former.filter(|former| **former != column.name) {
            first_steps.push(format!("RENAME COLUMN {} TO binferry_renamed_{position}", column_name(former)));
            second_steps.push(format!("RENAME COLUMN binferry_renamed_{position} TO {}", column_name(&column.name)));
        }
    }
    [first_steps, second_steps].concat()
}

fn redefinition(old: &Column, new: &Column) -> Vec<String> {
    let alter = format!("ALTER COLUMN {}", column_name(&new.name));
    let mut steps = Vec::new();
    if declared_type(old) != declared_type(new) {
        steps.push(format!("{alter} TYPE {}", declared_type(new)));
    }
    if old.is_nullable != new.is_nullable {
        steps.push(format!("{alter} {} NOT NULL", if new.is_nullable { "DROP" } else { "SET" }));
    }
    steps
}

fn addition(column: &Column, filling: Tuple) -> Vec<String> {
    let add = format!("ADD COLUMN {}", column_item(column));
    let Some(input) = Input::of(column, filling.cell(0)) else { return vec![add] };
    let mut literal = Vec::new();
    input.write_literal(&mut literal);
    vec![
        format!("{add} DEFAULT {}", String::from_utf8_lossy(&literal)),
        format!("ALTER COLUMN {} DROP DEFAULT", column_name(&column.name)),
    ]
}

/// It goes by way of a name of its own, since the old name may be taken in the new schema.
pub fn rename(from: &TableName, to: &TableName) -> Vec<String> {
    let step = |from: &TableName, to: &TableName| {
        format!("ALTER TABLE {} RENAME TO {}", table_name(from), quoted(&names::of_table(&to.table)))
    };
    if from.database == to.database {
        return vec![step(from, to)];
    }
    let leaving = TableName::new(&from.database, "binferry_renamed");
    let arriving = TableName::new(&to.database, &leaving.table);
    vec![
        step(from, &leaving),
        format!("ALTER TABLE {} SET SCHEMA {}", table_name(&leaving), schema_name(to)),
        step(&arriving, to),
    ]
}
