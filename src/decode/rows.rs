//! Table maps and rows events.

use std::sync::Arc;

use super::plans::{Plan, Tables};
use super::{Decoder, Place, Statement};
use crate::binlog::event::Event;
use crate::binlog::format::Flavour;
use crate::binlog::rows::{self, Cell, Rows, RowsKind};
use crate::binlog::table_map::{self, TableMap};
use crate::binlog::value::{Codec, Scratch, json};
use crate::binlog::{Decoded, Malformed};
use crate::change::{EmitError, EmitResult, Emitter, Image, RowChange, SqlText, TablePlan, Warnings};
use crate::error::{Cause, Error, Remedy};
use crate::schema::layout::RowLayout;
use crate::sql::{TableName, disclosure};

#[derive(Default)]
pub(super) struct Buffers {
    first: Vec<Cell>,
    second: Vec<Cell>,
    rebuilt: Vec<u8>,
    scratch: Scratch,
}

impl<E: Emitter> Decoder<E> {
    #[inline]
    pub(super) fn map_table(&mut self, event: &Event, flavour: Flavour, emitter: &E) -> Decoded<()> {
        let (id, description) = table_map::split_id(event.body)?;
        let known = self.tables.find(id, description);
        let at = known.map_or_else(|| self.plan(id, description, flavour, emitter), Ok)?;
        self.tables.mapped.push((id, at));
        Ok(())
    }

    #[cold]
    fn plan(&mut self, id: u64, description: &[u8], flavour: Flavour, emitter: &E) -> Decoded<usize> {
        let map = TableMap::parse(description, flavour)?;
        let name = TableName::new(&map.database, &map.table);
        let layout = RowLayout::new(&map, self.schema.table(&name), flavour);
        let table = Arc::new(TablePlan::new(name, layout, &self.policy, &self.schema, &self.warnings));
        let prepared = emitter.prepare(&table);
        Ok(self.tables.add(id, Plan::new(description, table, prepared, &self.policy, &self.schema)))
    }

    #[inline]
    pub(super) fn rows(
        &mut self,
        event: &Event,
        place: &Place,
        statement: &mut Statement,
        emitter: &mut E,
    ) -> EmitResult {
        let rows = Rows::parse(event)?;
        if !rows.is_marker() && !place.is_undone() {
            let found = self.tables.mapped.iter().rev().find(|(id, _)| *id == rows.table_id);
            let at = found.ok_or(Malformed::new("a rows event has no table map"))?.1;
            if self.tables.plans[at].table.is_published() {
                let plan = &mut self.tables.plans[at];
                plan.admit(&self.policy, &self.schema, &self.warnings)?;
                plan.note_absent_columns(&rows, &self.warnings);
                self.screen_text(statement);
                self.emit_rows(at, &rows, event, place, statement, emitter).map_err(|error| match error {
                    EmitError::Damaged(Malformed::UnknownLabel) => {
                        stale_definition(&self.tables.plans[at].table.name, place)
                    }
                    other => other,
                })?;
            }
        }
        // The text stays: a statement that draws on a sequence ends twice.
        if rows.ends_statement {
            self.tables.end_statement();
            statement.is_screened = false;
        }
        Ok(())
    }

    #[inline]
    /// Withholds the statement's text if it may show a masked value or a password.
    fn screen_text(&self, statement: &mut Statement) {
        if std::mem::replace(&mut statement.is_screened, true) {
            return;
        }
        let Tables { plans, mapped, .. } = &self.tables;
        let masks = &self.policy.masks;
        let names_masked_column =
            || disclosure::readings(&statement.text).any(|cursor| masks.are_named_in(cursor, &self.schema));
        if mapped.iter().any(|&(_, at)| plans[at].withholds_text) || !masks.is_empty() && names_masked_column() {
            statement.text = Default::default();
        }
    }

    fn emit_rows(
        &mut self,
        at: usize,
        rows: &Rows,
        event: &Event,
        place: &Place,
        statement: &Statement,
        emitter: &mut E,
    ) -> EmitResult {
        let plan @ Plan { table, prepared, .. } = &self.tables.plans[at];
        if rows.column_count != table.layout.widths.len() {
            return Err(Malformed::new("a rows event and its table map differ in their number of columns").into());
        }
        let reader = RowReader::new(rows, rows.images(&mut self.inflated)?, table, &self.warnings);
        if table.layout.assumes_no_fractions {
            reader.prove_fit(&mut self.buffers)?;
        }
        let sql = SqlText { bytes: &statement.text, ..SqlText::default() };
        let mut origin = place.origin(event, statement.first_event.unwrap_or(place.event), sql);
        origin.skips_foreign_keys = rows.skips_foreign_keys;
        reader.for_each(&mut self.buffers, |mut change, scratch| {
            if change.screen(&self.policy, scratch)? {
                plan.check_doubts(&change, scratch, &self.policy, &self.warnings)?;
                emitter.row(&origin, &change, prepared)?;
            }
            origin.row += 1;
            Ok(())
        })
    }
}

#[cold]
fn stale_definition(name: &TableName, place: &Place) -> EmitError {
    let message = format!(
        "a row of {name} in {} at offset {} has an ENUM or SET value with no label in the table's known definition, so \
         the table was changed outside the log",
        place.segment.place,
        place.segment.file_offset(place.offset)
    );
    let cause = Cause::StaleDefinition { database: name.database.clone(), table: name.table.clone() };
    Error::lasting(message).caused_by(cause).with_remedy(Remedy::RefreshDefinition).into()
}

struct RowReader<'a> {
    rows: &'a Rows<'a>,
    images: &'a [u8],
    table: &'a TablePlan,
    warnings: &'a Warnings,
}

impl<'a> RowReader<'a> {
    fn new(rows: &'a Rows<'a>, images: &'a [u8], table: &'a TablePlan, warnings: &'a Warnings) -> Self {
        Self { rows, images, table, warnings }
    }

    #[inline]
    fn for_each(
        &self,
        buffers: &mut Buffers,
        mut visit: impl FnMut(RowChange, &mut Scratch) -> EmitResult,
    ) -> EmitResult {
        let Self { rows, images, table, .. } = *self;
        let widths = &table.layout.widths;
        let [first, second] =
            [rows.present, rows.present_after].map(|bitmap| (bitmap, rows::count_present(bitmap, widths.len())));
        // A row of nothing but defaults takes no bytes under a minimal image.
        let mut is_due = first.1 == 0 && rows.kind == RowsKind::Write;
        let mut at = 0;
        while at < images.len() || std::mem::take(&mut is_due) {
            let start = at;
            at = rows::split_image(images, at, widths, first, &mut buffers.first)?;
            if rows.partial_json {
                at = self.split_partial(at, second, buffers)?;
            } else if rows.kind == RowsKind::Update {
                at = rows::split_image(images, at, widths, second, &mut buffers.second)?;
            }
            if at == start && at < images.len() {
                return Err(Malformed::new("a rows event has bytes but no columns").into());
            }
            let image = |cells| Some(Image { table, cells, images, rebuilt: &buffers.rebuilt });
            let (before, after) = match rows.kind {
                RowsKind::Write => (None, image(&buffers.first)),
                RowsKind::Update => (image(&buffers.first), image(&buffers.second)),
                RowsKind::Delete => (image(&buffers.first), None),
            };
            visit(RowChange { table, before, after }, &mut buffers.scratch)?;
        }
        Ok(())
    }

    /// An after image in which JSON columns may hold changes to the old document.
    #[cold]
    fn split_partial(&self, at: usize, present: (&[u8], usize), buffers: &mut Buffers) -> Decoded<usize> {
        let (images, layout) = (self.images, &self.table.layout);
        let json_columns =
            || layout.columns.iter().enumerate().filter(|(_, column)| matches!(column.codec, Codec::BinaryJson));
        let (marks, at) = rows::partial_json_bitmap(images, at, json_columns().count())?;
        let end = rows::split_image(images, at, &layout.widths, present, &mut buffers.second)?;
        buffers.rebuilt.clear();
        for (_, (index, column)) in json_columns().enumerate().filter(|(mark, _)| crate::binlog::bit(marks, *mark)) {
            let Cell::Stored(from, to) = buffers.second[index] else { continue };
            buffers.second[index] = if let Cell::Stored(old_from, old_to) = buffers.first[index] {
                let start = buffers.rebuilt.len();
                json::write(&images[old_from..old_to], &images[from..to], &mut buffers.rebuilt)?;
                Cell::Rebuilt(start, buffers.rebuilt.len())
            } else {
                self.warnings.warn_once("partial JSON", &self.table.name, || {
                    format!(
                        "{}: a partial update of the JSON column {} comes without the old document, so the column is \
                         left out; set binlog_row_image=FULL, or clear binlog_row_value_options",
                        self.table.name,
                        column.name.escape_debug()
                    )
                });
                Cell::Absent
            };
        }
        Ok(end)
    }

    /// Decodes every value once, to see that old temporal columns without a fraction explain all of the bytes.
    #[cold]
    fn prove_fit(&self, buffers: &mut Buffers) -> EmitResult {
        let fits = self.for_each(buffers, |change, scratch| {
            for image in [change.before, change.after].into_iter().flatten() {
                (0..self.table.layout.columns.len()).try_for_each(|column| image.value(column, scratch).map(drop))?;
            }
            Ok(())
        });
        let name = &self.table.name;
        if fits.is_err() {
            let message = format!("{name} has times in an old format, whose precision is not in the log");
            return Err(Error::lasting(message).with_remedy(Remedy::RefreshDefinition).into());
        }
        self.warnings.warn_once("old temporal", name, || {
            Remedy::RefreshDefinition
                .after(&format!("{name}: its times are in an old format, and are taken to have no fractions"))
        });
        Ok(())
    }
}
