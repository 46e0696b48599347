//! A row's values in SQL: as literals that store the same bytes, and as conditions that find them.

use std::io::Write;

use crate::base::escape;
use crate::base::escape::{quoted, sql_string};
use crate::binlog::rows::Cell;
use crate::binlog::value::json_sql;
use crate::binlog::value::{Codec, Scratch, Value, json};
use crate::binlog::{Decoded, compress, little_endian};
use crate::change::Image;
use crate::schema::sql::quote_identifier;

/// How a condition compares a column.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Match {
    /// As its index does, which may take other text for the same.
    Key,
    Exact,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fidelity {
    Exact,
    /// A JSON document has a value of a type that no SQL gives, and is written as its text.
    LosesType,
}

fn codec_of<'a>(image: &Image<'a>, column: usize) -> &'a Codec {
    image.table.layout.columns[column].codec.uncompressed()
}

/// The column's bytes, unless it is NULL or masked.
fn unmasked<'a>(image: &Image<'a>, column: usize) -> Option<&'a [u8]> {
    image.raw(column).filter(|_| image.table.masks[column].is_none())
}

/// The stored bytes of a text that the server would not get back from UTF-8.
fn unspellable_text(image: &Image, column: usize) -> Decoded<Option<Vec<u8>>> {
    let (&(Codec::Text(Some(charset)) | Codec::JsonText(charset)), Some(mut raw)) =
        (codec_of(image, column), unmasked(image, column))
    else {
        return Ok(None);
    };
    let mut inflated = Vec::new();
    if let Codec::Compressed(_) = image.table.layout.columns[column].codec {
        raw = compress::inflate_column(raw, &mut inflated)?;
    }
    Ok((!charset.round_trips(raw)).then(|| raw.to_vec()))
}

/// Writes what stores the column's value.
pub fn write_stored(image: &Image, column: usize, scratch: &mut Scratch, out: &mut Vec<u8>) -> Decoded<Fidelity> {
    let start = out.len();
    write_literal(image, column, scratch, out)?;
    let (Codec::BinaryJson, Some(document)) = (codec_of(image, column), unmasked(image, column)) else {
        return Ok(Fidelity::Exact);
    };
    // A partial update is at hand only as text.
    if matches!(image.cells[column], Cell::Rebuilt(..)) {
        return Ok(Fidelity::LosesType);
    }
    let typed = json::typed(document)?;
    if !json_sql::survives_as_text(&typed) {
        let Some(expression) = json_sql::expression(&typed, quoted) else { return Ok(Fidelity::LosesType) };
        out.truncate(start);
        out.extend_from_slice(expression.as_bytes());
    }
    Ok(Fidelity::Exact)
}

/// What a column needs around it to equal a literal only if it has just that value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Comparison {
    Null,
    Plain,
    Bytes,
    Text,
    /// Text that is written as its stored bytes.
    StoredText,
}

impl Comparison {
    pub fn of(image: &Image, column: usize) -> Decoded<Self> {
        Ok(match codec_of(image, column) {
            _ if image.raw(column).is_none() => Self::Null,
            _ if unspellable_text(image, column)?.is_some() => Self::StoredText,
            Codec::Geometry | Codec::Bytes { .. } => Self::Bytes,
            Codec::Text(_) | Codec::JsonText(_) | Codec::UnsureText { .. } | Codec::BinaryJson => Self::Text,
            _ => Self::Plain,
        })
    }

    /// Writes a condition up to its literal. `name` is quoted.
    pub fn write_opening(self, name: &str, how: Match, out: &mut Vec<u8>) {
        let [before, after] = match (self, how) {
            (Self::Null, _) => ["", " IS "],
            (Self::Plain, _) | (_, Match::Key) => ["", " = "],
            (Self::Bytes | Self::StoredText, _) => ["CAST(", " AS BINARY) = "],
            (Self::Text, _) => ["CAST(CONVERT(", " USING utf8mb4) AS BINARY) = "],
        };
        [before, name, after].into_iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
    }
}

/// Writes a condition that holds if the column has this image's value.
pub fn write_condition(
    image: &Image,
    column: usize,
    how: Match,
    scratch: &mut Scratch,
    out: &mut Vec<u8>,
) -> Decoded<()> {
    let name = quote_identifier(&image.table.layout.columns[column].name);
    Comparison::of(image, column)?.write_opening(&name, how, out);
    write_literal(image, column, scratch, out)
}

/// Writes what a condition compares the column with.
pub fn write_literal(image: &Image, column: usize, scratch: &mut Scratch, out: &mut Vec<u8>) -> Decoded<()> {
    // As text, an empty label cannot be told from no label.
    if let (Codec::Enum(labels) | Codec::Set(labels), Some(raw)) = (codec_of(image, column), unmasked(image, column))
        && labels.iter().any(String::is_empty)
    {
        write_value(Value::Unsigned(little_endian(raw)), out);
    } else if let Some(bytes) = unspellable_text(image, column)? {
        write_value(Value::Bytes(&bytes), out);
    } else {
        write_value(image.value(column, scratch)?, out);
    }
    Ok(())
}

pub fn write_value(value: Value, out: &mut Vec<u8>) {
    let _ = match value {
        Value::Null => write!(out, "NULL"),
        Value::NoLabel => write!(out, "0"),
        Value::Signed(number) => out.write_all(itoa::Buffer::new().format(number).as_bytes()),
        Value::Unsigned(number) => out.write_all(itoa::Buffer::new().format(number).as_bytes()),
        // The server compares a FLOAT as a DOUBLE, so only its exact value finds it.
        Value::Float(number) => write!(out, "{:e}", f64::from(number)),
        Value::Double(number) => write!(out, "{number:e}"),
        Value::Decimal(digits) => out.write_all(digits),
        Value::EitherSign(text) | Value::Temporal(text) | Value::Text(text) | Value::Json(text) | Value::Set(text) => {
            sql_string(text, out);
            Ok(())
        }
        Value::Bytes(bytes) | Value::Geometry(bytes) => {
            out.extend_from_slice(b"X'");
            escape::hex(bytes, out);
            write!(out, "'")
        }
    };
}
