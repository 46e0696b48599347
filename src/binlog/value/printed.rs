//! Values as a server prints them for SELECT or a dump. They decode to what the log's own bytes would.

use super::decoded::Value;
use crate::binlog::charset::Charset;
use crate::binlog::{Decoded, Malformed};

const NO_NUMBER: Malformed = Malformed::new("a number is not valid");

/// Strings are printed as they are stored, and so need none of these.
#[derive(Debug, Clone, Copy)]
pub enum Printed {
    Signed,
    Unsigned,
    Float,
    Double,
    Decimal,
    Temporal,
    /// The empty text stands for a refused label, unless it is a label itself. [`Printed::NO_LABEL`] always does.
    Enum {
        charset: Charset,
        has_empty_label: bool,
    },
    Set(Charset),
}

impl Printed {
    /// It is no text in UTF-8.
    pub const NO_LABEL: &[u8] = b"\xFF";

    pub(super) fn decode<'a>(self, raw: &'a [u8], buffer: &'a mut String) -> Decoded<Value<'a>> {
        const NO_LABEL_TEXT: Malformed = Malformed::new("a label is no text in its charset");
        Ok(match self {
            Self::Signed => Value::Signed(number(raw)?),
            Self::Unsigned => Value::Unsigned(number(raw)?),
            // The server prints the double that the float widens to.
            Self::Float => Value::Float(finite(raw)? as f32),
            Self::Double => Value::Double(finite(raw)?),
            Self::Decimal if raw.is_empty() || !is_made_of(raw, b"-.") => return Err(NO_NUMBER),
            Self::Decimal => Value::Decimal(without_zero_fill(raw)),
            Self::Temporal if is_made_of(raw, b"-: .") => Value::Temporal(raw),
            Self::Temporal => return Err(Malformed::new("a date or time value is not valid")),
            Self::Enum { has_empty_label, .. } if raw == if has_empty_label { Self::NO_LABEL } else { b"" } => {
                Value::NoLabel
            }
            Self::Enum { charset, .. } => Value::Text(charset.decode(raw, buffer).ok_or(NO_LABEL_TEXT)?.as_bytes()),
            Self::Set(charset) => Value::Set(charset.decode(raw, buffer).ok_or(NO_LABEL_TEXT)?.as_bytes()),
        })
    }
}

fn number<T: std::str::FromStr>(raw: &[u8]) -> Decoded<T> {
    str::from_utf8(raw).ok().and_then(|text| text.parse().ok()).ok_or(NO_NUMBER)
}

fn finite(raw: &[u8]) -> Decoded<f64> {
    number(raw).ok().filter(|number: &f64| number.is_finite()).ok_or(NO_NUMBER)
}

/// Formats copy such text unescaped.
fn is_made_of(raw: &[u8], marks: &[u8]) -> bool {
    raw.iter().all(|byte| byte.is_ascii_digit() || marks.contains(byte))
}

fn without_zero_fill(mut digits: &[u8]) -> &[u8] {
    while let [b'0', b'0'..=b'9', ..] = digits {
        digits = &digits[1..];
    }
    digits
}
