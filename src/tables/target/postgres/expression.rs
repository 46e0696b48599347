//! The source's defaults and checks in PostgreSQL's words, where they mean the same there.

use std::sync::LazyLock;

use regex::Regex;

use super::definitions::{column_name, declared_type};
use crate::schema::sql::ddl::DataType;
use crate::tables::model::{Column, Shape};
use crate::tables::target::config::Cast;
use crate::tables::target::successor::{NAME, ZERO_DATE, may_be_garbled, unquoted};

/// A name, a text with no backslash, a number, an operator or a word. Anything else ends the translation.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let others = r"(?:_utf8mb[34]|_latin1)?('(?:[^'\\]|'')*')|(\d+(?:\.\d+)?|<>|<=|>=|[-+*<>=(),]|\w+)";
    Regex::new(&format!(r"^\s*(?:({NAME})|{others})")).expect("it is valid")
});

static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^\(?(?:(curdate)|current_timestamp|now)(?:\((\d?)\))?\)?$").expect("it is valid")
});

fn tokens(expression: &str) -> Option<Vec<&str>> {
    let mut rest = expression.trim();
    let mut tokens = Vec::new();
    while !rest.is_empty() {
        let token = TOKEN.captures(rest)?;
        tokens.push(token.get(1).or(token.get(2)).or(token.get(3))?.as_str());
        rest = &rest[token[0].len()..];
    }
    (!may_be_garbled(expression) && !expression.contains(ZERO_DATE)).then_some(tokens)
}

/// Any token but a name.
fn word(token: &str) -> Option<String> {
    if !token.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        return (!token.starts_with('`')).then(|| token.into());
    }
    let word = token.to_lowercase();
    let same = match word.as_str() {
        "and" | "or" | "not" | "in" | "is" | "null" | "between" | "true" | "false" => &word,
        "abs" | "char_length" | "coalesce" | "nullif" => &word,
        "ifnull" => "coalesce",
        "length" | "octet_length" => "octet_length",
        "uuid" => "gen_random_uuid",
        _ => return None,
    };
    Some(same.into())
}

/// The source cuts the present time to its digits, where a column here would round it up.
pub fn present_time(digits: u8) -> &'static str {
    match digits {
        0 => "date_trunc('second', statement_timestamp())",
        1..=3 => "date_trunc('milliseconds', statement_timestamp())",
        _ => "statement_timestamp()",
    }
}

pub fn of_default(expression: &str, column: &Column) -> Option<String> {
    let Some(clock) = CLOCK.captures(expression.trim()) else {
        let words = tokens(expression)?.into_iter().map(word).collect::<Option<Vec<_>>>()?;
        return (!column.is_binary() && !column.is_boolean).then(|| words.join(" "));
    };
    let digits = clock.get(2).and_then(|digits| digits.as_str().parse().ok()).unwrap_or(0);
    matches!(column.data_type, DataType::Date | DataType::DateTime { .. } | DataType::Timestamp { .. })
        .then(|| if clock.get(1).is_some() { "CURRENT_DATE" } else { present_time(digits) }.into())
}

pub fn of_check(expression: &str, shape: &Shape, casts: &[Cast]) -> Option<String> {
    let tokens = tokens(expression)?;
    let translate = |(index, token): (usize, &&str)| match token.starts_with('`') {
        true => operand(&shape.columns[shape.position(&unquoted(token))?], &tokens, index, casts),
        false => word(token),
    };
    Some(tokens.iter().enumerate().map(translate).collect::<Option<Vec<_>>>()?.join(" "))
}

/// The column that is named at `index`, so that it computes and compares as on the source.
fn operand(column: &Column, tokens: &[&str], index: usize, casts: &[Cast]) -> Option<String> {
    let name = column_name(&column.name);
    let is_any = |token: &str, words: &[&str]| words.iter().any(|word| token.eq_ignore_ascii_case(word));
    let has_arithmetic = tokens.iter().any(|token| is_any(token, &["+", "-", "*", "abs"]));
    let has_order = tokens.iter().any(|token| is_any(token, &["<", ">", "<=", ">=", "between"]));
    let (before, after) = (&tokens[..index], &tokens[index + 1..]);
    let is_counted_by = |functions: &[&str]| matches!(before, [.., function, "("] if is_any(function, functions));
    let declared = declared_type(column, casts);
    let minds_spaces =
        column.collation.as_ref().is_some_and(|collation| collation.contains("nopad") || collation.contains("_0900_"));
    let compared = if minds_spaces { name.clone() } else { format!("rtrim({name})::{declared}") };
    match &column.data_type {
        _ if column.mask.is_some() => None,
        _ if after.first().is_some_and(|next| is_any(next, &["is"])) && declared != "boolean" => Some(name),
        _ if declared == "boolean" => Some(format!("{name}::int")),
        // The source computes in 64 bits, where a small type here would overflow.
        DataType::Integer { .. } if has_arithmetic => Some(format!("{name}::numeric")),
        DataType::Integer { .. } | DataType::Decimal | DataType::Double => Some(name),
        DataType::Date | DataType::DateTime { .. } | DataType::Time { .. } => {
            let has_number = tokens.iter().any(|token| token.starts_with(|first: char| first.is_ascii_digit()));
            (!has_arithmetic && !has_number).then_some(name)
        }
        _ if !column.is_string() || column.is_binary() => None,
        _ if is_counted_by(&["char_length"]) => Some(name),
        _ if matches!(after, ["<>" | "=", "''", ..]) => Some(compared),
        _ if is_counted_by(&["length", "octet_length"]) => column.charset?.is_utf8().then_some(name),
        _ => {
            ((declared == "citext" || !column.compares_loosely()) && !has_order && !has_arithmetic).then_some(compared)
        }
    }
}
