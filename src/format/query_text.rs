//! A statement's text inside messages: whole in the first, and cut short in the rest.

use std::borrow::Cow;

use super::escape;
use crate::binlog::charset::Charset;
use crate::change::{Origin, SqlText};

pub const ELLIPSIS: &str = "…";

#[derive(Debug, Clone, Copy)]
pub enum Limit {
    /// The first message is whole; later ones have at most this many bytes. With 0 all are empty.
    Later(usize),
    /// Maxwell's rule: every message has at most this many characters.
    Every(usize),
}

/// Remembers the statement of the last message, and its shortened text.
#[derive(Default)]
pub struct QueryText {
    statement: Option<(u64, u64, u32)>,
    shortened: Option<Vec<u8>>,
    spare: Vec<u8>,
}

impl QueryText {
    /// Starts a piece of the log. A statement that began before it is `continued`.
    pub fn reset(&mut self, continued: Option<(u64, u64, u32)>) {
        self.statement = continued;
        self.spare = self.shortened.take().unwrap_or_else(|| std::mem::take(&mut self.spare));
    }

    /// Writes the inside of a JSON string.
    #[inline]
    pub fn write(&mut self, origin: &Origin, limit: Limit, out: &mut Vec<u8>) {
        let statement = Some((origin.commit.file, origin.commit.offset, origin.statement));
        let is_first = self.statement != statement;
        if is_first {
            self.reset(statement);
        }
        match limit {
            Limit::Later(0) => {}
            Limit::Later(_) if is_first => write_whole(origin.sql, out),
            _ => out.extend_from_slice(
                self.shortened.get_or_insert_with(|| shorten(origin.sql, limit, std::mem::take(&mut self.spare))),
            ),
        }
    }
}

pub fn write_whole(sql: SqlText, out: &mut Vec<u8>) {
    escape::json(sql.to_utf8().as_bytes(), out);
}

fn shorten(sql: SqlText, limit: Limit, mut out: Vec<u8>) -> Vec<u8> {
    out.clear();
    // No character takes more than four bytes, so the rest need not be converted.
    let (Limit::Later(most) | Limit::Every(most)) = limit;
    let start = SqlText { bytes: &sql.bytes[..sql.bytes.len().min(most.saturating_mul(4).saturating_add(8))], ..sql };
    let text = start.to_utf8();
    let (kept, mark) = match limit {
        Limit::Every(_) => (text.char_indices().nth(most).map_or(text.len(), |(at, _)| at), ""),
        Limit::Later(_) if text.len() <= most => (text.len(), ""),
        Limit::Later(_) => {
            most.checked_sub(ELLIPSIS.len()).map_or((0, ""), |room| (text.floor_char_boundary(room), ELLIPSIS))
        }
    };
    escape::json(&text.as_bytes()[..kept], &mut out);
    out.extend_from_slice(mark.as_bytes());
    out
}

impl<'a> SqlText<'a> {
    /// Bytes that are no text in the statement's charset, or in UTF-8 where that is unknown, are read as latin1:
    /// it is the commonest other charset, and it has a character for every byte of a binary literal.
    pub fn to_utf8(self) -> Cow<'a, str> {
        let mut buffer = String::new();
        let legacy = self.charset.filter(|charset| !charset.is_utf8() && *charset != Charset::Binary);
        if legacy.is_some_and(|charset| {
            !(charset.extends_ascii() && self.bytes.is_ascii()) && charset.decode(self.bytes, &mut buffer).is_some()
        }) {
            return buffer.into();
        }
        if let Ok(text) = simdutf8::basic::from_utf8(self.bytes) {
            return text.into();
        }
        let mut text = String::with_capacity(self.bytes.len() * 2);
        for chunk in self.bytes.utf8_chunks() {
            text.push_str(chunk.valid());
            text.push_str(Charset::Latin1.decode(chunk.invalid(), &mut buffer).unwrap_or_default());
        }
        text.into()
    }
}
