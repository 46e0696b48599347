//! Table maps and rows events.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Decoder, Place, Statement};
use crate::binlog::event::Event;
use crate::binlog::format::Flavour;
use crate::binlog::rows::{self, Cell, Rows, RowsKind};
use crate::binlog::table_map::{self, TableMap};
use crate::binlog::value::{Codec, Scratch, json};
use crate::binlog::{Decoded, Malformed};
use crate::change::{EmitResult, Emitter, Image, RowChange, SqlText, TablePlan, Warnings};
use crate::schema::layout::RowLayout;
use crate::sql::{Cursor, Dialect, TableName};

/// Plans are dropped wholesale beyond this many, so that memory does not grow with the number of tables.
const MOST_PLANS: usize = 1024;

struct Plan<P> {
    description: Vec<u8>,
    table: Arc<TablePlan>,
    prepared: P,
    /// Its statements' text may show a masked value.
    withholds_text: bool,
    is_announced: bool,
}

/// The plans of the table maps seen under one schema.
pub(super) struct Tables<P> {
    plans: Vec<Plan<P>>,
    by_id: FxHashMap<u64, usize>,
    /// The table ids of the statement under way, with their plans.
    mapped: Vec<(u64, usize)>,
}

impl<P> Default for Tables<P> {
    fn default() -> Self {
        Self { plans: Vec::new(), by_id: FxHashMap::default(), mapped: Vec::new() }
    }
}

impl<P> Tables<P> {
    #[inline]
    pub fn end_statement(&mut self) {
        self.mapped.clear();
    }
}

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
        let known = self.tables.by_id.get(&id).copied().filter(|&at| self.tables.plans[at].description == description);
        let at = known.map_or_else(|| self.plan(id, description, flavour, emitter), Ok)?;
        self.tables.mapped.push((id, at));
        Ok(())
    }

    #[cold]
    fn plan(&mut self, id: u64, description: &[u8], flavour: Flavour, emitter: &E) -> Decoded<usize> {
        if self.tables.plans.len() >= MOST_PLANS && self.tables.mapped.is_empty() {
            self.tables = Tables::default();
        }
        let map = TableMap::parse(description, flavour)?;
        let name = TableName::new(&map.database, &map.table);
        let layout = RowLayout::new(&map, self.schema.table(&name), flavour);
        let table = Arc::new(TablePlan::new(name, layout, &self.policy, &self.schema));
        let withholds_text =
            table.has_masks() || !table.layout.has_names() && self.policy.masks.concern(&table.name, &self.schema);
        let Tables { plans, by_id, .. } = &mut self.tables;
        by_id.insert(id, plans.len());
        plans.push(Plan {
            description: description.to_vec(),
            prepared: emitter.prepare(&table),
            table,
            withholds_text,
            is_announced: false,
        });
        Ok(plans.len() - 1)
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
                self.prepare_statement(at, statement)?;
                self.emit_rows(at, &rows, event, place, statement, emitter)?;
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
    fn prepare_statement(&mut self, at: usize, statement: &mut Statement) -> EmitResult {
        let Tables { plans, mapped, .. } = &mut self.tables;
        if !plans[at].is_announced {
            let TablePlan { name, layout, .. } = &*plans[at].table;
            if !layout.has_names() {
                self.policy.admit_numbering(name, &self.schema)?;
            }
            let columns = layout.columns.iter().map(|column| column.name.as_str());
            self.policy.masks.warn_of_idle_rules(name, columns, &self.schema, &self.warnings);
            layout.doubt.into_iter().for_each(|doubt| self.warnings.doubt(name, doubt));
            plans[at].is_announced = true;
        }
        let masks = &self.policy.masks;
        if !masks.is_empty()
            && !std::mem::replace(&mut statement.is_screened, true)
            && (mapped.iter().any(|&(_, at)| plans[at].withholds_text)
                || masks.are_named_in(Cursor::new(&statement.text, Dialect::PLAIN, ""), &self.schema))
        {
            statement.text = Default::default();
        }
        Ok(())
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
        let Plan { table, prepared, .. } = &self.tables.plans[at];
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
                emitter.row(&origin, &change, prepared)?;
            }
            origin.row += 1;
            Ok(())
        })
    }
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
    fn prove_fit(&self, buffers: &mut Buffers) -> Decoded<()> {
        let fits = self.for_each(buffers, |change, scratch| {
            for image in [change.before, change.after].into_iter().flatten() {
                (0..self.table.layout.columns.len()).try_for_each(|column| image.value(column, scratch).map(drop))?;
            }
            Ok(())
        });
        let name = &self.table.name;
        let cure = "Set SCHEMA_FILE or DATABASE_HOST to give its definition";
        if fits.is_ok() {
            self.warnings.warn_once("old temporal", name, || {
                format!("{name}: its times are in an old format, and are taken to have no fractions. {cure}")
            });
        }
        fits.map_err(|_| {
            Malformed::because(format!("{name} has times in an old format, whose precision is not in the log. {cure}"))
        })
    }
}
