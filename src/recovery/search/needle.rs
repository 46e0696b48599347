//! The text that is searched for, and its comparison with values and statements.

use regex::bytes::{Regex, RegexBuilder};

use crate::base::error::{Error, Result};
use crate::binlog::value::{Codec, Value};
use crate::recovery::history::key::{KeyPart, comparable};

pub struct Needle {
    typed: KeyPart,
    text: String,
    /// These match in any case: anywhere, as a whole text, and as a whole word.
    anywhere: Regex,
    whole: Regex,
    word: Regex,
    matches_inside: bool,
}

/// What a value of one column must be in order to match.
pub enum Wanted {
    Null,
    Signed(i64),
    Unsigned(u64),
    /// In the spelling of [`comparable`].
    Exactly(Vec<u8>),
    Text,
    Inside,
}

impl Needle {
    /// With `matches_inside`, it may be any part of a value.
    pub fn new(text: &str, matches_inside: bool) -> Result<Self> {
        let pattern = |before: &str, after: &str| {
            let built =
                RegexBuilder::new(&format!("{before}{}{after}", regex::escape(text))).case_insensitive(true).build();
            built.map_err(|_| Error::usage("the text to search for is too long; give a part of it, with --contains"))
        };
        Ok(Self {
            typed: KeyPart::of_value(text),
            text: text.to_owned(),
            anywhere: pattern("", "")?,
            whole: pattern("^", " *$")?,
            word: pattern(r"(?:^|(?-u:[^\w.-]))", r"(?:(?-u:[^\w.])|$)")?,
            matches_inside,
        })
    }

    /// `None` if no value of such a column can match.
    pub fn wanted_in(&self, codec: &Codec) -> Option<Wanted> {
        let is_made_of = |others: &[u8]| self.text.bytes().all(|byte| byte.is_ascii_digit() || others.contains(&byte));
        let is_possible = match codec {
            Codec::Signed | Codec::Unsigned | Codec::Bit | Codec::Year { .. } => is_made_of(b"+-"),
            Codec::Decimal { .. } | Codec::Float | Codec::Double => is_made_of(b"+-.e"),
            Codec::Temporal(_) => is_made_of(b"-: .") && (self.matches_inside || self.text.contains(['-', ':'])),
            _ => true,
        };
        match (codec, self.typed.as_stored(codec)) {
            _ if self.matches_inside => is_possible.then_some(Wanted::Inside),
            (_, None) => Some(Wanted::Null),
            _ if !is_possible => None,
            (Codec::Signed, _) => self.text.parse().ok().map(Wanted::Signed),
            (Codec::Unsigned, _) => self.text.parse().ok().map(Wanted::Unsigned),
            (
                Codec::Bytes { .. } | Codec::Decimal { .. } | Codec::Temporal(_) | Codec::Float | Codec::Double,
                Some(stored),
            ) => Some(Wanted::Exactly(stored)),
            _ => Some(Wanted::Text),
        }
    }

    /// Whether a cell with these bytes may match. It spares most texts their decoding.
    #[inline]
    pub fn may_be_stored_as(&self, wanted: &Wanted, codec: &Codec, stored: &[u8]) -> bool {
        match (wanted, codec, stored.first(), self.text.as_bytes().first()) {
            (Wanted::Null, ..) => false,
            (Wanted::Text, Codec::Text(Some(charset)), Some(own), Some(typed))
                if own.is_ascii() && typed.is_ascii() =>
            {
                own.eq_ignore_ascii_case(typed) || !charset.extends_ascii()
            }
            _ => true,
        }
    }

    #[inline]
    pub fn matches(&self, wanted: &Wanted, value: Value) -> bool {
        match (wanted, value) {
            (Wanted::Null, value) => value == Value::Null,
            (Wanted::Signed(number), value) => value == Value::Signed(*number),
            (Wanted::Unsigned(number), value) => value == Value::Unsigned(*number),
            (Wanted::Exactly(stored), value) => comparable(value, |bytes| bytes == Some(stored)),
            (Wanted::Text, Value::EitherSign(both)) => self.word.is_match(both),
            (Wanted::Text, value) => comparable(value, |bytes| bytes.is_some_and(|bytes| self.whole.is_match(bytes))),
            (Wanted::Inside, Value::Decimal(text) | Value::Temporal(text)) => self.anywhere.is_match(text),
            (Wanted::Inside, value) => {
                comparable(value, |bytes| bytes.is_some_and(|bytes| self.anywhere.is_match(bytes)))
            }
        }
    }

    /// For a literal in a statement, whose type is not known.
    pub fn is_given_by(&self, literal: Value) -> bool {
        self.matches(if self.matches_inside { &Wanted::Inside } else { &Wanted::Text }, literal)
            || self.typed.is_given_by(literal) == Some(true)
    }

    pub fn is_in(&self, statement: &[u8]) -> bool {
        self.anywhere.is_match(statement)
    }

    /// Whether a statement may have it as a value.
    pub fn is_value_in(&self, statement: &[u8]) -> bool {
        match (self.matches_inside, self.text.is_empty()) {
            (true, _) => self.anywhere.is_match(statement),
            (_, true) => statement.windows(2).any(|pair| pair == b"''" || pair == b"\"\""),
            _ => self.word.is_match(statement),
        }
    }
}
