//! A target to which an application can move: what `binferry finish` gives it, and asks of it.

use super::contract::Attempt;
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
    Expression(String),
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

    /// Runs it and commits. The session is still of use after a rejection.
    fn try_statement(&mut self, sql: &str) -> Attempt<()>;
}

/// The columns, indexes and constraints in the output of `SHOW CREATE TABLE`.
pub(super) fn items_of(creation: &str) -> impl Iterator<Item = &str> {
    let lines = creation.lines().skip(1).take_while(|line| !line.starts_with(')'));
    lines.map(|line| line.trim().trim_end_matches(','))
}

/// The first quoted name of an item, with its quotes. A primary key has none.
pub(super) fn name_of_item(item: &str) -> &str {
    if item.starts_with("PRIMARY KEY") {
        return "`PRIMARY`";
    }
    let name = &item[item.find('`').unwrap_or(0)..];
    &name[..name.find("` ").map_or(name.len(), |end| end + 1)]
}
