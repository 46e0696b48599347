//! HTTP: requests in parallel lanes.

mod client;
mod config;
mod request;
mod settings;

pub use config::HttpConfig;
