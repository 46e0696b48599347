//! The ledger's JSON. All of this is a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::binlog::position::{Coordinates, GtidSet};
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::Cascade;
use crate::state::{ResumePoint, Stamp};
use crate::tables::model::Shape;

/// The target has every change up to here, and none after it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct CopyPosition {
    /// That of the whole ledger's format.
    pub version: u32,
    #[serde(flatten)]
    pub stamp: Stamp,
    pub coordinates: Coordinates,
    pub gtids: GtidSet,
    /// Stands for the filters and masks of the run that writes.
    pub rules: String,
}

impl CopyPosition {
    pub const VERSION: u32 = 1;

    pub fn new(stamp: Stamp) -> Self {
        Self {
            version: Self::VERSION,
            stamp,
            coordinates: Coordinates::ORIGIN,
            gtids: GtidSet::default(),
            rules: String::new(),
        }
    }

    pub fn advance(&mut self, point: &ResumePoint) {
        self.stamp.commits += 1;
        self.coordinates = point.position().map_or(Coordinates::ORIGIN, |position| position.coordinates());
        self.gtids = point.progress.bookmark.all_read();
        self.gtids.merge(&point.progress.sent_elsewhere);
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct TableRecord {
    /// The source's.
    pub name: TableName,
    pub state: State,
    /// What the target's table is like. `None` if that is not known, or if there is none yet.
    pub shape: Option<Arc<Shape>>,
    /// Its foreign keys that change its rows. Those of a pending table are at least all that it has.
    pub cascades: Vec<Cascade>,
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
}

impl State {
    pub const PENDING: Self = Self::Pending { in_one_piece: false, was_rejected: false };

    pub fn is_pending(self) -> bool {
        matches!(self, Self::Pending { .. })
    }

    pub fn is_loading(self) -> bool {
        matches!(self, Self::Loading { .. })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending { .. } => "pending",
            Self::Loading { .. } => "loading",
            Self::Complete => "complete",
        }
    }
}

impl TableRecord {
    pub fn pending(name: TableName) -> Self {
        Self { name, state: State::PENDING, shape: None, cascades: Vec::new() }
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
}
