//! What every source does: it lists a series of files, and gives their bytes.

use std::sync::Arc;

use super::Mapping;
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::position::{BinlogName, Bound, GtidSet};

pub const CHECK_START: Remedy = Remedy::new("Check START_FROM or --from");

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
                Err(Error::usage(message).with_remedy(CHECK_START))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone)]
pub struct Fetched {
    /// The start of the file, enough for [`FileHeader`].
    pub head: Vec<u8>,
    pub mapping: Arc<Mapping>,
    /// Whether the file had no more bytes than these.
    pub reaches_end: bool,
    /// Why the source could give no more, if the file itself is at fault.
    pub damage: Option<Damage>,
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

    /// Whether the server counts transactions by itself, so that another one's GTIDs say nothing about its log.
    fn has_own_gtids(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// More passes will come, so a source that is sent what is new may stay connected for it.
    fn follow(&mut self) {}

    /// A pass has read all there is, so what was fetched for it can go.
    fn release(&mut self) {}
}

/// Why a source has not all of a file's bytes.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    /// It may still be being written.
    #[error("the archive is damaged: it is cut short")]
    CutShort,
    #[error("{0}")]
    Other(String),
}
