//! Maxwell's routes and metric names.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::UdpSocket;

use serde_json::Value;

use crate::support::binferry::{Binferry, Run, fixture};
use crate::support::database::Database;
use crate::support::http::{Receiver, get};
use crate::support::{Process, free_port, shell, wait_for, wait_until};

/// `options` are joined by `;`.
fn once_with(options: &str) -> Run {
    let binferry = Binferry::on(fixture("values-people")).with("START_FROM", "earliest");
    binferry.write("config.properties", options.replace(';', "\n"));
    binferry.run(["--once", "--config", "config.properties"])
}

#[test]
fn the_routes_have_maxwells_names_beside_the_released_ones() {
    let mut database = Database::start("");
    database.run(
        "CREATE TABLE t (s TEXT); SET timestamp = UNIX_TIMESTAMP() - 100; BEGIN; INSERT t VALUES ('hunter2'), ('b');
         SET timestamp = @@timestamp + 100; INSERT t VALUES ('c'); COMMIT; SET timestamp = DEFAULT",
    );
    let [port, own_port] = [free_port(), free_port()];
    let binferry = Binferry::on(database.logs()).with_all(&format!(
        "START_FROM=earliest; MONITOR_ADDR={own_port}; MAX_MESSAGE_BYTES=1000; DEAD_LETTER_FILE=dead"
    ));
    let options = "metrics_type=http,jmx\nmetrics_prefix=cdc.main\nhttp_bind_address=127.0.0.1\nhttp_path_prefix=max/";
    binferry.write("c", format!("{options}\nmetrics_http_port={port}\nhttp_diagnostic=true\nmetrics_age_slo=90"));
    let mut command = binferry.command(&[]);
    command.args(["--config", "c"]).stdout(File::create(binferry.path("out")).unwrap());
    let _poller = Process::start(command.stderr(File::create(binferry.path("log")).unwrap()));
    let json = |path: &str| get(port, path)?.1.parse::<Value>().ok();

    let has_rate = |metrics: &Value| metrics["meters"]["cdc.main.row.meter"]["m1_rate"].as_f64() > Some(0.0);
    let metrics = wait_for("a moving rate", || json("/max/metrics").filter(has_rate));
    for (group, name, field, value) in [
        ("counters", "messages.succeeded", "count", 3.0),
        ("counters", "messages.failed", "count", 0.0),
        ("counters", "row.count", "count", 3.0),
        ("counters", "message.publish.age.slo_violation", "count", 2.0),
        ("gauges", "replication.lag", "value", 0.0),
        ("gauges", "inflightmessages.count", "value", 0.0),
        ("meters", "messages.succeeded.meter", "count", 3.0),
        ("meters", "messages.failed.meter", "m15_rate", 0.0),
        ("histograms", "transaction.row_count", "max", 3.0),
        ("timers", "message.publish.time", "count", 3.0),
        ("timers", "replication.queue.time", "count", 1.0),
    ] {
        assert_eq!(metrics[group][format!("cdc.main.{name}")][field].as_f64(), Some(value), "{name}");
    }
    assert!(metrics["timers"]["cdc.main.message.publish.age"]["p99"].as_f64() >= Some(100.0));
    assert!(
        metrics["histograms"]["cdc.main.transaction.execution_time"]["p50"].as_f64() >= Some(100_000.0),
        "{metrics}"
    );
    let text = get(port, "/max/prometheus").unwrap().1;
    for line in
        ["cdc_main_row_count 3", "cdc_main_row_meter_total 3", "cdc_main_transaction_row_count{quantile=\"0.99\"} 3"]
    {
        assert!(text.lines().any(|found| found == line), "{line} in {text}");
    }
    // Maxwell's names break the advice on names, for which the code is 3, and not the syntax.
    binferry.write("metrics", text);
    shell(&binferry.path(""), "promtool check metrics < metrics || [ $? = 3 ]");
    assert_eq!(get(port, "/max/ping").unwrap(), (200, "pong\n".into()));
    assert!(get(port, "/max/").unwrap().1.contains("/max/healthcheck") && get(port, "/metrics").unwrap().0 == 404);
    assert_eq!(get(port, "/max/healthcheck").unwrap(), (200, r#"{"MaxwellHealth":{"healthy":true}}"#.into()));
    assert_eq!(json("/max/diagnostic").unwrap()["success"], true);
    assert!(get(own_port, "/metrics").unwrap().1.contains("binferry_healthy 1"));
    assert!(binferry.text("log").contains("jmx in metrics_type has no effect"));

    database.run("INSERT t VALUES (REPEAT('x', 2000))");
    wait_until("a failure", || get(port, "/max/healthcheck").unwrap().0 == 500);
    assert_eq!(json("/max/metrics").unwrap()["counters"]["cdc.main.messages.failed"]["count"], 1);
}

#[test]
fn the_log_and_datadog_get_the_metrics() {
    once_with("metrics_type=slf4j")
        .ok()
        .says(&["type=COUNTER, name=MaxwellMetrics.messages.succeeded, count=7", "type=TIMER"]);

    let agent = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = agent.local_addr().unwrap().port();
    once_with(&format!("metrics_type=datadog; metrics_datadog_port={port}; metrics_datadog_tags=a:b,c:d")).ok();
    agent.set_nonblocking(true).unwrap();
    let mut datagram = [0; 2000];
    let mut by_udp = BTreeMap::new();
    while let Ok(length) = agent.recv(&mut datagram) {
        for line in str::from_utf8(&datagram[..length]).unwrap().lines() {
            let (name, value) = line.strip_suffix("|g|#a:b,c:d").unwrap().split_once(':').unwrap();
            by_udp.insert(name.to_owned(), value.parse::<f64>().unwrap());
        }
    }
    assert_eq!([by_udp["MaxwellMetrics.row.count"], by_udp["MaxwellMetrics.row.meter.count"]], [7.0, 7.0]);
    for name in ["row.meter.1MinuteRate", "message.publish.time.p99", "transaction.row_count.median", "replication.lag"]
    {
        assert!(by_udp.contains_key(&format!("MaxwellMetrics.{name}")), "{name}");
    }

    let api = Receiver::start(None, |request| {
        if request.headers["dd-api-key"] == "hunter2" { "202 OK" } else { "403 No" }.into()
    });
    let by_http =
        format!("metrics_type=datadog; metrics_datadog_type=http; metrics_datadog_site=http://127.0.0.1:{}", api.port);
    once_with(&by_http).fails(2, &["METRICS_DATADOG_APIKEY"]);
    once_with(&format!("{by_http}; metrics_datadog_apikey=hunter3")).ok().says(&["403"]).never_says(&["hunter"]);
    once_with(&format!("{by_http}; metrics_datadog_apikey=hunter2; metrics_datadog_tags=a:b"))
        .ok()
        .never_says(&["WARN"]);
    let request = api.accepted().remove(0);
    let series = request.json()["series"].as_array().unwrap().clone();
    let rows = series.iter().find(|one| one["metric"] == "MaxwellMetrics.row.count").unwrap();
    assert!(request.target == "/api/v1/series" && series.len() == by_udp.len());
    assert!(rows["points"][0][1] == 7.0 && rows["tags"][0] == "a:b");
}

#[test]
fn the_options_mean_nothing_outside_the_configuration() {
    Binferry::on(fixture("values-people"))
        .with_all("METRICS_TYPE=slf4j; HTTP_PORT=none")
        .once()
        .ok()
        .never_says(&["type="]);
    once_with("metrics_type=graphite").fails(2, &["METRICS_TYPE", "slf4j, http, datadog"]);
}
