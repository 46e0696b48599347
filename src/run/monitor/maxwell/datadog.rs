//! Pushes the figures to Datadog, through its agent or its API. As from Maxwell, all of them are gauges.

use std::time::Duration;

use serde_json::json;
use tokio::runtime::Handle;

use super::figures::{Figure, Rates, Summary, Value};
use super::settings::{Settings, Transport};
use crate::base::error::{Error, Result};
use crate::base::net::reason;
use crate::pipeline::metrics::unix_now;
use crate::run::monitor::statsd::{self, Agent, Kind};

const TIMEOUT: Duration = Duration::from_secs(5);

struct Point {
    name: String,
    value: f64,
}

pub fn push(figures: &[Figure], settings: &Settings, runtime: &Handle) -> Result<()> {
    let points: Vec<_> = figures.iter().flat_map(points).collect();
    let tags = &settings.metrics_datadog_tags;
    if settings.metrics_datadog_type == Transport::Udp {
        let agent = Agent { host: settings.metrics_datadog_host.clone(), port: settings.metrics_datadog_port as u16 };
        let gauge = |point: &Point| statsd::Point {
            name: point.name.clone(),
            value: point.value,
            kind: Kind::Gauge,
            tags: tags.to_vec(),
        };
        return agent.send(&points.iter().map(gauge).collect::<Vec<_>>());
    }
    let now = unix_now() as u64;
    let series = points
        .iter()
        .map(|point| json!({ "metric": point.name, "points": [[now, point.value]], "type": "gauge", "tags": tags }));
    let body = json!({ "series": series.collect::<Vec<_>>() }).to_string();
    runtime.block_on(post(body, settings)).map_err(|problem| {
        let site = settings.metrics_datadog_site.origin().ascii_serialization();
        Error::unavailable(format!("metrics cannot be sent to {site}: {problem}"))
    })
}

async fn post(body: String, settings: &Settings) -> Result<(), String> {
    // A redirect would take the key to another host.
    let builder = reqwest::Client::builder().timeout(TIMEOUT).redirect(reqwest::redirect::Policy::none());
    let request = builder.build().map_err(reason)?.post(settings.metrics_datadog_site.clone());
    let request = request.header("DD-API-KEY", settings.metrics_datadog_apikey.expose().trim());
    let status = request.header("Content-Type", "application/json").body(body).send().await.map_err(reason)?.status();
    if status.is_success() { Ok(()) } else { Err(format!("it answers {status}")) }
}

fn points(Figure { name, value }: &Figure) -> Vec<Point> {
    let of_rates = |rates: &Rates| vec![(".1MinuteRate", rates.moving[0]), (".15MinuteRate", rates.moving[2])];
    let of_summary = |summary: &Summary, scale: f64| {
        let quantiles = [(".median", 0.5), (".p95", 0.95), (".p99", 0.99)];
        let values = quantiles.map(|(suffix, quantile)| (suffix, summary.quantile(quantile) * scale));
        [&[(".count", summary.count as f64)], &values[..]].concat()
    };
    let parts = match value {
        Value::Counter(value) | Value::Gauge(value) => vec![("", *value as f64)],
        Value::Meter(rates) => [vec![(".count", rates.count as f64)], of_rates(rates)].concat(),
        Value::Histogram(summary) => of_summary(summary, 1.0),
        // Datadog gets milliseconds.
        Value::Timer(rates, summary) => [of_summary(summary, 1000.0), of_rates(rates)].concat(),
    };
    parts.into_iter().map(|(suffix, value)| Point { name: format!("{name}{suffix}"), value }).collect()
}
