//! Reads a table on the source and on the target at once, from snapshots that are at the same position.

use std::convert::Infallible;

use super::canonical::{Rules, write_row};
use super::digest::Digest;
use crate::base::error::Result;
use crate::binlog::value::Value;
use crate::change::TablePlan;
use crate::change::mask::Mask;
use crate::change::row_filter::{FilteredCell, Verdict};
use crate::pipeline::load::TableSnapshot;
use crate::pipeline::metrics::LoadStatus;
use crate::schema::sql::{TableName, same_name};
use crate::tables::model::{Cell, Column, Shape, Tuple, write_value};
use crate::tables::target::Target;
use crate::tables::target::mysql::{select_list, selected_values};

pub type ShowProgress<'a> = &'a (dyn Fn(&LoadStatus) + Sync);

pub struct Sides<'a> {
    pub source: TableSnapshot,
    pub target: &'a mut dyn Target,
    /// The masks and filters for the source's definition.
    pub plan: TablePlan,
    /// What the target should have, by that plan.
    pub shape: Shape,
    pub place: TableName,
    /// For the source's side.
    pub rules: Rules,
}

impl Sides<'_> {
    pub fn read(self, of_source: &mut dyn Digest, of_target: &mut dyn Digest, show: ShowProgress) -> Result<()> {
        let Self { source, target, plan, shape, place, rules } = self;
        std::thread::scope(|scope| {
            let reading = scope.spawn(|| read_source(source, &plan, Feeder::new(&shape, rules, of_source), show));
            let mut feeder = Feeder::new(&shape, Rules { substitutes: false, ..rules }, of_target);
            let selected = target.select(&place, &shape.columns.iter().collect::<Vec<_>>(), b"", &mut |row| {
                feeder.feed(row);
                Ok(())
            });
            // The copy's DDL waits for this transaction.
            let ended = selected.and_then(|()| target.roll_back());
            reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            Ok(ended?)
        })
    }
}

struct Feeder<'a> {
    shape: &'a Shape,
    rules: Rules,
    digest: &'a mut dyn Digest,
    canonical: Vec<u8>,
}

impl<'a> Feeder<'a> {
    fn new(shape: &'a Shape, rules: Rules, digest: &'a mut dyn Digest) -> Self {
        Self { shape, rules, digest, canonical: Vec::new() }
    }

    fn feed(&mut self, row: Tuple) {
        self.canonical.clear();
        write_row(&self.shape.columns, row, self.rules, &mut self.canonical);
        let key = (!self.shape.key.is_empty()).then(|| Tuple(&self.canonical).project(&self.shape.key));
        self.digest.add(key.as_deref(), &self.canonical);
    }
}

fn read_source(source: TableSnapshot, plan: &TablePlan, mut feeder: Feeder, show: ShowProgress) -> Result<()> {
    const ROWS_BETWEEN_REPORTS: u64 = 1 << 14;
    let Some(table) = source.definition() else { return Ok(()) };
    let unmasked: Vec<_> = (0..table.columns.len()).map(|position| Column::of(table, position, None)).collect();
    let columns: Vec<_> = unmasked.iter().collect();
    let mut status =
        LoadStatus { name: plan.name.to_string(), estimated_rows: source.estimated_rows(), ..LoadStatus::default() };
    let mut row = Vec::new();
    source.each_row(&select_list(&columns), |packet| {
        let values = selected_values(&columns, packet)?;
        if passes_filter(plan, &columns, &values) {
            row.clear();
            values.into_iter().zip(&plan.masks).for_each(|(value, mask)| write_masked(value, mask.as_ref(), &mut row));
            feeder.feed(Tuple(&row));
        }
        status.rows += 1;
        if status.rows.is_multiple_of(ROWS_BETWEEN_REPORTS) {
            show(&status);
        }
        Ok(())
    })
}

fn passes_filter(plan: &TablePlan, columns: &[&Column], values: &[Value]) -> bool {
    let Some(filter) = plan.row_filter() else { return false };
    let Ok(verdict) = filter.judge(|rule| {
        let name = plan.filtered_column(rule).map(|index| &plan.layout.columns[index].name);
        let position = name.and_then(|name| columns.iter().position(|column| same_name(&column.name, name)));
        Ok::<_, Infallible>(position.map_or(FilteredCell::NoColumn, |position| FilteredCell::of(values[position])))
    });
    matches!(verdict, Verdict::Passes(true))
}

fn write_masked(value: Value, mask: Option<&Mask>, out: &mut Vec<u8>) {
    match mask {
        None => write_value(value, out),
        Some(Mask::Drop) => {}
        Some(mask) => {
            mask.replacement(value).as_ref().map_or(Cell::Null, |text| Cell::Text(text.as_str().as_bytes())).write(out)
        }
    }
}
