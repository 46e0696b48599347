//! AMQP 0-9-1: persistent, mandatory messages on one channel, with a window of publisher confirms.

mod channel;
mod config;
mod failure;
mod publisher;
mod settings;

pub use config::AmqpConfig;
