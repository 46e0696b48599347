//! Runs the parts of the check in order, and prints a line for each.

use std::path::Path;

use super::files::{try_file, try_folder};
use super::producer::try_producer;
use super::tables;
use crate::cli::say;
use crate::cli::settings::Variables;
use crate::driver::trial::{self, Trial};
use crate::error::{Error, Result};
use crate::state::{Checkpoint, Progress};

#[derive(Default)]
struct Report {
    failures: Vec<Error>,
}

impl Report {
    fn line(&mut self, part: &str, outcome: Result<String>) -> Result<()> {
        let error = match outcome {
            Ok(finding) => return say(format!("ok    {part:9} {finding}")),
            Err(error) => error,
        };
        // A wrong setting fails every part that needs it, and is told once.
        if self.failures.iter().any(|told| told.to_string() == error.to_string()) {
            return say(format!("FAIL  {part:9} as above"));
        }
        say(format!("FAIL  {part:9} {error}"))?;
        self.failures.push(error);
        Ok(())
    }
}

pub fn check(variables: &Variables) -> Result<()> {
    let mut report = Report::default();
    report.line("settings", try_settings(variables).map(|()| "all are valid".into()))?;

    let saved = variables.state_folder().and_then(|folder| try_state(&folder));
    report.line("state", saved.as_ref().map(|saved| describe_state(&saved.progress)).map_err(Error::clone))?;

    let trial = try_source(variables, &saved.unwrap_or_default());
    report.line("source", trial.as_ref().map(describe_source).map_err(Error::clone))?;

    let findings =
        variables.reading().and_then(|reading| tables::examine(&reading, variables.source(), trial.as_ref().ok()));
    report.line("schema", findings.as_ref().map(|findings| findings.facts.join("; ")).map_err(Error::clone))?;
    for warning in findings.iter().flat_map(|findings| &findings.warnings) {
        say(format!("warn  {:9} {warning}", "schema"))?;
    }

    report.line("producer", try_producer(variables))?;
    match report.failures.first() {
        Some(first) => Err(Error::new(first.kind(), "the check has failed; each FAIL line says how to mend it")),
        None => Ok(()),
    }
}

fn try_settings(variables: &Variables) -> Result<()> {
    variables.engine(&variables.reading()?, variables.format()?)?;
    variables.schedule(true, false)?;
    variables.producer()?;
    variables.health_timeout.duration()?;
    for setting in [&variables.metrics_file, &variables.dead_letter_file] {
        if let Some(path) = setting.path() {
            try_file(&path).map_err(|problem| setting.wrong(problem))?;
        }
    }
    Ok(())
}

fn try_state(folder: &Path) -> Result<Checkpoint> {
    let existing = folder.ancestors().find(|path| path.is_dir()).unwrap_or(".".as_ref());
    try_folder(existing).map_err(|error| {
        Error::usage(format!(
            "cannot write in {}: {error}; STATE_DIR must be a folder with room that binferry can write",
            existing.display()
        ))
    })?;
    Ok(Checkpoint::load(folder)?.unwrap_or_default())
}

fn describe_state(saved: &Progress) -> String {
    match (&saved.bookmark.position, saved.awaited_start()) {
        (None, _) => "none is saved yet".into(),
        (Some(position), None) => format!("saved at {position}, so START_FROM is not used"),
        (Some(position), Some(start)) => {
            format!("saved at {position}; changes are passed over until START_FROM {start}")
        }
    }
}

fn try_source(variables: &Variables, saved: &Checkpoint) -> Result<Trial> {
    let mut reading = variables.reading()?;
    reading.rules.requires_start = true;
    let schedule = variables.schedule(true, false)?;
    let resume_point = match &schedule.state_folder {
        Some(folder) => saved.resume_point(folder, &reading.rules.keys, reading.schema.name_case()?)?,
        None => None,
    };
    trial::run(&schedule.source, &reading, schedule.start.as_ref(), resume_point, &saved.delivered)
}

fn describe_source(trial: &Trial) -> String {
    let count = trial.listing.logs.len();
    let extent = trial.stopped_at.as_ref().map(|position| format!("; read as far as {position}")).unwrap_or_default();
    format!("{count} binlog{}, up to {}{extent}", if count == 1 { "" } else { "s" }, trial.newest)
}
