//! Loads and repairs: which table is next, and their rows.

use std::sync::Arc;

use super::net_changes::TableWriter;
use super::session::Session;
use super::setback::{Outcome, Setback};
use crate::copy::feed::{RowFlags, RowMessage};
use crate::copy::ledger::{State, TableRecord};
use crate::copy::model::{MaskKind, Shape};
use crate::error::{Error, Result};
use crate::message::Batch;
use crate::sql::TableName;
use crate::sql::ddl::Cascade;
use crate::state::loads::{Request, RequestId};

impl Session {
    /// Call this when the stream has caught up, with nothing uncommitted, and commit afterwards.
    pub fn next_load(&mut self) -> Result<Option<Request>> {
        if !self.is_surveyed {
            self.survey()?;
        }
        for name in std::mem::take(&mut self.unchecked) {
            self.check_rules(&name);
            self.warn_of_cascades(&name)?;
        }
        loop {
            let is_due = |record: &&TableRecord| record.state != State::Complete && self.is_copied(&record.name);
            let due: Vec<_> = self.tables.records().filter(is_due).collect();
            self.context.metrics.lock().waiting_loads = due.len().saturating_sub(1);
            // A cascade through a table that is not loaded yet would have its children loaded again.
            let waits_for_parent = |record: &TableRecord| {
                record.cascades.iter().any(|cascade| {
                    cascade.parent != record.name
                        && self.tables.get(&cascade.parent).is_some_and(|parent| is_due(&parent))
                })
            };
            let Some(record) = due.into_iter().min_by_key(|record| (waits_for_parent(record), &record.name)) else {
                return Ok(None);
            };
            let name = record.name.clone();
            let in_one_piece = matches!(record.state, State::Pending { in_one_piece: true, .. });
            if self.source.may_have_table(&name)? {
                return Ok(Some(Request { in_one_piece, ..Request::new(RequestId::Initial, name) }));
            }
            // If it was only renamed, the log will bring its new name, and that gets a load.
            self.announce_ddl(std::slice::from_ref(&name))?;
            self.remove(&name).map_err(Error::from)?;
        }
    }

    /// Rows that were written under other masks or filters must not stay.
    fn check_rules(&mut self, name: &TableName) {
        let Some(table) = self.tables.followed(name) else { return };
        let policy = &self.context.options.policy;
        let Some(filter) = policy.filter.for_table(name, self.schema.folds_case()) else {
            log::warn!(
                "{name} is no longer followed, as the filters leave it out; the target keeps its rows as they are now"
            );
            return self.tables.set_state(name, State::PENDING);
        };
        let mask_of = |column: &str| policy.masks.of(name, column, &self.schema).as_ref().map(MaskKind::of);
        let keeps_masks = table.shape.hidden.iter().all(|column| mask_of(column) == Some(MaskKind::Drop))
            && table.shape.columns.iter().all(|column| mask_of(&column.name) == column.mask);
        if !keeps_masks || filter.describe() != table.shape.row_filter {
            self.reload(name, "its masks or filters have changed");
        }
    }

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
            self.target.execute_slowly(truncate.as_bytes()).map_err(Setback::of_load(name))?;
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
        // Otherwise the target has the end of this load, and the checkpoint had not.
        } else if is_partial || table.is_loading {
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
        self.target.execute_slowly(sql.as_bytes()).map(drop).map_err(Setback::of_table(name))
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
