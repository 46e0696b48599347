//! What every other folder uses, and what knows nothing of binlogs: errors, settings, time and files.

#[cfg(feature = "cli")]
pub mod aws;
pub mod clock;
pub mod error;
pub mod escape;
pub mod files;
#[cfg(feature = "cli")]
pub mod http_client;
pub mod memory;
pub mod net;
pub mod output;
pub mod random;
pub mod settings;
pub mod stop;
pub mod tls;
pub mod tls_failure;
