//! A folder of another machine, reached over SFTP. No remote command is run.

mod host_key;
mod login;
mod settings;
mod storage;

pub use settings::Settings;
pub use storage::Sftp;
