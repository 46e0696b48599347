//! How a table differs, in words, and the load that mends it.

use super::canonical::may_be_substitute;
use super::digest::Keys;
use crate::schema::sql::TableName;
use crate::state::loads::{Request, RequestId};
use crate::tables::model::{Cell, Column, Tuple};
use crate::tables::target::mysql::MySqlSpelling;
use crate::tables::target::{Spelling, any_of};

/// More are neither printed nor loaded one by one.
const MOST_KEYS: usize = 1000;

pub enum Difference {
    /// The rows cannot be compared, for this reason.
    Structure(String),
    /// The copy has a table that the source has not.
    Orphan,
    /// It is parked, or waits for a load that no poller makes.
    Waiting(String),
    Rows(RowDifferences),
}

pub struct RowDifferences {
    /// Empty for a table without a key.
    key_columns: Vec<Column>,
    missing: u64,
    extra: u64,
    changed: u64,
    /// The first keys, each with the word for how its row differs.
    keys: Vec<(&'static str, Vec<u8>)>,
    /// Not all of the table was looked into.
    may_have_more: bool,
}

impl RowDifferences {
    /// `None` if there are none.
    pub fn between(source: &Keys, target: &Keys, key_columns: Vec<Column>, may_have_more: bool) -> Option<Self> {
        let mut found = Self { key_columns, missing: 0, extra: 0, changed: 0, keys: Vec::new(), may_have_more };
        let only_in_target = target.sums.keys().filter(|key| !source.sums.contains_key(*key));
        for key in source.sums.keys().chain(only_in_target) {
            let [ours, theirs] = [source, target].map(|side| side.sums.get(key).copied().unwrap_or_default());
            let (word, count) = match ours.rows.cmp(&theirs.rows) {
                _ if ours == theirs => continue,
                std::cmp::Ordering::Greater => ("missing", &mut found.missing),
                std::cmp::Ordering::Less => ("extra", &mut found.extra),
                std::cmp::Ordering::Equal => ("changed", &mut found.changed),
            };
            *count += ours.rows.abs_diff(theirs.rows).max(1);
            if found.keys.len() < MOST_KEYS && !found.key_columns.is_empty() {
                found.keys.push((word, key.clone()));
            }
        }
        (found.total() > 0).then_some(found)
    }

    fn total(&self) -> u64 {
        self.missing + self.extra + self.changed
    }

    fn has_all_keys(&self) -> bool {
        !self.may_have_more && self.total() == self.keys.len() as u64
    }

    fn lines(&self) -> Vec<String> {
        let Self { missing, extra, changed, .. } = self;
        let at_least = if self.may_have_more { "at least " } else { "" };
        let remark = match self.has_all_keys() {
            true => String::new(),
            false if self.key_columns.is_empty() => "; it has no key to name them by".into(),
            false => format!("; here are {}", self.keys.len()),
        };
        let mut lines = vec![format!("{at_least}{missing} missing, {extra} extra and {changed} changed rows{remark}")];
        for (word, key) in &self.keys {
            let parts: Vec<_> =
                self.key_columns.iter().zip(Tuple(key).cells()).map(|(column, cell)| describe(column, cell)).collect();
            lines.push(format!("{word} {}", parts.join(" ")));
        }
        lines
    }

    /// Whether the source can find the rows by the keys that the copy has.
    fn can_be_found(&self) -> bool {
        let has_substitute = self
            .keys
            .iter()
            .any(|(_, key)| Tuple(key).cells().any(|cell| cell == Cell::Null || may_be_substitute(cell)));
        self.has_all_keys() && !has_substitute && self.key_columns.iter().all(|column| column.mask.is_none())
    }

    fn condition(&self, spelling: &dyn Spelling) -> Option<String> {
        let keys: Vec<_> = self.keys.iter().map(|(_, key)| key).collect();
        let mut sql = Vec::new();
        any_of(spelling, &self.key_columns.iter().collect::<Vec<_>>(), &keys, &mut sql);
        String::from_utf8(sql).ok()
    }
}

impl Difference {
    pub fn lines(&self) -> Vec<String> {
        match self {
            Self::Structure(reason) | Self::Waiting(reason) => vec![reason.clone()],
            Self::Orphan => vec!["the copy has it, and the source has not".into()],
            Self::Rows(rows) => rows.lines(),
        }
    }

    /// A load of the rows that differ, or else of all. `None` if no load can mend it.
    pub fn repair(&self, name: &TableName, target: &dyn Spelling) -> Option<Request> {
        let whole = Request::new(RequestId::Initial, name.clone());
        Some(match self {
            Self::Orphan => return None,
            Self::Rows(rows) if rows.can_be_found() => match rows.condition(&MySqlSpelling).zip(rows.condition(target))
            {
                Some((on_source, on_target)) => {
                    Request { condition: Some(on_source), replaces: Some(on_target), in_one_piece: true, ..whole }
                }
                None => whole,
            },
            Self::Rows(_) | Self::Waiting(_) => whole,
            Self::Structure(_) => Request { remakes_table: true, ..whole },
        })
    }
}

fn describe(column: &Column, cell: Cell) -> String {
    let value = match cell {
        Cell::Number(digits) => String::from_utf8_lossy(digits).into_owned(),
        Cell::Bytes(bytes) => const_hex::encode_prefixed(bytes),
        _ => serde_json::json!(cell.content().map(String::from_utf8_lossy)).to_string(),
    };
    format!("{}={value}", column.name.escape_debug())
}
