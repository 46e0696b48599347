//! Names as settings give them: bare, quoted, `*` or `/regex/`.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use regex::{Regex, RegexBuilder};

use crate::schema::sql::{TableName, same_name};

#[derive(Debug, Clone)]
pub enum Pattern {
    Any,
    Exact(String),
    Regex {
        exact: Regex,
        any_case: Regex,
    },
    /// A bare name with a dot, which in a list of tables can mean `db.table`.
    Dotted(Box<Self>),
}

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        self.matches_name(text, false)
    }

    /// With `any_case`, as a server with `lower_case_table_names` compares the names of databases and tables.
    pub fn matches_name(&self, name: &str, any_case: bool) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(exact) => exact == name || any_case && same_name(exact, name),
            Self::Regex { any_case: regex, .. } if any_case => regex.is_match(name),
            Self::Regex { exact, .. } => exact.is_match(name),
            Self::Dotted(pattern) => pattern.matches_name(name, any_case),
        }
    }

    pub fn matches_table(&self, TableName { database, table }: &TableName, any_case: bool) -> bool {
        self.matches_name(table, any_case)
            || matches!(self, Self::Dotted(_)) && self.matches_name(&format!("{database}.{table}"), any_case)
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Any => "*".into(),
            Self::Exact(name) => format!("'{name}'"),
            Self::Regex { exact, .. } => format!("/{}/", exact.as_str()),
            Self::Dotted(pattern) => pattern.describe(),
        }
    }

    /// The one name that it stands for.
    pub fn literal(&self) -> Option<&str> {
        match self {
            Self::Exact(name) => Some(name),
            _ => None,
        }
    }

    /// A comma-separated list of names.
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        PatternParser(text).list(|parser| {
            let before = parser.0;
            let pattern = parser.name_pattern(",")?.pattern;
            let spelled = parser.text_since(before);
            let is_bare = !spelled.starts_with(['/', '\'', '"', '`']);
            if is_bare && spelled.contains(|character: char| character.is_whitespace() || character == ';') {
                return Err(format!("put a comma between the names in `{spelled}`, or quotes around it if it is one"));
            }
            if let Some(database) = pattern.literal()
                && parser.take('.')
            {
                return Ok(Self::Dotted(Self::Exact(format!("{database}.{}", parser.name(",")?.text)).into()));
            }
            Ok(if is_bare && spelled.contains('.') { Self::Dotted(pattern.into()) } else { pattern })
        })
    }
}

/// How much of what a rule names must exist. A name that ends in `?` need not.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Required,
    /// The table may be absent. Where it is there, it must have the column.
    IfTableExists,
    Optional,
}

/// `db.table.column`. A column's name matches in any case, as it does in the server.
#[derive(Debug, Clone)]
pub struct ColumnPattern {
    pub database: Pattern,
    pub table: Pattern,
    pub column: Pattern,
    /// As the setting spells it.
    pub text: String,
    pub presence: Presence,
    /// The log adds the column to its table further on, so earlier rows rightly lack it.
    is_added_later: Arc<AtomicBool>,
}

impl ColumnPattern {
    pub(super) fn new([database, table, column]: [NamePattern; 3], text: &str) -> Self {
        let presence = if column.may_be_absent {
            Presence::Optional
        } else if database.may_be_absent || table.may_be_absent {
            Presence::IfTableExists
        } else {
            Presence::Required
        };
        Self {
            database: database.pattern,
            table: table.pattern,
            column: column.pattern,
            text: text.to_owned(),
            presence,
            is_added_later: Arc::default(),
        }
    }
    pub fn list(text: &str) -> Result<Vec<Self>, String> {
        const FORM: &str = "each entry must be db.table.column, such as shop.people.email or *.*.password";
        PatternParser(text).list(|parser| {
            let before = parser.0;
            let database = parser.name_pattern(".,")?;
            let table = parser.name_pattern_after('.', ".,", FORM)?;
            let column = parser.name_pattern_after('.', ".,", FORM)?;
            Ok(Self::new([database, table, column], parser.text_since(before)))
        })
    }

    pub fn names(&self, name: &TableName, any_case: bool) -> bool {
        self.database.matches_name(&name.database, any_case) && self.table.matches_name(&name.table, any_case)
    }

    pub fn names_column(&self, column: &str) -> bool {
        self.column.matches_name(column, true)
    }

    /// Whether it names its column by number, as `@2`.
    pub fn is_numbered(&self) -> bool {
        self.column.literal().is_some_and(|name| name.starts_with('@'))
    }

    /// This holds for every clone of the rule.
    pub fn note_added_later(&self) {
        self.is_added_later.store(true, Ordering::Relaxed);
    }

    pub fn is_added_later(&self) -> bool {
        self.is_added_later.load(Ordering::Relaxed)
    }

    /// Whether each table that it names must have its column. One that names many tables is for those that have it.
    pub fn needs_column(&self) -> bool {
        self.presence != Presence::Optional && self.table.literal().is_some() && !self.is_added_later()
    }
}

/// The unread part of a setting.
pub(super) struct PatternParser<'a>(pub &'a str);

#[derive(Clone)]
pub(super) struct NamePattern {
    pub pattern: Pattern,
    pub may_be_absent: bool,
}

pub(super) struct Name {
    pub text: String,
    is_quoted: bool,
}

impl<'a> PatternParser<'a> {
    /// What has been read since `before` was the unread part.
    pub fn text_since(&self, before: &'a str) -> &'a str {
        before[..before.len() - self.0.len()].trim()
    }

    pub fn take(&mut self, symbol: char) -> bool {
        let Some(rest) = self.0.trim_start().strip_prefix(symbol) else { return false };
        self.0 = rest;
        true
    }

    /// `form` is the error if the symbol is not there.
    pub fn name_pattern_after(&mut self, symbol: char, ends: &str, form: &str) -> Result<NamePattern, String> {
        if !self.take(symbol) {
            return Err(form.into());
        }
        self.name_pattern(ends)
    }

    /// The pattern for a database, a table or a column, which may end in `?`.
    pub fn name_pattern(&mut self, ends: &str) -> Result<NamePattern, String> {
        let pattern = self.pattern(&format!("{ends}?"))?;
        Ok(NamePattern { pattern, may_be_absent: self.take('?') })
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

    /// A bare or quoted name that ends at one of `ends`.
    pub fn name(&mut self, ends: &str) -> Result<Name, String> {
        let text = self.0.trim_start();
        if let Some(quote) = text.chars().next().filter(|first| "'\"`".contains(*first)) {
            let (name, rest) =
                text[1..].split_once(quote).ok_or_else(|| format!("the quote in `{text}` is not closed"))?;
            self.0 = rest;
            return Ok(Name { text: name.to_owned(), is_quoted: true });
        }
        let (name, rest) = text.split_at(text.find(|character| ends.contains(character)).unwrap_or(text.len()));
        self.0 = rest;
        match name.trim() {
            "" => Err(format!("expected a name, * or /regex/ before `{rest}`")),
            name => Ok(Name { text: name.to_owned(), is_quoted: false }),
        }
    }

    pub fn pattern(&mut self, ends: &str) -> Result<Pattern, String> {
        if self.take('/') {
            let mut escaped = false;
            let end = self.0.find(|character| {
                let is_last = character == '/' && !escaped;
                escaped = character == '\\' && !escaped;
                is_last
            });
            let (source, rest) = self.0.split_at(end.ok_or_else(|| format!("the regex /{} has no closing /", self.0))?);
            self.0 = &rest[1..];
            return compile(source);
        }
        let name = self.name(ends)?;
        if name.is_quoted || !name.text.contains('*') {
            Ok(Pattern::Exact(name.text))
        } else if name.text == "*" {
            Ok(Pattern::Any)
        } else {
            compile(&format!("^{}$", regex::escape(&name.text).replace(r"\*", ".*")))
        }
    }
}

fn compile(source: &str) -> Result<Pattern, String> {
    let build = |any_case| {
        RegexBuilder::new(source).case_insensitive(any_case).build().map_err(|error| {
            let text = error.to_string();
            let reason = text.lines().last().unwrap_or_default().trim_start_matches("error: ");
            format!("/{source}/ is no regex: {reason}")
        })
    };
    Ok(Pattern::Regex { exact: build(false)?, any_case: build(true)? })
}
