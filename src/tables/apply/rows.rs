//! The log's changes of rows.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::applier::Applier;
use super::net_changes::NetChanges;
use super::setback::{Outcome, Setback};
use crate::base::error::Result;
use crate::base::memory;
use crate::change::EXCLUDE_COLUMN;
use crate::pipeline::message::Batch;
use crate::schema::sql::TableName;
use crate::tables::feed::{RowFlags, RowMessage};
use crate::tables::generated::Generator;
use crate::tables::model::Tuple;

/// How much may wait for its statements.
const BUFFER_BYTES: u64 = 12 << 20;

impl Applier {
    /// The messages must all be rows of the log.
    pub fn apply_rows(&mut self, batch: &Batch, range: Range<usize>) -> Outcome<()> {
        let rows = || range.clone().filter_map(|index| Some((index, RowMessage::read(batch.body(index))?)));
        let filled = self.fill_generated(batch, rows().filter(|(_, row)| row.flags.has(RowFlags::LACKS_GENERATED)))?;
        for (index, mut row) in rows() {
            if let Some(tuples) = filled.get(&index) {
                row.before = row.before.and(tuples.first()).map(|tuple| Tuple(tuple));
                row.after = row.after.and(tuples.last()).map(|tuple| Tuple(tuple));
            }
            let name = batch.table(index);
            self.run_cascades_before(name, &row)?;
            self.buffer(name, &row)?;
            self.cascade(name, &row)?;
            if self.buffered_bytes as u64 > memory::share(BUFFER_BYTES) {
                self.flush()?;
            }
        }
        Ok(())
    }

    #[inline]
    fn buffer(&mut self, name: &TableName, row: &RowMessage) -> Result<()> {
        let Some(table) = self.tables.followed(name) else {
            return if self.is_copied(name) { self.claim(name) } else { Ok(()) };
        };
        if row.fingerprint != table.fingerprint {
            self.reload_in_one_piece(name, "its rows have other columns or masks than the copy has");
        } else if row.flags.has(RowFlags::LACKS_STORED) {
            self.reload_in_one_piece(
                name,
                "the log has only part of a row; binlog_row_image must be FULL in every session",
            );
        } else if table.is_loading && table.shape.key.is_empty() {
            self.reload_in_one_piece(name, "it has changed during its load, and no key tells which rows the copy has");
        } else {
            let before = row.before.filter(|_| row.flags.has(RowFlags::KEEPS_BEFORE));
            let after = row.after.filter(|_| row.flags.has(RowFlags::KEEPS_AFTER));
            let changes = match self.buffers.get_mut(name) {
                Some(changes) => changes,
                None => self.buffers.entry(name.clone()).or_insert(NetChanges::new(table)),
            };
            self.buffered_bytes += changes.add(before, after);
            self.has_writes = true;
        }
        Ok(())
    }

    /// Returns the whole tuples of each message, by its index. A table whose values cannot be had becomes pending.
    fn fill_generated<'a>(
        &mut self,
        batch: &'a Batch,
        rows: impl Iterator<Item = (usize, RowMessage<'a>)>,
    ) -> Result<HashMap<usize, Vec<Vec<u8>>>> {
        let mut by_table = BTreeMap::<&TableName, Vec<(usize, Tuple)>>::new();
        for (index, row) in rows {
            let name = batch.table(index);
            if self.tables.followed(name).is_some_and(|table| table.fingerprint == row.fingerprint) {
                by_table
                    .entry(name)
                    .or_default()
                    .extend(row.before.into_iter().chain(row.after).map(|tuple| (index, tuple)));
            }
        }
        let mut filled = HashMap::<_, Vec<_>>::new();
        for (name, images) in by_table {
            let Some(table) = self.tables.followed(name) else { continue };
            let tuples: Vec<_> = images.iter().map(|(_, tuple)| *tuple).collect();
            let whole =
                Generator::new(&table.shape).map(|generator| generator.fill(&mut *self.source, &tuples)).transpose()?;
            let Some(whole) = whole.flatten() else {
                self.reload_in_one_piece(
                    name,
                    &EXCLUDE_COLUMN.after("the log lacks a value that cannot be worked out"),
                );
                continue;
            };
            for ((index, _), tuple) in images.iter().zip(whole) {
                filled.entry(*index).or_default().push(tuple);
            }
        }
        Ok(filled)
    }

    /// It cascades to no other table.
    pub fn truncate(&mut self, name: &TableName) -> Outcome<()> {
        self.run_queued_cascades()?;
        if self.tables.followed(name).is_none() {
            return Ok(());
        }
        self.buffers.remove(name);
        self.has_writes = true;
        self.target.empty(name).map_err(Setback::of_table(name))
    }

    /// Rows were changed by a statement that was logged as text. Through a view or a function, it can be any table's.
    pub fn pass_over_statement(&mut self, name: &TableName) {
        let reached = match self.tables.get(name) {
            Some(_) => self.tables.descendants(name).into_iter().chain([name.clone()]).collect(),
            None => self.tables.names(),
        };
        for name in reached {
            self.reload_in_one_piece(&name, "a statement that was logged as text may have changed it");
        }
    }
}
