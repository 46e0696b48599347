//! `files`, `events` and `stats`, against the server's own answers.

use serde_json::Value;

use crate::support::binferry::{Binferry, Run};
use crate::support::database::Database;

pub fn look(database: &Database, arguments: &str) -> Run {
    Binferry::new().run(arguments.split(' ').chain(database.logs().to_str()))
}

fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

#[test]
fn files_events_and_stats_agree_with_the_server_on_mariadb() {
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
    let mut all = database.rows("SHOW BINLOG EVENTS IN 'mariadb-bin.000001'");
    // Since 11.4, MariaDB shows 0 as the end of an event inside a transaction.
    for index in 1..all.len() {
        if all[index - 1][4] == "0" {
            all[index - 1][4] = all[index][1].clone();
        }
    }
    assert_eq!(as_rows(events(&[])), all);
    assert_eq!(as_rows(events(&["--from", &all[5][1], "--skip", "2", "--limit", "3"])), all[7..10]);
    assert!(!look(&database, "events").ok().stdout.contains("hunter2"));
    look(&database, "events --from mariadb-bin.000009:4").fails(2, &["cannot start in mariadb-bin.000009"]);
    let between = binferry::Reader::new([&file]).from(all[5][..2].join(":")).to(all[8][..2].join(":"));
    let offsets: Vec<_> = between.events().unwrap().map(|event| event.unwrap().offset.to_string()).collect();
    assert_eq!(offsets, all[5..8].iter().map(|row| row[1].clone()).collect::<Vec<_>>());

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
fn stats_gives_each_table_its_own_bytes() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE files (b LONGBLOB); CREATE TABLE clicks (n INT); BEGIN;
         INSERT clicks SELECT seq FROM seq_1_to_1000; INSERT files VALUES (REPEAT('x', 3000000));
         INSERT clicks VALUES (1); COMMIT",
    );
    let sizes = |binferry: Binferry| {
        let stats = binferry.run(["stats", "--json", database.logs().to_str().unwrap()]).messages().remove(0);
        let size = |table: &Value| (text(&table["table"]), table["bytes"].as_u64().unwrap() / 1000);
        stats["tables"].as_array().unwrap().iter().map(size).collect::<Vec<_>>()
    };
    assert_eq!(sizes(Binferry::new()), [("files".into(), 3000), ("clicks".into(), 5)]);
    assert_eq!(sizes(Binferry::new().with("EXCLUDE_TABLES", "files")), [("clicks".into(), 5)]);
}
