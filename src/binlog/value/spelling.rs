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

/// Appends the last `count` decimal digits of `number`; `count` is at most 9.
#[inline]
pub(super) fn write_digits(mut number: u32, count: usize, out: &mut Vec<u8>) {
    let mut digits = [b'0'; 9];
    for digit in digits[..count].iter_mut().rev() {
        *digit += (number % 10) as u8;
        number /= 10;
    }
    // A copy of fixed size is cheaper than a call to memcpy.
    let end = out.len() + count;
    out.extend_from_slice(&digits);
    out.truncate(end);
}

/// The shortest text that reads back as the same number.
pub fn write_float(number: impl ryu::Float, out: &mut Vec<u8>) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format(number);
    out.extend_from_slice(text.strip_suffix(".0").unwrap_or(text).as_bytes());
}
