//! XA transactions that are prepared and not yet committed. Their events are copied into the state, since their file
//! may be purged before the commit comes. Encrypted events stay encrypted.

use std::io;
use std::io::Read;
use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::contract::{Lease, StateStore};
use crate::base::error::Result;
use crate::binlog::cipher::Encryption;
use crate::binlog::format::EventFormat;
use crate::binlog::key_file::Keys;
use crate::binlog::position::BinlogName;
use crate::input::source::{FileCipher, Mapping, PageCursor, Segment, SegmentRange, cipher_for};
use crate::schema::SharedMap;

const MOST_COPIED_BYTES: u64 = 16 << 10;

/// By xid. Every resume point has a clone, which costs nothing.
pub type PreparedByXid = SharedMap<String, Arc<Prepared>>;

pub struct Prepared {
    pub xid: String,
    /// Unique among all that are ever prepared: where it was, and in which history.
    pub label: String,
    pub ranges: Vec<SegmentRange>,
    /// The indexes of the events that a savepoint rolled back.
    pub undone: Vec<Range<u32>>,
}

impl Prepared {
    /// Copies a small range into memory, so that thousands of waiting transactions do not keep a file open each.
    pub fn hold(events: SegmentRange) -> Result<SegmentRange> {
        if events.range.end - events.range.start > MOST_COPIED_BYTES {
            return Ok(events);
        }
        Ok(SegmentRange { segment: Arc::new(events.segment.copied(&events.range)?), range: events.range })
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedTransaction {
    xid: String,
    pub label: String,
    undone: Vec<Range<u32>>,
    #[serde(rename = "spans")]
    ranges: Vec<SavedRange>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct SavedRange {
    log: BinlogName,
    range: Range<u64>,
    format: EventFormat,
    encryption: Option<Encryption>,
    packed_at: Option<u64>,
    crc32: u32,
}

/// Visits a range a megabyte at a time, leaving few pages resident, and returns its checksum.
fn visit<E>(mapping: &Mapping, range: &Range<u64>, mut each: impl FnMut(&[u8]) -> Result<(), E>) -> Result<u32, E> {
    const STEP: u64 = 1 << 20;
    let mut pages = PageCursor::starting_at(range.start);
    let mut hasher = crc32fast::Hasher::new();
    for start in range.clone().step_by(STEP as usize) {
        let bytes = mapping.range(start, range.end.min(start + STEP));
        hasher.update(bytes);
        each(bytes)?;
        pages.follow(mapping, start);
    }
    Ok(hasher.finalize())
}

/// A large blob goes through a temporary file, as it need not fit in memory.
fn map(mut blob: Box<dyn Read>, range: &Range<u64>) -> io::Result<Mapping> {
    if range.end - range.start <= MOST_COPIED_BYTES {
        let mut bytes = Vec::new();
        blob.read_to_end(&mut bytes)?;
        return Ok(Mapping::owned(range.start, bytes));
    }
    let mut file = tempfile::tempfile()?;
    io::copy(&mut blob, &mut file)?;
    Mapping::map(Arc::new(file), 0, range.start)
}

impl SavedTransaction {
    pub const PREFIX: &str = "xa-";

    fn file_name(label: &str, index: usize) -> String {
        format!("{}{label}.{index}", Self::PREFIX)
    }

    pub fn file_names(&self) -> impl Iterator<Item = String> {
        (0..self.ranges.len()).map(|index| Self::file_name(&self.label, index))
    }

    /// The caller must sync the files before a checkpoint names them.
    pub fn write(transaction: &Prepared, lease: &Lease) -> Result<Self> {
        let mut ranges = Vec::new();
        for (index, SegmentRange { segment, range }) in transaction.ranges.iter().enumerate() {
            let name = Self::file_name(&transaction.label, index);
            let mut crc32 = 0;
            let mut copy = |out: &mut dyn Write| {
                visit(&segment.mapping, range, |bytes| out.write_all(bytes)).map(|sum| crc32 = sum)
            };
            lease.writer.write_from(&name, 0, &mut copy).map_err(|error| lease.store.unwritable(&name, &error))?;
            segment.check_intact()?;
            let encryption = segment.cipher.as_ref().map(|file| file.cipher.encryption);
            ranges.push(SavedRange {
                log: segment.log.clone(),
                range: range.clone(),
                format: segment.format,
                encryption,
                packed_at: segment.packed_at,
                crc32,
            });
        }
        Ok(Self {
            xid: transaction.xid.clone(),
            label: transaction.label.clone(),
            undone: transaction.undone.clone(),
            ranges,
        })
    }

    pub fn load(&self, store: &dyn StateStore, keys: &Keys) -> Result<Prepared> {
        let load = |(saved, name): (&SavedRange, String)| {
            let mapping = store.read(&name).and_then(|blob| map(blob, &saved.range));
            let mapping = mapping.map_err(|error| store.unreadable(&name, &error))?;
            if visit(&mapping, &saved.range, |_| Ok::<_, ()>(())) != Ok(saved.crc32) {
                return Err(store.damaged(&name, "its checksum does not match the checkpoint"));
            }
            let name = store.locate(&name);
            let cipher = saved
                .encryption
                .map(|encryption| cipher_for(encryption, keys, &name))
                .transpose()?
                .map(|cipher| FileCipher { start: 0, cipher });
            let SavedRange { log, range, format, packed_at, .. } = saved.clone();
            let segment = Segment { log, name, mapping: Arc::new(mapping), end: range.end, format, cipher, packed_at };
            Prepared::hold(SegmentRange { segment: Arc::new(segment), range })
        };
        let ranges = self.ranges.iter().zip(self.file_names()).map(load).collect::<Result<_>>()?;
        Ok(Prepared { xid: self.xid.clone(), label: self.label.clone(), ranges, undone: self.undone.clone() })
    }
}
