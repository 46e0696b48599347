//! The list of all settings, as the help, the manual page and the manual show it.

use std::collections::BTreeSet;

use super::names::topics;
use crate::base::settings::{AWS_PREFIX, KAFKA_PREFIX};

pub const INTRODUCTION: &str = "Settings are environment variables, or lines of a .env file in the working folder. \
    The environment wins, and an empty value counts as not set. A time is in seconds or has a unit, as in 200ms or 5m. \
    A size may end in K, M or G. A place is FILE:OFFSET, GTIDs or a date and time. A secret can also come from the file \
    that NAME_FILE names.";

pub struct Section {
    pub title: String,
    pub entries: Vec<Entry>,
}

/// Its texts have code in backticks.
pub struct Entry {
    pub name: String,
    pub is_secret: bool,
    pub default: Option<String>,
    pub meaning: String,
}

/// Each setting is in the first that has it.
pub fn sections() -> Vec<Section> {
    let mut listed = BTreeSet::new();
    let mut sections = Vec::new();
    for topic in topics() {
        let entries = topic.settings.into_iter().filter_map(|setting| {
            let description = setting.description.filter(|_| listed.insert(setting.name.clone()))?;
            let (default, meaning) = (description.default, description.meaning);
            Some(Entry { name: setting.name, is_secret: setting.is_secret, default, meaning })
        });
        sections.push(Section { title: topic.title, entries: entries.collect() });
    }
    sections.retain(|section| !section.entries.is_empty());
    let family = |prefix: &str, is_secret, meaning: &str| Entry {
        name: format!("{prefix}…"),
        is_secret,
        default: None,
        meaning: meaning.to_owned(),
    };
    let entries = vec![
        family(KAFKA_PREFIX, true, "A librdkafka property, in upper case and with `_` for `.`."),
        family(AWS_PREFIX, false, "AWS's own variables, such as `AWS_REGION`. Their values are never shown."),
    ];
    sections.push(Section { title: "Passed on to libraries".into(), entries });
    sections
}
