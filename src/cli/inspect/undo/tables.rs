//! What is known of each table that the range changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::change::{OperationCounts, TablePlan};
use crate::error::Error;
use crate::schema::{Schema, TableDef};
use crate::sql::TableName;

pub type Tables = BTreeMap<Arc<TableName>, UndoneTable>;

pub struct UndoneTable {
    /// Its place in the order of first changes.
    pub number: usize,
    pub plan: Arc<TablePlan>,
    pub definition: Option<Arc<TableDef>>,
    /// What the script does, which is the opposite of what the range did.
    pub steps: OperationCounts,
    /// The columns that the script's updates set, each with its index among them.
    pub updated_columns: BTreeMap<String, usize>,
    /// Other tables that one statement changed together with this one, as a trigger does.
    pub companions: BTreeSet<Arc<TableName>>,
    pub children: Vec<Child>,
}

/// A foreign key that cascades from the table.
pub struct Child {
    pub table: TableName,
    /// Each of its columns with the position of the parent's. It is empty if they are not known.
    pub columns: Vec<(String, usize)>,
}

impl UndoneTable {
    pub fn new(number: usize, plan: &Arc<TablePlan>, schema: &Schema) -> Self {
        let definition = schema.table(&plan.name).cloned();
        Self {
            number,
            plan: plan.clone(),
            children: definition.as_deref().map_or(Vec::new(), |parent| children_of(&plan.name, parent, schema)),
            definition,
            steps: OperationCounts::default(),
            updated_columns: BTreeMap::new(),
            companions: BTreeSet::new(),
        }
    }

    /// The script's variable that says whether this column is generated.
    pub fn generated_variable(&self, column: usize) -> String {
        format!("@generated_{}_{column}", self.number)
    }
}

fn children_of(name: &TableName, parent: &TableDef, schema: &Schema) -> Vec<Child> {
    let mut children = Vec::new();
    for (table, definition) in schema.tables() {
        for cascade in definition.cascades.iter().filter(|cascade| *schema.key(&cascade.parent) == *name) {
            let pair = |(own, parents): (&String, &String)| {
                definition.position(own)?;
                Some((own.clone(), parent.position(parents)?))
            };
            let columns: Option<Vec<_>> = cascade.columns.iter().zip(&cascade.parent_columns).map(pair).collect();
            children.push(Child { table: table.clone(), columns: columns.unwrap_or_default() });
        }
    }
    children
}

pub fn refusal(name: &TableName, position: &str, reason: &str) -> Error {
    Error::lasting(format!(
        "this range cannot be undone: {name} {reason} (at {position}); narrow it with --transaction, --from and --to, \
         or leave the table out with EXCLUDE_TABLES"
    ))
}
