//! An undo beside foreign keys that cascade.

use crate::support::binferry::Binferry;
use crate::support::database::{Database, WITH_GTIDS};
use crate::undo::{apply, try_apply};
use crate::undo_conflicts::{commit, dump, undo};

const PARENT: &str = "CREATE TABLE p (id INT PRIMARY KEY)";
const CHILD: &str = "CREATE TABLE c (id INT PRIMARY KEY, pid INT,
    FOREIGN KEY (pid) REFERENCES p (id) ON DELETE CASCADE ON UPDATE CASCADE)";

fn start_over(database: &mut Database, sql: &str) {
    database.run(&format!("DROP DATABASE d; CREATE DATABASE d; USE d; {sql}"));
}

#[test]
fn undoing_an_insert_deletes_no_child_whatever_ddl_has_done_to_the_key() {
    let mut database = Database::start(WITH_GTIDS);
    let newer_child = format!("{CHILD}; INSERT c VALUES (7, 1)");
    for (before, parent, after, child) in [
        (format!("{CHILD}; RENAME TABLE p TO q"), "q", "INSERT c VALUES (7, 1)", "c"),
        (format!("{CHILD}; ALTER TABLE p RENAME COLUMN id TO number"), "p", "INSERT c VALUES (7, 1)", "c"),
        (format!("{CHILD}; ALTER TABLE c RENAME COLUMN pid TO parent"), "p", "INSERT c VALUES (7, 1)", "c"),
        (CHILD.into(), "p", "INSERT c VALUES (7, 1); ALTER TABLE c RENAME COLUMN pid TO parent", "c"),
        ("DO 0".into(), "p", &newer_child, "c"),
        (CHILD.into(), "p", "INSERT c VALUES (7, 1); RENAME TABLE c TO old; CREATE TABLE c (id INT, pid INT)", "old"),
    ] {
        start_over(&mut database, &format!("{PARENT}; {before}"));
        let mistake = commit(&mut database, &format!("INSERT {parent} VALUES (1)"));
        let early = undo(&database, &mistake, "", &[]).ok().stdout;
        database.run(after);
        for script in [early, undo(&database, &mistake, "", &[]).ok().stdout] {
            try_apply(&database, &script, &["--force"]).says(&["Nothing was undone"]);
            assert_eq!(dump(&mut database, &format!("SELECT * FROM {child}")), "7,1", "{before}; {after}");
        }
    }
}

#[test]
fn children_of_a_cascade_come_back_from_the_log() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(&format!(
        "{PARENT}; {CHILD}; CREATE TABLE g (id INT PRIMARY KEY, cid INT, boss INT, s TEXT,
           FOREIGN KEY (cid) REFERENCES c (id) ON DELETE CASCADE, FOREIGN KEY (boss) REFERENCES p (id) ON DELETE SET NULL);
         INSERT p VALUES (1), (2), (3); INSERT c VALUES (7, 1), (8, 1), (9, 2), (10, 3);
         INSERT g VALUES (1, 7, 2, 'a'), (2, 9, 4 - 3, 'b'), (3, 8, 1, 'c'); UPDATE p SET id = 4 WHERE id = 3;
         UPDATE g SET s = 'é' WHERE id = 1; DELETE FROM c WHERE id = 8; ALTER TABLE c ADD n INT DEFAULT 5"
    ));
    let all = "SELECT p.id, c.*, g.* FROM p LEFT JOIN c ON pid = p.id LEFT JOIN g ON cid = c.id ORDER BY 1, 2";
    let before = dump(&mut database, all);
    let mistake = commit(&mut database, "DELETE FROM p WHERE id <> 2");
    apply(&database, &undo(&database, &mistake, "", &[]).ok().never_says(&["WARN"]).stdout);
    assert_eq!(dump(&mut database, all), before);
}

#[test]
fn children_that_are_older_than_the_log_are_a_refusal_on_mariadb() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(&format!("{PARENT}; {CHILD}; INSERT p VALUES (1); INSERT c VALUES (7, 1)"));
    let home = Binferry::new();
    let schema = home.write("dump.sql", database.dump("--no-data --databases d"));
    database.purge();
    let mistake = commit(&mut database, "DELETE FROM p");
    let folder = Binferry::on(database.logs());
    for binferry in [database.reach(&folder), folder.with("SCHEMA_FILE", schema)] {
        let arguments = ["sql", "--undo", "--transaction", &mistake];
        assert_eq!(binferry.run(arguments).fails(1, &["d.c", "--allow-lost-children"]).stdout, "");
        let allowed = binferry.run([&arguments[..], &["--allow-lost-children"]].concat()).ok();
        let script = allowed.says(&["d.c", "do not come back"]).stdout;
        apply(&database, &format!("SET sql_log_bin = 0;\n{script}"));
        assert_eq!(dump(&mut database, "SELECT * FROM p"), "1");
        database.run("SET sql_log_bin = 0; DELETE FROM p; SET sql_log_bin = 1");
    }
}

#[test]
fn an_update_that_cascaded_is_undone_whether_or_not_the_server_logs_that() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(&format!("{PARENT}; {CHILD}; INSERT p VALUES (1); INSERT c VALUES (7, 1)"));
    let mistake = commit(&mut database, "UPDATE p SET id = 2");
    assert!(apply(&database, &undo(&database, &mistake, "", &[]).ok().stdout).stdout.contains("Undone."));
    assert_eq!(dump(&mut database, "SELECT * FROM p, c"), "1,7,1");
}

#[test]
fn a_child_comes_back_to_its_own_parents_or_not_at_all() {
    let mut database = Database::start(WITH_GTIDS);
    for later in ["DELETE FROM other", "INSERT p VALUES (1)"] {
        start_over(
            &mut database,
            &format!(
                "{PARENT}; {CHILD}; CREATE TABLE other LIKE p; INSERT other VALUES (5); INSERT p VALUES (1);
                 ALTER TABLE c ADD o INT, ADD FOREIGN KEY (o) REFERENCES other (id); INSERT c VALUES (7, 1, 5)"
            ),
        );
        let mistake = commit(&mut database, "DELETE FROM p");
        database.run(later);
        for flags in [&[][..], &["--skip-conflicts"]] {
            try_apply(&database, &undo(&database, &mistake, "", flags).ok().stdout, &["--force"]);
            assert_eq!(dump(&mut database, "SELECT * FROM c"), "", "{later} {flags:?}");
        }
    }
}

#[test]
fn children_come_back_across_harmless_migrations_and_by_two_ways() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(&format!(
        "{PARENT}; CREATE TABLE a (id INT PRIMARY KEY, pid INT, cid INT, e ENUM('new', 'sent'),
           FOREIGN KEY (pid) REFERENCES p (id) ON DELETE CASCADE); {CHILD};
         ALTER TABLE a ADD FOREIGN KEY (cid) REFERENCES c (id) ON DELETE CASCADE;
         INSERT p VALUES (1); INSERT c VALUES (7, 1); INSERT a VALUES (3, 1, 7, 'sent');
         ALTER TABLE c MODIFY pid INT NOT NULL; ALTER TABLE a MODIFY e ENUM('new', 'paid', 'sent')"
    ));
    let mistake = commit(&mut database, "DELETE FROM p");
    database.run("ALTER TABLE a MODIFY e VARCHAR(9), ADD x INT DEFAULT 0x10");
    apply(&database, &undo(&database, &mistake, "", &[]).ok().stdout);
    assert_eq!(dump(&mut database, "SELECT * FROM c, a"), "7,1,3,1,7,sent,16");
}

#[test]
fn an_orphan_does_not_follow_the_undo_of_a_key_on_mariadb() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(&format!(
        "{PARENT}; {CHILD}; INSERT p VALUES (1); SET foreign_key_checks = 0; INSERT c VALUES (9, 5); SET foreign_key_checks = 1"
    ));
    let mistake = commit(&mut database, "UPDATE p SET id = 5");
    undo(&database, &mistake, "", &[]).fails(1, &["d.c"]);
}

#[test]
fn a_key_that_is_dropped_unseen_hides_no_cascade_on_mariadb() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(&format!("{PARENT}; {CHILD}; INSERT p VALUES (1); INSERT c VALUES (7, 1)"));
    database.purge();
    let mistake = commit(&mut database, "DELETE FROM p");
    database.run("ALTER TABLE c DROP FOREIGN KEY c_ibfk_1");
    let binferry = database.reach(&Binferry::on(database.logs()));
    binferry.run(["sql", "--undo", "--transaction", &mistake]).fails(1, &["d.c", "--allow-lost-children"]);
}

#[test]
fn no_orphan_comes_back_past_a_newer_key() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(&format!("{PARENT}; CREATE TABLE c (id INT PRIMARY KEY, pid INT); INSERT c VALUES (7, 1)"));
    database.run("SET foreign_key_checks = 0");
    let mistake = commit(&mut database, "DELETE FROM c");
    database.run("SET foreign_key_checks = 1; ALTER TABLE c ADD CONSTRAINT up FOREIGN KEY (pid) REFERENCES p (id)");
    undo(&database, &mistake, "", &[]).fails(1, &["d.c", "drop that key"]);
    database.run("ALTER TABLE c DROP FOREIGN KEY up");
    apply(&database, &undo(&database, &mistake, "", &[]).ok().stdout);
    assert_eq!(dump(&mut database, "SELECT * FROM c"), "7,1");
}
