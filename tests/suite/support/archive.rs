//! What the tests of archives share.

use std::ops::RangeInclusive;

use super::binferry::{Binferry, Run, column};
use super::database::Database;

/// Gives each row of the table `t` a log of its own, and so leaves the newest log with no change.
pub fn one_log_each(database: &mut Database, ids: RangeInclusive<u32>) {
    if *ids.start() == 1 {
        database.run("CREATE TABLE t (id INT PRIMARY KEY, s LONGTEXT)");
    }
    ids.for_each(|id| database.run(&format!("INSERT t VALUES ({id}, REPEAT(SHA2({id}, 256), 20)); FLUSH BINARY LOGS")));
    database.await_binlog_checkpoint();
}

/// One that reads the server's folder, and has the archive `kept`.
pub fn with_archive(database: &Database) -> Binferry {
    Binferry::on(database.logs()).with_all("BINLOG_ARCHIVE=kept; OUTPUT_ID=1")
}

#[track_caller]
pub fn archive(binferry: &Binferry) -> Run {
    binferry.run(["archive", "--once"]).ok()
}

#[track_caller]
pub fn ids(run: Run) -> String {
    column(&run.messages(), "id").join(" ")
}
