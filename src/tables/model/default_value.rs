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
        ColumnDefault::Unstated => return implicit_value(column).map(|value| padded(column, value)),
        ColumnDefault::Literal(Literal::Text(text)) if column.data_type != DataType::Bit => text,
        // A number in a column of text may have been written as bits.
        ColumnDefault::Literal(Literal::Number(digits)) if !column.data_type.has_charset() => digits,
        _ => return None,
    };
    stated_value(column, text).map(|value| padded(column, value))
}

fn tuple_of(value: Value) -> Vec<u8> {
    let mut tuple = Vec::new();
    write_value(value, &mut tuple);
    tuple
}

/// With all the digits that the log and SELECT give it.
fn padded(column: &Column, value: Value) -> Vec<u8> {
    let (text, digits) = match (value, &column.data_type) {
        (Value::Decimal(text), _) => (text, column.scale),
        (Value::Temporal(text), DataType::Time { digits } | DataType::DateTime { digits }) => (text, *digits),
        _ => return tuple_of(value),
    };
    let text = String::from_utf8_lossy(text);
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let text = if digits == 0 { whole.into() } else { format!("{whole}.{fraction:0<0$}", usize::from(digits)) };
    tuple_of(if column.data_type == DataType::Decimal {
        Value::Decimal(text.as_bytes())
    } else {
        Value::Temporal(text.as_bytes())
    })
}

fn implicit_value(column: &Column) -> Option<Value<'_>> {
    use DataType::*;
    Some(match &column.data_type {
        Integer { .. } | Bit | Year { .. } => Value::Unsigned(0),
        Float | Double => Value::Double(0.0),
        Decimal => Value::Decimal(b"0"),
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
            let whole = text.split('.').next().unwrap_or_default();
            let is_shortest = whole.parse::<i64>().is_ok_and(|number| number.to_string() == whole);
            let is_exact =
                is_plain(b"-.") && is_shortest && text.parse::<f64>().is_ok() && fraction_digits <= column.scale.into();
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
        DataType::Enum(labels) | DataType::Set(labels) => (column.has_distinct_labels()
            && labels.iter().any(|label| label == text))
        .then_some(Value::Text(text.as_bytes())),
        // MySQL can drop the default of a TEXT.
        DataType::Text { .. } if !column.is_binary() => {
            (text.is_empty() && !column.is_nullable).then_some(Value::Text(b""))
        }
        DataType::Char { length } | DataType::VarChar { length } if !column.is_binary() => {
            // Other characters pass through the connection's charset. An empty text can mean NULL.
            let is_storable = text.is_ascii()
                && text.len() <= *length as usize
                && !(text.is_empty() && column.is_nullable)
                && column.charset != Some(Charset::Swe7);
            (is_storable && !text.ends_with(' ')).then_some(Value::Text(text.as_bytes()))
        }
        _ => None,
    }
}
