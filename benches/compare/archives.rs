//! Reading an archive, searching, and what an index and a bucket's listing cost.

use std::process::Command;
use std::time::Duration;

use crate::measure::{READ, Race, command, peak_mib, seconds, table};
use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::proxy::Proxy;
use crate::support::seaweed::Seaweed;
use crate::workloads::{Workloads, sysbench};

const ARCHIVE: &[&str] = &["archive", "--once"];

pub fn costs(workloads: &Workloads) {
    reading(workloads);
    searching(workloads);
    one_table_in_a_hundred_logs();
    idle_bucket();
}

fn reading(workloads: &Workloads) {
    table(
        "Log | Archiving | Peak MiB | Stored share | `read`, plain | `read`, archive | Ratio | Peak MiB | `zstd -dc` alone",
    );
    for name in ["oltp", "bulk", "wide", "mixed", "huge"] {
        let binferry = workloads.binferry(name, 1).with("BINLOG_ARCHIVE", "kept");
        let archiving = seconds(&mut command(&binferry, ARCHIVE));
        let peak = peak_mib(&binferry.with("BINLOG_ARCHIVE", "again"), ARCHIVE);
        let stored = binferry.path("kept/mariadb-bin.000001.zst");
        let share = 100 * stored.metadata().unwrap().len() / workloads.file(name).metadata().unwrap().len();
        let mut zstd = Command::new("zstd");
        zstd.arg("-dc").arg(stored);
        let race = Race::run(11, [command(&binferry, READ), command(&binferry, &["read", "kept"]), zstd]);
        let ([plain, packed, unpacking], [_, ratio, _]) = (race.median_times(), race.ratios());
        let reading_peak = peak_mib(&binferry, &["read", "kept"]);
        println!(
            "| {name} | {archiving:.1} s | {peak} | {share} % | {plain:.2} s | {packed:.2} s | {ratio:.2} | {reading_peak} | {unpacking:.2} s |"
        );
    }
}

fn searching(workloads: &Workloads) {
    table("Log | `search` | `mariadb-binlog -v` into `grep` | Ratio");
    for (name, text) in [("oltp", "54321"), ("oltp", "ann@example.com"), ("wide", "ann@example.com")] {
        let binferry = workloads.binferry(name, 1);
        let mut peer = Command::new("bash");
        peer.env("LC_ALL", "C").arg("-c").arg(format!(
            "mariadb-binlog --no-defaults -v --base64-output=decode-rows {} | grep -cF {text} || true",
            workloads.file(name).display()
        ));
        let race = Race::run(5, [command(&binferry, &["search", text, "logs"]), peer]);
        let ([own, theirs], [_, ratio]) = (race.median_times(), race.ratios());
        println!("| {name}, `{text}` | {own:.2} s | {theirs:.1} s | {ratio:.0} |");
    }
}

fn one_table_in_a_hundred_logs() {
    let mut database =
        Database::start("--innodb-flush-log-at-trx-commit=0 --innodb-buffer-pool-size=1G --innodb-log-file-size=512M");
    database.run("GRANT ALL ON d.* TO cdc; CREATE TABLE quiet (id INT PRIMARY KEY)");
    database.run("SET GLOBAL max_binlog_size = 3 << 20");
    sysbench(&database, "prepare", 0);
    database.run("INSERT quiet VALUES (5)");
    while database.rows("SHOW BINARY LOGS").len() < 100 {
        sysbench(&database, "run", 2000);
    }
    let binferry = Binferry::on(database.logs()).with_all("BINLOG_ARCHIVE=kept; MAX_CONSUMERS=2");
    seconds(&mut command(&binferry, ARCHIVE));
    let history = command(&binferry, &["history", "d.quiet", "--key", "id=5", "kept"]);
    let race = Race::run(11, [history, command(&binferry, &["read", "kept"])]);
    let ([one, all], [_, ratio]) = (race.median_times(), race.ratios());
    table("`history` of a table in one of 100 logs | `read` of all | Ratio");
    println!("| {one:.3} s | {all:.2} s | 1/{ratio:.0} |");
}

fn idle_bucket() {
    const PASSES: u32 = 10;
    let (mut database, seaweed) = (Database::start(""), Seaweed::start());
    let proxy = Proxy::to(seaweed.port);
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    seaweed.put("db/mariadb-bin.[000001-010000]", &database.log(1));
    let binferry =
        Seaweed::reach(&Binferry::on("s3://logs/db"), proxy.port).with_all("EXECUTE_INTERVAL=1; START_FROM=latest");
    let binferry = database.reach(&binferry);
    let _poller = binferry.start();
    crate::support::wait_until("a position", || !binferry.checkpoint().is_empty());
    std::thread::sleep(Duration::from_millis(1500));
    let first = proxy.take_downloaded();
    std::thread::sleep(Duration::from_secs(PASSES.into()));
    let idle = proxy.take_downloaded() / u64::from(PASSES);
    table("Logs in the bucket | Bytes fetched by the first pass | By an idle pass");
    println!("| 10,000 | {first} | {idle} |");
    binferry.assert_no_error();
}
