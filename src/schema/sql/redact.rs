//! Takes credentials out of DDL: connection strings of FEDERATED, CONNECT and Spider tables, and passwords in routines.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::lexer::Kind;
use super::{Cursor, Dialect};

const PLACEHOLDER: &[u8] = b"'<redacted>'";
const SECRET_OPTIONS: &[&str] = &["CONNECTION", "OPTION_LIST", "HTTP", "REMOTE_PASSWORD"];

static SECRET_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?i-u)://[^/@]*:.*@|\b(password|passwd|pwd)\s*(=|\\?["'])|\bidentified\s+(by|via|with)\b"#)
        .expect("the pattern is valid")
});

pub fn without_credentials(sql: &[u8], dialect: Dialect) -> Vec<u8> {
    let mut cursor = Cursor::new(sql, dialect, "");
    let mut out = Vec::new();
    let mut copied = 0;
    // An account clause has many forms, so every string to the end of its statement goes.
    let mut in_account_clause = false;
    let mut in_option = false;
    while cursor.token.kind != Kind::End {
        in_account_clause |= cursor.is("IDENTIFIED") || cursor.eat_all(&["SET", "PASSWORD"]);
        in_account_clause &= !cursor.at(b';');
        let starts_option = is_secret_option(&cursor);
        let token = cursor.advance();
        let is_string = matches!(token.kind, Kind::Text | Kind::Hex);
        if is_string && (in_account_clause || in_option || SECRET_TEXT.is_match(token.text)) {
            out.extend_from_slice(&sql[copied..token.start]);
            out.extend_from_slice(PLACEHOLDER);
            copied = token.start + token.text.len();
        }
        in_option = starts_option || in_option && (is_string || matches!(token.kind, Kind::Symbol(b'=' | b'(')));
    }
    out.extend_from_slice(&sql[copied..]);
    out
}

fn is_secret_option(cursor: &Cursor) -> bool {
    match (cursor.token.kind, cursor.token.text) {
        (Kind::QuotedName, [_, inside @ .., _]) => {
            SECRET_OPTIONS.iter().any(|name| inside.eq_ignore_ascii_case(name.as_bytes()))
        }
        _ => cursor.is_any(SECRET_OPTIONS) || cursor.is("PASSWORD"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_other_text_stays() {
        for (sql, expected) in [
            ("CREATE TABLE t (a INT) CONNECTION='mysql://u:p@h/d/t'", "CREATE TABLE t (a INT) CONNECTION='<redacted>'"),
            ("ALTER TABLE t `OPTION_LIST`='k=v'", "ALTER TABLE t `OPTION_LIST`='<redacted>'"),
            ("ALTER TABLE t COMMENT='user \"u\", password \"p\"'", "ALTER TABLE t COMMENT='<redacted>'"),
            (
                "BEGIN CREATE USER u IDENTIFIED BY 'p'; DO 'x'; END",
                "BEGIN CREATE USER u IDENTIFIED BY '<redacted>'; DO 'x'; END",
            ),
            ("CREATE TABLE t (password TEXT COMMENT 'a hash')", "CREATE TABLE t (password TEXT COMMENT 'a hash')"),
        ] {
            assert_eq!(without_credentials(sql.as_bytes(), Dialect::PLAIN), expected.as_bytes(), "{sql}");
        }
    }
}
