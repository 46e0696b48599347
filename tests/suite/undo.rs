//! `sql` and `sql --undo`, applied to the server that wrote the log.

use crate::inspection::look;
use crate::support::binferry::{Binferry, Run, fixture};
use crate::support::database::{Database, is_mysql};

/// Runs a script in the server's own client, with these options.
pub fn try_apply(database: &Database, sql: &str, options: &[&str]) -> Run {
    let home = Binferry::new();
    let script = std::fs::File::open(home.write("script.sql", sql)).unwrap();
    Run::of(database.client("mariadb").args(options).stdin(script))
}

#[track_caller]
pub fn apply(database: &Database, sql: &str) -> Run {
    let run = try_apply(database, sql, &[]);
    assert!(run.code == Some(0), "{}{}", run.stderr, sql.chars().take(9000).collect::<String>());
    run
}

/// Makes the changes, takes them back and makes them again, and holds the tables' checksums against each state.
#[track_caller]
fn assert_undone_and_redone(database: &mut Database, tables: &str, changes: &str) {
    let checksums = |database: &mut Database| database.rows(&format!("CHECKSUM TABLE {tables}"));
    let before = checksums(database);
    let from = database.position();
    database.run(changes);
    let after = checksums(database);
    let to = database.position();
    assert_ne!(before, after);
    apply(database, &look(database, &format!("sql --undo --from {from}")).ok().stdout);
    assert_eq!(checksums(database), before);
    apply(database, &look(database, &format!("sql --from {from} --to {to}")).ok().stdout);
    assert_eq!(checksums(database), after);
}

#[test]
fn undo_restores_the_checksums_and_the_forward_sql_redoes_the_changes_on_mariadb() {
    let mut database = Database::start("--sql-mode=");
    database.run(
        r"CREATE TABLE keyless (s VARCHAR(9) CHARSET latin1, f FLOAT, d DOUBLE, b BIT(9), e ENUM('', 'a'), j JSON, u UUID, t TIME(2), n INT, twice INT AS (n * 2) PERSISTENT);
          CREATE TABLE `odd ``name``; --` (`a b` INT PRIMARY KEY AUTO_INCREMENT, `'` MEDIUMBLOB, at TIMESTAMP(3) DEFAULT NOW(3) ON UPDATE NOW(3), z DATE, p POINT, h INT INVISIBLE, m DECIMAL(30,10), y YEAR);
          INSERT keyless (s, f, d, b, e, j, u, t, n) SELECT ELT(seq % 4 + 1, 'é', 'É', 'é ', 'q''\\\n'), 0.1, 1e-300, 257, seq % 3, '[1, 2]', '11223344-5566-4788-9900-aabbccddeeff', '-1:2:3.5', NULLIF(seq % 2, 0) FROM seq_1_to_24;
          INSERT `odd ``name``; --` (`'`, z, p, h, m, y) SELECT REPEAT(X'00FF27', 99999), 0, POINT(1, 2), seq, -1 / 3, 0 FROM seq_1_to_3; SET time_zone = '+03:00'",
    );
    assert_undone_and_redone(
        &mut database,
        "keyless, `odd ``name``; --`",
        "UPDATE keyless SET n = 5 WHERE s = BINARY X'C9' LIMIT 2; DELETE FROM keyless LIMIT 7; INSERT keyless (s, f) VALUES ('x', 3.3e38), ('X', 3.3e38); UPDATE keyless SET f = f / 3;
         UPDATE `odd ``name``; --` SET `a b` = `a b` - 1, h = NULL; DELETE FROM `odd ``name``; --` WHERE `a b` < 2",
    );
}

#[test]
fn changes_made_with_checks_off_neither_fail_nor_cascade_on_mariadb() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE parent (id INT PRIMARY KEY, n INT CHECK (n > 0));
         CREATE TABLE child (id INT PRIMARY KEY, parent INT REFERENCES parent (id) ON DELETE CASCADE ON UPDATE CASCADE);
         SET check_constraint_checks = 0; INSERT parent VALUES (1, 1), (2, 2), (3, -3); SET check_constraint_checks = 1;
         INSERT child VALUES (1, 1), (2, 2)",
    );
    assert_undone_and_redone(
        &mut database,
        "parent, child",
        "SET foreign_key_checks = 0; DELETE FROM parent WHERE id = 1; INSERT parent VALUES (1, 10);
         SET foreign_key_checks = 1; UPDATE parent SET id = 20 WHERE id = 2; DELETE FROM parent WHERE id = 3;
         SET foreign_key_checks = 0; INSERT child VALUES (3, 99); DELETE FROM child WHERE id = 3",
    );
}

#[test]
fn text_comes_back_byte_for_byte_in_every_charset_on_mariadb() {
    let mut database = Database::start("--sql-mode=");
    database.run(
        "SET sql_log_bin = 0, group_concat_max_len = 1000000; CREATE TABLE codes (code VARBINARY(3));
         INSERT codes SELECT CHAR(seq) FROM seq_0_to_255; INSERT codes SELECT CHAR(seq) FROM seq_32768_to_65535;
         INSERT codes SELECT CHAR(0x8F0000 + seq) FROM seq_41377_to_65278; SET sql_log_bin = 1",
    );
    let charsets = database.rows(
        "SELECT character_set_name, maxlen FROM information_schema.character_sets
         WHERE character_set_name NOT RLIKE '^(binary|utf|ucs)'",
    );
    let mut tables = Vec::new();
    let mut changes = String::new();
    for row in &charsets {
        let charset = &row[0];
        let cast = format!("CAST(code AS CHAR CHARACTER SET {})", row[0]);
        // In short runs, so that a character that needs its bytes spelled out hides few others.
        database.run(&format!(
            "CREATE TABLE {charset} (s TEXT CHARSET {charset}, n INT DEFAULT 0) ENGINE=MyISAM;
             INSERT {charset} (s) SELECT GROUP_CONCAT({cast} SEPARATOR '') FROM codes
             WHERE LENGTH(code) <= {} AND CHAR_LENGTH({cast}) = 1 AND HEX({cast}) = HEX(code)
             GROUP BY IF(LENGTH(code) = 1, code, LEFT(HEX(code), 2 * LENGTH(code) - 2)), LENGTH(code)",
            row[1]
        ));
        tables.push(charset.as_str());
        changes += &format!("UPDATE {charset} SET n = 1;");
    }
    database.run(
        "CREATE TABLE odd (k CHAR(1) CHARSET cp932 PRIMARY KEY, z TEXT COMPRESSED CHARSET cp932);
         INSERT odd VALUES (X'8790', REPEAT(X'8790', 200));
         CREATE TABLE surrogate (s CHAR(1) CHARSET ucs2); INSERT surrogate VALUES (X'D800')",
    );
    changes += "DELETE FROM odd; DELETE FROM surrogate";
    assert_undone_and_redone(&mut database, &format!("{}, odd, surrogate", tables.join(", ")), &changes);
}

#[test]
fn everyday_changes_are_undone_and_redone() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, s VARCHAR(9) CHARSET latin1, f FLOAT, at TIMESTAMP(3) NULL, twice INT AS (id * 2) STORED);
         INSERT t (id, s, f, at) SELECT seq, 'é''', 0.1, '2030-01-02 03:04:05.6' FROM seq_1_to_9",
    );
    assert_undone_and_redone(
        &mut database,
        "t",
        "UPDATE t SET id = -id, s = NULL WHERE id < 4; DELETE FROM t WHERE id > 7; INSERT t (id) VALUES (0)",
    );
}

#[test]
fn a_range_that_cannot_be_undone_prints_nothing() {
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

#[test]
#[ignore = "needs MySQL; scripts/test-servers runs it"]
fn json_keeps_its_types_or_is_refused_on_mysql() {
    let mut database = Database::start("");
    database.run(
        r#"CREATE TABLE t (id INT PRIMARY KEY, j JSON, p POINT, b BIT(3)); CREATE TABLE sources (at TIMESTAMP(2), b BLOB);
           INSERT sources VALUES ('2020-01-02 03:04:05.6', 'x'); CREATE TABLE numbers (seq INT); INSERT numbers SELECT seq FROM seq_0_to_13;
           INSERT t (id, j) VALUES (1, JSON_OBJECT('price', 105.10, 'at', TIMESTAMP'2020-01-02 03:04:05', 'é\'', JSON_ARRAY())),
               (2, JSON_ARRAY(DATE'2020-01-02', TIME'-31:00:00.5', X'00FF', CAST(5 AS UNSIGNED), 5, 4294967295, 18446744073709551615,
                   -9223372036854775808, 1e0 / 3, 1.7976931348623157e308, 2e0, NULL, TRUE, 'a"\\')),
               (3, CAST(1.50 AS JSON)), (4, 'null'), (5, '{"plain": ["text", 1, false]}'), (6, (SELECT JSON_ARRAY(at) FROM sources));
           UPDATE t SET p = ST_SRID(POINT(1, 2), 4326), b = 5"#,
    );
    let types = "SELECT id, j, JSON_TYPE(j), (SELECT GROUP_CONCAT(JSON_TYPE(JSON_EXTRACT(j, CONCAT('$[', seq, ']')))) FROM numbers),
                 JSON_TYPE(j->'$.price'), JSON_TYPE(j->'$.at') FROM t";
    let before = database.rows(types);
    for mistake in [
        "DELETE FROM t",
        "UPDATE t SET j = JSON_ARRAY(j, 0.10), p = POINT(0, 0), b = 1",
        "SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET j = JSON_REPLACE(j, '$.price', 1), b = 2",
        "INSERT t SELECT -id, j, p, b FROM t",
    ] {
        let from = database.position();
        database.run(mistake);
        apply(&database, &look(&database, &format!("sql --undo --from {from}")).ok().stdout);
        assert_eq!(database.rows(types), before, "{mistake}");
    }

    for value in ["(SELECT JSON_ARRAY(b) FROM sources)", "JSON_ARRAY(TIME'100:00:00')"] {
        database.run(&format!("INSERT t (id, j) VALUES (9, {value})"));
        let from = database.position();
        database.run("DELETE FROM t WHERE id = 9");
        assert_eq!(look(&database, &format!("sql --undo --from {from}")).fails(1, &["JSON value in j"]).stdout, "");
    }
}

#[test]
fn generated_columns_that_only_the_metadata_names_are_left_to_the_server() {
    let mut database = Database::start("--binlog-row-metadata=FULL");
    database.run(
        r"CREATE TABLE t (twice INT AS (n * 2) STORED, id INT PRIMARY KEY, n INT, s VARCHAR(9), `half'` INT AS (n DIV 2) VIRTUAL);
          INSERT t (id, n, s) SELECT seq, seq, 'it''s \\ é' FROM seq_1_to_3",
    );
    database.purge();
    let before = database.rows("SELECT * FROM t");
    let from = database.position();
    database
        .run("UPDATE t SET n = 50, s = NULL WHERE id = 1; DELETE FROM t WHERE id = 2; INSERT t (id, n) VALUES (9, 9)");
    let undo = look(&database, &format!("sql --undo --from {from}"));
    // MariaDB 11 leaves generated columns out of its images, and nothing then shows that they are no others.
    if !is_mysql() && database.version() >= (11, 0) {
        undo.fails(1, &["partial row images"]);
        return;
    }
    apply(&database, &undo.ok().stdout);
    assert_eq!(database.rows("SELECT * FROM t"), before);
}

#[test]
fn a_key_with_a_period_finds_its_own_row_on_mariadb() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE p (id INT, s DATE, e DATE, PERIOD FOR v(s, e), PRIMARY KEY (id, v WITHOUT OVERLAPS));
         INSERT p VALUES (1, '2020-01-01', '2020-02-01'), (1, '2020-03-01', '2020-04-01')",
    );
    assert_undone_and_redone(&mut database, "p", "INSERT p VALUES (1, '2020-02-01', '2020-03-01')");

    database.run("CREATE TABLE v (id INT PRIMARY KEY, n INT) WITH SYSTEM VERSIONING; INSERT v VALUES (1, 1), (2, 2)");
    let from = database.position();
    database.run("UPDATE v SET n = 5 WHERE id = 1; DELETE FROM v WHERE id = 2; INSERT v VALUES (3, 3)");
    apply(&database, &look(&database, &format!("sql --undo --from {from}")).ok().stdout);
    assert_eq!(database.rows("SELECT * FROM v"), [["1", "1"], ["2", "2"]]);
}
