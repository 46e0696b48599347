//! Three RabbitMQ nodes, whose leader is killed while changes flow.

use std::collections::BTreeSet;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::proxy::Proxy;
use crate::support::rabbit::{Rabbit, Received};
use crate::support::writer::while_writing_every;
use crate::support::{free_port, knob, wait_for, wait_until};

fn leader_of(nodes: &[Rabbit], queue: &str) -> usize {
    wait_for("a leader", || {
        let leader = nodes[0].queue_property(queue, "leader");
        nodes.iter().position(|node| node.name() == leader)
    })
}

fn await_more(binferry: &Binferry) {
    let delivered = binferry.delivered();
    wait_until("more changes", || binferry.delivered() > delivered + 20 || binferry.assert_no_error());
}

#[test]
fn changes_flow_on_when_the_leader_is_killed() {
    let mut database = Database::start("");
    // Nothing listens at the address that the nodes give for themselves, as behind a load balancer.
    let hidden = [0; 3].map(|_| format!("stream.advertised_port = {}", free_port()));
    let mut nodes = Rabbit::cluster(hidden.each_ref().map(String::as_str));
    let hosts =
        |port_of: fn(&Rabbit) -> u16| nodes.each_ref().map(|node| format!("127.0.0.1:{}", port_of(node))).join(",");
    let stream_balancer = Proxy::balancing(nodes.iter().map(|node| node.stream_port).collect());
    let queue_balancer = Proxy::balancing(nodes.iter().map(|node| node.port).collect());
    let clients = [
        ("listed", "stream", format!("rabbitmq-stream://admin:s3cret@{}/", hosts(|node| node.stream_port))),
        ("balanced", "stream", Rabbit::stream_url_at(stream_balancer.port)),
        ("listed-queue", "quorum", format!("amqp://admin:s3cret@{}/", hosts(|node| node.port))),
        ("balanced-queue", "quorum", Rabbit::url_at(queue_balancer.port)),
    ]
    .map(|(name, queue_type, url)| {
        let settings = format!("PRODUCER_QUEUE_NAME={name}; RABBITMQ_QUEUE_TYPE={queue_type}; PRODUCER_TIMEOUT=10");
        (name, Binferry::on(database.logs()).with("PRODUCER_HOST", url).with_all(&settings))
    });
    let pollers = clients.each_ref().map(|(_, binferry)| binferry.start());

    while_writing_every(Duration::from_millis(50), &mut database, knob("SEED", 1), || {
        for (name, _) in clients.iter().cycle().take(knob("LEADER_KILLS", 3) as usize) {
            clients.iter().for_each(|(_, binferry)| await_more(binferry));
            let leader = leader_of(&nodes, name);
            nodes[leader].kill();
            clients.iter().for_each(|(_, binferry)| await_more(binferry));
            clients.iter().for_each(|(_, binferry)| await_more(binferry));
            nodes[leader].resume();
        }
    });

    let logged = Binferry::new().with("OUTPUT_ID", "1").read(database.logs()).messages();
    let expected: Vec<_> = logged.iter().map(|message| message["Id"].as_str().unwrap()).collect();
    for ((name, binferry), mut poller) in clients.iter().zip(pollers) {
        wait_until("the last change", || binferry.delivered() == logged.len() as u64);
        assert_eq!(poller.end(Signal::TERM), Some(0));
        let log = binferry.text("log");
        assert!(!log.contains("out of reach") && !log.contains("has lost the last"), "{name}: {log}");
        let is_queue = name.ends_with("queue");
        let received = if is_queue { nodes[0].take(name) } else { nodes[0].read_stream(name) };
        let mut ids: Vec<_> = received.iter().map(Received::id).collect();
        println!("{name}: {} changes, {} messages", expected.len(), ids.len());
        let mut seen = BTreeSet::new();
        ids.retain(|id| !is_queue || seen.insert(id.clone()));
        assert!(ids == expected, "{name}: {log}");
    }

    // A node that is not the leader passes messages on, but then nothing is taken for a repeat.
    let follower = &nodes[(leader_of(&nodes, "listed") + 1) % 3];
    let binferry = clients[0].1.with("PRODUCER_HOST", follower.stream_url());
    database.run("INSERT t VALUES (-1, 0)");
    binferry.once().ok().says(&["not the stream's leader", "List every node"]);
    assert_eq!(follower.read_stream("listed").len(), expected.len() + 1);
}

#[test]
fn the_leader_is_found_from_any_one_node() {
    let nodes = Rabbit::cluster(["", ""]);
    let binferry = Binferry::on(crate::support::binferry::fixture("values-people")).with("REPLAY", "1");
    for node in &nodes {
        binferry.with("PRODUCER_HOST", node.stream_url()).once().ok().never_says(&["out of reach"]);
    }
    assert_eq!(nodes[0].read_stream("dumont").len(), 14);
}
