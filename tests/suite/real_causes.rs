//! Healthy input and passing trouble: the run goes on, or its error names the real cause and advises no loss.

use std::io::Read;
use std::process::Stdio;

use mysql::prelude::Queryable;
use rustix::process::Signal;
use serde_json::Value;

use crate::support::binferry::{Binferry, Run, column, fixture, json_lines};
use crate::support::database::{Database, is_mysql};
use crate::support::http::{Receiver, get};
use crate::support::proxy::Proxy;
use crate::support::rabbit::Rabbit;
use crate::support::sshd::Sshd;
use crate::support::{Process, free_port, wait_for, wait_until};

const LOSSY_ADVICE: &[&str] = &["ACCEPT_GAP", "remove", "damage"];

#[test]
fn a_full_disk_is_named_wherever_it_is_met() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (s TEXT)");
    database.purge();
    database.run("INSERT t VALUES (''); FLUSH BINARY LOGS; INSERT t SELECT REPEAT('x', 1000) FROM seq_1_to_3000");
    // The first file fits the spool, and the look ahead does not.
    let binferry = database.reach(&Binferry::on("server")).with("STATE_DIR", "small");
    let run = binferry.with_small_disk("300k", "$0 --once").fails(1, &["No space left"]).never_says(LOSSY_ADVICE);
    assert_eq!(run.stdout, "");

    let run = binferry.with_small_disk("64k", "cat /dev/zero > small/filler; $0 check");
    assert!(run.stdout.contains("FAIL  state") && run.stdout.contains("No space left"), "{}", run.stdout);
    if is_mysql() {
        database.purge();
        database.run("SET binlog_transaction_compression = ON; INSERT t SELECT * FROM t");
        let reading = Binferry::on(database.logs()).with("TMPDIR", "small");
        reading.with_small_disk("64k", "$0 read").fails(1, &["No space left", "TMPDIR"]).never_says(LOSSY_ADVICE);
    }
}

#[test]
fn many_prepared_transactions_need_few_open_files() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT, b BLOB)");
    let prepare = |database: &Database, id: usize, bytes: usize| {
        let sql = format!(
            "XA START 'x{id}'; INSERT t VALUES ({id}, REPEAT('x', {bytes})); XA END 'x{id}'; XA PREPARE 'x{id}'"
        );
        database.another_connection().query_drop(sql).unwrap();
    };
    let binferry = Binferry::on(database.logs());
    let limited = || Run::of(binferry.command(&["prlimit", "--nofile=40"]).arg("--once"));
    (0..60).for_each(|id| prepare(&database, id, 1));
    database.run("INSERT t (id) VALUES (-1)");
    assert_eq!(limited().messages().len(), 1);
    database.run("XA COMMIT 'x7'");
    assert_eq!(column(&limited().messages(), "id"), ["7"]);

    (60..120).for_each(|id| prepare(&database, id, 20_000));
    binferry.once().ok();
    limited().fails(1, &["Too many open files", "ulimit"]).never_says(LOSSY_ADVICE);
}

#[test]
fn a_link_that_keeps_breaking_still_makes_progress() {
    let mut database = Database::start("");
    let sshd = Sshd::start();
    database.run("CREATE TABLE t (s TEXT)");
    for _ in 0..2 {
        (0..60).for_each(|_| database.run("INSERT t SELECT REPEAT('x', 1000) FROM seq_1_to_100"));
        database.run("FLUSH BINARY LOGS");
    }
    let proxies = [Proxy::to(sshd.port), Proxy::to(database.port)];
    let sftp = crate::remote::over_sftp(&sshd, proxies[0].port, &database.logs());
    let server = database.reach(&Binferry::on("server")).with("DATABASE_PORT", proxies[1].port.to_string());
    for (binferry, proxy) in [sftp, server].iter().zip(&proxies) {
        proxy.cut_after(2_000_000);
        assert_eq!(binferry.once().says(&["going on from offset"]).messages().len(), 12_000);
    }
}

#[test]
fn a_second_reader_with_the_same_replica_id_is_named() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (s TEXT); INSERT t SELECT REPEAT('x', 1000) FROM seq_1_to_40000");
    let reader = || database.reach(&Binferry::on("server")).with("DATABASE_REPLICA_ID", "77");
    let proxy = Proxy::to(database.port);
    let slow = reader().with("DATABASE_PORT", proxy.port.to_string()).with("SPOOL_MAX_BYTES", "1G");
    proxy.hold_after(1_000_000);
    let _poller = slow.start();
    let mut downloaded = 0;
    wait_until("the first dump to be held up", || {
        downloaded += proxy.take_downloaded();
        downloaded > 1_000_000
    });
    let mut watcher = database.another_connection();
    let mut dumps = || -> Vec<u64> {
        watcher
            .query("SELECT id FROM information_schema.processlist WHERE command IN ('Binlog Dump', 'Killed')")
            .unwrap()
    };
    let first = dumps();
    let rival = reader();
    let _rival = rival.start();
    // Some servers let the second dump begin only when the first has taken its error.
    wait_until("the second dump", || dumps() != first || !rival.text("out").is_empty());
    proxy.hold_after(0);
    rival.await_lines(1);
    slow.await_lines(40_000);
    let log = slow.text("log");
    assert!(log.contains("WARN") && !log.contains("ACCEPT_GAP"), "{log}");
}

#[test]
fn the_text_of_a_huge_statement_is_cut_to_fit() {
    let mut database = Database::start("");
    let tuples = vec![r#"('{"é": "\\"q\\""}')"#; 500].join(",");
    database.run(&format!("CREATE TABLE t (RawQuery TEXT); INSERT t VALUES {tuples}; SET binlog_format = STATEMENT; INSERT t VALUES {tuples}"));
    for (format, key) in [("dumont", "RawQuery"), ("maxwell", "query")] {
        for limit in [4000, 1500] {
            let binferry = Binferry::on(database.logs())
                .with("OUTPUT_FORMAT", format)
                .with_all("OUTPUT_ROW_QUERY=1; RAW_QUERY_MAX_BYTES=20");
            let run = binferry.with("MAX_MESSAGE_BYTES", limit.to_string()).once().says(&["is cut"]);
            assert!(run.stdout.lines().all(|line| line.len() <= limit));
            let messages = run.messages();
            let text = messages[0][key].as_str().unwrap().strip_suffix('…').unwrap();
            assert!(
                messages.len() == 1000 && text.len() > 300 && format!("INSERT t VALUES {tuples}").starts_with(text)
            );
        }
    }
    // This message has nothing but its text.
    database.run(&format!("INSERT IGNORE t VALUES {tuples}"));
    Binferry::on(database.logs()).with("MAX_MESSAGE_BYTES", "4000").once().fails(1, &["DEAD_LETTER_FILE"]);
}

#[test]
fn a_brokers_limits_are_kept_or_waited_for() {
    let mut database = Database::start("");
    let mut rabbit = Rabbit::start("max_message_size = 100000");
    database.run("CREATE TABLE t (s MEDIUMTEXT); INSERT t SELECT '' FROM seq_1_to_1000");
    let plain = Binferry::on(database.logs()).with_all("RAW_QUERY_MAX_BYTES=0; PRODUCER_BATCH_ROWS=2000");
    let empty_bytes = plain.read(database.logs()).stdout.lines().next().unwrap().len();
    let binferry = plain.with("PRODUCER_HOST", rabbit.url() + "?frame_max=8192").with("DEAD_LETTER_FILE", "dead");
    // With its newline, the second of these is one byte over the limit.
    for size in [99_999, 100_000] {
        database.run(&format!("INSERT t VALUES (REPEAT('x', {}))", size - empty_bytes));
    }
    binferry.once().ok();
    let ids: std::collections::BTreeSet<_> = rabbit
        .take("dumont")
        .iter()
        .flat_map(|batch| batch.header("ids").split(',').map(String::from).collect::<Vec<_>>())
        .collect();
    assert_eq!((ids.len(), json_lines(&binferry.text("dead")).len()), (1001, 1));

    for (command, lift) in
        [("set_vhost_limits", "clear_vhost_limits"), ("set_user_limits admin", "clear_user_limits admin all")]
    {
        rabbit.control(&format!(r#"{command} {{"max-connections":0}}"#));
        binferry.with("RETRY_TIMEOUT", "0.5").once().fails(75, &["limit"]);
        rabbit.control(lift);
    }

    // With nothing to send, a broker that has gone still shows.
    let port = free_port();
    let _poller = binferry.with("MONITOR_ADDR", port.to_string()).with("HEALTH_TIMEOUT", "1").start();
    wait_until("a pass", || stats(port).is_some_and(|stats| stats["last_good_pass"].is_f64()));
    rabbit.kill();
    wait_until("the health check to fail", || get(port, "/healthz").unwrap().0 == 503);
}

fn stats(port: u16) -> Option<Value> {
    serde_json::from_str(&get(port, "/stats")?.1).ok()
}

#[test]
fn lag_is_never_less_than_the_age_of_an_undelivered_change() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1); DO SLEEP(2)");
    let (release, gate) = std::sync::mpsc::channel::<()>();
    let gate = std::sync::Mutex::new(gate);
    let receiver = Receiver::start(None, move |_| gate.lock().unwrap().recv().map_or("500 No", |()| "200 OK").into());
    let port = free_port();
    let binferry = Binferry::on(database.logs()).with("PRODUCER_HOST", format!("http://127.0.0.1:{}", receiver.port));
    let _poller = binferry.with("MONITOR_ADDR", port.to_string()).start();
    let lag_with = |rows: u64| {
        let figures =
            wait_for("a backlog", || stats(port).filter(|stats| stats["rows"] == rows && stats["lag_seconds"] != 0.0));
        std::thread::sleep(std::time::Duration::from_millis(200));
        stats(port).unwrap_or(figures)["lag_seconds"].as_f64().unwrap()
    };
    assert!(lag_with(0) >= 2.0);
    // This change waits for the end of a long pass, and is as old as that.
    database.run("INSERT t VALUES (2); DO SLEEP(3)");
    release.send(()).unwrap();
    assert!(lag_with(1) >= 3.0);
}

#[test]
fn a_single_pass_that_is_stopped_is_not_done() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t SELECT seq FROM seq_1_to_100000");
    let binferry = Binferry::on(database.logs());
    let mut process = Process::start(binferry.command(&[]).arg("--once").stdout(Stdio::piped()).stderr(Stdio::null()));
    let mut output = process.0.stdout.take().unwrap();
    output.read_exact(&mut [0]).unwrap();
    process.signal(Signal::TERM);
    std::thread::sleep(std::time::Duration::from_millis(200));
    let printed = std::io::read_to_string(output).unwrap().lines().count();
    assert_eq!(process.0.wait().unwrap().code(), Some(75));
    assert_eq!(printed + binferry.once().messages().len(), 100_000);
}

#[test]
fn check_lists_cascades_and_what_would_fill_the_servers_disk() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE parent (id INT PRIMARY KEY);
         CREATE TABLE child (a INT, b INT, c INT, CONSTRAINT gone FOREIGN KEY (a) REFERENCES parent (id) ON DELETE CASCADE,
           CONSTRAINT kept FOREIGN KEY (b) REFERENCES parent (id) ON DELETE RESTRICT ON UPDATE SET NULL,
           CONSTRAINT plain FOREIGN KEY (c) REFERENCES parent (id));
         ALTER TABLE child DROP FOREIGN KEY gone; INSERT parent VALUES (1); INSERT child (b) VALUES (1); UPDATE parent SET id = 2",
    );
    let is_logged = database.changes().iter().any(|message| message["Table"] == "child" && message["Type"] == "UPDATE");
    let from_log = Binferry::on(database.logs()).with("OUTPUT_CASCADES", "false");
    let cascades = |binferry: &Binferry| {
        let told = binferry.run(["check"]).ok().stdout;
        told.lines()
            .filter(|line| line.contains("cascades from"))
            .map(|line| line.contains("kept of d.child cascades from d.parent"))
            .collect::<Vec<_>>()
    };
    assert_eq!(cascades(&database.reach(&from_log)), vec![true; usize::from(!is_logged)]);
    assert_eq!(cascades(&from_log), [true]);
    assert!(cascades(&Binferry::on(database.logs())).is_empty());
    assert!(cascades(&from_log.with("EXCLUDE_TABLES", "child")).is_empty());

    let has_setting = database.try_run("SET GLOBAL slave_connections_needed_for_purge = 1").is_ok();
    assert_eq!(
        database.reach(&from_log).run(["check"]).ok().stdout.contains("slave_connections_needed_for_purge"),
        has_setting
    );
}

#[test]
fn an_innodb_log_beside_the_chosen_series_is_refused_once_that_is_read() {
    let binferry = Binferry::on("logs").with("BINLOG_BASENAME", "mariadb-bin");
    binferry.write("logs/binlog-000000.ibb", b"\xFE\xFE\x0D\x01");
    binferry.once().fails(1, &["binlog-000000.ibb", "InnoDB-based"]);
    binferry
        .write("logs/mariadb-bin.000001", std::fs::read(fixture("values-people").join("mariadb-bin.000001")).unwrap());
    assert_eq!(binferry.once().fails(1, &["InnoDB-based"]).stdout.lines().count(), 7);
}

#[test]
fn each_plugin_logs_in_and_proves_an_automatic_certificate_on_mariadb() {
    let mut database = Database::start("--plugin-load-add=auth_ed25519");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let has_certificate = database.version() >= (11, 4);
    let mut plugins = vec!["mysql_native_password", "ed25519"];
    if database.version() >= (11, 6) {
        database.run("INSTALL SONAME 'auth_parsec'");
        plugins.push("parsec");
    }
    let binferry = database.reach(&Binferry::on("server")).with("REPLAY", "1");
    let verifying = binferry.with("DATABASE_SSL_MODE", "verify_identity");
    for plugin in plugins {
        database.run(&format!("ALTER USER cdc IDENTIFIED VIA {plugin} USING PASSWORD('p@ss $word')"));
        assert_eq!(binferry.once().messages().len(), 1, "{plugin}");
        binferry.with("DATABASE_PASSWORD", "wrong").once().fails(2, &["refused the login"]);
        assert_eq!(verifying.once().code, Some(if has_certificate { 0 } else { 2 }), "{plugin}");
    }
    // With no password there is nothing to prove the certificate by.
    database.run("ALTER USER cdc IDENTIFIED BY ''");
    verifying.with("DATABASE_PASSWORD", "").once().fails(2, &[if has_certificate { "not trusted" } else { "no TLS" }]);
}

#[test]
#[ignore = "needs MySQL"]
fn offline_mode_is_waited_for_on_mysql() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1); SET GLOBAL offline_mode = ON");
    let binferry = database.reach(&Binferry::on("server"));
    let _poller = binferry.start();
    binferry.await_log("offline");
    database.run("SET GLOBAL offline_mode = OFF");
    binferry.await_lines(1);
}
