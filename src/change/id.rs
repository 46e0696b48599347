//! A change's id.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::binlog::position::Coordinates;

/// Names a change, and sorts in delivery order within one binlog history, as a value and as text.
///
/// It depends on the log alone, so a change that is sent again has the same id.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ChangeId {
    pub(crate) file: u64,
    pub(crate) offset: u64,
    pub(crate) event: u32,
    row: u32,
    stamp: u32,
    /// Tells apart the messages of a format that has several for one change.
    #[serde(default, skip_serializing_if = "is_first_part")]
    part: u16,
}

fn is_first_part(part: &u16) -> bool {
    *part == 0
}

impl ChangeId {
    /// With a part.
    pub(crate) const TEXT_LEN: usize = 57;

    pub(crate) fn new(transaction_end: Coordinates, event: u32, row: u32, stamp: u32) -> Self {
        Self { file: transaction_end.file, offset: transaction_end.offset, event, row, stamp, part: 0 }
    }

    /// `part` is below 10,000.
    pub(crate) fn with_part(self, part: u16) -> Self {
        Self { part, ..self }
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut fields = text.split('-');
        let [file, offset] = [fields.next()?.parse().ok()?, fields.next()?.parse().ok()?];
        let mut hex = || u32::from_str_radix(fields.next()?, 16).ok();
        let [event, row, stamp] = [hex()?, hex()?, hex()?];
        let part = fields.next().map_or(Some(0), |part| part.trim_start_matches('c').parse().ok())?;
        Some(Self { file, offset, event, row, stamp, part })
    }

    pub(crate) fn transaction_end(self) -> Coordinates {
        Coordinates::new(self.file, self.offset)
    }

    /// Appends its text. Every message to a broker has one, so this goes without the formatting machinery.
    #[inline]
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        write_padded::<10>(self.file, out);
        out.push(b'-');
        write_padded::<13>(self.offset, out);
        let mut tail = [b'-'; 27];
        for (text, number) in tail.as_chunks_mut::<9>().0.iter_mut().zip([self.event, self.row, self.stamp]) {
            let digits = const_hex::Buffer::<4>::new().const_format(&number.to_be_bytes());
            text[1..].copy_from_slice(digits.as_bytes());
        }
        out.extend_from_slice(&tail);
        match self.part {
            0 => {}
            1..10 => out.extend_from_slice(&[b'-', b'0' + self.part as u8]),
            // The letter sorts after any digit.
            _ => {
                out.extend_from_slice(b"-c");
                write_padded::<4>(self.part.into(), out);
            }
        }
    }
}

/// With zeros before it, if it has fewer than `WIDTH` digits.
#[inline]
fn write_padded<const WIDTH: usize>(number: u64, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number).as_bytes();
    out.extend_from_slice(&[b'0'; WIDTH]);
    out.truncate(out.len() - digits.len().min(WIDTH));
    out.extend_from_slice(digits);
}

impl fmt::Display for ChangeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::with_capacity(Self::TEXT_LEN);
        self.write(&mut text);
        f.write_str(str::from_utf8(&text).map_err(|_| fmt::Error)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_has_each_part_in_its_width_or_more() {
        let text = |file, offset| ChangeId::new(Coordinates::new(file, offset), 1, 0xAB, u32::MAX).to_string();
        assert_eq!(text(0, 345), "0000000000-0000000000345-00000001-000000ab-ffffffff");
        assert_eq!(text(12345678901, 1234567890123), "12345678901-1234567890123-00000001-000000ab-ffffffff");
    }
}
