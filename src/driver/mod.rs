//! Runs the pipeline: on a schedule, or once over a range of the log.

mod backlog_watcher;
mod log_range;
pub mod poller;
mod start;
pub mod trial;

pub use log_range::LogRange;
pub use start::Start;
