//! The constraints that bear on changes: foreign keys that cascade, and periods that keys can hold.

use serde::{Deserialize, Serialize};

use crate::binlog::format::Flavour;
use crate::schema::sql::{Cursor, TableName};

/// A foreign key that deletes or changes its table's rows when their parent changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cascade {
    /// Empty if the server chose it.
    pub name: String,
    /// The number at the end of a name that the server chose.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub number: Option<u32>,
    pub parent: TableName,
    /// Either list is empty if it is not known.
    #[serde(default)]
    pub columns: Vec<String>,
    #[serde(default)]
    pub parent_columns: Vec<String>,
    /// `None` where it only restricts. Both are `None` in a state that was saved without them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_delete: Option<ReferentialAction>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_update: Option<ReferentialAction>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReferentialAction {
    Cascade,
    SetNull,
}

impl ReferentialAction {
    /// InnoDB takes `SET DEFAULT` as a restriction.
    fn parse(cursor: &mut Cursor) -> Option<Self> {
        if cursor.eat("CASCADE") {
            return Some(Self::Cascade);
        } else if cursor.eat_all(&["SET", "NULL"]) {
            return Some(Self::SetNull);
        }
        cursor.eat_any(&["SET", "NO"]);
        cursor.advance();
        None
    }
}

impl Cascade {
    /// The server looks for a parent with no database in that of the key's table, and not in the session's.
    pub fn of_table(&self, table: &TableName) -> Self {
        let database = if self.parent.database.is_empty() { &table.database } else { &self.parent.database };
        Self { parent: TableName::new(database, &self.parent.table), ..self.clone() }
    }
    /// Reads from after `REFERENCES` to the end of the key's actions. `None` for a key that only restricts.
    pub(super) fn parse(name: String, columns: Vec<String>, cursor: &mut Cursor) -> Option<Self> {
        let (database, table) = cursor.qualified_name()?;
        let parent = TableName::new(database.unwrap_or_default(), table);
        let mut parent_columns = Vec::new();
        if cursor.at(b'(') {
            parent_columns = cursor.names_in_group();
            cursor.skip();
        }
        if cursor.eat("MATCH") {
            cursor.advance();
        }
        let mut key = Self { name, number: None, parent, columns, parent_columns, on_delete: None, on_update: None };
        loop {
            if cursor.eat_all(&["ON", "DELETE"]) {
                key.on_delete = ReferentialAction::parse(cursor);
            } else if cursor.eat_all(&["ON", "UPDATE"]) {
                key.on_update = ReferentialAction::parse(cursor);
            } else {
                return (key.on_delete.is_some() || key.on_update.is_some()).then_some(key);
            }
        }
    }
}

/// A foreign key of any kind, as a statement defines it.
#[derive(Debug, Clone)]
pub struct ForeignKey {
    /// Empty if the server is to choose it.
    pub name: String,
    /// `None` if it only restricts.
    pub cascade: Option<Cascade>,
    pub if_not_exists: bool,
    /// It is part of a column's definition, where MySQL before 9 reads it and forgets it.
    pub is_inline: bool,
}

impl ForeignKey {
    /// Reads from `FOREIGN` on. `name` is that of its `CONSTRAINT`.
    pub(super) fn parse(mut name: String, mut cursor: Cursor) -> Option<Self> {
        cursor.eat_all(&["FOREIGN", "KEY"]);
        let if_not_exists = cursor.eat_all(&["IF", "NOT", "EXISTS"]);
        if !cursor.at(b'(') {
            let index_name = cursor.name()?;
            if name.is_empty() && cursor.dialect().flavour == Flavour::MariaDb {
                name = index_name.into_owned();
            }
        }
        let columns = cursor.names_in_group();
        cursor.skip();
        cursor.eat("REFERENCES");
        Some(Self {
            cascade: Cascade::parse(name.clone(), columns, &mut cursor),
            name,
            if_not_exists,
            is_inline: false,
        })
    }

    /// Reads from after the `REFERENCES` of a column.
    pub(super) fn parse_inline(column: &str, cursor: &mut Cursor) -> Self {
        let cascade = Cascade::parse(String::new(), vec![column.into()], cursor);
        Self { name: String::new(), cascade, if_not_exists: false, is_inline: true }
    }

    pub(super) fn of_table(&self, table: &TableName) -> Self {
        Self { cascade: self.cascade.as_ref().map(|cascade| cascade.of_table(table)), ..self.clone() }
    }
}

/// A table's one application-time period.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Period {
    pub start: String,
    pub end: String,
}

impl Period {
    /// Reads from after `FOR`. `None` for the period of system versioning.
    pub(super) fn parse(mut cursor: Cursor) -> Option<Self> {
        if cursor.is("SYSTEM_TIME") {
            return None;
        }
        cursor.name()?;
        cursor.expect(b'(')?;
        let start = cursor.column_name()?;
        cursor.expect(b',')?;
        Some(Self { start, end: cursor.column_name()? })
    }
}

/// What an ALTER TABLE does to foreign keys of every kind, also where the table's definition is not known.
#[derive(Debug, Clone, Default)]
pub struct ForeignKeyEdits {
    /// The tables that new keys refer to.
    pub new_parents: Vec<TableName>,
    /// With the constraints that are dropped without naming their kind.
    pub dropped: Vec<String>,
}

impl ForeignKeyEdits {
    pub(super) fn find(table: &TableName, mut cursor: Cursor) -> Self {
        let mut edits = Self::default();
        while !cursor.at_end() {
            if cursor.eat_all(&["DROP", "FOREIGN", "KEY"]) || cursor.eat_all(&["DROP", "CONSTRAINT"]) {
                cursor.eat_all(&["IF", "EXISTS"]);
                edits.dropped.extend(cursor.name().map(String::from));
            } else if cursor.eat("REFERENCES") {
                edits.new_parents.extend(cursor.in_database(&table.database).table_name());
            } else {
                cursor.advance();
            }
        }
        edits
    }
}

/// A foreign key of any kind, as far as a statement's text shows it.
#[derive(Clone, PartialEq, Eq)]
pub struct Reference {
    pub parent: TableName,
    pub cascades: bool,
    /// It is part of a column's definition, where MySQL before 9 reads it and forgets it.
    pub is_inline: bool,
}

impl Reference {
    /// Those in a CREATE TABLE or an ALTER TABLE of this table.
    pub fn find(table: &TableName, mut cursor: Cursor) -> Vec<Self> {
        let mut found = Vec::new();
        let mut is_inline = true;
        while !cursor.at_end() {
            is_inline &= !cursor.is("FOREIGN");
            if !cursor.eat("REFERENCES") {
                cursor.advance();
            } else if let Some(parent) = cursor.in_database(&table.database).table_name() {
                let cascades = Cascade::parse(String::new(), Vec::new(), &mut cursor).is_some();
                found.push(Self { parent, cascades, is_inline: std::mem::replace(&mut is_inline, true) });
            }
        }
        found
    }
}
