//! A stream drops a message only if it is proved to be a repeat.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::binferry::Binferry;
use crate::support::consumer::Consumer;
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::oracle::select;
use crate::support::proxy::Proxy;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::{shell, wait_until};

struct Stage {
    database: Database,
    rabbit: Rabbit,
    proxy: Proxy,
}

impl Stage {
    fn new() -> Self {
        let rabbit = Rabbit::with_plugins("");
        let mut database = Database::start(WITH_GTIDS);
        database.run("CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (id INT PRIMARY KEY)");
        Self { database, proxy: Proxy::to(rabbit.stream_port), rabbit }
    }

    /// A new client, which starts at the end of the log.
    fn client(&mut self, stream: &str) -> Binferry {
        self.database.run("DELETE FROM a; DELETE FROM b");
        let binferry = Binferry::on(self.database.logs())
            .with("PRODUCER_HOST", Rabbit::stream_url_at(self.proxy.port))
            .with("PRODUCER_QUEUE_NAME", stream)
            .with("START_FROM", self.database.position());
        binferry.once().ok();
        binferry
    }

    /// The poller has a1 confirmed, and is killed when the stream also holds what `sql` does, unconfirmed.
    fn crash(&mut self, binferry: &Binferry, stream: &str, sql: &str, expected: &str) {
        let mut poller = binferry.start();
        self.database.run("INSERT a VALUES (1)");
        wait_until("the first change", || binferry.delivered() == 1);
        self.proxy.swallow_answers();
        self.database.run(sql);
        wait_until("the unconfirmed changes", || self.summary(stream) == expected);
        poller.end(Signal::KILL);
        assert_eq!(binferry.delivered(), 1);
    }

    fn messages(&self, stream: &str) -> Vec<Value> {
        self.rabbit.read_stream(stream).iter().map(Received::json).collect()
    }

    /// Each message's table and id, in either format.
    fn summary(&self, stream: &str) -> String {
        let name = |message: &Value| match message["Table"].as_str() {
            Some(table) => format!("{table}{}", message["Data"]["id"].as_str().unwrap_or("-")),
            None => format!("maxwell-{}{}", message["table"].as_str().unwrap(), message["data"]["id"]),
        };
        self.messages(stream).iter().map(name).collect::<Vec<_>>().join(" ")
    }
}

#[test]
fn after_a_kill_only_the_same_messages_are_dropped() {
    const WRITES: &str = "BEGIN; INSERT a VALUES (2); INSERT b VALUES (3); INSERT a VALUES (4); COMMIT";
    let mut stage = Stage::new();
    for (stream, before, damage, after, added) in [
        ("same", "", "", "", "a5"),
        ("workers", "", "", "MAX_CONSUMERS=1; CHUNK_BYTES=1", "a5"),
        ("idle-filter", "", "", "EXCLUDE_TABLES=c", "a5"),
        ("wider", "EXCLUDE_TABLES=b", "", "", "b3 a4 a5"),
        ("narrower", "", "", "EXCLUDE_TABLES=b", "a4 a5"),
        ("format", "", "", "OUTPUT_FORMAT=maxwell", "maxwell-a2 maxwell-b3 maxwell-a4 maxwell-a5"),
        ("key", "", "", "OUTPUT_ID=1", "a2 b3 a4 a5"),
        ("replay", "", "", "REPLAY=1", "a1 a2 b3 a4 a5"),
        ("removed-state", "", "rm -r default", "", "a1 a2 b3 a4 a5"),
        ("removed-record", "", "rm default/sent", "", "a2 b3 a4 a5"),
        ("damaged-record", "", "truncate -s -1 default/sent", "", "a2 b3 a4 a5"),
    ] {
        let binferry = stage.client(stream);
        let sent = if before.is_empty() { "a1 a2 b3 a4" } else { "a1 a2 a4" };
        stage.crash(&binferry.with_all(before), stream, WRITES, sent);
        shell(&binferry.path("binferry-state"), damage);
        stage.database.run("INSERT a VALUES (5)");
        let mut run = binferry.with_all(after).once();
        if stream == "removed-state" {
            run = binferry.with("ACCEPT_GAP", run.advice("ACCEPT_GAP")).once();
        }
        let run = run.ok();
        assert_eq!(stage.summary(stream), format!("{sent} {added}"), "{stream}");
        let is_changed = ["wider", "narrower", "format", "key"].contains(&stream);
        assert_eq!(run.stderr.contains("may hold both"), is_changed, "{stream}: {}", run.stderr);
    }

    // The numbers of one stream mean nothing to another.
    let binferry = stage.client("first");
    stage.crash(&binferry, "first", WRITES, "a1 a2 b3 a4");
    binferry.with("PRODUCER_QUEUE_NAME", "second").once().ok();
    assert_eq!(stage.summary("second"), "a2 b3 a4");
}

#[test]
fn a_second_instance_or_an_old_copy_of_the_state_loses_nothing() {
    let mut stage = Stage::new();
    let one = stage.client("shared").with("INCLUDE_TABLES", "a");
    stage.database.run("INSERT a VALUES (1)");
    one.once().ok();
    shell(&one.path(""), "cp -r binferry-state copy; cp -r binferry-state backup");
    let copy = one.with_all("STATE_DIR=copy; INCLUDE_TABLES=b");
    let namesake = one.with_all("STATE_DIR=other; INCLUDE_TABLES=b");
    for id in 2..=3 {
        stage.database.run(&format!("INSERT a VALUES ({id}); INSERT b VALUES ({id})"));
        for instance in [&one, &copy] {
            instance.once().ok();
        }
        let token = (id == 2).then(|| namesake.once().fails(2, &["earlier state"]).advice("ACCEPT_GAP"));
        namesake.with("ACCEPT_GAP", token.unwrap_or_default()).once().ok();
    }
    assert_eq!(stage.summary("shared"), "a1 a2 b2 b2 a3 b3 b3");

    stage.database.run("INSERT a VALUES (4)");
    one.with("STATE_DIR", "backup").once().ok();
    assert_eq!(stage.summary("shared"), "a1 a2 b2 b2 a3 b3 b3 a2 a3 a4");
}

#[test]
fn a_kill_and_a_failover_together_leave_each_change_once() {
    let mut stage = Stage::new();
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    replica.replicate(&stage.database);
    let binferry = stage.client("failover").with("RESUME_BY", "gtid");
    stage.crash(&binferry, "failover", "INSERT a VALUES (2), (3)", "a1 a2 a3");
    stage.database.run("INSERT a VALUES (4)");
    replica.await_replication(&mut stage.database);
    stage.database.kill();
    replica.run("STOP REPLICA; INSERT d.a VALUES (5)");
    binferry.with("BINLOG_SOURCE", replica.logs()).once().ok().says(&["going on by GTID"]);
    assert_eq!(stage.summary("failover"), "a1 a2 a3 a4 a5");
}

#[test]
fn rows_that_are_loaded_again_are_delivered_and_the_changes_among_them_are_not() {
    let mut stage = Stage::new();
    stage.database.run("CREATE TABLE t (id INT PRIMARY KEY, version INT); INSERT t SELECT seq, 1 FROM seq_1_to_300");
    let binferry = stage.client("load");
    let binferry = stage.database.reach(&binferry);
    let mut poller = binferry.start();
    stage.database.run("INSERT a VALUES (1)");
    wait_until("the first change", || binferry.delivered() == 1);
    stage.proxy.swallow_answers();
    binferry.run(["snapshot", "d.t"]).ok();
    wait_until("the start of the load", || stage.messages("load").len() > 1);
    poller.end(Signal::KILL);

    // Now under a steady load, so that changes lie between the ranges.
    let slow = binferry.with_all("SNAPSHOT_CHUNK_ROWS=20; SNAPSHOT_ROWS_PER_SECOND=100");
    let mut updates = 0;
    while !binferry.run(["snapshot", "--list"]).stdout.contains("done") {
        let mut poller = slow.start();
        for turn in 0..30 {
            if turn == 20 {
                stage.proxy.swallow_answers();
            }
            updates += 1;
            stage.database.run(&format!(
                "UPDATE t SET version = version + 1 WHERE id = {}; DO SLEEP(0.03)",
                updates * 7 % 300 + 1
            ));
        }
        poller.end(Signal::KILL);
    }
    binferry.once().ok();
    let messages = stage.messages("load");
    assert_eq!(messages.iter().filter(|message| message["Type"] == "UPDATE").count(), updates);
    assert!(messages.iter().filter(|message| message["Type"] == "SNAPSHOT BEGIN").count() >= 2);
    assert_eq!(Consumer::of(&messages).rows("t", 2), select(&mut stage.database, "t"));
}
