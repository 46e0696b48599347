//! Sorts the logs of a tree of folders into histories. A file is opened only where names and folders leave a doubt.

use super::contract::HistoryId;
use super::repository::{Birth, Repository};
use super::stored::StoredLog;
use crate::base::error::Result;
use crate::input::storage::tree;

/// The logs of one history, in the order of their numbers. There is at least one.
pub struct Run {
    pub era: u32,
    /// That of its folder, in an archive of binferry's.
    number: u32,
    pub logs: Vec<StoredLog>,
}

impl Run {
    pub fn new(logs: Vec<StoredLog>) -> Self {
        let number = tree::history_of(logs[0].folder()).unwrap_or(1);
        Self { era: number, number, logs }
    }

    pub fn newest(&self) -> &StoredLog {
        &self.logs[self.logs.len() - 1]
    }

    pub fn birth(&self, repository: &Repository) -> Result<Birth> {
        Ok(repository.birth(&self.logs[0])?.unwrap_or_default())
    }

    pub fn id(&self, repository: &Repository) -> Result<HistoryId> {
        let stem = self.logs[0].log.stem().to_owned();
        Ok(HistoryId { era: self.era, server_id: self.birth(repository)?.server_id, stem })
    }

    fn may_hold(&self, stored: &StoredLog) -> bool {
        self.logs[0].log.stem() == stored.log.stem() && self.number == tree::history_of(stored.folder()).unwrap_or(1)
    }

    fn is_plainly_continued_by(&self, stored: &StoredLog) -> bool {
        let (last, folder) = (self.newest(), stored.folder());
        let is_beside = last.folder() == folder || tree::is_dated(difference(folder, last.folder()));
        self.may_hold(stored) && stored.log.number > last.log.number && is_beside
    }

    /// Takes the log in if it is one of this history.
    fn adopt(&mut self, stored: &StoredLog, repository: &Repository) -> Result<bool> {
        let time_of = |other: Option<&StoredLog>| Ok(other.map(|other| repository.birth(other)).transpose()?.flatten());
        match self.logs.binary_search_by_key(&stored.log.number, |known| known.log.number) {
            Ok(index) => {
                let known = &self.logs[index];
                let births = [repository.birth(known)?, repository.birth(stored)?];
                if births[0] != births[1] && !births.contains(&None) {
                    return Ok(false);
                }
                if births[1].is_some() && is_fuller(stored, known, repository)? {
                    self.logs[index] = stored.clone();
                }
            }
            Err(index) => {
                let neighbours: [Result<_>; 2] = [self.logs[..index].last(), self.logs.get(index)].map(time_of);
                let [before, after] = neighbours;
                if let Some(own) = repository.birth(stored)? {
                    let is_in_order = |earlier: Birth, later: Birth| {
                        earlier.server_id == later.server_id && earlier.time <= later.time
                    };
                    if !before?.is_none_or(|before| is_in_order(before, own))
                        || !after?.is_none_or(|after| is_in_order(own, after))
                    {
                        return Ok(false);
                    }
                }
                self.logs.insert(index, stored.clone());
            }
        }
        Ok(true)
    }
}

/// One may be a copy from before the server closed it. Of two that are stored alike, the later one wins a tie.
fn is_fuller(stored: &StoredLog, known: &StoredLog, repository: &Repository) -> Result<bool> {
    if known.file_name() == stored.file_name() {
        return Ok(repository.size(stored)? >= repository.size(known)?);
    }
    Ok(!repository.plainly_rotates(known)? && repository.length(stored)? > repository.length(known)?)
}

/// Leaves one form of each log of one folder.
pub fn fullest_forms(logs: Vec<StoredLog>, repository: &Repository) -> Result<Vec<StoredLog>> {
    let mut kept: Vec<StoredLog> = Vec::with_capacity(logs.len());
    for stored in logs {
        match kept.last_mut().filter(|known| known.log == stored.log) {
            Some(known) if is_fuller(&stored, known, repository)? => *known = stored,
            Some(_) => {}
            None => kept.push(stored),
        }
    }
    Ok(kept)
}

/// A folder's path from the first name on in which it differs from another's.
fn difference<'a>(folder: &'a str, other: &str) -> &'a str {
    let common = folder.split('/').zip(other.split('/')).take_while(|(own, theirs)| own == theirs);
    folder.get(common.map(|(name, _)| name.len() + 1).sum::<usize>()..).unwrap_or_default()
}

/// `logs` are as `logs_among` gives them. The histories come in the order of their eras, and then of their age.
pub fn runs_of(logs: Vec<StoredLog>, repository: &Repository) -> Result<Vec<Run>> {
    // The one that took the last log comes last.
    let mut runs: Vec<Run> = Vec::new();
    'logs: for stored in logs {
        if let Some(run) = runs.last_mut().filter(|run| run.is_plainly_continued_by(&stored)) {
            run.logs.push(stored);
            continue;
        }
        for index in (0..runs.len()).rev() {
            if runs[index].may_hold(&stored) && runs[index].adopt(&stored, repository)? {
                runs[index..].rotate_left(1);
                continue 'logs;
            }
        }
        runs.push(Run::new(vec![stored]));
    }
    if runs.len() > 1 {
        put_in_order(&mut runs, repository)?;
    }
    Ok(runs)
}

/// A server that has two histories under one base name has begun anew, so the second is of a later era.
fn put_in_order(runs: &mut Vec<Run>, repository: &Repository) -> Result<()> {
    let mut born: Vec<_> = runs.drain(..).map(|run| Ok((run.birth(repository)?, run))).collect::<Result<_>>()?;
    born.sort_by_key(|(birth, run)| (run.number, birth.time));
    let mut ids = Vec::new();
    for (_, mut run) in born {
        run.era = runs.last().map_or(run.number, |last| last.era.max(run.number));
        run.era += u32::from(ids.contains(&run.id(repository)?));
        ids.push(run.id(repository)?);
        runs.push(run);
    }
    Ok(())
}
