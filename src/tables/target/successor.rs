//! A target to which an application can move: what `binferry finish` gives it, and asks of it.

use std::sync::LazyLock;

use regex::Regex;

use super::failure::Attempt;
use crate::schema::sql::TableName;
use crate::tables::model::Shape;

/// What a copy's table lacks of the source's, in the source's own words.
pub struct Blueprint {
    pub place: TableName,
    pub shape: Shape,
    /// The output of `SHOW CREATE TABLE`.
    pub creation: String,
    /// One for each column of the shape that is not masked.
    pub columns: Vec<ColumnFacts>,
    pub next_id: Option<u64>,
    pub comment: String,
    pub foreign_keys: Vec<ForeignKey>,
}

pub struct ColumnFacts {
    pub position: usize,
    pub default: Option<DefaultValue>,
    /// It has `ON UPDATE CURRENT_TIMESTAMP`.
    pub follows_clock: bool,
    pub comment: String,
}

pub enum DefaultValue {
    /// As SELECT would print it.
    Text(String),
    /// One that `SHOW CREATE TABLE` may have garbled: bytes, or else its text in UTF-8.
    Exact(Vec<u8>),
    Expression(String),
    /// The source does not show it whole.
    Unknown,
}

pub struct ForeignKey {
    pub name: String,
    pub columns: Vec<String>,
    pub parent: TableName,
    pub parent_columns: Vec<String>,
    /// As in `ON DELETE CASCADE ON UPDATE RESTRICT`.
    pub actions: String,
}

/// One statement, with what it gives the table in a user's words.
pub struct Addition {
    pub subject: String,
    /// `None` if it has no translation.
    pub sql: Option<String>,
}

impl Addition {
    pub fn new(subject: impl Into<String>, sql: impl Into<Option<String>>) -> Self {
        Self { subject: subject.into(), sql: sql.into() }
    }
}

/// A run that was cut short is made again from its start, so each statement must bear that.
pub trait Successor {
    /// All but the foreign keys. `referenced` are the columns that are in one, on either side.
    fn completions(&mut self, table: &Blueprint, referenced: &[&str]) -> Attempt<Vec<Addition>>;

    fn foreign_key(&mut self, table: &Blueprint, key: &ForeignKey) -> Attempt<Option<Addition>>;

    /// Has the table's ids go on from the source's. It changes no definition, so it serves a user's own table too.
    fn next_id(&self, table: &Blueprint) -> Option<Addition>;

    /// Runs it and commits. The session is still of use after a rejection.
    fn try_statement(&mut self, sql: &str) -> Attempt<()>;
}

/// The columns, indexes and constraints in the output of `SHOW CREATE TABLE`.
pub(super) fn items_of(creation: &str) -> impl Iterator<Item = &str> {
    let lines = creation.lines().skip(1).take_while(|line| !line.starts_with(')'));
    lines.map(|line| line.trim().trim_end_matches(','))
}

pub(super) const ZERO_DATE: &str = "0000-00-00";

/// The pattern of a name in its quotes.
pub(super) const NAME: &str = "`(?:[^`]|``)+`";

/// The first name of an item, with its quotes. A primary key has none.
pub(super) fn name_of_item(item: &str) -> &str {
    static FIRST_NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(NAME).expect("it is valid"));
    if item.starts_with("PRIMARY KEY") { "`PRIMARY`" } else { FIRST_NAME.find(item).map_or(item, |name| name.as_str()) }
}

pub(super) fn unquoted(name: &str) -> String {
    name.strip_prefix('`').and_then(|name| name.strip_suffix('`')).unwrap_or(name).replace("``", "`")
}

/// The servers print a definition in a charset that lacks some characters and bytes, and show this for them.
pub fn may_be_garbled(definition: &str) -> bool {
    definition.contains(['?', '\u{FFFD}'])
}
