//! Records in a temporary file, which are read newest first.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;

use crate::base::error::{Error, Result};

/// Each record is followed by its length.
pub struct Stack(BufWriter<File>);

pub fn no_room(error: io::Error) -> Error {
    Error::temporary_file(&error)
}

pub fn temporary_file() -> Result<BufWriter<File>> {
    tempfile::tempfile().map(BufWriter::new).map_err(no_room)
}

impl Stack {
    pub fn new() -> Result<Self> {
        Ok(Self(BufWriter::with_capacity(64 << 10, tempfile::tempfile().map_err(no_room)?)))
    }

    /// The record is the parts together.
    pub fn push(&mut self, parts: &[&[u8]]) -> Result<()> {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        parts.iter().try_for_each(|part| self.0.write_all(part)).map_err(no_room)?;
        self.0.write_all(&(length as u64).to_le_bytes()).map_err(no_room)
    }

    /// The records stay.
    pub fn each_newest_first(&mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        const BLOCK_BYTES: u64 = 256 << 10;
        self.0.flush().map_err(no_room)?;
        let file = self.0.get_ref();
        let mut end = file.metadata().map_err(no_room)?.len();
        // The length of the last record that was met, so that the next block holds it whole.
        let mut wanted = 0;
        let mut block = Vec::new();
        while end > 0 {
            block.resize(end.min(wanted + BLOCK_BYTES) as usize, 0);
            let start = end - block.len() as u64;
            file.read_exact_at(&mut block, start).map_err(no_room)?;
            let mut rest = &block[..];
            while let Some((before, length)) = rest.split_last_chunk() {
                wanted = u64::from_le_bytes(*length);
                let Some(start) = before.len().checked_sub(wanted as usize) else { break };
                visit(&before[start..])?;
                rest = &before[..start];
                end -= wanted + length.len() as u64;
            }
        }
        Ok(())
    }
}
