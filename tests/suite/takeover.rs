//! Under Maxwell's configuration, nothing is lost by default.

use lapin::types::FieldTable;
use serde_json::Value;

use crate::support::binferry::{Binferry, Run};
use crate::support::database::Database;
use crate::support::rabbit::{Rabbit, Received};

fn configured(database: &Database, options: &str) -> Binferry {
    let binferry = Binferry::new();
    let account = format!("host=127.0.0.1\nport={}\nuser=cdc\npassword=p@ss $word\n", database.port);
    binferry.write("config.properties", account + &options.replace(' ', "\n"));
    binferry
}

fn once(binferry: &Binferry) -> Run {
    binferry.run(["--once", "--config", "config.properties"])
}

fn ids(messages: &[Value]) -> Vec<i64> {
    messages.iter().map(|message| message["data"]["id"].as_i64().unwrap()).collect()
}

#[test]
fn a_first_start_begins_at_maxwells_position_or_asks_for_one() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    // Maxwell saves the offset of a transaction's last event.
    let xid = database.rows("SHOW BINLOG EVENTS").pop().unwrap().remove(1);
    database.run("INSERT t VALUES (2)");
    let binferry = configured(&database, "producer=stdout");
    once(&binferry).fails(2, &["maxwell.positions", "init_position", "START_FROM"]);
    binferry.run(["check", "--config", "config.properties"]).fails(2, &[]);
    database.run(&format!(
        "CREATE DATABASE maxwell; CREATE TABLE maxwell.positions (server_id INT UNSIGNED, binlog_file VARCHAR(255),
           binlog_position INT UNSIGNED, gtid_set VARCHAR(4096), client_id VARCHAR(255));
         INSERT maxwell.positions VALUES (1, 'mariadb-bin.000001', {xid}, NULL, 'maxwell'),
           (1, 'mariadb-bin.000001', 4, NULL, 'other'), (2, 'mariadb-bin.000001', 4, NULL, 'maxwell')"
    ));
    assert_eq!(ids(&once(&binferry).messages()), [2]);
    database.run("INSERT t VALUES (3)");
    assert_eq!(ids(&once(&binferry).messages()), [3]);
    database.run("INSERT t VALUES (4)");
    std::fs::remove_dir_all(binferry.path("binferry-state")).unwrap();
    assert_eq!(ids(&once(&binferry).messages()), [2, 3, 4]);
}

#[test]
fn a_message_that_no_queue_takes_is_waited_with() {
    let rabbit = Rabbit::start("");
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY); INSERT t VALUES (1)");
    let options = format!(
        "producer=rabbitmq rabbitmq_host=127.0.0.1 rabbitmq_port={} rabbitmq_user=admin rabbitmq_pass=s3cret \
         rabbitmq_exchange_type=topic",
        rabbit.port
    );
    let binferry = configured(&database, &options).with_all("START_FROM=earliest; PRODUCER_TIMEOUT=2");
    assert_ne!(once(&binferry).code, Some(0));
    rabbit.declare("all", true, FieldTable::default());
    let bound = rabbit.try_on_channel(async |channel| {
        channel.queue_bind("all".into(), "maxwell".into(), "#".into(), Default::default(), Default::default()).await
    });
    bound.unwrap();
    database.run("INSERT t VALUES (2)");
    once(&binferry).ok();
    assert_eq!(ids(&rabbit.take("all").iter().map(Received::json).collect::<Vec<_>>()), [1, 2]);
}
