//! Runs the pipeline: on a schedule, or once over a range of the log.

mod backlog_watcher;
mod log_range;
pub mod poller;

pub use log_range::LogRange;
