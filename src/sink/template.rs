//! Routing keys and topics that are made from a table's name.

use crate::change::Operation;
use crate::message::Topics;
use crate::sql::TableName;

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
