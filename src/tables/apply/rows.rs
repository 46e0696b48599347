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

/// A restore has no ranges in memory, and nobody waits for its commits.
pub const RESTORE_BUFFER_BYTES: u64 = 40 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Side {
    Before,
    After,
}

impl Applier {
    /// The messages must all be rows of the log.
    pub fn apply_rows(&mut self, batch: &Batch, range: Range<usize>) -> Outcome<()> {
        let rows = || range.clone().filter_map(|index| Some((index, RowMessage::read(batch.body(index))?)));
        let filled = self.fill_generated(batch, rows().filter(|(_, row)| row.flags.has(RowFlags::LACKS_GENERATED)))?;
        let most_bytes = memory::share(if self.context.is_restore() { RESTORE_BUFFER_BYTES } else { BUFFER_BYTES });
        for (index, mut row) in rows() {
            self.place.note(batch.transaction(index));
            if row.flags.has(RowFlags::LACKS_GENERATED) {
                let whole = |side| filled.get(&(index, side)).map(|tuple| Tuple(tuple));
                (row.before, row.after) = (whole(Side::Before).or(row.before), whole(Side::After).or(row.after));
            }
            let name = batch.table(index);
            self.run_cascades_before(name, &row)?;
            let is_watched = !self.buffers.contains_key(name) && self.is_watched(name)?;
            // The user's foreign key may want the children gone before their parent.
            let cascades_first = is_watched && row.after.is_none();
            if cascades_first {
                self.cascade(name, &row)?;
            }
            if is_watched {
                self.flush()?;
            }
            self.take_row(name, &row, is_watched)?;
            if !cascades_first {
                self.cascade(name, &row)?;
            }
            if self.buffered_bytes as u64 > most_bytes {
                self.flush()?;
            }
        }
        Ok(())
    }

    #[inline]
    fn take_row(&mut self, name: &TableName, row: &RowMessage, is_watched: bool) -> Outcome<()> {
        let Some(table) = self.tables.followed(name) else {
            return if self.is_copied(name) { Ok(self.claim(name)?) } else { Ok(()) };
        };
        if row.fingerprint != table.fingerprint {
            self.reload_in_one_piece(name, "its rows have other columns or masks than the copy has");
        } else if row.flags.has(RowFlags::LACKS_STORED) {
            self.reload_in_one_piece(
                name,
                "the log has only part of a row; binlog_row_image must be FULL in every session",
            );
        } else if row.flags.has(RowFlags::AMBIGUOUS_KEY) && self.give_up_key(name) {
        } else if table.is_loading && table.shape.key.is_empty() {
            self.reload_in_one_piece(name, "it has changed during its load, and no key tells which rows the copy has");
        } else {
            let before = row.before.filter(|_| row.flags.has(RowFlags::KEEPS_BEFORE));
            let after = row.after.filter(|_| row.flags.has(RowFlags::KEEPS_AFTER));
            self.has_writes = true;
            self.spellings.note(name, row);
            if is_watched {
                return self.write_at_once(name, &table, before, after);
            }
            let changes = match self.buffers.get_mut(name) {
                Some(changes) => changes,
                None => self.buffers.entry(name.clone()).or_insert(NetChanges::new(table)),
            };
            self.buffered_bytes += changes.add(before, after);
        }
        Ok(())
    }

    /// Returns the whole tuples of each message, by its index and side. A table whose values cannot be had becomes pending.
    fn fill_generated<'a>(
        &mut self,
        batch: &'a Batch,
        rows: impl Iterator<Item = (usize, RowMessage<'a>)>,
    ) -> Result<HashMap<(usize, Side), Vec<u8>>> {
        let mut by_table = BTreeMap::<&TableName, Vec<((usize, Side), Tuple)>>::new();
        for (index, row) in rows {
            let name = batch.table(index);
            if self.tables.followed(name).is_some_and(|table| table.fingerprint == row.fingerprint) {
                let sides = [(Side::Before, row.before), (Side::After, row.after)];
                by_table
                    .entry(name)
                    .or_default()
                    .extend(sides.into_iter().filter_map(|(side, tuple)| Some(((index, side), tuple?))));
            }
        }
        let mut filled = HashMap::new();
        for (name, mut images) in by_table {
            let Some(table) = self.tables.followed(name) else { continue };
            let generator = Generator::new(&table.shape).filter(|_| !self.context.is_restore());
            if generator.as_ref().is_some_and(|generator| !generator.knows_former_values()) {
                images.retain(|((_, side), _)| *side == Side::After);
            }
            let tuples: Vec<_> = images.iter().map(|(_, tuple)| *tuple).collect();
            let whole = generator.map(|generator| generator.fill(&mut *self.source, name, &tuples)).transpose()?;
            let Some(whole) = whole.flatten() else {
                self.reload_in_one_piece(
                    name,
                    &EXCLUDE_COLUMN.after("the log lacks a value that cannot be worked out"),
                );
                continue;
            };
            filled.extend(images.iter().map(|(image, _)| *image).zip(whole));
        }
        Ok(filled)
    }

    /// It cascades to no other table.
    pub fn truncate(&mut self, name: &TableName) -> Outcome<()> {
        self.run_queued_cascades()?;
        let Some(table) = self.tables.followed(name) else { return Ok(()) };
        if !self.context.is_restore() {
            log::info!("{name} is emptied on the target, as the source has truncated it");
        }
        self.buffers.remove(name);
        self.spellings.forget();
        self.has_writes = true;
        self.target.empty(&table.place).map_err(Setback::of_table(name))
    }

    /// Rows were changed by a statement that was logged as text. Through a view or a function, it can be any table's.
    pub fn pass_over_statement(&mut self, name: &TableName) {
        let reached = match self.tables.get(name).is_some() || self.tables.outside_keys(name).is_some() {
            true => self.tables.descendants(name).into_iter().chain([name.clone()]).collect(),
            false => self.tables.names(),
        };
        for name in reached {
            self.reload_in_one_piece(&name, "a statement that was logged as text may have changed it");
        }
    }
}
