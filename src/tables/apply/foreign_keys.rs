//! Keeps a table's foreign keys up with DDL. Where a statement leaves them in doubt, a load asks the source.

use super::applier::Applier;
use crate::base::error::Result;
use crate::base::random;
use crate::schema::sql::ddl::Cascade;
use crate::schema::sql::{TableName, same_name};
use crate::tables::feed::Alteration;

/// A name that the server gave has this in it, and changes with its table's.
const GIVEN: &str = "_ibfk_";

/// The server names a key that has no name.
pub(super) fn is_exact(cascade: &Cascade) -> bool {
    !cascade.name.is_empty() && !cascade.parent_columns.is_empty()
}

/// Adds the keys that a pending table may have, if the log's DDL shows these.
pub(super) fn add_possible(known: &mut Vec<Cascade>, shown: &[Cascade]) {
    for cascade in shown {
        if !known.contains(cascade) {
            known.push(cascade.clone());
        }
    }
}

pub(super) fn follow_renames(columns: &mut [String], alteration: &Alteration) {
    for column in columns {
        if let Some((_, new_name)) = alteration.names.iter().find(|(old_name, _)| same_name(old_name, column)) {
            column.clone_from(new_name);
        }
    }
}

/// The keys that a table has after an ALTER TABLE. `None` if the statement does not settle that.
pub(super) fn altered(mut cascades: Vec<Cascade>, alteration: &Alteration) -> Option<Vec<Cascade>> {
    let position =
        |cascades: &[Cascade], name: &str| cascades.iter().position(|cascade| same_name(&cascade.name, name));
    for name in &alteration.dropped_foreign_keys {
        match position(&cascades, name) {
            Some(found) => drop(cascades.remove(found)),
            None if name.contains(GIVEN) && cascades.iter().any(|cascade| cascade.name.contains(GIVEN)) => return None,
            None => {}
        }
    }
    if alteration
        .dropped_indexes
        .iter()
        .any(|name| position(&cascades, name).is_some() || name.contains(GIVEN) && !cascades.is_empty())
    {
        return None;
    }
    for added in &alteration.added_cascades {
        if !is_exact(added) || position(&cascades, &added.name).is_some() {
            return None;
        }
        cascades.push(added.clone());
    }
    Some(cascades)
}

impl Applier {
    pub(super) fn with_folded_parents(&self, mut cascades: Vec<Cascade>) -> Vec<Cascade> {
        for cascade in &mut cascades {
            cascade.parent = self.schema.key(&cascade.parent).into_owned();
            // A restore cannot ask for the name, and needs it only if a key is dropped by such a one.
            if cascade.name.is_empty() && self.context.is_restore() {
                cascade.name = format!("key{GIVEN}{:08x}", random::number() as u32);
            }
        }
        cascades
    }

    /// Has the log's changes of the table's parents decoded, though the filters leave those out. Returns whether one is
    /// new, so that changes of it may have been passed over.
    pub(super) fn follow_parents(&mut self, name: &TableName) -> Result<bool> {
        let Some(record) = self.tables.get(name).filter(|_| self.is_copied(name) && !self.source_traits.logs_cascades)
        else {
            return Ok(false);
        };
        let mut unvisited: Vec<_> = record.cascades.iter().map(|cascade| cascade.parent.clone()).collect();
        let mut has_new = false;
        while let Some(parent) = unvisited.pop() {
            if self.is_copied(&parent) || self.tables.outside_keys(&parent).is_some() {
                continue;
            }
            has_new |= self.context.options.policy.filter.cascading_parents.add(&parent);
            unvisited.extend(self.ask_about_parent(&parent)?);
        }
        Ok(has_new)
    }

    /// Notes the keys of a parent that is not copied. Returns their own parents.
    pub(super) fn ask_about_parent(&mut self, name: &TableName) -> Result<Vec<TableName>> {
        let cascades = self.source.cascades(name)?.unwrap_or_default();
        let mut cascades = self.with_folded_parents(cascades);
        add_possible(&mut cascades, self.tables.outside_keys(name).unwrap_or_default());
        let parents = cascades.iter().map(|cascade| cascade.parent.clone()).collect();
        self.tables.set_outside_keys(name, cascades);
        Ok(parents)
    }

    /// Whether the source has these keys now. A session's default engine, which the log does not show, may have forgotten them.
    pub(super) fn source_has(&mut self, name: &TableName, cascades: &[Cascade]) -> Result<bool> {
        if cascades.is_empty() || self.context.is_restore() {
            return Ok(true);
        }
        let present = self.source.cascades(name)?.unwrap_or_default();
        Ok(cascades.iter().all(|cascade| present.iter().any(|known| same_name(&known.name, &cascade.name))))
    }
}
