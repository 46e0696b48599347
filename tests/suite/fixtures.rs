//! The binlogs in testdata/, each against what SELECT showed when it was written.

use std::collections::VecDeque;
use std::path::Path;

use serde_json::{Map, Value, json};

use crate::support::binferry::{Binferry, column, fixture, json_lines};

fn cases() -> Vec<(String, Binferry)> {
    let folders = std::fs::read_dir("testdata").unwrap().map(|entry| entry.unwrap().path().canonicalize().unwrap());
    let case = |folder: &Path| {
        let sql = std::fs::read_to_string(folder.join("case.sql")).unwrap().replace("{case}", folder.to_str().unwrap());
        let binferry = sql
            .lines()
            .filter_map(|line| line.strip_prefix("-- env: "))
            .fold(Binferry::new(), |binferry, pair| binferry.with_all(pair));
        (folder.file_name().unwrap().to_str().unwrap().to_owned(), binferry)
    };
    let cases: Vec<_> =
        folders.filter(|folder| folder.join("expected.jsonl").exists()).map(|folder| case(&folder)).collect();
    assert!(cases.len() >= 21);
    cases
}

/// A row as text, with the columns that the case lists as floats spelled one way.
fn comparable(row: [&Value; 3], floats: &Value) -> String {
    let widths = &floats[format!("{}.{}", row[0].as_str().unwrap(), row[1].as_str().unwrap())];
    let column =
        |(name, literal): (&String, &Value)| match (widths[name].as_u64(), literal.as_str().unwrap().parse::<f64>()) {
            (Some(32), Ok(number)) => (name.clone(), json!(number as f32)),
            (Some(_), Ok(number)) => (name.clone(), json!(number)),
            _ => (name.clone(), literal.clone()),
        };
    json!([row[0], row[1], row[2].as_object().unwrap().iter().map(column).collect::<Map<_, _>>()]).to_string()
}

#[test]
fn every_fixture_gives_what_select_showed() {
    for (case, binferry) in cases() {
        let mut messages = VecDeque::from(binferry.read(fixture(&case)).messages());
        for step in json_lines(&std::fs::read_to_string(fixture(&case).with_file_name("expected.jsonl")).unwrap()) {
            if let Some(expected) = step["message"].as_object() {
                let message = messages.pop_front().expect(&case);
                expected.iter().for_each(|(key, value)| assert_eq!(&message[key], value, "{case}: {message}"));
                continue;
            }
            let rows = |side: &str| {
                step[side]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|row| comparable([&row[0], &row[1], &row[2]], &step["floats"]))
                    .collect()
            };
            let mut wanted: [(&str, Vec<String>); 2] = [("Data", rows("added")), ("Old", rows("removed"))];
            while wanted.iter().any(|(_, rows)| !rows.is_empty()) {
                let message = messages.pop_front().expect(&case);
                for (side, rows) in wanted.iter_mut().filter(|(side, _)| message[side] != json!({})) {
                    let row = comparable([&message["Database"], &message["Table"], &message[*side]], &step["floats"]);
                    rows.remove(
                        rows.iter()
                            .position(|wanted| *wanted == row)
                            .unwrap_or_else(|| panic!("{case}: {row} is not in {rows:?}")),
                    );
                }
            }
        }
        assert_eq!(messages, [] as [Value; 0], "{case}");
    }
}

#[test]
fn output_is_the_same_for_any_workers_and_chunks() {
    for (case, binferry) in cases() {
        for format in ["OUTPUT_FORMAT=dumont; RAW_QUERY_MAX_BYTES=12", "OUTPUT_FORMAT=maxwell; OUTPUT_ROW_QUERY=1"] {
            let binferry = binferry.with_all(format).with_all("OUTPUT_ID=1; OUTPUT_DDL=1; OUTPUT_BINLOG_POSITION=1");
            let read = |settings| binferry.with_all(settings).read(fixture(&case)).messages();
            let reference = read("MAX_CONSUMERS=1");
            let ids: Vec<_> =
                reference.iter().map(|message| message.get("Id").or(message.get("id")).unwrap().as_str()).collect();
            assert!(ids.is_sorted_by(|a, b| a < b), "{case}: {ids:?}");
            for settings in [
                "MAX_CONSUMERS=2",
                "MAX_CONSUMERS=8",
                "MAX_CONSUMERS=8; CHUNK_BYTES=1",
                "MAX_CONSUMERS=2; CHUNK_BYTES=150",
            ] {
                assert_eq!(read(settings), reference, "{case} with {format}; {settings}");
            }
        }
    }
}

#[test]
fn the_default_message_has_its_keys_in_order_and_the_local_time() {
    let run = Binferry::new().with("TZ", "Etc/GMT+3").read(fixture("values-people")).ok();
    let update = run.stdout.lines().find(|line| line.contains("da Silva")).unwrap();
    let ts = &json_lines(update)[0]["Ts"];
    assert!(ts.as_i64().unwrap().abs_diff(chrono::Utc::now().timestamp()) < 600);
    let in_utc = &Binferry::new().read(fixture("values-people")).messages()[4]["DbTs"];
    assert_eq!(
        update,
        format!(
            r#"{{"Database":"example-db","Table":"people","Type":"UPDATE","Ts":{ts},"Data":{{"id":"2","name":"'Ana'","last_name":"'da Silva'"}},"Old":{{"id":"2","name":"'Ana'","last_name":"'da SIlva'"}},"RawQuery":"UPDATE people SET last_name = 'da Silva' WHERE id = '2'","DbTs":{}}}"#,
            in_utc.to_string().replace(" 11:", " 08:")
        )
    );
}

#[test]
fn only_a_statements_first_message_has_all_of_its_text() {
    let texts = |limit| {
        Binferry::new()
            .with("RAW_QUERY_MAX_BYTES", limit)
            .read(fixture("values-people"))
            .messages()
            .iter()
            .map(|message| message["RawQuery"].as_str().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    let cut = texts("9");
    assert!(cut[1].ends_with("'O''Neil')"));
    assert_eq!(cut[2..4], ["INSERT…", "INSERT…"]);
    assert!(texts("0").iter().all(String::is_empty));
}

/// A poller of the folder `logs`, with a copy of a sample state.
fn resuming(format: u8, client: &str) -> Binferry {
    let binferry = Binferry::on("logs").with("CLIENT_ID", client);
    for file in std::fs::read_dir(format!("testdata/state-v{format}/{client}")).unwrap().map(Result::unwrap) {
        binferry.write(
            &format!("binferry-state/{client}/{}", file.file_name().display()),
            std::fs::read(file.path()).unwrap(),
        );
    }
    binferry
}

#[test]
fn a_state_of_each_format_resumes_with_its_names_and_its_prepared_transaction() {
    for format in [1, 2, 3] {
        let binferry = resuming(format, "default");
        binferry.write("logs/mariadb-bin.000002", std::fs::read(fixture("txn-xa").join("mariadb-bin.000002")).unwrap());
        assert_eq!(column(&binferry.once().messages(), "id"), ["3", "2", "4"]);
        assert!(binferry.checkpoint().contains("\"version\": 3") && binferry.once().messages().is_empty());
    }
}

#[test]
fn a_mysql_state_of_each_format_resumes_and_comes_to_know_its_gtids() {
    let logs = fixture("servers/mysql-9.6");
    let afresh = Binferry::on(&logs);
    afresh.once().ok();
    let gtids = |binferry: &Binferry| binferry.run(["status", "--json"]).messages()[0]["gtids"].clone();
    for (format, marks) in [(1, &["1", "2", "3"][..]), (2, &["2", "3"]), (3, &["2", "3"])] {
        let binferry = resuming(format, "mysql").with("BINLOG_SOURCE", &logs);
        let mut messages = binferry.once().messages();
        messages.retain(|message| message["Table"] == "marks");
        assert_eq!(column(&messages, "mark"), marks);
        assert_eq!(gtids(&binferry), gtids(&afresh));
    }
}

#[test]
fn the_library_gives_changes_events_and_a_place_to_go_on_from() {
    use binferry::{Operation, Reader, Value};
    let reader = Reader::new([fixture("txn-xa")]);
    let changes: Vec<_> = reader.clone().changes().map(Result::unwrap).collect();
    assert_eq!(
        changes.iter().map(|change| change.after.get("id").cloned().unwrap()).collect::<Vec<_>>(),
        [3, 2, 4].map(Value::Signed)
    );
    assert_eq!(
        reader.clone().from(&changes[1].position).changes().map(Result::unwrap).collect::<Vec<_>>(),
        changes[2..]
    );
    let people = Reader::new([fixture("values-people")]).changes().next().unwrap().unwrap();
    let columns = people.columns.iter();
    let described: Vec<_> = columns
        .map(|column| (&*column.name, column.sql_type.as_deref(), column.nullable, column.in_primary_key))
        .collect();
    assert_eq!(described[..2], [("id", Some("int"), false, true), ("name", Some("varchar"), true, false)]);
    assert_eq!(reader.events().unwrap().filter(|event| event.as_ref().unwrap().name == "XA_prepare").count(), 2);
    assert_eq!(Reader::new(["Cargo.toml"]).changes().next().unwrap().unwrap_err().kind(), binferry::ErrorKind::Lasting);

    // The file grows only after the first change has been seen.
    let home = Binferry::new();
    let whole = std::fs::read(fixture("values-people").join("mariadb-bin.000001")).unwrap();
    let file = home.write("logs/mariadb-bin.000001", &whole[..1100]);
    let mut seen = 0;
    Reader::new([home.path("logs")])
        .follow(std::time::Duration::from_millis(5), |change| {
            seen += 1;
            if seen == 1 {
                std::io::Write::write_all(
                    &mut std::fs::File::options().append(true).open(&file).unwrap(),
                    &whole[1100..],
                )
                .unwrap();
            }
            if change.operation == Operation::Delete {
                std::ops::ControlFlow::Break(())
            } else {
                std::ops::ControlFlow::Continue(())
            }
        })
        .unwrap();
    assert_eq!(seen, 6);
}
