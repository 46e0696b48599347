//! What every source does: it lists a series of files, and gives their bytes.

use std::sync::Arc;
use std::time::Duration;

use super::Mapping;
use super::index::Index;
use super::sized_log::SizedLog;
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::position::{BinlogName, Bound, ClusterId, GtidSet};
use crate::input::storage::Damage;

pub const CHECK_START: Remedy = Remedy::new("Check START_FROM or --from");

/// The files of one series, oldest first.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Listing {
    pub logs: Vec<BinlogName>,
    /// How far the newest file went when it was listed; a pass reads no further. `u64::MAX` if it is compressed.
    pub newest_size: u64,
    /// The last file of each other series that the server may have gone on in. Not all of them need be binlogs.
    pub others: Vec<BinlogName>,
    /// The source may have older logs than these, or [other histories](Source::histories).
    pub is_partial: bool,
    /// Only a server says that it is a node of a Galera cluster.
    pub cluster: Option<ClusterId>,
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

    /// The log is likely to be read next, from its start.
    fn prefetch(&mut self, _log: &BinlogName) {}

    /// All of them, oldest first, after a listing that is partial.
    fn histories(&mut self) -> Result<Vec<History>> {
        Ok(Vec::new())
    }

    fn index(&mut self, _log: &BinlogName) -> Result<Option<Index>> {
        Ok(None)
    }

    /// Whether the bytes come in clear, though the file is encrypted.
    fn decrypts(&self, _log: &BinlogName) -> bool {
        false
    }

    /// Whether every file comes with the flag that the server still has it open.
    fn hides_closing(&self) -> bool {
        false
    }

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

    /// Waits for a sign that the log has grown since it was last read, and returns whether one came in time. `None`, at
    /// once, if it cannot get any.
    fn await_growth(&mut self, _timeout: Duration) -> Option<bool> {
        None
    }

    /// A pass has read all there is, so what was fetched for it can go.
    fn release(&mut self) {}
}

/// Tells one history of a source from its others.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct HistoryId {
    /// Histories of one era are those of servers that replicate each other. One of a later era has taken their place.
    pub era: u32,
    pub server_id: u32,
    pub stem: String,
}

impl HistoryId {
    /// The era of a live source of which its archive has nothing.
    pub const UNARCHIVED: u32 = u32::MAX;
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct History {
    pub id: HistoryId,
    pub newest: SizedLog,
    /// A source beside the archive goes on with it.
    pub is_live: bool,
}
