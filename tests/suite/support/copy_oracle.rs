//! Compares a table on the source and on a target, by SELECT alone and with no code of binferry's.

use super::copy::Target;
use super::database::Database;

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Exact,
    Bits,
    Float,
    Date,
    Time,
    Json,
    Text,
    Bytes,
}

fn class_of(data_type: &str, charset: &str) -> Class {
    match data_type {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "decimal" | "year" => Class::Exact,
        "bit" => Class::Bits,
        "float" | "double" => Class::Float,
        "date" | "datetime" | "timestamp" => Class::Date,
        "time" => Class::Time,
        "json" => Class::Json,
        "uuid" | "inet4" | "inet6" => Class::Text,
        _ if charset == "NULL" => Class::Bytes,
        _ => Class::Text,
    }
}

/// Each gives the hex digits of a value's text or bytes, or the word NULL.
fn on_server(name: &str, class: Class) -> String {
    match class {
        Class::Exact | Class::Bits => format!("HEX(CONCAT(`{name}` + 0))"),
        Class::Float => format!("HEX(CONCAT(`{name}` * 1e0))"),
        Class::Bytes => format!("HEX(`{name}`)"),
        _ => format!("HEX(CONVERT(`{name}` USING utf8mb4))"),
    }
}

fn on_target(target: &Target, name: &str, class: Class) -> String {
    match (target, class) {
        (Target::Database(_), _) => on_server(name, class),
        (Target::Postgres(_), Class::Bytes) => format!("encode(\"{name}\", 'hex')"),
        (Target::Postgres(_), Class::Float) => format!("encode(\"{name}\"::float8::text::bytea, 'hex')"),
        (Target::Postgres(_), _) => format!("encode(convert_to(\"{name}\"::text, 'UTF8'), 'hex')"),
        (Target::Sqlite(_), Class::Float) => format!("\"{name}\""),
        (Target::Sqlite(_), _) => format!("iif(\"{name}\" IS NULL, NULL, hex(\"{name}\"))"),
    }
}

fn decoded(digits: &str) -> String {
    String::from_utf8_lossy(&const_hex::decode(digits).unwrap()).into_owned()
}

/// What the manual says that PostgreSQL has for the source's value, in the source's spelling.
fn for_postgres(text: String, class: Class) -> String {
    match class {
        Class::Date if text.starts_with("0000") || text[..10].parse::<chrono::NaiveDate>().is_err() => {
            "-infinity".into()
        }
        Class::Date | Class::Time if text.contains('.') => text.trim_end_matches('0').trim_end_matches('.').into(),
        Class::Json if serde_json::from_str::<serde::de::IgnoredAny>(&text).is_err() => {
            serde_json::json!(text).to_string()
        }
        _ => text.replace('\0', "\u{FFFD}"),
    }
}

fn from_postgres(text: String, class: Class) -> String {
    match class {
        Class::Bits => u64::from_str_radix(&text, 2).unwrap().to_string(),
        Class::Date => text.replace("+00", ""),
        _ => text,
    }
}

/// A table's rows at one moment.
pub struct Selected {
    pub table: String,
    columns: Vec<(String, Class)>,
    rows: Vec<Vec<String>>,
}

fn query(table: &str, columns: &[(String, Class)], spell: impl Fn(&str, Class) -> String) -> String {
    format!(
        "SELECT {} FROM d.{table}",
        columns.iter().map(|(name, class)| spell(name, *class)).collect::<Vec<_>>().join(", ")
    )
}

/// `None` if they are equal.
pub fn difference(source: &mut Database, target: &mut Target, table: &str) -> Option<String> {
    difference_from(&select(source, table), target)
}

pub fn select(source: &mut Database, table: &str) -> Selected {
    let columns = source.rows(&format!(
        "SELECT column_name, data_type, character_set_name FROM information_schema.columns
         WHERE table_schema = 'd' AND table_name = '{table}' ORDER BY ordinal_position"
    ));
    // MariaDB's JSON is text with a check.
    let creation = source.rows(&format!("SHOW CREATE TABLE d.{table}")).concat().concat();
    let class = |column: &[String]| match creation.contains(&format!("json_valid(`{}`)", column[0])) {
        true => Class::Json,
        false => class_of(&column[1], &column[2]),
    };
    let columns: Vec<_> = columns.iter().map(|column| (column[0].clone(), class(column))).collect();
    Selected { table: table.into(), rows: source.rows(&query(table, &columns, on_server)), columns }
}

pub fn difference_from(Selected { table, columns, rows }: &Selected, target: &mut Target) -> Option<String> {
    let (is_postgres, is_sqlite) = (matches!(target, Target::Postgres(_)), matches!(target, Target::Sqlite(_)));
    let normal = |rows: Vec<Vec<String>>, is_source: bool| {
        let cell = |(shown, &(_, class)): (String, &(String, Class))| match class {
            _ if shown == "NULL" => None,
            Class::Float => {
                let digits = if is_sqlite && !is_source { shown } else { decoded(&shown) };
                Some((digits.parse::<f64>().unwrap() + 0.0).to_string())
            }
            Class::Bytes => Some(shown.to_lowercase()),
            _ if is_postgres && is_source => Some(for_postgres(decoded(&shown), class)),
            _ if is_postgres => Some(from_postgres(decoded(&shown), class)),
            _ => Some(decoded(&shown)),
        };
        let mut rows: Vec<Vec<_>> =
            rows.into_iter().map(|row| row.into_iter().zip(columns).map(cell).collect()).collect();
        rows.sort();
        rows
    };
    let expected = normal(rows.clone(), true);
    let found = normal(target.rows(&query(table, columns, |name, class| on_target(target, name, class))), false);
    let only_in = |ours: &[Vec<_>], theirs: &[Vec<_>]| {
        ours.iter().filter(|row| !theirs.contains(row)).take(2).cloned().collect::<Vec<_>>()
    };
    (expected != found).then(|| {
        let names: Vec<_> = columns.iter().map(|(name, _)| name).collect();
        format!(
            "{table} {names:?}: the source has {:?}, and the copy {:?}",
            only_in(&expected, &found),
            only_in(&found, &expected)
        )
    })
}
