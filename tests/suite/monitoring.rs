//! Metrics, health, the status page, `check` and `status`.

use std::net::UdpSocket;

use serde_json::Value;

use crate::support::binferry::{Binferry, fixture, json_lines};
use crate::support::database::Database;
use crate::support::http::{Receiver, get, rendered_page};
use crate::support::proxy::Proxy;
use crate::support::{free_port, shell, wait_for, wait_until};

#[test]
fn the_page_and_the_metrics_show_names_as_text_and_no_values() {
    let mut database = Database::start("");
    let receiver = Receiver::start(None, |_| "200 OK".into());
    let port = free_port();
    let proxy = Proxy::to(receiver.port);
    let table = r#"<script>document.title="\"</script>"#;
    database.run(&format!("CREATE TABLE `{table}` (s TEXT); INSERT `{table}` VALUES ('hunter1'); SET sql_log_bin = 0; CREATE TABLE t (n INT); SET sql_log_bin = 1; INSERT t VALUES (1)"));
    let binferry = Binferry::on(database.logs())
        .with("PRODUCER_HOST", format!("http://u:hunter2@127.0.0.1:{}/hunter3", proxy.port))
        .with("MONITOR_ADDR", port.to_string())
        .with_all("HEALTH_TIMEOUT=1; LOG_FORMAT=json; HTTP_RETRY_INTERVAL=0.05");
    let _poller = binferry.start();
    let stats = || serde_json::from_str::<Value>(&get(port, "/stats")?.1).ok();
    let figures =
        wait_for("two rows", || stats().filter(|stats| stats["rows"] == 2 && stats["last_good_pass"].is_f64()));
    assert!(
        figures["lag_bytes"] == 0
            && figures["tables_without_names"][0] == "d.t"
            && figures["tables"][0]["table"] == table
    );
    assert!(std::net::TcpStream::connect(("127.0.0.2", port)).is_err());

    let page = rendered_page(port, "");
    for shown in [
        "<title>binferry</title>",
        ">Healthy<",
        "d.&lt;script&gt;",
        "mariadb-bin.000001",
        "numbered @1",
        "Client default · holds the state · from",
    ] {
        assert!(page.contains(shown), "{shown} in {page}");
    }
    // A quiet database is healthy for any length of time.
    std::thread::sleep(std::time::Duration::from_millis(1100));
    assert_eq!(binferry.run(["health"]).ok().stdout, "ok\n");

    proxy.set_down(true);
    database.run("INSERT t VALUES (2)");
    wait_until("the health check to fail", || {
        get(port, "/healthz").unwrap().0 == 503 && stats().unwrap()["retries"] != 0
    });
    assert!(binferry.run(["health"]).code == Some(1) && stats().unwrap()["lag_bytes"] != 0);
    // The pass is held up, and the backlog still grows.
    database.run(&format!("INSERT `{table}` VALUES (REPEAT('x', 50000))"));
    wait_until("a larger backlog", || stats().unwrap()["lag_bytes"].as_u64() > Some(50_000));
    assert!(stats().unwrap()["lag_seconds"].as_f64() > Some(1.0));
    let metrics = get(port, "/metrics").unwrap().1;
    binferry.write("metrics", &metrics);
    shell(&binferry.path(""), "promtool check metrics < metrics");
    let used = shell(
        "deploy/prometheus".as_ref(),
        "promtool test rules alerts.test.yml > /dev/null; grep -oh 'binferry_[a-z_]*' *",
    );
    assert_eq!(used.lines().find(|name| !metrics.contains(&format!("\n{name}"))), None);
    assert!(
        metrics.contains("binferry_rows_total{database=\"d\",table=\"t\",type=\"insert\"} 1\n")
            && metrics.contains("binferry_healthy 0\n")
    );
    assert!(![page, metrics, stats().unwrap().to_string(), binferry.text("log")].concat().contains("hunter"));
    assert!(json_lines(&binferry.text("log")).iter().any(|line| line["level"] == "warn"));
    assert!(binferry.text("log").contains("from the oldest log, to"));
    proxy.set_down(false);
    wait_until("recovery", || get(port, "/healthz").unwrap().0 == 200);
}

#[test]
fn check_status_completions_and_the_metrics_file() {
    let binferry = Binferry::on(fixture("values-people")).with("METRICS_FILE", "binferry.prom");
    assert_eq!(binferry.run(["check"]).ok().stdout.matches("ok    ").count(), 5);
    let failed = binferry
        .with("BINLOG_SOURCE", "nowhere")
        .with("PRODUCER_HOST", format!("amqp://127.0.0.1:{}", free_port()))
        .run(["check"])
        .fails(2, &[])
        .stdout;
    assert!(
        failed.contains("FAIL  source    nowhere does not exist") && failed.contains("FAIL  producer  RabbitMQ"),
        "{failed}"
    );

    let status = || binferry.run(["status", "--json"]).messages().remove(0);
    assert!(status()["position"].is_null() && status()["backlog_bytes"] == 2101);
    binferry.once().ok();
    assert!(
        status()["position"] == "mariadb-bin.000001:2101"
            && status()["backlog_bytes"] == 0
            && status()["delivered"] == 7
    );
    // A run that fails leaves the file to age.
    binferry.with("BINLOG_SOURCE", "nowhere").once().fails(2, &[]);
    shell(&binferry.path(""), "promtool check metrics < binferry.prom; grep -q 'type=\"insert\"} 4' binferry.prom");
    binferry.write("completion", binferry.run(["completions", "bash"]).ok().stdout);
    assert!(shell(&binferry.path(""), "source completion; complete -p binferry").contains("_binferry"));
    assert!(binferry.run(["--help"]).ok().stdout.contains("Examples:"));
}

#[test]
fn statsd_gets_what_was_added_since_the_last_push() {
    let mut database = Database::start("");
    let agent = UdpSocket::bind("127.0.0.1:0").unwrap();
    agent.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    let mut datagram = [0; 2000];
    let mut lines = std::iter::repeat_with(|| {
        let length = agent.recv(&mut datagram).unwrap();
        assert!(length <= 1432);
        String::from_utf8_lossy(&datagram[..length]).lines().map(str::to_owned).collect::<Vec<_>>()
    })
    .flatten();
    database.run("CREATE TABLE `a|b,#c` (n INT); INSERT `a|b,#c` VALUES (1), (2)");
    let binferry = Binferry::on(database.logs())
        .with("STATSD_ADDR", agent.local_addr().unwrap().to_string())
        .with("STATSD_TAGS", "env:test");
    // A run that is shorter than the interval pushes as it ends.
    binferry.once().ok();
    assert!(lines.any(|line| line == "binferry.healthy:1|g|#env:test"));
    assert!(lines.any(|line| line == "binferry.rows_total:2|c|#database:d,table:a_b__c,type:insert,env:test"));

    let _poller = binferry.with("STATSD_INTERVAL", "0.05").start();
    let mut added =
        lines.filter_map(|line| Some(line.strip_prefix("binferry.rows_total:")?.split('|').next()?.to_owned()));
    for count in [3, 4] {
        database.run(&format!("INSERT `a|b,#c` SELECT seq FROM seq_1_to_{count}"));
        assert_eq!(added.find(|added| added != "0"), Some(count.to_string()));
    }
    binferry.with("STATSD_ADDR", "a:b").once().fails(2, &["STATSD_ADDR", "host:port"]);
}

#[test]
fn the_next_poller_shows_the_last_stop_and_logs_have_fields() {
    let mut database = Database::start("--binlog-expire-logs-seconds=7200");
    database.run("CREATE TABLE w (s TEXT); INSERT w VALUES ('a'); INSERT w VALUES (REPEAT('x', 5000))");
    let port = free_port();
    let binferry =
        database.reach(&Binferry::on("server")).with("MONITOR_ADDR", port.to_string()).with("LOG_FORMAT", "json");
    let stopped = binferry.with("MAX_MESSAGE_BYTES", "1000").once();
    let line: Value = serde_json::from_str(stopped.stderr.lines().last().unwrap()).unwrap();
    assert!(line["exit_code"] == 1 && line["cure"].as_str().unwrap().starts_with("Raise MAX_MESSAGE_BYTES"), "{line}");

    let _poller = binferry.start();
    binferry.await_log(r#""files":1,"rows":1,"#);
    assert!(get(port, "/metrics").unwrap().1.contains("binferry_seconds_until_purge 7200\n"));
    let mut page = String::new();
    crate::support::writer::while_writing(&mut database, 1, || {
        std::thread::sleep(std::time::Duration::from_secs(3));
        page = rendered_page(port, "");
    });
    assert!(page.contains(r#"id="stop"><h2>Last stop"#) && page.contains("Raise MAX_MESSAGE_BYTES"), "{page}");
    assert!(!page.contains(r#"id="rate">0<"#), "{page}");
}
