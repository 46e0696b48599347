//! Which stream, and how to log in to its cluster.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use tokio_native_tls::TlsConnector;

use crate::base::settings::Secret;

#[derive(Clone)]
pub struct Stream {
    pub name: String,
    /// Its name in log lines, which is the template if values are in the real one.
    pub label: String,
    pub vhost: String,
    pub login: Login,
    pub tls: Option<TlsConnector>,
    /// What it is made with if it is missing. `None` if it must not be made.
    pub arguments: Option<BTreeMap<String, String>>,
    /// Set for a super stream.
    pub partitions: Option<usize>,
    pub timeout: Duration,
}

impl Stream {
    pub fn describe_at(&self, address: &Address) -> String {
        format!("RabbitMQ at {address} (stream {})", self.label)
    }
}

#[derive(Clone)]
pub enum Login {
    Password { user: String, password: Secret },
    Certificate,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address {
    /// An IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}
