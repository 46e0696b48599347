//! A copy against a native replica and against a dump that is piped into the client.

use std::process::Stdio;
use std::time::Instant;

use crate::loading::fill;
use crate::measure::{ONCE, command, median, peak_mib, seconds, table};
use crate::support::copy::{Copy, Target, start_source};
use crate::support::database::Database;
use crate::support::postgres::Postgres;
use crate::support::{knob, wait_until};
use crate::workloads::sysbench;

pub const SECTIONS: &[(&str, fn())] = &[("copy-apply", apply), ("copy-load", load), ("copy-memory", memory)];

const ROOMY: &str = "--innodb-log-file-size=1G --innodb-buffer-pool-size=2G --debug-no-sync=0";
const DURABLE: &str = "--innodb-flush-log-at-trx-commit=1";
const ROUNDS: usize = 3;

fn copies(source: &Database) -> [Copy; 2] {
    let postgres = Postgres::start("fsync=on shared_buffers=2GB max_wal_size=8GB");
    [Target::database(&format!("{ROOMY} {DURABLE}")), Target::Postgres(postgres)]
        .map(|target| Copy::new(source, target))
}

fn catch_up(copy: &Copy) -> f64 {
    seconds(&mut command(&copy.binferry, ONCE))
}

/// Neither the replica nor the target writes a binlog. The replica has its relay log before its clock starts.
fn apply() {
    let transactions = knob("TRANSACTIONS", 40_000) as u32;
    let mut source = start_source(&format!("{ROOMY} --innodb-flush-log-at-trx-commit=0"));
    source.run("GRANT ALL ON d.* TO cdc");
    let mut replica = Database::start(&format!("{ROOMY} --server-id=2 --slave-parallel-max-queued=16M"));
    replica.replicate(&source);
    sysbench(&source, "prepare", 0);
    replica.await_replication(&mut source);
    let mut copies = copies(&source);
    copies.iter().for_each(|copy| _ = catch_up(copy));
    table("Syncs each commit | Replica's threads | Replica | binferry | Ratio | Into PostgreSQL");
    for (flush, threads) in [(1, 0), (1, 4), (1, 16), (0, 0), (0, 4)] {
        let setting = format!("SET GLOBAL innodb_flush_log_at_trx_commit = {flush}");
        copies[0].target.run(&setting);
        replica.run(&format!("{setting}; STOP REPLICA; SET GLOBAL slave_parallel_threads = {threads}; START REPLICA"));
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            replica.run("STOP REPLICA SQL_THREAD");
            sysbench(&source, "run", transactions);
            let gtids = source.gtids();
            wait_until("the relay log", || replica.rows("SHOW REPLICA STATUS")[0].contains(&gtids));
            let started = Instant::now();
            replica.run("START REPLICA SQL_THREAD");
            replica.await_replication(&mut source);
            rounds.push([started.elapsed().as_secs_f64(), catch_up(&copies[0]), catch_up(&copies[1])]);
        }
        let [peer, ours, postgres] =
            [0, 1, 2].map(|rival| f64::from(transactions) / median(rounds.iter().map(|times| times[rival])));
        let ratio = median(rounds.iter().map(|times| times[0] / times[1]));
        println!(
            "| {} | {threads} | {peer:.0}/s | {ours:.0}/s | {ratio:.1} | {postgres:.0}/s |",
            if flush == 1 { "yes" } else { "no" }
        );
    }
    copies.iter().for_each(Copy::verify);
}

fn load() {
    table("Rows | Dump into the client | binferry | Ratio | Into PostgreSQL | verify");
    let rows = knob("LOAD_ROWS", 200_000);
    for rows in [rows, rows * 10] {
        let mut source = start_source(ROOMY);
        fill(&mut source, "t", rows);
        source.run("CREATE INDEX k ON t (k)");
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            let peer = Database::start_as_target(&format!("{ROOMY} {DURABLE}"));
            let started = Instant::now();
            let mut dump = source
                .client("mariadb-dump")
                .args(["--single-transaction", "d", "t"])
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            seconds(peer.client("mariadb").arg("d").stdin(dump.stdout.take().unwrap()));
            assert!(dump.wait().unwrap().success());
            let piped = started.elapsed().as_secs_f64();
            drop(peer);
            let [database, postgres] = copies(&source);
            rounds.push([
                piped,
                catch_up(&database),
                catch_up(&postgres),
                seconds(&mut command(&database.binferry, &["verify"])),
            ]);
        }
        let [peer, ours, postgres, verify] = [0, 1, 2, 3].map(|rival| median(rounds.iter().map(|times| times[rival])));
        let ratio = median(rounds.iter().map(|times| times[1] / times[0]));
        println!("| {rows} | {peer:.1} s | {ours:.1} s | {ratio:.2} | {postgres:.1} s | {verify:.1} s |");
    }
}

fn memory() {
    let mut source = start_source(&format!("{ROOMY} --innodb-flush-log-at-trx-commit=0"));
    source.run("CREATE TABLE huge (id INT PRIMARY KEY, s CHAR(32))");
    let copies = copies(&source);
    copies.iter().for_each(|copy| _ = catch_up(copy));
    table("5 million rows | Peak MiB, into MariaDB | Into PostgreSQL");
    for (work, sql, arguments) in [
        ("One transaction that inserts them", "INSERT huge SELECT seq, MD5(seq) FROM seq_1_to_5000000", ONCE),
        ("One that updates them", "UPDATE huge SET s = REVERSE(s)", ONCE),
        ("`verify`", "DO 0", &["verify"]),
    ] {
        source.run(sql);
        let [database, postgres] = copies.each_ref().map(|copy| peak_mib(&copy.binferry, arguments));
        println!("| {work} | {database} | {postgres} |");
    }
    copies.iter().for_each(Copy::verify);
}
