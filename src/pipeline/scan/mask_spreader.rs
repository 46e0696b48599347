//! Gives a column the mask of any column whose values it gets.

use crate::change::masks::Masks;
use crate::schema::sql::TableName;
use crate::schema::sql::lineage::{Copy, SourceColumn};
use crate::schema::{ColumnCopy, ColumnDef, CopyMaker, Lineage, Schema, SchemaHistory};

pub struct MaskSpreader<'a> {
    pub masks: &'a Masks,
    pub history: &'a mut SchemaHistory,
}

impl MaskSpreader<'_> {
    fn schema(&self) -> &Schema {
        self.history.schema()
    }

    /// No rule names the table, or one that it has values from.
    pub fn is_unmasked_by_rules(&self, name: &TableName) -> bool {
        !self.masks.concern(name, self.schema()) || self.is_unmasked_table(name)
    }

    /// It is a known table, and so no view, and none of its columns has a mask.
    pub fn is_unmasked_table(&self, name: &TableName) -> bool {
        self.schema().table(name).is_some() && !self.masks.touch(name, self.schema())
    }

    pub fn follow(&mut self, copy: &Copy) {
        for flow in &copy.flows {
            for source in &flow.from {
                self.inherit(&source.table, &source.column, &copy.target, &flow.to);
                if !source.is_result() && self.may_be_unseen_copy(&source.table, copy) {
                    self.inherit_by_name(&source.column, &copy.target, &flow.to);
                }
            }
        }
        for source in copy.unknown_tables.iter().filter(|source| **source != copy.target) {
            if self.masks.single_out(source, self.schema()) {
                self.inherit_from_unknown_table(source, copy);
            } else if self.may_be_unseen_copy(source, copy) {
                for column in &copy.filled {
                    self.inherit_by_name(column, &copy.target, column);
                }
            }
        }
    }

    /// The copy's target is a view that is older than the log, and `table` has got the rows. A value is taken to go to
    /// the column of its name, or to any if there is none.
    pub fn follow_through_unknown_view(&mut self, copy: &Copy, table: &TableName) {
        let definition = self.schema().table(table).cloned();
        for flow in &copy.flows {
            let columns = match &definition {
                Some(known) if known.position(&flow.to).is_none() => {
                    known.columns.iter().map(|column| &column.name).collect()
                }
                _ => vec![&flow.to],
            };
            for source in &flow.from {
                columns.iter().for_each(|column| self.inherit(&source.table, &source.column, table, column));
            }
        }
    }

    /// A row log shows neither temporary tables nor what is put in them, and a view may be older than the log.
    fn may_be_unseen_copy(&self, source: &TableName, copy: &Copy) -> bool {
        let schema = self.schema();
        let is_no_table = schema.database(&source.database).is_some_and(|database| database.has_all_tables);
        let has_lineage = schema.lineage(source).is_some() && !schema.was_renamed_away(source);
        let is_known = schema.table(source).is_some() || has_lineage || schema.is_view(source);
        !is_known && (is_no_table || copy.creates_target)
    }

    /// Gives the column `to` of the target the mask of `from` in the source, if that has one.
    pub fn inherit(&mut self, source: &TableName, from: &str, target: &TableName, to: &str) {
        let lineage = self.masks.lineage_of_copy(source, from, to, self.schema());
        if lineage.is_empty() {
            return;
        }
        let is_new = self.masks.of(target, to, self.schema()).is_none();
        if is_new {
            log::info!("{target}.{} is masked too, as it gets values of {source}.{from}", to.escape_debug());
        }
        // A mask that the column has only by another table's lineage would go when that table does.
        if is_new || !lineage.columns.is_empty() {
            self.history.add_lineage(target, lineage);
        }
    }

    /// A table that is made again under its name keeps the masks that it had by its lineage in `former`.
    pub fn remember(&mut self, name: &TableName, former: &Schema) {
        let copy_into = |column: &ColumnDef| {
            let to = SourceColumn { table: name.clone(), column: column.name.clone() };
            let from = self.masks.origin_of(name, &column.name, former).filter(|from| *from != to)?;
            Some(ColumnCopy { from, to })
        };
        let copies: Vec<_> =
            former.table(name).into_iter().flat_map(|table| &table.columns).filter_map(copy_into).collect();
        if !copies.is_empty() {
            self.history.set_standing_copies(CopyMaker::Dropped(name.clone()), copies);
        }
    }

    /// Takes `from` to be a copy of any masked column of that name.
    pub fn inherit_by_name(&mut self, from: &str, target: &TableName, to: &str) {
        let schema = self.history.schema().clone();
        let tables = schema.tables().map(|(name, _)| name.clone()).chain(self.masks.named_tables());
        for source in tables.filter(|source| schema.table(source).is_none_or(|table| table.position(from).is_some())) {
            self.inherit(&source, from, target, to);
        }
    }

    /// The source's masks hold for the target's columns of the same names. If it has none of those, any of its columns
    /// may get the values.
    fn inherit_from_unknown_table(&mut self, source: &TableName, copy: &Copy) {
        let lineage: Lineage = self.schema().lineage(source).cloned().unwrap_or_default();
        self.history.add_lineage(&copy.target, lineage.descended_from(source));
        let is_placed = copy.filled.iter().any(|column| self.masks.of(&copy.target, column, self.schema()).is_some());
        if !is_placed
            && !copy.creates_target
            && let Some(masked) = self.masks.a_named_column(source, self.history.schema())
        {
            for column in &copy.filled {
                self.inherit(source, masked, &copy.target, column);
            }
        }
    }
}
