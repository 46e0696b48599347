//! A mask or a filter that names nothing must not let values out, or hold changes back.

use crate::support::binferry::{Binferry, column};
use crate::support::database::Database;

fn people() -> Database {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE people (id INT PRIMARY KEY, ssn VARCHAR(20), state TEXT);
         INSERT people VALUES (1, 'secret', 'draft'), (2, 'secret', 'paid'); UPDATE people SET state = 'gone' WHERE id = 2",
    );
    database
}

#[track_caller]
fn assert_refused(binferry: &Binferry, phrase: &str) {
    assert_eq!(binferry.once().fails(2, &[phrase]).stdout, "");
    let check = binferry.run(["check"]);
    assert!(check.code == Some(2) && (check.stdout + &check.stderr).contains(phrase), "{phrase}");
}

#[test]
fn a_rule_that_names_nothing_is_refused_before_any_message() {
    let database = people();
    let folder = Binferry::on(database.logs());
    for binferry in [database.reach(&folder), folder] {
        for (setting, value, phrase) in [
            ("CHANGED_COLUMNS", "d.people.stat", "d.people.stat"),
            ("FILTER", "exclude: d.people.stat = draft", "d.people.stat"),
            ("FILTER", "exclude: *.*, include: d.people.stat = paid", "d.people.stat"),
            ("MASK_COLUMNS", "d.peple.ssn", "d.peple.ssn"),
            ("MASK_COLUMNS", "dd.people.ssn", "dd.people.ssn"),
            ("MASK_COLUMNS", "d.people.sn", "d.people.sn"),
            ("MASK_COLUMNS", "d.people.id, d.people.social", "d.people.social"),
            ("EXCLUDE_COLUMNS", "d.people.social", "d.people.social"),
            ("MASK_COLUMN", "d.people.ssn", "MASK_COLUMNS"),
            ("mask_columns", "d.people.ssn", "MASK_COLUMNS"),
        ] {
            assert_refused(&binferry.with(setting, value), phrase);
        }
    }
}

#[test]
fn a_rule_may_name_what_comes_later_in_the_log_or_say_that_it_may_be_absent() {
    let mut database = people();
    let binferry = Binferry::on(database.logs()).with("MASK_COLUMNS", "d.people.ssn, d.cards.number?");
    assert_eq!(column(&binferry.once().messages(), "ssn"), ["'***'"; 3]);
    database.run("CREATE TABLE cards (number TEXT); INSERT cards VALUES ('secret')");
    assert_eq!(column(&binferry.once().messages(), "number"), ["'***'"]);
    let later = Binferry::on(database.logs()).with("MASK_COLUMNS", "d.cards.number").once().messages();
    assert_eq!(column(&later, "number"), ["-", "-", "-", "'***'"]);
}

#[test]
fn a_mistyped_mask_stops_a_statement_event_of_an_unknown_table() {
    let mut database = people();
    database.run("RESET MASTER; SET binlog_format = STATEMENT; INSERT people (id, ssn) VALUES (3, 'secret')");
    assert_refused(&Binferry::on(database.logs()).with("MASK_COLUMNS", "d.people.snn"), "d.people.snn");
}

#[test]
fn a_filter_follows_its_column_through_a_rename() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT, state TEXT); ALTER TABLE t RENAME COLUMN state TO phase;
         INSERT t VALUES (1, 'draft'), (2, 'paid'); UPDATE t SET id = 3 WHERE id = 2; UPDATE t SET phase = 'x' WHERE id = 3",
    );
    let ids = |settings| column(&Binferry::on(database.logs()).with_all(settings).once().messages(), "id");
    assert_eq!(ids("FILTER=exclude: d.t.state = draft"), ["2", "3", "3"]);
    assert_eq!(ids("CHANGED_COLUMNS=d.t.state"), ["1", "2", "3"]);
}

#[test]
fn a_statements_text_shows_nothing_that_a_filter_holds_back() {
    let mut database = Database::start("");
    database.run(
        "CREATE DATABASE o; CREATE TABLE o.logins (pw TEXT); CREATE TABLE audit (n INT, note TEXT);
         CREATE TRIGGER o.g AFTER INSERT ON o.logins FOR EACH ROW INSERT d.audit (n) VALUES (1);
         INSERT o.logins VALUES ('secret1'); UPDATE o.logins, audit SET pw = 'secret2', n = 2;
         INSERT audit VALUES (3, 'open'), (9, 'secret3')",
    );
    let run = Binferry::on(database.logs()).with_all("DATABASE_NAME=d; FILTER=exclude: d.audit.n = 9").once().ok();
    assert!(!run.stdout.contains("secret"), "{}", run.stdout);
    assert_eq!(column(&run.messages(), "n"), ["1", "2", "3"]);
    database.run("RESET MASTER; INSERT audit VALUES (4, 'open')");
    let plain = database.reach(&Binferry::on(database.logs())).with("DATABASE_NAME", "d").once().messages();
    assert_eq!(plain[0]["RawQuery"], "INSERT audit VALUES (4, 'open')");
}

#[test]
fn a_rule_takes_a_value_or_a_table_as_sql_would() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT, s TEXT, total DECIMAL(8,2), ok BOOL);
         INSERT t VALUES (1, NULL, 10, TRUE), (2, '10.0', 0, FALSE), (3, '10', 100, FALSE)",
    );
    let read = |name: &str, value: &str| Binferry::new().with(name, value).read(database.logs());
    for (rule, left) in
        [("s = NULL", "23"), ("total = 10", "23"), ("total = 0", "13"), ("ok = true", "23"), ("s = 10", "12")]
    {
        assert_eq!(column(&read("FILTER", &format!("exclude: d.t.{rule}")).messages(), "id").concat(), left, "{rule}");
    }
    assert_eq!(read("EXCLUDE_TABLES", "`d`.`t`").ok().stdout, "");
    for list in ["x t", "x;t"] {
        read("EXCLUDE_TABLES", list).fails(2, &["comma"]);
    }
}
