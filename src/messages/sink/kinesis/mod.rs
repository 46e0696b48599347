//! Amazon Kinesis Data Streams.

mod aws;
mod client;
mod config;
mod publisher;
mod queue;
mod record;

pub use config::KinesisConfig;
