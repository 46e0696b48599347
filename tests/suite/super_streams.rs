//! A stream in partitions. SEED and KILLS choose a longer run.

use std::process::Command;
use std::time::Duration;

use lapin::ExchangeKind;
use lapin::types::{AMQPValue, FieldTable};
use rustix::process::Signal;

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::writer::while_writing;
use crate::support::{knob, output_of, program_in};

/// As `rabbitmq-streams add_super_stream` does.
fn add_super_stream(rabbit: &Rabbit, partitions: i64) {
    let table = |name: &str, value| FieldTable::from(std::collections::BTreeMap::from([(name.into(), value)]));
    let made = rabbit.try_on_channel(async |channel| {
        let durable = lapin::options::ExchangeDeclareOptions { durable: true, ..Default::default() };
        channel
            .exchange_declare("dumont".into(), ExchangeKind::Direct, durable, table("x-super-stream", true.into()))
            .await
    });
    made.unwrap();
    for index in 0..partitions {
        let name = format!("dumont-{index}");
        rabbit.declare(&name, true, table("x-queue-type", AMQPValue::LongString("stream".into())));
        let order = table("x-stream-partition-order", index.into());
        rabbit
            .try_on_channel(async |channel| {
                channel
                    .queue_bind(name.into(), "dumont".into(), index.to_string().into(), Default::default(), order)
                    .await
            })
            .unwrap();
    }
}

#[test]
fn each_partition_has_its_changes_once_through_kills() {
    let (mut database, rabbit) = (Database::start(""), Rabbit::with_plugins(""));
    add_super_stream(&rabbit, 3);
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.stream_url());
    let binferry =
        binferry.with_all("RABBITMQ_STREAM_PARTITIONS=3; PRODUCER_PARTITION_BY=primary_key; EXECUTE_INTERVAL=0");
    binferry.with("RABBITMQ_STREAM_PARTITIONS", "4").once().fails(2, &["has 3 partitions"]);
    database.run(
        "CREATE TABLE words (word CHAR(9) PRIMARY KEY); INSERT words SELECT CONCAT('hello', seq) FROM seq_1_to_10",
    );
    let mut random = fastrand::Rng::with_seed(knob("SEED", 1));
    while_writing(&mut database, 1, || {
        for _ in 0..knob("KILLS", 10) {
            let mut poller = binferry.start();
            std::thread::sleep(Duration::from_millis(random.u64(50..700)));
            poller.end(Signal::KILL);
        }
    });
    binferry.once().ok();
    let partitions = [0, 1, 2].map(|index| rabbit.read_stream(&format!("dumont-{index}")));
    // These are the figures in the tests of RabbitMQ's own clients.
    for (number, index) in (1..).zip([1, 0, 1, 2, 0, 2, 0, 1, 0, 2]) {
        assert!(partitions[index].iter().any(|message| message.json()["Data"]["word"] == format!("'hello{number}'")));
    }
    assert!(partitions.iter().all(|messages| messages.iter().map(Received::id).is_sorted()));
    let mut ids: Vec<_> = partitions.iter().flatten().map(Received::id).collect();
    ids.sort();
    let logged = Binferry::new().with("OUTPUT_ID", "1").read(database.logs()).messages();
    assert!(
        ids.iter().eq(logged.iter().map(|message| message["Id"].as_str().unwrap())),
        "{} of {}",
        ids.len(),
        logged.len()
    );
}

const FILTERING_CONSUMER: &str = r#"
import asyncio, sys
from rstream import *
async def main():
    heard = []
    consumer = SuperStreamConsumer("localhost", int(sys.argv[1]), username="admin", password="s3cret", super_stream="parts")
    await consumer.start()
    wanted = FilterConfiguration(values_to_filter=["eu"], predicate=lambda message: True)
    take = lambda message, context: heard.append(message.application_properties[b"x-stream-filter-value"].decode())
    first = ConsumerOffsetSpecification(OffsetType.FIRST, None)
    await consumer.subscribe(take, decoder=amqp_decoder, offset_specification=first, filter_input=wanted)
    await asyncio.sleep(3)
    print(*heard)
    await consumer.close()
asyncio.run(main())
"#;

#[test]
#[ignore = "needs the client rstream; scripts/test-servers runs it"]
fn an_official_client_reads_it_and_filters_by_value() {
    let (mut database, rabbit) = (Database::start("--loose-innodb-native-foreign-keys"), Rabbit::with_plugins(""));
    let python = std::env::var("TEST_RSTREAM").unwrap() + "/bin/python";
    database.run("CREATE TABLE t (id INT PRIMARY KEY, region TEXT); CREATE TABLE c (t INT PRIMARY KEY, FOREIGN KEY (t) REFERENCES t (id) ON UPDATE CASCADE ON DELETE CASCADE)");
    let plain = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.stream_url());
    let parted = plain.with_all(
        "CLIENT_ID=parts; PRODUCER_QUEUE_NAME=parts; RABBITMQ_STREAM_PARTITIONS=2; PRODUCER_PARTITION_BY=primary_key",
    );
    let parted = parted.with_all("RABBITMQ_STREAM_FILTER=%{column:region}; RETRY_TIMEOUT=1");
    if rabbit.control("version").starts_with("3.10") {
        parted.once().fails(75, &["add_super_stream"]);
    } else {
        for (first, region) in [(100, "eu"), (200, "us"), (300, "eu")] {
            database.run(&format!("INSERT t SELECT {first} + seq, '{region}' FROM seq_1_to_4"));
            parted.once().ok();
        }
        let heard = output_of(Command::new(&python).args(["-c", FILTERING_CONSUMER, &rabbit.stream_port.to_string()]));
        assert_eq!(heard.trim(), ["eu"; 8].join(" "));
    }

    database.run("INSERT t VALUES (1, ''), (2, ''); INSERT c VALUES (1), (2); UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2");
    plain.once().ok();
    let program = program_in("guides/rabbitmq")
        .replace("5552", &rabbit.stream_port.to_string())
        .replace("password=\"admin\"", "password=\"s3cret\"");
    Command::new("timeout").args(["5", &python, "-c", &program]).current_dir(plain.path("")).status().unwrap();
    let copy = rusqlite::Connection::open(plain.path("copy.db")).unwrap();
    let rows: String =
        copy.query_row("SELECT group_concat(key || row) FROM copy WHERE name = 'd.c'", [], |row| row.get(0)).unwrap();
    assert_eq!(rows, r#"["3"]{"t": "3"}"#);
}
