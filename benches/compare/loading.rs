//! An initial load against mariadb-dump, on tables of sysbench's shape.

use crate::reading::peak_mib;
use crate::support::database::Database;
use crate::support::knob;
use crate::workloads::Workloads;
use crate::{best_of, table};

const LOAD: &[&str] = &["--once", "--replay"];

pub fn speed(_: &Workloads) {
    let mut database =
        Database::start("--innodb-log-file-size=1G --innodb-buffer-pool-size=6G --innodb-flush-log-at-trx-commit=0");
    table("Rows | mariadb-dump | binferry | Ratio | With Maxwell's format | Peak MiB");
    let rows = knob("LOAD_ROWS", 2_000_000);
    for (name, rows) in [("small", rows), ("large", rows * 10)] {
        fill(&mut database, name, rows);
        let binferry = database.loader().with_all("OUTPUT_ID=0; MAX_CONSUMERS=2").with("INCLUDE_TABLES", name);
        let load = |format: &str| {
            let mut command = binferry.with("OUTPUT_FORMAT", format).command(&[]);
            command.args(LOAD);
            command
        };
        let dump = || {
            let mut command = database.client("mariadb-dump");
            command.args(["--single-transaction", "d", name]);
            command
        };
        // They take turns, so that a slow spell of the machine hits all alike.
        let mut best = [f64::MAX; 3];
        for _ in 0..5 {
            let times = [best_of(1, dump), best_of(1, || load("dumont")), best_of(1, || load("maxwell"))];
            best = std::array::from_fn(|index| best[index].min(times[index]));
        }
        let [peer, ours, maxwell] = best;
        let peak = peak_mib(&binferry, LOAD);
        println!("| {rows} | {peer:.2} s | {ours:.2} s | {:.2} | {:.2} | {peak} |", ours / peer, maxwell / peer);
    }
}

/// The server makes the rows itself, which is many times as fast as sysbench's `prepare`.
fn fill(database: &mut Database, name: &str, rows: u64) {
    let groups =
        |count: usize| format!("CONCAT_WS('-', {})", vec!["LPAD(FLOOR(RAND() * 1e11), 11, '0')"; count].join(", "));
    database.run(&format!(
        "SET sql_log_bin = 0; CREATE TABLE {name} (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL);
         INSERT {name} SELECT seq, RAND() * {rows}, {}, {} FROM seq_1_to_{rows}",
        groups(10),
        groups(5)
    ));
}
