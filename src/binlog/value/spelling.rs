//! Numbers, UUIDs and addresses as the server spells them.

use std::io::Write;

pub fn write_uuid(raw: &[u8; 16], out: &mut Vec<u8>) {
    let mut buffer = uuid::Uuid::encode_buffer();
    out.extend_from_slice(uuid::Uuid::from_bytes(*raw).hyphenated().encode_lower(&mut buffer).as_bytes());
}

pub(super) fn write_inet4(address: [u8; 4], out: &mut Vec<u8>) {
    let _ = write!(out, "{}", std::net::Ipv4Addr::from(address));
}

/// Unlike RFC 5952, the server shortens even a single zero group, and shows `::a.b.c.d` in dotted form.
pub(super) fn write_inet6(address: [u8; 16], out: &mut Vec<u8>) {
    let groups = std::net::Ipv6Addr::from(address).segments();
    let zeros_at = |start: usize| groups[start..].iter().take_while(|&&group| group == 0).count();
    let gap = (0..8).rev().map(|start| start..start + zeros_at(start)).max_by_key(|gap| gap.len()).unwrap_or(0..0);
    let mut index = 0;
    while index < 8 {
        if index == gap.start && !gap.is_empty() {
            out.extend_from_slice(if index == 0 { b"::" } else { b":" });
            index = gap.end;
        } else if index == 6 && (gap == (0..6) || gap == (0..5) && groups[5] == 0xFFFF) {
            return write_inet4([address[12], address[13], address[14], address[15]], out);
        } else {
            let _ = write!(out, "{:x}{}", groups[index], if index < 7 { ":" } else { "" });
            index += 1;
        }
    }
}

pub(super) const POWERS_OF_TEN: [u32; 10] =
    [1, 10, 100, 1000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000, 1_000_000_000];

/// Its last two decimal digits.
#[inline(always)]
pub(super) fn two_digits(number: u32) -> [u8; 2] {
    static PAIRS: [[u8; 2]; 100] = {
        let mut pairs = [[0; 2]; 100];
        let mut number = 0;
        while number < 100 {
            pairs[number as usize] = [b'0' + number / 10, b'0' + number % 10];
            number += 1;
        }
        pairs
    };
    PAIRS[number as usize % 100]
}

/// Appends `number` as `count` digits. It must have no more than that, and `count` is at most 9.
#[inline(always)]
pub(super) fn write_digits(number: u32, count: usize, out: &mut Vec<u8>) {
    // Nine digits are always made and copied, which takes no loop and no call to memcpy.
    let number = number * POWERS_OF_TEN[9 - count];
    let pair = |unit: u32| two_digits(number / unit);
    let pairs = [pair(10_000_000), pair(100_000), pair(1000), pair(10)];
    let end = out.len() + count;
    out.extend_from_slice(pairs.as_flattened());
    out.push(b'0' + (number % 10) as u8);
    out.truncate(end);
}

/// The shortest text that reads back as the same number.
pub fn write_float(number: impl ryu::Float, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format(number);
    out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
}
