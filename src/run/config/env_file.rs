//! `.env` as people type it. Nothing is expanded, so a `$` in a password is a dollar sign.

use std::path::Path;

use super::names::{Values, is_borrowed, is_secret, is_setting};
use super::typos::{guards, refuse_near_miss};
use crate::base::error::{Error, Result};

/// Text in UTF-8, or in UTF-16 if it has a byte order mark that says so.
pub fn decode(bytes: &[u8]) -> Option<String> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    (!is_malformed).then(|| text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// `other_names` takes the names that are assigned and are no settings.
pub fn read(path: &Path, other_names: &mut Vec<String>, warnings: &mut Vec<String>) -> Result<Values> {
    // A Python environment is often a folder of this name.
    if !path.is_file() {
        return Ok(Values::new());
    }
    let bytes =
        std::fs::read(path).map_err(|error| Error::usage(format!("cannot read {}: {error}", path.display())))?;
    let text =
        decode(&bytes).ok_or_else(|| Error::usage(format!("{} is not UTF-8; save it as UTF-8", path.display())))?;
    let in_file = |remark: String| format!("{}, {remark}", path.display());
    let mut remarks = Vec::new();
    let values = parse(&text, other_names, &mut remarks).map_err(|problem| Error::usage(in_file(problem)))?;
    warnings.extend(remarks.into_iter().map(in_file));
    Ok(values)
}

/// Lines for other programs are passed over, unless a mask or a filter could get lost that way.
fn parse(text: &str, other_names: &mut Vec<String>, warnings: &mut Vec<String>) -> Result<Values, String> {
    let mut values = Values::new();
    let mut previous_guard = None;
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        if line.starts_with('#') {
            continue;
        }
        let line =
            line.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t'])).map_or(line, str::trim_start);
        let (name, rest) = line.split_at(
            line.find(|character: char| !character.is_ascii_alphanumeric() && character != '_').unwrap_or(line.len()),
        );
        if let Some(guard) = guards().find(|guard| has_assignment(rest, guard)) {
            return Err(format!("line {number}: {guard} must stand at the start of a line of its own"));
        }
        let own_guard = guards().find(|&guard| guard == name);
        if let Some(guard) = std::mem::replace(&mut previous_guard, own_guard)
            && !line.is_empty()
            && !rest.trim_start().starts_with('=')
        {
            return Err(format!("line {number}: this seems to belong to {guard}, whose value must be on one line"));
        }
        if own_guard.is_some() && values.get(name).is_some_and(|earlier| !earlier.is_empty()) {
            return Err(format!("line {number}: {name} is set a second time; join its values with a comma"));
        }
        if is_setting(name) {
            let value = rest
                .trim_start()
                .strip_prefix('=')
                .ok_or("has no = after the name")
                .and_then(|value| parse_value(value, is_secret(name)));
            match value.map_err(|problem| format!("line {number}: {name} {problem}")) {
                Ok(value) => _ = values.insert(name.to_owned(), value),
                // The line may be meant for another program.
                Err(problem) if is_borrowed(name) => warnings.push(format!("{problem}; it is passed over")),
                Err(problem) => return Err(problem),
            }
        } else if is_setting(&name.to_uppercase()) {
            refuse_near_miss(name).map_err(|error| format!("line {number}: {error}"))?;
            warnings.push(format!("line {number}: {name} is passed over, since settings are named in upper case"));
        } else if let Some((name, value)) = line.split_once('=').filter(|_| !name.is_empty()) {
            other_names.extend((!value.trim().is_empty()).then(|| name.trim().to_owned()));
        }
    }
    Ok(values)
}

/// After a lost line break, a name follows a value directly. Only a name of one word may well end another.
fn has_assignment(text: &str, name: &str) -> bool {
    let uncommented = text.split(" #").next().unwrap_or_default();
    uncommented.match_indices(name).any(|(at, _)| {
        uncommented[at + name.len()..].trim_start().starts_with(['=', ':'])
            && (name.contains('_') || !uncommented[..at].ends_with('_'))
    })
}

fn parse_value(text: &str, is_secret: bool) -> Result<String, &'static str> {
    let is_end = |rest: &str| rest.trim().is_empty() || rest.trim_start().starts_with('#');
    let value = text.trim();
    if value.starts_with(['“', '”', '‘', '’']) {
        return Err("starts with a curly quote; use \" or '");
    }
    let Some(quote) = value.chars().next().filter(|first| matches!(first, '"' | '\'')) else {
        return match text.find(" #").or(text.find("\t#")) {
            Some(index) if is_secret && !text[index + 2..].starts_with(' ') => {
                Err("has a # that may be part of it or start a comment; put the value in quotes")
            }
            comment => Ok(text[..comment.unwrap_or(text.len())].trim().to_owned()),
        };
    };
    let mut characters = value[1..].chars();
    let mut inside = String::new();
    while let Some(character) = characters.next() {
        match character {
            '\\' if quote == '"' && characters.as_str().starts_with(['"', '\\', '$']) => {
                inside.extend(characters.next())
            }
            _ if character == quote && is_end(characters.as_str()) => return Ok(inside),
            // The quote opens a first item, as in a list of quoted names.
            _ if character == quote && !is_secret => return Ok(value.to_owned()),
            _ if character == quote => return Err("has text after its closing quote"),
            _ => inside.push(character),
        }
    }
    Err("has a quote that is not closed")
}

/// `docker run --env-file` passes on the quotes and the carriage return of a line.
pub fn without_leftovers(value: &str) -> &str {
    let value = value.trim_end_matches('\r');
    let inside =
        |quote: char| value.trim().strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    inside('"').or_else(|| inside('\'')).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn password(line: &str) -> Result<String, String> {
        parse(&decode(line.as_bytes()).unwrap(), &mut Vec::new(), &mut Vec::new())
            .map(|values| values["DATABASE_PASSWORD"].clone())
    }

    #[test]
    fn values_read_as_people_mean_them() {
        for (line, meant) in [
            ("DATABASE_PASSWORD = \"two words\"", "two words"),
            ("\u{FEFF}export DATABASE_PASSWORD=pa$$word\r\nOTHER='unclosed\r\n", "pa$$word"),
            ("DATABASE_PASSWORD=a#b", "a#b"),
            ("DATABASE_PASSWORD=#b", "#b"),
            ("DATABASE_PASSWORD=two words # a note", "two words"),
            ("DATABASE_PASSWORD='a #b \\' # a note", "a #b \\"),
            (r#"DATABASE_PASSWORD="a\"b\\c\d""#, r#"a"b\c\d"#),
        ] {
            assert_eq!(password(line).as_deref(), Ok(meant), "{line}");
        }
        assert_eq!(without_leftovers("\"quoted\"\r"), "quoted");
    }

    #[test]
    fn an_unclear_line_is_named_and_its_value_is_not_shown() {
        for line in [
            "DATABASE_PASSWORD=hunter #2",
            "DATABASE_PASSWORD=\"hunter",
            "DATABASE_PASSWORD: hunter",
            "DATABASE_PASSWORD=“hunter”",
        ] {
            let problem = password(&format!("\n{line}")).unwrap_err();
            assert!(problem.starts_with("line 2: DATABASE_PASSWORD") && !problem.contains("hunter"), "{problem}");
        }
    }
}
