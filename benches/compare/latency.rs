//! The time from a commit to its receiver with no schedule, beside a bare client of the replication protocol.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use lapin::options::BasicConsumeOptions;
use lapin::types::FieldTable;

use crate::measure::{median, table};
use crate::support::binferry::Binferry;
use crate::support::database::Database;
use crate::support::rabbit::Rabbit;
use crate::workloads::Workloads;

pub const SECTIONS: &[(&str, fn())] = &[("latency", delays)];

const COMMITS: usize = 2500;
const BETWEEN_COMMITS: Duration = Duration::from_millis(2);
const IDLE: Duration = Duration::from_secs(10);

/// It logs in, asks for the log, and notes when each commit event comes.
struct BareClient(BufReader<TcpStream>);

impl BareClient {
    fn following(database: &mut Database) -> Self {
        let position = database.position();
        let (file, offset) = position.split_once(':').unwrap();
        let mut client = Self(BufReader::new(TcpStream::connect(("127.0.0.1", database.port)).unwrap()));
        client.packet();
        // Protocol 4.1, no limit on packets, latin1, and no password.
        client.send(1, &[&[0, 0x82, 0, 0, 0, 0, 0, 0, 8][..], &[0; 23], b"bare\0\0"].concat());
        assert_eq!(client.packet()[0], 0);
        client.send(0, b"\x03SET @master_binlog_checksum = 'CRC32', @mariadb_slave_capability = 4");
        assert_eq!(client.packet()[0], 0);
        let offset = offset.parse::<u32>().unwrap().to_le_bytes();
        client.send(0, &[&[0x12][..], &offset, &[0, 0, 99, 0, 0, 0], file.as_bytes()].concat());
        client
    }

    fn send(&mut self, sequence: u8, payload: &[u8]) {
        let head = (payload.len() as u32 | u32::from(sequence) << 24).to_le_bytes();
        self.0.get_mut().write_all(&[&head, payload].concat()).unwrap();
    }

    fn packet(&mut self) -> Vec<u8> {
        let mut head = [0; 4];
        self.0.read_exact(&mut head).unwrap();
        let mut payload = vec![0; u32::from_le_bytes(head) as usize & 0xFF_FFFF];
        self.0.read_exact(&mut payload).unwrap();
        payload
    }

    fn arrivals(mut self) -> Vec<Instant> {
        const XID_EVENT: u8 = 16;
        let commits = std::iter::repeat_with(|| self.packet()).filter(|packet| packet[5] == XID_EVENT);
        commits.take(COMMITS).map(|_| Instant::now()).collect()
    }
}

/// The median and the 99th percentile in milliseconds, counted from when the statement was sent.
fn time_commits(database: &mut Database, arrivals: impl FnOnce() -> Vec<Instant> + Send) -> [f64; 2] {
    let mut delays: Vec<_> = std::thread::scope(|scope| {
        let receiver = scope.spawn(arrivals);
        let start = Instant::now() + Duration::from_secs(1);
        let commit = |number| {
            std::thread::sleep((start + BETWEEN_COMMITS * number).saturating_duration_since(Instant::now()));
            let sent = Instant::now();
            database.run("INSERT t VALUES (1)");
            sent
        };
        let commits: Vec<_> = (0..COMMITS as u32).map(commit).collect();
        receiver.join().unwrap().into_iter().zip(commits).map(|(arrived, sent)| arrived - sent).collect()
    });
    delays.sort();
    [COMMITS / 2, COMMITS * 99 / 100].map(|index| delays[index].as_secs_f64() * 1000.0)
}

/// Its share of one core, in percent.
fn idle_share(process: u32) -> f64 {
    let busy_nanoseconds = || -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{process}/task")).unwrap();
        let times = threads.filter_map(|thread| std::fs::read_to_string(thread.unwrap().path().join("schedstat")).ok());
        times.map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    };
    std::thread::sleep(Duration::from_secs(2));
    let before = busy_nanoseconds();
    std::thread::sleep(IDLE);
    100.0 * (busy_nanoseconds() - before) / IDLE.as_nanos() as f64
}

fn delays() {
    let mut database = Database::start("--innodb-flush-log-at-trx-commit=0");
    database.run("CREATE TABLE t (id INT); CREATE USER bare; GRANT REPLICATION SLAVE ON *.* TO bare");
    table("Receiver | Median | 99th percentile | Idle share of a core");
    let bare = BareClient::following(&mut database);
    let [middle, slow] = time_commits(&mut database, || bare.arrivals());
    println!("| A bare client | {middle:.2} ms | {slow:.2} ms | |");

    let from_here = |database: &mut Database, source: &str| {
        let binferry =
            if source == "server" { database.reach(&Binferry::on(source)) } else { Binferry::on(database.logs()) };
        binferry.with("EXECUTE_INTERVAL", "0").with("START_FROM", database.position())
    };
    for source in ["folder", "server"] {
        let binferry = from_here(&mut database, source);
        let mut child = binferry.command(&[]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let [middle, slow] =
            time_commits(&mut database, || lines.by_ref().take(COMMITS).map(|_| Instant::now()).collect());
        println!("| A pipe, from the {source} | {middle:.2} ms | {slow:.2} ms | {:.2} % |", idle_share(child.id()));
        child.kill().and_then(|()| child.wait()).unwrap();
    }

    let rabbit = Rabbit::start("");
    rabbit.declare("dumont", true, FieldTable::default());
    let binferry = from_here(&mut database, "server").with("PRODUCER_HOST", rabbit.url());
    let _poller = binferry.start();
    let consume = async |channel: &lapin::Channel| {
        let options = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let consumer = channel.basic_consume("dumont".into(), "".into(), options, FieldTable::default()).await?;
        Ok(consumer.take(COMMITS).map(|_| Instant::now()).collect().await)
    };
    let [middle, slow] = time_commits(&mut database, || rabbit.try_on_channel(consume).unwrap());
    println!("| RabbitMQ's consumer, from the server | {middle:.2} ms | {slow:.2} ms | |");
}

/// The time until a poller has printed all of oltp.
pub fn backlog(workloads: &Workloads) {
    let count = workloads.binferry("oltp", 1).read("logs").ok().stdout.lines().count();
    let seconds = |interval: &str| {
        let binferry = workloads.binferry("oltp", 1).with("EXECUTE_INTERVAL", interval);
        let started = Instant::now();
        let mut child = binferry.command(&[]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut output = BufReader::with_capacity(1 << 20, child.stdout.take().unwrap());
        (0..count).for_each(|_| assert!(output.skip_until(b'\n').unwrap() > 0));
        let seconds = started.elapsed().as_secs_f64();
        child.kill().and_then(|()| child.wait()).unwrap();
        seconds
    };
    table("Backlog | Time with no schedule, over that with one");
    println!("| oltp | {:.2} |", median((0..11).map(|_| seconds("0") / seconds("3"))));
}
