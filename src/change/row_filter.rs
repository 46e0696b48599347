//! The filter's rules on the values of one table's columns.

use super::pattern::{ColumnPattern, Pattern};
use super::plain_text::plain_text;
use crate::binlog::value::Value;

#[derive(Debug, Clone)]
pub(super) struct Condition {
    pub column: ColumnPattern,
    pub value: Pattern,
}

#[derive(Debug, Clone, Default)]
pub struct RowFilter {
    excluded_by_default: bool,
    rules: Vec<ValueRule>,
}

#[derive(Debug, Clone)]
struct ValueRule {
    includes: bool,
    condition: Condition,
}

/// What a row has in a column that a rule tests.
pub enum FilteredCell {
    /// The table has no such column, so the rule does not match.
    NoColumn,
    /// The log does not give the value for certain.
    Unknown,
    Null,
    Number(String),
    Text(String),
}

impl FilteredCell {
    pub fn of(value: Value) -> Self {
        match value {
            Value::EitherSign(_) => Self::Unknown,
            Value::Signed(_) | Value::Unsigned(_) | Value::Decimal(_) | Value::Float(_) | Value::Double(_) => {
                plain_text(value).map_or(Self::Null, Self::Number)
            }
            _ => plain_text(value).map_or(Self::Null, Self::Text),
        }
    }
}

/// One spelling for each decimal number, and for the two words that SQL takes for numbers.
fn shortest_number(text: &str) -> &str {
    match text {
        _ if text.eq_ignore_ascii_case("true") => "1",
        _ if text.eq_ignore_ascii_case("false") => "0",
        _ if text.contains('.') && !text.contains(['e', 'E']) => text.trim_end_matches('0').trim_end_matches('.'),
        _ => text,
    }
}

#[derive(Clone, Copy)]
pub enum Verdict<'a> {
    Passes(bool),
    /// It depends on this rule, which cannot be tested.
    Open(&'a ColumnPattern),
}

impl RowFilter {
    pub(super) fn starting_with(includes: bool) -> Self {
        Self { excluded_by_default: !includes, rules: Vec::new() }
    }

    pub(super) fn add(&mut self, includes: bool, condition: &Condition) {
        self.rules.push(ValueRule { includes, condition: condition.clone() });
    }

    pub(super) fn may_pass_any(&self) -> bool {
        !self.excluded_by_default || self.rules.iter().any(|rule| rule.includes)
    }

    pub fn columns(&self) -> impl Iterator<Item = &ColumnPattern> {
        self.rules.iter().map(|rule| &rule.condition.column)
    }

    pub fn passes_all(&self) -> bool {
        self.rules.is_empty() && !self.excluded_by_default
    }

    /// A text that changes when the rules do, and is empty if there are none. A copy stores it.
    pub fn describe(&self) -> String {
        let sign = |includes: bool| if includes { '+' } else { '-' };
        let mut text = if self.excluded_by_default { "-*;".to_owned() } else { String::new() };
        for ValueRule { includes, condition } in &self.rules {
            let column = condition.column.column.literal().unwrap_or_default();
            text += &format!("{}{column}={};", sign(*includes), condition.value.describe());
        }
        text
    }

    /// The last rule that matches decides. A rule that cannot be tested does no harm where the verdict is the same
    /// either way. `cell_of` gets the rule's index in [`Self::columns`].
    pub fn judge<E>(&self, mut cell_of: impl FnMut(usize) -> Result<FilteredCell, E>) -> Result<Verdict<'_>, E> {
        // An untested rule that excludes, and one that includes.
        let mut untested = [None, None];
        let mut passes = !self.excluded_by_default;
        for (index, rule) in self.rules.iter().enumerate().rev() {
            let pattern = &rule.condition.value;
            let means_null = pattern.literal().is_some_and(|word| word.eq_ignore_ascii_case("null"));
            let matches = match cell_of(index)? {
                FilteredCell::NoColumn => false,
                _ if matches!(pattern, Pattern::Any) => true,
                FilteredCell::Unknown => {
                    untested[usize::from(rule.includes)] = Some(&rule.condition.column);
                    false
                }
                FilteredCell::Null => means_null,
                FilteredCell::Number(digits) => match pattern.literal() {
                    Some(typed) => shortest_number(typed) == shortest_number(&digits),
                    None => pattern.matches(&digits),
                },
                FilteredCell::Text(text) => pattern.matches(&text) || means_null && text == "NULL",
            };
            if matches {
                passes = rule.includes;
                break;
            }
        }
        Ok(untested[usize::from(!passes)].map_or(Verdict::Passes(passes), Verdict::Open))
    }
}
