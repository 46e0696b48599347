//! The commands of an incident, beside `read` on the same log.

use crate::measure::{READ, Race, command, peak_mib, table};
use crate::workloads::Workloads;

pub fn costs(workloads: &Workloads) {
    table("Log | Command | Time | Over `read` | Peak MiB");
    for (name, rounds, arguments) in [
        ("oltp", 11, "history d.sbtest1 --key id=5"),
        ("bulk", 11, "history d.sbtest1 --key id=5"),
        ("wide", 11, "history d.wide --key id=5"),
        ("huge", 5, "history d.huge --key id=5"),
        ("huge", 3, "sql --undo --transaction 0-1-2"),
        ("oltp", 3, "sql --undo --to 0-1-75000"),
    ] {
        let binferry = workloads.binferry(name, 1);
        let words: Vec<_> = arguments.split(' ').chain(["logs"]).collect();
        let race = Race::run(rounds, [command(&binferry, READ), command(&binferry, &words)]);
        let [_, time] = race.median_times();
        let [_, ratio] = race.ratios();
        println!("| {name} | `{arguments}` | {time:.2} s | {ratio:.2} | {} |", peak_mib(&binferry, &words));
    }
}
