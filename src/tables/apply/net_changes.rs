//! Joins a table's changes into what they come to, so that each row is written once and many go in one statement.
//!
//! Deletes come first, then updates that leave unique values alone, then inserts. So the table never holds two rows
//! that were not in the source together, however their keys and unique values have moved.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::tables::Followed;
use crate::binlog::value::Value;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::DataType;
use crate::tables::model::{Cell, Shape, Tuple, groups, write_value};
use crate::tables::target::{Attempt, Failure, MOST_TUPLES, Target, any_of};

/// A statement's rows take about this much, unless one is larger.
const STATEMENT_BYTES: usize = 512 << 10;
/// An update leaves out a value of this size that has not changed.
const HUGE_VALUE_BYTES: usize = 8 << 20;
/// What a row costs here beside its bytes.
const ENTRY_BYTES: usize = 160;

pub struct NetChanges {
    table: Followed,
    /// By key, or by all values if the table has no key.
    indexes: HashMap<Vec<u8>, usize>,
    /// In the order of their first changes, which is often that of the table.
    rows: Vec<NetRow>,
    /// An update is written as a delete and an insert.
    replaces_rows: bool,
}

#[derive(Default)]
struct NetRow {
    /// As the target has it.
    before: Option<Vec<u8>>,
    after: Option<Vec<u8>>,
    /// Without a key: how many such rows there are more than before.
    surplus: i64,
}

impl NetChanges {
    pub fn new(table: Followed) -> Self {
        // During a load the row may be missing, and the load may count on the stream to bring it.
        Self { replaces_rows: table.is_loading, table, indexes: HashMap::new(), rows: Vec::new() }
    }

    /// For a table that has unique values which its shape does not show, or that keeps what an update overwrites.
    pub fn replacing_rows(self, replaces_rows: bool) -> Self {
        Self { replaces_rows, ..self }
    }

    /// Returns about how much memory that has taken.
    #[inline]
    pub fn add(&mut self, before: Option<Tuple>, after: Option<Tuple>) -> usize {
        let has_key = !self.table.shape.key.is_empty();
        if let Some(row) = before {
            let (net, is_first) = self.entry(row);
            if is_first && has_key {
                net.before = Some(row.0.to_vec());
            }
            net.after = None;
            net.surplus -= 1;
        }
        if let Some(row) = after {
            let (net, _) = self.entry(row);
            net.after = has_key.then(|| row.0.to_vec());
            net.surplus += 1;
        }
        before.iter().chain(&after).map(|row| row.0.len() + ENTRY_BYTES).sum()
    }

    #[inline]
    fn entry(&mut self, row: Tuple) -> (&mut NetRow, bool) {
        let key = &self.table.shape.key;
        match self.indexes.entry(if key.is_empty() { row.0.to_vec() } else { row.project(key) }) {
            Entry::Occupied(known) => (&mut self.rows[*known.get()], false),
            Entry::Vacant(place) => {
                let index = *place.insert(self.rows.len());
                self.rows.push(NetRow::default());
                (&mut self.rows[index], true)
            }
        }
    }

    /// Returns how many rows the target had otherwise than the changes say.
    pub fn write(self, target: &mut dyn Target) -> Attempt<u64> {
        let mut writer = TableWriter { target, name: &self.table.place, shape: &self.table.shape };
        let drifted = if self.table.shape.key.is_empty() {
            self.write_by_values(&mut writer)?
        } else {
            self.write_by_key(&mut writer)?
        };
        // Rows that are yet to be loaded are missing with good reason.
        Ok(if self.table.is_loading { 0 } else { drifted })
    }

    fn write_by_key(&self, writer: &mut TableWriter) -> Attempt<u64> {
        let unique = self.table.shape.unique_positions();
        let mut deletes = Vec::new();
        let mut updates = Vec::new();
        let mut inserts = Vec::new();
        for net in &self.rows {
            match (net.before.as_deref().map(Tuple), net.after.as_deref().map(Tuple)) {
                (Some(before), Some(after)) if !self.replaces_rows && !before.differs_in(after, &unique) => {
                    if before != after && !writer.update_around_huge_values(before, after)? {
                        updates.push(after);
                    }
                }
                (before, after) => {
                    deletes.extend(before);
                    inserts.extend(after);
                }
            }
        }
        let mut drifted = (deletes.len() as u64).saturating_sub(writer.delete(&deletes)?);
        for rows in groups(&updates, STATEMENT_BYTES) {
            drifted += writer.target.update(writer.name, writer.shape, rows)?;
        }
        Ok(drifted + writer.put(&inserts)?)
    }

    fn write_by_values(&self, writer: &mut TableWriter) -> Attempt<u64> {
        let mut in_order: Vec<_> = self.indexes.iter().collect();
        in_order.sort_unstable_by_key(|(_, index)| **index);
        let mut drifted = 0;
        let mut inserts = Vec::new();
        for (row, &index) in in_order {
            let surplus = self.rows[index].surplus;
            let count = surplus.unsigned_abs();
            if surplus < 0 {
                let mut missing = count - writer.delete_equal(Tuple(row), count)?;
                if missing > 0
                    && let Some(dumped) = as_dumped(writer.shape, Tuple(row))
                {
                    missing -= writer.delete_equal(Tuple(&dumped), missing)?;
                }
                drifted += missing;
            } else {
                inserts.extend(std::iter::repeat_n(Tuple(row), count as usize));
            }
        }
        Ok(drifted + writer.put(&inserts)?)
    }
}

/// The row with six digits in each FLOAT, as a dump gives it. `None` if that is the same.
pub fn as_dumped(shape: &Shape, row: Tuple) -> Option<Vec<u8>> {
    let mut dumped = Vec::new();
    for (column, cell) in shape.columns.iter().zip(row.cells()) {
        match cell {
            Cell::Number(digits) if column.data_type == DataType::Float && column.precision == 0 => {
                let number: f64 = str::from_utf8(digits).ok()?.parse().ok()?;
                write_value(Value::Float(format!("{number:.5e}").parse().ok()?), &mut dumped);
            }
            _ => cell.write(&mut dumped),
        }
    }
    Some(dumped).filter(|dumped| dumped != row.0)
}

pub struct TableWriter<'a> {
    pub target: &'a mut dyn Target,
    pub name: &'a TableName,
    pub shape: &'a Shape,
}

impl TableWriter<'_> {
    /// Inserts the rows, in the place of any that have their keys. Returns how many did.
    pub fn put(&mut self, rows: &[Tuple]) -> Attempt<u64> {
        let mut replaced = 0;
        for rows in groups(rows, STATEMENT_BYTES) {
            match self.target.insert(self.name, self.shape, rows) {
                Err(Failure::Duplicate) if !self.shape.key.is_empty() => {
                    replaced += self.delete(rows)?;
                    self.target.insert(self.name, self.shape, rows)?;
                }
                inserted => inserted?,
            }
        }
        Ok(replaced)
    }

    /// Deletes at most `count` rows that have exactly these values, and returns how many.
    pub fn delete_equal(&mut self, row: Tuple, count: u64) -> Attempt<u64> {
        let head = format!("DELETE FROM {} ", self.target.table_name(self.name));
        let sql = [head.into_bytes(), self.target.equal_rows(self.name, self.shape, row, count)].concat();
        self.target.execute(&sql)
    }

    /// Appends `UPDATE table SET a = 1, b = 2 `.
    pub fn write_update<'c>(&self, cells: impl Iterator<Item = (usize, Cell<'c>)>, sql: &mut Vec<u8>) {
        sql.extend_from_slice(format!("UPDATE {} SET", self.target.table_name(self.name)).as_bytes());
        for (index, (position, cell)) in cells.enumerate() {
            let column = &self.shape.columns[position];
            let separator = if index == 0 { " " } else { ", " };
            sql.extend_from_slice(format!("{separator}{} = ", self.target.column_name(&column.name)).as_bytes());
            self.target.write_literal(column, cell, sql);
        }
        sql.push(b' ');
    }

    /// Returns whether it has written the row. It does if that spares a huge value, and the row is there.
    fn update_around_huge_values(&mut self, before: Tuple, after: Tuple) -> Attempt<bool> {
        let is_spared =
            |(new, old): &(Cell, Cell)| new.content().is_some_and(|bytes| bytes.len() > HUGE_VALUE_BYTES) && new == old;
        let cells = || after.cells().zip(before.cells());
        if after.0.len() <= HUGE_VALUE_BYTES || !cells().any(|pair| is_spared(&pair)) {
            return Ok(false);
        }
        self.target.admit(self.shape, after)?;
        let written =
            cells().enumerate().filter(|(position, pair)| !is_spared(pair) && !self.shape.key.contains(position));
        let mut sql = Vec::new();
        self.write_update(written.map(|(position, (new, _))| (position, new)), &mut sql);
        sql.extend_from_slice(b"WHERE ");
        any_of(self.target, &self.shape.columns_at(&self.shape.key), &[after.project(&self.shape.key)], &mut sql);
        Ok(self.target.execute(&sql)? > 0)
    }

    /// Deletes the rows that have the keys of these, and returns how many there were.
    pub fn delete(&mut self, rows: &[Tuple]) -> Attempt<u64> {
        let keys: Vec<_> = rows.iter().map(|row| row.project(&self.shape.key)).collect();
        self.delete_keys(&keys)
    }

    pub fn delete_keys(&mut self, keys: &[Vec<u8>]) -> Attempt<u64> {
        let mut deleted = 0;
        for keys in keys.chunks(MOST_TUPLES) {
            let mut sql = format!("DELETE FROM {} WHERE ", self.target.table_name(self.name)).into_bytes();
            any_of(self.target, &self.shape.columns_at(&self.shape.key), keys, &mut sql);
            deleted += self.target.execute(&sql)?;
        }
        Ok(deleted)
    }
}
