//! CREATE TABLE and ALTER TABLE for MariaDB and MySQL.
//!
//! A copy's table has no defaults, foreign keys or computed columns, so the target writes no value of its own.

use std::collections::{HashMap, HashSet};

use super::values::MySqlSpelling;
use crate::base::escape::quoted;
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::schema::sql::ddl::{DataType, IndexKind, KeyPart};
use crate::schema::sql::quote_identifier;
use crate::schema::sql_type::name_of_defined;
use crate::tables::model::{Cell, Column, Index, Migration, Shape, Tuple};
use crate::tables::target::contract::Spelling;

/// The type in a server of this kind that holds all values of the column.
pub fn declared_type(column: &Column, flavour: Flavour, collation: Option<&str>) -> String {
    let name = name_of_defined(&column.data_type, column.charset);
    let declared = match &column.data_type {
        DataType::Integer { unsigned: true, .. } => format!("{name} unsigned"),
        // MySQL has no more digits after the point than 30.
        DataType::Decimal if flavour == Flavour::MySql && column.scale > 30 => "varchar(67) CHARACTER SET ascii".into(),
        DataType::Decimal => format!("{name}({},{})", column.precision, column.scale),
        DataType::Bit => format!("{name}({})", column.precision),
        DataType::Year { two_digits: true } => "tinyint".into(),
        DataType::Time { digits } | DataType::DateTime { digits } | DataType::Timestamp { digits } => {
            format!("{name}({digits})")
        }
        DataType::Char { length } | DataType::VarChar { length } => format!("{name}({length})"),
        // MySQL's own type would print the document in another way.
        DataType::Json => "longtext".into(),
        DataType::Enum(labels) | DataType::Set(labels) => {
            // A lenient session on the source can repeat a label.
            let mut seen = HashSet::new();
            let distinct: Vec<_> =
                labels.iter().filter(|label| seen.insert(*label)).map(|label| quoted(label)).collect();
            format!("{name}({})", distinct.join(","))
        }
        DataType::Geometry(kind) if kind == "geomcollection" => "geometrycollection".into(),
        DataType::Uuid | DataType::Inet4 | DataType::Inet6 if flavour == Flavour::MySql => {
            "varchar(45) CHARACTER SET ascii".into()
        }
        DataType::Vector => "longblob".into(),
        _ => name.into(),
    };
    let Some(charset) = charset_on(flavour, column).filter(|_| !column.is_binary()) else { return declared };
    let collate = collation.map(|collation| format!(" COLLATE {}", quote_identifier(collation))).unwrap_or_default();
    format!("{declared} CHARACTER SET {}{collate}", charset.name())
}

pub(super) fn charset_on(flavour: Flavour, column: &Column) -> Option<Charset> {
    column.charset.map(|charset| {
        if charset == Charset::Gb18030 && flavour == Flavour::MariaDb { Charset::Utf8mb4 } else { charset }
    })
}

/// The collations to try for a column, best first. The last ones take no two different texts as equal, so a unique
/// index holds all that the source's does.
pub(super) fn collation_choices(flavour: Flavour, column: &Column) -> Vec<String> {
    let Some(charset) = charset_on(flavour, column).filter(|&charset| charset != Charset::Binary) else {
        return Vec::new();
    };
    let exact = ["nopad_bin", "0900_bin", "bin"].map(|suffix| format!("{}_{suffix}", charset.name()));
    let labels = column.data_type.labels().unwrap_or_default();
    let tells_labels_apart =
        labels.iter().map(|label| label.to_lowercase()).collect::<HashSet<_>>().len() == labels.len();
    column.collation.iter().filter(|_| tells_labels_apart).cloned().chain(exact).collect()
}

pub(super) struct Definitions<'a> {
    pub flavour: Flavour,
    /// Whether the target has a collation, for all that were asked about.
    pub collations: &'a HashMap<String, bool>,
}

impl Definitions<'_> {
    pub fn create(&self, table: &str, shape: &Shape) -> String {
        let columns = shape.columns.iter().map(|column| self.column(column));
        let items: Vec<_> = columns.chain(shape.indexes.iter().map(|index| index_item(shape, index))).collect();
        format!("CREATE TABLE {table} ({}) ENGINE=InnoDB ROW_FORMAT=DYNAMIC", items.join(", "))
    }

    /// The statements to run, in order.
    pub fn alter(&self, table: &str, migration: &Migration) -> Vec<Vec<u8>> {
        let mut steps: Vec<Vec<u8>> = Vec::new();
        let mut default_drops = Vec::new();
        steps.extend(
            migration
                .dropped_indexes()
                .iter()
                .map(|index| format!("DROP INDEX {}", quote_identifier(&index.name)).into()),
        );
        steps.extend(
            migration
                .dropped_columns()
                .iter()
                .map(|column| format!("DROP COLUMN {}", quote_identifier(&column.name)).into()),
        );
        let is_in_order =
            (0..migration.new.columns.len()).filter_map(|position| migration.former_position(position)).is_sorted();
        for (position, column) in migration.new.columns.iter().enumerate() {
            let place = match position.checked_sub(1) {
                Some(previous) => format!(" AFTER {}", quote_identifier(&migration.new.columns[previous].name)),
                None => " FIRST".into(),
            };
            let item = self.column(column);
            if let Some(former) = migration.former_position(position).map(|former| &migration.old.columns[former]) {
                if self.column(former) != item || !is_in_order {
                    let place = if is_in_order { "" } else { &place };
                    steps.push(format!("CHANGE COLUMN {} {item}{place}", quote_identifier(&former.name)).into());
                }
                continue;
            }
            let mut step = format!("ADD COLUMN {item}").into_bytes();
            let filling = Tuple(migration.filling(position)).cell(0);
            if filling != Cell::Null {
                write_default(column, filling, &mut step);
                default_drops.push(format!("MODIFY COLUMN {item}").into());
            }
            step.extend_from_slice(place.as_bytes());
            steps.push(step);
        }
        steps.extend(
            migration.added_indexes().iter().map(|index| format!("ADD {}", index_item(&migration.new, index)).into()),
        );
        let statement =
            |steps: Vec<Vec<u8>>| [format!("ALTER TABLE {table} ").into_bytes(), steps.join(&b", "[..])].concat();
        [steps, default_drops].into_iter().filter(|steps| !steps.is_empty()).map(statement).collect()
    }

    /// With the best collation that the target has.
    pub fn declared_type(&self, column: &Column) -> String {
        let choices = collation_choices(self.flavour, column);
        let collation = choices.iter().find(|choice| self.collations.get(*choice) == Some(&true));
        declared_type(column, self.flavour, collation.map(String::as_str))
    }

    pub fn column(&self, column: &Column) -> String {
        let nullability = match column.data_type {
            _ if column.is_nullable => "NULL",
            // The source can have an empty value there, for which NULL is the substitute.
            DataType::Geometry(_) => "NULL",
            // Without a default, an older server would have it follow the clock.
            DataType::Timestamp { .. } => "NOT NULL DEFAULT 0",
            _ => "NOT NULL",
        };
        format!("{} {} {nullability}", quote_identifier(&column.name), self.declared_type(column))
    }
}

/// MySQL takes the default of a TEXT or a BLOB only as an expression.
fn write_default(column: &Column, value: Cell, out: &mut Vec<u8>) {
    out.extend_from_slice(if column.is_unbounded() { b" DEFAULT (" } else { b" DEFAULT " });
    MySqlSpelling.write_literal(column, value, out);
    if column.is_unbounded() {
        out.push(b')');
    }
}

pub(super) fn index_item(shape: &Shape, index: &Index) -> String {
    const SHARED_CHARACTERS: u32 = 700;
    let shortened = shape.is_oversize(index).then_some(SHARED_CHARACTERS / index.parts.len() as u32);
    let part = |(part, column): (&KeyPart, &Column)| {
        let can_be_cut = column.is_string() || column.is_unbounded();
        let cut =
            shortened.filter(|&length| can_be_cut && column.key_bytes(part.prefix) > column.key_bytes(Some(length)));
        let prefix = cut.or(part.prefix).map(|length| format!("({length})")).unwrap_or_default();
        format!("{}{prefix}", quote_identifier(&column.name))
    };
    let parts = shape.parts_of(index).map(part).collect::<Vec<_>>().join(", ");
    match index.kind {
        IndexKind::Primary => format!("PRIMARY KEY ({parts})"),
        IndexKind::Unique => format!("UNIQUE KEY {} ({parts})", quote_identifier(&index.name)),
        IndexKind::Plain => format!("KEY {} ({parts})", quote_identifier(&index.name)),
    }
}
