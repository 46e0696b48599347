//! Holds a read's rows until their turn. What does not fit its share of memory goes to a file, so that the server
//! never waits for the sink.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::change::PrintedRows;

#[derive(Clone)]
pub struct BufferSettings {
    pub folder: PathBuf,
    pub memory_bytes: usize,
    /// The size of what is taken out at a time.
    pub chunk_bytes: usize,
    pub columns: Arc<[usize]>,
}

pub struct RowBuffer {
    settings: BufferSettings,
    chunks: VecDeque<Held>,
    open: PrintedRows,
    /// It has no name, so nothing is left of it after a crash.
    file: Option<File>,
    file_length: u64,
    pub rows: u64,
    pub bytes: u64,
}

enum Held {
    InMemory(PrintedRows),
    InFile { offset: u64, length: usize, count: u64 },
}

impl RowBuffer {
    pub fn new(settings: BufferSettings) -> Self {
        let open = PrintedRows { columns: settings.columns.clone(), ..PrintedRows::default() };
        Self { settings, chunks: VecDeque::new(), open, file: None, file_length: 0, rows: 0, bytes: 0 }
    }

    /// Returns whether the row has filled a chunk.
    #[inline]
    pub fn push(&mut self, packet: &[u8]) -> Result<bool> {
        let is_full = self.open.count > 0 && self.open.bytes.len() + packet.len() > self.settings.chunk_bytes;
        if is_full {
            self.close_chunk().map_err(|error| self.failure(&error))?;
        }
        if self.open.count == 0 {
            self.open.bytes.reserve_exact(self.settings.chunk_bytes);
        }
        self.open.bytes.extend_from_slice(packet);
        self.open.count += 1;
        self.rows += 1;
        self.bytes += packet.len() as u64;
        Ok(is_full)
    }

    /// The next rows in the order read.
    pub fn pop(&mut self) -> Result<Option<PrintedRows>> {
        match self.chunks.pop_front() {
            Some(Held::InMemory(rows)) => Ok(Some(rows)),
            Some(Held::InFile { offset, length, count }) => {
                let mut bytes = vec![0; length];
                let read = self.file().and_then(|file| file.read_exact_at(&mut bytes, offset));
                read.map_err(|error| self.failure(&error))?;
                Ok(Some(PrintedRows { bytes, count, columns: self.settings.columns.clone() }))
            }
            None => Ok((self.open.count > 0).then(|| self.take_open())),
        }
    }

    fn take_open(&mut self) -> PrintedRows {
        let empty = PrintedRows { columns: self.settings.columns.clone(), ..PrintedRows::default() };
        std::mem::replace(&mut self.open, empty)
    }

    fn close_chunk(&mut self) -> io::Result<()> {
        let rows = self.take_open();
        if self.bytes <= self.settings.memory_bytes as u64 {
            self.chunks.push_back(Held::InMemory(rows));
            return Ok(());
        }
        self.file()?.write_all(&rows.bytes)?;
        self.chunks.push_back(Held::InFile { offset: self.file_length, length: rows.bytes.len(), count: rows.count });
        self.file_length += rows.bytes.len() as u64;
        Ok(())
    }

    fn file(&mut self) -> io::Result<&File> {
        let file = self.file.take().map_or_else(|| tempfile::tempfile_in(&self.settings.folder), Ok)?;
        Ok(self.file.insert(file))
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::io(
            format_args!("keep loaded rows in {}, which needs room for them", self.settings.folder.display()),
            error,
        )
    }
}
