//! One client's folder in STATE_DIR, held under a lock.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use super::journal::JournalPoint;
use super::prepared::SavedTransaction;
use super::stored_lineage::WrittenLists;
use super::{Checkpoint, Delivered, ResumePoint, SentFile, disk, past};
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::key_file::Keys;
use crate::binlog::position::BinlogName;
use crate::schema::{NameCase, SchemaStep};

pub struct Store {
    folder: PathBuf,
    saved: Option<Checkpoint>,
    /// What the saved checkpoint's journal holds.
    written_lists: WrittenLists,
    /// After a failed save it is not known which checkpoint is on the disk, so another could write over what it names.
    failure: Option<Error>,
    /// The kernel releases it when the process ends, however it ends.
    _lock: File,
}

impl Store {
    pub fn open(folder: &Path) -> Result<Self> {
        disk::require_owner(folder)?;
        let lock_path = folder.join("lock");
        let lock = disk::create_folder(folder)
            .and_then(|()| disk::private().open(&lock_path))
            .map_err(|error| disk::unwritable(folder, &error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                Error::unavailable(format!("another binferry is running on the state in {}", folder.display()))
                    .with_remedy(Remedy::UseOwnClientId)
            }
            TryLockError::Error(error) => disk::unwritable(&lock_path, &error),
        })?;
        let store = Self {
            folder: folder.to_owned(),
            saved: Checkpoint::load(folder)?,
            written_lists: WrittenLists::default(),
            failure: None,
            _lock: lock,
        };
        // A checkpoint is always written before anything that it would refer to.
        if store.saved.is_none() && store.parts().next().is_some() {
            return Err(disk::damaged(&Checkpoint::path(folder), "it is missing, though other state files are there"));
        }
        let spool = store.spool_folder();
        for entry in fs::read_dir(&spool).into_iter().flatten().flatten() {
            let _ = fs::remove_file(entry.path());
        }
        disk::create_folder(&spool).map_err(|error| disk::unwritable(&spool, &error))?;
        Ok(store)
    }

    pub fn spool_folder(&self) -> PathBuf {
        self.folder.join("spool")
    }

    /// Where the last run ended; `None` if none got as far as a position.
    pub fn resume_point(&mut self, keys: &Keys, name_case: NameCase) -> Result<Option<ResumePoint>> {
        let Some(saved) = &self.saved else { return Ok(None) };
        let Some(point) = saved.resume_point(&self.folder, keys, name_case)? else { return Ok(None) };
        self.written_lists = WrittenLists::of(&point.schema);
        Ok(Some(point))
    }

    pub fn delivered(&self) -> Delivered {
        self.saved.as_ref().map(|saved| saved.delivered.clone()).unwrap_or_default()
    }

    /// Saves a resume point, unless nothing has changed. `steps` lead from the saved schema to its own. A crash at any
    /// point leaves the former state or this one: new files are complete before the checkpoint names them, and old
    /// ones go only after it has.
    pub fn save(&mut self, point: &ResumePoint, steps: &[SchemaStep], delivered: &Delivered) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.try_save(point, steps, delivered).inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn try_save(&mut self, point: &ResumePoint, steps: &[SchemaStep], delivered: &Delivered) -> Result<()> {
        if self.saved.is_none() {
            self.commit(Checkpoint::default())?;
        }
        let mut journal = self.journal().extended(&self.folder, steps, &mut self.written_lists)?;
        if journal.is_mostly_past(&point.schema) {
            journal = self.replace_journal(journal, point)?;
        }
        self.commit_if_changed(point, journal, delivered)
    }

    /// Goes back to an earlier point, whose schema owes nothing to the saved one. `from` is the saved point.
    pub fn rewind(&mut self, from: &ResumePoint, to: &ResumePoint, delivered: &Delivered) -> Result<()> {
        // A state of format 1 has no mark yet.
        let last_step = SchemaStep { records: Vec::new(), mark: from.mark() };
        let journal = self.journal().extended(&self.folder, &[last_step], &mut self.written_lists)?;
        let journal = self.replace_journal(journal, to)?;
        self.commit_if_changed(to, journal, delivered)?;
        SentFile::of(&self.folder).remove()
    }

    /// Removes the past schemas that none of these binlogs needs.
    pub fn prune_past(&self, logs: &[BinlogName]) -> Result<()> {
        past::prune(&self.folder, self.journal().generation, logs)
    }

    fn journal(&self) -> JournalPoint {
        self.saved.as_ref().map(|saved| saved.schema).unwrap_or_default()
    }

    fn replace_journal(&mut self, journal: JournalPoint, point: &ResumePoint) -> Result<JournalPoint> {
        past::keep(&self.folder, journal)?;
        journal.begin_next(&self.folder, &point.schema, point.mark(), &mut self.written_lists)
    }

    fn commit_if_changed(&mut self, point: &ResumePoint, journal: JournalPoint, delivered: &Delivered) -> Result<()> {
        let prepared_before = self.saved.as_ref().map_or(&[][..], |saved| &saved.prepared);
        let checkpoint = Checkpoint {
            progress: point.progress.clone(),
            delivered: delivered.clone(),
            schema: journal,
            prepared: self.save_prepared(point, prepared_before)?,
        };
        if self.saved.as_ref() == Some(&checkpoint) { Ok(()) } else { self.commit(checkpoint) }
    }

    /// All new files are written before any is synced, so that the disk can take them together.
    fn save_prepared(&self, point: &ResumePoint, before: &[SavedTransaction]) -> Result<Vec<SavedTransaction>> {
        let before: HashMap<_, _> = before.iter().map(|saved| (&saved.label, saved)).collect();
        let mut all = Vec::new();
        let mut new_files = Vec::new();
        for prepared in point.prepared.values() {
            if let Some(&saved) = before.get(&prepared.label) {
                all.push(saved.clone());
            } else {
                let saved = SavedTransaction::write(prepared, &self.folder)?;
                new_files.extend(saved.file_names().map(|name| self.folder.join(name)));
                all.push(saved);
            }
        }
        let folder = (!new_files.is_empty()).then_some(&self.folder);
        for path in new_files.iter().chain(folder) {
            File::open(path).and_then(|file| file.sync_all()).map_err(|error| disk::unwritable(path, &error))?;
        }
        Ok(all)
    }

    fn commit(&mut self, checkpoint: Checkpoint) -> Result<()> {
        checkpoint.save(&self.folder)?;
        let needed: HashSet<_> = checkpoint
            .prepared
            .iter()
            .flat_map(SavedTransaction::file_names)
            .chain([checkpoint.schema.file_name()])
            .collect();
        for name in self.parts().filter(|name| !needed.contains(name)) {
            let _ = fs::remove_file(self.folder.join(name));
        }
        self.saved = Some(checkpoint);
        Ok(())
    }

    /// The files in the folder that a checkpoint may refer to.
    fn parts(&self) -> impl Iterator<Item = String> + use<> {
        let names = fs::read_dir(&self.folder)
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        names.filter(|name| name.starts_with(JournalPoint::PREFIX) || name.starts_with(SavedTransaction::PREFIX))
    }
}
