//! Finds the saved position again: in its own file, past a purge, in a renamed series, or on another server.

use std::sync::Arc;

use super::file_end::{FirstTransaction, Preamble, Predecessor};
use super::{LogReader, ScannedTransaction, Step};
use crate::binlog::format::FIRST_EVENT;
use crate::error::{Error, Remedy, Result};
use crate::position::{Bookmark, GtidCoverage, GtidSet, Position};
use crate::source::{PageCursor, ServerGtids};

/// Whether a series with another base name goes on where reading stands.
enum Continuity {
    Proved,
    /// It has no transaction yet.
    Undecided,
    Unproved,
}

impl LogReader<'_> {
    pub(super) fn open_first(&mut self) -> Result<Step> {
        let logs = &self.listing.logs;
        let Some(saved) = self.bookmark.position.clone() else { return self.open_afresh(self.first_index) };
        let Some(oldest) = logs.first() else { return Ok(Step::End) };
        let index = logs.iter().position(|log| *log == saved.log);
        if let Some(index) = index
            && self.resume(index, &saved)?
        {
            return Ok(Step::Moved);
        }

        // Where the old series still lies beside the new one, this is the same server, which may number anew.
        let is_same_server = self.listing.others.iter().any(|log| log.stem() == saved.log.stem());
        let is_later =
            |log: &crate::position::BinlogName| log.stem() == saved.log.stem() && log.number > saved.log.number;
        if self.can_resume_by_gtid() && !is_same_server {
            if let Some(index) = self.find_by_gtid()? {
                self.check_new_server(&saved)?;
                return self.go_on_by_gtid(index, &saved);
            }
        } else if oldest.stem() != saved.log.stem() {
            match self.continuity()? {
                Continuity::Proved => return self.go_on_by_gtid(0, &saved),
                Continuity::Undecided => return Ok(Step::End),
                Continuity::Unproved => {}
            }
        } else if let (None, Some(next)) = (index, logs.iter().position(is_later)) {
            return self.open_after_purge(next, &saved);
        }
        self.start_over(&saved)
    }

    fn open_afresh(&mut self, index: usize) -> Result<Step> {
        self.open(index, Predecessor::None, &mut ScannedTransaction::default())
    }

    /// Whether the file is still the one that the position was saved in.
    fn resume(&mut self, index: usize, saved: &Position) -> Result<bool> {
        let (anchor, fingerprint) = saved.anchor;
        let from = if anchor == FIRST_EVENT { 0 } else { anchor };
        let Some(mut view) = self.load(index, from, saved.offset)? else { return Ok(false) };
        Arc::make_mut(&mut view.segment).format = saved.format;
        if view.identity != saved.identity || view.segment.end < saved.offset && !view.is_abandoned {
            return Ok(false);
        }
        match view.segment.event(anchor, &mut self.decrypted) {
            Ok(Some(event)) if event.fingerprint() == fingerprint => self.at = anchor + u64::from(event.header.length),
            _ => return Ok(false),
        }
        self.trail = PageCursor::starting_at(anchor);
        self.view = Some(view);
        Ok(true)
    }

    fn preamble_of(&mut self, index: usize) -> Result<Option<Preamble>> {
        Ok(self.load(index, 0, 0)?.map(|view| view.preamble()))
    }

    /// A purge loses nothing if the next file starts from exactly the GTIDs that have been read.
    fn open_after_purge(&mut self, next: usize, saved: &Position) -> Result<Step> {
        let Some(preamble) = self.preamble_of(next)? else {
            return self.next_index(next).map_or(Ok(Step::End), |later| self.open_after_purge(later, saved));
        };
        if !preamble.is_level_with(&self.bookmark) {
            let what = format!(
                "the saved position is {saved}, but that file is gone, and the next is {}: it was purged, and no GTIDs \
                 show that it had been read to its end",
                self.listing.logs[next]
            );
            self.rules.gap(&format!("purged@{saved}"), &what)?;
            self.lose();
        }
        self.open_afresh(next)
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

    fn can_resume_by_gtid(&self) -> bool {
        let Bookmark { gtids, gtid_coverage, .. } = &self.bookmark;
        // A MariaDB GTID stands for all before it, even in a relay log, which has no list.
        let has_all = *gtid_coverage == GtidCoverage::Complete || !gtids.is_of_mysql();
        self.rules.resumes_by_gtid && has_all && !self.bookmark.all_read().is_empty()
    }

    /// The newest file before which there is nothing that has not been read.
    fn find_by_gtid(&mut self) -> Result<Option<usize>> {
        let read = self.bookmark.all_read();
        for index in (0..self.listing.logs.len()).rev() {
            let before = self.preamble_of(index)?.and_then(|preamble| preamble.gtids_before);
            if before.is_some_and(|before| read.includes_all(&before)) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// Holds a MySQL server to the rule of its own replicas: it must have all that was read, and have logs of all
    /// that was not. MariaDB's numbers are in order, so the scan checks those as it meets them.
    fn check_new_server(&mut self, saved: &Position) -> Result<()> {
        let read = self.bookmark.all_read();
        if !read.is_of_mysql() {
            return Ok(());
        }
        let server = match self.source.server_gtids()? {
            Some(server) => server,
            None => ServerGtids { executed: self.gtids_at_end()?, purged: GtidSet::default() },
        };
        let token = format!("failover@{saved}");
        if let Some(gtid) = read.first_missing(&server.purged) {
            let what = format!("this server has run {gtid}, which was never read, and none of its logs holds it");
            self.rules.gap(&token, &what)?;
            self.notes.lost = true;
        } else if let Some(gtid) = server.executed.first_missing(&read) {
            if read.includes_all(&server.executed) {
                return Err(Error::unavailable(format!("this server has not caught up with {gtid}, which was read")));
            }
            let what = format!("this server lacks changes that were published from the former one, such as {gtid}");
            self.rules.gap(&token, &what)?;
        }
        Ok(())
    }

    fn gtids_at_end(&mut self) -> Result<GtidSet> {
        let mut reader = LogReader::new(self.source, self.listing, self.rules, Bookmark::default());
        reader.first_index = self.listing.logs.len() - 1;
        let mut transaction = ScannedTransaction::default();
        loop {
            match reader.next(&mut transaction)? {
                Step::Transaction => reader.pass(&transaction),
                Step::Moved => {}
                Step::End => return Ok(reader.bookmark.gtids),
            }
        }
    }

    fn go_on_by_gtid(&mut self, index: usize, saved: &Position) -> Result<Step> {
        let read = self.bookmark.all_read();
        log::warn!(
            "{saved} is not in this series of logs; going on by GTID, after {read}, from {}",
            self.listing.logs[index]
        );
        self.rebase(index, read)
    }

    fn start_over(&mut self, saved: &Position) -> Result<Step> {
        let oldest = &self.listing.logs[0];
        let read = if self.bookmark.gtids.is_empty() { "none".into() } else { self.bookmark.gtids.to_string() };
        let cause = if oldest.stem() != saved.log.stem() {
            "The base name of the logs has changed, or this is another server"
        } else if self.rules.keys.is_empty() {
            "RESET MASTER was run, the file was replaced, or this is another server"
        } else {
            "RESET MASTER was run, the file was replaced, BINLOG_KEY_FILE changed, or this is another server"
        };
        let what = format!(
            "the saved position is {saved}, but the source's files, from {oldest} on, are of another history (GTIDs read \
             so far: {read}). {cause}, so changes may be missing"
        );
        let token = format!("reset@{saved}:{:08x}", saved.identity ^ saved.anchor.1.rotate_left(8));
        if self.rules.resumes_by_gtid {
            self.rules.gap(&token, &what)?;
        } else {
            self.rules.gap(&token, &what).map_err(|error| error.with_remedy(Remedy::ResumeByGtid { token }))?;
        }
        self.notes.lost = true;
        self.rebase(0, GtidSet::default())
    }

    /// Moves to a file of another history. The bookmark stays as it was unless that file opens.
    fn rebase(&mut self, index: usize, read_elsewhere: GtidSet) -> Result<Step> {
        let former = std::mem::replace(&mut self.bookmark, Bookmark { read_elsewhere, ..Bookmark::default() });
        let step = self.open_afresh(index);
        self.notes.rebased = self.bookmark.position.is_some();
        if !self.notes.rebased {
            self.bookmark = former;
        }
        step
    }
}
