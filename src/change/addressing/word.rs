//! A value as one word of an address. No two values give the same word, and no word has a separator or a wildcard.
//!
//! Letters, digits and dashes stay, and so does an underscore before a letter or a digit. Any other byte becomes two
//! underscores and its hex. So two underscores before a small letter are free for the words that stand for no value.

use sha2::{Digest, Sha256};

pub const NULL: &[u8] = b"__null";
pub const NO_COLUMN: &[u8] = b"__none";
/// The message may concern rows with any value.
pub const ALL: &[u8] = b"__all";
const EMPTY: &[u8] = b"__empty";
pub const HASHED: &[u8] = b"__sha";

const LONGEST_WORD: usize = 96;

pub fn may_be_in_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_".contains(character)
}

pub fn write(value: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    for (index, &byte) in value.iter().enumerate().take(LONGEST_WORD + 1) {
        let is_plain_underscore = byte == b'_' && value.get(index + 1).is_some_and(u8::is_ascii_alphanumeric);
        if byte.is_ascii_alphanumeric() || byte == b'-' || is_plain_underscore {
            out.push(byte);
        } else {
            out.extend_from_slice(b"__");
            out.extend_from_slice(const_hex::Buffer::<1>::new().const_format_upper(&[byte]).as_bytes());
        }
    }
    if value.is_empty() {
        out.extend_from_slice(EMPTY);
    } else if out.len() - start > LONGEST_WORD {
        out.truncate(start);
        write_hashed(value, out);
    }
}

pub fn write_hashed(value: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(HASHED);
    out.extend_from_slice(const_hex::encode(&Sha256::digest(value)[..16]).as_bytes());
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    #[test]
    fn no_two_values_share_a_word() {
        const PIECES: [&str; 12] = ["_", "__", ".", "2E", "5F", "a", "A", "-", "null", "sha", "é", "#"];
        let mut random = fastrand::Rng::with_seed(1);
        let mut values = HashMap::from([super::NULL, super::NO_COLUMN, super::ALL].map(|word| (word.to_vec(), None)));
        for _ in 0..100_000 {
            let length = if random.u8(..50) == 0 { 90 } else { random.usize(..5) };
            let value: String = (0..length).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
            let mut word = Vec::new();
            super::write(value.as_bytes(), &mut word);
            assert!(word.iter().all(|&byte| super::may_be_in_word(byte.into())));
            assert_eq!(*values.entry(word).or_insert(Some(value.clone())), Some(value));
        }
    }
}
