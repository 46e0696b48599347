//! Kills and cuts at seeded moments under a write load. SEED and FAULTS choose a longer run.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::oracle::{replay, select, upsert};
use crate::support::proxy::Proxy;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::writer::while_writing;
use crate::support::{knob, wait_until};

fn crash(rabbit: &mut Rabbit) {
    rabbit.kill();
    rabbit.resume();
}

/// Returns the changes that were written, once the poller has delivered them all.
pub fn endure_faults(
    database: &mut Database,
    mut crash_broker: impl FnMut(),
    proxy: &Proxy,
    url: String,
) -> Vec<Value> {
    let seed = knob("SEED", 1);
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", url).with("PRODUCER_TIMEOUT", "1");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut counts = BTreeMap::new();
    let mut poller = binferry.start();
    while_writing(database, seed, || {
        for turn in 0..knob("FAULTS", 15) {
            std::thread::sleep(Duration::from_millis(random.u64(50..700)));
            // Messages that have arrived and are not confirmed are the ones that could come twice.
            if random.bool() {
                proxy.swallow_answers();
                std::thread::sleep(Duration::from_millis(100));
            }
            let fault = if turn % 25 == 12 {
                "broker killed"
            } else {
                random.choice(["killed", "killed", "cut", "stalled"]).unwrap()
            };
            *counts.entry(fault).or_insert(0) += 1;
            match fault {
                "killed" => {
                    assert_eq!(poller.end(Signal::KILL), None, "{}", binferry.text("log"));
                    poller = binferry.start();
                }
                "cut" => proxy.cut(),
                "stalled" => proxy.stall(),
                _ => crash_broker(),
            }
        }
    });
    // The poller that met the last faults must get over them by itself.
    let logged = binferry.with("OUTPUT_ID", "1").read(database.logs()).messages();
    proxy.stall();
    wait_until("the poller to catch up", || binferry.delivered() >= logged.len() as u64);
    assert_eq!((poller.end(Signal::TERM), binferry.delivered()), (Some(0), logged.len() as u64));
    assert!(!binferry.text("log").contains("ERROR"), "{}", binferry.text("log"));
    println!("{counts:?}");
    logged
}

#[test]
fn a_stream_has_each_change_once_and_in_order_after_any_faults() {
    let mut database = Database::start("");
    let mut rabbit = Rabbit::with_plugins("");
    let proxy = Proxy::to(rabbit.stream_port);
    let logged = endure_faults(&mut database, || crash(&mut rabbit), &proxy, Rabbit::stream_url_at(proxy.port));
    let received = rabbit.read_stream("dumont");
    println!("{} changes, {} in the stream", logged.len(), received.len());
    assert!(logged.len() > 500);
    assert!(received.iter().map(Received::id).eq(logged.iter().map(|message| message["Id"].as_str().unwrap())));
    let messages: Vec<_> = received.iter().map(Received::json).collect();
    assert_eq!(replay(&messages), select(&mut database, "t"));
}

#[test]
fn no_fault_loses_a_change() {
    let mut database = Database::start("");
    let mut rabbit = Rabbit::start("");
    let proxy = Proxy::to(rabbit.port);
    let logged = endure_faults(&mut database, || crash(&mut rabbit), &proxy, Rabbit::url_at(proxy.port));
    let received = rabbit.take("dumont");
    let expected: BTreeMap<_, _> =
        logged.iter().map(|message| (message["Id"].as_str().unwrap().to_owned(), message)).collect();
    let arrived: BTreeSet<_> = received.iter().map(Received::id).collect();
    let lost = expected.keys().filter(|id| !arrived.contains(*id)).count();
    println!("{} changes, {lost} lost, {} repeats", expected.len(), received.len() - arrived.len());
    assert!(lost == 0 && expected.len() > 500);
    let mut seen = BTreeSet::new();
    let first_copies: Vec<_> = received.iter().map(Received::id).filter(|id| seen.insert(id.clone())).collect();
    assert!(first_copies.is_sorted());

    let messages: Vec<_> = received.iter().map(Received::json).collect();
    assert!(
        received
            .iter()
            .zip(&messages)
            .all(|(copy, message)| ["Data", "Old"].iter().all(|side| message[side] == expected[&copy.id()][side]))
    );
    assert_eq!(upsert(&messages), select(&mut database, "t"));
}
