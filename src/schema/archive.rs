//! The schemas that a state has had, each with the place in the log where it held.

use serde::{Deserialize, Serialize};

use super::Record;
use crate::base::error::Result;
use crate::binlog::position::{Anchor, Coordinates, Position};

/// Tells a binlog file from those of other servers and histories.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    pub number: u64,
    pub identity: u32,
}

/// As much of a position as it takes to know it again. It is a stored format.
///
/// It has no offset, as that may or may not be past events that mean nothing, depending on where a pass ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mark {
    pub file: FileId,
    pub anchor: Anchor,
}

impl Mark {
    #[inline]
    pub fn of(position: &Position) -> Self {
        let file = FileId { number: position.log.number, identity: position.identity };
        Self { file, anchor: position.anchor }
    }

    pub fn coordinates(&self) -> Coordinates {
        Coordinates::new(self.file.number, self.anchor.offset)
    }
}

/// Records, and the place where the schema that they lead to holds.
#[derive(Clone, Default)]
pub struct SchemaStep {
    pub records: Vec<Record>,
    /// `None` if that schema is not to be remembered.
    pub mark: Option<Mark>,
}

/// Steps in the order of the log. They come in volumes, and each volume starts from an empty schema.
pub trait SchemaArchive: Send + Sync {
    /// The first volume that has a mark in this file.
    fn first_volume_of(&self, file: FileId) -> Option<usize>;

    /// The file of the last mark.
    fn last_file(&self) -> Option<FileId>;

    /// `None` past the last.
    fn read_volume(&self, index: usize) -> Result<Option<Vec<SchemaStep>>>;
}
