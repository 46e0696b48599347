//! The figures as Maxwell's libraries write them: JSON, Prometheus's text, and log lines.

use std::fmt::Write;

use serde_json::json;

use super::figures::{Figure, Rates, Summary, Value};

const QUANTILES: [(&str, f64); 6] =
    [("p50", 0.5), ("p75", 0.75), ("p95", 0.95), ("p98", 0.98), ("p99", 0.99), ("p999", 0.999)];

type Fields = Vec<(&'static str, serde_json::Value)>;

pub fn json(figures: &[Figure]) -> serde_json::Value {
    let mut all = json!({ "version": "4.0.0" });
    for Figure { name, value } in figures {
        let (group, fields) = match value {
            Value::Gauge(value) => ("gauges", vec![("value", json!(value))]),
            Value::Counter(count) => ("counters", vec![("count", json!(count))]),
            Value::Histogram(summary) => ("histograms", summary_fields(summary, 1.0)),
            Value::Meter(rates) => ("meters", [rate_fields(rates), vec![("units", json!("events/second"))]].concat()),
            Value::Timer(rates, summary) => {
                let units = vec![("duration_units", json!("seconds")), ("rate_units", json!("calls/second"))];
                ("timers", [summary_fields(summary, 1.0), rate_fields(rates), units].concat())
            }
        };
        all[group][name] = fields.into_iter().collect();
    }
    all
}

/// Times are in milliseconds here.
pub fn log_line(Figure { name, value }: &Figure) -> String {
    let (kind, fields) = match value {
        Value::Gauge(value) => ("GAUGE", vec![("value", json!(value))]),
        Value::Counter(count) => ("COUNTER", vec![("count", json!(count))]),
        Value::Histogram(summary) => ("HISTOGRAM", summary_fields(summary, 1.0)),
        Value::Meter(rates) => ("METER", rate_fields(rates)),
        Value::Timer(rates, summary) => {
            ("TIMER", [summary_fields(summary, 1000.0), rate_fields(rates).split_off(1)].concat())
        }
    };
    let fields: Vec<_> = fields.iter().map(|(field, value)| format!("{field}={value}")).collect();
    format!("type={kind}, name={name}, {}", fields.join(", "))
}

fn summary_fields(summary: &Summary, scale: f64) -> Fields {
    let spread = [
        ("min", summary.quantile(0.0)),
        ("max", summary.quantile(1.0)),
        ("mean", summary.mean()),
        ("stddev", summary.deviation()),
    ];
    let quantiles = QUANTILES.map(|(name, quantile)| (name, summary.quantile(quantile)));
    let values = spread.into_iter().chain(quantiles).map(|(name, value)| (name, json!(value * scale)));
    [("count", json!(summary.count))].into_iter().chain(values).collect()
}

/// The count comes first.
fn rate_fields(rates: &Rates) -> Fields {
    let moving = ["m1_rate", "m5_rate", "m15_rate"].into_iter().zip(rates.moving.map(|rate| json!(rate)));
    [("count", json!(rates.count)), ("mean_rate", json!(rates.mean))].into_iter().chain(moving).collect()
}

/// As in Maxwell, a counter is a gauge here, and a summary has no sum.
pub fn prometheus(figures: &[Figure]) -> String {
    let mut text = String::new();
    for Figure { name: dotted, value } in figures {
        let mut name = dotted.replace(|character: char| !character.is_ascii_alphanumeric() && character != ':', "_");
        if name.starts_with(|first: char| first.is_ascii_digit()) {
            name.insert(0, '_');
        }
        let _ = match value {
            Value::Gauge(value) | Value::Counter(value) => writeln!(text, "# TYPE {name} gauge\n{name} {value}"),
            Value::Meter(rates) => writeln!(text, "# TYPE {name}_total counter\n{name}_total {}", rates.count),
            Value::Histogram(summary) | Value::Timer(_, summary) => {
                let line =
                    |(_, quantile)| format!("{name}{{quantile=\"{quantile}\"}} {}\n", summary.quantile(quantile));
                writeln!(text, "# TYPE {name} summary\n{}{name}_count {}", QUANTILES.map(line).concat(), summary.count)
            }
        };
    }
    text
}
