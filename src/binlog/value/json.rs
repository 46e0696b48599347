//! MySQL's binary JSON, printed as its server prints it, with the changes of a partial update applied.

use std::collections::BTreeMap;
use std::io::Write;

use base64::Engine;
use nom::Parser;
use nom::number::complete::le_u8;
use serde_json::value::RawValue;

use super::decimal;
use super::temporal::{Temporal, TimeFields};
use crate::binlog::{Decoded, Malformed, bytes, packed_bytes, uint};

/// MySQL allows 100 levels.
const MAX_DEPTH: usize = 200;
const INVALID: Malformed = Malformed::new("a binary JSON value is not valid");

/// The type codes, as in the server's `json_binary`.
mod kind {
    pub const SMALL_OBJECT: u8 = 0;
    pub const LARGE_OBJECT: u8 = 1;
    pub const LARGE_ARRAY: u8 = 3;
    pub const LITERAL: u8 = 4;
    pub const INT16: u8 = 5;
    pub const UINT16: u8 = 6;
    pub const INT32: u8 = 7;
    pub const UINT32: u8 = 8;
    pub const INT64: u8 = 9;
    pub const UINT64: u8 = 10;
    pub const DOUBLE: u8 = 11;
    pub const STRING: u8 = 12;
    pub const OPAQUE: u8 = 15;
}

/// Containers are opened one level at a time, as printing or a path reaches them.
enum Node<'a> {
    Stored { kind: u8, data: &'a [u8] },
    Array(Vec<Node<'a>>),
    Object(Vec<(String, Node<'a>)>),
}

/// Prints `document` after applying `changes`, the cell of a partial update, which may be empty.
pub fn write(document: &[u8], mut changes: &[u8], out: &mut Vec<u8>) -> Decoded<()> {
    // Offsets may overlap in a crafted document; in a real one, text stays within a multiple of the bytes.
    let limit = out.len() + 1024 + 16 * (document.len() + changes.len());
    let mut root = Node::document(document);
    while !changes.is_empty() {
        const REMOVE: u8 = 2;
        let (rest, (operation, path)) = (le_u8, packed_bytes).parse(changes)?;
        let (rest, value) = if operation == REMOVE { (rest, &[][..]) } else { packed_bytes(rest)? };
        let path = str::from_utf8(path).ok().and_then(parse_path).ok_or(INVALID)?;
        root.change(&path, operation, Node::document(value))?;
        changes = rest;
    }
    root.print(0, limit, out)
}

/// A value of a document, with the type that its text would lose.
pub enum Typed {
    /// Text that reads back as the same value: a literal, a string, or a small integer.
    Plain(String),
    Signed(i64),
    Unsigned(u64),
    Double(f64),
    /// A value of an SQL type, with its bytes as they are stored, and its text in the document.
    Opaque {
        column_type: u8,
        data: Vec<u8>,
        text: String,
    },
    Array(Vec<Typed>),
    Object(Vec<(String, Typed)>),
}

/// The document must have been printed without an error, which bounds its depth and its size.
pub fn typed(document: &[u8]) -> Decoded<Typed> {
    Node::document(document).into_typed()
}

/// The document that the server prints as this text. A number that no double is printed as was a DECIMAL; other types
/// cannot be told. `None` if the text is no JSON.
pub fn typed_from_text(text: &str) -> Option<Typed> {
    typed_at_depth(text.trim(), 0)
}

fn typed_at_depth(text: &str, depth: usize) -> Option<Typed> {
    const DECIMAL: u8 = 246;
    let inner = |value: &RawValue| typed_at_depth(value.get(), depth + 1);
    match text.as_bytes().first().filter(|_| depth < MAX_DEPTH)? {
        b'[' => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            items.into_iter().map(inner).collect::<Option<_>>().map(Typed::Array)
        }
        b'{' => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).ok()?;
            members.into_iter().map(|(key, value)| Some((key, inner(value)?))).collect::<Option<_>>().map(Typed::Object)
        }
        b'-' | b'0'..=b'9' if text.parse::<i64>().is_err() && text.parse::<u64>().is_err() => {
            let (double, mut printed) = (text.parse().ok()?, Vec::new());
            print_double(double, &mut printed).ok()?;
            if printed == text.as_bytes() || text.contains(['e', 'E']) {
                return Some(Typed::Double(double));
            }
            let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
            let precision = whole.trim_start_matches(['-', '0']).len() + fraction.len();
            let data = vec![precision.max(1).try_into().ok()?, fraction.len().try_into().ok()?];
            Some(Typed::Opaque { column_type: DECIMAL, data, text: text.into() })
        }
        _ => Some(Typed::Plain(text.into())),
    }
}

enum PathLeg {
    Key(String),
    Index(usize),
    /// `[last-N]`.
    FromEnd(usize),
}

fn parse_path(path: &str) -> Option<Vec<PathLeg>> {
    let mut rest = path.strip_prefix('$')?;
    let mut steps = Vec::new();
    while !rest.is_empty() && steps.len() < MAX_DEPTH {
        if let Some(index) = rest.strip_prefix('[') {
            let (index, after) = index.split_once(']')?;
            steps.push(match index.strip_prefix("last") {
                Some("") => PathLeg::FromEnd(0),
                Some(distance) => PathLeg::FromEnd(distance.strip_prefix('-')?.parse().ok()?),
                None => PathLeg::Index(index.parse().ok()?),
            });
            rest = after;
            continue;
        }
        rest = rest.strip_prefix('.')?;
        let (key, length) = if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            (strings.next()?.ok()?, strings.byte_offset())
        } else {
            let length = rest.find(['.', '[']).unwrap_or(rest.len());
            (rest[..length].to_owned(), length)
        };
        steps.push(PathLeg::Key(key));
        rest = &rest[length..];
    }
    rest.is_empty().then_some(steps)
}

impl<'a> Node<'a> {
    fn document(raw: &'a [u8]) -> Self {
        const NULL: Node<'static> = Node::Stored { kind: kind::LITERAL, data: &[0] };
        raw.split_first().map_or(NULL, |(&kind, data)| Self::Stored { kind, data })
    }

    fn open(&mut self) -> Decoded<()> {
        let Self::Stored { kind: kind @ kind::SMALL_OBJECT..=kind::LARGE_ARRAY, data } = *self else { return Ok(()) };
        let is_object = matches!(kind, kind::SMALL_OBJECT | kind::LARGE_OBJECT);
        let is_large = matches!(kind, kind::LARGE_OBJECT | kind::LARGE_ARRAY);
        let width = if is_large { 4 } else { 2 };
        let at = |offset: u64| bytes(data, offset).map(|(rest, _)| rest);
        let (rest, count) = uint(data, width)?;
        let (mut rest, _size) = uint(rest, width)?;
        let mut keys = Vec::new();
        let mut key_bytes = 0;
        for _ in 0..if is_object { count } else { 0 } {
            let (after, offset) = uint(rest, width)?;
            let (after, length) = uint(after, 2)?;
            key_bytes += length as usize;
            let key = str::from_utf8(bytes(at(offset)?, length)?.1).ok().filter(|_| key_bytes <= data.len());
            keys.push(key.ok_or(INVALID)?.to_owned());
            rest = after;
        }
        let mut values = Vec::new();
        for _ in 0..count {
            let (field, kind) = le_u8(rest)?;
            let (after, offset) = uint(field, width)?;
            // A value that fits takes the place of its offset.
            let inline = matches!(kind, kind::LITERAL | kind::INT16 | kind::UINT16)
                || is_large && matches!(kind, kind::INT32 | kind::UINT32);
            values.push(Self::Stored { kind, data: if inline { field } else { at(offset)? } });
            rest = after;
        }
        *self = if is_object { Self::Object(keys.into_iter().zip(values).collect()) } else { Self::Array(values) };
        Ok(())
    }

    fn change(&mut self, path: &[PathLeg], operation: u8, value: Self) -> Decoded<()> {
        const REPLACE: u8 = 0;
        const INSERT: u8 = 1;
        const MISFIT: Malformed = Malformed::new("a partial JSON update does not fit the old document");
        let Some((step, deeper)) = path.split_first() else {
            *self = value;
            return Ok(());
        };
        let descends = !deeper.is_empty() || operation == REPLACE;
        self.open()?;
        let index = match (&*self, step) {
            (Self::Array(_), PathLeg::Index(index)) => *index,
            (Self::Array(items), PathLeg::FromEnd(distance)) => items.len().saturating_sub(distance.saturating_add(1)),
            // A path takes any other value for an array that holds just that value.
            (_, PathLeg::Index(0) | PathLeg::FromEnd(0)) if descends => return self.change(deeper, operation, value),
            _ => 0,
        };
        match (self, step) {
            (Self::Array(items), PathLeg::Index(_) | PathLeg::FromEnd(_)) => match items.get_mut(index) {
                Some(item) if descends => return item.change(deeper, operation, value),
                _ if !descends && operation == INSERT => items.insert(index.min(items.len()), value),
                Some(_) => drop(items.remove(index)),
                None => return Err(MISFIT),
            },
            // Members are kept sorted by the length of the key, then by its bytes.
            (Self::Object(members), PathLeg::Key(key)) => {
                match members.binary_search_by(|(known, _)| (known.len(), known).cmp(&(key.len(), key))) {
                    Ok(index) if descends || operation == INSERT => {
                        return members[index].1.change(deeper, operation, value);
                    }
                    Ok(index) => drop(members.remove(index)),
                    Err(index) if !descends && operation == INSERT => members.insert(index, (key.clone(), value)),
                    Err(_) => return Err(MISFIT),
                }
            }
            _ => return Err(MISFIT),
        }
        Ok(())
    }

    fn into_typed(mut self) -> Decoded<Typed> {
        self.open()?;
        match self {
            Self::Stored { kind, data } => typed_scalar(kind, data),
            Self::Array(items) => items.into_iter().map(Self::into_typed).collect::<Decoded<_>>().map(Typed::Array),
            Self::Object(members) => {
                let typed = members.into_iter().map(|(key, value)| Ok((key, value.into_typed()?)));
                typed.collect::<Decoded<_>>().map(Typed::Object)
            }
        }
    }

    fn print(mut self, depth: usize, limit: usize, out: &mut Vec<u8>) -> Decoded<()> {
        if depth > MAX_DEPTH || out.len() > limit {
            return Err(Malformed::new("a JSON value nests deeper than 200 levels, or refers to itself"));
        }
        self.open()?;
        let (brackets, members): (_, Vec<_>) = match self {
            Self::Stored { kind, data } => return print_scalar(kind, data, out),
            Self::Array(items) => (b"[]", items.into_iter().map(|item| (None, item)).collect()),
            Self::Object(members) => (b"{}", members.into_iter().map(|(key, value)| (Some(key), value)).collect()),
        };
        out.push(brackets[0]);
        for (index, (key, value)) in members.into_iter().enumerate() {
            if index > 0 {
                out.extend_from_slice(b", ");
            }
            if let Some(key) = key {
                print_string(&key, out)?;
                out.extend_from_slice(b": ");
            }
            value.print(depth + 1, limit, out)?;
        }
        out.push(brackets[1]);
        Ok(())
    }
}

fn typed_scalar(kind: u8, data: &[u8]) -> Decoded<Typed> {
    let mut text = Vec::new();
    print_scalar(kind, data, &mut text)?;
    let text = String::from_utf8(text).map_err(|_| INVALID)?;
    Ok(match kind {
        kind::INT64 => Typed::Signed(text.parse().map_err(|_| INVALID)?),
        kind::UINT16 | kind::UINT32 | kind::UINT64 => Typed::Unsigned(text.parse().map_err(|_| INVALID)?),
        kind::DOUBLE => Typed::Double(f64::from_bits(uint(data, 8)?.1)),
        kind::OPAQUE => {
            let (rest, column_type) = le_u8(data)?;
            Typed::Opaque { column_type, data: sized(rest)?.to_vec(), text }
        }
        _ => Typed::Plain(text),
    })
}

fn print_string(text: &str, out: &mut Vec<u8>) -> Decoded<()> {
    serde_json::to_writer(out, text).map_err(|_| INVALID)
}

fn print_scalar(kind: u8, data: &[u8], out: &mut Vec<u8>) -> Decoded<()> {
    let number = |width| uint(data, width).map(|(_, number)| number);
    let _ = match kind {
        kind::LITERAL => out.write_all(["null", "true", "false"].get(number(1)? as usize).ok_or(INVALID)?.as_bytes()),
        kind::INT16 => write!(out, "{}", number(2)? as i16),
        kind::UINT16 => write!(out, "{}", number(2)?),
        kind::INT32 => write!(out, "{}", number(4)? as i32),
        kind::UINT32 => write!(out, "{}", number(4)?),
        kind::INT64 => write!(out, "{}", number(8)?.cast_signed()),
        kind::UINT64 => write!(out, "{}", number(8)?),
        kind::DOUBLE => return print_double(f64::from_bits(number(8)?), out),
        kind::STRING => return print_string(str::from_utf8(sized(data)?).map_err(|_| INVALID)?, out),
        kind::OPAQUE => {
            let (rest, column_type) = le_u8(data)?;
            return print_opaque(column_type, sized(rest)?, out);
        }
        _ => return Err(INVALID),
    };
    Ok(())
}

/// MySQL uses an exponent outside 1e-15 to 1e15, and marks whole numbers with `.0`.
fn print_double(number: f64, out: &mut Vec<u8>) -> Decoded<()> {
    let _ = match number.abs() {
        size if !size.is_finite() => return Err(INVALID),
        size if size != 0.0 && size < 1e-15 || size >= 1e15 && size.fract() == 0.0 => write!(out, "{number:e}"),
        size if size.fract() == 0.0 => write!(out, "{number}.0"),
        _ => write!(out, "{number}"),
    };
    Ok(())
}

/// Bytes after a length of seven bits per byte.
fn sized(mut input: &[u8]) -> Decoded<&[u8]> {
    let mut length = 0;
    for shift in (0..35).step_by(7) {
        let (rest, byte) = le_u8(input)?;
        length |= u64::from(byte & 0x7F) << shift;
        input = rest;
        if byte & 0x80 == 0 {
            return Ok(bytes(input, length)?.1);
        }
    }
    Err(INVALID)
}

fn print_opaque(column_type: u8, data: &[u8], out: &mut Vec<u8>) -> Decoded<()> {
    const TIMESTAMP: u8 = 7;
    const DATE: u8 = 10;
    const TIME: u8 = 11;
    const DATETIME: u8 = 12;
    const DECIMAL: u8 = 246;
    if let (DECIMAL, &[precision, scale, ref packed @ ..]) = (column_type, data) {
        return decimal::write(packed, precision, scale, out);
    }
    out.push(b'"');
    if matches!(column_type, TIMESTAMP | DATE | TIME | DATETIME) {
        let signed = uint(data, 8)?.1.cast_signed();
        let bits = signed.unsigned_abs() >> 24;
        let microseconds = signed.unsigned_abs() & 0xFF_FFFF;
        let (temporal, fields) = match column_type {
            DATE => (Temporal::Date, TimeFields::packed_date_time(bits, 0)),
            TIME => {
                (Temporal::Time(6), TimeFields { negative: signed < 0, ..TimeFields::packed_time(bits, microseconds) })
            }
            _ => (Temporal::DateTime(6), TimeFields::packed_date_time(bits, microseconds)),
        };
        temporal.write_fields(&fields, out)?;
    } else {
        let _ = write!(out, "base64:type{column_type}:{}", base64::engine::general_purpose::STANDARD.encode(data));
    }
    out.push(b'"');
    Ok(())
}
