//! The commands and their flags. The doc comments here are the help text.

use std::path::{Path, PathBuf};

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;
use crate::binlog::position::{Bound, parse_gtid};
use crate::input::source::SourceSettings;
use crate::pipeline::driver::LogRange;
use crate::run::config::{inspected_source, sources_at};

const EXAMPLES: &str = "\
Examples:
  binferry read /var/lib/mysql
      Print every change in a folder as JSON lines.
  BINLOG_SOURCE=/var/lib/mysql PRODUCER_HOST=amqp://user:password@localhost:5672/ binferry
      Follow the folder and publish to RabbitMQ until stopped.
  BINLOG_SOURCE=mariadb://cdc:secret@db/shop PRODUCER_HOST=sqlite:copy.db binferry --once
      Bring a copy of a database up to date, and exit.
  binferry restore /var/lib/mysql --dump nightly.sql --table shop.orders --into orders.sqlite
      Bring a dropped table back.
  binferry history shop.orders --key id=5 /var/lib/mysql
      Show each change of one row, with its statement and its GTID.
  binferry sql --undo --transaction 0-1-4712 /var/lib/mysql
      Print the SQL that takes back one transaction.

Settings are environment variables, or lines of a .env file in the working folder. A first run needs two:
  BINLOG_SOURCE  The folder of the binlogs, or a server as mariadb://user:password@host
  PRODUCER_HOST  Where changes go: stdout, amqp://user:password@host/, postgres://…, sqlite:FILE and others
`binferry help settings` lists them all, and `binferry check` tries them.

Exit codes: 0 done, 1 bad data or another lasting failure, 2 wrong usage or settings, 75 try again later.";

/// Turns MariaDB binlogs into change messages, copies and restored tables. With no command, it polls and publishes until it is stopped.
#[derive(Parser)]
#[command(name = "binferry", version, after_help = EXAMPLES, disable_help_subcommand = true)]
pub struct Cli {
    /// Make one pass over what is there now, then exit
    #[arg(long)]
    pub once: bool,
    /// With --once, end before FILE:OFFSET, with a GTID, or at a time
    #[arg(long, value_name = "PLACE", requires = "once", conflicts_with = "pipelines")]
    pub to: Option<String>,
    /// Start at START_FROM whatever position is saved, and save nothing
    #[arg(long)]
    pub replay: bool,
    /// Take settings from a Maxwell config.properties
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Run a pipeline for each NAME.env in this folder, or for this one file
    #[arg(long, global = true, value_name = "FOLDER", conflicts_with = "config")]
    pub pipelines: Option<PathBuf>,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print the changes in binlogs as JSON lines, saving no position
    #[command(
        after_help = "Examples:\n  binferry read /var/lib/mysql\n  INCLUDE_TABLES=orders binferry read --from 0-1-500 mariadb-bin.0000*"
    )]
    Read(Range),
    /// Try the settings, the source, the schema and the producer
    Check,
    /// Show the saved position and the backlog
    Status(Json),
    /// Ask for the rows that tables have now; the poller sends them beside the stream
    #[command(
        after_help = "Examples:\n  binferry snapshot shop.orders shop.people\n  binferry snapshot shop.orders --where \"made >= '2026-01-01'\"\n  binferry snapshot --list"
    )]
    Snapshot(SnapshotArguments),
    /// Compare a copy with its source while both are live, and print the tables and keys that differ
    #[command(after_help = "Examples:\n  binferry verify\n  binferry verify shop.orders --repair")]
    Verify {
        /// The tables to compare [default: all that are copied]
        #[arg(value_name = "DB.TABLE")]
        tables: Vec<String>,
        /// Load the rows that differ again; the exit code is still 1 if any did
        #[arg(long)]
        repair: bool,
    },
    /// End a migration: catch up, verify, and give the target its defaults, identities, foreign keys and checks
    Finish {
        /// Go on though the source is still being written, or the target refuses a statement
        #[arg(long)]
        force: bool,
    },
    /// Ask for a load through Maxwell's bootstrap table, with the flags of maxwell-bootstrap
    MaxwellBootstrap(Box<BootstrapArguments>),
    /// List binlogs with their time spans, GTIDs and server versions
    Files {
        /// Files or folders [default: BINLOG_SOURCE]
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
        /// Leave rows that have changed since as they are, and undo the others
        #[arg(long, requires = "undo", conflicts_with = "overwrite_conflicts")]
        skip_conflicts: bool,
        /// Undo rows that have changed since too, giving up those later changes
        #[arg(long, requires = "undo")]
        overwrite_conflicts: bool,
        /// Go on where the log lacks rows that a foreign key deleted or emptied in cascade
        #[arg(long, requires = "undo")]
        allow_lost_children: bool,
        /// Go on where the script would set a trigger off
        #[arg(long, requires = "undo")]
        fire_triggers: bool,
        /// The time zone in which the server is to work out stored generated columns, such as +09:00
        #[arg(long, requires = "undo", value_name = "ZONE", allow_hyphen_values = true)]
        time_zone: Option<String>,
    },
    /// Show each change of one row: when, which columns from what to what, and by which statement
    #[command(
        after_help = "Examples:\n  binferry history shop.people --key id=5\n  binferry history shop.items --key order_id=7 --key line=2 /var/lib/mysql"
    )]
    History {
        /// The row's table; put a name that has a dot in backticks
        #[arg(value_name = "DB.TABLE")]
        table: String,
        /// One column of the primary key, with its value; give each of them
        #[arg(long, value_name = "COLUMN=VALUE", required = true)]
        key: Vec<String>,
        #[command(flatten)]
        range: Range,
        #[command(flatten)]
        output: Json,
    },
    /// Find the changes that have a value, before or after, in any table
    #[command(
        after_help = "Examples:\n  binferry search ann@example.com --type delete\n  binferry search 'DROP TABLE' --sql --from '2h ago' /var/lib/mysql"
    )]
    Search(SearchArguments),
    /// Build tables as they were at any moment, from a dump and the logs after it
    #[command(
        after_help = "Examples:\n  binferry restore /backups/binlogs --dump nightly.sql.gz --to '2026-01-31 23:30' --into shop.sqlite --table shop.orders\n  binferry restore s3://backups/binlogs --dump nightly.sql.gz --skip 0-1-4712 --into mariadb://root@spare"
    )]
    Restore(RestoreArguments),
    /// Keep BINLOG_ARCHIVE filled with the logs of BINLOG_SOURCE
    Archive(ArchiveArguments),
    /// Move the saved position back, so that changes are sent again under the names that they had
    #[command(after_help = "Examples:\n  binferry rewind '2026-01-31 23:30' --dry-run\n  binferry rewind 0-1-4711")]
    Rewind {
        /// FILE:OFFSET, a GTID to go on after, a date and time, or earliest
        place: String,
        /// Only say what it would do
        #[arg(long)]
        dry_run: bool,
    },
    /// List the messages in DEAD_LETTER_FILE that have not been sent again
    DeadLetters {
        /// Send them to PRODUCER_HOST; they arrive after newer changes
        #[arg(long, conflicts_with = "json")]
        resend: bool,
        #[command(flatten)]
        output: Json,
    },
    /// Move a state between stores, or back it up
    #[command(subcommand)]
    State(StateCommand),
    /// Ask a running binferry at MONITOR_ADDR whether it is healthy
    Health,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Explain a command; `binferry help settings` lists every setting with its default
    Help(HelpArguments),
}

#[derive(Args)]
pub struct HelpArguments {
    /// A command, or `settings`
    pub topic: Vec<String>,
    /// Print the settings as the manual's tables
    #[arg(long, hide = true)]
    pub markdown: bool,
    /// Write the manual pages to this folder
    #[arg(long, hide = true, value_name = "FOLDER")]
    pub write_manual: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// Copy the state of CLIENT_ID to a place that has none; it works beside a running poller
    Copy {
        /// What STATE_DIR or STATE_URL would be
        from: String,
        /// The same
        to: String,
    },
}

#[derive(Args)]
pub struct RestoreArguments {
    /// Binlog files in any compression, a folder, a tar, s3:// or sftp:// [default: BINLOG_SOURCE]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// A file or folder from mariadb-dump, mysqldump, mydumper or MySQL Shell [default: the tables that the logs create]
    #[arg(long, value_name = "PATH")]
    pub dump: Option<PathBuf>,
    /// Where the dump was taken, if it does not say: FILE:OFFSET or GTIDs
    #[arg(long, value_name = "PLACE")]
    pub from: Option<String>,
    /// End before FILE:OFFSET, with a GTID, or at a time [default: the end of the logs, or of a dropped --table]
    #[arg(long, value_name = "PLACE")]
    pub to: Option<String>,
    /// An SQLite file, or a mariadb://, mysql:// or postgres:// URL [default: PRODUCER_HOST, whose password
    /// other users cannot see]
    #[arg(long, value_name = "TARGET")]
    pub into: Option<String>,
    /// Restore only this table, by the name that it had at the end; it may be repeated
    #[arg(long, value_name = "DB.TABLE")]
    pub table: Vec<String>,
    /// Leave this transaction out; it may be repeated
    #[arg(long, value_name = "GTID")]
    pub skip: Vec<String>,
    /// Another name on the target, as in shop=old_shop or shop.orders=old_orders [default: COPY_RENAME]
    #[arg(long, value_name = "OLD=NEW")]
    pub rename: Vec<String>,
    /// The source's system time zone, such as +09:00, for changes that were logged as text [default: the target's]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    pub time_zone: Option<String>,
}

#[derive(Args)]
pub struct SearchArguments {
    /// A whole value, in any case
    #[arg(allow_negative_numbers = true)]
    pub text: String,
    /// Look only in this table; it may be repeated
    #[arg(long, value_name = "DB.TABLE")]
    pub table: Vec<String>,
    /// Look only in columns of this name; it may be repeated
    #[arg(long, value_name = "NAME", conflicts_with = "sql")]
    pub column: Vec<String>,
    /// Look only at changes of these types
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', ignore_case = true)]
    pub types: Vec<ChangeType>,
    /// Also find the text as a part of a value
    #[arg(long)]
    pub contains: bool,
    /// Look for the text in each change's statement, and not in its values
    #[arg(long)]
    pub sql: bool,
    #[command(flatten)]
    pub range: Range,
    #[command(flatten)]
    pub output: Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ChangeType {
    Insert,
    Update,
    Delete,
    Truncate,
    Ddl,
}

#[derive(Args)]
#[group(multiple = false)]
pub struct ArchiveArguments {
    /// Store what is there now, then exit
    #[arg(long)]
    pub once: bool,
    /// Read the archive through, and fail if it has a gap or damage
    #[arg(long)]
    pub check: bool,
    /// Make the indexes that are missing or wrong
    #[arg(long)]
    pub reindex: bool,
}

#[derive(Args)]
pub struct SnapshotArguments {
    /// The tables to load; put a name that has a dot in backticks
    #[arg(value_name = "DB.TABLE", required_unless_present_any = ["list", "cancel"], conflicts_with_all = ["list", "cancel"])]
    pub tables: Vec<String>,
    /// Load only the rows for which this holds
    #[arg(long = "where", value_name = "SQL", conflicts_with_all = ["list", "cancel"])]
    pub condition: Option<String>,
    /// Show the loads that are under way, waiting or lately ended
    #[arg(long, conflicts_with = "cancel")]
    pub list: bool,
    /// Cancel the load with this id, or those of this table
    #[arg(long, value_name = "ID|DB.TABLE")]
    pub cancel: Option<String>,
    #[command(flatten)]
    pub output: Json,
}

#[derive(Args)]
#[command(rename_all = "snake_case")]
pub struct BootstrapArguments {
    /// The database of the table to load
    #[arg(long, required_unless_present_any = ["abort", "monitor"])]
    pub database: Option<String>,
    /// The table to load
    #[arg(long, required_unless_present_any = ["abort", "monitor"])]
    pub table: Option<String>,
    /// Load only the rows for which this holds
    #[arg(long = "where", value_name = "SQL")]
    pub condition: Option<String>,
    /// Text that every message of the load carries
    #[arg(long)]
    pub comment: Option<String>,
    /// Cancel the request with this id
    #[arg(long, value_name = "ID", conflicts_with = "monitor")]
    pub abort: Option<u64>,
    /// Follow the progress of the request with this id
    #[arg(long, value_name = "ID")]
    pub monitor: Option<u64>,
    /// Options as a JSON object, in the environment variable of this name
    #[arg(long, value_name = "NAME")]
    pub env_config: Option<String>,
    #[command(flatten)]
    pub options: MaxwellOptions,
}

// These mean what they do in a config.properties, and win over it.
#[derive(Args, serde::Serialize)]
#[command(rename_all = "snake_case", next_help_heading = "Maxwell's options")]
pub struct MaxwellOptions {
    #[arg(long)]
    host: Option<String>,
    #[arg(long)]
    port: Option<String>,
    #[arg(long)]
    user: Option<String>,
    #[arg(long)]
    password: Option<String>,
    #[arg(long)]
    replication_host: Option<String>,
    #[arg(long)]
    replication_port: Option<String>,
    #[arg(long)]
    replication_user: Option<String>,
    #[arg(long)]
    replication_password: Option<String>,
    #[arg(long)]
    schema_database: Option<String>,
    #[arg(long)]
    client_id: Option<String>,
    #[arg(long)]
    log_level: Option<String>,
}

#[derive(Args)]
pub struct Json {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Args, Default)]
pub struct Range {
    /// Binlog files in any compression, folders, tars, s3:// or sftp://, or - for standard input [default: BINLOG_SOURCE]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Start at FILE:OFFSET, after a GTID, or at a time such as '2026-01-31 23:30' or '2h ago'
    #[arg(long, value_name = "PLACE")]
    pub from: Option<String>,
    /// End before FILE:OFFSET, with a GTID, or at a time
    #[arg(long, value_name = "PLACE")]
    pub to: Option<String>,
    /// Take exactly this transaction
    #[arg(long, value_name = "GTID", conflicts_with_all = ["from", "to"])]
    pub transaction: Option<String>,
}

impl Range {
    pub fn log_range(&self, pairs: &Pairs) -> Result<LogRange> {
        let paths = &self.paths;
        if let Some(clock) = paths.iter().find(|path| is_time_of_day(path)) {
            return Err(Error::usage(format!("{} is no file; put a date and its time in quotes", clock.display())));
        }
        let only = self.transaction.as_deref().map(transaction).transpose()?;
        Ok(LogRange {
            from: self.from.as_deref().map(|text| bound("--from", text, paths)).transpose()?.or(only.clone()),
            to: self.to.as_deref().map(|text| bound("--to", text, paths)).transpose()?.or(only),
            sources: self.sources(pairs)?,
            is_exact: false,
        })
    }

    fn sources(&self, pairs: &Pairs) -> Result<Vec<SourceSettings>> {
        if !self.paths.is_empty() {
            return sources_at(&self.paths, pairs);
        }
        if !["BINLOG_SOURCE", "BINLOG_ARCHIVE", "DATABASE_HOST"].iter().any(|name| pairs.is_set(name)) {
            return Err(Error::usage("give files or a folder, or set BINLOG_SOURCE"));
        }
        Ok(vec![inspected_source(pairs)?])
    }
}

fn transaction(text: &str) -> Result<Bound> {
    let wrong = || Error::usage(format!("--transaction {text}: expected one GTID, such as 0-1-4712 or UUID:4712"));
    parse_gtid(text).map(Bound::Transaction).ok_or_else(wrong)
}

/// Without quotes, the shell makes a path of the second half of `2026-01-31 23:30`.
fn is_time_of_day(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text.contains(':') && text.split(':').all(|part| part.parse::<u8>().is_ok()) && !path.exists()
}

pub fn bound(flag: &str, text: &str, paths: &[PathBuf]) -> Result<Bound> {
    let parsed = match (text.parse::<u64>(), paths) {
        (Ok(offset), [file]) if !file.is_dir() => format!("{}:{offset}", file.display()).parse(),
        (Ok(_), _) => Err("a bare offset needs a single file; write FILE:OFFSET".into()),
        _ => text.parse(),
    };
    parsed.map_err(|problem| Error::usage(format!("{flag} {text}: {problem}")))
}
