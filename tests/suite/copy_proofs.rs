//! Cases in which a shortcut would give a copy other rows than the source has.

use crate::support::copy::{Copy, Target, start_source};
use crate::support::copy_oracle::difference;
use crate::support::database::{Database, WITH_GTIDS};

/// Each case has what comes before the first load, and what comes after it. `@` makes its names its own. A server may
/// refuse what only others take, but most cases must run.
fn assert_all_equal(cases: &[(&str, &str)], settings: &str) {
    let mut source = start_source("");
    let mut copies = Copy::in_all(&source);
    let mut refused = Vec::new();
    for half in 0..2 {
        for (number, case) in cases.iter().enumerate() {
            source.run("SET NAMES utf8mb4, sql_mode = '', time_zone = '+00:00', default_storage_engine = InnoDB");
            let sql = [case.0, case.1][half].replace('@', &format!("c{number}_"));
            refused.extend(source.try_run(&sql).err().map(|error| format!("{sql}: {error}")));
        }
        for copy in &mut copies {
            copy.set(settings);
            copy.binferry.once().ok().never_says(&["drifted"]);
        }
    }
    assert!(refused.len() <= cases.len() / 3, "{refused:#?}");
    source.run("SET NAMES utf8mb4, time_zone = '+00:00'");
    for copy in &mut copies {
        for table in source.rows("SHOW TABLES").concat().iter().filter(|table| !table.ends_with("_left_out")) {
            assert_eq!(difference(&mut source, &mut copy.target, table), None, "{}", copy.target.url(0));
        }
        copy.verify();
    }
}

#[test]
fn a_migration_gives_the_values_that_the_server_gave() {
    let table = |column: &str, value: &str| {
        format!("CREATE TABLE @t (id INT PRIMARY KEY, c {column}); INSERT @t (id, c) VALUES (1, {value})")
    };
    let plain = table("INT", "1");
    let cases = [
        (table("VARCHAR(9)", "'😀'"), "ALTER TABLE @t MODIFY c VARCHAR(9) CHARSET utf8"),
        (table("DATE", "'2000-02-00'"), "SET sql_mode = 'NO_ZERO_IN_DATE'; ALTER TABLE @t FORCE, ALGORITHM=COPY"),
        (table("ENUM('a')", "'a'"), "ALTER TABLE @t MODIFY c ENUM('A', 'a')"),
        (plain.clone(), "ALTER TABLE @t ADD x ENUM('a', 'A') DEFAULT 'A'"),
        (table("VECTOR(2)", "X'0000803F0000803F'"), "ALTER TABLE @t MODIFY c VECTOR(3)"),
        (
            table("TIMESTAMP NULL, g INT AS (HOUR(c)) STORED", "'2026-01-01 05:00:00'"),
            "SET time_zone = '+09:00'; ALTER TABLE @t FORCE, ALGORITHM=COPY",
        ),
        (
            format!("SET sql_mode = 'ALLOW_INVALID_DATES'; {}", table("DATETIME", "'2026-02-30 01:02:03'")),
            "ALTER TABLE @t MODIFY c DATETIME(6)",
        ),
        (plain.clone(), "SET character_set_connection = latin1; ALTER TABLE @t ADD x VARCHAR(9) DEFAULT 'я'"),
        (plain.clone(), "ALTER TABLE @t ADD x VARCHAR(30) DEFAULT DATE'2026-1-2'"),
        (plain.clone(), r#"ALTER TABLE @t ADD x JSON DEFAULT ('{"b":1,  "a":1}')"#),
        (plain.clone(), "ALTER TABLE @t ADD note TEXT DEFAULT ''"),
        (plain.clone(), "ALTER TABLE @t ADD n INT DEFAULT 5, ALTER n SET DEFAULT 6"),
        (plain.clone(), "ALTER TABLE @t ADD n DECIMAL(6,2) NOT NULL, ADD m DATETIME(3) DEFAULT '2026-01-02 03:04:05'"),
        (
            "CREATE TABLE @t (id INT, r INT, PRIMARY KEY (id, r)) PARTITION BY LIST (r) (PARTITION a VALUES IN (1, 2), PARTITION b VALUES IN (3));
             INSERT @t VALUES (1, 1), (2, 2), (3, 3)".into(),
            "ALTER TABLE @t REORGANIZE PARTITION a INTO (PARTITION a VALUES IN (1))",
        ),
        (plain, "SET explicit_defaults_for_timestamp = 0; ALTER TABLE @t ADD x TIMESTAMP DEFAULT NULL"),
    ];
    assert_all_equal(&cases.each_ref().map(|(before, after)| (before.as_str(), *after)), "UNFIT_VALUES=substitute");
}

#[test]
fn a_cascade_reaches_the_rows_that_innodb_reached() {
    let text = |collation: &str, child: &str| {
        format!(
            "CREATE TABLE @p (k VARCHAR(9) {collation} PRIMARY KEY); INSERT @p VALUES ('a'), ('b');
             CREATE TABLE @c (id INT PRIMARY KEY, k VARCHAR(9) {collation}, FOREIGN KEY (k) REFERENCES @p (k) ON DELETE CASCADE);
             INSERT @c VALUES (1, '{child}'), (2, 'b')"
        )
    };
    let cases = [
        (
            "CREATE TABLE @p (id INT PRIMARY KEY); CREATE TABLE @q LIKE @p; INSERT @p VALUES (1); INSERT @q VALUES (1), (2);
             CREATE TABLE @c (id INT PRIMARY KEY, k INT, FOREIGN KEY (k) REFERENCES @p (id) ON DELETE SET NULL,
               FOREIGN KEY (k) REFERENCES @q (id) ON DELETE CASCADE); INSERT @c VALUES (10, 1)",
            "DELETE FROM @q WHERE id = 2; DELETE FROM @p; DELETE FROM @q",
        ),
        (
            "CREATE TABLE @a (id INT PRIMARY KEY); INSERT @a VALUES (1), (2);
             CREATE TABLE @b (id INT PRIMARY KEY, a INT UNIQUE, FOREIGN KEY (a) REFERENCES @a (id) ON DELETE SET NULL);
             CREATE TABLE @c (id INT PRIMARY KEY, a INT, FOREIGN KEY (a) REFERENCES @b (a) ON UPDATE CASCADE ON DELETE CASCADE);
             INSERT @b VALUES (1, 1), (2, 2); INSERT @c VALUES (1, 1)",
            "BEGIN; DELETE FROM @b WHERE id = 2; DELETE FROM @a WHERE id = 1; DELETE FROM @b WHERE id = 1; COMMIT",
        ),
        (
            "DO 0",
            "SET default_storage_engine = MyISAM; CREATE TABLE @p (id INT PRIMARY KEY);
             CREATE TABLE @c (id INT PRIMARY KEY, p INT, CONSTRAINT @fk FOREIGN KEY (p) REFERENCES @p (id) ON DELETE CASCADE);
             INSERT @p VALUES (1); INSERT @c VALUES (10, 1); DELETE FROM @p",
        ),
        (&text("COLLATE utf8mb4_bin", "a "), "DELETE FROM @p WHERE k = 'a'"),
        (&text("COLLATE utf8mb4_general_ci", "A"), "DELETE FROM @p WHERE k = 'a'; INSERT @p VALUES ('A')"),
        (&text("CHARSET utf8", "a"), "DELETE FROM @p WHERE k = 'a'; INSERT @c VALUES (3, 'B'); DELETE FROM @p"),
        (
            "CREATE TABLE @top_left_out (id INT PRIMARY KEY); INSERT @top_left_out VALUES (1), (2);
             CREATE TABLE @p_left_out (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES @top_left_out (id) ON DELETE CASCADE);
             CREATE TABLE @c (id INT PRIMARY KEY, up INT, FOREIGN KEY (up) REFERENCES @p_left_out (id) ON DELETE CASCADE);
             INSERT @p_left_out VALUES (1, 1), (2, 2), (3, 2); INSERT @c VALUES (1, 1), (2, 2), (3, 3)",
            "DELETE FROM @p_left_out WHERE id = 3; DELETE FROM @top_left_out WHERE id = 1",
        ),
    ];
    assert_all_equal(&cases, "EXCLUDE_TABLES=/_left_out$/");
}

#[test]
fn keys_and_generated_columns_lose_no_row_and_no_value() {
    let cases = [
        ("CREATE TABLE @t (s VARCHAR(9) CHARSET cp932 PRIMARY KEY, n INT); INSERT @t VALUES (X'FBFC', 1)", "INSERT @t VALUES (X'EEE0', 2)"),
        ("CREATE TABLE @t (s VARCHAR(9) CHARSET cp932 PRIMARY KEY, n INT); INSERT @t VALUES (X'EEE0', 1)", "INSERT @t VALUES (X'FBFC', 2)"),
        ("CREATE TABLE @t (e ENUM('', 'a') PRIMARY KEY, n INT); INSERT @t VALUES (0, 0), (1, 1), (2, 2)", "UPDATE @t SET n = n + 5"),
        (
            "DO 0",
            "CREATE TABLE @u (k VARCHAR(9) COLLATE utf8mb4_bin PRIMARY KEY); INSERT @u VALUES ('ann'); ALTER TABLE @u ADD n INT;
             INSERT @u VALUES ('Ann', 2); ALTER TABLE @u ADD m INT; DELETE FROM @u WHERE k = 'Ann';
             ALTER TABLE @u MODIFY k VARCHAR(9) COLLATE utf8mb4_general_ci",
        ),
        (
            "SET time_zone = '+09:00'; CREATE TABLE @t (id INT PRIMARY KEY, n INT, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED);
             INSERT @t (id, n, at) VALUES (1, 0, '2026-03-02 05:00:00'); CREATE TABLE @k LIKE @t; ALTER TABLE @k DROP PRIMARY KEY;
             INSERT @k (id, n, at) SELECT id, n, at FROM @t",
            "SET time_zone = '+09:00'; UPDATE @t SET n = 1; DELETE FROM @k",
        ),
        (
            "CREATE TABLE @t (id INT(6) ZEROFILL PRIMARY KEY, n INT, s VARCHAR(20) AS (CONCAT('INV-', id)) STORED); INSERT @t (id) VALUES (42)",
            "UPDATE @t SET n = 1",
        ),
        (
            "CREATE TABLE @t (id INT PRIMARY KEY, s VARCHAR(2000) CHARSET cp1251, KEY (s)); CREATE TABLE @u (url TEXT, PRIMARY KEY (url(255)))",
            "INSERT @t SELECT 1, GROUP_CONCAT(CHAR(224 + CRC32(MD5(seq)) % 32 USING cp1251) SEPARATOR '') FROM seq_1_to_1000;
             SET group_concat_max_len = 9000; INSERT @u SELECT GROUP_CONCAT(MD5(seq)) FROM seq_1_to_100",
        ),
        ("CREATE TABLE @t (id INT PRIMARY KEY, n DECIMAL(50,36)); INSERT @t VALUES (1, 1 / 3)", "UPDATE @t SET n = n + 1"),
        ("CREATE TABLE binferry_tables_too (id INT PRIMARY KEY); INSERT binferry_tables_too VALUES (1)", "DO 0"),
    ];
    assert_all_equal(&cases, "SNAPSHOT_CHUNK_ROWS=1");
}

#[test]
fn what_a_target_cannot_hold_parks_its_table_on_mariadb() {
    let mut source = start_source("--sql-mode= --innodb-strict-mode=0");
    let wide: Vec<_> = (0..200).map(|number| format!("c{number} VARCHAR(10)")).collect();
    source.run(&format!(
        "CREATE TABLE dates (id INT PRIMARY KEY, day DATE); INSERT dates VALUES (1, '1987-06-00');
         CREATE TABLE zero LIKE dates; INSERT zero VALUES (1, '0000-00-00');
         CREATE TABLE nul (id INT PRIMARY KEY, s VARCHAR(9)); INSERT nul VALUES (1, 'a\\0b');
         CREATE TABLE halves LIKE nul; INSERT halves VALUES (1, X'6869EDA0BDEDB880');
         CREATE TABLE wide ({}); INSERT wide (c0) VALUES ('a');
         CREATE TABLE short (s VARCHAR(9) PRIMARY KEY) CHARSET utf8; INSERT short VALUES ('Ann')",
        wide.join(", ")
    ));
    let [mut same, mut postgres, sqlite] = Copy::in_all(&source);
    postgres
        .binferry
        .once()
        .fails(1, &["d.dates is parked", "d.nul is parked", "d.halves is parked", "UNFIT_VALUES=substitute"]);
    assert_eq!(postgres.target.value("SELECT day FROM d.zero"), "-infinity");
    postgres.set("UNFIT_VALUES=substitute");
    for copy in [&same, &postgres, &sqlite] {
        copy.binferry.once().ok();
        copy.verify();
    }
    source.run("CREATE TABLE later (s VARCHAR(9) PRIMARY KEY) CHARSET utf8; INSERT later VALUES ('Ann'); ALTER TABLE nul ADD g POINT NOT NULL");
    same.binferry.once().fails(1, &["d.nul is parked", "UNFIT_VALUES=substitute"]);
    assert_eq!(
        same.target.value("SELECT * FROM d.later JOIN d.short WHERE later.s = 'ann' AND short.s = 'ann'"),
        "Ann Ann"
    );
    same.binferry.with("UNFIT_VALUES", "substitute").once().ok();
    assert_eq!(same.target.value("SELECT id, g FROM d.nul"), "1 NULL");
}

fn back_up(copy: &Copy) -> impl Fn() + use<> {
    let home = copy.binferry.path("");
    crate::support::shell(&home, "cp -a binferry-state backup");
    move || drop(crate::support::shell(&home, "rm -r binferry-state; cp -a backup binferry-state"))
}

#[test]
fn a_state_from_before_the_first_position_loses_no_change() {
    let mut source = start_source("");
    source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    let mut copy = Copy::new(&source, Target::postgres());
    copy.binferry
        .with("PRODUCER_HOST", format!("{}_absent", copy.target.url(copy.target.port())))
        .once()
        .fails(2, &["CREATE DATABASE"]);
    let restore = back_up(&copy);
    copy.follow();
    source.run("INSERT t VALUES (2)");
    restore();
    copy.binferry.once().ok();
    source.run("INSERT t VALUES (3)");
    copy.follow();
    copy.assert_equal(&mut source, "SELECT * FROM d.t");
}

#[test]
fn offsets_of_two_servers_are_not_compared() {
    let mut primary = start_source("");
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    replica.run("SET sql_log_bin = 0; GRANT LOCK TABLES ON *.* TO cdc; SET sql_log_bin = 1");
    replica.replicate(&primary);
    primary.run("FLUSH BINARY LOGS; CREATE TABLE t (n INT); INSERT t VALUES (1)");
    let mut copy = Copy::new(&primary, Target::postgres());
    copy.set("RESUME_BY=gtid");
    copy.follow();
    let restore = back_up(&copy);
    replica.await_replication(&mut primary);
    replica.run("INSERT d.t VALUES (2)");
    copy.binferry = replica.reach(&copy.binferry);
    copy.binferry.once().ok();
    restore();
    copy.binferry.once().ok();
    copy.assert_equal(&mut replica, "SELECT * FROM d.t");
}

#[test]
fn a_load_writes_nothing_to_a_source_that_is_read_only() {
    let mut source = start_source("");
    source.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1), (2), (3)");
    for setting in ["OFF", "ON"] {
        source.run(&format!("SET GLOBAL read_only = {setting}"));
        let before = source.gtids();
        assert_eq!(source.loader().with("SNAPSHOT_CHUNK_ROWS", "1").once().messages().len(), 5);
        assert_eq!(source.gtids(), before);
    }
}
