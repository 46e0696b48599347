//! The binlog's byte layouts: framing, events and values. Nothing here does I/O, and no input can make it panic.

pub mod charset;
pub mod cipher;
pub mod compress;
pub mod event;
pub mod format;
pub mod gtid;
pub mod key_file;
pub mod query;
pub mod rows;
pub mod table_map;
pub mod value;

use std::borrow::Cow;

use nom::bytes::complete::take;
use nom::error::{ErrorKind, ParseError};
use nom::number::complete::le_u8;

/// Why bytes could not be decoded. The caller adds the file and the offset.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// They are not what the format says.
    #[error("{0}")]
    Layout(Cow<'static, str>),
    #[error("an ENUM or SET value has no label in the known definition")]
    UnknownLabel,
    /// A library failed, whatever the bytes are.
    #[error("{0}")]
    Library(Box<str>),
}

impl Malformed {
    pub const TOO_SHORT: Self = Self::new("the event is shorter than its fields");

    pub const fn new(reason: &'static str) -> Self {
        Self::Layout(Cow::Borrowed(reason))
    }

    pub fn because(reason: String) -> Self {
        Self::Layout(Cow::Owned(reason))
    }

    pub fn library(name: &str, error: impl std::fmt::Display) -> Self {
        Self::Library(format!("{name} failed: {error}").into())
    }
}

/// The only way in which a field parser fails. It has no size, so that parsers return in registers.
#[derive(Debug)]
pub struct Short;

impl<I> ParseError<I> for Short {
    fn from_error_kind(_: I, _: ErrorKind) -> Self {
        Self
    }

    fn append(_: I, _: ErrorKind, other: Self) -> Self {
        other
    }
}

impl From<nom::Err<Short>> for Malformed {
    fn from(_: nom::Err<Short>) -> Self {
        Self::TOO_SHORT
    }
}

pub type Parsed<'a, T> = nom::IResult<&'a [u8], T, Short>;
pub type Decoded<T> = Result<T, Malformed>;

#[inline]
fn bytes(input: &[u8], count: u64) -> Parsed<'_, &[u8]> {
    take(usize::try_from(count).unwrap_or(usize::MAX))(input)
}

/// An unsigned little-endian number of `width` bytes.
#[inline]
fn uint(input: &[u8], width: u8) -> Parsed<'_, u64> {
    bytes(input, width.into()).map(|(rest, raw)| (rest, little_endian(raw)))
}

/// The protocol's length-encoded integer.
#[inline]
pub fn packed(input: &[u8]) -> Parsed<'_, u64> {
    let (input, first) = le_u8(input)?;
    match first {
        252 => uint(input, 2),
        253 => uint(input, 3),
        254 => uint(input, 8),
        _ => Ok((input, first.into())),
    }
}

pub fn packed_bytes(input: &[u8]) -> Parsed<'_, &[u8]> {
    let (input, length) = packed(input)?;
    bytes(input, length)
}

/// Bytes after a little-endian length of `width` bytes.
#[inline]
fn prefixed(input: &[u8], width: u8) -> Parsed<'_, &[u8]> {
    let (input, length) = uint(input, width)?;
    bytes(input, length)
}

#[inline]
pub fn little_endian(raw: &[u8]) -> u64 {
    match *raw {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => raw.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    }
}

#[inline]
pub fn big_endian(raw: &[u8]) -> u64 {
    raw.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
}

/// Bit `index` of a bitmap that starts with the low bit.
#[inline]
pub fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}
