//! Which machine, account and folder, and the errors that name them.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ssh2::ErrorCode;

use crate::base::error::{Error, Remedy};
use crate::base::settings::Secret;

const CHECK_SFTP_ADDRESS: Remedy =
    Remedy::new("Check that it runs, and the address and folder in BINLOG_SOURCE or BINLOG_ARCHIVE");

const NO_SUCH_FILE: i32 = 2;
const PERMISSION_DENIED: i32 = 3;

#[derive(Clone)]
pub struct Settings {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub folder: String,
    pub key_file: Option<PathBuf>,
    pub passphrase: Option<Secret>,
    pub password: Option<Secret>,
    pub known_hosts: Option<PathBuf>,
    /// Such as `SHA256:...`; it takes the place of known_hosts.
    pub fingerprint: Option<String>,
    pub timeout: Duration,
}

impl Settings {
    pub fn url(&self, name: &str) -> String {
        format!(
            "sftp://{}@{}:{}/{}",
            self.user,
            self.host,
            self.port,
            Path::new(self.folder.trim_start_matches('/')).join(name).display()
        )
    }

    pub(super) fn unreachable(&self, error: impl std::fmt::Display) -> Error {
        let message = format!("the SFTP server {}:{} does not answer: {error}", self.host, self.port);
        Error::unavailable(message).with_remedy(CHECK_SFTP_ADDRESS)
    }

    pub(super) fn failure(&self, name: &str, error: &ssh2::Error) -> Error {
        let url = self.url(name);
        match error.code() {
            ErrorCode::SFTP(NO_SUCH_FILE) if name.is_empty() => {
                Error::usage(format!("{url} does not exist")).with_remedy(CHECK_SFTP_ADDRESS)
            }
            ErrorCode::SFTP(PERMISSION_DENIED) => Error::lasting(format!(
                "permission denied on {url}; add the user {} to the group that owns the binlogs, usually mysql",
                self.user
            )),
            _ => self.unreachable(error),
        }
    }

    pub(super) fn failure_to_write(&self, name: &str, error: &ssh2::Error) -> Error {
        let problem = format!("cannot write {}: {}", self.url(name), error.message());
        match error.code() {
            ErrorCode::SFTP(PERMISSION_DENIED) => {
                Error::lasting(format!("{problem}; let the user {} write there", self.user))
            }
            _ => Error::unavailable(problem),
        }
    }
}

pub(super) fn is_missing(error: &ssh2::Error) -> bool {
    error.code() == ErrorCode::SFTP(NO_SUCH_FILE)
}

pub(super) fn in_ssh_folder(name: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(".ssh").join(name))
}
