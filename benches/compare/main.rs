//! Makes workloads on real servers, runs binferry beside its peers, and prints the tables of docs/reference/performance.md.
//! `scripts/bench` runs it; the names of sections as arguments run only those.

mod archives;
mod copying;
mod delivery;
mod fetching;
mod growth;
mod latency;
mod loading;
mod log_writer;
mod measure;
mod memory;
mod pipelines;
mod reading;
mod recovery;
mod redis;
mod restoring;
mod streams;
#[path = "../../tests/suite/support/mod.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod support;
mod workloads;

use workloads::Workloads;

type Section = fn(&Workloads);

const SECTIONS: &[(&str, Section)] = &[
    ("read", reading::speed),
    ("options", reading::options),
    ("packed", reading::packed),
    ("debezium", reading::debezium),
    ("memory", memory::peaks),
    ("large-rows", memory::large_rows),
    ("growth", growth::tenfold),
    ("passes", reading::passes),
    ("fetch", fetching::first_start),
    ("load", loading::speed),
    ("recovery", recovery::costs),
    ("archives", archives::costs),
    ("sinks", delivery::sinks),
    ("streams", streams::speed),
    ("redis", redis::speed),
    ("pipelines", pipelines::costs),
    ("stores", delivery::stores),
    ("routes", delivery::routes),
    ("backlog", latency::backlog),
];

fn main() {
    let wanted: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|wanted| wanted == name);
    // These make their own rows, and need not wait for the workloads.
    for (name, section) in copying::SECTIONS.iter().chain(restoring::SECTIONS).chain(latency::SECTIONS) {
        if is_wanted(name) && !support::database::is_mysql() {
            section();
        }
    }
    if !SECTIONS.iter().any(|(name, _)| is_wanted(name)) {
        return;
    }
    let workloads = Workloads::make();
    // On MySQL there are only workloads to make.
    if support::database::is_mysql() {
        return;
    }
    for (name, section) in SECTIONS {
        if is_wanted(name) {
            section(&workloads);
        }
    }
}
