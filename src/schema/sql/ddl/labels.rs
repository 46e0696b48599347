//! The labels of ENUM and SET. What the server makes of one depends on its column's charset, which is settled later,
//! so until then a label carries marks. They are noncharacters, which no real text has.

use crate::binlog::charset::Charset;
use crate::binlog::value::LOST_CHARACTER;
use crate::schema::sql::lexer::Kind;
use crate::schema::sql::{Author, Cursor, Dialect};

/// Starts a label whose bytes follow, one for each character. They are in the column's charset.
const RAW: char = '\u{FFFF}';
/// Starts a label that reached the server in another charset than UTF-8, whose bytes a binary column keeps.
const RECODED: char = '\u{FDD0}';
/// A `?` that a server printed. It prints one for each character that utf8mb3 lacks.
const PRINTED_MARK: &str = "\u{FDD1}";

pub fn parse(cursor: &mut Cursor) -> Option<Vec<String>> {
    cursor.expect(b'(')?;
    let labels = cursor.list(|cursor| {
        let dialect = cursor.dialect();
        match cursor.token.kind {
            Kind::Hex | Kind::Bits => Some(raw(&cursor.content())),
            Kind::Text | Kind::QuotedName => Some(from_literal(&cursor.content(), dialect)),
            _ => None,
        }
    })?;
    cursor.expect(b')').map(|()| labels)
}

fn raw(bytes: &[u8]) -> String {
    [RAW].into_iter().chain(bytes.iter().copied().map(char::from)).collect()
}

fn from_literal(bytes: &[u8], dialect: Dialect) -> String {
    if dialect.connection_charset == Charset::Binary && !bytes.is_ascii() {
        return raw(bytes);
    }
    let Ok(text) = Cursor::decode(bytes.into(), dialect.charset) else { return LOST_CHARACTER.into() };
    // What becomes of bytes that are no text in the client's charset differs from server to server.
    let has_stray_bytes = text.matches('?').count() != memchr::memchr_iter(b'?', bytes).count();
    if has_stray_bytes || dialect.charset.keep_storable(&text) != text {
        return LOST_CHARACTER.into();
    }
    if dialect.author != Author::Client {
        return text.replace('?', PRINTED_MARK);
    }
    let text = dialect.connection_charset.keep_storable(&text);
    if text.is_ascii() || dialect.connection_charset.is_utf8() { text } else { format!("{RECODED}{text}") }
}

/// A label as the server stores it in a column of this charset; `None` stands for one that is not known.
pub fn settle(label: &str, charset: Option<Charset>) -> String {
    let stored = if let Some(raw) = label.strip_prefix(RAW) {
        let bytes: Vec<_> = raw.chars().map(|byte| byte as u8).collect();
        settle_bytes(&bytes, charset.unwrap_or(Charset::Utf8mb4))
    } else if label.contains(LOST_CHARACTER) || label.starts_with(RECODED) && charset == Some(Charset::Binary) {
        LOST_CHARACTER.into()
    } else {
        let text = label.trim_start_matches(RECODED);
        match charset.filter(|charset| !charset.exceeds_utf8mb3()) {
            Some(narrow) => narrow.keep_storable(&text.replace(PRINTED_MARK, "?")),
            None => text.replace(PRINTED_MARK, &LOST_CHARACTER.to_string()),
        }
    };
    if charset == Some(Charset::Binary) { stored } else { stored.trim_end_matches(' ').to_owned() }
}

fn settle_bytes(bytes: &[u8], charset: Charset) -> String {
    // The server pads the bytes on the left to whole characters.
    let mut padded = vec![0; bytes.len().next_multiple_of(charset.min_char_len()) - bytes.len()];
    padded.extend(bytes);
    let charset = if charset == Charset::Binary { Charset::Utf8mb4 } else { charset };
    charset.decode(&padded, &mut String::new()).map_or(LOST_CHARACTER.into(), str::to_owned)
}
