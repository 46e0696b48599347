//! The shortcuts that reading takes give just what the long way does.

use fastrand::Rng;
use serde_json::Value;

use crate::support::binferry::{Binferry, column, fixture};
use crate::support::copy::{Copy, start_source};
use crate::support::database::Database;
use crate::support::{knob, shell};

/// Each `?` gets a literal.
const STATEMENTS: &[&str] = &[
    "INSERT INTO t (a, b) VALUES (?, ?)",
    "INSERT INTO t (id, a, b) VALUES (?, ?, NOW(3))",
    "REPLACE INTO t VALUES ((?), ?, ?)",
    "REPLACE t SET b = ?, id = ?, a = TRUE",
    "INSERT INTO t (a) VALUES (?), (?)",
    "UPDATE t SET a = -?, b = ? WHERE id = - ? AND b = CONCAT(?, ?)",
    "INSERT INTO t (id, a) VALUES (?, ?) ON DUPLICATE KEY UPDATE b = ?",
    "INSERT INTO t (a, b) VALUES (_latin1'x' ?, -?)",
    "INSERT INTO plain VALUES (?, \"fixed\")",
    "INSERT INTO plain VALUES (_binary ?, N?)",
    "UPDATE t SET a = ?, b = b + ?, a = ? WHERE id = ? AND ? = b",
    "UPDATE t SET a = /* 'x' = 1 */ ? WHERE id IN (?, ?) LIMIT 1",
    "UPDATE t /*!? */ SET a = 1",
    "UPDATE t, plain SET t.a = ? WHERE id = ?",
    "DELETE FROM t WHERE id = ? AND a = ?",
    "DELETE FROM d.plain WHERE x=?OR y = ?",
];
const LITERALS: &[&str] = &[
    "0",
    "0",
    "1",
    "7",
    "42",
    "007",
    "1.50",
    "0.5",
    "5.",
    ".5",
    "1e3",
    "-3",
    "+4",
    "50000",
    "0x41",
    "b'1'",
    "NULL",
    "DEFAULT",
    "''",
    "'0'",
    "'a'",
    "'b c'",
    "'é'",
    "'1, 2'",
    "'it''s'",
    r"'a\\'",
    r"'\n'",
    "'a' 'b'",
    "'\"'",
    "'SELECT ('",
    "@v",
];
const SESSIONS: &[&str] = &[
    "SET sql_mode = ''",
    "SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'",
    "SET sql_mode = 'NO_BACKSLASH_ESCAPES,ANSI_QUOTES'",
    "SET sql_mode = 'EMPTY_STRING_IS_NULL'",
    "SET NAMES latin1",
    "SET NAMES utf8mb4",
    "SET NAMES utf8mb4",
    "USE d",
    "USE e",
    "ALTER TABLE t MODIFY a TEXT AFTER b",
    "ALTER TABLE t MODIFY b TEXT AFTER a",
];

fn random_statement(random: &mut Rng) -> String {
    if random.u8(..150) == 0 {
        return SESSIONS[random.usize(..SESSIONS.len())].to_owned();
    }
    let mut pieces = STATEMENTS[random.usize(..STATEMENTS.len())].split('?');
    let first = pieces.next().unwrap().to_owned();
    // Most have the usual kinds of literal, so that many fit the stencil of an earlier one.
    let kinds = [&LITERALS[..5], &LITERALS[18..27], LITERALS][random.usize(..3)];
    pieces.fold(first, |sql, piece| sql + kinds[random.usize(..kinds.len())] + piece)
}

#[test]
fn a_statement_like_an_earlier_one_gives_what_it_would_alone_on_mariadb() {
    let mut random = Rng::with_seed(knob("SEED", 1));
    let statements: Vec<_> = (0..knob("STATEMENTS", 6000)).map(|_| random_statement(&mut random)).collect();
    let options = "--binlog-format=STATEMENT --sql-mode= --innodb-flush-log-at-trx-commit=0 --log-warnings=0";
    let [alike, unlike] = [false, true].map(|is_marked| {
        let mut database = Database::start(options);
        database.run("CREATE DATABASE e; SET @v = 5, timestamp = 1800000000");
        for name in ["d", "e"] {
            database.run(&format!("CREATE TABLE {name}.t (id INT PRIMARY KEY AUTO_INCREMENT, a TEXT, b TEXT)"));
            database.run(&format!("CREATE TABLE {name}.plain (x TEXT, y TEXT)"));
        }
        for (number, sql) in statements.iter().enumerate() {
            let mark = if is_marked { format!("/* {number} */ ") } else { String::new() };
            let _ = database.try_run(&(mark + sql));
        }
        ["", "MASK_COLUMNS=d.plain.x", "INCLUDE_TABLES=t; CHANGED_COLUMNS=d.t.b"].map(|settings| {
            let reader = Binferry::new().with_all(settings).with("MAX_CONSUMERS", "1");
            reader.read(database.logs()).messages()
        })
    });
    let brief = |message: &Value| ["Database", "Table", "Type", "Data", "Old"].map(|key| message[key].to_string());
    for (alike, unlike) in alike.iter().zip(&unlike) {
        assert!(alike.len() > statements.len() / 5, "{}", alike.len());
        assert_eq!(alike.len(), unlike.len());
        for (one, other) in alike.iter().zip(unlike) {
            assert_eq!(brief(one), brief(other), "{}", other["RawQuery"]);
            assert!(one["RawQuery"] == "" || other["RawQuery"] != "", "{one}");
        }
    }
}

/// A compressed log comes in pieces that are too small for the workers to look ahead in.
#[test]
fn transactions_that_the_workers_find_are_those_that_the_scan_would_on_mariadb() {
    let mut database = Database::start("--innodb-flush-log-at-trx-commit=0");
    let mut random = Rng::with_seed(knob("SEED", 1));
    let inner_log = const_hex::encode(std::fs::read(fixture("values-people").join("mariadb-bin.000001")).unwrap());
    database.run("CREATE TABLE t (n INT, b BLOB); CREATE TABLE m (n INT, b BLOB) ENGINE=MyISAM");
    let insert = |table: &str| format!("INSERT {table} (n, b) VALUES (1, REPEAT('x', 4000))");
    for number in 0..5000 {
        database.run(&match random.u8(..100) {
            0 => format!("ALTER TABLE t ADD c{number} INT"),
            1..4 => format!("BEGIN; {0}; SAVEPOINT s; {1}; {0}; ROLLBACK TO s; COMMIT", insert("t"), insert("m")),
            4 => format!("XA START 'x'; {}; XA END 'x'; XA PREPARE 'x'; XA COMMIT 'x'", insert("t")),
            5..10 => format!("SET STATEMENT binlog_format = STATEMENT FOR INSERT t (n) VALUES (RAND() * {number})"),
            10..20 => insert("m"),
            20..40 => format!("INSERT t (n, b) VALUES ({number}, X'{inner_log}')"),
            _ => insert("t"),
        });
    }
    database.run("FLUSH BINARY LOGS");
    let binferry = Binferry::new().with_all(
        "OUTPUT_FORMAT=maxwell; OUTPUT_ID=1; OUTPUT_GTID_POSITION=1; OUTPUT_DDL=1; OUTPUT_THREAD_ID=1; LOG_LEVEL=debug; MAX_CONSUMERS=4",
    );
    let mut log = std::fs::read(database.log(1)).unwrap();
    for (flipped, code) in [(None, 0), (Some(log.len() * 3 / 4), 1)] {
        flipped.into_iter().for_each(|offset: usize| log[offset] ^= 1);
        binferry.write("plain/mariadb-bin.000001", &log);
        shell(
            &binferry.path(""),
            "mkdir -p packed; zstd -1 < plain/mariadb-bin.000001 > packed/mariadb-bin.000001.zst",
        );
        let [plain, packed] = ["plain", "packed"].map(|folder| binferry.read(folder));
        assert_eq!([plain.code, packed.code], [Some(code); 2]);
        assert!(plain.stdout == packed.stdout && plain.stdout.lines().count() > 3000);
        plain.says(&["transactions for the scan"]);
        packed.never_says(&["transactions for the scan"]);
    }
}

#[test]
fn a_mask_follows_a_copy_among_thousands_of_plain_transactions_on_mariadb() {
    let mut database = Database::start("--innodb-flush-log-at-trx-commit=0");
    let mut random = Rng::with_seed(knob("SEED", 1));
    let spare: String = (0..20).map(|number| format!(", c{number} TEXT")).collect();
    database.run(&format!("CREATE TABLE people (phone TEXT {spare}); CREATE TABLE t (b BLOB {spare})"));
    database.run("INSERT INTO people (phone) VALUES (CONCAT('sec', 'ret'))");
    for round in 0..20 {
        for _ in 0..random.usize(150..400) {
            database.run("INSERT INTO t (b) VALUES (REPEAT('x', 4000))");
        }
        database.run(&format!("UPDATE people SET c19 = '{round}'; UPDATE people SET c19 = c17"));
        if round == 12 {
            database.run("UPDATE people SET c17 = phone");
        }
        if round % 2 == 0 {
            database.run(&format!("UPDATE people SET c19 = {round}; UPDATE people SET c{round} = phone"));
        } else {
            let copy = [
                "INSERT INTO u SELECT phone FROM people",
                "INSERT INTO `u`SELECT (phone) FROM people",
                "UPDATE `u`JOIN`people` SET a = phone",
                "UPDATE IGNORE (u JOIN people) SET a = phone",
                "UPDATE LOW_PRIORITY (u, people) SET a = phone",
            ][round / 2 % 5];
            let sql = format!("CREATE TABLE u (a TEXT); INSERT INTO u VALUES (NULL); {copy}");
            database.run(&sql.replace('u', &format!("u{round}")));
        }
    }
    let run = Binferry::new().with_all("MASK_COLUMNS=d.people.phone; LOG_LEVEL=debug").read(database.logs()).ok();
    assert!(!run.stdout.contains("secret") && run.stdout.matches(r#""a":"'***'""#).count() == 10);
    run.says(&["transactions for the scan"]);
}

#[test]
fn only_the_last_of_several_huge_rows_ends_its_transaction() {
    let mut database = Database::start("--max-allowed-packet=64M");
    database.run("CREATE TABLE t (id INT, b LONGBLOB)");
    let rows = (1..=4).map(|id| format!("INSERT t VALUES ({id}, REPEAT('x', 9 << 20));")).collect::<String>();
    database.run(&format!("BEGIN; {rows} COMMIT"));
    let binferry = Binferry::new().with_all("OUTPUT_COMMIT_INFO=1; FILTER=exclude: d.t.id = 4");
    let messages = binferry.read(database.logs()).messages();
    assert_eq!(column(&messages, "id"), ["1", "2", "3"]);
    let marks: Vec<_> = messages.iter().map(|message| message["Commit"] == true).collect();
    assert_eq!(marks, [false, false, true]);
}

#[test]
fn a_copy_keeps_a_huge_value_that_an_update_leaves_alone() {
    let mut source = start_source("--max-allowed-packet=64M");
    source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT, b LONGBLOB, c LONGBLOB)");
    let copies = Copy::in_all(&source);
    for sql in [
        "INSERT t VALUES (1, 0, REPEAT('x', 9 << 20), X'5C00AB')",
        "UPDATE t SET n = 1, c = X'27FF'",
        "UPDATE t SET b = REPEAT('y', 9 << 20)",
    ] {
        source.run(sql);
        for copy in &copies {
            copy.follow();
            copy.verify();
        }
    }
}
