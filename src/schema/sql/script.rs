//! Splits a dump into statements as the command-line client does, holding one at a time.

use std::io::{self, BufRead};
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::mode;

pub enum ScriptItem<'a> {
    /// A statement that is not an INSERT or a REPLACE, with the line on which it ends.
    Statement(&'a [u8], usize),
    /// An INSERT or a REPLACE, with its last line.
    Data(&'a [u8], usize),
    /// A `--` comment between statements.
    Comment(&'a [u8]),
}

#[derive(Clone, Copy, PartialEq)]
enum Inside {
    Code,
    Quote(u8),
    Comment,
}

/// The quotes in which a backslash escapes the next byte.
type EscapingQuotes = &'static [u8];

/// The modes that bear on quotes, if the statement sets `sql_mode`. A dump sets it for each trigger and routine.
pub fn mode_after(statement: &[u8]) -> Option<u64> {
    static SET_MODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^(?:/\*![0-9]* *)?SET\s(?:[^']*[\s,.])?(?:@@)?sql_mode\s*=\s*('[^']*')?")
            .expect("the pattern is valid")
    });
    let names =
        SET_MODE.captures(statement)?.get(1).map(|names| names.as_bytes().to_ascii_uppercase()).unwrap_or_default();
    let bit = |word: &[u8], bit| memchr::memmem::find(&names, word).map_or(0, |_| bit);
    Some(bit(b"NO_BACKSLASH_ESCAPES", mode::NO_BACKSLASH_ESCAPES) | bit(b"ANSI", mode::ANSI_QUOTES))
}

fn escaping_after(statement: &[u8]) -> Option<EscapingQuotes> {
    Some(match mode_after(statement)? {
        0 => b"'\"",
        mode::ANSI_QUOTES => b"'",
        _ => b"",
    })
}

/// A dump that ends inside a quote is an error of the kind `UnexpectedEof`.
pub fn split<E: From<io::Error>>(
    mut input: impl BufRead,
    mut visit: impl FnMut(ScriptItem) -> Result<(), E>,
) -> Result<(), E> {
    let mut line = Vec::new();
    let mut statement = Vec::new();
    let mut delimiter = b";".to_vec();
    let mut inside = Inside::Code;
    let mut escaping: EscapingQuotes = b"'\"";
    let mut is_data = false;
    let mut number = 0;
    while input.read_until(b'\n', &mut line)? > 0 {
        number += 1;
        let mut rest = line.strip_prefix(b"\xEF\xBB\xBF").filter(|_| number == 1).unwrap_or(&line);
        while !rest.is_empty() {
            if statement.is_empty() && !is_data {
                rest = rest.trim_ascii_start();
                let starts = |word: &[u8]| rest.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word));
                if starts(b"--") || starts(b"#") {
                    visit(ScriptItem::Comment(rest))?;
                    break;
                } else if starts(b"DELIMITER ") && !rest[10..].trim_ascii().is_empty() {
                    delimiter = rest[10..].trim_ascii().to_vec();
                    break;
                }
                is_data = starts(b"INSERT") || starts(b"REPLACE");
            }
            let (length, ends) = up_to_delimiter(rest, &delimiter, escaping, &mut inside);
            statement.extend_from_slice(&rest[..length]);
            rest = &rest[length..];
            if ends {
                escaping = escaping_after(&statement).unwrap_or(escaping);
                visit(if is_data {
                    ScriptItem::Data(&statement, number)
                } else {
                    ScriptItem::Statement(&statement, number)
                })?;
                statement.clear();
                is_data = false;
                rest = &rest[delimiter.len()..];
            } else if inside == Inside::Code && is_only_comment(&statement) {
                statement.clear();
            }
        }
        line.clear();
    }
    if let Inside::Quote(_) = inside {
        return Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it ends inside a string").into());
    }
    if is_data { Ok(()) } else { visit(ScriptItem::Statement(&statement, number)) }
}

fn is_only_comment(statement: &[u8]) -> bool {
    statement.starts_with(b"/*") && super::Cursor::new(statement, super::Dialect::PLAIN, "").at_end()
}

/// How much of the line belongs to the current statement, and whether the delimiter follows.
fn up_to_delimiter(line: &[u8], delimiter: &[u8], escaping: EscapingQuotes, inside: &mut Inside) -> (usize, bool) {
    let mut offset = 0;
    while offset < line.len() {
        let (next, step) = match (*inside, &line[offset..]) {
            (Inside::Quote(quote), [b'\\', ..]) if escaping.contains(&quote) => (*inside, 2),
            (Inside::Quote(quote), &[byte, ..]) if byte == quote => (Inside::Code, 1),
            (Inside::Comment, [b'*', b'/', ..]) => (Inside::Code, 2),
            (Inside::Code, rest) if rest.starts_with(delimiter) => return (offset, true),
            (Inside::Code, &[quote @ (b'\'' | b'"' | b'`'), ..]) => (Inside::Quote(quote), 1),
            (Inside::Code, [b'/', b'*', b'!', ..]) => (Inside::Code, 3),
            (Inside::Code, [b'/', b'*', ..]) => (Inside::Comment, 2),
            (Inside::Code, [b'#', ..] | [b'-', b'-', 0..=b' ', ..]) => break,
            _ => (*inside, 1),
        };
        *inside = next;
        offset += step;
    }
    (line.len(), false)
}
