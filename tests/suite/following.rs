//! What the server source costs the server and the link.

use rustix::process::Signal;

use crate::support::binferry::{Binferry, column, json_lines};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::proxy::Proxy;

/// The ids of the connections that are sending the log.
fn dumps(database: &mut Database) -> Vec<Vec<String>> {
    database.rows("SELECT id FROM information_schema.processlist WHERE command LIKE 'Binlog Dump%'")
}

fn logins(database: &mut Database) -> String {
    database.rows("SHOW GLOBAL STATUS LIKE 'Connections'").remove(0).remove(1)
}

/// About 4 MB of log in several files.
fn write_backlog(database: &mut Database) {
    for id in 0..200 {
        database.run(&format!("INSERT t VALUES ({id}, REPEAT('x', 20000))"));
        if id % 60 == 0 {
            database.run("FLUSH BINARY LOGS");
        }
    }
}

#[test]
fn each_follower_keeps_one_dump_through_passes_and_rotations() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (0)");
    let followers = [(); 2].map(|()| database.reach(&Binferry::on("server")));
    let _running = followers.each_ref().map(Binferry::start);
    let await_rows = |count| followers.iter().for_each(|follower| follower.await_lines(count));
    await_rows(1);
    database.run("INSERT t VALUES (1)");
    await_rows(2);
    let before = (dumps(&mut database), logins(&mut database), database.error_log());
    assert_eq!(before.0.len(), 2);
    for id in 2..12 {
        if id % 3 == 0 {
            database.run("FLUSH BINARY LOGS; FLUSH BINARY LOGS; DO SLEEP(0.2)");
        }
        database.run(&format!("INSERT t VALUES ({id})"));
        await_rows(id + 1);
    }
    assert_eq!((dumps(&mut database), logins(&mut database), database.error_log()), before);

    database.run(&format!("KILL {}; INSERT t VALUES (12)", before.0[0][0]));
    await_rows(13);
    for follower in &followers {
        let expected: Vec<_> = (0..13).map(|id| id.to_string()).collect();
        assert_eq!(column(&json_lines(&follower.text("out")), "id"), expected);
    }
}

#[test]
fn an_open_dump_does_not_hide_a_reset() {
    for more in ["", "FLUSH BINARY LOGS; INSERT t VALUES (4)"] {
        let mut database = Database::start(WITH_GTIDS);
        database.run("CREATE TABLE t (id INT); RESET MASTER; INSERT t VALUES (1)");
        let binferry = database.reach(&Binferry::on("server"));
        let mut poller = binferry.start();
        binferry.await_lines(1);
        // The new file has grown past the position by the time that it is first listed.
        poller.signal(Signal::STOP);
        database.run(&format!("DO SLEEP(1.1); RESET MASTER; INSERT t VALUES (2); INSERT t VALUES (3); {more}"));
        poller.signal(Signal::CONT);
        binferry.await_log("another history");
        assert_eq!(poller.0.wait().unwrap().code(), Some(1));
        assert_eq!(column(&json_lines(&binferry.text("out")), "id"), ["1"]);
    }
}

#[test]
fn a_first_start_fetches_the_backlog_once_and_publishes_what_it_can_meanwhile() {
    let mut database = Database::start("");
    let proxy = Proxy::to(database.port);
    let start = |database: &Database| {
        let binferry = database.reach(&Binferry::on("server")).with("DATABASE_PORT", proxy.port.to_string());
        binferry.with_all("SPOOL_MAX_BYTES=12M; MAX_CONSUMERS=2")
    };
    let assert_fetched_once = |database: &mut Database| {
        let backlog: u64 = database.rows("SHOW BINARY LOGS").iter().map(|log| log[1].parse::<u64>().unwrap()).sum();
        let fetched = proxy.take_downloaded();
        assert!(fetched < backlog * 11 / 10, "{fetched} of {backlog}");
    };
    database.run("CREATE TABLE t (id INT, s TEXT)");
    write_backlog(&mut database);
    let early = start(&database);
    proxy.hold_after(2_000_000);
    let mut poller = early.start();
    early.await_lines(1);
    proxy.hold_after(0);
    early.await_lines(200);
    poller.end(Signal::TERM);
    assert_fetched_once(&mut database);

    // The table is now older than the log, so its names hold only once all the backlog is known to have no DDL on it.
    database.purge();
    write_backlog(&mut database);
    proxy.take_downloaded();
    let expected: Vec<_> = (0..200).map(|id| id.to_string()).collect();
    assert_eq!(column(&start(&database).once().messages(), "id"), expected);
    assert_fetched_once(&mut database);
    assert_eq!(column(&start(&database).with("SPOOL_MAX_BYTES", "1M").once().messages(), "id"), expected);
}

#[test]
fn a_table_with_no_rows_in_the_first_backlog_is_still_learnt_then() {
    let mut database = Database::start("");
    database.run("CREATE TABLE old (id INT)");
    database.purge();
    database.run("CREATE DATABASE fresh; CREATE TABLE fresh.t (id INT); INSERT fresh.t VALUES (1)");
    let binferry = database.reach(&Binferry::on("server"));
    assert_eq!(column(&binferry.once().messages(), "id"), ["1"]);
    database.run("INSERT old VALUES (2); ALTER TABLE old RENAME COLUMN id TO number");
    assert_eq!(column(&binferry.once().messages(), "id"), ["2"]);
}

#[test]
fn ddl_while_the_first_backlog_is_fetched_changes_no_name_in_it() {
    for (early, late) in [
        ("CREATE TABLE fresh.labelled (e ENUM('x'))", "RENAME TABLE a TO x, b TO a, x TO b"),
        ("CREATE TABLE fresh.copied SELECT * FROM fresh.t", "ALTER TABLE a RENAME COLUMN of_a TO other"),
    ] {
        let mut database = Database::start("");
        database.run("CREATE TABLE a (of_a INT); CREATE TABLE b (of_b INT)");
        database.purge();
        database.run("CREATE DATABASE fresh; CREATE TABLE fresh.t (id INT, s TEXT); USE fresh");
        write_backlog(&mut database);
        database.run(&format!("USE d; {early}; INSERT a VALUES (1)"));
        let proxy = Proxy::to(database.port);
        let binferry = database.reach(&Binferry::on("server")).with("DATABASE_PORT", proxy.port.to_string());
        let binferry = binferry.with_all("SPOOL_MAX_BYTES=12M; MAX_CONSUMERS=2; EXCLUDE_TABLES=copied");
        proxy.hold_after(2_000_000);
        let _poller = binferry.start();
        binferry.await_lines(1);
        database.run(late);
        proxy.hold_after(0);
        binferry.await_lines(201);
        assert_eq!(column(&json_lines(&binferry.text("out"))[200..], "of_a"), ["1"]);
    }
}
