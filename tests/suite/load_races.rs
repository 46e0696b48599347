//! Loads beside random writes, DDL and kills.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mysql::Conn;
use mysql::prelude::Queryable;
use rustix::process::Signal;

use crate::support::binferry::{Binferry, json_lines};
use crate::support::consumer::{Consumer, count_of};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::oracle::select;
use crate::support::{knob, wait_until};

const KEYS: u32 = 1500;
const WRITERS: u32 = 2;

/// Each writer has keys of its own, so a key's versions rise in the order of their commits.
fn write(mut connection: Conn, writer: u32, seed: u64, round: u64, is_done: &AtomicBool) {
    let mut random = fastrand::Rng::with_seed(seed + u64::from(writer));
    let mut version = (round << 32) + 1;
    while !is_done.load(Ordering::Relaxed) {
        let table = ["t", "t", "t", "plain"][random.usize(..4)];
        let mut statements = Vec::new();
        for _ in 0..random.u8(1..4) {
            let [id, other] = [(); 2].map(|()| random.u32(..KEYS / WRITERS) * WRITERS + writer);
            version += 1;
            statements.push(match random.u8(..8) {
                0 => format!("DELETE FROM {table} WHERE id = {id}"),
                1 | 2 => format!("INSERT IGNORE {table} (id, version) VALUES ({id}, {version})"),
                3 | 4 => format!("UPDATE IGNORE {table} SET id = {other}, version = {version} WHERE id = {id}"),
                _ => format!("UPDATE {table} SET version = {version} WHERE id BETWEEN {id} AND {id} + 60 AND id % {WRITERS} = {writer}"),
            });
        }
        let work = statements.join("; ");
        let xid = format!("'{writer}'");
        let sql = match random.u8(..12) {
            _ if table == "plain" => work,
            0 => format!("XA START {xid}; {work}; XA END {xid}; XA PREPARE {xid}; DO SLEEP(0.01); XA COMMIT {xid}"),
            1 => format!("BEGIN; {work}; ROLLBACK"),
            _ => format!("BEGIN; {work}; COMMIT"),
        };
        for statement in sql.split("; ") {
            // A deadlock is no concern of this test.
            if connection.query_drop(statement).is_err() {
                for cleanup in [format!("XA END {xid}"), format!("XA ROLLBACK {xid}"), "ROLLBACK".into()] {
                    let _ = connection.query_drop(cleanup);
                }
                break;
            }
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn is_loading(binferry: &Binferry) -> bool {
    let loads = json_lines(&binferry.run(["snapshot", "--list", "--json"]).ok().stdout);
    assert!(loads.iter().all(|load| load["state"] != "failed"), "{loads:?}");
    loads.iter().any(|load| load["state"] == "loading" || load["state"] == "waiting")
}

#[test]
fn a_consumer_ends_equal_to_select_and_never_goes_back_in_time() {
    let seed = knob("SEED", 1);
    let mut random = fastrand::Rng::with_seed(seed);
    let mut database = Database::start(&format!("{WITH_GTIDS} --innodb-lock-wait-timeout=2"));
    database.run(&format!(
        "GRANT LOCK TABLES ON *.* TO cdc; CREATE TABLE t (id INT PRIMARY KEY, version BIGINT);
         CREATE TABLE plain (id INT PRIMARY KEY, version BIGINT) ENGINE=MyISAM;
         INSERT t SELECT seq, 1 FROM seq_0_to_{KEYS}; INSERT plain SELECT * FROM t"
    ));
    let binferry = database.loader().with_all("SNAPSHOT_CHUNK_ROWS=30; SNAPSHOT_CONNECTIONS=3");
    let binferry = binferry.with("PRODUCER_HOST", format!("file://{}", binferry.path("changes").display()));
    let mut kills = 0;
    for round in 0..knob("LOADS", 4) {
        let binferry = if round % 2 == 0 { binferry.clone() } else { binferry.with("BINLOG_SOURCE", database.logs()) };
        if round > 0 {
            binferry.run(["snapshot", "d.t", "d.plain"]).ok();
        }
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            for writer in 0..WRITERS {
                let connection = database.another_connection();
                let is_done = &is_done;
                scope.spawn(move || write(connection, writer, seed * 1000 + round * 10, round, is_done));
            }
            let _stop_writers = SetOnDrop(&is_done);
            let mut poller = binferry.start();
            for _ in 0..5 {
                std::thread::sleep(Duration::from_millis(random.u64(100..700)));
                match random.u8(..9) {
                    0 => database.run("ALTER TABLE t ADD extra INT; ALTER TABLE t DROP extra"),
                    1 => database.run("CREATE INDEX i ON t (version); DROP INDEX i ON t"),
                    2 => database.run("RENAME TABLE t TO away, away TO t; FLUSH BINARY LOGS"),
                    3 => database.run("ALTER TABLE t FORCE"),
                    4 if round % 3 == 2 => database.run("TRUNCATE t"),
                    _ => {
                        assert_eq!(poller.end(Signal::KILL), None, "{}", binferry.text("log"));
                        poller = binferry.start();
                        kills += 1;
                    }
                }
            }
            wait_until("the loads to end", || binferry.assert_no_error() || !is_loading(&binferry));
        });
        binferry.once().ok();
        let consumer = Consumer::of(&json_lines(&binferry.text("changes")));
        for table in ["t", "plain"] {
            assert!(
                consumer.rows(table, 2) == select(&mut database, table),
                "{table} in round {round}: {}",
                binferry.text("log")
            );
        }
    }
    let messages = json_lines(&binferry.text("changes"));
    let loads = count_of(&messages, "SNAPSHOT BEGIN");
    println!("{} messages, {loads} loads, {kills} kills", messages.len());
    // Changes did come between the ranges.
    let interleavings =
        messages.windows(2).filter(|pair| pair[0]["Snapshot"] == true && pair[1]["Type"] == "UPDATE").count();
    assert!(kills > 0 && interleavings > loads, "{interleavings}");
}

struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// A poller whose load of `t`, with 2,000 rows, has sent some and goes on slowly.
fn slow_load(database: &mut Database) -> (Binferry, crate::support::Process) {
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT t SELECT seq, seq FROM seq_1_to_2000");
    let binferry = database.loader();
    let poller = binferry.with("SNAPSHOT_ROWS_PER_SECOND", "200").start();
    wait_until("some ranges", || binferry.delivered() > 100 || binferry.assert_no_error());
    (binferry, poller)
}

fn finish(binferry: &Binferry) -> Vec<serde_json::Value> {
    let rest = binferry.once().ok().stdout;
    json_lines(&(binferry.text("out") + &rest))
}

#[test]
fn ddl_during_a_load_leaves_the_consumer_equal_to_select() {
    let mut database = Database::start(WITH_GTIDS);
    for (ddl, table, begins) in [
        ("ALTER TABLE t ADD c INT DEFAULT 5", "t", 2),
        ("ALTER TABLE t MODIFY id VARCHAR(9)", "t", 2),
        ("CREATE INDEX i ON t (n)", "t", 1),
        ("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (n)", "t", 2),
        ("TRUNCATE t; INSERT t VALUES (1, 0), (1999, 0)", "t", 1),
        ("RENAME TABLE t TO u", "u", 2),
        ("CREATE TABLE u LIKE t; INSERT u VALUES (7, 7); RENAME TABLE t TO old, u TO t; DROP TABLE old", "t", 2),
        ("DROP TABLE t; CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (3)", "t", 2),
        ("DROP TABLE t; CREATE TABLE u (id INT PRIMARY KEY); INSERT u VALUES (3)", "u", 1),
    ] {
        let (binferry, mut poller) = slow_load(&mut database);
        assert_eq!(poller.end(Signal::TERM), Some(0));
        database.run(ddl);
        let messages = finish(&binferry);
        assert_eq!(count_of(&messages, "SNAPSHOT BEGIN"), begins, "{ddl}");
        assert!(Consumer::of(&messages).rows(table, 9) == select(&mut database, table), "{ddl}");
        assert_eq!(binferry.once().ok().stdout, "", "{ddl}");
        database.run("DROP TABLE IF EXISTS t, u");
    }
}

#[test]
fn a_load_resumes_after_a_kill_an_outage_and_a_failover() {
    let mut primary = Database::start(WITH_GTIDS);
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    replica.replicate(&primary);
    let (binferry, mut poller) = slow_load(&mut primary);
    poller.end(Signal::KILL);
    let mut poller = binferry.with("SNAPSHOT_ROWS_PER_SECOND", "200").start();
    primary.restart(Signal::TERM);
    let before = binferry.delivered();
    wait_until("the load to go on", || binferry.delivered() > before + 50 || binferry.assert_no_error());
    assert_eq!(poller.end(Signal::TERM), Some(0));

    replica.run("STOP REPLICA; START REPLICA");
    primary.run("UPDATE t SET n = 0 WHERE id IN (1, 2000)");
    replica.await_replication(&mut primary);
    drop(primary);
    replica.run("STOP REPLICA; USE d; UPDATE t SET id = 0 WHERE id = 1999");
    let messages = finish(&replica.reach(&binferry).with("RESUME_BY", "gtid"));
    assert_eq!((count_of(&messages, "SNAPSHOT BEGIN"), count_of(&messages, "SNAPSHOT END")), (1, 1));
    assert!(count_of(&messages, "INSERT") < 2200);
    assert!(Consumer::of(&messages).rows("t", 2) == select(&mut replica, "t"));
}

#[test]
fn a_transaction_that_was_prepared_before_the_load_comes_at_its_commit() {
    let mut database = Database::start(WITH_GTIDS);
    let _ = database.try_run("GRANT XA_RECOVER_ADMIN ON *.* TO cdc");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT t VALUES (1, 1), (2, 2)");
    let mut other = database.another_connection();
    other.query_drop("XA START 'x'; UPDATE t SET n = 0 WHERE id = 1; XA END 'x'; XA PREPARE 'x'").unwrap();
    database.run("FLUSH BINARY LOGS");
    let binferry = database.loader();
    let mut messages = binferry.once().messages();
    assert!(Consumer::of(&messages).rows("t", 2) == select(&mut database, "t"));
    other.query_drop("XA COMMIT 'x'").unwrap();
    messages.extend(binferry.once().messages());
    assert_eq!(count_of(&messages, "UPDATE"), 1);
    assert!(Consumer::of(&messages).rows("t", 2) == select(&mut database, "t"));
}

#[test]
fn a_line_of_a_load_that_a_crash_cut_is_removed_from_the_file() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t SELECT seq FROM seq_1_to_2000");
    let binferry = database.loader();
    let binferry = binferry.with("PRODUCER_HOST", format!("file://{}", binferry.path("changes").display()));
    let mut poller = binferry.with("SNAPSHOT_ROWS_PER_SECOND", "200").start();
    wait_until("some ranges", || binferry.delivered() > 100 || binferry.assert_no_error());
    poller.end(Signal::KILL);
    let written = binferry.text("changes");
    binferry.write("changes", format!("{written}{}", &written.lines().last().unwrap()[..60]));
    binferry.once().ok().never_says(&["unfinished line"]);
    assert!(binferry.text("changes").starts_with(&written));
    assert!(Consumer::of(&json_lines(&binferry.text("changes"))).rows("t", 1) == select(&mut database, "t"));
}
