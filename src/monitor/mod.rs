//! The read-only status page, metrics and health check. They show names and counts, never values or secrets.

mod exposition;
mod report;
mod server;

pub use exposition::prometheus_text;
pub use report::Monitor;
pub use server::serve;
