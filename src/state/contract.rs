//! Where a state is kept: named blobs, which one process at a time may write.
//!
//! A store knows nothing of what the blobs hold. A name is a path of at most two parts, such as `past/schema-1.jsonl`.
//!
//! After a crash of the process or of its machine, a caller may rely on this:
//!
//! - A blob is as the last [`Writer::replace`] left it, or wholly as the one that was under way would have.
//! - What [`Writer::write_from`] wrote is there if a [`Writer::sync`] has returned since. Otherwise the bytes before its
//!   offset are, and any may follow.
//! - A removed blob may be back. A removed request is not.
//! - A write that has reported a failure may have landed.

use std::io::{self, Read, Write};
use std::path::Path;
use std::sync::Arc;

use crate::base::error::Result;

/// Writes a blob's bytes, which need not fit in memory.
/// It may read the same store meanwhile.
pub type Content<'a> = &'a mut dyn FnMut(&mut dyn Write) -> io::Result<()>;

pub type SharedStore = Arc<dyn StateStore>;

/// One client's state. All of this works beside the process that has taken it.
pub trait StateStore: Send + Sync {
    /// Its name in messages, without secrets.
    fn describe(&self) -> String;

    /// Makes the store if need be, and begins an epoch. While another process has the state, it refuses with an error
    /// of the kind `Unavailable`. A store may give up on a holder that it no longer hears from. No write of that one's
    /// lands from then on: each fails with `ResourceBusy`.
    fn take(&self) -> Result<Box<dyn Writer>>;

    /// Fails with `NotFound` if there is no such blob.
    fn read(&self, name: &str) -> io::Result<Box<dyn Read>>;

    /// The last parts of the names in a folder, in any order. `""` is the top, and a missing folder is empty.
    fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// Makes a blob in `requests/`, whole and for good. Returns `false`, and changes nothing, if the name is taken.
    fn add_request(&self, name: &str, content: &[u8]) -> Result<bool>;

    /// It need not be there.
    fn remove_request(&self, name: &str) -> io::Result<()>;

    /// For `binferry check`: fails if a run could not write here. It leaves nothing behind.
    fn try_writing(&self) -> Result<()> {
        Ok(())
    }

    /// Whether a second poller waits for the state, and takes it over if the first falls silent.
    fn has_standbys(&self) -> bool {
        false
    }

    /// For a store with standbys. It may take some seconds to tell.
    fn is_held(&self) -> Result<bool> {
        Ok(false)
    }

    /// A folder on this machine that only this state's users reach. The spool goes there, and the socket by which
    /// `verify` reaches a poller.
    fn local_folder(&self) -> Option<&Path> {
        None
    }
}

/// One epoch's right to write. Dropping it lets the next process take the state.
pub trait Writer: Send + Sync {
    fn replace(&self, name: &str, content: Content) -> io::Result<()>;

    /// The blob keeps its first `offset` bytes, and then has the content and no more. With 0 it need not exist.
    fn write_from(&self, name: &str, offset: u64, content: Content) -> io::Result<()>;

    /// In a store with standbys, it also proves that no other process has taken the state yet.
    fn sync(&self) -> io::Result<()>;

    /// Fails if the state is known to have been taken. It asks nobody.
    fn require_lease(&self) -> io::Result<()> {
        Ok(())
    }

    /// It need not be there.
    fn remove(&self, name: &str) -> io::Result<()>;
}

/// A store and the right to write it.
#[derive(Clone)]
pub struct Lease {
    pub store: SharedStore,
    pub writer: Arc<dyn Writer>,
}

pub struct StoreKind {
    /// That of `STATE_URL`, in lower case.
    pub scheme: &'static str,
    /// Takes the URL and the client's id, and connects to nothing. The error says what is wrong with the URL.
    pub open: fn(&url::Url, &str) -> Result<SharedStore, String>,
}

impl dyn StateStore + '_ {
    /// A blob's name in messages.
    pub fn locate(&self, name: &str) -> String {
        format!("{}/{name}", self.describe())
    }

    /// For a user who may be in another working folder than the poller is.
    pub fn describe_in_full(&self) -> String {
        self.local_folder().map_or_else(|| self.describe(), crate::base::files::shown_in_full)
    }

    /// `None` if there is no such blob.
    pub fn read_whole(&self, name: &str) -> io::Result<Option<Vec<u8>>> {
        let mut bytes = Vec::new();
        match self.read(name).and_then(|mut blob| blob.read_to_end(&mut bytes)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(|_| Some(bytes)),
        }
    }
}
