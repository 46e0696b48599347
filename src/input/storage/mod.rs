//! Places that keep files: a folder, SFTP, a bucket, a tar. They know nothing of what the files hold.

mod bundle;
pub mod compression;
mod contract;
mod file_error;
mod folder;
mod joined_logs;
#[cfg(feature = "s3")]
pub mod s3;
pub mod sftp;
pub mod tree;

pub use bundle::{Bundle, Input, is_tar, too_large};
pub use contract::{Content, Damage, Storage, TEMPORARY_PREFIX};
pub use file_error::file_error;
pub use folder::Folder;
