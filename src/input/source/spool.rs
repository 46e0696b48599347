//! Local room for fetched bytes: one private file for each fetch, deleted when its last reader is done. A small fetch
//! stays in memory.
//!
//! Nothing here has to survive a crash, since all of it can be fetched again from the checkpoint.

use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::NamedTempFile;

use super::{Fetched, FileHeader, Mapping};
use crate::base::error::{Error, ErrorKind, Remedy, Result};
use crate::binlog::position::BinlogName;
use crate::input::storage::Damage;

const MAKE_ROOM_FOR_FETCHING: Remedy = Remedy::new("Make room there, or lower SPOOL_MAX_BYTES");

const BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone)]
pub struct SpoolSettings {
    pub folder: PathBuf,
    /// How much is fetched at a time. Only a transaction that is larger makes a fetch larger.
    pub fetch_bytes: u64,
    /// For all fetches together.
    pub most_bytes: u64,
    /// What one compressed file may unpack to.
    pub most_unpacked_bytes: u64,
}

impl Default for SpoolSettings {
    fn default() -> Self {
        Self {
            folder: std::env::temp_dir(),
            fetch_bytes: 16 << 20,
            most_bytes: 256 << 20,
            most_unpacked_bytes: 64 << 30,
        }
    }
}

/// The bytes of one log from one offset on.
pub struct SpoolFile {
    log: BinlogName,
    base: u64,
    pub end: u64,
    /// The start of the remote file when these bytes were fetched.
    pub head: Vec<u8>,
    /// `None` until the buffer has first been full.
    file: Option<Arc<NamedTempFile>>,
    /// The last bytes, which are not in the file yet.
    buffer: Vec<u8>,
}

pub struct Spool {
    settings: SpoolSettings,
    /// Kept after a broken transfer, which then goes on where it stopped.
    unfinished: Option<SpoolFile>,
}

impl Spool {
    pub fn new(settings: SpoolSettings) -> Self {
        Self { settings, unfinished: None }
    }

    /// Where a fetch may stop. One that proved too small is doubled.
    pub fn target(&self, from: u64, beyond: u64) -> u64 {
        beyond + self.settings.fetch_bytes.max(beyond - from)
    }

    /// The part that an earlier fetch from the same place left, or a new one.
    pub fn take(&mut self, log: &BinlogName, from: u64) -> SpoolFile {
        let earlier = self.unfinished.take().filter(|spooled| spooled.log == *log && spooled.base == from);
        earlier.unwrap_or_else(|| SpoolFile {
            log: log.clone(),
            base: from,
            end: from,
            head: Vec::new(),
            file: None,
            buffer: Vec::new(),
        })
    }

    /// Ends a fetch that failed. If it got past `beyond`, its bytes are handed on, so that a link that keeps
    /// breaking still makes progress. Otherwise they are kept for the next try.
    pub fn salvage(&mut self, spooled: SpoolFile, beyond: u64, error: Error) -> Result<Fetched> {
        if error.kind() != ErrorKind::Unavailable {
            return Err(error);
        }
        if spooled.end <= beyond.max(FileHeader::LEN as u64) {
            self.unfinished = Some(spooled);
            return Err(error);
        }
        log::warn!("{error}; going on from offset {} of {}", spooled.end, spooled.log);
        self.finish(spooled, false, None)
    }

    pub fn clear(&mut self) {
        self.unfinished = None;
    }

    pub fn append(&self, spooled: &mut SpoolFile, bytes: &[u8]) -> Result<()> {
        spooled.end += bytes.len() as u64;
        spooled.buffer.extend_from_slice(bytes);
        if spooled.buffer.len() >= BUFFER_BYTES {
            self.flush(spooled).map_err(|error| self.full(&error))?;
        }
        Ok(())
    }

    /// Takes back what was appended past `end` in this fetch.
    pub fn cut(&self, spooled: &mut SpoolFile, end: u64) -> Result<()> {
        let file = self.flush(spooled).map_err(|error| self.full(&error))?;
        spooled.end = end;
        file.as_file().set_len(end - spooled.base).map_err(|error| self.full(&error))
    }

    fn flush(&self, spooled: &mut SpoolFile) -> io::Result<Arc<NamedTempFile>> {
        let create = || {
            let prefix = format!("{}@{}.", spooled.log.number, spooled.base);
            tempfile::Builder::new().prefix(&prefix).tempfile_in(&self.settings.folder).map(Arc::new)
        };
        let file = spooled.file.clone().map_or_else(create, Ok)?;
        file.as_file().write_all_at(&spooled.buffer, spooled.end - spooled.base - spooled.buffer.len() as u64)?;
        spooled.buffer.clear();
        spooled.file = Some(file.clone());
        Ok(file)
    }

    pub fn finish(&mut self, mut spooled: SpoolFile, reaches_end: bool, damage: Option<Damage>) -> Result<Fetched> {
        let mapping = if spooled.file.is_none() {
            Mapping::owned(spooled.base, spooled.buffer.clone())
        } else {
            let mapped = self.flush(&mut spooled).and_then(|file| Mapping::map(file, 0, spooled.base));
            mapped.map_err(|error| self.full(&error))?
        };
        let fetched = Fetched { head: spooled.head.clone(), mapping: Arc::new(mapping), reaches_end, damage };
        self.unfinished = (!reaches_end).then_some(spooled);
        Ok(fetched)
    }

    fn full(&self, error: &io::Error) -> Error {
        let message = format!("cannot write fetched bytes to {}: {error}", self.settings.folder.display());
        Error::lasting(message).with_remedy(MAKE_ROOM_FOR_FETCHING)
    }
}

impl SpoolFile {
    pub fn is_empty(&self) -> bool {
        self.end == self.base
    }

    pub fn discard(&mut self) {
        (self.end, self.file) = (self.base, None);
        self.buffer.clear();
    }

    /// Whether a file that starts so is the one that these bytes came from: its first event has the same time and server.
    pub fn is_of(&self, head: &[u8]) -> bool {
        self.is_empty() || self.head.get(..13) == head.get(..13)
    }
}
