//! The list after SET.

use std::borrow::Cow;

use super::Term;
use crate::schema::sql::Cursor;

pub(super) struct Assignment<'a> {
    /// The table that the column is given with.
    pub qualifier: Option<Cow<'a, str>>,
    pub column: Cow<'a, str>,
    term: Term<'a>,
}

impl<'a> Assignment<'a> {
    pub fn into_pair(self) -> (Cow<'a, str>, Term<'a>) {
        (self.column, self.term)
    }
}

pub(super) fn assignments<'a>(cursor: &mut Cursor<'a>) -> Option<Vec<Assignment<'a>>> {
    let ends =
        |cursor: &Cursor| cursor.at_item_end() || cursor.is_any(&["WHERE", "ORDER", "LIMIT", "RETURNING", "ON", "AS"]);
    let mut assignments = Vec::new();
    loop {
        let (qualifier, column) = cursor.qualified_name()?;
        cursor.take(b':');
        cursor.expect(b'=')?;
        assignments.push(Assignment { qualifier, column, term: Term::parse(cursor, ends) });
        if !cursor.take(b',') {
            return Some(assignments);
        }
    }
}
