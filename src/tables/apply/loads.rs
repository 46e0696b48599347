//! The rows of loads and repairs. A load fills a hidden table, whose rows one commit then shows.

use std::sync::Arc;

use super::applier::Applier;
use super::net_changes::TableWriter;
use super::setback::{Outcome, Setback};
use crate::base::error::Result;
use crate::base::random;
use crate::pipeline::message::Batch;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::tables::context::Restoring;
use crate::tables::feed::{RowFlags, RowMessage};
use crate::tables::ledger::{Hidden, Ledger, State};
use crate::tables::model::Shape;
use crate::tables::target::{Attempt, Failure, HIDDEN_PREFIX, Replacement};

impl Applier {
    /// Call this with nothing uncommitted. `remakes_table` gives up the columns that users have added.
    pub fn begin_load(
        &mut self,
        name: &TableName,
        mut shape: Shape,
        cascades: Vec<Cascade>,
        remakes_table: bool,
    ) -> Outcome<()> {
        self.claim(name)?;
        let cascades = self.with_folded_parents(cascades);
        self.complete(name, &mut shape, &cascades)?;
        let hidden = self.choose_hidden(name, &shape).map_err(Setback::of_load(name))?;
        self.tables.change(name, |record| {
            let shown = record.shown().filter(|_| !remakes_table).cloned();
            record.hidden = Some(Hidden { place: hidden.clone(), shown });
            (record.state, record.shape, record.cascades) = (State::PENDING, None, cascades);
        });
        // The ledger must know of the hidden table before it is there.
        if !self.target.has_transactional_ddl() {
            self.commit()?;
        }
        self.target.create(&hidden, &shape).map_err(Setback::of_load(name))?;
        self.tell_remarks(name);
        self.spellings.forget();
        let state = State::Loading { since: self.position.stamp.commits };
        self.tables.change(name, |record| (record.state, record.shape) = (state, Some(Arc::new(shape))));
        if self.follow_parents(name)? {
            self.reload(name, "it has a parent whose changes were not followed");
        }
        Ok(())
    }

    /// A new table is filled in its own schema, and so gets the rights that are the default there. The rows for an old one
    /// lie beside the ledger, out of the reach of readers whom its policies restrict.
    fn choose_hidden(&mut self, name: &TableName, shape: &Shape) -> Attempt<TableName> {
        let place = self.context.place(name);
        if self.context.is_restore() {
            return Ok(Restoring::load_of(&place));
        }
        let found = self.target.describe(&place)?;
        if self.context.config.keeps_definitions {
            self.require_fit(&place, shape)?;
        }
        if let Some(former) = self.tables.get(name).and_then(|record| record.hidden.clone()) {
            self.target.drop_table(&former.place)?;
        }
        let database = if found.is_some() { Ledger::database() } else { place.database };
        Ok(TableName::new(database, format!("{HIDDEN_PREFIX}{:08x}", random::number() as u32)))
    }

    /// Fails unless a table that the user has made can take such rows.
    pub(super) fn require_fit(&mut self, place: &TableName, shape: &Shape) -> Attempt<()> {
        let table = self.target.table_name(place);
        let lack = |what: String| {
            Err(Failure::Rejected(format!("the target {what}, and COPY_TABLES=existing leaves that to you")))
        };
        let Some(found) = self.target.describe(place)? else { return lack(format!("has no table {table}")) };
        let names: Vec<_> = shape.columns.iter().map(|column| self.target.column_name(&column.name)).collect();
        let key: Vec<_> = shape.key.iter().map(|&position| names[position].clone()).collect();
        if let Some(name) = names.iter().find(|name| found.column(name).is_none()) {
            lack(format!("has no column {name} in {table}"))
        } else if !key.is_empty() && !found.has_key(&key) {
            lack(format!("has no unique index on {} in {table}", key.join(", ")))
        } else {
            Ok(())
        }
    }

    /// Takes in what the source says of the table now, and what the target can make of its keys.
    pub(super) fn complete(&mut self, name: &TableName, shape: &mut Shape, cascades: &[Cascade]) -> Result<()> {
        let lacks_key = self.tables.get(name).is_some_and(|record| record.lacks_key)
            || shape.has_ambiguous_label() && !self.context.config.target.keeps_charsets();
        shape.complete(self.source.details(name)?, cascades, lacks_key);
        self.tables.change(name, |record| record.lacks_key = lacks_key);
        Ok(())
    }

    /// Two rows that the target would take as one are both kept, in a table with no key. Returns whether it had one.
    pub(super) fn give_up_key(&mut self, name: &TableName) -> bool {
        let has_key = self.tables.get(name).is_some_and(|record| !record.lacks_key);
        if has_key {
            self.reload_in_one_piece(
                name,
                "it has a unique text that reads as others of its charset do, so it gets no key",
            );
            self.tables.change(name, |record| record.lacks_key = true);
        }
        has_key
    }

    /// Call this with nothing uncommitted.
    pub fn end_load(&mut self, name: &TableName) -> Outcome<()> {
        let Some(table) = self.tables.followed(name).filter(|table| table.is_loading) else { return Ok(()) };
        let former = self.tables.get(name).and_then(|record| record.shown().cloned());
        self.announce_ddl(std::slice::from_ref(name))?;
        self.show(name, &table.place, &table.shape, former.as_deref()).map_err(Setback::of_load(name))?;
        self.tell_remarks(name);
        self.tables.change(name, |record| {
            (record.state, record.hidden) = (State::Complete, None);
            record.obstacle.clear();
        });
        Ok(())
    }

    fn show(&mut self, name: &TableName, hidden: &TableName, shape: &Shape, former: Option<&Shape>) -> Attempt<()> {
        let place = self.context.place(name);
        let keeps_definition = self.context.config.keeps_definitions;
        self.target.analyze(hidden)?;
        if !keeps_definition && self.target.describe(&place)?.is_none() {
            return self.target.rename(&[(hidden.clone(), place)]);
        }
        self.target.replace(&place, &Replacement { hidden, shape, former, keeps_definition })?;
        log::info!("the rows of {name} on the target are replaced by those of its load");
        self.target.analyze(&place)
    }

    /// The messages must all be loaded rows of one table.
    pub fn load_rows(&mut self, batch: &Batch) -> Outcome<()> {
        self.flush()?;
        let name = batch.table(0);
        let rows: Vec<_> = (0..batch.len()).filter_map(|index| RowMessage::read(batch.body(index))).collect();
        let (Some(table), Some(first)) = (self.tables.followed(name), rows.first()) else { return Ok(()) };
        let is_partial = first.flags.has(RowFlags::OF_PARTIAL_LOAD);
        if first.fingerprint != table.fingerprint {
            self.reload(name, "its rows have other columns or masks than the copy has");
        } else if first.flags.has(RowFlags::LACKS_GENERATED) || first.flags.has(RowFlags::LACKS_STORED) {
            self.reload(name, "the values of a column are missing, as those of a generated one can be");
        } else if is_partial && (table.shape.key.is_empty() || self.is_watched(name)?) {
            self.reload(name, "some of its rows cannot be replaced alone");
        } else if rows.iter().any(|row| row.flags.has(RowFlags::AMBIGUOUS_KEY)) && self.give_up_key(name) {
        } else if is_partial || table.is_loading {
            // Rows for a table that is no longer loading are repeats: the target committed them before a crash.
            let tuples: Vec<_> = rows.iter().filter_map(|row| row.after).collect();
            self.has_writes = true;
            self.spellings.forget();
            let mut writer = TableWriter { target: &mut *self.target, name: &table.place, shape: &table.shape };
            writer.put(&tuples).map_err(Setback::of_load(name))?;
            self.note_written(name, 0);
        }
        Ok(())
    }

    /// `condition` is in the target's SQL.
    pub fn begin_repair(&mut self, name: &TableName, condition: &str) -> Outcome<()> {
        self.flush()?;
        if self.is_watched(name)? {
            self.reload(name, "some of its rows cannot be replaced alone");
        }
        let Some(table) = self.tables.followed(name) else { return Ok(()) };
        self.has_writes = true;
        self.repairing = Some(name.clone());
        let sql = format!("DELETE FROM {} WHERE {condition}", self.target.table_name(&table.place));
        self.target.execute(sql.as_bytes()).map(drop).map_err(Setback::of_table(name))
    }

    pub fn end_repair(&mut self) {
        self.repairing = None;
    }

    /// Call this at each resume point. None lies within a repair that was not cut short.
    pub fn give_up_repair(&mut self) {
        if let Some(name) = self.repairing.take() {
            self.reload(&name, "its repair was cut short");
        }
    }
}
