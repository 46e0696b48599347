//! A value as an SQL literal inside a JSON string.

use crate::base::escape;
use crate::binlog::Decoded;
use crate::binlog::value::{Codec, Temporal, Value, decimal, write_float};
use crate::change::{Image, TablePlan};
use crate::messages::format::json::{Snippet, member_key, write_number};
use crate::pipeline::format::MessageWriter;

pub(super) struct Column {
    pub index: usize,
    /// `"name":"`
    opening: Snippet,
    shortcut: Option<Shortcut>,
}

/// A kind of cell that can go straight into the message, with no [`Value`] between. The text is the same.
#[derive(Clone, Copy)]
enum Shortcut {
    /// A plain ASCII cell is its own value.
    AsciiText,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Temporal(Temporal),
}

impl Column {
    pub fn new(table: &TablePlan, index: usize) -> Self {
        let column = &table.layout.columns[index];
        let mut opening = member_key(&column.name);
        opening.push(b'"');
        let shortcut = match column.codec {
            _ if table.masks[index].is_some() => None,
            Codec::Decimal { precision, scale } => Some(Shortcut::Decimal { precision, scale }),
            Codec::Temporal(temporal) => Some(Shortcut::Temporal(temporal)),
            _ => column.codec.keeps_ascii().then_some(Shortcut::AsciiText),
        };
        Self { index, opening: Snippet::new(opening), shortcut }
    }

    /// Writes the key, the value and a comma; or nothing if the image lacks the column.
    #[inline(always)]
    pub fn write(&self, image: &Image, message: &mut MessageWriter) -> Decoded<()> {
        if !image.has(self.index) {
            return Ok(());
        }
        let out = &mut *message.out;
        self.opening.write(out);
        match (self.shortcut, image.raw(self.index)) {
            (Some(Shortcut::AsciiText), Some(text)) if escape::is_plain(text) => {
                out.push(b'\'');
                out.extend_from_slice(text);
                out.extend_from_slice(QUOTED_END);
            }
            (Some(Shortcut::Decimal { precision, scale }), Some(raw)) => {
                decimal::write(raw, precision, scale, out)?;
                out.extend_from_slice(END);
            }
            (Some(Shortcut::Temporal(temporal)), Some(raw)) => {
                out.push(b'\'');
                temporal.write(raw, out)?;
                out.extend_from_slice(QUOTED_END);
            }
            _ => write_after_quote(image.value(self.index, message.scratch)?, out),
        }
        Ok(())
    }
}

const END: &[u8] = b"\",";
const QUOTED_END: &[u8] = b"'\",";

/// Writes the JSON string and a comma.
#[inline(always)]
pub fn write_literal(value: Value, out: &mut Vec<u8>) {
    out.push(b'"');
    write_after_quote(value, out);
}

#[inline(always)]
fn write_after_quote(value: Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"NULL"),
        Value::Signed(number) => write_number(number, out),
        Value::Unsigned(number) => write_number(number, out),
        Value::Float(number) => write_float(number, out),
        Value::Double(number) => write_float(number, out),
        Value::Decimal(digits) | Value::EitherSign(digits) => out.extend_from_slice(digits),
        Value::NoLabel => out.extend_from_slice(b"''"),
        Value::Temporal(text) => {
            out.push(b'\'');
            out.extend_from_slice(text);
            out.push(b'\'');
        }
        Value::Text(text) | Value::Json(text) | Value::Set(text) => {
            out.push(b'\'');
            escape::sql_in_json(text, out);
            out.push(b'\'');
        }
        Value::Bytes(bytes) | Value::Geometry(bytes) => {
            out.extend_from_slice(b"X'");
            escape::hex(bytes, out);
            out.push(b'\'');
        }
    }
    out.extend_from_slice(END);
}
