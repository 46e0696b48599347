//! RabbitMQ's streams: what they get, how they are made, and what the broker can refuse.

use std::process::Command;
use std::time::Duration;

use lapin::types::{AMQPValue, FieldTable};
use rustix::process::Signal;

use crate::support::binferry::{Binferry, column, fixture, json_lines};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::oracle::{replay, select};
use crate::support::rabbit::{Rabbit, Received};
use crate::support::writer::while_writing;
use crate::support::{Process, output_of, shell, wait_until};

fn ids_in(rabbit: &Rabbit, stream: &str) -> Vec<String> {
    column(&rabbit.read_stream(stream).iter().map(Received::json).collect::<Vec<_>>(), "id")
}

#[test]
fn a_stream_and_a_queue_get_the_same_messages() {
    let mut database = Database::start(WITH_GTIDS);
    let rabbit = Rabbit::with_plugins("");
    database.run(
        "CREATE TABLE t (id INT, `é,\"` INT, PRIMARY KEY (`é,\"`, id)); CREATE TABLE keyless (id INT);
         INSERT t VALUES (1, 1), (2, 2); INSERT keyless VALUES (3); TRUNCATE t",
    );
    let binferry = Binferry::on(database.logs()).with("REPLAY", "1");
    binferry.with("PRODUCER_HOST", rabbit.stream_url()).once().ok().says(&["created the stream dumont"]);
    binferry.with("PRODUCER_HOST", rabbit.url()).with("PRODUCER_QUEUE_NAME", "queue").once().ok();

    let logged = binferry.with_all("OUTPUT_ID=1; OUTPUT_GTID_POSITION=1").once().messages();
    let key = Some(r#"["é,\"","id"]"#);
    let expected = [(key, false), (key, true), (Some("[]"), true), (None, true)];
    for received in [rabbit.read_stream("dumont"), rabbit.take("queue")] {
        assert_eq!(received.len(), expected.len());
        for ((message, logged), (key, is_commit)) in received.iter().zip(&logged).zip(expected) {
            assert_eq!(message.json()["Data"], logged["Data"]);
            assert_eq!(message.id(), logged["Id"]);
            assert_eq!(message.properties.content_type(), &Some("application/json".into()));
            assert_eq!(message.header("gtid"), logged["Gtid"]);
            assert_eq!(message.header_value("primary_key"), key.map(|key| AMQPValue::LongString(key.into())).as_ref());
            assert_eq!(message.header_value("commit"), Some(&AMQPValue::Boolean(is_commit)));
        }
    }
}

#[test]
fn what_is_missing_is_made_by_the_settings_and_what_exists_is_used() {
    let rabbit = Rabbit::with_plugins("");
    let binferry = Binferry::on(fixture("values-people")).with("REPLAY", "1");
    let retention = "RABBITMQ_STREAM_MAX_AGE=7D; RABBITMQ_STREAM_MAX_BYTES=2G; RABBITMQ_STREAM_SEGMENT_BYTES=1M";
    let retained = ["7D", "2147483648", "1048576"];
    for (name, url, settings, queue_type, arguments) in [
        ("a", rabbit.stream_url(), retention, "stream", &retained[..]),
        ("b", rabbit.url(), &format!("{retention}; RABBITMQ_QUEUE_TYPE=stream"), "stream", &retained),
        (
            "c",
            rabbit.url(),
            "RABBITMQ_QUEUE_TYPE=quorum; RABBITMQ_QUEUE_ARGUMENTS=x-max-length=77",
            "quorum",
            &[",77}"],
        ),
        ("d", rabbit.url(), "RABBITMQ_QUEUE_TYPE=classic", "classic", &[]),
    ] {
        let named = binferry.with("PRODUCER_HOST", url).with("PRODUCER_QUEUE_NAME", name);
        named.with_all(settings).once().ok();
        named.with_all("RABBITMQ_QUEUE_TYPE=stream; RABBITMQ_STREAM_MAX_AGE=1h").once().ok();
        assert_eq!(rabbit.queue_property(name, "type"), queue_type);
        let declared = rabbit.queue_property(name, "arguments");
        assert!(arguments.iter().all(|argument| declared.contains(argument)), "{declared}");
        let received = if queue_type == "stream" { rabbit.read_stream(name) } else { rabbit.take(name) };
        assert_eq!(received.len(), 14);
    }
}

#[test]
fn each_refusal_names_its_cause_and_loses_nothing() {
    let rabbit = Rabbit::with_plugins("stream.frame_max = 5400");
    let binferry =
        Binferry::on(fixture("values-people")).with("PRODUCER_HOST", rabbit.stream_url()).with("RETRY_TIMEOUT", "1");
    let to = |url: String| binferry.with("PRODUCER_HOST", url);
    to(Rabbit::stream_url_at(rabbit.port)).once().fails(2, &["speaks AMQP on that port", "5552"]);
    to(Rabbit::stream_url_at(rabbit.stream_tls_port)).once().fails(2, &["speaks TLS", "rabbitmq-stream+tls://"]);
    to(rabbit.stream_url().replace("s3cret", "hunter2"))
        .once()
        .fails(2, &["refused the login"])
        .never_says(&["hunter2"]);
    to(rabbit.stream_url() + "nowhere").once().fails(2, &["vhost"]);
    binferry.with("RABBITMQ_DECLARE", "false").once().fails(75, &["no such stream", "RABBITMQ_DECLARE"]);
    rabbit.declare("classic", true, FieldTable::default());
    binferry.with("PRODUCER_QUEUE_NAME", "classic").once().fails(2, &["a queue of another type"]);
    for setting in [
        "RABBITMQ_EXCHANGE=x",
        "PRODUCER_BATCH_ROWS=9",
        "RABBITMQ_QUEUE_TYPE=quorum",
        "RABBITMQ_QUEUE_ARGUMENTS=x-max-length=1",
    ] {
        binferry.with_all(setting).once().fails(2, &[setting.split('=').next().unwrap()]);
    }
    let without_plugin = Rabbit::start("");
    to(without_plugin.stream_url()).once().fails(75, &["rabbitmq-plugins enable rabbitmq_stream"]);
    assert!(to(without_plugin.stream_url()).run(["check"]).stdout.contains("rabbitmq-plugins enable rabbitmq_stream"));
    binferry.once().ok();
    assert_eq!(rabbit.read_stream("dumont").len(), 7);

    let large = binferry
        .with("BINLOG_SOURCE", fixture("file-compressed"))
        .with_all("CLIENT_ID=large; PRODUCER_QUEUE_NAME=large");
    large.once().fails(1, &["d.z", "limit of 4050", "DEAD_LETTER_FILE"]);
    large.with("DEAD_LETTER_FILE", "dead").once().ok();
    let all = large.read(fixture("file-compressed")).messages();
    assert_eq!((json_lines(&large.text("dead")).len(), rabbit.read_stream("large").len()), (2, all.len() - 2));
}

#[test]
fn an_alarm_a_withdrawn_permission_and_a_deleted_stream_lose_nothing() {
    let mut database = Database::start("");
    let rabbit = Rabbit::with_plugins("");
    let binferry =
        Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.stream_url()).with("PRODUCER_TIMEOUT", "1");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let mut poller = binferry.start();
    wait_until("the first change", || binferry.delivered() == 1);

    rabbit.control("set_disk_free_limit 100000GB");
    database.run("INSERT t VALUES (2); DO SLEEP(0.5); INSERT t VALUES (3)");
    binferry.await_log("alarm");
    rabbit.control("set_disk_free_limit 1MB");
    wait_until("the end of the alarm", || binferry.delivered() == 3);
    assert_eq!(poller.end(Signal::TERM), Some(0));

    database.run("INSERT t VALUES (4)");
    rabbit.control("set_permissions admin .* ^$ .*");
    binferry.once().fails(2, &["write permission"]);
    rabbit.control("set_permissions admin .* .* .*");
    binferry.once().ok().never_says(&["WARN"]);
    assert_eq!(ids_in(&rabbit, "dumont"), ["1", "2", "3", "4"]);

    let mut poller = binferry.start();
    database.run("INSERT t VALUES (5)");
    wait_until("the fifth change", || binferry.delivered() == 5);
    rabbit.try_on_channel(async |channel| channel.queue_delete("dumont".into(), Default::default()).await).unwrap();
    database.run("INSERT t VALUES (6)");
    assert_eq!(poller.0.wait().unwrap().code(), Some(1));
    let stop = binferry.once().fails(1, &["has no record of the last change", "binferry rewind"]);
    assert!(binferry.run(["check"]).fails(1, &[]).stdout.contains("has no record of the last change"));
    binferry.with("ACCEPT_GAP", stop.advice("ACCEPT_GAP")).once().ok();
    assert_eq!(ids_in(&rabbit, "dumont"), ["6"]);
}

#[test]
#[ignore = "needs PyPI's rstream; scripts/test-servers runs it"]
fn the_manuals_consumer_resumes_from_its_offset() {
    let mut database = Database::start("");
    let rabbit = Rabbit::with_plugins("");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.stream_url());
    let manual = include_str!("../../docs/guides/rabbitmq.md");
    let (program, _) = manual.split_once("```python\n").unwrap().1.split_once("```").unwrap();
    let program =
        program.replace("5552", &rabbit.stream_port.to_string()).replace("password=\"admin", "password=\"s3cret");
    binferry.write("consumer.py", program);
    let home = binferry.path("");
    shell(&home, "python3 -m pip install --quiet --target . rstream");
    binferry.run(["check"]).ok();

    let _poller = binferry.start();
    let consume = || Process::start(Command::new("python3").arg("consumer.py").current_dir(&home));
    while_writing(&mut database, 1, || {
        for _ in 0..4 {
            let _consumer = consume();
            std::thread::sleep(Duration::from_secs(2));
        }
    });
    let count = binferry.read(database.logs()).messages().len();
    let ask = |sql: &str| {
        let script = "import sqlite3, sys; [print(*row) for row in sqlite3.connect('copy.db').execute(sys.argv[1])]";
        output_of(Command::new("python3").args(["-c", script, sql]).current_dir(&home))
    };
    assert_ne!(ask("SELECT * FROM progress"), "0\n");
    let mut consumer = consume();
    wait_until("the consumer", || ask("SELECT * FROM progress") == format!("{count}\n"));
    let copied = json_lines(&ask("SELECT json_object('Table', 't', 'Data', json(row)) FROM copy"));
    assert_eq!(replay(&copied), select(&mut database, "t"));
    database.run("SET binlog_format = STATEMENT; DELETE FROM t");
    assert_eq!(consumer.0.wait().unwrap().code(), Some(1));
}
