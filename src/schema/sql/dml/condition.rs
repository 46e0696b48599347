//! The `column = literal` terms of a WHERE clause that is made only of ANDs.

use std::borrow::Cow;

use super::{Literal, Pairs, Term};
use crate::schema::sql::Cursor;

/// Parentheses around conditions that nest deeper than this give no terms. Each level rereads its group.
const MAX_DEPTH: usize = 64;

pub(super) fn equalities<'a>(cursor: &mut Cursor<'a>) -> Pairs<'a> {
    let mut found = Vec::new();
    if !cursor.eat("WHERE") || conjunction(cursor, 0, &mut found).is_none() {
        found.clear();
    }
    found
}

fn at_end(cursor: &Cursor) -> bool {
    cursor.at_end() || cursor.at(b')') || cursor.is_any(&["ORDER", "LIMIT", "RETURNING"])
}

fn at_term_end(cursor: &Cursor) -> bool {
    at_end(cursor) || cursor.is("AND") || cursor.at(b'&') && cursor.peek().at(b'&')
}

/// `None` at an OR, or at anything else that lets a row match without meeting every term.
fn conjunction<'a>(cursor: &mut Cursor<'a>, depth: usize, found: &mut Pairs<'a>) -> Option<()> {
    if depth > MAX_DEPTH {
        return None;
    }
    loop {
        let start = *cursor;
        if let Some(pair) = equality(cursor).filter(|_| at_term_end(cursor)) {
            found.push(pair);
        } else {
            *cursor = start;
            cursor.skip();
            if start.at(b'(') && at_term_end(cursor) && !start.peek().is_any(&["SELECT", "WITH"]) {
                conjunction(&mut start.peek(), depth + 1, found)?;
            } else {
                *cursor = start;
                skip_term(cursor)?;
            }
        }
        if at_end(cursor) {
            return Some(());
        }
        cursor.take(b'&');
        cursor.advance();
    }
}

fn equality<'a>(cursor: &mut Cursor<'a>) -> Option<(Cow<'a, str>, Term<'a>)> {
    let start = *cursor;
    if let Some(name) = column(cursor)
        && cursor.take(b'=')
    {
        return Some((name, value(cursor)?));
    }
    *cursor = start;
    let term = value(cursor)?;
    cursor.expect(b'=')?;
    Some((column(cursor)?, term))
}

fn column<'a>(cursor: &mut Cursor<'a>) -> Option<Cow<'a, str>> {
    if !cursor.at_name() || cursor.is_any(&["NULL", "TRUE", "FALSE"]) {
        return None;
    }
    cursor.qualified_name().map(|(_, name)| name)
}

/// `a = NULL` matches no row, and says nothing about one.
fn value<'a>(cursor: &mut Cursor<'a>) -> Option<Term<'a>> {
    Term::simple(cursor).filter(|term| !matches!(term, Term::Literal(Literal::Null) | Term::Default))
}

fn skip_term(cursor: &mut Cursor) -> Option<()> {
    let mut betweens = 0usize;
    loop {
        if cursor.is_any(&["OR", "XOR"]) || cursor.at(b':') || cursor.at(b'|') && cursor.peek().at(b'|') {
            return None;
        } else if cursor.is("BETWEEN") {
            betweens += 1;
        } else if betweens > 0 && cursor.is("AND") {
            betweens -= 1;
        } else if at_term_end(cursor) {
            return Some(());
        }
        cursor.skip_operand();
    }
}
