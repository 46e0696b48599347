//! A statement's text with holes where its plain literals were.
//!
//! A text that fits a stencil has the same tokens as the one that it was cut from, but for those literals.

use std::ops::Range;

use super::lexer::Kind;
use super::{Cursor, Dialect, mode};
use crate::binlog::charset::Charset;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hole {
    /// With no sign, no exponent and no leading zero.
    Number,
    /// What is between two single quotes, with no quote and no backslash in it.
    Text,
}

pub struct Stencil {
    /// Each hole, with the text before it.
    holes: Vec<(Box<[u8]>, Hole)>,
    tail: Box<[u8]>,
    /// Some number is no hole, such as `007`.
    pub has_fixed_number: bool,
}

impl Hole {
    /// The length of the literal at the start of `text`.
    #[inline(always)]
    pub(super) fn length_in(self, text: &[u8]) -> Option<usize> {
        let digits = |text: &[u8]| text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if self == Self::Text {
            return memchr::memchr2(b'\'', b'\\', text);
        }
        let whole = Some(digits(text)).filter(|&count| count == 1 || count > 1 && text[0] != b'0')?;
        match &text[whole..] {
            [b'.', fraction @ ..] => Some(digits(fraction)).filter(|&count| count > 0).map(|count| whole + 1 + count),
            _ => Some(whole),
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

    /// `None` where a literal's own bytes could change how the rest reads.
    pub fn cut(sql: &str, dialect: Dialect) -> Option<Self> {
        // The digits after the mark of an executable comment are a version or a number, by their count.
        if dialect.has(mode::EMPTY_STRING_IS_NULL) || sql.contains("/*!") || sql.contains("/*M!") {
            return None;
        }
        let sql = sql.as_bytes();
        let mut cursor = Cursor::new(sql, dialect, "");
        let (mut holes, mut end, mut may_be_hole) = (Vec::new(), 0, false);
        let mut has_fixed_number = false;
        while cursor.token.kind != Kind::End {
            let token = cursor.advance();
            let token_end = token.start + token.text.len();
            let found = match (token.kind, token.text) {
                (Kind::Number, _) => Some((Hole::Number, token.start..token_end)),
                (Kind::Text, [b'\'', .., b'\'']) => Some((Hole::Text, token.start + 1..token_end - 1)),
                _ => None,
            };
            let is_set_apart = sql.get(token_end).is_none_or(|next| b" ,);\n\r\t".contains(next));
            if let Some((hole, inside)) = found.filter(|_| may_be_hole && is_set_apart)
                && hole.length_in(&sql[inside.start..]) == Some(inside.len())
            {
                holes.push((sql[end..inside.start].into(), hole));
                end = inside.end;
            } else {
                has_fixed_number |= matches!(token.kind, Kind::Number | Kind::Bits);
            }
            // A charset's name or another string gives the next literal another meaning.
            may_be_hole = token.kind != Kind::Text && !token.text.starts_with(b"_");
        }
        Some(Self { holes, tail: sql[end..].into(), has_fixed_number })
    }

    pub fn hole(&self, index: usize) -> Hole {
        self.holes[index].1
    }

    /// If `sql` fits, `literals` has where each hole's literal is.
    #[inline]
    pub fn fits(&self, sql: &[u8], literals: &mut Vec<Range<usize>>) -> bool {
        literals.clear();
        let mut rest = sql;
        for (before, hole) in &self.holes {
            let Some(literal) = rest.strip_prefix(&**before) else { return false };
            let Some(length) = hole.length_in(literal) else { return false };
            let start = sql.len() - literal.len();
            literals.push(start..start + length);
            rest = &literal[length..];
        }
        *rest == *self.tail
    }
}
