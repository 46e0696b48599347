//! Delivery: the rate of each sink, and the time from a commit to the queue.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use lapin::options::{BasicConsumeOptions, BasicPublishOptions};
use lapin::types::FieldTable;

use crate::measure::table;
use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::http::Receiver;
use crate::support::rabbit::{Rabbit, Received};

use crate::workloads::Workloads;

/// Changes a second, by the wall clock of a whole run.
pub fn rate(binferry: &Binferry) -> f64 {
    let started = Instant::now();
    let said = binferry.once().ok().stderr;
    let seconds = started.elapsed().as_secs_f64();
    said.split_once("rows=").unwrap().1.split(' ').next().unwrap().parse::<f64>().unwrap() / seconds
}

/// Sends ready-made messages with binferry's window of confirms.
fn bare_rate(rabbit: &Rabbit, messages: &[Received]) -> f64 {
    let started = Instant::now();
    rabbit
        .try_on_channel(async |channel| {
            channel.confirm_select(Default::default()).await?;
            let mut window = VecDeque::new();
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            for message in messages {
                window.push_back(
                    channel
                        .basic_publish(
                            "".into(),
                            "dumont".into(),
                            options,
                            message.body.as_bytes(),
                            message.properties.clone(),
                        )
                        .await?,
                );
                if window.len() >= 4096 {
                    assert!(window.pop_front().unwrap().await?.is_ack());
                }
            }
            for confirm in window {
                assert!(confirm.await?.is_ack());
            }
            Ok(())
        })
        .unwrap();
    messages.len() as f64 / started.elapsed().as_secs_f64()
}

pub fn sinks(workloads: &Workloads) {
    table("Sink | Changes a second | Ratio");
    let to = |host: String, copies| workloads.binferry("short", copies).with("PRODUCER_HOST", host);
    let rabbit = Rabbit::start("");
    let afresh = |measure: &dyn Fn() -> f64| {
        rabbit.try_on_channel(async |channel| channel.queue_delete("dumont".into(), Default::default()).await).unwrap();
        rabbit.declare("dumont", true, FieldTable::default());
        measure()
    };
    rate(&to(rabbit.url(), 1));
    let messages = rabbit.take("dumont");
    let [mut bare, mut single, mut batched] = [0.0f64; 3];
    for _ in 0..3 {
        bare = bare.max(afresh(&|| bare_rate(&rabbit, &messages)));
        single = single.max(afresh(&|| rate(&to(rabbit.url(), 1))));
        batched = batched.max(afresh(&|| rate(&to(rabbit.url(), 5).with("PRODUCER_BATCH_ROWS", "1000"))));
    }
    drop(rabbit);
    println!("| A bare lapin loop | {bare:.0} | |\n| RabbitMQ | {single:.0} | {:.2} of the bare loop |", single / bare);
    println!("| RabbitMQ, `PRODUCER_BATCH_ROWS=1000` | {batched:.0} | {:.1} times unbatched |", batched / single);

    #[cfg(feature = "kafka")]
    {
        let cluster = rdkafka::mocking::MockCluster::new(1).unwrap();
        println!(
            "| Kafka (mock cluster) | {:.0} | |",
            rate(&to(format!("kafka://{}", cluster.bootstrap_servers()), 3))
        );
    }
    for rows in ["1", "1000"] {
        let receiver = Receiver::start(None, |_| "200 OK".into());
        println!(
            "| HTTP, `PRODUCER_BATCH_ROWS={rows}` | {:.0} | |",
            rate(&to(format!("http://127.0.0.1:{}/", receiver.port), 1).with("PRODUCER_BATCH_ROWS", rows))
        );
    }
    let home = Binferry::new();
    println!("| File | {:.0} | |", rate(&to(format!("file://{}", home.path("changes").display()), 5)));
}

pub fn latency(_: &Workloads) {
    const COMMITS: usize = 1000;
    let mut database = Database::start("");
    let rabbit = Rabbit::start("");
    rabbit.declare("dumont", true, FieldTable::default());
    database.run("CREATE TABLE t (id INT)");
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", rabbit.url()).with("EXECUTE_INTERVAL", "0.05");
    let _poller = binferry.start();
    let mut delays: Vec<_> = std::thread::scope(|scope| {
        let consumer = scope.spawn(|| {
            rabbit.try_on_channel(async |channel| {
                let consumer = channel
                    .basic_consume(
                        "dumont".into(),
                        "".into(),
                        BasicConsumeOptions { no_ack: true, ..Default::default() },
                        FieldTable::default(),
                    )
                    .await?;
                Ok(consumer.take(COMMITS).map(|_| Instant::now()).collect::<Vec<_>>().await)
            })
        });
        std::thread::sleep(Duration::from_secs(1));
        let commit = |_| {
            std::thread::sleep(Duration::from_millis(7));
            let started = Instant::now();
            database.run("INSERT t VALUES (1)");
            started
        };
        let commits: Vec<_> = (0..COMMITS).map(commit).collect();
        consumer
            .join()
            .unwrap()
            .unwrap()
            .into_iter()
            .zip(commits)
            .map(|(arrived, committed)| (arrived - committed).as_millis())
            .collect()
    });
    delays.sort();
    table("From commit to consumer | Median | 99th percentile");
    println!("| `EXECUTE_INTERVAL=0.05` | {} ms | {} ms |", delays[COMMITS / 2], delays[COMMITS * 99 / 100]);
}
