//! From `PRODUCER_HOST` to a target.

use std::sync::Arc;

use serde::Deserialize;
use tokio::runtime::Handle;
use url::Url;

use super::contract::Target;
use super::mysql::MySql;
use super::postgres::Postgres;
use crate::base::error::Result;
use crate::base::settings::Secret;
use crate::base::settings::url::unescaped;
use crate::base::settings::value::{choose, expand_home, flag};
use crate::base::tls::Tls;
use crate::change::Warnings;
use crate::input::source::server::{self, SslMode};
use crate::messages::sink::Destination;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CopySettings {
    #[serde(deserialize_with = "flag")]
    pub copy_take_over: bool,
}

#[derive(Clone)]
pub struct TargetConfig {
    server: server::Settings,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    /// With the one database that all tables go to, if there is one.
    MySql(Option<String>),
    Postgres {
        database: String,
        tls: Tls,
    },
}

impl TargetConfig {
    pub const SCHEMES: &[&str] = &["mysql", "mariadb", "postgres", "postgresql"];

    pub fn new(destination: &Destination) -> Result<Self> {
        let url = destination.url()?;
        let is_postgres = url.scheme().starts_with("postgres");
        let expected = if is_postgres {
            "expected postgres://user:password@host:5432/database"
        } else {
            "expected mariadb://user:password@host:3306"
        };
        let host = url.host_str().filter(|host| !host.contains(',') && !url.username().is_empty());
        let host = host.ok_or_else(|| destination.invalid(format!("it must have a user and one host; {expected}")))?;
        let database = Some(unescaped(url.path().trim_matches('/'))).filter(|name| !name.is_empty());
        let pairs = destination.pairs;
        let tls = Tls::load(pairs)?;
        let server = server::Settings {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(if is_postgres { 5432 } else { 3306 }),
            user: unescaped(url.username()),
            password: Secret::new(unescaped(url.password().unwrap_or_default())),
            ssl_mode: ssl_mode(&url, tls.authority.is_some()).map_err(|problem| destination.invalid(problem))?,
            ssl_ca: pairs.get("PRODUCER_CA_FILE").map(expand_home),
            replica_id: 0,
            timeout: destination.settings.timeout,
        };
        let kind = if is_postgres {
            Kind::Postgres {
                database: database.ok_or_else(|| destination.invalid(format!("it names no database; {expected}")))?,
                tls,
            }
        } else if tls.identity.is_some() {
            return Err(
                pairs.invalid("PRODUCER_CERT_FILE", "binferry shows no certificate to MariaDB or MySQL; remove it")
            );
        } else {
            Kind::MySql(database)
        };
        Ok(Self { server, kind })
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.kind, Kind::Postgres { .. })
    }

    pub fn describe(&self) -> String {
        match &self.kind {
            Kind::MySql(None) => format!("the copy on {}", self.server.address()),
            Kind::MySql(Some(database)) | Kind::Postgres { database, .. } => {
                format!("the copy in {} on {}", database.escape_debug(), self.server.address())
            }
        }
    }

    pub fn connect(&self, runtime: &Handle, warnings: &Arc<Warnings>) -> Result<Box<dyn Target>> {
        Ok(match &self.kind {
            Kind::MySql(database) => Box::new(MySql::connect(&self.server, database.clone())?),
            Kind::Postgres { database, tls } => {
                Box::new(Postgres::connect(&self.server, database, tls, runtime, warnings.clone())?)
            }
        })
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
