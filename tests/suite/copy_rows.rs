//! A copy's rows and values, loaded and followed.

use crate::ddl_generator::Generator;
use crate::support::copy::{Copy, Target, start_source};
use crate::support::database::is_mysql;
use crate::support::postgres::Postgres;

#[test]
fn keys_that_move_and_rows_without_keys_are_followed() {
    let mut source = start_source("--log-bin-trust-function-creators");
    source.run(
        "CREATE TABLE people (id INT PRIMARY KEY AUTO_INCREMENT, mail VARCHAR(50) UNIQUE, n INT, KEY by_n (n),
           seen TIMESTAMP NOT NULL DEFAULT '2020-01-01 00:00:00' ON UPDATE CURRENT_TIMESTAMP,
           twice INT AS (n * 2) VIRTUAL, shout VARCHAR(60) AS (CONCAT(UPPER(mail), twice)) STORED);
         CREATE TABLE audit (what VARCHAR(20), n INT);
         CREATE TRIGGER noted AFTER UPDATE ON people FOR EACH ROW INSERT audit VALUES ('update', NEW.n);
         CREATE TABLE bag (s VARCHAR(5), f FLOAT, n INT); CREATE TABLE codes (code VARCHAR(5) PRIMARY KEY, n INT);
         CREATE TABLE `we'ird; \\ ``x` (`a b` INT, `sel\"ect` TEXT, PRIMARY KEY (`a b`, `sel\"ect`(3)));
         INSERT people (id, mail, n) SELECT seq, CONCAT('m', seq), seq FROM seq_1_to_3000;
         INSERT bag VALUES ('a', 1.1, 1), ('a', 1.1, 1), ('a', 1.1, 1), ('A', 1.1, 1), ('a ', 1.1, 1), (NULL, NULL, NULL), (NULL, NULL, NULL);
         INSERT codes VALUES ('a', 1), ('b', 2); INSERT `we'ird; \\ ``x` VALUES (1, 'x''); DROP TABLE d.bag; -- \\\\')",
    );
    let mut copies = Copy::in_both(&source);
    copies.iter().for_each(|copy| drop(copy.follow().never_says(&["WARN"])));
    source.run(
        "BEGIN; UPDATE people SET mail = 'spare' WHERE id = 1; UPDATE people SET mail = 'm1' WHERE id = 2;
           UPDATE people SET mail = 'm2' WHERE id = 1; COMMIT;
         UPDATE people SET id = id + 1 WHERE id > 100 ORDER BY id DESC; UPDATE people SET n = -n WHERE id < 50;
         DELETE FROM people WHERE id = 7; INSERT people (id, mail, n) VALUES (7, 'm7', NULL); REPLACE people (id, mail, n) VALUES (8, 'm9', 0);
         SET sql_mode = 'NO_AUTO_VALUE_ON_ZERO'; INSERT people (id, mail) VALUES (0, 'zero');
         DELETE FROM bag WHERE CAST(s AS BINARY) = 'A'; DELETE FROM bag WHERE s IS NULL LIMIT 1;
         UPDATE bag SET n = 2 WHERE CAST(s AS BINARY) = 'a' LIMIT 2; INSERT bag VALUES ('z', 0, 0); DELETE FROM bag WHERE s = 'z';
         UPDATE codes SET code = 'A' WHERE code = 'a'; UPDATE `we'ird; \\ ``x` SET `a b` = 2;
         CREATE TABLE later (id INT PRIMARY KEY); INSERT later VALUES (1), (2); BEGIN; INSERT later VALUES (3); ROLLBACK;
         TRUNCATE later; INSERT later VALUES (4); CREATE TABLE chosen SELECT id, mail FROM people WHERE id < 5",
    );
    for copy in &mut copies {
        copy.follow().never_says(&["WARN"]);
        copy.assert_equal(
            &mut source,
            "SELECT id, mail, n, twice, shout FROM d.people; SELECT * FROM d.audit; SELECT * FROM d.bag; SELECT * FROM d.codes;
             SELECT * FROM d.later; SELECT * FROM d.chosen",
        );
        copy.verify();
        let indexes = match copy.target {
            Target::Sqlite(_) => unreachable!(),
            Target::Database(_) => {
                "SELECT CONCAT(column_name, non_unique) FROM information_schema.statistics WHERE table_name = 'people' ORDER BY 1"
            }
            Target::Postgres(_) => {
                "SELECT pg_get_indexdef(indexrelid, 1, true) || (NOT indisunique)::int FROM pg_index WHERE indrelid = 'd.people'::regclass ORDER BY 1"
            }
        };
        assert_eq!(copy.target.value(indexes), "id0 mail0 n1");
    }
}

/// The tables have no key, so each delete must find its row by all of its values.
#[test]
fn random_values_of_every_type_arrive_and_are_found_again() {
    let mut source = start_source("--sql-mode=");
    let mut generator = Generator { random: fastrand::Rng::with_seed(21), columns: Vec::new() };
    let mut types = "float;float(7,2);double;year;date;json;bit(64);bit(3);tinyint unsigned;smallint;mediumint;int unsigned;\
        int(5) zerofill;bigint unsigned;bigint;char(255);varchar(99) CHARSET latin1;varchar(99) CHARSET utf16;\
        varchar(99) CHARSET sjis;binary(9);varbinary(40);point;time(0);time(5);datetime(3);timestamp(6) NULL;decimal(65,30);\
        decimal(4,4);decimal(9,0);text;blob;enum('a','','é''x');set('x','ü','1')"
        .to_owned();
    if !is_mysql() {
        types += ";uuid;inet4;inet6;text COMPRESSED";
    }
    let columns: Vec<_> =
        types.split(';').enumerate().map(|(index, data_type)| format!("c{index} {data_type}")).collect();
    source.run(&format!("CREATE TABLE loaded ({0}); CREATE TABLE keyed (id SERIAL, n INT, {0})", columns.join(", ")));
    for _ in 0..150 {
        let values: Vec<_> =
            types.split(';').map(|data_type| generator.value(data_type.split(['(', ' ']).next().unwrap())).collect();
        source.run(&format!("INSERT IGNORE loaded VALUES ({})", values.join(", ")));
    }
    source.run("INSERT keyed SELECT NULL, 0, loaded.* FROM loaded");
    let mut copies = Copy::in_all(&source);
    copies[1].set("UNFIT_VALUES=substitute");
    for changes in [
        "DO 0",
        &format!(
            "CREATE TABLE streamed ({}); INSERT streamed SELECT * FROM loaded; UPDATE keyed SET n = 1",
            columns.join(", ")
        ),
        "DELETE FROM loaded; DELETE FROM streamed LIMIT 100",
    ] {
        source.run(changes);
        for copy in &mut copies {
            copy.follow();
            copy.assert_equal(&mut source, "SELECT COUNT(*) FROM d.loaded; SELECT c13, c26 FROM d.keyed");
            copy.verify();
        }
    }
}

#[test]
fn postgres_holds_extreme_values_and_substitutes_the_rest_with_a_warning() {
    let mut source = start_source("--sql-mode=ALLOW_INVALID_DATES");
    let long = "ä".repeat(40);
    source.run(&format!(
        r#"CREATE TABLE t (id BIGINT UNSIGNED PRIMARY KEY, span TIME(2), bits BIT(64), e ENUM('a','b'), s SET('x','y'), j JSON,
             day DATE, made DATETIME, seen TIMESTAMP(3) NULL, words TEXT, raw BLOB, xmin INT, `{long}1` INT, `{long}2` INT);
           INSERT t VALUES (18446744073709551615, '-838:59:58.99', 9223372036854775809, 'b', 'x,y', '{{"a": [1.5, "\\u0000"]}}',
             '9999-12-31', '0001-01-01', '2024-03-31 02:30:00.5', 'tab\t\\N\n😀', X'005C27', 1, 2, 3),
             (0, '838:59:59', 0, 'none', '', NULL, '0000-00-00', '2024-02-31', 0, 'a\0b', '', NULL, NULL, NULL)"#
    ));
    let mut copy = Copy::new(&source, Target::Postgres(Postgres::start("DateStyle=German IntervalStyle=iso_8601")));
    copy.set("UNFIT_VALUES=substitute");
    copy.follow().says(&[
        "column day: it has a zero date",
        "column made: it has an invalid date",
        "column words: it has a NUL",
        "cannot have the name xmin",
    ]);
    let rows = copy.target.rows("SET DateStyle = ISO; SET IntervalStyle = postgres; SELECT * FROM d.t ORDER BY id");
    let zeros = "0".repeat(62);
    assert_eq!(
        rows[0].join("|"),
        format!("0|838:59:59|0{zeros}0|||NULL|-infinity|-infinity|-infinity|a\u{FFFD}b|\\x|NULL|NULL|NULL")
    );
    assert_eq!(
        rows[1].join("|"),
        format!(
            "18446744073709551615|-838:59:58.99|1{zeros}1|b|x,y|{{\"a\": [1.5, \"\\u0000\"]}}|9999-12-31|0001-01-01 00:00:00|\
             2024-03-31 02:30:00.5+00|tab\t\\N\n😀|\\x005c27|1|2|3"
        )
    );
    copy.verify();
}

#[test]
fn masks_and_filters_apply_and_a_change_of_them_loads_the_table_again() {
    let mut source = start_source("");
    source.run(
        "CREATE TABLE people (id INT PRIMARY KEY, mail VARCHAR(50) UNIQUE, card INT UNIQUE, secret TEXT, land CHAR(2));
         CREATE TABLE by_card (card INT PRIMARY KEY, n INT); CREATE TABLE private (id INT);
         INSERT people VALUES (1, 'a@x', 11, 'hush', 'pt'), (2, 'b@x', 22, 'hush', 'br'), (3, NULL, 33, 'hush', 'pt');
         INSERT by_card VALUES (11, 1), (22, 1)",
    );
    let mut copies = Copy::in_both(&source);
    for copy in &mut copies {
        copy.set("HASH_COLUMNS=d.people.mail; HASH_KEY=k; MASK_COLUMNS=d.*.card; EXCLUDE_COLUMNS=d.people.secret; FILTER=exclude: d.private, exclude: d.people.land = br");
        copy.follow();
    }
    source.run("UPDATE people SET land = IF(land = 'pt', 'br', 'pt') WHERE id < 3; DELETE FROM by_card WHERE card = 22; INSERT private VALUES (1)");
    for copy in &mut copies {
        copy.follow();
        let people = copy.target.rows("SELECT * FROM d.people ORDER BY id");
        assert_eq!(people[1], ["3", "NULL", "***", "pt"]);
        assert!(people.len() == 2 && people[0][0] == "2" && people[0][1].len() == 64, "{people:?}");
        assert_eq!(copy.target.value("SELECT * FROM d.by_card"), "*** 1");
        assert_eq!(
            copy.target.value("SELECT COUNT(*) FROM information_schema.tables WHERE table_name = 'private'"),
            "0"
        );
        copy.verify();
        for change in ["HASH_KEY=another", "FILTER=exclude: d.private", "MASK_COLUMNS=d.*.card, d.people.land"] {
            copy.set(change);
            copy.binferry.run(["verify"]).fails(2, &["other filters or masks"]);
            copy.binferry.once().ok().says(&["d.people is loaded again"]).never_says(&["by_card is loaded again"]);
        }
        assert_eq!(copy.target.value("SELECT id, land FROM d.people ORDER BY id"), "1 *** 2 *** 3 ***");
        copy.verify();
    }
}

#[test]
fn drift_is_reported_and_a_table_that_was_tampered_with_is_loaded_again() {
    let mut source = start_source("");
    source.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT t VALUES (1, 1), (2, 2); CREATE TABLE bag SELECT * FROM t; CREATE TABLE u LIKE t");
    let mut copies = Copy::in_both(&source);
    for copy in &mut copies {
        copy.follow();
        copy.target.run("DELETE FROM d.t; INSERT INTO d.t VALUES (3, 0); DELETE FROM d.bag WHERE id = 1; ALTER TABLE d.u DROP COLUMN n");
    }
    source.run("UPDATE t SET n = 5 WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT t VALUES (3, 3); DELETE FROM bag");
    for copy in &mut copies {
        copy.set("METRICS_FILE=metrics");
        copy.binferry.once().ok().says(&["d.t has drifted: the copy had 3 ", "d.bag has drifted", "verify --repair"]);
        assert!(copy.binferry.text("metrics").contains("binferry_copy_drifted_rows_total 4\n"));
    }
    source.run("INSERT u VALUES (1, 424242)");
    for copy in &mut copies {
        copy.binferry.once().ok().says(&["d.u is loaded again"]).never_says(&["424242"]);
        copy.assert_equal(&mut source, "SELECT * FROM d.t; SELECT * FROM d.bag; SELECT * FROM d.u");
    }
}

#[test]
fn a_table_that_the_filters_leave_out_for_a_while_is_kept_and_misses_nothing() {
    let mut source = start_source("--sql-mode=");
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, flag INT, price DECIMAL(5,2)); INSERT t VALUES (1, 0, -1), (2, 1, 1); CREATE TABLE kept SELECT * FROM t;
         CREATE TABLE slow (id INT PRIMARY KEY); INSERT slow SELECT seq FROM seq_1_to_500;
         CREATE TABLE wide (a VARCHAR(255), b VARCHAR(255), c VARCHAR(255), d INT, PRIMARY KEY (a, b, c, d)); INSERT wide VALUES ('a', 'b', 'c', 1)",
    );
    let mut copy = Copy::new(&source, Target::database(""));
    copy.set("FILTER=exclude: d.t.archived? = 1");
    copy.follow();
    copy.binferry.run(["snapshot", "d.slow"]).ok();
    source.run("INSERT t VALUES (3, 0, 0); DROP TABLE kept");
    // The load keeps this run from ever being idle.
    let poller = copy.binferry.with_all("EXCLUDE_TABLES=t, kept; SNAPSHOT_ROWS_PER_SECOND=10").start();
    copy.binferry.await_log("loading d.slow");
    drop(poller);
    copy.binferry.once().ok().says(&["loaded d.t"]);
    copy.assert_equal(&mut source, "SELECT * FROM d.t; SELECT * FROM d.wide");
    assert_eq!(copy.target.value("SELECT COUNT(*) FROM d.kept"), "2");
    for migration in ["RENAME COLUMN flag TO archived", "MODIFY price DECIMAL(5,2) UNSIGNED", "DROP archived"] {
        source.run(&format!("ALTER TABLE t {migration}"));
        copy.binferry.once().ok().says(&["d.t is loaded again"]);
        copy.verify();
    }
    copy.target.run("UPDATE d.t SET price = 9");
    copy.binferry.run(["snapshot", "d.t", "--where", "id < 3"]).ok();
    copy.follow();
    assert_eq!(copy.target.value("SELECT price FROM d.t ORDER BY id"), "0.00 1.00 9.00");
}

#[test]
fn keys_that_postgres_would_make_one_park_their_table() {
    let mut source = start_source("--sql-mode=");
    source.run("CREATE TABLE t (day DATE PRIMARY KEY); INSERT t VALUES ('2020-00-00'), ('2021-00-00')");
    let copy = Copy::new(&source, Target::Postgres(Postgres::start("")));
    copy.binferry
        .with_all("SNAPSHOT_CHUNK_ROWS=1; UNFIT_VALUES=substitute")
        .once()
        .fails(1, &["d.t is parked", "may be the same"]);
}

#[test]
fn names_are_folded_as_the_source_folds_them() {
    let mut source = start_source("--lower-case-table-names=1");
    source.run("CREATE TABLE Parent (Id INT PRIMARY KEY); INSERT parent VALUES (1), (2)");
    let mut copies = [Target::database("--lower-case-table-names=1"), Target::Postgres(Postgres::start(""))]
        .map(|target| Copy::new(&source, target));
    copies.iter().for_each(|copy| drop(copy.follow()));
    source.run(
        "CREATE TABLE D.Child (n INT, CONSTRAINT up FOREIGN KEY (N) REFERENCES PARENT (id) ON DELETE CASCADE); INSERT CHILD VALUES (1), (2);
         RENAME TABLE PARENT TO Elder; DELETE FROM ELDER WHERE id = 1; ALTER TABLE CHILD ADD m INT DEFAULT 1",
    );
    for copy in &mut copies {
        copy.follow().never_says(&["loading"]);
        copy.assert_equal(&mut source, "SELECT * FROM d.child; SELECT * FROM d.elder");
        copy.binferry.run(["verify", "D.CHILD"]).ok();
    }
}
