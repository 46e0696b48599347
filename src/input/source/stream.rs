//! Fetches and unpacks one log on a thread of its own, a little ahead of its reader.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use super::file_header::FileHeader;
use super::repository::Repository;
use super::spool::SpoolSettings;
use super::stored::StoredLog;
use crate::base::error::{Error, Result};
use crate::base::memory;
use crate::input::storage::{Damage, too_large};

/// Blocks grow from this size, so that a look at a log's first events costs little.
const FIRST_BLOCK_BYTES: u64 = 64 << 10;
const MOST_BLOCK_BYTES: u64 = 1 << 20;
const BLOCKS_AHEAD: usize = 3;

pub struct Block {
    pub bytes: Vec<u8>,
    /// The log's first bytes. Only the first block has them.
    pub head: Option<Vec<u8>>,
    /// Only the last block has one: the storage's failure, or else any damage.
    pub end: Option<Result<Option<Damage>>>,
}

/// Its thread ends when it is dropped.
pub struct Stream(Receiver<Block>);

impl Stream {
    pub fn start(repository: &Repository, stored: &StoredLog, from: u64, limits: &SpoolSettings) -> Result<Self> {
        let (sender, receiver) = sync_channel(BLOCKS_AHEAD);
        let (repository, stored, limits) = (repository.clone(), stored.clone(), limits.clone());
        let work = move || {
            if let Err(error) = produce(&repository, &stored, from, &limits, &sender) {
                let _ =
                    sender.send(Block { bytes: Vec::new(), head: None, end: Some(Damage::behind(error).map(Some)) });
            }
        };
        std::thread::Builder::new().spawn(work).map_err(|error| Error::io("start a thread", &error))?;
        Ok(Self(receiver))
    }

    /// It must not be called after the last block.
    pub fn next(&self) -> Block {
        self.0.recv().expect("a stream ends with a block that says so")
    }
}

fn produce(
    repository: &Repository,
    stored: &StoredLog,
    from: u64,
    limits: &SpoolSettings,
    blocks: &SyncSender<Block>,
) -> io::Result<()> {
    let mut opened = repository.open(stored, from)?;
    let mut offset = opened.start;
    let most_bytes = limits.most_unpacked_bytes;
    // A window in the spool may pass its size by one block.
    let most_block_bytes = memory::share(MOST_BLOCK_BYTES).min(limits.fetch_bytes / 4).max(FileHeader::LEN as u64);
    let mut block_bytes = FIRST_BLOCK_BYTES.min(most_block_bytes);
    loop {
        let mut bytes = vec![0; block_bytes as usize];
        let (length, failure) = fill(&mut opened.bytes, &mut bytes);
        bytes.truncate(length);
        let head = match offset {
            0 => Some(bytes[..length.min(FileHeader::LEN)].to_vec()),
            _ => (offset == opened.start).then(|| opened.head.clone()),
        };
        bytes.drain(..from.saturating_sub(offset).min(length as u64) as usize);
        offset += length as u64;
        let end = match failure {
            Some(error) => Some(Damage::behind(error).map(Some)),
            None if opened.is_packed && offset > most_bytes => {
                Some(Err(too_large(&repository.storage.describe(&stored.path), most_bytes)))
            }
            None => ((length as u64) < block_bytes).then_some(Ok(None)),
        };
        let is_last = end.is_some();
        if blocks.send(Block { bytes, head, end }).is_err() || is_last {
            return Ok(());
        }
        block_bytes = most_block_bytes.min(block_bytes * 4);
    }
}

/// Returns how many bytes it has read, also if it then failed.
fn fill(input: &mut dyn Read, buffer: &mut [u8]) -> (usize, Option<io::Error>) {
    let mut filled = 0;
    while filled < buffer.len() {
        match input.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(length) => filled += length,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return (filled, Some(error)),
        }
    }
    (filled, None)
}
