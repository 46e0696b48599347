//! The ledger's JSON. All of this is a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::binlog::position::{ClusterPlace, Coordinates, GtidSet};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::state::{ResumePoint, Stamp};
use crate::tables::model::Shape;
use crate::tables::target::Cast;

/// The target has every change up to here, and none after it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CopyPosition {
    /// That of the whole ledger's format.
    pub version: u32,
    #[serde(flatten)]
    pub stamp: Stamp,
    pub coordinates: Coordinates,
    pub gtids: GtidSet,
    /// Set if those are a Galera node's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_place: Option<ClusterPlace>,
    /// Stands for the filters and masks of the run that writes.
    pub rules: String,
    /// The source's address, for a user who meets this position with another state.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub source: String,
    /// `COPY_CASTS`, as the tables were made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub casts: Vec<Cast>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ending: Option<Ending>,
}

/// How far `binferry finish` has come. From its start on, no change may be applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Begun,
    Done,
}

impl CopyPosition {
    pub const VERSION: u32 = 2;

    pub fn new(stamp: Stamp) -> Self {
        Self {
            version: Self::VERSION,
            stamp,
            coordinates: Coordinates::ORIGIN,
            gtids: GtidSet::default(),
            cluster_place: None,
            rules: String::new(),
            source: String::new(),
            casts: Vec::new(),
            ending: None,
        }
    }

    pub fn advance(&mut self, point: &ResumePoint) {
        self.stamp.commits += 1;
        self.coordinates = point.position().map_or(Coordinates::ORIGIN, |position| position.coordinates());
        self.gtids = point.progress.bookmark.all_read();
        self.gtids.merge(&point.progress.sent_elsewhere);
        self.cluster_place = point.progress.sent_in_cluster.or(point.progress.bookmark.cluster_place);
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableRecord {
    /// The source's.
    pub name: TableName,
    pub state: State,
    /// What the table that takes its changes is like. `None` if that is not known, or if there is none yet.
    pub shape: Option<Arc<Shape>>,
    /// Its foreign keys that change its rows. Those of a pending table are at least all that it has.
    pub cascades: Vec<Cascade>,
    /// The table that a load fills. It may outlast a load that was given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hidden: Option<Hidden>,
    /// Why it is parked.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub obstacle: String,
    /// The target cannot hold its unique values, or cannot tell them apart.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_key: bool,
    /// Its name before the last rename, if it had row-level policies then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guarded_name: Option<TableName>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Hidden {
    pub place: TableName,
    /// What the table that readers see is like, if there is one and that is known.
    pub shown: Option<Arc<Shape>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It waits for a load. Until then, its changes are passed over.
    Pending {
        /// A load in ranges was overtaken by a change.
        in_one_piece: bool,
        /// The target has refused a statement on it, so only a load may make it again.
        was_rejected: bool,
    },
    /// The rows that it has are right, and others are still to come.
    Loading {
        /// The position's commits before the load began.
        since: u64,
    },
    Complete,
    /// As a pending one, but no load can mend it until its obstacle is gone.
    Parked,
}

impl State {
    pub const PENDING: Self = Self::Pending { in_one_piece: false, was_rejected: false };

    pub fn is_pending(self) -> bool {
        matches!(self, Self::Pending { .. } | Self::Parked)
    }

    pub fn is_loading(self) -> bool {
        matches!(self, Self::Loading { .. })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending { .. } => "pending",
            Self::Loading { .. } => "loading",
            Self::Complete => "complete",
            Self::Parked => "parked",
        }
    }
}

impl TableRecord {
    pub fn pending(name: TableName) -> Self {
        Self {
            name,
            state: State::PENDING,
            shape: None,
            cascades: Vec::new(),
            hidden: None,
            obstacle: String::new(),
            lacks_key: false,
            guarded_name: None,
        }
    }

    /// The shape of the table that readers see.
    pub fn shown(&self) -> Option<&Arc<Shape>> {
        self.hidden.as_ref().map_or(&self.shape, |hidden| &hidden.shown).as_ref()
    }

    pub fn forget_shapes(&mut self) {
        self.shape = None;
        self.hidden.iter_mut().for_each(|hidden| hidden.shown = None);
    }
}

#[cfg(test)]
mod tests {
    use serde::de::DeserializeOwned;
    use serde_json::Value;

    use super::*;

    #[track_caller]
    fn read_whole<T: DeserializeOwned + Serialize>(line: &str) -> T {
        let record = serde_json::from_str(line).unwrap();
        assert_eq!(serde_json::to_value(&record).unwrap(), serde_json::from_str::<Value>(line).unwrap());
        record
    }

    #[test]
    fn a_ledger_of_format_1_opens_whole() {
        let position: CopyPosition = read_whole(include_str!("../../../testdata/ledger-v1/position.json"));
        assert_eq!((position.version, position.coordinates.file), (1, 1));
        let tables: Vec<TableRecord> =
            include_str!("../../../testdata/ledger-v1/tables.jsonl").lines().map(read_whole).collect();
        let states: Vec<_> = tables.iter().map(|table| table.state.name()).collect();
        assert_eq!(states, ["complete", "complete", "pending", "loading"]);
    }

    #[test]
    fn a_ledger_of_format_2_opens_whole() {
        let position: CopyPosition = read_whole(include_str!("../../../testdata/ledger-v2/position.json"));
        assert_eq!((position.version, position.casts), (2, vec![Cast::Boolean]));
        let tables: Vec<TableRecord> =
            include_str!("../../../testdata/ledger-v2/tables.jsonl").lines().map(read_whole).collect();
        let states: Vec<_> = tables.iter().map(|table| table.state.name()).collect();
        assert_eq!(states, ["complete", "parked", "loading"]);
    }
}
