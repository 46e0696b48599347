//! A bucket of S3, or of a compatible service.

mod bucket;
mod client;
mod storage;

pub use bucket::{Bucket, found};
pub use client::Settings;
pub use storage::S3;
