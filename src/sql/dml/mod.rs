//! What the text of a logged INSERT, UPDATE or DELETE says for certain.

mod condition;
mod literal;
mod targets;

use std::borrow::Cow;

use super::{Cursor, TableName};
pub use literal::{Literal, Term};
pub use targets::Target;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Insert,
    Update,
    Delete,
    Truncate,
}

pub type Pairs<'a> = Vec<(Cow<'a, str>, Term<'a>)>;

pub struct Dml<'a> {
    pub verb: Verb,
    /// Empty when the statement does not say.
    pub targets: Vec<Target>,
    pub detail: Detail<'a>,
}

pub enum Detail<'a> {
    /// The text does not say which values the rows get.
    Opaque,
    /// `columns` is `None` when the statement lists none.
    Tuples {
        columns: Option<Vec<Cow<'a, str>>>,
        tuples: Tuples<'a>,
    },
    Pairs {
        assigned: Pairs<'a>,
        matched: Pairs<'a>,
    },
}

/// The tuples after VALUES, read one at a time so that a huge statement needs no more memory than its text.
pub struct Tuples<'a>(Cursor<'a>);

impl<'a> Tuples<'a> {
    pub fn read(&mut self, terms: &mut Vec<Term<'a>>) -> bool {
        let cursor = &mut self.0;
        terms.clear();
        cursor.eat("ROW");
        if !cursor.take(b'(') {
            return false;
        }
        while !cursor.take(b')') && !cursor.at_end() {
            terms.push(Term::parse(cursor, Cursor::at_item_end));
            cursor.take(b',');
        }
        cursor.take(b',');
        true
    }
}

impl<'a> Dml<'a> {
    /// `None` for a statement that changes no row that SELECT shows.
    pub fn parse(mut cursor: Cursor<'a>) -> Option<Self> {
        if cursor.eat("WITH") {
            while !cursor.is_any(&["UPDATE", "DELETE", "SELECT"]) && !cursor.at_end() {
                cursor.skip();
            }
        }
        let (verb, parse): (_, fn(_, _) -> _) = if cursor.eat("UPDATE") {
            (Verb::Update, update)
        } else if cursor.eat_any(&["INSERT", "REPLACE"]) {
            (Verb::Insert, insert)
        } else if cursor.eat("DELETE") {
            if cursor.eat_all(&["HISTORY", "FROM"]) {
                return None;
            }
            (Verb::Delete, delete)
        } else if cursor.eat("TRUNCATE") {
            cursor.eat("TABLE");
            (Verb::Truncate, named_table)
        } else if cursor.eat("LOAD") {
            while !cursor.eat_all(&["INTO", "TABLE"]) && !cursor.at_end() {
                cursor.advance();
            }
            (Verb::Insert, named_table)
        } else if cursor.eat("SELECT") {
            // The server logs the call of a function that changed rows as SELECT `db`.`f`(...).
            (Verb::Update, |mut cursor: Cursor<'a>, _| {
                Some((certain(TableName::new(cursor.table_name()?.database, "")), None))
            })
        } else {
            (Verb::Update, |_, _| None)
        };
        let mut ignores = false;
        while cursor.is_any(&["LOW_PRIORITY", "HIGH_PRIORITY", "DELAYED", "QUICK", "IGNORE"]) && verb != Verb::Truncate
        {
            ignores |= cursor.is("IGNORE");
            cursor.advance();
        }
        let (targets, detail) = parse(cursor, ignores).unwrap_or((Vec::new(), None));
        Some(Self { verb, targets, detail: detail.unwrap_or(Detail::Opaque) })
    }
}

type Reading<'a> = Option<(Vec<Target>, Option<Detail<'a>>)>;

fn certain(table: TableName) -> Vec<Target> {
    vec![Target { table, if_it_has: Vec::new() }]
}

fn named_table(mut cursor: Cursor<'_>, _ignores: bool) -> Reading<'_> {
    Some((certain(cursor.table_name()?), None))
}

fn skip_partitions(cursor: &mut Cursor) {
    if cursor.eat("PARTITION") {
        cursor.skip();
    }
}

fn insert(mut cursor: Cursor<'_>, ignores: bool) -> Reading<'_> {
    cursor.eat("INTO");
    let table = cursor.table_name()?;
    skip_partitions(&mut cursor);
    Some((certain(table), if ignores { None } else { inserted_values(cursor) }))
}

fn inserted_values(mut cursor: Cursor<'_>) -> Option<Detail<'_>> {
    // Anything else that follows the values is an upsert, a row alias for one, or part of a query.
    let ends = |cursor: &Cursor| cursor.at_end() || cursor.is("RETURNING");
    if cursor.eat("SET") {
        let assigned = assignments(&mut cursor)?.into_iter().map(|(_, name, term)| (name, term)).collect();
        return ends(&cursor).then_some(Detail::Pairs { assigned, matched: Vec::new() });
    }
    let mut columns = Vec::new();
    if cursor.take(b'(') {
        while !cursor.take(b')') {
            columns.push(cursor.qualified_name()?.1);
            (cursor.take(b',') || cursor.at(b')')).then_some(())?;
        }
    }
    cursor.eat_any(&["VALUES", "VALUE"]).then_some(())?;
    let tuples = Tuples(cursor);
    while cursor.at(b'(') || cursor.at(b',') || cursor.is("ROW") {
        cursor.skip();
    }
    ends(&cursor).then(|| Detail::Tuples { columns: Some(columns).filter(|columns| !columns.is_empty()), tuples })
}

/// Each assignment's table qualifier, column and value.
type Assignments<'a> = Vec<(Option<Cow<'a, str>>, Cow<'a, str>, Term<'a>)>;

fn assignments<'a>(cursor: &mut Cursor<'a>) -> Option<Assignments<'a>> {
    let ends =
        |cursor: &Cursor| cursor.at_item_end() || cursor.is_any(&["WHERE", "ORDER", "LIMIT", "RETURNING", "ON", "AS"]);
    let mut assignments = Vec::new();
    loop {
        let (qualifier, column) = cursor.qualified_name()?;
        cursor.take(b':');
        cursor.expect(b'=')?;
        assignments.push((qualifier, column, Term::parse(cursor, ends)));
        if !cursor.take(b',') {
            return Some(assignments);
        }
    }
}

fn update(mut cursor: Cursor<'_>, ignores: bool) -> Reading<'_> {
    let mut tables = targets::References::parse(&mut cursor)?;
    cursor.eat("SET").then_some(())?;
    let assignments = assignments(&mut cursor)?;
    let Some(table) = tables.take_single() else {
        return Some((tables.assigned_by(&assignments), None));
    };
    let assigned = assignments.into_iter().map(|(_, name, term)| (name, term)).collect();
    let detail = Detail::Pairs { assigned, matched: condition::equalities(cursor) };
    Some((certain(table), (!ignores && !tables.for_portion).then_some(detail)))
}

fn delete(mut cursor: Cursor<'_>, ignores: bool) -> Reading<'_> {
    cursor.eat("FROM");
    let mut listed = targets::References::parse(&mut cursor)?;
    if cursor.eat_any(&["FROM", "USING"]) {
        return Some((targets::References::parse(&mut cursor)?.named_by(listed), None));
    }
    let detail = Detail::Pairs { assigned: Vec::new(), matched: condition::equalities(cursor) };
    Some((certain(listed.take_single()?), (!ignores && !listed.for_portion).then_some(detail)))
}
