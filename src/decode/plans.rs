//! The plan that a table map gives its table, and the checks that its rows must pass before they go out.

use std::cell::Cell;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::binlog::rows::Rows;
use crate::binlog::value::Scratch;
use crate::binlog::{self};
use crate::change::{EmitResult, Policy, RowChange, TablePlan, Warnings, filter};
use crate::error::{Remedy, Result};
use crate::schema::Schema;
use crate::schema::layout::TableUncertainty;
use crate::schema::uncertainty::ColumnUncertainty;

/// Plans are dropped wholesale beyond this many, so that memory does not grow with the number of tables.
const MOST_PLANS: usize = 1024;

struct UncertainColumn {
    index: usize,
    uncertainty: ColumnUncertainty,
    is_told: Cell<bool>,
}

pub struct Plan<P> {
    pub description: Vec<u8>,
    pub table: Arc<TablePlan>,
    pub prepared: P,
    /// Its statements' text may show a masked value or a password.
    pub withholds_text: bool,
    is_admitted: bool,
    uncertain_columns: Vec<UncertainColumn>,
    /// The columns whose absence from an image has not been told yet, and would surprise.
    expected: Vec<usize>,
}

impl<P> Plan<P> {
    pub fn new(description: &[u8], table: Arc<TablePlan>, prepared: P, policy: &Policy, schema: &Schema) -> Self {
        let columns = &table.layout.columns;
        let is_used = |index: usize| table.masks[index].is_none() || table.is_filtered_by(index);
        let uncertain_columns = (0..columns.len()).filter(|&index| is_used(index)).filter_map(|index| {
            Some(UncertainColumn { index, uncertainty: columns[index].uncertainty?, is_told: Cell::new(false) })
        });
        let may_be_masked = !table.layout.has_names() && policy.masks.concern(&table.name, schema);
        Self {
            description: description.to_vec(),
            withholds_text: table.has_masks() || may_be_masked || filter::is_grant_table(&table.name),
            is_admitted: false,
            uncertain_columns: uncertain_columns.collect(),
            expected: (0..columns.len())
                .filter(|&index| columns[index].generated || table.is_filtered_by(index))
                .collect(),
            prepared,
            table,
        }
    }

    /// Runs before the table's first row goes out.
    #[inline]
    pub fn admit(&mut self, policy: &Policy, schema: &Schema, warnings: &Warnings) -> Result<()> {
        if self.is_admitted {
            return Ok(());
        }
        let TablePlan { name, layout, .. } = &*self.table;
        match layout.uncertainty {
            Some(TableUncertainty::Charset) => warnings.uncertain(name, TableUncertainty::Charset),
            Some(uncertainty) => policy.admit_numbering(name, uncertainty, schema, warnings)?,
            None => {}
        }
        let columns = layout.columns.iter().map(|column| column.name.as_str());
        policy.masks.check_spelling(name, columns, schema, warnings)?;
        if layout.assumes_versioning {
            warnings.warn_once("versioning", name, || {
                let cause = format!("{name}: it is taken to be system-versioned, by its columns row_start and row_end");
                Remedy::RefreshDefinition.after(&cause)
            });
        }
        self.is_admitted = true;
        Ok(())
    }

    /// MariaDB 11 leaves generated columns out of updates and deletes even when it logs full images.
    #[inline]
    pub fn note_absent_columns(&mut self, rows: &Rows, warnings: &Warnings) {
        let TablePlan { name, layout, .. } = &*self.table;
        self.expected.retain(|&index| {
            let is_absent = !binlog::bit(rows.present, index) && !binlog::bit(rows.present_after, index);
            if is_absent {
                let column = layout.columns[index].name.escape_debug();
                let consequence = if self.table.is_filtered_by(index) { ", and no filter can test it there" } else { "" };
                warnings.warn_once(&format!("absence of {column}"), name, || {
                    format!("{name}: the log leaves the column {column} out of some rows, so their messages lack it{consequence}")
                });
            }
            !is_absent
        });
    }

    #[inline]
    pub fn check_uncertain_values(
        &self,
        change: &RowChange,
        scratch: &mut Scratch,
        policy: &Policy,
        warnings: &Warnings,
    ) -> EmitResult {
        for column in self.uncertain_columns.iter().filter(|column| !column.is_told.get()) {
            for image in change.before.iter().chain(&change.after) {
                if column.uncertainty.concerns(image.true_value(column.index, scratch)?) {
                    let name = &self.table.layout.columns[column.index].name;
                    policy.admit_uncertain_value(&self.table.name, name, column.uncertainty, warnings)?;
                    column.is_told.set(true);
                }
            }
        }
        Ok(())
    }
}

/// The plans of the table maps seen under one schema.
pub struct Tables<P> {
    pub plans: Vec<Plan<P>>,
    by_id: FxHashMap<u64, usize>,
    /// The tables of the statement under way.
    pub mapped: Vec<MappedTable>,
}

pub struct MappedTable {
    pub id: u64,
    /// The index of its plan.
    pub plan: usize,
}

impl<P> Default for Tables<P> {
    fn default() -> Self {
        Self { plans: Vec::new(), by_id: FxHashMap::default(), mapped: Vec::new() }
    }
}

impl<P> Tables<P> {
    #[inline]
    pub fn find(&self, id: u64, description: &[u8]) -> Option<usize> {
        self.by_id.get(&id).copied().filter(|&at| self.plans[at].description == description)
    }

    pub fn add(&mut self, id: u64, plan: Plan<P>) -> usize {
        if self.plans.len() >= MOST_PLANS && self.mapped.is_empty() {
            *self = Self::default();
        }
        self.by_id.insert(id, self.plans.len());
        self.plans.push(plan);
        self.plans.len() - 1
    }

    #[inline]
    pub fn end_statement(&mut self) {
        self.mapped.clear();
    }
}
