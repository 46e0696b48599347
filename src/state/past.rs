//! The folder `past/`: journals that have been replaced, for as long as their binlogs exist. No checkpoint needs them.

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Write};

use serde::{Deserialize, Serialize};

use super::Checkpoint;
use super::contract::{Lease, SharedStore, StateStore};
use super::journal::JournalPoint;
use crate::base::error::Result;
use crate::binlog::position::BinlogName;
use crate::schema::{FileId, SchemaArchive, SchemaStep};

/// The first line of a file. The journal's own lines follow it.
#[derive(Serialize, Deserialize)]
struct Header {
    journal: JournalPoint,
    /// The binlogs that it has marks in, in their order.
    files: Vec<FileId>,
}

const FOLDER: &str = "past";

fn files_of(steps: &[SchemaStep]) -> Vec<FileId> {
    let mut files: Vec<_> = steps.iter().filter_map(|step| Some(step.mark?.file)).collect();
    files.dedup();
    files
}

/// Those of journals before this generation, oldest first. A later one is what a crash has left.
fn kept_before(store: &dyn StateStore, generation: u64) -> Result<Vec<String>> {
    let names = store.list(FOLDER).map_err(|error| store.unreadable(FOLDER, &error))?;
    let numbered = |name: &String| {
        let number: u64 = name.strip_prefix(JournalPoint::PREFIX)?.strip_suffix(".jsonl")?.parse().ok()?;
        (number < generation).then(|| (number, format!("{FOLDER}/{name}")))
    };
    Ok(names.iter().filter_map(numbered).collect::<BTreeMap<_, _>>().into_values().collect())
}

fn open(store: &dyn StateStore, name: &str) -> io::Result<(Header, impl BufRead + use<>)> {
    let mut input = BufReader::new(store.read(name)?);
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    Ok((serde_json::from_slice(&line)?, input))
}

fn header_of(store: &dyn StateStore, name: &str) -> Result<Header> {
    open(store, name).map(|(header, _)| header).map_err(|error| store.unreadable(name, &error))
}

fn steps_of(store: &dyn StateStore, journal: JournalPoint) -> Result<Vec<SchemaStep>> {
    if journal.generation == 0 {
        return Ok(Vec::new());
    }
    let name = journal.file_name();
    let read = store.read(&name).and_then(|blob| journal.read_steps(BufReader::new(blob)));
    read.map_err(|error| store.unreadable(&name, &error))
}

/// Copies a journal that is about to be replaced, unless it has no mark.
pub fn keep(Lease { store, writer }: &Lease, journal: JournalPoint) -> Result<()> {
    let steps = steps_of(&**store, journal)?;
    if steps.is_empty() {
        return Ok(());
    }
    let name = format!("{FOLDER}/{}", journal.file_name());
    let mut write = |out: &mut dyn Write| {
        serde_json::to_writer(&mut *out, &Header { journal, files: files_of(&steps) })?;
        out.write_all(b"\n")?;
        io::copy(&mut store.read(&journal.file_name())?, out).map(drop)
    };
    writer.replace(&name, &mut write).map_err(|error| store.unwritable(&name, &error))
}

/// Removes the oldest journals for as long as their last binlog is gone. The next one starts with the whole schema.
pub fn prune(Lease { store, writer }: &Lease, generation: u64, logs: &[BinlogName]) -> Result<()> {
    for name in kept_before(&**store, generation)? {
        let is_there = |file: &FileId| logs.binary_search_by_key(&file.number, |log| log.number).is_ok();
        if header_of(&**store, &name)?.files.iter().any(is_there) {
            break;
        }
        writer.remove(&name).map_err(|error| store.unwritable(&name, &error))?;
    }
    Ok(())
}

/// All of a state's journals. It takes no lock, so it works beside a running poller.
pub struct StoredArchive {
    store: SharedStore,
    kept: Vec<String>,
    /// The present journal is the last volume. It is read at once, since a poller may replace it.
    present: Vec<SchemaStep>,
    first_volumes: HashMap<FileId, usize>,
}

impl StoredArchive {
    /// `None` if there is no state.
    pub fn open(store: &SharedStore) -> Result<Option<Self>> {
        loop {
            let Some(checkpoint) = Checkpoint::load(&**store)? else { return Ok(None) };
            let opened = Self::of(store, checkpoint.schema);
            let was_replaced = || Checkpoint::load(&**store).is_ok_and(|now| now.as_ref() != Some(&checkpoint));
            if opened.is_ok() || !was_replaced() {
                return opened.map(Some);
            }
        }
    }

    fn of(store: &SharedStore, journal: JournalPoint) -> Result<Self> {
        let present = steps_of(&**store, journal)?;
        let kept = kept_before(&**store, journal.generation)?;
        let mut first_volumes = HashMap::new();
        for volume in 0..=kept.len() {
            let files = match kept.get(volume) {
                Some(name) => header_of(&**store, name)?.files,
                None => files_of(&present),
            };
            for file in files {
                first_volumes.entry(file).or_insert(volume);
            }
        }
        Ok(Self { store: store.clone(), kept, present, first_volumes })
    }
}

impl SchemaArchive for StoredArchive {
    fn first_volume_of(&self, file: FileId) -> Option<usize> {
        self.first_volumes.get(&file).copied()
    }

    fn last_file(&self) -> Option<FileId> {
        files_of(&self.present).pop()
    }

    fn read_volume(&self, index: usize) -> Result<Option<Vec<SchemaStep>>> {
        let Some(name) = self.kept.get(index) else {
            return Ok((index == self.kept.len()).then(|| self.present.clone()));
        };
        let steps = open(&*self.store, name).and_then(|(header, input)| header.journal.read_steps(input));
        steps.map(Some).map_err(|error| self.store.unreadable(name, &error))
    }
}
