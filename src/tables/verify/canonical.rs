//! One spelling for each value, so that equal values from two kinds of server have equal bytes.

use std::net::IpAddr;

use chrono::{Datelike, NaiveDate};
use serde::de::IgnoredAny;

use crate::schema::sql::ddl::DataType;
use crate::tables::model::{Cell, Column, Tuple};

const NO_DATE: &[u8] = b"-infinity";

#[derive(Clone, Copy)]
pub struct Rules {
    /// Put PostgreSQL's substitutes in the place of the source's values that it cannot hold.
    pub substitutes: bool,
    /// A user has chosen the types, which may print a number or a JSON document in another way.
    pub has_other_types: bool,
}

/// Appends a row.
pub fn write_row(columns: &[Column], row: Tuple, rules: Rules, out: &mut Vec<u8>) {
    for (column, cell) in columns.iter().zip(row.cells()) {
        match cell {
            Cell::Number(b"-0") => Cell::Number(b"0").write(out),
            Cell::Number(digits) if rules.has_other_types && !digits.contains(&b'e') => {
                Cell::Number(without_trailing_zeros(digits)).write(out)
            }
            Cell::Text(text)
                if rules.has_other_types
                    && column.data_type == DataType::Json
                    && let Ok(mut document) = serde_json::from_slice::<serde_json::Value>(text) =>
            {
                document.sort_all_objects();
                Cell::Text(document.to_string().as_bytes()).write(out);
            }
            Cell::Text(text) => match rules.substitutes.then(|| substitute(column, text)).flatten() {
                Some(substitute) => Cell::Text(&substitute).write(out),
                None => write_text(column, text, out),
            },
            // Text that is no UTF-8 is bytes in SQLite.
            Cell::Bytes(text) if !column.is_binary() => Cell::Text(text).write(out),
            _ => cell.write(out),
        }
    }
}

fn without_trailing_zeros(mut text: &[u8]) -> &[u8] {
    if text.contains(&b'.') {
        while let [rest @ .., b'0'] = text {
            text = rest;
        }
    }
    text.strip_suffix(b".").unwrap_or(text)
}

fn write_text(column: &Column, text: &[u8], out: &mut Vec<u8>) {
    match column.data_type {
        DataType::Time { .. } | DataType::DateTime { .. } | DataType::Timestamp { .. } => {
            Cell::Text(without_trailing_zeros(text)).write(out)
        }
        DataType::Inet4 | DataType::Inet6 => {
            let address = String::from_utf8_lossy(text).parse::<IpAddr>().map(|address| address.to_string());
            Cell::Text(address.as_ref().map_or(text, String::as_bytes)).write(out);
        }
        _ => Cell::Text(text).write(out),
    }
}

/// The manual's rules, stated apart from the code that the copy follows them with.
fn substitute(column: &Column, text: &[u8]) -> Option<Vec<u8>> {
    let as_str = || String::from_utf8_lossy(text);
    match column.data_type {
        DataType::Date | DataType::DateTime { .. } | DataType::Timestamp { .. } => {
            let date = as_str().get(..10).and_then(|date| date.parse::<NaiveDate>().ok());
            date.is_none_or(|date| date.year() == 0).then(|| NO_DATE.to_vec())
        }
        DataType::Json => {
            serde_json::from_slice::<IgnoredAny>(text).is_err().then(|| serde_json::json!(as_str()).to_string().into())
        }
        _ => (text.contains(&0) || str::from_utf8(text).is_err()).then(|| as_str().replace('\0', "\u{FFFD}").into()),
    }
}

/// Whether the source may have another value than this one.
pub fn may_be_substitute(cell: Cell) -> bool {
    matches!(cell, Cell::Text(text) if text == NO_DATE || String::from_utf8_lossy(text).contains('\u{FFFD}'))
}
