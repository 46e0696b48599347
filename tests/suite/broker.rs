//! RabbitMQ, from a real MariaDB.

use lapin::types::{AMQPValue, FieldTable};
use rustix::process::Signal;

use crate::support::binferry::{Binferry, column, fixture, json_lines};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::oracle::{replay, select};
use crate::support::rabbit::{Rabbit, Received};
use crate::support::wait_until;

fn arguments(pairs: &[(&str, AMQPValue)]) -> FieldTable {
    let mut table = FieldTable::default();
    pairs.iter().for_each(|(name, value)| _ = table.insert((*name).into(), value.clone()));
    table
}

fn gather(rabbit: &Rabbit, queue: &str, count: usize) -> Vec<Received> {
    let mut received = Vec::new();
    wait_until("messages in the queue", || {
        received.extend(rabbit.take(queue));
        received.len() >= count
    });
    received
}

#[test]
fn the_poller_delivers_exactly_the_changes_in_order() {
    let mut database = Database::start(WITH_GTIDS);
    let rabbit = Rabbit::start("");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.url());
    let mut poller = binferry.start();
    database.run("CREATE TABLE t (id INT PRIMARY KEY, s TEXT)");
    for id in 0..50 {
        database.run(&format!("INSERT t VALUES ({id}, 'new'); UPDATE t SET s = 'changed' WHERE id = {id}; DELETE FROM t WHERE id = {id} AND id % 2"));
        if id % 20 == 10 {
            database.run("FLUSH BINARY LOGS; DO SLEEP(0.2)");
        }
    }
    let received = gather(&rabbit, "dumont", 125);
    assert_eq!(poller.end(Signal::TERM), Some(0));
    let messages: Vec<_> = received.iter().map(Received::json).collect();
    let order: Vec<_> = (0..50).flat_map(|id| ["INSERT", "UPDATE", "DELETE"].into_iter().take(2 + id % 2)).collect();
    assert_eq!(messages.iter().map(|message| message["Type"].as_str().unwrap()).collect::<Vec<_>>(), order);
    assert_eq!(replay(&messages), select(&mut database, "t"));
    assert!(received.is_sorted_by(|a, b| a.id() < b.id()));
    let logged = binferry.with("OUTPUT_GTID_POSITION", "1").read(database.logs()).messages();
    assert_eq!(received[0].header("gtid"), logged[0]["Gtid"].as_str().unwrap());
    assert_eq!(
        (received[0].properties.delivery_mode(), received[0].properties.content_type()),
        (&Some(2), &Some("application/json".into()))
    );
    rabbit.declare("dumont", true, FieldTable::default());
    assert!(binferry.once().ok().stderr.is_empty() && rabbit.take("dumont").is_empty());

    // A stop in the middle of a backlog repeats nothing.
    database.run("INSERT t SELECT seq, '' FROM seq_100_to_20099");
    let mut poller = binferry.start();
    let mut received = gather(&rabbit, "dumont", 1);
    assert_eq!(poller.end(Signal::TERM), Some(0));
    binferry.once().ok();
    received.extend(rabbit.take("dumont"));
    assert!(received.len() == 20_000 && received.is_sorted_by(|a, b| a.id() < b.id()));

    // Dumont's nine variables, and a table from before the oldest binlog.
    database.purge();
    database.run("INSERT t VALUES (-1, 'é')");
    let dumont = database
        .reach(&Binferry::new())
        .with_all("MAX_CONSUMERS=3; PRODUCER_QUEUE_NAME=nine; DATABASE_NAME=d")
        .with("PRODUCER_HOST", rabbit.url());
    let _poller = dumont.start();
    let message = gather(&rabbit, "nine", 1)[0].json();
    assert_eq!((&message["Data"]["s"], &message["RawQuery"]), (&"'é'".into(), &"INSERT t VALUES (-1, 'é')".into()));
}

#[test]
fn queues_exchanges_batches_tls_and_refusals() {
    let rabbit = Rabbit::start("max_message_size = 4000");
    let binferry = Binferry::on(fixture("values-people")).with("PRODUCER_HOST", rabbit.url());
    let replaying = binferry.with_all("REPLAY=1; RETRY_TIMEOUT=2");
    rabbit.declare("transient", false, arguments(&[("x-max-priority", 3.into())]));
    rabbit.declare("quorum", true, arguments(&[("x-queue-type", AMQPValue::LongString("quorum".into()))]));
    for queue in ["transient", "quorum"] {
        replaying.with("PRODUCER_QUEUE_NAME", queue).once().ok();
        assert_eq!(gather(&rabbit, queue, 7).len(), 7);
    }

    for url in [rabbit.url().replace("s3cret", "hunter2"), rabbit.url() + "nowhere"] {
        let run = binferry.with("PRODUCER_HOST", url).once().fails(2, &["PRODUCER_HOST"]);
        assert!(!run.stderr.contains("hunter2") && !run.stderr.contains("s3cret") && binferry.checkpoint().is_empty());
    }
    let tls = |host: &str| replaying.with("PRODUCER_HOST", format!("amqps://admin:s3cret@{host}:{}", rabbit.tls_port));
    let plain = replaying.with("PRODUCER_HOST", rabbit.url().replace("amqp:", "amqps:"));
    assert!(plain.run(["check"]).stdout.contains("does not speak TLS"));
    tls("localhost").once().fails(2, &["not trusted"]);
    tls("127.0.0.1").with("PRODUCER_CA_FILE", rabbit.ca()).once().fails(2, &["not trusted"]);
    tls("localhost").with("PRODUCER_CA_FILE", rabbit.ca()).once().ok();
    let ids: Vec<_> = rabbit.take("dumont").iter().map(Received::id).collect();

    replaying.with("PRODUCER_BATCH_ROWS", "3").once().ok();
    let batches = rabbit.take("dumont");
    assert_eq!(batches.iter().map(|batch| json_lines(&batch.body).len()).collect::<Vec<_>>(), [3, 3, 1]);
    assert_eq!(batches.iter().map(|batch| batch.header("ids")).collect::<Vec<_>>().join(","), ids.join(","));

    // The broker's own limit is lower than binferry's.
    let large = replaying.with("BINLOG_SOURCE", fixture("file-compressed")).with("RETRY_TIMEOUT", "60");
    large.once().fails(1, &["d.z", "limit of 4000"]);
    large.with("DEAD_LETTER_FILE", "dead").once().ok();
    assert_eq!((json_lines(&large.text("dead")).len(), rabbit.take("dumont").len()), (2, 4));

    // Maxwell's exchange is transient, and is used as it is.
    binferry.write(
        "config.properties",
        format!(
            "producer=rabbitmq\nrabbitmq_host=127.0.0.1\nrabbitmq_port={}\nrabbitmq_user=admin\nrabbitmq_pass=s3cret\n",
            rabbit.port
        ),
    );
    let maxwell = replaying.with_all("PRODUCER_HOST=; START_FROM=earliest");
    maxwell.run(["--once", "--config", "config.properties"]).fails(75, &["no queue bound"]);
    rabbit
        .try_on_channel(async |channel| {
            channel
                .queue_bind("transient".into(), "maxwell".into(), "".into(), Default::default(), FieldTable::default())
                .await
        })
        .unwrap();
    replaying.with("RABBITMQ_EXCHANGE", "maxwell").once().ok();
    assert_eq!(
        rabbit.take("transient").iter().map(|message| message.routing_key.as_str()).collect::<Vec<_>>(),
        ["example-db.people"; 7]
    );
}

#[test]
fn alarms_nacks_and_a_deleted_queue_lose_nothing() {
    let mut database = Database::start("");
    let rabbit = Rabbit::start("");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.url()).with("PRODUCER_TIMEOUT", "3");
    let ids = |received: Vec<Received>| column(&received.iter().map(Received::json).collect::<Vec<_>>(), "id");
    rabbit.declare(
        "dumont",
        true,
        arguments(&[("x-max-length", 3.into()), ("x-overflow", AMQPValue::LongString("reject-publish".into()))]),
    );
    database.run("CREATE TABLE t (id INT); INSERT t SELECT seq FROM seq_1_to_5");
    let _poller = binferry.start();
    binferry.await_log("nack");
    assert_eq!(ids(gather(&rabbit, "dumont", 5)), ["1", "2", "3", "4", "5"]);

    rabbit.try_on_channel(async |channel| channel.queue_delete("dumont".into(), Default::default()).await).unwrap();
    database.run("INSERT t VALUES (6)");
    assert_eq!(ids(gather(&rabbit, "dumont", 1)), ["6"]);

    let mut received = Vec::new();
    for (id, raise, lift) in [
        ("7", "set_vm_memory_high_watermark 0", "set_vm_memory_high_watermark 0.4"),
        ("8", "set_disk_free_limit 100000GB", "set_disk_free_limit 1MB"),
    ] {
        rabbit.control(raise);
        Binferry::on(fixture("values-people"))
            .with("PRODUCER_HOST", rabbit.url())
            .with_all("PRODUCER_QUEUE_NAME=other; RETRY_TIMEOUT=1")
            .once()
            .fails(75, &["alarm"]);
        database.run(&format!("INSERT t VALUES ({id}); DO SLEEP(0.5)"));
        rabbit.control(lift);
        // A confirm that an alarm holds up for too long makes a repeat.
        while received.last().is_none_or(|last| last != id) {
            received.extend(ids(gather(&rabbit, "dumont", 1)));
        }
    }
    received.dedup();
    assert_eq!(received, ["7", "8"]);
    binferry.await_log("alarm");
}
