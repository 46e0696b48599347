//! What a copy refuses, and how it goes on afterwards.

use rustix::process::Signal;

use crate::support::binferry::Binferry;
use crate::support::copy::{Copy, Target, start_source};
use crate::support::postgres::Postgres;
use crate::support::{make_certificates, shell};

const TABLE: &str = "CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1); CREATE TABLE bag (n INT)";

/// `check` and a run must both tell of it.
#[track_caller]
fn assert_refused(binferry: &Binferry, code: i32, phrase: &str) {
    let checked = binferry.run(["check"]);
    assert!(checked.code == Some(code) && checked.stdout.contains(phrase), "{}", checked.stdout);
    binferry.with("RETRY_TIMEOUT", "0.3").once().fails(code, &[phrase]).never_says(&["$word"]);
}

#[test]
fn tables_and_positions_of_others_are_taken_only_when_told() {
    let mut source = start_source("");
    source.run(TABLE);
    for mut copy in Copy::in_both(&source) {
        copy.target.run("CREATE SCHEMA IF NOT EXISTS d; CREATE TABLE d.t (mine INT); INSERT INTO d.t VALUES (7); CREATE TABLE d.bag (unused INT)");
        assert_refused(&copy.binferry, 2, "which this copy did not make");
        assert_eq!(copy.target.value("SELECT mine FROM d.t"), "7");
        copy.binferry.with("COPY_TAKE_OVER", "true").once().ok();
        copy.verify();
        assert!(copy.binferry.run(["check"]).ok().stdout.contains("with 2 tables"));
        assert_refused(
            &copy.binferry.with_all("CLIENT_ID=other; COPY_TAKE_OVER=true"),
            2,
            "belongs to the copy of the client default",
        );
        let stranger = copy.binferry.with("STATE_DIR", "elsewhere");
        assert_refused(&stranger, 2, "was written from another state");
        stranger.with("COPY_TAKE_OVER", "true").once().ok().says(&["d.t is loaded again"]);
        copy.target.run("UPDATE binferry.binferry_positions SET position = REPLACE(position, '\"commits\":', '\"commits\":0,\"was\":')");
        assert_refused(&stranger, 2, "has lost commits");
    }
}

#[test]
fn a_second_writer_fences_the_first_and_an_older_state_repeats_nothing() {
    let mut source = start_source("");
    source.run(TABLE);
    for mut copy in Copy::in_both(&source) {
        copy.follow();
        shell(&copy.binferry.path(""), "cp -r binferry-state twin");
        let mut first = copy.binferry.start();
        source.run(
            "INSERT bag VALUES (1), (1); ALTER TABLE bag ADD x INT; INSERT bag VALUES (2, 2); ALTER TABLE bag DROP x",
        );
        copy.binferry.await_log("pass: ");
        first.signal(Signal::STOP);
        source.run("INSERT bag VALUES (3)");
        let twin = copy.binferry.with("STATE_DIR", "twin");
        twin.once().ok().never_says(&["drifted"]);
        first.signal(Signal::CONT);
        assert_eq!(first.0.wait().unwrap().code(), Some(1));
        assert!(copy.binferry.text("log").contains("another binferry with the client id default has taken"));
        copy.assert_equal(&mut source, "SELECT * FROM d.bag");
        copy.follow();
        copy.assert_equal(&mut source, "SELECT * FROM d.bag");
    }
}

#[test]
fn a_source_or_settings_that_cannot_give_a_whole_copy_are_refused() {
    let mut source = start_source("");
    source.run(&format!("{TABLE}; CREATE DATABASE e; CREATE TABLE e.t (id INT)"));
    let mut copy = Copy::new(&source, Target::database(""));
    let url = copy.target.url(copy.target.port());
    assert_refused(
        &copy.binferry.with("PRODUCER_HOST", format!("mysql://cdc:p@ss $word@localhost:{}", source.port)),
        2,
        "the target is the source",
    );
    for (setting, phrase) in [
        ("SNAPSHOT=never", "a copy always loads"),
        ("INCLUDE_OPERATIONS=insert", "takes all their changes"),
        ("PRODUCER_HOST=postgres://u@localhost", "it names no database"),
        (&format!("PRODUCER_HOST={url}?ssl=1"), "its only parameter is sslmode"),
        (&format!("PRODUCER_HOST={}", url.replace("p@ss", "wrong")), "refused the login"),
        (&format!("PRODUCER_HOST={url}/one"), "Set DATABASE_NAME"),
    ] {
        assert_refused(&copy.binferry.with_all(setting), 2, phrase);
    }
    source.run("SET GLOBAL binlog_format = MIXED");
    assert_refused(&copy.binferry, 2, "set binlog_format=ROW there");
    source.run("SET GLOBAL binlog_format = ROW");

    copy.set(&format!("PRODUCER_HOST={url}/one; DATABASE_NAME=d"));
    copy.follow();
    copy.binferry.run(["--replay"]).fails(2, &["no replay"]);
    copy.binferry.run(["rewind", "earliest"]).fails(2, &["takes each change once"]);
    source.run("INSERT t VALUES (2); SET binlog_format = STATEMENT; UPDATE t SET id = id + 10; SET binlog_format = ROW; INSERT t VALUES (3)");
    assert_refused(&copy.binferry, 1, "as SQL text");
    copy.binferry.with("STATEMENT_EVENTS", "skip").once().ok().says(&["d.t is loaded again"]);
    assert_eq!(copy.target.value("SELECT id FROM one.t ORDER BY id"), "3 11 12");
}

#[test]
fn a_state_serves_one_destination() {
    let mut source = start_source("");
    source.run(TABLE);
    let [mut copy, mut other] = Copy::in_both(&source);
    copy.binferry.run(["snapshot", "d.t"]).ok().says(&["has not yet run with the state folder /"]);
    copy.follow();
    source.run("INSERT t VALUES (2)");

    let printer = copy.binferry.with("PRODUCER_HOST", "stdout");
    assert_refused(&printer, 2, "is that of a copy");
    assert_eq!(printer.with("REPLAY", "1").once().messages().len(), 2);
    let moved = copy.binferry.with("PRODUCER_HOST", other.target.url(other.target.port()));
    assert_refused(&moved, 2, "Give each target its own CLIENT_ID");
    printer.with("CLIENT_ID", "printer").once().ok();
    assert_refused(&moved.with("CLIENT_ID", "printer"), 2, "is that of a run that sends messages");
    copy.follow();
    copy.assert_equal(&mut source, "SELECT * FROM d.t");

    moved.with("COPY_TAKE_OVER", "true").once().ok();
    other.assert_equal(&mut source, "SELECT * FROM d.t");
}

#[test]
fn a_mistyped_table_a_missing_database_and_a_view_in_the_way_are_named() {
    let mut source = start_source("");
    source.run(TABLE);
    let mut copy = Copy::new(&source, Target::Postgres(Postgres::start("")));
    let elsewhere = format!("{}2", copy.target.url(copy.target.port()));
    assert_refused(&copy.binferry.with("PRODUCER_HOST", elsewhere), 2, "CREATE DATABASE");
    copy.set("INCLUDE_TABLES=t, bga");
    let unmet = "the filters ask for the table 'bga'";
    assert!(copy.binferry.run(["check"]).ok().stdout.contains(unmet));
    copy.follow().says(&[unmet]);

    copy.target.run("CREATE VIEW public.report AS SELECT id FROM d.t");
    source.run("ALTER TABLE t MODIFY id BIGINT");
    copy.binferry.once().fails(1, &["view report depends on"]);
    assert!(copy.binferry.run(["check"]).stdout.contains("d.t is parked"));
    copy.target.run("DROP VIEW public.report");
    copy.binferry.once().ok();
    copy.verify();
}

#[test]
fn a_missing_privilege_stops_the_copy_and_loses_nothing() {
    let mut source = start_source("");
    source.run(TABLE);
    for mut copy in Copy::in_both(&source) {
        copy.follow();
        source.run("INSERT bag VALUES (1); DELETE FROM t; INSERT t SELECT COUNT(*) + 1 FROM bag");
        let (revoke, grant, phrase) = match copy.target {
            Target::Sqlite(_) => unreachable!(),
            Target::Database(_) => (
                "REVOKE DELETE ON *.* FROM ferry; GRANT DELETE ON binferry.* TO ferry",
                "GRANT DELETE ON d.* TO ferry",
                "GRANT SELECT, INSERT, UPDATE, DELETE",
            ),
            Target::Postgres(_) => (
                "REVOKE ALL ON SCHEMA d FROM ferry",
                "GRANT ALL ON SCHEMA d TO ferry",
                "permission denied for schema d",
            ),
        };
        copy.target.run(revoke);
        assert_refused(&copy.binferry, 2, phrase);
        copy.target.run(grant);
        copy.follow();
        copy.assert_equal(&mut source, "SELECT * FROM d.t; SELECT * FROM d.bag");
    }
}

#[test]
fn a_full_target_is_waited_for_on_mariadb() {
    let mut source = start_source("");
    source.run("CREATE TABLE t (id INT PRIMARY KEY, s TEXT)");
    let mut copy =
        Copy::new(&source, Target::database("--innodb-file-per-table=0 --innodb-data-file-path=ibdata1:12M"));
    copy.follow();
    copy.target.run("CREATE TABLE d.ballast (s TEXT)");
    let Target::Database(target) = &mut copy.target else { unreachable!() };
    while target.try_run("INSERT d.ballast SELECT REPEAT('x', 5000) FROM seq_1_to_20").is_ok() {}
    source.run("INSERT t SELECT seq, REPEAT('y', 5000) FROM seq_1_to_400");
    assert_refused(&copy.binferry, 75, "is full");
    assert_eq!(copy.target.value("SELECT COUNT(*) FROM d.t"), "0");
    let Target::Database(target) = &mut copy.target else { unreachable!() };
    target.restart_with("--innodb-data-file-path=ibdata1:12M:autoextend");
    copy.follow();
    copy.assert_equal(&mut source, "SELECT * FROM d.t");
}

#[test]
fn a_target_is_reached_over_tls_and_its_certificate_is_checked() {
    let mut source = start_source("");
    source.run(TABLE);
    let folder = tempfile::tempdir().unwrap();
    make_certificates(folder.path());
    let files = folder.path().display();
    let mut database = Target::database(&format!("--ssl-cert={files}/server.pem --ssl-key={files}/server.key"));
    database.run("ALTER USER ferry REQUIRE SSL");
    let mut postgres = Postgres::start("");
    let plain = source
        .reach(&Binferry::new())
        .with("PRODUCER_HOST", format!("postgres://ferry@localhost:{}/copy?sslmode=require", postgres.port));
    assert_refused(&plain, 2, "does not support TLS");
    postgres.use_certificates(folder.path());
    let elsewhere = tempfile::tempdir().unwrap();
    make_certificates(elsewhere.path());
    for target in [database, Target::Postgres(postgres)] {
        let url = target.url(target.port());
        let mut copy = Copy::new(&source, target);
        let trusting = copy.binferry.with("PRODUCER_CA_FILE", folder.path().join("ca.pem"));
        assert_refused(&copy.binferry.with("PRODUCER_HOST", format!("{url}?sslmode=verify-full")), 2, "is not trusted");
        assert_refused(&trusting.with("PRODUCER_HOST", url.replace("localhost", "127.0.0.1")), 2, "is not trusted");
        copy.binferry.with("PRODUCER_HOST", format!("{url}?sslmode=require")).run(["check"]).ok();
        let other_authority = copy.binferry.with("PRODUCER_CA_FILE", elsewhere.path().join("ca.pem"));
        assert_refused(&other_authority.with("PRODUCER_HOST", format!("{url}?sslmode=require")), 2, "is not trusted");
        trusting.once().ok();
        copy.assert_equal(&mut source, "SELECT * FROM d.t");
    }
}

#[test]
fn a_statement_that_waits_for_a_reader_outlasts_the_timeout() {
    let mut source = start_source("");
    source.run(TABLE);
    for (number, mut copy) in Copy::in_both(&source).into_iter().enumerate() {
        copy.follow();
        source.run(&format!("ALTER TABLE t ADD c{number} INT DEFAULT 1"));
        let sleep = if copy.is_in_postgres() { "pg_sleep" } else { "SLEEP" };
        let binferry = copy.binferry.with("PRODUCER_TIMEOUT", "0.5");
        std::thread::scope(|scope| {
            scope.spawn(|| copy.target.rows(&format!("SELECT {sleep}(3) FROM d.t")));
            std::thread::sleep(std::time::Duration::from_millis(300));
            binferry.once().ok().says(&["has been at one statement"]).never_says(&["silent", "loading"]);
        });
        copy.assert_equal(&mut source, "SELECT * FROM d.t");
    }
}
