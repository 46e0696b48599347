//! What several pipelines in one process cost.

use std::process::Stdio;

use crate::measure::{Race, command, peak_mib, table};
use crate::support::binferry::Binferry;
use crate::support::http::Receiver;
use crate::support::{Process, wait_until};
use crate::workloads::Workloads;

const ONCE: &[&str] = &["--once", "--replay", "--pipelines", "pipelines"];

/// Each pipeline reads oltp, and has the settings that its number gives.
fn pipelines(workloads: &Workloads, count: usize, settings: impl Fn(usize) -> String) -> Binferry {
    let binferry =
        workloads.binferry("oltp", 1).with_all("PRODUCER_HOST=profiler; RETRY_TIMEOUT=5; SHUTDOWN_TIMEOUT=0.1");
    for number in 0..count {
        binferry.write(&format!("pipelines/p{number}.env"), settings(number));
    }
    binferry
}

pub fn costs(workloads: &Workloads) {
    let alone = pipelines(workloads, 1, |_| String::new());
    let refusing = Receiver::start(None, |_| "503 No".into());
    table("Pipelines | Time for each, over one alone | Peak MiB | With all receivers away | Idle MiB");
    for count in [2, 20] {
        let busy = pipelines(workloads, count, |_| String::new());
        let [_, ratio] = Race::run(3, [command(&alone, ONCE), command(&busy, ONCE)]).ratios();
        let stuck =
            pipelines(workloads, count, |_| format!("PRODUCER_HOST=http://127.0.0.1:{}\nHTTP_LANES=1", refusing.port));
        let [busy_peak, stuck_peak] = [&busy, &stuck].map(|binferry| peak_mib(binferry, ONCE));
        println!("| {count} | {:.2} | {busy_peak} | {stuck_peak} | {} |", ratio / count as f64, idle_mib(&busy, count));
    }
    let one_busy = pipelines(workloads, 20, |number| if number == 0 { "" } else { "BINLOG_SOURCE=empty" }.into());
    std::fs::create_dir(one_busy.path("empty")).unwrap();
    let [_, ratio] = Race::run(11, [command(&alone, ONCE), command(&one_busy, ONCE)]).ratios();
    println!("\nOne busy pipeline beside 19 idle ones takes {ratio:.2} times as long as alone.");
}

/// The resident size once each has caught up.
fn idle_mib(binferry: &Binferry, count: usize) -> u64 {
    let log = std::fs::File::create(binferry.path("log")).unwrap();
    let mut command = command(&binferry.with("EXECUTE_INTERVAL", "3"), &["--pipelines", "pipelines"]);
    let poller = Process::start(command.stdout(Stdio::null()).stderr(log));
    wait_until("all passes", || binferry.text("log").matches(" pass: ").count() == count);
    let status = std::fs::read_to_string(format!("/proc/{}/status", poller.0.id())).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    resident.trim_end_matches("kB").trim().parse::<u64>().unwrap() / 1024
}
