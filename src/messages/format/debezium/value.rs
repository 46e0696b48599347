//! One value in its field's type.

use base64::Engine;

use super::decimal;
use super::field::FieldType;
use super::settings::BinaryMode;
use super::time::Shortfall;
use crate::base::error::Remedy;
use crate::base::escape;
use crate::binlog::format::Flavour;
use crate::binlog::value::Value;
use crate::messages::format::json::{close, write_base64, write_like_java, write_number};

/// How a value was changed in order to fit its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Damage {
    Wrapped,
    RoundedDecimal,
    RoundedTime,
    TimeOutOfRange,
    NoDate,
    ZeroYear,
    NoBoolean,
    NoText,
    NoGeometry,
    NoVector,
}

impl Damage {
    /// The first goes on from "has a value that", and the second from "it goes out".
    pub fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Wrapped => ("is above 2^63 - 1", "as a negative number"),
            Self::RoundedDecimal => ("has more digits than a double", "rounded"),
            Self::RoundedTime => ("is finer than milliseconds", "rounded down"),
            Self::TimeOutOfRange => ("is out of its mode's range", "as null, or as zero under NOT NULL"),
            Self::NoDate => ("is no date, as a zero date is not", "as null, or as 1970-01-01 under NOT NULL"),
            Self::ZeroYear => ("is the year 0000", "as 1900"),
            Self::NoBoolean => ("is neither 0 nor 1", "as true"),
            Self::NoText => ("is no text in its charset", "in base64"),
            Self::NoGeometry => ("is no geometry", "as null"),
            Self::NoVector => ("has an element that is no finite number", "with null for that"),
        }
    }

    /// `None` if no mode keeps such a value.
    pub fn remedy(self) -> Option<Remedy> {
        let (name, value) = match self {
            Self::Wrapped => ("DEBEZIUM_BIGINT_UNSIGNED_HANDLING_MODE", "precise"),
            Self::RoundedDecimal => ("DEBEZIUM_DECIMAL_HANDLING_MODE", "string"),
            Self::RoundedTime | Self::TimeOutOfRange => ("DEBEZIUM_TIME_PRECISION_MODE", "adaptive_time_microseconds"),
            Self::NoBoolean => ("DEBEZIUM_TINYINT_ONE_AS_BOOLEAN", "false"),
            Self::NoDate | Self::ZeroYear | Self::NoText | Self::NoGeometry | Self::NoVector => return None,
        };
        Some(keep_it_by(name, value))
    }
}

/// A value is always written, and the result says if it is not the true one.
#[inline(always)]
pub fn write(
    value: Value,
    field: &FieldType,
    is_optional: bool,
    flavour: Flavour,
    out: &mut Vec<u8>,
) -> Option<Damage> {
    match (value, field) {
        (Value::Null, _) => out.extend_from_slice(b"null"),
        (Value::Signed(number), FieldType::Boolean) => return write_boolean(number, out),
        (Value::Signed(number), _) => write_number(number, out),
        (Value::Unsigned(number), _) => return write_unsigned(number, field, out),
        (Value::Float(number), FieldType::Float) => write_like_java(number, out),
        (Value::Float(number), _) => write_like_java(f64::from(number), out),
        (Value::Double(number), _) => write_like_java(number, out),
        (Value::Decimal(digits), FieldType::Decimal { .. }) => {
            write_base64(decimal::unscaled(digits, &mut [0; _]), out)
        }
        (Value::Decimal(digits), FieldType::Double) => {
            let (number, is_exact) = decimal::nearest_double(digits);
            write_like_java(number, out);
            return (!is_exact).then_some(Damage::RoundedDecimal);
        }
        (Value::Temporal(text), FieldType::Time(time)) => {
            let damage = match time.write(text, out).err()? {
                Shortfall::Rounded => return Some(Damage::RoundedTime),
                Shortfall::NoDate => Damage::NoDate,
                Shortfall::OutOfRange => Damage::TimeOutOfRange,
            };
            if is_optional {
                out.extend_from_slice(b"null")
            } else {
                time.write_epoch(out)
            }
            return Some(damage);
        }
        (Value::Json(text), _) if flavour == Flavour::MySql => write_compact_json(text, out),
        (
            Value::Decimal(text)
            | Value::EitherSign(text)
            | Value::Temporal(text)
            | Value::Text(text)
            | Value::Json(text)
            | Value::Set(text),
            _,
        ) => {
            escape::json_string(text, out);
        }
        (Value::NoLabel, _) => out.extend_from_slice(b"\"\""),
        (Value::Bytes(bytes), FieldType::Bytes(mode)) => write_bytes(bytes, *mode, out),
        (Value::Bytes(bytes), FieldType::Vector) => return write_vector(bytes, out),
        (Value::Bytes(bytes), _) => {
            write_base64(bytes, out);
            return Some(Damage::NoText);
        }
        (Value::Geometry(stored), _) => return write_geometry(stored, *field == FieldType::Point, out),
    }
    None
}

fn write_boolean(number: i64, out: &mut Vec<u8>) -> Option<Damage> {
    out.extend_from_slice(if number == 0 { b"false" } else { b"true" });
    (number != 0 && number != 1).then_some(Damage::NoBoolean)
}

#[inline]
fn write_unsigned(number: u64, field: &FieldType, out: &mut Vec<u8>) -> Option<Damage> {
    let mut digits = itoa::Buffer::new();
    match field {
        FieldType::Boolean => return write_boolean(number.cast_signed(), out),
        FieldType::Bits(bits) => write_base64(&number.to_le_bytes()[..usize::from(bits.div_ceil(8)).min(8)], out),
        FieldType::Decimal { .. } => {
            write_base64(decimal::unscaled(digits.format(number).as_bytes(), &mut [0; _]), out)
        }
        FieldType::Year { has_century: true } if number == 0 => {
            write_number(1900, out);
            return Some(Damage::ZeroYear);
        }
        // Its label is not known, which has been told.
        FieldType::Enum(_) | FieldType::Set(_) => escape::json_string(digits.format(number), out),
        _ => {
            write_number(number.cast_signed(), out);
            return (number.cast_signed() < 0).then_some(Damage::Wrapped);
        }
    }
    None
}

fn write_bytes(bytes: &[u8], mode: BinaryMode, out: &mut Vec<u8>) {
    match mode {
        BinaryMode::Bytes | BinaryMode::Base64 => write_base64(bytes, out),
        BinaryMode::Base64UrlSafe => escape::json_string(base64::prelude::BASE64_URL_SAFE.encode(bytes), out),
        BinaryMode::Hex => escape::json_string(const_hex::encode(bytes), out),
    }
}

/// MySQL prints a space after each colon and comma, and Debezium's stream has none.
fn write_compact_json(text: &[u8], out: &mut Vec<u8>) {
    let mut is_in_string = false;
    let mut is_escaped = false;
    let mut is_gap = |&byte: &u8| {
        is_in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        byte == b' ' && !is_in_string
    };
    out.push(b'"');
    for piece in text.split(&mut is_gap) {
        escape::json(piece, out);
    }
    out.push(b'"');
}

fn write_vector(bytes: &[u8], out: &mut Vec<u8>) -> Option<Damage> {
    let mut damage = None;
    out.push(b'[');
    for element in bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes) {
        if element.is_finite() {
            write_like_java(element, out);
        } else {
            out.extend_from_slice(b"null");
            damage = Some(Damage::NoVector);
        }
        out.push(b',');
    }
    close(b']', out);
    damage
}

/// `stored` is an SRID and then WKB.
fn write_geometry(stored: &[u8], is_point: bool, out: &mut Vec<u8>) -> Option<Damage> {
    let parts = stored.split_first_chunk().filter(|(_, wkb)| !is_point || coordinates(wkb).is_some());
    let Some((&srid, wkb)) = parts else {
        out.extend_from_slice(b"null");
        return Some(Damage::NoGeometry);
    };
    out.push(b'{');
    if let Some([x, y]) = coordinates(wkb).filter(|_| is_point) {
        out.extend_from_slice(b"\"x\":");
        write_like_java(x, out);
        out.extend_from_slice(b",\"y\":");
        write_like_java(y, out);
        out.push(b',');
    }
    out.extend_from_slice(b"\"wkb\":");
    write_base64(wkb, out);
    out.extend_from_slice(b",\"srid\":");
    match i32::from_le_bytes(srid) {
        0 => out.extend_from_slice(b"null"),
        srid => write_number(srid, out),
    }
    out.push(b'}');
    None
}

/// `None` unless it is a point at a finite place.
fn coordinates(wkb: &[u8]) -> Option<[f64; 2]> {
    let (read, numbers): (fn([u8; 8]) -> f64, _) = match wkb {
        [1, 1, 0, 0, 0, numbers @ ..] => (f64::from_le_bytes, numbers),
        [0, 0, 0, 0, 1, numbers @ ..] => (f64::from_be_bytes, numbers),
        _ => return None,
    };
    let &[x, y] = numbers.as_chunks().0 else { return None };
    Some([read(x), read(y)]).filter(|place| place.iter().all(|number| number.is_finite()))
}

/// For a format's own setting.
fn keep_it_by(name: &str, value: &str) -> Remedy {
    format!("To keep it, set {name}={value}").into()
}
