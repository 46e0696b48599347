//! A table with a user's trigger or foreign key gets each change as it was made, in the log's order.

use super::applier::Applier;
use super::net_changes::TableWriter;
use super::setback::{Outcome, Setback};
use super::tables::Followed;
use crate::schema::sql::TableName;
use crate::tables::model::Tuple;
use crate::tables::target::{Attempt, Failure, any_of};

impl Applier {
    #[inline]
    pub(super) fn is_watched(&mut self, name: &TableName) -> Outcome<bool> {
        if let Some(&is_watched) = self.watched.get(name) {
            return Ok(is_watched);
        }
        let Some(table) = self.tables.followed(name).filter(|table| !table.is_loading) else { return Ok(false) };
        let is_watched = match &self.context.config.restoring {
            Some(restoring) => restoring.diverged.contains(name),
            None => self.target.is_watched(&table.place).map_err(Setback::of_table(name))?,
        };
        self.watched.insert(name.clone(), is_watched);
        Ok(is_watched)
    }

    pub(super) fn write_at_once(
        &mut self,
        name: &TableName,
        table: &Followed,
        before: Option<Tuple>,
        after: Option<Tuple>,
    ) -> Outcome<()> {
        let mut writer = TableWriter { target: &mut *self.target, name: &table.place, shape: &table.shape };
        let is_restore = self.context.is_restore();
        let outcome = match (before, after) {
            (None, None) => Ok(1),
            (None, Some(after)) if is_restore => writer.put(&[after]).map(|replaced| u64::from(replaced == 0)),
            (None, Some(after)) => writer.target.insert(writer.name, writer.shape, &[after]).map(|()| 1),
            (Some(before), None) if table.shape.key.is_empty() => writer.delete_equal(before, 1),
            // The user's own foreign key may have deleted it.
            (Some(before), None) => writer.delete(&[before]).map(|_| 1),
            (Some(before), Some(after)) => update(&mut writer, before, after),
        };
        let missing = || Failure::Rejected("it lacks a row that the log changes".into());
        let count = outcome.and_then(|count| if count == 0 && !is_restore { Err(missing()) } else { Ok(count) });
        self.note_written(name, u64::from(count.map_err(Setback::of_table(name))? == 0));
        Ok(())
    }
}

fn update(writer: &mut TableWriter, before: Tuple, after: Tuple) -> Attempt<u64> {
    let shape = writer.shape;
    if before == after {
        return Ok(1);
    }
    writer.target.admit(shape, after)?;
    let changed = after.cells().zip(before.cells()).enumerate().filter(|(_, (new, old))| new != old);
    let mut sql = Vec::new();
    writer.write_update(changed.map(|(position, (new, _))| (position, new)), &mut sql);
    if shape.key.is_empty() {
        sql.extend(writer.target.equal_rows(writer.name, shape, before, 1));
    } else {
        sql.extend_from_slice(b"WHERE ");
        any_of(writer.target, &shape.columns_at(&shape.key), &[before.project(&shape.key)], &mut sql);
    }
    writer.target.execute(&sql)
}
