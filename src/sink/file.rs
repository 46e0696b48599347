//! JSON lines in a file that holds each change exactly once.
//!
//! The checkpoint has the file's length, and whatever lies beyond it at the start is cut off. A file is rotated only
//! between two checkpoints with nothing written in between, so a rotated file is final and may be taken away.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Ack, BatchSlice, Limits, Sink, SinkOffset};
use crate::error::{Error, Result};
use crate::source::folder::folder_of;

#[derive(Clone)]
pub struct Settings {
    pub path: PathBuf,
    pub rotate_bytes: u64,
}

/// Part of the checkpoint, so a stored format.
#[derive(Serialize, Deserialize)]
struct Offset {
    path: PathBuf,
    rotations: u64,
    length: u64,
}

pub struct FileSink {
    settings: Settings,
    file: Option<File>,
    rotations: u64,
    /// The length up to which lines are confirmed; unknown until the file is open or a checkpoint has said.
    confirmed: Option<u64>,
    unconfirmed: Option<u64>,
    needs_sync: bool,
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

impl FileSink {
    pub fn new(settings: Settings) -> Self {
        Self { settings, file: None, rotations: 0, confirmed: None, unconfirmed: None, needs_sync: false }
    }

    fn failure(&self, error: &io::Error) -> Error {
        let message = format!("cannot write {}: {error}", self.settings.path.display());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => Error::unavailable(message),
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied | io::ErrorKind::IsADirectory => {
                Error::usage(format!("{message}; PRODUCER_HOST must name a file in a folder that binferry can write"))
            }
            _ => Error::lasting(message),
        }
    }

    fn open_and_cut(&mut self) -> io::Result<()> {
        let path = &self.settings.path;
        (self.file, self.unconfirmed) = (None, None);
        let file = OpenOptions::new().append(true).create(true).mode(0o640).open(path)?;
        file.try_lock().map_err(|_| io::Error::other("another run is writing it"))?;
        let found = file.metadata()?.len();
        let kept = self.confirmed.map_or(found, |confirmed| confirmed.min(found));
        if kept < found {
            file.set_len(kept)?;
        } else if kept > 0 && Some(kept) < self.confirmed {
            log::warn!("{} is shorter than when it was last written, so something else has cut it", path.display());
        }
        sync_folder_of(path)?;
        (self.file, self.confirmed) = (Some(file), Some(kept));
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        let rotated = loop {
            self.rotations += 1;
            let rotated = self.settings.path.with_added_extension(format!("{:06}", self.rotations));
            if !rotated.try_exists()? {
                break rotated;
            }
        };
        fs::rename(&self.settings.path, rotated)?;
        self.confirmed = Some(0);
        self.open_and_cut()
    }
}

impl Sink for FileSink {
    fn open(&mut self) -> Result<()> {
        self.open_and_cut().map_err(|error| self.failure(&error))
    }

    fn limits(&self) -> Limits {
        let room = self.settings.rotate_bytes.saturating_sub(self.confirmed.unwrap_or(0));
        Limits { parcel_bytes: room.try_into().unwrap_or(usize::MAX), ..Limits::NONE }
    }

    fn send(&mut self, parcel: BatchSlice) -> Result<()> {
        let lines = parcel.payload(true);
        let written = self.file.as_mut().map_or(Err(io::ErrorKind::NotConnected.into()), |file| file.write_all(lines));
        written.map_err(|error| self.failure(&error))?;
        (self.unconfirmed, self.needs_sync) = (Some(lines.len() as u64), true);
        Ok(())
    }

    fn next_verdict(&mut self, _patience: Duration) -> Result<Option<Ack>> {
        Ok(self.unconfirmed.take().map(|length| {
            *self.confirmed.get_or_insert(0) += length;
            Ack::Confirmed
        }))
    }

    fn describe(&self) -> String {
        self.settings.path.display().to_string()
    }

    fn restore(&mut self, offset: &SinkOffset) {
        if let Some(offset) = Offset::deserialize(offset).ok().filter(|offset| offset.path == self.settings.path) {
            (self.rotations, self.confirmed) = (offset.rotations, Some(offset.length));
        }
    }

    fn sync(&mut self) -> Result<Option<SinkOffset>> {
        if let Some(file) = self.file.as_ref().filter(|_| self.needs_sync) {
            // After a failed sync the kernel may have dropped the lines, so a retry would prove nothing.
            file.sync_data().map_err(|error| Error::lasting(self.failure(&error).to_string()))?;
            self.needs_sync = false;
        }
        let offset =
            self.confirmed.map(|length| Offset { path: self.settings.path.clone(), rotations: self.rotations, length });
        Ok(offset.and_then(|offset| serde_json::to_value(offset).ok()))
    }

    fn needs_checkpoint(&self) -> bool {
        self.file.is_some() && self.unconfirmed.is_none() && self.confirmed >= Some(self.settings.rotate_bytes)
    }

    fn after_checkpoint(&mut self) -> Result<bool> {
        let is_full = self.needs_checkpoint();
        if is_full {
            self.rotate().map_err(|error| Error::lasting(self.failure(&error).to_string()))?;
        }
        Ok(is_full)
    }
}
