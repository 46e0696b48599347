//! What a statement's text may give away. Every answer errs on the side of "it may".

use super::Cursor;
use super::lexer::Kind;

/// Whether any name in the statement passes `test`, or cannot be read.
pub fn mentions(mut cursor: Cursor, mut test: impl FnMut(&str) -> bool) -> bool {
    while cursor.token.kind != Kind::End {
        // A routine's variable is logged as NAME_CONST('name', value), and ANSI_QUOTES makes "name" a name.
        let is_variable = cursor.eat("NAME_CONST") && cursor.take(b'(');
        if !is_variable && !cursor.at_name() && !cursor.token.text.starts_with(b"\"") {
            cursor.advance();
            continue;
        }
        let is_string = cursor.token.kind == Kind::Text;
        if cursor.name().map_or(!is_string, |name| test(&name)) {
            return true;
        }
    }
    false
}

/// Whether the definition of a table spells out a value: a label, a default, or a bound of a check or a partition.
pub fn defines_values(mut cursor: Cursor) -> bool {
    while cursor.token.kind != Kind::End {
        let is_default = cursor.is("DEFAULT") && !cursor.peek().is_any(&["NULL", "CHARSET", "CHARACTER", "COLLATE"]);
        if is_default || cursor.is_any(&["CHECK", "VALUES", "AS"]) || is_string(&cursor) {
            return true;
        }
        // The only numbers that are surely no values are sizes, which follow a parenthesis or a comma.
        let may_start_size = cursor.at(b'(') || cursor.at(b',');
        cursor.advance();
        if cursor.token.kind == Kind::Number && !may_start_size {
            return true;
        }
    }
    false
}

pub fn has_literal(mut cursor: Cursor) -> bool {
    while !is_string(&cursor) && !matches!(cursor.token.kind, Kind::Number | Kind::End) {
        cursor.advance();
    }
    cursor.token.kind != Kind::End
}

fn is_string(cursor: &Cursor) -> bool {
    matches!(cursor.token.kind, Kind::Text | Kind::Hex | Kind::Bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    use crate::schema::sql::readings;

    #[test]
    fn a_name_is_found_in_any_spelling() {
        for (sql, is_found) in [
            ("DELETE FROM t WHERE `ssn` = 1", true),
            (r#"DELETE FROM t WHERE "ssn" = 1"#, true),
            ("INSERT t VALUES (NAME_CONST('ssn', 1))", true),
            (r"DELETE FROM t WHERE path = 'C:\' AND ssn = 'x'", true),
            ("INSERT t VALUES ('ssn') -- ssn", false),
        ] {
            assert_eq!(
                readings(sql.as_bytes(), "").into_iter().any(|cursor| mentions(cursor, |name| name == "ssn")),
                is_found,
                "{sql}"
            );
        }
    }
}
