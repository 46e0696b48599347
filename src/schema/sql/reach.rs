//! Which tables a statement that changes rows has to do with. Where that cannot be proved, there is no answer.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::lexer::Kind;
use super::statement::Statement;
use super::{Cursor, Dialect, TableName};

pub struct Reach {
    /// Every table that it names, with its target first. One that it gives no database has that of the cursor.
    pub tables: Vec<TableName>,
    /// It ran in a routine, and the log spells out variables with `NAME_CONST`.
    pub has_routine_variables: bool,
}

/// The one table of the commonest statements, which are so plain that every `sql_mode` and charset reads them alike.
/// `None` says nothing.
pub fn only_table(sql: &[u8], database: &str) -> Option<TableName> {
    let mut cursor = Cursor::new(sql, Dialect::PLAIN, database);
    let inserts = cursor.eat_all(&["INSERT", "INTO"]) || cursor.eat_all(&["REPLACE", "INTO"]);
    let follows: &[&str] = if inserts {
        &["VALUES", "SET"]
    } else if cursor.eat("UPDATE") {
        &["SET"]
    } else if cursor.eat_all(&["DELETE", "FROM"]) {
        &["WHERE"]
    } else {
        return None;
    };
    let table = cursor.table_name()?;
    let (head, rest) = sql.split_at(cursor.token.start);
    // In `UPDATE IGNORE (a JOIN b)`, what was read as the table is none.
    let is_head_plain =
        head.is_ascii() && !head.contains(&b'"') && (cursor.is_any(follows) || inserts && cursor.at(b'('));
    (is_head_plain && has_no_query_or_call(rest)).then_some(table)
}

/// The table as it is written, for the very commonest of those statements. Two with the same answer have the same
/// [`only_table`], so what was found of one holds for the other.
#[inline]
pub fn plain_spelling(sql: &[u8]) -> Option<&[u8]> {
    split_at_table(sql).filter(|(_, rest)| has_no_query_or_call(rest)).map(|(table, _)| table)
}

/// The table of a statement that begins as those do, and what follows it.
#[inline]
pub fn split_at_table(sql: &[u8]) -> Option<(&[u8], &[u8])> {
    #[inline(always)]
    fn after<'a>(text: &'a [u8], start: &[u8]) -> Option<&'a [u8]> {
        let (found, rest) = text.split_at_checked(start.len())?;
        (found == start || found.eq_ignore_ascii_case(start)).then_some(rest)
    }
    let verb = sql.first()?.to_ascii_uppercase();
    let rest = match verb {
        b'I' => after(sql, b"INSERT INTO ")?,
        b'U' => after(sql, b"UPDATE ")?,
        b'D' => after(sql, b"DELETE FROM ")?,
        _ => return None,
    };
    let mut length = name_length(rest)?;
    if rest.get(length) == Some(&b'.') {
        length += 1 + name_length(&rest[length + 1..])?;
    }
    let (table, rest) = rest.split_at(length);
    let is_followed = match verb {
        b'I' => rest.starts_with(b" (") || after(rest, b" VALUES ").is_some(),
        b'U' => after(rest, b" SET ").is_some(),
        _ => after(rest, b" WHERE ").is_some(),
    };
    is_followed.then(|| (table, &rest[1..]))
}

/// Of a name of letters, digits and underscores, bare or in backticks.
#[inline(always)]
fn name_length(text: &[u8]) -> Option<usize> {
    let quotes = usize::from(text.first() == Some(&b'`'));
    let letters = text[quotes..].iter().position(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_')?;
    (letters > 0 && (quotes == 0 || text[1 + letters] == b'`')).then_some(letters + 2 * quotes)
}

/// Looks at the bytes, whether or not they are in quotes. Both SELECT and TABLE have an L.
fn has_no_query_or_call(text: &[u8]) -> bool {
    let has_word = |start: Option<usize>, word: &[u8]| {
        start
            .and_then(|start| text.get(start..start + word.len()))
            .is_some_and(|found| found.eq_ignore_ascii_case(word))
    };
    memchr::memchr3_iter(b'(', b'l', b'L', text).all(|at| match text[at] {
        b'(' if at == 0 || text[..at].ends_with(b") VALUES ") => true,
        b'(' => calls_nothing_stored(text[..at].trim_ascii_end()) && !has_comment_line(&text[..at]),
        _ => !has_word(at.checked_sub(2), b"SELECT") && !has_word(at.checked_sub(3), b"TABLE"),
    })
}

/// Whether a parenthesis after this text opens no call, or that of a built-in function.
fn calls_nothing_stored(before: &[u8]) -> bool {
    let length = before.iter().rev().take_while(|&&byte| byte.is_ascii_alphanumeric() || byte == b'_').count();
    let (earlier, word) = before.split_at(before.len() - length);
    let starts_operand = earlier.trim_ascii_end().last().is_none_or(|byte| b"(),=+-<>".contains(byte))
        || !word.is_empty() && earlier.last() == Some(&b' ') && !earlier.trim_ascii_end().ends_with(b".");
    starts_operand && (word.is_empty() || is_built_in(word) && !word.eq_ignore_ascii_case(b"NAME_CONST"))
}

/// Whether the line before the present, blank one may end in a comment, which could hide a function's name.
fn has_comment_line(before: &[u8]) -> bool {
    let code = before.trim_ascii_end();
    let last_line = || code.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
    before[code.len()..].contains(&b'\n')
        && (last_line().contains(&b'#') || memchr::memmem::find(last_line(), b"--").is_some())
}

/// Whether a word can stand before a parenthesis without calling a stored function.
pub(super) fn is_built_in(word: &[u8]) -> bool {
    static NAMES: LazyLock<FxHashSet<&[u8]>> =
        LazyLock::new(|| include_str!("built_in.txt").split_whitespace().map(str::as_bytes).collect());
    NAMES.contains(word) || NAMES.contains(&word.to_ascii_uppercase()[..])
}

/// `None` unless it is INSERT, REPLACE, UPDATE, DELETE, LOAD DATA, TRUNCATE or CREATE TABLE, and calls no stored
/// function. Such a function can compare its arguments with anything, or write them anywhere.
pub fn reach(statement: Cursor) -> Option<Reach> {
    const TARGET_PREFIXES: &[&str] =
        &["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "IGNORE", "QUICK", "INTO", "TABLE", "IF", "NOT", "EXISTS"];
    let (Statement::Change(mut cursor) | Statement::Definition(mut cursor)) = Statement::classify(statement) else {
        return None;
    };
    let level = Level { is_query: cursor.is("DELETE"), lists_tables: cursor.is("UPDATE") };
    if cursor.is_any(&["LOAD", "CREATE"]) {
        while !cursor.is("TABLE") && !cursor.at_end() {
            cursor.advance();
        }
    } else if !cursor.eat_any(&["INSERT", "REPLACE", "UPDATE", "DELETE", "TRUNCATE"]) {
        return None;
    }
    while cursor.eat_any(TARGET_PREFIXES) {}
    let mut walk = Walk {
        reach: Reach { tables: Vec::new(), has_routine_variables: false },
        level,
        outer: Vec::new(),
        expects_table: level.lists_tables,
    };
    if !level.is_query && !level.lists_tables {
        walk.reach.tables.push(cursor.table_name()?);
    }
    while cursor.token.kind != Kind::End {
        walk.step(&mut cursor)?;
    }
    Some(walk.reach)
}

/// What the tokens inside one pair of parentheses are a part of.
#[derive(Clone, Copy)]
struct Level {
    /// Only here does FROM bring in tables. It also stands in calls such as `TRIM(a FROM b)`.
    is_query: bool,
    /// A comma brings in another table.
    lists_tables: bool,
}

struct Walk {
    reach: Reach,
    level: Level,
    outer: Vec<Level>,
    expects_table: bool,
}

impl Walk {
    fn step(&mut self, cursor: &mut Cursor) -> Option<()> {
        let expects_table = std::mem::take(&mut self.expects_table);
        let is_no_table = || cursor.is_any(&["SELECT", "WITH", "VALUES", "TABLE", "LATERAL", "DUAL", "JSON_TABLE"]);
        match cursor.token.kind {
            Kind::Symbol(b'(') => {
                let inner = Level { is_query: false, lists_tables: expects_table };
                self.outer.push(std::mem::replace(&mut self.level, inner));
                self.expects_table = expects_table;
            }
            _ if expects_table && !is_no_table() => {
                self.reach.tables.push(cursor.table_name()?);
                return Some(());
            }
            Kind::Symbol(b')') => self.level = self.outer.pop()?,
            Kind::Symbol(b',') => self.expects_table = self.level.lists_tables,
            // What follows is a name, though it may look like a keyword. With a database, a function is a stored one.
            Kind::Symbol(b'.' | b'@') if cursor.peek().at_name() => {
                *cursor = cursor.peek().peek();
                return (!cursor.at(b'(')).then_some(());
            }
            Kind::Word | Kind::QuotedName => return self.word(cursor),
            _ => {}
        }
        cursor.advance();
        Some(())
    }

    fn word(&mut self, cursor: &mut Cursor) -> Option<()> {
        let word = *cursor;
        cursor.advance();
        if cursor.at(b'(') && !is_built_in(word.token.text) {
            return None;
        }
        let Level { is_query, lists_tables } = self.level;
        // The USING of a join has a list of columns, and that of a DELETE has tables.
        let starts_tables = is_query && (word.is("FROM") || word.is("USING") && !cursor.at(b'('));
        if starts_tables || word.is_any(&["JOIN", "TABLE"]) || lists_tables && word.is("STRAIGHT_JOIN") {
            self.level.lists_tables = true;
            self.expects_table = true;
        } else if word.is("SELECT") {
            self.level = Level { is_query: true, lists_tables: false };
        } else if word.is("FOR") {
            // The FROM of a portion or of a history is followed by a time.
            if cursor.eat_all(&["PORTION", "OF"]) || cursor.is("SYSTEM_TIME") {
                cursor.advance();
                cursor.eat("FROM");
            }
            // An index hint, after which the list of tables goes on.
            cursor.eat_any(&["ORDER", "GROUP", "JOIN"]);
        } else if word.is_any(&["SET", "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UPDATE", "VALUES"]) {
            self.level.lists_tables = false;
        } else {
            self.reach.has_routine_variables |= word.is("NAME_CONST");
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statements_with_one_plain_spelling_have_one_table() {
        let heads = ["INSERT INTO ", "update ", "DELETE FROM ", "UPDATE IGNORE ", "UPDATE LOW_PRIORITY"];
        let tables = [
            "t",
            "o.t",
            "`t`",
            "`a SET b`",
            "`o`.`t`",
            "o.",
            "t, u",
            "t/**/",
            "",
            "`t`SELECT",
            "`t`JOIN`u`",
            "t`u`",
            "`t``u`",
        ];
        let tails = [
            " (a) VALUES (1)",
            " VALUES (f(1))",
            " SET a = 1",
            " SET a = (SELECT 1)",
            " WHERE a",
            " u WHERE a",
            " (SELECT 1)",
        ];
        let mut plain = 0;
        for sql in heads
            .iter()
            .flat_map(|head| tables.iter().flat_map(move |table| tails.map(|tail| format!("{head}{table}{tail}"))))
        {
            if let Some(spelling) = plain_spelling(sql.as_bytes()) {
                let table = Cursor::new(spelling, Dialect::PLAIN, "d").table_name();
                assert!(table.is_some() && only_table(sql.as_bytes(), "d") == table, "{sql}");
                plain += 1;
            }
        }
        assert!(plain >= 12, "{plain}");
        assert_eq!(only_table(b"UPDATE IGNORE (t JOIN u) SET a = b", "d"), None);
    }

    #[test]
    fn every_table_is_found_or_there_is_no_answer() {
        for (sql, tables) in [
            ("INSERT IGNORE INTO o.t (a) VALUES (NOW()), (CONCAT('a', 'b'))", Some("o.t")),
            (
                "REPLACE t (a) SELECT TRIM(a FROM b) FROM u, (v JOIN w USING (b)) WHERE b IN (1, 2)",
                Some("d.t d.u d.v d.w"),
            ),
            ("UPDATE t, u SET a = 1, b = (SELECT 1 FROM o.v)", Some("d.t d.u o.v")),
            ("INSERT t VALUES (keep('x'))", None),
            ("UPDATE t SET a = d.concat('x')", None),
            ("UPDATE t SET a = `now`('x')", None),
            ("DELETE FROM t FOR PORTION OF p FROM '2020-03-01' TO '2020-04-01'", Some("d.t")),
            ("CALL p('x')", None),
        ] {
            let found = reach(Cursor::new(sql.as_bytes(), Dialect::PLAIN, "d"));
            let found = found.map(|found| found.tables.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "));
            assert_eq!(found.as_deref(), tables, "{sql}");
            let shortcut = only_table(sql.as_bytes(), "d").map(|table| table.to_string());
            assert!(shortcut.is_none() || shortcut == found, "{sql}");
        }
    }
}
