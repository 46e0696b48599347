//! Tells cheaply that the commonest kinds of INSERT and UPDATE copy nothing.

use crate::schema::sql::Cursor;
use crate::schema::sql::lexer::Kind;

use crate::schema::sql::reach::is_built_in;

const CONSTANTS: &[&str] = &["NULL", "TRUE", "FALSE", "DEFAULT", "CURRENT_TIMESTAMP", "_binary", "_utf8mb4", "ROW"];

/// Whether it is an INSERT of constants, or an UPDATE of one table in which no value comes from another column than its
/// own.
pub fn copies_nothing(mut cursor: Cursor) -> bool {
    if cursor.eat_all(&["INSERT", "INTO"]) && last_name(&mut cursor).is_some() {
        if cursor.at(b'(') && !cursor.peek().is_any(&["SELECT", "WITH", "TABLE", "VALUES"]) && !cursor.peek().at(b'(') {
            cursor.skip();
        }
        let mut is_constant = cursor.eat("VALUES");
        while is_constant && !cursor.at_end() {
            is_constant = skip_value_of(b"", &mut cursor) && (cursor.take(b',') || cursor.at_end());
        }
        return is_constant;
    }
    if !cursor.eat("UPDATE") || last_name(&mut cursor).is_none() || !cursor.eat("SET") {
        return false;
    }
    loop {
        let Some(column) = last_name(&mut cursor) else { return false };
        if !cursor.take(b'=') || !skip_value_of(column, &mut cursor) {
            return false;
        }
        if !cursor.take(b',') {
            return true;
        }
    }
}

/// The last part of a dotted name, as it is written.
fn last_name<'a>(cursor: &mut Cursor<'a>) -> Option<&'a [u8]> {
    loop {
        let name = cursor.at_name().then(|| cursor.advance().text)?;
        if !cursor.take(b'.') {
            return Some(name);
        }
    }
}

/// Returns whether the value names no other column, and has no subquery.
fn skip_value_of(column: &[u8], cursor: &mut Cursor) -> bool {
    let mut depth = 0usize;
    while !cursor.at_end() && (depth > 0 || !cursor.at(b',') && !cursor.is("WHERE")) {
        let is_constant = cursor.is_any(CONSTANTS);
        let starts_query = cursor.is("SELECT");
        let token = cursor.advance();
        let is_function = token.kind == Kind::Word && !starts_query && cursor.at(b'(') && is_built_in(token.text);
        match token.kind {
            Kind::Symbol(b'(') => depth += 1,
            Kind::Symbol(b')') => depth = depth.saturating_sub(1),
            Kind::Word | Kind::QuotedName if token.text != column && !is_constant && !is_function => return false,
            // Under ANSI_QUOTES, which an annotation does not show, this is a name.
            Kind::Text if token.text.starts_with(b"\"") => return false,
            _ => {}
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::sql::Dialect;

    #[test]
    fn only_values_from_no_other_column_take_the_shortcut() {
        for (sql, expected) in [
            ("UPDATE t SET k = k + 1 WHERE id = (SELECT ssn FROM people)", true),
            ("UPDATE `d`.`t` SET `t`.`a` = CONCAT(`a`, 'x', 1), b = NULL, c = NOW()", true),
            ("UPDATE t SET a = 1, b = CONCAT('x', ssn)", false),
            ("UPDATE t SET ssn = (SELECT (ssn) FROM (people))", false),
            (r#"UPDATE t SET a = "ssn""#, false),
            ("UPDATE t, people SET t.ssn = ssn", false),
            ("INSERT t SET a = 1", false),
        ] {
            assert_eq!(copies_nothing(Cursor::new(sql.as_bytes(), Dialect::PLAIN, "d")), expected, "{sql}");
        }
    }
}
