//! How a statement on a target fails.

use crate::base::error::{Error, Result};

pub enum Failure {
    /// A unique index has the value already.
    Duplicate,
    /// The table is not as expected, or cannot hold a value. The reason quotes no value.
    Rejected(String),
    /// A unique index cannot hold a value.
    KeyTooLong,
    /// A lock or a user's object is in the way, which no load would mend.
    Blocked(String),
    Failed(Error),
}

pub type Attempt<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Failure {
    /// The reason of a rejection. Any other failure is the error.
    pub fn into_reason(self) -> Result<String> {
        match self {
            Self::Duplicate => Ok("two rows have the same value in a unique index".into()),
            Self::KeyTooLong => Ok("a value is too long for its index".into()),
            Self::Rejected(reason) | Self::Blocked(reason) => Ok(reason),
            Self::Failed(error) => Err(error),
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure
            .into_reason()
            .map_or_else(|error| error, |reason| Self::lasting(format!("the target refused a statement: {reason}")))
    }
}
