//! Amazon Kinesis Data Streams.

mod client;
mod config;
mod publisher;
mod queue;
mod record;

pub use config::KinesisConfig;
