//! A statement's text with holes where its plain literals were.
//!
//! A text that fits a stencil has the same tokens as the one that it was cut from, but for those literals.

use std::borrow::Cow;
use std::ops::Range;

use super::lexer::Kind;
use super::{Cursor, Dialect, mode};
use crate::binlog::charset::Charset;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hole {
    /// With no sign, no exponent and no leading zero.
    Number,
    /// What is between two single quotes.
    Text,
}

pub struct Stencil {
    /// Each hole, with the text before it.
    holes: Vec<(Box<[u8]>, Hole)>,
    tail: Box<[u8]>,
    /// Some number is no hole, such as `007`.
    pub has_fixed_number: bool,
    /// Some string is none, such as one in double quotes.
    pub has_fixed_text: bool,
    dialect: Dialect,
}

/// That of a number at the start of `text`, if it is spelled as a hole takes it.
#[inline(always)]
pub(super) fn plain_number_length(text: &[u8]) -> Option<usize> {
    let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let whole = Some(digits(text)).filter(|&count| count == 1 || count > 1 && text[0] != b'0')?;
    match &text[whole..] {
        [b'.', fraction @ ..] => Some(digits(fraction)).filter(|&count| count > 0).map(|count| whole + 1 + count),
        _ => Some(whole),
    }
}

impl Hole {
    /// The length of the literal at the start of `text`.
    #[inline(always)]
    fn length_in(self, text: &[u8], dialect: &Dialect) -> Option<usize> {
        if self == Self::Number {
            return plain_number_length(text);
        }
        let mut length = 0;
        loop {
            length += memchr::memchr2(b'\'', b'\\', text.get(length..)?)?;
            length += match text[length..] {
                [b'\\', ..] if dialect.has(mode::NO_BACKSLASH_ESCAPES) => 1,
                [b'\\', ..] | [_, b'\'', ..] => 2,
                _ => return Some(length),
            };
        }
    }
}

impl Stencil {
    /// The statement as text, if its literals are then what they spell.
    #[inline]
    pub fn text_of(sql: &[u8], charset: Charset) -> Option<&str> {
        let is_utf8 = charset.is_utf8() || charset.extends_ascii() && sql.is_ascii();
        simdutf8::basic::from_utf8(sql).ok().filter(|_| is_utf8)
    }

    /// It names the table, and ends before the first literal of nearly every statement.
    #[inline]
    pub fn opening_of(sql: &[u8]) -> &[u8] {
        &sql[..memchr::memchr2(b'=', b'(', sql).unwrap_or(0)]
    }

    /// `None` where a literal's own bytes could change how the rest reads.
    pub fn cut(sql: &str, dialect: Dialect) -> Option<Self> {
        // The digits after the mark of an executable comment are a version or a number, by their count.
        if dialect.has(mode::EMPTY_STRING_IS_NULL) || sql.contains("/*!") || sql.contains("/*M!") {
            return None;
        }
        let sql = sql.as_bytes();
        let mut cursor = Cursor::new(sql, dialect, "");
        let (mut holes, mut end, mut may_be_hole) = (Vec::new(), 0, false);
        let (mut has_fixed_number, mut has_fixed_text) = (false, false);
        while cursor.token.kind != Kind::End {
            let token = cursor.advance();
            let token_end = token.start + token.text.len();
            let found = match (token.kind, token.text) {
                (Kind::Number, _) => Some((Hole::Number, token.start..token_end)),
                (Kind::Text, [b'\'', .., b'\'']) => Some((Hole::Text, token.start + 1..token_end - 1)),
                _ => None,
            };
            let is_set_apart =
                sql.get(token_end).is_none_or(|next| b" ,);\n\r\t".contains(next)) && cursor.token.kind != Kind::Text;
            if let Some((hole, inside)) = found.filter(|_| may_be_hole && is_set_apart)
                && hole.length_in(&sql[inside.start..], &dialect) == Some(inside.len())
            {
                holes.push((sql[end..inside.start].into(), hole));
                end = inside.end;
            } else {
                has_fixed_number |= matches!(token.kind, Kind::Number | Kind::Bits);
                has_fixed_text |= matches!(token.kind, Kind::Text | Kind::Hex);
            }
            // A charset's name or another string gives the next literal another meaning.
            may_be_hole = token.kind != Kind::Text && !token.text.starts_with(b"_");
        }
        Some(Self { holes, tail: sql[end..].into(), has_fixed_number, has_fixed_text, dialect })
    }

    pub fn hole(&self, index: usize) -> Hole {
        self.holes[index].1
    }

    /// What the literal in this place of a statement that fits stands for.
    #[inline]
    pub fn content<'a>(&self, sql: &'a str, index: usize, literal: Range<usize>) -> Cow<'a, str> {
        let written = &sql[literal.clone()];
        if self.hole(index) == Hole::Number || memchr::memchr2(b'\'', b'\\', written.as_bytes()).is_none() {
            return written.into();
        }
        let quoted = &sql.as_bytes()[literal.start - 1..=literal.end];
        String::from_utf8_lossy(&Cursor::new(quoted, self.dialect, "").content()).into_owned().into()
    }

    /// If `sql` fits, `literals` has where each hole's literal is.
    #[inline]
    pub fn fits(&self, sql: &[u8], literals: &mut Vec<Range<usize>>) -> bool {
        literals.clear();
        let mut rest = sql;
        for (before, hole) in &self.holes {
            let Some(literal) = rest.strip_prefix(&**before) else { return false };
            let Some(length) = hole.length_in(literal, &self.dialect) else { return false };
            let start = sql.len() - literal.len();
            literals.push(start..start + length);
            rest = &literal[length..];
        }
        *rest == *self.tail
    }
}
