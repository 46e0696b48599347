//! Several pipelines in one process.

use std::fs::File;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::binferry::{Binferry, Run, column, fixture, json_lines};
use crate::support::database::Database;
use crate::support::http::{Receiver, get, rendered_page};
use crate::support::{Process, free_port, shell, wait_until};

/// `lines` are joined by `;`.
fn define(binferry: &Binferry, name: &str, lines: &str) {
    binferry.write(&format!("pipelines/{name}.env"), lines.replace(';', "\n"));
}

fn to_file(binferry: &Binferry, name: &str) -> String {
    format!("PRODUCER_HOST=file://{}", binferry.path(name).display())
}

fn run(binferry: &Binferry, words: &str) -> Run {
    binferry.run(["--pipelines", "pipelines"].into_iter().chain(words.split(' ')))
}

fn start(binferry: &Binferry) -> Process {
    let log = File::create(binferry.path("log")).unwrap();
    Process::start(binferry.command(&[]).args(["--pipelines", "pipelines"]).stderr(log))
}

#[test]
fn each_has_its_own_source_filters_sink_and_state() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE a (id INT, s TEXT); CREATE TABLE b (id INT); INSERT a VALUES (1, 'hunter2'); INSERT b VALUES (2)",
    );
    let binferry = Binferry::on(fixture("values-people"))
        .with_all("CLIENT_ID=unused; METRICS_FILE=metrics; EXCLUDE_TABLES=people");
    let server = format!(
        "BINLOG_SOURCE=server; DATABASE_HOST=127.0.0.1; DATABASE_PORT={}; DATABASE_USER=cdc; DATABASE_PASSWORD_FILE=password",
        database.port
    );
    binferry.write("password", "p@ss $word\n");
    define(
        &binferry,
        "masked",
        &format!("{server}; INCLUDE_TABLES=a; EXCLUDE_COLUMNS=d.a.s; {}", to_file(&binferry, "a")),
    );
    define(
        &binferry,
        "maxwell",
        &format!("{server}; INCLUDE_TABLES=b; OUTPUT_FORMAT=maxwell; {}", to_file(&binferry, "b")),
    );
    define(&binferry, "people", "EXCLUDE_TABLES=");
    binferry.write("pipelines/README", "");
    binferry.write("pipelines/.people.env", "PRODUCER_HOST=wrong");

    let checked = run(&binferry, "check").ok().stdout;
    assert!(checked.starts_with("[masked]\nok") && checked.matches("ok    producer").count() == 3, "{checked}");
    assert_eq!(run(&binferry, "--once").says(&["[masked] pass:", "[people] pass:"]).messages().len(), 7);
    assert!(column(&json_lines(&binferry.text("a")), "id") == ["1"] && !binferry.text("a").contains("hunter2"));
    assert_eq!(json_lines(&binferry.text("b"))[0]["data"]["id"], 2);
    shell(&binferry.path(""), "promtool check metrics < metrics");
    assert!(
        binferry.text("metrics").contains(r#"{database="d",table="b",type="insert",pipeline="maxwell"} 1"#),
        "{}",
        binferry.text("metrics")
    );

    assert!(run(&binferry, "--once").messages().is_empty());
    let statuses = run(&binferry, "status --json").messages();
    let delivered =
        statuses.iter().map(|status| format!("{} {}", status["state"].as_str().unwrap(), status["delivered"]));
    assert!(delivered.eq(["binferry-state/masked 1", "binferry-state/maxwell 1", "binferry-state/people 7"]));
    run(&binferry, "rewind earliest").fails(2, &["--pipelines pipelines/masked.env"]);
    binferry.run(["rewind", "earliest", "--pipelines", "pipelines/people.env"]).ok();
    assert_eq!(run(&binferry, "--once").messages().len(), 7);
    assert_eq!(binferry.text("a").lines().count(), 1);
}

#[test]
fn wrong_or_clashing_settings_start_nothing() {
    let binferry = Binferry::on(fixture("values-people"));
    run(&binferry, "--once").fails(2, &["--pipelines pipelines", "No such file"]);
    binferry.write("pipelines/a.env.txt", "");
    run(&binferry, "--once").fails(2, &["a.env.txt is passed over", "NAME.env"]);
    std::os::unix::fs::symlink(".", binferry.path("link")).unwrap();
    let replica =
        "BINLOG_SOURCE=server; DATABASE_HOST=127.0.0.1; DATABASE_PORT=1; DATABASE_USER=u; DATABASE_REPLICA_ID=7";
    for (a, b, phrase) in [
        ("", "CLIENT_ID=a", "own CLIENT_ID"),
        ("", "CLIENT_ID=a; STATE_DIR=link/none/../binferry-state", "own CLIENT_ID"),
        (&to_file(&binferry, "out"), &to_file(&binferry, "link/out"), "own PRODUCER_HOST"),
        (&to_file(&binferry, "out"), "DEAD_LETTER_FILE=out", "own DEAD_LETTER_FILE"),
        (replica, replica, "own DATABASE_REPLICA_ID"),
        ("", "EXECUTE_INTERVAL=soon", "EXECUTE_INTERVAL is \"soon\""),
        ("", "MONITOR_ADDR=9090", "pipelines/b.env: MONITOR_ADDR holds for all"),
        ("", "; FILTER='unclosed", "pipelines/b.env, line 2"),
    ] {
        define(&binferry, "a", a);
        define(&binferry, "b", b);
        let refused = run(&binferry, "--once").fails(2, &[phrase]);
        assert!(refused.stdout.is_empty() && !binferry.path("binferry-state").exists());
        if a != replica {
            let checked = run(&binferry, "check");
            assert!(checked.code == Some(2) && (checked.stdout + &checked.stderr).contains(phrase), "{phrase}");
        }
    }
    define(&binferry, "b", "MASK_COLUMN=d.t.c");
    run(&binferry, "--once").fails(2, &["b.env: MASK_COLUMN", "did you mean MASK_COLUMNS"]);
    define(&binferry, "b", "COLOUR=red");
    run(&binferry, "--once").ok().says(&["COLOUR is no setting"]);
    define(&binferry, "b", "MASK_COLUMNS=");
    run(&binferry.with("MASK_COLUMNS", "*.*.name"), "--once").ok().says(&["b.env: its MASK_COLUMNS takes the place"]);
    define(&binferry, "c d", "");
    run(&binferry, "--once").fails(2, &["c d.env", "rename"]);
}

#[test]
fn one_that_is_stuck_or_has_failed_holds_up_no_other() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT, s TEXT); INSERT t SELECT seq, REPEAT('x', 1000) FROM seq_1_to_40000");
    let refusing = Receiver::start(None, |_| "503 No".into());
    let port = free_port();
    let binferry = Binferry::on(database.logs()).with_all(&format!(
        "MAX_CONSUMERS=1; MONITOR_ADDR={port}; HEALTH_TIMEOUT=1; LOG_FORMAT=json; SHUTDOWN_TIMEOUT=1"
    ));
    // It has more than its memory holds, so its worker waits.
    define(&binferry, "stuck", &format!("PRODUCER_HOST=http://127.0.0.1:{}", refusing.port));
    define(&binferry, "broken", &format!("BINLOG_SOURCE=later; {}", to_file(&binferry, "mended")));
    define(&binferry, "well", &format!("HEALTH_TIMEOUT=60; {}", to_file(&binferry, "well")));
    let mut poller = start(&binferry);
    let stats = |index: usize| {
        let all: Value = get(port, "/stats").map_or(Value::Null, |(_, body)| body.parse().unwrap());
        all["pipelines"][index].clone()
    };
    wait_until("trouble", || stats(0)["failure"].is_string() && stats(1)["healthy"] == false);
    database.run("INSERT t VALUES (0, '')");
    wait_until("the last row", || stats(2)["rows"] == 40_001);
    assert!(stats(1)["rows"] == 0 && stats(1)["warnings"][0].is_object() && stats(2)["warnings"][0].is_null());

    let (status, reasons) = get(port, "/healthz").unwrap();
    assert!(status == 503 && reasons.starts_with("broken: it has failed") && reasons.contains("\nstuck: no progress"));
    assert_eq!(
        ["well", "stuck", "none"].map(|name| get(port, &format!("/healthz/{name}")).unwrap().0),
        [200, 503, 404]
    );
    let metrics = get(port, "/metrics").unwrap().1;
    assert!(metrics.contains("healthy{pipeline=\"broken\"} 0") && metrics.contains("healthy{pipeline=\"well\"} 1"));
    let page = rendered_page(port, "#well");
    for shown in [">well: Healthy<", ">Failed<", ">Stuck<", "href=\"#broken\"", "40,001"] {
        assert!(page.contains(shown), "{shown} in {page}");
    }
    let log = json_lines(&binferry.text("log"));
    assert!(log.iter().any(|line| line["level"] == "error" && line["pipeline"] == "broken"));

    std::os::unix::fs::symlink(fixture("values-people"), binferry.path("later")).unwrap();
    wait_until("the restart", || stats(0)["rows"] == 7 && stats(0)["healthy"] == true);
    assert_eq!(poller.end(Signal::TERM), Some(0));

    database.run("INSERT t VALUES (-1, '')");
    let impatient = binferry.with_all("RETRY_TIMEOUT=0.5; LOG_FORMAT=text");
    assert_eq!(run(&impatient, "--once").says(&["ERROR [stuck]", "1 of 3 pipelines failed: stuck"]).code, Some(75));
    assert_eq!(binferry.text("well").lines().count(), 40_002);
}

#[test]
fn twenty_give_whole_lines_and_idle_within_the_memory_of_one() {
    let mut database = Database::start("");
    database.run("CREATE TABLE t (id INT, s TEXT); INSERT t SELECT seq, REPEAT('x', 1000) FROM seq_1_to_3000");
    let binferry = database.reach(&Binferry::on(database.logs())).with_all("MAX_CONSUMERS=16; RAW_QUERY_MAX_BYTES=0");
    for number in 0..20 {
        define(&binferry, &format!("p{number}"), if number % 2 == 0 { "BINLOG_SOURCE=server" } else { "" });
    }
    let mut command = binferry.command(&[]);
    command
        .args(["--pipelines", "pipelines"])
        .stdout(std::process::Stdio::piped())
        .stderr(File::create(binferry.path("log")).unwrap());
    let mut poller = Process::start(&mut command);
    let mut lines = std::io::BufRead::lines(std::io::BufReader::new(poller.0.stdout.take().unwrap()));
    assert!(lines.by_ref().take(60_000).all(|line| line.unwrap().parse::<Value>().is_ok()));
    wait_until("all passes", || binferry.text("log").matches(" pass: ").count() == 20);
    let status = std::fs::read_to_string(format!("/proc/{}/status", poller.0.id())).unwrap();
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    assert!(resident.trim_end_matches("kB").trim().parse::<u32>().unwrap() < 128 << 10, "{resident}");
    assert_eq!((poller.end(Signal::TERM), lines.count()), (Some(0), 0));
}
