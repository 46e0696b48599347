//! The settings of the log and of the monitor.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use log::LevelFilter;
use serde::{Deserialize, Deserializer};

use crate::base::error::Result;
use crate::base::settings::Pairs;
use crate::base::settings::value::{Choice, choice, duration, parse_flag, path, with};
use crate::run::monitor::{StatsdSettings, maxwell};

#[derive(Clone, Copy, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct LogSettings {
    /// Or `error`, `warn` or `debug`. Default: `info`.
    #[serde(deserialize_with = "choice")]
    pub log_level: LevelFilter,
    /// Or `json`. Default: `text`.
    #[serde(deserialize_with = "choice")]
    pub log_format: LogFormat,
}

impl Default for LogSettings {
    fn default() -> Self {
        Self { log_level: LevelFilter::Info, log_format: LogFormat::Text }
    }
}

impl Choice for LevelFilter {
    const WORDS: &[(&str, Self)] =
        &[("error", Self::Error), ("warn", Self::Warn), ("info", Self::Info), ("debug", Self::Debug)];
}

#[derive(Clone, Copy)]
pub enum LogFormat {
    Text,
    Json,
}

impl Choice for LogFormat {
    const WORDS: &[(&str, Self)] = &[("text", Self::Text), ("json", Self::Json)];
}

/// All ways in which the metrics are shown.
#[derive(Clone)]
pub struct Monitoring {
    pub own: MonitorSettings,
    pub statsd: StatsdSettings,
    pub maxwell: maxwell::Settings,
}

impl Monitoring {
    pub fn new(pairs: &Pairs) -> Result<Self> {
        Ok(Self { own: pairs.parse()?, statsd: pairs.parse()?, maxwell: maxwell::Settings::read(pairs)? })
    }

    /// Whether they are shown while the run goes on.
    pub fn is_live(&self) -> bool {
        self.own.monitor_addr.is_some() || self.statsd.statsd_addr.is_some() || self.maxwell.is_on()
    }

    pub fn shows_tables(&self) -> bool {
        self.own.monitor_addr.is_some() || self.statsd.statsd_addr.is_some() || self.own.metrics_file.is_some()
    }
}

#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct MonitorSettings {
    /// Where the status page and metrics are served: `host:port`, or a bare port for loopback. Default: `off`.
    #[serde(deserialize_with = "address")]
    pub monitor_addr: Option<SocketAddr>,
    /// How long work may wait with no progress before the health check fails. Default: `60`.
    #[serde(deserialize_with = "duration")]
    pub health_timeout: Duration,
    /// Takes the metrics at the end of a run that succeeded.
    #[serde(deserialize_with = "path")]
    pub metrics_file: Option<PathBuf>,
}

impl Default for MonitorSettings {
    fn default() -> Self {
        Self { monitor_addr: None, health_timeout: Duration::from_secs(60), metrics_file: None }
    }
}

/// A bare port is one on loopback.
fn address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
    with(input, |text| {
        if let Ok(port) = text.trim_start_matches(':').parse::<u16>() {
            return Ok(Some((Ipv4Addr::LOCALHOST, port).into()));
        }
        if parse_flag(text) == Some(false) {
            return Ok(None);
        }
        let address = text.to_socket_addrs().ok().and_then(|mut found| found.next());
        address.map(Some).ok_or("expected a port such as 9090, an address such as 0.0.0.0:9090, or off")
    })
}
