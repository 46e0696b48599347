//! A column's DEFAULT clause.

use crate::schema::sql::Cursor;
use crate::schema::sql::dml::{Literal, Term};
use crate::schema::sql::lexer::Kind;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ColumnDefault {
    Unstated,
    Literal(Literal<'static>),
    /// Only the server knows its value.
    Expression,
}

impl ColumnDefault {
    /// Looks at what follows the word DEFAULT.
    pub(super) fn at(mut cursor: Cursor) -> Self {
        // The server spells the value of such a literal anew.
        if [cursor, cursor.peek()]
            .iter()
            .any(|at| at.is_any(&["DATE", "TIME", "TIMESTAMP"]) && at.peek().token.kind == Kind::Text)
        {
            return Self::Expression;
        }
        let term = Term::simple(&mut cursor);
        let stands_alone = cursor.at_item_end() || cursor.token.kind == Kind::Word;
        match term {
            Some(Term::Literal(literal)) if stands_alone => Self::Literal(literal.into_owned()),
            _ => Self::Expression,
        }
    }

    /// The names that the default here is worked out from.
    pub(super) fn inputs_at(cursor: Cursor) -> Vec<String> {
        const NO_COLUMNS: &[&str] =
            &["CURRENT_TIMESTAMP", "CURRENT_DATE", "CURRENT_TIME", "LOCALTIME", "LOCALTIMESTAMP", "NEXT"];
        if Self::at(cursor) != Self::Expression || cursor.is_any(NO_COLUMNS) || cursor.peek().token.kind == Kind::Text {
            return Vec::new();
        }
        // MariaDB takes a name or a call without parentheses around it.
        if cursor.peek().at(b'(') && cursor.at_name() { cursor.peek() } else { cursor }.names_in_group()
    }
}
