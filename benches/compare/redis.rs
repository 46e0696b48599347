//! Redis, beside its own client's pipe mode, which streams ready-made commands and never waits for an answer.

use std::fs::File;

use crate::delivery::rate;
use crate::measure::{ONCE, median, peak_mib, seconds, table};
use crate::support::redis::Redis;
use crate::workloads::Workloads;

const ROUNDS: usize = 5;

fn command(words: &[&str]) -> String {
    let parts: String = words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())).collect();
    format!("*{}\r\n{parts}", words.len())
}

pub fn speed(workloads: &Workloads) {
    let redis = Redis::start("");
    let home = workloads.binferry("oltp", 1);
    let messages = home.read("logs").ok().stdout;
    table("Settings | Changes a second | `redis-cli --pipe` | Ratio | Peak MiB");
    for (settings, start) in [
        ("REDIS_TYPE=xadd", &["XADD", "dumont", "*", "message"][..]),
        ("REDIS_TYPE=rpush", &["RPUSH", "dumont"]),
        ("REDIS_TYPE=pubsub", &["PUBLISH", "dumont"]),
        ("REDIS_EXACTLY_ONCE=false", &["XADD", "dumont", "*", "message"]),
    ] {
        let commands = home
            .write("commands", messages.lines().map(|line| command(&[start, &[line]].concat())).collect::<String>());
        let afresh = || {
            redis.ask("FLUSHALL");
            workloads.binferry("oltp", 1).with("PRODUCER_HOST", redis.url()).with_all(settings)
        };
        let round = |_| {
            let own = rate(&afresh());
            afresh();
            let bare = seconds(redis.client().arg("--pipe").stdin(File::open(&commands).unwrap()));
            [own, messages.lines().count() as f64 / bare]
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let [own, bare] = [0, 1].map(|rival| median(rounds.iter().map(|rates| rates[rival])));
        let ratio = median(rounds.iter().map(|rates| rates[0] / rates[1]));
        println!("| `{settings}` | {own:.0} | {bare:.0} | {ratio:.2} | {} |", peak_mib(&afresh(), ONCE));
    }
}
