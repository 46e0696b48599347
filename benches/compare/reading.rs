//! Reading: speed against mariadb-binlog, memory, and the cost of a pass.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::free_port;
use crate::support::rabbit::Rabbit;
use crate::workloads::Workloads;
use crate::{best_of, table};

fn time(runs: usize, binferry: &Binferry, arguments: &[&str]) -> f64 {
    best_of(runs, || {
        let mut command = binferry.command(&[]);
        command.args(arguments);
        command
    })
}

/// The first rival's best time, and each one's time over the first's as the median of the rounds. They take turns, so
/// that a slow spell of the machine hits all alike.
fn race<const N: usize>(rivals: [Binferry; N], arguments: &[&str]) -> (f64, [f64; N]) {
    let rounds: Vec<_> = (0..31).map(|_| rivals.each_ref().map(|rival| time(1, rival, arguments))).collect();
    let median_ratio = |at: usize| {
        let mut ratios: Vec<_> = rounds.iter().map(|times| times[at] / times[0]).collect();
        ratios.sort_by(f64::total_cmp);
        ratios[ratios.len() / 2]
    };
    (rounds.iter().map(|times| times[0]).fold(f64::MAX, f64::min), std::array::from_fn(median_ratio))
}

fn quiet_stderr(mut command: Command, arguments: &[&str]) -> String {
    String::from_utf8(command.args(arguments).stdout(Stdio::null()).output().unwrap().stderr).unwrap()
}

/// The greatest resident size, mapped pages included.
pub fn peak_mib(binferry: &Binferry, arguments: &[&str]) -> u64 {
    quiet_stderr(binferry.command(&["time", "-f", "%M"]), arguments).lines().last().unwrap().parse::<u64>().unwrap()
        / 1024
}

const READ: &[&str] = &["read", "logs"];

pub fn speed(workloads: &Workloads) {
    table(
        "Workload | MB | mariadb-binlog | binferry | Ratio | Two workers over one | Maxwell format's time | Scan's share | Peak MiB",
    );
    for name in ["oltp", "bulk", "wide", "mixed"] {
        let binferry = workloads.binferry(name, 1).with("MAX_CONSUMERS", "2");
        let file = workloads.file(name);
        let peer = best_of(2, || {
            let mut command = Command::new("mariadb-binlog");
            command.args(["--no-defaults", "-v", "--base64-output=DECODE-ROWS"]).arg(&file);
            // Without TZ, the C library checks the zone file for every time that is printed.
            command.env("TZ", "UTC");
            command
        });
        let (two, [_, one, maxwell]) =
            race(["", "MAX_CONSUMERS=1", "OUTPUT_FORMAT=maxwell"].map(|settings| binferry.with_all(settings)), READ);
        // On one core the run's time is all of its work, and the scan reports its own processor time.
        let logging = binferry.with_all("LOG_LEVEL=debug; MAX_CONSUMERS=1");
        let said = quiet_stderr(logging.command(&["taskset", "-c", "0", "time", "-f", "%e"]), READ);
        let scan: f64 = said.split_once("the scan took ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
        let share = 100.0 * scan / said.lines().last().unwrap().parse::<f64>().unwrap();
        let megabytes = file.metadata().unwrap().len() / 1_000_000;
        let peak = peak_mib(&binferry, READ);
        println!(
            "| {name} | {megabytes} | {peer:.2} s | {two:.3} s | {:.1} | {one:.2} | {maxwell:.2} | {share:.0} % | {peak} |",
            peer / two
        );
    }
}

pub fn memory(workloads: &Workloads) {
    table("Run | Time | Peak MiB");
    for (title, name, copies) in
        [("oltp", "oltp", 1), ("oltp ten times over", "oltp", 10), ("One transaction of 5 million rows", "huge", 1)]
    {
        let binferry = workloads.binferry(name, copies);
        println!("| {title} | {:.3} s | {} |", time(5, &binferry, READ), peak_mib(&binferry, READ));
    }
    let rabbit = Rabbit::start("");
    let sending =
        |name, copies| workloads.binferry(name, copies).with("PRODUCER_HOST", rabbit.url()).with("RETRY_TIMEOUT", "5");
    println!(
        "| The same transaction to RabbitMQ, batched | | {} |",
        peak_mib(&sending("huge", 1).with("PRODUCER_BATCH_ROWS", "1000"), &["--once"])
    );
    rabbit.control("set_vm_memory_high_watermark 0");
    println!("| oltp ten times over, behind a blocked broker | | {} |", peak_mib(&sending("oltp", 10), &["--once"]));
    let receiver = crate::support::http::Receiver::start(None, |request| {
        if request.json()["Table"] == "sbtest1" { "500 No" } else { "200 OK" }.into()
    });
    println!(
        "| The same behind failing HTTP lanes | | {} |",
        peak_mib(
            &sending("oltp", 10).with("PRODUCER_HOST", format!("http://127.0.0.1:{}/", receiver.port)),
            &["--once"]
        )
    );
}

pub fn passes(workloads: &Workloads) {
    table("Pass | Cost");
    let replaying = workloads.binferry("oltp", 3).with("REPLAY", "1");
    let monitored = replaying.with("MONITOR_ADDR", free_port().to_string());
    let (_, [_, monitored, again]) = race([replaying.clone(), monitored, replaying], &["--once"]);
    println!("| With monitoring on | {monitored:.2} times the time without; a second run without took {again:.2} |");

    let binferry = workloads.binferry("oltp", 0);
    let log = std::fs::read(workloads.file("oltp")).unwrap();
    let (start, events) = log.split_at(4 + usize::from(u16::from_le_bytes([log[13], log[14]])));
    let mut file = std::fs::File::create(binferry.path("logs/mariadb-bin.000001")).unwrap();
    [start, events, events, events, events, &events[..1 << 20]].iter().for_each(|bytes| file.write_all(bytes).unwrap());
    file.sync_all().unwrap();
    let first = time(1, &binferry, &["--once"]);
    file.write_all(&events[1 << 20..2 << 20]).unwrap();
    println!(
        "| 1 MiB more in a file of {:.1} GiB | {:.3} s, where the first pass took {first:.2} s |",
        file.metadata().unwrap().len() as f64 / f64::from(1 << 30),
        time(1, &binferry, &["--once"])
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
