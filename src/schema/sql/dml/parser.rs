//! Reads a statement that changes rows.

use std::borrow::Cow;

use super::assignment::{Assignment, assignments};
use super::detail::{Detail, Tuples};
use super::{Target, condition, targets};
use crate::schema::sql::{Cursor, TableName};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Insert,
    Update,
    Delete,
    Truncate,
}

pub struct Dml<'a> {
    pub verb: Verb,
    /// Empty when the statement does not say.
    pub targets: Vec<Target>,
    pub detail: Detail<'a>,
}

impl<'a> Dml<'a> {
    /// `None` for a statement that changes no row that SELECT shows.
    pub fn parse(mut cursor: Cursor<'a>) -> Option<Self> {
        if cursor.eat("WITH") {
            while !cursor.is_any(&["UPDATE", "DELETE", "SELECT"]) && !cursor.at_end() {
                cursor.skip();
            }
        }
        const VERBS: [&str; 7] = ["UPDATE", "INSERT", "DELETE", "REPLACE", "TRUNCATE", "LOAD", "SELECT"];
        let keyword = VERBS.into_iter().find(|verb| cursor.is(verb)).unwrap_or_default();
        cursor.advance();
        let has_modifier =
            |cursor: &Cursor| cursor.is_any(&["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE"]);
        let mut ignores = false;
        while keyword != "TRUNCATE" && has_modifier(&cursor) {
            ignores |= cursor.is("IGNORE");
            cursor.advance();
        }
        let verb = match keyword {
            "INSERT" | "REPLACE" | "LOAD" => Verb::Insert,
            "DELETE" if cursor.eat_all(&["HISTORY", "FROM"]) => return None,
            "DELETE" => Verb::Delete,
            "TRUNCATE" => Verb::Truncate,
            _ => Verb::Update,
        };
        let body = match keyword {
            "INSERT" | "REPLACE" => insert(&mut cursor),
            "UPDATE" => update(&mut cursor),
            "DELETE" => delete(&mut cursor),
            "TRUNCATE" => truncate(&mut cursor),
            "LOAD" => load(&mut cursor),
            "SELECT" => function_call(&mut cursor),
            _ => None,
        };
        let Body { targets, detail } = body.unwrap_or(Body { targets: Vec::new(), detail: None });
        // With IGNORE, any row may have been left out or cut to fit.
        Some(Self { verb, targets, detail: detail.filter(|_| !ignores).unwrap_or(Detail::Opaque) })
    }
}

/// What follows a statement's verb.
struct Body<'a> {
    targets: Vec<Target>,
    detail: Option<Detail<'a>>,
}

fn certain(table: TableName) -> Vec<Target> {
    vec![Target { table, if_it_has: Vec::new() }]
}

fn truncate<'a>(cursor: &mut Cursor<'a>) -> Option<Body<'a>> {
    cursor.eat("TABLE");
    Some(Body { targets: certain(cursor.table_name()?), detail: None })
}

fn load<'a>(cursor: &mut Cursor<'a>) -> Option<Body<'a>> {
    while !cursor.eat_all(&["INTO", "TABLE"]) && !cursor.at_end() {
        cursor.advance();
    }
    Some(Body { targets: certain(cursor.table_name()?), detail: None })
}

/// The server logs the call of a function that changed rows as SELECT `db`.`f`(...).
fn function_call<'a>(cursor: &mut Cursor<'a>) -> Option<Body<'a>> {
    let database = cursor.table_name()?.database;
    Some(Body { targets: certain(TableName::new(database, "")), detail: None })
}

fn insert<'a>(cursor: &mut Cursor<'a>) -> Option<Body<'a>> {
    cursor.eat("INTO");
    let table = cursor.table_name()?;
    cursor.skip_partitions();
    Some(Body { targets: certain(table), detail: inserted_values(cursor) })
}

fn inserted_values<'a>(cursor: &mut Cursor<'a>) -> Option<Detail<'a>> {
    // Anything else that follows the values is an upsert, a row alias for one, or part of a query.
    let ends = |cursor: &Cursor| cursor.at_end() || cursor.is("RETURNING");
    if cursor.eat("SET") {
        let assigned = assignments(cursor)?.into_iter().map(Assignment::into_pair).collect();
        return ends(cursor).then_some(Detail::Pairs { assigned, matched: Vec::new() });
    }
    let columns = columns_before_values(cursor)?;
    let tuples = Tuples(*cursor);
    while cursor.at(b'(') || cursor.at(b',') || cursor.is("ROW") {
        cursor.skip();
    }
    ends(cursor).then_some(Detail::Tuples { columns, tuples })
}

/// Reads up to the first tuple. The inner `None` stands for a statement that lists no columns.
fn columns_before_values<'a>(cursor: &mut Cursor<'a>) -> Option<Option<Vec<Cow<'a, str>>>> {
    let mut columns = Vec::new();
    if cursor.take(b'(') {
        while !cursor.take(b')') {
            columns.push(cursor.qualified_name()?.1);
            if !cursor.at(b')') {
                cursor.expect(b',')?;
            }
        }
    }
    cursor.eat_any(&["VALUES", "VALUE"]).then(|| Some(columns).filter(|columns| !columns.is_empty()))
}

/// A dump's INSERT or REPLACE, read only as far as its first row.
pub struct ListedRows<'a> {
    pub table: TableName,
    pub ignores: bool,
    pub columns: Option<Vec<Cow<'a, str>>>,
    pub tuples: Tuples<'a>,
}

impl<'a> ListedRows<'a> {
    pub fn parse(mut cursor: Cursor<'a>) -> Option<Self> {
        cursor.eat_any(&["INSERT", "REPLACE"]).then_some(())?;
        cursor.eat("DELAYED");
        let ignores = cursor.eat("IGNORE");
        cursor.eat("INTO");
        let table = cursor.table_name()?;
        let columns = columns_before_values(&mut cursor)?;
        Some(Self { table, ignores, columns, tuples: Tuples(cursor) })
    }
}

fn update<'a>(cursor: &mut Cursor<'a>) -> Option<Body<'a>> {
    let mut tables = targets::References::parse(cursor)?;
    cursor.expect_keyword("SET")?;
    let assignments = assignments(cursor)?;
    let Some(table) = tables.take_single() else {
        return Some(Body { targets: tables.assigned_by(&assignments), detail: None });
    };
    let assigned = assignments.into_iter().map(Assignment::into_pair).collect();
    let detail = Detail::Pairs { assigned, matched: condition::equalities(cursor) };
    Some(Body { targets: certain(table), detail: (!tables.for_portion).then_some(detail) })
}

fn delete<'a>(cursor: &mut Cursor<'a>) -> Option<Body<'a>> {
    cursor.eat("FROM");
    let mut listed = targets::References::parse(cursor)?;
    if cursor.eat_any(&["FROM", "USING"]) {
        return Some(Body { targets: targets::References::parse(cursor)?.named_by(listed), detail: None });
    }
    let detail = Detail::Pairs { assigned: Vec::new(), matched: condition::equalities(cursor) };
    Some(Body { targets: certain(listed.take_single()?), detail: (!listed.for_portion).then_some(detail) })
}
