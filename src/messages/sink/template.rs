//! Routing keys and topics that are made from a table's name.

use regex::Regex;

use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::change::Operation;
use crate::pipeline::message::Topics;
use crate::schema::sql::TableName;

pub const TOPIC_PLACEHOLDERS: &[&str] = &["%{database}", "%{table}", "%{type}", "%{topic}"];
pub const ROUTING_KEY_PLACEHOLDERS: &[&str] = &["%db%", "%table%"];

/// Fails if the setting has what looks like a placeholder, and is none of these. It would go out as it is typed.
pub fn require_known_placeholders(pairs: &Pairs, setting: &str, known: &[&str]) -> Result<()> {
    let blanks: Vec<_> = known.iter().map(|&placeholder| (placeholder, " ")).collect();
    let rest = fill_template(pairs.get(setting).unwrap_or_default(), &blanks);
    let stray = Regex::new(r"(?i)[%$]\{[^}]*\}?|%\w+%|%(db|database|table|type)\b|\{(db|database|table|type)\}");
    let Some(found) = stray.expect("the pattern is valid").find(&rest) else { return Ok(()) };
    let expected = match known {
        [] => "with this PRODUCER_HOST it takes none".into(),
        _ => format!("there are {}", known.join(", ")),
    };
    Err(pairs.invalid(setting, format!("{} is no placeholder; {expected}", found.as_str())))
}

/// Fills Maxwell's placeholders for a topic or a key, and that for the format's own topic.
pub fn fill_topic(template: &str, name: &TableName, operation: Operation, topics: Option<&Topics>) -> String {
    let topic = topics.map(|topic_of| topic_of(name, operation)).unwrap_or_default();
    if operation == Operation::Transaction && (template.contains("%{database}") || template.contains("%{table}")) {
        // It is of no table.
        return topic;
    }
    let values = [
        ("%{database}", &name.database[..]),
        ("%{table}", &name.table),
        ("%{type}", operation.name()),
        ("%{topic}", &topic),
    ];
    fill_template(template, &values)
}

/// Fills each placeholder in one pass, so that a name that looks like a placeholder stays a name.
pub fn fill_template(template: &str, values: &[(&str, &str)]) -> String {
    let mut text = String::new();
    let mut rest = template;
    while let Some(first) = rest.chars().next() {
        if let Some((placeholder, value)) = values.iter().find(|(placeholder, _)| rest.starts_with(placeholder)) {
            text.push_str(value);
            rest = &rest[placeholder.len()..];
        } else {
            text.push(first);
            rest = &rest[first.len_utf8()..];
        }
    }
    text
}
