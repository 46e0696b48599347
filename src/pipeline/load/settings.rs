//! Which loads to make, and how hard they may press on the server.

use std::path::PathBuf;

use serde::Deserialize;

use crate::base::memory;
use crate::base::settings::value::{Choice, choice, number, path};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FirstLoad {
    Never,
    /// Load every published table that is not complete.
    Initial,
}

impl Choice for FirstLoad {
    const WORDS: &[(&str, Self)] = &[("never", Self::Never), ("initial", Self::Initial)];
}

/// What the rows of Maxwell's `bootstrap` table lead to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bootstrapper {
    None,
    Async,
    /// The stream waits while such a load runs.
    Sync,
}

impl Choice for Bootstrapper {
    const WORDS: &[(&str, Self)] = &[("none", Self::None), ("async", Self::Async), ("sync", Self::Sync)];
}

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct LoadSettings {
    #[serde(deserialize_with = "choice")]
    pub snapshot: FirstLoad,
    #[serde(rename = "snapshot_file", deserialize_with = "path")]
    pub dump: Option<PathBuf>,
    /// How many ranges are read at once.
    #[serde(rename = "snapshot_connections", deserialize_with = "number::<1, 32, _, _>")]
    pub connections: usize,
    #[serde(rename = "snapshot_chunk_rows", deserialize_with = "number::<1, 1_000_000, _, _>")]
    pub most_range_rows: usize,
    #[serde(rename = "snapshot_rows_per_second", deserialize_with = "number::<1, 1_000_000_000, _, _>")]
    pub rows_per_second: Option<usize>,
    #[serde(deserialize_with = "choice")]
    pub bootstrapper: Bootstrapper,
}

impl Default for LoadSettings {
    fn default() -> Self {
        Self {
            snapshot: FirstLoad::Never,
            dump: None,
            connections: 2,
            most_range_rows: 50_000,
            rows_per_second: None,
            bootstrapper: Bootstrapper::None,
        }
    }
}

impl LoadSettings {
    /// The bytes that one range should have. Beside those that are being read, one is being sent.
    pub(super) fn range_bytes(&self) -> usize {
        const BUDGET: u64 = 12 << 20;
        memory::share(BUDGET) as usize / (self.connections + 1).max(3)
    }
}
