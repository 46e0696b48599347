//! Runs the real poller, delivery, loads and copy on models of the source, the store and the destination, with no
//! server and no sleep. Every call into a model is a step, at which time passes, the application may write, and a
//! fault may strike. One seed decides it all, so a history replays exactly.
//!
//! `HISTORIES=N` sets how many are run, and `SEED=N HISTORIES=1` replays one.

mod binlog;
mod contracts;
mod history;
mod process;
mod promises;
mod receiver;
mod server;
mod source;
mod store;
mod stream;
mod target;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;

const MOST_FAILURES: usize = 20;

fn knob(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

/// In these, a first start crashes soon after it has come to its place, and the next process goes on by GTID.
#[test]
fn a_start_does_not_move_back_once_changes_have_been_sent() {
    for seed in [144_268, 408_074, 471_141] {
        assert_eq!(history::run_in(history::new_world(seed, false)).breach, None, "{seed}");
    }
}

#[test]
fn no_history_breaks_a_promise() {
    let (first, count) = (knob("SEED", 1), knob("HISTORIES", 2000));
    let (seeds, events) = (Mutex::new(first..first + count), Mutex::new(BTreeMap::<_, u64>::new()));
    let failed = Mutex::new(Vec::new());
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let outcome = history::run(seed);
            if let Some(breach) = outcome.breach {
                println!("SEED={seed} HISTORIES=1 replays this, in {} steps: {breach:.300}", outcome.steps.len());
                let mut failed = failed.lock().unwrap();
                failed.push(outcome.steps);
                if failed.len() >= MOST_FAILURES {
                    *seeds.lock().unwrap() = 0..0;
                }
            }
            outcome.events.iter().for_each(|(name, count)| *events.lock().unwrap().entry(*name).or_default() += count);
        }
    };
    std::thread::scope(|scope| {
        (0..std::thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work))
    });
    if let Some(shortest) = failed.into_inner().unwrap().iter().min_by_key(|steps| steps.len()) {
        panic!("{}", shortest.join("\n"));
    }
    let events = events.into_inner().unwrap();
    println!("{count} histories: {events:#?}");
    let missing: Vec<_> = world::EVENTS.iter().filter(|name| !events.contains_key(*name)).collect();
    assert!(count < 2000 || missing.is_empty(), "no history had {missing:?}");
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 1..=40 {
        assert_eq!(history::run(seed).steps, history::run(seed).steps, "seed {seed}");
    }
}
