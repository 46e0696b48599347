//! Tables as the server's SELECT shows them, and as messages rebuild them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::database::Database;

/// A table's name, and its columns' names and literals in order.
pub type Row = (String, Vec<(String, String)>);
/// How many times each row is there.
pub type Rows = BTreeMap<Row, i64>;

/// Floats are compared by value. Test tables give such columns names that start with `float` or `double`.
fn comparable(table: &str, columns: impl Iterator<Item = (String, String)>) -> Row {
    let column = |(name, literal): (String, String)| match literal.parse::<f64>() {
        Ok(number) if name.starts_with("float") => (name, (number as f32 + 0.0).to_string()),
        Ok(number) if name.starts_with("double") => (name, (number + 0.0).to_string()),
        _ => (name, literal),
    };
    (table.to_owned(), columns.map(column).collect())
}

pub fn add(rows: &mut Rows, row: Row, count: i64) {
    *rows.entry(row.clone()).or_default() += count;
    if rows[&row] == 0 {
        rows.remove(&row);
    }
}

pub fn select(database: &mut Database, table: &str) -> Rows {
    let columns = database.rows(&format!("SELECT column_name, data_type FROM information_schema.columns WHERE table_schema = 'd' AND table_name = '{table}' ORDER BY ordinal_position"));
    select_columns(database, table, &columns)
}

/// `columns` has each one's name and type.
pub fn select_columns(database: &mut Database, table: &str, columns: &[Vec<String>]) -> Rows {
    let literal = |column: &Vec<String>| {
        let name = format!("`{}`", column[0].replace('`', "``"));
        match column[1].as_str() {
            "float" | "double" => format!("CAST({name} AS DOUBLE)"),
            "decimal" | "year" | "bit" | "tinyint" | "smallint" | "mediumint" | "int" | "bigint" => {
                format!("{name} + 0")
            }
            kind if ["binary", "blob", "geom", "point", "linestring", "polygon"]
                .iter()
                .any(|part| kind.contains(part)) =>
            {
                format!("CONCAT('X''', HEX({name}), '''')")
            }
            _ => format!("QUOTE(CAST({name} AS CHAR CHARACTER SET utf8mb4))"),
        }
    };
    let mut rows = Rows::new();
    if !columns.is_empty() {
        for values in database
            .rows(&format!("SELECT {} FROM d.`{table}`", columns.iter().map(literal).collect::<Vec<_>>().join(", ")))
        {
            add(&mut rows, comparable(table, columns.iter().map(|column| column[0].clone()).zip(values)), 1);
        }
    }
    rows
}

pub fn image(message: &Value, side: &str) -> Option<Row> {
    let columns = message[side].as_object().filter(|columns| !columns.is_empty())?;
    Some(comparable(
        message["Table"].as_str()?,
        columns.iter().map(|(name, literal)| (name.clone(), literal.as_str().unwrap().to_owned())),
    ))
}

/// The net effect of messages.
pub fn replay<'a>(messages: impl IntoIterator<Item = &'a Value>) -> Rows {
    let mut rows = Rows::new();
    for message in messages {
        image(message, "Old").into_iter().for_each(|row| add(&mut rows, row, -1));
        image(message, "Data").into_iter().for_each(|row| add(&mut rows, row, 1));
    }
    rows
}

/// The table that a consumer has who writes each row over the one with the same first column, repeats and all.
pub fn upsert<'a>(messages: impl IntoIterator<Item = &'a Value>) -> Rows {
    let mut by_key = BTreeMap::new();
    for message in messages {
        image(message, "Old").map(|row| by_key.remove(&row.1[0]));
        image(message, "Data").map(|row| by_key.insert(row.1[0].clone(), row));
    }
    by_key.into_values().map(|row| (row, 1)).collect()
}

/// Holds the net effect of a table's messages against the server's SELECT.
#[track_caller]
pub fn assert_equal_to_select(messages: &[Value], database: &mut Database, table: &str) {
    let selected = select(database, table);
    assert!(!selected.is_empty(), "{table} has no rows");
    assert_eq!(replay(messages.iter().filter(|message| message["Table"] == table)), selected);
}
