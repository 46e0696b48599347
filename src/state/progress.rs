//! How far the scan and the sink have come.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::loads::Loads;
use super::prepared::PreparedByXid;
use crate::base::random;
use crate::binlog::format::Flavour;
use crate::binlog::position::{Bookmark, Bound, ClusterPlace, Coordinates, GtidSet, Position};
use crate::change::ChangeId;
use crate::input::resolver::ResolverProgress;
use crate::schema::{Mark, NameCase, Record, Schema};

/// How far the scan has come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub bookmark: Bookmark,
    /// Where publishing starts, until the log has come to it.
    pub start: Option<Bound>,
    /// After a failover: the transactions that were delivered from the former server past its last resume point.
    pub sent_elsewhere: GtidSet,
    /// The last of those, if they are a Galera node's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sent_in_cluster: Option<ClusterPlace>,
    /// Where the state stood before a rewind, until the scan is there again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewound_from: Option<Mark>,
    #[serde(flatten)]
    pub resolver: ResolverProgress,
    /// The masks and column filters that have been found to name a column, as their settings spell them. The column
    /// may be dropped afterwards.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub checked_rules: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Loads::is_empty")]
    pub loads: Loads,
}

impl Progress {
    /// The start, while changes are passed over because it lies ahead.
    pub fn awaited_start(&self) -> Option<&Bound> {
        self.start.as_ref().filter(|start| start.is_ahead_of(&self.bookmark))
    }

    /// The MariaDB GTIDs that another server gave, while this one has yet to catch up with them.
    pub fn awaited_gtids(&self) -> Option<&GtidSet> {
        let elsewhere = [&self.bookmark.read_elsewhere, &self.sent_elsewhere];
        elsewhere.into_iter().find(|gtids| !gtids.is_empty() && !gtids.is_of_mysql())
    }
}

/// A point from which the scan can resume. It travels behind the messages before it, and is saved once they are
/// confirmed.
#[derive(Clone, Default)]
pub struct ResumePoint {
    pub progress: Progress,
    pub schema: Arc<Schema>,
    /// The steps from the schema of the resume point before.
    pub records: Vec<Record>,
    pub prepared: PreparedByXid,
    /// The log before this point is of another history, whose ids say nothing about later ones.
    pub is_new_history: bool,
    /// The server that wrote the position's file, once that has been opened. It is not saved.
    pub server_id: Option<u32>,
    /// The same for its kind.
    pub file_flavour: Option<Flavour>,
    /// Where the last XA COMMIT that this run has read ends. It is not saved.
    pub last_xa_commit: Option<Coordinates>,
}

impl ResumePoint {
    /// The point before anything has been read.
    pub fn empty(name_case: NameCase) -> Self {
        Self { schema: Arc::new(Schema::new(name_case)), ..Self::default() }
    }

    /// The kind of server that wrote the log.
    pub fn flavour(&self) -> Flavour {
        let by_gtids = if self.progress.bookmark.gtids.is_of_mysql() { Flavour::MySql } else { Flavour::MariaDb };
        self.file_flavour.unwrap_or(by_gtids)
    }

    pub fn position(&self) -> Option<&Position> {
        self.progress.bookmark.position.as_ref()
    }

    /// The place to remember its schema for. There is none where the log is being read a second time. After a rewind
    /// that is on record already, and after a failover the schema is ahead of the position.
    pub fn mark(&self) -> Option<Mark> {
        let Progress { rewound_from, bookmark, .. } = &self.progress;
        self.position().filter(|_| rewound_from.is_none() && bookmark.read_elsewhere.is_empty()).map(Mark::of)
    }

    /// Whether a scan from here cannot give this change again.
    pub fn is_past(&self, id: ChangeId) -> bool {
        self.is_new_history || self.position().is_some_and(|position| position.coordinates() >= id.transaction_end())
    }
}

/// What a sink that holds its own position keeps in the checkpoint.
pub type SinkPosition = serde_json::Value;

/// How far the sink has come. That can be past the last resume point: inside a chunk, or inside a transaction.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivered {
    /// The last confirmed message, if it lies past the resume point. Messages up to it are decoded again and not sent.
    pub through: Option<ChangeId>,
    /// The transactions past the resume point that are wholly confirmed.
    pub gtids: GtidSet,
    /// The last of those, if they are a Galera node's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_place: Option<ClusterPlace>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partly_sent: Option<PartlySent>,
    pub count: u64,
    /// The event time of the last confirmed message.
    pub event_time: Option<u32>,
    pub sink: Option<SinkPosition>,
    /// The messages have gone to a receiver, and were not just printed or counted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub feeds_receiver: bool,
    /// The count at the last rewind, which answers for what the receiver had lost by then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rewound_at: Option<u64>,
}

/// The confirmed start of a transaction, in terms that hold in another server's log too.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PartlySent {
    /// The transaction's own, or none.
    pub gtids: GtidSet,
    pub cluster_place: Option<ClusterPlace>,
    pub messages: u64,
    /// Of the last of them, but for the time of processing.
    pub checksum: u32,
}

/// Ties a state to a target's position. The checkpoint has it as the sink's position.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    /// Random, and the same for as long as the state is.
    pub state_id: String,
    /// Counts the commits that moved the target's position.
    pub commits: u64,
    /// Random for each history of the log after the first. Coordinates can be compared only within one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub history: Option<u32>,
}

impl Stamp {
    /// That of a state that has no copy yet.
    pub fn fresh() -> Self {
        Self { state_id: random::id(), commits: 0, history: None }
    }
}

impl Delivered {
    /// Forgets how far it has come past the resume point.
    pub fn forget_past_point(&mut self) {
        self.through = None;
        self.gtids = GtidSet::default();
        self.cluster_place = None;
    }

    /// `None` unless the state is a copy's.
    pub fn stamp(&self) -> Option<Stamp> {
        Stamp::deserialize(self.sink.as_ref()?).ok()
    }
}
