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
mod binlog;
mod change;
mod cli;
mod copy;
mod decode;
mod delivery;
mod driver;
mod encode;
mod error;
mod format;
#[cfg(any(test, fuzzing))]
pub mod fuzzing;
mod load;
mod message;
mod metrics;
mod monitor;
mod position;
mod read_options;
mod reader;
mod resolver;
mod retry;
mod routing;
mod scan;
mod schema;
mod settings;
mod sink;
mod source;
mod sql;
mod state;
mod stop;
mod system;
mod verify;
mod workers;

pub use api::{Change, Changes, Column, Event, Events, Reader, Row, Value};
pub use change::{ChangeId, Operation};
pub use cli::run_command_line;
pub use error::{Error, ErrorKind, Result};
