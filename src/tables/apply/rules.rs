//! Rows that were written under other filters or masks must not stay.

use super::applier::Applier;
use crate::schema::sql::TableName;
use crate::tables::ledger::State;
use crate::tables::model::MaskKind;

impl Applier {
    /// Call this before any change of the table is passed over under the present filters.
    pub(super) fn check_filters(&mut self, name: &TableName) {
        let Some(table) = self.tables.followed(name) else { return };
        match self.context.options.policy.filter.by_settings(name, self.schema.folds_case()) {
            Some(filter) if filter.describe() == table.shape.row_filter => {}
            Some(_) => self.reload(name, "its filters have changed"),
            None => {
                log::warn!(
                    "{name} is no longer followed, as the filters leave it out; the target keeps its rows as they are now"
                );
                self.tables.set_state(name, State::PENDING);
            }
        }
    }

    /// Masks follow the schema's history, so call this when the stream has caught up. Until then, a row with other
    /// masks does not fit its table.
    pub(super) fn check_masks(&mut self, name: &TableName) {
        let Some(table) = self.tables.followed(name) else { return };
        let masks = &self.context.options.policy.masks;
        let mask_of = |column: &str| masks.of(name, column, &self.schema).as_ref().map(MaskKind::of);
        let keeps_masks = table.shape.hidden.iter().all(|column| mask_of(column) == Some(MaskKind::Drop))
            && table.shape.columns.iter().all(|column| mask_of(&column.name) == column.mask);
        if !keeps_masks {
            self.reload(name, "its masks have changed");
        }
    }
}
