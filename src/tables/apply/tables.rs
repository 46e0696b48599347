//! The records of a copy's tables, as the open transaction has them.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::tables::feed::fingerprint;
use crate::tables::ledger::{State, TableRecord};
use crate::tables::model::{Renames, Shape};

#[derive(Default)]
pub struct Tables {
    renames: Renames,
    /// The foreign keys of parents that are not copied, as the source has them now.
    outside: FxHashMap<TableName, Vec<Cascade>>,
    by_name: FxHashMap<TableName, Entry>,
    /// The names whose records differ from the ledger's.
    unwritten: BTreeSet<TableName>,
    /// By parent. `None` after a change, until they are asked for.
    links: Option<FxHashMap<TableName, Arc<[Link]>>>,
}

struct Entry {
    record: TableRecord,
    fingerprint: u64,
    place: Arc<TableName>,
}

/// A foreign key, seen from its parent.
#[derive(Clone, PartialEq)]
pub struct Link {
    pub child: TableName,
    pub cascade: Cascade,
}

/// A table that takes changes.
#[derive(Clone)]
pub struct Followed {
    /// The target's table that takes them: during a load, the hidden one.
    pub place: Arc<TableName>,
    pub shape: Arc<Shape>,
    /// That of the rows that fit the shape.
    pub fingerprint: u64,
    pub is_loading: bool,
}

impl Tables {
    pub fn of(records: Vec<TableRecord>, renames: Renames) -> Self {
        let mut tables = Self { renames, ..Self::default() };
        records.into_iter().for_each(|record| tables.insert(record));
        tables.unwritten.clear();
        tables
    }

    pub fn get(&self, name: &TableName) -> Option<&TableRecord> {
        self.by_name.get(name).map(|entry| &entry.record)
    }

    pub fn records(&self) -> impl Iterator<Item = &TableRecord> {
        self.by_name.values().map(|entry| &entry.record)
    }

    pub fn names(&self) -> Vec<TableName> {
        let mut names: Vec<_> = self.by_name.keys().cloned().collect();
        names.sort();
        names
    }

    /// `None` for a table that is pending, or has no record.
    #[inline]
    pub fn followed(&self, name: &TableName) -> Option<Followed> {
        let Entry { record, fingerprint, place } =
            self.by_name.get(name).filter(|entry| !entry.record.state.is_pending())?;
        Some(Followed {
            place: place.clone(),
            shape: record.shape.clone()?,
            fingerprint: *fingerprint,
            is_loading: record.state.is_loading(),
        })
    }

    pub fn insert(&mut self, record: TableRecord) {
        self.remove(&record.name);
        if !record.cascades.is_empty() {
            self.links = None;
        }
        self.unwritten.insert(record.name.clone());
        let fingerprint = record.shape.as_ref().map_or(0, |shape| fingerprint(&shape.layout()));
        let hidden = record.hidden.as_ref().map(|hidden| hidden.place.clone());
        let place = hidden.unwrap_or_else(|| self.renames.place(&record.name)).into();
        self.by_name.insert(record.name.clone(), Entry { record, fingerprint, place });
    }

    pub fn remove(&mut self, name: &TableName) -> Option<TableRecord> {
        let record = self.by_name.remove(name)?.record;
        if !record.cascades.is_empty() {
            self.links = None;
        }
        self.unwritten.insert(name.clone());
        Some(record)
    }

    /// Does nothing for a table with no record.
    pub fn change(&mut self, name: &TableName, change: impl FnOnce(&mut TableRecord)) {
        if let Some(mut record) = self.remove(name) {
            change(&mut record);
            self.insert(record);
        }
    }

    pub fn set_state(&mut self, name: &TableName, state: State) {
        self.change(name, |record| record.state = state);
    }

    pub fn has_unwritten(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub fn mark_unwritten(&mut self, name: &TableName) {
        self.unwritten.insert(name.clone());
    }

    pub fn take_unwritten(&mut self) -> BTreeSet<TableName> {
        std::mem::take(&mut self.unwritten)
    }

    /// `None` if no foreign key cascades from it.
    #[inline]
    pub fn links_to(&mut self, parent: &TableName) -> Option<Arc<[Link]>> {
        let own = self.by_name.iter().map(|(name, entry)| (name, &entry.record.cascades));
        self.links.get_or_insert_with(|| links_by_parent(own.chain(&self.outside))).get(parent).cloned()
    }

    pub fn outside_keys(&self, name: &TableName) -> Option<&[Cascade]> {
        self.outside.get(name).map(Vec::as_slice)
    }

    pub fn set_outside_keys(&mut self, name: &TableName, cascades: Vec<Cascade>) {
        self.outside.insert(name.clone(), cascades);
        self.links = None;
    }

    /// The tables that a cascade from this one can reach. It is among them if a circle leads back to it.
    pub fn descendants(&mut self, parent: &TableName) -> HashSet<TableName> {
        let mut found = HashSet::new();
        let mut unvisited = vec![parent.clone()];
        while let Some(links) = unvisited.pop().map(|name| self.links_to(&name)) {
            let children = links.iter().flat_map(|links| links.iter()).map(|link| link.child.clone());
            unvisited.extend(children.filter(|child| found.insert(child.clone())));
        }
        found
    }

    /// Changes each foreign key that has this parent.
    pub fn change_links_to(&mut self, parent: &TableName, change: impl Fn(&mut Cascade)) {
        let links = self.links_to(parent).unwrap_or_default();
        for child in links.iter().map(|link| &link.child).collect::<BTreeSet<_>>() {
            self.change(child, |record| {
                record.cascades.iter_mut().filter(|cascade| cascade.parent == *parent).for_each(&change)
            });
        }
    }
}

fn links_by_parent<'a>(
    children: impl Iterator<Item = (&'a TableName, &'a Vec<Cascade>)>,
) -> FxHashMap<TableName, Arc<[Link]>> {
    let mut links = FxHashMap::<_, Vec<_>>::default();
    for (child, cascades) in children {
        for cascade in cascades {
            links
                .entry(cascade.parent.clone())
                .or_default()
                .push(Link { child: child.clone(), cascade: cascade.clone() });
        }
    }
    links.into_iter().map(|(parent, links)| (parent, links.into())).collect()
}
