//! The names that a table and its columns had before, or were copied from, so that a masking rule follows its column.
//!
//! It is kept apart from definitions, since a rename can be followed even when the table's columns are unknown.

use super::ancestors::Ancestors;
use super::sql::ddl::{Alter, Alteration};
use super::sql::{TableName, same_name};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Lineage {
    pub tables: Ancestors,
    /// Pairs of a present name and a former one.
    pub columns: Vec<(String, String)>,
    /// The log has the table renamed. The name keeps its masks, in case that was a temporary table which hid it.
    pub is_left_behind: bool,
}

impl Lineage {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.columns.is_empty() && !self.is_left_behind
    }

    pub fn former_names<'a>(&'a self, column: &'a str) -> impl Iterator<Item = &'a str> {
        self.columns.iter().filter(move |(present, _)| same_name(present, column)).map(|(_, former)| former.as_str())
    }

    pub fn merged(mut self, other: Self) -> Self {
        self.columns.extend(other.columns);
        self.columns.sort();
        self.columns.dedup();
        self.tables.add_all(&other.tables);
        self
    }

    pub fn descended_from(mut self, table: &TableName) -> Self {
        self.tables.add(table);
        self.is_left_behind = false;
        self
    }

    /// All renames take place at once, so two columns can swap names. A name that is not `kept` is dropped.
    pub(super) fn with_renames(&self, renames: &[(&str, &str)], kept: impl Fn(&str) -> bool) -> Self {
        let mut columns = self.columns.clone();
        columns.retain(|(present, _)| kept(present) && !renames.iter().any(|(old, _)| same_name(old, present)));
        for (old, new) in renames {
            let formers = self.former_names(old).chain([*old]).filter(|former| !same_name(former, new));
            columns.extend(formers.map(|former| (new.to_string(), former.to_owned())));
        }
        columns.sort();
        columns.dedup();
        Self { columns, ..self.clone() }
    }

    pub(super) fn altered(&self, alter: &Alter) -> Self {
        let renames = alter.steps.iter().filter_map(|step| match step {
            Alteration::ChangeColumn { old_name, column, .. } => Some((old_name.as_str(), column.name.as_str())),
            Alteration::RenameColumn { old_name, new_name, .. } => Some((old_name.as_str(), new_name.as_str())),
            _ => None,
        });
        let dropped = |column: &str| {
            alter
                .steps
                .iter()
                .any(|step| matches!(step, Alteration::DropColumn { name, .. } if same_name(name, column)))
        };
        self.with_renames(&renames.collect::<Vec<_>>(), |column| !dropped(column))
    }
}
