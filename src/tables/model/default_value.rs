//! The value that existing rows get in an added column, where the statement leaves no doubt of it.

use chrono::{NaiveDate, NaiveDateTime};

use super::column::Column;
use super::tuple::write_value;
use crate::binlog::charset::Charset;
use crate::binlog::value::Value;
use crate::schema::sql::ddl::{ColumnDefault, DataType};
use crate::schema::sql::dml::Literal;

/// A tuple of one cell. `None` if only the server knows the value.
pub fn added_value(column: &Column, default: &ColumnDefault) -> Option<Vec<u8>> {
    if column.auto_increment || column.generation.is_some() {
        return None;
    }
    let text = match default {
        ColumnDefault::Literal(Literal::Null) => return Some(tuple_of(Value::Null)),
        _ if column.mask.is_some() => return None,
        // A TIMESTAMP's unstated default, and its time zone, depend on the session.
        _ if matches!(column.data_type, DataType::Timestamp { .. }) => return None,
        ColumnDefault::Unstated if column.is_nullable => return Some(tuple_of(Value::Null)),
        ColumnDefault::Unstated => return implicit_value(column).map(tuple_of),
        ColumnDefault::Literal(Literal::Text(text)) if column.data_type != DataType::Bit => text,
        // A number in a column of text may have been written as bits.
        ColumnDefault::Literal(Literal::Number(digits)) if !column.data_type.has_charset() => digits,
        _ => return None,
    };
    stated_value(column, text).map(tuple_of)
}

fn tuple_of(value: Value) -> Vec<u8> {
    let mut tuple = Vec::new();
    write_value(value, &mut tuple);
    tuple
}

fn implicit_value(column: &Column) -> Option<Value<'_>> {
    use DataType::*;
    Some(match &column.data_type {
        Integer { .. } | Float | Double | Decimal | Bit | Year { .. } => Value::Unsigned(0),
        Date => Value::Temporal(b"0000-00-00"),
        Time { .. } => Value::Temporal(b"00:00:00"),
        DateTime { .. } => Value::Temporal(b"0000-00-00 00:00:00"),
        VarChar { .. } | Text { .. } if column.is_binary() => Value::Bytes(b""),
        Char { .. } | VarChar { .. } | Text { .. } | Set(_) if !column.is_binary() => Value::Text(b""),
        Enum(labels) => Value::Text(labels.first()?.as_bytes()),
        _ => return None,
    })
}

/// `None` if the server would round, pad or convert the text.
fn stated_value<'a>(column: &Column, text: &'a str) -> Option<Value<'a>> {
    let fraction_digits = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
    let is_plain = |separators: &[u8]| text.bytes().all(|byte| byte.is_ascii_digit() || separators.contains(&byte));
    let finite = || text.parse::<f64>().ok().filter(|number| number.is_finite() && column.precision == 0);
    match &column.data_type {
        DataType::Integer { unsigned: false, .. } => text.parse().ok().map(Value::Signed),
        DataType::Integer { .. } | DataType::Bit => text.parse().ok().map(Value::Unsigned),
        DataType::Float => finite().map(|number| Value::Float(number as f32)),
        DataType::Double => finite().map(Value::Double),
        DataType::Decimal => {
            let is_exact = is_plain(b"-.") && text.parse::<f64>().is_ok() && fraction_digits <= column.scale.into();
            is_exact.then_some(Value::Decimal(text.as_bytes()))
        }
        DataType::Date => {
            let date: NaiveDate = text.parse().ok()?;
            (date.to_string() == text).then_some(Value::Temporal(text.as_bytes()))
        }
        DataType::DateTime { digits } => {
            let time = NaiveDateTime::parse_from_str(text, "%Y-%m-%d %H:%M:%S%.f").ok()?;
            let is_exact =
                text.starts_with(&time.format("%Y-%m-%d %H:%M:%S").to_string()) && fraction_digits <= (*digits).into();
            is_exact.then_some(Value::Temporal(text.as_bytes()))
        }
        DataType::Enum(labels) | DataType::Set(labels) => {
            labels.iter().any(|label| label == text).then_some(Value::Text(text.as_bytes()))
        }
        DataType::Char { .. } | DataType::VarChar { .. } | DataType::Text { .. } | DataType::Json
            if !column.is_binary() =>
        {
            let is_storable = column.charset == Some(Charset::Utf8mb4) || text.is_ascii();
            (is_storable && !text.ends_with(' ')).then_some(Value::Text(text.as_bytes()))
        }
        _ => None,
    }
}
