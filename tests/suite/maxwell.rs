//! Maxwell's format, options and configuration file.

use serde_json::{Value, json};

use crate::support::binferry::{Binferry, fixture, json_lines};
use crate::support::database::Database;

fn maxwell(settings: &str) -> Binferry {
    Binferry::new().with("OUTPUT_FORMAT", "maxwell").with_all(settings)
}

fn keys(message: &Value) -> String {
    message.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ")
}

#[test]
fn every_column_type_has_maxwells_form_on_mariadb() {
    let mut database = Database::start("--sql-mode=");
    let cases = [
        ("TINYINT", "-1", "-1"),
        ("BIGINT UNSIGNED", "18446744073709551615", "18446744073709551615"),
        ("DECIMAL(6,2)", "12.5", "12.50"),
        ("FLOAT", "0.1", "0.1"),
        ("DOUBLE", "1e10", "1.0E10"),
        ("BIT(40)", "4294967296", "4294967296"),
        ("YEAR", "'0000'", "0"),
        ("ENUM('a','b')", "'b'", r#""b""#),
        ("ENUM('a','b')", "'nope'", "null"),
        ("SET('r','w','x')", "'x,r'", r#"["r","x"]"#),
        ("SET('r')", "''", "[]"),
        ("JSON", r#"'{"k":\n[1, 2.50]}'"#, r#"{"k": [1, 2.50]}"#),
        ("POINT", "POINT(3, 2.5)", r#""POINT (3 2.5)""#),
        (
            "GEOMETRY",
            "ST_GeomFromText('GEOMETRYCOLLECTION(MULTIPOINT(1 2,3 4),POLYGON((0 0,0 1,1 1,0 0)))')",
            r#""GEOMETRYCOLLECTION (MULTIPOINT ((1 2), (3 4)), POLYGON ((0 0, 0 1, 1 1, 0 0)))""#,
        ),
        ("BINARY(3)", "X'FF'", r#""/wAA""#),
        ("BLOB", "'hi'", r#""aGk=""#),
        ("VARCHAR(9) CHARSET latin1", r#"'é"''\\'"#, r#""é\"'\\""#),
        ("DATE", "'2024-00-15'", r#""2024-00-15""#),
        ("DATETIME(3)", "'2024-01-02 03:04:05.6'", r#""2024-01-02 03:04:05.600""#),
        ("TIMESTAMP NULL", "0", r#""0000-00-00 00:00:00""#),
        ("TIME(1)", "'-100:00:00.5'", r#""-100:00:00.5""#),
        ("UUID", "'11223344-5566-4788-9900-aabbccddeeff'", r#""11223344-5566-4788-9900-aabbccddeeff""#),
        ("INET6", "'::1'", r#""::1""#),
        ("TEXT", "NULL", "null"),
    ];
    let joined = |part: &dyn Fn(usize) -> String| (0..cases.len()).map(part).collect::<Vec<_>>().join(",");
    database.run(&format!(
        "CREATE TABLE t ({}); INSERT t VALUES ({})",
        joined(&|at| format!("c{at} {}", cases[at].0)),
        joined(&|at| cases[at].1.into())
    ));
    let line = maxwell("").read(database.logs()).ok().stdout;
    assert_eq!(
        line.split_once("\"data\":").unwrap().1,
        format!("{{{}}}}}\n", joined(&|at| format!("\"c{at}\":{}", cases[at].2)))
    );
    let sparse = maxwell("OUTPUT_NULLS=false; OUTPUT_NULL_ZERODATES=true").read(database.logs()).messages().remove(0);
    assert!(
        ["c8", "c19", "c23"].iter().all(|name| sparse["data"].get(name).is_none())
            && sparse["data"]["c17"] == "2024-00-15"
    );

    // One transaction, cut across workers, whose last rows are filtered out.
    database.run("CREATE TABLE n (id INT); BEGIN; INSERT n SELECT seq FROM seq_1_to_9000; DELETE FROM t; COMMIT");
    let cut = maxwell("CHUNK_BYTES=5000; MAX_CONSUMERS=4; INCLUDE_TABLES=n").read(database.logs()).messages();
    assert!(cut[..8999].iter().zip(0..).all(|(message, ordinal)| message["xoffset"] == ordinal
        && message.get("commit").is_none()
        && message["xid"] == cut[0]["xid"]));
    assert_eq!((cut.len(), keys(&cut[8999]).as_str()), (9000, "database table type ts xid commit data"));
}

#[test]
fn keys_come_in_maxwells_order_with_each_option() {
    let plain = maxwell("").read(fixture("values-people")).messages();
    assert_eq!(keys(&plain[1]), "database table type ts xid xoffset data");
    assert_eq!(
        (&plain[4]["old"], &plain[5]["type"], &plain[5]["data"]["id"]),
        (&json!({ "last_name": "da SIlva" }), &json!("delete"), &json!(1))
    );
    let all = "OUTPUT_ROW_QUERY=1; ROW_QUERY_MAX_LENGTH=6; OUTPUT_BINLOG_POSITION=1; OUTPUT_GTID_POSITION=1; OUTPUT_SERVER_ID=1; OUTPUT_PUSH_TIMESTAMP=1; OUTPUT_PRIMARY_KEYS=1; OUTPUT_PRIMARY_KEY_COLUMNS=1";
    let full = maxwell(all).read(fixture("values-people")).messages().remove(4);
    assert_eq!(
        keys(&full),
        "database table query type ts xid commit position gtid server_id push_ts primary_key primary_key_columns data old"
    );
    assert_eq!(
        json!([full["query"], full["gtid"], full["server_id"], full["primary_key"], full["primary_key_columns"]]),
        json!(["UPDATE", "0-1-5", 1, [2], ["id"]])
    );
    let event = Binferry::new()
        .run([
            "events",
            fixture("values-people").to_str().unwrap(),
            "--json",
            "--limit",
            "1",
            "--from",
            full["position"].as_str().unwrap(),
        ])
        .messages();
    assert_eq!(event[0]["type"], "Update_rows_v1");
    assert_eq!(
        keys(&maxwell("OUTPUT_COMMIT_INFO=0").read(fixture("values-people")).messages()[0]),
        "database table type ts data"
    );
    assert_eq!(
        keys(&maxwell("OUTPUT_XOFFSET=0").read(fixture("values-people")).messages()[1]),
        "database table type ts xid data"
    );

    let minimal = maxwell("").read(fixture("txn-minimal-image")).messages().remove(1);
    assert_eq!((minimal["data"].to_string().as_str(), minimal.get("old")), (r#"{"b":4100000000,"id":1}"#, None));
    let statement = maxwell("OUTPUT_THREAD_ID=1").read(fixture("statement-mixed")).messages().remove(0);
    assert!(statement["type"] == "statement" && statement["operation"] == "insert" && statement["thread_id"].is_u64());
}

#[test]
fn ddl_messages_are_structured() {
    let messages = maxwell("OUTPUT_DDL=1").read(fixture("schema-drift")).messages();
    let types: Vec<_> = messages
        .iter()
        .map(|message| message["type"].as_str().unwrap())
        .filter(|kind| !["insert", "update"].contains(kind))
        .collect();
    assert_eq!(
        types,
        [
            "database-create",
            "table-create",
            "table-alter",
            "table-alter",
            "table-alter",
            "truncate",
            "table-drop",
            "table-create"
        ]
    );
    let alter = &messages[3];
    assert_eq!(
        (keys(alter).as_str(), keys(&alter["def"]).as_str()),
        ("type database table old def ts sql", "database charset table columns primary-key")
    );
    assert_eq!(
        (&alter["old"]["columns"][1]["name"], &alter["def"]["columns"][2]),
        (&json!("a"), &json!({ "type": "int", "name": "c", "signed": true }))
    );
    assert_eq!(alter["ts"].as_u64().unwrap() / 1000, messages[4]["ts"]);
}

#[test]
fn a_deployment_switches_over_with_no_gap_and_no_replay() {
    let mut database = Database::start("--binlog-format=MIXED");
    let binferry = Binferry::new();
    database.run("CREATE TABLE t (id INT, secret_word TEXT); CREATE DATABASE maxwell; CREATE TABLE maxwell.heartbeats (n INT); SET binlog_format = ROW; INSERT t VALUES (1, 'a')");
    let position = database.position();
    let configuration = format!(
        "# ours\r\nhost = 127.0.0.1\r\nport: {}\r\nuser=cdc\r\npassword=p@ss \\u0024word\r\nproducer=stdout\r\nfilter=exclude: *.*, \\\r\n  include: /./.*\r\nexclude_columns=/secret.*/\r\noutput_server_id=true\r\ninit_position={}:0\r\n",
        database.port, position
    );
    database.run("INSERT t VALUES (2, 'b'); INSERT maxwell.heartbeats VALUES (1); SET binlog_format = STATEMENT; INSERT t VALUES (3, 'c'); TRUNCATE t");
    binferry.write("config.properties", &configuration);
    let run = |binferry: &Binferry| binferry.run(["--once", "--config", "config.properties"]);
    run(&binferry.with("REPLAY", "1")).fails(1, &["STATEMENT_EVENTS"]);
    let messages = run(&binferry.with_all("STATEMENT_EVENTS=skip; OUTPUT_TRUNCATE=false")).messages();
    assert_eq!((messages.len(), &messages[0]["data"], &messages[0]["server_id"]), (1, &json!({ "id": 2 }), &json!(1)));
    assert_eq!(json_lines(&run(&binferry.with_all("REPLAY=1; STATEMENT_EVENTS=publish")).ok().stdout).len(), 3);
    binferry.write("config.properties", configuration + "javascript=f.js\nbootstrapper=async\nencrypt=none");
    run(&binferry).fails(2, &["honour javascript;"]);

    // An initial load: the dump has the rows up to its position, and binferry goes on from there.
    database.run("SET binlog_format = ROW; INSERT t VALUES (4, 'd')");
    let dump = crate::support::output_of(database.client("mariadb-dump").args([
        "--single-transaction",
        "--master-data=2",
        "--databases",
        "d",
    ]));
    database.run("INSERT t VALUES (5, 'e')");
    let recorded = regex::Regex::new("_LOG_FILE='(.*)', [A-Z]+_LOG_POS=([0-9]+)").unwrap();
    let (_, [file, offset]) = recorded.captures(&dump).unwrap().extract();
    let loader = Binferry::on(database.logs())
        .with("START_FROM", format!("{file}:{offset}"))
        .with("SCHEMA_FILE", binferry.write("dump.sql", &dump));
    assert!(dump.contains("(4,'d')") && crate::support::binferry::column(&loader.once().messages(), "id") == ["5"]);
}
