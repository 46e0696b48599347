//! A file's number and an offset in it.

use serde::{Deserialize, Serialize};

/// They order the places of one history, and say nothing about another.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Coordinates {
    pub file: u64,
    pub offset: u64,
}

impl Coordinates {
    /// Before every event.
    pub const ORIGIN: Self = Self::new(0, 0);

    pub const fn new(file: u64, offset: u64) -> Self {
        Self { file, offset }
    }
}
