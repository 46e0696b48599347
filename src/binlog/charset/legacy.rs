//! Conversion tables for charsets that are not Unicode. `scripts/charset-tables` makes them and gives their layout.
//!
//! They are a real server's answers: the web's encodings lack several of its charsets and disagree on others.

use std::io::Read;
use std::sync::{LazyLock, OnceLock};

const SINGLES: usize = 256;
const PAIRS: usize = 128 * 256;
/// In EUC-JP this byte selects the second table of pairs.
const THIRD_PLANE: u8 = 0x8F;

fn unpack(compressed: &[u8]) -> Vec<u16> {
    let mut raw = Vec::new();
    flate2::bufread::ZlibDecoder::new(compressed).read_to_end(&mut raw).expect("built-in tables are valid zlib");
    raw.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect()
}

/// The character that this one equals in `utf8mb3_general_ci`, by which servers compare some names.
pub fn general_ci_weight(character: char) -> char {
    static DIFFERENCES: LazyLock<Vec<u16>> = LazyLock::new(|| unpack(include_bytes!("tables/general_ci.z")));
    if character.is_ascii() {
        return character.to_ascii_uppercase();
    }
    let difference = DIFFERENCES.get(character as usize).copied().unwrap_or(0);
    char::from_u32(u32::from(character) ^ u32::from(difference)).unwrap_or(character)
}

fn character(point: u16) -> char {
    char::from_u32(point.into()).unwrap_or('?')
}

pub struct Table {
    points: Vec<u16>,
    /// The code points that have more than one spelling, in order.
    repeated: OnceLock<Vec<u16>>,
}

impl Table {
    pub fn load(compressed: &[u8]) -> Self {
        Self { points: unpack(compressed), repeated: OnceLock::new() }
    }

    pub fn pair(&self, first: u8, second: u8) -> Option<u16> {
        self.pair_in(SINGLES, first, second)
    }

    fn pair_in(&self, plane: usize, first: u8, second: u8) -> Option<u16> {
        let row = usize::from(first.checked_sub(0x80)?);
        self.points.get(plane + row * 256 + usize::from(second)).copied().filter(|&point| point != 0)
    }

    pub fn has(&self, character: char) -> bool {
        u16::try_from(u32::from(character)).is_ok_and(|point| self.points.contains(&point))
    }

    /// Appends the character's first spelling.
    pub fn encode(&self, character: char, out: &mut Vec<u8>) -> Option<()> {
        let index = self.points.iter().position(|&point| u32::from(point) == u32::from(character))?;
        match index.checked_sub(SINGLES) {
            None => out.push(index as u8),
            Some(pair) => {
                out.extend((pair >= PAIRS).then_some(THIRD_PLANE));
                out.extend(((pair % PAIRS) as u16 | 0x8000).to_be_bytes());
            }
        }
        Some(())
    }

    pub fn has_twice(&self, character: char) -> bool {
        let repeated = self.repeated.get_or_init(|| {
            let mut points: Vec<_> = self.points.iter().copied().filter(|&point| point != 0).collect();
            points.sort_unstable();
            points.chunk_by(u16::eq).filter(|same| same.len() > 1).map(|same| same[0]).collect()
        });
        u16::try_from(u32::from(character)).is_ok_and(|point| repeated.binary_search(&point).is_ok())
    }

    pub fn convert(&self, mut raw: &[u8], out: &mut String) {
        out.reserve(2 * raw.len());
        if self.points.len() == SINGLES {
            for &byte in raw {
                // Most characters are ASCII, which then need no test of their length in UTF-8.
                match self.points[usize::from(byte)] {
                    point @ ..0x80 => out.push(char::from(point as u8)),
                    point => out.push(character(point)),
                }
            }
            return;
        }
        while let Some(&first) = raw.first() {
            let longer = match *raw {
                _ if first < 0x80 => None,
                [THIRD_PLANE, second, third, ..] if self.points.len() > SINGLES + PAIRS => {
                    self.pair_in(SINGLES + PAIRS, second, third).map(|point| (point, 3))
                }
                [_, second, ..] => self.pair(first, second).map(|point| (point, 2)),
                _ => None,
            };
            let (point, length) = longer.unwrap_or((self.points[usize::from(first)], 1));
            out.push(character(point));
            raw = &raw[length..];
        }
    }
}
