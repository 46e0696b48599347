//! What `binferry sql` makes of DDL. A script touches nothing that the filters leave out, and its rows never meet a
//! table that differs from the one that they were logged for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use regex::Regex;

use super::sql_text::{comment, position};
use crate::base::error::{Error, Result};
use crate::change::filter::Filter;
use crate::change::{DdlChange, Origin};
use crate::pipeline::scan::ScanItem;
use crate::schema::sql::ddl::{DdlKind, DdlObject, DdlVerb};
use crate::schema::sql::{TableName, quote_identifier};
use crate::schema::{ColumnOrigin, Effect, Removal, Schema, TableChange, TableDef};

pub enum Rendering {
    /// The statement follows these lines.
    AsLogged(String),
    /// Whole lines that take the statement's place.
    Instead(String),
}

pub struct DdlScreen {
    filter: Filter,
    is_wanted: bool,
    /// The schema before the present chunk, and that of the chunk.
    earlier_schema: Arc<Schema>,
    schema: Arc<Schema>,
    /// All that the present statement does, to wanted tables and to others.
    effects: Vec<Effect>,
    printed_tables: BTreeSet<TableName>,
    /// For a table or a database, a statement that changed it and is not in the script.
    left_out: BTreeMap<TableName, String>,
    /// For a database that is only partly wanted, its own DDL, which waits until a wanted table needs it.
    deferred: BTreeMap<String, String>,
}

impl DdlScreen {
    pub fn new(filter: Filter, is_wanted: bool) -> Self {
        Self {
            filter,
            is_wanted,
            earlier_schema: Arc::default(),
            schema: Arc::default(),
            effects: Vec::new(),
            printed_tables: BTreeSet::new(),
            left_out: BTreeMap::new(),
            deferred: BTreeMap::new(),
        }
    }

    pub fn see(&mut self, item: &ScanItem) {
        if let Some(chunk) = &item.chunk {
            self.earlier_schema = std::mem::replace(&mut self.schema, chunk.schema.clone());
            self.effects = item.effects().to_vec();
        }
    }

    /// Fails if the script lacks DDL that the table's changes depend on.
    pub fn admit_change(&mut self, table: &TableName) -> Result<()> {
        if !self.printed_tables.contains(table) {
            self.printed_tables.insert(table.clone());
        }
        if self.left_out.is_empty() {
            return Ok(());
        }
        let found = self.left_out.get(table).or_else(|| self.left_out.get(&TableName::new(&table.database, "")));
        found.map_or(Ok(()), |statement| Err(needs_ddl(table, statement)))
    }

    pub fn render(&mut self, origin: &Origin, change: &DdlChange) -> Result<Rendering> {
        let statement = format!("{} at {}", change.kind, position(origin));
        if !self.is_wanted {
            return self.leave_out(change.effect, &statement).map(Rendering::Instead);
        }
        let name = &change.effect.name;
        if name.table.is_empty() && !self.filter.takes_all_of(&name.database, self.schema.folds_case()) {
            return Ok(Rendering::Instead(self.for_part_of_database(origin, change)));
        }
        let Some(other) = self.effects.iter().flat_map(tables_of).find(|table| !self.passes(table)) else {
            let needed = self.deferred.remove(&self.schema.database_key(&name.database));
            return Ok(Rendering::AsLogged(needed.unwrap_or_default()));
        };
        if change.kind == DdlKind(DdlVerb::Drop, DdlObject::Table) {
            let dropped = self.effects.iter().map(|effect| &effect.name).filter(|table| self.passes(table));
            return Ok(Rendering::Instead(dropped.map(drop_table).collect()));
        }
        Err(Error::lasting(format!(
            "the {statement} changes {other} too, which the filters leave out; take that table in, or end the range \
             before it with --to"
        )))
    }

    fn passes(&self, table: &TableName) -> bool {
        self.filter.for_table(table, self.schema.folds_case()).is_some()
    }

    fn leave_out(&mut self, effect: &Effect, statement: &str) -> Result<String> {
        if effect.removal == Some(Removal::Partial) {
            return Err(needs_ddl(&effect.name, statement));
        } else if !bears_on_rows(effect) {
            return Ok(String::new());
        }
        for table in effect.tables() {
            self.left_out.insert(self.schema.key(table).into_owned(), statement.to_owned());
        }
        Ok(comment(&format!("The {statement}, on {}, is left out. OUTPUT_DDL=true prints it.", effect.name)))
    }

    /// Other tables may be in the database, so it is never dropped, and may be there already.
    fn for_part_of_database(&mut self, origin: &Origin, change: &DdlChange) -> String {
        let database = self.schema.database_key(&change.effect.name.database);
        let mut drops = String::new();
        if change.effect.removal.is_some() {
            let known = self.earlier_schema.tables().map(|(table, _)| table).chain(&self.printed_tables);
            let wanted: BTreeSet<_> = known.filter(|table| table.database == database && self.passes(table)).collect();
            drops = wanted.into_iter().map(drop_table).collect();
            self.deferred.remove(&database);
        }
        let text = origin.sql.to_utf8();
        let verb = Regex::new(r"(?is)^.*?\b(DATABASE|SCHEMA)\b(\s+IF\s+NOT\s+EXISTS)?").expect("the pattern is valid");
        let deferred = match change.kind {
            DdlKind(DdlVerb::Create, DdlObject::Database) => {
                format!("{}\n;\n", verb.replace(&text, "CREATE DATABASE IF NOT EXISTS"))
            }
            DdlKind(DdlVerb::Alter, DdlObject::Database) => {
                format!("USE {};\n{text}\n;\n", quote_identifier(&database))
            }
            _ => return drops,
        };
        self.deferred.entry(database).or_default().push_str(&deferred);
        drops
    }
}

fn tables_of(effect: &Effect) -> impl Iterator<Item = &TableName> {
    let exchanged = match &effect.change {
        TableChange::Unknown { exchanged } => exchanged.as_ref(),
        _ => None,
    };
    effect.tables().chain(exchanged)
}

/// Whether later row changes could come out otherwise on a table that has not had this DDL.
fn bears_on_rows(effect: &Effect) -> bool {
    let same_rows = |(before, after): (&Arc<TableDef>, &Arc<TableDef>)| {
        before.columns == after.columns && before.cascades == after.cascades
    };
    match &effect.change {
        _ if effect.removal.is_some() || effect.renamed_to.is_some() => true,
        TableChange::None | TableChange::Created | TableChange::Dropped => false,
        TableChange::Altered(summary) => {
            summary.columns.iter().any(|origin| matches!(origin, ColumnOrigin::Clipped(_)))
                || !effect.before.as_ref().zip(effect.after.as_ref()).is_some_and(same_rows)
        }
        TableChange::Renamed | TableChange::Unknown { .. } => effect.before.is_some() || effect.after.is_none(),
    }
}

fn drop_table(name: &TableName) -> String {
    format!("DROP TABLE IF EXISTS {};\n", name.quoted())
}

fn needs_ddl(table: &TableName, statement: &str) -> Error {
    Error::usage(format!(
        "the rows of {table} would not come out right without the {statement}; set OUTPUT_DDL=true, or choose a range \
         on one side of it"
    ))
}
