//! A store's failures, in words that name the blob and the cure.

use std::fmt::Display;
use std::io;

use super::contract::{Lease, StateStore};
use crate::base::error::{Cause, Error, Remedy, Result};

const MEND_STATE_DISK: Remedy =
    Remedy::new("The saved state is unchanged; mend the disk or set another STATE_DIR, and run binferry again");

/// A store on a server has its own words for a failure.
fn own_error(error: &io::Error) -> Option<Error> {
    error.get_ref()?.downcast_ref().cloned()
}

pub fn cannot_write(place: impl Display, error: &io::Error) -> Error {
    if let Some(own) = own_error(error) {
        return own;
    }
    if error.kind() == io::ErrorKind::ResourceBusy {
        return Error::lasting(format!("another binferry has taken {place} over, so this one stops"))
            .caused_by(Cause::Fenced);
    }
    let remedy = match error.kind() {
        io::ErrorKind::PermissionDenied => use_writable_state(rustix::process::geteuid().as_raw()),
        _ => MEND_STATE_DISK,
    };
    Error::lasting(format!("cannot write {place}: {error}")).with_remedy(remedy)
}

impl Lease {
    pub fn require(&self) -> Result<()> {
        self.writer.require_lease().map_err(|error| cannot_write(self.store.describe(), &error))
    }

    /// Call this before a claim on a receiver, so that a successor is not disturbed. Call it again before sending, as a
    /// process that was paused in between may have made its claim after its successor's.
    pub fn prove(&self) -> Result<()> {
        let proof = if self.store.has_standbys() { self.writer.sync() } else { Ok(()) };
        proof.map_err(|error| cannot_write(self.store.describe(), &error))
    }
}

impl dyn StateStore + '_ {
    pub(super) fn unwritable(&self, name: &str, error: &io::Error) -> Error {
        cannot_write(self.locate(name), error)
    }

    pub(super) fn damaged(&self, name: &str, reason: impl Display) -> Error {
        Error::lasting(format!("the saved state {} is damaged: {reason}", self.locate(name)))
            .with_remedy(restore_state(&self.describe()))
    }

    /// A blob that is missing or holds the wrong bytes is damaged. Any other failure says nothing about it.
    pub(super) fn unreadable(&self, name: &str, error: &io::Error) -> Error {
        let failure = || Error::io(format_args!("read the saved state {}", self.locate(name)), error);
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => {
                self.damaged(name, error)
            }
            io::ErrorKind::PermissionDenied => {
                failure().with_remedy(use_writable_state(rustix::process::geteuid().as_raw()))
            }
            _ => own_error(error).unwrap_or_else(failure),
        }
    }
}

/// Restore this state folder, or remove it.
fn restore_state(folder: &str) -> Remedy {
    format!("Restore {folder} from a backup, or remove that folder and set START_FROM to where reading should go on")
        .into()
}

fn use_writable_state(uid: u32) -> Remedy {
    format!("STATE_DIR must be writable by uid {uid}. If a run as root has made it, use `chown -R {uid}` on it").into()
}
