//! Mistakes that are valid settings or places, and so would pass in silence.

use crate::support::binferry::{Binferry, Run, fixture};
use crate::support::database::Database;
use crate::support::free_port;

/// Runs a command on a log whose first two transactions are DDL.
fn on_people(arguments: &str) -> Run {
    Binferry::on(fixture("values-people")).run(arguments.split(' '))
}

#[test]
fn a_place_that_the_log_lacks_stops_an_undo_and_warns_in_a_read() {
    on_people("sql --undo --from 0-1-3 --to 0-1-4").ok().says(&["the transaction 0-1-4;", "3 in example-db.people"]);
    on_people("sql --undo --from 0-1-4 --to 0-1-4").ok().says(&["starts after its GTID"]);
    for (range, place) in [
        ("--from 0-1-3 --to 0-1-40", "--to 0-1-40"),
        ("--from 0-1-3 --to 1-1-4", "--to 1-1-4"),
        ("--from 0-1-3 --to mariadb-bin.000009:4", "--to mariadb-bin.000009:4"),
        ("--from 1-1-3 --to 0-1-4", "--from 1-1-3"),
        ("--from 0-1-4 --to 0-1-3", "--from 0-1-4"),
        ("--from mariadb-bin.000001:99999", "--from mariadb-bin.000001:99999"),
    ] {
        on_people(&format!("read {range}")).ok().says(&["WARN", place]);
        assert_eq!(on_people(&format!("sql --undo {range}")).fails(2, &[place]).stdout, "");
    }
    assert_eq!(on_people("read --from mariadb-bin.000001:2101").ok().stderr, "");
    on_people("read --from 1234").fails(2, &["single file"]);
    on_people("read --from 2026-01-31 23:30").fails(2, &["in quotes"]);
}

#[test]
fn the_position_of_a_transaction_selects_it_alone() {
    let stats = on_people("stats --json").messages().remove(0);
    let transactions = stats["largest_transactions"].as_array().unwrap();
    assert!(!transactions.is_empty());
    for transaction in transactions {
        let [position, gtid] = ["position", "gtid"].map(|key| transaction[key].as_str().unwrap());
        on_people(&format!("sql --undo --from {position} --to {position}"))
            .says(&[&format!("the transaction {gtid};")]);
    }
}

#[test]
fn a_start_beyond_the_log_is_told_in_the_log_the_status_and_the_check() {
    for start in ["0-1-999", "mariadb-bin.000001:99999", "2100-01-01 00:00:00"] {
        let binferry = Binferry::on(fixture("values-people"));
        assert_eq!(binferry.with("START_FROM", start).once().ok().says(&[start]).stdout, "");
        binferry.once().ok().says(&[start, "Check START_FROM"]);
        assert_eq!(binferry.run(["status", "--json"]).messages()[0]["awaited_start"], start);
        assert!(binferry.run(["check"]).ok().stdout.contains(start));
        assert_eq!(binferry.with("START_FROM", "0-1-3").once().messages().len(), 6);
        assert_eq!(binferry.with("START_FROM", "earliest").once().messages().len(), 0);
    }
    for start in ["latest", "mariadb-bin.000001:2101"] {
        assert_eq!(Binferry::on(fixture("values-people")).with("START_FROM", start).once().ok().stderr, "");
    }
}

#[test]
fn a_slip_that_could_let_values_out_is_refused_and_another_gets_a_warning() {
    let read = |settings| Binferry::new().with_all(settings).read(fixture("values-people"));
    for (settings, phrase) in [
        ("MASK_COLUMN=*.people.name", "did you mean MASK_COLUMNS?"),
        ("mask_columns=*.people.name", "did you mean MASK_COLUMNS?"),
        ("MASK_COLUMNS=*.people.name, *.people.naem", "*.people.naem names no column"),
        ("MASK_COLUMNS=*.*.password", "end its name with ?"),
    ] {
        assert_eq!(read(settings).fails(2, &[phrase]).stdout, "");
    }
    read("MAX_CONSUMER=1").ok().says(&["did you mean MAX_CONSUMERS?"]);
    read("TZ=Europe/Berlinn").ok().says(&["Europe/Berlinn"]);
    let sound =
        "MASK_COLUMNS=*.people.NAME, *.*.password?; TZ=CET-1CEST,M3.5.0,M10.5.0/3; DATABASE_URL=x; MARIADB_PORT=1";
    assert_eq!(read(sound).ok().stderr, "");

    let binferry = Binferry::new();
    binferry.write(".env", "INCLUDE_TABELS=orders");
    binferry.read(fixture("values-people")).fails(2, &["did you mean INCLUDE_TABLES?"]);
    for text in [
        "MASK_COLUMNS=*.people.name\nMASK_COLUMNS=*.people.last_name",
        "MASK_COLUMNS=*.people.name\nMASK_COLUMNS=",
        "MASK_COLUMNS=*.people.name,\n  *.people.last_name",
        "MASK_COLUMNS=\n*.people.name",
        "A=1\n\u{FEFF}MASK_COLUMNS=*.people.name",
        "set MASK_COLUMNS=*.people.name",
        "$env:FILTER='exclude: *.people'",
        "- EXCLUDE_TABLES=people",
        "HASH_KEY=abcMASK_COLUMNS=*.people.name",
        "export HASH_KEY=abc MASK_COLUMNS=*.people.name",
    ] {
        binferry.write(".env", text);
        assert_eq!(binferry.read(fixture("values-people")).fails(2, &[".env, line"]).never_says(&["abc"]).stdout, "");
    }
    binferry.write(".env", "# MASK_COLUMNS=a.b.c\nLOG_FILTER=x\nFILTER=\n\nMASK_COLUMNS=*.people.name\nOTHER=1");
    assert_eq!(binferry.read(fixture("values-people")).messages()[0]["Data"]["name"], "'***'");
}

#[test]
fn check_fails_where_a_run_would_and_names_the_setting() {
    let port = free_port();
    for (settings, named) in [
        ("START_FROM=mariadb-bin.000042:1234", "START_FROM"),
        ("METRICS_FILE=nowhere/binferry.prom", "METRICS_FILE"),
        ("DEAD_LETTER_FILE=nowhere/dead", "DEAD_LETTER_FILE"),
        (&format!("PRODUCER_HOST=file://{}", fixture("values-people").display()), "PRODUCER_HOST"),
        (&format!("PRODUCER_HOST=amqp://127.0.0.1:{port}"), "PRODUCER_HOST"),
        (&format!("DATABASE_HOST=127.0.0.1; DATABASE_PORT={port}; DATABASE_USER=u"), "DATABASE_PORT"),
    ] {
        let run = Binferry::on(fixture("values-people")).with_all(settings).run(["check"]);
        let is_told = run.stdout.lines().any(|line| line.starts_with("FAIL") && line.contains(named));
        assert!(run.code != Some(0) && is_told, "{settings}: {}", run.stdout);
    }

    let mut database = Database::start("");
    database.run("CREATE TABLE people (email TEXT)");
    let binferry = database.reach(&Binferry::on(database.logs()));
    assert_eq!(binferry.with("MASK_COLUMNS", "d.people.email").run(["check"]).ok().stderr, "");
    for (settings, phrase) in [
        ("MASK_COLUMNS=d.poeple.email", "d.poeple.email names no table"),
        ("MASK_COLUMNS=d.people.address", "d.people.address names no column"),
        ("DATABASE_NAME=e", "check the filters"),
        ("INCLUDE_TABLES=poeple; DATABASE_HOST=", "check the filters"),
        ("HASH_COLUMNS=d.people.emial; HASH_KEY=k; DATABASE_HOST=", "d.people.emial names no column"),
    ] {
        let told = binferry.with_all(settings).run(["check"]).fails(2, &[]).stdout;
        assert!(told.lines().any(|line| line.starts_with("FAIL") && line.contains(phrase)), "{settings}: {told}");
    }
}
