//! The sink: it appends, notices when its file is replaced, and rotates.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::leftover::{self, CLOCK_LEEWAY, Leftover};
use crate::base::error::{Error, Remedy, Result};
use crate::base::files::{ends_inside_line, sync_folder_of};
use crate::messages::sink::{Limits, PositionedSink, Reply, Sink};
use crate::pipeline::message::BatchSlice;
use crate::state::SinkPosition;

pub const USE_WRITABLE_DESTINATION: Remedy =
    Remedy::new("PRODUCER_HOST must name a file in a folder that binferry can write");

/// Part of the checkpoint, so a stored format.
#[derive(Serialize, Deserialize)]
struct FilePosition {
    path: PathBuf,
    rotations: u64,
    length: u64,
    /// Nothing of this client's lies past the length. State format 1 lacks the key, and so never says that.
    #[serde(default)]
    is_settled: bool,
    /// Only a load's messages lie past the length, and each starts with these bytes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    load_opening: Option<Vec<u8>>,
}

pub struct FileSink {
    path: PathBuf,
    rotate_bytes: u64,
    file: Option<File>,
    rotations: u64,
    /// The length up to which lines are confirmed; unknown until the file is open or a checkpoint has said.
    confirmed: Option<u64>,
    /// What that length becomes with the reply that is due.
    unconfirmed: Option<u64>,
    /// Where the next of the lines past the confirmed length starts, while they may be this client's own.
    leftover_offset: Option<u64>,
    is_settled: bool,
    load_opening: Option<Vec<u8>>,
    needs_sync: bool,
}

impl FileSink {
    pub fn new(path: PathBuf, rotate_bytes: u64) -> Self {
        Self {
            path,
            rotate_bytes,
            file: None,
            rotations: 0,
            confirmed: None,
            unconfirmed: None,
            leftover_offset: None,
            is_settled: true,
            load_opening: None,
            needs_sync: false,
        }
    }

    fn failure(&self, error: &io::Error) -> Error {
        let message = format!("cannot write {}: {error}", self.path.display());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::ResourceBusy => {
                Error::unavailable(message)
            }
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied | io::ErrorKind::IsADirectory => {
                Error::usage(message).with_remedy(USE_WRITABLE_DESTINATION)
            }
            _ => Error::lasting(message),
        }
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or_else(|| io::ErrorKind::NotConnected.into())
    }

    fn reopen(&mut self) -> io::Result<()> {
        self.sync_data()?;
        self.file = None;
        self.leftover_offset = None;
        self.unconfirmed = None;
        let path = &self.path;
        let file = OpenOptions::new().read(true).append(true).create(true).mode(0o640).open(path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(io::ErrorKind::ResourceBusy, "another run is writing it"),
            TryLockError::Error(error) => error,
        })?;
        sync_folder_of(path)?;
        let found = file.metadata()?.len();
        match self.confirmed {
            Some(confirmed)
                if confirmed < found
                    && !self.is_settled
                    && let Some(opening) = &self.load_opening =>
            {
                // A load reads its rows anew, so the whole lines stay, and are not met again.
                let length = leftover::cut_line(&file, confirmed..found, opening)?.unwrap_or(found);
                file.set_len(length)?;
                self.confirmed = Some(length);
            }
            Some(confirmed) if confirmed < found && !self.is_settled => self.leftover_offset = Some(confirmed),
            confirmed => {
                if found > 0 && Some(found) < confirmed {
                    log::warn!(
                        "{} is shorter than when it was last written, so something else has cut it",
                        path.display()
                    );
                }
                self.confirmed = Some(found);
            }
        }
        self.file = Some(file);
        Ok(())
    }

    fn sync_data(&mut self) -> io::Result<()> {
        if let Some(file) = self.file.as_ref().filter(|_| self.needs_sync) {
            // After a failed sync the kernel may have dropped the lines, so the error must not pass for one to retry.
            file.sync_data().map_err(io::Error::other)?;
            self.needs_sync = false;
        }
        Ok(())
    }

    /// Whether the open file no longer has the name, as after `mv` or `rm`.
    fn is_replaced(&self) -> io::Result<bool> {
        let open = self.file()?.metadata()?;
        match fs::metadata(&self.path) {
            Ok(named) => Ok((named.dev(), named.ino()) != (open.dev(), open.ino())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Passes over the slice's first messages for as long as the file has them already, and returns the rest.
    fn skip_leftovers<'a>(&mut self, slice: &'a BatchSlice) -> io::Result<&'a [u8]> {
        let mut next = slice.range.start;
        while let Some(offset) = self.leftover_offset
            && next < slice.range.end
        {
            let line = slice.batch.lines(next..next + 1);
            let remaining = self.file()?.metadata()?.len().saturating_sub(offset);
            let mut found = vec![0; remaining.min((line.len() + CLOCK_LEEWAY) as u64) as usize];
            self.file()?.read_exact_at(&mut found, offset)?;
            self.leftover_offset = None;
            match leftover::compare(&found, line, slice.batch.envelope(next).spans.clock) {
                Leftover::Whole(length) => {
                    next += 1;
                    if (length as u64) < remaining {
                        self.leftover_offset = Some(offset + length as u64);
                    }
                }
                // Nothing else is removed than the start of this very line, which a crash cut short.
                Leftover::CutShort if remaining > 0 => self.file()?.set_len(offset)?,
                Leftover::CutShort | Leftover::Other => {}
            }
        }
        Ok(slice.batch.lines(next..slice.range.end))
    }

    /// Another writer's unfinished line must not run into the first of ours.
    fn end_last_line(&self) -> io::Result<()> {
        let mut file = self.file()?;
        if ends_inside_line(file)? {
            log::warn!(
                "{} ends in an unfinished line that is not this client's; it is left there",
                self.path.display()
            );
            file.write_all(b"\n")?;
        }
        Ok(())
    }

    fn append(&mut self, slice: &BatchSlice) -> io::Result<()> {
        if self.is_replaced()? {
            log::info!("{} was moved or removed, so it is begun anew", self.path.display());
            self.confirmed = None;
            self.reopen()?;
        }
        self.needs_sync = true;
        let lines = self.skip_leftovers(slice)?;
        if self.leftover_offset.is_some() {
            self.unconfirmed = self.leftover_offset;
            return Ok(());
        }
        self.end_last_line()?;
        self.file()?.write_all(lines)?;
        // Whoever took the file may have read it before these lines were in it, so they are sent again.
        if self.is_replaced()? {
            self.confirmed = None;
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "it was moved while it was being written"));
        }
        self.unconfirmed = Some(self.file()?.metadata()?.len());
        Ok(())
    }

    fn rotate(&mut self) -> io::Result<()> {
        if !self.is_replaced()? {
            let rotated = loop {
                self.rotations += 1;
                let rotated = self.path.with_added_extension(format!("{:06}", self.rotations));
                if !rotated.try_exists()? {
                    break rotated;
                }
            };
            fs::rename(&self.path, rotated)?;
        }
        self.confirmed = None;
        self.reopen()
    }
}

impl Sink for FileSink {
    fn describe(&self) -> String {
        self.path.display().to_string()
    }

    fn open(&mut self) -> Result<()> {
        self.reopen().map_err(|error| self.failure(&error))
    }

    fn send(&mut self, slice: BatchSlice) -> Result<()> {
        self.append(&slice).map_err(|error| self.failure(&error))
    }

    fn reply(&mut self, _timeout: Duration) -> Result<Reply> {
        let Some(length) = self.unconfirmed.take() else { return Ok(Reply::Pending) };
        self.confirmed = Some(length);
        Ok(Reply::Confirmed)
    }

    fn limits(&self) -> Limits {
        let room = self.rotate_bytes.saturating_sub(self.confirmed.unwrap_or(0));
        Limits { slice_bytes: room.try_into().unwrap_or(usize::MAX), ..Limits::default() }
    }

    fn as_positioned(&mut self) -> Option<&mut dyn PositionedSink> {
        Some(self)
    }
}

impl PositionedSink for FileSink {
    /// The position of another sink, or of another file, says nothing about this one.
    fn restore(&mut self, position: &SinkPosition) {
        if let Ok(saved) = FilePosition::deserialize(position)
            && saved.path == self.path
        {
            self.rotations = saved.rotations;
            self.confirmed = Some(saved.length);
            self.is_settled = saved.is_settled;
            self.load_opening = saved.load_opening;
        }
    }

    fn sync(&mut self) -> Result<Option<SinkPosition>> {
        self.sync_data().map_err(|error| self.failure(&error))?;
        let Some(length) = self.confirmed else { return Ok(None) };
        let position = FilePosition {
            path: self.path.clone(),
            rotations: self.rotations,
            length,
            is_settled: self.is_settled,
            load_opening: self.load_opening.clone(),
        };
        serde_json::to_value(position).map(Some).map_err(|error| self.failure(&error.into()))
    }

    fn begin_write(&mut self, slice: &BatchSlice) -> bool {
        let load_opening = slice.first().is_loaded.then(|| leftover::opening(slice.first_body()).to_vec());
        let has_changed = self.is_settled || load_opening != self.load_opening;
        self.is_settled = false;
        self.load_opening = load_opening;
        has_changed
    }

    fn needs_checkpoint(&self) -> bool {
        let is_quiet = self.file.is_some() && self.unconfirmed.is_none() && self.leftover_offset.is_none();
        is_quiet && self.confirmed >= Some(self.rotate_bytes)
    }

    fn after_checkpoint(&mut self) -> Result<bool> {
        let is_full = self.needs_checkpoint();
        if is_full {
            self.rotate().map_err(|error| Error::lasting(self.failure(&error).to_string()))?;
        }
        Ok(is_full)
    }

    fn end_writes(&mut self) {
        let length = self.file().and_then(File::metadata).map(|metadata| metadata.len());
        self.is_settled |= length.is_ok_and(|length| Some(length) == self.confirmed);
    }
}
