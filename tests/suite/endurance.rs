//! The main job from end to end: sysbench writes, and a consumer of RabbitMQ ends equal to SELECT.

use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Signal;

use crate::support::binferry::Binferry;
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::oracle::{select, upsert};
use crate::support::rabbit::{Rabbit, Received};
use crate::support::{Process, knob, output_of, wait_until};

const TABLES: [&str; 2] = ["sbtest1", "sbtest2"];

fn sysbench(database: &Database, phase: &str) -> Command {
    let mut command = Command::new("sysbench");
    command.arg(format!("--mysql-socket={}", database.socket().display()));
    command.args(["--mysql-user=root", "--mysql-db=d", "--tables=2", "--table-size=2000", "--threads=2", "--rate=300"]);
    command.args(["--time=0", "--rand-seed=1", "oltp_write_only", phase]);
    command
}

/// Writes while binferry is killed again and again, and while the log is rotated and purged behind it.
fn endure(database: &mut Database, binferry: &Binferry, random: &mut fastrand::Rng) {
    let mut load = Process::start(sysbench(database, "run").stdout(Stdio::null()));
    for turn in 0..knob("KILLS", 6) {
        let mut poller = binferry.start();
        let delivered = binferry.delivered();
        wait_until("a delivery", || binferry.delivered() > delivered || poller.0.try_wait().unwrap().is_some());
        if turn % 3 == 1 {
            database.run("FLUSH BINARY LOGS");
            let newest = database.rows("SHOW BINARY LOGS").pop().unwrap().remove(0);
            wait_until("the next file", || binferry.checkpoint().contains(&newest));
            database.run(&format!("PURGE BINARY LOGS TO '{newest}'"));
        }
        std::thread::sleep(Duration::from_millis(random.u64(..1500)));
        assert_eq!(poller.end(Signal::KILL), None, "{}", binferry.text("log"));
    }
    // What is written now is read only later, and after a failover only from the other server.
    std::thread::sleep(Duration::from_millis(500));
    assert_eq!(load.end(Signal::KILL), None, "sysbench ended by itself");
}

#[test]
#[ignore = "needs sysbench; scripts/test-servers runs it"]
fn sysbench_reaches_a_consumer_through_kills_purges_and_a_failover() {
    let rabbit = Rabbit::start("");
    let mut primary = Database::start(WITH_GTIDS);
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    replica.replicate(&primary);
    output_of(&mut sysbench(&primary, "prepare"));
    replica.await_replication(&mut primary);
    let binferry = Binferry::on("server").with("PRODUCER_HOST", rabbit.url()).with("RESUME_BY", "gtid");
    let mut random = fastrand::Rng::with_seed(knob("SEED", 1));
    let binferry = primary.reach(&binferry);
    endure(&mut primary, &binferry, &mut random);
    assert_ne!(primary.rows("SHOW BINARY LOGS")[0][0], "mariadb-bin.000001");

    replica.await_replication(&mut primary);
    primary.kill();
    replica.run("STOP REPLICA; USE d");
    let binferry = replica.reach(&binferry);
    endure(&mut replica, &binferry, &mut random);
    binferry.once().ok();

    let log = binferry.text("log");
    assert!(log.contains("going on by GTID") && !log.contains("ERROR") && !log.contains("numbered"), "{log}");
    assert_consumer_equal(&rabbit, &mut replica);
}

fn assert_consumer_equal(rabbit: &Rabbit, database: &mut Database) {
    let messages: Vec<_> = rabbit.take("dumont").iter().map(Received::json).collect();
    for table in TABLES {
        assert!(
            upsert(messages.iter().filter(|message| message["Table"] == table)) == select(database, table),
            "{table}"
        );
    }
    println!("{} messages, and the consumer's tables equal SELECT", messages.len());
}

#[test]
#[ignore = "needs sysbench; scripts/test-servers runs it"]
fn sysbench_reaches_a_consumer_with_dumonts_nine_variables_from_the_server_and_from_its_folder() {
    let rabbit = Rabbit::start("");
    for reads_folder in [false, true] {
        let mut database = Database::start("");
        output_of(&mut sysbench(&database, "prepare"));
        let nine = database
            .reach(&Binferry::new())
            .with_all("EXECUTE_INTERVAL=1; MAX_CONSUMERS=3; PRODUCER_QUEUE_NAME=dumont; DATABASE_NAME=d")
            .with("PRODUCER_HOST", rabbit.url());
        let binferry = if reads_folder { nine.with("BINLOG_SOURCE", database.logs()) } else { nine };
        endure(&mut database, &binferry, &mut fastrand::Rng::with_seed(knob("SEED", 1)));
        binferry.once().ok();
        let log = binferry.text("log");
        assert!(!log.contains("ERROR") && !log.contains("WARN"), "{log}");
        assert_consumer_equal(&rabbit, &mut database);
    }
}
