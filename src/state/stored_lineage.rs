//! A lineage in the journal. A line gives only the names that no earlier line of the same journal has given.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::schema::sql::TableName;
use crate::schema::{Ancestors, Fingerprint, Lineage, Schema};

#[derive(Serialize, Deserialize)]
pub struct StoredLineage {
    /// The list that `tables` continues.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    after: Option<Fingerprint>,
    tables: Vec<TableName>,
    columns: Vec<(String, String)>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    left_behind: bool,
}

/// The lists that a journal is known to hold. To forget some costs only room.
#[derive(Default)]
pub struct WrittenLists(HashSet<Fingerprint>);

impl WrittenLists {
    /// For a schema that was just read from the journal.
    pub fn of(schema: &Schema) -> Self {
        let mut written = Self::default();
        for lineage in schema.lineages() {
            written.store(lineage);
        }
        written
    }

    pub fn store(&mut self, lineage: &Lineage) -> StoredLineage {
        let (after, rest) = lineage.tables.after(|fingerprint| self.0.contains(&fingerprint));
        self.0.extend(rest.iter().map(|ancestor| ancestor.fingerprint));
        let tables = rest.iter().map(|ancestor| TableName::clone(&ancestor.name)).collect();
        StoredLineage { after, tables, columns: lineage.columns.clone(), left_behind: lineage.is_left_behind }
    }
}

/// The lists that a journal has given so far.
#[derive(Default)]
pub struct ReadLists(HashMap<Fingerprint, Ancestors>);

impl ReadLists {
    /// `None` if it continues a list that was not given.
    pub fn restore(&mut self, stored: StoredLineage) -> Option<Lineage> {
        let mut tables = match stored.after {
            Some(fingerprint) => self.0.get(&fingerprint)?.clone(),
            None => Ancestors::default(),
        };
        for name in &stored.tables {
            tables.add(name);
            // Format 1 spells out every list, and equal starts must still be shared.
            tables = self.0.entry(tables.fingerprint()).or_insert(tables).clone();
        }
        Some(Lineage { tables, columns: stored.columns, is_left_behind: stored.left_behind })
    }
}
