//! Values to and from PostgreSQL's text. The session must be in UTC, with ISO dates.

use std::borrow::Cow;

use chrono::NaiveDate;
use serde::de::IgnoredAny;

use super::names;
use crate::base::escape;
use crate::binlog::value::Value;
use crate::schema::sql::ddl::DataType;
use crate::tables::model::{Cell, Column, write_value};

/// Why a value is not stored as it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Substitution {
    /// It alone becomes `-infinity` by default, so it can be told again.
    ZeroDate,
    Date,
    Character,
    Json,
}

impl Substitution {
    pub fn describe(self) -> &'static str {
        match self {
            Self::ZeroDate => "a zero date, which becomes -infinity",
            Self::Date => "an invalid date, which becomes -infinity",
            Self::Character => "a NUL or bytes that are no text, which become U+FFFD",
            Self::Json => "text that is no valid JSON, which becomes a JSON string",
        }
    }
}

/// A value as PostgreSQL reads it, before any quoting.
pub struct Input<'a> {
    pub text: Cow<'a, [u8]>,
    pub substitution: Option<Substitution>,
    /// The text is the bytes themselves. They are spelled in hex only where they are written, as they can be many.
    is_binary: bool,
}

impl<'a> Input<'a> {
    /// `None` for NULL.
    #[inline]
    pub fn of(column: &Column, cell: Cell<'a>) -> Option<Self> {
        let content = cell.content()?;
        let exact = |text| Self { text, substitution: None, is_binary: false };
        Some(match &column.data_type {
            _ if column.is_binary() => Self { is_binary: true, ..exact(content.into()) },
            DataType::Bit => {
                let bits = str::from_utf8(content).ok().and_then(|digits| digits.parse::<u64>().ok());
                exact(bits.map_or(content.into(), |bits| {
                    format!("{bits:00$b}", usize::from(column.precision)).into_bytes().into()
                }))
            }
            DataType::Date | DataType::DateTime { .. } | DataType::Timestamp { .. }
                if !starts_with_real_date(content) =>
            {
                let is_zero = !content.iter().any(|digit| matches!(digit, b'1'..=b'9'));
                let substitution = if is_zero { Substitution::ZeroDate } else { Substitution::Date };
                Self { text: b"-infinity".into(), substitution: Some(substitution), is_binary: false }
            }
            DataType::Json
                if matches!(cell, Cell::Bytes(_)) || serde_json::from_slice::<IgnoredAny>(content).is_err() =>
            {
                let string = serde_json::Value::from(String::from_utf8_lossy(content));
                Self {
                    text: string.to_string().into_bytes().into(),
                    substitution: Some(Substitution::Json),
                    is_binary: false,
                }
            }
            _ if matches!(cell, Cell::Bytes(_)) || memchr::memchr(0, content).is_some() => {
                let text = String::from_utf8_lossy(content).replace('\0', "\u{FFFD}");
                Self { text: text.into_bytes().into(), substitution: Some(Substitution::Character), is_binary: false }
            }
            _ => exact(content.into()),
        })
    }

    /// It has no type, and so takes its column's.
    pub fn write_literal(&self, out: &mut Vec<u8>) {
        out.push(b'\'');
        if self.is_binary {
            out.extend_from_slice(br"\x");
            escape::hex(&self.text, out);
            return out.push(b'\'');
        }
        for piece in self.text.split_inclusive(|&byte| byte == b'\'') {
            out.extend_from_slice(piece);
            if piece.ends_with(b"'") {
                out.push(b'\'');
            }
        }
        out.push(b'\'');
    }

    /// As a field of COPY's text format.
    #[inline]
    pub fn write_field(&self, out: &mut Vec<u8>) {
        if self.is_binary {
            out.extend_from_slice(br"\\x");
            return escape::hex(&self.text, out);
        }
        let mut rest = &self.text[..];
        while let Some(special) = rest.iter().position(|byte| matches!(byte, b'\\' | b'\t' | b'\n' | b'\r')) {
            out.extend_from_slice(&rest[..special]);
            out.extend_from_slice(match rest[special] {
                b'\t' => b"\\t",
                b'\n' => b"\\n",
                b'\r' => b"\\r",
                _ => b"\\\\",
            });
            rest = &rest[special + 1..];
        }
        out.extend_from_slice(rest);
    }
}

/// PostgreSQL has no year 0.
fn starts_with_real_date(text: &[u8]) -> bool {
    let number = |digits: std::ops::Range<usize>| str::from_utf8(text.get(digits)?).ok()?.parse::<u16>().ok();
    let date = || {
        NaiveDate::from_ymd_opt(
            number(0..4).filter(|&year| year > 0)?.into(),
            number(5..7)?.into(),
            number(8..10)?.into(),
        )
    };
    date().is_some()
}

/// Spells a column for [`write_selected`].
pub fn selected(column: &Column) -> String {
    let name = names::quoted(&names::of_column(&column.name));
    match column.data_type {
        _ if column.is_binary() => format!("encode({name}, 'hex')"),
        DataType::Float => format!("{name}::float8"),
        // The session is in UTC. A user's own table may have either type.
        DataType::Timestamp { .. } | DataType::DateTime { .. } => format!("{name}::timestamp"),
        DataType::Inet4 | DataType::Inet6 => format!("host({name}::inet)"),
        _ => name,
    }
}

/// Appends a selected value to a tuple. One that does not fit its column's type stays text, and so differs from all.
pub fn write_selected(column: &Column, printed: Option<&str>, out: &mut Vec<u8>) {
    let Some(printed) = printed else { return Cell::Null.write(out) };
    let text = Value::Text(printed.as_bytes());
    match column.data_type {
        _ if column.is_binary() => write_value(const_hex::decode(printed).as_deref().map_or(text, Value::Bytes), out),
        DataType::Bit => write_value(u64::from_str_radix(printed, 2).map_or(text, Value::Unsigned), out),
        DataType::Float | DataType::Double => {
            write_value(printed.parse().ok().filter(|number: &f64| number.is_finite()).map_or(text, Value::Double), out)
        }
        DataType::Integer { .. } if ["t", "f"].contains(&printed) => {
            write_value(Value::Unsigned((printed == "t").into()), out)
        }
        DataType::Integer { .. } | DataType::Decimal | DataType::Year { .. } if is_plain_number(printed) => {
            Cell::Number(printed.as_bytes()).write(out)
        }
        _ => write_value(text, out),
    }
}

/// A number goes into SQL unquoted.
fn is_plain_number(printed: &str) -> bool {
    printed.parse::<f64>().is_ok() && printed.bytes().all(|byte| byte.is_ascii_digit() || b"-.".contains(&byte))
}
