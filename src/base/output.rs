//! Printing to standard output.

use std::io::Write;

use crate::base::error::{Error, Result};

/// Prints a line, where `println!` would panic on a closed pipe.
pub fn say(line: impl std::fmt::Display) -> Result<()> {
    writeln!(std::io::stdout(), "{line}").map_err(Error::output)
}
