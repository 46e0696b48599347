//! A place in a statement's tokens, with the steps that every parser needs. Copy it to look ahead.

use std::borrow::Cow;

use super::lexer::{Kind, Lexer, Token};
use super::{Dialect, TableName};
use crate::binlog::charset::Charset;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    lexer: Lexer<'a>,
    pub(super) token: Token<'a>,
    /// The database of names that have none.
    pub(super) database: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(sql: &'a [u8], dialect: Dialect, database: &'a str) -> Self {
        let token = Token { kind: Kind::End, text: &[], start: 0 };
        let mut cursor = Self { lexer: Lexer::new(sql, dialect), token, database };
        cursor.read_token();
        cursor
    }

    /// The same place, with another database for the names that have none.
    pub fn in_database(self, database: &'a str) -> Self {
        Self { database, ..self }
    }

    pub fn dialect(&self) -> Dialect {
        self.lexer.dialect
    }

    #[inline(always)]
    pub(super) fn advance(&mut self) -> Token<'a> {
        let token = self.token;
        self.read_token();
        token
    }

    /// The lexer is inlined here alone, so that it writes the token in its place. A copy would wait for those writes.
    #[inline(never)]
    fn read_token(&mut self) {
        self.token = self.lexer.next_token();
    }

    /// The cursor one token on.
    pub(super) fn peek(mut self) -> Self {
        self.advance();
        self
    }

    pub(super) fn at_end(&self) -> bool {
        matches!(self.token.kind, Kind::End | Kind::Symbol(b';'))
    }

    /// Whether an item of a list ends here.
    pub(super) fn at_item_end(&self) -> bool {
        self.at_end() || self.at(b',') || self.at(b')')
    }

    pub(super) fn at(&self, symbol: u8) -> bool {
        self.token.kind == Kind::Symbol(symbol)
    }

    #[inline(always)]
    pub(super) fn take(&mut self, symbol: u8) -> bool {
        let found = self.at(symbol);
        if found {
            self.advance();
        }
        found
    }

    pub(super) fn expect(&mut self, symbol: u8) -> Option<()> {
        self.take(symbol).then_some(())
    }

    #[inline(always)]
    pub(super) fn is(&self, keyword: &str) -> bool {
        self.token.kind == Kind::Word && self.token.text.eq_ignore_ascii_case(keyword.as_bytes())
    }

    #[inline(always)]
    pub(super) fn is_any(&self, keywords: &[&str]) -> bool {
        self.token.kind == Kind::Word && keywords.iter().any(|keyword| self.is(keyword))
    }

    #[inline(always)]
    pub(super) fn eat(&mut self, keyword: &str) -> bool {
        let found = self.is(keyword);
        if found {
            self.advance();
        }
        found
    }

    pub(super) fn expect_keyword(&mut self, keyword: &str) -> Option<()> {
        self.eat(keyword).then_some(())
    }

    #[inline(always)]
    pub(super) fn eat_any(&mut self, keywords: &[&str]) -> bool {
        let found = self.is_any(keywords);
        if found {
            self.advance();
        }
        found
    }

    /// Takes all the keywords, or none.
    pub(super) fn eat_all(&mut self, keywords: &[&str]) -> bool {
        let mut ahead = *self;
        let found = keywords.iter().all(|keyword| ahead.eat(keyword));
        if found {
            *self = ahead;
        }
        found
    }

    /// The current token in upper case if it is a bare word, for matching among many keywords.
    pub(super) fn keyword(&self) -> String {
        match self.token.kind {
            Kind::Word => String::from_utf8_lossy(self.token.text).to_ascii_uppercase(),
            _ => String::new(),
        }
    }

    /// Skips one token, or a whole parenthesised group.
    pub(super) fn skip(&mut self) {
        let mut depth = 0usize;
        loop {
            match self.advance().kind {
                Kind::Symbol(b'(') => depth += 1,
                Kind::Symbol(b')') => depth = depth.saturating_sub(1),
                Kind::End => return,
                _ => {}
            }
            if depth == 0 {
                return;
            }
        }
    }

    /// Like [`Self::skip`], but also takes `CASE ... END` and a dotted name as one, as they may hold keywords.
    pub(super) fn skip_operand(&mut self) {
        let mut cases = 0usize;
        loop {
            if self.is("CASE") {
                cases += 1;
            } else if self.is("END") {
                cases = cases.saturating_sub(1);
            }
            self.take(b'@');
            self.skip();
            while self.take(b'.') {
                self.advance();
            }
            if cases == 0 || self.at_end() {
                return;
            }
        }
    }

    pub(super) fn skip_item(&mut self) {
        while !self.at_item_end() {
            self.skip();
        }
    }

    /// One or more items, joined by commas.
    pub(super) fn list<T>(&mut self, item: fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.take(b',') {
            items.push(item(self)?);
        }
        Some(items)
    }

    /// Skips `PARTITION (...)` if it is here.
    pub(super) fn skip_partitions(&mut self) {
        if self.eat("PARTITION") {
            self.skip();
        }
    }

    /// Skips `WAIT n` or `NOWAIT` if it is here.
    pub(super) fn skip_wait(&mut self) {
        self.eat("NOWAIT");
        if self.eat("WAIT") {
            self.advance();
        }
    }

    #[inline(always)]
    pub(super) fn content(&mut self) -> Cow<'a, [u8]> {
        let token = self.advance();
        self.lexer.content(token)
    }

    /// Text in `charset`, which the binary charset leaves as it is if it is UTF-8; otherwise the bytes come back.
    #[inline(always)]
    pub(super) fn decode(raw: Cow<'a, [u8]>, charset: Charset) -> Result<Cow<'a, str>, Cow<'a, [u8]>> {
        let is_utf8 = charset.is_utf8() || charset == Charset::Binary;
        if !(is_utf8 || charset.extends_ascii() && raw.is_ascii()) {
            let mut text = String::new();
            return if charset.decode(&raw, &mut text).is_some() { Ok(text.into()) } else { Err(raw) };
        }
        match raw {
            Cow::Borrowed(raw) => simdutf8::basic::from_utf8(raw).map(Cow::from).map_err(|_| raw.into()),
            Cow::Owned(raw) => String::from_utf8(raw).map(Cow::from).map_err(|error| error.into_bytes().into()),
        }
    }

    pub(super) fn at_name(&self) -> bool {
        matches!(self.token.kind, Kind::Word | Kind::QuotedName)
    }

    /// An identifier. A string passes too: charsets and engines may be written so, and ANSI dumps set no mode.
    #[inline]
    pub(super) fn name(&mut self) -> Option<Cow<'a, str>> {
        if !self.at_name() && self.token.kind != Kind::Text {
            return None;
        }
        Self::decode(self.content(), self.dialect().charset).ok()
    }

    /// The last part of a dotted name, and the part before it if there is one.
    pub(super) fn qualified_name(&mut self) -> Option<(Option<Cow<'a, str>>, Cow<'a, str>)> {
        self.take(b'.');
        let mut qualifier = None;
        let mut name = self.name()?;
        while self.at(b'.') && !self.peek().at(b'*') {
            self.advance();
            qualifier = Some(std::mem::replace(&mut name, self.name()?));
        }
        Some((qualifier, name))
    }

    pub(super) fn column_name(&mut self) -> Option<String> {
        self.qualified_name().map(|(_, name)| name.into_owned())
    }

    pub(super) fn table_name(&mut self) -> Option<TableName> {
        let (database, table) = self.qualified_name()?;
        Some(TableName::new(database.unwrap_or(self.database.into()), table))
    }

    /// Whether the text can stand in parentheses without closing them.
    pub fn is_balanced(mut self) -> bool {
        let mut depth = 0;
        while !self.at_end() && depth >= 0 {
            depth += i64::from(self.at(b'(')) - i64::from(self.at(b')'));
            self.advance();
        }
        depth == 0 && self.token.kind == Kind::End
    }

    pub fn is_set(&self) -> bool {
        self.is("SET")
    }

    /// The database of a `USE` statement.
    pub fn used_database(mut self) -> Option<String> {
        self.eat("USE").then(|| self.name())?.map(String::from)
    }

    /// The text from this cursor's token up to that of a later one.
    pub(super) fn text_until(&self, end: &Self) -> Option<Cow<'a, str>> {
        let text = self.lexer.text().get(self.token.start..end.token.start)?;
        Self::decode(text.trim_ascii_end().into(), self.dialect().charset).ok()
    }

    /// The names in the token or the parenthesised group here, but for those of functions.
    pub(super) fn names_in_group(mut self) -> Vec<String> {
        let mut end = self;
        end.skip();
        let mut names = Vec::new();
        while self.token.start < end.token.start {
            if !self.at_name() {
                self.advance();
            } else if let Some(name) = self.name().filter(|_| !self.at(b'(')) {
                names.push(name.into_owned());
            }
        }
        names
    }
}
