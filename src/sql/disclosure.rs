//! What a statement's text may give away. Every answer errs on the side of "it may".

use super::lexer::Kind;
use super::{Cursor, Dialect, mode};

/// Words that can stand before a parenthesis without calling a stored function.
const BUILT_IN: &str = "ABS ADDDATE AGAINST ALL AND ANY AS AVG BETWEEN BINARY BY CASE CAST CEIL CEILING CHAR CHAR_LENGTH \
    COALESCE CONCAT CONCAT_WS CONVERT CONVERT_TZ COUNT CURDATE CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP CURTIME DATE \
    DATEDIFF DATETIME DATE_ADD DATE_FORMAT DATE_SUB DAY DECIMAL DEFAULT DISTINCT ELSE ELT EXISTS FIELD FIND_IN_SET FLOOR \
    FROM FROM_BASE64 FROM_UNIXTIME GREATEST GROUP_CONCAT HAVING HEX IF IFNULL IN INDEX INET6_ATON INET_ATON INSTR INTERVAL \
    ISNULL JOIN JSON_ARRAY JSON_EXTRACT JSON_INSERT JSON_OBJECT JSON_REMOVE JSON_REPLACE JSON_SET JSON_UNQUOTE JSON_VALUE \
    KEY LAST_INSERT_ID LEAST LEFT LENGTH LIKE LOCATE LOWER LPAD MATCH MAX MD5 MID MIN MOD MONTH NAME_CONST NOT NOW NULLIF \
    ON OR OVER PARTITION POINT RAND REPEAT REPLACE RIGHT ROUND ROW RPAD SELECT SHA1 SHA2 STR_TO_DATE ST_GEOMFROMTEXT SUBSTR \
    SUBSTRING SUBSTRING_INDEX SUM THEN TIME TIMESTAMP TIMESTAMPADD TIMESTAMPDIFF TRIM TRUNCATE UNHEX UNION UNIX_TIMESTAMP \
    UPPER USING UTC_TIMESTAMP UUID VALUE VALUES WHEN WHERE XOR YEAR";

/// The ways in which text that comes without its `sql_mode` can be read.
pub fn readings(sql: &[u8]) -> impl Iterator<Item = Cursor<'_>> {
    let literal_backslashes = Dialect { sql_mode: mode::NO_BACKSLASH_ESCAPES, ..Dialect::PLAIN };
    let other = memchr::memchr(b'\\', sql).map(|_| literal_backslashes);
    [Dialect::PLAIN].into_iter().chain(other).map(move |dialect| Cursor::new(sql, dialect, ""))
}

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

/// Whether a change may call a stored function, which can write its arguments anywhere.
pub fn may_call_stored_function(mut cursor: Cursor) -> bool {
    const BEFORE_A_TABLE: &[&str] =
        &["INSERT", "REPLACE", "INTO", "IGNORE", "DELAYED", "LOW_PRIORITY", "HIGH_PRIORITY"];
    while cursor.token.kind != Kind::End {
        if cursor.eat_any(BEFORE_A_TABLE) {
            if cursor.at_name() && !cursor.is_any(BEFORE_A_TABLE) {
                cursor.table_name();
            }
            continue;
        }
        let is_qualified = cursor.take(b'.');
        let word = cursor;
        cursor.advance();
        if word.at_name() && cursor.at(b'(') && (is_qualified || !BUILT_IN.split(' ').any(|name| word.is(name))) {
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
        cursor.advance();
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

    fn cursor(sql: &str) -> Cursor<'_> {
        Cursor::new(sql.as_bytes(), Dialect::PLAIN, "")
    }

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
                readings(sql.as_bytes()).any(|cursor| mentions(cursor, |name| name == "ssn")),
                is_found,
                "{sql}"
            );
        }
    }

    #[test]
    fn only_built_in_functions_are_trusted() {
        for (sql, may_call) in [
            ("INSERT IGNORE INTO d.t (a) VALUES (NOW()), (CONCAT('a', 'b'))", false),
            ("REPLACE t (a) SELECT 1 FROM u WHERE b IN (1, 2) AND (c OR d)", false),
            ("INSERT t VALUES (keep('x'))", true),
            ("UPDATE t SET a = d.concat('x')", true),
            ("UPDATE t SET a = `now`('x')", true),
        ] {
            assert_eq!(may_call_stored_function(cursor(sql)), may_call, "{sql}");
        }
    }
}
