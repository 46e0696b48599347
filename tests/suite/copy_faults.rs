//! Seeded faults among random writes and migrations. `FAULTS` and `SEED` set a longer run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use mysql::prelude::Queryable;
use rustix::process::Signal;

use crate::support::copy::{Copy, Target, start_source};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::postgres::Postgres;
use crate::support::proxy::Proxy;
use crate::support::writer::EndsOnDrop;
use crate::support::{knob, shell, wait_until};

/// Each transfer keeps the sum of both tables' money at zero. `log` has no key, so a repeat would show in it.
const TABLES: &str = "CREATE TABLE accounts (id INT PRIMARY KEY, money INT NOT NULL); CREATE TABLE log (money INT NOT NULL);
    CREATE TABLE parents (id INT PRIMARY KEY, code INT UNIQUE);
    CREATE TABLE children (id INT PRIMARY KEY, parent INT, CONSTRAINT up FOREIGN KEY (parent) REFERENCES parents (id) ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE toys (id INT PRIMARY KEY, child INT, CONSTRAINT held FOREIGN KEY (child) REFERENCES children (id) ON DELETE SET NULL);
    CREATE TABLE moving (id INT PRIMARY KEY, n INT, s VARCHAR(20));
    INSERT accounts SELECT seq, 0 FROM seq_0_to_999; INSERT parents SELECT seq, seq FROM seq_0_to_199;
    INSERT children SELECT seq, seq % 200 FROM seq_0_to_999; INSERT toys SELECT seq, seq FROM seq_0_to_999;
    INSERT moving SELECT seq, seq, 'first' FROM seq_0_to_999";
const QUERIES: &str =
    "SELECT * FROM d.accounts; SELECT * FROM d.log; SELECT * FROM d.parents; SELECT * FROM d.children;
    SELECT * FROM d.toys; SELECT id, n, s FROM d.moving";
/// How many of those two tables are loaded.
const COMPLETE: &str = "SELECT COUNT(*) FROM binferry.binferry_tables
    WHERE state = 'complete' AND (target_name LIKE '%accounts_' OR target_name LIKE '%log_')";
const MONEY: &str = "(SELECT SUM(money) FROM d.accounts) + (SELECT COALESCE(SUM(money), 0) FROM d.log)";

fn random_statements(random: &mut fastrand::Rng) -> String {
    let id = random.u32(..1000);
    let other = random.u32(..1000);
    let parent = random.u32(..300);
    let column = random.u8(..3);
    match random.u8(..200) {
        0 => "FLUSH BINARY LOGS".into(),
        1 => format!("ALTER TABLE moving ADD c{column} INT NOT NULL DEFAULT {id}"),
        2 => format!("ALTER TABLE moving ADD c{column} DATETIME(6) DEFAULT CURRENT_TIMESTAMP(6)"),
        3 | 4 => format!("ALTER TABLE moving DROP c{column}"),
        5 => format!("ALTER TABLE moving MODIFY s VARCHAR({}), RENAME COLUMN c{column} TO c{}", 20 + id, other % 3),
        6 => "CREATE TABLE shadow LIKE moving; INSERT shadow SELECT * FROM moving; RENAME TABLE moving TO old, shadow TO moving; DROP TABLE old".into(),
        7 => "TRUNCATE moving".into(),
        8 => "DROP TABLE IF EXISTS picked; CREATE TABLE picked SELECT * FROM children WHERE id < 50".into(),
        9 => "UPDATE moving SET n = n + 1".into(),
        10..=19 => format!("DELETE FROM parents WHERE id = {parent}"),
        20..=29 => format!("UPDATE parents SET id = {parent} WHERE id = {}", id % 300),
        30..=39 => format!("UPDATE parents SET code = {parent} WHERE id = {}", id % 300),
        40..=79 => format!("INSERT IGNORE parents VALUES ({parent}, NULL); REPLACE children VALUES ({id}, {parent}); REPLACE toys VALUES ({other}, {id})"),
        80..=109 => format!("REPLACE moving (id, n, s) VALUES ({id}, {other}, 'later')"),
        110..=119 => "BEGIN; UPDATE accounts SET money = money + 1; ROLLBACK".into(),
        _ => format!("BEGIN; UPDATE accounts SET money = money - 1 WHERE id IN ({id}, ({id} + 1) % 1000); INSERT log VALUES (1), (1); COMMIT"),
    }
}

fn write_until(is_done: &AtomicBool, mut connection: mysql::Conn, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    while !is_done.load(Ordering::Relaxed) {
        for sql in random_statements(&mut random).split(';') {
            // A random value need not suit a key, nor a random column the table.
            let _ = connection.query_drop(sql);
        }
        std::thread::sleep(Duration::from_millis(3));
    }
}

fn survives_faults(target: Target) {
    let seed = knob("SEED", 1);
    let mut source = start_source("");
    source.run(TABLES);
    let mut copy = Copy::new(&source, target);
    let link = Proxy::to(copy.target.port());
    copy.set(&format!(
        "PRODUCER_HOST={}; PRODUCER_TIMEOUT=1; SNAPSHOT_CHUNK_ROWS=100; CHUNK_BYTES=4K",
        copy.target.url(link.port)
    ));
    let mut random = fastrand::Rng::with_seed(seed);
    let mut counts = [0; 5];
    let mut balances = 0;
    let is_done = AtomicBool::new(false);
    let connection = source.another_connection();
    let mut poller = copy.binferry.start();
    std::thread::scope(|scope| {
        scope.spawn(|| write_until(&is_done, connection, seed));
        let _writes = EndsOnDrop(&is_done);
        copy.binferry.await_log("loading d.");
        for round in 0..knob("FAULTS", 16) {
            // Under faults alone, the load might never end, and no balance be looked at.
            if round == 8 {
                wait_until("the load", || copy.target.value(COMPLETE) == "2");
            }
            std::thread::sleep(Duration::from_millis(random.u64(20..700)));
            copy.binferry.assert_no_error();
            if copy.target.value(COMPLETE) == "2" {
                let balance = copy.target.value(&format!("SELECT ({COMPLETE}), {MONEY}"));
                assert!(
                    !balance.starts_with("2 ") || balance == "2 0",
                    "a reader saw part of a transaction: {balance}"
                );
                balances += u32::from(balance == "2 0");
            }
            let fault = [0, 0, 0, 0, 0, 1, 2, 2, 3, 4][random.usize(..10)];
            counts[fault] += 1;
            match fault {
                0 => {
                    poller.end(Signal::KILL);
                    poller = copy.binferry.start();
                }
                1 => copy.target.crash(),
                2 => link.cut(),
                3 => link.stall(),
                _ => link.swallow_answers(),
            }
        }
        copy.verify();
    });
    copy.verify();
    copy.assert_equal(&mut source, QUERIES);
    assert_eq!(copy.target.value(&format!("SELECT ({COMPLETE}), {MONEY}")), "2 0");
    assert!(balances > 0);
    let log = copy.binferry.text("log");
    assert!(!log.contains("drifted") && !log.contains("refused a change") && !log.contains("ERROR"), "{log}");
    println!(
        "{counts:?} kills of binferry and of the target, cuts, stalls and lost answers; {} changes, {} loads, {balances} balances",
        copy.binferry.delivered(),
        log.matches("loaded d.").count()
    );
}

#[test]
fn a_copy_in_the_same_kind_of_server_survives_faults() {
    survives_faults(Target::database(""));
}

#[test]
fn a_copy_in_postgres_survives_faults() {
    survives_faults(Target::Postgres(Postgres::start("")));
}

/// The checkpoint is from before the target's last commits, as after a crash between the two.
#[test]
fn a_failover_repeats_nothing_and_a_gap_loads_the_tables_again() {
    let mut primary = start_source("");
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    replica.replicate(&primary);
    primary.run("CREATE TABLE log (n INT); INSERT log VALUES (1)");
    let mut copy = Copy::new(&primary, Target::Postgres(Postgres::start("")));
    copy.set("RESUME_BY=gtid");
    copy.follow();
    shell(&copy.binferry.path(""), "cp -r binferry-state older");
    primary.run("INSERT log VALUES (2); ALTER TABLE log ADD m INT; INSERT log VALUES (3, 3)");
    copy.follow();
    primary.run("INSERT log VALUES (4, 4)");
    replica.await_replication(&mut primary);
    primary.kill();
    replica.run("STOP REPLICA; USE d; INSERT log VALUES (5, 5)");
    copy.binferry = replica.reach(&copy.binferry).with("STATE_DIR", "older");
    copy.follow();
    copy.assert_equal(&mut replica, "SELECT * FROM d.log");
    copy.verify();

    replica.run("FLUSH BINARY LOGS; DELETE FROM log WHERE n = 1");
    replica.purge();
    let token = copy.binferry.once().fails(1, &[]).advice("ACCEPT_GAP");
    copy.binferry.with("ACCEPT_GAP", token).once().ok().says(&["d.log is loaded again, as changes are missing"]);
    copy.assert_equal(&mut replica, "SELECT * FROM d.log");
}
