//! A bucket of S3, or of a compatible service.

mod client;
mod storage;

pub use client::Settings;
pub use storage::S3;
