//! The servers that can keep a state's records.

pub mod s3;
pub mod sql;
