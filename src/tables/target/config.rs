//! From `PRODUCER_HOST` to a target.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use tokio::runtime::Handle;
use url::Url;

use super::contract::Target;
use crate::base::error::Result;
use crate::base::settings::Secret;
use crate::base::settings::destination_url::DestinationUrl;
use crate::base::settings::url::unescaped;
use crate::base::settings::value::{choose, duration, expand_home, flag};
use crate::base::tls::Tls;
use crate::change::Warnings;
use crate::input::source::server::{self, SslMode};

#[derive(Deserialize)]
#[serde(default)]
pub struct CopySettings {
    #[serde(deserialize_with = "flag")]
    pub copy_take_over: bool,
    #[serde(rename = "producer_timeout", deserialize_with = "duration")]
    pub timeout: Duration,
}

impl Default for CopySettings {
    fn default() -> Self {
        Self { copy_take_over: false, timeout: Duration::from_secs(30) }
    }
}

pub type TargetUrl<'a> = DestinationUrl<'a, CopySettings>;

/// A target whose settings are valid.
pub trait TargetConfig: Send + Sync {
    /// Its name in log lines, without its secrets.
    fn describe(&self) -> String;

    /// Whether it stores every value as the source does. If not, it gets text in UTF-8, and `verify` allows for the
    /// substitutes that PostgreSQL needs.
    fn keeps_values(&self) -> bool;

    fn connect(&self, runtime: &Handle, warnings: &Arc<Warnings>) -> Result<Box<dyn Target>>;
}

pub struct TargetKind {
    /// In lower case.
    pub schemes: &'static [&'static str],
    /// Checks the URL, and connects to nothing.
    pub configure: fn(&TargetUrl) -> Result<Arc<dyn TargetConfig>>,
}

/// What the URL of a database server gives.
pub(super) struct ServerAddress {
    pub server: server::Settings,
    pub database: Option<String>,
    pub tls: Tls,
}

impl ServerAddress {
    /// `expected` shows the URL's form in an error.
    pub fn of(given: &TargetUrl, default_port: u16, expected: &str) -> Result<Self> {
        let url = given.url()?;
        let host = url.host_str().filter(|host| !host.contains(',') && !url.username().is_empty());
        let host = host.ok_or_else(|| given.invalid(format!("it must have a user and one host; {expected}")))?;
        let tls = Tls::load(given.pairs)?;
        let server = server::Settings {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(default_port),
            user: unescaped(url.username()),
            password: Secret::new(unescaped(url.password().unwrap_or_default())),
            ssl_mode: ssl_mode(&url, tls.authority.is_some()).map_err(|problem| given.invalid(problem))?,
            ssl_ca: given.pairs.get("PRODUCER_CA_FILE").map(expand_home),
            replica_id: 0,
            timeout: given.settings.timeout,
        };
        Ok(Self {
            server,
            database: Some(unescaped(url.path().trim_matches('/'))).filter(|name| !name.is_empty()),
            tls,
        })
    }

    pub fn describe(&self) -> String {
        match &self.database {
            None => format!("the copy on {}", self.server.address()),
            Some(database) => format!("the copy in {} on {}", database.escape_debug(), self.server.address()),
        }
    }
}

/// In PostgreSQL's words or in MySQL's. Whoever names an authority wants the certificate checked.
fn ssl_mode(url: &Url, has_authority: bool) -> Result<SslMode, &'static str> {
    const WORDS: &[(&str, SslMode)] = &[
        ("disable", SslMode::Disabled),
        ("prefer", SslMode::Preferred),
        ("require", SslMode::Required),
        ("verify_ca", SslMode::VerifyCa),
        ("verify_full", SslMode::VerifyIdentity),
        ("disabled", SslMode::Disabled),
        ("preferred", SslMode::Preferred),
        ("required", SslMode::Required),
        ("verify_identity", SslMode::VerifyIdentity),
    ];
    let mut mode = if has_authority { SslMode::VerifyIdentity } else { SslMode::Preferred };
    for (name, value) in url.query_pairs() {
        if !matches!(&*name, "sslmode" | "ssl-mode") {
            return Err("its only parameter is sslmode; an authority goes in PRODUCER_CA_FILE");
        }
        mode = choose(&value, WORDS)
            .map_err(|_| "its sslmode must be disable, prefer, require, verify-ca or verify-full")?;
    }
    Ok(mode)
}
