//! With an archive, a purge costs nothing.

use std::time::Duration;

use mysql::prelude::Queryable;
use rustix::process::Signal;

use crate::support::archive::{archive, ids, one_log_each, with_archive};
use crate::support::binferry::{Binferry, json_lines};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::oracle::{replay, select};
use crate::support::writer::while_writing;
use crate::support::{knob, seeds};

fn from_both_sources(database: &Database) -> [Binferry; 2] {
    [with_archive(database), database.reach(&with_archive(database)).with("BINLOG_SOURCE", "server")]
}

#[test]
fn the_poller_and_the_commands_see_one_log_across_both() {
    let mut database = Database::start(WITH_GTIDS);
    one_log_each(&mut database, 1..=1);
    let before_mistake = database.gtids();
    let both = from_both_sources(&database);
    both.iter().for_each(|binferry| assert_eq!(ids(binferry.once()), "1"));
    database.run("UPDATE t SET s = 'mistake'");
    let mistake = database.gtids();
    one_log_each(&mut database, 2..=3);
    both.iter().for_each(|binferry| drop(archive(binferry)));
    database.purge();
    database.run("INSERT t VALUES (4, 'mistake')");
    for binferry in &both {
        binferry.with("BINLOG_ARCHIVE", "").once().fails(1, &["purged"]);
        assert_eq!([ids(binferry.once()), ids(binferry.once())], ["1 2 3 4", ""]);
        assert_eq!(binferry.run(["history", "d.t", "--key", "id=1", "--json"]).ok().stdout.lines().count(), 2);
        assert_eq!(binferry.run(["search", "mistake", "--json"]).ok().stdout.lines().count(), 2);
        binferry.run(["rewind", &before_mistake]).ok();
        assert_eq!(ids(binferry.once()), "1 2 3 4");
        binferry.run(["check"]).ok();
    }
    database.run(&both[1].run(["sql", "--undo", "--from", &before_mistake, "--to", &mistake]).ok().stdout);
    assert_eq!(database.rows("SELECT id FROM d.t WHERE s = 'mistake'"), [["4"]]);
}

#[test]
fn a_poller_that_is_ahead_of_the_archive_goes_on_only_if_it_has_missed_nothing() {
    let mut database = Database::start(WITH_GTIDS);
    one_log_each(&mut database, 1..=1);
    let [ahead, behind] = from_both_sources(&database);
    archive(&ahead);
    archive(&behind);
    database.run("INSERT t VALUES (2, '')");
    assert_eq!(ids(behind.once()), "1 2");
    database.run("INSERT t VALUES (3, '')");
    assert_eq!(ids(ahead.once()), "1 2 3");
    database.purge();
    database.run("INSERT t VALUES (4, '')");
    assert_eq!(ids(ahead.once()), "4");
    behind.once().fails(1, &["purged"]);
}

/// A purge takes only what the archive has whole, as one by age would. FAULTS sets how many there are in a run.
/// Each run has a server of its own, so the long script makes only a few.
#[test]
fn the_consumer_ends_equal_to_select_through_purges_and_kills() {
    for seed in seeds(2).take(4) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut database = Database::start(&format!("{WITH_GTIDS} --max-binlog-size=16K"));
        let binferry = &from_both_sources(&database)[seed as usize % 2];
        let binferry = binferry.with("PRODUCER_HOST", format!("file://{}", binferry.path("messages").display()));
        let mut purger = database.another_connection();
        let mut purges = 0;
        while_writing(&mut database, seed, || {
            let (mut archiver, mut poller) = (Some(binferry.start_command("archive")), Some(binferry.start()));
            for _ in 0..knob("FAULTS", 60) {
                std::thread::sleep(Duration::from_millis(random.u64(..250)));
                match random.u8(..4) {
                    0 => archiver = archiver.is_none().then(|| binferry.start_command("archive")),
                    1 => poller = poller.is_none().then(|| binferry.start()),
                    _ => {
                        let logs: Vec<mysql::Row> = purger.query("SHOW BINARY LOGS").unwrap();
                        let names: Vec<String> = logs.iter().map(|row| row.get(0).unwrap()).collect();
                        let stored =
                            names.iter().take_while(|name| binferry.path(&format!("kept/{name}.zst")).exists()).count();
                        purger
                            .query_drop(format!("PURGE BINARY LOGS TO '{}'", names[stored.min(names.len() - 1)]))
                            .unwrap();
                        purges += usize::from(stored > 0);
                    }
                }
            }
            [archiver, poller].into_iter().flatten().for_each(|mut process| _ = process.end(Signal::KILL));
        });
        binferry.assert_no_error();
        assert!(purges > 0, "seed {seed}");
        archive(&binferry).never_says(&["history"]);
        database.purge();
        binferry.once().ok();
        // The file has each change once, so their sum is the table.
        assert_eq!(replay(&json_lines(&binferry.text("messages"))), select(&mut database, "t"), "seed {seed}");
        binferry.run(["archive", "--check"]).ok();
        assert!(!binferry.path("kept/history-2").exists(), "seed {seed}: {}", binferry.text("log"));
    }
}
