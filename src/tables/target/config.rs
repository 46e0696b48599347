//! From `PRODUCER_HOST` to a target.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer, Serialize};
use tokio::runtime::Handle;
use url::Url;

use super::contract::Target;
use crate::base::error::Result;
use crate::base::settings::Secret;
use crate::base::settings::destination_url::DestinationUrl;
use crate::base::settings::url::unescaped;
use crate::base::settings::value::{Choice, choice, choose, duration, expand_home, flag, list, parsed};
use crate::base::tls::Tls;
use crate::input::options::ReadOptions;
use crate::input::source::server::{self, SslMode};
use crate::tables::model::Renames;

#[derive(Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct CopySettings {
    /// Replace the tables and the position that the target has. Set it for one run. Default: `false`.
    #[serde(deserialize_with = "flag")]
    pub copy_take_over: bool,
    #[serde(rename = "producer_timeout", deserialize_with = "duration")]
    pub timeout: Duration,
    /// How long DDL waits for a reader before its table is parked. Default: `60`.
    #[serde(deserialize_with = "duration")]
    pub copy_lock_timeout: Duration,
    /// Other names on the target, as in `shop=public, shop.orders=sales`.
    #[serde(deserialize_with = "parsed")]
    pub copy_rename: Option<Renames>,
    /// `existing` writes into tables that you have made, and never alters them. Default: `own`.
    #[serde(deserialize_with = "choice")]
    pub copy_tables: CopyTables,
    /// Other types in PostgreSQL: `boolean`, `citext`, `timestamptz`.
    #[serde(deserialize_with = "casts")]
    pub copy_casts: Vec<Cast>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyTables {
    Own,
    Existing,
}

impl Choice for CopyTables {
    const WORDS: &[(&str, Self)] = &[("own", Self::Own), ("existing", Self::Existing)];
}

/// A type of PostgreSQL that applications expect, and that holds less than the usual one or means more.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cast {
    Boolean,
    Citext,
    Timestamptz,
}

fn casts<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Cast>, D::Error> {
    const WORDS: &[(&str, Cast)] =
        &[("boolean", Cast::Boolean), ("citext", Cast::Citext), ("timestamptz", Cast::Timestamptz)];
    list(input, |text| choose(text, WORDS)).map(|casts| BTreeSet::from_iter(casts).into_iter().collect())
}

impl Default for CopySettings {
    fn default() -> Self {
        Self {
            copy_take_over: false,
            timeout: Duration::from_secs(30),
            copy_lock_timeout: Duration::from_secs(60),
            copy_rename: None,
            copy_tables: CopyTables::Own,
            copy_casts: Vec::new(),
        }
    }
}

pub type TargetUrl<'a> = DestinationUrl<'a, CopySettings>;

/// A target whose settings are valid.
pub trait TargetConfig: Send + Sync {
    /// Its name in log lines, without its secrets.
    fn describe(&self) -> String;

    /// Whether it has the source's charsets. If not, it gets text in UTF-8.
    fn keeps_charsets(&self) -> bool {
        false
    }

    /// Whether `verify` must allow for the values that PostgreSQL has in the place of others.
    fn has_substitutes(&self) -> bool {
        false
    }

    /// The same target for tables that are all of one database, if it names those otherwise.
    fn for_one_database(&self) -> Option<Arc<dyn TargetConfig>> {
        None
    }

    /// Where it is, if it is a MariaDB or MySQL server.
    fn mysql_server(&self) -> Option<&ServerAddress> {
        None
    }

    fn connect(&self, runtime: &Handle, options: &ReadOptions) -> Result<Box<dyn Target>>;
}

pub struct TargetKind {
    /// In lower case.
    pub schemes: &'static [&'static str],
    /// Checks the URL, and connects to nothing.
    pub configure: fn(&TargetUrl) -> Result<Arc<dyn TargetConfig>>,
}

/// What the URL of a database server gives.
#[derive(Clone)]
pub struct ServerAddress {
    pub server: server::Settings,
    pub database: Option<String>,
    pub tls: Tls,
    pub lock_timeout: Duration,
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
            lock_timeout: given.settings.copy_lock_timeout,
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

impl TargetUrl<'_> {
    pub(super) fn refuse_casts(&self) -> Result<()> {
        if self.settings.copy_casts.is_empty() {
            return Ok(());
        }
        Err(self.pairs.invalid("COPY_CASTS", "it is for PostgreSQL; remove it"))
    }
}
