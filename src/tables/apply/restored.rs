//! The end of a restore, when its tables get their indexes and their names.

use super::applier::Applier;
use crate::base::error::{Error, Result};
use crate::schema::sql::TableName;
use crate::tables::ledger::State;
use crate::tables::model::Migration;
use crate::tables::remedy::USE_OWN_KIND;

impl Applier {
    /// Call this with nothing uncommitted. Each pair is a table and its place. Returns how many rows each has.
    pub fn show_restored(&mut self, tables: &[(TableName, TableName)]) -> Result<Vec<u64>> {
        for (name, _) in tables {
            let obstacle = match self.tables.get(name) {
                Some(record) if record.state == State::Complete => continue,
                Some(record) if !record.obstacle.is_empty() => record.obstacle.clone(),
                _ => USE_OWN_KIND.after("the log does not tell which columns and rows it is made with"),
            };
            return Err(Error::lasting(format!("{name} cannot be restored: {obstacle}")));
        }
        let rows = tables.iter().map(|(name, _)| self.complete_restored(name)).collect::<Result<_>>()?;
        self.target
            .rename(&Vec::from_iter(tables.iter().map(|(name, place)| (self.context.place(name), place.clone()))))?;
        self.target.commit()?;
        Ok(rows)
    }

    fn complete_restored(&mut self, name: &TableName) -> Result<u64> {
        let Some(table) = self.tables.followed(name) else { return Ok(0) };
        let mut migration = Migration::identity(&table.shape);
        self.schema.table(name).into_iter().for_each(|definition| migration.new.add_plain_indexes(definition));
        self.target.alter(&table.place, &migration)?;
        self.tell_remarks(name);
        let rows = self.target.count(&table.place)?;
        self.target.commit()?;
        Ok(rows)
    }
}
