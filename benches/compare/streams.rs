//! A RabbitMQ stream, beside a classic queue and a bare loop of the stream client.

use std::process::Command;

use serde_json::json;

use crate::delivery::rate;
use crate::measure::{ONCE, median, peak_mib, table};
use crate::support::binferry::Binferry;
use crate::support::output_of;
use crate::support::rabbit::{Rabbit, Received};
use crate::workloads::Workloads;

const COPIES: u32 = 10;
const ROUNDS: usize = 5;

/// What the bare loop needs in order to send the same message.
fn as_line(message: &Received) -> String {
    let is_commit = message.header_value("commit").unwrap().as_bool();
    let headers =
        json!({"gtid": message.header("gtid"), "primary_key": message.header("primary_key"), "commit": is_commit});
    format!("{}\n", json!({"id": message.id(), "body": message.body, "headers": headers}))
}

pub fn speed(workloads: &Workloads) {
    let rabbit = Rabbit::with_plugins("");
    let to = |url: String, copies| workloads.binferry("short", copies).with("PRODUCER_HOST", url);
    let afresh = |url: String| {
        rabbit.try_on_channel(async |channel| channel.queue_delete("dumont".into(), Default::default()).await).unwrap();
        to(url, 1).run(["check"]);
    };
    rate(&to(rabbit.url(), 1));
    let home = Binferry::new();
    let file = home.write("messages", rabbit.take("dumont").iter().map(as_line).collect::<String>());
    let bare_rate = |batch: u32| -> f64 {
        afresh(rabbit.stream_url());
        let mut peer = Command::new(std::env::var("STREAM_LOOP").expect("scripts/bench sets it"));
        peer.arg(rabbit.stream_port.to_string()).arg(&file).args([COPIES.to_string(), batch.to_string()]);
        output_of(&mut peer).trim().parse().unwrap()
    };
    let trials = [50, 200, 1000].map(|batch| (batch, bare_rate(batch)));
    let (best_batch, _) = trials.into_iter().max_by(|one, other| one.1.total_cmp(&other.1)).unwrap();

    let round = |_| {
        let bare = bare_rate(best_batch);
        afresh(rabbit.stream_url());
        let stream = rate(&to(rabbit.stream_url(), COPIES));
        afresh(rabbit.url());
        [bare, stream, rate(&to(rabbit.url(), 1))]
    };
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    let [bare, stream, classic] = [0, 1, 2].map(|rival| median(rounds.iter().map(|rates| rates[rival])));
    let [to_bare, to_classic] = [0, 2].map(|rival| median(rounds.iter().map(|rates| rates[1] / rates[rival])));
    afresh(rabbit.stream_url());
    let peak = peak_mib(&to(rabbit.stream_url(), COPIES), ONCE);

    table(&format!(
        "RabbitMQ {} | Changes a second | binferry's stream over it | Peak MiB",
        rabbit.control("version").trim()
    ));
    println!("| binferry, to a stream | {stream:.0} | | {peak} |");
    println!("| binferry, to a classic queue | {classic:.0} | {to_classic:.1} | |");
    println!("| A bare loop of `rabbitmq-stream-client`, in batches of {best_batch} | {bare:.0} | {to_bare:.2} | |");
}
