//! A storage that holds logs. It gives their plain bytes, however they are stored.

use std::collections::HashMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex, PoisonError};

use super::file_header::FileHeader;
use super::stored::StoredLog;
use crate::base::error::{Cause, Error, ErrorKind, Result};
use crate::binlog::event::Header;
use crate::binlog::format::{FIRST_EVENT, has_magic};
use crate::input::storage::compression::{Compression, peek};
use crate::input::storage::{Content, Damage, Storage};

#[derive(Clone)]
pub struct Repository {
    pub storage: Arc<dyn Storage>,
    births: Arc<Mutex<Births>>,
    /// Those of compressed logs, by their paths and sizes.
    lengths: Arc<Mutex<HashMap<(String, u64), u64>>>,
    /// The path that was last asked about, with the answer.
    packed: Arc<Mutex<(String, bool)>>,
}

/// By each log's path, with its size then.
type Births = HashMap<String, (u64, Option<Birth>)>;

/// When and by which server a log was begun.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Birth {
    pub time: u32,
    pub server_id: u32,
}

impl Birth {
    /// `None` for a file that is no binlog, or has no event yet.
    pub fn of(head: &[u8]) -> Option<Self> {
        let first = Header::parse(head.get(FIRST_EVENT as usize..).filter(|_| has_magic(head))?)?;
        Some(Self { time: first.timestamp, server_id: first.server_id })
    }
}

pub struct Opened {
    /// The offset of the first byte, which may lie before the one that was asked for.
    pub start: u64,
    pub bytes: Content,
    /// The log's first bytes, unless `start` is 0.
    pub head: Vec<u8>,
    pub is_packed: bool,
}

impl Repository {
    pub fn new(storage: impl Storage + 'static) -> Self {
        Self::of(Arc::new(storage))
    }

    pub fn of(storage: Arc<dyn Storage>) -> Self {
        Self { storage, births: Arc::default(), lengths: Arc::default(), packed: Arc::default() }
    }

    /// As it is stored; for a log in parts, how far those go.
    pub fn size(&self, stored: &StoredLog) -> Result<u64> {
        stored.parts.last().map_or_else(|| self.storage.size(&stored.path), |last| Ok(last.end))
    }

    /// An error that is no failure of the storage is damage: see [`Damage::behind`].
    pub fn open(&self, stored: &StoredLog, from: u64) -> io::Result<Opened> {
        if !stored.parts.is_empty() {
            return self.open_parts(stored, from);
        }
        let (head, raw) = peek(read(&*self.storage, &stored.path, 0)?, FileHeader::LEN)?;
        Ok(match Compression::of(&head, &stored.path) {
            Some(compression) => Opened { start: 0, bytes: compression.unpack(raw)?, head, is_packed: true },
            None if from <= head.len() as u64 => Opened { start: 0, bytes: Box::new(raw), head, is_packed: false },
            None => Opened { start: from, bytes: read(&*self.storage, &stored.path, from)?, head, is_packed: false },
        })
    }

    fn open_parts(&self, stored: &StoredLog, from: u64) -> io::Result<Opened> {
        let first = stored.parts.iter().rposition(|part| part.start <= from).unwrap_or(0);
        let start = if first == 0 { 0 } else { stored.parts[first].start };
        let head = if start == 0 { Vec::new() } else { self.head(stored).map_err(io::Error::other)? };
        let parts =
            Parts { storage: self.storage.clone(), stored: stored.clone(), next: first, offset: start, open: None };
        Ok(Opened { start, bytes: Box::new(parts), head, is_packed: true })
    }

    /// Whether a whole file is compressed. One that cannot be read counts as plain, and its reader says why.
    pub fn is_packed(&self, stored: &StoredLog) -> Result<bool> {
        let mut packed = self.packed.lock().unwrap_or_else(PoisonError::into_inner);
        if packed.0 != stored.path && stored.parts.is_empty() && self.size(stored)? >= FIRST_EVENT {
            match self.open(stored, 0).map_err(Damage::behind) {
                Ok(opened) => *packed = (stored.path.clone(), opened.is_packed),
                Err(Err(error)) if error.kind() == ErrorKind::Unavailable && *error.cause() != Cause::FileGone => {
                    return Err(error);
                }
                Err(_) => {}
            }
        }
        Ok(packed.0 == stored.path && packed.1)
    }

    /// As much as can be read of a log's first bytes.
    pub fn head(&self, stored: &StoredLog) -> Result<Vec<u8>> {
        let mut head = Vec::with_capacity(FileHeader::LEN);
        let read =
            self.open(stored, 0).and_then(|opened| opened.bytes.take(FileHeader::LEN as u64).read_to_end(&mut head));
        read.err().map(Damage::behind).transpose()?;
        Ok(head)
    }

    /// How many of a log's bytes can be read.
    pub fn length(&self, stored: &StoredLog) -> Result<u64> {
        let key = (stored.path.clone(), self.size(stored)?);
        if !self.is_packed(stored)? {
            return Ok(key.1);
        }
        let mut lengths = self.lengths.lock().unwrap_or_else(PoisonError::into_inner);
        if !lengths.contains_key(&key) {
            let count = self.open(stored, 0).and_then(|mut opened| io::copy(&mut opened.bytes, &mut io::sink()));
            lengths.insert(key.clone(), count.or_else(|error| Damage::behind(error).map(|_| 0))?);
        }
        Ok(lengths[&key])
    }

    /// Whether its file ends in the name of the next log, as a whole one does that is neither packed nor encrypted.
    pub fn plainly_rotates(&self, stored: &StoredLog) -> Result<bool> {
        const CHECKSUM_BYTES: u64 = 4;
        let next = stored.log.numbered(stored.log.number + 1).name;
        let from = self.size(stored)?.saturating_sub(next.len() as u64 + CHECKSUM_BYTES);
        let mut end = Vec::new();
        let is_read = stored.is_plain()
            && read(&*self.storage, &stored.path, from)
                .and_then(|bytes| bytes.take(1024).read_to_end(&mut end))
                .is_ok();
        Ok(is_read && memchr::memmem::find(&end, next.as_bytes()).is_some())
    }

    pub fn birth(&self, stored: &StoredLog) -> Result<Option<Birth>> {
        let size = self.size(stored)?;
        let known = self.births.lock().unwrap_or_else(PoisonError::into_inner).get(&stored.path).copied();
        if let Some((_, birth)) = known.filter(|&(size_then, _)| size_then == size) {
            return Ok(birth);
        }
        let birth = Birth::of(&self.head(stored)?);
        self.births.lock().unwrap_or_else(PoisonError::into_inner).insert(stored.path.clone(), (size, birth));
        Ok(birth)
    }
}

pub fn gone(name: &str) -> Error {
    Error::unavailable(format!("{name} went away after it was listed")).caused_by(Cause::FileGone)
}

fn read(storage: &dyn Storage, path: &str, from: u64) -> io::Result<Content> {
    storage
        .read(path, from)
        .and_then(|found| found.ok_or_else(|| gone(&storage.describe(path))))
        .map_err(io::Error::other)
}

/// Reads one part after another, and holds each against its name.
struct Parts {
    storage: Arc<dyn Storage>,
    stored: StoredLog,
    next: usize,
    offset: u64,
    open: Option<Content>,
}

impl Read for Parts {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if let Some(open) = &mut self.open {
                let length = open.read(buffer)?;
                self.offset += length as u64;
                if length > 0 || buffer.is_empty() {
                    return Ok(length);
                } else if self.offset != self.stored.parts[self.next - 1].end {
                    return Err(io::Error::other("a part has another length than its name says"));
                }
            }
            let Some(part) = self.stored.parts.get(self.next) else { return Ok(0) };
            // Two archivers can leave parts that overlap.
            let Some(overlap) = self.offset.checked_sub(part.start) else {
                return Err(io::Error::other("the part that begins here is missing"));
            };
            let mut open = Compression::Zstd.unpack(read(&*self.storage, &self.stored.part_path(part), 0)?)?;
            io::copy(&mut open.by_ref().take(overlap), &mut io::sink())?;
            self.open = Some(open);
            self.next += 1;
        }
    }
}
