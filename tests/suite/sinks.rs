//! The contract that every sink keeps, and what is particular to Kafka, HTTP and files.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::binferry::{Binferry, fixture, json_lines};
use crate::support::database::Database;
use crate::support::http::{Receiver, Request};
use crate::support::oracle::{select, upsert};
use crate::support::proxy::Proxy;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::{make_certificates, wait_until};

#[derive(Clone, Copy, PartialEq)]
pub enum Mood {
    Willing,
    Away,
    Refusing,
}

/// `arrived` gives all that the receiver has, in the order in which it came for each key.
pub fn keeps_the_contract(binferry: Binferry, set_mood: impl Fn(Mood), mut arrived: impl FnMut() -> Vec<Value>) {
    let mut database = Database::start("");
    let binferry = binferry
        .with("BINLOG_SOURCE", database.logs())
        .with_all("OUTPUT_ID=1; PRODUCER_TIMEOUT=5; MAX_MESSAGE_BYTES=2000");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT t SELECT seq, '' FROM seq_1_to_40");
    binferry.once().ok();
    for mood in [Mood::Away, Mood::Refusing] {
        set_mood(mood);
        database.run("UPDATE t SET s = CONCAT(s, 'x')");
        let delivered = binferry.delivered();
        let gave_up = binferry.with_all("RETRY_TIMEOUT=0.5; PRODUCER_TIMEOUT=1").once();
        // Either a later try may work, or the error says which setting is at fault.
        let code = if gave_up.stderr.contains("RETRY_TIMEOUT") { 75 } else { 2 };
        gave_up.fails(code, &[if code == 75 { "nothing lost" } else { "PRODUCER_HOST" }]);
        assert_eq!(binferry.delivered(), delivered);
        set_mood(Mood::Willing);
    }
    for _ in 0..4 {
        // Changes keep coming, so that the kill finds messages under way.
        let mut poller = binferry.start();
        let delivered = binferry.delivered();
        wait_until("a delivery", || {
            database.run("UPDATE t SET s = UUID()");
            binferry.delivered() > delivered
        });
        assert_eq!(poller.end(Signal::KILL), None, "{}", binferry.text("log"));
    }
    database.run("UPDATE t SET s = REPEAT('x', 3000) WHERE id = 1; DELETE FROM t WHERE id = 2");
    binferry.with("PRODUCER_TIMEOUT", "30").once().fails(1, &["d.t", "offset", "DEAD_LETTER_FILE"]);
    binferry.with("DEAD_LETTER_FILE", "dead").once().ok();

    let mut messages = arrived();
    messages.extend(json_lines(&binferry.text("dead")).iter().map(|letter| letter["message"].clone()));
    let ids = |messages: &[Value]| {
        messages.iter().map(|message| message["Id"].to_string()).collect::<std::collections::BTreeSet<_>>()
    };
    let logged = binferry.read(database.logs()).messages();
    assert_eq!(ids(&messages), ids(&logged));
    assert_eq!(upsert(&messages), select(&mut database, "t"));
    assert_eq!(json_lines(&binferry.text("dead")).len(), 1);

    // Repeats aside, each key's changes came in the log's order.
    let mut seen = std::collections::BTreeSet::new();
    let mut last_ids = BTreeMap::new();
    for message in messages.iter().filter(|message| seen.insert(message["Id"].as_str())) {
        let key = message["Data"]["id"].as_str().or(message["Old"]["id"].as_str());
        assert!(last_ids.insert(key, message["Id"].as_str()) < Some(message["Id"].as_str()), "{message}");
    }
}

#[test]
fn rabbitmq_keeps_the_contract() {
    let rabbit = Rabbit::start("");
    let proxy = Proxy::to(rabbit.port);
    let set_mood = |mood| {
        proxy.set_down(mood == Mood::Away);
        rabbit.control(&format!("set_permissions admin .* {} .*", if mood == Mood::Refusing { "^$" } else { ".*" }));
    };
    let binferry = Binferry::new().with("PRODUCER_HOST", Rabbit::url_at(proxy.port));
    keeps_the_contract(binferry, set_mood, || rabbit.take("dumont").iter().map(Received::json).collect());
}

#[test]
fn http_keeps_the_contract() {
    let status = Arc::new(AtomicU16::new(200));
    let answer = status.clone();
    let receiver = Receiver::start(None, move |_| format!("{} Status", answer.load(SeqCst)));
    let proxy = Proxy::to(receiver.port);
    let set_mood = |mood| {
        proxy.set_down(mood == Mood::Away);
        status.store(if mood == Mood::Refusing { 503 } else { 200 }, SeqCst);
    };
    keeps_the_contract(
        Binferry::new().with("PRODUCER_HOST", format!("http://127.0.0.1:{}/in", proxy.port)),
        set_mood,
        || receiver.accepted().iter().map(Request::json).collect(),
    );
    assert!(receiver.accepted().iter().all(|request| request.json()["Id"] == request.headers["idempotency-key"]));
}

#[test]
fn a_file_keeps_the_contract_with_each_change_exactly_once() {
    let home = Binferry::new().with("FILE_ROTATE_BYTES", "50K");
    let folder = home.write("sink/changes", "").with_file_name("");
    let aside = home.path("aside");
    let blocker = std::cell::RefCell::new(None);
    let set_mood = |mood| {
        let _ = if mood == Mood::Away { std::fs::rename(&folder, &aside) } else { std::fs::rename(&aside, &folder) };
        *blocker.borrow_mut() = (mood == Mood::Refusing)
            .then(|| std::fs::File::open(folder.join("changes")).unwrap())
            .inspect(|file| file.lock().unwrap());
    };
    let arrived = || {
        let rotated =
            (1..).map(|number| home.text(&format!("sink/changes.{number:06}"))).take_while(|text| !text.is_empty());
        json_lines(&rotated.chain([home.text("sink/changes")]).collect::<String>())
    };
    keeps_the_contract(home.with("PRODUCER_HOST", format!("file://{}changes", folder.display())), set_mood, arrived);
    assert!(arrived().is_sorted_by(|a, b| a["Id"].as_str() < b["Id"].as_str()));
    assert!((50 << 10..52 << 10).contains(&home.text("sink/changes.000001").len()));
}

#[test]
fn lanes_keep_each_key_in_order_past_a_slow_and_failing_one() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT t SELECT seq, 0 FROM seq_1_to_20; UPDATE t SET n = 1; UPDATE t SET id = id + 100;
         UPDATE t SET n = 2; TRUNCATE t; INSERT t SELECT seq, 3 FROM seq_1_to_20; ALTER TABLE t ADD z INT; UPDATE t SET n = 4",
    );
    let failures = AtomicU32::new(0);
    let receiver = Receiver::start(None, move |request| {
        let is_slow = request.json()["Data"]["id"].as_str().is_some_and(|id| id.ends_with('7'));
        std::thread::sleep(Duration::from_millis(if is_slow { 60 } else { 10 }));
        if is_slow && failures.fetch_add(1, SeqCst).is_multiple_of(2) { "500 No" } else { "204 Fine" }.into()
    });
    Binferry::on(database.logs())
        .with("PRODUCER_HOST", format!("http://127.0.0.1:{}", receiver.port))
        .with("HTTP_RETRY_INTERVAL", "10ms")
        .once()
        .ok();
    let requests = receiver.accepted();
    let by_id: BTreeMap<_, _> =
        requests.iter().map(|request| (&request.headers["idempotency-key"], (request, request.json()))).collect();
    let in_order: Vec<_> = by_id.into_values().collect();
    assert_eq!((requests.len(), in_order.len()), (121, 121));
    for (at, (later, message)) in in_order.iter().enumerate() {
        for (earlier, before) in &in_order[..at] {
            let is_fenced = before["Type"] == "TRUNCATE"
                || message["Type"] == "TRUNCATE"
                || before["Data"].get("z").is_none() && message["Data"].get("z").is_some();
            assert!(
                !is_fenced && before["Data"]["id"] != message["Old"]["id"] || earlier.ended <= later.began,
                "{before} overlaps {message}"
            );
        }
    }
    assert!(requests.windows(2).any(|pair| pair[1].began < pair[0].ended));
}

#[test]
fn http_honours_retry_after_dead_letters_a_private_ca_and_no_foreign_redirect() {
    let binferry = Binferry::on(fixture("values-people"))
        .with_all("REPLAY=1; HTTP_HEADERS=Authorization: Bearer hunter2 | X-Team: a; RETRY_TIMEOUT=20");
    make_certificates(&binferry.path(""));
    let count = AtomicU32::new(0);
    let receiver = Receiver::start(Some(&binferry.path("")), move |request| match count.fetch_add(1, SeqCst) {
        0 => "429 Slow\r\nRetry-After: 1".into(),
        _ if String::from_utf8_lossy(&request.body).contains("DELETE") => "422 No".into(),
        _ => "200 OK".into(),
    });
    let secure = binferry
        .with("PRODUCER_HOST", format!("https://localhost:{}/", receiver.port))
        .with_all("HTTP_LANES=1; PRODUCER_BATCH_ROWS=50; HTTP_DEAD_LETTER_STATUSES=400,422; DEAD_LETTER_FILE=dead");
    secure.once().fails(2, &["PRODUCER_CA_FILE"]);
    secure.with("PRODUCER_CA_FILE", "ca.pem").once().ok();
    let requests = receiver.requests();
    assert!(requests[1].began - requests[0].ended >= Duration::from_secs(1) && requests[1].body == requests[0].body);
    assert_eq!(
        (&*requests[0].headers["authorization"], &*requests[0].headers["content-type"]),
        ("Bearer hunter2", "application/x-ndjson")
    );
    assert_eq!(
        receiver
            .accepted()
            .iter()
            .map(|request| json_lines(str::from_utf8(&request.body).unwrap()).len())
            .sum::<usize>(),
        6
    );
    assert_eq!(json_lines(&secure.text("dead"))[0]["message"]["Type"], "DELETE");

    let elsewhere = Receiver::start(None, |_| "200 OK".into());
    let port = elsewhere.port;
    let redirecting = Receiver::start(None, move |_| format!("307 Moved\r\nLocation: http://localhost:{port}/"));
    let run = binferry
        .with("PRODUCER_HOST", format!("http://127.0.0.1:{}/", redirecting.port))
        .with("RETRY_TIMEOUT", "0.5")
        .once()
        .fails(75, &["307"]);
    assert!(elsewhere.requests().is_empty() && !run.stderr.contains("hunter2"));
}

#[test]
fn dmux_and_foxtrot_get_their_urls_and_framings() {
    let sent = |case: &str, path: &str, settings: &str| {
        let receiver = Receiver::start(None, |_| {
            std::thread::sleep(Duration::from_millis(30));
            "200 OK".into()
        });
        let binferry =
            Binferry::on(fixture(case)).with("PRODUCER_HOST", format!("http://127.0.0.1:{}{path}", receiver.port));
        binferry
            .with_all("PRODUCER_QUEUE_NAME=topic; HTTP_LANES=1; KAFKA_KEY_FORMAT=array")
            .with_all(settings)
            .once()
            .ok();
        receiver.requests()
    };
    let key = br#"["example-db","people",[{"id":1}]]"#;
    let escaped = "%5B%22example-db%22%2C%22people%22%2C%5B%7B%22id%22%3A1%7D%5D%5D";
    let single = sent("values-people", "/api", "HTTP_STYLE=dmux");
    assert_eq!(
        [&*single[0].target, &single[5].target],
        [0, 5].map(|offset| format!("/api/topic/0/{escaped}/{offset}"))
    );
    assert_eq!(
        (&*single[0].headers["content-type"], &single[0].json()["Type"]),
        ("application/octet-stream", &"INSERT".into())
    );

    let word = |body: &[u8], at: usize| u32::from_be_bytes(body[at..at + 4].try_into().unwrap()) as usize;
    let batches = sent("values-people", "/api", "HTTP_STYLE=dmux; PRODUCER_BATCH_ROWS=100");
    assert!(batches[0].target.starts_with(&format!("/api/topic?batch=0,{escaped},0")) && batches.len() < 7);
    assert!(
        batches.iter().all(|batch| word(&batch.body, 0) == batch.target.split('~').count()
            && batch.target.matches(escaped).count() <= 1)
    );
    assert!(batches.iter().all(|batch| batch.body[8 + word(&batch.body, 4) - 1] == b'}'));
    let second = &sent("values-people", "/api", "HTTP_STYLE=dmux; HTTP_DMUX_VERSION=2")[5];
    assert_eq!((&*second.target, &second.body[..8]), ("/api/topic", &[0, 0, 0, 0, 0, 0, 0, 1][..]));
    assert_eq!(
        (&second.body[12..24 + key.len()], word(&second.body, 8)),
        (
            &[&5u64.to_be_bytes()[..], &(key.len() as u32).to_be_bytes(), key].concat()[..],
            second.body.len() - 24 - key.len()
        )
    );

    assert_eq!(
        sent("values-people", "/doc/__KEY_NAME__", "HTTP_STYLE=foxtrot")[1].target,
        "/doc/people?debug=topic,0,1"
    );
    let bulks = sent("txn-several-tables", "/doc/__KEY_NAME__", "HTTP_STYLE=foxtrot; PRODUCER_BATCH_ROWS=100");
    for bulk in &bulks {
        assert!(bulk.json().as_array().unwrap().iter().all(|message| {
            bulk.target.starts_with(&format!("/doc/{}/bulk?topic=topic&batch=0,", message["Table"].as_str().unwrap()))
        }));
    }
    assert!(bulks.iter().any(|bulk| bulk.target.contains('~')));
    let spread = sent("values-people", "/api", "HTTP_STYLE=foxtrot; HTTP_LANES=7; HTTP_DISTRIBUTION=round_robin");
    assert!(
        (0..7).all(|turn| spread.iter().any(|request| request.target == format!("/api?debug=topic,{turn},{turn}")))
    );
}

#[cfg(feature = "kafka")]
pub mod kafka {
    use rdkafka::consumer::{BaseConsumer, Consumer};
    use rdkafka::error::KafkaError;
    use rdkafka::mocking::MockCluster;
    use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
    use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};

    use super::*;

    /// Each record as kcat prints it in `format`.
    pub fn read(brokers: &str, topic: &str, format: &str) -> String {
        crate::support::output_of(
            std::process::Command::new("kcat").args(["-C", "-e", "-q", "-b", brokers, "-t", topic, "-f", format]),
        )
    }

    #[test]
    fn keeps_the_contract() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("dumont", 4, 1).unwrap();
        let set_mood = |mood| {
            cluster.clear_request_errors(RDKafkaApiKey::Produce);
            // A mock that is taken down binds its port again, and aborts if another test's fork still holds that.
            let error = match mood {
                Mood::Away => RDKafkaRespErr::RD_KAFKA_RESP_ERR__TRANSPORT,
                Mood::Refusing => RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
                Mood::Willing => return,
            };
            cluster.request_errors(RDKafkaApiKey::Produce, &[error; 500]);
        };
        let binferry = Binferry::new()
            .with("PRODUCER_HOST", format!("kafka://{}", cluster.bootstrap_servers()))
            .with("PRODUCER_PARTITION_BY", "primary_key");
        super::keeps_the_contract(binferry, set_mood, || {
            json_lines(&read(&cluster.bootstrap_servers(), "dumont", "%s\n"))
        });
    }

    #[test]
    fn an_outbox_gives_topic_key_and_headers() {
        let (mut database, cluster) = (Database::start(""), MockCluster::new(1).unwrap());
        cluster.create_topic("outbox.event.order", 2, 1).unwrap();
        database.run(
            "CREATE TABLE outbox (id TEXT, aggregatetype TEXT, aggregateid INT, payload TEXT, tenant TEXT);
            INSERT outbox VALUES ('e1', 'order', 7, '{ \"n\": 1.50 }', 'a.b')",
        );
        let binferry =
            Binferry::on(database.logs()).with_all("OUTBOX_TABLE=d.outbox; PRODUCER_HEADERS=tenant=%{column:tenant}");
        binferry.with("PRODUCER_HOST", format!("kafka://{}", cluster.bootstrap_servers())).once().ok();
        let record = read(&cluster.bootstrap_servers(), "outbox.event.order", "%k|%s|%h");
        assert!(record.starts_with("7|{ \"n\": 1.50 }|"), "{record}");
        assert!(
            ["id=e1", "tenant=a.b"].iter().all(|header| record.split(['|', ',']).any(|own| own == *header)),
            "{record}"
        );
    }

    /// Debian's kcat is too old for Tansu.
    fn consume(brokers: &str, partitions: i32) -> Vec<Value> {
        let mut settings = ClientConfig::new();
        settings.set("bootstrap.servers", brokers).set("group.id", "test").set("enable.auto.commit", "false");
        let consumer: BaseConsumer = settings.set("enable.partition.eof", "true").create().unwrap();
        let mut wanted = TopicPartitionList::new();
        (0..partitions).for_each(|number| wanted.add_partition_offset("dumont", number, Offset::Offset(0)).unwrap());
        consumer.assign(&wanted).unwrap();
        let (mut messages, mut ended) = (Vec::new(), 0);
        while ended < partitions {
            match consumer.poll(std::time::Duration::from_secs(30)).expect("the broker is silent") {
                Err(KafkaError::PartitionEOF(_)) => ended += 1,
                record => messages.push(serde_json::from_slice(record.unwrap().payload().unwrap()).unwrap()),
            }
        }
        messages
    }

    #[test]
    #[ignore = "needs Tansu; TEST_TANSU=$(scripts/install-server tansu) names it"]
    fn keeps_the_contract_with_tansu() {
        let program = std::path::Path::new(&std::env::var_os("TEST_TANSU").unwrap()).join("bin/tansu");
        let port = crate::support::free_port();
        let proxy = Proxy::to(port);
        let address = format!("127.0.0.1:{}", proxy.port);
        let mut broker = std::process::Command::new(&program);
        broker.args(["broker", "--storage-engine=memory://tansu/", &format!("--listener-url=tcp://127.0.0.1:{port}")]);
        broker.arg(format!("--advertised-listener-url=tcp://{address}")).stdout(std::process::Stdio::null());
        let _broker = crate::support::Process::start(&mut broker);
        let mut create = std::process::Command::new(&program);
        create.args(["topic", "create", "dumont", "--partitions=4", &format!("--broker=tcp://{address}")]);
        wait_until("the topic", || create.output().unwrap().status.success());
        let binferry =
            Binferry::new().with_all(&format!("PRODUCER_HOST=kafka://{address}; PRODUCER_PARTITION_BY=primary_key"));
        let set_mood = |mood| proxy.set_down(mood != Mood::Willing);
        super::keeps_the_contract(binferry, set_mood, || consume(&address, 4));
    }

    #[test]
    fn a_refused_batch_makes_no_dead_letter_and_a_refused_message_does() {
        let cluster = MockCluster::new(1).unwrap();
        cluster.create_topic("dumont", 1, 1).unwrap();
        let brokers = cluster.bootstrap_servers();
        let binferry =
            Binferry::on(fixture("values-people")).with("PRODUCER_HOST", format!("kafka://{brokers}")).with_all(
                "REPLAY=1; DEAD_LETTER_FILE=dead; KAFKA_PROPERTY_LINGER_MS=200; KAFKA_PROPERTY_COMPRESSION_TYPE=zstd",
            );
        let too_large = RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
        cluster.request_errors(RDKafkaApiKey::Produce, &[too_large]);
        binferry.once().ok().says(&["refused a batch"]);
        assert_eq!((read(&brokers, "dumont", "%s\n").lines().count(), binferry.text("dead").len()), (7, 0));

        cluster.request_errors(RDKafkaApiKey::Produce, &[too_large; 2]);
        binferry.once().ok();
        assert_eq!((read(&brokers, "dumont", "%s\n").lines().count(), binferry.text("dead").lines().count()), (13, 1));
    }

    #[test]
    fn a_refused_login_or_certificate_is_named() {
        let cluster = MockCluster::new(1).unwrap();
        let binferry = Binferry::on(fixture("values-people"));
        let sasl = "KAFKA_PROPERTY_SECURITY_PROTOCOL=SASL_PLAINTEXT; KAFKA_PROPERTY_SASL_MECHANISM=SCRAM-SHA-256;
            KAFKA_PROPERTY_SASL_USERNAME=u; KAFKA_PROPERTY_SASL_PASSWORD=hunter2";
        let refused = binferry.with("PRODUCER_HOST", format!("kafka://{}", cluster.bootstrap_servers())).with_all(sasl);
        refused.once().fails(2, &["SASL", "KAFKA_PROPERTY_"]).never_says(&["hunter2"]);

        make_certificates(&binferry.path(""));
        let stranger = Receiver::start(Some(&binferry.path("")), |_| "200 OK".into());
        let secure = binferry.with("PRODUCER_HOST", format!("kafka://127.0.0.1:{}", stranger.port));
        secure.with("KAFKA_PROPERTY_SECURITY_PROTOCOL", "SSL").once().fails(2, &["not trusted", "SSL_CA_LOCATION"]);
    }

    #[test]
    fn topics_keys_and_partitions_are_maxwells() {
        let mut database = Database::start("");
        let cluster = MockCluster::new(3).unwrap();
        database.run("CREATE DATABASE shop; CREATE TABLE shop.inventory (ID INT PRIMARY KEY, s TEXT); INSERT shop.inventory VALUES (42, 'café')");
        let brokers = cluster.bootstrap_servers();
        let binferry = Binferry::on(database.logs())
            .with("PRODUCER_HOST", format!("kafka://{brokers}"))
            .with_all("REPLAY=1; DATABASE_NAME=shop; KAFKA_PROPERTY_COMPRESSION_TYPE=gzip");
        for (number, (settings, partition)) in [
            ("", 10),
            ("KAFKA_PARTITION_HASH=murmur3", 8),
            ("PRODUCER_PARTITION_BY=table", 4),
            ("PRODUCER_PARTITION_BY=primary_key", 6),
            ("PRODUCER_PARTITION_BY=column; PRODUCER_PARTITION_COLUMNS=s; KAFKA_PARTITION_HASH=murmur3", 1),
            ("PRODUCER_PARTITION_BY=column; PRODUCER_PARTITION_COLUMNS=none; PRODUCER_PARTITION_BY_FALLBACK=table", 4),
        ]
        .into_iter()
        .enumerate()
        {
            let topic = format!("t{number}.shop.inventory.insert");
            cluster.create_topic(&topic, 12, 3).unwrap();
            binferry
                .with_all(settings)
                .with("PRODUCER_QUEUE_NAME", format!("t{number}.%{{database}}.%{{table}}.%{{type}}"))
                .once()
                .ok();
            assert_eq!(
                read(&brokers, &topic, "%p %k"),
                format!(r#"{partition} {{"database":"shop","table":"inventory","pk.id":42}}"#),
                "{settings}"
            );
        }
        binferry.with_all("OUTPUT_DDL=1; KAFKA_DDL_TOPIC=ddl; EXCLUDE_COLUMNS=*.*.id").once().ok();
        assert_eq!(read(&brokers, "ddl", "%K "), "36 36 ");
        assert!(read(&brokers, "dumont", "%k %h").starts_with(r#"{"database":"shop","table":"inventory","_uuid":""#));
        binferry.with("KAFKA_PROPERTY_ACKS", "1").once().fails(2, &["acks"]);
        assert!(
            !binferry
                .with("KAFKA_PROPERTY_SASL_PASWORD", "hunter2")
                .once()
                .fails(2, &["sasl.pasword"])
                .stderr
                .contains("hunter2")
        );
    }
}
