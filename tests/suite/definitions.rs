//! Where DDL does not say all that the server did: the value is right, or its table and column are named in a warning.

use serde_json::json;

use crate::support::binferry::{Binferry, column};
use crate::support::database::{Database, is_mysql};
use crate::support::oracle::assert_equal_to_select;

#[test]
fn ddl_that_the_server_wrote_is_utf8_whatever_the_client_uses() {
    let mut database = Database::start("");
    database.run("CREATE TABLE src (größe INT, e ENUM('é')); INSERT src VALUES (1, 1); CREATE TABLE bär (n INT)");
    database.run_encoded(
        "latin1",
        b"CREATE TABLE cpy AS SELECT * FROM src; CREATE TABLE isam ENGINE=MyISAM SELECT * FROM src;
          CREATE TEMPORARY TABLE tmp LIKE src; CREATE TABLE twin LIKE tmp; INSERT twin VALUES (2, 1); DROP TABLE b\xE4r",
    );
    let messages = Binferry::new().with_all("OUTPUT_DDL=1; ASSUME_CHARSET=utf8mb4").read(database.logs()).messages();
    for table in ["cpy", "isam", "twin"] {
        assert_equal_to_select(&messages, &mut database, table);
    }
    assert_eq!(messages.last().unwrap()["Table"], "bär");
}

#[test]
fn an_assumed_charset_is_asked_for_or_told_on_mariadb() {
    let mut database = Database::start("");
    database.run("ALTER DATABASE d CHARSET latin1; CREATE DATABASE old CHARSET utf8mb4; CREATE TABLE dumped (s TEXT) CHARSET utf8mb4");
    database.purge();
    let home = Binferry::new();
    let dump = home.write("dump.sql", database.dump("--skip-opt --no-data --databases d"));
    database.run("INSERT dumped VALUES ('plain')");
    let strict = home.with("SCHEMA_FILE", dump).with("UNKNOWN_COLUMNS", "stop");
    assert_eq!(strict.read(database.logs()).ok().stderr, "");
    database.run(
        "INSERT dumped VALUES ('ü'); SET sql_mode = ANSI; CREATE TABLE copied CHARSET utf8mb4 SELECT * FROM dumped;
         CREATE DATABASE IF NOT EXISTS old CHARSET latin1; CREATE TABLE old.inherited (s TEXT); INSERT old.inherited VALUES ('ü')",
    );
    strict.read(database.logs()).fails(1, &["d.dumped: the column s", "charset"]);
    let told = ["d.dumped: the column s", "d.copied: the column s", "old.inherited: the column s"];
    strict.with("UNKNOWN_COLUMNS", "").read(database.logs()).ok().says(&told);
    let asked = database.reach(&strict).read(database.logs()).never_says(&["WARN"]).messages();
    assert_eq!(column(&asked, "s"), ["'plain'", "'ü'", "'plain'", "'ü'", "'ü'"]);

    // The size of a VARCHAR can bear the assumption out.
    database.purge();
    database
        .run("CREATE DATABASE IF NOT EXISTS fresh; CREATE TABLE fresh.t (s VARCHAR(9)); INSERT fresh.t VALUES ('ü')");
    assert_eq!(column(&strict.read(database.logs()).messages(), "s"), ["'ü'"]);
}

#[test]
fn a_label_that_a_definition_has_lost_is_asked_for_or_numbered() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (e ENUM('🙂','no','why?'), s SET('a','🙂'), narrow ENUM('why?') CHARSET latin1)");
    database.purge();
    database.run("INSERT t VALUES (1, 2, 1), (2, 1, 1), (3, 3, 1)");
    let home = Binferry::new();
    assert_equal_to_select(
        &database.reach(&home).read(database.logs()).never_says(&["WARN"]).messages(),
        &mut database,
        "t",
    );

    let dumped = home.with("SCHEMA_FILE", home.write("dump.sql", database.dump("--no-data --databases d")));
    let messages = dumped.read(database.logs()).says(&["d.t: the column e", "d.t: the column s"]).messages();
    assert_eq!(messages[0]["Data"], json!({ "e": "1", "s": "2", "narrow": "'why?'" }));
    assert_eq!(messages[1]["Data"], json!({ "e": "'no'", "s": "'a'", "narrow": "'why?'" }));
    assert_eq!(
        dumped.with("UNKNOWN_COLUMNS", "stop").read(database.logs()).fails(1, &["d.t: the column e"]).stdout,
        ""
    );
}

#[test]
fn a_label_in_the_utf8_alias_is_asked_for_or_told_on_mariadb() {
    let mut database = Database::start("");
    database.run(
        "SET old_mode = ''; CREATE TABLE wide (e ENUM('😀'), s VARCHAR(3)) CHARSET utf8; INSERT wide VALUES (1, '😀')",
    );
    let messages = Binferry::new().read(database.logs()).says(&["d.wide: the column e"]).messages();
    assert_eq!(messages[0]["Data"], json!({ "e": "1", "s": "'😀'" }));
    database.run(
        "SET old_mode = UTF8_IS_UTF8MB3; CREATE TABLE narrow (e ENUM('😀')) CHARSET utf8; INSERT narrow VALUES (1)",
    );
    let messages = database.reach(&Binferry::new()).read(database.logs()).never_says(&["WARN"]).messages();
    for table in ["wide", "narrow"] {
        assert_equal_to_select(&messages, &mut database, table);
    }
}

#[test]
fn a_migration_that_is_run_twice_keeps_its_names() {
    let mut database = Database::start("");
    database.run("CREATE TABLE older (a INT, b INT)");
    database.purge();
    database.run("INSERT older VALUES (1, 2); CREATE TABLE IF NOT EXISTS older (x INT, y INT); INSERT older VALUES (3, 4); CREATE DATABASE e");
    for (name, options) in [("d.t", ""), ("e.isam", "ENGINE=MyISAM")] {
        database.run(&format!(
            "CREATE TABLE IF NOT EXISTS {name} (id INT, e ENUM('a','b')) {options}; INSERT {name} VALUES (1, 'b');
             CREATE TABLE IF NOT EXISTS {name} (other INT, f ENUM('x','y')); INSERT {name} VALUES (2, 'a')"
        ));
    }
    let messages = database.changes();
    assert_eq!(column(&messages, "e"), ["-", "-", "'b'", "'a'", "'b'", "'a'"]);
    assert_eq!(column(&messages[..2], "@1"), ["1", "3"]);
    assert_equal_to_select(&database.reach(&Binferry::new()).read(database.logs()).messages(), &mut database, "older");
}

#[test]
fn only_ddl_that_can_change_a_column_costs_the_names() {
    let mut database = Database::start("");
    for table in ["indexed", "renamed", "swapped", "spare", "widened"] {
        database.run(&format!("CREATE TABLE {table} ({table}_id INT NOT NULL, v INT)"));
    }
    database.purge();
    database.run(
        "INSERT indexed VALUES (1, 1); INSERT renamed VALUES (2, 2); INSERT swapped VALUES (3, 3); INSERT widened VALUES (4, 4);
         ALTER TABLE indexed ADD INDEX (v), ADD PRIMARY KEY (indexed_id), COMMENT 'x'; INSERT indexed VALUES (5, 5);
         RENAME TABLE renamed TO archive, swapped TO x, spare TO swapped, x TO spare; ALTER TABLE widened MODIFY v INT FIRST",
    );
    let alter_end = database.position();
    let home = Binferry::new().with_all("OUTPUT_FORMAT=maxwell; OUTPUT_PRIMARY_KEYS=1");
    let dump = home.write("dump.sql", database.dump("--no-data --databases d"));
    let asking = database.reach(&home);
    for binferry in [
        &asking,
        &asking.with("EXCLUDE_TABLES", "archive"),
        &home.with("SCHEMA_FILE", dump).with("SCHEMA_FILE_AT", "end"),
    ] {
        let messages = binferry.read(database.logs()).messages();
        let first_names = messages.iter().map(|message| message["data"].as_object().unwrap().keys().next().unwrap());
        assert_eq!(first_names.collect::<Vec<_>>(), ["indexed_id", "renamed_id", "swapped_id", "@1", "indexed_id"]);
        assert_eq!([&messages[0]["primary_key"], &messages[4]["primary_key"]], [&json!([]), &json!([5])]);
    }
    asking
        .read(database.logs())
        .says(&["d.widened", &format!("ALTER TABLE that ends at {alter_end}")])
        .never_says(&["DATABASE_HOST"]);
}

#[test]
fn keys_with_periods_and_versioned_tables_are_read_whole_on_mariadb() {
    let mut database = Database::start("--binlog-row-metadata=FULL");
    database.run(
        "CREATE TABLE v (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING; INSERT v VALUES (1, 1); CREATE TABLE u (id UUID);
         CREATE TABLE own (n INT, s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (s, e)) WITH SYSTEM VERSIONING",
    );
    database.purge();
    database.run("UPDATE v SET n = 2; DELETE FROM v");
    let messages = database.changes();
    let sides = messages.iter().map(|message| json!([message["Type"], message["Data"], message["Old"]["n"]]));
    assert_eq!(
        json!(sides.collect::<Vec<_>>()),
        json!([["UPDATE", { "id": "1", "n": "2" }, "1"], ["DELETE", {}, "2"]])
    );

    database.run(
        "INSERT own (n) VALUES (1); INSERT u VALUES (UUID());
         CREATE TABLE p (id INT, s DATE, e DATE, PERIOD FOR v (s, e), PRIMARY KEY (id, v WITHOUT OVERLAPS));
         INSERT p VALUES (1, '2020-01-01', '2021-01-01')",
    );
    let keyed = Binferry::new().with_all("OUTPUT_FORMAT=maxwell; OUTPUT_PRIMARY_KEY_COLUMNS=1");
    let messages = keyed.read(database.logs()).says(&["d.own: the column e", "d.u: the column id"]).messages();
    assert_eq!(messages.last().unwrap()["primary_key_columns"], json!(["id", "e", "s"]));
}

#[test]
fn a_column_that_an_image_lacks_is_told() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT, twice INT AS (n * 2) VIRTUAL); INSERT t (id, n) VALUES (1, 1), (2, 2); DELETE FROM t WHERE id = 1");
    let run = Binferry::new().read(database.logs());
    let is_told = run.stderr.contains("d.t: the log leaves the column twice out");
    assert_eq!(is_told, run.messages()[2]["Old"].get("twice").is_none());
    database.run("SET binlog_row_image = MINIMAL; DELETE FROM t");
    let filtered = Binferry::new().with("FILTER", "exclude: *.*, include: d.t.n = 2");
    filtered.read(database.logs()).fails(1, &["d.t.n cannot be tested", "binlog_row_image=FULL"]);
}

#[test]
fn a_label_that_was_added_outside_the_log_is_asked_for() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (e ENUM('a')); INSERT t VALUES ('a')");
    let [asking, plain, dumped] = [(); 3].map(|()| Binferry::on(database.logs()));
    let asking = database.reach(&asking);
    let _poller = asking.start();
    asking.await_lines(1);
    dumped.once().ok();
    database.run("SET sql_log_bin = 0; ALTER TABLE t MODIFY e ENUM('a','b'); SET sql_log_bin = 1; INSERT t VALUES ('a'); INSERT t VALUES ('b')");
    asking.await_lines(3);
    assert_eq!(column(&crate::support::binferry::json_lines(&asking.text("out")), "e"), ["'a'", "'a'", "'b'"]);
    assert_eq!(column(&asking.read(database.logs()).messages(), "e"), ["'a'", "'a'", "'b'"]);

    plain
        .once()
        .fails(1, &["d.t", "changed outside the log", "DATABASE_HOST"])
        .never_says(&["ACCEPT_GAP", "STATE_DIR"]);
    let dumped = dumped.with("SCHEMA_FILE", dumped.write("dump.sql", database.dump("--no-data --databases d")));
    assert_eq!(column(&dumped.with("SCHEMA_FILE_AT", "end").once().messages(), "e"), ["'a'", "'b'"]);
}

#[test]
fn a_rollback_takes_back_what_the_server_took_back() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); CREATE TABLE m (id INT) ENGINE=MyISAM");
    // Whether the two spellings are one name depends on the server's version.
    database.run(
        "BEGIN; INSERT t VALUES (1); SAVEPOINT etape; INSERT t VALUES (2); SAVEPOINT étape; INSERT t VALUES (3);
         INSERT m VALUES (1); ROLLBACK TO Etape; INSERT t VALUES (4); COMMIT",
    );
    let takes_as_same = is_mysql() || database.version() < (11, 5);
    let rollback = database.try_run(
        "BEGIN; INSERT t VALUES (5); SAVEPOINT été; INSERT t VALUES (6); INSERT m VALUES (2); ROLLBACK TO ete",
    );
    assert_eq!(rollback.is_ok(), takes_as_same);
    database.run("COMMIT");
    assert_equal_to_select(&database.changes(), &mut database, "t");

    database.run(
        "SET binlog_format = STATEMENT, default_storage_engine = MyISAM; CREATE TABLE unsaid (id INT);
         BEGIN; INSERT t VALUES (7); INSERT unsaid VALUES (1); ROLLBACK",
    );
    Binferry::new().read(database.logs()).ok().says(&["d.unsaid: a statement was rolled back"]);
}

#[test]
#[ignore = "needs MySQL"]
fn a_generated_primary_key_stays_first_on_mysql() {
    let mut database = Database::start("");
    database.run(
        "SET sql_generate_invisible_primary_key = ON; CREATE TABLE h (a BIGINT); SET sql_generate_invisible_primary_key = OFF;
         CREATE TABLE own (my_row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT INVISIBLE PRIMARY KEY, a BIGINT);
         CREATE TABLE seen (my_row_id BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY, a BIGINT)",
    );
    for table in ["h", "own", "seen"] {
        database.run(&format!("ALTER TABLE {table} ADD c BIGINT FIRST; INSERT {table} (a, c) VALUES (10, 30)"));
        assert_equal_to_select(&database.changes(), &mut database, table);
    }
}

#[test]
#[ignore = "needs MySQL"]
fn every_code_of_gb18030_reads_as_it_does_on_mysql() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (n INT, s MEDIUMTEXT CHARSET gb18030); SET group_concat_max_len = 1000000;
         INSERT t SELECT seq DIV 256, GROUP_CONCAT(CONVERT(CONVERT(CHAR(seq USING utf32) USING utf8mb4) USING gb18030) SEPARATOR '')
         FROM seq_128_to_70000 WHERE seq NOT BETWEEN 0xD800 AND 0xDFFF GROUP BY 1; INSERT t VALUES (-1, X'FE59')",
    );
    let messages = database.changes();
    assert_eq!(messages.last().unwrap()["Data"]["s"], "'\u{E81E}'");
    assert_equal_to_select(&messages, &mut database, "t");
}

#[test]
#[ignore = "needs MySQL"]
fn partial_json_follows_every_kind_of_path_on_mysql() {
    let mut database = Database::start("--binlog-row-value-options=PARTIAL_JSON");
    database.run(
        "CREATE TABLE t (j JSON);
         INSERT t VALUES (JSON_OBJECT('l', JSON_ARRAY(1, 2, 3, JSON_ARRAY(4, 5)), 'n', 1, 'o', JSON_OBJECT('k', 1), 'pad', REPEAT('x', 2000)))",
    );
    for change in [
        "JSON_SET(j, '$.l[last][last]', 9)",
        "JSON_REPLACE(j, '$.l[last - 1]', 8)",
        "JSON_SET(j, '$.n[0]', 7)",
        "JSON_SET(j, '$.n[last]', 6)",
        "JSON_SET(j, '$.o[0].k', 5)",
        "JSON_REMOVE(j, '$.l[last-3]')",
        "JSON_REMOVE(j, '$.o[last].k')",
        "JSON_SET(j, '$.l[last]', 4, '$.l[last-9]', 3, '$.l[9]', 2)",
    ] {
        database.run(&format!("UPDATE t SET j = {change}"));
        assert_equal_to_select(&database.changes(), &mut database, "t");
    }
}
