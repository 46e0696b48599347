//! One short history, recorded from every supported server in `testdata/servers`, so that each is guarded without being
//! installed. RECORD_AS names the folder that the server under test writes anew.

use std::path::{Path, PathBuf};

use crate::support::binferry::{Binferry, column};
use crate::support::database::{Database, WITH_GTIDS, is_mysql};
use crate::support::oracle::{Row, replay, select};
use crate::support::shell;

const TABLES: [&str; 5] = ["kinds", "moved", "copied", "twice", "marks"];

/// Leaves three files in `binlog`, and the tables as SELECT shows them in `selected.json`.
fn record(folder: &Path) {
    let mut database = Database::start(&format!("{WITH_GTIDS} --loose-binlog-row-value-options=PARTIAL_JSON"));
    database.run(
        r#"RESET MASTER; DROP DATABASE d; CREATE DATABASE d; USE d; SET sql_mode = '';
         CREATE TABLE kinds (id BIGINT UNSIGNED PRIMARY KEY, m DECIMAL(20,4), at DATETIME(3), t TIME(1), ts TIMESTAMP(6) NULL, b BINARY(3),
           bits BIT(9), s VARCHAR(9) CHARSET latin1, e ENUM('🙂','no'), j JSON, double_d DOUBLE);
         INSERT kinds VALUES (18446744073709551615, -1.5, '2024-02-29 01:02:03.4', '-100:00:00.5', '2038-01-01 00:00:00.000001', X'FF',
           257, 'é', 1, JSON_OBJECT('l', JSON_ARRAY(1, 2), 'pad', REPEAT('x', 300)), 1e-300);
         UPDATE kinds SET j = JSON_SET(j, '$.l[last]', 9);
         CREATE TABLE IF NOT EXISTS twice (id INT, e ENUM('a','b')); CREATE TABLE IF NOT EXISTS twice (other INT); INSERT twice VALUES (1, 'b');
         CREATE TABLE marks (mark INT); INSERT marks VALUES (1); FLUSH BINARY LOGS; INSERT marks VALUES (2)"#,
    );
    if is_mysql() {
        database.run("SET sql_generate_invisible_primary_key = ON, gtid_next = 'AUTOMATIC:tag', binlog_transaction_compression = ON");
    }
    database.run(
        "CREATE TABLE moved (größe BIGINT); ALTER TABLE moved ADD c BIGINT FIRST; INSERT moved (größe, c) VALUES (10, 30);
         SET NAMES latin1; CREATE TABLE copied SELECT * FROM moved; SET NAMES utf8mb4; FLUSH BINARY LOGS;
         XA START 'x'; INSERT marks VALUES (3); XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'",
    );
    let selected: Vec<_> = TABLES.iter().flat_map(|table| select(&mut database, table)).collect();
    std::fs::create_dir_all(folder).unwrap();
    shell(
        folder,
        &format!("rm -rf binlog; mkdir binlog; cp {}/*.00000? binlog; chmod 644 binlog/*", database.logs().display()),
    );
    std::fs::write(folder.join("selected.json"), serde_json::to_string(&selected).unwrap() + "\n").unwrap();
}

fn check(folder: &Path) {
    let logs = folder.join("binlog");
    let selected: Vec<(Row, i64)> =
        serde_json::from_slice(&std::fs::read(folder.join("selected.json")).unwrap()).unwrap();
    let messages = Binferry::new().with("OUTPUT_GTID_POSITION", "1").read(&logs).never_says(&["WARN"]).messages();
    assert_eq!(replay(&messages), selected.into_iter().collect(), "{}", folder.display());

    let with_files = |binferry: &Binferry, numbers: &str| {
        shell(&binferry.path(""), &format!("rm -rf logs; mkdir logs; cp {}/*.00000[{numbers}] logs", logs.display()));
        binferry.once()
    };
    let [whole, lacking, cut] = [(); 3].map(|()| Binferry::on("logs"));
    with_files(&whole, "12").ok();
    assert_eq!(column(&with_files(&whole, "3").messages(), "mark"), ["3"]);
    with_files(&lacking, "1").ok();
    with_files(&lacking, "3").fails(1, &["purged"]);
    shell(&cut.path(""), &format!("cp -r {} logs; : > logs/mariadb-bin.000002", logs.display()));
    cut.once().fails(1, &["follows GTID"]);

    let first_mark = messages.iter().position(|message| message["Table"] == "marks").unwrap();
    let start = messages[first_mark]["Gtid"].as_str().unwrap();
    assert_eq!(Binferry::on(&logs).with("START_FROM", start).once().messages().len(), messages.len() - first_mark - 1);
}

fn recordings() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/servers")
}

#[test]
fn the_server_under_test_gives_what_its_select_shows() {
    let scratch = tempfile::tempdir().unwrap();
    let folder = std::env::var("RECORD_AS").map_or(scratch.path().to_owned(), |name| recordings().join(name));
    record(&folder);
    check(&folder);
}

#[test]
fn every_recorded_server_gives_what_its_select_showed() {
    for server in ["mariadb-10.11", "mariadb-11.8", "mysql-8.4", "mysql-9.6"] {
        check(&recordings().join(server));
    }
}
