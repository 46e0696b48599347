//! The one syntax of queues, routing keys, topics, keys and headers.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;

use super::word::may_be_in_word;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template(pub(in crate::change) Vec<Part>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(in crate::change) enum Part {
    Text(String),
    Database,
    Table,
    Type,
    /// The name that the format or the outbox gives.
    Topic,
    Column {
        name: String,
        may_be_absent: bool,
    },
}

/// Whatever looks like a placeholder. One that is none would go out as it is typed.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)[%$]\{[^}]*\}?|%\w+%|%(db|database|table|type)\b|\{(db|database|table|type|column:[^}]*)\}")
        .expect("the pattern is valid")
});

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (mut parts, mut end) = (Vec::new(), 0);
        for found in PLACEHOLDER.find_iter(text) {
            parts.push(Part::Text(text[end..found.start()].into()));
            parts.push(Part::parse(found.as_str())?);
            end = found.end();
        }
        parts.push(Part::Text(text[end..].into()));
        parts.retain(|part| !matches!(part, Part::Text(text) if text.is_empty()));
        Ok(Self(parts))
    }
}

impl Part {
    fn parse(placeholder: &str) -> Result<Self, String> {
        let column = placeholder.strip_prefix("%{column:").and_then(|rest| rest.strip_suffix('}')).map(str::trim);
        Ok(match (placeholder, column) {
            ("%{database}" | "%db%", _) => Self::Database,
            ("%{table}" | "%table%", _) => Self::Table,
            ("%{type}", _) => Self::Type,
            ("%{topic}", _) => Self::Topic,
            (_, Some(name)) if !name.is_empty() => {
                Self::Column { name: name.trim_end_matches('?').into(), may_be_absent: name.ends_with('?') }
            }
            _ => {
                return Err(format!(
                    "{placeholder} is no placeholder; there are %{{database}}, %{{table}}, %{{type}}, %{{topic}} and %{{column:NAME}}"
                ));
            }
        })
    }
}

impl Template {
    /// Fails unless the address shows where each value starts and ends.
    pub fn of_address(text: &str) -> Result<Self, String> {
        let template: Self = text.parse()?;
        let separates = |part: &Part| matches!(part, Part::Text(text) if !text.chars().all(may_be_in_word));
        for word in template.0.split(separates) {
            let placeholders = word.iter().filter(|part| !matches!(part, Part::Text(_))).count();
            if placeholders > 1 && word.iter().any(|part| matches!(part, Part::Column { .. })) {
                return Err("put a dot or a colon between a column and any other placeholder, or two values could give the same name".into());
            }
        }
        Ok(template)
    }

    pub fn of_topic() -> Self {
        Self(vec![Part::Topic])
    }

    pub fn is_constant(&self) -> bool {
        self.0.iter().all(|part| matches!(part, Part::Text(_)))
    }

    pub fn has_topic(&self) -> bool {
        self.0.contains(&Part::Topic)
    }

    /// Each with whether no table need have it.
    pub fn columns(&self) -> impl Iterator<Item = (&str, bool)> {
        self.0.iter().filter_map(|part| match part {
            Part::Column { name, may_be_absent } => Some((name.as_str(), *may_be_absent)),
            _ => None,
        })
    }
}
