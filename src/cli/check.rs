//! `binferry check`: tries each thing that a run needs, and sends and saves nothing.

use std::time::Duration;

use super::settings::Variables;
use super::{run, say};
use crate::error::{Error, Result};
use crate::pipeline::Reading;
use crate::pipeline::names::schema_file::SchemaFile;
use crate::pipeline::walk::{Group, Walker};
use crate::schema::Record;
use crate::sink::Target;
use crate::source::server::Catalog;
use crate::state::Checkpoint;

#[derive(Default)]
struct Report {
    failures: Vec<Error>,
}

impl Report {
    fn line(&mut self, part: &str, outcome: Result<String>) -> Result<()> {
        match outcome {
            Ok(finding) => say(format!("ok    {part:9} {finding}")),
            // A wrong setting fails every part that needs it, and is told once.
            Err(error) if self.failures.iter().any(|told| told.to_string() == error.to_string()) => {
                say(format!("FAIL  {part:9} as above"))
            }
            Err(error) => say(format!("FAIL  {part:9} {error}")).map(|()| self.failures.push(error)),
        }
    }
}

pub fn check(variables: &Variables) -> Result<()> {
    let (mut report, reading) = (Report::default(), variables.reading());
    let valid = || {
        variables.engine(&reading.clone()?, variables.format()?)?;
        variables.schedule(true, false).and(variables.producer()).and(variables.monitor_address())
    };
    report.line("settings", valid().map(|_| "all are valid".into()))?;
    let saved = variables.state_folder().and_then(|folder| state(&folder));
    report.line(
        "state",
        saved.clone().map(|saved| {
            saved.progress.position.map_or("none is saved yet".into(), |position| format!("saved at {position}"))
        }),
    )?;
    report
        .line("source", reading.clone().and_then(|reading| source(variables, &reading, saved.unwrap_or_default())))?;
    report.line("schema", reading.and_then(|reading| schema(variables, &reading)))?;
    report.line("producer", producer(variables))?;
    report.failures.first().map_or(Ok(()), |first| {
        Err(Error::new(first.kind(), "the check has failed; each FAIL line says how to mend it"))
    })
}

fn state(folder: &std::path::Path) -> Result<Checkpoint> {
    let existing = folder.ancestors().find(|path| path.is_dir()).unwrap_or(".".as_ref());
    tempfile::tempfile_in(existing).map_err(|error| {
        Error::usage(format!(
            "cannot write in {}: {error}; set STATE_DIR to a folder that binferry can write",
            existing.display()
        ))
    })?;
    Ok(Checkpoint::load(folder)?.unwrap_or_default())
}

fn source(variables: &Variables, reading: &Reading, saved: Checkpoint) -> Result<String> {
    let mut settings = variables.source()?;
    settings.spool.window_bytes = 64 << 10;
    let mut source = settings.open();
    let listing = source.list(saved.progress.position.as_ref().map(|position| &position.log))?;
    settings.require_logs(&listing)?;
    Walker::new(&mut *source, &listing, &reading.rules, saved.progress.position, saved.progress.gtids)
        .next(&mut Group::default())?;
    Ok(format!(
        "{} binlogs, up to {}",
        listing.logs.len(),
        listing.logs.last().map(|newest| source.describe(newest)).unwrap_or_default()
    ))
}

fn schema(variables: &Variables, reading: &Reading) -> Result<String> {
    let mut findings = vec!["the logs' own DDL and metadata".to_owned()];
    if let Some(path) = &reading.schema.file {
        let dump = SchemaFile { path, reading, source: &variables.source()? }.read(false)?;
        let tables = dump.schema.records().filter(|record| matches!(record, Record::Table { .. })).count();
        let is_dated = dump.position.is_some() || reading.schema.file_at.is_some();
        findings.push(format!(
            "{tables} tables in SCHEMA_FILE{}",
            if is_dated { "" } else { ", which is undated (set SCHEMA_FILE_AT)" }
        ));
    }
    if let Some(server) = &reading.schema.server {
        let (tables, format, account) = Catalog::with(server, |catalog| {
            Ok((catalog.tables()?, catalog.variable("binlog_format")?, catalog.account()?))
        })?;
        let tables = tables.iter().filter(|name| reading.policy.filter.for_table(name).is_some()).count();
        findings.push(format!("{tables} tables on {}", server.address()));
        findings.extend((tables == 0).then(|| format!("if there are more, run: GRANT SELECT ON *.* TO {account}")));
        findings.extend((format != "ROW").then(|| format!("binlog_format is {format}, and ROW would give whole rows")));
    }
    Ok(findings.join("; "))
}

fn producer(variables: &Variables) -> Result<String> {
    let (mut producer, runtime) = (variables.producer()?, run::runtime()?);
    producer.common.timeout = producer.common.timeout.min(Duration::from_secs(10));
    let mut sink = producer.target.build(&producer.common, runtime.handle());
    let outcome = match &producer.target {
        // Any request would be a message, so only the connection is tried.
        Target::Http(http) => {
            let (host, port) =
                (http.url.host_str().unwrap_or_default(), http.url.port_or_known_default().unwrap_or(80));
            let connected = crate::source::net::connect(host.trim_matches(['[', ']']), port, producer.common.timeout);
            connected.map(drop).map_err(|error| {
                Error::unavailable(format!("{} cannot be reached: {error}; check PRODUCER_HOST", sink.describe()))
            })
        }
        Target::File(file) => {
            let probe = tempfile::tempfile_in(file.path.parent().unwrap_or(&file.path));
            probe.map(drop).map_err(|error| {
                Error::usage(format!("cannot write beside {}: {error}; check PRODUCER_HOST", file.path.display()))
            })
        }
        _ => sink.open(),
    };
    sink.close();
    outcome.map(|()| sink.describe())
}
