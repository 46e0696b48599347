//! A value as text with no quoting.

use base64::Engine;

use crate::binlog::value::{Value, write_float};

/// A value without quotes, with bytes in base64, as filters, hashes and partition keys take it. `None` for NULL.
pub fn plain_text(value: Value) -> Option<String> {
    let mut float = Vec::new();
    let text = match value {
        Value::Null => return None,
        Value::Signed(number) => return Some(number.to_string()),
        Value::Unsigned(number) => return Some(number.to_string()),
        Value::Bytes(bytes) | Value::Geometry(bytes) => {
            return Some(base64::engine::general_purpose::STANDARD.encode(bytes));
        }
        Value::Float(number) => {
            write_float(number, &mut float);
            &float
        }
        Value::Double(number) => {
            write_float(number, &mut float);
            &float
        }
        Value::NoLabel => &[][..],
        Value::Decimal(text) | Value::Temporal(text) | Value::Text(text) | Value::Json(text) | Value::Set(text) => text,
    };
    Some(String::from_utf8_lossy(text).into_owned())
}
