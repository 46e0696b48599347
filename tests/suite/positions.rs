//! What proves that nothing is missing, on either server: closing events, GTIDs, and the names of the logs.

use rustix::process::Signal;

use crate::support::binferry::{Binferry, column, json_lines};
use crate::support::database::{Database, WITH_GTIDS, is_mysql};
use crate::support::http::get;
use crate::support::{free_port, shell, wait_until};

fn ids(binferry: &Binferry) -> String {
    column(&binferry.once().messages(), "id").join(" ")
}

fn both_sources(database: &Database) -> [Binferry; 2] {
    [Binferry::on(database.logs()), database.reach(&Binferry::on("server"))]
}

#[test]
fn a_file_that_is_cut_after_a_commit_or_empty_stops_the_run_until_it_is_back() {
    for options in ["", WITH_GTIDS] {
        let mut database = Database::start(options);
        database.run("CREATE TABLE t (id INT); INSERT t VALUES (1); FLUSH BINARY LOGS; INSERT t VALUES (2)");
        let after_commit = database.position().rsplit(':').next().unwrap().to_owned();
        database.run("INSERT t VALUES (3); FLUSH BINARY LOGS; INSERT t VALUES (4)");
        for (length, before, after) in [(after_commit.as_str(), "1 2", "3 4"), ("0", "1", "2 3 4")] {
            let binferry = Binferry::on("logs");
            let copy = format!("cp -r {} .", database.logs().display());
            shell(&binferry.path(""), &format!("{copy}; truncate -s {length} logs/mariadb-bin.000002"));
            let run = binferry.once().fails(1, &["mariadb-bin.000003 follows"]);
            assert_eq!(column(&json_lines(&run.stdout), "id").join(" "), before);
            let accepting = binferry.with("ACCEPT_GAP", run.advice("ACCEPT_GAP")).with("REPLAY", "1");
            assert_eq!(accepting.once().messages().len(), before.split(' ').count() + 1);
            shell(&binferry.path(""), &copy);
            assert_eq!(ids(&binferry), after);
        }
    }
}

#[test]
fn a_purge_is_passed_only_where_gtids_prove_it_harmless() {
    for options in ["", WITH_GTIDS] {
        let mut database = Database::start(options);
        database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
        if is_mysql() && !options.is_empty() {
            database.run("SET gtid_next = 'AUTOMATIC:tag'; DELETE FROM t; SET gtid_next = AUTOMATIC");
        }
        let readers = both_sources(&database);
        readers.iter().for_each(|binferry| _ = binferry.once().ok());
        database.purge();
        database.run("INSERT t VALUES (2)");
        if is_mysql() && options.is_empty() {
            readers.iter().for_each(|binferry| _ = binferry.once().fails(1, &["purged"]));
            continue;
        }
        readers.iter().for_each(|binferry| assert_eq!(ids(binferry), "2"));
        let status = readers[0].run(["status", "--json"]).messages().remove(0);
        assert_eq!(status["gtids"].as_str().unwrap().contains(":tag:1"), is_mysql());

        database.run("INSERT t VALUES (3)");
        database.purge();
        readers.iter().for_each(|binferry| _ = binferry.once().fails(1, &["purged"]));
    }
}

#[test]
fn reading_starts_after_a_gtid_set_unless_its_logs_are_gone() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("SET timestamp = 1700000000; CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let first = database.gtids();
    database.run("INSERT t VALUES (2); FLUSH BINARY LOGS");
    database.run(if is_mysql() { "SET gtid_next = 'AUTOMATIC:tag'" } else { "SET gtid_domain_id = 7" });
    database.run("INSERT t VALUES (3)");
    let second = database.gtids();
    database.run("INSERT t VALUES (4)");
    for (start, expected) in [(&first, "2 3 4"), (&second, "4")] {
        both_sources(&database)
            .iter()
            .for_each(|binferry| assert_eq!(ids(&binferry.with("START_FROM", start)), expected));
    }
    let logs = database.logs().display().to_string();
    assert_eq!(
        column(&Binferry::new().run(["read", &logs, "--from", &first, "--to", &second]).messages(), "id"),
        ["2", "3"]
    );

    database.purge();
    database.run("SET timestamp = DEFAULT; INSERT t VALUES (5)");
    let server = || database.reach(&Binferry::on("server"));
    server().with("START_FROM", &first).once().fails(2, &["oldest file begins after"]);
    let too_early = server().with("START_FROM", "2020-01-01");
    assert!(too_early.run(["check"]).fails(2, &[]).stdout.contains("are gone"));
    assert_eq!(too_early.once().says(&["earlier changes", "are gone"]).messages().len(), 1);
    assert_eq!(server().run(["sql", "--undo", &logs, "--from", "2020-01-01"]).fails(2, &["are gone"]).stdout, "");
}

#[test]
fn a_failover_goes_on_by_gtid_unless_the_new_server_lacks_what_was_published() {
    let mut primary = Database::start(WITH_GTIDS);
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    replica.replicate(&primary);
    primary.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    replica.await_replication(&mut primary);
    replica.run("FLUSH BINARY LOGS");
    let [far_behind, behind, ahead] = [(); 3].map(|()| Binferry::on(primary.logs()).with("RESUME_BY", "gtid"));
    far_behind.once().ok();
    primary.run("ALTER TABLE t ADD n INT FIRST; INSERT t VALUES (0, 2)");
    assert_eq!(ids(&behind), "1 2");
    primary.run("INSERT t VALUES (0, 3)");
    replica.await_replication(&mut primary);
    replica.run("STOP REPLICA");
    primary.run("INSERT t VALUES (0, 99)");
    ahead.once().ok();
    drop(primary);
    replica.run("USE d; INSERT t VALUES (0, 4)");

    let on_replica = |binferry: &Binferry| replica.reach(binferry).with("BINLOG_SOURCE", "server");
    let [far_behind, ahead] = [&far_behind, &ahead].map(on_replica);
    ahead.with("BINLOG_SOURCE", replica.logs()).once().fails(1, &["lacks changes"]);
    let token = ahead.once().fails(1, &["lacks changes"]).advice("ACCEPT_GAP");
    assert_eq!(ids(&ahead.with("ACCEPT_GAP", token)), "4");
    assert_eq!(ids(&on_replica(&behind)), "3 4");
    let behind = behind.with("BINLOG_SOURCE", replica.logs());
    assert_eq!(ids(&behind), "");
    replica.purge();
    replica.run("INSERT t VALUES (0, 5)");
    assert_eq!(ids(&behind), "5");
    assert_eq!(far_behind.once().fails(1, &["ACCEPT_GAP"]).stdout, "");
}

#[test]
fn a_new_base_name_is_followed_where_gtids_prove_it_whole_and_else_stops_the_run() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let binferry = Binferry::on(database.logs());
    let _poller = binferry.start();
    binferry.await_lines(1);
    let logs = database.logs().display().to_string();
    let next_number = database.gtids().rsplit('-').next().unwrap().parse::<u64>().unwrap() + 1;
    database.restart_with(&format!("--log-bin={logs}/newhost-bin"));
    // MariaDB keeps its GTID state in a file named after the logs, and so would number anew.
    if !is_mysql() {
        database.run(&format!("SET gtid_seq_no = {next_number}"));
    }
    database.run("INSERT t VALUES (2); INSERT t VALUES (3)");
    binferry.await_lines(3);
    assert_eq!(column(&json_lines(&binferry.text("out")), "id"), ["1", "2", "3"]);

    database.restart_with(&format!("--log-bin={logs}/third-bin"));
    database.run("RESET MASTER; INSERT t VALUES (4)");
    wait_until("a stop", || binferry.text("log").contains("ERROR"));
    wait_until("the lock", || binferry.once().code == Some(1));
    assert!(binferry.run(["check"]).fails(1, &[]).stdout.contains("base name"));
    let token =
        binferry.with("RESUME_BY", "gtid").once().fails(1, &["base name", "third-bin.000001"]).advice("ACCEPT_GAP");
    assert_eq!(binferry.with("ACCEPT_GAP", token).once().messages().len(), 1);
}

#[test]
fn a_source_that_has_gone_is_unavailable_until_it_is_back() {
    let port = free_port();
    let binferry = Binferry::on("logs").with("MONITOR_ADDR", port.to_string()).with("HEALTH_TIMEOUT", "0.5");
    let fill = format!("mkdir -p logs; cp {}/* logs", crate::support::binferry::fixture("values-people").display());
    shell(&binferry.path(""), &fill);
    let mut poller = binferry.start();
    binferry.await_lines(7);
    let health = || get(port, "/healthz").unwrap();
    for loss in ["rm logs/*", "rm -r logs"] {
        shell(&binferry.path(""), loss);
        wait_until("the health check to fail", || health().0 == 503);
        assert!(health().1.contains("logs"));
        shell(&binferry.path(""), &format!("{}; rm -rf logs; mv new logs", fill.replace(" logs", " new")));
        wait_until("recovery", || health().0 == 200);
    }
    assert_eq!(poller.end(Signal::TERM), Some(0));
    shell(&binferry.path(""), "rm logs/*");
    binferry.with_all("RETRY_TIMEOUT=0.2; MONITOR_ADDR=off").once().fails(75, &["holds no binlog"]);
}

#[test]
#[ignore = "needs MySQL"]
fn an_encrypted_log_comes_through_the_server_on_mysql() {
    let mut database = Database::start_with_keyring("--binlog-encryption=ON");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1); FLUSH BINARY LOGS; INSERT t VALUES (2)");
    assert_eq!(database.rows("SHOW BINARY LOGS")[0][2], "Yes");
    let [earliest, latest] =
        ["earliest", "latest"].map(|start| database.reach(&Binferry::on("server")).with("START_FROM", start));
    assert_eq!([ids(&earliest), ids(&latest)], ["1 2", ""]);
    database.run("INSERT t VALUES (3)");
    assert_eq!([ids(&earliest), ids(&latest)], ["3", "3"]);
}

#[test]
#[ignore = "needs MySQL"]
fn steady_writes_with_a_delayed_sync_are_delivered_on_mysql() {
    use mysql::prelude::Queryable;

    let mut database = Database::start("--binlog-group-commit-sync-delay=200000");
    database.run("CREATE TABLE t (id INT)");
    let binferry = database.reach(&Binferry::on("server"));
    let writers = [(); 2].map(|()| database.another_connection());
    for mut connection in writers {
        // These end with the server.
        std::thread::spawn(move || while connection.query_drop("INSERT t VALUES (1)").is_ok() {});
    }
    let _poller = binferry.start();
    binferry.await_lines(30);
    assert!(!binferry.text("log").contains("WARN"), "{}", binferry.text("log"));
}
