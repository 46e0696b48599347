//! Holds the filters and the masks against the tables that are known, and looks at the server's settings.

use crate::base::error::{Error, Result};
use crate::change::EXCLUDE_COLUMN;
use crate::change::mask::Mask;
use crate::input::options::ReadOptions;
use crate::input::resolver::SchemaFile;
use crate::input::source::SourceSettings;
use crate::input::source::server::{self, Catalog};
use crate::pipeline::load::CHECK_FILTER_SPELLING;
use crate::run::dry_run::DryRun;
use crate::schema::sql::TableName;
use crate::schema::{Record, Schema};

pub struct Findings {
    pub facts: Vec<String>,
    pub warnings: Vec<String>,
}

/// All that is known of the tables, from every source.
struct Inventory {
    schema: Schema,
    tables: Vec<TableName>,
    /// A dump or the server has listed the tables, so one that is not here does not exist.
    is_complete: bool,
    logs_cascades: bool,
    omits_generated_columns: bool,
    /// The server's account, if it is shown no table at all.
    blind_account: Option<String>,
}

pub fn examine(options: &ReadOptions, source: Result<SourceSettings>, dry_run: Option<&DryRun>) -> Result<Findings> {
    let mut findings = Findings { facts: vec!["the logs' own DDL and metadata".to_owned()], warnings: Vec::new() };
    let name_case = options.schema.name_case()?;
    let mut inventory = Inventory {
        schema: dry_run.map_or_else(|| Schema::new(name_case), |dry_run| Schema::clone(&dry_run.schema)),
        tables: Vec::new(),
        is_complete: false,
        logs_cascades: false,
        omits_generated_columns: false,
        blind_account: None,
    };
    if let Some(path) = &options.schema.file {
        let dump = SchemaFile { path, options, source: &source? }.read(name_case)?;
        let is_dated = dump.place.bound().is_some() || options.schema.file_at.is_some();
        let dating = if is_dated { "" } else { ", which is undated (set SCHEMA_FILE_AT)" };
        findings.facts.push(format!("{} tables in SCHEMA_FILE{dating}", dump.schema.tables().count()));
        for (name, definition) in dump.schema.tables() {
            if inventory.schema.table(name).is_none() {
                inventory.schema.replay(&Record::Table { name: name.clone(), definition: definition.clone() });
            }
        }
        inventory.is_complete = true;
    }
    if let Some(server) = &options.schema.server {
        let shown_by = options.schema.schema_host.as_ref().unwrap_or(server);
        let read = |catalog: &mut Catalog| inventory.take_from(catalog, shown_by, options, &mut findings);
        match &options.schema.schema_host {
            Some(host) => _ = server::read_level_with_log(host, server, read)?,
            None => Catalog::with(server, read)?,
        }
        Catalog::with(server, |catalog| examine_settings(catalog, options, &mut findings))?;
    }
    inventory.tables.extend(inventory.schema.tables().map(|(name, _)| name.clone()));
    inventory.tables.extend(dry_run.iter().flat_map(|dry_run| &dry_run.seen).cloned());
    inventory.check_filters(options, &mut findings)?;
    inventory.list_cascades(options, &mut findings);
    inventory.list_omitted_columns(options, &mut findings);
    Ok(findings)
}

fn examine_settings(catalog: &mut Catalog, options: &ReadOptions, findings: &mut Findings) -> Result<()> {
    if options.policy.requires_whole_rows
        && let Some(obstacle) = catalog.obstacle_to_whole_rows()?
    {
        return Err(Error::usage(format!("this OUTPUT_FORMAT needs whole rows, but the server has {obstacle}")));
    }
    let format = catalog.variable("binlog_format")?;
    if format != "ROW" {
        findings.facts.push(format!("binlog_format is {format}, and ROW would give whole rows"));
    }
    if let Some(needed) =
        catalog.optional_variable("slave_connections_needed_for_purge")?.filter(|needed| needed != "0")
    {
        findings.warnings.push(format!(
            "slave_connections_needed_for_purge is {needed}, and binferry does not stay connected as a replica does, so \
             the server may never expire a binlog and fill its disk; with no replicas, set it to 0"
        ));
    }
    Ok(())
}

impl Inventory {
    fn passes(&self, name: &TableName, options: &ReadOptions) -> bool {
        options.policy.filter.for_table(name, self.schema.folds_case()).is_some()
    }

    fn take_from(
        &mut self,
        catalog: &mut Catalog,
        server: &server::Settings,
        options: &ReadOptions,
        findings: &mut Findings,
    ) -> Result<()> {
        let names = catalog.tables()?;
        let passing = names.iter().filter(|name| self.passes(name, options)).count();
        findings.facts.push(format!("{passing} tables on {} pass the filters", server.address()));
        if names.is_empty() {
            self.blind_account = Some(catalog.account()?);
        }
        self.is_complete |= !names.is_empty();
        for name in names {
            if self.passes(&name, options)
                && let Some(record) = catalog.table(&name)?
            {
                self.schema.replay(&record);
            }
            self.tables.push(name);
        }
        self.logs_cascades = catalog.logs_cascades()?;
        let version = catalog.variable("version")?;
        self.omits_generated_columns = version.contains("MariaDB") && !version.starts_with("10.");
        Ok(())
    }

    fn check_filters(&self, options: &ReadOptions, findings: &mut Findings) -> Result<()> {
        if let Some(account) = &self.blind_account {
            findings.warnings.push(format!("the server shows no table; run there: GRANT SELECT ON *.* TO {account}"));
        }
        if self.is_complete {
            let unmet = options.policy.filter.unmet_includes(&self.tables, self.schema.folds_case());
            findings.warnings.extend(unmet.iter().map(|problem| CHECK_FILTER_SPELLING.after(problem)));
        }
        let everything = crate::change::filter::Filter::default();
        let mut publishable = self.tables.iter().filter(|table| everything.for_table(table, false).is_some());
        if publishable.next().is_none() || self.tables.iter().any(|table| self.passes(table, options)) {
            return Ok(());
        }
        Err(Error::usage(
            "no known table passes the filters, so nothing would be published; check the filters, and DATABASE_NAME",
        ))
    }

    fn list_omitted_columns(&self, options: &ReadOptions, findings: &mut Findings) {
        if !self.omits_generated_columns || !options.policy.requires_whole_rows {
            return;
        }
        let mut lines = Vec::new();
        for (name, table) in self.schema.tables().filter(|(name, _)| self.passes(name, options)) {
            for column in table.columns.iter().filter(|column| column.generated) {
                if !matches!(options.policy.masks.of(name, &column.name, &self.schema), Some(Mask::Drop)) {
                    let problem =
                        format!("a row of {name} that lacks {} would stop the run", column.name.escape_debug());
                    lines.push(EXCLUDE_COLUMN.after(&problem));
                }
            }
        }
        lines.sort();
        findings.warnings.extend(lines);
    }

    fn list_cascades(&self, options: &ReadOptions, findings: &mut Findings) {
        let mut lines = Vec::new();
        // A copy carries cascades out.
        let policy = &options.policy;
        let misses_cascades = !self.logs_cascades
            && !policy.feeds_copy
            && !policy.publishes_cascades
            && policy.addressing.outbox.is_none();
        for (name, table) in self.schema.tables().filter(|(name, _)| misses_cascades && self.passes(name, options)) {
            for cascade in &table.cascades {
                let key = if cascade.name.is_empty() {
                    "a foreign key".into()
                } else {
                    format!("the foreign key {}", cascade.name.escape_debug())
                };
                lines.push(format!(
                    "{key} of {name} cascades from {}, and the rows that it changes are not in the log",
                    cascade.parent
                ));
            }
        }
        lines.sort();
        findings.warnings.extend(lines);
    }
}
