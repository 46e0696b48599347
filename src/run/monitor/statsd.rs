//! Pushes metrics as DogStatsD lines over UDP.

use std::collections::HashMap;
use std::io;
use std::net::{ToSocketAddrs, UdpSocket};
use std::sync::Arc;
use std::time::Duration;

use cadence::ext::{MetricValue, ToCounterValue};
use cadence::{BufferedUdpMetricSink, Counted, Gauged, MetricBuilder, MetricResult, StatsdClient};
use documented::DocumentedFieldsOpt;
use prometheus::proto::{Metric, MetricType};
use serde::{Deserialize, Deserializer};

use super::exposition::families;
use super::periodic::Periodic;
use super::report::Monitor;
use crate::base::error::Error;
use crate::base::settings::url::parse_url;
use crate::base::settings::value::{duration, list, with};

/// What fits one Ethernet frame.
const DATAGRAM_BYTES: usize = 1432;

#[derive(Clone, Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct StatsdSettings {
    /// The `host:port` of an agent to push metrics to.
    #[serde(deserialize_with = "agent")]
    pub statsd_addr: Option<Agent>,
    /// How often. Default: `10`.
    #[serde(deserialize_with = "duration")]
    statsd_interval: Option<Duration>,
    /// Tags, as `a:b,c:d`.
    #[serde(deserialize_with = "tags")]
    statsd_tags: Vec<String>,
}

#[derive(Clone)]
pub struct Agent {
    pub host: String,
    pub port: u16,
}

fn agent<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Agent>, D::Error> {
    with(input, |text| {
        if let Ok(port) = text.trim_start_matches(':').parse() {
            return Ok(Agent { host: "127.0.0.1".into(), port });
        }
        let url = parse_url(&format!("udp://{}", text.trim_start_matches("udp://"))).ok();
        let agent = url.filter(|url| url.path().is_empty()).and_then(|url| {
            Some(Agent { host: url.host_str()?.trim_matches(['[', ']']).to_owned(), port: url.port().unwrap_or(8125) })
        });
        agent.ok_or("expected host:port, such as localhost:8125")
    })
}

pub(super) fn tags<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    list(input, str::parse)
}

pub(super) enum Kind {
    Gauge,
    /// What was added since the last push.
    Count,
}

pub(super) struct Point {
    pub name: String,
    pub value: f64,
    pub kind: Kind,
    pub tags: Vec<String>,
}

/// The sum of a histogram is a count with a fraction.
struct Fractional(f64);

impl ToCounterValue for Fractional {
    fn try_to_value(self) -> MetricResult<MetricValue> {
        Ok(MetricValue::Float(self.0))
    }
}

impl Point {
    /// The protocol has no escapes, and names and tags can come from users.
    fn send(&self, client: &StatsdClient) -> MetricResult<()> {
        let is_syntax = |character: char| character.is_control() || "|,#@".contains(character);
        let name = self.name.replace(|character| is_syntax(character) || character == ':', "_");
        let tags: Vec<_> = self.tags.iter().map(|tag| tag.replace(is_syntax, "_")).collect();
        let tags = tags.iter().map(String::as_str);
        match self.kind {
            Kind::Gauge => {
                tags.fold(client.gauge_with_tags(&name, self.value), MetricBuilder::with_tag_value).try_send().map(drop)
            }
            Kind::Count => tags
                .fold(client.count_with_tags(&name, Fractional(self.value)), MetricBuilder::with_tag_value)
                .try_send()
                .map(drop),
        }
    }
}

impl Agent {
    /// The name is looked up each time, since an agent in a container can move.
    pub(super) fn send(&self, points: &[Point]) -> crate::base::error::Result<()> {
        self.try_send(points).map_err(|error| {
            Error::unavailable(format!("metrics cannot be sent to {}:{}: {error}", self.host, self.port))
        })
    }

    fn try_send(&self, points: &[Point]) -> MetricResult<()> {
        // Agents listen on IPv4 unless they are told otherwise.
        let address = (self.host.as_str(), self.port).to_socket_addrs()?.min_by_key(|address| address.is_ipv6());
        let address = address.ok_or_else(|| io::Error::other("the name has no address"))?;
        let socket = UdpSocket::bind(if address.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" })?;
        let client =
            StatsdClient::from_sink("", BufferedUdpMetricSink::with_capacity(address, socket, DATAGRAM_BYTES)?);
        points.iter().try_for_each(|point| point.send(&client))?;
        client.flush()
    }
}

/// `None` if no address is set.
pub fn push_to_statsd(monitors: Arc<[Monitor]>, settings: StatsdSettings) -> Option<Periodic> {
    let agent = settings.statsd_addr?;
    let mut pusher = Pusher { tags: settings.statsd_tags, totals: HashMap::new() };
    let interval = settings.statsd_interval.unwrap_or(Duration::from_secs(10));
    Some(Periodic::start(interval, move || agent.send(&pusher.points(&monitors))))
}

struct Pusher {
    tags: Vec<String>,
    /// Each counter at the last push, by its name and tags.
    totals: HashMap<(String, Vec<String>), f64>,
}

impl Pusher {
    fn points(&mut self, monitors: &[Monitor]) -> Vec<Point> {
        let mut points = Vec::new();
        for family in families(monitors) {
            let name = family.name().replacen('_', ".", 1);
            for metric in family.get_metric() {
                let tags = self.tags_of(metric);
                match family.get_field_type() {
                    MetricType::COUNTER => {
                        points.push(self.count(name.clone(), metric.get_counter().get_value(), &tags))
                    }
                    MetricType::HISTOGRAM => {
                        let histogram = metric.get_histogram();
                        points.push(self.count(format!("{name}_count"), histogram.get_sample_count() as f64, &tags));
                        points.push(self.count(format!("{name}_sum"), histogram.get_sample_sum(), &tags));
                    }
                    _ => points.push(Point {
                        name: name.clone(),
                        value: metric.get_gauge().get_value(),
                        kind: Kind::Gauge,
                        tags,
                    }),
                }
            }
        }
        points
    }

    fn tags_of(&self, metric: &Metric) -> Vec<String> {
        let labels = metric.get_label().iter().map(|label| format!("{}:{}", label.name(), label.value()));
        labels.chain(self.tags.iter().cloned()).collect()
    }

    fn count(&mut self, name: String, total: f64, tags: &[String]) -> Point {
        let before = self.totals.insert((name.clone(), tags.to_vec()), total).unwrap_or(0.0);
        Point { name, value: total - before, kind: Kind::Count, tags: tags.to_vec() }
    }
}
