//! Maxwell's options for monitoring. They come only from its configuration, since their names are common ones.

use std::net::{IpAddr, Ipv4Addr, ToSocketAddrs};
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};
use url::Url;

use crate::base::error::Result;
use crate::base::settings::value::{Choice, choice, choose, duration, flag, number, secret, text, with};
use crate::base::settings::{Pairs, Secret};
use crate::run::monitor::statsd::tags;

#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct Settings {
    #[serde(deserialize_with = "reporters")]
    pub(super) metrics_type: Vec<Reporter>,
    #[serde(deserialize_with = "text")]
    pub(super) metrics_prefix: String,
    #[serde(deserialize_with = "duration")]
    pub(super) metrics_slf4j_interval: Duration,
    #[serde(deserialize_with = "duration")]
    pub(super) metrics_age_slo: Option<Duration>,
    #[serde(deserialize_with = "number::<1, 65535, _, _>")]
    pub(super) http_port: usize,
    #[serde(deserialize_with = "bind_address")]
    pub(super) http_bind_address: IpAddr,
    // Empty, or with a slash before it and none after.
    #[serde(deserialize_with = "path_prefix")]
    pub(super) http_path_prefix: String,
    #[serde(deserialize_with = "flag")]
    pub(super) http_diagnostic: bool,
    #[serde(deserialize_with = "choice")]
    pub(super) metrics_datadog_type: Transport,
    #[serde(deserialize_with = "text")]
    pub(super) metrics_datadog_host: String,
    #[serde(deserialize_with = "number::<1, 65535, _, _>")]
    pub(super) metrics_datadog_port: usize,
    #[serde(deserialize_with = "duration")]
    pub(super) metrics_datadog_interval: Duration,
    #[serde(deserialize_with = "tags")]
    pub(super) metrics_datadog_tags: Vec<String>,
    #[serde(deserialize_with = "secret")]
    pub(super) metrics_datadog_apikey: Secret,
    #[serde(deserialize_with = "site")]
    pub(super) metrics_datadog_site: Url,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            metrics_type: Vec::new(),
            metrics_prefix: "MaxwellMetrics".into(),
            metrics_slf4j_interval: Duration::from_secs(60),
            metrics_age_slo: None,
            http_port: 8080,
            http_bind_address: Ipv4Addr::UNSPECIFIED.into(),
            http_path_prefix: String::new(),
            http_diagnostic: false,
            metrics_datadog_type: Transport::Udp,
            metrics_datadog_host: "localhost".into(),
            metrics_datadog_port: 8125,
            metrics_datadog_interval: Duration::from_secs(60),
            metrics_datadog_tags: Vec::new(),
            metrics_datadog_apikey: Secret::default(),
            metrics_datadog_site: series_url("us").expect("it is a known site"),
        }
    }
}

impl Settings {
    pub fn read(pairs: &Pairs) -> Result<Self> {
        let settings: Self = pairs.parse()?;
        let posts = settings.has(Reporter::Datadog) && settings.metrics_datadog_type == Transport::Http;
        if posts && settings.metrics_datadog_apikey.expose().trim().is_empty() {
            return Err(pairs.invalid("METRICS_DATADOG_APIKEY", "metrics_datadog_type=http needs it"));
        }
        Ok(settings)
    }

    pub fn is_on(&self) -> bool {
        self.http_diagnostic || self.metrics_type.iter().any(|reporter| *reporter != Reporter::Jmx)
    }

    pub(super) fn has(&self, reporter: Reporter) -> bool {
        self.metrics_type.contains(&reporter)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reporter {
    Log,
    Http,
    Datadog,
    /// It does nothing here.
    Jmx,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Transport {
    Udp,
    Http,
}

impl Choice for Transport {
    const WORDS: &[(&str, Self)] = &[("udp", Self::Udp), ("http", Self::Http)];
}

/// Maxwell looks for each word anywhere in the text, so any separator serves.
fn reporters<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Reporter>, D::Error> {
    const WORDS: &[(&str, Reporter)] =
        &[("slf4j", Reporter::Log), ("http", Reporter::Http), ("datadog", Reporter::Datadog), ("jmx", Reporter::Jmx)];
    with(input, |text| {
        let words = text.split(|character: char| !character.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        words.map(|word| choose(word, WORDS)).collect::<Result<Vec<_>, _>>()
    })
}

fn bind_address<'de, D: Deserializer<'de>>(input: D) -> Result<IpAddr, D::Error> {
    with(input, |host| {
        let found = (host, 0).to_socket_addrs().ok().and_then(|found| found.min_by_key(|address| address.is_ipv6()));
        found.map(|address| address.ip()).ok_or("expected an address of this machine, such as 127.0.0.1")
    })
}

fn path_prefix<'de, D: Deserializer<'de>>(input: D) -> Result<String, D::Error> {
    with(input, |text| {
        if !text.chars().all(|character| character.is_ascii_alphanumeric() || "/._-~".contains(character)) {
            return Err("expected a path such as /maxwell, of letters, digits, dots, dashes and underscores");
        }
        Ok(text.split('/').filter(|part| !part.is_empty()).map(|part| format!("/{part}")).collect::<String>())
    })
}

fn site<'de, D: Deserializer<'de>>(input: D) -> Result<Url, D::Error> {
    with(input, |site| series_url(site).ok_or("expected us, eu, or a URL such as https://api.us5.datadoghq.com"))
}

fn series_url(site: &str) -> Option<Url> {
    let origin = match site.to_lowercase().as_str() {
        "us" => "https://api.datadoghq.com",
        "eu" => "https://api.datadoghq.eu",
        _ => site,
    };
    Url::parse(origin).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?.join("/api/v1/series").ok()
}
