//! The ways to read a statement's text that is logged without its `sql_mode` and its charset, as it is beside rows.

use super::lexer::Kind;
use super::{Cursor, Dialect, mode};
use crate::binlog::charset::Charset;

/// One of them finds the same tokens and names as the server did. Most texts have only one.
pub fn readings<'a>(sql: &'a [u8], database: &'a str) -> Vec<Cursor<'a>> {
    // A backslash escapes in no quotes, or in single ones, or in both kinds.
    let has = |byte| memchr::memchr(byte, sql).is_some();
    let modes = [Some(0), has(b'\\').then_some(mode::NO_BACKSLASH_ESCAPES), has(b'"').then_some(mode::ANSI_QUOTES)];
    let mut all = Vec::new();
    for sql_mode in modes.into_iter().flatten() {
        let in_charset = |charset| Cursor::new(sql, Dialect { sql_mode, charset, ..Dialect::PLAIN }, database);
        all.push(in_charset(Charset::Utf8mb4));
        if sql.is_ascii() {
            continue;
        }
        let has_foreign_name = has_name_beyond_ascii(in_charset(Charset::Latin1));
        let may_split_character = has_quoting_after_high_byte(sql);
        let matters = |charset: &&Charset| has_foreign_name || may_split_character && charset.hides_ascii();
        let of_clients = Charset::ALL.iter().filter(|charset| charset.is_for_clients() && !charset.is_utf8());
        all.extend(of_clients.filter(matters).map(|&charset| in_charset(charset)));
    }
    if all.len() > 1 && all.iter().copied().any(is_well_formed) {
        all.retain(|&reading| is_well_formed(reading));
    }
    all
}

/// The server ran the statement, so in its reading each quote and each parenthesis is closed.
fn is_well_formed(mut cursor: Cursor) -> bool {
    let mut depth = 0;
    while cursor.token.kind != Kind::End && depth >= 0 {
        depth += i64::from(cursor.at(b'(')) - i64::from(cursor.at(b')'));
        let token = cursor.advance();
        let is_closed = matches!(token.text, [first, .., last] if first == last);
        if matches!(token.kind, Kind::Text | Kind::QuotedName) && !is_closed {
            return false;
        }
    }
    depth == 0
}

fn has_name_beyond_ascii(mut cursor: Cursor) -> bool {
    while cursor.token.kind != Kind::End {
        if cursor.at_name() && !cursor.token.text.is_ascii() {
            return true;
        }
        cursor.advance();
    }
    false
}

/// In some Asian charsets, a backslash or a backtick can be the second byte of a character.
fn has_quoting_after_high_byte(sql: &[u8]) -> bool {
    memchr::memchr2_iter(b'\\', b'`', sql).any(|at| at > 0 && !sql[at - 1].is_ascii())
}
