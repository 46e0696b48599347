//! Reading: speed against mariadb-binlog, and the cost of options and of a pass.

use std::io::Write;
use std::process::Command;

use crate::log_writer::LogWriter;
use crate::measure::{ONCE, READ, Race, command, median, peak_mib, seconds, stderr_of, table};
use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::free_port;
use crate::workloads::Workloads;

const ROUNDS: usize = 11;
const ROUNDS_WITH_PEER: usize = 5;

pub fn speed(workloads: &Workloads) {
    table(
        "Workload | MB | mariadb-binlog | binferry | Ratio | Of the best times | Two workers over one | Maxwell format's time \
         | Scan's share | Peak MiB",
    );
    for name in ["oltp", "bulk", "wide", "mixed"] {
        let binferry = workloads.binferry(name, 1);
        let file = workloads.file(name);
        let mut peer = Command::new("mariadb-binlog");
        peer.args(["--no-defaults", "-v", "--base64-output=DECODE-ROWS"]).arg(&file);
        // Without TZ, the C library checks the zone file for every time that is printed.
        peer.env("TZ", "UTC");
        let against_peer = Race::run(ROUNDS_WITH_PEER, [command(&binferry, READ), peer]);
        let [ours, peer] = against_peer.median_times();
        let [_, ratio] = against_peer.ratios();
        let with = |settings| command(&binferry.with_all(settings), READ);
        let rivals = [with(""), with("MAX_CONSUMERS=1"), with("OUTPUT_FORMAT=maxwell")];
        let against_itself = Race::run(ROUNDS, rivals);
        let [_, one, maxwell] = against_itself.ratios();
        let best = against_peer.best_times()[1] / against_itself.best_times()[0];
        let share = median((0..5).map(|_| share_of_scan(&binferry)));
        let megabytes = file.metadata().unwrap().len() / 1_000_000;
        let peak = peak_mib(&binferry, READ);
        println!(
            "| {name} | {megabytes} | {peer:.2} s | {ours:.3} s | {ratio:.1} | {best:.1} | {one:.2} | {maxwell:.2} \
             | {share:.0} % | {peak} |"
        );
    }
}

/// In percent. On one core the run's time is all of its work, and the scan reports its own processor time.
/// Fewer than four workers would leave it more to do.
fn share_of_scan(binferry: &Binferry) -> f64 {
    let logging = binferry.with_all("LOG_LEVEL=debug; MAX_CONSUMERS=4");
    let started = std::time::Instant::now();
    let said = stderr_of(&logging, &["taskset", "-c", "0"], READ);
    let scan: f64 = said.split_once("the scan took ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    100.0 * scan / started.elapsed().as_secs_f64()
}

pub fn options(workloads: &Workloads) {
    table("Option | Against | Times the time | Scan's share");
    let compare = |title: &str, against: &str, plain: &Binferry, other: &Binferry| {
        let [_, ratio] = Race::run(ROUNDS, [command(plain, READ), command(other, READ)]).ratios();
        println!("| {title} | {against} | {ratio:.2} | {:.0} % |", median((0..5).map(|_| share_of_scan(other))));
    };
    let oltp = workloads.binferry("oltp", 1);
    for (title, settings) in [
        ("Ids", "OUTPUT_ID=1"),
        ("Ids, position and GTID", "OUTPUT_ID=1; OUTPUT_BINLOG_POSITION=1; OUTPUT_GTID_POSITION=1"),
        ("One hashed column of 120 bytes", "HASH_COLUMNS=d.*.c; HASH_KEY=0123456789abcdef0123456789abcdef"),
        ("A mask on another table", "MASK_COLUMNS=d.wide.note"),
    ] {
        compare(title, "oltp", &oltp, &oltp.with_all(settings));
    }
    compare("An encrypted log", "oltp", &oltp, &workloads.binferry("encrypted", 1));
    let small = workloads.binferry("small", 1);
    let compressed = workloads.binferry("small-compressed", 1);
    compare("100,000 small compressed MySQL transactions", "The same, not compressed", &small, &compressed);
    compare("A million rows in 3,000 tables by turns", "In 30 tables", &rows_by_turns(30), &rows_by_turns(3000));
}

/// Logs that the usual programs have compressed, against those programs' own unpacking.
pub fn packed(workloads: &Workloads) {
    table("oltp, packed by | Its `-dc` alone | `read` | Ratio | Peak MiB");
    for (program, suffix) in [("zstd", "zst"), ("gzip", "gz")] {
        let binferry = workloads.binferry("oltp", 0);
        let file = binferry.path(&format!("logs/mariadb-bin.000001.{suffix}"));
        let packing = Command::new(program).arg("-c").arg(workloads.file("oltp")).output().unwrap();
        std::fs::write(&file, packing.stdout).unwrap();
        let mut unpacking = Command::new(program);
        unpacking.arg("-dc").arg(file);
        let race = Race::run(5, [unpacking, command(&binferry, READ)]);
        let ([alone, ours], [_, ratio]) = (race.median_times(), race.ratios());
        println!("| {program} | {alone:.2} s | {ours:.2} s | {ratio:.2} | {} |", peak_mib(&binferry, READ));
    }
}

pub fn debezium(workloads: &Workloads) {
    table(
        "Workload | Time over the default format's | With transaction metadata | With the schema block | Peak MiB with it",
    );
    for name in ["oltp", "bulk", "wide"] {
        let plain = workloads.binferry(name, 1);
        let debezium = plain.with("OUTPUT_FORMAT", "debezium");
        let framed = debezium.with("DEBEZIUM_PROVIDE_TRANSACTION_METADATA", "true");
        let with_schemas = debezium.with("DEBEZIUM_SCHEMAS_ENABLE", "true");
        let rivals = [&plain, &debezium, &framed, &with_schemas].map(|rival| command(rival, READ));
        let [_, debezium, framed, schemas] = Race::run(ROUNDS, rivals).ratios();
        println!("| {name} | {debezium:.2} | {framed:.2} | {schemas:.2} | {} |", peak_mib(&with_schemas, READ));
    }
}

fn rows_by_turns(tables: u64) -> Binferry {
    LogWriter::log_of(|log| {
        for table in 0..tables {
            log.ddl(&format!("CREATE TABLE t{table} {}", LogWriter::COLUMNS));
        }
        for row in 0..1_000_000 {
            log.insert(row % tables, &format!("t{}", row % tables));
        }
    })
}

pub fn passes(workloads: &Workloads) {
    table("Pass | Cost");
    let replaying = workloads.binferry("oltp", 3).with("REPLAY", "1");
    let monitored = replaying.with("MONITOR_ADDR", free_port().to_string());
    let rivals = [&replaying, &monitored, &replaying].map(|rival| command(rival, ONCE));
    let [_, monitored, again] = Race::run(ROUNDS, rivals).ratios();
    println!("| With monitoring on | {monitored:.2} times the time without; a second run without took {again:.2} |");

    let binferry = workloads.binferry("oltp", 0);
    let log = std::fs::read(workloads.file("oltp")).unwrap();
    let (start, events) = log.split_at(4 + usize::from(u16::from_le_bytes([log[13], log[14]])));
    let mut file = std::fs::File::create(binferry.path("logs/mariadb-bin.000001")).unwrap();
    [start, events, events, events, events, &events[..1 << 20]].iter().for_each(|bytes| file.write_all(bytes).unwrap());
    file.sync_all().unwrap();
    let first = seconds(&mut command(&binferry, ONCE));
    file.write_all(&events[1 << 20..2 << 20]).unwrap();
    println!(
        "| 1 MiB more in a file of {:.1} GiB | {:.3} s, where the first pass took {first:.2} s |",
        file.metadata().unwrap().len() as f64 / f64::from(1 << 30),
        seconds(&mut command(&binferry, ONCE))
    );

    let mut database = Database::start("--default-storage-engine=MyISAM");
    (0..5000).for_each(|number| {
        database.run(&format!("CREATE TABLE t{number} (id INT PRIMARY KEY, s VARCHAR(20), at DATETIME)"))
    });
    let binferry = Binferry::on(database.logs());
    let journal =
        || binferry.once().ok().code.map(|_| binferry.text("binferry-state/default/schema-1.jsonl").len()).unwrap();
    let before = journal();
    database.run("ALTER TABLE t7 ADD n INT");
    println!(
        "| An ALTER among 5,000 tables | {} bytes added to a journal of {before}, and a checkpoint of {} bytes |",
        journal() - before,
        binferry.checkpoint().len()
    );
}
