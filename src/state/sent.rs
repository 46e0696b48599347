//! The file `sent`: the messages that went to a stream since about the last checkpoint, each under its number.
//!
//! A message is on record before it leaves. A record that is lost makes its messages come twice, and loses none.

use std::fmt;
use std::io;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use super::contract::Lease;
use crate::base::error::Result;
use crate::base::random;

const NAME: &str = "sent";
const HEAD: &[u8] = b"binferry sent 1\n";
const MESSAGE_BYTES: usize = 16;
/// Once this much has been appended, the file is written anew without what checkpoints have passed.
const MOST_APPENDED_BYTES: usize = 8 << 20;

/// The name by which a stream tells whose numbers it counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ProducerName(u64);

impl ProducerName {
    pub fn random() -> Self {
        Self(random::number())
    }
}

impl fmt::Display for ProducerName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "binferry-{:016x}", self.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct SentMessage {
    pub producer: ProducerName,
    pub fingerprint: u64,
}

/// Messages with numbers from `first` on. It takes the place of all that earlier records say of those numbers.
struct Record {
    first: u64,
    messages: Vec<SentMessage>,
}

pub struct SentFile {
    lease: Lease,
    /// `None` until this run has written it, since a crash may have left half a record at its end.
    length: Option<u64>,
    appended_bytes: usize,
}

impl SentFile {
    pub fn of(lease: &Lease) -> Self {
        Self { lease: lease.clone(), length: None, appended_bytes: 0 }
    }

    /// The messages from this number on.
    pub fn read_from(&self, number: u64) -> Result<Vec<SentMessage>> {
        let store = &self.lease.store;
        let content = store.read_whole(NAME).map_err(|error| store.unreadable(NAME, &error))?.unwrap_or_default();
        let mut rest = content.strip_prefix(HEAD).unwrap_or(&content);
        let mut known = Record { first: 0, messages: Vec::new() };
        while !rest.is_empty() {
            let Some(record) = Record::parse(&mut rest) else {
                log::warn!("{} is cut short or damaged, so the stream may get some changes twice", store.locate(NAME));
                break;
            };
            match known.index_of(record.first) {
                Some(index) => _ = known.messages.splice(index.., record.messages),
                None => known = record,
            }
        }
        Ok(known.index_of(number).map_or(Vec::new(), |index| known.messages.split_off(index)))
    }

    /// No message that comes from now on passes for a repeat.
    pub(super) fn remove(self) -> Result<()> {
        self.lease.writer.remove(NAME).map_err(|error| self.lease.store.unwritable(NAME, &error))
    }

    /// If true, the next write must begin with the first message that a checkpoint can still lead to.
    pub fn starts_anew(&self) -> bool {
        self.length.is_none() || self.appended_bytes > MOST_APPENDED_BYTES
    }

    /// The messages are on disk when this returns.
    pub fn write<'a>(&mut self, first: u64, messages: impl ExactSizeIterator<Item = &'a SentMessage>) -> Result<()> {
        let record = Record::encode(first, messages);
        self.try_write(&record).map_err(|error| self.lease.store.unwritable(NAME, &error))
    }

    fn try_write(&mut self, record: &[u8]) -> io::Result<()> {
        let starts_anew = self.starts_anew();
        let writer = &self.lease.writer;
        let start = match self.length.take() {
            Some(length) if !starts_anew => {
                writer.write_from(NAME, length, &mut |out| out.write_all(record))?;
                writer.sync()?;
                self.appended_bytes += record.len();
                length
            }
            _ => {
                writer.replace(NAME, &mut |out| out.write_all(HEAD).and_then(|()| out.write_all(record)))?;
                self.appended_bytes = 0;
                HEAD.len() as u64
            }
        };
        self.length = Some(start + record.len() as u64);
        Ok(())
    }
}

impl Record {
    fn encode<'a>(first: u64, messages: impl ExactSizeIterator<Item = &'a SentMessage>) -> Vec<u8> {
        let mut bytes = Vec::new();
        bytes.put_u64(first);
        bytes.put_u32(messages.len() as u32);
        for message in messages {
            bytes.put_u64(message.producer.0);
            bytes.put_u64(message.fingerprint);
        }
        bytes.put_u32(crc32fast::hash(&bytes));
        bytes
    }

    /// Takes one record off the input. `None` if it is cut short or damaged.
    fn parse(input: &mut &[u8]) -> Option<Self> {
        let start = *input;
        let first = input.try_get_u64().ok()?;
        let count = input.try_get_u32().ok()? as usize;
        let messages = input.split_off(..count.checked_mul(MESSAGE_BYTES)?)?;
        let checksum = crc32fast::hash(&start[..start.len() - input.len()]);
        if input.try_get_u32().ok()? != checksum {
            return None;
        }
        let message =
            |mut bytes: &[u8]| SentMessage { producer: ProducerName(bytes.get_u64()), fingerprint: bytes.get_u64() };
        Some(Self { first, messages: messages.chunks(MESSAGE_BYTES).map(message).collect() })
    }

    /// `None` unless the number is one of its own, or the next.
    fn index_of(&self, number: u64) -> Option<usize> {
        let index = usize::try_from(number.checked_sub(self.first)?).ok()?;
        (index <= self.messages.len()).then_some(index)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::state::folder::FolderStore;

    fn file_in(folder: &Path) -> SentFile {
        let store = FolderStore::at(folder.into());
        SentFile::of(&Lease { writer: store.take().unwrap().into(), store })
    }

    fn write(file: &mut SentFile, first: u64, fingerprints: &[u64]) {
        let message = |&fingerprint| SentMessage { producer: ProducerName(7), fingerprint };
        file.write(first, fingerprints.iter().map(message).collect::<Vec<_>>().iter()).unwrap();
    }

    fn read(file: &SentFile, number: u64) -> Vec<u64> {
        file.read_from(number).unwrap().iter().map(|message| message.fingerprint).collect()
    }

    #[test]
    fn the_sample_of_its_format_is_read() {
        let folder = tempfile::tempdir().unwrap();
        fs::copy("testdata/sent-v1/sent", folder.path().join(NAME)).unwrap();
        assert_eq!(read(&file_in(folder.path()), 6), [60, 71]);
    }

    #[test]
    fn a_later_record_replaces_the_numbers_from_its_first() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = file_in(folder.path());
        write(&mut file, 5, &[50, 60, 70]);
        write(&mut file, 8, &[80]);
        write(&mut file, 7, &[71]);
        for (number, expected) in [(4, &[][..]), (5, &[50, 60, 71]), (7, &[71]), (8, &[]), (9, &[])] {
            assert_eq!(read(&file, number), expected);
        }
    }

    #[test]
    fn a_cut_or_a_flipped_bit_costs_only_the_records_from_there_on() {
        let folder = tempfile::tempdir().unwrap();
        let mut file = file_in(folder.path());
        let path = folder.path().join(NAME);
        write(&mut file, 1, &[10]);
        let first_end = fs::read(&path).unwrap().len();
        write(&mut file, 2, &[20]);
        let whole = fs::read(&path).unwrap();
        for offset in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[offset] ^= 0x10;
            for damaged in [&whole[..offset], &flipped] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(read(&file, 1), if offset < first_end { &[][..] } else { &[10] });
            }
        }
    }
}
