//! `binferry verify`.

use crate::support::copy::{Copy, start_source};
use crate::support::writer::while_writing;

#[test]
fn each_kind_of_planted_difference_is_found_and_repaired() {
    let mut source = start_source("");
    source.run(
        "CREATE TABLE t (id INT, code VARCHAR(9), s VARCHAR(9), f FLOAT, made DATETIME(6), n INT UNIQUE, PRIMARY KEY (id, code));
         INSERT t SELECT seq, 'it''s', 'text', 1.1, '2024-01-01', seq FROM seq_1_to_3000;
         CREATE TABLE bag (n INT); INSERT bag VALUES (1), (1), (2), (2); CREATE TABLE old (id INT PRIMARY KEY) ENGINE=MyISAM; INSERT old VALUES (1)",
    );
    for mut copy in Copy::in_both(&source) {
        copy.binferry
            .run(["verify"])
            .fails(2, &["/binferry-state/default holds no state of a copy", "Run binferry first"]);
        copy.follow();
        assert_eq!(
            copy.binferry.run(["verify"]).ok().says(&["d.t is equal: rows=3000"]).stdout,
            "the copy equals its source in 3 tables\n"
        );
        copy.binferry.run(["verify", "d.none"]).fails(2, &["d.none is not copied"]);
        let _poller = copy.binferry.start();
        copy.binferry.await_log("following");
        for (planted, table, expected, is_whole_load) in [
            ("DELETE FROM d.t WHERE id = 5", "t", r#"missing id=5 code="it's""#, false),
            ("INSERT INTO d.t (id, code) VALUES (0, 'x')", "t", r#"extra id=0 code="x""#, false),
            ("UPDATE d.t SET s = 'Text' WHERE id = 6", "t", "changed id=6 ", false),
            ("UPDATE d.t SET s = 'text ' WHERE id = 7", "t", "changed id=7 ", false),
            ("UPDATE d.t SET s = NULL WHERE id = 8", "t", "changed id=8 ", false),
            ("UPDATE d.t SET f = 1.1000001 WHERE id = 9", "t", "changed id=9 ", false),
            ("UPDATE d.t SET made = '2024-01-01 00:00:00.000001' WHERE id = 10", "t", "changed id=10 ", false),
            ("UPDATE d.t SET code = 'IT''S' WHERE id = 11", "t", "1 missing, 1 extra and 0 changed", false),
            ("UPDATE d.t SET n = -n WHERE id < 3; UPDATE d.t SET n = 3 + n WHERE id < 3", "t", "2 changed", false),
            ("UPDATE d.t SET s = ''", "t", "3000 changed rows; here are 1000", true),
            ("DELETE FROM d.bag WHERE n = 1; INSERT INTO d.bag VALUES (2), (2)", "bag", "2 missing, 2 extra", true),
            ("ALTER TABLE d.t DROP COLUMN f", "t", "the copy lacks the column", true),
            ("ALTER TABLE d.t ADD COLUMN more INT", "t", "that it should not have", true),
            ("DROP TABLE d.old", "old", "the target has no such table", true),
        ] {
            copy.target.run(planted);
            let name = format!("d.{table}");
            let loaded_before = copy.binferry.delivered();
            let found = copy
                .binferry
                .run(["verify", &name, "--repair"])
                .fails(1, &["1 of 1 tables differed, and each is equal now"])
                .stdout;
            assert!(
                found.contains(expected) && found.lines().all(|line| line.starts_with(&name)),
                "{planted}: {found}"
            );
            assert!(is_whole_load || copy.binferry.delivered() - loaded_before < 6, "{planted}");
            copy.binferry.run(["verify", &name]).ok();
        }
        let retype = if copy.is_in_postgres() { "ALTER COLUMN f TYPE" } else { "MODIFY f" };
        copy.target.run(&format!("ALTER TABLE d.t {retype} INT"));
        copy.binferry.run(["verify", "d.t", "--repair"]).fails(1, &["d.t is repaired"]);
        copy.assert_equal(&mut source, "SELECT id, code, s, f, n FROM d.t; SELECT * FROM d.bag; SELECT * FROM d.old");
        copy.target.run("DELETE FROM d.old");
        let found = copy.binferry.run(["verify"]).fails(1, &["differs in 1 of 3 tables", "--repair"]).stdout;
        assert_eq!(found, "d.old: 1 missing, 0 extra and 0 changed rows\nd.old: missing id=1\n");
    }
}

#[test]
fn writes_under_way_raise_no_alarm_and_hide_no_difference() {
    let mut source = start_source("");
    let mut copies = Copy::in_both(&source);
    while_writing(&mut source, 3, || {
        for copy in &mut copies {
            copy.follow();
            // A repair runs a poller of its own.
            copy.binferry.run(["verify", "--repair"]).ok();
            let _poller = copy.binferry.with("EXECUTE_INTERVAL", "60").start();
            copy.binferry.await_log("following");
            (0..crate::support::knob("VERIFIES", 10)).for_each(|_| copy.verify());
            copy.target.run("INSERT INTO d.t VALUES (-1, 0)");
            let found = copy.binferry.run(["verify", "d.t", "--repair"]).fails(1, &[]).stdout;
            assert_eq!(found, "d.t: 0 missing, 1 extra and 0 changed rows\nd.t: extra id=-1\n");
            copy.verify();
            assert!(!copy.binferry.text("log").contains("WARN"), "{}", copy.binferry.text("log"));
        }
    });
}
