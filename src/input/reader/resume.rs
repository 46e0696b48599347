//! Finds the saved position again: in its own file, past a purge, in a renamed series, or on another server.

use std::sync::Arc;

use super::cluster::Translation;
use super::file_end::{FirstTransaction, Preamble, Predecessor};
use super::log_reader::{Arrival, LogReader, OpenFile};
use super::transaction::ScannedTransaction;
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::format::FIRST_EVENT;
use crate::binlog::position::{BinlogName, Bookmark, GtidCoverage, GtidSet, Position};
use crate::input::source::PageCursor;

/// Whether a series with another base name goes on where reading stands.
enum Continuity {
    Proved,
    /// It has no transaction yet.
    Undecided,
    Unproved,
}

impl LogReader<'_> {
    pub(super) fn open_first(&mut self) -> Result<Arrival> {
        let logs = &self.listing.logs;
        let Some(saved) = self.bookmark.position.clone() else { return self.open_afresh(self.first_index) };
        let Some(oldest) = logs.first() else { return Ok(Arrival::AtEndOfLog) };
        let saved_index = logs.iter().position(|log| *log == saved.log);
        if let Some(index) = saved_index
            && self.resume(index, &saved)?
        {
            return Ok(Arrival::InFile);
        }

        if self.options.resumes_by_gtid
            && let Some(translation) = self.translate()?
        {
            return self.go_on_in_cluster(translation, &saved);
        }
        // Where the old series still lies beside the new one, this is the same server, which may number anew.
        let is_same_server = self.listing.others.iter().any(|log| log.stem() == saved.log.stem());
        let is_later = |log: &BinlogName| log.stem() == saved.log.stem() && log.number > saved.log.number;
        if self.can_resume_by_gtid() && !is_same_server {
            if let Some(index) = self.find_by_gtid()? {
                self.check_new_server(&saved)?;
                return self.go_on_by_gtid(index, &saved);
            }
        } else if oldest.stem() != saved.log.stem() {
            match self.continuity()? {
                Continuity::Proved => return self.go_on_by_gtid(0, &saved),
                Continuity::Undecided => return Ok(Arrival::AtEndOfLog),
                Continuity::Unproved => {}
            }
        } else if let Some(next) = logs.iter().position(is_later)
            && saved_index.map_or(Ok(true), |index| self.is_short_copy(index, &saved))?
        {
            return self.open_after_purge(next, &saved);
        }
        self.start_over(&saved)
    }

    fn open_afresh(&mut self, index: usize) -> Result<Arrival> {
        self.open(index, Predecessor::None, &mut ScannedTransaction::default())
    }

    /// Returns whether the file is still the one that the position was saved in. If it is, it is open there.
    pub(super) fn resume(&mut self, index: usize, saved: &Position) -> Result<bool> {
        let anchor = saved.anchor;
        let from = if anchor.offset == FIRST_EVENT { 0 } else { anchor.offset };
        let Some(mut file) = self.fetch(index, from, saved.offset)? else { return Ok(false) };
        Arc::make_mut(&mut file.segment).format = saved.format;
        let is_shorter = file.segment.end < saved.offset && !file.is_abandoned;
        if file.identity != saved.identity || is_shorter {
            return Ok(false);
        }
        let Ok(Some(event)) = file.segment.event(anchor.offset, &mut self.decrypted) else { return Ok(false) };
        if event.fingerprint() != anchor.fingerprint {
            return Ok(false);
        }
        self.offset = anchor.offset + u64::from(event.header.length);
        self.pages = PageCursor::starting_at(anchor.offset);
        self.file = Some(file);
        Ok(true)
    }

    /// An archive can have less of a purged file than was read from the server.
    fn is_short_copy(&mut self, index: usize, saved: &Position) -> Result<bool> {
        if !self.listing.is_partial {
            return Ok(false);
        }
        let file = self.fetch(index, saved.anchor.offset, saved.offset)?;
        let is_short = |file: OpenFile| file.identity == saved.identity && file.segment.end < saved.offset;
        Ok(file.is_some_and(is_short))
    }

    pub(super) fn preamble_of(&mut self, index: usize) -> Result<Option<Preamble>> {
        Ok(self.fetch(index, 0, 0)?.map(|file| file.preamble()))
    }

    /// A purge loses nothing if the next file starts from exactly the GTIDs that have been read.
    fn open_after_purge(&mut self, next: usize, saved: &Position) -> Result<Arrival> {
        for index in next..self.listing.logs.len() {
            let Some(preamble) = self.preamble_of(index)? else { continue };
            if !preamble.is_level_with(&self.bookmark) {
                let problem = format!(
                    "the saved position is {saved}, but that file is gone, and the next is {}: it was purged, and no \
                     GTIDs show that it had been read to its end",
                    self.listing.logs[index]
                );
                self.options.check_gap(&format!("purged@{saved}"), &problem)?;
                self.note_gap();
            }
            return self.open_afresh(index);
        }
        Ok(Arrival::AtEndOfLog)
    }

    fn continuity(&mut self) -> Result<Continuity> {
        for index in 0..self.listing.logs.len() {
            let Some(preamble) = self.preamble_of(index)? else { continue };
            if preamble.is_level_with(&self.bookmark) {
                return Ok(Continuity::Proved);
            }
            // A new series can start with an empty list. Its first GTID then speaks for its own stream alone.
            let Bookmark { gtids, gtid_coverage, .. } = &self.bookmark;
            let first_can_tell = *gtid_coverage == GtidCoverage::Complete
                && gtids.has_one_stream()
                && preamble.gtids_before.is_none_or(|before| before.is_empty());
            match preamble.first_transaction {
                FirstTransaction::NotWritten if first_can_tell => {}
                FirstTransaction::With(gtid) if first_can_tell && gtids.is_followed_by(&gtid) => {
                    return Ok(Continuity::Proved);
                }
                _ => return Ok(Continuity::Unproved),
            }
        }
        Ok(Continuity::Undecided)
    }

    pub(super) fn can_resume_by_gtid(&self) -> bool {
        let Bookmark { gtids, gtid_coverage, .. } = &self.bookmark;
        // A MariaDB GTID stands for all before it, even in a relay log, which has no list.
        let has_all = *gtid_coverage == GtidCoverage::Complete || !gtids.is_of_mysql();
        self.options.resumes_by_gtid && has_all && !self.bookmark.all_read().is_empty()
    }

    /// The newest file before which there is nothing that has not been read.
    pub(super) fn find_by_gtid(&mut self) -> Result<Option<usize>> {
        let read = self.bookmark.all_read();
        for index in (0..self.listing.logs.len()).rev() {
            let before = self.preamble_of(index)?.and_then(|preamble| preamble.gtids_before);
            if before.is_some_and(|before| read.includes_all(&before)) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn go_on_by_gtid(&mut self, index: usize, saved: &Position) -> Result<Arrival> {
        let read = self.bookmark.all_read();
        log::warn!(
            "{saved} is not in this series of logs; going on by GTID, after {read}, from {}",
            self.listing.logs[index]
        );
        self.enter_new_history(index, read)
    }

    fn go_on_in_cluster(&mut self, Translation { bookmark, sent }: Translation, saved: &Position) -> Result<Arrival> {
        let place = bookmark.position.clone().expect("a transaction was read");
        let index = self.listing.logs.iter().position(|log| *log == place.log).expect("it was read from the listing");
        if !self.resume(index, &place)? {
            return Err(Error::unavailable(format!(
                "{} has changed while it was read",
                self.source.describe(&place.log)
            )));
        }
        log::info!("{saved} is not in this node's logs; the same place in the cluster is at {place}");
        self.bookmark = Bookmark { latest_time: bookmark.latest_time.max(self.bookmark.latest_time), ..bookmark };
        self.boundary.is_new_history = true;
        self.boundary.sent_here = Some(sent);
        Ok(Arrival::InFile)
    }

    fn start_over(&mut self, saved: &Position) -> Result<Arrival> {
        let oldest = &self.listing.logs[0];
        let read = if self.bookmark.gtids.is_empty() { "none".into() } else { self.bookmark.gtids.to_string() };
        let cause = if oldest.stem() != saved.log.stem() {
            "The base name of the logs has changed, or this is another server"
        } else if self.options.keys.is_empty() {
            "RESET MASTER was run, the file was replaced, or this is another server"
        } else {
            "RESET MASTER was run, the file was replaced, the key file changed, or this is another server"
        };
        let problem = format!(
            "the saved position is {saved}, but the source's files, from {oldest} on, are of another history (GTIDs read \
             so far: {read}). {cause}, so changes may be missing"
        );
        let token = format!("reset@{saved}:{:08x}", saved.identity ^ saved.anchor.fingerprint.rotate_left(8));
        match self.options.check_gap(&token, &problem) {
            Err(error) if !self.options.resumes_by_gtid => {
                return Err(error.with_remedy(resume_by_gtid(&token)));
            }
            checked => checked?,
        }
        self.boundary.follows_gap = true;
        self.enter_new_history(0, GtidSet::default())
    }

    /// The bookmark stays as it was unless a file opens.
    fn enter_new_history(&mut self, index: usize, read_elsewhere: GtidSet) -> Result<Arrival> {
        let fresh = Bookmark { read_elsewhere, latest_time: self.bookmark.latest_time, ..Bookmark::default() };
        let former = std::mem::replace(&mut self.bookmark, fresh);
        let arrival = self.open_afresh(index);
        if self.bookmark.position.is_some() {
            self.boundary.is_new_history = true;
        } else {
            self.bookmark = former;
        }
        arrival
    }
}

/// The saved position belongs to another server or history. The token starts over at the oldest file.
fn resume_by_gtid(token: &str) -> Remedy {
    format!(
        "After a failover, set RESUME_BY=gtid. To start over at the oldest file, without any changes that are \
         missing, set ACCEPT_GAP={token}"
    )
    .into()
}
