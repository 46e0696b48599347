//! The command line.

mod check;
mod inspect;
mod logging;
mod progress;
mod read;
mod remedy;
mod run;
mod settings;
mod status;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use crate::driver::LogRange;
use crate::error::{Error, ErrorKind, Result};
use crate::metrics::SharedMetrics;
use crate::position::Bound;
use crate::source::{SourceSettings, folder};
use settings::Variables;

const EXAMPLES: &str = "\
Examples:
  binferry read /var/lib/mysql
      Print every change in a folder as JSON lines.
  BINLOG_SOURCE=/var/lib/mysql PRODUCER_HOST=amqp://user:password@localhost:5672/ binferry
      Follow the folder and publish to RabbitMQ until stopped.
  DATABASE_HOST=db DATABASE_USER=cdc DATABASE_PASSWORD=secret PRODUCER_HOST=stdout binferry --once
      Fetch what is new from a server, print it, and exit.
  binferry sql --undo --from '2026-01-31 23:30' --to '2026-01-31 23:35' /var/lib/mysql
      Print the SQL that takes back five minutes of changes.

Settings are environment variables, or lines of a .env file in the working folder; docs/settings.md lists them.
Exit codes: 0 done, 1 bad data or another lasting failure, 2 wrong usage or settings, 75 try again later.";

/// Turns MariaDB binlogs into JSON change messages. With no command, it polls and publishes until it is stopped.
#[derive(Parser)]
#[command(name = "binferry", version, after_help = EXAMPLES)]
struct Cli {
    /// Make one pass over what is there now, then exit
    #[arg(long)]
    once: bool,
    /// Read and save no state, and start at START_FROM
    #[arg(long)]
    replay: bool,
    /// Take settings from a Maxwell config.properties
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print the changes in files or folders as JSON lines, with no state and no broker
    #[command(
        after_help = "Examples:\n  binferry read /var/lib/mysql\n  INCLUDE_TABLES=orders binferry read --from 0-1-500 mariadb-bin.0000*"
    )]
    Read(Range),
    /// Try the settings, the source, the schema and the producer
    Check,
    /// Show the saved position and the backlog
    Status(Json),
    /// List binlogs with their time spans, GTIDs and server versions
    Files {
        /// Files or folders [default: the folder in BINLOG_SOURCE]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        output: Json,
    },
    /// List events, like SHOW BINLOG EVENTS
    Events {
        #[command(flatten)]
        range: Range,
        /// Leave out the first N events
        #[arg(long, value_name = "N", default_value_t = 0)]
        skip: u64,
        /// Show at most N events
        #[arg(long, value_name = "N")]
        limit: Option<u64>,
        #[command(flatten)]
        output: Json,
    },
    /// Count changes by table and over time, and find the largest and longest transactions
    Stats {
        #[command(flatten)]
        range: Range,
        #[command(flatten)]
        output: Json,
    },
    /// Print the changes as SQL; nothing is ever executed
    Sql {
        #[command(flatten)]
        range: Range,
        /// Print the reverse of the changes, newest first
        #[arg(long)]
        undo: bool,
    },
    /// Ask a running binferry at MONITOR_ADDR whether it is healthy
    Health,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
struct Json {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
struct Range {
    /// Binlog files, .gz or .zst archives, or folders [default: the folder in BINLOG_SOURCE]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Start at FILE:OFFSET, after a GTID, or at a date and time
    #[arg(long, value_name = "PLACE")]
    from: Option<String>,
    /// End before FILE:OFFSET, with a GTID, or at a date and time
    #[arg(long, value_name = "PLACE")]
    to: Option<String>,
}

impl Range {
    fn log_range(&self, variables: &Variables) -> Result<LogRange> {
        let paths = if self.paths.is_empty() {
            let folder = variables.binlog_source.path().filter(|path| path.is_dir());
            vec![folder.ok_or_else(|| Error::usage("give files or a folder, or set BINLOG_SOURCE to a folder"))?]
        } else {
            self.paths.clone()
        };
        let is_clock = |path: &&PathBuf| {
            let text = path.to_string_lossy();
            text.contains(':') && text.split(':').all(|part| part.parse::<u8>().is_ok()) && !path.exists()
        };
        if let Some(clock) = paths.iter().find(is_clock) {
            return Err(Error::usage(format!("{} is no file; put a date and its time in quotes", clock.display())));
        }
        let place = |text: &str| match (text.parse::<u64>(), &paths[..]) {
            (Ok(offset), [file]) if !file.is_dir() => format!("{}:{offset}", file.display()).parse::<Bound>(),
            (Ok(_), _) => Err("a bare offset needs a single file; write FILE:OFFSET".into()),
            _ => text.parse(),
        };
        let bound = |flag: &str, text: &Option<String>| {
            let parse =
                |text: &String| place(text).map_err(|problem| Error::usage(format!("{flag} {text}: {problem}")));
            text.as_ref().map(parse).transpose()
        };
        let source =
            |location| SourceSettings { basename: variables.binlog_basename.text(), ..SourceSettings::local(location) };
        Ok(LogRange {
            from: bound("--from", &self.from)?,
            to: bound("--to", &self.to)?,
            sources: folder::locations(&paths)?.into_iter().map(source).collect(),
            is_exact: false,
        })
    }
}

/// Runs the `binferry` program with this process's arguments and environment, and returns its exit code.
pub fn run_command_line() -> ExitCode {
    let cli = Cli::parse();
    crate::error::set_wording(remedy::wording);
    if cli.command.is_some() && (cli.once || cli.replay) {
        Cli::command().error(clap::error::ErrorKind::ArgumentConflict, "--once and --replay take no command").exit();
    }
    let (variables, stats) = (Variables::load(cli.config.as_deref()), SharedMetrics::default());
    let logging = logging::start(variables.as_ref().ok(), &stats);
    let Err(error) = logging.and(variables).and_then(|variables| execute(cli, &variables, &stats)) else {
        return ExitCode::SUCCESS;
    };
    let code = match error.kind() {
        ErrorKind::Stopped => return ExitCode::SUCCESS,
        ErrorKind::Lasting => 1,
        ErrorKind::Usage => 2,
        ErrorKind::Unavailable => 75,
    };
    log::error!("{error}");
    ExitCode::from(code)
}

fn execute(cli: Cli, variables: &Variables, stats: &SharedMetrics) -> Result<()> {
    variables.remarks.iter().for_each(|remark| log::warn!("{remark}"));
    match cli.command {
        None => run::poll(variables, cli.once, cli.replay, stats),
        Some(Command::Read(range)) => read::read(variables, &range.log_range(variables)?),
        Some(Command::Check) => check::check(variables),
        Some(Command::Status(output)) => status::status(variables, output.json),
        Some(Command::Health) => status::health(variables),
        Some(Command::Files { paths, output }) => inspect::files(
            &variables.reading()?,
            &Range { paths, from: None, to: None }.log_range(variables)?,
            output.json,
        ),
        Some(Command::Events { range, skip, limit, output }) => inspect::events(
            &variables.reading()?,
            &range.log_range(variables)?,
            skip..skip.saturating_add(limit.unwrap_or(u64::MAX)),
            output.json,
        ),
        Some(Command::Stats { range, output }) => {
            inspect::stats(&variables.reading()?, &range.log_range(variables)?, output.json)
        }
        Some(Command::Sql { range, undo: false }) => inspect::sql(&variables.reading()?, &range.log_range(variables)?),
        Some(Command::Sql { range, undo: true }) => inspect::undo(variables.reading()?, range.log_range(variables)?),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "binferry", &mut script);
            std::io::stdout().write_all(&script).map_err(Error::output)
        }
    }
}

/// Prints a line, where `println!` would panic on a closed pipe.
fn say(line: impl std::fmt::Display) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").map_err(Error::output)
}

fn local_time(seconds: u32) -> String {
    Bound::Time(seconds.into()).to_string()
}
