//! How DDL moves lineage from table to table.

use super::lineage::Lineage;
use super::sql::TableName;
use super::sql::ddl::{Action, ColumnSource, Selected};
use super::{ColumnCopy, Context, CopyMaker, Record, SchemaHistory};

impl SchemaHistory {
    pub(super) fn trace_lineage(&mut self, action: &Action, context: &Context) {
        let owner = context.connection;
        match action {
            Action::CreateTable(create) if !create.temporary => {
                let mut lineage = match &create.origin {
                    ColumnSource::Select { from, items } => {
                        let aliases = items.iter().filter_map(|item| match item {
                            Selected::Column { name, alias } => Some((name.as_str(), alias.as_str())),
                            Selected::All => None,
                        });
                        self.lineage_of(from).with_renames(&aliases.collect::<Vec<_>>(), |_| true).descended_from(from)
                    }
                    // Online schema changes fill a copy made so, and then swap it in.
                    ColumnSource::Like(from) => self.lineage_of(from).descended_from(from),
                    ColumnSource::Nowhere | ColumnSource::Query => Lineage::default(),
                };
                // The table may have been there, or its query may have been traced already.
                let has_query = matches!(create.origin, ColumnSource::Select { .. } | ColumnSource::Query);
                let may_be_there = create.if_not_exists && !self.schema.was_renamed_away(&create.name);
                if may_be_there || context.is_from_query || has_query {
                    lineage = Lineage { is_left_behind: false, ..self.lineage_of(&create.name).merged(lineage) };
                }
                self.set_lineage(&create.name, lineage);
                self.set_standing_copies(CopyMaker::View(create.name.clone()), Vec::new());
            }
            Action::AlterTable(alter) if !self.schema.is_temporary(owner, &alter.name) => {
                self.set_lineage(&alter.name, self.lineage_of(&alter.name).altered(alter));
                if let Some(name) = &alter.split_off {
                    self.set_lineage(name, self.lineage_of(&alter.name).descended_from(&alter.name));
                }
                for other in alter.absorbed.iter().chain(&alter.exchanged) {
                    self.add_lineage(&alter.name, self.lineage_of(other).descended_from(other));
                }
                if let Some(other) = &alter.exchanged {
                    self.add_lineage(other, self.lineage_of(&alter.name).descended_from(&alter.name));
                }
                if let Some(new_name) = &alter.new_name {
                    self.move_lineage(&alter.name, new_name, false);
                }
            }
            Action::DropTables { names, temporary: false } => {
                for name in names {
                    self.set_lineage(name, Lineage::default());
                }
            }
            // It may be a CREATE TABLE.
            Action::Unreadable(name) => {
                self.set_lineage(name, Lineage { is_left_behind: false, ..self.lineage_of(name) })
            }
            _ => {}
        }
    }

    /// Values from elsewhere were copied into this table.
    pub fn add_lineage(&mut self, name: &TableName, more: Lineage) {
        self.set_lineage(name, self.lineage_of(name).merged(more));
    }

    /// `copies` take the place of those that the maker had.
    pub fn set_standing_copies(&mut self, maker: CopyMaker, copies: Vec<ColumnCopy>) {
        if self.schema.standing_copies_of(&maker) != copies {
            self.record(Record::StandingCopies { maker, copies: copies.into() });
        }
    }

    pub(super) fn lineage_of(&self, name: &TableName) -> Lineage {
        self.schema.lineage(name).cloned().unwrap_or_default()
    }

    /// `may_be_temporary` says that the table may have stayed where it was.
    pub(super) fn move_lineage(&mut self, from: &TableName, to: &TableName, may_be_temporary: bool) {
        let lineage = self.lineage_of(from).descended_from(from);
        let left_behind = Lineage { is_left_behind: true, ..self.lineage_of(from) };
        self.set_lineage(from, if may_be_temporary { left_behind } else { Lineage::default() });
        self.set_lineage(to, lineage);
        // A view is renamed as a table is.
        let copies = self.schema.standing_copies_of(&CopyMaker::View(from.clone())).iter();
        let renamed = copies.map(|copy| copy.with_table_renamed(from, to)).collect();
        self.set_standing_copies(CopyMaker::View(from.clone()), Vec::new());
        self.set_standing_copies(CopyMaker::View(to.clone()), renamed);
    }

    fn set_lineage(&mut self, name: &TableName, lineage: Lineage) {
        if self.lineage_of(name) != lineage {
            self.record(Record::Lineage { name: name.clone(), lineage });
        }
    }
}
