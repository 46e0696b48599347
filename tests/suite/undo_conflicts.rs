//! An undo on a database that has gone on since the mistake.

use crate::support::binferry::{Binferry, Run};
use crate::support::database::{Database, WITH_GTIDS};
use crate::undo::{apply, try_apply};

/// Runs one transaction, and returns its GTID.
pub fn commit(database: &mut Database, sql: &str) -> String {
    let from = database.position();
    database.run(sql);
    let logs = database.logs();
    let stats = Binferry::new().run(["stats", "--json", "--from", &from, logs.to_str().unwrap()]).messages();
    stats[0]["largest_transactions"][0]["gtid"].as_str().unwrap_or_default().to_owned()
}

pub fn undo(database: &Database, gtid: &str, settings: &str, flags: &[&str]) -> Run {
    let arguments = ["sql", "--undo", "--transaction", gtid].into_iter().chain(flags.iter().copied());
    Binferry::on(database.logs()).with_all(settings).run(arguments)
}

pub fn dump(database: &mut Database, sql: &str) -> String {
    database.rows(sql).iter().map(|row| row.join(",")).collect::<Vec<_>>().join(" ")
}

fn users() -> Database {
    let mut database = Database::start(WITH_GTIDS);
    database.run(
        "CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(20), password VARCHAR(20));
         INSERT users VALUES (1, 'a', 'p'), (2, 'b', 'q'), (3, 'c', 'r')",
    );
    database
}

const USERS: &str = "SELECT * FROM users";

#[test]
fn only_the_columns_of_the_mistake_are_written() {
    let mut database = users();
    database.run("ALTER TABLE users ADD at TIMESTAMP NOT NULL DEFAULT '2001-01-01' ON UPDATE CURRENT_TIMESTAMP");
    let mistake = commit(&mut database, "SET timestamp = 1100000000; UPDATE users SET email = 'wrong' WHERE id < 3");
    let kept_clock = commit(&mut database, "UPDATE users SET email = 'wrong', at = at WHERE id = 3");
    database.run("SET timestamp = 1200000000; UPDATE users SET password = 'new' WHERE id = 1");
    for gtid in [mistake, kept_clock] {
        let script = undo(&database, &gtid, "", &[]).ok().never_says(&["conflict"]).stdout;
        assert!(!script.contains("`password`"));
        assert!(apply(&database, &script).stdout.contains("Undone."));
    }
    assert_eq!(
        dump(&mut database, "SELECT id, email, password, YEAR(at) FROM users"),
        "1,a,new,2008 2,b,q,2001 3,c,r,2001"
    );
}

#[test]
fn a_later_change_stops_the_script_or_is_kept_or_overwritten_as_asked() {
    const MISTAKE: &str = "BEGIN; UPDATE users SET email = 'wrong' WHERE id < 3; DELETE FROM users WHERE id = 3;
                           INSERT users VALUES (4, 'd', 's'); COMMIT";
    let mut database = users();
    for (later, skipped, overwritten) in [
        ("UPDATE users SET email = 'WRONG' WHERE id = 1", "1,WRONG,p 2,b,q 3,c,r", "1,a,p 2,b,q 3,c,r"),
        ("DELETE FROM users WHERE id = 1", "2,b,q 3,c,r", "2,b,q 3,c,r"),
        ("INSERT users VALUES (3, 'x', 'y')", "1,a,p 2,b,q 3,x,y", "1,a,p 2,b,q 3,c,r"),
        ("UPDATE users SET password = 'y' WHERE id = 4", "1,a,p 2,b,q 3,c,r 4,d,y", "1,a,p 2,b,q 3,c,r"),
    ] {
        // The log shows the later change in one round, and in the other it comes after the script is made.
        for is_listed in [true, false] {
            for (flags, expected) in [
                (&[][..], None),
                (&["--skip-conflicts"], Some(skipped)),
                (&["--overwrite-conflicts"], Some(overwritten)),
            ] {
                database.run("DELETE FROM users; INSERT users VALUES (1, 'a', 'p'), (2, 'b', 'q'), (3, 'c', 'r')");
                let mistake = commit(&mut database, MISTAKE);
                let early = undo(&database, &mistake, "", flags).ok().never_says(&["conflict"]);
                let later_gtid = commit(&mut database, later);
                let late = undo(&database, &mistake, "", flags).ok().says(&["1 of the row changes conflict"]);
                let listed = late.stdout.lines().find(|line| line.starts_with("-- Conflict: d.users `id` = "));
                assert!(listed.unwrap().ends_with(&later_gtid), "{}", late.stdout);

                let script = if is_listed { late.stdout } else { early.stdout };
                let before = dump(&mut database, USERS);
                if let Some(expected) = expected {
                    apply(&database, &script);
                    assert_eq!(dump(&mut database, USERS), expected, "{later} {flags:?}");
                    continue;
                }
                for options in [&[][..], &["--force"]] {
                    try_apply(&database, &script, options).says(&["Nothing was undone", "conflict"]);
                    assert_eq!(dump(&mut database, USERS), before, "{later} {options:?}");
                }
                assert_eq!(try_apply(&database, &script, &[]).code, Some(1));
            }
        }
    }
}

#[test]
fn a_value_that_was_changed_and_changed_back_is_a_conflict_too() {
    let mut database = users();
    let mistake = commit(&mut database, "UPDATE users SET email = 'x' WHERE id < 3");
    database.run("UPDATE users SET email = 'y' WHERE id = 1; UPDATE users SET email = 'x' WHERE id = 1");
    try_apply(&database, &undo(&database, &mistake, "", &[]).ok().stdout, &[]).says(&["lists conflicts"]);
    let skipping = apply(&database, &undo(&database, &mistake, "", &["--skip-conflicts"]).ok().stdout);
    assert!(skipping.stdout.contains("skipped as conflicts: 1"));
    assert_eq!(dump(&mut database, USERS), "1,x,p 2,b,q 3,c,r");
}

#[test]
fn an_error_or_a_lost_connection_commits_nothing_in_a_client_that_goes_on() {
    let mut database = users();
    database.run("ALTER TABLE users ADD UNIQUE (email)");
    let mistake = commit(&mut database, "UPDATE users SET email = CONCAT(email, '!')");
    let script = undo(&database, &mistake, "", &[]).ok().stdout;
    let before = dump(&mut database, USERS);
    let interrupted = script.replacen("0, -1));\n", "0, -1));\nKILL CONNECTION_ID();\nDO 0;\n", 1);
    assert_ne!(interrupted, script);
    try_apply(&database, &interrupted, &["--force", "--reconnect"]).says(&["ERROR"]);
    assert_eq!(dump(&mut database, USERS), before);

    database.run("INSERT users VALUES (9, 'b', '')");
    try_apply(&database, &script, &["--force"]).says(&["Duplicate", "Nothing was undone: step 2"]);
    assert_eq!(dump(&mut database, USERS), format!("{before} 9,b,"));
}

#[test]
fn undoing_an_insert_deletes_no_newer_child_in_cascade() {
    let mut database = users();
    database.run(
        "CREATE TABLE posts (id INT PRIMARY KEY, author INT, parent INT, FOREIGN KEY (author) REFERENCES users (id) ON DELETE CASCADE,
             FOREIGN KEY (parent) REFERENCES posts (id) ON DELETE SET NULL)",
    );
    let mistake =
        commit(&mut database, "BEGIN; INSERT users VALUES (4, 'd', 's'); INSERT posts VALUES (1, 4, 1); COMMIT");
    let script = undo(&database, &mistake, "", &[]).ok().stdout;
    for newer in ["(2, 4, NULL)", "(2, 1, 1)"] {
        database.run(&format!("INSERT posts VALUES {newer}"));
        try_apply(&database, &script, &[]).says(&["Nothing was undone"]);
        apply(&database, &undo(&database, &mistake, "INCLUDE_TABLES=users", &["--overwrite-conflicts"]).ok().stdout);
        assert_eq!(dump(&mut database, "SELECT id FROM posts ORDER BY id"), "1 2");
        database.run("DELETE FROM posts WHERE id = 2");
    }
    apply(&database, &script);
    assert_eq!(dump(&mut database, "SELECT COUNT(*) FROM users UNION ALL SELECT COUNT(*) FROM posts"), "3 0");

    database.run("INSERT posts VALUES (1, 1, NULL)");
    let mistake = commit(&mut database, "DELETE FROM users WHERE id = 1");
    apply(&database, &undo(&database, &mistake, "", &[]).ok().stdout);
    assert_eq!(dump(&mut database, "SELECT * FROM posts"), "1,1,NULL");
    assert_eq!(dump(&mut database, USERS), "1,a,p 2,b,q 3,c,r");
}

#[test]
fn a_trigger_whose_rows_are_undone_too_is_named_with_the_way_round() {
    let mut database = users();
    database.run(
        "CREATE TABLE search (id INT PRIMARY KEY, email TEXT); INSERT search SELECT id, email FROM users;
         CREATE TRIGGER adds AFTER INSERT ON users FOR EACH ROW INSERT search VALUES (NEW.id, NEW.email);
         CREATE TRIGGER removes AFTER DELETE ON users FOR EACH ROW DELETE FROM search WHERE id = OLD.id",
    );
    let mistake = commit(&mut database, "DELETE FROM users");
    let advice = ["the trigger adds on d.users", "EXCLUDE_TABLES=d.search"];
    let script = undo(&database, &mistake, "", &[]).ok().says(&advice).never_says(&["removes"]).stdout;
    let outcome = try_apply(&database, &script, &[]);
    assert!(
        outcome.code == Some(1) && advice.iter().all(|phrase| outcome.stdout.contains(phrase)),
        "{}",
        outcome.stdout
    );

    let partial =
        undo(&database, &mistake, "EXCLUDE_TABLES=d.search", &[]).ok().says(&["leave out changes of d.search"]);
    assert!(partial.stdout.contains("-- Caution: this is only a part of the range"));
    apply(&database, &partial.stdout);
    assert_eq!(dump(&mut database, "SELECT * FROM users JOIN search USING (id, email)"), "1,a,p 2,b,q 3,c,r");
}

#[test]
fn what_the_script_cannot_cover_is_said_or_refused() {
    let mut database = users();
    database.run("CREATE TABLE notes (id INT PRIMARY KEY, n INT) ENGINE=MyISAM; INSERT notes VALUES (1, 1), (2, 2)");
    let mistake = commit(&mut database, "UPDATE notes SET n = 0");
    let script = undo(&database, &mistake, "", &[]).ok().says(&["d.notes cannot roll back"]).stdout;
    database.run("UPDATE notes SET n = 7 WHERE id = 1");
    try_apply(&database, &script, &[]).says(&["Undone only in tables that cannot roll back"]);

    let mistake = commit(&mut database, "UPDATE users SET email = ''");
    let unknown = format!("{mistake}99");
    for (gtid, settings, phrase) in [
        (&mistake[..], "INCLUDE_TABLES=user", "every change of the range, which are of d.users"),
        (&mistake, "INCLUDE_OPERATIONS=delete", "every change of the range"),
        (&unknown, "", "no committed transaction"),
        ("0-1-5,1-1-5", "", "expected one GTID"),
    ] {
        assert_eq!(undo(&database, gtid, settings, &[]).fails(2, &[phrase]).stdout, "");
    }
    database.run("ALTER TABLE users MODIFY email VARCHAR(30), DROP password");
    undo(&database, &mistake, "", &[]).ok().says(&["d.users has ALTER TABLE"]);
    database.run("ALTER TABLE users MODIFY email VARCHAR(2)");
    assert_eq!(undo(&database, &mistake, "", &[]).fails(1, &["the column email"]).stdout, "");
    database.purge();
    undo(&database, &mistake, "", &[]).fails(2, &["no committed transaction"]);
}

#[test]
fn skipping_never_leaves_a_row_half_undone() {
    let mut database = users();
    database.run("ALTER TABLE users ADD UNIQUE (email)");
    let mistake =
        commit(&mut database, "BEGIN; DELETE FROM users WHERE id = 1; INSERT users VALUES (1, 'z', 'z'); COMMIT");
    database.run("INSERT users VALUES (5, 'a', '')");
    let script = undo(&database, &mistake, "", &["--skip-conflicts"]).ok().stdout;
    try_apply(&database, &script, &["--force"]).says(&["Duplicate", "Nothing was undone: step 2"]);
    assert_eq!(dump(&mut database, "SELECT * FROM users WHERE id = 1"), "1,z,z");

    let both = "BEGIN; UPDATE users SET email = 'x' WHERE id = 2; UPDATE users SET password = 'x' WHERE id > 1; COMMIT";
    let mistake = commit(&mut database, both);
    let early = undo(&database, &mistake, "", &["--skip-conflicts"]).ok().stdout;
    database.run("UPDATE users SET email = 'y' WHERE id = 2");
    try_apply(&database, &early, &[]).says(&["Nothing was undone"]);
    apply(&database, &undo(&database, &mistake, "", &["--skip-conflicts"]).ok().stdout);
    assert_eq!(dump(&mut database, "SELECT * FROM users WHERE id IN (2, 3)"), "2,y,x 3,c,r");
}

#[test]
fn the_session_gets_its_settings_back() {
    let mut database = users();
    let mistake = commit(&mut database, "DELETE FROM users");
    let show = "SELECT @@sql_mode, @@time_zone, @@foreign_key_checks;\n";
    let script = undo(&database, &mistake, "", &[]).ok().stdout;
    let shown = apply(&database, &format!("SET foreign_key_checks = 0;\n{show}{script}{show}")).stdout;
    assert_eq!(shown.lines().nth(1), shown.lines().last());
}

#[test]
fn a_trigger_fires_again_only_if_it_is_asked_to() {
    let mut database = users();
    database.run(
        "CREATE TABLE stock (n INT); INSERT stock VALUES (100);
         CREATE TRIGGER takes AFTER INSERT ON users FOR EACH ROW UPDATE stock SET n = n - 1",
    );
    let mistake = commit(&mut database, "DELETE FROM users WHERE id = 1");
    let script = undo(&database, &mistake, "", &[]).ok().stdout;
    try_apply(&database, &script, &[]).says(&["Nothing was undone", "takes", "--fire-triggers"]);
    assert_eq!(dump(&mut database, "SELECT * FROM stock"), "100");
    apply(&database, &undo(&database, &mistake, "", &["--fire-triggers"]).ok().stdout);
    assert_eq!(dump(&mut database, "SELECT * FROM stock"), "99");
}
