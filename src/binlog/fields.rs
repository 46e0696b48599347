//! Parsers for the numbers and strings that events are made of.

use nom::bytes::complete::take;
use nom::number::complete::le_u8;

use super::malformed::{Decoded, Parsed};

#[inline]
pub(super) fn bytes(input: &[u8], count: u64) -> Parsed<'_, &[u8]> {
    take(usize::try_from(count).unwrap_or(usize::MAX))(input)
}

/// An unsigned little-endian number of `width` bytes.
#[inline]
pub(super) fn uint(input: &[u8], width: u8) -> Parsed<'_, u64> {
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
pub(super) fn prefixed(input: &[u8], width: u8) -> Parsed<'_, &[u8]> {
    let (input, length) = uint(input, width)?;
    bytes(input, length)
}

#[inline]
pub fn little_endian(raw: &[u8]) -> u64 {
    match *raw {
        [a] => a.into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a, b, c] => u32::from_le_bytes([a, b, c, 0]).into(),
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b, c, d, e, f] => u64::from_le_bytes([a, b, c, d, e, f, 0, 0]),
        [a, b, c, d, e, f, g, h] => u64::from_le_bytes([a, b, c, d, e, f, g, h]),
        _ => raw.iter().rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    }
}

#[inline]
pub fn big_endian(raw: &[u8]) -> u64 {
    match *raw {
        [a, b, c] => u32::from_be_bytes([0, a, b, c]).into(),
        [a, b, c, d] => u32::from_be_bytes([a, b, c, d]).into(),
        [a, b, c, d, e] => u64::from_be_bytes([0, 0, 0, a, b, c, d, e]),
        _ => raw.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)),
    }
}

/// Bit `index` of a bitmap that starts with the low bit.
#[inline]
pub fn bit(bitmap: &[u8], index: usize) -> bool {
    bitmap.get(index / 8).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
}

/// Runs a parser, and moves the input past what it took.
pub(super) fn next<'a, T>(input: &mut &'a [u8], parser: impl FnOnce(&'a [u8]) -> Parsed<'a, T>) -> Decoded<T> {
    let (rest, value) = parser(input)?;
    *input = rest;
    Ok(value)
}
