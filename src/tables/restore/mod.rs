//! Builds tables as they were at a place in the log, from a dump and the logs after it.
//!
//! A survey first reads both, and proves what can be built. `replay` then builds it on a server of the log's own kind,
//! which runs the log's statements, and `emulation` on any other target, as a copy does. See `docs/guides/restoring.md`.

mod command;
mod emulation;
mod inventory;
mod logs;
mod progress;
mod replay;
mod request;
mod selection;
mod survey;

pub use command::restore;
pub use request::{Outcome, Request};
