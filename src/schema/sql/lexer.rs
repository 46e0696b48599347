//! Cuts SQL, in the client's charset, into tokens.

use std::borrow::Cow;

use super::{Dialect, mode};
use crate::binlog::format::Flavour;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    QuotedName,
    Text,
    Number,
    /// `X'CAFE'` or `0xCAFE`.
    Hex,
    /// `B'101'` or `0b101`.
    Bits,
    Symbol(u8),
    End,
}

#[derive(Debug, Clone, Copy)]
pub struct Token<'a> {
    pub kind: Kind,
    /// With its quotes.
    pub text: &'a [u8],
    pub start: usize,
}

#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    sql: &'a [u8],
    offset: usize,
    in_executable_comment: bool,
    pub dialect: Dialect,
}

#[inline(always)]
fn is_word_byte(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let mut table = [true; 256];
        let mut byte = 0u8;
        while byte < 0x80 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

impl<'a> Lexer<'a> {
    pub fn new(sql: &'a [u8], dialect: Dialect) -> Self {
        Self { sql, offset: 0, in_executable_comment: false, dialect }
    }

    pub fn text(&self) -> &'a [u8] {
        self.sql
    }

    /// Most tokens are words and punctuation after at most one space. They mean the same in every `sql_mode`.
    #[inline(always)]
    pub fn next_token(&mut self) -> Token<'a> {
        let start = self.offset + usize::from(self.sql.get(self.offset) == Some(&b' '));
        let rest = &self.sql[start..];
        let (kind, length) = match *rest {
            [symbol @ (b',' | b'(' | b')' | b'='), ..] => (Kind::Symbol(symbol), 1),
            [first, second, ..] if first.is_ascii_alphabetic() && second != b'\'' => {
                (Kind::Word, self.word_length(rest))
            }
            _ => return self.next_token_of_any_kind(),
        };
        self.offset = start + length;
        Token { kind, text: &rest[..length], start }
    }

    #[inline(always)]
    fn next_token_of_any_kind(&mut self) -> Token<'a> {
        self.skip_blanks();
        let start = self.offset;
        let rest = &self.sql[start..];
        // In `db.1table` neither the dot nor the digit starts a number.
        let follows = |test: fn(u8) -> bool| start > 0 && test(self.sql[start - 1]);
        let (kind, length) = match *rest {
            [] => (Kind::End, 0),
            [b'`', ..] => (Kind::QuotedName, self.quoted_length(rest, b'`', false)),
            [b'[', ..] if self.dialect.has(mode::MSSQL) => (Kind::QuotedName, self.quoted_length(rest, b']', false)),
            [b'"', ..] if self.dialect.has(mode::ANSI_QUOTES) => {
                (Kind::QuotedName, self.quoted_length(rest, b'"', false))
            }
            [quote @ (b'\'' | b'"'), ..] => (Kind::Text, self.quoted_length(rest, quote, self.has_escapes())),
            [b'x' | b'X', b'\'', ..] => (Kind::Hex, 1 + self.quoted_length(&rest[1..], b'\'', false)),
            [b'b' | b'B', b'\'', ..] => (Kind::Bits, 1 + self.quoted_length(&rest[1..], b'\'', false)),
            [b'0'..=b'9', ..] if !follows(|byte| byte == b'.') => self.number_or_word(rest),
            [b'.', b'0'..=b'9', ..] if !follows(|byte| is_word_byte(byte) || byte == b'`') => self.number_or_word(rest),
            [first, ..] if is_word_byte(first) => (Kind::Word, self.word_length(rest)),
            [symbol, ..] => (Kind::Symbol(symbol), 1),
        };
        self.offset += length;
        Token { kind, text: &rest[..length], start }
    }

    fn has_escapes(&self) -> bool {
        !self.dialect.has(mode::NO_BACKSLASH_ESCAPES)
    }

    fn char_length(&self, text: &[u8]) -> usize {
        let charset = self.dialect.charset;
        if text[0] >= 0x80 && charset.hides_ascii() && charset.starts_with_pair(text) { 2 } else { 1 }
    }

    #[inline(always)]
    fn skip_blanks(&mut self) {
        loop {
            let rest = &self.sql[self.offset..];
            let line_length = || memchr::memchr(b'\n', rest).unwrap_or(rest.len());
            self.offset += match *rest {
                [b' ' | b'\t'..=b'\r', ..] => 1,
                [b'#', ..] | [b'-', b'-'] | [b'-', b'-', 0..=b' ', ..] => line_length(),
                [b'*', b'/', ..] if self.in_executable_comment => {
                    self.in_executable_comment = false;
                    2
                }
                [b'/', b'*', ref inside @ ..] => match self.executable_marker(inside) {
                    Some(marker) => {
                        self.in_executable_comment = true;
                        2 + marker
                    }
                    None => memchr::memmem::find(inside, b"*/").map_or(rest.len(), |end| end + 4),
                },
                _ => return,
            };
        }
    }

    /// The length of `!50100` or `M!100100`. A server blanks the `!` of the ones that it skipped before it logs the
    /// statement, so only a dump's never-reached version needs testing here.
    fn executable_marker(&self, inside: &[u8]) -> Option<usize> {
        let marker = match inside {
            [b'!', ..] => 1,
            [b'M', b'!', ..] if self.dialect.flavour == Flavour::MariaDb => 2,
            _ => return None,
        };
        let digits = inside[marker..].iter().take(6).take_while(|byte| byte.is_ascii_digit()).count();
        (!inside[marker..].starts_with(b"999999")).then_some(marker + if digits >= 5 { digits } else { 0 })
    }

    /// An unclosed quote runs to the end.
    fn quoted_length(&self, text: &[u8], close: u8, escapes: bool) -> usize {
        let by_character = self.dialect.charset.hides_ascii();
        let mut offset = 1;
        while offset < text.len() {
            if !by_character {
                offset += memchr::memchr2(close, b'\\', &text[offset..]).unwrap_or(text.len() - offset - 1);
            }
            offset += match text[offset] {
                b'\\' if escapes => 2,
                byte if byte == close && text.get(offset + 1) == Some(&close) => 2,
                byte if byte == close => return offset + 1,
                _ => self.char_length(&text[offset..]),
            };
        }
        text.len()
    }

    #[inline(always)]
    fn word_length(&self, text: &[u8]) -> usize {
        if !self.dialect.charset.hides_ascii() {
            return text.iter().position(|&byte| !is_word_byte(byte)).unwrap_or(text.len());
        }
        let mut offset = 0;
        while text.get(offset).is_some_and(|&byte| is_word_byte(byte)) {
            offset += self.char_length(&text[offset..]);
        }
        offset
    }

    fn number_or_word(&self, text: &[u8]) -> (Kind, usize) {
        let digits_from =
            |offset: usize| offset + text[offset..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        let whole = digits_from(0);
        let mut end = if text.get(whole) == Some(&b'.') { digits_from(whole + 1) } else { whole };
        match text[end..] {
            [b'e' | b'E', b'0'..=b'9', ..] => end = digits_from(end + 1),
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => end = digits_from(end + 2),
            [next, ..] if end == whole && is_word_byte(next) => {
                let word = &text[..self.word_length(text)];
                let kind = match word {
                    [b'0', b'x', digits @ ..] if !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit) => {
                        Kind::Hex
                    }
                    [b'0', b'b', digits @ ..] if !digits.is_empty() && digits.iter().all(|d| b"01".contains(d)) => {
                        Kind::Bits
                    }
                    _ => Kind::Word,
                };
                return (kind, word.len());
            }
            _ => {}
        }
        (Kind::Number, end)
    }

    /// The bytes that a token stands for, still in the client's charset.
    #[inline]
    pub fn content(&self, token: Token<'a>) -> Cow<'a, [u8]> {
        match token.kind {
            Kind::Text | Kind::QuotedName => self.unquote(token.text, token.kind == Kind::Text && self.has_escapes()),
            Kind::Hex => digits_to_bytes(&token.text[2..], 4).into(),
            Kind::Bits => digits_to_bytes(&token.text[2..], 1).into(),
            _ => token.text.into(),
        }
    }

    fn unquote(&self, quoted: &'a [u8], escapes: bool) -> Cow<'a, [u8]> {
        let [_, ref inside @ .., close] = *quoted else { return Cow::Borrowed(&[]) };
        if memchr::memchr2(close, b'\\', inside).is_none() {
            return inside.into();
        }
        let mut rest = inside;
        let mut out = Vec::with_capacity(inside.len());
        while !rest.is_empty() {
            let (meant, length): (&[u8], _) = match *rest {
                [b'\\', escaped, ..] if escapes => match escaped {
                    b'0' => (b"\0", 2),
                    b'b' => (b"\x08", 2),
                    b'n' => (b"\n", 2),
                    b'r' => (b"\r", 2),
                    b't' => (b"\t", 2),
                    b'Z' => (b"\x1A", 2),
                    b'%' | b'_' => (&rest[..2], 2),
                    _ => (&rest[1..2], 2),
                },
                [first, second, ..] if first == close && second == close => (&rest[..1], 2),
                _ => (&rest[..self.char_length(rest)], self.char_length(rest)),
            };
            out.extend_from_slice(meant);
            rest = &rest[length..];
        }
        out.into()
    }
}

/// Digits of `bits` bits each, padded with zeros on the left to whole bytes.
fn digits_to_bytes(text: &[u8], bits: usize) -> Vec<u8> {
    let digits: Vec<u8> = text.iter().filter_map(|&digit| char::from(digit).to_digit(16)).map(|d| d as u8).collect();
    let byte = |digits: &[u8]| digits.iter().fold(0u8, |sum, digit| sum << bits | digit);
    digits.rchunks(8 / bits).rev().map(byte).collect()
}
