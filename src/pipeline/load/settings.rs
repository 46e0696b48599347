//! Which loads to make, and how hard they may press on the server.

use std::path::PathBuf;

use documented::DocumentedFieldsOpt;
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

#[derive(Clone, Deserialize, DocumentedFieldsOpt)]
#[serde(default)]
pub struct LoadSettings {
    /// `initial` loads every published table that this state has neither loaded nor followed from its creation.
    /// Default: `never`; `initial` for a copy.
    #[serde(deserialize_with = "choice")]
    pub snapshot: FirstLoad,
    /// A dump whose rows a new state publishes before the log.
    #[serde(rename = "snapshot_file", deserialize_with = "path")]
    pub dump: Option<PathBuf>,
    /// How many ranges are read at once; at most 32. One more connection plans them. Default: `2`.
    #[serde(rename = "snapshot_connections", deserialize_with = "number::<1, 32, _, _>")]
    pub connections: usize,
    /// The most rows in a range; at most 1,000,000. Default: `50000`.
    #[serde(rename = "snapshot_chunk_rows", deserialize_with = "number::<1, 1_000_000, _, _>")]
    pub most_range_rows: usize,
    /// How fast rows are read. Default: no limit.
    #[serde(rename = "snapshot_rows_per_second", deserialize_with = "number::<1, 1_000_000_000, _, _>")]
    pub rows_per_second: Option<usize>,
    /// `async` or `sync` takes requests from Maxwell's `bootstrap` table. Default: `none`.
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
