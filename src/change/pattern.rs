//! Names as settings give them: bare, quoted, `*` or `/regex/`.

use regex::{Regex, RegexBuilder};

#[derive(Debug, Clone)]
pub enum Pattern {
    Any,
    Exact(String),
    Regex(Regex),
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => exact == name,
            Self::Regex(regex) => regex.is_match(name),
        }
    }

    /// A comma-separated list of names.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        Reader(text).list(|reader| reader.pattern(",", false))
    }
}

/// `db.table.column`. A column's name matches in any case, as it does in the server.
#[derive(Debug, Clone)]
pub struct ColumnPattern {
    pub database: Pattern,
    pub table: Pattern,
    pub column: Pattern,
}

impl ColumnPattern {
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        Reader(text).list(|reader| {
            const FORM: &str = "each entry must be db.table.column, such as shop.people.email or *.*.password";
            let database = reader.pattern(".,", false)?;
            let table = reader.take('.').then(|| reader.pattern(".,", false)).ok_or(FORM)??;
            let column = reader.take('.').then(|| reader.pattern(".,", true)).ok_or(FORM)??;
            Ok(Self { database, table, column })
        })
    }
}

/// The unread part of a setting.
pub(super) struct Reader<'a>(pub &'a str);

impl Reader<'_> {
    pub fn take(&mut self, symbol: char) -> bool {
        let rest = self.0.trim_start().strip_prefix(symbol);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    pub fn list<T>(mut self, mut item: impl FnMut(&mut Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let mut items = Vec::new();
        while !self.0.trim().is_empty() {
            items.push(item(&mut self)?);
            if !self.take(',') && !self.0.trim().is_empty() {
                return Err(format!("expected a comma before `{}`", self.0.trim()));
            }
        }
        Ok(items)
    }

    /// A bare or quoted name that ends at one of `ends`, and whether it was quoted.
    pub fn name(&mut self, ends: &str) -> Result<(String, bool), String> {
        let text = self.0.trim_start();
        if let Some(quote) = text.chars().next().filter(|first| "'\"`".contains(*first)) {
            let (name, rest) =
                text[1..].split_once(quote).ok_or_else(|| format!("the quote in `{text}` is not closed"))?;
            self.0 = rest;
            return Ok((name.to_owned(), true));
        }
        let (name, rest) = text.split_at(text.find(|character| ends.contains(character)).unwrap_or(text.len()));
        self.0 = rest;
        match name.trim() {
            "" => Err(format!("expected a name, * or /regex/ before `{rest}`")),
            name => Ok((name.to_owned(), false)),
        }
    }

    pub fn pattern(&mut self, ends: &str, any_case: bool) -> Result<Pattern, String> {
        let compile = |source: &str| {
            let regex = RegexBuilder::new(source).case_insensitive(any_case).build();
            regex.map(Pattern::Regex).map_err(|error| {
                format!(
                    "/{source}/ is no regex: {}",
                    error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: ")
                )
            })
        };
        if self.take('/') {
            let mut escaped = false;
            let end = self.0.find(|character| {
                let closes = character == '/' && !escaped;
                escaped = character == '\\' && !escaped;
                closes
            });
            let (source, rest) = self.0.split_at(end.ok_or_else(|| format!("the regex /{} has no closing /", self.0))?);
            self.0 = &rest[1..];
            return compile(source);
        }
        match self.name(ends)? {
            (name, false) if name == "*" => Ok(Pattern::Any),
            (name, false) if name.contains('*') => compile(&format!("^{}$", regex::escape(&name).replace(r"\*", ".*"))),
            (name, _) if any_case => compile(&format!("^{}$", regex::escape(&name))),
            (name, _) => Ok(Pattern::Exact(name)),
        }
    }
}
