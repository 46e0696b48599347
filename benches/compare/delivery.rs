//! Delivery: the rate of each sink, and what a route or a state in a database costs.

use std::collections::VecDeque;
use std::time::Instant;

use lapin::ExchangeKind;
use lapin::options::{BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::FieldTable;

use crate::measure::{median, table};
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

/// A file's rate with the state in a folder and in a database. Each run has a new state.
pub fn stores(workloads: &Workloads) {
    table("State | Changes a second | Over a folder's");
    let mut store = Database::start_as_target("");
    store.run("CREATE USER keeper; GRANT ALL ON d.* TO keeper");
    let url = format!("mariadb://keeper@127.0.0.1:{}/d", store.port);
    let to_file = |round: usize| {
        let binferry = workloads.binferry("oltp", 2).with("CLIENT_ID", format!("round{round}"));
        binferry.with("PRODUCER_HOST", format!("file://{}", binferry.path("changes").display()))
    };
    let rounds =
        Vec::from_iter((0..7).map(|round| [rate(&to_file(round)), rate(&to_file(round).with("STATE_URL", &url))]));
    let [folder, database] = [0, 1].map(|rival| median(rounds.iter().map(|rates| rates[rival])));
    let ratio = median(rounds.iter().map(|[folder, database]| database / folder));
    println!("| A folder | {folder:.0} | |\n| MariaDB | {database:.0} | {ratio:.2} |");
}

/// The exchange has no binding but one for all keys, so the broker's work is the same.
pub fn routes(workloads: &Workloads) {
    table("Routing key | Changes a second | Over a fixed key's");
    let rabbit = Rabbit::start("");
    let to_exchange = |key: &str| {
        let bound = rabbit.try_on_channel(async |channel| {
            let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
            channel.queue_delete("all".into(), Default::default()).await?;
            channel.queue_declare("all".into(), QueueDeclareOptions::durable(), Default::default()).await?;
            channel.exchange_declare("cdc".into(), ExchangeKind::Fanout, durable, Default::default()).await?;
            channel.queue_bind("all".into(), "cdc".into(), "".into(), Default::default(), Default::default()).await
        });
        bound.unwrap();
        let binferry = workloads.binferry("short", 1).with("PRODUCER_HOST", rabbit.url());
        rate(&binferry.with("RABBITMQ_EXCHANGE", "cdc").with("RABBITMQ_ROUTING_KEY_TEMPLATE", key))
    };
    let keys = ["cdc", "%{table}.%{column:id}"];
    let rounds = Vec::from_iter((0..3).map(|_| keys.map(to_exchange)));
    for (rival, key) in keys.iter().enumerate() {
        let ratio = median(rounds.iter().map(|rates| rates[rival] / rates[0]));
        println!("| `{key}` | {:.0} | {ratio:.2} |", median(rounds.iter().map(|rates| rates[rival])));
    }
}
