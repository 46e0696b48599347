//! Debezium's topics, keys, headers and tombstones in each sink.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::json;

use crate::debezium::{debezium, outline};
use crate::support::binferry::{Binferry, json_lines};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::http::{Receiver, Request};
use crate::support::moto::{Moto, aimed_at_kinesis};
use crate::support::rabbit::{Rabbit, Received};
use crate::support::redis::Redis;

/// The log gives `[c][dc][d]`.
fn with_changed_key(database: &mut Database) -> Binferry {
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1); UPDATE t SET id = 2; DELETE FROM t");
    debezium(&Binferry::on(database.logs())).with("DEBEZIUM_PROVIDE_TRANSACTION_METADATA", "true")
}

#[test]
fn rabbitmq_gets_the_headers_and_an_id_for_each_part() {
    let mut database = Database::start(WITH_GTIDS);
    let rabbit = Rabbit::with_plugins("");
    let binferry = with_changed_key(&mut database).with("REPLAY", "1");
    binferry.with("PRODUCER_HOST", rabbit.url()).once().ok();
    binferry.with("PRODUCER_HOST", rabbit.stream_url()).with("PRODUCER_QUEUE_NAME", "stream").once().ok();
    for received in [rabbit.take("dumont"), rabbit.read_stream("stream")] {
        assert_eq!(outline(&received.iter().map(Received::json).collect::<Vec<_>>()), "[c][dc][d]");
        assert!(received.is_sorted_by(|a, b| a.id() < b.id()));
        assert_eq!(
            [received[4].header("__debezium.newkey"), received[5].header("__debezium.oldkey")],
            [r#"{"id":2}"#, r#"{"id":1}"#]
        );
        for message in &received {
            assert_eq!(message.header_value("commit").unwrap().as_bool(), Some(message.json()["status"] == "END"));
        }
    }
    let bind = async |channel: &lapin::Channel| {
        channel
            .queue_bind("dumont".into(), "amq.topic".into(), "srv.#".into(), Default::default(), Default::default())
            .await
    };
    rabbit.try_on_channel(bind).unwrap();
    let to_exchange = "RABBITMQ_EXCHANGE=amq.topic; DEBEZIUM_INCLUDE_SCHEMA_CHANGES=true; PRODUCER_BATCH_ROWS=9";
    binferry.with("PRODUCER_HOST", rabbit.url()).with_all(to_exchange).once().ok();
    let mut routing_keys: Vec<_> = rabbit.take("dumont").into_iter().map(|message| message.routing_key).collect();
    routing_keys.dedup();
    assert_eq!(routing_keys[..3], ["srv", "srv.transaction", "srv.d.t"]);
}

#[test]
fn a_run_that_ends_between_the_parts_of_a_changed_key_goes_on_with_the_next() {
    let mut database = Database::start(WITH_GTIDS);
    let is_refusing = Arc::new(AtomicBool::new(true));
    let refuses = is_refusing.clone();
    let receiver = Receiver::start(None, move |request| {
        if request.headers.contains_key("__debezium.oldkey") && refuses.load(SeqCst) { "503 No" } else { "200 OK" }
            .into()
    });
    let binferry = with_changed_key(&mut database)
        .with("PRODUCER_HOST", format!("http://127.0.0.1:{}", receiver.port))
        .with_all("HTTP_LANES=1; RETRY_TIMEOUT=0.3; SHUTDOWN_TIMEOUT=0.1");
    binferry.once().fails(75, &[]);
    is_refusing.store(false, SeqCst);
    binferry.once().ok();
    let messages: Vec<_> = receiver.accepted().iter().map(Request::json).collect();
    assert_eq!(outline(&messages), "[c][dc][d]");
    assert_eq!(messages[5]["transaction"]["total_order"], 2);

    binferry.with_all("REPLAY=1; HTTP_STYLE=dmux").once().ok();
    assert_eq!(receiver.accepted()[11].target, "/dumont/0/%7B%22id%22%3A1%7D/1");
}

#[test]
fn a_file_and_redis_have_each_message_once_though_its_clock_differs() {
    let mut database = Database::start(WITH_GTIDS);
    let redis = Redis::start("");
    let binferry = with_changed_key(&mut database);
    let to_file = binferry.with("PRODUCER_HOST", format!("file://{}", binferry.path("out.jsonl").display()));
    let to_redis =
        binferry.with("PRODUCER_HOST", redis.url()).with_all("PRODUCER_QUEUE_NAME=%{topic}; STATE_DIR=other");
    for (binferry, state) in [(&to_file, "binferry-state"), (&to_redis, "other")] {
        // A kill before the checkpoint leaves the state as it was after the first transaction.
        let count =
            |binferry: &Binferry| binferry.run(["status", "--json"]).messages()[0]["delivered"].as_u64().unwrap();
        let mut poller = binferry.start();
        database.run("INSERT t VALUES (3)");
        let logged = binferry.read(database.logs()).messages().len() as u64;
        crate::support::wait_until("the changes", || count(binferry) == logged);
        let checkpoint = format!("{state}/default/checkpoint.json");
        let saved = binferry.text(&checkpoint);
        database.run("DELETE FROM t");
        crate::support::wait_until("more changes", || count(binferry) == logged + 3);
        poller.end(rustix::process::Signal::KILL);
        binferry.write(&checkpoint, saved);
        binferry.once().ok();
    }
    assert_eq!(outline(&json_lines(&binferry.text("out.jsonl"))), "[c][dc][d][c][d]");
    assert_eq!(outline(&redis.stream("srv.d.t")), "cdcdcdcd");
    assert_eq!(redis.ask("XLEN srv.transaction"), 14);
    to_redis.with_all("REPLAY=1; PRODUCER_QUEUE_NAME=%{table}").once().ok();
    assert_eq!(redis.ask("XLEN srv.transaction"), 28);
    to_redis.with("OUTPUT_FORMAT", "maxwell").once().fails(2, &["PRODUCER_QUEUE_NAME", "no topics"]);
}

#[test]
fn kinesis_gets_each_part_under_its_own_key() {
    let mut database = Database::start(WITH_GTIDS);
    let moto = Moto::start();
    let binferry = aimed_at_kinesis(&with_changed_key(&mut database), moto.port);
    binferry.with_all("AWS_ACCESS_KEY_ID=a; AWS_SECRET_ACCESS_KEY=b; PRODUCER_PARTITION_BY=primary_key").once().ok();
    let records = moto.records();
    for key in ["1", "2"] {
        let data =
            records.iter().filter(|record| record["key"] == json!(key)).map(|record| record["data"].as_str().unwrap());
        assert_eq!(outline(&json_lines(&data.collect::<Vec<_>>().join("\n"))), "cd");
    }
    assert_eq!(records.len(), 10);
}

#[cfg(feature = "kafka")]
mod kafka {
    use rdkafka::mocking::MockCluster;

    use super::*;
    use crate::sinks::kafka::read;
    use crate::support::shell;

    #[test]
    fn records_have_debeziums_topics_keys_partitions_and_tombstones() {
        let mut database = Database::start(WITH_GTIDS);
        let cluster = MockCluster::new(1).unwrap();
        let brokers = cluster.bootstrap_servers();
        for (topic, partitions) in [("srv.d.t", 1), ("srv.d.many", 12), ("by-java", 12), ("off.d.t", 1)] {
            cluster.create_topic(topic, partitions, 1).unwrap();
        }
        let binferry =
            with_changed_key(&mut database).with("PRODUCER_HOST", format!("kafka://{brokers}")).with("REPLAY", "1");
        database.run(
            "CREATE TABLE two (a INT, b VARCHAR(4) CHARSET utf8mb4, PRIMARY KEY (b, a)); INSERT two VALUES (1, '😀');
             CREATE TABLE uniq (a INT UNIQUE, b INT NOT NULL UNIQUE); INSERT uniq VALUES (1, 2);
             CREATE TABLE none (a INT UNIQUE); INSERT none VALUES (1); UPDATE none SET a = 2;
             CREATE TABLE many (id INT PRIMARY KEY); INSERT many SELECT seq FROM seq_1_to_50",
        );
        binferry.with("DEBEZIUM_INCLUDE_SCHEMA_CHANGES", "true").once().ok();
        let records = read(&brokers, "srv.d.t", "%k %S %h\n");
        let summary = |line: &str| {
            let [key, size, headers] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let header = headers.split_once("__debezium.").map_or("", |(_, header)| header);
            format!("{key} {} {header}", if size == "-1" { "tombstone" } else { "value" })
        };
        let expected = [
            r#"{"id":1} value "#,
            r#"{"id":1} value newkey={"id":2}"#,
            r#"{"id":1} tombstone newkey={"id":2}"#,
            r#"{"id":2} value oldkey={"id":1}"#,
            r#"{"id":2} value "#,
            r#"{"id":2} tombstone "#,
        ];
        assert_eq!(records.lines().map(summary).collect::<Vec<_>>(), expected);
        assert_eq!(read(&brokers, "srv.d.two", "%k"), r#"{"b":"\uD83D\uDE00","a":1}"#);
        assert_eq!(read(&brokers, "srv.d.uniq", "%k"), r#"{"b":2}"#);
        assert_eq!(read(&brokers, "srv.d.none", "%K "), "-1 -1 ");
        assert_eq!(read(&brokers, "srv", "%k"), r#"{"databaseName":"d"}"#.repeat(6));
        for line in read(&brokers, "srv.transaction", "[%k,%s]\n").lines() {
            let record: serde_json::Value = line.parse().unwrap();
            assert_eq!(record[0], json!({ "id": record[1]["id"] }));
        }

        // This partitioner of librdkafka's is that of Java's client.
        binferry.write("keys", read(&brokers, "srv.d.many", "%k|\n"));
        shell(&binferry.path(""), &format!("kcat -P -b {brokers} -t by-java -K '|' -X partitioner=murmur2 < keys"));
        let places = |topic| {
            read(&brokers, topic, "%k %p\n").lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
        };
        assert!(places("srv.d.many").len() == 50 && places("srv.d.many") == places("by-java"));

        let without = "DEBEZIUM_TOPIC_PREFIX=off; DEBEZIUM_TOMBSTONES_ON_DELETE=false; DEBEZIUM_KEY_CONVERTER_SCHEMAS_ENABLE=true";
        binferry.with_all(without).with("INCLUDE_TABLES", "t").once().ok();
        let keys = json_lines(&read(&brokers, "off.d.t", "%k\n"));
        let field = json!({ "type": "int32", "optional": false, "field": "id" });
        let schema = json!({ "type": "struct", "fields": [field], "optional": false, "name": "off.d.t.Key" });
        assert!(keys.len() == 4 && keys[0] == json!({ "schema": schema, "payload": { "id": 1 } }));
    }
}
