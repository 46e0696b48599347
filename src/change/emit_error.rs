//! What fails on the way from an event to an emitter.

use crate::base::error::Error;
use crate::binlog::Malformed;

/// Why a change could not be handed on.
pub enum EmitError {
    /// The event is wrong; the decoder adds where it is.
    Damaged(Malformed),
    Other(Error),
}

impl From<Malformed> for EmitError {
    fn from(reason: Malformed) -> Self {
        Self::Damaged(reason)
    }
}

impl From<Error> for EmitError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub type EmitResult = Result<(), EmitError>;
