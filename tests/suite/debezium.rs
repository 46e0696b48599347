//! Debezium's envelope, its options, and what it cannot express.

use serde_json::{Value, json};

use crate::support::binferry::{Binferry, fixture};
use crate::support::database::{Database, WITH_GTIDS, is_mysql};
use crate::support::http::{Receiver, Request};

pub fn debezium(binferry: &Binferry) -> Binferry {
    binferry.with_all("OUTPUT_FORMAT=debezium; DEBEZIUM_TOPIC_PREFIX=srv; DEBEZIUM_INCLUDE_SCHEMA_CHANGES=false")
}

/// Each row's `op`, and a transaction's start and end as `[` and `]`.
pub fn outline(messages: &[Value]) -> String {
    let mark = |message: &Value| match (message["op"].as_str(), message["status"].as_str()) {
        (Some(operation), _) => operation.to_owned(),
        (_, Some(status)) => if status == "BEGIN" { "[" } else { "]" }.to_owned(),
        _ => "D".to_owned(),
    };
    messages.iter().map(mark).collect()
}

fn keys(object: &Value) -> String {
    object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn the_envelope_has_every_key_in_its_order() {
    let mut database = Database::start(&format!("{WITH_GTIDS} --loose-binlog-rows-query-log-events=ON"));
    database.run("CREATE TABLE t (id INT PRIMARY KEY, s TEXT); INSERT t VALUES (1, 'a'), (2, NULL)");
    let gtid = database.gtids().replace(":1-", ":");
    database.run(
        "UPDATE t SET s = 'b' WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2; DELETE FROM t WHERE id = 1; TRUNCATE t",
    );
    let binferry = debezium(&Binferry::new());
    let messages = binferry.read(database.logs()).messages();
    let images: Value =
        messages.iter().map(|message| json!([message["op"], message["before"], message["after"]])).collect();
    let row = |id: u8, s: Option<&str>| json!({ "id": id, "s": s });
    let expected = json!([
        ["c", null, row(1, Some("a"))],
        ["c", null, row(2, None)],
        ["u", row(1, Some("a")), row(1, Some("b"))],
        ["d", row(2, None), null],
        ["c", null, row(3, None)],
        ["d", row(1, Some("b")), null],
        ["t", null, null],
    ]);
    assert_eq!(images, expected);

    let second = &messages[1];
    assert_eq!(keys(second), "before after source transaction op ts_ms ts_us ts_ns");
    let source = &second["source"];
    assert_eq!(
        keys(source),
        "version connector name ts_ms snapshot db sequence ts_us ts_ns table server_id gtid file pos row thread query"
    );
    let connector = if is_mysql() { "mysql" } else { "mariadb" };
    let shown = ["connector", "name", "snapshot", "db", "table", "server_id", "gtid", "file", "row", "query"]
        .map(|key| &source[key]);
    assert_eq!(json!(shown), json!([connector, "srv", "false", "d", "t", 1, gtid, "mariadb-bin.000001", 1, null]));
    let events = database.rows(&format!("SHOW BINLOG EVENTS FROM {} LIMIT 1", source["pos"]));
    assert!(events[0][2].starts_with("Write_rows"));
    let times = |object: &Value| ["ts_ms", "ts_us", "ts_ns"].map(|key| object[key].as_u64().unwrap());
    for [millis, micros, nanos] in [times(source), times(second)] {
        assert!(millis == micros / 1000 && micros == nanos / 1000 && millis.abs_diff(times(second)[0]) < 600_000);
    }
    assert_eq!(messages.iter().any(|message| times(&message["source"])[1] % 1_000_000 != 0), is_mysql());

    let with = |settings: &str| binferry.with_all(settings).read(database.logs()).messages();
    assert_eq!(with("DEBEZIUM_INCLUDE_QUERY=true")[1]["source"]["query"], "INSERT t VALUES (1, 'a'), (2, NULL)");
    assert_eq!(outline(&with("DEBEZIUM_SKIPPED_OPERATIONS=none")), "ccudcdt");
    assert_eq!(outline(&with("DEBEZIUM_SKIPPED_OPERATIONS=t")), "ccudcd");
    assert_eq!(outline(&with("DEBEZIUM_SKIPPED_OPERATIONS=u, d")), "cct");
    assert_eq!(outline(&with("DEBEZIUM_INCLUDE_SCHEMA_CHANGES=")), "DDccudcdt");
}

#[test]
fn transactions_are_framed_and_counted_however_they_are_cut() {
    let mut database = Database::start(WITH_GTIDS);
    database.run(
        "CREATE TABLE a (id INT PRIMARY KEY); CREATE TABLE b (id INT); CREATE TABLE hidden (id INT); INSERT hidden VALUES (1);
         BEGIN; INSERT a VALUES (0); INSERT b SELECT seq FROM seq_1_to_3000; UPDATE a SET id = 1; INSERT hidden VALUES (2); COMMIT;
         TRUNCATE b; DELETE FROM a",
    );
    let binferry = debezium(&Binferry::new()).with_all(
        "DEBEZIUM_PROVIDE_TRANSACTION_METADATA=true; DEBEZIUM_SKIPPED_OPERATIONS=none; EXCLUDE_TABLES=hidden",
    );
    for chunk in ["1", "1M"] {
        let messages = binferry.with("CHUNK_BYTES", chunk).read(database.logs()).messages();
        assert_eq!(outline(&messages), format!("[{}dc]t[d]", "c".repeat(3001)));
        let id = &messages[1]["source"]["gtid"];
        assert_eq!(keys(&messages[0]), "status id event_count data_collections ts_ms");
        assert!(
            messages[0]["id"] == *id && messages[0]["event_count"].is_null() && messages[3005]["transaction"].is_null()
        );
        for (index, in_table) in [(1, 1), (2, 1), (3001, 3000), (3002, 2), (3003, 3)] {
            let order = json!({ "id": id, "total_order": index, "data_collection_order": in_table });
            assert_eq!(messages[index]["transaction"], order);
        }
        let counts =
            json!([{ "data_collection": "d.a", "event_count": 3 }, { "data_collection": "d.b", "event_count": 3000 }]);
        assert!(messages[3004]["event_count"] == 3003 && messages[3004]["data_collections"] == counts);
        assert_eq!(messages[3007]["transaction"]["total_order"], 1);
    }
}

#[test]
fn schema_changes_describe_the_table_and_show_no_masked_label() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (a INT UNSIGNED NOT NULL, n DECIMAL(7,2), e ENUM('x', 'it''s'), s VARCHAR(9) CHARSET latin1, UNIQUE (a));
         ALTER TABLE t ADD secret SET('hunter2'); RENAME TABLE t TO u; DROP TABLE u",
    );
    let binferry = Binferry::new().with_all("OUTPUT_FORMAT=debezium; MASK_COLUMNS=d.*.secret");
    let run = binferry.read(database.logs()).ok();
    assert!(!run.stdout.contains("hunter2"));
    let messages = run.messages();
    assert_eq!(keys(&messages[1]), "source ts_ms databaseName schemaName ddl tableChanges");
    assert!(messages[0]["tableChanges"] == json!([]) && messages[0]["source"]["table"].is_null());
    let changes: Value = messages[1..]
        .iter()
        .map(|message| json!([message["tableChanges"][0]["type"], message["tableChanges"][0]["id"]]))
        .collect();
    let expected = json!([
        ["CREATE", r#""d"."t""#],
        ["ALTER", r#""d"."t""#],
        ["ALTER", r#""d"."t","d"."u""#],
        ["DROP", r#""d"."u""#]
    ]);
    assert_eq!(changes, expected);
    let table = &messages[1]["tableChanges"][0]["table"];
    assert!(
        table["primaryKeyColumnNames"] == json!(["a"])
            && messages[1]["ddl"].as_str().unwrap().starts_with("CREATE TABLE t")
    );
    let facts = |column: &Value| {
        json!(["typeName", "jdbcType", "length", "scale", "optional", "enumValues"].map(|key| &column[key]))
    };
    let expected = json!([
        ["INT UNSIGNED", 4, null, null, false, null],
        ["DECIMAL", 3, 7, 2, true, null],
        ["ENUM", 1, 1, null, true, ["'x'", "'it''s'"]],
        ["VARCHAR", 12, 9, null, true, null],
    ]);
    assert_eq!(table["columns"].as_array().unwrap().iter().map(facts).collect::<Value>(), expected);
    assert_eq!(table["columns"][3]["charsetName"], "latin1");
}

#[test]
fn what_the_format_cannot_express_stops_the_run_and_fails_the_check() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, a INT, b INT); INSERT t VALUES (1, 1, 1)");
    for (sql, cause, cure, way_past) in [
        (
            "SET binlog_format = STATEMENT; UPDATE t SET a = 2; SET binlog_format = ROW",
            "as SQL text",
            "binlog_format=ROW",
            "STATEMENT_EVENTS=skip",
        ),
        (
            "SET binlog_row_image = MINIMAL; UPDATE t SET a = 3; SET binlog_row_image = FULL",
            "lacks the column",
            "binlog_row_image=FULL",
            "EXCLUDE_TABLES=t",
        ),
        (
            "SET sql_log_bin = 0; CREATE TABLE u (n INT); SET sql_log_bin = 1; INSERT u VALUES (1)",
            "numbered columns",
            "SCHEMA_FILE",
            "EXCLUDE_TABLES=u",
        ),
    ] {
        let binferry = debezium(&Binferry::on(database.logs())).with("START_FROM", database.position());
        binferry.run(["check"]).ok();
        database.run(&format!("UPDATE t SET b = b + 1; {sql}"));
        let checked = binferry.run(["check"]).fails(1, &[]).stdout;
        assert!(checked.contains(cause) && checked.contains(cure), "{checked}");
        assert_eq!(binferry.once().fails(1, &[cause, cure]).stdout.lines().count(), 1);
        assert_eq!(binferry.with_all(way_past).once().ok().stdout, "");
    }
    let binferry = database.reach(&debezium(&Binferry::on("server"))).with("START_FROM", "latest");
    binferry.run(["check"]).ok();
    for (setting, value, wanted) in [("binlog_row_image", "MINIMAL", "FULL"), ("binlog_format", "MIXED", "ROW")] {
        database.run(&format!("SET GLOBAL {setting} = {value}"));
        assert!(binferry.run(["check"]).fails(2, &[]).stdout.contains(&format!("set {setting}={wanted}")));
    }
}

#[test]
fn a_wrong_mode_or_an_unknown_option_is_refused() {
    let people = fixture("values-people");
    for (setting, choices) in [
        ("DEBEZIUM_DECIMAL_HANDLING_MODE=exact", "precise, double, string"),
        ("DEBEZIUM_BIGINT_UNSIGNED_HANDLING_MODE=string", "long, precise"),
        ("DEBEZIUM_TIME_PRECISION_MODE=adaptive", "connect, isostring"),
        ("DEBEZIUM_BINARY_HANDLING_MODE=raw", "bytes, base64"),
        ("DEBEZIUM_SKIPPED_OPERATIONS=r", "c, u, d, t, none"),
        ("DEBEZIUM_TOPIC_PREFIX=a b", "letters"),
        ("DEBEZIUM_COLUMN_EXCLUDE_LIST=hunter2", "is no setting"),
    ] {
        let name = setting.split('=').next().unwrap();
        debezium(&Binferry::new()).with_all(setting).read(&people).fails(2, &[name, choices]).never_says(&["hunter2"]);
        Binferry::new().with_all(setting).read(&people).ok();
    }
}

#[test]
fn ids_ascend_through_a_table_that_is_made_from_a_query() {
    let mut database = Database::start(WITH_GTIDS);
    database.run("CREATE TABLE t SELECT 1 AS n");
    let receiver = Receiver::start(None, |_| "200 OK".into());
    Binferry::on(database.logs())
        .with_all("OUTPUT_FORMAT=debezium; DEBEZIUM_PROVIDE_TRANSACTION_METADATA=true; HTTP_LANES=1")
        .with("PRODUCER_HOST", format!("http://127.0.0.1:{}", receiver.port))
        .once()
        .ok();
    let requests = receiver.accepted();
    assert_eq!(outline(&requests.iter().map(Request::json).collect::<Vec<_>>()), "DD[c]");
    assert!(requests.is_sorted_by(|a, b| a.headers["idempotency-key"] < b.headers["idempotency-key"]));
}

/// The key of the table after each statement on it.
fn described_keys(binferry: &Binferry) -> Value {
    let messages = binferry.with_all("OUTPUT_FORMAT=debezium; REPLAY=1").once().ok().messages();
    let tables = messages.iter().map(|message| &message["tableChanges"][0]["table"]).filter(|table| table.is_object());
    tables.map(|table| table["primaryKeyColumnNames"].clone()).collect()
}

#[test]
fn a_unique_key_stands_in_while_it_holds_and_in_the_servers_order() {
    let mut database = Database::start("");
    let hashed = if is_mysql() { "" } else { "UNIQUE (note)," };
    database.run(&format!(
        "CREATE TABLE t (note TEXT NOT NULL, url VARCHAR(200) NOT NULL, code INT NOT NULL, {hashed} UNIQUE (url(100)), UNIQUE (code))"
    ));
    assert_eq!(database.rows("SHOW INDEX FROM t")[0][4], "code");
    assert_eq!(described_keys(&Binferry::on(database.logs())), json!([["code"]]));

    database.run(
        "CREATE TABLE u (n INT, email INT NOT NULL); RESET MASTER;
         ALTER TABLE u COMMENT 'a'; ALTER TABLE u ADD UNIQUE (email); ALTER TABLE u ADD INDEX plain (email)",
    );
    let binferry = database.reach(&Binferry::on(database.logs()));
    let keys = || described_keys(&binferry).as_array().unwrap().clone();
    assert_eq!(json!(keys()), json!([[], ["email"], ["email"]]));
    database.run("ALTER TABLE u DROP INDEX email");
    assert_eq!(keys().last(), Some(&json!([])));
}

#[test]
fn the_check_names_a_generated_column_that_the_log_will_lack() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT PRIMARY KEY, n INT, twice INT AS (n * 2)); INSERT t (id, n) VALUES (1, 1)");
    let binferry = database.reach(&debezium(&Binferry::on(database.logs())));
    let is_named = |binferry: &Binferry| binferry.run(["check"]).ok().stdout.contains("lacks twice");
    let excluding = binferry.with("EXCLUDE_COLUMNS", "d.t.twice");
    assert!(!is_named(&excluding));
    let was_named = is_named(&binferry);
    database.run("UPDATE t SET n = 2; DELETE FROM t");
    assert_eq!(binferry.once().code != Some(0), was_named);
    excluding.once().ok();
}
