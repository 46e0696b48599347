//! A state that this process has taken, and the order of writes that keeps it whole through a crash.

use std::collections::{HashMap, HashSet};
use std::fs::{self};
use std::path::PathBuf;

use super::contract::{Lease, SharedStore};
use super::failure::cannot_write;
use super::folder::create_folder;
use super::journal::JournalPoint;
use super::prepared::SavedTransaction;
use super::stored_lineage::WrittenLists;
use super::{Checkpoint, Delivered, Progress, ResumePoint, SentFile, past};
use crate::base::error::{Error, Result};
use crate::binlog::key_file::Keys;
use crate::binlog::position::{BinlogName, Position};
use crate::schema::{NameCase, SchemaStep};

pub struct HeldState {
    lease: Lease,
    saved: Option<Checkpoint>,
    /// What the saved checkpoint's journal holds.
    written_lists: WrittenLists,
    /// After a failed save it is not known which checkpoint is on the disk, so another could write over what it names.
    failure: Option<Error>,
}

impl HeldState {
    pub fn take(store: &SharedStore) -> Result<Self> {
        let lease = Lease { writer: store.take()?.into(), store: store.clone() };
        let state =
            Self { lease, saved: Checkpoint::load(&**store)?, written_lists: WrittenLists::default(), failure: None };
        // A checkpoint is always written before anything that it would refer to.
        if state.saved.is_none() && state.parts().next().is_some() {
            return Err(store.damaged(Checkpoint::NAME, "it is missing, though other state files are there"));
        }
        Ok(state)
    }

    pub fn lease(&self) -> &Lease {
        &self.lease
    }

    /// Makes an empty folder for scratch files, if the store has a place for one. It is no part of the state.
    pub fn prepare_spool(&self) -> Result<Option<PathBuf>> {
        let Some(spool) = self.lease.store.local_folder().map(|folder| folder.join("spool")) else { return Ok(None) };
        for entry in fs::read_dir(&spool).into_iter().flatten().flatten() {
            let _ = fs::remove_file(entry.path());
        }
        create_folder(&spool).map_err(|error| cannot_write(spool.display(), &error))?;
        Ok(Some(spool))
    }

    /// Where the last run ended; `None` if none got as far as a position.
    pub fn resume_point(&mut self, keys: &Keys, name_case: NameCase) -> Result<Option<ResumePoint>> {
        let Some(saved) = &self.saved else { return Ok(None) };
        let Some(point) = saved.resume_point(&*self.lease.store, keys, name_case)? else { return Ok(None) };
        self.written_lists = WrittenLists::of(&point.schema);
        Ok(Some(point))
    }

    pub fn saved(&self) -> Option<&Checkpoint> {
        self.saved.as_ref()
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
        if self.lease.store.has_standbys() && self.has_only_moved(point, steps, delivered) {
            return Ok(());
        } else if self.saved.is_none() {
            self.commit(Checkpoint::default())?;
        }
        let mut journal = self.journal().extended(&self.lease, steps, &mut self.written_lists)?;
        if journal.is_mostly_past(&point.schema) {
            journal = self.replace_journal(journal, point)?;
        }
        self.commit_if_changed(point, journal, delivered)
    }

    /// Whether all that is new is a short stretch of the log with nothing to deliver. A state in the source's own
    /// database is written to that log, so saving this would never end.
    fn has_only_moved(&self, point: &ResumePoint, steps: &[SchemaStep], delivered: &Delivered) -> bool {
        const MOST_UNSAVED_BYTES: u64 = 1 << 20;
        let Some(saved) = &self.saved else { return false };
        let is_near = |(old, new): (&Position, &Position)| {
            old.identity == new.identity
                && old.log == new.log
                && new.offset.checked_sub(old.offset).is_some_and(|bytes| bytes < MOST_UNSAVED_BYTES)
        };
        saved.progress.bookmark.position.as_ref().zip(point.position()).is_some_and(is_near)
            && saved.delivered == *delivered
            && saved.progress == Progress { bookmark: saved.progress.bookmark.clone(), ..point.progress.clone() }
            && steps.iter().all(|step| step.records.is_empty())
            && saved.prepared.is_empty()
            && point.prepared.is_empty()
    }

    /// Goes back to an earlier point, whose schema owes nothing to the saved one. `from` is the saved point.
    pub fn rewind(&mut self, from: &ResumePoint, to: &ResumePoint, delivered: &Delivered) -> Result<()> {
        // A state of format 1 has no mark yet.
        let last_step = SchemaStep { records: Vec::new(), mark: from.mark() };
        let journal = self.journal().extended(&self.lease, &[last_step], &mut self.written_lists)?;
        let journal = self.replace_journal(journal, to)?;
        self.commit_if_changed(to, journal, delivered)?;
        SentFile::of(&self.lease).remove()
    }

    /// Removes the past schemas that none of these binlogs needs.
    pub fn prune_past(&self, logs: &[BinlogName]) -> Result<()> {
        past::prune(&self.lease, self.journal().generation, logs)
    }

    fn journal(&self) -> JournalPoint {
        self.saved.as_ref().map(|saved| saved.schema).unwrap_or_default()
    }

    fn replace_journal(&mut self, journal: JournalPoint, point: &ResumePoint) -> Result<JournalPoint> {
        past::keep(&self.lease, journal)?;
        journal.begin_next(&self.lease, &point.schema, point.mark(), &mut self.written_lists)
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
        let mut newest = None;
        for prepared in point.prepared.values() {
            if let Some(&saved) = before.get(&prepared.label) {
                all.push(saved.clone());
            } else {
                let saved = SavedTransaction::write(prepared, &self.lease)?;
                newest = saved.file_names().last();
                all.push(saved);
            }
        }
        if let Some(name) = newest {
            self.lease.writer.sync().map_err(|error| self.lease.store.unwritable(&name, &error))?;
        }
        Ok(all)
    }

    fn commit(&mut self, checkpoint: Checkpoint) -> Result<()> {
        checkpoint.save(&self.lease)?;
        let needed: HashSet<_> = checkpoint
            .prepared
            .iter()
            .flat_map(SavedTransaction::file_names)
            .chain([checkpoint.schema.file_name()])
            .collect();
        for name in self.parts().filter(|name| !needed.contains(name)) {
            let _ = self.lease.writer.remove(&name);
        }
        self.saved = Some(checkpoint);
        Ok(())
    }

    /// The files in the folder that a checkpoint may refer to.
    fn parts(&self) -> impl Iterator<Item = String> + use<> {
        let names = self.lease.store.list("").unwrap_or_default().into_iter();
        names.filter(|name| name.starts_with(JournalPoint::PREFIX) || name.starts_with(SavedTransaction::PREFIX))
    }
}
