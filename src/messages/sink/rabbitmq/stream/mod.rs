//! The stream protocol: one message for each change, numbered so that the broker drops what is sent twice.

mod config;
mod connection;
mod failure;
mod leader;
mod message;
mod numbering;
pub mod outbox;
mod protocol;
mod publication;
mod publisher;
mod sessions;
mod settings;

pub use config::StreamConfig;
