//! Purges, resets, crashes and failovers on real servers, and the places at which reading can start.

use rustix::process::Signal;

use crate::support::binferry::{Binferry, column, json_lines};
use crate::support::database::{Database, WITH_GTIDS};

#[test]
fn a_gap_stops_the_run_until_that_very_gap_is_accepted() {
    let mut database = Database::start(&format!("{WITH_GTIDS} --binlog-row-metadata=FULL"));
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let readers = [Binferry::on(database.logs()), database.reach(&Binferry::on("server"))]
        .map(|binferry| binferry.with("OUTPUT_ID", "1"));
    let gives = |expected: &[&str]| {
        readers.iter().for_each(|binferry| assert_eq!(column(&binferry.once().messages(), "id"), expected))
    };
    let mut token = String::new();
    let mut stops = |phrase: &str, then: &[&str]| {
        for binferry in &readers {
            let saved = binferry.checkpoint();
            let run = binferry
                .with("ACCEPT_GAP", if binferry.checkpoint().is_empty() { "" } else { "purged@elsewhere:4" })
                .once()
                .fails(1, &[phrase]);
            assert!(run.stdout.is_empty() && binferry.checkpoint() == saved);
            token = run.advice("ACCEPT_GAP");
            assert_eq!(column(&binferry.with("ACCEPT_GAP", &token).once().messages(), "id"), then);
        }
        token.clone()
    };
    gives(&["1"]);
    database.purge();
    database.run("INSERT t VALUES (2)");
    gives(&["2"]);

    database.run("INSERT t VALUES (3)");
    database.purge();
    database.run("INSERT t VALUES (4)");
    stops("purged", &["4"]);
    database.run("RESET MASTER; INSERT t VALUES (5)");
    let first = stops("RESET MASTER", &["5"]);
    let id = |binferry: &Binferry| binferry.with("REPLAY", "1").once().messages()[0]["Id"].clone();
    let id_before = id(&readers[0]);
    // The same statement at the same offset, likely in the same second.
    database.run("RESET MASTER; INSERT t VALUES (5)");
    assert!(stops("RESET MASTER", &["5"]) != first && id(&readers[0]) != id_before);

    database.run("INSERT t VALUES (6)");
    database.restart(Signal::KILL);
    database.run("INSERT t VALUES (7)");
    gives(&["6", "7"]);

    database.run("FLUSH BINARY LOGS; INSERT t VALUES (8); FLUSH BINARY LOGS; INSERT t VALUES (9)");
    std::fs::remove_file(database.log(3)).unwrap();
    for binferry in &readers {
        let token = binferry.once().fails(1, &["mariadb-bin.000003"]).advice("ACCEPT_GAP");
        assert_eq!(column(&binferry.with("ACCEPT_GAP", token).once().messages(), "id"), ["9"]);
    }
}

#[test]
fn reading_starts_and_ends_at_a_position_a_gtid_or_a_time() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT); SET timestamp = 2000000000; INSERT t VALUES (1); FLUSH BINARY LOGS");
    let mut places = Vec::new();
    for (id, time) in [(2, "2033-05-18 03:35"), (3, "2033-05-18T03:36:40Z")] {
        places.push([database.position(), database.gtids(), time.into()]);
        database.run(&format!("SET timestamp = 2000000000 + {id} * 100 - 100; INSERT t VALUES ({id})"));
    }
    places[1][2] = "2033-05-18T03:36:39Z".into();
    for (from, to) in places[0].iter().zip(&places[1]) {
        assert_eq!(
            column(&Binferry::on(database.logs()).with("START_FROM", from).once().messages(), "id"),
            ["2", "3"],
            "{from}"
        );
        assert_eq!(
            column(
                &Binferry::new()
                    .run(["read", database.logs().to_str().unwrap(), "--from", from, "--to", to])
                    .messages(),
                "id"
            ),
            ["2"],
            "{to}"
        );
    }
    let latest = Binferry::on(database.logs()).with("START_FROM", "latest");
    assert_eq!(latest.once().messages().len(), 0);
    database.run("INSERT t VALUES (4)");
    assert_eq!(latest.with("START_FROM", "earliest").run(["--once", "--replay"]).messages().len(), 4);
    assert_eq!(json_lines(&latest.run(["status", "--json"]).ok().stdout)[0]["backlog_files"], 1);
    assert_eq!(column(&latest.once().messages(), "id"), ["4"]);
    database.purge();
    let too_early = Binferry::on(database.logs()).with("START_FROM", &places[0][1]);
    (0..2).for_each(|_| _ = too_early.once().fails(2, &["oldest file begins after"]));
}

#[test]
fn after_a_failover_reading_goes_on_by_gtid_in_every_domain_on_mariadb() {
    let home = Binferry::new();
    let mut primary = Database::start("");
    let mut replica =
        Database::start(&format!("--server-id=2 --log-slave-updates --log-bin={}", home.path("other").display()));
    replica.replicate(&primary);
    primary.run("CREATE TABLE t (id INT); INSERT t VALUES (1); SET gtid_domain_id = 7; INSERT t VALUES (2)");
    replica.await_replication(&mut primary);
    replica.run("FLUSH BINARY LOGS");
    primary.run("ALTER TABLE t ADD n INT FIRST; INSERT t VALUES (0, 3)");
    let binferry = Binferry::on(primary.logs());
    assert_eq!(column(&binferry.once().messages(), "id"), ["1", "2", "3"]);
    primary.run("SET gtid_domain_id = 0; INSERT t VALUES (0, 4); SET gtid_domain_id = 7; INSERT t VALUES (0, 5)");
    replica.await_replication(&mut primary);
    // This reader has published a change that the replica never got.
    replica.run("STOP SLAVE");
    primary.run("SET gtid_domain_id = 0; INSERT t VALUES (0, 99)");
    let ahead = Binferry::on(primary.logs());
    ahead.once().ok();
    drop(primary);
    replica.run("INSERT d.t VALUES (0, 6)");
    let ahead = replica.reach(&ahead).with_all("BINLOG_SOURCE=server; RESUME_BY=gtid");
    let token = ahead.once().fails(1, &["lacks changes"]).advice("ACCEPT_GAP");
    assert_eq!(column(&ahead.with("ACCEPT_GAP", token).once().messages(), "id"), ["6"]);

    let moved = replica.reach(&binferry).with("BINLOG_SOURCE", "server");
    moved.once().fails(1, &["RESUME_BY=gtid"]);
    assert_eq!(column(&moved.with("RESUME_BY", "gtid").once().messages(), "id"), ["4", "5", "6"]);
    assert_eq!(moved.once().messages().len(), 0);
}

#[test]
fn a_gtid_that_is_given_out_again_does_not_pass_for_one_that_was_read() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let binferry = Binferry::on(database.logs()).with("RESUME_BY", "gtid");
    assert_eq!(column(&binferry.once().messages(), "id"), ["1"]);
    database.run("RESET MASTER; SET timestamp = UNIX_TIMESTAMP() + 5");
    let ids: Vec<_> = (2..12).map(|id| id.to_string()).collect();
    for id in &ids {
        database.run(&format!("INSERT t VALUES ({id})"));
    }
    let token = binferry.once().fails(1, &["begun its numbers anew"]).advice("ACCEPT_GAP");
    assert_eq!(column(&binferry.with("ACCEPT_GAP", token).once().messages(), "id"), ids);
}
