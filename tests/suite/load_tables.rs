//! Which tables are loaded, by which method, and what reaches the sink.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::support::binferry::{Binferry, column, json_lines};
use crate::support::consumer::Consumer;
use crate::support::database::{Database, WITH_GTIDS, is_mysql};
use crate::support::http::{Receiver, get};
use crate::support::oracle::{assert_equal_to_select, select};
use crate::support::rabbit::Rabbit;
use crate::support::sshd::Sshd;
use crate::support::{free_port, wait_for};

#[test]
fn existing_rows_come_between_markers_and_then_the_stream() {
    let mut database = Database::start(WITH_GTIDS);
    database
        .run("CREATE TABLE t (id INT PRIMARY KEY, name TEXT); INSERT t VALUES (1, 'Ana'); CREATE VIEW v AS SELECT 1");
    let binferry = database.loader().with("OUTPUT_ID", "0");
    let mut messages = binferry.once().never_says(&["WARN"]).messages();
    messages.iter_mut().for_each(|message| _ = message.as_object_mut().unwrap().shift_remove("DbTs").unwrap());
    let marker =
        |kind: &str| json!({ "Database": "d", "Table": "t", "Type": kind, "Data": {}, "Old": {}, "RawQuery": "" });
    let row = json!({ "Database": "d", "Table": "t", "Type": "INSERT", "Data": { "id": "1", "name": "'Ana'" }, "Old": {}, "RawQuery": "", "Snapshot": true });
    assert_eq!(messages, [marker("SNAPSHOT BEGIN"), row, marker("SNAPSHOT END")]);

    // A table that is followed from its creation needs no load, under any later name.
    database
        .run("INSERT t VALUES (2, 'Eve'); CREATE TABLE new (id INT); INSERT new VALUES (3); RENAME TABLE new TO newer");
    assert_eq!(column(&binferry.once().messages(), "id"), ["2", "3"]);
    database.run("INSERT t VALUES (4, 'missed')");
    assert_eq!(binferry.with("EXCLUDE_TABLES", "t").once().ok().stdout, "");
    assert_eq!(column(&binferry.once().messages(), "id"), ["-", "1", "2", "4", "-"]);

    let saved = binferry.checkpoint();
    let replayed = binferry.with("OUTPUT_ID", "1").with("INCLUDE_TABLES", "t");
    let [first, second] = [(); 2].map(|()| replayed.run(["--once", "--replay"]).messages());
    assert_eq!((first.len(), binferry.checkpoint()), (5, saved));
    assert!(first.is_sorted_by_key(|message| message["Id"].to_string()));
    assert!(first.iter().all(|message| second.iter().all(|other| other["Id"] != message["Id"])));
}

#[test]
fn every_kind_of_key_is_read_in_ranges_with_each_row_once_and_no_lock() {
    let mut database = Database::start(&format!("{WITH_GTIDS} --sql-mode="));
    let text = "CONCAT(ELT(seq % 6 + 1, 'a', 'B', 'é', 'Z', '', '''\\\\'), seq, REPEAT(' ', seq % 2))";
    let mut tables = vec![
        ("skewed", "k BIGINT UNSIGNED, PRIMARY KEY (k)", "IF(seq < 290, seq, ~seq)"),
        ("composite", "k INT, PRIMARY KEY (k, n)", "CAST(seq % 3 AS SIGNED) - 1"),
        ("descending", "k INT, PRIMARY KEY (k DESC, n)", "seq % 40"),
        ("unique_only", "k INT NOT NULL, m INT, UNIQUE (m), UNIQUE (k)", "1000 - seq"),
        ("general", "k VARCHAR(20) COLLATE utf8mb4_general_ci PRIMARY KEY", text),
        ("swedish", "k CHAR(20) COLLATE latin1_swedish_ci PRIMARY KEY", text),
        ("unicode", "k VARCHAR(20) COLLATE utf8mb4_unicode_ci PRIMARY KEY", text),
        (
            "bytes",
            "k VARBINARY(20) PRIMARY KEY",
            "CONCAT(UNHEX(LEFT(SHA2(seq DIV 2, 256), 32)), REPEAT(X'00', seq % 2))",
        ),
        ("labels", "k ENUM('z', '2', 'a'), PRIMARY KEY (k, n)", "seq % 4"),
        ("flags", "k SET('z', 'a'), PRIMARY KEY (k, n)", "seq % 4"),
        ("bits", "k BIT(64) PRIMARY KEY", "IF(seq % 2, seq, ~seq)"),
        ("money", "k DECIMAL(30,20) PRIMARY KEY", "1 + seq * 0.00000000000000000001"),
        ("floats", "k FLOAT, PRIMARY KEY (k, n)", "seq DIV 3 / 7"),
        ("times", "k TIME(3), y YEAR DEFAULT 0, PRIMARY KEY (y, k)", "SEC_TO_TIME(seq * 1000.001 - 99999)"),
        ("stamps", "k TIMESTAMP(6) NOT NULL DEFAULT 0 PRIMARY KEY", "IF(seq = 1, 0, FROM_UNIXTIME(seq * 1800.000001))"),
    ];
    if !is_mysql() {
        tables.push((
            "uuids",
            "k UUID PRIMARY KEY",
            "CONCAT(LEFT(MD5(seq), 12), '1', MID(MD5(seq), 14, 3), '8', RIGHT(MD5(seq), 15))",
        ));
        tables.push(("addresses", "k INET6 PRIMARY KEY", "UNHEX(MD5(seq))"));
        tables.push(("versioned", "k INT PRIMARY KEY WITH SYSTEM VERSIONING", "seq"));
    }
    for (name, columns, value) in &tables {
        database.run(&format!("CREATE TABLE {name} (n INT NOT NULL, {columns}); INSERT {name} (n, k) SELECT seq, {value} FROM seq_1_to_300"));
    }
    database.run(
        "CREATE TABLE parted (n INT PRIMARY KEY) PARTITION BY HASH (n) PARTITIONS 3; INSERT parted SELECT n FROM bits",
    );
    tables.push(("parted", "", ""));
    for (name, ..) in &tables {
        let status =
            "SHOW GLOBAL STATUS WHERE Variable_name IN ('Handler_read_next', 'Handler_read_prev', 'Com_begin')";
        let mut counters = || -> Vec<u64> { database.rows(status).iter().map(|row| row[1].parse().unwrap()).collect() };
        let before = counters();
        let run = database
            .loader()
            .with_all("SNAPSHOT_CHUNK_ROWS=7")
            .with("INCLUDE_TABLES", name)
            .once()
            .never_says(&["WARN", "waits"]);
        let after: Vec<u64> = database.rows(status).iter().map(|row| row[1].parse().unwrap()).collect();
        let messages = run.messages();
        let mut numbers: Vec<u32> = column(&messages, "n").iter().filter_map(|n| n.parse().ok()).collect();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(1..=300), "{name}");
        // Scanning from the start for each range would read over 6,000.
        let rows_read = after[1] + after[2] - before[1] - before[2];
        assert!(after[0] - before[0] > 40 && (rows_read < 3000 || *name == "flags"), "{name}: {rows_read} rows read");
    }
}

#[test]
fn tables_without_a_key_or_snapshots_are_loaded_exactly_beside_their_writers() {
    for options in [WITH_GTIDS, ""].into_iter().take(if is_mysql() { 2 } else { 1 }) {
        let mut database = Database::start(options);
        let other_engine = if is_mysql() { "MyISAM" } else { "Aria" };
        let tables = ["keyless", "nullable", "plain", "other", "keyed"];
        database.run(&format!(
            "CREATE TABLE keyless (n INT, s TEXT); CREATE TABLE nullable (n INT, s TEXT, u INT UNIQUE);
             CREATE TABLE plain (n INT, s TEXT) ENGINE=MyISAM; CREATE TABLE other (n INT, s TEXT) ENGINE={other_engine};
             CREATE TABLE keyed (n INT, s TEXT, id SERIAL)"
        ));
        for table in tables {
            database.run(&format!("INSERT {table} (n, s) SELECT seq % 9, REPEAT('x', 900) FROM seq_1_to_1500"));
        }
        // With so many connections, a read's share of memory is less than a table.
        let binferry = database.loader().with("SNAPSHOT_CONNECTIONS", "32");
        let told = binferry.run(["check"]).fails(2, &[]).stdout;
        assert!(told.contains("GRANT SELECT, LOCK TABLES ON `d`.* TO 'cdc'@'%'"), "{told}");
        database.run("GRANT LOCK TABLES ON d.* TO cdc");
        assert!(binferry.run(["check"]).ok().stdout.contains("d.plain: its engine has no snapshots"));

        let mut poller = binferry.start();
        wait_for("the loads", || {
            for table in tables {
                database.run(&format!("INSERT {table} (n) VALUES (1); DELETE FROM {table} WHERE n = 2 LIMIT 1"));
            }
            (binferry.assert_no_error() || binferry.text("log").matches("loaded d.").count() == tables.len())
                .then_some(())
        });
        poller.end(Signal::TERM);
        let messages = json_lines(&(binferry.text("out") + &binferry.once().ok().stdout));
        for table in &tables[..4] {
            let begin =
                messages.iter().rposition(|message| message["Table"] == *table && message["Type"] == "SNAPSHOT BEGIN");
            assert_equal_to_select(&messages[begin.unwrap()..], &mut database, table);
        }
    }
}

#[test]
fn filters_and_masks_apply_to_loaded_rows() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(
        "CREATE TABLE people (id INT PRIMARY KEY, ssn TEXT, head TEXT AS (LEFT(ssn, 7)), mail TEXT, pin INT, state TEXT);
         INSERT people (id, ssn, mail, pin, state) VALUES (1, 'secret1', 'secret2', 1234, 'paid'), (2, 'secret3', '', 0, 'draft')",
    );
    let binferry = database.loader().with_all(
        "MASK_COLUMNS=d.people.ssn; HASH_COLUMNS=d.people.mail; HASH_KEY=k; EXCLUDE_COLUMNS=d.people.pin; \
         FILTER=exclude: d.people.state = draft; LOG_LEVEL=debug",
    );
    binferry.with("MASK_COLUMNS", "d.people.snn").once().fails(2, &["it has ssn"]);
    let loaded = binferry.once().never_says(&["secret"]).messages();
    database.run("DELETE FROM people WHERE id = 1");
    let hash = &binferry.once().messages()[0]["Old"]["mail"];
    assert_eq!(loaded.len(), 3);
    assert_eq!(
        loaded[1]["Data"],
        json!({ "id": "1", "ssn": "'***'", "head": "'***'", "mail": hash, "state": "'paid'" })
    );
}

#[test]
fn loads_work_with_a_remote_source_a_broker_and_lanes() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY, version INT); INSERT t SELECT seq, 1 FROM seq_1_to_300");
    let sshd = Sshd::start();
    let rabbit = Rabbit::start("");
    let over_sftp =
        database.reach(&crate::remote::over_sftp(&sshd, sshd.port, &database.logs())).with("SNAPSHOT", "initial");
    over_sftp.with("PRODUCER_HOST", rabbit.url()).once().ok();
    let messages: Vec<_> = rabbit.take("dumont").iter().map(|message| message.json()).collect();
    assert!(Consumer::of(&messages).rows("t", 2) == select(&mut database, "t"));

    // Loaded rows are slow to arrive, and their later changes must not overtake them in another lane.
    let receiver = Receiver::start(None, |request| {
        if request.json()["Snapshot"] == true {
            std::thread::sleep(Duration::from_millis(15));
        }
        "200 OK".into()
    });
    let binferry = database
        .loader()
        .with("SNAPSHOT_CHUNK_ROWS", "20")
        .with("PRODUCER_HOST", format!("http://127.0.0.1:{}/", receiver.port));
    let mut poller = binferry.with("SNAPSHOT_ROWS_PER_SECOND", "300").start();
    wait_for("the load", || {
        database.run("UPDATE t SET version = version + 1 WHERE id % 10 = 0");
        (binferry.assert_no_error() || binferry.text("log").contains("loaded d.t")).then_some(())
    });
    poller.end(Signal::TERM);
    binferry.once().ok();
    let messages: Vec<_> = receiver.accepted().iter().map(|request| request.json()).collect();
    assert!(Consumer::of(&messages).rows("t", 2) == select(&mut database, "t"));
}

#[test]
fn progress_is_shown_and_other_tables_keep_flowing() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t SELECT seq FROM seq_1_to_9000; ANALYZE TABLE t");
    let port = free_port();
    let binferry = database.loader().with("SNAPSHOT_ROWS_PER_SECOND", "100").with("MONITOR_ADDR", port.to_string());
    let _poller = binferry.start();
    binferry.await_lines(30);
    database.run("CREATE TABLE other (n INT); INSERT other VALUES (1)");
    wait_for("the other table", || binferry.text("out").contains("\"other\"").then_some(()));
    let load = json_lines(&get(port, "/stats").unwrap().1).remove(0)["load"].take();
    assert!(
        load["name"] == "d.t"
            && load["estimated_rows"].as_u64() > Some(5000)
            && load["seconds_left"].as_f64() > Some(1.0),
        "{load}"
    );
    assert!(get(port, "/metrics").unwrap().1.contains("binferry_snapshot_loads 1"));
    binferry.await_log("loading d.t: rows=");
    assert_eq!(
        database
            .rows("SELECT COUNT(*) FROM information_schema.innodb_trx WHERE trx_started < NOW() - INTERVAL 5 SECOND")
            [0][0],
        "0"
    );

    binferry.run(["snapshot", "--cancel", "d.t"]).ok();
    binferry.await_log("the load of d.t is cancelled");
    assert!(!binferry.text("out").contains("SNAPSHOT END"));
}

#[test]
fn what_would_make_a_load_wrong_is_refused_by_name_with_nothing_sent() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    let binferry = database.loader();
    Binferry::on(database.logs()).with("SNAPSHOT", "initial").once().fails(2, &["SNAPSHOT", "DATABASE_HOST"]);
    for (spoil, mend, phrase) in [
        ("SET GLOBAL binlog_format = MIXED", "SET GLOBAL binlog_format = ROW", "set binlog_format=ROW"),
        ("SET GLOBAL binlog_row_image = MINIMAL", "SET GLOBAL binlog_row_image = FULL", "set binlog_row_image=FULL"),
        ("REVOKE SELECT ON *.* FROM cdc", "GRANT SELECT ON *.* TO cdc", "GRANT SELECT ON `d`.* TO 'cdc'@'%'"),
    ] {
        database.run(spoil);
        assert!(binferry.run(["check"]).fails(2, &[]).stdout.contains(phrase), "{phrase}");
        assert_eq!(binferry.once().fails(2, &[phrase]).stdout, "");
        database.run(mend);
    }
    assert_equal_to_select(&binferry.once().messages(), &mut database, "t");

    let mut stranger = Database::start(&format!("{WITH_GTIDS} --server-id=2"));
    stranger.run("CREATE TABLE t (id INT PRIMARY KEY)");
    let mixed_up = stranger.loader().with("BINLOG_SOURCE", database.logs()).with("RETRY_TIMEOUT", "0.1");
    assert_eq!(mixed_up.once().fails(75, &["must be the server that writes"]).stdout, "");
}
