//! Java's `.properties` files.
//!
//! The `java-properties` crate refuses a surrogate pair, which is how Java escapes a character such as an emoji.

use crate::run::config::names::Values;

/// Values are trimmed, and empty ones are left out.
pub fn parse(text: &str) -> Values {
    let mut options = Values::new();
    let mut lines = text.lines().map(str::trim_start);
    while let Some(first) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let mut line = first.to_owned();
        while is_continued(&line) {
            line.pop();
            line.push_str(lines.next().unwrap_or_default());
        }
        let (name, rest) = line.split_at(line.find(['=', ':', ' ', '\t']).unwrap_or(line.len()));
        let value = rest.trim_start().strip_prefix(['=', ':']).unwrap_or(rest).trim();
        options.insert(name.to_owned(), unescape(value));
    }
    options.retain(|_, value| !value.is_empty());
    options
}

/// Whether it ends in a backslash that is not itself escaped.
fn is_continued(line: &str) -> bool {
    (line.len() - line.trim_end_matches('\\').len()) % 2 == 1
}

fn unescape(value: &str) -> String {
    let mut units = Vec::new();
    let mut characters = value.chars();
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        let meant = match escaped {
            Some('u') => {
                let digits: String = characters.by_ref().take(4).collect();
                units.extend(u16::from_str_radix(&digits, 16));
                continue;
            }
            Some('t') => '\t',
            Some('n') => '\n',
            Some('r') => '\r',
            _ => escaped.unwrap_or(character),
        };
        units.extend_from_slice(meant.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_read_as_java_reads_them() {
        for (text, value) in [
            ("# a=no\na = one two ", "one two"),
            ("a:b=c", "b=c"),
            ("a one\\\n   two", "onetwo"),
            ("a=one\\\\\nb=two", "one\\"),
            (r"a=\u00e9\ud83d\ude00\t", "é😀\t"),
        ] {
            assert_eq!(parse(text)["a"], value, "{text}");
        }
    }
}
