//! Finds what a load would meet, without reading a row.

use super::connection::{Attempt, Setback};
use super::server_tables::ServerTables;
use super::table::{Method, Table};
use super::tables::TableSource;
use crate::base::error::{Error, Remedy, Result};
use crate::input::options::ReadOptions;
use crate::schema::Schema;
use crate::schema::sql::TableName;
use crate::state::loads::Request;

pub const CHECK_FILTER_SPELLING: Remedy = Remedy::new(
    "Check its spelling in DATABASE_NAME, INCLUDE_DBS, INCLUDE_TABLES or FILTER, and the right to SELECT it",
);
const GIVE_DATABASE: Remedy = Remedy::new("Set DATABASE_HOST, DATABASE_USER and DATABASE_PASSWORD");

pub struct Preflight<'a> {
    source: ServerTables,
    options: &'a ReadOptions,
    schema: &'a Schema,
}

/// What a load that can be made will be like.
pub struct Trial {
    pub estimated_rows: u64,
    /// What it costs beyond its reads.
    pub cost: Option<&'static str>,
}

impl<'a> Preflight<'a> {
    /// `writer` is the id of the server that wrote the log, if that is known.
    pub fn connect(options: &'a ReadOptions, schema: &'a Schema, writer: Option<u32>) -> Result<Self> {
        let mut source = ServerTables::new(options.schema.server.as_ref().ok_or_else(lack_of_server)?);
        source.planner()?.require_writer_of_log(writer)?;
        Ok(Self { source, options, schema })
    }

    pub fn incomplete_tables(&mut self) -> Result<Vec<TableName>> {
        incomplete_tables(&mut self.source, self.schema, self.options)
    }

    /// `None` if there is no such table.
    pub fn try_request(&mut self, request: &Request) -> Result<Option<Trial>> {
        require_published(&request.table, self.schema, self.options)?;
        self.try_table(request).map_err(Setback::into_error)
    }

    pub fn no_such_table(name: &TableName) -> Error {
        Error::usage(format!("{name} cannot be loaded: there is no such table"))
    }

    fn try_table(&mut self, request: &Request) -> Attempt<Option<Trial>> {
        let described = Table::describe(self.source.planner()?, &request.table, request.condition.as_deref(), false)?;
        let Some(table) = described else { return Ok(None) };
        self.source.planner()?.log_end()?;
        if matches!(table.method, Method::Lock | Method::LockedStart) {
            match self.source.planner()?.lock(&table.name) {
                Ok(()) => drop(self.source.planner()?.run("UNLOCK TABLES", &table.name)?),
                // The right to lock is checked before the lock is waited for.
                Err(Setback::Stale(_)) => {}
                Err(setback) => return Err(setback),
            }
        }
        Ok(Some(Trial { estimated_rows: table.estimated_rows, cost: table.cost() }))
    }
}

pub(super) fn lack_of_server() -> Error {
    Error::usage("a load reads its rows from a database server, and none is given").with_remedy(GIVE_DATABASE)
}

pub(super) fn require_published(name: &TableName, schema: &Schema, options: &ReadOptions) -> Result<()> {
    match options.policy.filter.by_settings(&schema.key(name), schema.folds_case()) {
        Some(_) => Ok(()),
        None => Err(Error::usage(format!("{name} cannot be loaded: the filters leave it out"))),
    }
}

/// The server hides a table that the account may not read, so those that the log has shown are added. A table may come
/// twice. This warns of each name that the filters ask for in vain.
pub fn known_tables(mut tables: Vec<TableName>, schema: &Schema, options: &ReadOptions) -> Vec<TableName> {
    tables.extend(schema.tables().filter(|(_, table)| !table.is_merge()).map(|(name, _)| name.clone()));
    for problem in options.policy.filter.unmet_includes(&tables, schema.folds_case()) {
        options.warnings.warn_once(&problem, &TableName::default(), || CHECK_FILTER_SPELLING.after(&problem));
    }
    tables
}

/// The published tables that have been neither loaded nor followed from their creation.
pub(super) fn incomplete_tables(
    source: &mut dyn TableSource,
    schema: &Schema,
    options: &ReadOptions,
) -> Result<Vec<TableName>> {
    let mut tables = known_tables(source.names()?, schema, options);
    tables.retain(|name| require_published(name, schema, options).is_ok());
    if tables.is_empty() {
        let account = source.account()?;
        options.warnings.warn_once("nothing to load", &TableName::default(), || {
            format!("no table is loaded: the server shows {account} none that passes the filters; check those, and its right to SELECT")
        });
    }
    let mut incomplete: Vec<_> =
        tables.iter().filter(|name| !schema.is_complete(name)).map(|name| schema.key(name).into_owned()).collect();
    incomplete.sort();
    incomplete.dedup();
    Ok(incomplete)
}
