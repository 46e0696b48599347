//! `binferry check`: tries each thing that a run needs, and sends and saves nothing.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::settings::Variables;
use super::{run, say};
use crate::driver::poller::Start;
use crate::error::{Error, Result};
use crate::reader::{LogReader, ScannedTransaction};
use crate::resolver::schema_file::SchemaFile;
use crate::scan::ReadOptions;
use crate::schema::Record;
use crate::sink::Target;
use crate::source::folder::folder_of;
use crate::source::server::Catalog;
use crate::state::{Checkpoint, Progress};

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
        variables.schedule(true, false).and(variables.producer()).and(variables.monitor_address())?;
        [&variables.metrics_file, &variables.dead_letter_file].into_iter().try_for_each(|setting| {
            setting.path().map_or(Ok(()), |path| writable(&path).map_err(|problem| setting.wrong(problem)))
        })
    };
    report.line("settings", valid().map(|_| "all are valid".into()))?;
    let saved = variables.state_folder().and_then(|folder| state(&folder));
    report.line("state", saved.as_ref().map(|saved| describe(&saved.progress)).map_err(Error::clone))?;
    report
        .line("source", reading.clone().and_then(|reading| source(variables, &reading, saved.unwrap_or_default())))?;
    report.line("schema", reading.and_then(|reading| schema(variables, &reading)))?;
    report.line("producer", producer(variables))?;
    report.failures.first().map_or(Ok(()), |first| {
        Err(Error::new(first.kind(), "the check has failed; each FAIL line says how to mend it"))
    })
}

/// Tries a file without making or changing it.
fn writable(path: &Path) -> Result<(), String> {
    let probe =
        if path.exists() { File::options().append(true).open(path) } else { tempfile::tempfile_in(folder_of(path)) };
    probe
        .map(drop)
        .map_err(|error| format!("it cannot be written: {error}; expected a file in a folder that binferry can write"))
}

fn describe(saved: &Progress) -> String {
    match (&saved.position, saved.awaited_start()) {
        (None, _) => "none is saved yet".into(),
        (Some(position), None) => format!("saved at {position}, so START_FROM is not used"),
        (Some(position), Some(start)) => {
            format!("saved at {position}; changes are passed over until START_FROM {start}")
        }
    }
}

fn state(folder: &Path) -> Result<Checkpoint> {
    let existing = folder.ancestors().find(|path| path.is_dir()).unwrap_or(".".as_ref());
    tempfile::tempfile_in(existing).map_err(|error| {
        Error::usage(format!(
            "cannot write in {}: {error}; set STATE_DIR to a folder that binferry can write",
            existing.display()
        ))
    })?;
    Ok(Checkpoint::load(folder)?.unwrap_or_default())
}

fn source(variables: &Variables, reading: &ReadOptions, saved: Checkpoint) -> Result<String> {
    let mut settings = variables.source()?;
    settings.spool.window_bytes = 64 << 10;
    let mut source = settings.open();
    let listing = source.list(saved.progress.position.as_ref().map(|position| &position.log))?;
    settings.require_logs(&listing)?;
    if let (None, Ok(Start::At(start))) = (&saved.progress.position, variables.start()) {
        listing.require_start(Some(&start))?;
    }
    LogReader::new(&mut *source, &listing, &reading.rules, saved.progress.position, saved.progress.gtids)
        .next(&mut ScannedTransaction::default())?;
    Ok(format!(
        "{} binlog{}, up to {}",
        listing.logs.len(),
        if listing.logs.len() == 1 { "" } else { "s" },
        listing.logs.last().map(|newest| source.describe(newest)).unwrap_or_default()
    ))
}

fn schema(variables: &Variables, reading: &ReadOptions) -> Result<String> {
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
        let passing = tables.iter().filter(|name| reading.policy.filter.for_table(name).is_some()).count();
        findings.push(format!("{passing} tables on {} pass the filters", server.address()));
        findings.extend((passing == 0).then(|| format!("check the filters, or run: GRANT SELECT ON *.* TO {account}")));
        for (rule, _) in reading.policy.masks.0.iter().filter(|(rule, _)| !tables.iter().any(|name| rule.names(name))) {
            log::warn!("the masking rule {} names no table that the server shows; check its spelling", rule.text);
        }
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
        Target::File(file) => writable(&file.path)
            .map_err(|problem| Error::usage(format!("PRODUCER_HOST names {}, and {problem}", file.path.display()))),
        _ => sink.open(),
    };
    sink.close();
    outcome.map(|()| sink.describe())
}
