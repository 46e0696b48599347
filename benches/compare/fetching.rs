//! A first start from the server, against a raw fetch of the same backlog.

use std::process::Command;

use crate::measure::{Race, command, seconds, table};
use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::proxy::Proxy;
use crate::workloads::{Workloads, sysbench};

const FIRST_START: &[&str] = &["--once", "--replay"];

pub fn first_start(_: &Workloads) {
    table(
        "Backlog | MB | mariadb-binlog --raw | binferry | Ratio | Bytes over the backlog | Logins | Server's log lines",
    );
    let mut database = Database::start(
        "--innodb-log-file-size=1G --innodb-buffer-pool-size=1G --innodb-flush-log-at-trx-commit=0 --max-binlog-size=64M",
    );
    database.run("GRANT ALL ON d.* TO cdc");
    sysbench(&database, "prepare", 0);
    sysbench(&database, "run", 75_000);
    compare("bulk and half of oltp, with their DDL", "", &mut database);
    database.purge();
    sysbench(&database, "run", 150_000);
    compare("oltp, with tables older than the log", "", &mut database);
    compare("The same with `SPOOL_MAX_BYTES=1G`", "SPOOL_MAX_BYTES=1G", &mut database);
    database.run("RESET MASTER; CREATE TABLE ticks (id INT) ENGINE=MyISAM");
    for (first, last) in [(0, 2000), (2000, 20_000)] {
        for id in first..last {
            database.run(&format!("INSERT ticks VALUES ({id}); FLUSH BINARY LOGS"));
        }
        compare(&format!("{last} files"), "", &mut database);
    }
}

fn compare(title: &str, settings: &str, database: &mut Database) {
    let logs = database.rows("SHOW BINARY LOGS");
    let backlog: f64 = logs.iter().map(|log| log[1].parse::<f64>().unwrap()).sum();
    let binferry = database.reach(&Binferry::on("server")).with("MAX_CONSUMERS", "2").with_all(settings);
    // On a disk, the peer spends most of its time creating and writing its copies.
    let copies = tempfile::tempdir_in("/dev/shm").unwrap();
    let mut raw = Command::new("mariadb-binlog");
    raw.args([
        "--no-defaults",
        "--raw",
        "--read-from-remote-server",
        "--to-last-log",
        "--host=127.0.0.1",
        "--user=cdc",
    ]);
    raw.arg("--password=p@ss $word").arg(format!("--port={}", database.port)).arg(&logs[0][0]);
    raw.current_dir(copies.path());
    let race = Race::run(5, [raw, command(&binferry, FIRST_START)]);
    let [peer, ours] = race.median_times();
    let [_, ratio] = race.ratios();

    let proxy = Proxy::to(database.port);
    let logins_before = logins(database);
    let lines_before = database.error_log().lines().count();
    seconds(&mut command(&binferry.with("DATABASE_PORT", proxy.port.to_string()), FIRST_START));
    println!(
        "| {title} | {:.0} | {peer:.2} s | {ours:.2} s | {ratio:.2} | {:.2} | {} | {} |",
        backlog / 1e6,
        proxy.take_downloaded() as f64 / backlog,
        logins(database) - logins_before,
        database.error_log().lines().count() - lines_before
    );
}

fn logins(database: &mut Database) -> u64 {
    database.rows("SHOW GLOBAL STATUS LIKE 'Connections'")[0][1].parse().unwrap()
}
