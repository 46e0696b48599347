//! Definitions from another server than the one whose log is read.

use crate::support::binferry::{Binferry, column};
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::free_port;

/// The table is older than the logs of both.
fn primary_and_replica() -> [Database; 2] {
    let mut primary = Database::start(WITH_GTIDS);
    let mut replica = Database::start(&format!("{WITH_GTIDS} --server-id=2 --log-slave-updates"));
    replica.replicate(&primary);
    primary.run("CREATE TABLE t (a INT, b INT); CREATE USER reader IDENTIFIED BY 'r'");
    primary.run("GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO reader");
    replica.await_replication(&mut primary);
    primary.purge();
    replica.purge();
    [primary, replica]
}

/// The account on the log's server may see no table.
fn reader(log_server: &Database, schema_host: &Database) -> Binferry {
    Binferry::on("server").with_all(&format!(
        "DATABASE_HOST=127.0.0.1; DATABASE_PORT={}; DATABASE_USER=reader; DATABASE_PASSWORD=r; SCHEMA_HOST=127.0.0.1;
         SCHEMA_PORT={}; SCHEMA_USER=cdc; SCHEMA_PASSWORD=p@ss $word; SOURCE_TIMEOUT=2; RETRY_TIMEOUT=0.1; REPLAY=1",
        log_server.port, schema_host.port
    ))
}

#[test]
fn definitions_come_from_the_schema_host() {
    let [mut primary, replica] = primary_and_replica();
    primary.run("INSERT t VALUES (1, 2)");
    let binferry = reader(&primary, &replica);
    assert_eq!(column(&binferry.with("SOURCE_TIMEOUT", "30").once().messages(), "b"), ["2"]);
    assert_eq!(column(&binferry.with("SCHEMA_HOST", "").once().messages(), "@2"), ["2"]);
    assert!(binferry.run(["check"]).ok().stdout.contains(&format!("1 tables on 127.0.0.1:{}", replica.port)));
    binferry.with("SCHEMA_PASSWORD", "hunter2").once().fails(2, &["SCHEMA_PASSWORD"]).never_says(&["hunter2"]);
    binferry.with("SCHEMA_PORT", free_port().to_string()).once().fails(75, &["SCHEMA_HOST"]);

    let options = format!(
        "host=127.0.0.1\nport={}\nuser=reader\npassword=r\nbootstrapper=none\nschema_host=127.0.0.1\nschema_port={}\n\
         schema_user=cdc\nschema_password=p@ss $word\nschema_ssl=PREFERRED",
        primary.port, replica.port
    );
    let maxwell = Binferry::new().with("START_FROM", "earliest");
    maxwell.write("c", options);
    assert_eq!(maxwell.run(["--once", "--config", "c"]).messages()[0]["data"]["b"], 2);
}

#[test]
fn a_server_that_is_behind_the_other_gives_no_wrong_name() {
    let [mut primary, mut replica] = primary_and_replica();
    primary.run("INSERT t VALUES (1, 2)");
    replica.await_replication(&mut primary);
    // Its own writes take its numbers past the primary's, and never get there.
    replica.run("STOP REPLICA; CREATE USER a; CREATE USER b; CREATE USER c; CREATE USER d");
    primary.run("ALTER TABLE t RENAME COLUMN b TO c; INSERT t VALUES (3, 4)");
    // The first would name the later row by the old definition, and the second the earlier row by the new one.
    let readers = [reader(&primary, &replica), reader(&replica, &primary)];
    for binferry in &readers {
        let run = binferry.once().fails(75, &[&format!("127.0.0.1:{} is behind", replica.port)]);
        assert_eq!(run.stdout, "");
    }
    replica.run("START REPLICA");
    replica.await_replication(&mut primary);
    for binferry in &readers {
        let messages = binferry.once().messages();
        assert_eq!(column(&messages, "c"), ["-", "4"]);
    }
}
