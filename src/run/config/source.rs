//! The settings of the source, and of the database server.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::output::WorkerSettings;
use crate::base::error::{Error, Result};
use crate::base::settings::url::{parse_url, unescaped};
use crate::base::settings::value::{
    Choice, choice, duration, expand_home, number, path, secret, size, text, url_text, with,
};
use crate::base::settings::{Pairs, Secret};
use crate::input::source::server::{self, SslMode};
use crate::input::source::{Location, SourceSettings, SpoolSettings, sftp};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SourceChoice {
    #[serde(deserialize_with = "url_text")]
    binlog_source: String,
    #[serde(deserialize_with = "text")]
    pub binlog_basename: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FetchSettings {
    #[serde(deserialize_with = "size::<{ 64 << 10 }, _, _>")]
    spool_max_bytes: Option<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DatabaseAddress {
    #[serde(deserialize_with = "text")]
    database_host: Option<String>,
    #[serde(deserialize_with = "number::<1, 65535, _, _>")]
    database_port: Option<usize>,
    #[serde(deserialize_with = "choice")]
    database_ssl_mode: SslMode,
}

/// Read only if there is a host.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DatabaseAccess {
    #[serde(deserialize_with = "text")]
    database_user: Option<String>,
    #[serde(deserialize_with = "secret")]
    database_password: Secret,
    #[serde(deserialize_with = "path")]
    database_ssl_ca: Option<PathBuf>,
    #[serde(deserialize_with = "number::<0, { u32::MAX as usize }, _, _>")]
    database_replica_id: usize,
    #[serde(deserialize_with = "duration")]
    source_timeout: Option<Duration>,
}

/// What is not set is as for the database server.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SchemaHost {
    #[serde(deserialize_with = "text")]
    schema_host: Option<String>,
    #[serde(deserialize_with = "number::<1, 65535, _, _>")]
    schema_port: Option<usize>,
    #[serde(deserialize_with = "text")]
    schema_user: Option<String>,
    #[serde(deserialize_with = "secret")]
    schema_password: Option<Secret>,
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

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SshSettings {
    #[serde(deserialize_with = "path")]
    ssh_key_file: Option<PathBuf>,
    #[serde(deserialize_with = "secret")]
    ssh_key_passphrase: Option<Secret>,
    #[serde(deserialize_with = "secret")]
    ssh_password: Option<Secret>,
    #[serde(deserialize_with = "path")]
    ssh_known_hosts: Option<PathBuf>,
    #[serde(deserialize_with = "fingerprint")]
    ssh_host_fingerprint: Option<String>,
    #[serde(deserialize_with = "duration")]
    source_timeout: Option<Duration>,
}

fn fingerprint<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    with(input, |text| {
        if text.starts_with("SHA256:") {
            Ok(text.to_owned())
        } else {
            Err("expected SHA256:... as `ssh-keygen -lf` prints it")
        }
    })
}

pub fn source_settings(pairs: &Pairs) -> Result<SourceSettings> {
    let choice: SourceChoice = pairs.parse()?;
    Ok(SourceSettings {
        location: location(&choice.binlog_source, pairs)?,
        basename: choice.binlog_basename,
        spool: spool(pairs)?,
        shared: None,
    })
}

fn location(source: &str, pairs: &Pairs) -> Result<Location> {
    const EXPECTED: &str = "expected a folder, sftp://user@host:port/folder, or `server` together with DATABASE_HOST";
    match (source, database(pairs)?) {
        ("" | "server", Some(server)) => Ok(Location::Server(server)),
        ("", None) => Err(pairs.invalid("BINLOG_SOURCE", format!("it is not set; {EXPECTED}"))),
        _ if source.starts_with("sftp://") => sftp(source, pairs).map(Location::Sftp),
        _ if source == "server" || source.contains("://") || may_hold_password(source) => {
            Err(pairs.invalid("BINLOG_SOURCE", EXPECTED))
        }
        _ => Ok(Location::Folder(expand_home(source))),
    }
}

/// A mistyped URL would otherwise pass for a folder, whose name is shown in errors.
fn may_hold_password(source: &str) -> bool {
    source.split_once(':').is_some_and(|(_, rest)| rest.contains('@')) && !Path::new(source).is_dir()
}

fn spool(pairs: &Pairs) -> Result<SpoolSettings> {
    const LARGEST_FETCH: usize = 32 << 20;
    // Each chunk under way can hold a fetch of its own, beside the one that is running and one for looking ahead.
    // A fetch also repeats the unfinished transaction of the one before, so each counts twice.
    let shares = 2 * (pairs.parse::<WorkerSettings>()?.sizer().in_flight() + 4);
    let most_bytes = pairs.parse::<FetchSettings>()?.spool_max_bytes.unwrap_or(256 << 20);
    let fetch_bytes = (most_bytes / shares).min(LARGEST_FETCH) as u64;
    Ok(SpoolSettings { fetch_bytes, most_bytes: most_bytes as u64, ..SpoolSettings::default() })
}

/// `None` if no host is set.
pub fn database(pairs: &Pairs) -> Result<Option<server::Settings>> {
    let address: DatabaseAddress = pairs.parse()?;
    let Some(host) = address.database_host else { return Ok(None) };
    let access: DatabaseAccess = pairs.parse()?;
    Ok(Some(server::Settings {
        host: bare_host(&host, "DATABASE")?,
        port: address.database_port.unwrap_or(3306) as u16,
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

fn sftp(source: &str, pairs: &Pairs) -> Result<sftp::Settings> {
    let url = parse_url(source).map_err(|problem| pairs.invalid("BINLOG_SOURCE", problem))?;
    let Some(host) = url.host_str().filter(|_| !url.username().is_empty()) else {
        return Err(pairs.invalid("BINLOG_SOURCE", "expected sftp://user@host:port/folder, with the user"));
    };
    let settings: SshSettings = pairs.parse()?;
    if settings.ssh_key_file.as_ref().is_some_and(|path| std::fs::File::open(path).is_err()) {
        return Err(
            pairs.invalid("SSH_KEY_FILE", "it cannot be read; expected a private key that binferry's user may read")
        );
    }
    let path = unescaped(url.path());
    // A relative path starts in the user's home folder.
    let folder = match path.strip_prefix("/~") {
        Some(from_home) => format!(".{from_home}"),
        None if path.is_empty() => ".".into(),
        None => path,
    };
    Ok(sftp::Settings {
        host: host.trim_matches(['[', ']']).to_owned(),
        port: url.port().unwrap_or(22),
        user: unescaped(url.username()),
        folder,
        key_file: settings.ssh_key_file,
        passphrase: settings.ssh_key_passphrase,
        password: settings.ssh_password.or(url.password().map(|password| Secret::new(unescaped(password)))),
        known_hosts: settings.ssh_known_hosts,
        fingerprint: settings.ssh_host_fingerprint,
        timeout: settings.source_timeout.unwrap_or(DEFAULT_TIMEOUT),
    })
}
