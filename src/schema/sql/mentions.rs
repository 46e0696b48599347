//! Every table, view and routine that a statement may name. Its keywords and columns are among them.

use std::collections::BTreeSet;

use super::lexer::Kind;
use super::reach::is_built_in;
use super::{Cursor, TableName};

#[derive(Clone, Default)]
pub struct Mentions {
    pub names: BTreeSet<TableName>,
    /// Those that stand before a parenthesis, and are no built-in functions.
    pub calls: BTreeSet<TableName>,
    /// It has a statement in it that may change rows.
    pub writes: bool,
    /// It may pass over rows that a key refuses.
    pub ignores: bool,
    /// It may give names to queries.
    pub has_with: bool,
    /// It reads the former rows of a system-versioned table.
    pub reads_history: bool,
}

impl Mentions {
    pub fn of(mut cursor: Cursor) -> Self {
        let mut found = Self::default();
        while cursor.token.kind != Kind::End {
            if cursor.eat_all(&["OR", "REPLACE"]) {
                continue;
            } else if !cursor.at_name() {
                cursor.advance();
                continue;
            }
            let word = cursor;
            let first = cursor.name().unwrap_or_default();
            found.writes |=
                word.is_any(&["INSERT", "UPDATE", "DELETE", "REPLACE", "CALL"]) && !cursor.is("ON") && !cursor.at(b'(');
            found.ignores |= word.is("IGNORE");
            found.has_with |= word.is("WITH");
            found.reads_history |= word.is("FOR") && cursor.is("SYSTEM_TIME") && !cursor.peek().at(b'(');
            let mut name = TableName::new(cursor.database, first.clone());
            let is_qualified = cursor.at(b'.') && cursor.peek().at_name();
            if is_qualified {
                cursor.advance();
                name = TableName::new(first, cursor.name().unwrap_or_default());
            }
            if cursor.at(b'(') && (is_qualified || !is_built_in(word.token.text)) {
                found.calls.insert(name.clone());
            }
            found.names.insert(name);
        }
        found
    }

    pub fn add(&mut self, other: Self) {
        self.names.extend(other.names);
        self.calls.extend(other.calls);
        self.writes |= other.writes;
        self.ignores |= other.ignores;
        self.reads_history |= other.reads_history;
    }
}

/// Whether the statement has one of these keywords.
pub fn has_any_word(mut cursor: Cursor, words: &[&str]) -> bool {
    while !cursor.is_any(words) && cursor.token.kind != Kind::End {
        cursor.advance();
    }
    cursor.token.kind != Kind::End
}

pub fn has_phrase(mut cursor: Cursor, words: &[&str]) -> bool {
    while cursor.token.kind != Kind::End {
        if cursor.eat_all(words) {
            return true;
        }
        cursor.advance();
    }
    false
}

/// Whether the statement calls one of these built-in functions.
pub fn calls_any(mut cursor: Cursor, functions: &[&str]) -> bool {
    while !(cursor.is_any(functions) && cursor.peek().at(b'(') || cursor.token.kind == Kind::End) {
        // The name of a key or a parent is followed by columns.
        while cursor.eat_any(&["INDEX", "KEY", "UNIQUE", "REFERENCES"]) {}
        cursor.advance();
    }
    cursor.token.kind != Kind::End
}

/// All the names of a DROP VIEW.
pub fn dropped_views(mut cursor: Cursor) -> Vec<TableName> {
    cursor.eat_all(&["DROP", "VIEW"]);
    cursor.eat_all(&["IF", "EXISTS"]);
    cursor.list(Cursor::table_name).unwrap_or_default()
}

/// Orders the definitions of views so that each follows those whose columns it names, as the server spells that.
pub fn users_last<T: AsRef<[u8]>>(mut views: Vec<(String, T)>) -> Vec<(String, T)> {
    let mut ordered = Vec::new();
    while !views.is_empty() {
        let is_ready = |(own, text): &(String, T)| {
            let has = |name: &str| memchr::memmem::find(text.as_ref(), format!("`{name}`.`").as_bytes()).is_some();
            !views.iter().any(|(name, _)| name != own && has(name))
        };
        ordered.push(views.remove(views.iter().position(is_ready).unwrap_or(0)));
    }
    ordered
}
