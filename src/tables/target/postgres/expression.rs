//! The source's defaults and checks in PostgreSQL's words, where they mean the same there.

use std::sync::LazyLock;

use regex::Regex;

use super::definitions::column_name;

/// A name, a text with no backslash, a number, an operator or a word. Anything else ends the translation.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"^\s*(?:`([^`]+)`|(?:_utf8mb[34]|_latin1)?('(?:[^'\\]|'')*')|(\d+(?:\.\d+)?|<>|<=|>=|[-+*<>=(),])|(\w+))",
    )
    .expect("it is valid")
});

fn word(word: &str) -> Option<&str> {
    Some(match word {
        "and" | "or" | "not" | "in" | "is" | "null" | "between" | "true" | "false" => word,
        "abs" | "char_length" | "octet_length" | "coalesce" | "nullif" => word,
        "ifnull" => "coalesce",
        "length" => "octet_length",
        "lcase" | "lower" => "lower",
        "ucase" | "upper" => "upper",
        "uuid" => "gen_random_uuid",
        "curdate" | "current_timestamp" | "now" => "clock",
        _ => return None,
    })
}

pub fn translate(expression: &str) -> Option<String> {
    let mut rest = expression.trim();
    let mut tokens = Vec::new();
    while !rest.is_empty() {
        let token = TOKEN.captures(rest)?;
        rest = &rest[token[0].len()..];
        tokens.push(match (token.get(1), token.get(2).or(token.get(3))) {
            (Some(name), _) => column_name(name.as_str()),
            (_, Some(same)) => same.as_str().into(),
            _ => word(&token[4].to_lowercase())?.into(),
        });
    }
    match tokens.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["clock", ..] | ["(", "clock", ..] if tokens.iter().skip(2).all(|token| "()0123456".contains(token)) => {
            Some("CURRENT_TIMESTAMP".into())
        }
        _ if tokens.contains(&"clock".into()) => None,
        _ => Some(tokens.join(" ")),
    }
}
