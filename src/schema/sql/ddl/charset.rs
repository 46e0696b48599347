//! What statements say about charsets, and what is handed down where they say nothing.

use crate::binlog::charset::Charset;
use crate::binlog::format::Flavour;
use crate::schema::sql::Cursor;

/// The charset that a server, a database or a table hands down.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub struct DefaultCharset {
    /// `None` if it is unknown.
    pub charset: Option<Charset>,
    /// It is only the likeliest one.
    pub is_assumed: bool,
}

impl DefaultCharset {
    pub fn certain(charset: Option<Charset>) -> Self {
        Self { charset, is_assumed: false }
    }

    pub fn assumed(self) -> Self {
        Self { is_assumed: self.charset.is_some(), ..self }
    }

    pub fn if_certain(self) -> Option<Charset> {
        self.charset.filter(|_| !self.is_assumed)
    }
}

/// What a statement says about a charset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum CharsetChoice {
    #[default]
    Unstated,
    /// That of the enclosing database or server.
    Default,
    Named(Charset),
}

impl CharsetChoice {
    /// Reads a `CHARACTER SET` or `COLLATE` clause if one is here. `None` for a charset that is not known.
    pub(super) fn read(&mut self, cursor: &mut Cursor) -> Option<bool> {
        let is_collation = cursor.eat("COLLATE");
        if !(is_collation
            || cursor.eat("CHARSET")
            || cursor.eat_all(&["CHARACTER", "SET"])
            || cursor.eat_all(&["CHAR", "SET"]))
        {
            return Some(false);
        }
        cursor.take(b'=');
        let flavour = cursor.dialect().flavour;
        let named = |charset| match charset {
            Charset::Utf8 if flavour == Flavour::MySql => Self::Named(Charset::Utf8mb3),
            _ => Self::Named(charset),
        };
        if cursor.eat("DEFAULT") {
            if !is_collation && *self == Self::Unstated {
                *self = Self::Default;
            }
        } else if !is_collation {
            *self = named(Charset::named(&cursor.name()?)?);
        } else if let Some(charset) = Charset::of_collation_name(&cursor.name()?) {
            *self = named(charset);
        }
        Some(true)
    }

    pub fn resolve(self, unstated: DefaultCharset, default: DefaultCharset) -> DefaultCharset {
        match self {
            Self::Unstated => unstated,
            Self::Default => default,
            Self::Named(charset) => DefaultCharset::certain(Some(charset)),
        }
    }
}
