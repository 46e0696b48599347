//! A copy follows DDL.

use std::process::Command;

use crate::ddl_generator::Generator;
use crate::support::copy::{Copy, start_source};
use crate::support::database::is_mysql;
use crate::support::{knob, output_of};

const TABLE: &str =
    "CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9), c ENUM('x','y'), gone INT, KEY (a, gone));
    INSERT t SELECT seq, seq * 100, CONCAT('b', seq), 'y', 0 FROM seq_1_to_20";

#[test]
fn common_migrations_are_made_in_place() {
    let mut source = start_source("");
    source.run(TABLE);
    let mut copies = Copy::in_both(&source);
    copies.iter().for_each(|copy| drop(copy.follow()));
    source.run(
        "ALTER TABLE t ADD n INT NOT NULL DEFAULT -7 FIRST, ADD s VARCHAR(9) DEFAULT 'it''s' AFTER a, ADD z TEXT NOT NULL, ADD nothing DATE,
           ADD m DECIMAL(5,2) NOT NULL DEFAULT 1.5, ADD made DATETIME(6) NOT NULL DEFAULT '2024-01-02 03:04:05.678901', DROP gone,
           ADD yes BOOL NOT NULL DEFAULT b'1', ADD kind ENUM('p','q') NOT NULL, ADD f FLOAT DEFAULT 1.1;
         UPDATE t SET n = 1 WHERE id = 1;
         ALTER TABLE t MODIFY id BIGINT NOT NULL, MODIFY b TEXT, MODIFY c ENUM('w','x','y') NOT NULL, MODIFY m DECIMAL(9,3) AFTER id;
         ALTER TABLE t CHANGE a n INT, CHANGE n a INT NOT NULL, ADD UNIQUE one (n); CREATE INDEX words ON t (b(4), s);
         ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (n); UPDATE t SET id = 5; ALTER TABLE t DROP INDEX one, RENAME COLUMN s TO r;
         CREATE DATABASE e; CREATE TABLE e.x LIKE t; INSERT e.x SELECT * FROM t LIMIT 3; CREATE TABLE y (id INT); INSERT y VALUES (1);
         RENAME TABLE y TO spare, e.x TO y, spare TO e.x; ALTER TABLE e.x RENAME TO e.w, ADD k INT DEFAULT 2;
         CREATE TABLE doomed (id INT); DROP TABLE doomed; CREATE DATABASE f; CREATE TABLE f.doomed (id INT); DROP DATABASE f;
         CREATE VIEW v AS SELECT 1 AS one; RENAME TABLE v TO w",
    );
    for copy in &mut copies {
        copy.follow().never_says(&["loading"]);
        copy.assert_equal(&mut source, "SELECT id, a, n, b, c, r, z, \"nothing\", m, made, yes, kind, f FROM d.t; SELECT id, n FROM d.y; SELECT * FROM e.w");
        if !copy.is_in_postgres() {
            copy.assert_equal(&mut source, "SELECT * FROM d.t");
        }
        let tables =
            "SELECT table_name FROM information_schema.tables WHERE table_schema IN ('d', 'e', 'f') ORDER BY 1";
        assert_eq!(copy.target.value(tables), "t w y");
        copy.verify();
    }
}

#[test]
fn a_migration_whose_values_only_the_source_knows_loads_the_table_again() {
    let mut source = start_source("--sql-mode=");
    source.run(&format!("{TABLE}; CREATE TABLE parts (id INT PRIMARY KEY) PARTITION BY RANGE (id) (PARTITION low VALUES LESS THAN (5), PARTITION high VALUES LESS THAN MAXVALUE);
        INSERT parts VALUES (1), (9); CREATE TABLE outside (id INT PRIMARY KEY); INSERT outside VALUES (2)"));
    let mut copies = Copy::in_both(&source);
    copies.iter().for_each(|copy| drop(copy.follow()));
    for migration in [
        "ALTER TABLE t ADD made DATETIME(6) NOT NULL DEFAULT CURRENT_TIMESTAMP(6)",
        "ALTER TABLE t MODIFY a TINYINT",
        "UPDATE t SET b = NULL WHERE id = 1; ALTER TABLE t MODIFY b VARCHAR(9) NOT NULL",
        "ALTER TABLE t ADD half INT AS (id DIV 2), ADD serial_number INT AUTO_INCREMENT UNIQUE",
        "ALTER TABLE parts EXCHANGE PARTITION low WITH TABLE outside",
        "ALTER TABLE parts DROP PARTITION low",
        "SET binlog_row_image = MINIMAL; UPDATE t SET a = 1; SET binlog_row_image = FULL",
    ] {
        source.run(&format!("{migration}; UPDATE t SET gone = gone + 1"));
        for copy in &mut copies {
            copy.binferry.once().ok().says(&["loaded again"]);
            copy.assert_equal(
                &mut source,
                "SELECT id, a, b, gone FROM d.t; SELECT * FROM d.parts; SELECT * FROM d.outside",
            );
            copy.verify();
        }
    }
}

/// The steps are those of pt-online-schema-change and gh-ost. One copy has the tool's own tables, and one has not.
#[test]
fn an_online_schema_change_ends_in_the_right_table() {
    let mut source = start_source("--log-bin-trust-function-creators");
    source.run(&format!("{TABLE}; ALTER TABLE t MODIFY b VARCHAR(9) COLLATE utf8mb4_unicode_ci"));
    let mut copies = Copy::in_both(&source);
    copies[1].set("INCLUDE_TABLES=t");
    copies.iter().for_each(|copy| drop(copy.follow()));
    source.run(
        "CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new ADD added INT DEFAULT 3, DROP gone;
         CREATE TRIGGER mirrored AFTER UPDATE ON t FOR EACH ROW REPLACE _t_new (id, a, b, c) VALUES (NEW.id, NEW.a, NEW.b, NEW.c);
         UPDATE t SET a = 0 WHERE id > 15; INSERT IGNORE _t_new (id, a, b, c) SELECT id, a, b, c FROM t;
         RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE _t_old; UPDATE t SET added = 4 WHERE id = 1",
    );
    copies[0].follow().never_says(&["loading"]);
    assert_eq!(copies[0].target.value("SELECT id FROM d.t WHERE b = 'B2'"), "2");
    copies[1].binferry.once().ok().says(&["loading d.t"]);
    for copy in &mut copies {
        copy.assert_equal(&mut source, "SELECT * FROM d.t");
        assert_eq!(copy.target.value("SELECT table_name FROM information_schema.tables WHERE table_schema = 'd'"), "t");
    }
}

#[test]
fn random_ddl_on_tables_with_rows_leaves_the_copy_equal() {
    let mut source = start_source("--sql-mode=");
    let mut generator = Generator { random: fastrand::Rng::with_seed(knob("SEED", 5)), columns: Vec::new() };
    if !is_mysql() {
        source.run("SET system_versioning_alter_history = KEEP");
    }
    source.run(TABLE);
    let copies = Copy::in_all(&source);
    let mut recent = Vec::new();
    for _ in 0..knob("MIGRATIONS", 12) {
        let sql = std::iter::repeat_with(|| crate::generated::run_ddl(&mut source, &mut generator)).flatten().next();
        let columns = crate::generated::columns_of_t(&mut source);
        generator.columns = columns.iter().map(|column| column.name.clone()).collect();
        crate::generated::change_rows(&mut source, &mut generator, &columns);
        recent.extend(sql);
        if generator.random.bool() {
            continue;
        }
        for copy in &copies {
            let followed = copy.binferry.with("UNFIT_VALUES", "substitute").once();
            let verified = copy.binferry.run(["verify"]);
            let is_right = followed.code == Some(0) && verified.code == Some(0) && !followed.stderr.contains("drifted");
            assert!(
                is_right || verified.stderr.contains("no table is copied"),
                "{recent:#?}\n{:?}\n{}{}{}",
                source.rows("SHOW CREATE TABLE t"),
                followed.stderr,
                verified.stdout,
                verified.stderr
            );
        }
        recent.clear();
    }
}

#[test]
#[ignore = "it needs Wagtail, which scripts/test-servers installs"]
fn wagtail_is_followed_from_its_first_migration() {
    let mut source = start_source("");
    source.run("CREATE USER site IDENTIFIED BY 'site'; GRANT ALL ON d.* TO site");
    let mut copies = Copy::in_both(&source);
    let pollers = copies.each_ref().map(|copy| copy.binferry.start());
    copies.iter().for_each(|copy| copy.binferry.await_log("no table is copied"));
    let python = format!("{}/bin/python", std::env::var("TEST_WAGTAIL").unwrap());
    println!(
        "{}",
        output_of(Command::new(python).args(["tests/wagtail_site.py", "mysql", &source.port.to_string(), "install"]))
    );
    for copy in &mut copies {
        copy.verify();
        copy.assert_equal(
            &mut source,
            "SELECT id, title, url_path FROM d.wagtailcore_page; SELECT app, name FROM d.django_migrations",
        );
        let log = copy.binferry.text("log");
        assert!(!log.contains("drifted") && !log.contains("refused"), "{log}");
        println!(
            "{} loads: {:#?}",
            log.matches("loading ").count(),
            log.lines().filter(|line| line.contains("again")).collect::<Vec<_>>()
        );
    }
    drop(pollers);
}
