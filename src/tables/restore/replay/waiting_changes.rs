//! A table's changes that are not yet written.

use crate::tables::apply::{Followed, NetChanges, TableWriter, as_dumped};
use crate::tables::model::Tuple;
use crate::tables::target::{Attempt, Target};

/// What a change costs here beside its bytes.
const ENTRY_BYTES: usize = 80;

pub enum WaitingChanges {
    Joined(NetChanges),
    /// The rows of a table with no key stay in the order in which they came. An ALTER that numbers them, or a statement
    /// with a LIMIT, goes by that.
    InOrder {
        table: Followed,
        replaces_rows: bool,
        changes: Vec<[Option<Vec<u8>>; 2]>,
    },
}

impl WaitingChanges {
    pub fn new(table: Followed, replaces_rows: bool) -> Self {
        if table.shape.key.is_empty() {
            Self::InOrder { table, replaces_rows, changes: Vec::new() }
        } else {
            Self::Joined(NetChanges::new(table).replacing_rows(replaces_rows))
        }
    }

    /// Returns about how much memory that has taken.
    #[inline]
    pub fn add(&mut self, before: Option<Tuple>, after: Option<Tuple>) -> usize {
        match self {
            Self::Joined(changes) => changes.add(before, after),
            Self::InOrder { changes, .. } => {
                changes.push([before, after].map(|row| row.map(|row| row.0.to_vec())));
                before.iter().chain(&after).map(|row| row.0.len() + ENTRY_BYTES).sum()
            }
        }
    }

    /// Returns how many rows the target had otherwise than the changes say.
    pub fn write(self, target: &mut dyn Target) -> Attempt<u64> {
        let (table, replaces_rows, changes) = match self {
            Self::Joined(changes) => return changes.write(target),
            Self::InOrder { table, replaces_rows, changes } => (table, replaces_rows, changes),
        };
        let mut writer = TableWriter { target, name: &table.place, shape: &table.shape };
        let (mut inserts, mut missing) = (Vec::new(), 0);
        for [before, after] in &changes {
            let mut after = after.as_deref().map(Tuple);
            if let Some(before) = before.as_deref().map(Tuple) {
                if after == Some(before) {
                    continue;
                }
                writer.put(&std::mem::take(&mut inserts))?;
                let update = after.take_if(|_| !replaces_rows);
                let mut is_found = change_one(&mut writer, before, update)?;
                if !is_found && let Some(dumped) = as_dumped(&table.shape, before) {
                    is_found = change_one(&mut writer, Tuple(&dumped), update)?;
                }
                missing += u64::from(!is_found);
            }
            inserts.extend(after);
        }
        Ok(missing + writer.put(&inserts)?)
    }
}

/// Updates or deletes the first row with these values, and returns whether there was one.
fn change_one(writer: &mut TableWriter, before: Tuple, after: Option<Tuple>) -> Attempt<bool> {
    let Some(after) = after else { return Ok(writer.delete_equal(before, 1)? > 0) };
    let mut sql = Vec::new();
    writer.write_update(after.cells().enumerate(), &mut sql);
    sql.extend(writer.target.equal_rows(writer.name, writer.shape, before, 1));
    Ok(writer.target.execute(&sql)? > 0)
}
