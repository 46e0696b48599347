//! A value that is not sure is found out, shown as such, or stops the run.

use serde_json::{Value, json};

use crate::support::binferry::{Binferry, column, fixture};
use crate::support::database::{Database, is_mysql};
use crate::support::{free_port, shell};

fn poller(database: &Database) -> Binferry {
    Binferry::on(database.logs())
}

fn kinds(messages: &[Value]) -> Vec<String> {
    let describe = |message: &Value| format!("{} {}", message["Type"].as_str().unwrap(), message["Table"]);
    messages.iter().map(describe).collect()
}

#[test]
fn a_temporary_table_never_hides_a_real_one_on_mariadb() {
    let mut database = Database::start("");
    database.run(
        "SET binlog_format = MIXED; CREATE TABLE t (id INT, s TEXT); CREATE TEMPORARY TABLE t (x TEXT);
         INSERT t VALUES (UUID()); ALTER TABLE t RENAME TO u; DROP TEMPORARY TABLE u; INSERT t VALUES (1, 'a');
         CREATE TEMPORARY TABLE t (x TEXT); INSERT t VALUES ('temporary'); DROP TEMPORARY TABLE t;
         SET binlog_format = STATEMENT; CREATE TEMPORARY TABLE t (x TEXT); INSERT t VALUES ('temporary');
         DROP TABLE t; INSERT t VALUES (2, 'b')",
    );
    let messages = poller(&database).once().messages();
    assert_eq!(column(&messages, "id"), ["1", "2"]);
}

#[test]
fn a_temporary_tables_rename_leaves_the_real_table_its_names_on_mariadb() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT, n TINYINT UNSIGNED); CREATE TEMPORARY TABLE t (x INT); RENAME TABLE t TO u;
         INSERT t VALUES (1, 200)",
    );
    let binferry = poller(&database);
    assert_eq!(binferry.once().fails(1, &["d.t", "temporary table", "DATABASE_HOST"]).stdout, "");
    assert_eq!(database.reach(&binferry).once().messages()[0]["Data"], json!({ "id": "1", "n": "200" }));
}

#[test]
fn ddl_that_takes_rows_away_has_a_message() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY) PARTITION BY RANGE (id)
           (PARTITION p0 VALUES LESS THAN (10), PARTITION p1 VALUES LESS THAN (20), PARTITION p2 VALUES LESS THAN (30));
         CREATE TABLE spare (id INT PRIMARY KEY); INSERT t VALUES (1), (11); ALTER TABLE t FORCE;
         ALTER TABLE t TRUNCATE PARTITION p0; ALTER TABLE t DROP PARTITION p0;
         ALTER TABLE t EXCHANGE PARTITION p1 WITH TABLE spare; DROP TABLE t, spare; DROP DATABASE d",
    );
    let messages = database.changes();
    let expected = [
        r#"INSERT "t""#,
        r#"INSERT "t""#,
        r#"ALTER TABLE "t""#,
        r#"ALTER TABLE "t""#,
        r#"ALTER TABLE "t""#,
        r#"ALTER TABLE "spare""#,
        r#"DROP TABLE "t""#,
        r#"DROP TABLE "spare""#,
        r#"DROP DATABASE """#,
    ];
    assert_eq!(kinds(&messages), expected);
    assert!(messages[2]["RawQuery"].as_str().unwrap().contains("TRUNCATE PARTITION p0"));
    assert_eq!(Binferry::new().with("OUTPUT_TRUNCATE", "false").read(database.logs()).messages().len(), 2);
    let filtered = Binferry::new().with("INCLUDE_TABLES", "d.spare").read(database.logs()).messages();
    assert_eq!(kinds(&filtered), [expected[5], expected[7], expected[8]]);
}

#[test]
fn a_replaced_table_has_a_message_and_a_new_one_has_none_on_mariadb() {
    let mut database = Database::start("");
    database.run("CREATE OR REPLACE TABLE t (id INT); INSERT t VALUES (1); CREATE OR REPLACE TABLE t (id INT)");
    assert_eq!(kinds(&database.changes()), [r#"INSERT "t""#, r#"DROP TABLE "t""#]);
}

#[test]
fn an_integer_of_unknown_sign_shows_both_readings_on_mariadb() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT, n TINYINT UNSIGNED, b BIGINT); RESET MASTER; INSERT t VALUES (1, 200, -1)");
    let data = json!({ "@1": "1", "@2": "-56 (200)", "@3": "-1 (18446744073709551615)" });
    assert_eq!(database.changes()[0]["Data"], data);
    let maxwell = Binferry::new().with("OUTPUT_FORMAT", "maxwell").read(database.logs()).messages();
    assert_eq!([&maxwell[0]["data"]["@1"], &maxwell[0]["data"]["@2"]], [&json!(1), &data["@2"]]);
    let named = database.reach(&poller(&database)).once().messages();
    assert_eq!(named[0]["Data"], json!({ "id": "1", "n": "200", "b": "-1" }));
}

#[test]
fn a_value_that_debeziums_form_cannot_hold_stops_the_run() {
    let mut database = Database::start("--sql-mode=");
    for (definition, value, substitute) in
        [("BIGINT UNSIGNED", "18446744073709551615", -1), ("YEAR", "0", 1900), ("DATE NOT NULL", "'0000-00-00'", 0)]
    {
        database.run(&format!(
            "DROP TABLE IF EXISTS t; RESET MASTER; CREATE TABLE t (id INT PRIMARY KEY, odd {definition});
             INSERT t VALUES (1, {value})"
        ));
        let binferry = poller(&database).with_all("OUTPUT_FORMAT=debezium");
        let stop = binferry.once().fails(1, &["d.t", "odd", "UNFIT_VALUES=substitute"]);
        assert!(!stop.stdout.contains("\"after\""));
        assert!(binferry.run(["check"]).stdout.contains("UNFIT_VALUES=substitute"));
        let messages = binferry.with("UNFIT_VALUES", "substitute").once().messages();
        assert_eq!(messages.last().unwrap()["after"]["odd"], substitute);
    }
}

#[test]
fn text_in_a_charset_that_is_not_sure_stops_the_poller_on_mariadb() {
    let mut database = Database::start("");
    for (charset, creation, text) in [
        ("utf8mb4", "CREATE DATABASE IF NOT EXISTS d CHARSET latin1", "ü"),
        ("utf16", "DO 0", "ab"),
        ("latin1", "DO 0", "Ã©"),
    ] {
        database.run(&format!(
            "SET NAMES utf8mb4; DROP DATABASE d; CREATE DATABASE d CHARSET {charset}; USE d; RESET MASTER; {creation};
             CREATE TABLE t (s TEXT); INSERT t VALUES ('{text}')"
        ));
        let right = format!("'{text}'");
        let binferry = poller(&database);
        let run = binferry.once();
        assert_eq!(run.fails(1, &["d.t", "ASSUME_CHARSET"]).stdout, "");
        assert!(binferry.run(["check"]).stdout.contains("ASSUME_CHARSET"));
        assert!(column(&database.changes(), "s")[0].starts_with("X'"));
        for cured in [binferry.with("ASSUME_CHARSET", charset), database.reach(&binferry)] {
            assert_eq!(column(&cured.run(["--once", "--replay"]).messages(), "s"), [right.as_str()]);
        }
    }
    database.run("RESET MASTER; CREATE TABLE plain (s TEXT); INSERT plain VALUES ('only ASCII')");
    assert_eq!(column(&poller(&database).once().messages(), "s"), ["'only ASCII'"]);
}

#[test]
fn a_mistyped_placeholder_is_refused_with_those_that_exist() {
    let people = Binferry::on(fixture("values-people"));
    for settings in [
        "PRODUCER_HOST=amqp://127.0.0.1:PORT; RABBITMQ_EXCHANGE=x; RABBITMQ_ROUTING_KEY_TEMPLATE=%db%.%tabel%",
        "PRODUCER_HOST=amqp://127.0.0.1:PORT; RABBITMQ_EXCHANGE=x; RABBITMQ_ROUTING_KEY_TEMPLATE=%db%.%{tabel}",
        "PRODUCER_HOST=redis://127.0.0.1:PORT; PRODUCER_QUEUE_NAME=cdc.%{tabel}",
    ] {
        let binferry = people.with_all(&settings.replace("PORT", &free_port().to_string()));
        binferry.once().fails(2, &["tabel", "table"]);
        assert!(binferry.run(["check"]).fails(2, &[]).stdout.contains("tabel"));
    }
}

fn schema_dump(database: &Database) -> String {
    let position = if is_mysql() { "--source-data=2" } else { "--master-data=2" };
    database.dump(&format!("--no-data {position} --databases d"))
}

#[test]
fn a_dump_from_beyond_the_logs_names_no_row() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); RESET MASTER; INSERT t VALUES (1, 10, 20);
         FLUSH BINARY LOGS; ALTER TABLE t MODIFY b INT AFTER id",
    );
    let binferry = Binferry::new().with("SCHEMA_FILE", "dump.sql");
    binferry.write("dump.sql", schema_dump(&database));
    binferry.write("jan/mariadb-bin.000001", std::fs::read(database.log(1)).unwrap());
    binferry.write("feb/mariadb-bin.000002", std::fs::read(database.log(2)).unwrap());
    for sources in [&["read", "jan", "feb"][..], &["read", "jan"]] {
        assert_eq!(binferry.run(sources).messages()[0]["Data"], json!({ "@1": "1", "@2": "10", "@3": "20" }));
    }
}

#[test]
fn a_dump_that_could_not_be_used_is_tried_again() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY); RESET MASTER; INSERT t VALUES (1); FLUSH BINARY LOGS;
         INSERT t VALUES (2); FLUSH BINARY LOGS; INSERT t VALUES (3)",
    );
    let binferry = Binferry::on("logs").with("SCHEMA_FILE", "dump.sql");
    binferry.write("dump.sql", schema_dump(&database));
    let logs = database.logs();
    let fetch = |pattern| shell(&binferry.path(""), &format!("mkdir -p logs; cp {}/{pattern} logs", logs.display()));
    fetch("*.00000[13]");
    binferry.once().fails(1, &["mariadb-bin.000002"]);
    fetch("*.00000?");
    assert_eq!(column(&binferry.once().messages(), "id"), ["2", "3"]);
    database.run("INSERT t VALUES (4)");
    fetch("*.00000?");
    assert_eq!(column(&binferry.once().messages(), "id"), ["4"]);
}
