//! Table maps and rows events.

use std::sync::Arc;

use super::context::{EventContext, OpenStatement};
use super::decoder::{Decoder, make_room};
use super::plan::{Plan, PlanCore, REFRESH_DEFINITION};
use super::row_reader::RowReader;
use super::tables::{MappedTable, Tables};
use crate::base::error::{Cause, Error, Remedy};
use crate::binlog::event::Event;
use crate::binlog::format::Flavour;
use crate::binlog::rows::{Rows, RowsKind};
use crate::binlog::table_map::TableMap;
use crate::binlog::{Decoded, Malformed, bit, table_map};
use crate::change::cascade::{Link, each_cascade};
use crate::change::{EXCLUDE_COLUMN, EmitError, EmitResult, Emitter, SqlText, TablePlan};
use crate::schema::layout::RowLayout;
use crate::schema::sql::TableName;
use crate::schema::sql::reach::{plain_spelling, split_at_table};

const LOG_FULL_ROWS: Remedy = Remedy::new(
    "Set binlog_row_image=FULL on the server. To get past the rows that are logged, choose another OUTPUT_FORMAT, \
     or exclude the table and load it afterwards",
);

impl<E: Emitter> Decoder<E> {
    #[inline]
    pub(super) fn map_table(&mut self, event: &Event, flavour: Flavour, emitter: &E) -> Decoded<()> {
        let (id, description) = table_map::split_id(event.body)?;
        let plan = match self.tables.find(description) {
            Some(known) if self.tables.plans[known].checked_under == self.schema_number => known,
            known => self.renew_plan(known, description, flavour, emitter)?,
        };
        self.tables.mapped.push(MappedTable { id, plan });
        Ok(())
    }

    /// For a table map that is new, or that was last seen under another schema.
    #[cold]
    fn renew_plan(
        &mut self,
        known: Option<usize>,
        description: &[u8],
        flavour: Flavour,
        emitter: &E,
    ) -> Decoded<usize> {
        let index = match known {
            Some(index) if self.tables.plans[index].revalidate(flavour, &self.policy, &self.schema) => index,
            _ => self.tables.insert(self.plan(description, flavour, emitter)?, &self.schema),
        };
        let plan = &mut self.tables.plans[index];
        plan.links = Link::all_from(&plan.core.table, &self.policy, &self.schema, &|child| emitter.prepare(child));
        plan.open_spelling.get_mut().clear();
        plan.checked_under = self.schema_number;
        Ok(index)
    }

    fn plan(&self, description: &[u8], flavour: Flavour, emitter: &E) -> Decoded<Plan<E::Prepared>> {
        let shares = self.tables.is_crowded();
        if shares && let Some(core) = self.shared_plans.find(description) {
            let mut plan = Plan::new(core, true, &self.policy, &self.schema);
            if plan.revalidate(flavour, &self.policy, &self.schema) {
                return Ok(plan);
            }
        }
        let map = TableMap::parse(description, flavour)?;
        let name = TableName::new(&map.database, &map.table);
        let definition = self.schema.table(&name).cloned();
        let layout = RowLayout::new(&map, definition.as_ref(), self.policy.assumed_charset, flavour);
        let table = Arc::new(TablePlan::new(name, layout, &self.policy, &self.schema));
        let prepared = Arc::new(emitter.prepare(&table));
        let is_shared = shares && definition.is_some();
        let core = PlanCore { description: description.into(), flavour, definition, table, prepared };
        let plan = Plan::new(core, is_shared, &self.policy, &self.schema);
        self.shared_plans.offer(&plan, &self.schema);
        Ok(plan)
    }

    #[inline]
    pub(super) fn rows(
        &mut self,
        event: &Event,
        context: &EventContext,
        statement: &mut OpenStatement,
        emitter: &mut E,
    ) -> EmitResult {
        let rows = Rows::parse(event)?;
        if !rows.is_marker() && !context.is_undone() {
            let found = self.tables.mapped.iter().rev().find(|table| table.id == rows.table_id);
            let index = found.ok_or(Malformed::new("a rows event has no table map"))?.plan;
            if self.tables.plans[index].core.table.is_published() {
                let plan = &mut self.tables.plans[index];
                plan.admit(&self.policy, &self.schema, &self.warnings)?;
                if self.policy.requires_whole_rows {
                    require_whole_images(&plan.core.table, &rows, context)?;
                }
                if !E::REPLAYS {
                    plan.note_absent_columns(&rows, &self.policy, &self.warnings);
                }
                make_room(emitter, rows.images_len() + statement.unsent_text_bytes())?;
                self.screen_text(statement);
                self.emit_rows(index, &rows, event, context, statement, emitter).map_err(|error| match error {
                    EmitError::Damaged(Malformed::UnknownLabel) => {
                        stale_definition(&self.tables.plans[index].core.table.name, context)
                    }
                    other => other,
                })?;
            } else if !self.tables.plans[index].links.is_empty() && rows.kind != RowsKind::Write {
                make_room(emitter, rows.images_len())?;
                self.screen_text(statement);
                self.emit_rows(index, &rows, event, context, statement, emitter)?;
            } else if !self.tables.plans[index].core.table.layout.sequence {
                emitter.left_out(&self.tables.plans[index].core.table.name);
            } else if E::REPLAYS {
                self.emit_rows(index, &rows, event, context, statement, emitter)?;
            }
        }
        // The text stays: a statement that draws on a sequence ends twice.
        if rows.ends_statement {
            self.tables.end_statement();
            statement.is_screened = false;
        }
        Ok(())
    }

    /// Withholds the statement's text if it may show a password, or a value that a mask or a filter holds back.
    #[inline]
    fn screen_text(&self, statement: &mut OpenStatement) {
        if statement.is_screened {
            return;
        }
        statement.is_screened = true;
        let Tables { plans, mapped, .. } = &self.tables;
        let is_unproved = || {
            let spelling = || match statement.has_plain_text {
                true => split_at_table(&statement.text).map(|(table, _)| table),
                false => plain_spelling(&statement.text),
            };
            let known = match &mapped[..] {
                [only] => spelling().zip(Some(&plans[only.plan].open_spelling)),
                _ => None,
            };
            if known.is_some_and(|(spelling, open)| *open.borrow() == spelling) {
                return false;
            }
            let changed: Vec<_> = mapped.iter().map(|table| &*plans[table.plan].core.table.name).collect();
            let passes = self.text_screen().passes_annotation(&statement.text, &changed);
            if let Some((spelling, open)) = known.filter(|_| passes) {
                open.replace(spelling.into());
            }
            !passes
        };
        if mapped.iter().any(|table| plans[table.plan].withholds_text)
            || self.screens_texts && !statement.text.is_empty() && is_unproved()
        {
            statement.text = Default::default();
        }
    }

    fn emit_rows(
        &mut self,
        index: usize,
        rows: &Rows,
        event: &Event,
        context: &EventContext,
        statement: &OpenStatement,
        emitter: &mut E,
    ) -> EmitResult {
        let plan @ Plan { core: PlanCore { table, prepared, .. }, links, .. } = &self.tables.plans[index];
        if rows.column_count != table.layout.widths.len() {
            return Err(Malformed::new("a rows event and its table map differ in their number of columns").into());
        }
        let reader =
            RowReader::new(rows, rows.images(&mut self.inflated)?, table, (!E::REPLAYS).then_some(&self.warnings));
        if table.layout.assumes_no_fractions {
            reader.prove_fit(&mut self.buffers)?;
        }
        let sql = SqlText { bytes: &statement.text, ..SqlText::default() };
        let mut origin = context.origin(event, statement.first_event.unwrap_or(context.event), sql);
        origin.skips_foreign_keys = rows.skips_foreign_keys;
        origin.logs_cascades = rows.logs_cascades;
        reader.each_row(&mut self.buffers, |mut change, scratch| {
            make_room(emitter, plan.inflated_bytes(&change))?;
            if change.screen(&self.policy, scratch)? && (E::REPLAYS || table.is_published()) {
                plan.check_uncertain_values(&change, scratch, &self.policy, &self.warnings)?;
                emitter.row(&origin, &change, prepared)?;
            } else if change.before.is_some() || change.after.is_some() {
                emitter.left_out(&table.name);
            }
            if !links.is_empty() && !rows.skips_foreign_keys && !rows.logs_cascades {
                each_cascade(links, &origin, &change, &self.policy, scratch, &mut |origin, change, prepared| {
                    emitter.row(origin, change, prepared)
                })?;
            }
            origin.row += 1;
            Ok(())
        })
    }
}

#[inline]
fn require_whole_images(table: &TablePlan, rows: &Rows, context: &EventContext) -> EmitResult {
    let is_absent =
        |&index: &usize| !bit(rows.present, index) || rows.kind == RowsKind::Update && !bit(rows.present_after, index);
    let Some(column) = table.published.iter().copied().find(is_absent) else { return Ok(()) };
    let column = &table.layout.columns[column];
    let message = format!(
        "a row of {} in {} at offset {} lacks the column {}, and the format cannot express a partial row",
        table.name,
        context.segment.name,
        context.segment.file_offset(context.offset),
        column.name.escape_debug()
    );
    let remedy = if column.generated { EXCLUDE_COLUMN } else { LOG_FULL_ROWS };
    Err(Error::lasting(message).with_remedy(remedy).into())
}

#[cold]
fn stale_definition(name: &TableName, context: &EventContext) -> EmitError {
    let message = format!(
        "a row of {name} in {} at offset {} has an ENUM or SET value with no label in the table's known definition, so \
         the table was changed outside the log",
        context.segment.name,
        context.segment.file_offset(context.offset)
    );
    let cause = Cause::StaleDefinition { database: name.database.clone(), table: name.table.clone() };
    Error::lasting(message).caused_by(cause).with_remedy(REFRESH_DEFINITION).into()
}
