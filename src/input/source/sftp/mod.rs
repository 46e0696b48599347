//! Binlogs in a folder of another machine, read over SFTP. No remote command is run.

mod host_key;
mod login;
mod settings;
mod source;

pub use settings::Settings;
pub use source::Sftp;
