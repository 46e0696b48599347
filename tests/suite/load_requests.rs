//! Loads that are asked for: by `binferry snapshot`, and through Maxwell's bootstrap table.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::binferry::{Binferry, column, json_lines};
use crate::support::consumer::count_of;
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::{Process, wait_until};

fn follower(database: &Database) -> Binferry {
    database.loader().with_all("SNAPSHOT=never; START_FROM=latest")
}

fn states(binferry: &Binferry) -> Vec<Value> {
    json_lines(&binferry.run(["snapshot", "--list", "--json"]).ok().stdout)
        .iter()
        .map(|load| load["state"].clone())
        .collect()
}

#[test]
fn a_request_is_kept_listed_served_once_and_can_be_cancelled() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT t SELECT seq, 'é' FROM seq_1_to_3000;
         CREATE TABLE `o.d``d` (id INT PRIMARY KEY); INSERT `o.d``d` VALUES (7)",
    );
    let binferry = follower(&database);
    binferry.run(["snapshot", "d.`o.d``d`"]).ok();
    binferry.run(["snapshot", "d.t", "--where", "id = 5 OR id > 2998 AND s = 'é' -- why"]).ok();
    let unwanted = json_lines(&binferry.run(["snapshot", "d.t", "--json"]).ok().stdout).remove(0);
    assert_eq!(states(&binferry), ["waiting"; 3]);
    binferry.run(["snapshot", "--cancel", unwanted["id"].as_str().unwrap()]).ok();
    assert_eq!(binferry.run(["--once", "--replay"]).ok().stdout, "");
    assert_eq!(
        column(&binferry.with("SNAPSHOT_CHUNK_ROWS", "2").once().messages(), "id"),
        ["-", "7", "-", "5", "2999", "3000"]
    );
    assert_eq!(states(&binferry), ["done"; 2]);
    assert_eq!(binferry.once().ok().stdout, "");

    let _poller = binferry.with("SNAPSHOT_ROWS_PER_SECOND", "50").start();
    binferry.run(["snapshot", "d.t"]).ok();
    binferry.await_lines(10);
    assert!(binferry.run(["snapshot", "--list"]).ok().stdout.contains("loading"));
    binferry.run(["snapshot", "--cancel", "d.t"]).ok();
    binferry.await_log("the load of d.t is cancelled");
    binferry.run(["snapshot", "--cancel", "d.t"]).fails(2, &["no load"]);
}

#[test]
fn a_bad_request_is_refused_and_one_that_goes_bad_does_not_stop_the_stream() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT); CREATE VIEW v AS SELECT 1");
    let binferry = follower(&database);
    for (arguments, phrase) in [
        (&["d.t", "d.nowhere"][..], "d.nowhere cannot be loaded: there is no such table"),
        (&["t"], "write DB.TABLE"),
        (&["d.v"], "it is a view"),
        (&["mysql.user"], "the filters leave it out"),
        (&["d.t", "--where", "m = 1"], "Unknown column 'm'"),
        (&["d.t", "--where", "n = 'open"], "is not valid"),
        (&["d.t", "--where", "1) OR (1"], "parentheses"),
        (&["d.t", "--where", "1; DROP TABLE t"], "semicolon"),
    ] {
        binferry.run([&["snapshot"], arguments].concat()).fails(2, &[phrase]);
    }
    Binferry::on(database.logs()).run(["snapshot", "d.t"]).fails(2, &["Set DATABASE_HOST"]);
    assert_eq!(states(&binferry).len(), 0);

    binferry.once().ok();
    binferry.run(["snapshot", "d.t", "--where", "n = 1"]).ok();
    database.run("ALTER TABLE t DROP n; INSERT t VALUES (1)");
    assert!(binferry.run(["check"]).fails(2, &[]).stdout.contains("Unknown column 'n'"));
    assert_eq!(column(&json_lines(&binferry.once().fails(2, &["Unknown column 'n'"]).stdout), "id"), ["1"]);
    assert_eq!(states(&binferry), ["failed"]);
    binferry.once().ok();
}

fn maxwell(database: &mut Database, more: &str) -> Binferry {
    database.run(
        "CREATE TABLE t (id INT PRIMARY KEY, s TEXT); GRANT ALL ON maxwell.* TO cdc; GRANT LOCK TABLES ON d.* TO cdc",
    );
    let binferry = Binferry::new().with("START_FROM", "latest");
    binferry.write(
        "config.properties",
        format!("host=127.0.0.1\nport={}\nuser=cdc\npassword=p@ss $word\n{more}", database.port),
    );
    binferry
}

fn start(binferry: &Binferry, arguments: &str) -> Process {
    let append = |name| std::fs::File::options().append(true).create(true).open(binferry.path(name)).unwrap();
    Process::start(binferry.command(&[]).args(arguments.split(' ')).stdout(append("out")).stderr(append("log")))
}

#[test]
fn maxwells_bootstrap_has_its_messages_its_table_and_its_flags() {
    let mut database = Database::start(WITH_GTIDS);
    let binferry = maxwell(&mut database, "output_primary_key_columns=true\noutput_binlog_position=true");
    database.run("INSERT t VALUES (1, 'a'), (2, 'b')");
    let mut poller = start(&binferry, "--config config.properties");
    let port = database.port.to_string();
    let flags =
        ["--host", "127.0.0.1", "--port", &port, "--user", "cdc", "--password", "p@ss $word", "--log_level", "info"];
    let request =
        ["maxwell-bootstrap", "--database", "d", "--table", "t", "--where", "s = 'b'", "--comment", "it's \"x\""];
    binferry.run([&request[..], &flags].concat()).ok().says(&["rows=1"]);
    poller.end(Signal::TERM);
    let mut messages = json_lines(&binferry.text("out"));
    messages.iter_mut().for_each(|message| _ = message.as_object_mut().unwrap().shift_remove("ts").unwrap());
    let message = |kind: &str, key: Value, data: Value| {
        json!({ "database": "d", "table": "t", "type": kind, "comment": "it's \"x\"", "primary_key_columns": key, "data": data }).to_string()
    };
    assert_eq!(
        messages.iter().map(Value::to_string).collect::<Vec<_>>(),
        [
            message("bootstrap-start", json!(["id"]), json!({})),
            message("bootstrap-insert", json!(["id"]), json!({ "id": 2, "s": "b" })),
            message("bootstrap-complete", json!([]), json!({})),
        ]
    );

    database.run(
        "UPDATE maxwell.bootstrap SET is_complete = 0, where_clause = NULL;
         INSERT maxwell.bootstrap (database_name, table_name, client_id, started_at) VALUES
           ('d', 't', 'another', NULL), ('d', 't', 'maxwell', NOW() + INTERVAL 1 DAY), ('d', 'nowhere', 'maxwell', NULL)",
    );
    let once = ["--config", "config.properties", "--once"];
    assert_eq!(binferry.with("BOOTSTRAPPER", "none").run(once).ok().stdout, "");
    let again = json_lines(&binferry.run(once).fails(2, &["d.nowhere"]).stdout);
    assert_eq!(again.len(), 4);
    let progress =
        "SELECT GROUP_CONCAT(is_complete, inserted_rows, completed_at IS NOT NULL ORDER BY id) FROM maxwell.bootstrap";
    assert_eq!(database.rows(progress)[0][0], "121,000,000,101");
    let command =
        |arguments: &str| binferry.run(format!("maxwell-bootstrap --config config.properties {arguments}").split(' '));
    command("--monitor 1").ok().says(&["rows=2"]);
    command("--abort 3").ok();
    command("--monitor 3").fails(2, &["no request 3"]);
}

#[test]
fn a_sync_bootstrap_holds_the_stream_and_an_async_one_does_not() {
    for (mode, is_interleaved) in [("sync", false), ("async", true)] {
        let mut database = Database::start(WITH_GTIDS);
        let binferry = maxwell(&mut database, &format!("bootstrapper={mode}"));
        database.run("INSERT t SELECT seq, '' FROM seq_1_to_1200; CREATE TABLE other (n INT)");
        let binferry = binferry.with_all("SNAPSHOT_ROWS_PER_SECOND=400; CHUNK_BYTES=500");
        let _poller = start(&binferry, "--config config.properties");
        let _request = start(&binferry, "maxwell-bootstrap --config config.properties --database d --table t");
        binferry.await_lines(2);
        wait_until("the bootstrap to end", || {
            database.run("INSERT other VALUES (1)");
            binferry.text("out").contains("bootstrap-complete")
        });
        let output = binferry.text("out");
        let during = output.split_once("bootstrap-complete").unwrap().0;
        assert_eq!(during.contains("\"other\""), is_interleaved, "{mode}");
        assert_eq!(during.matches("bootstrap-insert").count(), 1200);
    }
}

#[test]
fn a_state_that_is_older_than_loads_takes_a_request() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    let binferry = database.loader().with_all("SNAPSHOT=never");
    assert_eq!(binferry.once().messages().len(), 1);
    assert_eq!(binferry.with("SNAPSHOT", "initial").once().messages().len(), 0);
    binferry.run(["snapshot", "d.t"]).ok();
    assert_eq!(count_of(&binferry.once().messages(), "SNAPSHOT END"), 1);
}
