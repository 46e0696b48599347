//! Keys in the very bytes that Debezium gives them, since a partition and compaction go by those.

use std::fmt::Write;

/// Respells the escapes from `start` on as Kafka Connect's converter does.
#[inline]
pub fn respell_escapes(start: usize, out: &mut Vec<u8>) {
    if !out[start..].iter().any(|&byte| byte == b'\\' || byte >= 0xF0) {
        return;
    }
    let written = out.split_off(start);
    let text = String::from_utf8_lossy(&written);
    let mut respelled = String::new();
    let mut rest = &text[..];
    while let Some(first) = rest.chars().next() {
        let length = match rest.as_bytes() {
            [b'\\', b'u', ..] => 6,
            [b'\\', ..] => 2,
            _ => first.len_utf8(),
        };
        let (piece, after) = rest.split_at(length);
        rest = after;
        match piece {
            "\\u0008" => respelled += "\\b",
            "\\u000c" => respelled += "\\f",
            _ if length == 6 => respelled.extend(["\\u", &piece[2..].to_uppercase()]),
            _ if length == 4 => piece.encode_utf16().for_each(|unit| _ = write!(respelled, "\\u{unit:04X}")),
            _ => respelled += piece,
        }
    }
    out.extend_from_slice(respelled.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_spelling_changes() {
        let mut key = r#"😀{"é":"😀\u001f\u0008\\u001f\""}"#.as_bytes().to_vec();
        respell_escapes(4, &mut key);
        assert_eq!(String::from_utf8(key).unwrap(), r#"😀{"é":"\uD83D\uDE00\u001F\b\\u001f\""}"#);
    }
}
