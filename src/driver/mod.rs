//! Runs the pipeline: on a schedule, once over a range of the log, or as a dry run. All go through one [`Driver`].

mod backlog_watcher;
mod coverage;
pub mod dry_run;
pub mod hold;
mod holding;
mod log_driver;
mod log_range;
mod outlet;
mod overlap;
pub mod poller;
pub mod rewind;
mod rule_check;
mod start;
mod takeover;

pub use coverage::require_whole_log;
pub use log_driver::Driver;
pub use log_range::{LogRange, Remainder};
pub use outlet::Receiver;
pub use start::{Beginning, Start};
pub use takeover::StartChoice;
