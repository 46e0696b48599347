//! Kills and cuts at seeded moments under a write load. SEED and FAULTS choose a longer run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mysql::prelude::Queryable;
use rustix::process::Signal;

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::oracle::{select, upsert};
use crate::support::proxy::Proxy;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::{knob, wait_until};

/// Ends the load on a failure too, which would else wait for it for ever.
struct EndsOnDrop<'a>(&'a AtomicBool);

impl Drop for EndsOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn write_until(done: &AtomicBool, mut connection: mysql::Conn, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    while !done.load(Ordering::Relaxed) {
        let id = random.u32(..500);
        let n = random.u32(..);
        connection.query_drop(match random.u8(..100) {
            0 => "FLUSH BINARY LOGS".into(),
            1 => format!("UPDATE t SET n = {n}"),
            2..=4 => format!("XA START 'x'; REPLACE t VALUES ({id}, {n}); XA END 'x'; XA PREPARE 'x'; DO SLEEP(0.05); XA COMMIT 'x'"),
            5..=9 => format!("BEGIN; REPLACE t VALUES ({id}, 0); ROLLBACK"),
            10..=29 => format!("DELETE FROM t WHERE id = {id}"),
            _ => format!("REPLACE t VALUES ({id}, {n}), ({id} + 1, {n})"),
        }).unwrap();
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[test]
fn no_fault_loses_a_change() {
    let mut database = Database::start("");
    let mut rabbit = Rabbit::start("");
    let proxy = Proxy::to(rabbit.port);
    let done = AtomicBool::new(false);
    let seed = knob("SEED", 1);
    let faults = knob("FAULTS", 25);
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT UNSIGNED)");
    let binferry =
        Binferry::on(database.logs()).with("PRODUCER_HOST", Rabbit::url_at(proxy.port)).with("PRODUCER_TIMEOUT", "1");
    let mut random = fastrand::Rng::with_seed(seed);
    let mut counts = BTreeMap::new();
    let connection = database.another_connection();
    let mut poller = binferry.start();
    std::thread::scope(|scope| {
        scope.spawn(|| write_until(&done, connection, seed));
        let _load = EndsOnDrop(&done);
        for turn in 0..faults {
            std::thread::sleep(Duration::from_millis(random.u64(50..700)));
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
                _ => {
                    rabbit.kill();
                    rabbit.resume();
                }
            }
        }
    });
    // The poller that met the last faults must get over them by itself.
    let logged = binferry.with("OUTPUT_ID", "1").read(database.logs()).messages();
    proxy.stall();
    wait_until("the poller to catch up", || binferry.delivered() >= logged.len() as u64);
    assert_eq!((poller.end(Signal::TERM), binferry.delivered()), (Some(0), logged.len() as u64));
    assert!(!binferry.text("log").contains("ERROR"), "{}", binferry.text("log"));
    let received = rabbit.take("dumont");
    let expected: BTreeMap<_, _> =
        logged.iter().map(|message| (message["Id"].as_str().unwrap().to_owned(), message)).collect();
    let arrived: BTreeSet<_> = received.iter().map(Received::id).collect();
    let lost = expected.keys().filter(|id| !arrived.contains(*id)).count();
    println!("{counts:?}: {} changes, {lost} lost, {} repeats", expected.len(), received.len() - arrived.len());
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

#[test]
fn a_kill_inside_a_large_transaction_repeats_only_its_latest_rows() {
    let mut database = Database::start("");
    let rabbit = Rabbit::start("");
    database.run("CREATE TABLE t (id INT); INSERT t SELECT seq FROM seq_1_to_60000");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.url()).with("PRODUCER_WINDOW", "500");
    let mut poller = binferry.start();
    wait_until("a checkpoint inside the transaction", || binferry.delivered() > 15_000);
    poller.end(Signal::KILL);
    let saved = binferry.delivered() as usize;
    assert!(saved < 60_000);
    let mut ids: Vec<_> = rabbit.take("dumont").iter().map(Received::id).collect();
    assert!(ids.len() >= saved, "the checkpoint is ahead of the broker");
    binferry.once().ok();
    let resent: Vec<_> = rabbit.take("dumont").iter().map(Received::id).collect();
    // The broker may still have been taking in the killed run's last messages, so these can hold some twice.
    assert_eq!(resent.iter().collect::<BTreeSet<_>>().len(), 60_000 - saved);
    ids.extend(resent);
    let mut seen = BTreeSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    assert!(ids.len() == 60_000 && ids.is_sorted());
}
