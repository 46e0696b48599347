//! A restore against a dump and `mariadb-binlog`, each piped into the client of a server that does not sync.

use std::process::{Command, Stdio};
use std::time::Instant;

use crate::measure::{last_line_as_mib, seconds, stderr_of, table};
use crate::support::binferry::Binferry;
use crate::support::copy::Target;
use crate::support::database::Database;
use crate::support::knob;
use crate::support::restore::{dump, spare_server, url};
use crate::workloads::sysbench;

pub const SECTIONS: &[(&str, fn())] = &[("restore", speed)];

const ROOMY: &str = "--innodb-log-file-size=1G --innodb-buffer-pool-size=2G --innodb-flush-log-at-trx-commit=0";
const CHECKSUMS: &str = "CHECKSUM TABLE d.sbtest1, d.sbtest2, d.sbtest3, d.sbtest4";

fn speed() {
    let transactions = knob("TRANSACTIONS", 150_000) as u32;
    let mut source = Database::start(ROOMY);
    source.run("GRANT ALL ON d.* TO cdc; RESET MASTER; DROP DATABASE d; CREATE DATABASE d");
    let binferry = Binferry::new();
    table(
        "Logs | Peer | With `--binary-mode` | Into MariaDB | Peak MiB | Into SQLite | Peak MiB | One table of four: MariaDB | SQLite",
    );
    sysbench(&source, "prepare", 0);
    compare("bulk", &mut source, &binferry, &[]);
    source.purge();
    dump(&source, &binferry, "--databases d");
    for (name, more) in
        [("A dump, and a tenth of oltp", transactions / 10), ("A dump, and oltp", transactions - transactions / 10)]
    {
        sysbench(&source, "run", more);
        compare(name, &mut source, &binferry, &["--dump", "dump.sql"]);
    }
}

fn compare(name: &str, source: &mut Database, binferry: &Binferry, dump: &[&str]) {
    let checksums = source.rows(CHECKSUMS);
    let logs = source.logs();
    let restore = |target: &Target, more: &[&str]| {
        let url = url(target);
        let arguments = [&["restore", logs.to_str().unwrap(), "--into", &url], dump, more].concat();
        let started = Instant::now();
        let said = stderr_of(binferry, &["time", "-f", "%M"], &arguments);
        assert!(!said.contains("ERROR"), "{said}");
        (started.elapsed().as_secs_f64(), last_line_as_mib(&said))
    };
    let mut server = spare_server(ROOMY);
    let (own, peak) = restore(&server, &[]);
    assert_eq!(server.rows(CHECKSUMS), checksums);
    server.run("DROP DATABASE d");
    let one = restore(&server, &["--table", "d.sbtest1"]).0 / own;
    drop(server);
    let (in_file, file_peak) = restore(&Target::sqlite(), &[]);
    let one_in_file = restore(&Target::sqlite(), &["--table", "d.sbtest1"]).0 / in_file;
    let [peer, best] =
        [&[][..], &["--binary-mode"]].map(|options| replay(source, binferry, options, !dump.is_empty(), &checksums));
    println!(
        "| {name} | {peer:.1} s | {best:.1} s | {own:.1} s | {peak} | {in_file:.1} s | {file_peak} | {one:.2} | {one_in_file:.2} |"
    );
}

fn replay(
    source: &mut Database,
    binferry: &Binferry,
    options: &[&str],
    has_dump: bool,
    checksums: &[Vec<String>],
) -> f64 {
    let mut peer = Database::start_as_target(ROOMY);
    let started = Instant::now();
    if has_dump {
        seconds(peer.client("mariadb").stdin(std::fs::File::open(binferry.path("dump.sql")).unwrap()));
    }
    let logs = source.rows("SHOW BINARY LOGS").into_iter().map(|row| source.logs().join(&row[0]));
    let mut printer =
        Command::new("mariadb-binlog").arg("--no-defaults").args(logs).stdout(Stdio::piped()).spawn().unwrap();
    seconds(peer.client("mariadb").args(options).stdin(printer.stdout.take().unwrap()));
    assert!(printer.wait().unwrap().success());
    let taken = started.elapsed().as_secs_f64();
    assert_eq!(peer.rows(CHECKSUMS), checksums);
    taken
}
