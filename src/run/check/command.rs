//! Runs the parts of the check in order, and prints a line for each.

use std::path::Path;
use std::time::Duration;

use super::{loads, tables};
use crate::base::error::{Error, Result};
use crate::base::files::{try_file, try_folder};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::input::options::ReadOptions;
use crate::messages::delivery::check_receiver;
use crate::messages::sink::SinkContext;
use crate::pipeline::driver::Beginning;
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::routing::Routing;
use crate::pipeline::runtime;
use crate::run::config::{self, NamedPairs, PollerConfig, Producer, ProducerKind, Resources};
use crate::run::dry_run::{self, DryRun};
use crate::run::poller::Schedule;
use crate::run::rewind::with_past_if_rewound;
use crate::run::{outcomes, require_whole_log};
use crate::state::{Checkpoint, Progress};
use crate::tables::CopyContext;

const LONGEST_PRODUCER_WAIT: Duration = Duration::from_secs(10);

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

    let saved = config::state_folder(pairs).and_then(|folder| try_state(&folder));
    report.line("state", saved.as_ref().map(|saved| describe_state(&saved.progress)).map_err(Error::clone))?;

    let saved = saved.unwrap_or_default();
    let receiver = try_producer(pairs, &saved);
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

    if let Ok(TriedSource { schedule, options, beginning, dry_run }) = &tried {
        let mut costs = Vec::new();
        if let Some(outcome) = loads::examine(schedule, options, beginning, dry_run, &mut costs).transpose() {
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
    config::worker_pool(pairs, &config.options, config.format, &Routing::None)?;
    let files = [
        ("METRICS_FILE", config.monitoring.own.metrics_file),
        ("DEAD_LETTER_FILE", config.schedule.delivery.dead_letter_file),
    ];
    for (name, path) in files {
        if let Some(Err(error)) = path.as_deref().map(try_file) {
            let problem = format!("it cannot be written: {error}; expected a file in a folder that binferry can write");
            return Err(pairs.invalid(name, problem));
        }
    }
    Ok(())
}

struct TriedReceiver {
    description: String,
    most_message_bytes: usize,
}

fn try_producer(pairs: &Pairs, saved: &Checkpoint) -> Result<TriedReceiver> {
    let producer = Producer::new(pairs)?;
    producer.require_own_state(&config::state_folder(pairs)?, &saved.delivered)?;
    let Producer { kind, mut settings, .. } = producer;
    settings.timeout = settings.timeout.min(LONGEST_PRODUCER_WAIT);
    let runtime = runtime::start()?;
    let config = match kind {
        ProducerKind::Sink(config) => config,
        ProducerKind::Copy(config) => {
            let options = config::read_options(pairs)?;
            let context =
                CopyContext { config, options, metrics: SharedMetrics::default(), runtime: runtime.handle().clone() };
            return Ok(TriedReceiver {
                description: crate::tables::check(&context, saved)?,
                most_message_bytes: usize::MAX,
            });
        }
    };
    let context = SinkContext {
        settings,
        runtime: runtime.handle().clone(),
        metrics: SharedMetrics::default(),
        state_folder: None,
    };
    let mut sink = config.build(&context)?;
    let accepted_gaps = config::read_options(pairs).map(|options| options.reader.accepted_gaps).unwrap_or_default();
    let outcome = config.check(&mut *sink, context.settings.timeout).and_then(|()| match &saved.delivered.sink {
        Some(position) => check_receiver(&mut *sink, position, &saved.delivered, &accepted_gaps).map(drop),
        None => Ok(()),
    });
    let most_message_bytes = sink.limits().message_bytes;
    sink.close();
    outcome.map(|()| TriedReceiver { description: sink.describe(), most_message_bytes })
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

struct TriedSource {
    schedule: Schedule,
    options: ReadOptions,
    beginning: Beginning,
    dry_run: DryRun,
}

fn try_source(
    pairs: &Pairs,
    mut options: ReadOptions,
    saved: &Checkpoint,
    receivers_limit: usize,
) -> Result<TriedSource> {
    options.reader.requires_start = true;
    let schedule = config::schedule(pairs, true, false)?;
    let name_case = options.schema.name_case()?;
    let resume_point = match &schedule.state_folder {
        Some(folder) => saved.resume_point(folder, &options.reader.keys, name_case)?,
        None => None,
    };
    let dump = schedule.loads.dump.as_deref();
    require_whole_log(&options, name_case)?;
    let start = schedule.start.resolve(resume_point.is_none(), &options)?;
    let mut beginning = Beginning::find(resume_point, &saved.delivered, start.as_ref(), dump, &options, name_case)?;
    let options = with_past_if_rewound(&options, &saved.progress, schedule.state_folder.as_deref())?;
    beginning.check_rules(&schedule.source, &options)?;
    let pool = config::worker_pool(pairs, &options, config::poller_format(pairs)?, &Routing::None)?;
    let stops_at_large_message = schedule.delivery.dead_letter_file.is_none() && !config::is_copy(pairs);
    let limit =
        if stops_at_large_message { receivers_limit.min(schedule.delivery.max_message_bytes) } else { usize::MAX };
    let dry_run = dry_run::run(&schedule.source, &options, &beginning, &pool, limit)?;
    Ok(TriedSource { schedule, options, beginning, dry_run })
}

fn describe_source(dry_run: &DryRun) -> String {
    let count = dry_run.listing.logs.len();
    let extent = dry_run.stopped_at.as_ref().map(|position| format!("; read as far as {position}")).unwrap_or_default();
    format!("{count} binlog{}, up to {}{extent}", if count == 1 { "" } else { "s" }, dry_run.newest)
}
