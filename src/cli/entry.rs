//! From the process's arguments to a command, and from its outcome to an exit code.

use std::io::Write;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use super::arguments::{Cli, Command, Range, bound};
use super::{
    archive, dead_letters, finish, health, help, inspect, logging, maxwell_bootstrap, poll, read, restore, rewind,
    snapshot, state, status, verify,
};
use crate::base::error::{Error, ErrorKind, Result, show_remedies};
use crate::base::memory;
use crate::base::settings::Pairs;
use crate::pipeline::metrics::SharedMetrics;
use crate::recovery::redo;
use crate::recovery::undo::{OnConflict, UndoChoices, undo};
use crate::run::config::{self, NamedPairs, inspection_options};
use crate::run::hosts::with_chosen_host;
use crate::run::pipeline::Flags;
use crate::run::{check, supervisor};

/// Runs the `binferry` program with this process's arguments and environment, and returns its exit code.
pub fn run_command_line() -> ExitCode {
    memory::return_large_blocks();
    let cli = Cli::parse();
    show_remedies();
    if cli.command.is_some() && (cli.once || cli.replay) {
        Cli::command().error(clap::error::ErrorKind::ArgumentConflict, "--once and --replay take no command").exit();
    }
    // The parser sees no conflict if one comes before the command and the other after it.
    if cli.pipelines.is_some() && cli.config.is_some() {
        Cli::command().error(clap::error::ErrorKind::ArgumentConflict, "--pipelines does not go with --config").exit();
    }
    let Err(error) = start(cli) else { return ExitCode::SUCCESS };
    let code = match error.kind() {
        ErrorKind::Stopped => return ExitCode::SUCCESS,
        ErrorKind::Lasting => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Unavailable => 75,
    };
    log::error!(exit_code = code, cause = error.message(), cure = error.advice(); "{error}");
    ExitCode::from(code)
}

fn start(cli: Cli) -> Result<()> {
    let metrics = SharedMetrics::default();
    let maxwell_flags = match &cli.command {
        Some(Command::MaxwellBootstrap(arguments)) => maxwell_bootstrap::options(arguments).map(Some),
        _ => Ok(None),
    };
    let loaded = match cli.command {
        // A wrong setting must not keep anyone from the help.
        Some(Command::Help(_) | Command::Completions { .. }) => {
            Ok(config::Loaded { pairs: Pairs::default(), warnings: Vec::new() })
        }
        _ => maxwell_flags.and_then(|flags| config::load(cli.config.as_deref(), flags)),
    };
    logging::start(loaded.as_ref().ok().map(|loaded| &loaded.pairs), &metrics)?;
    let config::Loaded { pairs, warnings } = loaded?;
    for warning in warnings {
        log::warn!("{warning}");
    }
    let flags = Flags { once: cli.once, replay: cli.replay };
    let pipelines = cli.pipelines.map(|path| config::read_pipelines(&path, &pairs)).transpose()?;
    match (cli.command, pipelines) {
        (None, None) => poll::poll(&pairs, flags, cli.to.map(|text| bound("--to", &text, &[])).transpose()?, &metrics),
        (None, Some(pipelines)) => supervisor::poll_all(&pairs, &pipelines, flags),
        (Some(command), None) => execute(command, &pairs),
        (Some(command), Some(pipelines)) => execute_for(&pipelines, command, &pairs),
    }
}

fn execute_for(pipelines: &[NamedPairs], command: Command, common: &Pairs) -> Result<()> {
    match (command, pipelines) {
        (Command::Check, _) => check::check_all(pipelines),
        (Command::Status(output), _) => status::status_of_all(pipelines, output.json),
        (command @ (Command::Health | Command::Completions { .. } | Command::Help(_)), _) => execute(command, common),
        (command, [only]) => execute(command, &only.pairs),
        _ => Err(Error::usage(format!(
            "this command is for one pipeline; give its file, as in --pipelines {}",
            pipelines[0].file.display()
        ))),
    }
}

fn execute(command: Command, pairs: &Pairs) -> Result<()> {
    let needs_no_server = matches!(
        command,
        Command::DeadLetters { .. } | Command::State(_) | Command::Health | Command::Completions { .. }
    );
    let pairs = &if needs_no_server { pairs.clone() } else { with_chosen_host(pairs) };
    match command {
        Command::Read(range) => read::read(pairs, &range.log_range(pairs)?),
        Command::Check => check::check(pairs),
        Command::Status(output) => status::status(pairs, output.json),
        Command::Snapshot(arguments) => snapshot::snapshot(pairs, arguments),
        Command::Verify { tables, repair } => verify::verify(pairs, &tables, repair),
        Command::Finish { force } => finish::finish(pairs, force),
        Command::MaxwellBootstrap(arguments) => maxwell_bootstrap::bootstrap(pairs, *arguments),
        Command::State(command) => state::state(pairs, &command),
        Command::DeadLetters { resend, output } => dead_letters::dead_letters(pairs, resend, output.json),
        Command::Health => health::health(pairs),
        Command::Help(arguments) => help::help(&arguments),
        Command::Files { paths, output } => {
            let range = Range { paths, ..Range::default() };
            inspect::files(&inspection_options(pairs)?, &range.log_range(pairs)?, output.json)
        }
        Command::Events { range, skip, limit, output } => {
            let wanted = skip..skip.saturating_add(limit.unwrap_or(u64::MAX));
            inspect::events(&inspection_options(pairs)?, &range.log_range(pairs)?, wanted, output.json)
        }
        Command::Stats { range, output } => {
            inspect::stats(&inspection_options(pairs)?, &range.log_range(pairs)?, output.json)
        }
        Command::Sql { range, undo: false, .. } => redo::sql(&inspection_options(pairs)?, &range.log_range(pairs)?),
        Command::Sql {
            range,
            undo: true,
            skip_conflicts,
            overwrite_conflicts,
            allow_lost_children,
            fire_triggers,
            time_zone,
        } => {
            let on_conflict = match (skip_conflicts, overwrite_conflicts) {
                (true, _) => OnConflict::Skip,
                (_, true) => OnConflict::Overwrite,
                _ => OnConflict::Stop,
            };
            let choices = UndoChoices {
                on_conflict,
                allows_lost_children: allow_lost_children,
                fires_triggers: fire_triggers,
                time_zone,
            };
            undo(inspection_options(pairs)?, range.log_range(pairs)?, &choices)
        }
        Command::History { table, key, range, output } => {
            inspect::history(inspection_options(pairs)?, range.log_range(pairs)?, &table, &key, output.json)
        }
        Command::Search(arguments) => inspect::search(pairs, arguments),
        Command::Archive(arguments) => archive::archive(pairs, &arguments),
        Command::Restore(arguments) => restore::restore(pairs, arguments),
        Command::Rewind { place, dry_run } => rewind::rewind(pairs, &place, dry_run),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "binferry", &mut script);
            std::io::stdout().write_all(&script).map_err(Error::output)
        }
    }
}
