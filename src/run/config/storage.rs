//! From a path or a URL to the storage that it names.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use documented::DocumentedFieldsOpt;
use serde::{Deserialize, Deserializer};

use crate::base::error::{Error, Result};
use crate::base::settings::url::{parse_url, unescaped};
use crate::base::settings::value::{duration, expand_home, path, secret, with};
use crate::base::settings::{Pairs, Secret};
use crate::binlog::position::BinlogName;
use crate::input::source::Repository;
use crate::input::storage::sftp::{self, Sftp};
use crate::input::storage::{Bundle, Folder, Input, Storage, is_tar, tree};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
#[cfg(not(feature = "s3"))]
pub(super) const NO_S3: &str = "this build has no S3; install with `--features s3`, or use a package or the image";

/// Makes the error that names the setting or the argument. It never shows the text, which may have a password.
pub(super) type Invalid<'a> = &'a dyn Fn(&str) -> Error;

#[derive(Default, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct SshSettings {
    /// The private key. Default: the agent, then `~/.ssh/id_*`.
    #[serde(deserialize_with = "path")]
    ssh_key_file: Option<PathBuf>,
    /// Its passphrase.
    #[serde(deserialize_with = "secret")]
    ssh_key_passphrase: Option<Secret>,
    /// The password, which may also be in the URL.
    #[serde(deserialize_with = "secret")]
    ssh_password: Option<Secret>,
    /// Where the host's key is on record. Default: OpenSSH's files.
    #[serde(deserialize_with = "path")]
    ssh_known_hosts: Option<PathBuf>,
    /// `SHA256:…`, in place of that record.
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

/// Logs that are only read. `most_bytes` is what a tar or a pipe may unpack to.
pub(super) fn for_reading(text: &str, invalid: Invalid, most_bytes: u64, pairs: &Pairs) -> Result<Repository> {
    let bundle = |input| Ok(Repository::new(Bundle::new(vec![input], most_bytes)));
    let (folder, name) = tree::split(text);
    if text == "-" {
        bundle(Input::Stdin)
    } else if !text.contains("://") && is_tar(&expand_home(text)) {
        bundle(Input::Local(expand_home(text)))
    } else if folder.contains("://") && names_file(name) {
        bundle(Input::Remote(storage(folder, false, invalid, pairs)?, name.to_owned()))
    } else {
        storage(text, false, invalid, pairs).map(Repository::of)
    }
}

/// A folder that is not there yet counts as empty.
pub(super) fn for_archive(text: &str, pairs: &Pairs) -> Result<Repository> {
    storage(text, true, &|problem| pairs.invalid("BINLOG_ARCHIVE", problem), pairs).map(Repository::of)
}

/// Whether the end of a URL is the name of a tar or of a log, and not of a folder.
fn names_file(name: &str) -> bool {
    let is_log =
        BinlogName::parse(name).is_some_and(|log| log.numbered(log.number) == log && !tree::is_dated(&log.name));
    is_log || name.split('.').skip(1).any(|suffix| ["tar", "tgz", "txz", "tbz2", "tzst"].contains(&suffix))
}

fn storage(text: &str, may_be_absent: bool, invalid: Invalid, pairs: &Pairs) -> Result<Arc<dyn Storage>> {
    Ok(match text.split_once("://") {
        Some(("sftp", _)) => Arc::new(Sftp::new(sftp(text, invalid, pairs)?, may_be_absent)),
        #[cfg(feature = "s3")]
        Some(("s3", place)) => {
            let timeout = pairs.parse::<SshSettings>()?.source_timeout.unwrap_or(DEFAULT_TIMEOUT);
            super::bucket::storage(place, timeout, invalid, pairs)?
        }
        #[cfg(not(feature = "s3"))]
        Some(("s3", _)) => return Err(invalid(NO_S3)),
        None if !may_hold_password(text) && may_be_absent => Arc::new(Folder::made_on_demand(expand_home(text))),
        None if !may_hold_password(text) => Arc::new(Folder::new(expand_home(text))),
        _ => return Err(invalid("expected a folder, sftp://user@host:port/folder or s3://bucket/prefix")),
    })
}

/// A mistyped URL would otherwise pass for a folder, whose name is shown in errors.
fn may_hold_password(source: &str) -> bool {
    source.split_once(':').is_some_and(|(_, rest)| rest.contains('@')) && !Path::new(source).is_dir()
}

fn sftp(source: &str, invalid: Invalid, pairs: &Pairs) -> Result<sftp::Settings> {
    let url = parse_url(source).map_err(|problem| invalid(&problem))?;
    let Some(host) = url.host_str().filter(|_| !url.username().is_empty()) else {
        return Err(invalid("expected sftp://user@host:port/folder, with the user"));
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
