//! Redis and Valkey: streams, lists and pub/sub.

mod commands;
mod config;
mod connection;
mod failure;
mod ledger;
mod publisher;
mod resp;
mod server;
mod settings;

pub use config::RedisConfig;
