//! The cascading foreign keys that exist when the script runs, and which of them the range may have met.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::cascades::enforced_keys;
use crate::base::error::Result;
use crate::input::options::ReadOptions;
use crate::input::source::server::{self, Catalog};
use crate::pipeline::scan::ScanItem;
use crate::schema::sql::ddl::{Cascade, ReferentialAction};
use crate::schema::sql::{TableName, same_name};
use crate::schema::{Effect, Schema, TableChange};

#[derive(Default)]
pub struct PresentKeys {
    schema: Arc<Schema>,
    /// The tables that were made after the range, and the keys that were added then, by table and parent.
    new_tables: BTreeSet<TableName>,
    new_keys: BTreeSet<(TableName, TableName)>,
    /// For a table that was renamed after the range, its name then.
    former_names: BTreeMap<TableName, TableName>,
    /// For a table, the parents of the keys that it has gained since, also of those that only restrict.
    new_parents: BTreeMap<TableName, Vec<TableName>>,
    /// The tables that have lost a key since, of which it is not known what it referred to or did.
    pub unknown_children: BTreeSet<TableName>,
}

impl PresentKeys {
    /// `schema` is that at the end of the range.
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { schema, ..Self::default() }
    }

    /// Takes the log after the range.
    pub fn see(&mut self, item: &ScanItem) {
        if let Some(point) = &item.resume_point {
            self.schema = point.schema.clone();
        }
        for effect in item.effects() {
            let key = |name| self.schema.key(name).into_owned();
            let name = key(effect.renamed_to.as_ref().unwrap_or(&effect.name));
            if effect.renamed_to.is_some() {
                let old_name = key(&effect.name);
                if self.new_tables.remove(&old_name) {
                    self.new_tables.insert(name.clone());
                }
                let former = self.former_names.remove(&old_name).unwrap_or(old_name);
                self.former_names.insert(name.clone(), former);
            }
            let edits = &effect.foreign_keys;
            let parents = self.new_parents.entry(name.clone()).or_default();
            // A key with no name cannot be told from another, so a drop counts for the latest.
            parents.truncate(parents.len().saturating_sub(edits.dropped.len()));
            parents.extend(edits.new_parents.iter().map(key));
            if self.drops_unknown_key(effect) && !self.new_tables.contains(&name) {
                self.unknown_children.insert(name.clone());
            }
            match &effect.change {
                TableChange::Created => _ = self.new_tables.insert(name),
                TableChange::Altered(summary) => {
                    let table = self.former_names.get(&name).unwrap_or(&name);
                    self.new_keys
                        .extend(summary.added_cascades.iter().map(|added| (table.clone(), key(&added.parent))));
                }
                _ => {}
            }
        }
    }

    /// A definition that was taken from the server lacks the keys that were dropped before it was asked.
    fn drops_unknown_key(&self, effect: &Effect) -> bool {
        let dropped = &effect.foreign_keys.dropped;
        let Some(table) = &effect.before else { return !dropped.is_empty() };
        let is_followed = self.schema.database(&effect.name.database).is_some_and(|known| known.has_all_tables);
        !is_followed && dropped.iter().any(|name| !table.cascades.iter().any(|key| same_name(&key.name, name)))
    }

    pub fn is_newly_bound(&self, table: &TableName) -> bool {
        self.new_parents.iter().any(|(child, parents)| parents.iter().any(|parent| parent == table || child == table))
    }

    /// The server knows tables that the log never names, and the names that it gave to keys.
    pub fn ask_server(&mut self, options: &ReadOptions) -> Result<()> {
        let sources = &options.schema;
        let Some(settings) = &sources.server else { return Ok(()) };
        let catalog =
            sources.schema_host.as_ref().map_or_else(|| Catalog::connect(settings), server::connect_to_schema_host)?;
        let schema = Arc::make_mut(&mut self.schema);
        catalog.run_and_quit(|catalog| {
            for name in catalog.tables()? {
                catalog.table(&name)?.inspect(|record| schema.replay(record));
            }
            Ok(())
        })
    }

    pub fn of<'a>(&'a self, parent: &TableName) -> impl Iterator<Item = (&'a TableName, &'a Cascade)> + use<'a> {
        enforced_keys(parent, &self.schema)
    }

    /// The child and the parent of each key by which an update of these columns cascaded in the range.
    pub fn carrying(
        &self,
        parent: &TableName,
        columns: Vec<String>,
        range_schema: &Schema,
    ) -> Vec<(TableName, TableName)> {
        let mut found = Vec::new();
        let mut unvisited = vec![(parent, columns)];
        while let Some((parent, columns)) = unvisited.pop() {
            let is_updated = |name: &String| columns.iter().any(|column| same_name(column, name));
            for (child, key) in enforced_keys(parent, range_schema) {
                let names = (self.present_name(child), self.present_name(parent));
                let carries =
                    key.on_update == Some(ReferentialAction::Cascade) && key.parent_columns.iter().any(is_updated);
                if carries && self.schema.table(&names.0).is_some() && !found.contains(&names) {
                    found.push(names);
                    unvisited.push((child, key.columns.clone()));
                }
            }
        }
        found
    }

    fn present_name(&self, then: &TableName) -> TableName {
        self.former_names.iter().find(|(_, former)| *former == then).map_or(then, |(present, _)| present).clone()
    }

    /// The keys that were there at the time of the range, though its schema does not show them.
    pub fn unseen_in<'a>(&'a self, parent: &TableName, range_schema: &Schema) -> Vec<(&'a TableName, &'a Cascade)> {
        let is_unseen = |&(child, _): &(&TableName, &Cascade)| {
            let former = self.former_names.get(child).unwrap_or(child);
            let seen = enforced_keys(parent, range_schema).filter(|(known, _)| *known == former).count();
            let present = self.of(parent).filter(|(other, _)| *other == child).count();
            present > seen
                && !self.new_tables.contains(child)
                && !self.new_keys.contains(&(former.clone(), parent.clone()))
        };
        self.of(parent).filter(is_unseen).collect()
    }
}
