//! Logs of several servers in one tree, and an archive across a failover or `RESET MASTER`.

use crate::support::archive::{archive, ids, one_log_each, with_archive};
use crate::support::binferry::Binferry;
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::shell;

/// The first has the rows 1 to 3. The second has replicated those, in other files, and then got 4 and 5.
fn after_failover() -> [Database; 2] {
    let mut old = Database::start(WITH_GTIDS);
    let mut new = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    new.replicate(&old);
    one_log_each(&mut old, 1..=1);
    new.await_replication(&mut old);
    new.run("FLUSH BINARY LOGS");
    one_log_each(&mut old, 2..=3);
    new.await_replication(&mut old);
    new.run("STOP REPLICA; USE d");
    one_log_each(&mut new, 4..=5);
    [old, new]
}

#[test]
fn the_layouts_of_other_tools_give_each_change_once() {
    let [old, new] = after_failover();
    let binferry = Binferry::on("x");
    let percona = r#"p() { cp $1/*$2 x/binlog_179000000$3_00000$2_$(echo $3 | md5sum | head -c 32); }"#;
    for making in [
        "mkdir x/server-{10,9}; cp $A/*0* x/server-9; cp $B/*[234] x/server-10; bzip2 x/server-10/*; echo 'binlogs: {}' > x/index.yaml".into(),
        "mkdir x/server-{0,1}; cp $A/*0* x/server-1; cp $B/*0* x/server-0".into(),
        // The names go on, though the servers do not.
        "mkdir x/binlog_005; cp $A/*[12] x/binlog_005; for n in 2 3 4; do cp $B/*$n x/binlog_005/mariadb-bin.00000$((n + 1)); done".into(),
        "mkdir x/binlog_005; cp $A/*0* x/binlog_005; for n in 2 3; do lz4 -qc $B/*$n > x/binlog_005/db2-bin.00000$n.lz4; done".into(),
        format!("{percona}; p $A 1 1; p $A 2 2; p $A 3 3; p $B 2 4; p $B 3 5; for f in x/*; do echo set > $f-gtid-set; done"),
    ] {
        let servers = format!("A={}; B={}", old.logs().display(), new.logs().display());
        shell(&binferry.path(""), &format!("rm -rf x binferry-state; mkdir x; {servers}; {making}"));
        assert_eq!(ids(binferry.read("x")), "1 2 3 4 5", "{making}");
        assert_eq!([ids(binferry.once()), ids(binferry.once())], ["1 2 3 4 5", ""], "{making}");
if making.contains("server-") {
binferry.run(["rewind", "earliest"]).fails(2, &["a rewind stays within those"]);
}
    }
}

#[test]
fn a_poller_stays_with_the_server_whose_logs_grow() {
    let [old, mut new] = after_failover();
    let binferry = Binferry::on("x");
    let copy = |database: &Database, name: &str| {
        shell(&binferry.path(""), &format!("mkdir -p x/{name}; cp {}/*0* x/{name}", database.logs().display()))
    };
    copy(&old, "b");
    assert_eq!(ids(binferry.once()), "1 2 3");
    let _poller = binferry.start();
    shell(&binferry.path(""), &format!("cp -r {} a; mv a x", new.logs().display()));
    binferry.await_lines(2);
    one_log_each(&mut new, 6..=6);
    shell(&binferry.path(""), &format!("cat {} > y; mv y x/a/mariadb-bin.000004", new.log(4).display()));
    binferry.await_lines(3);
    assert_eq!(binferry.text("out").lines().count(), 3);
}

#[test]
fn an_archive_goes_on_through_a_failover() {
    let [old, mut new] = after_failover();
    let before = with_archive(&old);
    assert_eq!(ids(before.run(["--once", "--to", "mariadb-bin.000002:4"])), "1");
    archive(&before);
    let after = before.with("BINLOG_SOURCE", new.logs());
    archive(&after).says(&["history-2"]);
    new.purge();
    one_log_each(&mut new, 6..=6);
    assert_eq!([ids(after.once()), ids(after.once())], ["2 3 4 5 6", ""]);
    assert_eq!(ids(after.run(["read"])), "1 2 3 4 5 6");
    assert_eq!(after.run(["search", "2", "--json"]).ok().stdout.lines().count(), 1);
}

#[test]
fn an_archive_goes_on_through_a_reset_and_reading_stops_there_until_that_is_accepted() {
    let mut database = Database::start(WITH_GTIDS);
    one_log_each(&mut database, 1..=2);
    let binferry = with_archive(&database);
    assert_eq!(ids(binferry.once()), "1 2");
    one_log_each(&mut database, 3..=3);
    archive(&binferry);
    let stored = || shell(&binferry.path("kept"), "cksum *.zst");
    let before = stored();
    database.run("DO SLEEP(1.1); RESET MASTER");
    one_log_each(&mut database, 4..=8);
    archive(&binferry).says(&["history-2"]);
    archive(&binferry).never_says(&["history"]);
    assert_eq!(stored(), before);
    let run = binferry.once().fails(1, &["RESET MASTER"]);
    assert_eq!(run.stdout.lines().count(), 1);
    let accepting = binferry.with("ACCEPT_GAP", run.advice("ACCEPT_GAP"));
    assert_eq!(accepting.once().messages().len(), 5);
    assert_eq!(accepting.read("kept").messages().len(), 8);
    assert_eq!(binferry.run(["read", "kept", "--from", "mariadb-bin.000002:4"]).messages().len(), 4);
    binferry.run(["archive", "--check"]).fails(1, &["RESET MASTER"]);
}
