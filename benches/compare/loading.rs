//! An initial load against mariadb-dump, on tables of sysbench's shape.

use crate::measure::{Race, command, peak_mib, table};
use crate::support::database::Database;
use crate::support::knob;
use crate::workloads::Workloads;

const LOAD: &[&str] = &["--once", "--replay"];

pub fn speed(_: &Workloads) {
    let mut database =
        Database::start("--innodb-log-file-size=1G --innodb-buffer-pool-size=6G --innodb-flush-log-at-trx-commit=0");
    table("Rows | mariadb-dump | binferry | Ratio | With Maxwell's format | Peak MiB");
    let rows = knob("LOAD_ROWS", 2_000_000);
    for (name, rows) in [("small", rows), ("large", rows * 10)] {
        fill(&mut database, name, rows);
        let binferry = database.loader().with_all("OUTPUT_ID=0; MAX_CONSUMERS=2").with("INCLUDE_TABLES", name);
        let load = |format: &str| command(&binferry.with("OUTPUT_FORMAT", format), LOAD);
        let mut dump = database.client("mariadb-dump");
        dump.args(["--single-transaction", "d", name]);
        let race = Race::run(5, [dump, load("dumont"), load("maxwell")]);
        let [peer, ours, _] = race.median_times();
        let [_, ratio, maxwell] = race.ratios();
        let peak = peak_mib(&binferry, LOAD);
        println!("| {rows} | {peer:.2} s | {ours:.2} s | {ratio:.2} | {maxwell:.2} | {peak} |");
    }
}

/// The server makes the rows itself, which is many times as fast as sysbench's `prepare`.
pub fn fill(database: &mut Database, name: &str, rows: u64) {
    let groups =
        |count: usize| format!("CONCAT_WS('-', {})", vec!["LPAD(FLOOR(RAND() * 1e11), 11, '0')"; count].join(", "));
    database.run(&format!(
        "SET sql_log_bin = 0; CREATE TABLE {name} (id INT PRIMARY KEY, k INT NOT NULL, c CHAR(120) NOT NULL, pad CHAR(60) NOT NULL);
         INSERT {name} SELECT seq, RAND() * {rows}, {}, {} FROM seq_1_to_{rows}",
        groups(10),
        groups(5)
    ));
}
