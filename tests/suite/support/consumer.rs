//! A consumer as the manual describes it: it drops repeats by id, empties a table at its load's start, and then writes
//! and deletes rows by their first column.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::oracle::{Row, Rows, image};

#[derive(Default)]
pub struct Consumer {
    seen: HashSet<String>,
    tables: BTreeMap<String, BTreeMap<String, Row>>,
    /// The least value of the column `version` that each key may still have.
    least_versions: BTreeMap<(String, String), u64>,
}

impl Consumer {
    #[track_caller]
    pub fn of(messages: &[Value]) -> Self {
        let mut consumer = Self::default();
        for message in messages {
            consumer.take(message);
        }
        consumer
    }

    /// Fails if a key goes back in time.
    #[track_caller]
    pub fn take(&mut self, message: &Value) {
        if message["Id"].as_str().is_some_and(|id| !self.seen.insert(id.to_owned())) {
            return;
        }
        let name = message["Table"].as_str().unwrap();
        let table = self.tables.entry(name.to_owned()).or_default();
        if message["Type"] == "SNAPSHOT BEGIN" || message["Type"] == "TRUNCATE" {
            table.clear();
        }
        let version = |side: &str| message[side]["version"].as_str().map_or(0, |text| text.parse().unwrap());
        if let Some(old) = image(message, "Old") {
            table.remove(&old.1[0].1);
            self.least_versions.insert((name.to_owned(), old.1[0].1.clone()), version("Old") + 1);
        }
        if let Some(new) = image(message, "Data") {
            let least = self.least_versions.insert((name.to_owned(), new.1[0].1.clone()), version("Data"));
            assert!(version("Data") == 0 || least <= Some(version("Data")), "back in time from {least:?}: {message}");
            table.insert(new.1[0].1.clone(), new);
        }
    }

    /// The table's first so many columns.
    pub fn rows(&self, table: &str, columns: usize) -> Rows {
        let rows = self.tables.get(table).into_iter().flat_map(BTreeMap::values);
        rows.map(|(name, values)| ((name.clone(), values.iter().take(columns).cloned().collect()), 1)).collect()
    }
}

pub fn count_of(messages: &[Value], kind: &str) -> usize {
    messages.iter().filter(|message| message["Type"] == kind).count()
}
