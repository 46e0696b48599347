//! Restores into the targets that copies use.

use super::binferry::{Binferry, Run};
use super::copy::Target;
use super::database::{Database, is_mysql};

/// Writes `dump.sql`, with the place and all programs.
pub fn dump(source: &Database, binferry: &Binferry, what: &str) -> String {
    let place = if is_mysql() { "--source-data=2" } else { "--master-data=2" };
    let dump = source.dump(&format!("--single-transaction --hex-blob --routines --events {place} {what}"));
    binferry.write("dump.sql", &dump);
    dump
}

/// The server must be one of `Target::database`.
pub fn url(target: &Target) -> String {
    match target {
        Target::Database(database) => format!("mariadb://restorer:secret@127.0.0.1:{}", database.port),
        _ => target.url(target.port()),
    }
}

/// An empty server of the source's own kind, with an account that has all rights.
pub fn spare_server(extra: &str) -> Target {
    let mut database = Database::start(&format!("--skip-log-bin --event-scheduler=ON {extra}"));
    database.run("DROP DATABASE d; CREATE USER restorer IDENTIFIED BY 'secret'; GRANT ALL ON *.* TO restorer");
    Target::Database(Box::new(database))
}

pub fn empty(target: &mut Target) {
    match target {
        Target::Database(_) => target.run("DROP DATABASE IF EXISTS d"),
        Target::Postgres(_) => target.run("DROP SCHEMA IF EXISTS d CASCADE"),
        Target::Sqlite(_) => *target = Target::sqlite(),
    }
}

/// `arguments` are words with spaces between them.
pub fn restore(binferry: &Binferry, source: &Database, target: &Target, arguments: &str) -> Run {
    let (logs, url) = (source.logs(), url(target));
    binferry.run(["restore", logs.to_str().unwrap(), "--into", &url].into_iter().chain(arguments.split_whitespace()))
}
