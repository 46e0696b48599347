//! Decides whether an ALTER TABLE can be made on the target's rows, so that they end as the source's did.

use serde::{Deserialize, Serialize};

use super::column::Column;
use super::shape::{Index, Shape};
use crate::binlog::charset::Charset;
use crate::schema::sql::ddl::{DataType, KeyPart};

/// Where a column's values come from. A name is the one that it had before.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Provenance {
    Kept(String),
    Redefined(String),
    /// Every row gets this tuple's one cell.
    Filled(Vec<u8>),
    Unknown,
}

pub struct Migration<'a> {
    pub old: &'a Shape,
    pub new: Shape,
    /// One for each new column.
    provenances: Vec<Provenance>,
    former_positions: Vec<Option<usize>>,
}

impl<'a> Migration<'a> {
    /// The error says why the table must be loaded again.
    pub fn plan(old: &'a Shape, mut new: Shape, provenances: Vec<Provenance>) -> Result<Self, String> {
        if old.row_filter != new.row_filter {
            return Err("other filters apply to it now".into());
        }
        for (column, provenance) in new.columns.iter_mut().zip(&provenances) {
            let name = column.name.escape_debug().to_string();
            let unknown = || format!("the log does not tell which values its column {name} has now");
            let former = match provenance {
                Provenance::Kept(former) | Provenance::Redefined(former) => former,
                Provenance::Filled(_) => continue,
                Provenance::Unknown => return Err(unknown()),
            };
            let former = &old.columns[old.position(former).ok_or_else(unknown)?];
            if former.mask != column.mask {
                return Err(format!("its column {name} has another mask now"));
            }
            if matches!(provenance, Provenance::Kept(_)) {
                *column = Column { name: column.name.clone(), is_nullable: column.is_nullable, ..former.clone() };
            } else if !keeps_values(former, column) {
                return Err(unknown());
            }
        }
        // The server may have computed it again, in a session of which the log does not tell all.
        if let Some(column) = new.columns.iter().find(|column| column.is_computed() && !new.can_compute(column)) {
            return Err(format!("its column {} may have been computed anew", column.name.escape_debug()));
        }
        let migration = Self::new(old, new, provenances);
        match migration.new.columns.iter().find(|column| column.is_computed() && migration.changes_input_of(column)) {
            Some(column) => Err(format!("a column has changed that {} is computed from", column.name.escape_debug())),
            None => Ok(migration),
        }
    }

    fn new(old: &'a Shape, new: Shape, provenances: Vec<Provenance>) -> Self {
        let former_position = |provenance: &Provenance| match provenance {
            Provenance::Kept(name) | Provenance::Redefined(name) => old.position(name),
            _ => None,
        };
        Self { former_positions: provenances.iter().map(former_position).collect(), old, new, provenances }
    }

    /// Changes nothing, until its new shape is completed anew.
    pub fn identity(old: &'a Shape) -> Self {
        let provenances = old.columns.iter().map(|column| Provenance::Kept(column.name.clone())).collect();
        Self::new(old, old.clone(), provenances)
    }

    fn changes_input_of(&self, generated: &Column) -> bool {
        let is_untouched = |name: &str| {
            let provenance = self.new.position(name).map(|position| &self.provenances[position]);
            matches!(provenance, Some(Provenance::Kept(former)) if former == name)
        };
        self.old.columns.iter().any(|input| generated.is_computed_from(&input.name) && !is_untouched(&input.name))
    }

    /// Where the new column at this position was in the old table. `None` if it is added.
    pub fn former_position(&self, position: usize) -> Option<usize> {
        self.former_positions[position]
    }

    /// The tuple that an added column is filled with.
    pub fn filling(&self, position: usize) -> &[u8] {
        if let Provenance::Filled(tuple) = &self.provenances[position] { tuple } else { &[] }
    }

    fn successor(&self, old_position: usize) -> Option<&Column> {
        Some(&self.new.columns[self.former_positions.iter().position(|&former| former == Some(old_position))?])
    }

    /// Whether a column that took NULL no longer does.
    pub fn forbids_null(&self) -> bool {
        let mut pairs = self.new.columns.iter().zip(&self.former_positions);
        pairs.any(|(new, former)| !new.is_nullable && former.is_some_and(|former| self.old.columns[former].is_nullable))
    }

    /// Whether a table whose definition stays as it is would need other values, or be written by another key.
    pub fn changes_rows(&self) -> bool {
        let is_same = |(position, column): (usize, &Column)| {
            self.former_position(position)
                .is_some_and(|former| former == position && self.old.columns[former].name == column.name)
        };
        self.old.key != self.new.key
            || self.old.columns.len() != self.new.columns.len()
            || !self.new.columns.iter().enumerate().all(is_same)
    }

    pub fn dropped_columns(&self) -> Vec<&Column> {
        let dropped = self.old.columns.iter().enumerate().filter(|(position, _)| self.successor(*position).is_none());
        dropped.map(|(_, column)| column).collect()
    }

    /// Whether the target's index can stay for one of the new shape.
    fn is_kept_as(&self, old: &Index, new: &Index) -> bool {
        let follow = |part: &KeyPart| {
            let position = self.old.position(&part.column)?;
            let successor = self.successor(position)?;
            let keeps_size =
                !successor.is_string() || successor.key_bytes(None) == self.old.columns[position].key_bytes(None);
            keeps_size.then(|| KeyPart { column: successor.name.clone(), prefix: part.prefix })
        };
        let parts: Option<Vec<_>> = old.parts.iter().map(follow).collect();
        parts.is_some_and(|parts| Index { parts, ..old.clone() }.is_same_as(new))
    }

    pub fn dropped_indexes(&self) -> Vec<&Index> {
        self.old.indexes.iter().filter(|old| !self.new.indexes.iter().any(|new| self.is_kept_as(old, new))).collect()
    }

    pub fn added_indexes(&self) -> Vec<&Index> {
        self.new.indexes.iter().filter(|new| !self.old.indexes.iter().any(|old| self.is_kept_as(old, new))).collect()
    }

    /// The shape that the target's table has once this is made.
    pub fn shape(&self) -> Shape {
        let mut shape = self.new.clone();
        for index in &mut shape.indexes {
            index.id = self.old.indexes.iter().find(|old| self.is_kept_as(old, index)).map_or(index.id, |old| old.id);
        }
        shape
    }
}

/// A NULL that may no longer be one needs no rule: the target refuses it, and the table is then loaded again.
fn keeps_values(old: &Column, new: &Column) -> bool {
    use DataType::*;
    let is_rewritten = new.auto_increment && !old.auto_increment || new.generation.is_some() || new.mask.is_some();
    let keeps = match (&old.data_type, &new.data_type) {
        (Float, Double) => new.precision == 0,
        // MariaDB turns a NULL into the time of the statement, and NOT NULL can be implied.
        (Timestamp { .. }, Timestamp { .. }) if old.is_nullable => false,
        // These are converted by way of the session's zone and mode.
        (Timestamp { .. } | DateTime { .. }, _) => old.data_type == new.data_type,
        // The definition does not have its length.
        (Vector, _) => false,
        (Enum(_) | Set(_), _) if !new.has_distinct_labels() => false,
        // Their bytes can be no text, or stand for no character.
        _ if old.charset != new.charset
            && !old.charset.is_some_and(|charset| charset.is_utf8() || charset == Charset::Latin1) =>
        {
            false
        }
        _ => new.value_type().widens(old.value_type()),
    };
    keeps && !is_rewritten
}
