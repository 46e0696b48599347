//! The read-only status page, metrics and health check. They show names and counts, never values or secrets.

mod exposition;
pub mod maxwell;
mod periodic;
mod report;
mod server;
mod statsd;

pub use exposition::prometheus_text;
pub use periodic::Periodic;
pub use report::Monitor;
pub use server::serve;
pub use statsd::{StatsdSettings, push_to_statsd};
