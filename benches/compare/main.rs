//! Makes workloads on a real MariaDB, runs binferry beside its peers, and prints the tables of docs/performance.md.
//! `scripts/bench` runs it; the names of sections as arguments run only those.

mod delivery;
mod loading;
mod reading;
#[path = "../../tests/suite/support/mod.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod support;
mod workloads;

use std::process::{Command, Stdio};
use std::time::Instant;

use workloads::Workloads;

type Section = fn(&Workloads);

/// The shortest of several runs, in seconds, with output discarded.
fn best_of(runs: usize, mut command: impl FnMut() -> Command) -> f64 {
    let run = |_| {
        let mut command = command();
        let started = Instant::now();
        let output = command.stdout(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
        started.elapsed().as_secs_f64()
    };
    (0..runs).map(run).fold(f64::MAX, f64::min)
}

fn table(header: &str) {
    println!("\n| {header} |\n|{}", "---|".repeat(header.split('|').count()));
}

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let workloads = Workloads::make();
    let sections: [(&str, Section); 6] = [
        ("read", reading::speed),
        ("memory", reading::memory),
        ("passes", reading::passes),
        ("load", loading::speed),
        ("sinks", delivery::sinks),
        ("latency", delivery::latency),
    ];
    for (_, section) in
        sections.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name))
    {
        section(&workloads);
    }
}
