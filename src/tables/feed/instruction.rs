//! The messages that are not rows. They are rare, so they travel as JSON.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::base::error::{Error, Result};
use crate::change::pattern::ColumnPattern;
use crate::change::row_filter::RowFilter;
use crate::change::{DdlChange, TablePlan};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::schema::sql::ddl::DataType;
use crate::schema::{AlterSummary, ColumnDef, ColumnOrigin, Effect, TableChange, TableDef};
use crate::tables::model::{Provenance, Shape, added_value};

#[derive(Serialize, Deserialize)]
pub enum Instruction {
    /// One statement can give several.
    Ddl(Box<TableEffect>),
    Truncate,
    /// Rows were changed by a statement that was logged as text.
    Statement,
    BeginLoad {
        shape: Box<Shape>,
        cascades: Vec<Cascade>,
        remakes_table: bool,
    },
    EndLoad,
    /// The rows that follow take the place of those for which this condition holds.
    BeginRepair(String),
    EndRepair,
}

/// What a statement did to one table.
#[derive(Serialize, Deserialize)]
pub struct TableEffect {
    /// The table is empty for a database.
    pub name: TableName,
    /// The same as `name` unless it is renamed.
    pub new_name: TableName,
    /// As the log's DDL has left them. Names in them may be out of date.
    pub cascades: Vec<Cascade>,
    pub change: Change,
}

#[derive(Serialize, Deserialize)]
pub enum Change {
    Create(Shape),
    Drop,
    Rename,
    Alter(Alteration),
    Unknown { exchanged: Option<TableName> },
}

#[derive(Serialize, Deserialize)]
pub struct Alteration {
    pub shape: Shape,
    /// One for each column of the shape.
    pub provenances: Vec<Provenance>,
    /// Each column that stays, hidden ones too, by its old name and its new one.
    pub names: Vec<(String, String)>,
    pub added_cascades: Vec<Cascade>,
    pub dropped_foreign_keys: Vec<String>,
    pub dropped_indexes: Vec<String>,
}

impl TableEffect {
    /// `None` if no table is touched. `takes_doubt` lets a table be made with charsets that only its values can settle.
    pub fn of(ddl: &DdlChange, takes_doubt: bool) -> Option<Self> {
        let effect = ddl.effect;
        let plan = (ddl.table_plan)();
        let defined = plan.as_ref().and_then(Shape::of).zip(effect.after.as_deref());
        let changes_filtered_column = |summary: &AlterSummary| {
            let mut filtered = plan.iter().filter_map(TablePlan::row_filter).flat_map(RowFilter::columns);
            filtered.any(|rule| changes_column(effect, summary, rule))
        };
        let change = match (&effect.change, defined) {
            (TableChange::None, _) => return None,
            (TableChange::Dropped, _) => Change::Drop,
            (TableChange::Renamed, _) => Change::Rename,
            (TableChange::Created, Some((shape, table)))
                if (takes_doubt || Shape::is_certain(table)) && !table.sequence =>
            {
                Change::Create(shape)
            }
            (TableChange::Altered(summary), Some((shape, table))) if !changes_filtered_column(summary) => {
                Change::Alter(Alteration::new(shape, table, summary))
            }
            (TableChange::Unknown { exchanged }, _) => Change::Unknown { exchanged: exchanged.clone() },
            _ => Change::Unknown { exchanged: None },
        };
        Some(Self {
            name: effect.name.clone(),
            new_name: effect.renamed_to.clone().unwrap_or_else(|| effect.name.clone()),
            cascades: effect.after.as_deref().map(|table| enforced(&table.cascades, table)).unwrap_or_default(),
            change,
        })
    }
}

impl Instruction {
    pub fn read(body: &[u8]) -> Result<Self> {
        serde_json::from_slice(body)
            .map_err(|_| Error::lasting("a worker's message for the copy is garbled; please report this"))
    }

    /// `None` if the table's definition is not known.
    pub fn begin_load(plan: &TablePlan, remakes_table: bool) -> Option<Self> {
        let cascades = plan.layout.definition.as_ref()?.cascades.clone();
        Some(Self::BeginLoad { shape: Shape::of(plan)?.into(), cascades, remakes_table })
    }
}

/// Whether the name stands for other values after the statement than before it.
fn changes_column(effect: &Effect, summary: &AlterSummary, rule: &ColumnPattern) -> bool {
    let position_in = |table: &Option<Arc<TableDef>>| {
        let columns = &table.as_ref()?.columns;
        let had_name = |column: &ColumnDef| column.former_names.iter().any(|name| rule.names_column(name));
        columns.iter().position(|column| rule.names_column(&column.name)).or_else(|| columns.iter().position(had_name))
    };
    match position_in(&effect.after).map(|position| &summary.columns[position]) {
        Some(ColumnOrigin::Kept(former)) => {
            effect.before.as_ref().and_then(|table| table.position(former)) != position_in(&effect.before)
        }
        Some(_) => true,
        None => position_in(&effect.before).is_some(),
    }
}

/// An engine without transactions reads a foreign key and forgets it.
fn enforced(cascades: &[Cascade], table: &TableDef) -> Vec<Cascade> {
    if table.ignores_rollback() { Vec::new() } else { cascades.to_vec() }
}

impl Alteration {
    fn new(shape: Shape, table: &TableDef, summary: &AlterSummary) -> Self {
        let mut provenances = Vec::new();
        let mut names = Vec::new();
        for (definition, origin) in table.columns.iter().zip(&summary.columns) {
            if let ColumnOrigin::Kept(former) | ColumnOrigin::Redefined(former) | ColumnOrigin::Clipped(former) = origin
            {
                names.push((former.clone(), definition.name.clone()));
            }
            let Some(position) = shape.position(&definition.name) else { continue };
            let is_date = matches!(definition.data_type, DataType::Date | DataType::DateTime { .. });
            provenances.push(match origin {
                _ if is_date && summary.may_zero_dates => Provenance::Unknown,
                ColumnOrigin::Kept(former) => Provenance::Kept(former.clone()),
                ColumnOrigin::Clipped(_) => Provenance::Unknown,
                _ if definition.is_uncertain() => Provenance::Unknown,
                ColumnOrigin::Redefined(former) => Provenance::Redefined(former.clone()),
                ColumnOrigin::Added(default) => {
                    added_value(&shape.columns[position], default).map_or(Provenance::Unknown, Provenance::Filled)
                }
            });
        }
        Self {
            shape,
            provenances,
            names,
            added_cascades: enforced(&summary.added_cascades, table),
            dropped_foreign_keys: summary.dropped_foreign_keys.clone(),
            dropped_indexes: summary.dropped_indexes.clone(),
        }
    }
}
