//! Values to and from the SQL of MariaDB and MySQL. The session must have utf8mb4, and take backslash escapes.

use crate::base::error::{Error, Result};
use crate::base::escape::sql_string;
use crate::binlog::charset::Charset;
use crate::binlog::value::Value;
use crate::input::source::server::nullable_values;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::quote_identifier;
use crate::tables::model::{Cell, Column};
use crate::tables::target::contract::Spelling;

/// Longer than any key, so that a condition on keys is UTF-8. Beyond it, doubling a value could overflow a packet.
const MOST_HEX_BYTES: usize = 4096;

pub struct MySqlSpelling;

impl Spelling for MySqlSpelling {
    fn column_name(&self, name: &str) -> String {
        quote_identifier(name)
    }

    #[inline]
    fn write_literal(&self, column: &Column, cell: Cell, out: &mut Vec<u8>) {
        match cell {
            Cell::Null | Cell::Absent => out.extend_from_slice(b"NULL"),
            Cell::NoLabel => out.push(b'0'),
            Cell::Number(digits) => {
                out.extend_from_slice(digits);
                // Without an exponent it would be a DECIMAL, which has no -0.
                if matches!(column.data_type, DataType::Float | DataType::Double) && !digits.contains(&b'e') {
                    out.extend_from_slice(b"e0");
                }
            }
            Cell::Text(text) => sql_string(text, out),
            Cell::Bytes(bytes) => {
                write_bytes(bytes, column.charset.filter(|_| column.is_string()).unwrap_or(Charset::Binary), out)
            }
        }
    }
}

fn write_bytes(bytes: &[u8], charset: Charset, out: &mut Vec<u8>) {
    out.push(b'_');
    out.extend_from_slice(charset.name().as_bytes());
    if bytes.len() > MOST_HEX_BYTES {
        return sql_string(bytes, out);
    }
    out.extend_from_slice(b" X'");
    out.extend_from_slice(const_hex::encode(bytes).as_bytes());
    out.push(b'\'');
}

/// Appends a condition that holds for exactly this value, whatever the collation takes as equal.
pub fn write_exact_match(column: &Column, cell: Cell, out: &mut Vec<u8>) {
    let name = quote_identifier(&column.name);
    // MySQL takes a text that is compared with JSON as a string in JSON.
    if column.data_type == DataType::Json && cell != Cell::Null {
        out.extend_from_slice(b"TRUE");
    } else {
        out.extend_from_slice(format!("{name} <=> ").as_bytes());
        MySqlSpelling.write_literal(column, cell, out);
    }
    let (stored, content) = match cell {
        _ if column.is_binary() || !column.is_string() && column.data_type != DataType::Json => return,
        Cell::Text(text) => (format!("CONVERT({name} USING utf8mb4)"), text),
        Cell::Bytes(bytes) => (name, bytes),
        _ => return,
    };
    out.extend_from_slice(format!(" AND CAST({stored} AS BINARY) = ").as_bytes());
    write_bytes(content, Charset::Binary, out);
}

/// Spells the columns so that their values are printed in full, with text in UTF-8.
pub fn select_list(columns: &[&Column]) -> String {
    let selected = |column: &&Column| {
        let name = quote_identifier(&column.name);
        match column.data_type {
            // On its own, a FLOAT is printed with six digits.
            DataType::Float | DataType::Double => format!("{name} * 1e0"),
            // This also drops the zeros of ZEROFILL.
            DataType::Integer { .. } | DataType::Decimal | DataType::Bit | DataType::Year { .. } => {
                format!("{name} + 0")
            }
            _ if column.data_type.has_charset() && !column.is_binary() => format!("CONVERT({name} USING utf8mb4)"),
            _ => name,
        }
    };
    columns.iter().map(selected).collect::<Vec<_>>().join(", ")
}

/// The values in a row's packet, for a SELECT of [`select_list`].
pub fn selected_values<'a>(columns: &[&Column], packet: &'a [u8]) -> Result<Vec<Value<'a>>> {
    let value = |(column, printed): (&&Column, Option<&'a [u8]>)| {
        let Some(printed) = printed else { return Some(Value::Null) };
        let double = || str::from_utf8(printed).ok()?.parse::<f64>().ok();
        Some(match column.data_type {
            DataType::Float => Value::Float(double()? as f32),
            DataType::Double => Value::Double(double()?),
            DataType::Integer { .. } | DataType::Decimal | DataType::Bit | DataType::Year { .. } => {
                Value::Decimal(printed)
            }
            _ if column.is_binary() => Value::Bytes(printed),
            _ => Value::Text(printed),
        })
    };
    let printed = nullable_values(packet).filter(|printed| printed.len() == columns.len());
    let values = printed.and_then(|printed| columns.iter().zip(printed).map(value).collect());
    values.ok_or_else(|| Error::lasting("a server's answer to a SELECT is garbled"))
}
