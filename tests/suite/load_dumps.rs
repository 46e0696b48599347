//! Loads from a dump, with no server.

use rustix::process::Signal;

use crate::support::binferry::{Binferry, json_lines};
use crate::support::consumer::{Consumer, count_of};
use crate::support::database::{Database, WITH_GTIDS, is_mysql};
use crate::support::oracle::{assert_equal_to_select, select};
use crate::support::{shell, wait_until};

fn with_position() -> &'static str {
    if is_mysql() {
        "--single-transaction --source-data=2 --databases d"
    } else {
        "--single-transaction --master-data=2 --databases d"
    }
}

#[test]
fn a_dumps_rows_come_first_and_then_the_log_from_its_position() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT t SELECT seq, REPEAT('x;\n', 30) FROM seq_1_to_30000;
         CREATE TABLE keyless (n INT); INSERT keyless VALUES (1), (1); CREATE TABLE `empty` (n INT); CREATE VIEW v AS SELECT 1;
         CREATE TABLE hidden (ssn TEXT); INSERT hidden VALUES ('secret')",
    );
    database.purge();
    database.run("UPDATE t SET s = 'before' WHERE id = 1");
    let binferry =
        Binferry::on(database.logs()).with_all("SNAPSHOT_FILE=dump.sql.gz; OUTPUT_ID=1; MASK_COLUMNS=d.hidden.ssn");
    binferry.write("dump.sql", database.dump(with_position()));
    shell(&binferry.path(""), "gzip -k dump.sql");
    database.run("UPDATE t SET s = 'after' WHERE id = 2; DELETE FROM keyless LIMIT 1; FLUSH BINARY LOGS");
    let mut sources = vec![binferry.with("SNAPSHOT_FILE", "dump.sql")];
    if is_mysql() {
        shell(&binferry.path(""), "grep -v SOURCE_LOG_FILE dump.sql > gtids.sql");
        sources.push(binferry.with("SNAPSHOT_FILE", "gtids.sql"));
    }
    assert!(binferry.run(["check"]).ok().stdout.contains("the dump is whole, with 4 tables"));
    for source in sources {
        let messages = source.run(["--once", "--replay"]).messages();
        assert_eq!(["SNAPSHOT BEGIN", "SNAPSHOT END", "UPDATE"].map(|kind| count_of(&messages, kind)), [4, 4, 1]);
        assert_equal_to_select(&messages, &mut database, "t");
        assert_equal_to_select(&messages, &mut database, "keyless");
    }

    let mut poller = binferry.with("SNAPSHOT_ROWS_PER_SECOND", "5000").start();
    wait_until("some rows", || {
        binferry.checkpoint().contains("\"rows\": 1") && binferry.delivered() > 12_000 || binferry.assert_no_error()
    });
    poller.end(Signal::TERM);
    binferry.with("SNAPSHOT_FILE", "").once().fails(2, &["unfinished", "SNAPSHOT_FILE"]);
    binferry.write("other.sql", binferry.text("dump.sql").replace("before", "BEFORE"));
    binferry.with("SNAPSHOT_FILE", "other.sql").once().fails(2, &["is not the one"]);
    let rest = binferry.once().ok().stdout;
    assert!((1..25_000).contains(&rest.lines().count()));
    let output = binferry.text("out") + &rest;
    let mut messages = json_lines(&output);
    assert!(Consumer::of(&messages).rows("t", 2) == select(&mut database, "t") && !output.contains("secret"));
    messages.sort_by_key(|message| message["Id"].to_string());
    messages.dedup_by_key(|message| message["Id"].to_string());
    assert_eq!(count_of(&messages, "INSERT"), 30_003);

    std::fs::remove_file(binferry.path("dump.sql.gz")).unwrap();
    database.run("DELETE FROM t WHERE id = 1");
    let later = database.reach(&binferry).with("SNAPSHOT", "initial").once().messages();
    assert!(later.len() == 1 && later[0]["Old"]["s"] == "'before'");
}

#[test]
fn a_dump_that_cannot_be_trusted_is_refused_before_any_row() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT, at TIMESTAMP NULL); INSERT t SELECT seq, NOW() FROM seq_1_to_500");
    let binferry = Binferry::on(database.logs()).with("SNAPSHOT_FILE", "dump.sql");
    let whole = database.dump(with_position());
    let with = |option: &str| database.dump(&format!("{} {option}", with_position())).into_bytes();
    binferry.write("dump.sql", &whole);
    shell(&binferry.path(""), "gzip -c dump.sql | head -c -200 > cut.gz");
    for (content, phrase) in [
        (database.dump("--databases d").into_bytes(), "does not say where in its server's own log"),
        (whole[..whole.find("(250,").unwrap()].into(), "is cut short"),
        (whole[..whole.find("UNLOCK TABLES").unwrap()].into(), "is cut short"),
        (std::fs::read(binferry.path("cut.gz")).unwrap(), "is cut short"),
        (with("--no-data"), "has no rows"),
        (with("--skip-tz-utc"), "unknown zone"),
        (with("--compact"), "--compact"),
        (with("--default-character-set=latin1"), "in latin1"),
        (with("--no-create-info"), "has no CREATE TABLE"),
        (with("--insert-ignore"), "--insert-ignore"),
    ] {
        binferry.write("dump.sql", content);
        assert!(binferry.run(["check"]).fails(2, &[]).stdout.contains(phrase), "{phrase}");
        assert_eq!(binferry.once().fails(2, &[phrase, "SNAPSHOT_FILE"]).stdout, "");
    }
    binferry.write("dump.sql", database.dump("--databases d"));
    assert_eq!(binferry.with("START_FROM", database.position()).run(["--once", "--replay"]).messages().len(), 502);
    binferry.write("dump.sql", &whole);
    database.purge();
    assert_eq!(binferry.once().fails(2, &["reading cannot start in mariadb-bin.000001"]).stdout, "");
}

fn dump_loader(database: &Database, dump: &str) -> Binferry {
    let binferry = Binferry::on(database.logs()).with_all("SNAPSHOT_FILE=dump.sql; OUTPUT_ID=1");
    binferry.write("dump.sql", dump);
    binferry
}

#[test]
fn a_dump_is_split_under_the_mode_that_it_sets() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE a (id INT PRIMARY KEY, s TEXT); CREATE TABLE b LIKE a; INSERT a VALUES (1, 'x');
         INSERT b VALUES (1, 'it''s \\\\'); SET sql_mode = 'NO_BACKSLASH_ESCAPES'",
    );
    database.run(r"CREATE TRIGGER g BEFORE INSERT ON a FOR EACH ROW SET NEW.s = 'C:\'");
    database.run("SET sql_mode = DEFAULT");
    let messages = dump_loader(&database, &database.dump(with_position())).once().messages();
    assert_equal_to_select(&messages, &mut database, "a");
    assert_equal_to_select(&messages, &mut database, "b");
}

#[test]
fn a_part_of_a_tables_rows_gets_no_markers_on_mariadb() {
    let mut database = Database::start("");
    database.run("CREATE TABLE a (id INT PRIMARY KEY); INSERT a VALUES (1), (2); CREATE TABLE b SELECT * FROM a");
    for (option, kinds) in [("--where=id>1", &["INSERT"][..]), ("--ignore-table-data=d.b", &[])] {
        let binferry = dump_loader(&database, &database.dump(&format!("{option} {}", with_position())));
        let messages = binferry.once().says(&["d.b"]).messages();
        let of_part = messages.iter().filter(|message| message["Table"] == "b");
        assert_eq!(of_part.map(|message| &message["Type"]).collect::<Vec<_>>(), kinds, "{option}");
    }
}

#[test]
fn a_replicas_dump_goes_on_from_its_own_position_on_mariadb() {
    let mut primary = Database::start("");
    let mut replica = Database::start("--server-id=2 --log-slave-updates");
    primary.run("CREATE TABLE t (id INT PRIMARY KEY); SET sql_log_bin = 1");
    replica.replicate(&primary);
    primary.run("INSERT t VALUES (1), (2); FLUSH BINARY LOGS");
    replica.await_replication(&mut primary);
    let dump = replica.dump(&format!("--dump-slave=2 {}", with_position()));
    (3..=9).for_each(|id| primary.run(&format!("INSERT t VALUES ({id})")));
    replica.await_replication(&mut primary);
    assert_equal_to_select(&dump_loader(&replica, &dump).once().messages(), &mut primary, "t");
}

#[test]
fn a_dump_of_all_databases_is_loaded() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1); ANALYZE TABLE t");
    let dump = database.dump(&with_position().replace("--databases d", "--all-databases"));
    assert_equal_to_select(&dump_loader(&database, &dump).once().messages(), &mut database, "t");
}

#[test]
fn history_rows_of_a_dump_never_go_out_on_mariadb() {
    let mut database = Database::start("");
    let period = ", s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)";
    for columns in [period, ""] {
        database.run(&format!(
            "CREATE OR REPLACE TABLE t (id INT PRIMARY KEY, n INT {columns}) WITH SYSTEM VERSIONING;
             INSERT t (id, n) VALUES (1, 1), (2, 2); UPDATE t SET n = 5 WHERE id = 1; DELETE FROM t WHERE id = 2"
        ));
        let dump = database.dump(&format!("--dump-history {}", with_position()));
        let run = dump_loader(&database, &dump).once();
        if columns.is_empty() {
            assert_eq!(run.fails(2, &["--dump-history"]).stdout, "");
        } else {
            assert_equal_to_select(&run.messages(), &mut database, "t");
        }
    }
}

#[test]
#[ignore = "needs MySQL; scripts/test-servers runs it"]
fn debeziums_format_has_no_null_for_a_column_that_the_dump_lacks_on_mysql() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, g INT AS (id * 2) STORED); INSERT t (id) VALUES (1)");
    let run = dump_loader(&database, &database.dump(with_position())).with("OUTPUT_FORMAT", "debezium").once();
    assert!(run.code != Some(0) && run.stdout.is_empty() && run.stderr.contains("d.t"), "{}", run.stderr);
}

#[test]
fn a_dumps_rows_are_masked_by_the_names_that_the_log_gives_them_later() {
    let mut database = Database::start("");
    database.run("CREATE TABLE p (id INT PRIMARY KEY, email TEXT); INSERT p VALUES (1, 'secret'); RESET MASTER");
    let binferry = dump_loader(&database, &database.dump(with_position()));
    database.run("ALTER TABLE p RENAME COLUMN email TO mail; RENAME TABLE p TO people; UPDATE people SET id = 2");
    for rule in ["d.people.mail", "d.people.mail?"] {
        let shown = binferry.with("MASK_COLUMNS", rule).run(["--once", "--replay"]).ok().stdout;
        assert!(shown.matches("***").count() == 3 && !shown.contains("secret"), "{shown}");
    }
}
