//! Escaping of UTF-8 text for JSON strings, and for SQL literals inside them.
//!
//! Sixteen bytes are tested at a time with the vector instructions that every 64-bit target has.

use wide::u8x16;

const LANES: usize = 16;
/// As many bytes as a word has bits.
const SEGMENT: usize = 64;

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

#[derive(Clone, Copy)]
enum Quoting {
    Json,
    Sql,
    SqlInJson,
}

const fn replacements(quoting: Quoting) -> Replacements {
    const HEX: &[u8; 16] = b"0123456789abcdef";
    let (is_bare_sql, sql_literal) = (matches!(quoting, Quoting::Sql), matches!(quoting, Quoting::SqlInJson));
    let mut table = [[0; 8]; 128];
    let mut byte = 0;
    while byte < 128 {
        let text: &[u8] = match byte as u8 {
            b'\'' if is_bare_sql => br"\'",
            0 if is_bare_sql => br"\0",
            0x1A if is_bare_sql => br"\Z",
            // The server's QUOTE() puts a backslash before these four, and JSON doubles every backslash.
            b'\'' if sql_literal => br"\\'",
            b'\\' if sql_literal => br"\\\\",
            0 if sql_literal => br"\\0",
            0x1A if sql_literal => br"\\Z",
            b'\\' => br"\\",
            b'\n' => br"\n",
            b'\r' => br"\r",
            _ if is_bare_sql => &[byte as u8],
            b'"' => br#"\""#,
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

static JSON: Replacements = replacements(Quoting::Json);
static SQL: Replacements = replacements(Quoting::Sql);
static SQL_IN_JSON: Replacements = replacements(Quoting::SqlInJson);

/// A bit for each byte of the segment that must be replaced. `ignored` is a special byte that is left as it is.
#[inline(always)]
fn replaced_bits(segment: &[u8], ignored: Option<u8>) -> u64 {
    let bits_of = |block: [u8; LANES]| {
        let left = ignored.map_or(0, |byte| u8x16::from(block).cmp_eq(u8x16::splat(byte)).move_mask() as u32);
        u64::from(special_bits(block) & !left)
    };
    let Some(&last) = segment.last_chunk() else {
        return segment.iter().rev().fold(0, |bits, &byte| bits << 1 | u64::from(is_special(byte)));
    };
    let blocks = segment.as_chunks().0.iter().enumerate();
    blocks.fold(bits_of(last) << (segment.len() - LANES), |bits, (index, &block)| {
        bits | bits_of(block) << (index * LANES)
    })
}

/// Copies the runs between special bytes whole.
#[inline(always)]
fn escape(text: &[u8], table: &Replacements, ignored: Option<u8>, out: &mut Vec<u8>) {
    let mut copied = 0;
    for (index, segment) in text.chunks(SEGMENT).enumerate() {
        let bits = replaced_bits(segment, ignored);
        if bits != 0 {
            let start = index * SEGMENT;
            if copied < start {
                out.extend_from_slice(&text[copied..start]);
            }
            replace_in(segment, bits, table, out);
            copied = start + segment.len();
        }
    }
    out.extend_from_slice(&text[copied..]);
}

/// Appends a segment. Every copy has a fixed size and is then partly written over, so it compiles to a few moves.
#[inline]
fn replace_in(segment: &[u8], mut bits: u64, table: &Replacements, out: &mut Vec<u8>) {
    const LONGEST_REPLACEMENT: usize = 6;
    let mut padded = [0; 2 * SEGMENT];
    padded[..segment.len()].copy_from_slice(segment);
    let start = out.len();
    out.resize(start + 2 * SEGMENT + LONGEST_REPLACEMENT * bits.count_ones() as usize, 0);
    let room = &mut out[start..];
    room[..SEGMENT].copy_from_slice(&padded[..SEGMENT]);
    let mut growth = 0;
    while bits != 0 {
        let position = bits.trailing_zeros() as usize;
        bits &= bits - 1;
        let replacement = &table[usize::from(padded[position] & 0x7F)];
        room[position + growth..][..8].copy_from_slice(replacement);
        growth += usize::from(replacement[7]) - 1;
        let run = &padded[position + 1..];
        let after = &mut room[position + 1 + growth..];
        if (bits.trailing_zeros() as usize) <= position + 1 + LANES {
            after[..LANES].copy_from_slice(&run[..LANES]);
        } else {
            after[..SEGMENT].copy_from_slice(&run[..SEGMENT]);
        }
    }
    out.truncate(start + segment.len() + growth);
}

/// The inside of a JSON string.
pub fn json(text: &[u8], out: &mut Vec<u8>) {
    escape(text, &JSON, Some(b'\''), out);
}

#[inline]
pub fn json_string(text: impl AsRef<[u8]>, out: &mut Vec<u8>) {
    let text = text.as_ref();
    out.push(b'"');
    // Most are short names.
    if text.len() < LANES && is_plain(text) {
        out.extend(text.iter().copied())
    } else {
        json(text, out)
    }
    out.push(b'"');
}

/// A literal on one line, for a session whose `sql_mode` has backslash escapes.
#[inline]
pub fn sql_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'\'');
    escape(text, &SQL, Some(b'"'), out);
    out.push(b'\'');
}

/// The same, as a text.
pub fn quoted(text: &str) -> String {
    let mut literal = Vec::new();
    sql_string(text.as_bytes(), &mut literal);
    String::from_utf8_lossy(&literal).into_owned()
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
        fn the_vector_paths_agree_with_plain_ones(text in "([a-z ~]{0,40}[\\x00-\\x22'\\\\\\x7Fé😀]{0,30}){0,6}") {
            let bytes = text.as_bytes();
            let quoted = text.replace('\\', r"\\").replace('\'', r"\'").replace('\0', r"\0").replace('\x1A', r"\Z");
            prop_assert_eq!(read_back(|out| json(bytes, out)), text.clone());
            prop_assert_eq!(read_back(|out| sql_in_json(bytes, out)), quoted);
            prop_assert_eq!(read_back(|out| hex(bytes, out)), bytes.iter().map(|byte| format!("{byte:02X}")).collect::<String>());
            prop_assert_eq!(is_plain(bytes), text.chars().all(|c| (' '..='~').contains(&c) && !"\"'\\".contains(c)));
        }
    }
}
