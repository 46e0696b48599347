//! Reads MariaDB and MySQL binlogs, and gives each committed change with the values that SELECT would have shown.
//!
//! [`Reader`] opens files or a folder. [`Reader::changes`] iterates over typed [`Change`]s, [`Reader::follow`] keeps
//! up with a growing folder, and [`Reader::events`] gives the raw [`Event`]s. None of them needs an async runtime.
//!
//! ```
//! use binferry::{Operation, Reader, Value};
//!
//! let first = Reader::new(["testdata/values-people/binlog"]).changes().next().unwrap()?;
//! assert_eq!((first.table.as_str(), first.operation), ("people", Operation::Insert));
//! assert_eq!(first.after.get("name"), Some(&Value::Text("Santos".into())));
//! # Ok::<(), binferry::Error>(())
//! ```

mod api;
mod base;
mod binlog;
mod change;
mod cli;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod input;
mod messages;
mod pipeline;
mod recovery;
mod run;
mod schema;
#[cfg(test)]
#[path = "../tests/simulation/mod.rs"]
mod simulation;
mod state;
mod tables;

pub use api::{Change, Changes, Column, Event, Events, Reader, Row, Value};
pub use base::error::{Error, ErrorKind, Result};
pub use change::{ChangeId, Operation};
pub use cli::run_command_line;
