//! Printing to standard output.

use std::io::Write;

use crate::error::{Error, Result};
use crate::position::Bound;

/// Prints a line, where `println!` would panic on a closed pipe.
pub fn say(line: impl std::fmt::Display) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").map_err(Error::output)
}

/// In the form that `--from` and `--to` take.
pub fn local_time(seconds: u32) -> String {
    Bound::Time(seconds.into()).to_string()
}
