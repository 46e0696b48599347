//! A source together with its archive, as one log. The archive is left alone while the source has the position.

use std::time::Duration;

use super::contract::{Fetched, History, HistoryId, Listing, ServerGtids, Source};
use super::files::Files;
use super::index::Index;
use super::repository::Birth;
use super::sized_log::SizedLog;
use crate::base::error::Result;
use crate::binlog::position::BinlogName;

pub struct Archived {
    live: Box<dyn Source>,
    /// It reads the last history.
    archive: Files,
    /// As they were last listed.
    live_logs: Vec<BinlogName>,
    /// The archive's last history is the one that the source goes on with.
    is_joined: bool,
}

impl Archived {
    pub fn new(live: Box<dyn Source>, archive: Files) -> Self {
        Self { live, archive, live_logs: Vec::new(), is_joined: false }
    }

    fn is_live(&self, log: &BinlogName) -> bool {
        let is_older =
            self.live_logs.first().is_some_and(|oldest| oldest.stem() == log.stem() && log.number < oldest.number);
        !(is_older && self.is_joined)
    }

    fn holder_of(&mut self, log: &BinlogName) -> &mut dyn Source {
        if self.is_live(log) { &mut *self.live } else { &mut self.archive }
    }

    /// Returns the archived logs from before the source's oldest.
    fn join(&mut self) -> Result<Vec<BinlogName>> {
        let mut archived = self.archive.list(None)?.logs;
        self.is_joined = false;
        let (Some(last), Some(oldest)) = (archived.last(), self.live_logs.first().cloned()) else {
            return Ok(Vec::new());
        };
        if last.stem() != oldest.stem() {
            return Ok(Vec::new());
        }
        // The newest log that both have is the one that a purge takes last.
        let shared = self.live_logs.iter().rev().find(|log| self.archive.stored(log).is_some());
        let own = Birth::of(&self.live.head(shared.unwrap_or(&oldest))?);
        let theirs = Birth::of(&self.archive.head(shared.unwrap_or(last))?);
        self.is_joined = own.zip(theirs).is_some_and(|(own, theirs)| match shared {
            Some(_) => own == theirs,
            None => last.number < oldest.number && theirs.server_id == own.server_id && theirs.time <= own.time,
        });
        archived.retain(|log| self.is_joined && log.number < oldest.number);
        Ok(archived)
    }
}

impl Source for Archived {
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing> {
        let mut listing = self.live.list(saved)?;
        self.live_logs.clone_from(&listing.logs);
        listing.is_partial = true;
        if !saved.is_some_and(|saved| listing.logs.contains(saved)) {
            listing.logs.splice(..0, self.join()?);
        }
        Ok(listing)
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        self.holder_of(log).fetch(log, from, beyond)
    }

    fn prefetch(&mut self, log: &BinlogName) {
        self.holder_of(log).prefetch(log);
    }

    fn head(&mut self, log: &BinlogName) -> Result<Vec<u8>> {
        self.holder_of(log).head(log)
    }

    fn size(&mut self, log: &BinlogName) -> Result<u64> {
        self.holder_of(log).size(log)
    }

    fn describe(&self, log: &BinlogName) -> String {
        if self.is_live(log) { self.live.describe(log) } else { self.archive.describe(log) }
    }

    fn histories(&mut self) -> Result<Vec<History>> {
        self.join()?;
        let mut histories = self.archive.histories()?;
        let Some(newest) = self.live_logs.last() else { return Ok(histories) };
        let id = match histories.pop_if(|_| self.is_joined) {
            Some(joined) => joined.id,
            None => HistoryId {
                era: HistoryId::UNARCHIVED,
                server_id: Birth::of(&self.live.head(newest)?).unwrap_or_default().server_id,
                stem: newest.stem().to_owned(),
            },
        };
        histories.push(History {
            id,
            newest: SizedLog { log: newest.clone(), size: self.live.size(newest)? },
            is_live: true,
        });
        Ok(histories)
    }

    fn index(&mut self, log: &BinlogName) -> Result<Option<Index>> {
        if self.is_joined { self.archive.index(log) } else { Ok(None) }
    }

    fn server_gtids(&mut self) -> Result<Option<ServerGtids>> {
        self.live.server_gtids()
    }

    fn has_own_gtids(&mut self) -> Result<bool> {
        self.live.has_own_gtids()
    }

    fn follow(&mut self) {
        self.live.follow();
    }

    fn await_growth(&mut self, timeout: Duration) -> Option<bool> {
        self.live.await_growth(timeout)
    }

    fn release(&mut self) {
        self.live.release();
        self.archive.release();
        // The source may begin another history before the archive is next looked at.
        self.is_joined = false;
    }
}
