//! The logs in a storage as a source. A plain local file is mapped, and any other is read in windows.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::contract::{Fetched, History, HistoryId, Listing, Source};
use super::file_header::FileHeader;
use super::index::Index;
use super::layout::{Run, fullest_forms, runs_of};
use super::mapping::Mapping;
use super::notices::Notices;
use super::repository::{Repository, gone};
use super::series::{Chosen, SeriesChoice, is_innodb_log};
use super::sized_log::SizedLog;
use super::spool::SpoolSettings;
use super::stored::{StoredLog, logs_among};
use super::windows::Windows;
use crate::base::error::{Cause, Error, ErrorKind, Result};
use crate::binlog::format::has_magic;
use crate::binlog::position::BinlogName;
use crate::input::storage::compression::Compression;
use crate::input::storage::file_error;

pub struct Files {
    repository: Repository,
    /// The logs were named one by one, so nothing is listed.
    is_picked: bool,
    basename: Option<String>,
    /// `None` for the last.
    history: Option<HistoryId>,
    runs: Vec<Run>,
    /// The one that is read.
    run: usize,
    others: Vec<StoredLog>,
    index_paths: HashSet<String>,
    windows: Windows,
    notices: OnceCell<Option<Notices>>,
}

impl Files {
    pub fn new(
        repository: Repository,
        basename: Option<String>,
        history: Option<HistoryId>,
        spool: SpoolSettings,
    ) -> Self {
        Self {
            windows: Windows::new(repository.clone(), spool),
            repository,
            is_picked: false,
            basename,
            history,
            runs: Vec::new(),
            run: 0,
            others: Vec::new(),
            index_paths: HashSet::new(),
            notices: OnceCell::new(),
        }
    }

    /// The logs must be in the order of their numbers.
    pub fn picked(repository: Repository, logs: Vec<StoredLog>, spool: SpoolSettings) -> Self {
        let runs = Some(logs).filter(|logs| !logs.is_empty()).map(Run::new).into_iter().collect();
        Self { is_picked: true, runs, ..Self::new(repository, None, None, spool) }
    }

    /// All histories, as they were last listed.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// Those of the history that is read.
    pub fn logs(&self) -> &[StoredLog] {
        self.runs.get(self.run).map_or(&[], |run| &run.logs)
    }

    pub fn stored(&self, log: &BinlogName) -> Option<&StoredLog> {
        let found = self.logs().binary_search_by_key(&log.number, |stored| stored.log.number).ok();
        found.map(|index| &self.logs()[index]).into_iter().chain(&self.others).find(|stored| stored.log == *log)
    }

    fn refresh(&mut self, saved: Option<&BinlogName>, fresh_from: Option<&str>) -> Result<()> {
        let Repository { storage, .. } = &self.repository;
        let paths = storage.list(fresh_from)?;
        let mut logs = logs_among(&paths);
        let choice = SeriesChoice { folder: &storage.describe(""), basename: self.basename.as_deref(), saved };
        let is_binlog = |stored: &StoredLog| {
            let is_special = storage.local_path(&stored.path).is_some_and(|path| !path.is_file() && !path.is_dir());
            Ok(!is_special && has_magic(&self.repository.head(stored)?))
        };
        if logs.iter().all(|stored| stored.folder().is_empty() && stored.path.starts_with(&stored.log.name)) {
            let innodb_log = paths.iter().filter(|path| is_innodb_log(path)).max();
            let Chosen { members, others } =
                choice.among(fullest_forms(logs, &self.repository)?, innodb_log, is_binlog)?;
            self.runs = Some(members).filter(|members| !members.is_empty()).map(Run::new).into_iter().collect();
            self.others = others;
        } else {
            choice.all_servers(&mut logs, is_binlog)?;
            self.runs = runs_of(logs, &self.repository)?;
            self.others.clear();
        }
        self.index_paths = paths.into_iter().filter(|path| path.ends_with(".json")).collect();
        self.run = self.runs.len().saturating_sub(1);
        for (index, run) in self.runs.iter().enumerate().filter(|_| self.history.is_some()) {
            if Some(run.id(&self.repository)?) == self.history {
                self.run = index;
            }
        }
        self.windows.forget_changed();
        Ok(())
    }

    fn try_fetch(&mut self, stored: &StoredLog, from: u64, beyond: u64) -> Result<Fetched> {
        let local = self.repository.storage.local_path(&stored.path).filter(|_| stored.parts.is_empty());
        match local.map(|path| map(&path, from)).transpose()?.flatten() {
            Some(fetched) => Ok(fetched),
            None => self.windows.fetch(stored, from, beyond),
        }
    }
}

/// `None` if the file is compressed.
fn map(path: &Path, from: u64) -> Result<Option<Fetched>> {
    let failed = |error: io::Error| match error.kind() {
        io::ErrorKind::NotFound => gone(&path.display().to_string()),
        _ => file_error(path, &error),
    };
    let file = File::open(path).map_err(failed)?;
    // The head is read before the length: if it says that the file is closed, the length is final.
    let mut head = vec![0; FileHeader::LEN];
    let length = file.read_at(&mut head, 0).map_err(failed)?;
    head.truncate(length);
    if Compression::of(&head, &path.to_string_lossy()).is_some() {
        return Ok(None);
    }
    let mapping = Arc::new(Mapping::map(Arc::new(file), from, from).map_err(failed)?);
    Ok(Some(Fetched { head, mapping, reaches_end: true, damage: None }))
}

impl Source for Files {
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing> {
        if !self.is_picked {
            let newest = self.logs().last().map(StoredLog::bare_path);
            self.refresh(saved, newest.as_deref())?;
        }
        let newest_size = match self.logs().last() {
            Some(newest) if !self.is_picked && (newest.is_plain() || !newest.parts.is_empty()) => {
                let size = self.repository.size(newest)?;
                // The name of a compressed file need not say so.
                if self.repository.is_packed(newest)? { u64::MAX } else { size }
            }
            _ => u64::MAX,
        };
        let names = |logs: &[StoredLog]| logs.iter().map(|stored| stored.log.clone()).collect();
        Ok(Listing {
            cluster: None,
            logs: names(self.logs()),
            newest_size,
            others: names(&self.others),
            is_partial: self.runs.len() > 1,
        })
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        let stored = self.stored(log).cloned().ok_or_else(|| gone(&self.describe(log)))?;
        match self.try_fetch(&stored, from, beyond) {
            // It may have been compressed, or its parts joined.
            Err(error) if *error.cause() == Cause::FileGone && !self.is_picked => {
                self.refresh(Some(log), None)?;
                let now = self.stored(log).filter(|now| **now != stored && now.folder() == stored.folder()).cloned();
                self.try_fetch(&now.ok_or(error)?, from, beyond)
            }
            outcome => outcome,
        }
    }

    fn prefetch(&mut self, log: &BinlogName) {
        if let Some(stored) =
            self.stored(log).filter(|stored| self.repository.storage.is_remote() || !stored.is_plain())
        {
            self.windows.prefetch(&stored.clone());
        }
    }

    fn head(&mut self, log: &BinlogName) -> Result<Vec<u8>> {
        match self.stored(log).map_or(Ok(Vec::new()), |stored| self.repository.head(stored)) {
            // A refused permission is the one failure that lasts.
            Err(error) if *error.cause() == Cause::FileGone || error.kind() == ErrorKind::Lasting => Ok(Vec::new()),
            outcome => outcome,
        }
    }

    fn size(&mut self, log: &BinlogName) -> Result<u64> {
        self.stored(log).map_or(Ok(0), |stored| self.repository.size(stored))
    }

    fn describe(&self, log: &BinlogName) -> String {
        self.repository.storage.describe(self.stored(log).map_or(&log.name, |stored| &stored.path))
    }

    fn histories(&mut self) -> Result<Vec<History>> {
        let history = |run: &Run| {
            let newest = SizedLog { log: run.newest().log.clone(), size: self.repository.size(run.newest())? };
            Ok::<_, Error>(History { id: run.id(&self.repository)?, newest, is_live: false })
        };
        self.runs.iter().map(history).collect()
    }

    fn index(&mut self, log: &BinlogName) -> Result<Option<Index>> {
        let is_indexed =
            |stored: &&StoredLog| stored.parts.is_empty() && self.index_paths.contains(&stored.index_path());
        self.stored(log).filter(is_indexed).map_or(Ok(None), |stored| Index::load(&self.repository, stored))
    }

    fn await_growth(&mut self, timeout: Duration) -> Option<bool> {
        let newest = self.repository.storage.local_path(&self.logs().last()?.path)?;
        self.notices.get_or_init(Notices::new);
        self.notices.get_mut()?.as_mut()?.await_any(&newest, timeout)
    }

    fn release(&mut self) {
        self.windows.clear();
    }
}
