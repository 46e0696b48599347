//! A store's failures, in words that name the blob and the cure.

use std::fmt::Display;
use std::io;

use super::contract::StateStore;
use crate::base::error::{Error, Remedy};

pub fn cannot_write(place: impl Display, error: &io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => Remedy::UseWritableState { uid: rustix::process::geteuid().as_raw() },
        _ => Remedy::MendStateDisk,
    };
    Error::lasting(format!("cannot write {place}: {error}")).with_remedy(remedy)
}

impl dyn StateStore + '_ {
    pub(super) fn unwritable(&self, name: &str, error: &io::Error) -> Error {
        cannot_write(self.locate(name), error)
    }

    pub(super) fn damaged(&self, name: &str, reason: impl Display) -> Error {
        Error::lasting(format!("the saved state {} is damaged: {reason}", self.locate(name)))
            .with_remedy(Remedy::RestoreState { folder: self.describe().into() })
    }

    /// A blob that is missing or holds the wrong bytes is damaged. Any other failure says nothing about it.
    pub(super) fn unreadable(&self, name: &str, error: &io::Error) -> Error {
        let failure = || Error::io(format_args!("read the saved state {}", self.locate(name)), error);
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
                self.damaged(name, error)
            }
            io::ErrorKind::PermissionDenied => {
                failure().with_remedy(Remedy::UseWritableState { uid: rustix::process::geteuid().as_raw() })
            }
            _ => failure(),
        }
    }
}
