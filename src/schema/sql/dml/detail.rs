//! The values that a statement gives.

use std::borrow::Cow;

use super::Term;
use crate::schema::sql::Cursor;

pub type Pairs<'a> = Vec<(Cow<'a, str>, Term<'a>)>;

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
pub struct Tuples<'a>(pub(in crate::schema::sql) Cursor<'a>);

impl<'a> Tuples<'a> {
    pub fn is_at_end(&self) -> bool {
        self.0.at_end()
    }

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
