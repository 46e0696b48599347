//! A state on a server, and pollers that share it. SEED and FAULTS choose a longer run.

use std::time::Duration;

use rustix::process::Signal;

use crate::support::archive::ids;
use crate::support::binferry::Binferry;
use crate::support::copy::{Target, start_source};
use crate::support::database::Database;
use crate::support::http::get;
use crate::support::oracle::{replay, select};
use crate::support::proxy::Proxy;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::seaweed::Seaweed;
use crate::support::writer::while_writing;
use crate::support::{Process, free_port, knob, wait_until};

fn with_room_for_state(mut database: Database) -> Database {
    database.run("CREATE DATABASE kept; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON kept.* TO cdc");
    database
}

fn url_at(port: u16) -> String {
    format!("mariadb://cdc:p%40ss $word@127.0.0.1:{port}/kept")
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "it needs the feature s3")]
fn each_store_keeps_a_state_for_machines_with_no_disk() {
    let mut database = with_room_for_state(Database::start(""));
    let (postgres, seaweed) = (Target::postgres(), Seaweed::start());
    database.run("CREATE TABLE t (id INT PRIMARY KEY, s TEXT)");
    for (number, url) in (1..).zip([url_at(database.port), postgres.url(postgres.port()), "s3://logs/state".into()]) {
        let start = database.position();
        let logs = database.logs();
        let machine =
            || Seaweed::reach(&Binferry::on(&logs), seaweed.port).with("STATE_URL", &url).with("START_FROM", &start);
        database.run(&format!("INSERT t VALUES ({number}1, '')"));
        machine().run(["check"]).ok();
        assert_eq!(ids(machine().once()), format!("{number}1"));
        // The rows of this one are in the state alone.
        database.run(&format!("XA START 'x'; INSERT t VALUES ({number}2, ''); XA END 'x'; XA PREPARE 'x'"));
        assert_eq!(ids(machine().once()), "");
        assert!(machine().run(["status"]).ok().stdout.contains("prepared xa    1"));

        let mover = machine().with("CLIENT_ID", "default");
        mover.run(["state", "copy", &url, "backup"]).ok().never_says(&["ss $word"]);
        mover.run(["state", "copy", "backup", &url]).fails(2, &["holds a state already"]);
        std::fs::rename(mover.path("backup/default"), mover.path("backup/other")).unwrap();
        mover.with("CLIENT_ID", "other").run(["state", "copy", "backup", &url]).ok();
        database.run("XA COMMIT 'x'");
        for client in ["default", "other"] {
            assert_eq!(ids(machine().with("CLIENT_ID", client).once()), format!("{number}2"));
        }
        assert!(!mover.path("binferry-state").exists());
    }
}

#[test]
fn a_state_in_the_source_gives_no_messages_and_is_not_saved_without_end() {
    let mut database = with_room_for_state(Database::start(""));
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let binferry = Binferry::on(database.logs()).with("STATE_URL", url_at(database.port));
    let _poller = binferry.start();
    wait_until("the save", || binferry.run(["status"]).stdout.contains("delivered      1"));
    let mut versions =
        |key: &str| database.rows(&format!("SELECT version FROM kept.binferry_state WHERE name = 'default/{key}'"));
    let manifest = versions("manifest");
    for _ in 0..2 {
        let lease = versions("lease");
        wait_until("a heartbeat", || versions("lease") != lease);
    }
    assert_eq!((versions("manifest"), binferry.text("out").lines().count()), (manifest, 1));
    binferry.once().fails(75, &["another binferry has the state"]);
}

struct Machine {
    binferry: Binferry,
    process: Process,
    port: u16,
    store: Proxy,
}

impl Machine {
    fn start(store_port: u16, settings: impl Fn(&Binferry) -> Binferry) -> Self {
        let (port, store) = (free_port(), Proxy::to(store_port));
        let binferry =
            settings(&Binferry::new()).with("STATE_URL", url_at(store.port)).with("MONITOR_ADDR", port.to_string());
        Self { process: binferry.start(), binferry, port, store }
    }

    fn has_role(&self, role: &str) -> bool {
        get(self.port, "/stats").is_some_and(|(_, stats)| stats.contains(&format!(r#""role":"{role}""#)))
    }

    fn status_of(&self, path: &str) -> Option<u16> {
        get(self.port, path).map(|(status, _)| status)
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.binferry.text("log"));
        }
    }
}

/// Puts the holder first, once there is one and a standby.
fn settle(machines: &mut [Machine; 2]) {
    wait_until("a holder and a standby", || {
        machines.swap(0, 1);
        machines[0].has_role("holder") && machines[1].has_role("standby")
    });
}

#[test]
fn a_store_that_is_away_is_waited_for() {
    let mut database = with_room_for_state(Database::start(""));
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let settings =
        |binferry: &Binferry| binferry.with("BINLOG_SOURCE", database.logs()).with("PRODUCER_HOST", "stdout");
    let mut machines = [(); 2].map(|()| Machine::start(database.port, settings));
    settle(&mut machines);
    assert_eq!(["/livez", "/readyz", "/healthz"].map(|path| machines[1].status_of(path)), [Some(200); 3]);
    machines[1].store.set_down(true);
    machines[1].store.cut();
    wait_until("the standby to be unready", || machines[1].status_of("/readyz") == Some(503));
    assert_eq!((machines[0].process.end(Signal::TERM), machines[1].status_of("/livez")), (Some(0), Some(200)));
    database.run("INSERT t VALUES (2)");
    machines[1].store.set_down(false);
    machines[1].binferry.await_lines(1);
    assert!(machines[1].binferry.text("out").contains(r#""id":"2""#));
}

/// Each fault meets the holder, and lasts until the other has taken over.
fn endure(machines: &mut [Machine; 2]) {
    let mut random = fastrand::Rng::with_seed(knob("SEED", 1));
    for turn in 0..knob("FAULTS", 4) {
        settle(machines);
        std::thread::sleep(Duration::from_millis(random.u64(50..600)));
        let [holder, standby] = machines;
        let await_takeover = || {
            wait_until("the takeover", || standby.has_role("holder"));
            std::thread::sleep(Duration::from_millis(random.clone().u64(..300)));
        };
        match turn % 4 {
            0 => {
                holder.process.signal(Signal::STOP);
                await_takeover();
                holder.process.signal(Signal::CONT);
            }
            1 => {
                holder.store.set_down(true);
                holder.store.cut();
                await_takeover();
                holder.store.set_down(false);
            }
            kind => {
                let (signal, code) = if kind == 2 { (Signal::KILL, None) } else { (Signal::TERM, Some(0)) };
                assert_eq!(holder.process.end(signal), code, "{}", holder.binferry.text("log"));
                await_takeover();
                holder.process = holder.binferry.start();
            }
        }
    }
    settle(machines);
}

#[test]
fn a_stream_has_each_change_once_through_kills_pauses_and_partitions() {
    let (mut database, rabbit) = (with_room_for_state(Database::start("")), Rabbit::with_plugins(""));
    let logs = database.logs();
    let settings =
        |binferry: &Binferry| binferry.with("BINLOG_SOURCE", &logs).with("PRODUCER_HOST", rabbit.stream_url());
    let mut machines = [(); 2].map(|()| Machine::start(database.port, settings));
    while_writing(&mut database, 1, || endure(&mut machines));
    let logged = Binferry::new().with("OUTPUT_ID", "1").read(logs).messages();
    let status = format!("delivered      {}\n", logged.len());
    wait_until("the holder to catch up", || machines[0].binferry.run(["status"]).stdout.contains(&status));
    let received = rabbit.read_stream("dumont");
    println!("{} changes, {} in the stream", logged.len(), received.len());
    assert!(received.iter().map(Received::id).eq(logged.iter().map(|message| message["Id"].as_str().unwrap())));
    assert_eq!(replay(&Vec::from_iter(received.iter().map(Received::json))), select(&mut database, "t"));
}

#[test]
fn a_copy_stays_right_through_them_and_is_verified_from_a_third_machine() {
    let (mut source, target) = (with_room_for_state(start_source("")), Target::postgres());
    let settings = |binferry: &Binferry| source.reach(binferry).with("PRODUCER_HOST", target.url(target.port()));
    let mut machines = [(); 2].map(|()| Machine::start(source.port, settings));
    let third = settings(&Binferry::new()).with("STATE_URL", url_at(source.port));
    while_writing(&mut source, 1, || {
        endure(&mut machines);
        third.run(["snapshot", "d.t"]).ok();
        assert!(third.run(["verify"]).ok().stdout.contains("the copy equals its source"));
    });
    assert!(machines.iter().all(|machine| !machine.binferry.text("log").contains("drifted")));
}

#[test]
fn the_first_layout_on_a_server_still_opens() {
    let mut database = with_room_for_state(Database::start(""));
    database.run(&format!("USE kept; {}", std::fs::read_to_string("testdata/manifest-v1/records.sql").unwrap()));
    let binferry = Binferry::new();
    binferry.run(["state", "copy", &url_at(database.port), "back"]).ok();
    for file in std::fs::read_dir("testdata/state-v3/default").unwrap().map(Result::unwrap) {
        let copied = std::fs::read(binferry.path("back/default").join(file.file_name())).unwrap();
        assert!(copied == std::fs::read(file.path()).unwrap(), "{file:?}");
    }
}
