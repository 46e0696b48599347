//! Values on their way from a worker to the target. Equal values have equal bytes. They are never stored.

use crate::binlog::value::{Value, write_float};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cell<'a> {
    /// The log has left it out.
    Absent,
    Null,
    /// The ENUM value that stands for a refused label.
    NoLabel,
    /// Digits, with a sign, a point and an exponent where needed.
    Number(&'a [u8]),
    /// UTF-8.
    Text(&'a [u8]),
    /// A binary value, or text in its column's own charset.
    Bytes(&'a [u8]),
}

mod tag {
    pub const ABSENT: u8 = 0;
    pub const NULL: u8 = 1;
    pub const NO_LABEL: u8 = 2;
    pub const NUMBER: u8 = 3;
    pub const TEXT: u8 = 4;
    pub const BYTES: u8 = 5;
}

impl<'a> Cell<'a> {
    /// Appends it to a tuple.
    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let (tag, content) = match self {
            Self::Absent => return out.push(tag::ABSENT),
            Self::Null => return out.push(tag::NULL),
            Self::NoLabel => return out.push(tag::NO_LABEL),
            Self::Number(content) => (tag::NUMBER, content),
            Self::Text(content) => (tag::TEXT, content),
            Self::Bytes(content) => (tag::BYTES, content),
        };
        out.push(tag);
        out.extend_from_slice(&(content.len() as u32).to_le_bytes());
        out.extend_from_slice(content);
    }

    /// `None` for NULL.
    pub fn content(self) -> Option<&'a [u8]> {
        match self {
            Self::Absent | Self::Null => None,
            Self::NoLabel => Some(b""),
            Self::Number(content) | Self::Text(content) | Self::Bytes(content) => Some(content),
        }
    }
}

/// Appends a value to a tuple.
#[inline]
pub fn write_value(value: Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => Cell::Null.write(out),
        Value::NoLabel => Cell::NoLabel.write(out),
        Value::Signed(number) => Cell::Number(itoa::Buffer::new().format(number).as_bytes()).write(out),
        Value::Unsigned(number) => Cell::Number(itoa::Buffer::new().format(number).as_bytes()).write(out),
        // A server compares a FLOAT as the double that it widens to.
        Value::Float(number) => write_value(Value::Double(number.into()), out),
        Value::Double(number) => {
            let mut digits = Vec::new();
            write_float(number, &mut digits);
            Cell::Number(&digits).write(out);
        }
        Value::Decimal(digits) => Cell::Number(digits).write(out),
        Value::EitherSign(text) | Value::Temporal(text) | Value::Text(text) | Value::Json(text) | Value::Set(text) => {
            Cell::Text(text).write(out)
        }
        Value::Bytes(bytes) | Value::Geometry(bytes) => Cell::Bytes(bytes).write(out),
    }
}

/// Cells back to back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tuple<'a>(pub &'a [u8]);

impl<'a> Tuple<'a> {
    #[inline]
    pub fn cells(self) -> impl Iterator<Item = Cell<'a>> {
        let mut rest = self.0;
        std::iter::from_fn(move || take_cell(&mut rest))
    }

    #[inline]
    pub fn cell(self, position: usize) -> Cell<'a> {
        self.cells().nth(position).unwrap_or(Cell::Absent)
    }

    /// The bytes of a tuple of these cells.
    pub fn project(self, positions: &[usize]) -> Vec<u8> {
        let mut projected = Vec::new();
        for &position in positions {
            self.cell(position).write(&mut projected);
        }
        projected
    }

    pub fn has_null(self) -> bool {
        self.cells().any(|cell| cell == Cell::Null)
    }

    pub fn differs_in(self, other: Self, positions: &[usize]) -> bool {
        positions.iter().any(|&position| self.cell(position) != other.cell(position))
    }
}

/// Cuts rows into groups of at most this size. A larger row is a group of its own.
pub fn groups<'a>(mut rows: &'a [Tuple<'a>], most_bytes: usize) -> impl Iterator<Item = &'a [Tuple<'a>]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |row: &&Tuple| {
            bytes += row.0.len();
            bytes <= most_bytes
        };
        let count = rows.iter().take_while(fits).count();
        rows.split_off(..count.max(1))
    })
}

#[inline]
fn take_cell<'a>(rest: &mut &'a [u8]) -> Option<Cell<'a>> {
    let with_content = match *rest.split_off_first()? {
        tag::ABSENT => return Some(Cell::Absent),
        tag::NULL => return Some(Cell::Null),
        tag::NO_LABEL => return Some(Cell::NoLabel),
        tag::NUMBER => Cell::Number,
        tag::TEXT => Cell::Text,
        _ => Cell::Bytes,
    };
    let (length, tail) = rest.split_first_chunk()?;
    let (content, tail) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)?;
    *rest = tail;
    Some(with_content(content))
}
