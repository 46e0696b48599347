//! Escaping of UTF-8 text for JSON strings, and for SQL literals inside them.
//!
//! Sixteen bytes are tested at a time with the vector instructions that every 64-bit target has.

use wide::u8x16;

const LANES: usize = 16;

/// A bit for each byte that is a control character, a quote of either kind or a backslash.
#[inline(always)]
fn special_bits(block: [u8; LANES]) -> u32 {
    let block = u8x16::from(block);
    let is = |byte: u8| block.cmp_eq(u8x16::splat(byte));
    let control = block.min(u8x16::splat(0x1F)).cmp_eq(block);
    (control | is(b'"') | is(b'\\') | is(b'\'')).move_mask() as u32
}

#[inline(always)]
fn is_special(byte: u8) -> bool {
    byte < 0x20 || matches!(byte, b'"' | b'\\' | b'\'')
}

/// Whether the text is printable ASCII that needs no escaping anywhere.
#[inline]
pub fn is_plain(text: &[u8]) -> bool {
    let Some(&last) = text.last_chunk::<LANES>() else {
        return text.iter().fold(true, |plain, &byte| plain & (byte < 0x7F) & !is_special(byte));
    };
    let unusual = |block: [u8; LANES]| {
        let block = u8x16::from(block);
        let is = |byte: u8| block.cmp_eq(u8x16::splat(byte));
        // Subtracting 0x20 wraps the control characters to the top, next to DEL and the bytes above it.
        let shifted = block - u8x16::splat(0x20);
        shifted.max(u8x16::splat(0x5F)).cmp_eq(shifted) | is(b'"') | is(b'\\') | is(b'\'')
    };
    text.as_chunks().0.iter().fold(unusual(last), |found, &block| found | unusual(block)).move_mask() == 0
}

/// What replaces each ASCII byte: up to seven bytes, and their count in the last.
type Replacements = [[u8; 8]; 128];

const fn replacements(sql_literal: bool) -> Replacements {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let mut table = [[0; 8]; 128];
    let mut byte = 0;
    while byte < 128 {
        let text: &[u8] = match byte as u8 {
            // The server's QUOTE() puts a backslash before these four, and JSON doubles every backslash.
            b'\'' if sql_literal => br"\\'",
            b'\\' if sql_literal => br"\\\\",
            0 if sql_literal => br"\\0",
            0x1A if sql_literal => br"\\Z",
            b'\\' => br"\\",
            b'"' => br#"\""#,
            b'\n' => br"\n",
            b'\r' => br"\r",
            b'\t' => br"\t",
            0..0x20 => &[b'\\', b'u', b'0', b'0', HEX[byte >> 4], HEX[byte & 15]],
            _ => &[byte as u8],
        };
        table[byte].split_at_mut(text.len()).0.copy_from_slice(text);
        table[byte][7] = text.len() as u8;
        byte += 1;
    }
    table
}

static JSON: Replacements = replacements(false);
static SQL_IN_JSON: Replacements = replacements(true);

/// Copies the runs between special bytes whole. `ignored` is a special byte that this table leaves as it is.
#[inline(always)]
fn escape(text: &[u8], table: &Replacements, ignored: Option<u8>, out: &mut Vec<u8>) {
    let mut copied = 0;
    let mut replace = |position: usize| {
        // Copies of fixed size compile to single moves, which matters when the runs are short.
        let end = out.len() + position - copied;
        match text[copied..].first_chunk::<32>() {
            Some(run) if position - copied <= 32 => out.extend_from_slice(run),
            _ => out.extend_from_slice(&text[copied..position]),
        }
        out.truncate(end);
        let replacement = &table[usize::from(text[position] & 0x7F)];
        out.extend_from_slice(replacement);
        out.truncate(end + usize::from(replacement[7]));
        copied = position + 1;
    };
    let bits_of = |block: [u8; LANES]| {
        let left = ignored.map_or(0, |byte| u8x16::from(block).cmp_eq(u8x16::splat(byte)).move_mask() as u32);
        special_bits(block) & !left
    };
    let (blocks, rest) = text.as_chunks::<LANES>();
    let rest_bits = match text.last_chunk() {
        Some(&last) => bits_of(last) >> (LANES - rest.len()),
        None => rest.iter().rev().fold(0, |bits, &byte| bits << 1 | u32::from(is_special(byte))),
    };
    let mut visit = |start: usize, mut bits: u32| {
        while bits != 0 {
            replace(start + bits.trailing_zeros() as usize);
            bits &= bits - 1;
        }
    };
    for (index, &block) in blocks.iter().enumerate() {
        visit(index * LANES, bits_of(block));
    }
    visit(blocks.len() * LANES, rest_bits);
    out.extend_from_slice(&text[copied..]);
}

/// The inside of a JSON string.
pub fn json(text: &[u8], out: &mut Vec<u8>) {
    escape(text, &JSON, Some(b'\''), out);
}

pub fn json_string(text: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    out.push(b'"');
    json(text.as_ref(), out);
    out.push(b'"');
}

/// The inside of an SQL string literal that is itself inside a JSON string.
pub fn sql_in_json(text: &[u8], out: &mut Vec<u8>) {
    escape(text, &SQL_IN_JSON, None, out);
}

/// In upper case.
pub fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.resize(start + 2 * bytes.len(), 0);
    const_hex::encode_to_slice_upper(bytes, &mut out[start..]).expect("there is room for two digits a byte");
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn read_back(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = vec![b'"'];
        write(&mut out);
        out.push(b'"');
        serde_json::from_slice(&out).unwrap()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn the_vector_paths_agree_with_plain_ones(text in "([a-z ~]{0,40}[\\x00-\\x22'\\\\\\x7Fé😀]?){0,4}") {
            let bytes = text.as_bytes();
            let quoted = text.replace('\\', r"\\").replace('\'', r"\'").replace('\0', r"\0").replace('\x1A', r"\Z");
            prop_assert_eq!(read_back(|out| json(bytes, out)), text.clone());
            prop_assert_eq!(read_back(|out| sql_in_json(bytes, out)), quoted);
            prop_assert_eq!(read_back(|out| hex(bytes, out)), bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>());
            prop_assert_eq!(is_plain(bytes), text.chars().all(|c| (' '..='~').contains(&c) && !"\"'\\".contains(c)));
        }
    }
}
