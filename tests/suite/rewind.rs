//! The state's past schemas, and `binferry rewind`.

use rustix::process::Signal;
use serde_json::Value;

use crate::support::binferry::{Binferry, column, fixture, json_lines};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::rabbit::Rabbit;
use crate::support::shell;
use crate::undo_conflicts::commit;

/// Each message's column names and first value, such as `id,old=1`.
fn shapes(messages: &[Value]) -> Vec<String> {
    let shape = |message: &Value| {
        let data = message["Data"].as_object().unwrap();
        format!(
            "{}={}",
            data.keys().cloned().collect::<Vec<_>>().join(","),
            data.values().next().unwrap().as_str().unwrap()
        )
    };
    messages.iter().map(shape).collect()
}

fn past_journals(binferry: &Binferry) -> usize {
    std::fs::read_dir(binferry.path("binferry-state/default/past")).map_or(0, Iterator::count)
}

#[test]
fn changes_come_again_under_the_names_that_only_the_state_remembers() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT, old INT)");
    database.purge();
    let offline = Binferry::on(database.logs()).with("OUTPUT_TRUNCATE", "false");
    let binferry = database.reach(&offline);
    let first = commit(&mut database, "INSERT t VALUES (1, 0)");
    let mut sent = binferry.once().messages();
    database.run("INSERT t VALUES (2, 0); ALTER TABLE t CHANGE old new INT; INSERT t VALUES (3, 0); FLUSH BINARY LOGS");
    let middle = database.position();
    // Only the server can name this one, and only until its next change.
    database.run("SET sql_log_bin = 0; CREATE TABLE quiet (a INT); SET sql_log_bin = 1; INSERT quiet VALUES (4)");
    sent.extend(binferry.once().messages());
    database.run("ALTER TABLE quiet CHANGE a b INT; INSERT quiet VALUES (5); DROP TABLE t, quiet");
    sent.extend(binferry.once().messages());
    let expected = ["id,old=1", "id,old=2", "id,new=3", "a=4", "b=5"];
    assert_eq!(shapes(&sent), expected);

    assert_eq!(shapes(&offline.with("CLIENT_ID", "none").run(["read"]).messages())[0], "@1,@2=1");
    assert_eq!(offline.run(["read"]).never_says(&["WARN"]).messages(), sent);
    assert_eq!(offline.read(database.log(3)).messages(), sent[3..]);
    assert_eq!(offline.run(["--once", "--replay"]).messages(), sent);
    assert!(offline.run(["history", "d.t", "--key", "old=0"]).ok().stdout.contains("INSERT t VALUES (2, 0)"));

    let checkpoint = offline.checkpoint();
    assert!(offline.run(["rewind", "earliest", "--dry-run"]).ok().stdout.contains("will be sent again"));
    assert_eq!(offline.checkpoint(), checkpoint);
    for (place, from) in [(&middle[..], 3), (&first, 1), ("earliest", 0), (&middle, 3)] {
        offline.run(["rewind", place]).ok();
        offline.run(["check"]).ok();
        assert_eq!(offline.once().never_says(&["WARN"]).messages(), sent[from..], "{place}");
        assert_eq!(offline.once().messages().len(), 0);
    }

    // A second rewind can come before the first is made up for, and the past goes on afterwards.
    offline.run(["rewind", &middle]).ok();
    offline.run(["rewind", &first]).ok();
    database.run("SET sql_log_bin = 0; CREATE TABLE last (z INT); SET sql_log_bin = 1; INSERT last VALUES (6)");
    assert_eq!(shapes(&binferry.once().messages()), [&expected[1..], &["z=6"]].concat());
    assert_eq!(shapes(&offline.run(["read"]).messages()), [&expected[..], &["z=6"]].concat());

    // Another server's log has the same file names, and gets none of these definitions.
    let mut other = Database::start("--server-id=2");
    other.run("CREATE TABLE t (x INT, y INT)");
    other.purge();
    other.run("INSERT t VALUES (1, 1)");
    assert_eq!(shapes(&offline.read(other.logs()).messages()), ["@1,@2=1"]);
}

#[test]
fn past_schemas_last_as_long_as_their_logs() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (c0 INT, n INT)");
    database.purge();
    let offline = Binferry::on(database.logs());
    database.reach(&offline).once().ok();
    let mut sent = Vec::new();
    for number in 1..=600 {
        database.run(&format!(
            "INSERT t VALUES ({number}, 0); ALTER TABLE t DROP c{}, ADD c{number} INT FIRST",
            number - 1
        ));
        if number % 75 == 0 {
            database.run("FLUSH BINARY LOGS");
            sent.extend(offline.once().messages());
        }
    }
    let kept = past_journals(&offline);
    assert!(kept >= 2);
    assert_eq!(shapes(&offline.run(["read"]).messages()), shapes(&sent));

    database.run("PURGE BINARY LOGS TO 'mariadb-bin.000007'");
    offline.once().ok();
    assert!((1..kept).contains(&past_journals(&offline)));
    offline.run(["rewind", "mariadb-bin.000006:4"]).fails(2, &["nothing was rewound", "mariadb-bin.000007 to"]);
    offline.run(["rewind", "2001-01-01"]).fails(2, &["nothing was rewound", "are gone"]);
    offline.run(["rewind", "earliest"]).ok();
    assert!(offline.once().messages() == sent[375..]);

    database.purge();
    offline.once().ok();
    assert_eq!(past_journals(&offline), 0);
}

#[test]
fn a_rewind_keeps_prepared_transactions_and_loads_and_refuses_what_is_unsafe() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    let binferry = database.loader().with("BINLOG_SOURCE", database.logs());
    binferry.run(["rewind", "earliest"]).fails(2, &["no saved position"]);
    assert_eq!(binferry.once().messages().len(), 3);
    database.run("XA START 'x'; INSERT t VALUES (2); XA END 'x'; XA PREPARE 'x'");
    let place = database.position();
    database.run("XA COMMIT 'x'");
    let last = commit(&mut database, "INSERT t VALUES (3)");

    let mut poller = binferry.start();
    binferry.await_lines(2);
    binferry.run(["rewind", &place]).fails(75, &["stop it first"]);
    assert_eq!(poller.end(Signal::TERM), Some(0));
    for ahead in [&last, &format!("{last}9"), "7-7-7", "latest", "2099-01-01", &database.position()] {
        binferry.run(["rewind", ahead]).fails(2, &["nothing was rewound"]);
    }
    let other = Database::start("--server-id=2");
    binferry.with("BINLOG_SOURCE", other.logs()).run(["rewind", "earliest"]).fails(2, &["another log"]);

    binferry.run(["rewind", &place]).ok();
    assert_eq!(column(&binferry.once().messages(), "id"), ["2", "3"]);
}

#[test]
fn a_file_and_a_stream_get_the_changes_again() {
    let mut database = Database::start("");
    let rabbit = Rabbit::with_plugins("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1)");
    let place = database.position();
    database.run("INSERT t VALUES (2), (3)");
    let home = Binferry::on(database.logs());
    let file = format!("file://{}", home.path("changes").display());
    for (client, url) in [("file", file), ("stream", rabbit.stream_url())] {
        let binferry = home.with("CLIENT_ID", client).with("PRODUCER_HOST", url);
        binferry.once().ok();
        binferry.run(["rewind", &place]).ok();
        binferry.once().ok().never_says(&["WARN"]);
    }
    let streamed: Vec<_> = rabbit.read_stream("dumont").iter().map(|message| message.json()).collect();
    for messages in [json_lines(&home.text("changes")), streamed] {
        assert_eq!(column(&messages, "id"), ["1", "2", "3", "2", "3"]);
    }
}

#[test]
fn a_time_after_the_saved_position_is_no_rewind() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT); INSERT t VALUES (1); FLUSH BINARY LOGS; DO SLEEP(1.2)");
    let binferry = Binferry::on(database.logs());
    binferry.once().ok();
    database.run("INSERT t VALUES (2); DO SLEEP(2.1)");
    let between = database.rows("SELECT UTC_TIMESTAMP() - INTERVAL 1 SECOND").remove(0).remove(0);
    database.run("INSERT t VALUES (3)");
    binferry.run(["rewind", &between]).fails(2, &["nothing was rewound"]);
    assert_eq!(column(&binferry.once().messages(), "id"), ["2", "3"]);
}

#[test]
fn masks_follow_a_rename_whose_log_is_purged_through_a_rewind() {
    let mut database = Database::start(WITH_GTIDS);
    let unmasked = Binferry::on(database.logs());
    let binferry = unmasked.with("MASK_COLUMNS", "d.t.ssn");
    database.run("CREATE TABLE t (ssn TEXT); RENAME TABLE t TO u");
    binferry.once().ok();
    database.purge();
    database.run("INSERT u VALUES ('secret'); RENAME TABLE u TO v; INSERT v VALUES ('secret')");
    binferry.once().ok();
    unmasked.run(["rewind", "earliest"]).ok();
    for run in [binferry.once(), binferry.run(["read"])] {
        assert_eq!(column(&run.messages(), "ssn"), ["'***'"; 2]);
    }
}

#[test]
fn the_sample_state_with_a_past_is_rewound() {
    let binferry = Binferry::on(fixture("values-people"));
    let sample = fixture("state-v2-past").with_file_name("default");
    shell(&binferry.path(""), &format!("mkdir binferry-state; cp -r {} binferry-state", sample.display()));
    assert!(!binferry.run(["rewind", "earliest"]).ok().stdout.contains("no schema from that far back"));
    assert_eq!(binferry.once().messages().len(), 7);
}
