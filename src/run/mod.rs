//! A running binferry: its settings, the poller, its monitor, and the check of all that it would meet.

mod backlog_watcher;
pub mod check;
pub mod config;
pub mod copy_command;
mod coverage;
pub mod dry_run;
mod holding;
pub mod hosts;
mod last_stop;
pub mod monitor;
pub mod outcomes;
pub mod pipeline;
pub mod poller;
pub mod reporting;
pub mod resend;
pub mod rewind;
pub mod signals;
pub mod standby;
mod stores;
pub mod supervisor;
mod takeover;

pub use coverage::require_whole_log;
pub use takeover::StartChoice;
