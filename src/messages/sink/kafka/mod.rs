//! Kafka: an idempotent producer that waits for all replicas, with Maxwell's keys and partitions.

mod config;
mod failure;
mod producer;

pub use config::KafkaConfig;
