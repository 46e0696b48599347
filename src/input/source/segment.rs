//! Mapped bytes of a log, together with all that it takes to read events from it.

use std::ops::Range;
use std::sync::Arc;

use super::{Mapping, ReleasingReader};
use crate::base::error::{Cause, Error, Remedy, Result};
use crate::binlog::cipher::Cipher;
use crate::binlog::event::{Event, HEADER_LEN, Header, MAX_EVENT_LEN};
use crate::binlog::format::EventFormat;
use crate::binlog::position::BinlogName;
use crate::binlog::{Decoded, Malformed};

/// The bytes are what the server wrote, and this version cannot read them.
const UPGRADE: Remedy = Remedy::new("The file is as the server wrote it, so keep it and upgrade binferry");

#[derive(Clone)]
pub struct Segment {
    pub log: BinlogName,
    /// The file's name in messages.
    pub name: String,
    pub mapping: Arc<Mapping>,
    /// Reading stops here, which may be before the mapping ends.
    pub end: u64,
    pub format: EventFormat,
    pub cipher: Option<FileCipher>,
    /// For the inflated events of a compressed transaction: the offset in the file of the event that holds them.
    pub packed_at: Option<u64>,
}

#[derive(Clone)]
pub struct FileCipher {
    /// The offset of the first encrypted event.
    pub start: u64,
    pub cipher: Cipher,
}

/// Whole events of one segment.
#[derive(Clone)]
pub struct SegmentRange {
    pub segment: Arc<Segment>,
    pub range: Range<u64>,
}

impl SegmentRange {
    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl Segment {
    /// The header of the event at `offset`; `None` if the bytes end before the event does.
    #[inline(always)]
    pub fn header(&self, offset: u64) -> Decoded<Option<Header>> {
        let Some(stored) = self.stored(offset)? else { return Ok(None) };
        Ok(match self.cipher_at(offset) {
            Some(cipher) => cipher.decrypt_header(stored, offset),
            None => Header::parse(stored),
        })
    }

    /// The event at `offset`, not yet verified; `None` if the bytes end before it does.
    #[inline(always)]
    pub fn event<'a>(&'a self, offset: u64, decrypted: &'a mut Vec<u8>) -> Decoded<Option<Event<'a>>> {
        let Some(mut raw) = self.stored(offset)? else { return Ok(None) };
        if let Some(cipher) = self.cipher_at(offset) {
            cipher.decrypt(raw, offset, decrypted)?;
            raw = decrypted;
        }
        Event::new(raw, self.format.checksummed).map(Some)
    }

    /// An event's bytes as the file has them. Its length is in clear even if the rest is not.
    #[inline(always)]
    fn stored(&self, offset: u64) -> Decoded<Option<&[u8]>> {
        let rest = self.mapping.range(offset, self.end);
        let Some(Header { length, .. }) = Header::parse(rest) else { return Ok(None) };
        if length < HEADER_LEN as u32 || length > MAX_EVENT_LEN {
            return Err(impossible_length(length));
        }
        Ok(rest.get(..length as usize))
    }

    #[inline(always)]
    fn cipher_at(&self, offset: u64) -> Option<&Cipher> {
        self.cipher.as_ref().filter(|file| offset >= file.start).map(|file| &file.cipher)
    }

    /// Verifies one of its events. A large one's pages are released as they are passed, since nobody may need them again.
    #[inline(always)]
    pub fn verify(&self, event: &Event) -> Decoded<()> {
        if event.raw.len() <= ReleasingReader::STEP {
            return event.verify();
        }
        event.verify_with(|covered| {
            let mut hasher = crc32fast::Hasher::new();
            for step in covered.chunks(ReleasingReader::STEP) {
                hasher.update(step);
                self.mapping.release_bytes(step);
            }
            hasher.finalize()
        })
    }

    /// An event that the scan has found to be there.
    #[inline(always)]
    pub fn whole_event<'a>(&'a self, offset: u64, decrypted: &'a mut Vec<u8>) -> Result<Event<'a>> {
        let event =
            self.event(offset, decrypted).and_then(|event| event.ok_or(Malformed::new("the event is cut short")));
        event.map_err(|reason| self.damage(offset, &reason))
    }

    pub fn file_offset(&self, offset: u64) -> u64 {
        self.packed_at.unwrap_or(offset)
    }

    pub fn check_intact(&self) -> Result<()> {
        if self.mapping.is_intact() {
            return Ok(());
        }
        Err(Error::lasting(format!(
            "{} shrank while it was being read; nothing from the lost part was sent. Do not truncate binlogs or \
             overwrite them in place, and run binferry again",
            self.name
        )))
    }

    /// The bytes at `offset` are proved wrong.
    #[cold]
    pub fn damage(&self, offset: u64, reason: &Malformed) -> Error {
        self.check_intact().err().unwrap_or_else(|| damage(&self.name, &self.log, self.file_offset(offset), reason))
    }

    /// The event at `offset` could not be decoded. That is damage only if no checksum vouches for its bytes.
    #[cold]
    pub fn undecodable(&self, offset: u64, reason: &Malformed) -> Error {
        let mut decrypted = Vec::new();
        let passes_checksum = matches!(self.event(offset, &mut decrypted), Ok(Some(event)) if event.verify().is_ok());
        let is_vouched_for = passes_checksum && (self.format.checksummed || self.packed_at.is_some());
        if !is_vouched_for || !self.mapping.is_intact() || matches!(reason, Malformed::Library(_)) {
            return self.damage(offset, reason);
        }
        let message = format!("{} cannot be decoded at offset {}: {reason}", self.name, self.file_offset(offset));
        Error::lasting(message).caused_by(Cause::UnreadableLog).with_remedy(UPGRADE)
    }

    /// The segment for the inflated events of the compressed transaction at `offset`.
    pub fn unpacked(&self, offset: u64, events: Mapping) -> Self {
        Self {
            log: self.log.clone(),
            name: self.name.clone(),
            end: events.end(),
            mapping: Arc::new(events),
            format: EventFormat { checksummed: false, ..self.format },
            cipher: None,
            packed_at: Some(offset),
        }
    }

    /// A copy of a range in memory, which keeps no file open.
    pub fn copied(&self, range: &Range<u64>) -> Result<Self> {
        let bytes = self.mapping.range(range.start, range.end).to_vec();
        self.check_intact()?;
        Ok(Self { mapping: Arc::new(Mapping::owned(range.start, bytes)), end: range.end, ..self.clone() })
    }
}

pub fn damage(name: &str, log: &BinlogName, offset: u64, reason: &Malformed) -> Error {
    let message = format!("{name} cannot be read at offset {offset}: {reason}");
    match reason {
        Malformed::Library(_) => Error::lasting(message),
        _ => Error::gap(message, restore_file(&format!("damage@{log}:{offset}"))),
    }
}

#[cold]
fn impossible_length(length: u32) -> Malformed {
    Malformed::because(format!("an event cannot be {length} bytes long (the limits are 19 bytes and 3 GiB)"))
}

/// Replace a damaged file, or give up its rest with this token.
fn restore_file(token: &str) -> Remedy {
    format!(
        "Restore the file from a good copy; or, to give up the rest of it and go on with the next file, set \
         ACCEPT_GAP={token}"
    )
    .into()
}
