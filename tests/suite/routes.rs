//! Queues, keys and headers by table and by value.

use lapin::options::QueueBindOptions;
use lapin::types::FieldTable;
use serde_json::Value;

use crate::support::binferry::{Binferry, column};
use crate::support::database::Database;
use crate::support::http::Receiver;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::redis::Redis;

fn tenants() -> Database {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, tenant TEXT, n INT); CREATE TABLE plain (id INT);
        INSERT t VALUES (1, 'a', 0), (2, 'a.b', 0), (3, NULL, 0), (4, '__null', 0), (5, REPEAT('x', 2000), 0), (6, 'b\\r\\né', 0);
        INSERT plain VALUES (7); UPDATE t SET n = 1 WHERE id = 1; UPDATE t SET tenant = 'b', n = 2 WHERE id = 1; TRUNCATE t",
    );
    database
}

fn types(messages: &[Value]) -> Vec<&str> {
    messages.iter().map(|message| message["Type"].as_str().unwrap()).collect()
}

#[test]
fn each_value_has_a_route_of_its_own_in_rabbitmq() {
    let (database, rabbit) = (tenants(), Rabbit::with_plugins(""));
    let json = |received: Vec<Received>| Vec::from_iter(received.iter().map(Received::json));
    for (prefix, url) in [("q", rabbit.url()), ("s", rabbit.stream_url())] {
        let take = |word: &str| {
            if prefix == "q" { rabbit.take(&format!("q.{word}")) } else { rabbit.read_stream(&format!("s.{word}")) }
        };
        let binferry = Binferry::on(database.logs())
            .with("PRODUCER_HOST", url)
            .with("PRODUCER_QUEUE_NAME", format!("{prefix}.%{{column:TENANT}}"));
        let binferry = binferry.with("PRODUCER_HEADERS", "tenant=%{column:tenant}, what=%{table}/%{type}");
        for _ in 0..2 {
            binferry.with("PRODUCER_MAX_ROUTES", "3").once().fails(1, &["PRODUCER_MAX_ROUTES"]).never_says(&["a__2Eb"]);
        }
        binferry.once().ok();
        let first = json(take("a"));
        assert_eq!((types(&first), &first[2]["Old"]["n"]), (vec!["INSERT", "UPDATE", "DELETE"], &"1".into()));
        assert!(first.iter().all(|message| message["RawQuery"] == "" && !message.to_string().contains("'b'")));
        assert_eq!(types(&json(take("b"))), ["INSERT"]);
        assert_eq!(types(&json(take("__all"))), ["TRUNCATE"]);
        for (word, id) in [("__null", "3"), ("__5F_null", "4"), ("__none", "7")] {
            assert_eq!(column(&json(take(word)), "id"), [id]);
        }
        let dotted = &take("a__2Eb")[0];
        assert_eq!([dotted.header("tenant"), dotted.header("what")], ["a.b", "t/insert"]);
    }
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.url());
    rabbit.declare("bound", true, FieldTable::default());
    rabbit
        .try_on_channel(async |channel| {
            channel
                .queue_bind(
                    "bound".into(),
                    "amq.topic".into(),
                    "t.*".into(),
                    QueueBindOptions::default(),
                    FieldTable::default(),
                )
                .await
        })
        .unwrap();
    let settings =
        "RABBITMQ_EXCHANGE=amq.topic; RABBITMQ_ROUTING_KEY_TEMPLATE=%table%.%{column:tenant}; INCLUDE_TABLES=t";
    binferry.with_all(settings).with("MASK_COLUMNS", "d.t.tenant").once().ok();
    let keys: Vec<_> = rabbit.take("bound").into_iter().map(|message| message.routing_key).collect();
    assert!(keys.len() == 9 && keys[0] == keys[1] && keys[0] != "t.a", "{keys:?}");
}

#[test]
fn redis_and_http_take_the_same_templates() {
    let (mut database, redis) = (tenants(), Redis::start(""));
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HEADERS", "tenant=%{column:tenant}");
    let to_redis = binferry.with("PRODUCER_HOST", redis.url()).with("PRODUCER_QUEUE_NAME", "%db%:%{column:tenant}");
    to_redis.once().ok();
    assert_eq!(types(&redis.stream("d:a")), ["INSERT", "UPDATE", "DELETE"]);
    assert_eq!(redis.ask("XRANGE d:a__2Eb - +")[0][1][3], "a.b");
    assert_eq!(redis.ask("KEYS d:__sha*").as_array().unwrap().len(), 1);

    let receiver = Receiver::start(None, |_| "200 OK".into());
    binferry
        .with("PRODUCER_HOST", format!("http://127.0.0.1:{}/", receiver.port))
        .with_all("REPLAY=1; HTTP_LANES=1")
        .once()
        .ok();
    let values: Vec<_> = receiver.requests().iter().map(|request| request.headers.get("tenant").cloned()).collect();
    assert_eq!([&values[1], &values[2], &values[5]].map(Option::as_deref), [Some("a.b"), None, Some("b%0D%0A%C3%A9")]);

    binferry.once().fails(2, &["PRODUCER_HEADERS"]);
    let with_key = |key: &str| to_redis.with("PRODUCER_QUEUE_NAME", key).once();
    with_key("%{column:tenat}").fails(2, &["tenat", "it has tenant"]);
    with_key("%{column:tenant}-%{column:id}").fails(2, &["two values"]);
    with_key("%{col:tenant}").fails(2, &["no placeholder"]);
    database.run("ALTER TABLE t RENAME COLUMN tenant TO owner; INSERT t VALUES (8, 'c', 0)");
    database.run("SET binlog_row_image = MINIMAL; UPDATE t SET n = 5");
    to_redis.once().fails(1, &["binlog_row_image"]);
    assert_eq!(column(&redis.stream("d:c"), "id"), ["8"]);
    let start = database.position();
    database.run("SET binlog_format = STATEMENT; INSERT t VALUES (9, 'c', 0)");
    to_redis.with("START_FROM", start).with("REPLAY", "1").once().fails(1, &["SQL text"]);
}

#[test]
fn a_load_and_a_cascade_keep_to_a_tenants_route() {
    let (mut database, redis) = (Database::start("--loose-innodb-native-foreign-keys"), Redis::start(""));
    database.run(
        "CREATE TABLE o (id INT PRIMARY KEY, tenant CHAR(1), UNIQUE (tenant, id)); INSERT o VALUES (1, 'a');
        CREATE TABLE i (tenant CHAR(1), o INT, FOREIGN KEY (tenant, o) REFERENCES o (tenant, id) ON UPDATE CASCADE);
        UPDATE o SET tenant = 'b'; ALTER TABLE o RENAME COLUMN tenant TO owner; GRANT LOCK TABLES ON *.* TO cdc",
    );
    let binferry = database
        .reach(&Binferry::on("server"))
        .with("PRODUCER_HOST", redis.url())
        .with("PRODUCER_QUEUE_NAME", "t:%{column:tenant}");
    binferry.once().ok();
    binferry.run(["snapshot", "d.o"]).ok();
    binferry.once().ok();
    assert_eq!(types(&redis.stream("t:a")), ["INSERT", "DELETE", "CASCADE DELETE"]);
    assert_eq!(types(&redis.stream("t:b")), ["INSERT", "CASCADE INSERT", "INSERT"]);
}
