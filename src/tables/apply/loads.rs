//! The rows of loads and repairs.

use std::sync::Arc;

use super::applier::Applier;
use super::net_changes::TableWriter;
use super::setback::{Outcome, Setback};
use crate::pipeline::message::Batch;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::tables::feed::{RowFlags, RowMessage};
use crate::tables::ledger::{State, TableRecord};
use crate::tables::model::Shape;

impl Applier {
    /// Call this with nothing uncommitted. A table that stays as it is keeps what users have built on it.
    pub fn begin_load(
        &mut self,
        name: &TableName,
        mut shape: Shape,
        cascades: Vec<Cascade>,
        remakes_table: bool,
    ) -> Outcome<()> {
        self.claim(name)?;
        let cascades = self.with_folded_parents(cascades);
        shape.complete(self.source.details(name)?, &cascades);
        let present = self
            .tables
            .get(name)
            .and_then(|record| record.shape.clone())
            .filter(|present| !remakes_table && present.is_same_as(&shape));
        self.announce_ddl(std::slice::from_ref(name))?;
        if let Some(present) = present {
            shape.indexes.clone_from(&present.indexes);
            let truncate = format!("TRUNCATE {}", self.target.table_name(name));
            self.target.execute(truncate.as_bytes()).map_err(Setback::of_load(name))?;
        } else {
            self.drop_table(name)?;
            self.target.create(name, &shape).map_err(Setback::of_load(name))?;
        }
        let state = State::Loading { since: self.position.stamp.commits };
        self.tables.insert(TableRecord { name: name.clone(), state, shape: Some(Arc::new(shape)), cascades });
        Ok(self.warn_of_cascades(name)?)
    }

    pub fn end_load(&mut self, name: &TableName) -> Outcome<()> {
        self.flush()?;
        if self.tables.followed(name).is_some_and(|table| table.is_loading) {
            self.target.analyze(name).map_err(Setback::of_load(name))?;
            self.tables.set_state(name, State::Complete);
        }
        Ok(())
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
        } else if is_partial && table.shape.key.is_empty() {
            self.reload(name, "it has no key by which some of its rows could be replaced");
        } else if is_partial || table.is_loading {
            // Rows for a table that is no longer loading are repeats: the target committed them before a crash.
            let tuples: Vec<_> = rows.iter().filter_map(|row| row.after).collect();
            self.has_writes = true;
            TableWriter { target: &mut *self.target, name, shape: &table.shape }
                .put(&tuples)
                .map_err(Setback::of_load(name))?;
            self.note_progress();
        }
        Ok(())
    }

    /// `condition` is in the target's SQL.
    pub fn begin_repair(&mut self, name: &TableName, condition: &str) -> Outcome<()> {
        self.flush()?;
        if self.tables.followed(name).is_none() {
            return Ok(());
        }
        self.has_writes = true;
        self.repairing = Some(name.clone());
        let sql = format!("DELETE FROM {} WHERE {condition}", self.target.table_name(name));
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
