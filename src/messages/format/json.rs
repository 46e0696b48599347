//! The pieces that the JSON formats share.

use std::io::Write;

use base64::Engine;

use crate::base::escape;
use crate::change::TablePlan;
use crate::schema::sql::TableName;

/// The escaped text that every message of a table shares.
pub struct JsonTable {
    /// From the opening brace to the table's name.
    pub opening: Vec<u8>,
    pub columns: Vec<JsonColumn>,
}

pub struct JsonColumn {
    pub index: usize,
    /// `"name":`
    pub key: Snippet,
    /// A plain ASCII cell is its own value.
    pub is_ascii_text: bool,
}

/// What a format calls the keys that all JSON formats have. They need no escaping.
pub struct Keys {
    pub database: &'static str,
    pub table: &'static str,
    pub position: &'static str,
    pub gtid: &'static str,
    pub id: &'static str,
}

/// Short text, padded so that it can be copied with one move of fixed size.
#[derive(Clone)]
pub struct Snippet {
    padded: Box<[u8]>,
    length: usize,
}

impl JsonTable {
    pub fn new(table: &TablePlan, keys: &Keys) -> Self {
        let mut opening = Vec::new();
        write_opening(&table.name, keys, &mut opening);
        Self { opening, columns: table.published.iter().map(|&index| JsonColumn::new(table, index)).collect() }
    }
}

impl JsonColumn {
    pub fn new(table: &TablePlan, index: usize) -> Self {
        let column = &table.layout.columns[index];
        Self {
            index,
            key: Snippet::new(member_key(&column.name)),
            is_ascii_text: column.codec.keeps_ascii() && table.masks[index].is_none(),
        }
    }
}

impl Snippet {
    const MOVE: usize = 32;

    pub fn new(mut text: Vec<u8>) -> Self {
        let length = text.len();
        text.resize(length.max(Self::MOVE), 0);
        Self { padded: text.into(), length }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        match <&[u8; Self::MOVE]>::try_from(&*self.padded) {
            Ok(padded) => {
                out.extend_from_slice(padded);
                out.truncate(out.len() - Self::MOVE + self.length);
            }
            Err(_) => out.extend_from_slice(&self.padded),
        }
    }
}

/// `"name":`
pub fn member_key(name: &str) -> Vec<u8> {
    let mut key = Vec::new();
    escape::json_string(name, &mut key);
    key.push(b':');
    key
}

pub fn write_opening(name: &TableName, keys: &Keys, out: &mut Vec<u8>) {
    out.push(b'{');
    write_plain_key(keys.database, out);
    escape::json_string(&name.database, out);
    write_key(keys.table, out);
    escape::json_string(&name.table, out);
}

/// A comma, the key and a colon.
pub fn write_key(key: &str, out: &mut Vec<u8>) {
    out.push(b',');
    write_plain_key(key, out);
}

#[inline]
fn write_plain_key(key: &str, out: &mut Vec<u8>) {
    out.push(b'"');
    out.extend_from_slice(key.as_bytes());
    out.extend_from_slice(b"\":");
}

#[inline]
pub fn write_number(number: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Ends an object or array whose every member was followed by a comma.
#[inline]
pub fn close(bracket: u8, out: &mut Vec<u8>) {
    match out.last_mut() {
        Some(comma @ b',') => *comma = bracket,
        _ => out.push(bracket),
    }
}

pub fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    let _ = base64::engine::general_purpose::STANDARD.encode_slice(bytes, &mut out[start..]);
    out.push(b'"');
}

/// The shortest digits, spelled as Java does: with a point always, and an exponent outside 0.001 to 10^7.
pub fn write_like_java(number: impl ryu::Float, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let shortest = buffer.format(number);
    let (mantissa, exponent) = shortest.split_once('e').unwrap_or((shortest, ""));
    let (sign, mantissa) = mantissa.split_at(usize::from(mantissa.starts_with('-')));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if exponent.is_empty() && whole.len() <= 7 && !mantissa.starts_with("0.000") {
        return out.extend_from_slice(shortest.as_bytes());
    }
    let digits = [whole, fraction].concat();
    let zeros = digits.len() - digits.trim_start_matches('0').len();
    let power = exponent.parse::<i32>().unwrap_or(0) + whole.len() as i32 - 1 - zeros as i32;
    let (first, rest) = digits.trim_matches('0').split_at_checked(1).unwrap_or(("0", ""));
    let _ = write!(out, "{sign}{first}.{}E{power}", if rest.is_empty() { "0" } else { rest });
}
