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

// The folders that the library shares with the program have parts that only the program uses.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod api;
mod base;
mod binlog;
mod change;
#[cfg(feature = "cli")]
mod cli;
#[cfg(all(feature = "cli", any(test, fuzzing)))]
pub mod fuzzing;
mod input;
#[cfg(feature = "cli")]
mod messages;
mod pipeline;
#[cfg(feature = "cli")]
mod recovery;
#[cfg(feature = "cli")]
mod run;
mod schema;
#[cfg(all(feature = "cli", test))]
#[path = "../tests/simulation/mod.rs"]
mod simulation;
mod state;
#[cfg(feature = "cli")]
mod tables;

pub use api::{Change, Changes, Column, Event, Events, Reader, Row, Value};
pub use base::error::{Error, ErrorKind, Result};
pub use change::{ChangeId, Operation};
#[cfg(feature = "cli")]
pub use cli::run_command_line;
