//! The server's packed DECIMAL: groups of nine digits in four bytes, with shorter groups at both ends.

use super::{POWERS_OF_TEN, write_digits};
use crate::binlog::{Decoded, Malformed, big_endian};

const GROUP_BYTES: [u8; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

pub fn size(precision: u8, scale: u8) -> u8 {
    let side = |digits: u8| digits / 9 * 4 + GROUP_BYTES[usize::from(digits % 9)];
    side(precision.saturating_sub(scale)) + side(scale)
}

const INVALID: Malformed = Malformed::new("a DECIMAL value is not valid");

/// The groups of digits that are still to be read.
struct Groups<'a> {
    rest: &'a [u8],
    /// A negative number has all its bits inverted.
    inverted: u64,
    is_first: bool,
}

impl Groups<'_> {
    /// `digits` is from 1 to 9.
    #[inline(always)]
    fn next(&mut self, digits: u8) -> Decoded<u32> {
        let length = usize::from(GROUP_BYTES[usize::from(digits)]);
        let bytes = self.rest.split_off(..length).ok_or(INVALID)?;
        let all_bits = (1u64 << (8 * length)) - 1;
        let sign_bit = if self.is_first { all_bits - (all_bits >> 1) } else { 0 };
        self.is_first = false;
        let number = (big_endian(bytes) ^ sign_bit ^ (self.inverted & all_bits)) as u32;
        if number < POWERS_OF_TEN[usize::from(digits)] { Ok(number) } else { Err(INVALID) }
    }
}

pub fn write(raw: &[u8], precision: u8, scale: u8, out: &mut Vec<u8>) -> Decoded<()> {
    let mut whole = precision.checked_sub(scale).filter(|_| precision > 0).ok_or(INVALID)?;
    let is_negative = raw.first().ok_or(INVALID)? & 0x80 == 0;
    let mut groups = Groups { rest: raw, inverted: if is_negative { u64::MAX } else { 0 }, is_first: true };
    if is_negative {
        out.push(b'-');
    }
    let start = out.len();
    while whole > 0 {
        let digits = (whole - 1) % 9 + 1;
        whole -= digits;
        match groups.next(digits)? {
            number if out.len() > start => write_digits(number, digits.into(), out),
            0 => {}
            number => write_digits(number, number.ilog10() as usize + 1, out),
        }
    }
    if out.len() == start {
        out.push(b'0');
    }
    if scale > 0 {
        out.push(b'.');
    }
    let mut fraction = scale;
    while fraction > 0 {
        let digits = fraction.min(9);
        fraction -= digits;
        write_digits(groups.next(digits)?, digits.into(), out);
    }
    Ok(())
}
