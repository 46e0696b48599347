//! What survives a restart. `docs/state.md` gives the stored format.

mod checkpoint;
mod disk;
mod journal;
mod migration;
mod prepared;
mod store;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::change::ChangeId;
use crate::position::Bound;
use crate::position::{Bookmark, GtidSet};
use crate::schema::{Record, Schema};
use crate::sink::SinkOffset;
pub use checkpoint::Checkpoint;
pub use prepared::Prepared;
pub use store::Store;

/// How far the scan has come.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub bookmark: Bookmark,
    /// START_FROM, until it is reached.
    pub start: Option<Bound>,
    /// After a failover: the transactions that were delivered from the former server past its last resume point.
    pub sent_elsewhere: GtidSet,
    /// The checksum of the SCHEMA_FILE that the schema has taken in.
    pub schema_file: Option<u32>,
    /// Whether the live server has been asked for all its tables.
    pub server_asked: bool,
}

impl Progress {
    /// Whether the place lies ahead of all that has been read; for a time, whether it is still to come.
    pub fn falls_short_of(&self, place: &Bound) -> bool {
        match place {
            Bound::Offset(log, offset) => {
                self.bookmark.position.as_ref().is_none_or(|at| at.point() < (log.number, *offset))
            }
            Bound::Gtids(gtids) => self.bookmark.gtids.first_missing(gtids).is_some(),
            Bound::Time(time) => *time > chrono::Utc::now().timestamp(),
        }
    }

    /// START_FROM, while changes are passed over because the log has not come to it.
    pub fn awaited_start(&self) -> Option<&Bound> {
        self.start.as_ref().filter(|start| self.falls_short_of(start))
    }

    /// The position with its GTIDs, for messages.
    pub fn describe(&self) -> String {
        let position = self.bookmark.position.as_ref().map_or("the start".into(), ToString::to_string);
        if self.bookmark.gtids.is_empty() { position } else { format!("{position} (GTID {})", self.bookmark.gtids) }
    }
}

/// A point from which the scan can resume. It travels behind the messages before it, and is saved once they are
/// confirmed.
#[derive(Clone, Default)]
pub struct ResumePoint {
    pub progress: Progress,
    pub schema: Arc<Schema>,
    /// The steps from the schema of the mark before.
    pub records: Vec<Record>,
    pub prepared: Vec<Arc<Prepared>>,
    /// The log before this mark is of another history, whose ids say nothing about later ones.
    pub rebased: bool,
}

/// How far the sink has come, which can be past the last mark: inside a chunk, or inside a transaction.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Delivered {
    /// The last confirmed message, if it lies past the mark. Messages up to it are decoded again and not sent.
    pub through: Option<ChangeId>,
    /// Transactions past the mark that are wholly confirmed.
    pub gtids: GtidSet,
    pub count: u64,
    /// The event time of the last confirmed message.
    pub event_time: Option<u32>,
    pub sink: Option<SinkOffset>,
}
