//! Routing keys and topics that are made from a table's name.

use crate::change::Operation;
use crate::sql::TableName;

/// Fills Maxwell's placeholders for a topic or a key.
pub fn fill_topic(template: &str, name: &TableName, operation: Operation) -> String {
    fill_template(
        template,
        &[("%{database}", &name.database), ("%{table}", &name.table), ("%{type}", operation.name())],
    )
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
