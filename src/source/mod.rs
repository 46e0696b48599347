//! Where binlogs come from. Every source hands out mapped local bytes at the source's own offsets.

mod events;
mod file_header;
pub mod folder;
mod mapping;
pub mod net;
mod segment;
mod series;
pub mod server;
pub mod sftp;
mod spool;

use std::path::PathBuf;
use std::sync::Arc;

use crate::error::{Error, Remedy, Result};
use crate::position::{BinlogName, Bound, GtidSet};

pub use events::{EventCursor, EventRange, Side};
pub use file_header::{FileHeader, cipher_for, load_keys};
pub use mapping::{Mapping, PageCursor};
pub use segment::{Segment, SegmentRange, damage};
pub use series::{innodb_refusal, is_innodb_log};
pub use spool::SpoolSettings;

/// The files of one series, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    pub logs: Vec<BinlogName>,
    /// How far the newest file went when it was listed; a pass reads no further. `u64::MAX` for an archive.
    pub newest_size: u64,
    /// The last file of each other series that the server may have gone on in. Not all of them need be binlogs.
    pub others: Vec<BinlogName>,
}

impl Listing {
    /// Refuses a start in a file that is not there.
    pub fn require_start(&self, start: Option<&Bound>) -> Result<()> {
        match (start, self.logs.first().zip(self.logs.last())) {
            (Some(Bound::Offset(log, _)), Some((oldest, newest))) if !self.logs.contains(log) => {
                let message = format!("reading cannot start in {log}: the source has {oldest} to {newest}");
                Err(Error::usage(message).with_remedy(Remedy::CheckStart))
            }
            _ => Ok(()),
        }
    }
}

pub struct Fetched {
    /// The start of the file, enough for [`FileHeader`].
    pub head: Vec<u8>,
    pub window: Arc<Mapping>,
    /// Whether the file had no more bytes than these.
    pub reaches_end: bool,
    /// Why the source could give no more, if the file itself is at fault.
    pub complaint: Option<String>,
}

/// MySQL's `gtid_executed` and `gtid_purged`.
pub struct ServerGtids {
    pub executed: GtidSet,
    /// The executed transactions that are in none of its logs.
    pub purged: GtidSet,
}

pub trait Source: Send {
    /// `saved` is the file of the saved position, whose series is preferred.
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing>;

    /// The bytes from `from`, which is 0 or the start of an event, to somewhere past `beyond` if the file has more.
    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched>;

    /// The start of a file that may be no binlog. It is empty if binferry is not allowed to read it.
    fn head(&mut self, log: &BinlogName) -> Result<Vec<u8>> {
        Ok(self.fetch(log, 0, 0)?.head)
    }

    /// The size of a listed file as it is stored, without opening it.
    fn size(&mut self, log: &BinlogName) -> Result<u64>;

    /// The file's name in messages.
    fn describe(&self, log: &BinlogName) -> String;

    /// What the server says of its own GTIDs; `None` for a source that has only files.
    fn server_gtids(&mut self) -> Result<Option<ServerGtids>> {
        Ok(None)
    }

    /// A pass has read all there is, so what was fetched for it can go.
    fn rest(&mut self) {}
}

#[derive(Clone)]
pub enum Location {
    Folder(PathBuf),
    /// Files that were named one by one.
    Files(Vec<(BinlogName, PathBuf)>),
    Sftp(sftp::Settings),
    Server(server::Settings),
}

/// All it takes to open a source. Looking ahead for DDL opens a second one.
#[derive(Clone)]
pub struct SourceSettings {
    pub location: Location,
    /// Chooses among several series in one folder.
    pub basename: Option<String>,
    pub spool: SpoolSettings,
}

impl SourceSettings {
    pub fn local(location: Location) -> Self {
        Self { location, basename: None, spool: SpoolSettings::default() }
    }

    /// The same source, but with all of its series where single files were named.
    pub fn whole_series(&self) -> Self {
        let Location::Files(files) = &self.location else { return self.clone() };
        let Some((log, path)) = files.first() else { return self.clone() };
        Self {
            location: Location::Folder(folder::folder_of(path).to_owned()),
            basename: Some(log.stem().to_owned()),
            spool: self.spool.clone(),
        }
    }

    /// The source's name in messages.
    pub fn describe(&self) -> String {
        match &self.location {
            Location::Folder(path) => path.display().to_string(),
            Location::Files(_) => "the given files".into(),
            Location::Sftp(settings) => settings.url(""),
            Location::Server(settings) => format!("the database server {}", settings.address()),
        }
    }

    pub fn require_logs(&self, listing: &Listing) -> Result<()> {
        if listing.logs.is_empty() { Err(self.lack_of_logs(crate::ErrorKind::Lasting)) } else { Ok(()) }
    }

    pub fn lack_of_logs(&self, kind: crate::ErrorKind) -> Error {
        let message = format!("{} holds no binlog, such as mariadb-bin.000001", self.describe());
        Error::new(kind, message).with_remedy(Remedy::CheckSourceFolder)
    }

    /// Connects to nothing yet.
    pub fn open(&self) -> Box<dyn Source> {
        let (basename, spool) = (self.basename.clone(), self.spool.clone());
        match self.location.clone() {
            Location::Folder(path) => Box::new(folder::Folder::new(Some(path), Vec::new(), basename, spool.folder)),
            Location::Files(files) => Box::new(folder::Folder::new(None, files, basename, spool.folder)),
            Location::Sftp(settings) => Box::new(sftp::Sftp::new(settings, basename, spool)),
            Location::Server(settings) => Box::new(server::Dump::new(settings, spool)),
        }
    }
}
