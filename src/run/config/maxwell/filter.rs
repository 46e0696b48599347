//! Maxwell's filters, in the spelling of binferry's.

use regex::{Captures, Regex};

/// Maxwell's pattern must match the whole name, of a column of any table.
pub fn everywhere(column: &str) -> String {
    match column.trim().strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
        Some(regex) => format!("*.*./^(?:{regex})$/"),
        None => format!("*.*.`{}`", column.trim()),
    }
}

/// In Maxwell, commas between rules are optional, and a quoted name is a regex that must match the whole name.
pub fn respelled_filter(rules: &str) -> String {
    let token = Regex::new(
        r#"(?x) /(?:\\.|[^/\\])*/ | (?<quoted>"[^"]*"|'[^']*'|`[^`]*`) (?<equals>\s*=)?
        | [\s,]* \b(?<verb>(?i:include|exclude|blacklist))\s*:"#,
    );
    let respell = |found: &Captures| match (found.name("verb"), found.name("quoted"), found.name("equals")) {
        (Some(verb), ..) => format!(", {}:", verb.as_str()),
        // Before `=` stands a column, which is a plain name.
        (_, Some(quoted), None) => anchored(&quoted.as_str()[1..quoted.len() - 1]).unwrap_or(found[0].to_owned()),
        _ => found[0].to_owned(),
    };
    token.expect("the pattern is valid").replace_all(rules, respell).trim_matches([',', ' ']).to_owned()
}

/// `None` for a name that is no regex, or that means the same as one.
fn anchored(name: &str) -> Option<String> {
    let literal = regex::escape(name);
    (literal != name && Regex::new(name).is_ok())
        .then(|| format!("/^(?:{})$/", format!("{name}|{literal}").replace('/', r"\/")))
}

/// The old option `include_column_values`: a row that has such a column passes only with that value.
pub fn column_value_rules(entries: &str) -> Result<Vec<String>, String> {
    let rule = |entry: &str| {
        let (column, value) = entry.split_once('=').ok_or("include_column_values must be column=value,column=value")?;
        let column = column.trim();
        let value = regex::escape(value.trim()).replace('/', r"\/");
        Ok(format!("exclude: *.*.`{column}`=*, include: *.*.`{column}`=/^{value}$/"))
    };
    entries.split(',').filter(|entry| !entry.trim().is_empty()).map(rule).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_are_read_as_maxwell_reads_them() {
        for (given, respelled) in [
            ("exclude: *.* include: a.b, blacklist:c.*,", "exclude: *.*, include: a.b, blacklist:c.*"),
            ("include: 'shop'.\"log_.*\"", r"include: 'shop'./^(?:log_.*|log_\.\*)$/"),
            ("include: a./ include: '/.`c.d` = 'x('", "include: a./ include: '/.`c.d` = 'x('"),
        ] {
            assert_eq!(respelled_filter(given), respelled);
        }
    }
}
