//! Why bytes could not be decoded.

use std::borrow::Cow;

use nom::error::{ErrorKind, ParseError};

/// Why bytes could not be decoded. The caller adds the file and the offset.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    /// They are not what the format says.
    #[error("{0}")]
    Layout(Cow<'static, str>),
    #[error("an ENUM or SET value has no label in the known definition")]
    UnknownLabel,
    /// A library failed, whatever the bytes are.
    #[error("{0}")]
    Library(Box<str>),
}

impl Malformed {
    pub const TOO_SHORT: Self = Self::new("the event is shorter than its fields");

    pub const fn new(reason: &'static str) -> Self {
        Self::Layout(Cow::Borrowed(reason))
    }

    pub fn because(reason: String) -> Self {
        Self::Layout(Cow::Owned(reason))
    }

    pub fn library(name: &str, error: impl std::fmt::Display) -> Self {
        Self::Library(format!("{name} failed: {error}").into())
    }
}

/// The only way in which a field parser fails. It has no size, so that parsers return in registers.
#[derive(Debug)]
pub struct Short;

impl<I> ParseError<I> for Short {
    fn from_error_kind(_: I, _: ErrorKind) -> Self {
        Self
    }

    fn append(_: I, _: ErrorKind, other: Self) -> Self {
        other
    }
}

impl From<nom::Err<Short>> for Malformed {
    fn from(_: nom::Err<Short>) -> Self {
        Self::TOO_SHORT
    }
}

pub type Parsed<'a, T> = nom::IResult<&'a [u8], T, Short>;

pub type Decoded<T> = Result<T, Malformed>;
