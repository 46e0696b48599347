//! Runs the parts of the check in order, and prints a line for each.

use super::{loads, tables};
use crate::base::error::{Error, Result};
use crate::base::files::try_file;
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::input::options::ReadOptions;
use crate::pipeline::destination::{RunContext, Tried};
use crate::pipeline::driver::Beginning;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::routing::Routing;
use crate::pipeline::runtime;
use crate::run::config::{self, NamedPairs, PollerConfig, Resources};
use crate::run::dry_run::{self, DryRun};
use crate::run::poller::Schedule;
use crate::run::rewind::with_past_if_rewound;
use crate::run::{outcomes, require_whole_log};
use crate::state::{Checkpoint, Progress, SharedStore, StateStore};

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

pub fn check(pairs: &Pairs) -> Result<()> {
    check_parts(pairs, |_| Ok(()))
}

pub fn check_all(pipelines: &[NamedPairs]) -> Result<()> {
    let mut resources = Resources::default();
    outcomes::for_each(pipelines, |pipeline| {
        say(format!("[{}]", pipeline.name))?;
        check_parts(&pipeline.pairs, |config| resources.claim(&pipeline.name, config))
    })
}

/// Each part reads the settings that it needs, so a wrong one does not keep the other parts from being tried.
fn check_parts(pairs: &Pairs, claim: impl FnOnce(&PollerConfig) -> Result<()>) -> Result<()> {
    let mut report = Report::default();
    report.line("settings", try_settings(pairs, claim).map(|()| "all are valid".into()))?;

    let saved = config::state_store(pairs).and_then(|store| try_state(&*store));
    report.line("state", saved.as_ref().map(|saved| describe_state(&saved.progress)).map_err(Error::clone))?;

    // A state that cannot be had is not missing, so the receiver's mark says nothing.
    let mut unknown = Checkpoint::default();
    unknown.delivered.count = 1;
    let receiver = try_destination(pairs, saved.as_ref().unwrap_or(&unknown));
    let saved = saved.unwrap_or_default();
    let most_message_bytes = receiver.as_ref().map_or(usize::MAX, |receiver| receiver.most_message_bytes);
    let options = config::poller_options(pairs);
    let tried = options.clone().and_then(|options| try_source(pairs, options, &saved, most_message_bytes));
    let dry_run = tried.as_ref().map(|tried| &tried.dry_run).map_err(Error::clone);
    report.line("source", dry_run.clone().map(describe_source))?;

    let findings = options.and_then(|options| tables::examine(&options, config::source_settings(pairs), dry_run.ok()));
    report.line("schema", findings.as_ref().map(|findings| findings.facts.join("; ")).map_err(Error::clone))?;
    for warning in findings.iter().flat_map(|findings| &findings.warnings) {
        say(format!("warn  {:9} {warning}", "schema"))?;
    }

    if let Ok(TriedSource { schedule, store, options, beginning, dry_run }) = &tried {
        let mut costs = Vec::new();
        if let Some(outcome) = loads::examine(schedule, options, store, beginning, dry_run, &mut costs).transpose() {
            report.line("snapshot", outcome)?;
        }
        for cost in costs {
            say(format!("warn  {:9} {cost}", "snapshot"))?;
        }
    }

    // What the trial has warned of, a run would too.
    for warning in tried.iter().flat_map(|tried| tried.options.warnings.all()) {
        say(format!("warn  {:9} {warning}", "source"))?;
    }
    report.line("producer", receiver.map(|receiver| receiver.description))?;
    match report.failures.first() {
        Some(first) => Err(Error::new(first.kind(), "the check has failed; each FAIL line says how to mend it")),
        None => Ok(()),
    }
}

fn try_settings(pairs: &Pairs, claim: impl FnOnce(&PollerConfig) -> Result<()>) -> Result<()> {
    let config = PollerConfig::new(pairs, true, false)?;
    claim(&config)?;
    // The destination's own file is tried with the destination.
    let mut files = config.destination.files();
    files.retain(|&(name, _)| name != "PRODUCER_HOST");
    for (name, path) in
        config.monitoring.own.metrics_file.as_deref().map(|path| ("METRICS_FILE", path)).into_iter().chain(files)
    {
        try_file(path).map_err(|error| {
            pairs.invalid(
                name,
                format!("it cannot be written: {error}; expected a file in a folder that binferry can write"),
            )
        })?;
    }
    Ok(())
}

fn try_destination(pairs: &Pairs, saved: &Checkpoint) -> Result<Tried> {
    let destination = config::destination(pairs)?;
    destination.require_own_state(&*config::state_store(pairs)?, &saved.delivered)?;
    let runtime = runtime::start()?;
    // A sink can be tried though a filter is wrong.
    let options = config::read_options(pairs)
        .or_else(|error| if config::is_copy(pairs) { Err(error) } else { Ok(ReadOptions::default()) })?;
    destination
        .check(&RunContext { options, metrics: SharedMetrics::default(), runtime: runtime.handle().clone() }, saved)
}

fn try_state(store: &dyn StateStore) -> Result<Checkpoint> {
    store.try_writing()?;
    Ok(Checkpoint::load(store)?.unwrap_or_default())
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

struct TriedSource {
    schedule: Schedule,
    store: SharedStore,
    options: ReadOptions,
    beginning: Beginning,
    dry_run: DryRun,
}

fn try_source(
    pairs: &Pairs,
    mut options: ReadOptions,
    saved: &Checkpoint,
    most_message_bytes: usize,
) -> Result<TriedSource> {
    options.reader.requires_start = true;
    let schedule = config::schedule(pairs, true, false)?;
    let name_case = options.schema.name_case()?;
    let store = config::state_store(pairs)?;
    let resume_point = saved.resume_point(&*store, &options.reader.keys, name_case)?;
    let dump = schedule.loads.dump.as_deref();
    require_whole_log(&options, name_case)?;
    let start = schedule.start.resolve(resume_point.is_none(), &options)?;
    let mut beginning = Beginning::find(resume_point, &saved.delivered, start.as_ref(), dump, &options, name_case)?;
    let options = with_past_if_rewound(&options, &saved.progress, Some(&store))?;
    beginning.check_rules(&schedule.source, &options)?;
    let format =
        config::destination(pairs).map(|destination| destination.format()).or_else(|_| config::output_format(pairs))?;
    let pool = config::worker_pool(pairs, &options, format, &Routing::None)?;
    let dry_run = dry_run::run(&schedule.source, &options, &beginning, &pool, most_message_bytes)?;
    Ok(TriedSource { schedule, store, options, beginning, dry_run })
}

fn describe_source(dry_run: &DryRun) -> String {
    let count = dry_run.listing.logs.len();
    let extent = dry_run.stopped_at.as_ref().map(|position| format!("; read as far as {position}")).unwrap_or_default();
    format!("{count} binlog{}, up to {}{extent}", if count == 1 { "" } else { "s" }, dry_run.newest)
}
