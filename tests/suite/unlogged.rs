//! Servers whose log lacks changes, or numbers them otherwise than their peers do.

use crate::support::binferry::{Binferry, column};
use crate::support::database::{Database, WITH_GTIDS};

#[track_caller]
fn assert_stopped(binferry: &Binferry, setting: &str) {
    assert!(binferry.run(["check"]).fails(2, &[]).stdout.contains(setting));
    let stop = binferry.once().fails(2, &[setting]);
    binferry.with("ACCEPT_GAP", stop.advice("ACCEPT_GAP")).once().ok();
}

#[test]
fn a_replica_that_does_not_log_what_it_applies_is_a_stop() {
    let mut primary = Database::start(WITH_GTIDS);
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates=OFF"));
    replica.replicate(&primary);
    primary.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    replica.await_replication(&mut primary);
    assert_stopped(&replica.reach(&Binferry::on("server")), "log_slave_updates");
    let mut of_primary = primary.reach(&Binferry::on("server")).once().messages();
    assert_eq!(of_primary.remove(0)["Data"]["id"], "1");
}

#[test]
fn a_server_that_keeps_a_wanted_database_out_of_its_log_is_a_stop() {
    for (option, setting) in [("--binlog-ignore-db=d", "binlog_ignore_db"), ("--binlog-do-db=other", "binlog_do_db")] {
        let mut database = Database::start(option);
        database.run("CREATE TABLE t (id INT); CREATE DATABASE other; USE other; CREATE TABLE t (id INT)");
        let binferry = database.reach(&Binferry::on(database.logs()));
        binferry.with("DATABASE_NAME", "other").once().ok();
        assert_stopped(&binferry, setting);
    }
}

#[test]
fn two_servers_logs_of_the_same_changes_are_refused() {
    let mut primary = Database::start(WITH_GTIDS);
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    replica.replicate(&primary);
    primary.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    replica.await_replication(&mut primary);
    for sources in [[primary.logs(), replica.logs()], [primary.log(1), replica.log(1)]] {
        for command in ["read", "sql", "sql --undo", "stats"] {
            let arguments = command.split(' ').chain(sources.iter().map(|source| source.to_str().unwrap()));
            let run = Binferry::new().run(arguments).fails(2, &["twice"]);
            assert!(run.stdout.matches("INSERT").count() <= 2 && !run.stdout.contains("DELETE"), "{}", run.stdout);
        }
    }
}

#[test]
fn a_rotation_with_the_time_0_is_followed() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT); INSERT t VALUES (1); SET timestamp = IF(VERSION() LIKE '%Maria%', 0.5, 1);
         FLUSH BINARY LOGS; SET timestamp = DEFAULT; INSERT t VALUES (2)",
    );
    assert_eq!(column(&database.reach(&Binferry::on("server")).once().messages(), "id"), ["1", "2"]);
}

#[test]
fn a_server_with_another_version_string_is_read_as_what_it_is_on_mariadb() {
    let mut database = Database::start("--version=5.7.30-log");
    database.run("CREATE TABLE t (id INT); RESET MASTER; INSERT t VALUES (1)");
    let messages = database.reach(&Binferry::on("server")).with("OUTPUT_ID", "1").once().messages();
    assert_eq!(column(&messages, "id"), ["1"]);
    assert_eq!(messages[0]["RawQuery"], "INSERT t VALUES (1)");
}
