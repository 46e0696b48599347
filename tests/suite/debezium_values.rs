//! Each type in each of Debezium's modes, from the stream, a load and a dump.

use base64::Engine;
use serde_json::{Value, json};

use crate::debezium::debezium;
use crate::support::binferry::Binferry;
use crate::support::database::{Database, WITH_GTIDS, is_mysql};

struct Case {
    sql_type: &'static str,
    literal: &'static str,
    /// Its type, and the last part of its name if it has one.
    schema: &'static str,
    /// In JSON.
    value: &'static str,
}

const fn case(sql_type: &'static str, literal: &'static str, schema: &'static str, value: &'static str) -> Case {
    Case { sql_type, literal, schema, value }
}

fn describe(field: &Value) -> String {
    let name = field["name"].as_str().map(|name| name.replace("io.debezium.", "").replace("org.apache.kafka.", ""));
    let parameters =
        field["parameters"].as_object().into_iter().flatten().map(|(_, value)| value.as_str().unwrap().to_owned());
    [field["type"].as_str().unwrap().to_owned()].into_iter().chain(name).chain(parameters).collect::<Vec<_>>().join(" ")
}

/// Each case is a column of one row. Returns what the reading of the log has warned of.
fn assert_cases(database: &mut Database, settings: &str, cases: &[Case]) -> String {
    let columns: Vec<_> = cases.iter().enumerate().map(|(index, case)| format!("c{index} {}", case.sql_type)).collect();
    let literals: Vec<_> = cases.iter().map(|case| case.literal).collect();
    let start = database.position();
    database.run(&format!(
        "SET sql_mode = '', time_zone = '+00:00'; DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, {}) CHARSET utf8mb4;
         INSERT t VALUES (1, {})",
        columns.join(", "),
        literals.join(", ")
    ));
    let with_modes =
        |binferry: Binferry| debezium(&binferry).with_all(settings).with_all("DEBEZIUM_SCHEMAS_ENABLE=true; REPLAY=1");
    let streamed = with_modes(Binferry::on(database.logs())).with("START_FROM", start).once();
    let warnings = streamed.stderr.clone();
    let streamed = streamed.messages().remove(0);
    for (index, case) in cases.iter().enumerate() {
        let expected: Value = case.value.parse().unwrap();
        assert_eq!(streamed["payload"]["after"][format!("c{index}")], expected, "{} {}", case.sql_type, case.literal);
        let field = &streamed["schema"]["fields"][1]["fields"][index + 1];
        assert_eq!(describe(field), case.schema, "{}", case.sql_type);
        assert_eq!(field["optional"], !case.sql_type.ends_with("NOT NULL"), "{}", case.sql_type);
    }

    let position = if is_mysql() { "--source-data=2" } else { "--master-data=2" };
    let from_dump = Binferry::on(database.logs()).with("SNAPSHOT_FILE", "dump.sql");
    from_dump.write("dump.sql", database.dump(&format!("--single-transaction --hex-blob {position} --databases d")));
    for loader in [database.loader(), from_dump] {
        let loaded = with_modes(loader).once().messages();
        assert_eq!(loaded.len(), 1);
        let payload = &loaded[0]["payload"];
        assert_eq!([&loaded[0]["schema"], &payload["after"]], [&streamed["schema"], &streamed["payload"]["after"]]);
        assert_eq!(
            json!([payload["op"], payload["source"]["snapshot"], payload["source"]["gtid"]]),
            json!(["r", "true", null])
        );
    }
    warnings
}

#[test]
fn every_type_has_debeziums_default_form() {
    let mut database = Database::start(WITH_GTIDS);
    let json = if is_mysql() { r#""{\"a\":[1,\"x \\\" y\"]}""# } else { r#""{\"a\": [1, \"x \\\" y\"]}""# };
    let cases = [
        case("TINYINT", "-7", "int16", "-7"),
        case("BOOLEAN", "3", "int16", "3"),
        case("SMALLINT UNSIGNED", "40000", "int32", "40000"),
        case("MEDIUMINT UNSIGNED NOT NULL", "16777215", "int32", "16777215"),
        case("INT DEFAULT 5", "NULL", "int32", "null"),
        case("INT UNSIGNED", "3000000000", "int64", "3000000000"),
        case("BIGINT UNSIGNED", "9223372036854775807", "int64", "9223372036854775807"),
        case("DECIMAL(8,3)", "-0.129", "bytes connect.data.Decimal 3 8", r#""/38=""#),
        case("DECIMAL", "256", "bytes connect.data.Decimal 0 10", r#""AQA=""#),
        case("FLOAT", "0.1", "float", "0.1"),
        case("FLOAT(5,1)", "0.1", "double", "0.10000000149011612"),
        case("DOUBLE", "2.5e-9", "double", "2.5e-9"),
        case("BIT", "0", "boolean", "false"),
        case("BIT(17)", "66051", "bytes data.Bits 17", r#""AwIB""#),
        case("VARCHAR(9) CHARSET latin1", "'ñ\"'", "string", r#""ñ\"""#),
        case("BINARY(3)", "'A'", "bytes", r#""QQAA""#),
        case("MEDIUMBLOB", "X'FBFF'", "bytes", r#""+/8=""#),
        case("ENUM('p', 'q,r')", "'none'", r"string data.Enum p,q\,r", r#""""#),
        case("SET('p', 'q', 'r')", "'r,p'", "string data.EnumSet p,q,r", r#""p,r""#),
        case("JSON", r#"'{"a": [1, "x \\" y"]}'"#, "string data.Json", json),
        case("YEAR", "1999", "int32 time.Year", "1999"),
        case("DATE", "'1969-12-30'", "int32 time.Date", "-2"),
        case("TIME(2)", "'-100:00:00.25'", "int64 time.MicroTime", "-360000250000"),
        case("DATETIME(3)", "'1970-01-02 00:00:01.5'", "int64 time.Timestamp", "86401500"),
        case("DATETIME(4)", "'1969-12-31 23:59:59.9999'", "int64 time.MicroTimestamp", "-100"),
        case(
            "TIMESTAMP(2) NULL",
            "'2001-02-03 04:05:06.1'",
            "string time.ZonedTimestamp",
            r#""2001-02-03T04:05:06.10Z""#,
        ),
        case(
            "POINT",
            "POINT(2, 0)",
            "struct data.geometry.Point",
            r#"{"x":2.0,"y":0.0,"wkb":"AQEAAAAAAAAAAAAAQAAAAAAAAAAA","srid":null}"#,
        ),
        case(
            "GEOMETRY",
            "ST_GeomFromText('POINT(2 0)', 3857)",
            "struct data.geometry.Geometry",
            r#"{"wkb":"AQEAAAAAAAAAAAAAQAAAAAAAAAAA","srid":3857}"#,
        ),
    ];
    assert!(!assert_cases(&mut database, "", &cases).contains("WARN"));
}

#[test]
fn each_mode_gives_its_form() {
    let mut database = Database::start(WITH_GTIDS);
    let as_text = "DEBEZIUM_DECIMAL_HANDLING_MODE=string; DEBEZIUM_BIGINT_UNSIGNED_HANDLING_MODE=precise;
        DEBEZIUM_TIME_PRECISION_MODE=isostring; DEBEZIUM_BINARY_HANDLING_MODE=hex; DEBEZIUM_TINYINT_ONE_AS_BOOLEAN=true";
    let cases = [
        case("DECIMAL(5,2)", "3", "string", r#""3.00""#),
        case("BIGINT UNSIGNED", "9223372036854775808", "bytes connect.data.Decimal 0 20", r#""AIAAAAAAAAAA""#),
        case("DATE", "'0001-01-01'", "string time.IsoDate", r#""0001-01-01Z""#),
        case("TIME(3)", "'10:00:00'", "string time.IsoTime", r#""10:00:00Z""#),
        case("DATETIME(6)", "'2001-02-03 04:05:10.0200'", "string time.IsoTimestamp", r#""2001-02-03T04:05:10.02Z""#),
        case("VARBINARY(4)", "X'0AFF'", "string", r#""0aff""#),
        case("BOOL", "TRUE", "boolean", "true"),
        case("TINYINT", "1", "int16", "1"),
    ];
    assert!(!assert_cases(&mut database, as_text, &cases).contains("WARN"));
    let of_kafka = "DEBEZIUM_DECIMAL_HANDLING_MODE=double; DEBEZIUM_TIME_PRECISION_MODE=connect; DEBEZIUM_BINARY_HANDLING_MODE=base64-url-safe";
    let cases = [
        case("DECIMAL(30,20)", "-0.25", "double", "-0.25"),
        case("DATE", "'1970-01-03'", "int32 connect.data.Date", "2"),
        case("TIME(3)", "'00:01:00.5'", "int32 connect.data.Time", "60500"),
        case("DATETIME(6)", "'1970-01-01 00:00:02'", "int64 connect.data.Timestamp", "2000"),
        case("BLOB", "X'FBFF'", "string", r#""-_8=""#),
    ];
    assert!(!assert_cases(&mut database, of_kafka, &cases).contains("WARN"));
    let micros = [case("DATETIME", "'1970-01-01 00:00:02'", "int64 time.MicroTimestamp", "2000000")];
    assert_cases(&mut database, "DEBEZIUM_TIME_PRECISION_MODE=microseconds", &micros);
    let nanos = [
        case("TIME", "'00:00:02'", "int64 time.NanoTime", "2000000000"),
        case("DATETIME", "'1970-01-01 00:00:02'", "int64 time.NanoTimestamp", "2000000000"),
        case("DATETIME", "'9999-01-01'", "int64 time.NanoTimestamp", "null"),
    ];
    assert!(
        assert_cases(&mut database, "UNFIT_VALUES=substitute; DEBEZIUM_TIME_PRECISION_MODE=nanoseconds", &nanos)
            .contains("column c2")
    );
}

#[test]
fn a_damaged_value_is_told_once_for_its_column_with_the_mode_that_keeps_it() {
    let mut database = Database::start(WITH_GTIDS);
    let modes = "UNFIT_VALUES=substitute; DEBEZIUM_DECIMAL_HANDLING_MODE=double; DEBEZIUM_TIME_PRECISION_MODE=connect; DEBEZIUM_TINYINT_ONE_AS_BOOLEAN=1";
    let cases = [
        case("BIGINT UNSIGNED", "18446744073709551614", "int64", "-2"),
        case("DECIMAL(20)", "9007199254740993", "double", "9007199254740992.0"),
        case("TIME", "'25:00:00'", "int32 connect.data.Time", "null"),
        case("DATETIME(6)", "'1969-12-31 23:59:59.9999'", "int64 connect.data.Timestamp", "-1"),
        case("BOOL", "2", "boolean", "true"),
        case("YEAR", "0", "int32 time.Year", "1900"),
        case("DATE", "'2001-00-03'", "int32 connect.data.Date", "null"),
        case("TIMESTAMP DEFAULT 0 NOT NULL", "0", "string time.ZonedTimestamp", r#""1970-01-01T00:00:00Z""#),
    ];
    assert_cases(&mut database, modes, &cases);
    database.run("UPDATE t SET id = 2; UPDATE t SET id = 3");
    let run = debezium(&Binferry::new()).with_all(modes).with("CHUNK_BYTES", "1").read(database.logs()).ok();
    let warnings: Vec<_> = run.stderr.lines().collect();
    let cures = [
        "UNSIGNED_HANDLING_MODE=precise",
        "MODE=string",
        "=adaptive_time",
        "=adaptive_time",
        "BOOLEAN=false",
        "goes out",
        "goes out",
        "goes out",
    ];
    assert_eq!(warnings.len(), cures.len(), "{warnings:#?}");
    for (index, cure) in cures.iter().enumerate() {
        assert!(
            warnings.iter().any(|line| line.contains(&format!("d.t: the column c{index} ")) && line.contains(cure)),
            "{cure}"
        );
    }
}

#[test]
fn uuids_addresses_and_vectors_have_mappings_on_mariadb() {
    let mut database = Database::start("");
    let mut cases = vec![
        case(
            "UUID",
            "'123e4567-e89b-12d3-a456-426655440000'",
            "string data.Uuid",
            r#""123e4567-e89b-12d3-a456-426655440000""#,
        ),
        case("INET4", "'10.0.0.0'", "string", r#""10.0.0.0""#),
        case("INET6", "'fe80::'", "string", r#""fe80::""#),
    ];
    if database.version() >= (11, 7) {
        cases.push(case("VECTOR(2)", "VEC_FromText('[1.5, -2]')", "array data.FloatVector", "[1.5, -2.0]"));
    }
    assert_cases(&mut database, "", &cases);
}

#[test]
fn a_masked_column_is_text_and_shows_no_label() {
    let mut database = Database::start(WITH_GTIDS);
    let cases = [case("ENUM('hunter2')", "1", "string", r#""***""#), case("DATE", "NULL", "string", "null")];
    assert_cases(&mut database, "MASK_COLUMNS=d.t.c0,d.t.c1", &cases);
}

#[test]
fn random_times_and_decimals_are_what_the_server_reckons() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (d DATE, t TIME(6), dt DATETIME(6), n DECIMAL(38,9));
         INSERT t SELECT '1000-01-01' + INTERVAL RAND(1) * 3e6 DAY, SEC_TO_TIME(CAST((RAND(2) - 0.5) * 6e6 AS DECIMAL(20,6))),
            '1000-01-01' + INTERVAL FLOOR(RAND(3) * 2e17) MICROSECOND, (RAND(4) - 0.5) * POW(10, CAST(seq % 38 AS SIGNED) - 9) FROM seq_1_to_500",
    );
    let expected = database.rows(
        "SELECT DATEDIFF(d, '1970-01-01'), TIMESTAMPDIFF(MICROSECOND, '2000-01-01', ADDTIME(TIMESTAMP '2000-01-01 00:00:00', t)),
            TIMESTAMPDIFF(MICROSECOND, '1970-01-01', dt), CAST(n * 1000000000 AS DECIMAL(38)) FROM t",
    );
    let unscaled = |text: &Value| {
        let bytes = base64::prelude::BASE64_STANDARD.decode(text.as_str().unwrap()).unwrap();
        bytes[1..].iter().fold(i128::from(bytes[0].cast_signed()), |number, &byte| number << 8 | i128::from(byte))
    };
    let messages = debezium(&Binferry::new()).read(database.logs()).messages();
    assert_eq!(messages.len(), 500);
    for (row, expected) in messages.iter().map(|message| &message["after"]).zip(expected) {
        assert_eq!(
            expected,
            [row["d"].to_string(), row["t"].to_string(), row["dt"].to_string(), unscaled(&row["n"]).to_string()]
        );
    }
}
