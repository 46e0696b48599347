//! Galera, whose nodes have GTIDs of their own. SEED and FAULTS choose a longer run.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mysql::prelude::Queryable;
use mysql::{Conn, OptsBuilder};
use rustix::process::Signal;

use crate::support::binferry::{Binferry, column};
use crate::support::copy::Target;
use crate::support::database::Database;
use crate::support::galera::{await_sync, cluster, rejoin};
use crate::support::http::get;
use crate::support::proxy::Proxy;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::writer::EndsOnDrop;
use crate::support::{Process, free_port, knob, output_of, shell, wait_for, wait_until};

fn listing(binferry: &Binferry, ports: &[u16]) -> Binferry {
    let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
    binferry.with("DATABASE_HOST", hosts.join(",")).with_all("DATABASE_USER=cdc; DATABASE_PASSWORD=p@ss $word")
}

#[test]
#[ignore = "needs Galera; scripts/test-servers runs it"]
fn another_node_goes_on_from_the_same_place_on_mariadb() {
    let [mut first, mut second] = cluster();
    first.run("INSERT local VALUES (1); INSERT local VALUES (2); INSERT t VALUES (10)");
    let of_files = Binferry::on(first.logs()).with("RESUME_BY", "gtid");
    assert_eq!(column(&of_files.once().messages(), "id"), ["1", "2", "10"]);
    let proxy = Proxy::to(first.port);
    let binferry = listing(&Binferry::on("server"), &[proxy.port, second.port]).with("RETRY_TIMEOUT", "1");
    let target = Target::postgres();
    let copier = binferry.with("CLIENT_ID", "copy").with("PRODUCER_HOST", target.url(target.port()));
    first.run("CREATE TABLE u (n INT); TRUNCATE u; FLUSH BINARY LOGS; TRUNCATE u; INSERT local VALUES (3)");
    assert_eq!(binferry.once().messages().len(), 6);
    // The other node lacks the last of them.
    proxy.set_down(true);
    assert_eq!(binferry.once().fails(75, &["has no log of the last transaction"]).stdout, "");

    proxy.set_down(false);
    first.run("INSERT u VALUES (1); TRUNCATE u; FLUSH BINARY LOGS; TRUNCATE u");
    assert_eq!(binferry.once().messages().len(), 3);
    copier.with("EXCLUDE_TABLES", "local").once().ok();
    first.run("TRUNCATE u; INSERT t VALUES (11); INSERT u VALUES (7), (7)");
    wait_until("the second node", || second.rows("SELECT COUNT(*) FROM u")[0][0] == "2");
    proxy.set_down(true);
    assert_eq!(column(&binferry.once().messages(), "id"), ["-", "11", "-", "-"]);
    copier.with("EXCLUDE_TABLES", "local").once().ok().never_says(&["loading"]);
    copier.with("EXCLUDE_TABLES", "local").run(["verify"]).ok();
    // Files do not say that they are a cluster's.
    let moved = second.reach(&of_files).with("BINLOG_SOURCE", "server");
    assert_eq!(moved.once().fails(1, &["wsrep_gtid_mode"]).stdout, "");
}

/// A container with no volume, or a process if CONTAINERS is 0.
struct Poller {
    binferry: Binferry,
    process: Process,
    port: u16,
    container: Option<String>,
    store: Proxy,
}

const IMAGE: &str = "binferry-under-test";

fn make_image() {
    let program = env!("CARGO_BIN_EXE_binferry");
    let libraries = format!("$(ldd {program} | grep -o '/[^ ]*')");
    let script =
        format!("tar -ch --transform 's|.*/binferry$|binferry|' {program} {libraries} | docker import - {IMAGE}");
    shell("/".as_ref(), &script);
}

impl Poller {
    fn new(store: &Database, settings: impl Fn(&Binferry) -> Binferry) -> Self {
        let (port, store) = (free_port(), Proxy::to(store.port));
        let url = format!("mariadb://cdc:p%40ss $word@127.0.0.1:{}/d", store.port);
        let binferry = settings(&Binferry::new()).with("STATE_URL", url).with("MONITOR_ADDR", port.to_string());
        let container = (knob("CONTAINERS", 1) == 1).then(|| format!("{IMAGE}-{port}"));
        Self { process: Self::start(&binferry, container.as_deref()), binferry, port, container, store }
    }

    fn start(binferry: &Binferry, container: Option<&str>) -> Process {
        let Some(name) = container else { return binferry.start() };
        let script = format!(
            "docker rm -f {name} > /dev/null 2>&1
            exec docker run --name {name} --network host --read-only --tmpfs /tmp $(compgen -e | sed 's/^/-e /') {IMAGE} /binferry 2>> log"
        );
        Process::start(&mut binferry.command(&["bash", "-c", &script]))
    }

    fn signal(&self, signal: Signal) {
        let Some(name) = &self.container else { return self.process.signal(signal) };
        output_of(Command::new("docker").args(["kill", "--signal", &signal.as_raw().to_string(), name]));
    }

    fn restart(&mut self, signal: Signal) {
        self.signal(signal);
        self.process.0.wait().unwrap();
        self.process = Self::start(&self.binferry, self.container.as_deref());
    }

    fn stats(&self) -> serde_json::Value {
        get(self.port, "/stats").and_then(|(_, stats)| serde_json::from_str(&stats).ok()).unwrap_or_default()
    }
}

impl Drop for Poller {
    fn drop(&mut self) {
        self.container.iter().for_each(|name| _ = Command::new("docker").args(["rm", "-f", name]).output());
        if std::thread::panicking() {
            println!("{}", self.binferry.text("log"));
        }
    }
}

/// Puts the holder first, once it has caught up beside a standby. Returns which of the ports it reads from.
fn settle(pollers: &mut [Poller; 2], ports: &[u16]) -> usize {
    let since = std::time::SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    wait_for("a holder that has caught up", || {
        pollers.swap(0, 1);
        let [holder, standby] = pollers.each_ref().map(Poller::stats);
        let is_settled = holder["role"] == "holder"
            && standby["role"] == "standby"
            && holder["last_good_pass"].as_f64()? > since + 0.3;
        ports.iter().position(|port| is_settled && holder["source"].to_string().contains(&format!(":{port}")))
    })
}

/// Each transaction goes to any node. One that fails may have been committed or not.
fn write_until(done: &AtomicBool, ports: [u16; 3]) {
    let mut random = fastrand::Rng::with_seed(knob("SEED", 1));
    let patience = Some(Duration::from_secs(1));
    for first in (0..).step_by(1000).take_while(|_| !done.load(Ordering::Relaxed)) {
        let options = OptsBuilder::new()
            .ip_or_hostname(Some("127.0.0.1"))
            .tcp_port(ports[random.usize(..3)])
            .prefer_socket(false);
        let options = options.user(Some("writer")).db_name(Some("d")).read_timeout(patience);
        let sql = match random.u8(..40) {
            0 => format!("TRUNCATE /* {first} */ u"),
            1 => "FLUSH LOCAL BINARY LOGS".into(),
            kind => format!("INSERT t SELECT {first} + seq FROM seq_0_to_{}", if kind < 4 { 300 } else { 2 }),
        };
        let _ = Conn::new(options).and_then(|mut connection| connection.query_drop(sql));
        std::thread::sleep(Duration::from_millis(30));
    }
}

#[test]
#[ignore = "needs Galera and Docker; scripts/test-servers runs it"]
fn two_containers_follow_a_cluster_into_a_stream_through_faults_on_mariadb() {
    let (mut nodes, mut store, rabbit) = (cluster::<3>(), Database::start("--skip-log-bin"), Rabbit::with_plugins(""));
    store.run("GRANT ALL ON d.* TO cdc");
    (0..3).for_each(|index| nodes[index].run(&"INSERT local VALUES (1);".repeat(1 + 2 * index)));
    nodes[0].run("CREATE USER writer; GRANT ALL ON *.* TO writer; CREATE TABLE u (n INT); INSERT t VALUES (-1)");
    let links = nodes.each_ref().map(|node| Proxy::to(node.port));
    let (ports, own_ports) = (links.each_ref().map(|link| link.port), nodes.each_ref().map(|node| node.port));
    if knob("CONTAINERS", 1) == 1 {
        make_image();
    }
    let settings = |binferry: &Binferry| {
        listing(binferry, &ports)
            .with("PRODUCER_HOST", rabbit.stream_url())
            .with_all("EXCLUDE_TABLES=local; SOURCE_TIMEOUT=3")
    };
    let mut pollers = [(); 2].map(|()| Poller::new(&store, settings));
    let (mut random, done) = (fastrand::Rng::with_seed(knob("SEED", 1)), AtomicBool::new(false));
    std::thread::scope(|scope| {
        scope.spawn(|| write_until(&done, own_ports));
        let _load = EndsOnDrop(&done);
        for turn in 0..knob("FAULTS", 16) {
            let read = settle(&mut pollers, &ports);
            let (node, link, pause) = (&mut nodes[read], &links[read], Duration::from_millis(random.u64(..6000)));
            let kind = if turn < 16 { 15 - turn } else { random.u64(..16) };
            println!("{turn}: fault {kind} at node {read}");
            match kind {
                0 | 1 => pollers[0].restart(Signal::KILL),
                2 => pollers[0].restart(Signal::TERM),
                3 | 4 => {
                    pollers[0].signal(Signal::STOP);
                    std::thread::sleep(pause);
                    pollers[0].signal(Signal::CONT);
                }
                5 => {
                    pollers[0].store.set_down(true);
                    std::thread::sleep(pause);
                    pollers[0].store.set_down(false);
                }
                6..=11 => {
                    link.set_down(true);
                    if kind > 7 {
                        pollers[0].restart(Signal::KILL);
                    }
                    assert_ne!(settle(&mut pollers, &ports), read);
                    link.set_down(false);
                }
                12 => {
                    node.signal(Signal::STOP);
                    std::thread::sleep(pause);
                    node.signal(Signal::CONT);
                }
                13 => {
                    node.run("SET GLOBAL wsrep_provider_options = 'gmcast.isolate=1'");
                    std::thread::sleep(pause * 2);
                    node.connection = node.another_connection();
                    node.run("SET GLOBAL wsrep_provider_options = 'gmcast.isolate=0'");
                }
                _ => rejoin(node, if kind == 14 { Signal::KILL } else { Signal::TERM }),
            }
            nodes.iter_mut().for_each(await_sync);
        }
    });
    nodes[0].run("INSERT t VALUES (2000000000)");
    let received = wait_for("the last change", || {
        settle(&mut pollers, &ports);
        let received: Vec<_> = rabbit.read_stream("dumont").iter().map(Received::json).collect();
        (received.last()?["Data"]["id"] == "2000000000").then_some(received)
    });
    let (truncates, inserts): (Vec<_>, Vec<_>) =
        received.into_iter().partition(|message| message["Type"] == "TRUNCATE");
    let mut ids: Vec<i32> = column(&inserts, "id").iter().map(|id| id.parse().unwrap()).collect();
    ids.sort();
    let stored: Vec<i32> = nodes[0].connection.query("SELECT id FROM t ORDER BY id").unwrap();
    let moves: usize =
        pollers.iter().map(|poller| poller.binferry.text("log").matches("the same place in the cluster").count()).sum();
    println!("{} rows, {} in the stream, {} truncates, {moves} moves", stored.len(), ids.len(), truncates.len());
    assert!(ids == stored && moves > 0);
    assert_eq!(
        BTreeSet::from_iter(truncates.iter().map(|message| message["RawQuery"].to_string())).len(),
        truncates.len()
    );
}
