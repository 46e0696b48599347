//! The file sink beside other writers, crashes, and people who move its file.

use rustix::process::Signal;
use serde_json::json;

use crate::support::binferry::{Binferry, column, fixture, json_lines};
use crate::support::database::Database;
use crate::support::{shell, wait_until};

fn to_file(binferry: Binferry) -> Binferry {
    binferry.with("PRODUCER_HOST", format!("file://{}", binferry.path("changes").display()))
}

fn ids(binferry: &Binferry, file: &str) -> String {
    column(&json_lines(&binferry.text(file)), "id").join(" ")
}

#[test]
fn clients_and_replays_that_take_turns_keep_each_others_lines() {
    let mut database = Database::start("");
    let first = to_file(Binferry::on(database.logs()));
    let second = first.with("CLIENT_ID", "second");
    database.run("CREATE TABLE t (id INT)");
    for id in 1..=3 {
        database.run(&format!("INSERT t VALUES ({id})"));
        first.once().ok();
        second.once().ok();
    }
    first.run(["--once", "--replay"]).ok();
    database.run("INSERT t VALUES (4)");
    first.once().ok();
    assert_eq!(ids(&first, "changes"), "1 1 2 2 3 3 1 2 3 4");
}

#[test]
fn a_file_that_is_moved_removed_or_emptied_is_begun_anew() {
    let mut database = Database::start("");
    let binferry = to_file(Binferry::on(database.logs()));
    database.run("CREATE TABLE t (id INT)");
    let mut poller = binferry.start();
    for (id, act) in
        (1..).zip(["mv changes old; gzip old", "rm changes", "mv changes old; touch changes", ": > changes", ":"])
    {
        database.run(&format!("INSERT t VALUES ({id})"));
        wait_until("the change", || binferry.delivered() == id);
        assert_eq!(ids(&binferry, "changes"), id.to_string());
        shell(&binferry.path(""), act);
    }
    assert_eq!(poller.end(Signal::TERM), Some(0));
}

/// Rewrites the state as a crash would have left it, just after the first lines were written past the checkpoint.
fn unsettle(binferry: &Binferry) {
    let mut saved: serde_json::Value = serde_json::from_str(&binferry.checkpoint()).unwrap();
    saved["state"]["delivered"]["sink"]["is_settled"] = json!(false);
    saved["crc32"] = json!(crc32fast::hash(saved["state"].to_string().as_bytes()));
    binferry.write("binferry-state/default/checkpoint.json", saved.to_string());
}

#[test]
fn after_a_crash_only_the_sinks_own_bytes_are_taken_over() {
    let log = std::fs::read(fixture("values-people").join("mariadb-bin.000001")).unwrap();
    let messages = Binferry::new().read(fixture("values-people")).messages();
    let printed = Binferry::new().read(fixture("values-people")).stdout;
    let earlier = regex::Regex::new(r#""Ts":[0-9]+"#).unwrap().replace_all(&printed, r#""Ts":1000000000"#).into_owned();
    let lines: Vec<_> = earlier.split_inclusive('\n').collect();
    for (leftovers, foreign) in [
        (lines[1..3].concat(), ""),
        (lines[1..].concat(), ""),
        (format!("{}{}", lines[1], &lines[2][..70]), ""),
        (lines[1][..5].to_owned(), ""),
        (format!("{}{{\"theirs\":1}}\n", lines[1]), "{\"theirs\":1}\n"),
        ("{\"half\":".to_owned(), "{\"half\":\n"),
    ] {
        let binferry = to_file(Binferry::on("logs"));
        binferry.write("logs/mariadb-bin.000001", &log[..1100]);
        binferry.once().ok();
        unsettle(&binferry);
        binferry.write("changes", binferry.text("changes") + &leftovers);
        binferry.write("logs/mariadb-bin.000001", &log);
        binferry.once().ok();
        let text = binferry.text("changes");
        assert!(text.contains(foreign), "{text}");
        let mut ours = json_lines(&text.replace(foreign, ""));
        ours.iter_mut().for_each(|message| _ = message.as_object_mut().unwrap().shift_remove("Ts"));
        assert_eq!(ours, messages, "{leftovers}");
    }
}
