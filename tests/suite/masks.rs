//! Masks and filters where it is hard to tell what they cover.

use serde_json::json;

use crate::support::binferry::{Binferry, fixture};
use crate::support::database::Database;

/// Every way of printing the log succeeds, and none shows a value that starts with `secret`.
#[track_caller]
fn assert_discreet(binferry: &Binferry, database: &Database) {
    for settings in ["", "CHUNK_BYTES=1", "OUTPUT_FORMAT=maxwell; OUTPUT_ROW_QUERY=1"] {
        for command in ["read", "sql", "events"] {
            let run =
                binferry.with("OUTPUT_DDL", "1").with_all(settings).run([command, database.logs().to_str().unwrap()]);
            // A script cannot do without a statement that it may not show.
            let run = if command == "sql" && run.stderr.contains("may involve tables") { run } else { run.ok() };
            let shown = run.stdout + &run.stderr;
            assert_eq!(shown.lines().find(|line| line.contains("secret")), None, "{command} with {settings}");
        }
    }
}

fn masking() -> Binferry {
    Binferry::new().with("MASK_COLUMNS", "d.people.ssn")
}

#[test]
fn rules_ignore_case_where_the_server_does() {
    let mut database = Database::start("--lower-case-table-names=1");
    database.run("CREATE TABLE people (ssn TEXT); INSERT people VALUES ('secret'); CREATE TABLE other (n INT); INSERT other VALUES (1)");
    let home = Binferry::new();
    for binferry in [home.clone(), home.with("LOWER_CASE_TABLE_NAMES", "1"), database.reach(&home)] {
        assert_discreet(&binferry.with("MASK_COLUMNS", "D.People.ssn"), &database);
    }
    for filter in ["EXCLUDE_TABLES=People", "DATABASE_NAME=D; INCLUDE_TABLES=/^OT/", "FILTER=exclude: D.PEOPLE"] {
        let messages = database.reach(&home).with_all(filter).read(database.logs()).messages();
        assert!(messages.len() == 1 && messages[0]["Table"] == "other", "{filter}");
        home.with_all(filter).read(database.logs()).fails(2, &["in another case", "LOWER_CASE_TABLE_NAMES"]);
    }
    let told_otherwise = home.with_all("LOWER_CASE_TABLE_NAMES=0; MASK_COLUMNS=d.People.ssn");
    assert_eq!(told_otherwise.read(database.logs()).fails(2, &["d.People.ssn names no table"]).stdout, "");
}

#[test]
fn a_rule_that_cannot_be_applied_stops_the_run() {
    let misspelt = Binferry::on(fixture("values-people")).with("MASK_COLUMNS", "example-db.people.naem");
    assert_eq!(misspelt.once().fails(2, &["example-db.people.naem", "it has name"]).stdout, "");
    assert!(misspelt.run(["check"]).fails(2, &[]).stdout.contains("it has name"));
    let untestable = Binferry::on(fixture("schema-unknown")).with("FILTER", "exclude: *.*, include: *.*.state = paid");
    untestable.once().fails(1, &["a filter tests a column", "SCHEMA_FILE"]);
    assert_eq!(untestable.delivered(), 0);
}

#[test]
fn a_mask_follows_its_values_into_copies() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (id INT, ssn VARCHAR(20), spare TEXT, head TEXT AS (LEFT(ssn, 7)) STORED);
         INSERT people (id, ssn) VALUES (1, 'secret1');
         CREATE TABLE backup AS SELECT * FROM people; UPDATE backup SET id = 2;
         CREATE TABLE empty_copy SELECT * FROM people WHERE 0; INSERT empty_copy (ssn) VALUES ('secret2');
         CREATE TABLE export SELECT id, UPPER(ssn) AS loud, ssn tax FROM backup;
         CREATE TABLE listed (a INT, b TEXT); INSERT listed (b, a) SELECT p.ssn, id FROM people p; DELETE FROM listed;
         CREATE TABLE placed (a INT, b TEXT, c TEXT, e TEXT); INSERT placed SELECT * FROM people;
         CREATE TABLE _people_new (id INT, ssn TEXT); INSERT _people_new VALUES (1, 'secret3');
         CREATE TABLE _people_gho (id INT, ssn TEXT); ALTER TABLE _people_gho RENAME COLUMN ssn TO tax; REPLACE _people_gho VALUES (1, 'secret4');
         UPDATE people SET spare = ssn; RENAME TABLE people TO _people_del, _people_gho TO people; DELETE FROM people; DELETE FROM _people_del;
         CREATE TABLE unrelated (ssn TEXT, n INT); INSERT unrelated VALUES ('open', 1); INSERT unrelated (n) SELECT COUNT(ssn) FROM backup",
    );
    assert_discreet(&masking(), &database);
    let messages = masking().read(database.logs()).messages();
    let rows_of = |table: &str| {
        json!(
            messages
                .iter()
                .filter(|message| message["Table"] == table)
                .map(|message| &message["Data"])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(rows_of("export"), json!([{ "id": "2", "loud": "'***'", "tax": "'***'" }]));
    assert_eq!(rows_of("unrelated"), json!([{ "ssn": "'open'", "n": "1" }, { "ssn": "NULL", "n": "1" }]));

    // What was learnt outlives the log that showed it.
    let poller = masking().with("BINLOG_SOURCE", database.logs()).with("PRODUCER_HOST", "stdout");
    poller.once().ok();
    database.run("DELETE FROM export");
    assert_eq!(poller.once().messages()[0]["Old"]["tax"], "'***'");
}

#[test]
fn no_way_to_a_masked_column_shows_its_value_in_text() {
    let mut database = Database::start("--log-bin-trust-function-creators");
    database.run(
        r#"CREATE TABLE people (id INT, ssn VARCHAR(20)); CREATE TABLE log (n INT, path TEXT); INSERT people VALUES (1, 'secret0');
         CREATE VIEW folk AS SELECT id, ssn AS tax FROM people;
         CREATE FUNCTION keep(given TEXT) RETURNS INT DETERMINISTIC BEGIN INSERT people VALUES (3, given); RETURN 1; END;
         CREATE PROCEDURE note(ssn TEXT) INSERT log (n) VALUES (LENGTH(ssn));
         ALTER TABLE people ALTER ssn SET DEFAULT 'secret1'; ALTER TABLE people ADD CHECK (ssn <> 'secret2');
         CREATE EVENT later ON SCHEDULE EVERY 1 YEAR DISABLE DO INSERT people VALUES (4, 'secret3');
         CREATE TABLE _people_new (ssn ENUM('secret4'))"#,
    );
    for format in ["ROW", "MIXED", "STATEMENT"] {
        database.run(&format!(
            r#"SET binlog_format = {format}, sql_mode = ''; INSERT folk VALUES (2, 'secret5'); UPDATE folk SET tax = 'secret6' WHERE id = 2;
             INSERT log (n) VALUES (keep('secret7')); SELECT keep('secret8'); SET sql_mode = 'ANSI_QUOTES';
             INSERT log (n) SELECT id FROM people WHERE "ssn" = 'secret0'; SET sql_mode = ''; INSERT log (n) VALUES (LENGTH(NOW()))"#
        ));
        database.run("SET sql_mode = 'NO_BACKSLASH_ESCAPES'");
        database.run(r"INSERT log SELECT id, 'C:\' FROM people WHERE ssn = 'secret0'");
    }
    database.run("CALL note('secret9')");
    assert_discreet(&masking(), &database);
    let harmless =
        masking().with("OUTPUT_DDL", "1").read(database.logs()).says(&["d.folk: it is no known table"]).stdout;
    assert_eq!(harmless.matches("VALUES (LENGTH(NOW()))").count(), 3);
    assert!(harmless.contains("CREATE TABLE people (id INT, ssn VARCHAR(20))"));
}

#[test]
fn grant_tables_and_mistyped_urls_show_no_password() {
    let mut database = Database::start("");
    for format in ["ROW", "STATEMENT"] {
        database.run(&format!(
            "SET binlog_format = {format}; USE mysql;
             INSERT servers (Server_name, Host, Db, Username, Password, Port, Socket, Wrapper, Owner) VALUES ('{format}', '', '', '', 'secret1', 0, '', '', '');
             USE d; CREATE TABLE IF NOT EXISTS user (s TEXT); INSERT user VALUES ('open');
             UPDATE mysql.servers, user SET Password = 'secret2', s = '{format}'"
        ));
    }
    assert_discreet(&Binferry::new(), &database);
    assert_eq!(Binferry::new().run(["events", database.logs().to_str().unwrap()]).stdout.matches("'open'").count(), 2);
    for source in ["sftp:/u:secret@host/x", "sftp//u:secret@host/x", "u:secret@host:/x", "SFTP://u:secret@host/x"] {
        for command in ["--once", "check", "status", "read"] {
            let run = Binferry::on(source).run([command]).fails(2, &[]);
            assert!(!(run.stdout + &run.stderr).contains("secret"), "{source} {command}");
        }
    }
}

#[test]
fn a_mask_follows_views_subqueries_and_partitions_and_no_further() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (id INT PRIMARY KEY, ssn VARCHAR(20)); INSERT people VALUES (1, 'secret');
         CREATE VIEW folk AS SELECT id, ssn AS tax FROM people;
         CREATE TABLE from_view SELECT * FROM folk;
         CREATE TABLE placed (a INT, b TEXT); INSERT placed SELECT * FROM folk;
         CREATE TEMPORARY TABLE scratch SELECT * FROM people; CREATE TABLE from_scratch SELECT * FROM scratch;
         CREATE TABLE unnamed SELECT CASE WHEN id THEN /* why */ ssn END FROM people;
         CREATE TABLE merged (id INT PRIMARY KEY, v TEXT); INSERT merged VALUES (1, 'x');
         INSERT merged (id) SELECT p.id FROM people p ON DUPLICATE KEY UPDATE v = p.ssn;
         CREATE TABLE joined (id INT, v TEXT); INSERT joined VALUES (1, 'x'); UPDATE people JOIN joined USING (id) SET v = ssn;
         CREATE TABLE parted (id INT PRIMARY KEY, ssn VARCHAR(20)) PARTITION BY HASH (id) PARTITIONS 1;
         CREATE TABLE open (id INT, ssn TEXT); INSERT open VALUES (1, 'open');
         CREATE TABLE chosen SELECT * FROM open WHERE id IN (SELECT id FROM people WHERE ssn > '');
         UPDATE open JOIN people USING (id) SET open.ssn = UPPER(open.ssn);
         ALTER TABLE parted EXCHANGE PARTITION p0 WITH TABLE people; DELETE FROM parted",
    );
    assert_discreet(&masking(), &database);
    let run = masking().with("RUST_LOG", "info").read(database.logs()).says(&["d.joined.v is masked too"]);
    let messages = run.messages();
    let unmasked = messages.iter().filter(|message| message["Table"] == "open" || message["Table"] == "chosen");
    let values: Vec<_> = unmasked.map(|message| &message["Data"]["ssn"]).collect();
    assert_eq!(values, ["'open'", "'open'", "'OPEN'"]);
}

#[test]
fn a_mask_follows_a_copy_within_a_row() {
    let mut database = Database::start("");
    for statements in [
        "CREATE TABLE people (ssn VARCHAR(20), note VARCHAR(20)); INSERT people SET ssn = 'secret', note = ssn",
        "CREATE TABLE people (ssn VARCHAR(20), note VARCHAR(20)); INSERT people VALUES ('secret', ssn)",
        "CREATE TABLE people (ssn VARCHAR(20), note VARCHAR(20) DEFAULT (ssn)); INSERT people (ssn) VALUES ('secret')",
        "CREATE TABLE people (id INT, ssn VARCHAR(20), g VARCHAR(20) AS (ssn) STORED);
         INSERT people (id, ssn) VALUES (1, 'secret'); ALTER TABLE people MODIFY g VARCHAR(20); UPDATE people SET id = 2",
    ] {
        database.run(&format!("DROP TABLE IF EXISTS people; RESET MASTER; {statements}"));
        assert_discreet(&masking(), &database);
    }
}

#[test]
fn a_copy_is_traced_in_any_mode_and_client_charset() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (ssn TEXT, numéro TEXT); INSERT people VALUES ('secret1', 'secret2');
         CREATE TABLE paths (p TEXT, v TEXT); CREATE TABLE numbers (v TEXT); SET sql_mode = 'NO_BACKSLASH_ESCAPES'",
    );
    database.run(r"INSERT paths SELECT 'C:\', ssn FROM people");
    database.run_encoded("latin1", b"INSERT numbers SELECT num\xe9ro FROM people");
    assert_discreet(&masking().with("MASK_COLUMNS", "d.people.ssn, d.people.numéro"), &database);
}

#[test]
fn a_temporary_tables_rename_moves_no_mask_on_mariadb() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (id INT PRIMARY KEY DEFAULT 1, ssn VARCHAR(20)); RENAME TABLE people TO staff;
         CREATE TEMPORARY TABLE staff (x INT); RENAME TABLE staff TO u; INSERT staff (ssn) VALUES ('secret1');
         CREATE TABLE people (id INT PRIMARY KEY, ssn TEXT); CREATE TABLE t (id INT PRIMARY KEY, note TEXT);
         CREATE TEMPORARY TABLE t (x INT); RENAME TABLE t TO people; DROP TEMPORARY TABLE people;
         INSERT people VALUES (1, 'secret2')",
    );
    assert!(!masking().read(database.logs()).fails(1, &["d.staff", "DATABASE_HOST"]).stdout.contains("secret"));
    assert_discreet(&database.reach(&masking()), &database);
}

#[test]
fn a_copy_keeps_its_mask_when_its_source_has_gone() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (ssn VARCHAR(20) DEFAULT 'secret1', note TEXT); INSERT people () VALUES ();
         UPDATE people SET note = ssn; CREATE TABLE kept SELECT * FROM people;
         CREATE TABLE no_rows SELECT ssn AS tax FROM people WHERE 0; DROP TABLE people; DELETE FROM kept",
    );
    assert_discreet(&masking(), &database);
}

#[test]
fn a_mask_follows_a_foreign_key_that_copies_it() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (ssn VARCHAR(20) PRIMARY KEY); INSERT people VALUES ('a');
         CREATE TABLE cards (holder VARCHAR(20), FOREIGN KEY (holder) REFERENCES people (ssn) ON UPDATE CASCADE);
         INSERT cards VALUES ('a'); UPDATE people SET ssn = 'secret'; DELETE FROM cards",
    );
    assert_discreet(&masking(), &database);
}

#[test]
fn a_mask_outlasts_the_restore_of_its_table() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (id INT, ssn TEXT); INSERT people VALUES (1, 'secret'); CREATE TABLE kept SELECT * FROM people;
         ALTER TABLE people RENAME COLUMN ssn TO tax",
    );
    let poller = masking().with("BINLOG_SOURCE", database.logs()).with("PRODUCER_HOST", "stdout");
    poller.once().ok();
    for options in ["d", "--add-drop-database --databases d"] {
        crate::undo::apply(&database, &format!("USE d;\n{}", database.dump(options)));
        let shown = poller.once().ok().stdout;
        assert!(shown.matches("***").count() == 2 && !shown.contains("secret"), "{shown}");
    }
}
