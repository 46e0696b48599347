//! The names that a table and its columns had before, or were copied from, so that a masking rule follows its column.
//!
//! It is kept apart from definitions, since a rename can be followed even when the table's columns are unknown.

use serde::{Deserialize, Serialize};

use super::{Context, Record, SchemaHistory};
use crate::sql::ddl::{Action, Alter, Alteration, Origin, Selected};
use crate::sql::{TableName, same_name};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage {
    pub tables: Vec<TableName>,
    /// Pairs of a present name and a former one.
    pub columns: Vec<(String, String)>,
}

impl Lineage {
    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.columns.is_empty()
    }

    pub fn former_names<'a>(&'a self, column: &'a str) -> impl Iterator<Item = &'a str> {
        self.columns.iter().filter(move |(present, _)| same_name(present, column)).map(|(_, former)| former.as_str())
    }

    pub fn merged(mut self, other: Self) -> Self {
        self.columns.extend(other.columns);
        self.columns.sort();
        self.columns.dedup();
        other.tables.iter().fold(self, Self::descended_from)
    }

    pub fn descended_from(mut self, table: &TableName) -> Self {
        if !self.tables.contains(table) {
            self.tables.push(table.clone());
        }
        self
    }

    /// All renames take place at once, so two columns can swap names. A name that is not `kept` is dropped.
    fn with_renames(&self, renames: &[(&str, &str)], kept: impl Fn(&str) -> bool) -> Self {
        let mut columns = self.columns.clone();
        columns.retain(|(present, _)| kept(present) && !renames.iter().any(|(old, _)| same_name(old, present)));
        for (old, new) in renames {
            let formers = self.former_names(old).chain([*old]).filter(|former| !same_name(former, new));
            columns.extend(formers.map(|former| (new.to_string(), former.to_owned())));
        }
        columns.sort();
        columns.dedup();
        Self { tables: self.tables.clone(), columns }
    }

    fn altered(&self, alter: &Alter) -> Self {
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

impl SchemaHistory {
    pub(super) fn trace_lineage(&mut self, action: &Action, context: &Context) {
        let owner = context.connection;
        match action {
            Action::CreateTable(create) if !create.temporary => {
                let mut lineage = match &create.origin {
                    Origin::Select { from, items } => {
                        let aliases = items.iter().filter_map(|item| match item {
                            Selected::Column { name, alias } => Some((name.as_str(), alias.as_str())),
                            Selected::All => None,
                        });
                        self.lineage_of(from).with_renames(&aliases.collect::<Vec<_>>(), |_| true).descended_from(from)
                    }
                    // Online schema changes fill a copy made so, and then swap it in.
                    Origin::Like(from) => self.lineage_of(from).descended_from(from),
                    Origin::Nowhere | Origin::Query => Lineage::default(),
                };
                // The table may have been there, or its query may have been traced already.
                if create.if_not_exists
                    || context.is_from_query
                    || matches!(create.origin, Origin::Select { .. } | Origin::Query)
                {
                    lineage = self.lineage_of(&create.name).merged(lineage);
                }
                self.set_lineage(&create.name, lineage);
            }
            Action::AlterTable(alter) if !self.schema.is_temporary(owner, &alter.name) => {
                self.set_lineage(&alter.name, self.lineage_of(&alter.name).altered(alter));
                if let Some(name) = &alter.split_off {
                    self.set_lineage(name, self.lineage_of(&alter.name).descended_from(&alter.name));
                }
                alter.new_name.iter().for_each(|new_name| self.move_lineage(&alter.name, new_name));
            }
            Action::DropTables { names, temporary: false } => {
                names.iter().for_each(|name| self.set_lineage(name, Lineage::default()));
            }
            _ => {}
        }
    }

    /// Values from elsewhere were copied into this table.
    pub fn add_lineage(&mut self, name: &TableName, more: Lineage) {
        self.set_lineage(name, self.lineage_of(name).merged(more));
    }

    fn lineage_of(&self, name: &TableName) -> Lineage {
        self.schema.lineage(name).cloned().unwrap_or_default()
    }

    pub(super) fn move_lineage(&mut self, from: &TableName, to: &TableName) {
        let lineage = self.lineage_of(from).descended_from(from);
        self.set_lineage(from, Lineage::default());
        self.set_lineage(to, lineage);
    }

    fn set_lineage(&mut self, name: &TableName, lineage: Lineage) {
        if self.lineage_of(name) != lineage {
            self.record(Record::Lineage { name: name.clone(), lineage });
        }
    }
}
