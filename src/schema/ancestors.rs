//! The tables that a table has its rows from.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::sql::TableName;

/// Stands for one list of names, in every run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(Uuid);

/// A list without repeats. It shares its start with the list that it grew from, so a chain of thousands of tables, each
/// made from the last, takes room for one name each.
#[derive(Debug, Clone, Default)]
pub struct Ancestors {
    latest_first: rpds::List<Ancestor, archery::ArcTK>,
    names: rpds::RedBlackTreeSet<Arc<TableName>, archery::ArcTK>,
}

#[derive(Debug)]
pub struct Ancestor {
    pub name: Arc<TableName>,
    /// Of the list up to and with this name.
    pub fingerprint: Fingerprint,
}

impl Ancestors {
    pub fn is_empty(&self) -> bool {
        self.latest_first.is_empty()
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.latest_first.first().map_or_else(Fingerprint::default, |latest| latest.fingerprint)
    }

    pub fn latest_first(&self) -> impl Iterator<Item = &Ancestor> {
        self.latest_first.iter()
    }

    /// The end of the list, oldest first, after the longest start that `is_known` accepts.
    pub fn after(&self, is_known: impl Fn(Fingerprint) -> bool) -> (Option<Fingerprint>, Vec<&Ancestor>) {
        let mut rest: Vec<_> = self.latest_first().take_while(|ancestor| !is_known(ancestor.fingerprint)).collect();
        rest.reverse();
        (self.latest_first().nth(rest.len()).map(|known| known.fingerprint), rest)
    }

    pub fn add(&mut self, name: &TableName) {
        if self.names.contains(name) {
            return;
        }
        let parts = [self.fingerprint().0.as_bytes(), name.database.as_bytes(), &[0], name.table.as_bytes()].concat();
        let digest = Sha256::digest(parts);
        let fingerprint = Fingerprint(Uuid::from_bytes(std::array::from_fn(|index| digest[index])));
        let name = Arc::new(name.clone());
        self.names.insert_mut(name.clone());
        self.latest_first.push_front_mut(Ancestor { name, fingerprint });
    }

    pub fn add_all(&mut self, other: &Self) {
        if self.is_empty() {
            return self.clone_from(other);
        }
        let own = self.fingerprint();
        for ancestor in other.after(|fingerprint| fingerprint == own).1 {
            self.add(&ancestor.name);
        }
    }
}

impl PartialEq for Ancestors {
    fn eq(&self, other: &Self) -> bool {
        self.fingerprint() == other.fingerprint()
    }
}

impl<'a> FromIterator<&'a TableName> for Ancestors {
    fn from_iter<I: IntoIterator<Item = &'a TableName>>(names: I) -> Self {
        let mut ancestors = Self::default();
        for name in names {
            ancestors.add(name);
        }
        ancestors
    }
}
