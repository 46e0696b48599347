//! CREATE TABLE and ALTER TABLE for PostgreSQL.

use super::names::{self, quoted};
use super::values::Input;
use crate::binlog::charset::Charset;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::tables::model::{Column, Index, Migration, ROWS_INDEX, Shape, Tuple};
use crate::tables::target::config::Cast;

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

/// As the server's `format_type` prints it.
pub fn declared_type(column: &Column, casts: &[Cast]) -> String {
    let ignores_case = column.collation.as_ref().is_some_and(|collation| collation.ends_with("_ci"));
    match column.data_type {
        _ if column.is_binary() => "bytea".into(),
        _ if column.is_boolean && casts.contains(&Cast::Boolean) => "boolean".into(),
        _ if column.is_string() && ignores_case && casts.contains(&Cast::Citext) => "citext".into(),
        DataType::Integer { bytes, unsigned } => match u32::from(bytes) * 8 + u32::from(unsigned) {
            ..=16 => "smallint".into(),
            17..=32 => "integer".into(),
            33..=64 => "bigint".into(),
            _ => "numeric(20,0)".into(),
        },
        DataType::Float => "real".into(),
        DataType::Double => "double precision".into(),
        DataType::Decimal => format!("numeric({},{})", column.precision, column.scale),
        DataType::Bit => format!("bit({})", column.precision),
        DataType::Year { .. } => "smallint".into(),
        DataType::Date => "date".into(),
        DataType::Time { digits } => format!("interval({digits})"),
        DataType::DateTime { digits } if !casts.contains(&Cast::Timestamptz) => {
            format!("timestamp({digits}) without time zone")
        }
        DataType::DateTime { digits } | DataType::Timestamp { digits } => format!("timestamp({digits}) with time zone"),
        DataType::Char { length: length @ 1.. } | DataType::VarChar { length: length @ 1.. } => {
            format!("character varying({length})")
        }
        // jsonb would drop white space, the order of keys and repeated keys.
        DataType::Json => "json".into(),
        DataType::Uuid => "uuid".into(),
        DataType::Inet4 | DataType::Inet6 => "inet".into(),
        _ => "text".into(),
    }
}

fn column_item(column: &Column, casts: &[Cast]) -> String {
    let nullability = if column.is_nullable { "" } else { " NOT NULL" };
    format!("{} {}{nullability}", column_name(&column.name), declared_type(column, casts))
}

/// The statements to run, in order.
pub fn create(name: &TableName, shape: &Shape, casts: &[Cast]) -> Vec<String> {
    let columns: Vec<_> = shape.columns.iter().map(|column| column_item(column, casts)).collect();
    let table = format!("CREATE TABLE {} ({})", table_name(name), columns.join(", "));
    let indexes = indexes_of(shape).into_iter().map(|index| index.creation(name));
    [table].into_iter().chain(indexes).chain(replica_identity(name, shape)).collect()
}

/// A table in a publication takes no update unless it has a primary key or this.
pub fn replica_identity(name: &TableName, shape: &Shape) -> Option<String> {
    let has_key = shape.indexes.iter().any(|index| index.kind == IndexKind::Primary);
    (!has_key).then(|| format!("ALTER TABLE {} REPLICA IDENTITY FULL", table_name(name)))
}

/// An index as PostgreSQL has it. Its names are quoted.
pub struct OwnIndex {
    pub name: String,
    pub kind: IndexKind,
    pub is_hash: bool,
    pub columns: Vec<String>,
}

pub fn indexes_of(shape: &Shape) -> Vec<OwnIndex> {
    shape.indexes.iter().filter_map(|index| OwnIndex::of(shape, index)).collect()
}

impl OwnIndex {
    /// It holds whole values. `None` for one on JSON, which has no order.
    pub fn of(shape: &Shape, index: &Index) -> Option<Self> {
        let columns: Vec<_> = shape.parts_of(index).map(|(_, column)| column).collect();
        if columns.iter().any(|column| column.data_type == DataType::Json) {
            return None;
        }
        let is_key = columns
            .iter()
            .map(|column| &column.name)
            .eq(shape.key.iter().map(|&position| &shape.columns[position].name));
        let may_overflow = columns.iter().map(|column| entry_bytes(column)).sum::<u64>() > MOST_ENTRY_BYTES;
        let name = quoted(&names::of_index(index));
        if !may_overflow || index.kind == IndexKind::Primary || index.kind == IndexKind::Unique && is_key {
            let columns = columns.iter().map(|column| column_name(&column.name)).collect();
            return Some(Self { name, kind: index.kind, is_hash: false, columns });
        }
        // The last column of a keyless table's index is as likely to tell rows apart as the first.
        let hashed = if index.name == ROWS_INDEX { columns.last()? } else { columns.first()? };
        let columns = vec![column_name(&hashed.name)];
        (hashed.data_type != DataType::Bit).then_some(Self { name, kind: IndexKind::Plain, is_hash: true, columns })
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.kind, self.is_hash, &self.columns) == (other.kind, other.is_hash, &other.columns)
    }

    pub fn creation(&self, table: &TableName) -> String {
        let (name, table, columns) = (&self.name, table_name(table), self.columns.join(", "));
        match self.kind {
            IndexKind::Primary => format!("ALTER TABLE {table} ADD CONSTRAINT {name} PRIMARY KEY ({columns})"),
            IndexKind::Unique => format!("CREATE UNIQUE INDEX {name} ON {table} ({columns})"),
            IndexKind::Plain if self.is_hash => format!("CREATE INDEX {name} ON {table} USING hash ({columns})"),
            IndexKind::Plain => format!("CREATE INDEX {name} ON {table} ({columns})"),
        }
    }

    pub fn removal(&self, table: &TableName) -> String {
        match self.kind {
            IndexKind::Primary => format!("ALTER TABLE {} DROP CONSTRAINT {}", table_name(table), self.name),
            _ => format!("DROP INDEX IF EXISTS {}.{}", schema_name(table), self.name),
        }
    }
}

/// Text is in UTF-8 here, whichever charset it had.
fn entry_bytes(column: &Column) -> u64 {
    let is_converted =
        column.is_string() && !column.is_binary() && column.charset.is_some_and(|charset| charset.max_char_len() < 3);
    let bytes = column.key_bytes(None);
    if is_converted { bytes / u64::from(column.charset.map_or(1, Charset::max_char_len)) * 3 } else { bytes }
}

/// The statements that follow the drops of indexes and columns, in order. An added column comes last.
pub fn alter(name: &TableName, migration: &Migration, casts: &[Cast]) -> Vec<String> {
    let mut steps = column_renames(migration);
    for (position, column) in migration.new.columns.iter().enumerate() {
        steps.extend(match migration.former_position(position) {
            Some(former) => redefinition(&migration.old.columns[former], column, casts),
            None => addition(column, Tuple(migration.filling(position)), casts),
        });
    }
    let added = migration.added_indexes().into_iter().filter_map(|index| OwnIndex::of(&migration.new, index));
    let identity = replica_identity(name, &migration.new).filter(|_| replica_identity(name, migration.old).is_none());
    let statements = steps.iter().map(|step| format!("ALTER TABLE {} {step}", table_name(name)));
    statements.chain(added.map(|index| index.creation(name))).chain(identity).collect()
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

fn redefinition(old: &Column, new: &Column, casts: &[Cast]) -> Vec<String> {
    let alter = format!("ALTER COLUMN {}", column_name(&new.name));
    let mut steps = Vec::new();
    if declared_type(old, casts) != declared_type(new, casts) {
        steps.push(format!("{alter} TYPE {}", declared_type(new, casts)));
    }
    if old.is_nullable != new.is_nullable {
        steps.push(format!("{alter} {} NOT NULL", if new.is_nullable { "DROP" } else { "SET" }));
    }
    steps
}

fn addition(column: &Column, filling: Tuple, casts: &[Cast]) -> Vec<String> {
    let add = format!("ADD COLUMN {}", column_item(column, casts));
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
