//! The values that a statement spells out.

use std::borrow::Cow;

use crate::binlog::big_endian;
use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::binlog::value::Value;
use crate::schema::sql::lexer::Kind;
use crate::schema::sql::stencil::plain_number_length;
use crate::schema::sql::{Cursor, mode};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Literal<'a> {
    Null,
    /// Spelled so that it is a JSON number too.
    Number(Cow<'a, str>),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
}

impl Literal<'_> {
    pub fn into_owned(self) -> Literal<'static> {
        match self {
            Self::Null => Literal::Null,
            Self::Number(digits) => Literal::Number(digits.into_owned().into()),
            Self::Text(text) => Literal::Text(text.into_owned().into()),
            Self::Bytes(bytes) => Literal::Bytes(bytes.into_owned().into()),
        }
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Number(digits) => Value::Decimal(digits.as_bytes()),
            Self::Text(text) => Value::Text(text.as_bytes()),
            Self::Bytes(bytes) => Value::Bytes(bytes),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Term<'a> {
    Literal(Literal<'a>),
    Variable(Cow<'a, str>),
    Default,
    Expression,
}

impl<'a> Term<'a> {
    /// Reads up to where `ends` holds. A literal with anything after it is an expression.
    pub(super) fn parse(cursor: &mut Cursor<'a>, ends: impl Fn(&Cursor<'a>) -> bool) -> Self {
        let start = *cursor;
        if let Some(term) = Self::simple(cursor).filter(|_| ends(cursor)) {
            return term;
        }
        *cursor = start;
        while !ends(cursor) && !cursor.at_end() {
            cursor.skip_operand();
        }
        Self::Expression
    }

    pub(in crate::schema::sql) fn simple(cursor: &mut Cursor<'a>) -> Option<Self> {
        let mut depth = 0usize;
        while cursor.take(b'(') {
            depth += 1;
        }
        let term = if cursor.take(b'@') {
            Self::Variable(cursor.name()?)
        } else if cursor.eat("DEFAULT") {
            Self::Default
        } else {
            Self::Literal(literal(cursor)?)
        };
        for _ in 0..depth {
            cursor.expect(b')')?;
        }
        Some(term)
    }
}

fn literal<'a>(cursor: &mut Cursor<'a>) -> Option<Literal<'a>> {
    let kind = cursor.token.kind;
    match kind {
        Kind::Text => Some(text(cursor, cursor.dialect().charset)),
        Kind::Number => number(cursor, false),
        Kind::Symbol(sign @ (b'+' | b'-')) => {
            cursor.advance();
            number(cursor, sign == b'-')
        }
        Kind::Hex => Some(Literal::Bytes(cursor.content())),
        Kind::Bits => Some(match cursor.content() {
            bits if bits.len() <= 8 => Literal::Number(big_endian(&bits).to_string().into()),
            bytes => Literal::Bytes(bytes),
        }),
        // mydumper spells JSON so.
        _ if cursor.is("CONVERT") && cursor.dialect().charset == Charset::Binary => {
            *cursor = cursor.peek();
            cursor.expect(b'(')?;
            let converted = (cursor.token.kind == Kind::Text).then(|| text(cursor, Charset::Utf8mb4))?;
            (cursor.eat_all(&["USING", "UTF8MB4"]) && cursor.take(b')')).then_some(converted)
        }
        _ if cursor.eat("NULL") => Some(Literal::Null),
        _ if cursor.eat("TRUE") => Some(Literal::Number("1".into())),
        _ if cursor.eat("FALSE") => Some(Literal::Number("0".into())),
        _ if cursor.eat_any(&["N", "DATE", "TIME", "TIMESTAMP"]) => {
            (cursor.token.kind == Kind::Text).then(|| text(cursor, cursor.dialect().charset))
        }
        Kind::Word if cursor.token.text.starts_with(b"_") => {
            let charset = Charset::named(&cursor.name()?[1..])?;
            if !matches!(cursor.token.kind, Kind::Text | Kind::Hex) {
                return None;
            }
            Some(if charset == Charset::Binary { Literal::Bytes(joined(cursor)) } else { text(cursor, charset) })
        }
        _ => None,
    }
}

/// Strings that follow each other are one.
fn joined<'a>(cursor: &mut Cursor<'a>) -> Cow<'a, [u8]> {
    let mut raw = cursor.content();
    while cursor.token.kind == Kind::Text {
        raw.to_mut().extend_from_slice(&cursor.content());
    }
    raw
}

fn text<'a>(cursor: &mut Cursor<'a>, charset: Charset) -> Literal<'a> {
    let raw = joined(cursor);
    let dialect = cursor.dialect();
    if raw.is_empty() && dialect.flavour == Flavour::MariaDb && dialect.has(mode::EMPTY_STRING_IS_NULL) {
        return Literal::Null;
    }
    Cursor::decode(raw, charset).map_or_else(Literal::Bytes, Literal::Text)
}

fn number<'a>(cursor: &mut Cursor<'a>, negative: bool) -> Option<Literal<'a>> {
    if cursor.token.kind != Kind::Number {
        return None;
    }
    let written = str::from_utf8(cursor.advance().text).ok()?;
    if !negative && plain_number_length(written.as_bytes()) == Some(written.len()) {
        return Some(Literal::Number(written.into()));
    }
    let (mantissa, exponent) = written.split_at(written.find(['e', 'E']).unwrap_or(written.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
    let sign = if negative { "-" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    Some(Literal::Number([sign, whole, point, fraction, exponent].concat().into()))
}
