//! `checkpoint.json`: the one file whose replacement commits a new state.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::journal::JournalPoint;
use super::prepared::SavedGroup;
use super::{Delivered, Progress, disk};
use crate::error::{Error, Result};

const VERSION: u64 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub progress: Progress,
    pub delivered: Delivered,
    pub(super) schema: JournalPoint,
    pub(super) prepared: Vec<SavedGroup>,
}

impl Checkpoint {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join("checkpoint.json")
    }

    pub fn prepared_count(&self) -> usize {
        self.prepared.len()
    }

    /// `None` only if there is no such file. It needs no lock, since the file is only ever replaced whole.
    pub fn load(folder: &Path) -> Result<Option<Self>> {
        let path = Self::path(folder);
        let text = match std::fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read
                .map_err(|error| Error::lasting(format!("cannot read the saved state {}: {error}", path.display())))?,
        };
        let file: Value = serde_json::from_slice(&text).map_err(|error| disk::damaged(&path, error))?;
        match file["version"].as_u64() {
            Some(VERSION) if file["crc32"] == checksum(&file["state"]) => {
                Self::deserialize(&file["state"]).map(Some).map_err(|error| disk::damaged(&path, error))
            }
            Some(VERSION) => Err(disk::damaged(&path, "its checksum does not match")),
            Some(newer) if newer > VERSION => Err(Error::lasting(format!(
                "the saved state {} has format version {newer}, from a newer binferry; this one reads version {VERSION}, so upgrade it",
                path.display()
            ))),
            _ => Err(disk::damaged(&path, "it has no version")),
        }
    }

    pub(super) fn save(&self, folder: &Path) -> Result<()> {
        let path = Self::path(folder);
        let write = |out: &mut io::BufWriter<&std::fs::File>| {
            let state = serde_json::to_value(self)?;
            Ok(serde_json::to_writer_pretty(
                out,
                &json!({ "version": VERSION, "crc32": checksum(&state), "state": state }),
            )?)
        };
        disk::replace(&path, write).map_err(|error| disk::unwritable(&path, &error))
    }
}

/// Of the compact text, so that white space does not count.
fn checksum(state: &Value) -> u32 {
    crc32fast::hash(state.to_string().as_bytes())
}
