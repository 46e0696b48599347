//! What lets a consumer apply changes with no knowledge of the schema.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::binferry::Binferry;
use crate::support::database::{Database, WITH_GTIDS};
use crate::support::oracle::{Rows, image, select};

const OPTIONS: &str = "OUTPUT_PRIMARY_KEY_COLUMNS=true; OUTPUT_COMMIT_INFO=true";

#[test]
fn a_consumer_that_knows_no_table_applies_whole_transactions() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (a INT, b INT, n INT, PRIMARY KEY (b, a)); CREATE TABLE hidden (id INT);
         INSERT t SELECT seq % 3, seq, 0 FROM seq_1_to_30000;
         BEGIN; UPDATE t SET b = -b WHERE b < 5; DELETE FROM t WHERE b > 29000; INSERT hidden VALUES (1); COMMIT;
         ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (b); UPDATE t SET n = 1 WHERE b = 7",
    );
    let binferry = Binferry::new().with_all(OPTIONS).with_all("EXCLUDE_TABLES=hidden; OUTPUT_GTID_POSITION=1");
    let messages = binferry.read(database.logs()).messages();
    let commits: Vec<_> =
        (1..).zip(&messages).filter(|(_, message)| message["Commit"] == true).map(|(count, _)| count).collect();
    assert_eq!(commits, [30_000, 31_004, 31_005]);
    assert_eq!((&messages[0]["PrimaryKey"], &messages[31_004]["PrimaryKey"]), (&json!(["b", "a"]), &json!(["b"])));
    assert!(messages == binferry.with("CHUNK_BYTES", "5000").read(database.logs()).messages());

    let mut copy = BTreeMap::new();
    for message in &messages[..31_004] {
        let key_in = |side: &str| -> Vec<String> {
            message["PrimaryKey"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| message[side][name.as_str().unwrap()].to_string())
                .collect()
        };
        copy.remove(&key_in("Old"));
        if let Some(row) = image(message, "Data") {
            copy.insert(key_in("Data"), row);
        }
    }
    database.run("UPDATE t SET n = 0");
    assert!(copy.into_values().map(|row| (row, 1)).collect::<Rows>() == select(&mut database, "t"));
}

#[test]
fn a_key_that_cannot_tell_rows_apart_is_not_named() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t (a INT, b INT, PRIMARY KEY (a, b)); INSERT t VALUES (1, 2)");
    let key_with = |database: &Database, settings: &str| -> Value {
        let messages = Binferry::new().with_all(OPTIONS).with_all(settings).read(database.logs()).messages();
        messages.last().unwrap().get("PrimaryKey").unwrap().clone()
    };
    assert_eq!(key_with(&database, "HASH_COLUMNS=d.t.b; HASH_KEY=a long enough secret key"), json!(["a", "b"]));
    assert_eq!(key_with(&database, "MASK_COLUMNS=d.t.b"), json!([]));
    assert_eq!(key_with(&database, "EXCLUDE_COLUMNS=d.t.b"), json!([]));

    let loaded = database.loader().with_all(OPTIONS).once().messages();
    assert_eq!(loaded[1]["PrimaryKey"], json!(["a", "b"]));
    assert!(loaded.len() == 3 && loaded.iter().all(|message| message["Commit"] == true), "{loaded:?}");

    database.purge();
    database.run("INSERT t VALUES (3, 4)");
    assert_eq!(key_with(&database, ""), Value::Null);
}
