//! A value as text with no quoting.

use std::borrow::Cow;

use base64::Engine;

use crate::binlog::value::{Value, write_float};

/// A value without quotes, with bytes in base64, as filters, hashes and partition keys take it. `None` for NULL.
pub fn plain_text(value: Value) -> Option<String> {
    Some(String::from_utf8_lossy(&plain_bytes(value)?).into_owned())
}

/// The same in UTF-8, with no copy of a value that is text already.
pub fn plain_bytes(value: Value<'_>) -> Option<Cow<'_, [u8]>> {
    let mut spelled = Vec::new();
    match value {
        Value::Null => return None,
        Value::Decimal(text)
        | Value::EitherSign(text)
        | Value::Temporal(text)
        | Value::Text(text)
        | Value::Json(text)
        | Value::Set(text) => {
            return Some(text.into());
        }
        Value::Signed(number) => spelled = number.to_string().into(),
        Value::Unsigned(number) => spelled = number.to_string().into(),
        Value::Bytes(bytes) | Value::Geometry(bytes) => {
            spelled = base64::engine::general_purpose::STANDARD.encode(bytes).into();
        }
        Value::Float(number) => write_float(number, &mut spelled),
        Value::Double(number) => write_float(number, &mut spelled),
        Value::NoLabel => {}
    }
    Some(spelled.into())
}
