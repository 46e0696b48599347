//! What `binferry archive` writes, and what it leaves alone.

use crate::support::archive::{archive, ids, one_log_each, with_archive};
use crate::support::binferry::{Binferry, fixture};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::{shell, wait_until};

#[test]
fn zstd_alone_gives_the_servers_files_back() {
    let mut database = Database::start(WITH_GTIDS);
    one_log_each(&mut database, 1..=2);
    database.run("INSERT t SELECT seq, REPEAT('x', 100000) FROM seq_10_to_69");
    database.restart_with("");
    one_log_each(&mut database, 3..=3);
    for binferry in [with_archive(&database), database.reach(&with_archive(&database)).with("BINLOG_SOURCE", "server")]
    {
        archive(&binferry);
        let logs = database.logs();
        let compare = format!("for n in 1 2 3 4; do zstd -dc kept/*$n.zst | cmp - {}/*$n; done", logs.display());
        shell(&binferry.path(""), &format!("{compare}; cat kept/*5.parts/* | zstd -d | cmp - {}/*5", logs.display()));
        assert!(binferry.read("kept").messages() == binferry.read(logs).messages());
        assert!(binferry.run(["archive", "--check"]).ok().stdout.contains("whole: 5 logs, from 20"));
    }
}

#[test]
fn the_open_log_is_stored_in_few_parts_and_can_be_followed() {
    let mut database = Database::start("");
    one_log_each(&mut database, 1..=1);
    let binferry = with_archive(&database).with("EXECUTE_INTERVAL", "5ms");
    archive(&binferry);
    let _archiver = binferry.start_command("archive");
    let _poller = binferry.with("BINLOG_SOURCE", "kept").start();
    for id in 2..=80 {
        database.run(&format!("INSERT t VALUES ({id}, '')"));
        binferry.await_lines(id);
    }
    assert!(std::fs::read_dir(binferry.path("kept/mariadb-bin.000002.parts")).unwrap().count() <= 35);
    one_log_each(&mut database, 81..=81);
    binferry.await_lines(81);
    wait_until("the parts to go", || !binferry.path("kept/mariadb-bin.000002.parts").exists());
    assert_eq!(binferry.text("out").lines().count(), 81);
}

#[test]
fn old_logs_go_only_with_an_age_and_only_if_binferry_wrote_them() {
    let binferry = Binferry::on("logs").with("BINLOG_ARCHIVE", "kept");
    let mut database = Database::start("");
    one_log_each(&mut database, 1..=3);
    database.run("DO SLEEP(2)");
    shell(&binferry.path(""), &format!("cp -r {} logs", database.logs().display()));
    let stored = || shell(&binferry.path("kept"), "echo *.zst").replace("mariadb-bin.00000", "");
    archive(&binferry.with("ARCHIVE_MAX_AGE", "30d"));
    assert_eq!(stored().trim(), "1.zst 2.zst 3.zst");
    binferry.with("ARCHIVE_MAX_AGE", "30").run(["archive", "--once"]).fails(2, &["30d"]);
    shell(&binferry.path(""), "zstd -qf logs/*2 -o kept/mariadb-bin.000002.zst");
    for _ in 0..2 {
        archive(&binferry.with("ARCHIVE_MAX_AGE", "1s"));
        assert_eq!(stored().trim(), "2.zst 3.zst");
    }
}

#[test]
fn a_gap_or_damage_is_told_and_the_other_logs_are_archived() {
    let mut database = Database::start("");
    one_log_each(&mut database, 1..=1);
    let binferry = with_archive(&database).with("BINLOG_SOURCE", "logs");
    let copy = |database: &Database, then: &str| {
        shell(&binferry.path(""), &format!("rm -rf logs; cp -r {} logs; {then}", database.logs().display()))
    };
    one_log_each(&mut database, 2..=3);
    copy(&database, "truncate -s -50 logs/*2");
    binferry.run(["archive", "--once"]).says(&["logs/mariadb-bin.000002 is archived only as far"]);
    binferry.run(["archive", "--check"]).fails(1, &["mariadb-bin.000002"]);
    copy(
        &database,
        "printf harm | dd of=logs/mariadb-bin.000002 bs=1 seek=$(($(stat -c %s logs/*2) - 90)) conv=notrunc",
    );
    assert_eq!(binferry.run(["archive", "--once"]).says(&["is archived only as far"]).code, Some(1));
    copy(&database, "rm logs/*2");
    assert_eq!(
        binferry.with("BINLOG_ARCHIVE", "other").run(["archive", "--once"]).says(&["000002 is missing"]).code,
        Some(1)
    );
    copy(&database, "true");
    archive(&binferry);
    assert_eq!(ids(binferry.read("kept")), "1 2 3");
    one_log_each(&mut database, 4..=5);
    copy(&database, "rm logs/*[1234]");
    assert_eq!(binferry.run(["archive", "--once"]).says(&["purged before"]).code, Some(1));
    binferry.run(["archive", "--check"]).fails(1, &["ACCEPT_GAP=before@mariadb-bin.000005"]);
    shell(&binferry.path("kept"), "printf harm | dd of=mariadb-bin.000001.zst bs=1 seek=400 conv=notrunc");
    binferry.run(["archive", "--check"]).fails(1, &["mariadb-bin.000001.zst"]);
}

#[test]
fn masks_need_consent() {
    let binferry = Binferry::on(fixture("values-people")).with_all("BINLOG_ARCHIVE=kept; MASK_COLUMNS=*.*.name");
    binferry.run(["archive", "--once"]).fails(2, &["ARCHIVE_UNMASKED"]);
    assert!(!binferry.path("kept").exists());
    archive(&binferry.with("ARCHIVE_UNMASKED", "true"));
}

#[test]
fn encrypted_logs_stay_encrypted_on_mariadb() {
    let binferry = Binferry::new().with("BINLOG_ARCHIVE", "kept");
    let keys = binferry.write("keys", format!("1;{}", "ab".repeat(32)));
    let mut database = Database::start(&format!(
        "--plugin-load-add=file_key_management --file-key-management-filename={} --encrypt-binlog",
        keys.display()
    ));
    one_log_each(&mut database, 1..=2);
    database.run("CREATE TABLE secret (id INT); INSERT secret VALUES (3)");
    database.reach(&binferry).run(["archive", "--once"]).fails(2, &["encrypted", "BINLOG_SOURCE"]);
    archive(&binferry.with("BINLOG_SOURCE", database.logs()));
    shell(&binferry.path("kept"), "! ls *.json && ! cat *.zst */* | zstd -d | grep -q 'secret\\|TABLE'");
    assert_eq!(ids(binferry.with("BINLOG_KEY_FILE", keys).run(["read"])), "1 2 3");
}

#[test]
#[ignore = "needs MySQL"]
fn encrypted_logs_stay_encrypted_on_mysql() {
    let mut database = Database::start_with_keyring("--binlog-encryption=ON");
    one_log_each(&mut database, 1..=2);
    let binferry = with_archive(&database);
    database.reach(&binferry).with("BINLOG_SOURCE", "server").run(["archive", "--once"]).fails(2, &["encrypted"]);
    archive(&binferry);
    one_log_each(&mut database, 3..=3);
    archive(&binferry).never_says(&["history"]);
    shell(
        &binferry.path(""),
        &format!("for n in 1 2 3; do zstd -dc kept/*$n.zst | cmp - {}/*$n; done", database.logs().display()),
    );
}

#[test]
fn an_archive_of_format_1_opens_whole() {
    let kept = fixture("archive-v1");
    let binferry = Binferry::new().with("BINLOG_ARCHIVE", &kept);
    binferry.run(["archive", "--check"]).ok().never_says(&["no index"]);
    assert_eq!(ids(binferry.read(kept)), "1 2 3 4");
}
