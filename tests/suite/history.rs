//! `binferry history` and `--transaction`, from every kind of source.

use serde_json::{Value, json};

use crate::support::binferry::{Binferry, Run, column};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::sshd::Sshd;
use crate::undo_conflicts::commit;

fn history(binferry: &Binferry, arguments: &str) -> Run {
    binferry.run(["history"].into_iter().chain(arguments.split(' ')))
}

/// Each change as its type and its columns, such as `UPDATE n:1>2`.
fn story(binferry: &Binferry, arguments: &str) -> Vec<String> {
    let describe = |entry: &Value| {
        let side = |sides: &Value, name: &str| sides[name].as_str().unwrap_or("").to_owned();
        let changes = entry["changes"].as_object().unwrap().iter();
        let columns: String =
            changes.map(|(name, sides)| format!(" {name}:{}>{}", side(sides, "from"), side(sides, "to"))).collect();
        format!("{}{columns}", entry["type"].as_str().unwrap())
    };
    history(binferry, &format!("{arguments} --json")).messages().iter().map(describe).collect()
}

#[test]
fn a_row_is_followed_through_its_keys_in_both_directions() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE TABLE other (id INT PRIMARY KEY); INSERT other VALUES (5);
         INSERT t VALUES (3, -1); DELETE FROM t; INSERT t VALUES (3, 0), (4, 0);
         UPDATE t SET n = 1; UPDATE t SET id = 5 WHERE id = 3; INSERT t VALUES (3, 9)",
    );
    let gtid = commit(&mut database, "UPDATE t SET n = NULL WHERE id > 3");
    database.run(
        "UPDATE t SET id = 7 WHERE id = 5; DELETE FROM t WHERE id = 7; INSERT t VALUES (7, 7), (5, 5); TRUNCATE t",
    );
    let binferry = Binferry::on(database.logs()).with_all("INCLUDE_TABLES=other; INCLUDE_OPERATIONS=delete");
    let expected = [
        "INSERT id:>3 n:>0",
        "UPDATE n:0>1",
        "UPDATE id:3>5",
        "UPDATE n:1>NULL",
        "UPDATE id:5>7",
        "DELETE id:7> n:NULL>",
        "INSERT id:>5 n:>5",
        "TRUNCATE",
    ];
    assert_eq!(story(&binferry, "d.t --key id=5"), expected);
    assert_eq!(story(&binferry, &format!("d.t --key ID=05 --transaction {gtid}")), [expected[3]]);

    let entry = &history(&binferry, "d.t --key id=5 --json").messages()[3];
    assert_eq!((&entry["gtid"], &entry["statement"]), (&json!(gtid), &json!("UPDATE t SET n = NULL WHERE id > 3")));
    let thread = database.rows("SELECT CONNECTION_ID()")[0][0].parse::<u64>().unwrap();
    assert!(entry["thread_id"] == thread || entry["thread_id"].is_null() && database.version().0 == 10);
    let table = history(&binferry, "d.t --key id=5").ok().stdout;
    let line = table.lines().find(|line| line.contains(&gtid)).unwrap().split_whitespace().skip(4).collect::<Vec<_>>();
    assert_eq!(line.join(" "), "UPDATE n 1 NULL UPDATE t SET n = NULL WHERE id > 3");
}

#[test]
fn keys_of_any_kind_are_found_and_masks_apply() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (s VARCHAR(9) CHARSET latin1, b BINARY(3), m DECIMAL(5, 2), at DATETIME(3), secret TEXT, gone INT, PRIMARY KEY (s, b, m, at));
         INSERT t VALUES ('é,x', X'CAFE', 1.5, '2020-01-02 03:04:00', 'hunter2', 1), ('é', X'CAFE', 1.5, '2020-01-02 03:04:00', '', 1);
         UPDATE t SET secret = 'hunter3', gone = 2;
         CREATE TABLE keyless (a INT, b INT); INSERT keyless VALUES (1, 1), (2, 2); UPDATE keyless SET a = 2",
    );
    let binferry = Binferry::on(database.logs()).with_all("MASK_COLUMNS=d.t.secret; EXCLUDE_COLUMNS=d.t.gone");
    let key = ["--key", "s=é,x", "--key", "b=0xcafe,m=1.5", "--key", "at='2020-01-02 03:04:00'"];
    let found = binferry.run(["history", "d.t", "--json"].into_iter().chain(key));
    assert!(!found.stdout.contains("hunter") && !found.stdout.contains("gone"), "{}", found.stdout);
    let entries = found.messages();
    assert_eq!(entries.len(), 2);
    assert_eq!(entries[1]["changes"], json!({"secret": {"from": "'***'", "to": "'***'"}}));
    assert_eq!(story(&binferry, "d.keyless --key a=1"), ["INSERT a:>1 b:>1", "UPDATE a:1>2"]);

    for (arguments, phrase) in [
        ("d.keyles --key a=1", "did you mean d.keyless?"),
        ("keyless --key a=1", "expected DB.TABLE"),
        ("d.keyless --key id=1", "no column id; it has a, b"),
        ("d.t --key s=x", "(s, b, m, at)"),
        ("d.t --key 5", "expected a column"),
        ("d.keyless --key a=1 --transaction 0-1-999", "no committed transaction"),
    ] {
        assert_eq!(history(&binferry, arguments).fails(2, &[phrase]).stdout, "");
    }
    history(&binferry, "d.keyless --key a=9").ok().says(&["no change of that row"]);
}

#[test]
fn statements_and_partial_images_show_what_they_have() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT, m INT); SET binlog_format = STATEMENT; INSERT t VALUES (1, 1, 1), (2, 2, 2);
         UPDATE t SET n = 5 WHERE id = 1; UPDATE t SET n = 6 WHERE id = 2; UPDATE t SET m = 0;
         SET binlog_format = ROW, binlog_row_image = MINIMAL; UPDATE t SET n = 7; DELETE FROM t",
    );
    let binferry = Binferry::on(database.logs());
    let expected = ["INSERT STATEMENT id:>1 n:>1 m:>1", "UPDATE STATEMENT n:>5", "UPDATE n:>7", "DELETE id:1>"];
    assert_eq!(story(&binferry, "d.t --key id=1"), expected);
    history(&binferry, "d.t --key id=1").says(&["1 changes of d.t were logged as statements"]);
}

#[test]
fn one_transaction_is_chosen_among_several_domains_on_mariadb() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT)");
    let gtids: Vec<_> = (0..6)
        .map(|id| commit(&mut database, &format!("SET gtid_domain_id = {id} % 2; INSERT t VALUES ({id})")))
        .collect();
    let binferry = Binferry::on(database.logs());
    for (id, gtid) in gtids.iter().enumerate() {
        assert_eq!(column(&binferry.run(["read", "--transaction", gtid]).messages(), "id"), [id.to_string()]);
        let events = binferry.run(["events", "--json", "--transaction", gtid]).messages();
        assert!(events.len() == 5 && events[0]["info"] == format!("BEGIN GTID {gtid}"), "{events:?}");
    }
    for command in ["read", "events", "stats", "sql"] {
        assert_eq!(binferry.run([command, "--transaction", "1-9-1"]).fails(2, &["1-9-1"]).stdout, "");
    }
}

#[test]
fn every_command_reads_the_server_and_sftp_beside_a_poller() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT t SELECT seq, REPEAT('x', 300) FROM seq_1_to_2000; FLUSH BINARY LOGS");
    let gtid = commit(&mut database, "UPDATE t SET s = REPEAT('y', 50000) WHERE id = 5");
    database.await_binlog_checkpoint();
    let sshd = Sshd::start();
    let local = Binferry::on(database.logs());
    let server = database.reach(&Binferry::on("server")).with_all("DATABASE_REPLICA_ID=77; SPOOL_MAX_BYTES=200K");
    let sftp = Binferry::on(format!("sftp://ferry@127.0.0.1:{}{}", sshd.port, database.logs().display()))
        .with_all("SSH_PASSWORD=open sesame; SPOOL_MAX_BYTES=200K")
        .with("SSH_HOST_FINGERPRINT", sshd.fingerprint("host_ed25519"));
    let _poller = server.start();
    server.await_lines(2001);
    let undo = format!("sql --undo --transaction {gtid}");
    for command in ["events", "stats", "sql", "history d.t --key id=5", &undo] {
        let expected = local.run(command.split(' ')).ok().stdout;
        for remote in [&server, &sftp] {
            assert!(remote.run(command.split(' ')).ok().stdout == expected, "{command}");
        }
    }
    for remote in [&server, &sftp] {
        assert!(remote.run(["read"]).messages() == local.run(["read"]).messages());
        assert_eq!(remote.run(["files", "--json"]).messages(), local.run(["files", "--json"]).messages());
    }
    database.run("DELETE FROM t WHERE id = 5");
    server.await_lines(2002);
    assert!(!server.text("log").contains("WARN"), "{}", server.text("log"));
}
