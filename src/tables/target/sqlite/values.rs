//! Values to and from SQLite. One that no type of it holds exactly is text.

use rusqlite::types::ValueRef;

use crate::binlog::value::Value;
use crate::schema::sql::ddl::DataType;
use crate::tables::model::{Cell, Column, write_value};

/// Gives the double with these bits. SQLite can round the digits of a literal otherwise.
pub const EXACT_DOUBLE: &str = "binferry_double";

pub fn stored<'a>(column: &Column, cell: Cell<'a>) -> ValueRef<'a> {
    match cell {
        Cell::Null | Cell::Absent => ValueRef::Null,
        Cell::NoLabel => ValueRef::Text(b""),
        Cell::Text(text) => ValueRef::Text(text),
        Cell::Bytes(bytes) => ValueRef::Blob(bytes),
        Cell::Number(digits) => {
            let text = str::from_utf8(digits).unwrap_or_default();
            let number = match column.data_type {
                DataType::Decimal => None,
                DataType::Float | DataType::Double => text.parse().ok().map(ValueRef::Real),
                _ => text.parse().ok().map(ValueRef::Integer),
            };
            number.unwrap_or(ValueRef::Text(digits))
        }
    }
}

pub fn write_literal(value: ValueRef, out: &mut Vec<u8>) {
    let literal = match value {
        ValueRef::Null => "NULL".into(),
        ValueRef::Integer(number) => number.to_string(),
        ValueRef::Real(number) => format!("{EXACT_DOUBLE}({})", number.to_bits() as i64),
        ValueRef::Text(text) => match str::from_utf8(text).ok().filter(|text| !text.contains('\0')) {
            Some(text) => format!("'{}'", text.replace('\'', "''")),
            None => format!("(X'{}' || '')", const_hex::encode(text)),
        },
        ValueRef::Blob(bytes) => format!("X'{}'", const_hex::encode(bytes)),
    };
    out.extend_from_slice(literal.as_bytes());
}

/// Appends a selected value to a tuple.
pub fn write_selected(column: &Column, value: ValueRef, out: &mut Vec<u8>) {
    let is_number = |text: &[u8]| {
        matches!(column.data_type, DataType::Integer { .. } | DataType::Decimal | DataType::Bit)
            && text.iter().all(|byte| byte.is_ascii_digit() || b"-.".contains(byte))
    };
    let value = match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Signed(number),
        ValueRef::Real(number) => Value::Double(number),
        ValueRef::Text(digits) if is_number(digits) => Value::Decimal(digits),
        ValueRef::Text(text) => Value::Text(text),
        ValueRef::Blob(bytes) => Value::Bytes(bytes),
    };
    write_value(value, out);
}
