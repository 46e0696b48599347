//! The settings of the source, the state and the schedule.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::time::Duration;

use super::Variables;
use super::variable::{parse_flag, parse_url, unescaped};
use crate::delivery::DeliverySettings;
use crate::driver::Start;
use crate::driver::poller::Schedule;
use crate::error::Result;
use crate::scan::Sizing;
use crate::secret::Secret;
use crate::source::server::{self, SslMode};
use crate::source::{Location, SourceSettings, SpoolSettings, sftp};

impl Variables {
    pub fn start(&self) -> Result<Option<Start>> {
        let start = |text: &str| match text.to_lowercase().as_str() {
            "earliest" => Ok(Start::Earliest),
            "latest" => Ok(Start::Latest),
            _ => text.parse().map(Start::At).map_err(|problem| format!("{problem}, or earliest or latest")),
        };
        self.start_from.parse(start)
    }

    pub fn schedule(&self, once: bool, replay: bool) -> Result<Schedule> {
        let interval = self.execute_interval.duration()?.unwrap_or(Duration::from_secs(3));
        let replays = self.replay.flag()?.unwrap_or(false) || replay;
        let is_watched = self.monitor_address()?.is_some();
        Ok(Schedule {
            source: self.source()?,
            state_folder: Some(self.state_folder()?).filter(|_| !replays),
            start: self.start()?,
            interval: Some(interval).filter(|_| !once),
            retry_timeout: self.retry_timeout.duration()?.unwrap_or(Duration::from_secs(30)),
            is_watched,
            delivery: DeliverySettings {
                max_message_bytes: self.max_message_bytes.bytes(1)?.map_or(16 << 20, |bytes| bytes as usize),
                dead_letter_file: self.dead_letter_file.path(),
                timeout: self.producer_patience()?,
                drain_timeout: self.shutdown_timeout.duration()?.unwrap_or(Duration::from_secs(8)),
                counts_by_table: is_watched || self.metrics_file.text().is_some(),
            },
        })
    }

    pub fn state_folder(&self) -> Result<PathBuf> {
        let is_plain = |id: &str| {
            !id.starts_with('.')
                && id.chars().all(|character| character.is_ascii_alphanumeric() || "._-".contains(character))
        };
        let client = self.client_id.parse(|id| {
            is_plain(id).then(|| id.to_owned()).ok_or("expected letters, digits, dots, dashes and underscores")
        })?;
        Ok(self.state_dir.path().unwrap_or("binferry-state".into()).join(client.as_deref().unwrap_or("default")))
    }

    pub fn monitor_address(&self) -> Result<Option<SocketAddr>> {
        if self.monitor_addr.text().is_some_and(|text| text != "0" && parse_flag(&text) == Some(false)) {
            return Ok(None);
        }
        self.monitor_addr.parse(|text| match text.trim_start_matches(':').parse::<u16>() {
            Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
            Err(_) => text
                .to_socket_addrs()
                .ok()
                .and_then(|mut found| found.next())
                .ok_or("expected a port such as 9090, an address such as 0.0.0.0:9090, or off"),
        })
    }

    fn source_patience(&self) -> Result<Duration> {
        Ok(self.source_timeout.duration()?.unwrap_or(Duration::from_secs(30)))
    }

    pub(super) fn database(&self) -> Result<Option<server::Settings>> {
        use SslMode::*;
        let modes = [
            ("disabled", Disabled),
            ("preferred", Preferred),
            ("required", Required),
            ("verify_ca", VerifyCa),
            ("verify_identity", VerifyIdentity),
        ];
        let (port, ssl_mode) = (
            self.database_port.number(1..=65535)?.unwrap_or(3306) as u16,
            self.database_ssl_mode.choice(&modes)?.unwrap_or(Preferred),
        );
        let Some(host) = self.database_host.text() else { return Ok(None) };
        if host.contains(['/', '@']) || host.matches(':').count() == 1 {
            return Err(crate::Error::usage(
                "DATABASE_HOST must be a host name or an address alone; the rest goes in DATABASE_PORT, DATABASE_USER and DATABASE_PASSWORD",
            ));
        }
        Ok(Some(server::Settings {
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            user: self.database_user.text().ok_or_else(|| self.database_user.wrong("DATABASE_HOST needs it"))?,
            password: self.database_password.secret().unwrap_or_default(),
            ssl_mode,
            ssl_ca: self.database_ssl_ca.path(),
            replica_id: self.database_replica_id.number(0..=u32::MAX as usize)?.unwrap_or(0) as u32,
            timeout: self.source_patience()?,
        }))
    }

    pub fn source(&self) -> Result<SourceSettings> {
        const EXPECTED: &str =
            "expected a folder, sftp://user@host:port/folder, or `server` together with DATABASE_HOST";
        let location = match (self.binlog_source.text().as_deref(), self.database()?) {
            (None | Some("server"), Some(server)) => Location::Server(server),
            (None, None) => return Err(self.binlog_source.wrong(format!("it is not set; {EXPECTED}"))),
            (Some(url), _) if url.starts_with("sftp://") => Location::Sftp(self.sftp(url)?),
            (Some(other), _) if other == "server" || other.contains("://") || may_hold_password(other) => {
                return Err(self.binlog_source.wrong(EXPECTED));
            }
            (Some(_), _) => Location::Folder(self.binlog_source.path().unwrap_or_default()),
        };
        // Each chunk under way can hold a window of its own, beside the one being fetched and one for looking ahead.
        // A window also starts with the unfinished transaction of the one before.
        let windows = 2 * (Sizing::new(self.workers()?, None).in_flight as u64 + 4);
        let window_bytes = (self.spool_max_bytes.bytes(64 << 10)?.unwrap_or(256 << 20) / windows).min(32 << 20);
        Ok(SourceSettings {
            location,
            basename: self.binlog_basename.text(),
            spool: SpoolSettings { window_bytes, ..SpoolSettings::default() },
        })
    }

    fn sftp(&self, text: &str) -> Result<sftp::Settings> {
        let url = parse_url(text).map_err(|problem| self.binlog_source.wrong(problem))?;
        let (Some(host), false) = (url.host_str(), url.username().is_empty()) else {
            return Err(self.binlog_source.wrong("expected sftp://user@host:port/folder, with the user"));
        };
        if self.ssh_key_file.path().is_some_and(|path| std::fs::File::open(path).is_err()) {
            return Err(self
                .ssh_key_file
                .wrong("it cannot be read; expected a private key that binferry's user may read"));
        }
        let fingerprint = |text: &str| {
            text.starts_with("SHA256:")
                .then(|| text.to_owned())
                .ok_or("expected SHA256:... as `ssh-keygen -lf` prints it")
        };
        let folder = unescaped(url.path());
        Ok(sftp::Settings {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(22),
            user: unescaped(url.username()),
            folder: folder
                .strip_prefix("/~")
                .map_or(if folder.is_empty() { ".".into() } else { folder.clone() }, |from_home| {
                    format!(".{from_home}")
                }),
            key_file: self.ssh_key_file.path(),
            passphrase: self.ssh_key_passphrase.secret(),
            password: self.ssh_password.secret().or(url.password().map(|password| Secret::new(unescaped(password)))),
            known_hosts: self.ssh_known_hosts.path(),
            fingerprint: self.ssh_host_fingerprint.parse(fingerprint)?,
            timeout: self.source_patience()?,
        })
    }
}

/// A mistyped URL would else pass for a folder, whose name is shown in errors.
fn may_hold_password(source: &str) -> bool {
    source.split_once(':').is_some_and(|(_, rest)| rest.contains('@')) && !std::path::Path::new(source).is_dir()
}
