//! A list of servers that replicate each other.

use rustix::process::Signal;

use crate::support::binferry::{Binferry, column, json_lines};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::free_port;
use crate::support::proxy::Proxy;

fn replica_of(primary: &mut Database, id: u32) -> Database {
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id={id} --log-slave-updates --read-only"));
    replica.replicate(primary);
    replica.await_replication(primary);
    replica
}

#[test]
fn it_moves_on_only_to_a_server_that_has_all_that_was_published() {
    let mut primary = Database::start(WITH_GTIDS);
    primary.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    let [mut behind, mut level] = [2, 3].map(|id| replica_of(&mut primary, id));
    let [to_primary, to_level] = [primary.port, level.port].map(Proxy::to);
    let hosts = format!("127.0.0.1:{}, 127.0.0.1,127.0.0.1:{},127.0.0.1:{}", free_port(), behind.port, to_level.port);
    let binferry = primary
        .reach(&Binferry::on("server"))
        .with("DATABASE_HOST", hosts)
        .with("DATABASE_PORT", to_primary.port.to_string());
    binferry.with("BINLOG_SOURCE", primary.logs()).once().fails(2, &["lists several"]);
    behind.run("STOP REPLICA");
    primary.run("INSERT t VALUES (2)");
    level.await_replication(&mut primary);
    let mut poller = binferry.start();
    binferry.await_lines(2);

    to_level.set_down(true);
    to_primary.set_down(true);
    primary.run("INSERT t VALUES (3)");
    binferry.await_log("has not logged");
    to_level.set_down(false);
    binferry.await_lines(3);
    binferry.run(["check"]).ok();

    // It still answers, and gets nothing more.
    level.await_replication(&mut primary);
    level.run("STOP REPLICA");
    to_primary.set_down(false);
    primary.run("INSERT t VALUES (4)");
    binferry.await_lines(4);
    assert_eq!(poller.end(Signal::TERM), Some(0));
    assert_eq!(column(&json_lines(&binferry.text("out")), "id"), ["1", "2", "3", "4"]);
}

#[test]
fn a_first_start_begins_at_debeziums_offset() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let position = database.position();
    let (file, offset) = position.split_once(':').unwrap();
    database.run("INSERT t VALUES (2), (3)");
    let entry =
        |more: &str| format!(r#"{{"ts_sec":1,"file":"{file}","pos":{offset},"row":1,"server_id":1,"event":2{more}}}"#);
    let start_with = |content: &[u8]| {
        let binferry = Binferry::on(database.logs()).with("START_FROM", "debezium:offsets.dat");
        binferry.write("offsets.dat", content);
        binferry.once()
    };
    // As Java serialises a map of byte arrays. The length before the value is a brace here.
    let key = br#"{"schema":null,"payload":["shop",{"server":"shop"}]}"#;
    let stored = [
        b"\xAC\xED\0\x05sr\0\x11java.util.HashMap\0\0\0\x34",
        &key[..],
        b"uq\0~\0\x02\0\0\0{",
        entry("").as_bytes(),
        b"x",
    ]
    .concat();
    let answer = format!(
        r#"{{"offsets":[{{"partition":{{"server":"shop"}},"offset":{}}}]}}"#,
        entry(r#","snapshot":"INITIAL","snapshot_completed":true"#)
    );
    for content in [&stored[..], answer.as_bytes()] {
        assert_eq!(column(&start_with(content).messages(), "id"), ["2", "3"]);
    }
    start_with(entry(r#","snapshot":true"#).as_bytes()).fails(2, &["middle of a snapshot"]);
    start_with(entry("").repeat(2).as_bytes()).fails(2, &["has 2 offsets"]);
    start_with(b"").fails(2, &["no offset"]);
}

#[test]
fn what_was_written_on_the_replica_alone_is_no_gap_and_repeats_nothing() {
    let mut primary = Database::start(WITH_GTIDS);
    primary.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    let mut replica = replica_of(&mut primary, 2);
    replica.run("USE d; INSERT t VALUES (10); INSERT t VALUES (11); INSERT t VALUES (12)");
    primary.run("INSERT t VALUES (2); INSERT t VALUES (3)");
    replica.await_replication(&mut primary);
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", primary.port, replica.port);
    let binferry = primary.reach(&Binferry::on("server")).with("DATABASE_HOST", hosts);
    assert_eq!(column(&binferry.once().messages(), "id"), ["1", "2", "3"]);
    primary.kill();
    replica.run("INSERT t VALUES (4)");
    assert_eq!(column(&binferry.once().messages(), "id"), ["10", "11", "12", "4"]);
}

#[test]
fn a_state_is_not_written_to_a_former_primary_whatever_the_accounts_rights() {
    let mut database = Database::start("");
    database.run("CREATE USER keeper; GRANT ALL ON *.* TO keeper; SET GLOBAL read_only = 1");
    let binferry =
        Binferry::on(database.logs()).with("STATE_URL", format!("mariadb://keeper@127.0.0.1:{}/d", database.port));
    binferry.with("RETRY_TIMEOUT", "1").once().fails(75, &["read-only"]);
}

#[test]
fn a_replica_that_was_made_from_a_backup_need_not_have_logged_what_came_before_on_mariadb() {
    let mut primary = Database::start("");
    primary.run("CREATE TABLE t (id INT); SET server_id = 7; INSERT t VALUES (1); SET server_id = 1, gtid_domain_id = 5; INSERT t VALUES (2)");
    primary.run("SET gtid_domain_id = 0; INSERT t VALUES (3)");
    let mut replica = replica_of(&mut primary, 2);
    replica.run("STOP REPLICA; RESET MASTER; START REPLICA");
    primary.run("INSERT t VALUES (4)");
    replica.await_replication(&mut primary);
    let hosts = format!("127.0.0.1:{},127.0.0.1:{}", primary.port, replica.port);
    let binferry = primary.reach(&Binferry::on("server")).with("DATABASE_HOST", hosts).with("RETRY_TIMEOUT", "1");
    assert_eq!(column(&binferry.once().messages(), "id"), ["1", "2", "3", "4"]);
    primary.kill();
    replica.run("INSERT d.t VALUES (5)");
    assert_eq!(column(&binferry.once().messages(), "id"), ["5"]);
}
