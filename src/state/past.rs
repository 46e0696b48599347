//! The folder `past/`: journals that have been replaced, for as long as their binlogs exist. No checkpoint needs them.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::journal::JournalPoint;
use super::{Checkpoint, disk};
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

fn past_folder(state_folder: &Path) -> PathBuf {
    state_folder.join("past")
}

fn files_of(steps: &[SchemaStep]) -> Vec<FileId> {
    let mut files: Vec<_> = steps.iter().filter_map(|step| Some(step.mark?.file)).collect();
    files.dedup();
    files
}

/// Those of journals before this generation, oldest first. A later one is what a crash has left.
fn kept_before(state_folder: &Path, generation: u64) -> Result<Vec<PathBuf>> {
    let folder = past_folder(state_folder);
    let entries = match fs::read_dir(&folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listed => listed.and_then(Iterator::collect::<io::Result<Vec<_>>>),
    };
    let mut kept = Vec::new();
    for entry in entries.map_err(|error| disk::unreadable(&folder, &error))? {
        let name = entry.file_name();
        let number = name.to_str().and_then(|name| name.strip_prefix(JournalPoint::PREFIX)?.strip_suffix(".jsonl"));
        if let Some(number) = number.and_then(|number| number.parse::<u64>().ok()).filter(|number| *number < generation)
        {
            kept.push((number, entry.path()));
        }
    }
    kept.sort();
    Ok(kept.into_iter().map(|(_, path)| path).collect())
}

fn open(path: &Path) -> io::Result<(Header, BufReader<File>)> {
    let mut input = BufReader::new(File::open(path)?);
    let mut line = Vec::new();
    input.read_until(b'\n', &mut line)?;
    Ok((serde_json::from_slice(&line)?, input))
}

/// Copies a journal that is about to be replaced, unless it has no mark.
pub fn keep(state_folder: &Path, journal: JournalPoint) -> Result<()> {
    if journal.generation == 0 {
        return Ok(());
    }
    let source = journal.path(state_folder);
    let lines = fs::read(&source).map_err(|error| disk::unreadable(&source, &error))?;
    let steps = journal.read_steps(&lines[..]).map_err(|error| disk::unreadable(&source, &error))?;
    if steps.is_empty() {
        return Ok(());
    }
    let folder = past_folder(state_folder);
    let path = journal.path(&folder);
    let write = |out: &mut io::BufWriter<&File>| {
        serde_json::to_writer(&mut *out, &Header { journal, files: files_of(&steps) })?;
        out.write_all(b"\n")?;
        out.write_all(&lines)
    };
    disk::create_folder(&folder)
        .and_then(|()| disk::replace(&path, write))
        .map_err(|error| disk::unwritable(&path, &error))
}

/// Removes the oldest journals for as long as their last binlog is gone. The next one starts with the whole schema.
pub fn prune(state_folder: &Path, generation: u64, logs: &[BinlogName]) -> Result<()> {
    for path in kept_before(state_folder, generation)? {
        let (header, _) = open(&path).map_err(|error| disk::unreadable(&path, &error))?;
        if header.files.iter().any(|file| logs.binary_search_by_key(&file.number, |log| log.number).is_ok()) {
            break;
        }
        fs::remove_file(&path).map_err(|error| disk::unwritable(&path, &error))?;
    }
    Ok(())
}

/// All of a state's journals. It takes no lock, so it works beside a running poller.
pub struct StoredArchive {
    kept: Vec<PathBuf>,
    /// The present journal is the last volume. It is read at once, since a poller may replace it.
    present: Vec<SchemaStep>,
    first_volumes: HashMap<FileId, usize>,
}

impl StoredArchive {
    /// `None` if there is no state.
    pub fn open(state_folder: &Path) -> Result<Option<Self>> {
        loop {
            let Some(checkpoint) = Checkpoint::load(state_folder)? else { return Ok(None) };
            let opened = Self::of(state_folder, checkpoint.schema);
            let was_replaced = || Checkpoint::load(state_folder).is_ok_and(|now| now.as_ref() != Some(&checkpoint));
            if opened.is_ok() || !was_replaced() {
                return opened.map(Some);
            }
        }
    }

    fn of(state_folder: &Path, journal: JournalPoint) -> Result<Self> {
        let mut present = Vec::new();
        if journal.generation > 0 {
            let path = journal.path(state_folder);
            let read = File::open(&path).and_then(|file| journal.read_steps(BufReader::new(file)));
            present = read.map_err(|error| disk::unreadable(&path, &error))?;
        }
        let kept = kept_before(state_folder, journal.generation)?;
        let mut first_volumes = HashMap::new();
        for volume in 0..=kept.len() {
            let files = match kept.get(volume) {
                Some(path) => open(path).map_err(|error| disk::unreadable(path, &error))?.0.files,
                None => files_of(&present),
            };
            for file in files {
                first_volumes.entry(file).or_insert(volume);
            }
        }
        Ok(Self { kept, present, first_volumes })
    }
}

impl SchemaArchive for StoredArchive {
    fn first_volume_of(&self, file: FileId) -> Option<usize> {
        self.first_volumes.get(&file).copied()
    }

    fn read_volume(&self, index: usize) -> Result<Option<Vec<SchemaStep>>> {
        let Some(path) = self.kept.get(index) else {
            return Ok((index == self.kept.len()).then(|| self.present.clone()));
        };
        let steps = open(path).and_then(|(header, input)| header.journal.read_steps(input));
        steps.map(Some).map_err(|error| disk::unreadable(path, &error))
    }
}
