//! What is known of each table that the script may change.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::migrations::Migrations;
use crate::base::error::Error;
use crate::change::{OperationCounts, TablePlan};
use crate::schema::TableDef;
use crate::schema::sql::ddl::{Cascade, DataType};
use crate::schema::sql::{TableName, quote_identifier, same_name};

pub type Tables = BTreeMap<Arc<TableName>, UndoneTable>;

pub struct UndoneTable {
    /// Its place in the order of first changes.
    pub number: usize,
    pub plan: Arc<TablePlan>,
    pub migrations: Migrations,
    /// What the script does, which is the opposite of what the range did.
    pub steps: OperationCounts,
    /// The columns that the range's updates changed, each with its index among them.
    pub updated_columns: BTreeMap<String, usize>,
    /// Other tables that one statement changed together with this one, as a trigger does.
    pub companions: BTreeSet<Arc<TableName>>,
    /// The foreign keys that cascade from it now.
    pub children: Vec<Child>,
    /// The range deleted rows of it, or changed them, under foreign keys whose cascades are not logged.
    pub hides_cascades: bool,
    /// The child and the parent of each key that has to carry the script's updates on, under their present names.
    pub carrying_keys: Vec<(TableName, TableName)>,
    spellings: OnceCell<Spellings>,
}

/// What every step for a table repeats.
pub struct Spellings {
    /// As messages show it, with a space after it.
    pub shown: String,
    pub quoted: String,
    /// Their present names, quoted.
    pub columns: Vec<String>,
    pub has_zoned_columns: bool,
}

pub struct Child {
    pub table: TableName,
    pub key: Cascade,
    /// For each of the key's columns, the parent's column as the range has it. `None` if the range has not all.
    pub referenced: Option<Vec<usize>>,
}

impl UndoneTable {
    pub fn new(number: usize, plan: Arc<TablePlan>) -> Self {
        let names = plan.layout.columns.iter().map(|column| column.name.clone()).collect();
        Self {
            number,
            migrations: Migrations::new(names, plan.layout.definition.clone()),
            plan,
            steps: OperationCounts::default(),
            updated_columns: BTreeMap::new(),
            companions: BTreeSet::new(),
            children: Vec::new(),
            hides_cascades: false,
            carrying_keys: Vec::new(),
            spellings: OnceCell::new(),
        }
    }

    /// It must not be called before all migrations are known.
    pub fn spellings(&self) -> &Spellings {
        let quoted = |name: &Option<String>| quote_identifier(name.as_deref().unwrap_or_default());
        self.spellings.get_or_init(|| Spellings {
            shown: format!("{} ", self.plan.name),
            quoted: self.plan.name.quoted(),
            columns: self.migrations.names.iter().map(quoted).collect(),
            has_zoned_columns: !self.zoned_columns().is_empty(),
        })
    }

    pub fn child(&self, table: &TableName, key: &Cascade) -> Child {
        let position = |name: &String| {
            self.migrations.names.iter().position(|known| known.as_ref().is_some_and(|known| same_name(known, name)))
        };
        let referenced: Option<Vec<_>> = key.parent_columns.iter().map(position).collect();
        let referenced = referenced.filter(|columns| !columns.is_empty() && columns.len() == key.columns.len());
        Child { table: table.clone(), key: key.clone(), referenced }
    }

    /// The script's variable that says whether this column is generated.
    pub fn generated_variable(&self, column: usize) -> String {
        format!("@generated_{}_{column}", self.number)
    }

    /// The present names of the stored columns that the server works out in the session's time zone.
    pub fn zoned_columns(&self) -> Vec<&str> {
        let Some(table) = &self.migrations.present else { return Vec::new() };
        let is_zoned = |&position: &usize| table.columns[position].stored && needs_zone(table, position);
        (0..table.columns.len()).filter(is_zoned).map(|position| table.columns[position].name.as_str()).collect()
    }
}

fn needs_zone(table: &TableDef, position: usize) -> bool {
    let column = &table.columns[position];
    // A generated column can use only those generated ones that come before it.
    let inputs = column.derived_from.iter().filter_map(|name| table.position(name)).filter(|_| column.generated);
    let mut inputs = inputs.filter(|&input| input < position || !table.columns[input].generated);
    let calls = |function| column.generated && column.derived_from.iter().any(|name| same_name(name, function));
    matches!(column.data_type, DataType::Timestamp { .. })
        || calls("FROM_UNIXTIME")
        || inputs.any(|input| needs_zone(table, input))
}

pub fn refusal(name: &TableName, position: &str, reason: &str) -> Error {
    let cure = "narrow it with --transaction, --from and --to, or leave the table out with EXCLUDE_TABLES";
    refusal_with(name, &format!("{reason} (at {position})"), cure)
}

pub fn refusal_with(name: &TableName, reason: &str, cure: &str) -> Error {
    Error::lasting(format!("this range cannot be undone: {name} {reason}; {cure}"))
}
