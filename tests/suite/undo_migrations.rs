//! An undo across DDL restores exactly, or changes nothing.

use crate::support::database::{Database, WITH_GTIDS};
use crate::undo::{apply, try_apply};
use crate::undo_conflicts::{commit, dump, undo};

#[test]
fn a_column_that_holds_less_now_is_a_refusal() {
    let mut database = Database::start(WITH_GTIDS);
    for (old, value, new) in [
        ("DECIMAL(10,4)", "12.3456", "DECIMAL(10,1)"),
        ("BIT(8)", "200", "BIT(4)"),
        ("DECIMAL(5)", "-5", "DECIMAL(5) UNSIGNED"),
        ("INT", "NULL", "INT NOT NULL"),
        ("DATETIME(3)", "'2026-01-02 03:04:05.678'", "DATETIME"),
        ("VARCHAR(5) CHARSET utf8mb4", "'Ж'", "VARCHAR(5) CHARSET latin1"),
    ] {
        database.run(&format!(
            "DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, v {old}); INSERT t VALUES (1, {value})"
        ));
        let mistake = commit(&mut database, "DELETE FROM t");
        let early = undo(&database, &mistake, "", &[]).ok().stdout;
        database.run(&format!("ALTER TABLE t MODIFY v {new}"));
        let late = undo(&database, &mistake, "", &[]);
        for script in [early, late.stdout].iter().filter(|script| !script.is_empty()) {
            try_apply(&database, script, &["--force"]).says(&["Nothing was undone"]);
            assert_eq!(dump(&mut database, "SELECT * FROM t"), "", "{old} to {new}");
        }
    }
}

#[test]
fn values_go_to_the_columns_that_their_own_have_become() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT t VALUES (1, 10, 20), (2, 11, 21)");
    let mistake = commit(&mut database, "BEGIN; DELETE FROM t WHERE id = 1; UPDATE t SET a = 0; COMMIT");
    database.run("ALTER TABLE t RENAME COLUMN a TO a_old, ADD a INT, MODIFY b BIGINT FIRST");
    apply(&database, &undo(&database, &mistake, "", &[]).ok().stdout);
    assert_eq!(dump(&mut database, "SELECT id, a_old, a, b FROM t"), "1,10,NULL,20 2,11,NULL,21");
}

#[test]
fn ddl_that_removes_rows_is_a_refusal() {
    let mut database = Database::start(WITH_GTIDS);
    for mistake in ["DROP TABLE t", "ALTER TABLE t TRUNCATE PARTITION p0", "DROP DATABASE d"] {
        database.run(
            "DROP DATABASE d; CREATE DATABASE d; USE d; CREATE TABLE other (id INT PRIMARY KEY); INSERT other VALUES (1);
             CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY HASH (id) PARTITIONS 2; INSERT t VALUES (1), (2)",
        );
        let from = database.position();
        database.run(&format!("DELETE FROM other; {mistake}"));
        let run = crate::inspection::look(&database, &format!("sql --undo --from {from}"));
        assert_eq!(run.fails(1, &["logs no rows"]).stdout, "");
    }
}

#[test]
fn a_stored_column_comes_back_as_it_was_in_the_writers_time_zone() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(
        "SET time_zone = '+09:00'; CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, day DATE AS (DATE(at)) STORED);
         INSERT t (id, at) VALUES (1, '2026-03-02 01:00:00')",
    );
    let mistake = commit(&mut database, "DELETE FROM t");
    let unzoned = undo(&database, &mistake, "", &[]);
    if unzoned.code == Some(0) {
        try_apply(&database, &unzoned.stdout, &[]).says(&["Nothing was undone", "day", "--time-zone"]);
    } else {
        unzoned.fails(1, &["day", "--time-zone"]);
    }
    apply(&database, &undo(&database, &mistake, "", &["--time-zone=+09:00"]).ok().stdout);
    assert_eq!(dump(&mut database, "SELECT * FROM t"), "1,2026-03-02 01:00:00,2026-03-02");
}

#[test]
fn a_script_that_is_older_than_a_migration_changes_nothing() {
    let mut database = Database::start(WITH_GTIDS);
    for (migration, table) in [("ALTER TABLE t RENAME COLUMN a TO a_old, ADD a INT", "t"), ("RENAME TABLE t TO u", "u")]
    {
        database.run("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, a INT); INSERT t VALUES (1, 10)");
        let mistake = commit(&mut database, "DELETE FROM t");
        let script = undo(&database, &mistake, "", &[]).ok().stdout;
        database.run(migration);
        try_apply(&database, &script, &["--force"]).says(&["Nothing was undone"]);
        assert_eq!(dump(&mut database, &format!("SELECT * FROM {table}")), "");
    }
}

#[test]
fn no_value_is_made_up_for_a_column_that_was_added_and_filled_since() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1), (2)");
    let mistake = commit(&mut database, "DELETE FROM t WHERE id = 1");
    database.run("ALTER TABLE t ADD day DATE; UPDATE t SET day = '2020-01-01'; ALTER TABLE t MODIFY day DATE NOT NULL");
    undo(&database, &mistake, "", &[]).fails(1, &["day", "take NULL"]);
    database.run("ALTER TABLE t MODIFY day DATE");
    apply(&database, &undo(&database, &mistake, "", &[]).ok().stdout);
    assert_eq!(dump(&mut database, "SELECT * FROM t"), "1,NULL 2,2020-01-01");
}

#[test]
fn a_column_that_was_added_and_changed_again_is_a_refusal() {
    let mut database = Database::start(WITH_GTIDS);
    for (added, changed) in [
        ("ENUM('a', 'b') DEFAULT 'b'", "MODIFY c INT"),
        ("DECIMAL(5,2) DEFAULT 1.55", "MODIFY c DECIMAL(5,1)"),
        ("ENUM('new', 'paid') NOT NULL", "ALTER c SET DEFAULT 'paid'"),
    ] {
        database.run("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
        let mistake = commit(&mut database, "DELETE FROM t");
        database.run(&format!("ALTER TABLE t ADD c {added}; ALTER TABLE t {changed}"));
        undo(&database, &mistake, "", &[]).fails(1, &["the new column c", "--overwrite-conflicts"]);
        apply(&database, &undo(&database, &mistake, "", &["--overwrite-conflicts"]).ok().stdout);
    }
}
