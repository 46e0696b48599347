//! Servers whose log lacks changes, or numbers them otherwise than their peers do.

use crate::support::binferry::{Binferry, column};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::{free_port, shell, wait_until};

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

fn galera_nodes() -> [Database; 2] {
    let first_port = free_port();
    [(1, first_port, String::new()), (2, free_port(), format!("127.0.0.1:{first_port}"))].map(|(id, port, peer)| {
        let mut node = Database::start(&format!("--server-id={id} --log-slave-updates"));
        node.run("CREATE TABLE t (id INT PRIMARY KEY); CREATE TABLE local (id INT) ENGINE=MyISAM");
        // Root's rsync works as nobody.
        shell(node.logs().parent().unwrap(), "chmod -R a+rwX .");
        node.restart_with(&format!(
            "--wsrep-on --wsrep-provider=/usr/lib/galera/libgalera_smm.so --wsrep-cluster-address=gcomm://{peer}
             --wsrep-node-address=127.0.0.1:{port} --wsrep-sst-method=rsync --wsrep-sst-receive-address=127.0.0.1:{} --innodb-autoinc-lock-mode=2
             --wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{port};ist.recv_addr=127.0.0.1:{};gcache.size=4M", free_port(), free_port()
        ));
        wait_until("the node", || node.try_run("SELECT * FROM t").is_ok());
        node
    })
}

#[test]
#[ignore = "needs Galera; scripts/test-servers runs it"]
fn another_galera_node_is_not_followed_by_gtids_of_its_own_on_mariadb() {
    let [mut first, mut second] = galera_nodes();
    first.run("INSERT local VALUES (1); INSERT local VALUES (2); INSERT t VALUES (10)");
    let binferry = Binferry::on(first.logs()).with("RESUME_BY", "gtid");
    assert_eq!(column(&binferry.once().messages(), "id"), ["1", "2", "10"]);
    (11..=15).for_each(|id| first.run(&format!("INSERT t VALUES ({id})")));
    wait_until("the second node", || second.rows("SELECT COUNT(*) FROM t")[0][0] == "6");
    let moved = second.reach(&binferry).with("BINLOG_SOURCE", "server");
    assert_eq!(moved.once().fails(1, &["wsrep_gtid_mode"]).stdout, "");
    let stayed = first.reach(&binferry).with("BINLOG_SOURCE", "server");
    assert_eq!(column(&stayed.once().messages(), "id"), ["11", "12", "13", "14", "15"]);
}
