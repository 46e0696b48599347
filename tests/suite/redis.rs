//! The Redis sink.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::faults::endure_faults;
use crate::sinks::{Mood, keeps_the_contract};
use crate::support::binferry::{Binferry, column, fixture};
use crate::support::database::Database;
use crate::support::http::get;
use crate::support::proxy::Proxy;
use crate::support::redis::Redis;
use crate::support::writer::while_writing;
use crate::support::{Process, free_port, make_certificates, wait_until};

fn people_to(url: String) -> Binferry {
    Binferry::on(fixture("values-people")).with("PRODUCER_HOST", url).with("RETRY_TIMEOUT", "1")
}

fn people() -> Vec<Value> {
    Binferry::new().read(fixture("values-people")).messages()
}

fn keeps_the_contract_with(settings: &str, arrived: impl Fn(&Redis) -> Vec<Value>) -> Vec<Value> {
    let redis = Redis::start("");
    let proxy = Proxy::to(redis.port);
    let set_mood = |mood| {
        proxy.set_down(mood == Mood::Away);
        redis.ask(&format!("CONFIG SET maxmemory {}", u8::from(mood == Mood::Refusing)));
    };
    let binferry =
        Binferry::new().with("PRODUCER_HOST", format!("redis://127.0.0.1:{}", proxy.port)).with_all(settings);
    keeps_the_contract(binferry, set_mood, || arrived(&redis));
    assert_eq!(redis.ask("KEYS [^b]*"), json!(["dumont"]));
    // A ledger, and the state's mark.
    assert!(redis.ask("KEYS binferry:*").as_array().unwrap().len() <= 2);
    arrived(&redis)
}

#[test]
fn streams_and_lists_keep_the_contract_with_each_change_exactly_once() {
    let in_stream = keeps_the_contract_with("", |redis| redis.stream("dumont"));
    let in_list = keeps_the_contract_with("REDIS_TYPE=rpush", |redis| redis.list("dumont"));
    for messages in [in_stream, in_list] {
        assert!(messages.is_sorted_by(|a, b| a["Id"].as_str() < b["Id"].as_str()));
    }
}

#[test]
fn a_stream_with_no_ledger_keeps_the_contract() {
    keeps_the_contract_with("REDIS_EXACTLY_ONCE=false", |redis| redis.stream("dumont"));
}

#[test]
fn redis_has_each_change_once_and_in_order_after_any_faults() {
    let mut database = Database::start("");
    let mut redis = Redis::start("appendonly yes; appendfsync always");
    let proxy = Proxy::to(redis.port);
    let crash = || {
        redis.kill();
        redis.resume();
    };
    endure_faults(&mut database, crash, &proxy, format!("redis://127.0.0.1:{}", proxy.port));
    let logged = database.changes();
    println!("{} changes", logged.len());
    assert!(logged.len() > 500 && redis.stream("dumont") == logged);
}

#[test]
fn no_slice_passes_one_that_a_full_server_refused() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT, s TEXT); INSERT t SELECT seq, REPEAT('x', 500) FROM seq_1_to_20000");
    let redis = Redis::start("maxmemory 6mb");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", redis.url()).with("REDIS_TYPE", "rpush");
    let _poller = binferry.with("RAW_QUERY_MAX_BYTES", "0").start();
    binferry.await_log("OOM");
    // The consumer makes room while refused slices and later ones are under way.
    let mut ids = Vec::new();
    wait_until("all rows", || {
        let taken = redis.ask("LPOP dumont 700");
        let taken = taken.as_array().into_iter().flatten().map(|text| text.as_str().unwrap().parse().unwrap());
        ids.extend(column(&taken.collect::<Vec<_>>(), "id"));
        ids.len() >= 20_000 || binferry.assert_no_error()
    });
    assert!(ids == (1..=20_000).map(|id| id.to_string()).collect::<Vec<_>>());
}

#[test]
fn the_ledger_holds_back_only_the_very_messages_that_redis_has() {
    let mut database = Database::start("");
    database.run("CREATE TABLE a (id INT); CREATE TABLE b (id INT)");
    let redis = Redis::start("");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", redis.url());
    binferry.once().ok();
    let before = binferry.checkpoint();
    database.run("INSERT a VALUES (1); INSERT b VALUES (2); INSERT a VALUES (3)");
    let mut poller = binferry.start();
    wait_until("three changes", || binferry.delivered() == 3);
    poller.end(Signal::KILL);
    let ledger = redis.ask("KEYS binferry:ledger:[^m]*")[0].as_str().unwrap().to_owned();
    assert_eq!(redis.ask(&format!("TTL {ledger}")), -1);
    redis.ask(&format!("COPY {ledger} kept"));
    binferry.once().ok();
    let mark = redis.ask("KEYS binferry:ledger:mark:*")[0].as_str().unwrap().to_owned();

    // Each case begins as after a kill that came before the checkpoint.
    for (settings, key, sent_again) in [
        ("", "dumont", ""),
        ("EXCLUDE_TABLES=b", "dumont", "3"),
        ("OUTPUT_ID=1", "dumont", "123"),
        ("REPLAY=1", "dumont", "123"),
        ("CLIENT_ID=new", "dumont", "123"),
        ("PRODUCER_QUEUE_NAME=other", "other", "123"),
    ] {
        binferry.write("binferry-state/default/checkpoint.json", &before);
        redis.ask(&format!("COPY kept {ledger} REPLACE"));
        redis.ask(&format!("DEL dumont {mark}"));
        binferry.with_all(settings).once().ok();
        assert_eq!(column(&redis.stream(key), "id").concat(), sent_again, "{settings}");
    }
}

#[test]
fn changes_among_loaded_rows_come_once_after_a_kill() {
    let mut database = Database::start("");
    database.run("CREATE TABLE big (id INT PRIMARY KEY); INSERT big SELECT seq FROM seq_1_to_6000");
    database.purge();
    let redis = Redis::start("");
    let binferry = database
        .loader()
        .with("PRODUCER_HOST", redis.url())
        .with_all("SNAPSHOT_CHUNK_ROWS=20; SNAPSHOT_ROWS_PER_SECOND=1000");
    let mut poller = binferry.start();
    wait_until("the load", || binferry.delivered() > 0);
    while_writing(&mut database, 1, || {
        for _ in 0..8 {
            std::thread::sleep(Duration::from_millis(500));
            poller.end(Signal::KILL);
            poller = binferry.start();
        }
    });
    poller.end(Signal::KILL);
    binferry.once().ok();
    let changes = redis.stream("dumont").into_iter().filter(|message| message["Table"] == "t").collect::<Vec<_>>();
    assert!(changes.len() > 100 && changes.is_sorted_by(|a, b| a["Id"].as_str() < b["Id"].as_str()));
}

#[test]
fn keys_follow_the_template_and_are_trimmed() {
    let redis = Redis::start("");
    let binferry = people_to(format!("{}/2", redis.url())).with("REPLAY", "1");
    binferry.with_all("PRODUCER_QUEUE_NAME=%{database}:%{table}:%{type}; REDIS_STREAM_JSON_KEY=json").once().ok();
    let lengths = ["insert", "update", "delete"].map(|kind| redis.ask(&format!("-n 2 XLEN example-db:people:{kind}")));
    assert_eq!(lengths, [4, 2, 1]);
    assert_eq!(redis.ask("-n 2 XRANGE example-db:people:delete - +")[0][1][0], "json");

    let binferry = binferry.with("PRODUCER_HOST", redis.url()).with("REDIS_MAX_LENGTH", "3");
    for once in ["true", "false"] {
        redis.ask("FLUSHALL");
        let binferry = binferry.with("REDIS_EXACTLY_ONCE", once);
        binferry.with_all("REDIS_TYPE=rpush; PRODUCER_QUEUE_NAME=right").once().ok();
        binferry.with_all("REDIS_TYPE=lpush; PRODUCER_QUEUE_NAME=left").once().ok();
        assert_eq!(redis.list("right"), people()[4..]);
        assert!(redis.list("left").iter().eq(people()[4..].iter().rev()));
        binferry.with("PRODUCER_QUEUE_NAME", "left").once().fails(2, &["WRONGTYPE", "REDIS_TYPE"]);
    }
    redis.ask("CONFIG SET stream-node-max-entries 1");
    binferry.once().ok();
    assert_eq!(redis.stream("dumont"), people()[4..]);
}

#[test]
fn maxwells_configuration_publishes_and_says_when_nobody_hears() {
    let redis = Redis::start("requirepass p@ss/word");
    let binferry =
        Binferry::new().with("BINLOG_SOURCE", fixture("values-people")).with_all("REPLAY=1; START_FROM=earliest");
    let options = "producer=redis\nredis_host=127.0.0.1\nredis_auth=p@ss/word\nredis_key=cdc.%{table}";
    binferry.write("config.properties", format!("{options}\nredis_port={}", redis.port));
    let run = || binferry.run(["--once", "--config", "config.properties"]).ok();
    run().says(&["no subscriber"]);

    let mut listen = redis.client();
    let mut subscriber = Process::start(
        listen.env("REDISCLI_AUTH", "p@ss/word").args(["SUBSCRIBE", "cdc.people"]).stdout(Stdio::piped()),
    );
    let mut heard = BufReader::new(subscriber.0.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(heard.nth(2).unwrap(), "1");
    run().never_says(&["WARN"]);
    let messages = heard.filter_map(|line| serde_json::from_str::<Value>(&line).ok()).take(7);
    assert_eq!(messages.filter(|message| message["type"] == "insert").count(), 4);
}

#[test]
fn accounts_and_certificates_work_or_are_named() {
    let home = Binferry::new();
    make_certificates(&home.path(""));
    let secure_port = free_port();
    let folder = home.path("");
    let redis = Redis::start(&format!(
        "tls-port {secure_port}; tls-cert-file {0}server.pem; tls-key-file {0}server.key; tls-ca-cert-file {0}ca.pem;
         user narrow on >hunter2 ~dumont +xadd +multi +exec;
         user cdc on >hunter2 ~dumont ~binferry:ledger:* +eval +@write +type +lindex +lrange +watch +multi +exec",
        folder.display()
    ));
    let at = |account: &str, path: &str| people_to(format!("redis://{account}@127.0.0.1:{}{path}", redis.port));
    for (binferry, cause) in [
        (at("cdc:hunter3", ""), "WRONGPASS"),
        (at(":hunter3", ""), "without any password"),
        (at("narrow:hunter2", ""), "REDIS_EXACTLY_ONCE=false"),
        (at("default:hunter2", "/99"), "out of range"),
        (at("cdc:hunter2", "/key"), "expected redis://"),
    ] {
        binferry.once().fails(2, &["PRODUCER_HOST", cause]).never_says(&["hunter"]);
        binferry.run(["check"]).fails(2, &[]);
    }
    at("cdc:hunter2", "").run(["check"]).ok();
    assert_eq!(redis.ask("DBSIZE"), 0);
    at("cdc:hunter2", "").once().ok();
    at("narrow:hunter2", "").with("REDIS_EXACTLY_ONCE", "false").once().ok();

    let secure = people_to(format!("rediss://localhost:{secure_port}")).with("CLIENT_ID", "secure");
    secure.once().fails(2, &["not trusted", "PRODUCER_CA_FILE"]);
    let trusting = secure.with("PRODUCER_CA_FILE", home.path("ca.pem"));
    assert_ne!(trusting.once().code, Some(0));
    trusting
        .with("PRODUCER_CERT_FILE", home.path("client.pem"))
        .with("PRODUCER_KEY_FILE", home.path("client.key"))
        .once()
        .ok();
    assert_eq!(redis.stream("dumont"), [people(), people(), people()].concat());
}

#[test]
fn a_message_above_the_servers_limit_is_a_dead_letter_and_an_idle_poller_notices_an_outage() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT, s LONGTEXT); INSERT t VALUES (1, ''), (2, REPEAT('x', 2000000)), (3, '')");
    let mut redis = Redis::start("proto-max-bulk-len 1mb");
    let port = free_port();
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", redis.url());
    binferry.once().fails(1, &["limit of 1048576", "DEAD_LETTER_FILE"]);
    let _poller = binferry.with_all(&format!("DEAD_LETTER_FILE=dead; HEALTH_TIMEOUT=0.5; MONITOR_ADDR={port}")).start();
    wait_until("the last row", || binferry.delivered() == 3);
    assert_eq!(column(&redis.stream("dumont"), "id"), ["1", "3"]);
    redis.kill();
    wait_until("the health check to fail", || get(port, "/healthz").unwrap().0 == 503);
    // It has kept nothing on disk.
    redis.resume();
    wait_until("the stop", || binferry.text("log").contains("ACCEPT_GAP=lost@3"));
}

#[test]
fn sentinel_leads_to_the_new_primary_with_each_change_once() {
    let mut database = Database::start("");
    let mut first = Redis::start("");
    let replica = Redis::start(&format!("replicaof 127.0.0.1 {}", first.port));
    wait_until("the replica", || replica.ask("ROLE")[3] == "connected");
    let sentinel = Redis::sentinel_of(&first);
    wait_until("Sentinel to know it", || sentinel.ask("SENTINEL REPLICAS main").to_string().contains("\"ok\""));
    let binferry = Binferry::on(database.logs())
        .with_all("PRODUCER_HOST=redis://sentinel; REDIS_SENTINEL_MASTER_NAME=main; REDIS_WAIT_REPLICAS=1; PRODUCER_TIMEOUT=4")
        .with("REDIS_SENTINELS", format!("127.0.0.1:{}, 127.0.0.1:{}", free_port(), sentinel.port));
    let alone = binferry.with("REDIS_SENTINELS", format!("127.0.0.1:{}", sentinel.port));
    alone.with("REDIS_SENTINEL_MASTER_NAME", "other").once().fails(2, &["knows no primary other"]);

    alone
        .with("REDIS_SENTINELS", ":hunter2@a:1")
        .once()
        .fails(2, &["REDIS_SENTINEL_PASSWORD"])
        .never_says(&["hunter2"]);
    alone.with("REDIS_WAIT_REPLICAS", "0").run(["check"]).ok().says(&["REDIS_WAIT_REPLICAS=1"]);

    let _poller = binferry.start();
    while_writing(&mut database, 1, || {
        wait_until("some changes", || binferry.delivered() > 50);
        // The old primary goes on taking writes for some seconds, and none of those may count.
        wait_until("a planned failover", || {
            sentinel.client().args(["SENTINEL", "FAILOVER", "main"]).output().unwrap().stdout == b"OK\n"
        });
        wait_until("the old primary to be alone", || first.ask("ROLE")[2] == json!([]));
        std::thread::sleep(Duration::from_secs(1));
        first.kill();
        std::thread::sleep(Duration::from_secs(1));
    });
    let _new_replica = Redis::start(&format!("replicaof 127.0.0.1 {}", replica.port));
    let logged = database.changes();
    wait_until("all changes", || binferry.delivered() == logged.len() as u64 || binferry.assert_no_error());
    assert!(replica.stream("dumont") == logged);

    let demanding =
        people_to(replica.url()).with_all("REDIS_WAIT_REPLICAS=2; PRODUCER_TIMEOUT=0.5; PRODUCER_QUEUE_NAME=other");
    demanding.once().fails(75, &["of 2 replicas", "REDIS_WAIT_REPLICAS"]);
    assert_eq!(demanding.delivered(), 0);
}
