//! `files`, `events`, `stats` and `sql`, against the server's own answers.

use serde_json::Value;

use crate::support::binferry::{Binferry, Run, fixture};
use crate::support::database::Database;
use crate::support::output_of;

fn look(database: &Database, arguments: &str) -> Run {
    Binferry::new().run(arguments.split(' ').chain(database.logs().to_str()))
}

fn apply(database: &Database, sql: &str) {
    let home = Binferry::new();
    output_of(database.client("mariadb").stdin(std::fs::File::open(home.write("script.sql", sql)).unwrap()));
}

fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

#[test]
fn files_events_and_stats_agree_with_the_server() {
    let mut database = Database::start("");
    database.run(
        "RESET MASTER; CREATE TABLE t (id INT PRIMARY KEY AUTO_INCREMENT, s TEXT); CREATE TABLE m (n INT) ENGINE=MyISAM; INSERT m VALUES (1);
         SET timestamp = 2000000000; BEGIN; UPDATE t SET s = ''; INSERT t (s) VALUES ('slow'); SET timestamp = 2000000600; COMMIT;
         INSERT t (s) SELECT REPEAT('x', 900) FROM seq_1_to_50; DELETE FROM t WHERE id < 3; SET timestamp = 2000000601, binlog_format = STATEMENT; INSERT t (s) VALUES (RAND());
         FLUSH BINARY LOGS; DO SLEEP(0.3); CREATE USER someone IDENTIFIED BY 'hunter2'",
    );
    let file = database.log(1);
    let events =
        |more: &[&str]| Binferry::new().run([&["events", "--json", file.to_str().unwrap()], more].concat()).messages();
    let as_rows = |events: Vec<Value>| {
        events
            .iter()
            .map(|event| ["file", "pos", "type", "server_id", "end_pos", "info"].map(|key| text(&event[key])).to_vec())
            .collect::<Vec<_>>()
    };
    let all = database.rows("SHOW BINLOG EVENTS IN 'mariadb-bin.000001'");
    assert_eq!(as_rows(events(&[])), all);
    assert_eq!(
        as_rows(events(&["--from", &all[5][1], "--skip", "2", "--limit", "3"])),
        database.rows(&format!("SHOW BINLOG EVENTS FROM {} LIMIT 2, 3", all[5][1]))
    );
    assert!(!look(&database, "events").ok().stdout.contains("hunter2"));

    let files = look(&database, "files --json").messages();
    assert_eq!(
        files.iter().map(|file| vec![text(&file["name"]), text(&file["size"])]).collect::<Vec<_>>(),
        database.rows("SHOW BINARY LOGS")
    );
    assert_eq!(
        [&files[0]["first_gtid"], &files[0]["last_gtid"], &files[0]["server_version"]].map(text),
        ["0-1-1", "0-1-7", &database.rows("SELECT VERSION()")[0][0]]
    );
    let table = look(&database, "files").ok().stdout;
    assert_eq!(table.find("FIRST TIME"), table.lines().nth(1).unwrap().find(files[0]["first_time"].as_str().unwrap()));

    let stats = look(&database, "stats --json --from 0-1-3").messages().remove(0);
    assert_eq!(
        [
            &stats["tables"][0]["inserts"],
            &stats["tables"][0]["deletes"],
            &stats["largest_transactions"][0]["changes"],
            &stats["longest_transactions"][0]["seconds"]
        ]
        .map(text),
        ["52", "2", "50", "600"]
    );
    assert_eq!(
        stats["histogram"].as_array().unwrap().iter().map(|bucket| bucket["changes"].as_u64().unwrap()).sum::<u64>(),
        54
    );
    assert!(look(&database, "stats").ok().stdout.contains("#####"));
}

#[test]
fn undo_restores_the_checksums_and_the_forward_sql_redoes_the_changes() {
    let mut database = Database::start("--sql-mode=");
    database.run(
        r"CREATE TABLE keyless (s VARCHAR(9) CHARSET latin1, f FLOAT, d DOUBLE, b BIT(9), e ENUM('', 'a'), j JSON, u UUID, t TIME(2), n INT, twice INT AS (n * 2) PERSISTENT);
          CREATE TABLE `odd ``name``; --` (`a b` INT PRIMARY KEY AUTO_INCREMENT, `'` MEDIUMBLOB, at TIMESTAMP(3) DEFAULT NOW(3) ON UPDATE NOW(3), z DATE, p POINT, h INT INVISIBLE, m DECIMAL(30,10), y YEAR);
          INSERT keyless (s, f, d, b, e, j, u, t, n) SELECT ELT(seq % 4 + 1, 'é', 'É', 'é ', 'q''\\\n'), 0.1, 1e-300, 257, seq % 3, '[1, 2]', '11223344-5566-4788-9900-aabbccddeeff', '-1:2:3.5', NULLIF(seq % 2, 0) FROM seq_1_to_24;
          INSERT `odd ``name``; --` (`'`, z, p, h, m, y) SELECT REPEAT(X'00FF27', 99999), 0, POINT(1, 2), seq, -1 / 3, 0 FROM seq_1_to_3; SET time_zone = '+03:00'",
    );
    let checksums = |database: &mut Database| database.rows("CHECKSUM TABLE keyless, `odd ``name``; --`");
    let (before, from) = (checksums(&mut database), database.position());
    database.run(
        "UPDATE keyless SET n = 5 WHERE s = BINARY X'C9' LIMIT 2; DELETE FROM keyless LIMIT 7; INSERT keyless (s, f) VALUES ('x', 3.3e38), ('X', 3.3e38); UPDATE keyless SET f = f / 3;
         UPDATE `odd ``name``; --` SET `a b` = `a b` - 1, h = NULL; DELETE FROM `odd ``name``; --` WHERE `a b` < 2",
    );
    let (after, to) = (checksums(&mut database), database.position());
    apply(&database, &look(&database, &format!("sql --undo --from {from}")).ok().says(&["triggers", "cascade"]).stdout);
    assert_ne!(before, after);
    assert_eq!(checksums(&mut database), before);
    apply(&database, &look(&database, &format!("sql --from {from} --to {to}")).ok().stdout);
    assert_eq!(checksums(&mut database), after);

    for (case, settings, reason) in [
        ("statement-mixed", "", "statement event"),
        ("txn-minimal-image", "", "partial row images"),
        ("schema-unknown", "", "unknown column names"),
        ("values-people", "MASK_COLUMNS=*.people.name", "masked"),
        ("schema-charsets", "", "has DDL"),
    ] {
        assert_eq!(
            Binferry::new()
                .with_all(settings)
                .run(["sql", "--undo", fixture(case).to_str().unwrap()])
                .fails(1, &[reason])
                .stdout,
            ""
        );
    }
}
