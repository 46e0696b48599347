//! The SFTP and server sources, against a real sshd and a real MariaDB.

use std::process::{Command, Stdio};

use rustix::process::Signal;

use crate::support::binferry::{Binferry, column, fixture, json_lines};
use crate::support::database::Database;
use crate::support::proxy::Proxy;
use crate::support::sshd::Sshd;
use crate::support::{Process, make_certificates, shell, wait_until};

pub fn over_sftp(sshd: &Sshd, port: u16, folder: &std::path::Path) -> Binferry {
    Binferry::on(format!("sftp://ferry@127.0.0.1:{port}{}", folder.display()))
        .with("SSH_PASSWORD", "open sesame")
        .with("SSH_HOST_FINGERPRINT", sshd.fingerprint("host_ed25519"))
}

fn spool_bytes(binferry: &Binferry) -> u64 {
    let files = std::fs::read_dir(binferry.path("binferry-state/default/spool")).into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|metadata| metadata.len()).sum()
}

#[test]
fn all_sources_give_the_same_messages_through_rotations_restarts_and_cuts() {
    let mut database = Database::start("");
    let mut sshd = Sshd::start();
    let proxies = [Proxy::to(sshd.port), Proxy::to(database.port)];
    let server = database.reach(&Binferry::on("server")).with("DATABASE_PORT", proxies[1].port.to_string());
    let readers = [over_sftp(&sshd, proxies[0].port, &database.logs()), server]
        .map(|binferry| binferry.with_all("OUTPUT_ID=1; OUTPUT_BINLOG_POSITION=1; SOURCE_TIMEOUT=3"));
    database.run("CREATE TABLE t (id INT, s TEXT)");
    let mut running = readers.each_ref().map(Binferry::start);
    let mut rows = 0;
    for step in 0..7 {
        match step {
            1 => database.run("FLUSH BINARY LOGS"),
            2 => database.restart(Signal::TERM),
            3 => sshd.restart(),
            4 => proxies.iter().for_each(Proxy::stall),
            5 => database.restart(Signal::KILL),
            // No connection lasts for a whole transaction, so only resuming gets it across.
            6 => proxies.iter().for_each(|proxy| proxy.cut_after(700_000)),
            _ => {}
        }
        database.run(&format!("INSERT t SELECT {rows} + seq, REPEAT('x', 5000) FROM seq_1_to_300"));
        rows += 300;
        readers.iter().for_each(|binferry| binferry.await_lines(rows));
    }
    let expected = Binferry::new().with_all("OUTPUT_ID=1; OUTPUT_BINLOG_POSITION=1").read(database.logs()).messages();
    for ((binferry, process), proxy) in readers.iter().zip(&mut running).zip(&proxies) {
        wait_until("an empty spool", || spool_bytes(binferry) == 0);
        assert_eq!(process.end(Signal::TERM), Some(0));
        let mut messages = json_lines(&binferry.text("out"));
        messages.iter_mut().for_each(|message| _ = message.as_object_mut().unwrap().shift_remove("Ts"));
        assert!(messages == expected, "{}", binferry.text("log"));
        proxy.take_downloaded();
    }
    database.run("INSERT t VALUES (0, 'new')");
    for (binferry, proxy) in readers.iter().zip(&proxies) {
        assert_eq!(binferry.once().messages().len(), 1);
        assert!(proxy.take_downloaded() < 50_000);
    }
}

#[test]
fn the_spool_stays_within_its_bound_but_for_one_larger_transaction() {
    let mut database = Database::start("");
    let sshd = Sshd::start();
    database.run("CREATE TABLE t (s TEXT)");
    (0..400).for_each(|_| database.run("INSERT t VALUES (REPEAT('x', 20000))"));
    let readers = [over_sftp(&sshd, sshd.port, &database.logs()), database.reach(&Binferry::on("server"))]
        .map(|binferry| binferry.with_all("SPOOL_MAX_BYTES=4M; MAX_CONSUMERS=2"));
    for binferry in &readers {
        let mut most = 0;
        std::thread::scope(|scope| {
            let run = scope.spawn(|| binferry.once().messages().len());
            while !run.is_finished() {
                most = most.max(spool_bytes(binferry));
            }
            assert_eq!(run.join().unwrap(), 400);
        });
        assert!((1..=4 << 20).contains(&most), "{most}");
    }
    database.run("INSERT t SELECT REPEAT('y', 20000) FROM seq_1_to_250");
    readers.iter().for_each(|binferry| assert_eq!(binferry.once().messages().len(), 250));
}

#[test]
fn sftp_checks_the_host_and_logs_in_by_key_agent_or_password() {
    let sshd = Sshd::start();
    let pinned = over_sftp(&sshd, sshd.port, &fixture("values-people")).with("REPLAY", "1");
    let works = |binferry: Binferry| assert_eq!(binferry.once().messages().len(), 7);
    works(pinned.clone());
    works(pinned.with("SSH_HOST_FINGERPRINT", sshd.fingerprint("host_ecdsa")));
    assert!(!pinned.with("SSH_PASSWORD", "hunter2").once().fails(2, &["refused the login"]).stderr.contains("hunter2"));
    pinned
        .with("SSH_HOST_FINGERPRINT", sshd.fingerprint("stranger"))
        .once()
        .fails(2, &[&sshd.fingerprint("host_ed25519")]);

    let unpinned = pinned.with("SSH_HOST_FINGERPRINT", "");
    let record = |host: &str, key: &str| {
        unpinned.write(".ssh/known_hosts", format!("{host} {}", std::fs::read_to_string(sshd.path(key)).unwrap()))
    };
    let name = format!("[127.0.0.1]:{}", sshd.port);
    record("127.0.0.1", "host_ed25519.pub");
    unpinned.once().fails(2, &["unknown", &sshd.fingerprint("host_ed25519")]);
    record(&name, "stranger.pub");
    unpinned.once().fails(2, &["has changed", &sshd.fingerprint("host_ed25519")]);
    record(&name, "host_ecdsa.pub");
    shell(&unpinned.path(""), "ssh-keygen -H -f .ssh/known_hosts");
    assert!(unpinned.text(".ssh/known_hosts").starts_with("|1|"));
    works(unpinned);

    let keyless = pinned.with("SSH_PASSWORD", "");
    keyless.with("SSH_KEY_FILE", sshd.path("key")).once().fails(2, &["SSH_KEY_PASSPHRASE", "needs another passphrase"]);
    works(keyless.with("SSH_KEY_FILE", sshd.path("key")).with("SSH_KEY_PASSPHRASE", "let me in"));
    let _agent =
        Process::start(Command::new("ssh-agent").args(["-D", "-a"]).arg(sshd.path("agent")).stdout(Stdio::null()));
    wait_until("the agent", || sshd.path("agent").exists());
    shell(
        &sshd.path(""),
        "cp key plain; ssh-keygen -p -P 'let me in' -N '' -f plain; SSH_AUTH_SOCK=agent ssh-add stranger plain",
    );
    works(keyless.with("SSH_AUTH_SOCK", sshd.path("agent")));

    let replaced = over_sftp(&sshd, sshd.port, &sshd.path("logs"));
    for (case, code) in [("values-people", 0), ("values-text", 1)] {
        shell(&sshd.path(""), &format!("rm -rf logs; cp -r '{}' logs", fixture(case).display()));
        assert_eq!(replaced.once().code, Some(code));
    }
}

#[test]
fn the_server_source_verifies_tls_and_asks_for_missing_rights() {
    let home = Binferry::on("server");
    make_certificates(&home.path(""));
    let mut database =
        Database::start(&format!("--ssl-cert={0}server.pem --ssl-key={0}server.key", home.path("").display()));
    database.run(
        "CREATE TABLE t (id INT); INSERT t VALUES (1); ALTER USER cdc REQUIRE SSL; CREATE USER weak IDENTIFIED BY 'x'",
    );
    let binferry = database.reach(&home).with("REPLAY", "1");
    for settings in [
        "",
        "DATABASE_SSL_MODE=verify_ca; DATABASE_SSL_CA=ca.pem",
        "DATABASE_SSL_MODE=VERIFY_IDENTITY; DATABASE_SSL_CA=ca.pem; DATABASE_HOST=localhost",
    ] {
        assert_eq!(column(&binferry.with_all(settings).once().messages(), "id"), ["1"]);
    }
    binferry.with_all("DATABASE_SSL_MODE=disabled").once().fails(2, &["refused the login"]);
    binferry.with_all("DATABASE_SSL_MODE=verify_ca").once().fails(2, &["not trusted"]);
    binferry.with_all("DATABASE_SSL_MODE=verify_identity; DATABASE_SSL_CA=ca.pem").once().fails(2, &["not trusted"]);

    let weak = binferry.with_all("DATABASE_USER=weak; DATABASE_PASSWORD=x");
    let said = weak.once().fails(2, &["GRANT REPLICATION SLAVE"]).stderr;
    database.run(said.split_once("run there: ").unwrap().1);
    assert_eq!(weak.once().messages().len(), 1);
    assert!(weak.run(["check"]).ok().stdout.contains("GRANT SELECT"));
    drop(database);
    binferry.with("RETRY_TIMEOUT", "0.3").once().fails(75, &["does not answer"]);
}
