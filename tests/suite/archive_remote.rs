//! Archives in S3 and over SFTP.

use crate::support::archive::{archive, ids, one_log_each, with_archive};
use crate::support::binferry::Binferry;
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::proxy::Proxy;
use crate::support::seaweed::Seaweed;
use crate::support::shell;
use crate::support::sshd::Sshd;

fn keeps_logs_through_a_purge(database: &mut Database, binferry: &Binferry, url: &str) {
    let binferry = binferry.with("BINLOG_ARCHIVE", url).with("MAX_MESSAGE_BYTES", "64M");
    one_log_each(database, 1..=1);
    assert_eq!(ids(binferry.once()), "1");
    archive(&binferry);
    // It is sent in several parts, as it does not shrink.
    database.run("INSERT t SELECT 2, TO_BASE64(GROUP_CONCAT(RANDOM_BYTES(1000))) FROM seq_1_to_18000");
    archive(&binferry);
    one_log_each(database, 3..=4);
    archive(&binferry);
    let expected = binferry.read(database.logs()).messages();
    database.purge();
    assert!(binferry.once().messages() == expected[1..]);
    assert!(binferry.read(url).messages() == expected);
    binferry.run(["archive", "--check"]).ok().never_says(&["no index"]);
    assert_eq!(binferry.read(format!("{url}/mariadb-bin.000003.zst")).messages().len(), 1);
    database.run("DO SLEEP(2)");
    archive(&binferry.with("ARCHIVE_MAX_AGE", "1s"));
    assert_eq!(ids(binferry.read(url)), "");
}

fn start_database() -> Database {
    Database::start(&format!("{WITH_GTIDS} --group-concat-max-len=100M --loose-binlog-annotate-row-events=OFF"))
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "it needs the feature s3")]
fn a_bucket_keeps_logs_through_a_purge() {
    let (mut database, seaweed) = (start_database(), Seaweed::start());
    let binferry = Seaweed::reach(&with_archive(&database), seaweed.port);
    keeps_logs_through_a_purge(&mut database, &binferry, "s3://logs/my logs/db+1");
}

#[test]
fn a_folder_over_sftp_keeps_logs_through_a_purge() {
    let (mut database, sshd) = (start_database(), Sshd::start_writable());
    let binferry = with_archive(&database)
        .with("SSH_PASSWORD", "open sesame")
        .with("SSH_HOST_FINGERPRINT", sshd.fingerprint("host_ed25519"));
    let url = format!("sftp://ferry@127.0.0.1:{}{}", sshd.port, binferry.path("far/kept").display());
    keeps_logs_through_a_purge(&mut database, &binferry, &url);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "it needs the feature s3")]
fn a_bucket_that_is_away_is_waited_for_and_a_wrong_setting_is_named() {
    let (mut database, seaweed) = (Database::start(""), Seaweed::start());
    let proxy = Proxy::to(seaweed.port);
    let binferry =
        Seaweed::reach(&with_archive(&database), proxy.port).with_all("BINLOG_ARCHIVE=s3://logs; RETRY_TIMEOUT=1");
    one_log_each(&mut database, 1..=2);
    for (wrong, phrases) in [
        ("AWS_SECRET_ACCESS_KEY=hunter2", ["403", "AWS_SECRET_ACCESS_KEY"]),
        ("AWS_ACCESS_KEY_ID=", ["no credentials", "AWS_ACCESS_KEY_ID"]),
        ("BINLOG_ARCHIVE=s3://user:hunter2@logs", ["BINLOG_ARCHIVE", "s3://bucket/prefix"]),
    ] {
        binferry.with_all(wrong).run(["archive", "--once"]).fails(2, &phrases).never_says(&["hunter2"]);
    }
    assert_ne!(binferry.read("s3://other").says(&["s3://other"]).code, Some(0));
    archive(&binferry);
    assert_eq!(ids(binferry.once()), "1 2");
    proxy.set_down(true);
    one_log_each(&mut database, 3..=3);
    assert_eq!(ids(binferry.once()), "3");
    binferry.run(["archive", "--once"]).fails(75, &["s3://logs", "cannot be reached"]);
    let _archiver = binferry.start_command("archive");
    let _poller = binferry.with_all("BINLOG_SOURCE=s3://logs; CLIENT_ID=other").start();
    binferry.await_log("waiting");
    proxy.set_down(false);
    binferry.await_lines(3);
}

#[test]
#[cfg_attr(not(feature = "s3"), ignore = "it needs the feature s3")]
fn only_what_is_new_is_listed_and_fetched() {
    let (mut database, seaweed) = (Database::start(""), Seaweed::start());
    let proxy = Proxy::to(seaweed.port);
    one_log_each(&mut database, 1..=2);
    let binferry = Seaweed::reach(&Binferry::on("s3://logs/db"), proxy.port).with("EXECUTE_INTERVAL", "0.1");
    shell(&binferry.path(""), &format!("tar czf all.tgz -C {} .", database.logs().display()));
    seaweed.put("all.tgz", &binferry.path("all.tgz"));
    assert_eq!(ids(binferry.read("s3://logs/all.tgz")), "1 2");
    seaweed.put("db/earlier-[0001-1500].txt", &binferry.write("small", "x"));
    seaweed.put("db/mariadb-bin.000001", &database.log(1));
    let _poller = binferry.start();
    binferry.await_lines(1);
    let first_listing = proxy.take_downloaded();
    std::thread::sleep(std::time::Duration::from_secs(1));
    seaweed.put("db/mariadb-bin.000002", &database.log(2));
    binferry.await_lines(2);
    assert!(proxy.take_downloaded() < first_listing / 2);
}
