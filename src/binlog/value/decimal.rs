//! The server's packed DECIMAL: groups of nine digits in four bytes, with shorter groups at both ends.

use super::write_digits;
use crate::binlog::{Decoded, Malformed, big_endian};

const GROUP_BYTES: [u8; 10] = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

pub fn size(precision: u8, scale: u8) -> u8 {
    let side = |digits: u8| digits / 9 * 4 + GROUP_BYTES[usize::from(digits % 9)];
    side(precision.saturating_sub(scale)) + side(scale)
}

pub fn write(raw: &[u8], precision: u8, scale: u8, out: &mut Vec<u8>) -> Decoded<()> {
    const INVALID: Malformed = Malformed::new("a DECIMAL value is not valid");
    let whole = precision.checked_sub(scale).ok_or(INVALID)?;
    let raw = raw.get(..usize::from(size(precision, scale))).ok_or(INVALID)?;
    let negative = raw.first().ok_or(INVALID)? & 0x80 == 0;
    let mut offset = 0;
    let mut group = |digits: u8| {
        let length = usize::from(GROUP_BYTES[usize::from(digits)]);
        let all_bits = (1u64 << (8 * length)) - 1;
        let sign_bit = if offset == 0 { all_bits - (all_bits >> 1) } else { 0 };
        let number = big_endian(&raw[offset..offset + length]) ^ sign_bit ^ if negative { all_bits } else { 0 };
        offset += length;
        if number < 10u64.pow(digits.into()) { Ok(number as u32) } else { Err(INVALID) }
    };

    if negative {
        out.push(b'-');
    }
    let start = out.len();
    for digits in std::iter::once(whole % 9).chain(std::iter::repeat_n(9, usize::from(whole / 9))) {
        match group(digits)? {
            number if out.len() > start => write_digits(number, digits.into(), out),
            0 => {}
            number => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        }
    }
    if out.len() == start {
        out.push(b'0');
    }
    if scale > 0 {
        out.push(b'.');
        for digits in std::iter::repeat_n(9, usize::from(scale / 9)).chain(std::iter::once(scale % 9)) {
            write_digits(group(digits)?, digits.into(), out);
        }
    }
    Ok(())
}
