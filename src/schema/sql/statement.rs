//! Tells from its first words what a logged statement is.

use super::Cursor;
use super::lexer::Kind;

pub enum Statement<'a> {
    Begin,
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    /// With the transaction's name as the server wrote it.
    XaCommit(String),
    XaRollback(String),
    /// CREATE, ALTER, RENAME or DROP, with the cursor on that word.
    Definition(Cursor<'a>),
    /// Anything that may change rows, with the cursor on its first word.
    Change(Cursor<'a>),
    /// Changes neither rows nor tables. Account statements are among these, and are never published.
    Inert,
}

const INERT: &[&str] = &[
    "GRANT",
    "REVOKE",
    "SET",
    "FLUSH",
    "OPTIMIZE",
    "REPAIR",
    "CHECK",
    "INSTALL",
    "UNINSTALL",
    "RELEASE",
    "USE",
    "LOCK",
    "UNLOCK",
    "CACHE",
    "RESET",
    "CHANGE",
    "PURGE",
];

impl<'a> Statement<'a> {
    /// Whether the text is a [`Self::Change`] in every dialect, as nearly all are. `false` says nothing.
    #[inline]
    pub fn is_plainly_change(sql: &[u8]) -> bool {
        let Some(start) = sql.first_chunk::<7>() else { return false };
        [b"INSERT ", b"UPDATE ", b"DELETE "].iter().any(|verb| start.eq_ignore_ascii_case(*verb))
    }

    pub fn classify(mut cursor: Cursor<'a>) -> Self {
        loop {
            if cursor.is_any(&["INSERT", "UPDATE", "DELETE"]) {
                return Self::Change(cursor);
            } else if cursor.eat_all(&["SET", "STATEMENT"]) {
                while !cursor.eat("FOR") && !cursor.at_end() {
                    cursor.skip();
                }
            } else if cursor.eat("ANALYZE") {
                // MariaDB's ANALYZE UPDATE runs the update.
                if cursor.eat("FORMAT") {
                    cursor.take(b'=');
                    cursor.advance();
                }
                if !cursor.is_any(&["INSERT", "UPDATE", "DELETE", "REPLACE"]) {
                    return Self::Inert;
                }
            } else {
                return Self::other(cursor);
            }
        }
    }

    fn other(mut cursor: Cursor<'a>) -> Self {
        let savepoint = |mut cursor: Cursor| cursor.name().unwrap_or_default().into_owned();
        if cursor.is_any(&["BEGIN", "START"]) || cursor.eat_all(&["XA", "START"]) {
            Self::Begin
        } else if cursor.is("COMMIT") {
            Self::Commit
        } else if cursor.eat("SAVEPOINT") {
            Self::Savepoint(savepoint(cursor))
        } else if cursor.eat("ROLLBACK") {
            cursor.eat("WORK");
            if !cursor.eat("TO") {
                return Self::Rollback;
            }
            if !cursor.peek().at_end() {
                cursor.eat("SAVEPOINT");
            }
            Self::RollbackTo(savepoint(cursor))
        } else if cursor.eat_all(&["XA", "COMMIT"]) {
            Self::XaCommit(xid(cursor))
        } else if cursor.eat_all(&["XA", "ROLLBACK"]) {
            Self::XaRollback(xid(cursor))
        } else if cursor.is_any(&["CREATE", "ALTER", "RENAME", "DROP"]) {
            Self::Definition(cursor)
        } else if cursor.at_end() || cursor.is("XA") || cursor.is_any(INERT) {
            Self::Inert
        } else {
            Self::Change(cursor)
        }
    }
}

fn xid(mut cursor: Cursor) -> String {
    let mut text = Vec::new();
    while !cursor.at_end() && cursor.token.kind != Kind::Word {
        text.extend_from_slice(cursor.advance().text);
    }
    String::from_utf8_lossy(&text).to_ascii_lowercase().replace("x'", "X'")
}
