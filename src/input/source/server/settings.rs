//! Which server, and how to log in to it.

use std::path::PathBuf;
use std::time::Duration;

use crate::base::settings::Secret;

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
    /// Whoever names an authority wants the certificate checked against it, as in the servers' own clients.
    pub fn tls_mode(&self) -> SslMode {
        let is_raised = self.ssl_ca.is_some() && self.ssl_mode != SslMode::Disabled;
        if is_raised { self.ssl_mode.max(SslMode::VerifyCa) } else { self.ssl_mode }
    }
    pub fn address(&self) -> String {
        format!("{}:{}", self.host, self.port)
    }
}
