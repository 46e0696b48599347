//! The plan that a table map gives its table, and the checks that its rows must pass before they go out.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use crate::base::error::{Error, Remedy, Result};
use crate::binlog::compress::claimed_len;
use crate::binlog::format::Flavour;
use crate::binlog::rows::Rows;
use crate::binlog::value::{Codec, Scratch};
use crate::binlog::{self};
use crate::change::cascade::Link;
use crate::change::mask::Mask;
use crate::change::{Doubt, EmitResult, Policy, RowChange, TablePlan, Warnings, filter};
use crate::schema::uncertainty::ColumnUncertainty;
use crate::schema::{Schema, TableDef};

/// The known definition leaves a charset or a label open.
const COMPLETE_DEFINITION: Remedy = Remedy::new(
    "Set DATABASE_HOST, correct the definition in SCHEMA_FILE, or set binlog_row_metadata=FULL on the server",
);
/// The known definition is out of date, or the log's metadata is not enough.
pub const REFRESH_DEFINITION: Remedy = Remedy::new("Set DATABASE_HOST, or set SCHEMA_FILE to a new dump");
const LOAD_MERGED_TABLES: Remedy = Remedy::new(
    "Write to those tables themselves from now on. To go on, put it in EXCLUDE_TABLES, and load them again with \
     `binferry snapshot`",
);
const GIVE_CHARSET: Remedy = Remedy::new(
    "Set DATABASE_HOST or SCHEMA_FILE if the table has not been altered since, or name the charset of all such \
     columns, as in ASSUME_CHARSET=utf8mb4",
);

struct UncertainColumn {
    index: usize,
    uncertainty: ColumnUncertainty,
    is_told: Cell<bool>,
}

impl UncertainColumn {
    #[cold]
    fn doubt(&self, table: &TablePlan) -> Doubt {
        let name = table.layout.columns[self.index].name.escape_debug();
        Doubt {
            cause: format!("the column {name} {}", self.uncertainty.describe()),
            stand_in: self.uncertainty.stand_in(),
            remedy: match self.uncertainty {
                ColumnUncertainty::Charset => GIVE_CHARSET,
                ColumnUncertainty::Label => COMPLETE_DEFINITION,
                ColumnUncertainty::Type | ColumnUncertainty::RowEnd => REFRESH_DEFINITION,
            },
        }
    }
}

/// The part of a plan that is costly to make, and the same for every worker.
pub struct PlanCore<P> {
    pub description: Arc<[u8]>,
    /// These two and the description are what it was made from.
    pub flavour: Flavour,
    pub definition: Option<Arc<TableDef>>,
    pub table: Arc<TablePlan>,
    pub prepared: Arc<P>,
}

impl<P> Clone for PlanCore<P> {
    fn clone(&self) -> Self {
        Self {
            description: self.description.clone(),
            flavour: self.flavour,
            definition: self.definition.clone(),
            table: self.table.clone(),
            prepared: self.prepared.clone(),
        }
    }
}

pub struct Plan<P> {
    pub core: PlanCore<P>,
    /// Its core counts as a part of the schema, and not against the worker's budget.
    pub is_shared: bool,
    /// The decoder's number for the last schema that it was found to hold under.
    pub checked_under: u64,
    /// They depend on other tables, so they are made anew for each schema.
    pub links: Vec<Link<P>>,
    /// Its statements' text may show a masked value or a password.
    pub withholds_text: bool,
    /// How the last plain statement whose text could go out has spelled it, under that schema.
    pub open_spelling: RefCell<Vec<u8>>,
    is_admitted: bool,
    uncertain_columns: Vec<UncertainColumn>,
    /// The columns whose absence from an image has not been told yet, and would surprise.
    expected: Vec<usize>,
    compressed_columns: Vec<usize>,
}

impl<P> Plan<P> {
    pub fn new(core: PlanCore<P>, is_shared: bool, policy: &Policy, schema: &Schema) -> Self {
        let table = &core.table;
        let columns = &table.layout.columns;
        // A hash is as uncertain as its value. Numbered columns promise no more than the log shows.
        let is_used =
            |index: usize| !matches!(table.masks[index], Some(Mask::Drop | Mask::Blank)) && table.layout.has_names();
        let uncertain_columns = (0..columns.len()).filter(|&index| is_used(index)).filter_map(|index| {
            Some(UncertainColumn { index, uncertainty: columns[index].uncertainty?, is_told: Cell::new(false) })
        });
        let is_compressed = |index: &usize| matches!(columns[*index].codec, Codec::Compressed(_));
        Self {
            checked_under: 0,
            withholds_text: withholds_text(table, policy, schema),
            compressed_columns: (0..columns.len()).filter(is_compressed).collect(),
            open_spelling: RefCell::default(),
            is_admitted: false,
            uncertain_columns: uncertain_columns.collect(),
            expected: (0..columns.len()).filter(|&index| columns[index].generated).collect(),
            links: Vec::new(),
            core,
            is_shared,
        }
    }

    /// Roughly what it takes for one worker, with what the format has prepared.
    pub fn bytes(&self) -> usize {
        let PlanCore { table, description, .. } = &self.core;
        if self.is_shared { 256 } else { 900 + 250 * table.layout.columns.len() + description.len() }
    }

    /// Whether it is still right after a change of the schema. If so, it must be admitted again.
    pub fn revalidate(&mut self, flavour: Flavour, policy: &Policy, schema: &Schema) -> bool {
        let TablePlan { name, layout, masks, .. } = &*self.core.table;
        self.is_admitted = false;
        let mut columns = layout.columns.iter().zip(masks);
        let has_become_parent = !self.core.table.is_published() && policy.filter.cascading_parents.has(name);
        flavour == self.core.flavour
            && !has_become_parent
            && schema.table(name).map(Arc::as_ptr) == self.core.definition.as_ref().map(Arc::as_ptr)
            && columns.all(|(column, mask)| policy.masks.of(name, &column.name, schema) == *mask)
            && withholds_text(&self.core.table, policy, schema) == self.withholds_text
    }

    /// The size that the row's compressed values state for themselves.
    #[inline]
    pub fn inflated_bytes(&self, change: &RowChange) -> u64 {
        let of_column = |&column: &usize| -> u64 {
            change.before.iter().chain(&change.after).filter_map(|image| image.raw(column)).map(claimed_len).sum()
        };
        self.compressed_columns.iter().map(of_column).sum()
    }

    /// Runs before the table's first row goes out.
    #[inline]
    pub fn admit(&mut self, policy: &Policy, schema: &Schema, warnings: &Warnings) -> Result<()> {
        if self.is_admitted {
            return Ok(());
        }
        let TablePlan { name, layout, .. } = &*self.core.table;
        self.core.table.require_rules_to_fit()?;
        if let Some(uncertainty) = layout.uncertainty {
            policy.admit_numbering(name, uncertainty, schema, warnings)?;
        }
        if policy.loads_tables && layout.definition.as_ref().is_some_and(|table| table.is_merge()) {
            let problem = format!(
                "rows were changed through the MERGE table {name}, and the log does not say in which of its tables"
            );
            return Err(Error::lasting(problem).with_remedy(LOAD_MERGED_TABLES));
        }
        if layout.assumes_versioning {
            let doubt = Doubt {
                cause: "it seems system-versioned, by its columns row_start and row_end".into(),
                stand_in: "those columns and its history rows are left out",
                remedy: REFRESH_DEFINITION,
            };
            policy.admit_doubt(name, doubt, warnings)?;
        }
        if layout.assumes_no_fractions && layout.has_names() {
            let doubt = Doubt {
                cause: "its times are in an old format, whose precision is not in the log".into(),
                stand_in: "they are taken to have no fractions",
                remedy: REFRESH_DEFINITION,
            };
            policy.admit_doubt(name, doubt, warnings)?;
        }
        self.is_admitted = true;
        Ok(())
    }

    /// MariaDB 11 leaves generated columns out of updates and deletes even when it logs full images.
    #[inline]
    pub fn note_absent_columns(&mut self, rows: &Rows, policy: &Policy, warnings: &Warnings) {
        let TablePlan { name, layout, .. } = &*self.core.table;
        self.expected.retain(|&index| {
            let is_absent = !binlog::bit(rows.present, index) && !binlog::bit(rows.present_after, index);
            // A copy works the value out.
            if is_absent && !policy.feeds_copy {
                let column = layout.columns[index].name.escape_debug();
                warnings.warn_once(&format!("absence of {column}"), name, || {
                    format!("{name}: the log leaves the column {column} out of some rows, so their messages lack it")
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
                    policy.admit_doubt(&self.core.table.name, column.doubt(&self.core.table), warnings)?;
                    column.is_told.set(true);
                }
            }
        }
        Ok(())
    }
}

fn withholds_text(table: &TablePlan, policy: &Policy, schema: &Schema) -> bool {
    let may_be_masked = !table.layout.has_names() && policy.masks.concern(&table.name, schema);
    table.has_masks() || may_be_masked || policy.routes_by_value() || filter::is_grant_table(&table.name)
}
