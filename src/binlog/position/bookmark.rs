//! Where reading stands, by file and by GTID. All of this is in the checkpoint, so it is a stored format.

use serde::{Deserialize, Serialize};

use super::binlog_name::BinlogName;
use super::cluster_place::ClusterPlace;
use super::coordinates::Coordinates;
use super::gtid_set::GtidSet;
use crate::binlog::format::EventFormat;
use crate::binlog::gtid::Gtid;

/// A place between transactions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub log: BinlogName,
    /// The fingerprint of the file's first event, which tells it from a later file of the same name.
    pub identity: u32,
    pub offset: u64,
    pub anchor: Anchor,
    /// In a relay log it can differ from the file's first.
    pub format: EventFormat,
}

/// The last event before a position that mattered. Reading resumes by finding it again. It is stored as a pair.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "(u64, u32)", into = "(u64, u32)")]
pub struct Anchor {
    pub offset: u64,
    pub fingerprint: u32,
}

impl From<(u64, u32)> for Anchor {
    fn from((offset, fingerprint): (u64, u32)) -> Self {
        Self { offset, fingerprint }
    }
}

impl From<Anchor> for (u64, u32) {
    fn from(anchor: Anchor) -> Self {
        (anchor.offset, anchor.fingerprint)
    }
}

impl Position {
    pub fn coordinates(&self) -> Coordinates {
        self.log.at(self.offset)
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.log, self.offset)
    }
}

/// What the GTIDs of a bookmark can prove.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GtidCoverage {
    /// Nothing yet: no file has said which GTIDs came before it.
    #[default]
    Unknown,
    /// They are all there, but the last transaction had none, so others like it could be missing unseen.
    Anonymous,
    /// They stand for everything before the position.
    Complete,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// `None` before the first file is open.
    pub position: Option<Position>,
    /// The transactions before the position, in this server's log.
    pub gtids: GtidSet,
    pub gtid_coverage: GtidCoverage,
    /// After a failover: the transactions that were read from the former server, until the new one's log passes them.
    pub read_elsewhere: GtidSet,
    /// The latest time of any file or transaction that was read, or 0 if it is unknown. A server can give out a GTID
    /// twice, and this tells the second transaction from the first.
    #[serde(default)]
    pub latest_time: u32,
    /// Set if the source is known to be a node of a Galera cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_place: Option<ClusterPlace>,
}

impl Bookmark {
    /// The file of the position.
    pub fn log(&self) -> Option<&BinlogName> {
        self.position.as_ref().map(|position| &position.log)
    }

    /// Counts a transaction as read.
    #[inline]
    pub fn record(&mut self, gtid: Option<&Gtid>) {
        if let Some(gtid) = gtid {
            self.gtids.record(gtid);
        }
        if self.gtid_coverage != GtidCoverage::Unknown {
            self.gtid_coverage = if gtid.is_some() { GtidCoverage::Complete } else { GtidCoverage::Anonymous };
        }
    }

    /// Takes in the GTIDs that a file lists as coming before it.
    pub fn record_list(&mut self, list: &GtidSet) {
        self.gtids.merge(list);
        if self.gtid_coverage == GtidCoverage::Unknown {
            self.gtid_coverage = GtidCoverage::Complete;
        }
    }

    /// After a gap, what was read says nothing about what comes next.
    pub fn forget_gtids(&mut self) {
        self.gtids = GtidSet::default();
        self.gtid_coverage = GtidCoverage::Unknown;
        self.cluster_place = None;
    }

    /// A GTID that lies between this bookmark and a file that lists these.
    pub fn first_unread(&self, list: &GtidSet) -> Option<Gtid> {
        if self.gtid_coverage == GtidCoverage::Unknown { None } else { self.gtids.first_missing(list) }
    }

    /// Every transaction that has been read, from any server.
    pub fn all_read(&self) -> GtidSet {
        let mut all = self.gtids.clone();
        all.merge(&self.read_elsewhere);
        all
    }
}

/// The position with its GTIDs, for log lines.
impl std::fmt::Display for Bookmark {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.position {
            Some(position) => position.fmt(f)?,
            None => f.write_str("the start")?,
        }
        if self.gtids.is_empty() { Ok(()) } else { write!(f, " (GTID {})", self.gtids) }
    }
}
