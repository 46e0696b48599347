//! The settings of the source, and of the database server.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use super::output::WorkerSettings;
use super::storage::{self, DEFAULT_TIMEOUT};
use crate::base::error::{Error, Result};
use crate::base::settings::value::{Choice, choice, duration, number, path, secret, size, text, url_text};
use crate::base::settings::{Pairs, Secret};
use crate::input::source::server::{self, SslMode};
use crate::input::source::{Location, Repository, SourceSettings, SpoolSettings};

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct SourceChoice {
    /// A folder, a tar, `-`, `sftp://user@host/folder`, `s3://bucket/prefix` or `server`.
    /// `mariadb://user:password@host:port/database` stands for `server` and the `DATABASE_` settings; without a
    /// database, all are read. Default: `server` if `DATABASE_HOST` is set.
    #[serde(deserialize_with = "url_text")]
    binlog_source: String,
    /// The archive that has what the source has purged: a folder, `sftp://` or `s3://`.
    #[serde(deserialize_with = "url_text")]
    binlog_archive: String,
    /// Chooses among several series in a folder, such as `mariadb-bin`. Default: the only series.
    #[serde(deserialize_with = "text")]
    binlog_basename: Option<String>,
}

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct FetchSettings {
    /// Disk for fetched bytes. A larger transaction takes what it needs. Default: `256M`.
    #[serde(deserialize_with = "size::<{ 64 << 10 }, _, _>")]
    spool_max_bytes: Option<usize>,
    /// What one compressed log, tar or pipe may unpack to. Default: `64G`.
    #[serde(deserialize_with = "size::<{ 64 << 10 }, _, _>")]
    unpack_max_bytes: Option<usize>,
}

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct DatabaseAddress {
    /// A server, for table definitions and as a source; or several, as `a,b:3307`.
    #[serde(deserialize_with = "text")]
    database_host: Option<String>,
    /// Its port. Default: `3306`.
    #[serde(deserialize_with = "number::<1, 65535, _, _>")]
    database_port: Option<usize>,
    /// Or `disabled`, `required`, `verify_ca` or `verify_identity`. Default: `preferred`.
    #[serde(deserialize_with = "choice")]
    database_ssl_mode: SslMode,
}

/// Read only if there is a host.
#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct DatabaseAccess {
    /// Its account.
    #[serde(deserialize_with = "text")]
    database_user: Option<String>,
    /// That account's password.
    #[serde(deserialize_with = "secret")]
    database_password: Secret,
    /// The authority, in PEM. If it is set, every mode but `disabled` checks the certificate. Default: the system's.
    #[serde(deserialize_with = "path")]
    database_ssl_ca: Option<PathBuf>,
    /// The server id to read with, which displaces an earlier reader of that id. With 0, a poller takes an unused one
    /// from 4026531840 up. Default: `0`.
    #[serde(deserialize_with = "number::<0, { u32::MAX as usize }, _, _>")]
    database_replica_id: usize,
    /// How long a remote source may be silent. Default: `30`.
    #[serde(deserialize_with = "duration")]
    source_timeout: Option<Duration>,
}

/// What is not set is as for the database server.
#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct SchemaHost {
    /// Another server to ask for definitions than `DATABASE_HOST`.
    #[serde(deserialize_with = "text")]
    schema_host: Option<String>,
    /// Its port. Default: the source's.
    #[serde(deserialize_with = "number::<1, 65535, _, _>")]
    schema_port: Option<usize>,
    /// Its account. Default: the source's.
    #[serde(deserialize_with = "text")]
    schema_user: Option<String>,
    /// Its password. Default: the source's.
    #[serde(deserialize_with = "secret")]
    schema_password: Option<Secret>,
    /// Its use of TLS. Default: the source's.
    #[serde(deserialize_with = "ssl_mode")]
    schema_ssl_mode: Option<SslMode>,
}

fn ssl_mode<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SslMode>, D::Error> {
    choice(input).map(Some)
}

impl Choice for SslMode {
    const WORDS: &[(&str, Self)] = &[
        ("disabled", Self::Disabled),
        ("preferred", Self::Preferred),
        ("required", Self::Required),
        ("verify_ca", Self::VerifyCa),
        ("verify_identity", Self::VerifyIdentity),
    ];
}

pub fn source_settings(pairs: &Pairs) -> Result<SourceSettings> {
    const EXPECTED: &str = "expected a folder, mariadb://user:password@host, sftp://user@host:port/folder, s3://bucket/prefix, or \
        `server` together with DATABASE_HOST";
    let choice: SourceChoice = pairs.parse()?;
    let spool = spool(pairs)?;
    let mut archive = archive(pairs)?;
    let invalid = |problem: &str| pairs.invalid("BINLOG_SOURCE", problem);
    let location = match (choice.binlog_source.as_str(), database(pairs)?) {
        ("" | "server", Some(server)) => Location::Server(server),
        ("", None) => Location::Stored(archive.take().ok_or_else(|| invalid(&format!("it is not set; {EXPECTED}")))?),
        ("server", None) => return Err(invalid(EXPECTED)),
        (text, _) => Location::Stored(storage::for_reading(text, &invalid, spool.most_unpacked_bytes, pairs)?),
    };
    archive.take_if(|_| choice.binlog_source == choice.binlog_archive);
    Ok(SourceSettings { archive, basename: choice.binlog_basename, spool, ..SourceSettings::at(location) })
}

/// `None` if none is set.
pub fn archive(pairs: &Pairs) -> Result<Option<Repository>> {
    let text = pairs.parse::<SourceChoice>()?.binlog_archive;
    Some(text).filter(|text| !text.is_empty()).map(|text| storage::for_archive(&text, pairs)).transpose()
}

/// The sources that a command's paths and URLs name.
pub fn sources_at(arguments: &[PathBuf], pairs: &Pairs) -> Result<Vec<SourceSettings>> {
    let spool = spool(pairs)?;
    let (urls, paths): (Vec<_>, Vec<_>) =
        arguments.iter().cloned().partition(|path| path.to_string_lossy().contains("://") && !path.exists());
    let mut locations = Vec::new();
    for url in urls {
        let invalid = |problem: &str| Error::usage(format!("a URL among the paths is wrong: {problem}"));
        let repository = storage::for_reading(&url.to_string_lossy(), &invalid, spool.most_unpacked_bytes, pairs)?;
        locations.push(Location::Stored(repository));
    }
    locations.extend(Location::of_paths(&paths, &spool)?);
    let basename = pairs.parse::<SourceChoice>()?.binlog_basename;
    let source =
        |location| SourceSettings { basename: basename.clone(), spool: spool.clone(), ..SourceSettings::at(location) };
    Ok(locations.into_iter().map(source).collect())
}

fn spool(pairs: &Pairs) -> Result<SpoolSettings> {
    const LARGEST_FETCH: usize = 32 << 20;
    // Each chunk under way can hold a fetch of its own, beside the one that is running and one for looking ahead.
    // A fetch also repeats the unfinished transaction of the one before, so each counts twice.
    let shares = 2 * (pairs.parse::<WorkerSettings>()?.sizer().in_flight() + 4);
    let (settings, usual) = (pairs.parse::<FetchSettings>()?, SpoolSettings::default());
    let most_unpacked_bytes = settings.unpack_max_bytes.map_or(usual.most_unpacked_bytes, |bytes| bytes as u64);
    let most_bytes = settings.spool_max_bytes.unwrap_or(256 << 20);
    let fetch_bytes = (most_bytes / shares).min(LARGEST_FETCH) as u64;
    Ok(SpoolSettings { fetch_bytes, most_bytes: most_bytes as u64, most_unpacked_bytes, ..usual })
}

/// One of those in `DATABASE_HOST`.
#[derive(Clone, PartialEq)]
pub struct Host {
    name: String,
    port: u16,
}

impl Host {
    /// The settings for reading from this host alone, and going on from another one's position.
    pub fn alone_in(&self, pairs: &Pairs) -> Pairs {
        pairs.clone().with("DATABASE_HOST", &self.name).with("DATABASE_PORT", self.port).with("RESUME_BY", "gtid")
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.name, self.port)
    }
}

pub fn hosts(pairs: &Pairs) -> Result<Vec<Host>> {
    let address: DatabaseAddress = pairs.parse()?;
    let usual_port = address.database_port.unwrap_or(3306) as u16;
    let items =
        address.database_host.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|item| !item.is_empty());
    let hosts = items.map(|item| {
        // An IPv6 address has colons of its own, so it needs brackets before a port.
        let with_port = item.rsplit_once(':').filter(|(name, _)| !name.contains(':') || name.ends_with(']'));
        let (name, port) =
            with_port.and_then(|(name, port)| Some((name, port.parse().ok()?))).unwrap_or((item, usual_port));
        Ok(Host { name: bare_host(name, "DATABASE")?, port })
    });
    let hosts: Vec<_> = hosts.collect::<Result<_>>()?;
    if hosts.len() > 1 && pairs.get("BINLOG_SOURCE").is_some_and(|source| source.trim() != "server") {
        let problem = "files are those of one server, and DATABASE_HOST lists several; unset it to read from those";
        return Err(pairs.invalid("BINLOG_SOURCE", problem));
    }
    Ok(hosts)
}

/// `None` if no host is set. Of several, it is the first.
pub fn database(pairs: &Pairs) -> Result<Option<server::Settings>> {
    let address: DatabaseAddress = pairs.parse()?;
    let Some(Host { name: host, port }) = hosts(pairs)?.into_iter().next() else { return Ok(None) };
    let access: DatabaseAccess = pairs.parse()?;
    Ok(Some(server::Settings {
        host,
        port,
        user: access.database_user.ok_or_else(|| pairs.invalid("DATABASE_USER", "DATABASE_HOST needs it"))?,
        password: access.database_password,
        ssl_mode: address.database_ssl_mode,
        ssl_ca: access.database_ssl_ca,
        replica_id: access.database_replica_id as u32,
        timeout: access.source_timeout.unwrap_or(DEFAULT_TIMEOUT),
    }))
}

/// `None` if no such host is set.
pub fn schema_host(pairs: &Pairs) -> Result<Option<server::Settings>> {
    let given: SchemaHost = pairs.parse()?;
    let Some(host) = given.schema_host else { return Ok(None) };
    let host = bare_host(&host, "SCHEMA")?;
    let database = database(pairs)?.ok_or_else(|| pairs.invalid("DATABASE_HOST", "SCHEMA_HOST needs it"))?;
    Ok(Some(server::Settings {
        host,
        port: given.schema_port.map_or(database.port, |port| port as u16),
        user: given.schema_user.unwrap_or(database.user),
        password: given.schema_password.unwrap_or(database.password),
        ssl_mode: given.schema_ssl_mode.unwrap_or(database.ssl_mode),
        ..database
    }))
}

/// A wrong value is not shown, as it may be a URL with a password.
fn bare_host(host: &str, prefix: &str) -> Result<String> {
    if host.contains(['/', '@']) || host.matches(':').count() == 1 {
        return Err(Error::usage(format!(
            "{prefix}_HOST must be a host name or an address alone; the rest goes in {prefix}_PORT, {prefix}_USER and \
             {prefix}_PASSWORD"
        )));
    }
    Ok(host.trim_matches(['[', ']']).to_owned())
}
