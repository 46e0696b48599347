//! What passes by itself does not end the poller, and what does not pass is named.

use std::os::unix::fs::MetadataExt;

use crate::support::binferry::{Binferry, column, json_lines};
use crate::support::database::Database;
use crate::support::shell;

fn three_logs(binferry: &Binferry) {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT)");
    (1..=3).for_each(|id| database.run(&format!("INSERT t VALUES ({id}); FLUSH BINARY LOGS")));
    shell(&binferry.path(""), &format!("mkdir all; cp {}/*.00000[123] all", database.logs().display()));
}

#[test]
fn a_log_in_an_archive_of_an_unknown_kind_is_refused_by_name() {
    let binferry = Binferry::on("logs");
    three_logs(&binferry);
    for number in 1..=3 {
        let name = format!("mariadb-bin.00000{number}");
        shell(
            &binferry.path(""),
            &format!(
                "rm -rf logs; cp -r all logs; xz logs/{name}; tail -c +2 logs/{name}.xz > logs/{name}.7z; rm logs/*.xz"
            ),
        );
        for run in [binferry.read("logs"), binferry.once()] {
            let run = run.says(&[&format!("{name}.7z")]).never_says(&["ACCEPT_GAP"]);
            assert!(run.code != Some(0) && run.stdout.lines().count() < number);
        }
    }
}

#[test]
fn the_newest_archive_is_waited_for_while_it_is_written() {
    let binferry = Binferry::on("logs");
    three_logs(&binferry);
    let home = binferry.path("");
    shell(&home, "gzip all/*; mkdir logs; cp all/*1.gz logs");
    let _poller = binferry.start();
    binferry.await_lines(1);
    shell(&home, "head -c 150 all/*2.gz > logs/mariadb-bin.000002.gz; sleep 1; tail -c +151 all/*2.gz >> logs/*2.gz");
    binferry.await_lines(2);
    assert_eq!(column(&json_lines(&binferry.text("out")), "id"), ["1", "2"]);
}

#[test]
fn a_rotated_password_is_read_from_its_file() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let binferry =
        database.reach(&Binferry::on("server")).with_all("DATABASE_PASSWORD=; DATABASE_PASSWORD_FILE=password");
    binferry.write("password", "p@ss $word\n");
    let _poller = binferry.start();
    binferry.await_lines(1);
    binferry.write("password", "two\n");
    database.run("ALTER USER cdc IDENTIFIED BY 'two'");
    for id in database.rows("SELECT id FROM information_schema.processlist WHERE user = 'cdc'").concat() {
        // It may have ended by itself.
        let _ = database.try_run(&format!("KILL {id}"));
    }
    database.run("INSERT t VALUES (2)");
    binferry.await_lines(2);
    assert_eq!(column(&json_lines(&binferry.text("out")), "id"), ["1", "2"]);
}

#[test]
#[ignore = "needs root; scripts/test-servers runs it"]
fn root_leaves_no_files_in_another_users_state() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1); GRANT LOCK TABLES ON *.* TO cdc");
    let binferry = Binferry::on(database.logs());
    binferry.once().ok();
    shell(&binferry.path(""), "chown -R 65534 binferry-state");
    for arguments in [&["rewind", "earliest"][..], &["snapshot", "d.t"], &["--once"]] {
        database.reach(&binferry).run(arguments).fails(2, &["65534"]);
    }
    binferry.run(["status"]).ok();
    for entry in std::fs::read_dir(binferry.path("binferry-state/default")).unwrap() {
        assert_eq!(entry.unwrap().metadata().unwrap().uid(), 65534);
    }
}

#[test]
fn an_oldest_log_with_no_first_event_is_a_stop() {
    let binferry = Binferry::on("all");
    three_logs(&binferry);
    binferry.write("all/mariadb-bin.000001", "");
    let stop = binferry.once().fails(1, &["mariadb-bin.000001", "no first event"]);
    assert_eq!(column(&binferry.with("ACCEPT_GAP", stop.advice("ACCEPT_GAP")).once().messages(), "@1"), ["2", "3"]);
}
