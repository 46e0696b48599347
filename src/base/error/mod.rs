//! The one error type. An error names its cause, and may carry a remedy.

mod failure;
mod remedy;

pub(crate) use failure::Cause;
pub use failure::{Error, ErrorKind, Result};
pub(crate) use remedy::{Remedy, show_remedies};
