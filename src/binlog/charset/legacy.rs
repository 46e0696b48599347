//! Conversion tables for charsets that are not Unicode. `scripts/charset-tables` makes them and gives their layout.
//!
//! They are a real server's answers: the web's encodings lack several of its charsets and disagree on others.

use std::io::Read;

const SINGLES: usize = 256;
const PAIRS: usize = 128 * 256;
/// In EUC-JP this byte selects the second table of pairs.
const THIRD_PLANE: u8 = 0x8F;

pub struct Table(Vec<u16>);

impl Table {
    pub fn load(compressed: &[u8]) -> Self {
        let mut raw = Vec::new();
        flate2::bufread::ZlibDecoder::new(compressed).read_to_end(&mut raw).expect("built-in tables are valid zlib");
        Self(raw.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect())
    }

    pub fn pair(&self, first: u8, second: u8) -> Option<u16> {
        self.pair_in(SINGLES, first, second)
    }

    fn pair_in(&self, plane: usize, first: u8, second: u8) -> Option<u16> {
        let row = usize::from(first.checked_sub(0x80)?);
        self.0.get(plane + row * 256 + usize::from(second)).copied().filter(|&point| point != 0)
    }

    pub fn has(&self, character: char) -> bool {
        u16::try_from(u32::from(character)).is_ok_and(|point| self.0.contains(&point))
    }

    pub fn convert(&self, mut raw: &[u8], out: &mut String) {
        out.reserve(raw.len());
        while let Some(&first) = raw.first() {
            let longer = match *raw {
                _ if first < 0x80 || self.0.len() == SINGLES => None,
                [THIRD_PLANE, second, third, ..] if self.0.len() > SINGLES + PAIRS => {
                    self.pair_in(SINGLES + PAIRS, second, third).map(|point| (point, 3))
                }
                [_, second, ..] => self.pair(first, second).map(|point| (point, 2)),
                _ => None,
            };
            let (point, length) = longer.unwrap_or((self.0[usize::from(first)], 1));
            out.push(char::from_u32(point.into()).unwrap_or('?'));
            raw = &raw[length..];
        }
    }
}
