//! `checkpoint.json`: the one file whose replacement commits a new state.

use std::io;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::contract::{Lease, StateStore};
use super::journal::JournalPoint;
use super::prepared::SavedTransaction;
use super::{Delivered, Progress, ResumePoint, migration};
use crate::base::error::{Error, Result};
use crate::binlog::key_file::Keys;
use crate::schema::NameCase;

const VERSION: u64 = 3;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub progress: Progress,
    pub delivered: Delivered,
    pub(super) schema: JournalPoint,
    pub(super) prepared: Vec<SavedTransaction>,
}

impl Checkpoint {
    pub(super) const NAME: &str = "checkpoint.json";

    pub fn prepared_count(&self) -> usize {
        self.prepared.len()
    }

    /// `None` only if there is no such file. It needs no lock, since the file is only ever replaced whole.
    pub fn load(store: &dyn StateStore) -> Result<Option<Self>> {
        let Some(text) = store.read_whole(Self::NAME).map_err(|error| store.unreadable(Self::NAME, &error))? else {
            return Ok(None);
        };
        let mut file: Value = serde_json::from_slice(&text).map_err(|error| store.damaged(Self::NAME, error))?;
        let version = file["version"].as_u64().ok_or_else(|| store.damaged(Self::NAME, "it has no version"))?;
        if version > VERSION {
            return Err(Error::lasting(format!(
                "the saved state {} has format version {version}, from a newer binferry; this one reads up to version \
                 {VERSION}, so upgrade it",
                store.locate(Self::NAME)
            )));
        }
        let mut state = file["state"].take();
        if !checksum(&state).is_ok_and(|found| file["crc32"] == found) {
            return Err(store.damaged(Self::NAME, "its checksum does not match"));
        }
        if version == 1 {
            migration::from_format_1(&mut state)
                .ok_or_else(|| store.damaged(Self::NAME, "it lacks a key of format 1"))?;
        }
        Self::deserialize(state).map(Some).map_err(|error| store.damaged(Self::NAME, error))
    }

    /// Loads the files that the checkpoint names. `None` if it has no position.
    pub fn resume_point(
        &self,
        store: &dyn StateStore,
        keys: &Keys,
        name_case: NameCase,
    ) -> Result<Option<ResumePoint>> {
        let point = ResumePoint {
            progress: self.progress.clone(),
            schema: Arc::new(self.schema.load(store, name_case)?),
            prepared: self
                .prepared
                .iter()
                .map(|transaction| transaction.load(store, keys).map(|loaded| (loaded.xid.clone(), Arc::new(loaded))))
                .collect::<Result<_>>()?,
            ..ResumePoint::default()
        };
        Ok(point.progress.bookmark.position.is_some().then_some(point))
    }

    pub(super) fn save(&self, lease: &Lease) -> Result<()> {
        let mut write = |out: &mut dyn io::Write| {
            Ok(serde_json::to_writer_pretty(out, &Stored { version: VERSION, crc32: checksum(self)?, state: self })?)
        };
        lease.writer.replace(Self::NAME, &mut write).map_err(|error| lease.store.unwritable(Self::NAME, &error))
    }
}

#[derive(Serialize)]
struct Stored<'a> {
    version: u64,
    crc32: u32,
    state: &'a Checkpoint,
}

/// Of the compact text, so that white space does not count.
fn checksum(state: &impl Serialize) -> serde_json::Result<u32> {
    Ok(crc32fast::hash(&serde_json::to_vec(state)?))
}
