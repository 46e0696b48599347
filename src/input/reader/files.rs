//! Opens files, and goes from the end of one to the next.

use std::sync::Arc;

use super::damage::has_wrong_length;
use super::file_end::{self, Ending, FileEnd, FirstTransaction, Preamble, Predecessor, Tail};
use super::leap::Leap;
use super::log_reader::{Arrival, FileStart, LogReader, OpenFile};
use super::transaction::ScannedTransaction;
use crate::base::error::{Error, Result};
use crate::binlog::Malformed;
use crate::binlog::event::Role;
use crate::binlog::format::FIRST_EVENT;
use crate::binlog::gtid::GtidEvent;
use crate::binlog::position::{Anchor, BinlogName, GtidCoverage, GtidSet};
use crate::input::source::index::{Index, Outline};
use crate::input::source::{self, Fetched, FileHeader, Mapping, PageCursor, Segment};
use crate::input::storage::Damage;

impl OpenFile {
    /// Reads the events up to the first transaction. It stops short at damage, which reading then meets in its turn.
    pub(super) fn preamble(&self) -> Preamble {
        let mut preamble = Preamble {
            at_startup: self.description.at_startup,
            is_relay: self.description.relay,
            ..Preamble::default()
        };
        let mut offset = self.header_end;
        let mut decrypted = Vec::new();
        while let Ok(Some(event)) = self.segment.event(offset, &mut decrypted)
            && event.verify().is_ok()
        {
            if let Ok(Some(list)) = GtidSet::listed_in(&event) {
                preamble.gtids_before = Some(list);
            } else if event.header.role() != Role::Housekeeping {
                let gtid = GtidEvent::parse(&event).ok().and_then(|opening| opening.gtid);
                preamble.first_transaction = gtid.map_or(FirstTransaction::Anonymous, FirstTransaction::With);
                break;
            }
            offset += u64::from(event.header.length);
        }
        preamble
    }
}

impl LogReader<'_> {
    pub(super) fn is_newest(&self, index: usize) -> bool {
        index + 1 == self.listing.logs.len()
    }

    /// The offset from which an accepted gap gives up this file.
    fn abandoned_from(&self, log: &BinlogName) -> Option<u64> {
        let prefix = format!("damage@{log}:");
        self.options.accepted_gaps.iter().filter_map(|token| token.strip_prefix(&prefix)?.parse().ok()).min()
    }

    /// The bytes from `from` to somewhere past `beyond`. `None` while the file has no format description.
    pub(super) fn fetch(&mut self, index: usize, from: u64, beyond: u64) -> Result<Option<OpenFile>> {
        let log = &self.listing.logs[index];
        if self.abandoned_from(log).is_some_and(|offset| offset <= FIRST_EVENT) {
            return Ok(None);
        }
        let fetched = self.source.fetch(log, from, beyond)?;
        self.file_of(index, from, fetched)
    }

    /// The file's index, if the file may be passed over.
    fn index_to_leap_by(&mut self, index: usize) -> Result<Option<Index>> {
        let log = &self.listing.logs[index];
        let is_plain =
            !self.is_newest(index) && self.abandoned_from(log).is_none() && self.bookmark.read_elsewhere.is_empty();
        if !is_plain || !self.leaps.may_allow(log) {
            return Ok(None);
        }
        if self.next_index.as_ref().is_none_or(|(of, _)| *of != index) {
            self.next_index = Some((index, self.source.index(log)?));
        }
        Ok(self.next_index.as_ref().and_then(|(_, found)| found.clone()).filter(|found| self.leaps.allow(log, found)))
    }

    /// The start of a file, or of its outline.
    fn fetch_start(&mut self, index: usize) -> Result<Option<OpenFile>> {
        if let Some(mut found) = self.index_to_leap_by(index)?
            && let Some(Outline { start, ddl }) = found.outline.take()
        {
            let mapping = Arc::new(Mapping::owned(0, start.clone()));
            let file = self.file_of(index, 0, Fetched { head: start, mapping, reaches_end: false, damage: None })?;
            return Ok(file.map(|file| OpenFile { leap: Some(Leap { ddl: ddl.into(), index: found }), ..file }));
        }
        let file = self.fetch(index, 0, 0)?;
        // A failure is met again when that file's turn comes.
        if !self.is_newest(index) && matches!(self.index_to_leap_by(index + 1), Ok(None)) {
            self.source.prefetch(&self.listing.logs[index + 1]);
        }
        Ok(file)
    }

    fn file_of(&self, index: usize, from: u64, mut fetched: Fetched) -> Result<Option<OpenFile>> {
        let log = &self.listing.logs[index];
        let name = self.source.describe(log);
        let abandoned_from = self.abandoned_from(log);
        let may_grow = self.is_newest(index) && !self.options.ends_whole;
        let damage = fetched.damage.take().filter(|damage| !may_grow || *damage != Damage::CutShort);
        let damage = damage.map(|damage| damage.to_string());
        let header = match FileHeader::parse(&fetched.head, &name, log, &self.options.keys) {
            Err(_) if abandoned_from.is_some_and(|offset| offset < FileHeader::LEN as u64) => None,
            parsed => parsed?,
        };
        let Some(header) = header else {
            return match damage {
                Some(reason) if abandoned_from.is_none() => {
                    Err(source::damage(&name, log, FIRST_EVENT, &Malformed::because(reason)))
                }
                _ => Ok(None),
            };
        };
        let listed_end = if self.is_newest(index) { self.listing.newest_size.max(header.end) } else { u64::MAX };
        let end = fetched.mapping.end().min(listed_end).min(abandoned_from.unwrap_or(u64::MAX));
        let is_abandoned = Some(end) == abandoned_from;
        Ok(Some(OpenFile {
            index,
            identity: header.identity,
            header_end: header.end,
            fetched_from: from,
            reaches_end: fetched.reaches_end || end == listed_end || is_abandoned,
            is_whole: fetched.reaches_end && end == fetched.mapping.end(),
            is_abandoned,
            source_damage: damage.filter(|_| end < listed_end),
            leap: None,
            segment: Arc::new(Segment {
                log: log.clone(),
                name,
                mapping: fetched.mapping,
                end,
                format: header.description.format,
                cipher: header.cipher,
                packed_at: None,
            }),
            description: header.description,
        }))
    }

    /// Opens the first file from `first` on that has a format description. The position moves into it only once it is
    /// known to follow its predecessor, so that a missing part can still be brought back.
    pub(super) fn open(
        &mut self,
        first: usize,
        mut predecessor: Predecessor,
        scanned: &mut ScannedTransaction,
    ) -> Result<Arrival> {
        for (index, log) in self.listing.logs.iter().enumerate().skip(first) {
            if let Some(file) = self.fetch_start(index)? {
                let preamble = file.preamble();
                if predecessor != Predecessor::None && self.is_overlapped_by(&file, &preamble) {
                    self.bookmark.read_elsewhere = self.bookmark.all_read();
                    self.bookmark.forget_gtids();
                    scanned.is_open = false;
                    return self.open(index, Predecessor::None, scanned);
                } else if let Some(gap) = preamble.gap_after(&predecessor, &self.bookmark) {
                    self.pass_gap(&format!("before@{log}"), &format!("{log} {gap}"))?;
                    scanned.is_open = false;
                } else if let Predecessor::Unclosed(unclosed) = &predecessor
                    && !preamble.is_relay
                    && !preamble.is_level_with(&self.bookmark)
                {
                    log::warn!(
                        "{unclosed} lacks its closing event, and {log} begins with a start of the server. That is \
                         taken for a crash; no GTIDs can show that the file is not a copy that was cut short"
                    );
                }
                self.enter(file, preamble, scanned);
                return Ok(Arrival::InFile);
            }
            let name = self.source.describe(log);
            if self.is_newest(index) {
                if self.options.ends_whole && index == 0 {
                    return Err(Error::lasting(format!(
                        "{name} is not a whole binlog: it ends before its first event does"
                    )));
                }
                break;
            }
            if self.abandoned_from(log).is_some() {
                self.note_gap();
                predecessor = Predecessor::None;
            } else if predecessor == Predecessor::None {
                // With nothing before it, no GTIDs can show that it never had a change.
                return Err(source::damage(
                    &name,
                    log,
                    FIRST_EVENT,
                    &Malformed::because("it has no first event".into()),
                ));
            } else {
                log::warn!(
                    "{name} has no readable first event, so the next file's GTIDs must show that it had no change"
                );
                predecessor = Predecessor::Empty(log.clone());
            }
        }
        Ok(Arrival::AtEndOfLog)
    }

    /// Whether the file is another server's, and begins before where reading stands. An archive that takes the logs of
    /// whichever server is the primary has such a file after a failover.
    fn is_overlapped_by(&self, file: &OpenFile, preamble: &Preamble) -> bool {
        let read = self.bookmark.all_read();
        let is_behind = |before: &GtidSet| read.includes_all(before) && before.first_missing(&read).is_some();
        self.server_id().is_some_and(|id| id != file.description.server_id)
            && !preamble.is_relay
            && self.bookmark.gtid_coverage == GtidCoverage::Complete
            && preamble.gtids_before.as_ref().is_some_and(is_behind)
    }

    fn enter(&mut self, file: OpenFile, preamble: Preamble, scanned: &mut ScannedTransaction) {
        let anchor = Anchor { offset: FIRST_EVENT, fingerprint: file.identity };
        self.boundary.opened = Some(FileStart {
            log: file.segment.log.clone(),
            time: file.description.timestamp,
            gtids_before: preamble.gtids_before.filter(|_| !preamble.is_relay),
        });
        if self.bookmark.read_elsewhere.is_empty() {
            self.bookmark.latest_time = self.bookmark.latest_time.max(file.description.timestamp);
        }
        self.boundary.server_restarted |= preamble.at_startup && !preamble.is_relay;
        self.forget_reported_maps();
        self.offset = file.header_end;
        self.pages = PageCursor::default();
        self.has_closing_event = false;
        self.file = Some(file);
        scanned.range = self.offset..self.offset;
        if !scanned.is_open {
            self.move_position(anchor);
        }
    }

    /// Stops at a gap between files, unless it was accepted or the files were picked by hand.
    fn pass_gap(&mut self, token: &str, problem: &str) -> Result<()> {
        if self.options.hand_picked {
            log::warn!("{problem}");
        } else {
            self.options.check_gap(token, problem)?;
        }
        self.note_gap();
        Ok(())
    }

    /// The list may not have been written yet when its file was opened, so it is checked here too.
    pub(super) fn take_gtid_list(&mut self, list: &GtidSet, end: u64) -> Result<()> {
        if let Some(gap) = file_end::unread_gtids(list, &self.bookmark) {
            let log = self.segment().log.clone();
            self.pass_gap(&format!("before@{log}"), &format!("{log} {gap}"))?;
        }
        self.bookmark.record_list(list);
        self.offset = end;
        Ok(())
    }

    /// `None` if more of the same file has been fetched.
    pub(super) fn at_end_of_bytes(&mut self, scanned: &mut ScannedTransaction) -> Result<Option<Arrival>> {
        let file = self.open_file();
        if file.leap.is_some() {
            return self.leap_on(scanned);
        } else if !file.reaches_end {
            self.fetch_more(scanned)?;
            return Ok(None);
        }
        let arrival = if file.is_abandoned { self.abandon_file(scanned) } else { self.leave_file(scanned) };
        arrival.map(Some)
    }

    /// Goes to the next DDL in the open file's outline, or else to the next file.
    fn leap_on(&mut self, scanned: &mut ScannedTransaction) -> Result<Option<Arrival>> {
        let Some(OpenFile { leap: Some(leap), segment, .. }) = &mut self.file else { return Ok(None) };
        if let Some(ddl) = leap.ddl.pop_front() {
            let segment = Arc::make_mut(segment);
            segment.mapping = Arc::new(Mapping::owned(ddl.offset, ddl.events));
            segment.end = segment.mapping.end();
            self.offset = ddl.offset;
            self.bookmark.gtids.merge(&ddl.gtids_before);
            return Ok(None);
        }
        self.bookmark.gtids.merge(&leap.index.gtids_after);
        self.bookmark.cluster_place = None;
        self.bookmark.gtid_coverage = leap.index.coverage_after;
        self.bookmark.latest_time = self.bookmark.latest_time.max(leap.index.last_time);
        self.offset = leap.index.log_bytes;
        self.pass_last_events(scanned);
        self.open_next(Predecessor::Closed, scanned).map(Some)
    }

    fn leave_file(&mut self, scanned: &mut ScannedTransaction) -> Result<Arrival> {
        let segment = self.segment().clone();
        let end = self.file_end(scanned);
        self.check_tail(end, scanned)?;
        self.pass_last_events(scanned);
        let predecessor = match end.ending() {
            Ending::Damaged(reason) => return Err(self.damage(scanned, &Malformed::new(reason))),
            Ending::EndOfLog => {
                if end.is_closed && end.tail == Tail::BetweenTransactions && !end.is_relay {
                    log::warn!(
                        "{} lacks its closing event: the server crashed, or the copy is cut short",
                        segment.name
                    );
                }
                return Ok(Arrival::AtEndOfLog);
            }
            Ending::Closed => Predecessor::Closed,
            Ending::Unclosed => Predecessor::Unclosed(segment.log.clone()),
            Ending::Unfinished => {
                log::warn!("{} ends in an unfinished transaction, as after a crash; it is left out", segment.name);
                scanned.is_open = false;
                Predecessor::Unclosed(segment.log.clone())
            }
            Ending::Continued => {
                self.end_range(scanned, 0);
                Predecessor::Closed
            }
        };
        self.open_next(predecessor, scanned)
    }

    fn file_end(&self, scanned: &ScannedTransaction) -> FileEnd {
        let file = self.open_file();
        let tail = if self.offset < file.segment.end {
            Tail::InsideEvent
        } else if scanned.is_open {
            Tail::InsideTransaction
        } else if self.has_closing_event {
            Tail::AfterClosingEvent
        } else {
            Tail::BetweenTransactions
        };
        let is_newest = self.is_newest(file.index);
        let is_final = file.is_whole && (!is_newest || self.options.ends_whole);
        FileEnd { tail, is_newest, is_closed: is_final && !file.description.in_use, is_relay: file.description.relay }
    }

    /// Fails if damage makes the bytes only seem to end here.
    fn check_tail(&mut self, end: FileEnd, scanned: &ScannedTransaction) -> Result<()> {
        if let Some(reason) = self.open_file().source_damage.clone() {
            return Err(self.damage(scanned, &Malformed::because(reason)));
        }
        if end.tail == Tail::InsideEvent && has_wrong_length(self.segment(), self.offset) {
            return Err(self.damage(scanned, &Malformed::new("the event's length is wrong")));
        }
        if scanned.is_open
            && let Some(error) = self.first_damage(scanned)
        {
            return Err(error);
        }
        self.segment().check_intact()
    }

    /// Moves the position over the last events of the file, which hold no data.
    fn pass_last_events(&mut self, scanned: &ScannedTransaction) {
        let is_in_this_file = self.bookmark.log() == Some(&self.segment().log);
        if is_in_this_file
            && !scanned.is_open
            && let Some(position) = &mut self.bookmark.position
        {
            position.offset = self.offset;
        }
    }

    fn abandon_file(&mut self, scanned: &mut ScannedTransaction) -> Result<Arrival> {
        let segment = self.segment().clone();
        segment.check_intact()?;
        self.pass_last_events(scanned);
        if self.is_newest(self.open_file().index) {
            log::warn!(
                "the rest of {} is given up; reading goes on once the server has begun another file (FLUSH BINARY LOGS)",
                segment.name
            );
            return Ok(Arrival::AtEndOfLog);
        }
        log::warn!("{} is given up from offset {}, as this gap is accepted", segment.name, segment.end);
        scanned.is_open = false;
        self.note_gap();
        self.open_next(Predecessor::None, scanned)
    }

    /// The open file must not be the newest.
    fn open_next(&mut self, mut predecessor: Predecessor, scanned: &mut ScannedTransaction) -> Result<Arrival> {
        let index = self.open_file().index;
        let ended = &self.listing.logs[index];
        let next = &self.listing.logs[index + 1];
        let expected = ended.numbered(ended.number + 1);
        if next.number != expected.number && !self.needs_nothing_before(index + 1)? {
            let problem = format!("{expected} is missing from the series: {ended} is followed by {next}");
            self.pass_gap(&format!("missing@{expected}"), &problem)?;
            scanned.is_open = false;
            predecessor = Predecessor::None;
        }
        self.open(index + 1, predecessor, scanned)
    }

    /// Some tools leave out a log that has no change, and another server numbers its logs in its own way.
    fn needs_nothing_before(&mut self, index: usize) -> Result<bool> {
        let Some(file) = self.fetch(index, 0, 0)? else { return Ok(false) };
        let preamble = file.preamble();
        Ok(!preamble.is_relay && preamble.is_level_with(&self.bookmark) || self.is_overlapped_by(&file, &preamble))
    }

    /// The new bytes include the start of the open transaction.
    fn fetch_more(&mut self, scanned: &ScannedTransaction) -> Result<()> {
        let OpenFile { index, identity, fetched_from, .. } = *self.open_file();
        let old = self.segment().clone();
        let needed_from = if scanned.is_open { scanned.range.start } else { self.offset };
        // Asking from the same offset again lets the source add to what it has, which pays if most of it is needed.
        let needs_most = needed_from - fetched_from < (old.end - fetched_from) / 4;
        let from = if needs_most { fetched_from } else { needed_from };
        match self.fetch(index, from, old.end)? {
            Some(mut file) if file.identity == identity && file.segment.end >= old.end => {
                Arc::make_mut(&mut file.segment).format = old.format;
                self.file = Some(file);
                self.pages = PageCursor::starting_at(from);
                Ok(())
            }
            _ => Err(Error::unavailable(format!("{} changed while it was being fetched", old.name))),
        }
    }
}
