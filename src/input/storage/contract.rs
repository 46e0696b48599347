//! What every storage does.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use crate::base::error::{Error, Result};

/// How the name of a file begins that is still being written. A kill can leave one behind.
pub const TEMPORARY_PREFIX: &str = ".binferry-";

/// A file's bytes. [`Damage::behind`] tells its errors apart.
pub type Content = Box<dyn Read + Send>;

/// A file goes by its path below the storage's root, with `/` between the folders.
pub trait Storage: Send + Sync {
    /// The files, as far as [`tree`](super::tree) goes down. Where a listing is costly, those that sort before
    /// `fresh_from` may be given as they were some minutes ago.
    fn list(&self, fresh_from: Option<&str>) -> Result<Vec<String>>;

    /// The size of a listed file; 0 if it is gone.
    fn size(&self, path: &str) -> Result<u64>;

    /// `None` if the file is gone.
    fn read(&self, path: &str, from: u64) -> Result<Option<Content>>;

    /// The file's name in messages, or with an empty path the storage's.
    fn describe(&self, path: &str) -> String;

    /// Where the file can be mapped.
    fn local_path(&self, _path: &str) -> Option<PathBuf> {
        None
    }

    fn is_remote(&self) -> bool {
        false
    }

    /// Makes a file, and its folders. After a crash it is whole or absent, and after the return it is durable.
    /// Returns false, and changes nothing, if the path is taken.
    fn create(&self, path: &str, content: &File) -> Result<bool>;

    /// The file need not be there. A folder that it leaves empty goes too.
    fn remove(&self, path: &str) -> Result<()>;
}

/// Why not all of a file's bytes can be had.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// It may still be being written.
    #[error("the archive is damaged: it is cut short")]
    CutShort,
    #[error("{0}")]
    Other(String),
}

impl Damage {
    /// Fails with the storage's own error, if it was that and not a decompressor that failed.
    pub fn behind(error: io::Error) -> Result<Self> {
        match error.downcast::<Error>() {
            Ok(error) => Err(error),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(Self::CutShort),
            Err(error) => Ok(Self::Other(format!("the archive is damaged ({error})"))),
        }
    }
}

/// Has a reader's failures carry the storage's error through any decompressor.
pub(super) struct Explained<R, F>(pub R, pub F);

impl<R: Read, F: Fn(&io::Error) -> Error> Read for Explained<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| match error.kind() {
            io::ErrorKind::Interrupted => error,
            _ => io::Error::other(self.1(&error)),
        })
    }
}
