//! `binferry restore`: what it gives, what it refuses, and what it leaves alone.

use std::process::Stdio;

use rustix::process::Signal;

use crate::support::binferry::{Binferry, fixture};
use crate::support::copy::Target;
use crate::support::copy_oracle::{difference, difference_from, select};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::restore::{dump, empty, restore, spare_server, url};
use crate::support::seaweed::Seaweed;
use crate::support::{Process, wait_until};

const SHOP: &str = "CREATE TABLE people (id INT PRIMARY KEY, name VARCHAR(20) CHARSET latin1);
    CREATE TABLE orders (id INT AUTO_INCREMENT PRIMARY KEY, who INT, sum DECIMAL(8,2), KEY (sum),
        CONSTRAINT buyer FOREIGN KEY (who) REFERENCES people (id) ON DELETE CASCADE ON UPDATE CASCADE);
    INSERT people VALUES (1, 'Zoë'), (2, 'Bob'), (3, 'Cy'); INSERT orders VALUES (1, 1, 1.5), (2, 2, 2.5), (3, 3, 3.5)";

fn shop(options: &str) -> (Database, Binferry) {
    let (mut source, binferry) = (Database::start(options), Binferry::new());
    source.run(SHOP);
    dump(&source, &binferry, "d");
    (source, binferry)
}

#[test]
fn a_dropped_table_comes_back_on_every_target_through_renames_and_cascades() {
    let (mut source, binferry) = shop("");
    source.run(
        "DELETE FROM people WHERE id = 2; RENAME TABLE people TO buyers, orders TO sales; FLUSH LOGS; ALTER TABLE sales ADD note CHAR(3) DEFAULT 'n/a';
        UPDATE buyers SET id = 9 WHERE id = 3; INSERT sales (who, sum) VALUES (9, 4), (1, 5); DELETE FROM sales WHERE id = 5",
    );
    let (before, definition) = (select(&mut source, "sales"), source.rows("SHOW CREATE TABLE sales"));
    source.run("DROP TABLE sales; DELETE FROM buyers");
    for mut target in [Target::sqlite(), Target::postgres(), spare_server("")] {
        restore(&binferry, &source, &target, "--dump dump.sql --table d.sales --table d.buyers")
            .fails(2, &["dropped or renamed", "add --to mariadb-bin.000002:"]);
        let arguments = "--dump dump.sql --table d.sales";
        let restored = restore(&binferry, &source, &target, arguments).ok();
        assert!(restored.says(&["as it last was"]).stdout.starts_with("d.sales: 3 rows\nrestored up to"));
        assert_eq!(difference_from(&before, &mut target), None);
        let tables = match target {
            Target::Sqlite(_) => "SELECT name FROM d.sqlite_schema WHERE type = 'table'",
            _ => {
                "SELECT table_name FROM information_schema.tables WHERE table_schema = 'd' OR table_schema LIKE 'binferry%'"
            }
        };
        assert_eq!(target.rows(tables), [["sales"]]);
        if let Target::Database(server) = &mut target {
            server.run("SET sql_mode = ''");
            assert_eq!(server.rows("SHOW CREATE TABLE d.sales"), definition);
        }
        restore(&binferry, &source, &target, arguments).fails(2, &["has a table", "sales", "--rename"]);
    }
}

#[test]
fn a_server_gets_a_working_database_and_nothing_else_on_it_is_touched() {
    let (mut source, binferry) = (
        Database::start("--binlog-format=MIXED --log-bin-trust-function-creators --event-scheduler=OFF"),
        Binferry::new(),
    );
    source.run(SHOP);
    source.run(
        "CREATE TABLE audit (n INT); CREATE DATABASE other; CREATE TABLE other.t (n INT); CREATE TABLE d (d INT); INSERT d VALUES (1);
        CREATE TRIGGER noted AFTER INSERT ON orders FOR EACH ROW BEGIN INSERT d.audit VALUES (NEW.id); END;
        CREATE FUNCTION twice (x INT) RETURNS INT DETERMINISTIC RETURN 2 * x; CREATE VIEW z AS SELECT twice(id) AS n FROM orders;
        CREATE EVENT wipe ON SCHEDULE EVERY 1 SECOND DO DELETE FROM d.audit",
    );
    dump(&source, &binferry, "--databases d");
    source.run(
        "INSERT orders (who, sum) VALUES (1, twice(4)); INSERT orders (who, sum) VALUES (1, LENGTH(UUID())); UPDATE d.d SET d.d = d.d + 1;
        CREATE VIEW a AS SELECT n FROM z; CREATE PROCEDURE tidy () DELETE FROM other.t; ALTER EVENT wipe ENABLE; CREATE USER eve;
        INSERT other.t VALUES (5); DROP TABLE other.t; DROP DATABASE other; SET sql_mode = 'ANSI_QUOTES';
        CREATE TRIGGER \"first\" AFTER INSERT ON \"d\".\"orders\" FOR EACH ROW PRECEDES noted SET @seen = 'é;'; SET sql_mode = DEFAULT",
    );
    let mut target = spare_server("");
    target.run("CREATE DATABASE binferry_restore_mine; CREATE DATABASE other; CREATE TABLE other.t (n INT); INSERT other.t VALUES (1)");
    restore(&binferry, &source, &target, "--dump dump.sql").ok().never_says(&["not restored"]);
    for table in ["orders", "audit", "d"] {
        assert_eq!(difference(&mut source, &mut target, table), None);
    }
    for look in [
        "SELECT trigger_name, action_order, TRIM(TRAILING ';' FROM action_statement), sql_mode, definer FROM information_schema.triggers WHERE trigger_schema = 'd' ORDER BY 1",
        "SELECT routine_name, TRIM(TRAILING ';' FROM routine_definition), definer FROM information_schema.routines WHERE routine_schema = 'd' ORDER BY 1",
        "SELECT table_name, view_definition, definer FROM information_schema.views WHERE table_schema = 'd' ORDER BY 1",
        "SELECT SUM(n) FROM d.a",
    ] {
        assert_eq!(target.rows(look), source.rows(look));
    }
    assert_eq!(
        target.rows("SELECT status, event_definition FROM information_schema.events"),
        [["DISABLED", "DELETE FROM d.audit"]]
    );
    assert_eq!(
        target.rows("SELECT n, (SELECT COUNT(*) FROM mysql.user WHERE user = 'eve') FROM other.t"),
        [["1", "0"]]
    );
    assert_eq!(target.value("SHOW DATABASES LIKE 'binferry%'"), "binferry_restore_mine");
    target.run("INSERT d.orders (who) VALUES (1)");
    assert_eq!(target.value("SELECT COUNT(*) FROM d.audit"), "3");

    let sqlite = Target::sqlite();
    restore(&binferry, &source, &sqlite, "--dump dump.sql --table d.d")
        .fails(1, &["SQL text at mariadb-bin.000001:", "MariaDB server"]);
    restore(&binferry, &source, &sqlite, "--dump dump.sql --table d.people").ok();
    source.run("CREATE DATABASE other; SET sql_log_bin = 0; CREATE TABLE other.t (n INT); SET sql_log_bin = 1; UPDATE audit, other.t SET audit.n = t.n, t.n = 7");
    empty(&mut target);
    restore(&binferry, &source, &target, "--dump dump.sql").fails(2, &["d.audit cannot be restored", "other.t"]);
}

#[test]
fn sequences_and_versioned_tables_go_on_as_they_were_on_mariadb() {
    let (mut source, binferry) = (Database::start(""), Binferry::new());
    source.run(
        "CREATE SEQUENCE s NOCACHE; CREATE TABLE t (id INT DEFAULT NEXTVAL(s)); INSERT t VALUES ();
        CREATE TABLE v (id INT PRIMARY KEY, n INT, since TIMESTAMP(6) AS ROW START, until TIMESTAMP(6) AS ROW END, PERIOD FOR SYSTEM_TIME (since, until)) WITH SYSTEM VERSIONING;
        INSERT v (id, n) VALUES (1, 1), (2, 2), (3, 3)",
    );
    dump(&source, &binferry, "d");
    source.run(
        "INSERT t VALUES (), (); UPDATE v SET n = 5 WHERE id = 1; DELETE FROM v WHERE id = 2; INSERT v (id) VALUES (4)",
    );
    let mut target = spare_server("");
    restore(&binferry, &source, &target, "--dump dump.sql")
        .ok()
        .says(&["none of their history"])
        .never_says(&["not restored"]);
    assert_eq!(difference(&mut source, &mut target, "v"), None);
    target.run("INSERT d.t VALUES ()");
    assert_eq!(target.rows("SELECT id FROM d.t").concat(), ["1", "2", "3", "4"]);
}

#[test]
fn a_skipped_mistake_leaves_no_trace_in_later_changes() {
    let (mut source, binferry) = shop(WITH_GTIDS);
    let last_gtid = |source: &mut Database| source.gtids().replace(":1-", ":");
    source.run("UPDATE orders SET sum = 0");
    let update = last_gtid(&mut source);
    source.run("UPDATE orders SET who = 1 WHERE id = 3; DELETE FROM people WHERE id = 2");
    let delete = last_gtid(&mut source);
    source.run("INSERT people VALUES (2, 'New'); INSERT orders VALUES (4, 2, 4); DROP TABLE orders");
    let arguments = format!("--dump dump.sql --skip {update} --skip {delete} --skip {}", last_gtid(&mut source));
    for mut target in [Target::sqlite(), spare_server("")] {
        restore(&binferry, &source, &target, &format!("{arguments} --skip 0-7-7")).fails(2, &["--skip 0-7-7"]);
        restore(&binferry, &source, &target, &arguments).ok().says(&["d.people: later changes"]);
        assert_eq!(
            target.rows("SELECT who, sum FROM d.orders ORDER BY id").concat(),
            ["1", "1.50", "2", "2.50", "1", "3.50", "2", "4.00"]
        );
    }
}

#[test]
fn a_dump_and_logs_that_do_not_fit_are_refused_before_anything_is_written() {
    let (mut source, binferry) = shop("");
    let target = Target::sqlite();
    let fails = |source: &Database, arguments: &str, code, phrase: &str| {
        restore(&binferry, source, &target, &format!("--dump dump.sql {arguments}")).fails(code, &[phrase]);
    };
    let start = source.position();
    source.run("FLUSH LOGS; DELETE FROM orders WHERE id = 1; FLUSH LOGS; DELETE FROM orders WHERE id = 2; FLUSH LOGS");
    fails(&source, "--to mariadb-bin.000001:500", 2, "lies before the dump");
    fails(&source, "--to 2020-01-01", 2, "lies before the dump");
    fails(&source, "--to mariadb-bin.000009:4", 2, "the logs end at");
    fails(&source, "--table d.ordres", 2, "check its name");
    let mut other = Database::start("");
    other.run(&format!("CREATE TABLE more (n INT); {SHOP}"));
    fails(&other, "", 2, "the dump was taken at");
    std::fs::remove_file(source.log(4)).unwrap();
    std::fs::remove_file(source.logs().join("mariadb-bin.index")).unwrap();
    fails(&source, "--to 2999-01-01", 2, "the logs end at");
    std::fs::remove_file(source.log(2)).unwrap();
    fails(&source, "", 1, "passes over nothing");
    restore(&binferry, &source, &Target::sqlite(), &format!("--dump dump.sql --to {start}")).ok();
    std::fs::remove_file(source.log(1)).unwrap();
    fails(&source, "", 2, "do not have that file");
    assert!(
        !std::path::Path::new(url(&target).trim_start_matches("sqlite:")).metadata().is_ok_and(|file| file.len() > 0)
    );
}

#[test]
fn a_change_that_was_never_logged_stops_it_and_leaves_nothing() {
    let (mut source, binferry) = shop("");
    source.run("SET sql_log_bin = 0; INSERT people VALUES (4, 'Di'); SET sql_log_bin = 1; UPDATE people SET name = 'D' WHERE id = 4");
    for mut target in [Target::sqlite(), spare_server("")] {
        restore(&binferry, &source, &target, "--dump dump.sql")
            .fails(1, &["d.people cannot be restored", "binlog off"]);
        let left = if let Target::Sqlite(_) = target {
            "SELECT name FROM d.sqlite_schema"
        } else {
            "SHOW DATABASES WHERE `Database` RLIKE '^(d|binferry.*)$'"
        };
        assert!(target.rows(left).is_empty());
    }
}

#[test]
fn the_source_itself_takes_tables_only_under_other_names() {
    let (mut source, binferry) = shop("");
    source.run("CREATE USER restorer IDENTIFIED BY 'secret'; GRANT ALL ON *.* TO restorer");
    let place = source.position();
    source.run("DELETE FROM orders; CREATE TRIGGER later AFTER INSERT ON orders FOR EACH ROW SET @a = 1");
    let into = format!("mariadb://restorer:secret@127.0.0.1:{}", source.port);
    let logs = source.logs();
    let run = |more: &[&str]| {
        binferry.run(
            [
                &[
                    "restore",
                    logs.to_str().unwrap(),
                    "--dump",
                    "dump.sql",
                    "--to",
                    &place,
                    "--table",
                    "d.orders",
                    "--into",
                    &into,
                ],
                more,
            ]
            .concat(),
        )
    };
    run(&[]).fails(2, &["the server that wrote these logs", "--rename d=d_restored"]);
    run(&["--rename", "d.orders=found"]).ok();
    let said = run(&["--rename", "d=old"]).ok().stderr;
    let key = said.split_once("then run: ").unwrap().1.lines().next().unwrap().to_owned();
    source.run("DELETE FROM people");
    assert_eq!(
        source.rows("SELECT (SELECT COUNT(*) FROM orders), (SELECT COUNT(*) FROM found), COUNT(*) FROM old.orders"),
        [["0", "3", "3"]]
    );
    source.run("DROP TABLE orders; RENAME TABLE old.orders TO orders; DELETE FROM orders");
    source.run(&format!("{key}; INSERT people VALUES (7, ''); INSERT orders (who) VALUES (7)"));
    assert!(source.try_run("INSERT orders (who) VALUES (8)").is_err());
}

#[test]
fn a_killed_restore_shows_nothing_and_the_next_starts_clean() {
    let (mut source, binferry) = shop("");
    source.run("CREATE TABLE many (id INT PRIMARY KEY)");
    (0..150).for_each(|round| {
        source.run(&format!(
            "INSERT many SELECT seq + {round}00 FROM seq_0_to_99; CREATE TABLE t{round} (n INT); DROP TABLE t{round}"
        ))
    });
    source.run("INSERT many SELECT seq FROM seq_20000_to_150000");
    for mut target in [Target::postgres(), spare_server("")] {
        let tables = "SELECT table_name FROM information_schema.tables WHERE";
        let mut command = binferry.command(&[]);
        command
            .arg("restore")
            .arg(source.logs())
            .args(["--dump", "dump.sql", "--into", &url(&target)])
            .stdout(Stdio::null());
        let mut process = Process::start(&mut command);
        let hidden = format!("{tables} CONCAT(table_schema, table_name) LIKE '%binferry_restore%'");
        wait_until("the first table", || !target.rows(&hidden).is_empty());
        process.signal(Signal::STOP);
        assert!(target.rows(&format!("{tables} table_schema = 'd' AND table_name NOT LIKE 'binferry%'")).is_empty());
        process.end(Signal::KILL);
        assert!(restore(&binferry, &source, &target, "--dump dump.sql").ok().stdout.contains("d.many: 145001 rows"));
        assert!(target.rows(&hidden).is_empty());
    }
}

#[test]
fn masks_hold_in_a_restore() {
    let (mut source, binferry) = shop("");
    source.run("ALTER TABLE people RENAME COLUMN name TO called; INSERT people VALUES (4, 'Di')");
    for mut target in [Target::sqlite(), spare_server("")] {
        restore(&binferry.with("MASK_COLUMNS", "d.people.name"), &source, &target, "--dump dump.sql").ok();
        let names = target.rows("SELECT DISTINCT called FROM d.people");
        assert!(names.len() == 1 && !["Zoë", "Bob", "Cy", "Di"].contains(&&*names[0][0]), "{names:?}");
    }
}

#[test]
fn the_readmes_dropped_table_comes_back() {
    let (binferry, mut target) = (Binferry::new(), Target::sqlite());
    let logs = fixture("dropped-table");
    let paths = [logs.clone(), logs.with_file_name("nightly.sql")].map(|path| path.display().to_string());
    let run = binferry.run([
        "restore",
        &paths[0],
        "--dump",
        &paths[1],
        "--to",
        "0-1-4",
        "--table",
        "shop.orders",
        "--into",
        &url(&target)[7..],
    ]);
    assert!(run.ok().stdout.starts_with("shop.orders: 3 rows\nrestored up to the transaction 0-1-4, "));
    assert_eq!(target.value("SELECT id, total, state FROM d.orders"), "1 19.90 paid 3 7.25 new 4 120.00 new");
}

#[test]
fn statements_see_their_own_database_and_values_that_no_log_has_are_refused_on_mariadb() {
    let (mut source, binferry) = (Database::start("--binlog-format=MIXED"), Binferry::new());
    source.run(
        "CREATE TABLE t (id INT, v TEXT, w TEXT); CREATE TRIGGER named BEFORE INSERT ON t FOR EACH ROW SET NEW.w = schema( );
        CREATE TABLE parted (id INT) PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (9)); INSERT parted VALUES (1);
        CREATE SEQUENCE s; CREATE TABLE numbered (id INT DEFAULT NEXTVAL(s)); CREATE TABLE f (f FLOAT, n INT); INSERT f VALUES (1.2345678, 1)",
    );
    dump(&source, &binferry, "--databases d");
    source.run(
        "INSERT t (id, v) SELECT seq, DATABASE() FROM seq_1_to_2; CREATE TABLE made SELECT d.t.id+1 FROM d.t; CREATE TABLE x (id INT);
        ALTER TABLE parted EXCHANGE PARTITION p WITH TABLE x; UPDATE f SET n = LENGTH(UUID())",
    );
    let mut target = spare_server("");
    restore(&binferry, &source, &target, "--dump dump.sql").ok();
    for table in ["t", "made", "x", "f"] {
        assert_eq!(difference(&mut source, &mut target, table), None);
    }
    assert_eq!(
        target.value("SELECT action_statement FROM information_schema.triggers WHERE trigger_schema = 'd'"),
        "SET NEW.w = schema( )"
    );
    empty(&mut target);
    restore(&binferry, &source, &target, "--dump dump.sql --table d.numbered").ok();
    target.run("INSERT d.numbered VALUES ()");

    source.run("ALTER TABLE x ADD token CHAR(36) DEFAULT UUID()");
    restore(&binferry, &source, &target, "--dump dump.sql --table d.x")
        .fails(1, &["d.x gets a column", "UNFIT_VALUES"]);
    source.run("SET timestamp = 2100000000; DELETE FROM t WHERE id = 1; SET timestamp = DEFAULT; DELETE FROM t");
    restore(&binferry, &source, &target, "--dump dump.sql --table d.t --to 2035-01-01").fails(2, &["is dated 2036"]);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "it needs the feature s3")]
fn encrypted_logs_in_a_bucket_are_restored_on_mariadb() {
    let (seaweed, binferry) = (Seaweed::start(), Binferry::new());
    let keys = binferry.write("keys", format!("1;{}", "ab".repeat(32)));
    let mut source = Database::start(&format!(
        "--plugin-load-add=file_key_management --file-key-management-filename={} --encrypt-binlog",
        keys.display()
    ));
    source.run(SHOP);
    dump(&source, &binferry, "d");
    source.run("FLUSH LOGS; DELETE FROM people WHERE id = 1");
    (1..=2).for_each(|number| seaweed.put(&format!("db/mariadb-bin.00000{number}"), &source.log(number)));
    let binferry = Seaweed::reach(&binferry, seaweed.port).with("BINLOG_KEY_FILE", keys);
    let mut target = Target::sqlite();
    binferry.run(["restore", "s3://logs/db", "--dump", "dump.sql", "--into", &url(&target)]).ok();
    assert_eq!(difference(&mut source, &mut target, "orders"), None);
}

#[test]
fn names_in_another_case_need_the_servers_setting() {
    let sensitive = spare_server("");
    for change in [
        "TRUNCATE ORD",
        "ALTER TABLE Ord ADD n INT",
        "CREATE TABLE Made (id INT); INSERT made VALUES (1)",
        "DROP TABLE IF EXISTS D.gone; CREATE TABLE D.other (id INT)",
        "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES ORD (id))",
    ] {
        let (mut source, binferry) = (Database::start("--lower-case-table-names=1"), Binferry::new());
        source.run("CREATE TABLE ord (id INT PRIMARY KEY); INSERT ord VALUES (1)");
        dump(&source, &binferry, "d");
        source.run(&format!("{change}; INSERT ORD (id) VALUES (2)"));
        let mut target = Target::sqlite();
        restore(&binferry, &source, &target, "--dump dump.sql").fails(2, &["LOWER_CASE_TABLE_NAMES"]);
        let folding = binferry.with("LOWER_CASE_TABLE_NAMES", "1");
        restore(&folding, &source, &sensitive, "--dump dump.sql").fails(2, &["lower_case_table_names=1"]);
        restore(&folding, &source, &target, "--dump dump.sql").ok();
        assert_eq!(difference(&mut source, &mut target, "ord"), None);
    }
}

#[test]
fn a_place_of_another_server_is_refused_on_mariadb() {
    let (mut source, binferry) = shop("");
    source.run("DELETE FROM orders WHERE id = 1");
    let last = source.rows("SELECT @@gtid_binlog_pos").concat().concat();
    let arguments = format!("--dump dump.sql --to 0-77-{}", last.rsplit('-').next().unwrap());
    restore(&binferry, &source, &Target::sqlite(), &arguments).fails(2, &["without that transaction"]);
}

#[test]
#[ignore = "needs MySQL; scripts/test-servers runs it"]
fn json_keeps_its_types_and_a_query_is_no_table_on_mysql() {
    let (mut source, binferry) = (Database::start(""), Binferry::new());
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, j JSON, n INT); CREATE TABLE keyless (j JSON);
        INSERT t SELECT seq, JSON_OBJECT('a', 98765432109876543.210, 'é''s', JSON_ARRAY(-0.10, 1e0 / 3, 7), 'b', REPEAT('x', 99)), 0 FROM seq_3_to_4;
        INSERT keyless VALUES (JSON_ARRAY(2.50))",
    );
    dump(&source, &binferry, "d");
    source.run(
        "SET @j = 'é\\\\'; INSERT t VALUES (1, JSON_OBJECT('a', 12345678901234567.89, @j, DATE '2020-01-02'), 0), (2, '[]', 0);
        UPDATE t SET j = JSON_ARRAY(1.50, 1e-1) WHERE id = 2; INSERT keyless SELECT j FROM t; DELETE FROM keyless LIMIT 2;
        SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET j = JSON_SET(j, '$.b', 'y') WHERE id = 4;
        SET binlog_format = STATEMENT; WITH c AS (SELECT 2 i) UPDATE t, c SET n = 7 WHERE id = c.i; SET binlog_format = ROW",
    );
    let mut target = spare_server("");
    restore(&binferry, &source, &target, "--dump dump.sql").ok();
    for sql in ["SELECT j, n, JSON_TYPE(j->'$.a'), JSON_TYPE(j->'$[0]') FROM d.t", "SELECT j FROM d.keyless"] {
        assert_eq!(target.rows(sql), source.rows(sql));
    }
    empty(&mut target);
    source.run("UPDATE t SET j = JSON_ARRAY(CAST(b'101' AS JSON), ST_AsBinary(POINT(1, 2)))");
    restore(&binferry, &source, &target, "--dump dump.sql").fails(1, &["UNFIT_VALUES"]);
}

#[test]
fn the_order_of_rows_with_no_key_and_odd_dates_and_defaults_come_back_on_mariadb() {
    let (mut source, binferry, mut target) = (Database::start(""), Binferry::new(), spare_server(""));
    source.run(
        "CREATE TABLE t (v INT, f FLOAT); INSERT t VALUES (10, 1.2345678), (20, 0), (30, 0); CREATE SEQUENCE s;
        CREATE TABLE numbered (a INT DEFAULT NEXTVAL(s), b INT DEFAULT NEXTVAL(s));
        SET sql_mode = 'ALLOW_INVALID_DATES'; CREATE TABLE dates (d DATE); INSERT dates VALUES ('2020-02-31')",
    );
    dump(&source, &binferry, "d");
    source.run("UPDATE t SET v = 11 WHERE v = 10; INSERT t VALUES (5, 0), (6, 0), (5, 0); ALTER TABLE t ADD id INT AUTO_INCREMENT PRIMARY KEY");
    restore(&binferry, &source, &target, "--dump dump.sql").fails(1, &["the order of its rows"]);
    restore(&binferry.with("UNFIT_VALUES", "substitute"), &source, &target, "--dump dump.sql")
        .ok()
        .never_says(&["not restored"]);
    for sql in ["SELECT id, v FROM d.t ORDER BY id", "SELECT * FROM d.dates"] {
        assert_eq!(target.rows(sql), source.rows(sql));
    }
    target.rows("INSERT d.numbered VALUES ()");
}

#[test]
fn values_that_the_target_would_work_out_otherwise_are_a_stop_on_mariadb() {
    let (mut source, binferry, target) = (Database::start(""), Binferry::new(), spare_server(""));
    source.run(
        "CREATE TABLE zoned (id INT PRIMARY KEY, at TIMESTAMP, day DATE AS (DATE(at)) STORED); CREATE TABLE utc LIKE zoned;
        CREATE SEQUENCE s; CREATE TABLE drawn (id INT); INSERT drawn VALUES (1); CREATE TABLE copied (id INT);
        CREATE TABLE kept (id INT) WITH SYSTEM VERSIONING; INSERT kept VALUES (1); DELETE FROM kept",
    );
    dump(&source, &binferry, "d");
    source.run(
        "SET time_zone = '+00:00'; INSERT utc (id, at) VALUES (1, '2020-01-02 03:00');
        SET time_zone = '+09:00'; INSERT zoned (id, at) VALUES (1, '2020-01-02 03:00'); ALTER TABLE drawn ADD n INT DEFAULT NEXT VALUE FOR s;
        SET binlog_format = MIXED; INSERT copied SELECT * FROM kept FOR SYSTEM_TIME ALL",
    );
    let only = |table: &str| restore(&binferry, &source, &target, &format!("--dump dump.sql --table d.{table}"));
    only("utc").ok();
    for (table, cause) in [("zoned", "another time zone"), ("drawn", "another at each call"), ("copied", "history")] {
        only(table).fails(1, &[cause]);
    }
}
