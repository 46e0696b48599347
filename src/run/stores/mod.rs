//! The servers that can keep a state's records.

#[cfg(feature = "s3")]
pub mod s3;
pub mod sql;
