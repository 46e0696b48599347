//! Changes to a statement's text, which leave all its other bytes as they are.

use std::borrow::Cow;
use std::ops::Range;

use regex::Regex;

use super::dml::{ListedRows, Literal, Term};
use super::lexer::Kind;
use super::{Cursor, Dialect, TableName, quote_identifier};
use crate::binlog::charset::Charset;

/// While this variable is set, a guarded trigger does nothing.
pub const TRIGGERS_OFF: &str = "@binferry_triggers_off";

const GUARD_END: &str = "; END IF";

type Edit = (Range<usize>, Vec<u8>);

/// The edits must be in order.
fn edited(sql: &[u8], edits: impl IntoIterator<Item = Edit>) -> Vec<u8> {
    let mut out = Vec::with_capacity(sql.len() + 64);
    let mut copied = 0;
    for (range, text) in edits {
        out.extend_from_slice(&sql[copied..range.start]);
        out.extend_from_slice(&text);
        copied = range.end;
    }
    out.extend_from_slice(&sql[copied..]);
    out
}

fn span(cursor: &Cursor) -> Range<usize> {
    cursor.token.start..cursor.token.start + cursor.token.text.len()
}

/// A cursor at each token.
fn tokens<'a>(sql: &'a [u8], dialect: Dialect) -> impl Iterator<Item = Cursor<'a>> {
    std::iter::successors(Some(Cursor::new(sql, dialect, "")), |cursor| Some(cursor.peek()))
        .take_while(|cursor| cursor.token.kind != Kind::End)
}

fn name_at<'a>(mut cursor: Cursor<'a>) -> Option<Cow<'a, str>> {
    if cursor.at_name() { cursor.name() } else { None }
}

/// A name that stands before a dot needs no quotes unless it has odd characters.
fn respelled(cursor: &Cursor, name: &str) -> Edit {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        && !name.starts_with(|first: char| first.is_ascii_digit());
    let is_bare = cursor.token.kind == Kind::Word && is_plain && cursor.peek().at(b'.');
    (span(cursor), if is_bare { name.into() } else { quote_identifier(name).into() })
}

/// Gives each database that qualifies a name its other name, if it has one. In `a.b`, `a` may be a table or an alias if
/// the statement has it elsewhere too. It then counts as a database only if `exists` knows that name.
pub fn with_databases<'a, 'n>(
    sql: &'a [u8],
    dialect: Dialect,
    other_name: impl Fn(&str) -> Option<&'n str>,
    exists: impl Fn(&TableName) -> bool,
) -> Cow<'a, [u8]> {
    let mut qualifiers = Vec::new();
    let mut previous = Cursor::new(b"", dialect, "");
    for cursor in tokens(sql, dialect).take(if sql.contains(&b'.') { usize::MAX } else { 0 }) {
        if cursor.at_name()
            && !matches!(previous.token.kind, Kind::Symbol(b'.' | b'@'))
            && cursor.peek().at(b'.')
            && let Some(database) = name_at(cursor)
            && let Some(other) = other_name(&database)
        {
            qualifiers.push((cursor, database, other, starts_operand(&previous)));
        }
        previous = cursor;
    }
    if qualifiers.is_empty() {
        return sql.into();
    }
    let mut tables: Vec<Cow<str>> = vec!["new".into(), "old".into()];
    let mut follows_dot = false;
    for cursor in tokens(sql, dialect) {
        let name = name_at(cursor).filter(|_| follows_dot || !cursor.peek().at(b'.'));
        tables.extend(name.filter(|name| other_name(name).is_some() && !tables.contains(name)));
        follows_dot = cursor.at(b'.');
    }
    qualifiers.retain(|(cursor, database, _, is_operand)| {
        let second = cursor.peek().peek();
        !tables.iter().any(|table| table.eq_ignore_ascii_case(database))
            || second.peek().at(b'.')
            || name_at(second)
                .is_some_and(|name| second.peek().at(b'(') || !is_operand && exists(&TableName::new(&**database, name)))
    });
    edited(sql, qualifiers.iter().map(|(cursor, _, other, _)| respelled(cursor, other))).into()
}

/// Whether no table can follow this token.
fn starts_operand(cursor: &Cursor) -> bool {
    cursor.is_any(&["SELECT", "SET", "WHERE", "AND", "OR", "NOT", "BY", "HAVING", "WHEN", "THEN", "ELSE"])
        || b"=<>+-*/%".iter().any(|&symbol| cursor.at(symbol))
}

/// For a dump's INSERT. `other` gets each text among the rows with its place in its row, and may give an expression for it.
pub fn with_listed_texts(sql: &[u8], other: impl Fn(usize, &str) -> Option<String>) -> Vec<u8> {
    // In this charset a string keeps its bytes.
    let dialect = Dialect { charset: Charset::Binary, ..Dialect::PLAIN };
    let Some(rows) = ListedRows::parse(Cursor::new(sql, dialect, "")) else { return sql.to_vec() };
    let (mut cursor, mut edits) = (rows.tuples.0, Vec::new());
    while cursor.take(b'(') {
        for index in 0.. {
            let mut value = cursor;
            let start = value.token.start;
            cursor.skip_item();
            if let Some(Term::Literal(Literal::Text(text))) = Term::simple(&mut value)
                && let Some(expression) = other(index, &text)
            {
                edits.push((start..cursor.token.start, expression.into()));
            }
            if !cursor.take(b',') {
                break;
            }
        }
        cursor.take(b')');
        cursor.take(b',');
    }
    edited(sql, edits)
}

/// For CREATE, ALTER and DROP DATABASE. An ALTER may leave the name out.
pub fn with_database_named(sql: &[u8], dialect: Dialect, old: &str, new: &str) -> Vec<u8> {
    let Some(keyword) = tokens(sql, dialect).find(|cursor| cursor.is_any(&["DATABASE", "SCHEMA"])) else {
        return sql.to_vec();
    };
    let mut cursor = keyword.peek();
    cursor.eat_all(&["IF", "NOT", "EXISTS"]);
    cursor.eat_all(&["IF", "EXISTS"]);
    edited(sql, (name_at(cursor).as_deref() == Some(old)).then(|| respelled(&cursor, new)))
}

/// Puts other text in the place of a program's `DEFINER=account`. Returns that clause too, if it had one.
pub fn with_definer(sql: &[u8], dialect: Dialect, clause: &[u8]) -> (Vec<u8>, Option<Vec<u8>>) {
    const OBJECTS: &[&str] = &["VIEW", "TRIGGER", "PROCEDURE", "FUNCTION", "EVENT", "PACKAGE"];
    let mut head = tokens(sql, dialect).take_while(|cursor| !cursor.is_any(OBJECTS));
    let Some(keyword) = head.find(|cursor| cursor.is("DEFINER") && cursor.peek().at(b'=')) else {
        return (sql.to_vec(), None);
    };
    let mut last = keyword.peek().peek();
    // An unquoted host is several tokens, and CURRENT_USER may have parentheses.
    while matches!(last.peek().token.kind, Kind::Symbol(b'@' | b'.' | b'-' | b'(')) {
        last = last.peek().peek();
    }
    let range = keyword.token.start..span(&last).end;
    (edited(sql, [(range.clone(), clause.to_vec())]), Some(sql[range].to_vec()))
}

fn guard_start() -> String {
    format!("IF {TRIGGERS_OFF} IS NULL THEN ")
}

/// For CREATE TRIGGER. `None` if no body is found.
pub fn with_guard(sql: &[u8], dialect: Dialect) -> Option<Vec<u8>> {
    let mut body =
        tokens(sql, dialect).find_map(|mut cursor| cursor.eat_all(&["FOR", "EACH", "ROW"]).then_some(cursor))?;
    if body.is_any(&["FOLLOWS", "PRECEDES"]) && !body.peek().at(b':') {
        body = body.peek().peek();
    }
    let start = body.token.start;
    let end = span(&tokens(sql, dialect).filter(|cursor| !cursor.at(b';')).last()?).end;
    (start < end).then(|| edited(sql, [(start..start, guard_start().into()), (end..end, GUARD_END.into())]))
}

pub fn without_guard(sql: &str) -> String {
    let Some((guarded, rest)) = sql.rsplit_once(GUARD_END) else { return sql.to_owned() };
    guarded.replacen(&guard_start(), "", 1) + rest
}

/// Has `DATABASE()` give this name, in whichever database the statement runs.
pub fn with_pinned_database<'a>(sql: Cow<'a, [u8]>, dialect: Dialect, database: &str) -> Cow<'a, [u8]> {
    let is_call = |cursor: &Cursor| {
        cursor.is_any(&["DATABASE", "SCHEMA"]) && cursor.peek().at(b'(') && cursor.peek().peek().at(b')')
    };
    let pin = |cursor: Cursor| {
        let call = cursor.token.start..span(&cursor.peek().peek()).end;
        let name =
            if database.is_empty() { "NULL".into() } else { format!("_utf8 X'{}'", const_hex::encode(database)) };
        let text = [format!("IF(1, {name}, ").as_bytes(), &sql[call.clone()], b")"].concat();
        (call, text)
    };
    let has_empty_call = memchr::memchr_iter(b')', &sql).any(|at| sql[..at].trim_ascii_end().ends_with(b"("));
    let edits: Vec<_> =
        tokens(&sql, dialect).take(if has_empty_call { usize::MAX } else { 0 }).filter(is_call).map(pin).collect();
    if edits.is_empty() { sql } else { edited(&sql, edits).into() }
}

pub fn without_pinned_database(sql: &str) -> String {
    let pinned =
        Regex::new(r"(?i)IF\(1, _utf8 X'[0-9a-f]+', ((?:DATABASE|SCHEMA)\s*\(\s*\))\)").expect("the pattern is valid");
    pinned.replace_all(sql, "$1").into()
}

/// For CREATE EVENT and ALTER EVENT.
pub fn with_event_disabled(sql: &[u8], dialect: Dialect, is_creation: bool) -> Vec<u8> {
    let mut is_name = false;
    let edit = tokens(sql, dialect).find_map(|cursor| {
        let start = cursor.token.start;
        if std::mem::replace(&mut is_name, cursor.is_any(&["EVENT", "EXISTS", "TO"]) || cursor.at(b'.')) {
            None
        } else if cursor.is_any(&["ENABLE", "DISABLE"]) {
            Some((span(&cursor), "DISABLE"))
        } else {
            cursor.is_any(&["COMMENT", "DO"]).then_some((start..start, if is_creation { "DISABLE " } else { "" }))
        }
    });
    edited(sql, edit.map(|(range, text)| (range, text.into())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_is_told_from_a_table_of_its_name() {
        for (sql, expected) in [
            (
                "INSERT shop.t SELECT shop.u.a, `shop` . f(1) FROM shop.u",
                "INSERT x.t SELECT x.u.a, `x` . f(1) FROM x.u",
            ),
            ("UPDATE shop.shop SET shop.a = 'shop.t' /* shop.t */", "UPDATE x.shop SET shop.a = 'shop.t' /* shop.t */"),
            ("DELETE shop.* FROM t shop JOIN shop.t WHERE @shop.a", "DELETE shop.* FROM t shop JOIN x.t WHERE @shop.a"),
            ("/*!50001 DROP TABLE shop.1a, other.t */", "/*!50001 DROP TABLE x.1a, other.t */"),
        ] {
            let other_name = |name: &str| (name == "shop").then_some("x");
            let exists = |name: &TableName| ["t", "shop"].contains(&&*name.table);
            let found = with_databases(sql.as_bytes(), Dialect::PLAIN, other_name, exists);
            assert_eq!(String::from_utf8_lossy(&found), expected);
        }
    }

    #[test]
    fn an_event_ends_disabled_and_its_body_stays() {
        for (sql, expected) in [
            (
                "CREATE EVENT enable ON SCHEDULE EVERY 1 DAY DO DO 1",
                "CREATE EVENT enable ON SCHEDULE EVERY 1 DAY DISABLE DO DO 1",
            ),
            (
                "CREATE EVENT e ON SCHEDULE EVERY 1 DAY ENABLE COMMENT '' DO DO 1",
                "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DISABLE COMMENT '' DO DO 1",
            ),
            ("ALTER EVENT d.e ENABLE", "ALTER EVENT d.e DISABLE"),
            ("ALTER EVENT e DO ALTER TABLE t ENABLE KEYS", "ALTER EVENT e DO ALTER TABLE t ENABLE KEYS"),
        ] {
            let found = with_event_disabled(sql.as_bytes(), Dialect::PLAIN, sql.starts_with("CREATE"));
            assert_eq!(String::from_utf8_lossy(&found), expected);
        }
    }
}
