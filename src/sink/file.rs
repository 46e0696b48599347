//! JSON lines in a file that holds each change exactly once.
//!
//! The checkpoint has the file's length, and says whether lines were being added. After a crash, the lines past that
//! length are held against the messages that are sent again: those that are equal are not written twice, and anything
//! else stays where it is. A file is rotated only between two checkpoints with nothing written in between, so a
//! rotated file is final and may be taken away.

use std::borrow::Cow;
use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex::bytes::Regex;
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
    /// Nothing of this client's lies past the length. State format 1 lacks the key, and so never says that.
    #[serde(default)]
    is_settled: bool,
}

pub struct FileSink {
    settings: Settings,
    file: Option<File>,
    rotations: u64,
    /// The length up to which lines are confirmed; unknown until the file is open or a checkpoint has said.
    confirmed: Option<u64>,
    /// What that length becomes with the verdict that is due.
    unconfirmed: Option<u64>,
    /// The lines past the confirmed length, while they may be this client's own.
    leftovers: Option<BufReader<File>>,
    is_settled: bool,
    needs_sync: bool,
}

pub fn sync_folder_of(path: &Path) -> io::Result<()> {
    File::open(folder_of(path))?.sync_all()
}

/// A message without its time of processing, which is all that a repeat differs in.
fn without_clock(line: &[u8]) -> Cow<'_, [u8]> {
    static CLOCK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"("Ts"|"push_ts"):[0-9.]*"#).expect("the pattern is valid"));
    CLOCK.replace(line, b"$1:")
}

impl FileSink {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            file: None,
            rotations: 0,
            confirmed: None,
            unconfirmed: None,
            leftovers: None,
            is_settled: true,
            needs_sync: false,
        }
    }

    fn failure(&self, error: &io::Error) -> Error {
        let message = format!("cannot write {}: {error}", self.settings.path.display());
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::ResourceBusy => {
                Error::unavailable(message)
            }
            io::ErrorKind::NotFound | io::ErrorKind::PermissionDenied | io::ErrorKind::IsADirectory => {
                Error::usage(format!("{message}; PRODUCER_HOST must name a file in a folder that binferry can write"))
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
        self.leftovers = None;
        self.unconfirmed = None;
        let path = &self.settings.path;
        let file = OpenOptions::new().read(true).append(true).create(true).mode(0o640).open(path)?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(io::ErrorKind::ResourceBusy, "another run is writing it"),
            TryLockError::Error(error) => error,
        })?;
        sync_folder_of(path)?;
        let found = file.metadata()?.len();
        match self.confirmed {
            Some(confirmed) if confirmed < found && !self.is_settled => {
                let mut leftovers = File::open(path)?;
                leftovers.seek(SeekFrom::Start(confirmed))?;
                self.leftovers = Some(BufReader::new(leftovers));
            }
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
        match fs::metadata(&self.settings.path) {
            Ok(named) => Ok((named.dev(), named.ino()) != (open.dev(), open.ino())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// Passes over the first of these lines for as long as the file has them already, and returns the rest.
    fn adopt_leftovers<'a>(&mut self, mut lines: &'a [u8]) -> io::Result<&'a [u8]> {
        const CLOCK_LEEWAY: u64 = 32;
        let mut found = Vec::new();
        while let (Some(leftovers), Some(end)) = (&mut self.leftovers, memchr::memchr(b'\n', lines)) {
            let (line, rest) = lines.split_at(end + 1);
            let start = leftovers.stream_position()?;
            found.clear();
            leftovers.take(line.len() as u64 + CLOCK_LEEWAY).read_until(b'\n', &mut found)?;
            let is_last = leftovers.fill_buf()?.is_empty();
            if without_clock(&found) == without_clock(line) {
                lines = rest;
                if !is_last {
                    continue;
                }
            } else if is_last && without_clock(line).starts_with(&without_clock(&found)) {
                // The one thing that is ever removed: the start of this very line, which a crash cut short.
                self.file()?.set_len(start)?;
            }
            self.leftovers = None;
        }
        Ok(lines)
    }

    /// Another writer's unfinished line must not run into the first of ours.
    fn end_last_line(&self) -> io::Result<()> {
        let mut file = self.file()?;
        let mut last = [b'\n'];
        if let Some(offset) = file.metadata()?.len().checked_sub(1) {
            file.read_exact_at(&mut last, offset)?;
        }
        if last != [b'\n'] {
            log::warn!(
                "{} ends in an unfinished line that is not this client's; it is left there",
                self.settings.path.display()
            );
            file.write_all(b"\n")?;
        }
        Ok(())
    }

    fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.is_replaced()? {
            log::info!("{} was moved or removed, so it is begun anew", self.settings.path.display());
            self.confirmed = None;
            self.reopen()?;
        }
        self.needs_sync = true;
        let lines = self.adopt_leftovers(lines)?;
        if let Some(leftovers) = &mut self.leftovers {
            self.unconfirmed = Some(leftovers.stream_position()?);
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
                let rotated = self.settings.path.with_added_extension(format!("{:06}", self.rotations));
                if !rotated.try_exists()? {
                    break rotated;
                }
            };
            fs::rename(&self.settings.path, rotated)?;
        }
        self.confirmed = None;
        self.reopen()
    }
}

impl Sink for FileSink {
    fn open(&mut self) -> Result<()> {
        self.reopen().map_err(|error| self.failure(&error))
    }

    fn limits(&self) -> Limits {
        let room = self.settings.rotate_bytes.saturating_sub(self.confirmed.unwrap_or(0));
        Limits { parcel_bytes: room.try_into().unwrap_or(usize::MAX), ..Limits::NONE }
    }

    fn announce_writes(&mut self) -> bool {
        std::mem::replace(&mut self.is_settled, false)
    }

    fn send(&mut self, parcel: BatchSlice) -> Result<()> {
        self.append(parcel.payload(true)).map_err(|error| self.failure(&error))
    }

    fn next_verdict(&mut self, _patience: Duration) -> Result<Option<Ack>> {
        let Some(length) = self.unconfirmed.take() else { return Ok(None) };
        self.confirmed = Some(length);
        Ok(Some(Ack::Confirmed))
    }

    fn describe(&self) -> String {
        self.settings.path.display().to_string()
    }

    fn restore(&mut self, offset: &SinkOffset) {
        if let Some(offset) = Offset::deserialize(offset).ok().filter(|offset| offset.path == self.settings.path) {
            self.rotations = offset.rotations;
            self.confirmed = Some(offset.length);
            self.is_settled = offset.is_settled;
        }
    }

    fn sync(&mut self) -> Result<Option<SinkOffset>> {
        self.sync_data().map_err(|error| self.failure(&error))?;
        let Some(length) = self.confirmed else { return Ok(None) };
        let offset =
            Offset { path: self.settings.path.clone(), rotations: self.rotations, length, is_settled: self.is_settled };
        let offset = serde_json::to_value(offset).map_err(|error| self.failure(&error.into()))?;
        Ok(Some(offset))
    }

    fn needs_checkpoint(&self) -> bool {
        let is_quiet = self.file.is_some() && self.unconfirmed.is_none() && self.leftovers.is_none();
        is_quiet && self.confirmed >= Some(self.settings.rotate_bytes)
    }

    fn after_checkpoint(&mut self) -> Result<bool> {
        let is_full = self.needs_checkpoint();
        if is_full {
            self.rotate().map_err(|error| Error::lasting(self.failure(&error).to_string()))?;
        }
        Ok(is_full)
    }

    fn finish_writes(&mut self) {
        let length = self.file().and_then(File::metadata).map(|metadata| metadata.len());
        self.is_settled |= length.is_ok_and(|length| Some(length) == self.confirmed);
    }
}
