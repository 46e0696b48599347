//! A row change as an SQL statement that makes it, or that takes it back.

use std::io::Write;

use crate::binlog::value::{Codec, Scratch, Value};
use crate::binlog::{Decoded, compress, little_endian};
use crate::change::{Image, RowChange, TablePlan};
use crate::format::escape;
use crate::sql::quote_identifier;

/// The session settings under which the literals below mean what they should. Outside strict mode the server takes
/// back the values that it once stored: zero dates, zero ids and the empty ENUM value. A stored row may
/// also be older than a CHECK, or have been let past it.
pub const PREAMBLE: &str = "SET NAMES utf8mb4;
SET SESSION time_zone = '+00:00';
SET SESSION sql_mode = 'NO_AUTO_VALUE_ON_ZERO,ALLOW_INVALID_DATES,NO_ENGINE_SUBSTITUTION';
SET SESSION foreign_key_checks = 1 /*M!100201 , check_constraint_checks = 0 */;
";

/// A change has to be made, or taken back, as its session made it: with the checks on, it could fail or cascade.
pub fn foreign_key_setting(skips_foreign_keys: bool) -> String {
    format!("SET SESSION foreign_key_checks = {};\n", u8::from(!skips_foreign_keys))
}

/// Writes one statement, which takes the row from `before` to `after`, on one line unless a name has a line break.
pub fn write_statement(change: &RowChange, scratch: &mut Scratch, out: &mut Vec<u8>) -> Decoded<()> {
    let table = change.table;
    let name = format!("{}.{}", quote_identifier(&table.name.database), quote_identifier(&table.name.table));
    let mut writer = Writer { table, scratch, out };
    match (&change.before, &change.after) {
        (None, Some(after)) => {
            writer.text(&format!("INSERT INTO {name} ("));
            writer.each(&writable(table, after), ", ", Writer::name)?;
            writer.text(") VALUES (");
            writer.each(&writable(table, after), ", ", |writer, column| writer.literal(after, column))?;
            writer.text(")");
        }
        (Some(before), Some(after)) => {
            // Unchanged columns are set too, or one with ON UPDATE CURRENT_TIMESTAMP would move.
            writer.text(&format!("UPDATE {name} SET "));
            writer.each(&writable(table, after), ", ", |writer, column| {
                writer.name(column)?;
                writer.text(" = ");
                writer.literal(after, column)
            })?;
            writer.condition(before)?;
        }
        (Some(before), None) => {
            writer.text(&format!("DELETE FROM {name}"));
            writer.condition(before)?;
        }
        (None, None) => {}
    }
    writer.text(";\n");
    Ok(())
}

fn writable(table: &TablePlan, image: &Image) -> Vec<usize> {
    table
        .published
        .iter()
        .copied()
        .filter(|&column| image.has(column) && !table.layout.columns[column].generated)
        .collect()
}

struct Writer<'a> {
    table: &'a TablePlan,
    scratch: &'a mut Scratch,
    out: &'a mut Vec<u8>,
}

impl Writer<'_> {
    fn text(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }

    fn name(&mut self, column: usize) -> Decoded<()> {
        self.text(&quote_identifier(&self.table.layout.columns[column].name));
        Ok(())
    }

    fn each(
        &mut self,
        columns: &[usize],
        separator: &str,
        mut write: impl FnMut(&mut Self, usize) -> Decoded<()>,
    ) -> Decoded<()> {
        for (index, &column) in columns.iter().enumerate() {
            self.text(if index == 0 { "" } else { separator });
            write(self, column)?;
        }
        Ok(())
    }

    fn codec(&self, column: usize) -> &Codec {
        match &self.table.layout.columns[column].codec {
            Codec::Compressed(inner) => inner,
            codec => codec,
        }
    }

    /// Finds the row by its primary key; without one, finds one of the rows that are the same byte for byte.
    fn condition(&mut self, image: &Image) -> Decoded<()> {
        let key = &self.table.layout.primary_key;
        let by_key =
            !key.is_empty() && key.iter().all(|column| image.has(*column) && self.table.published.contains(column));
        let columns = if by_key { key.clone() } else { writable(self.table, image) };
        self.text(if columns.is_empty() { "" } else { " WHERE " });
        self.each(&columns, " AND ", |writer, column| {
            let name = quote_identifier(&writer.table.layout.columns[column].name);
            let left = match writer.codec(column) {
                _ if image.raw(column).is_none() => format!("{name} IS "),
                _ if !by_key && writer.unspellable_text(image, column)?.is_some() => {
                    format!("CAST({name} AS BINARY) = ")
                }
                Codec::Text(_) | Codec::JsonText(_) | Codec::BinaryJson if !by_key => {
                    format!("CAST(CONVERT({name} USING utf8mb4) AS BINARY) = ")
                }
                _ => format!("{name} = "),
            };
            writer.text(&left);
            writer.literal(image, column)
        })?;
        self.text(" LIMIT 1");
        Ok(())
    }

    /// The stored bytes of a text that the server would not get back from UTF-8.
    fn unspellable_text(&self, image: &Image, column: usize) -> Decoded<Option<Vec<u8>>> {
        let (&(Codec::Text(Some(charset)) | Codec::JsonText(charset)), Some(mut raw), None) =
            (self.codec(column), image.raw(column), &self.table.masks[column])
        else {
            return Ok(None);
        };
        let mut inflated = Vec::new();
        if let Codec::Compressed(_) = self.table.layout.columns[column].codec {
            raw = compress::inflate_column(raw, &mut inflated)?;
        }
        Ok((!charset.round_trips(raw)).then(|| raw.to_vec()))
    }

    fn literal(&mut self, image: &Image, column: usize) -> Decoded<()> {
        // As text, an empty label cannot be told from no label.
        if let (Codec::Enum(labels) | Codec::Set(labels), Some(raw), None) =
            (self.codec(column), image.raw(column), &self.table.masks[column])
            && labels.iter().any(String::is_empty)
        {
            self.text(&little_endian(raw).to_string());
            return Ok(());
        }
        let stored = self.unspellable_text(image, column)?;
        let out = &mut *self.out;
        let value = match &stored {
            Some(bytes) => Value::Bytes(bytes),
            None => image.value(column, self.scratch)?,
        };
        let _ = match value {
            Value::Null => write!(out, "NULL"),
            Value::NoLabel => write!(out, "0"),
            Value::Signed(number) => write!(out, "{number}"),
            Value::Unsigned(number) => write!(out, "{number}"),
            // The server compares a FLOAT as a DOUBLE, so only its exact value finds it.
            Value::Float(number) => write!(out, "{:e}", f64::from(number)),
            Value::Double(number) => write!(out, "{number:e}"),
            Value::Decimal(digits) => out.write_all(digits),
            Value::Temporal(text) | Value::Text(text) | Value::Json(text) | Value::Set(text) => {
                write_string(text, out);
                Ok(())
            }
            Value::Bytes(bytes) | Value::Geometry(bytes) => {
                out.extend_from_slice(b"X'");
                escape::hex(bytes, out);
                write!(out, "'")
            }
        };
        Ok(())
    }
}

fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'\'');
    for &byte in text {
        match byte {
            b'\'' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
            0 => out.extend_from_slice(br"\0"),
            b'\n' => out.extend_from_slice(br"\n"),
            b'\r' => out.extend_from_slice(br"\r"),
            0x1A => out.extend_from_slice(br"\Z"),
            _ => out.push(byte),
        }
    }
    out.push(b'\'');
}
