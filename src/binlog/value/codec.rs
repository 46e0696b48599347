//! How to read each kind of column.

use std::io::Write;
use std::sync::Arc;

use super::decoded::Value;
use super::spelling::{write_inet4, write_inet6, write_uuid};
use super::{Printed, Temporal, decimal, json};
use crate::binlog::charset::Charset;
use crate::binlog::{Decoded, KEPT_BUFFER_BYTES, Malformed, big_endian, compress, little_endian, shrink_buffer};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Width {
    Fixed(u8),
    /// The size of the length prefix.
    Prefixed(u8),
}

pub type Labels = Arc<[String]>;

/// Stands in a label for a character that is not known. It is a noncharacter, so no real text has it.
pub const LOST_CHARACTER: char = '\u{FFFE}';

/// The text that reads the same in every charset that a column may have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SureText {
    Empty,
    Ascii,
    /// Its charset is said to be UTF-8, and the column's size bears that out.
    Utf8,
}

impl SureText {
    /// Control characters are the mark of a wide charset that is read in a narrow one.
    fn includes(self, raw: &[u8]) -> bool {
        let is_printable = || raw.iter().all(|byte| !byte.is_ascii_control() || b"\t\n\r".contains(byte));
        match self {
            Self::Empty => raw.is_empty(),
            Self::Ascii => raw.is_ascii() && is_printable(),
            Self::Utf8 => simdutf8::basic::from_utf8(raw).is_ok() && is_printable(),
        }
    }
}

/// How to read a column: its storage together with what the schema or the metadata adds.
#[derive(Debug, Clone)]
pub enum Codec {
    Signed,
    Unsigned,
    /// An integer of a table with no definition, in a log that leaves signs out.
    EitherSign,
    Float,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bit,
    Year {
        two_digits: bool,
    },
    Temporal(Temporal),
    /// With no charset, the value is text if it is valid UTF-8.
    Text(Option<Charset>),
    JsonText(Charset),
    /// Text in a charset that is not known for certain. What is not sure reads as its bytes.
    UnsureText {
        sure: SureText,
        is_json: bool,
    },
    /// BINARY loses its trailing zeros in the log.
    Bytes {
        padded_to: u16,
    },
    Compressed(Box<Codec>),
    Geometry,
    Enum(Labels),
    Set(Labels),
    /// An ENUM or a SET in which some labels have a [`LOST_CHARACTER`]. A value with such a label reads as its number.
    PartlyLabelled(Box<Codec>),
    Uuid,
    Inet4,
    Inet6,
    BinaryJson,
    Printed(Printed),
}

/// Reused room for the values that are not stored as they are shown.
#[derive(Default)]
pub struct Scratch {
    inflated: Vec<u8>,
    spelled: Spelled,
}

#[derive(Default)]
struct Spelled {
    bytes: Vec<u8>,
    text: String,
}

impl Scratch {
    /// An empty buffer for a value that the caller spells.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.spelled.bytes.clear();
        &mut self.spelled.bytes
    }

    /// Gives back what a large value has taken.
    pub fn shrink(&mut self) {
        shrink_buffer(&mut self.inflated);
        shrink_buffer(&mut self.spelled.bytes);
        self.spelled.text.clear();
        self.spelled.text.shrink_to(KEPT_BUFFER_BYTES);
    }
}

impl Codec {
    /// What reads the column's bytes once they are inflated.
    pub fn uncompressed(&self) -> &Self {
        match self {
            Self::Compressed(inner) => inner,
            codec => codec,
        }
    }

    /// Whether a cell of printable ASCII is that text.
    pub fn keeps_ascii(&self) -> bool {
        match self {
            Self::Text(charset) => charset.is_none_or(Charset::extends_ascii),
            Self::UnsureText { sure, is_json } => *sure != SureText::Empty && !is_json,
            _ => false,
        }
    }

    /// `raw` has the column's [`Width`].
    #[inline(always)]
    pub fn decode<'a>(&'a self, raw: &'a [u8], scratch: &'a mut Scratch) -> Decoded<Value<'a>> {
        match self {
            Self::Signed => Ok(Value::Signed(signed(raw))),
            Self::Unsigned => Ok(Value::Unsigned(little_endian(raw))),
            Self::Compressed(inner) => inner.spell_compressed(raw, scratch),
            Self::PartlyLabelled(inner) => inner.spell_if_labelled(raw, &mut scratch.spelled),
            _ => self.spell(raw, &mut scratch.spelled),
        }
    }

    fn spell_compressed<'a>(&'a self, raw: &'a [u8], scratch: &'a mut Scratch) -> Decoded<Value<'a>> {
        self.spell(compress::inflate_column(raw, &mut scratch.inflated)?, &mut scratch.spelled)
    }

    #[cold]
    fn spell_if_labelled<'a>(&'a self, raw: &'a [u8], spelled: &'a mut Spelled) -> Decoded<Value<'a>> {
        Ok(match self.spell(raw, spelled)? {
            Value::Text(text) | Value::Set(text) if String::from_utf8_lossy(text).contains(LOST_CHARACTER) => {
                Value::Unsigned(little_endian(raw))
            }
            value => value,
        })
    }

    #[inline(always)]
    fn spell<'a>(&'a self, raw: &'a [u8], Spelled { bytes: out, text }: &'a mut Spelled) -> Decoded<Value<'a>> {
        const NOT_FINITE: Malformed = Malformed::new("a floating-point value is not finite");
        out.clear();
        Ok(match self {
            Self::Signed | Self::Unsigned | Self::Compressed(_) | Self::PartlyLabelled(_) => {
                return Err(Malformed::new("a column of this type cannot be compressed"));
            }
            Self::EitherSign => match signed(raw) {
                number @ 0.. => Value::Signed(number),
                negative => {
                    let _ = write!(out, "{negative} ({})", little_endian(raw));
                    Value::EitherSign(out)
                }
            },
            Self::Float => match f32::from_bits(little_endian(raw) as u32) {
                number if number.is_finite() => Value::Float(number),
                _ => return Err(NOT_FINITE),
            },
            Self::Double => match f64::from_bits(little_endian(raw)) {
                number if number.is_finite() => Value::Double(number),
                _ => return Err(NOT_FINITE),
            },
            Self::Decimal { precision, scale } => {
                decimal::write(raw, *precision, *scale, out)?;
                Value::Decimal(out)
            }
            Self::Bit => Value::Unsigned(big_endian(raw)),
            Self::Year { two_digits } => Value::Unsigned(match little_endian(raw) {
                0 => 0,
                year if *two_digits => year % 100,
                year => year + 1900,
            }),
            Self::Temporal(temporal) => {
                temporal.write(raw, out)?;
                Value::Temporal(out)
            }
            Self::Text(charset) => match charset.unwrap_or(Charset::Utf8mb4).decode(raw, text) {
                Some(text) => Value::Text(text.as_bytes()),
                None => Value::Bytes(raw),
            },
            Self::JsonText(charset) => {
                charset.decode(raw, text).map_or(Value::Bytes(raw), |text| Value::Json(text.as_bytes()))
            }
            Self::UnsureText { sure, .. } if !sure.includes(raw) => Value::Bytes(raw),
            Self::UnsureText { is_json: true, .. } => Value::Json(raw),
            Self::UnsureText { .. } => Value::Text(raw),
            Self::Bytes { padded_to } if raw.len() >= usize::from(*padded_to) => Value::Bytes(raw),
            Self::Bytes { padded_to } => {
                out.extend_from_slice(raw);
                out.resize(usize::from(*padded_to), 0);
                Value::Bytes(out)
            }
            Self::Geometry => Value::Geometry(raw),
            Self::Enum(labels) => match (little_endian(raw) as usize).checked_sub(1) {
                None => Value::NoLabel,
                Some(index) => Value::Text(labels.get(index).ok_or(Malformed::UnknownLabel)?.as_bytes()),
            },
            Self::Set(labels) => {
                let mut bits = little_endian(raw);
                while bits != 0 {
                    let label = labels.get(bits.trailing_zeros() as usize).ok_or(Malformed::UnknownLabel)?;
                    // The server too decides on the comma by what it has so far, which shows with an empty label.
                    if !out.is_empty() {
                        out.push(b',');
                    }
                    out.extend_from_slice(label.as_bytes());
                    bits &= bits - 1;
                }
                Value::Set(out)
            }
            Self::Uuid => {
                write_uuid(&padded::<16>(raw)?, out);
                Value::Text(out)
            }
            Self::Inet4 => {
                write_inet4(padded(raw)?, out);
                Value::Text(out)
            }
            Self::Inet6 => {
                write_inet6(padded(raw)?, out);
                Value::Text(out)
            }
            Self::Printed(printed) => printed.decode(raw, text)?,
            Self::BinaryJson => {
                json::write(raw, &[], out)?;
                Value::Json(out)
            }
        })
    }
}

#[inline(always)]
fn signed(raw: &[u8]) -> i64 {
    let unused = 64 - 8 * raw.len().clamp(1, 8) as u32;
    (little_endian(raw) << unused).cast_signed() >> unused
}

fn padded<const N: usize>(raw: &[u8]) -> Decoded<[u8; N]> {
    let mut whole = [0; N];
    whole.get_mut(..raw.len()).ok_or(Malformed::new("a value is longer than its column"))?.copy_from_slice(raw);
    Ok(whole)
}
