//! Which server, and how to log in to it.

use std::path::PathBuf;
use std::time::Duration;

use crate::settings::Secret;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SslMode {
    Disabled,
    #[default]
    Preferred,
    Required,
    VerifyCa,
    VerifyIdentity,
}

#[derive(Clone)]
pub struct Settings {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Secret,
    pub ssl_mode: SslMode,
    pub ssl_ca: Option<PathBuf>,
    /// A server drops an earlier reader with the same id, except for 0.
    pub replica_id: u32,
    pub timeout: Duration,
}

impl Settings {
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}
