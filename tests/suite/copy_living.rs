//! A copy with readers, and with what users have built on it.

use std::process::{Command, Stdio};

use crate::support::copy::{Copy, Target, start_source};
use crate::support::database::Database;
use crate::support::postgres::Postgres;
use crate::support::{Process, free_port, output_of, wait_until};

const NEEDS_LOAD: &str = "ALTER TABLE t ADD at DATETIME DEFAULT CURRENT_TIMESTAMP";

fn source_with_rows() -> Database {
    let mut source = start_source("");
    source.run(
        "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT t SELECT seq, seq FROM seq_1_to_400; CREATE TABLE u LIKE t",
    );
    source
}

fn loaded_in_postgres(source: &Database) -> Copy {
    let copy = Copy::new(source, Target::postgres());
    copy.follow();
    copy
}

fn postgres(copy: &Copy) -> &Postgres {
    let Target::Postgres(postgres) = &copy.target else { panic!("it is another kind") };
    postgres
}

fn run_as(copy: &Copy, user: &str, sql: &str) -> String {
    output_of(postgres(copy).psql(user, "copy").args(["-c", sql])).replace('\0', "")
}

#[test]
fn readers_see_the_old_rows_until_a_load_has_ended() {
    let mut source = source_with_rows();
    for (number, mut copy) in Copy::in_all(&source).into_iter().enumerate() {
        copy.follow();
        let index = if matches!(copy.target, Target::Sqlite(_)) { "d.mine ON t" } else { "mine ON d.t" };
        copy.target.run(&format!("CREATE INDEX {index} (n)"));
        source.run(&NEEDS_LOAD.replace(" at ", &format!(" at{number} ")));
        let slow = copy.binferry.with_all("SNAPSHOT_CHUNK_ROWS=50; SNAPSHOT_ROWS_PER_SECOND=200");
        let _poller = slow.start();
        let mut looks_during_load = 0;
        wait_until("the load", || {
            assert_eq!(copy.target.value("SELECT COUNT(*) FROM d.t"), "400");
            looks_during_load += u32::from(slow.run(["status"]).stdout.contains("loading        d.t"));
            slow.text("log").contains("loaded d.t")
        });
        copy.verify();
        assert!(looks_during_load > 0);
        let drop_index = if matches!(copy.target, Target::Database(_)) { "mine ON d.t" } else { "d.mine" };
        copy.target.run(&format!("DROP INDEX {drop_index}"));
    }
}

#[test]
fn policies_and_grants_stay_with_a_tables_name() {
    let mut source = source_with_rows();
    let mut copy = loaded_in_postgres(&source);
    run_as(&copy, "postgres", "CREATE USER analyst");
    copy.target.run(
        "GRANT USAGE ON SCHEMA d TO analyst; GRANT SELECT ON d.t TO analyst; ALTER DEFAULT PRIVILEGES IN SCHEMA d GRANT SELECT ON TABLES TO analyst;
         ALTER TABLE d.t ENABLE ROW LEVEL SECURITY; CREATE POLICY one ON d.t USING (id = 1)",
    );
    let shadow = "CREATE TABLE new LIKE t; INSERT new SELECT * FROM t; UPDATE new SET n = n + 1";
    for migration in [
        NEEDS_LOAD.into(),
        format!("{shadow}; RENAME TABLE t TO old, new TO t; DROP TABLE old"),
        format!("{shadow}; RENAME TABLE t TO old; RENAME TABLE new TO t; DROP TABLE old"),
        format!("{shadow}; DROP TABLE t; RENAME TABLE new TO t"),
    ] {
        source.run(&migration);
        wait_until("an end without a parked table", || copy.binferry.once().code == Some(0));
        assert_eq!(run_as(&copy, "analyst", "SELECT COUNT(*) FROM d.t"), "1", "{migration}");
        copy.assert_equal(&mut source, "SELECT id, n FROM d.t");
    }
    source.run("CREATE TABLE later (id INT PRIMARY KEY, t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE)");
    copy.binferry.once().ok();
    assert_eq!(run_as(&copy, "analyst", "SELECT COUNT(*) FROM d.later"), "0");
}

#[test]
fn a_view_or_a_reader_holds_up_only_its_own_table() {
    let mut source = source_with_rows();
    let mut copy = loaded_in_postgres(&source);
    copy.target.run("CREATE VIEW d.v AS SELECT * FROM d.t");
    copy.set(&format!("COPY_LOCK_TIMEOUT=2; EXECUTE_INTERVAL=0.1; MONITOR_ADDR=127.0.0.1:{}", free_port()));
    source.run("ALTER TABLE t MODIFY n BIGINT; INSERT u VALUES (1, 1); DELETE FROM t WHERE id = 1");
    copy.binferry.once().fails(1, &["d.t is parked", "view d.v"]);
    assert_eq!(copy.target.value("SELECT COUNT(*), (SELECT COUNT(*) FROM d.u) FROM d.v"), "400 1");
    assert!(copy.binferry.run(["status"]).ok().stdout.contains("parked         d.t: "));
    let _poller = copy.binferry.start();
    wait_until("ill health", || copy.binferry.run(["health"]).stderr.contains("d.t is parked"));
    copy.target.run("DROP VIEW d.v");
    wait_until("health", || copy.binferry.run(["health"]).code == Some(0));
    copy.verify();

    let mut reader = postgres(&copy).psql("ferry", "copy");
    let _reader =
        Process::start(reader.args(["-c", "BEGIN; SELECT * FROM d.t; SELECT pg_sleep(600)"]).stdout(Stdio::null()));
    let sleeper = "FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    wait_until("the reader", || !copy.target.value(&format!("SELECT pid {sleeper}")).is_empty());
    let session = copy.target.value(&format!("SELECT pid {sleeper}"));
    source.run("ALTER TABLE t ADD m INT; INSERT u VALUES (2, 2)");
    copy.binferry.await_log(&format!("the session {session} has \"d\".\"t\" locked"));
    assert_eq!(copy.target.value("SELECT COUNT(*) FROM d.t"), "399");
    wait_until("the other table's row", || copy.target.value("SELECT COUNT(*) FROM d.u") == "2");
    copy.target.run(&format!("SELECT pg_terminate_backend(pid) {sleeper}"));
    wait_until("the table", || copy.binferry.run(["verify"]).code == Some(0));
}

#[test]
fn a_users_keys_triggers_and_publications_see_updates() {
    let mut source = start_source("");
    source.run(
        "CREATE TABLE p (id INT PRIMARY KEY, email VARCHAR(20) UNIQUE); CREATE TABLE c (id INT PRIMARY KEY, p INT);
         CREATE TABLE t (id INT NOT NULL UNIQUE, n INT); INSERT p VALUES (1, 'a'); INSERT c VALUES (10, 1); INSERT t VALUES (1, 1)",
    );
    let [mut same, mut copy] = Copy::in_both(&source);
    same.follow();
    copy.follow();
    copy.target.run(
        "ALTER TABLE d.c ADD FOREIGN KEY (p) REFERENCES d.p ON DELETE CASCADE; CREATE PUBLICATION pub FOR TABLE d.t",
    );
    same.target.run("CREATE TABLE d.seen (id INT); CREATE TRIGGER d.gone AFTER DELETE ON d.p FOR EACH ROW INSERT d.seen VALUES (OLD.id)");
    source.run("UPDATE p SET email = 'b'; UPDATE t SET n = 2; INSERT p VALUES (2, 'a'); INSERT c VALUES (11, 2)");
    for copy in [&mut same, &mut copy] {
        copy.follow();
        copy.binferry.run(["snapshot", "d.p"]).ok();
        copy.binferry.once().ok();
        copy.assert_equal(&mut source, "SELECT * FROM d.p; SELECT * FROM d.c; SELECT * FROM d.t");
    }
    assert_eq!(same.target.value("SELECT COUNT(*) FROM d.seen"), "0");
}

#[test]
fn tables_that_a_user_has_made_keep_their_definitions() {
    let mut source = start_source("");
    source.run(
        "CREATE TABLE p (id INT PRIMARY KEY, ok BOOLEAN); CREATE TABLE a (id INT PRIMARY KEY, p INT);
         INSERT p VALUES (1, 1), (2, 0); INSERT a VALUES (1, 1)",
    );
    let mut copy = Copy::new(&source, Target::postgres());
    copy.target.run(
        "CREATE TABLE parents (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, ok boolean DEFAULT true, loaded date DEFAULT '2000-01-01');
         CREATE TABLE a (id bigint PRIMARY KEY, p int REFERENCES parents)",
    );
    copy.set("COPY_RENAME=d=public, d.p=parents");
    copy.binferry.once().fails(2, &["did not make", "COPY_TABLES=existing", "COPY_TAKE_OVER"]);
    assert!(copy.binferry.run(["check"]).stdout.contains("did not make"));
    copy.set("COPY_TABLES=existing");
    copy.binferry.once().ok();
    source.run("UPDATE p SET ok = 1 - ok; INSERT p VALUES (3, 1); ALTER TABLE a ADD INDEX (p); ALTER TABLE p ADD n INT DEFAULT 5");
    copy.binferry.once().fails(1, &["d.p is parked", "no column \"n\""]);
    copy.target.run("ALTER TABLE parents ADD n int");
    copy.binferry.once().ok();
    copy.verify();
    assert_eq!(copy.target.value("SELECT * FROM parents ORDER BY id LIMIT 2"), "1 f 2000-01-01 5 2 t 2000-01-01 5");
    source.run("DROP TABLE a");
    copy.binferry.once().ok().says(&["d.a is left as it is"]);
    assert_eq!(copy.target.value("SELECT * FROM a"), "1 1");
}

#[test]
fn verify_writes_nothing_and_compares_types_and_keys() {
    let mut source = source_with_rows();
    let mut copy = Copy::new(&source, Target::postgres());
    copy.binferry.with("INCLUDE_TABLES", "t,u").once().ok();
    copy.set("INCLUDE_TABLES=u, t");
    copy.target.run("ALTER TABLE d.u ALTER n TYPE bigint");
    assert!(
        copy.binferry
            .run(["verify"])
            .fails(1, &["--repair"])
            .stdout
            .contains("\"n\" is bigint in the copy, and should be integer")
    );
    let key = copy.target.value("SELECT conname FROM pg_constraint WHERE conrelid = 'd.u'::regclass AND contype = 'p'");
    copy.target.run(&format!("ALTER TABLE d.u ALTER n TYPE int, DROP CONSTRAINT \"{key}\""));
    assert!(copy.binferry.run(["verify", "--repair"]).fails(1, &["equal now"]).stdout.contains("lacks the unique key"));
    source.run("TRUNCATE u; DROP TABLE t");
    copy.binferry.run(["verify"]).fails(1, &["behind"]);
    assert_eq!(copy.target.value("SELECT COUNT(*) FROM d.t"), "400");
    copy.follow().says(&["d.u is emptied", "d.t is dropped"]);
}

#[test]
fn another_sources_copy_and_a_table_with_the_ledgers_name_are_named() {
    let (source, mut other) = (source_with_rows(), start_source(""));
    let mut copy = loaded_in_postgres(&source);
    other.run(
        "CREATE DATABASE e; CREATE TABLE e.binferry_tables (id INT PRIMARY KEY); INSERT e.binferry_tables VALUES (1)",
    );
    let second = copy.target.binferry_for(&other);
    second.once().fails(2, &["another source", "CLIENT_ID"]).never_says(&["COPY_TAKE_OVER"]);
    second.with("CLIENT_ID", "second").once().ok();
    assert_eq!(copy.target.value("SELECT COUNT(*), (SELECT id FROM e.binferry_tables) FROM d.t"), "400 1");
    let file = Target::sqlite();
    file.binferry_for(&other).with("DATABASE_NAME", "e").once().fails(2, &["e.binferry_tables", "COPY_RENAME"]);
}

#[test]
fn a_database_with_more_tables_than_the_target_has_locks_is_dropped() {
    let mut source = start_source("");
    let mut copy =
        Copy::new(&source, Target::Postgres(Postgres::start("max_locks_per_transaction=64 max_connections=10")));
    source.run("CREATE DATABASE e; CREATE TABLE e.u (id INT PRIMARY KEY)");
    copy.follow();
    (0..400).for_each(|number| {
        source.run(&format!("CREATE TABLE t{number} (id INT PRIMARY KEY, a INT NOT NULL, s TEXT, KEY (a))"))
    });
    source.run("DROP DATABASE d; INSERT e.u VALUES (1)");
    copy.follow();
    assert_eq!(copy.target.value("SELECT id, (SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'd') FROM e.u"), "1 0");
}

#[test]
fn other_clients_of_a_pool_are_left_alone() {
    let mut source = source_with_rows();
    let mut copy = Copy::new(&source, Target::postgres());
    let (port, home) = (free_port(), tempfile::tempdir().unwrap());
    std::fs::set_permissions(home.path(), std::os::unix::fs::PermissionsExt::from_mode(0o777)).unwrap();
    let settings = format!(
        "[databases]\ncopy = host=127.0.0.1 port={} user=ferry password='p@ss $word'\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
         listen_port = {port}\nunix_socket_dir =\nauth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n",
        copy.target.port()
    );
    std::fs::write(home.path().join("ini"), settings).unwrap();
    let mut pooler = Command::new("/usr/sbin/pgbouncer");
    if rustix::process::geteuid().is_root() {
        pooler.args(["--user", "nobody"]);
    }
    let _pooler = Process::start(pooler.arg(home.path().join("ini")).stderr(Stdio::null()));
    wait_until("the pooler", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    copy.target.run("ALTER ROLE ferry SET statement_timeout = '50s'");
    copy.set(&format!("PRODUCER_HOST={}", copy.target.url(port)));
    copy.follow();
    let pooled = |sql: &str| {
        let mut client = postgres(&copy).psql("ferry", "copy");
        output_of(client.args(["--host", "127.0.0.1", "--port", &port.to_string(), "-c", sql])).replace('\0', "")
    };
    let settings = "SELECT current_setting('statement_timeout') || current_setting('search_path')";
    assert_eq!(pooled(settings), "50s\"$user\", public");
    source.run(&format!("UPDATE t SET n = 0; {NEEDS_LOAD}"));
    let binferry = &copy.binferry;
    std::thread::scope(|scope| {
        scope.spawn(|| binferry.once().ok());
        pooled("SELECT pg_sleep(2)");
    });
    copy.verify();
}
