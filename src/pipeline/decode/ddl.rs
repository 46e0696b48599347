//! DDL: what is published of it, and whether its text may be.

use super::decoder::Decoder;
use super::logged::Logged;
use crate::change::{DdlChange, EmitResult, Emitter, Operation, Origin, TablePlan};
use crate::pipeline::scan::chunk::AppliedDdl;
use crate::schema::layout::RowLayout;
use crate::schema::sql::ddl::{DdlKind, DdlObject, DdlVerb};
use crate::schema::sql::dml::Detail;
use crate::schema::sql::{TableName, disclosure, redact};
use crate::schema::{Effect, Printer, Removal, TableChange};

impl<E: Emitter> Decoder<E> {
    pub(super) fn ddl(&self, ddl: &AppliedDdl, logged: &Logged, emitter: &mut E) -> EmitResult {
        let AppliedDdl { kind, effects } = ddl;
        let tells_removal = |effect: &Effect| self.policy.publishes_removals && effect.removal.is_some();
        if !self.policy.publishes_ddl && !effects.iter().any(|effect| effect.fills || tells_removal(effect)) {
            return Ok(());
        }
        let text = redact::without_credentials(logged.query.sql, logged.dialect);
        let mut origin = logged.origin;
        origin.sql.bytes = if self.may_show_hidden_value(ddl, logged) { &[] } else { &text };
        for (index, effect) in effects.iter().enumerate() {
            origin.row = 2 * index as u32;
            if effect.removal == Some(Removal::Replaced) {
                // It is the only effect of its statement, so the numbers after it are free.
                if tells_removal(effect) {
                    let object = if effect.name.table.is_empty() { DdlObject::Database } else { DdlObject::Table };
                    self.emit_effect(DdlKind(DdlVerb::Drop, object), effect, &origin, emitter)?;
                }
                origin.row += 1;
            }
            if self.policy.publishes_ddl || tells_removal(effect) && effect.removal != Some(Removal::Replaced) {
                self.emit_effect(*kind, effect, &origin, emitter)?;
            }
            let next = Origin { row: origin.row + 1, ..origin };
            if let TableChange::Unknown { exchanged: Some(other) } = &effect.change
                && tells_removal(effect)
            {
                let swapped = Effect { name: other.clone(), removal: Some(Removal::Partial), ..Effect::default() };
                self.emit_effect(*kind, &swapped, &next, emitter)?;
            }
            if effect.fills {
                let plan = self.statement_plan(&effect.name);
                self.change(&plan, Operation::Insert, Detail::Opaque, next, logged, emitter)?;
            }
        }
        Ok(())
    }

    fn emit_effect(&self, kind: DdlKind, effect: &Effect, origin: &Origin, emitter: &mut E) -> EmitResult {
        let passes = |name: &TableName| self.policy.filter.for_table(name, self.schema.folds_case()).is_some();
        if !self.policy.feeds_copy && !effect.tables().any(passes) {
            return Ok(());
        }
        let may_be_copy = self.may_copy_masked_definition(origin);
        let is_masked = |column: &str| {
            may_be_copy || effect.tables().any(|name| self.policy.masks.of(name, column, &self.schema).is_some())
        };
        let table_plan = || {
            let name = self.schema.key(effect.renamed_to.as_ref().unwrap_or(&effect.name)).into_owned();
            let layout = RowLayout::of_printed(effect.after.as_ref()?, Printer::Select);
            Some(TablePlan::new(name, layout, &self.policy, &self.schema))
        };
        emitter.ddl(origin, &DdlChange { kind, effect, is_masked: &is_masked, table_plan: &table_plan })
    }

    /// CREATE … SELECT takes defaults and labels along, under any name, and its query is not logged if it finds no row.
    fn may_copy_masked_definition(&self, origin: &Origin) -> bool {
        origin.transaction.creates_from_query && !self.policy.masks.is_empty()
    }

    fn may_show_hidden_value(&self, AppliedDdl { kind, effects }: &AppliedDdl, logged: &Logged) -> bool {
        let Logged { query, cursor: statement, .. } = logged;
        let screen = self.text_screen();
        if effects.iter().any(|effect| effect.fills) {
            return screen.is_needed() && !screen.passes_statement(query.sql, query.database, *statement);
        }
        let masks = &self.policy.masks;
        if masks.is_empty() || kind.1 == DdlObject::Database {
            return false;
        }
        // A body can reach a masked column by any way, as through a view or another routine.
        let has_body = !matches!(kind.1, DdlObject::Table | DdlObject::Index | DdlObject::Sequence);
        if has_body {
            return disclosure::has_literal(*statement) || masks.are_named_in(*statement, &self.schema);
        }
        disclosure::defines_values(*statement)
            && (self.may_copy_masked_definition(&logged.origin)
                || masks.are_named_in(*statement, &self.schema)
                || effects.iter().flat_map(Effect::tables).any(|name| masks.touch(name, &self.schema)))
    }
}
