//! Keeps a table's foreign keys up with DDL. Where a statement leaves them in doubt, a load asks the source.

use super::applier::Applier;
use crate::base::error::Result;
use crate::schema::sql::ddl::Cascade;
use crate::schema::sql::{TableName, same_name};
use crate::tables::feed::Alteration;
use crate::tables::remedy::REPAIR_COPY;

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
    /// A name that the server gave changes with its table's.
    const GIVEN: &str = "_ibfk_";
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
        }
        cascades
    }

    /// Tells of the cascades that the copy cannot carry out, or not for certain.
    pub(super) fn warn_of_cascades(&mut self, name: &TableName) -> Result<()> {
        let Some(record) = self.tables.get(name).filter(|_| !self.source_traits.logs_cascades).cloned() else {
            return Ok(());
        };
        for cascade in &record.cascades {
            let columns = record
                .shape
                .iter()
                .flat_map(|shape| shape.columns_at(&shape.positions(&cascade.columns).unwrap_or_default()));
            let mut compares_otherwise = false;
            for column in columns.filter(|column| column.compares_loosely()) {
                compares_otherwise |= !self.target.keeps_collation(column)?;
            }
            let problem = if !self.is_copied(&cascade.parent) {
                "the filters leave that out, so the copy misses what it does"
            } else if compares_otherwise {
                "its text is compared exactly there, so the copy misses a row that spells its parent's key in another case"
            } else {
                continue;
            };
            self.context.options.warnings.warn_once(&format!("cascade {}", cascade.name), name, || {
                REPAIR_COPY.after(&format!("{name}: a foreign key cascades from {}, and {problem}", cascade.parent))
            });
        }
        Ok(())
    }
}
