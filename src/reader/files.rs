//! Opens files, and goes from the end of one to the next.

use std::sync::Arc;

use super::file_end::{self, Ending, FileEnd, FirstTransaction, Preamble, Predecessor, Tail};
use super::{FileStart, LogReader, ScannedTransaction, Step, View};
use crate::binlog::Malformed;
use crate::binlog::event::{Event, HEADER_LEN, Header, Role};
use crate::binlog::format::FIRST_EVENT;
use crate::binlog::gtid::GtidEvent;
use crate::error::{Error, Result};
use crate::position::{BinlogName, GtidSet};
use crate::source::{FileHeader, PageCursor, Segment};

impl View {
    /// Reads the events up to the first transaction. It stops short at damage, which reading then meets in its turn.
    pub(super) fn preamble(&self) -> Preamble {
        let mut preamble = Preamble {
            at_startup: self.description.at_startup,
            is_relay: self.description.relay,
            ..Preamble::default()
        };
        let mut at = self.header_end;
        let mut decrypted = Vec::new();
        while let Ok(Some(event)) = self.segment.event(at, &mut decrypted)
            && event.verify().is_ok()
        {
            if let Ok(Some(list)) = GtidSet::listed_in(&event) {
                preamble.gtids_before = Some(list);
            } else if event.header.role() != Role::Housekeeping {
                let gtid = GtidEvent::parse(&event).ok().and_then(|opening| opening.gtid);
                preamble.first_transaction = gtid.map_or(FirstTransaction::Anonymous, FirstTransaction::With);
                break;
            }
            at += u64::from(event.header.length);
        }
        preamble
    }
}

impl LogReader<'_> {
    fn is_newest(&self, index: usize) -> bool {
        index + 1 == self.listing.logs.len()
    }

    pub(super) fn next_index(&self, index: usize) -> Option<usize> {
        (!self.is_newest(index)).then_some(index + 1)
    }

    /// The offset from which ACCEPT_GAP gives up this file.
    fn abandoned_from(&self, log: &BinlogName) -> Option<u64> {
        let prefix = format!("damage@{log}:");
        self.rules.accepted_gaps.iter().filter_map(|token| token.strip_prefix(&prefix)?.parse().ok()).min()
    }

    /// `None` while the file is too short to have a format description.
    pub(super) fn load(&mut self, index: usize, from: u64, beyond: u64) -> Result<Option<View>> {
        let log = &self.listing.logs[index];
        let (place, abandoned) = (self.source.describe(log), self.abandoned_from(log));
        if abandoned.is_some_and(|offset| offset <= FIRST_EVENT) {
            return Ok(None);
        }
        let fetched = self.source.fetch(log, from, beyond)?;
        let head = match FileHeader::parse(&fetched.head, &place, log, &self.rules.keys) {
            Err(_) if abandoned.is_some_and(|offset| offset < FileHeader::LEN as u64) => None,
            parsed => parsed?,
        };
        let Some(head) = head else {
            let Some(complaint) = fetched.complaint.filter(|_| abandoned.is_none()) else { return Ok(None) };
            return Err(crate::source::damage(&place, log, FIRST_EVENT, &Malformed::because(complaint)));
        };
        let limit = if self.is_newest(index) { self.listing.newest_size.max(head.end) } else { u64::MAX };
        let end = fetched.window.end().min(limit).min(abandoned.unwrap_or(u64::MAX));
        let view = View {
            index,
            identity: head.identity,
            header_end: head.end,
            from,
            reaches_end: fetched.reaches_end || end == limit || Some(end) == abandoned,
            is_whole: fetched.reaches_end && end == fetched.window.end(),
            is_abandoned: Some(end) == abandoned,
            complaint: fetched.complaint.filter(|_| end < limit),
            segment: Arc::new(Segment {
                log: log.clone(),
                place,
                window: fetched.window,
                end,
                format: head.description.format,
                cipher: head.cipher,
                packed_at: None,
            }),
            description: head.description,
        };
        Ok(Some(view))
    }

    /// Opens the first file from `index` on that has a format description. The position moves into it only once it is
    /// known to follow its predecessor, so that a missing part can still be brought back.
    pub(super) fn open(
        &mut self,
        mut index: usize,
        mut predecessor: Predecessor,
        group: &mut ScannedTransaction,
    ) -> Result<Step> {
        while let Some(log) = self.listing.logs.get(index) {
            if let Some(view) = self.load(index, 0, 0)? {
                let preamble = view.preamble();
                if let Some(gap) = preamble.gap_after(&predecessor, &self.bookmark) {
                    self.pass_gap(&format!("before@{log}"), &format!("{log} {gap}"))?;
                    group.is_open = false;
                }
                self.enter(view, preamble, group);
                return Ok(Step::Moved);
            }
            let place = self.source.describe(log);
            if self.is_newest(index) {
                if self.rules.ends_whole && index == 0 {
                    let message = format!("{place} is not a whole binlog: it ends before its first event does");
                    return Err(Error::lasting(message));
                }
                break;
            }
            log::warn!("{place} has no readable first event");
            if self.abandoned_from(log).is_some() {
                self.lose();
                predecessor = Predecessor::None;
            } else if predecessor != Predecessor::None {
                predecessor = Predecessor::Empty(log.clone());
            }
            index += 1;
        }
        Ok(Step::End)
    }

    fn enter(&mut self, view: View, preamble: Preamble, group: &mut ScannedTransaction) {
        let anchor = (FIRST_EVENT, view.identity);
        self.notes.opened = Some(FileStart {
            log: view.segment.log.clone(),
            time: view.description.timestamp,
            gtids_before: preamble.gtids_before.filter(|_| !preamble.is_relay),
        });
        self.notes.server_restarted |= preamble.at_startup && !preamble.is_relay;
        if let Some(seen) = &mut self.seen_maps {
            seen.clear();
        }
        self.at = view.header_end;
        self.trail = PageCursor::default();
        self.has_closing_event = false;
        self.view = Some(view);
        group.range = self.at..self.at;
        if !group.is_open {
            self.settle(anchor);
        }
    }

    /// Stops at a gap between files, unless it was accepted or the files were picked by hand.
    fn pass_gap(&mut self, token: &str, what: &str) -> Result<()> {
        if self.rules.hand_picked {
            log::warn!("{what}");
        } else {
            self.rules.gap(token, what)?;
        }
        self.lose();
        Ok(())
    }

    pub(super) fn lose(&mut self) {
        self.notes.lost = true;
        self.bookmark.forget_gtids();
    }

    /// The list may not have been written yet when its file was opened, so it is checked here too.
    pub(super) fn take_gtid_list(&mut self, list: &GtidSet, end: u64) -> Result<Option<Step>> {
        if let Some(gap) = file_end::unread_gtids(list, &self.bookmark) {
            let log = self.segment().log.clone();
            self.pass_gap(&format!("before@{log}"), &format!("{log} {gap}"))?;
        }
        self.bookmark.record_list(list);
        self.at = end;
        Ok(Some(Step::Moved))
    }

    pub(super) fn only_zeros_remain(&self) -> bool {
        let view = self.view();
        let rest = view.segment.window.range(self.at, view.segment.end);
        view.description.in_use
            && view.is_whole
            && rest.iter().all(|&byte| byte == 0)
            && view.segment.window.is_intact()
    }

    pub(super) fn out_of_bytes(&mut self, group: &mut ScannedTransaction) -> Result<Option<Step>> {
        let view = self.view();
        if !view.reaches_end {
            return self.widen(group).map(|()| None);
        }
        let index = view.index;
        let segment = view.segment.clone();
        if view.is_abandoned {
            return self.abandon(group).map(Some);
        }
        let end = self.file_end(group);
        self.check_tail(end, group)?;
        self.rest_at_end(group);
        let predecessor = match end.ending() {
            Ending::Damaged(reason) => return Err(self.blame(group, &Malformed::new(reason))),
            Ending::Tip => {
                if end.is_closed && end.tail == Tail::BetweenTransactions && !end.is_relay {
                    log::warn!(
                        "{} lacks its closing event: the server crashed, or the copy is cut short",
                        segment.place
                    );
                }
                return Ok(Some(Step::End));
            }
            Ending::Closed => Predecessor::Closed,
            Ending::Unclosed => Predecessor::Unclosed(segment.log.clone()),
            Ending::Unfinished => {
                log::warn!("{} ends in an unfinished transaction, as after a crash; it is left out", segment.place);
                group.is_open = false;
                Predecessor::Unclosed(segment.log.clone())
            }
            Ending::Continued => {
                self.end_span(group, 0);
                Predecessor::Closed
            }
        };
        self.open_after(index, predecessor, group).map(Some)
    }

    fn file_end(&self, group: &ScannedTransaction) -> FileEnd {
        let view = self.view();
        let tail = if self.at < view.segment.end {
            Tail::InsideEvent
        } else if group.is_open {
            Tail::InsideTransaction
        } else if self.has_closing_event {
            Tail::AfterClosingEvent
        } else {
            Tail::BetweenTransactions
        };
        let is_newest = self.is_newest(view.index);
        let is_final = view.is_whole && (!is_newest || self.rules.ends_whole);
        FileEnd { tail, is_newest, is_closed: is_final && !view.description.in_use, is_relay: view.description.relay }
    }

    /// Fails if damage makes the bytes only seem to end here.
    fn check_tail(&mut self, end: FileEnd, group: &ScannedTransaction) -> Result<()> {
        if let Some(complaint) = self.view().complaint.clone() {
            return Err(self.blame(group, &Malformed::because(complaint)));
        }
        if end.tail == Tail::InsideEvent && has_wrong_length(self.segment(), self.at) {
            return Err(self.blame(group, &Malformed::new("the event's length is wrong")));
        }
        if group.is_open
            && let Some(error) = self.first_damage(group)
        {
            return Err(error);
        }
        self.segment().check_intact()
    }

    /// Moves the position over the last events of the file, which hold no data.
    fn rest_at_end(&mut self, group: &ScannedTransaction) {
        let log = self.segment().log.clone();
        if let Some(position) = &mut self.bookmark.position
            && position.log == log
            && !group.is_open
        {
            position.offset = self.at;
        }
    }

    fn abandon(&mut self, group: &mut ScannedTransaction) -> Result<Step> {
        let index = self.view().index;
        let segment = self.segment().clone();
        segment.check_intact()?;
        self.rest_at_end(group);
        if self.is_newest(index) {
            log::warn!(
                "the rest of {} is given up; reading goes on once the server has begun another file (FLUSH BINARY LOGS)",
                segment.place
            );
            return Ok(Step::End);
        }
        log::warn!("{} is given up from offset {}, as ACCEPT_GAP says", segment.place, segment.end);
        group.is_open = false;
        self.lose();
        self.open_after(index, Predecessor::None, group)
    }

    fn open_after(
        &mut self,
        index: usize,
        mut predecessor: Predecessor,
        group: &mut ScannedTransaction,
    ) -> Result<Step> {
        let ended = &self.listing.logs[index];
        let next = &self.listing.logs[index + 1];
        let expected = ended.numbered(ended.number + 1);
        if next.number != expected.number {
            let what = format!("{expected} is missing from the series: {ended} is followed by {next}");
            self.pass_gap(&format!("missing@{expected}"), &what)?;
            group.is_open = false;
            predecessor = Predecessor::None;
        }
        self.open(index + 1, predecessor, group)
    }

    /// Fetches on, keeping the open group's start in the window.
    fn widen(&mut self, group: &ScannedTransaction) -> Result<()> {
        let View { index, identity, from, ref segment, .. } = *self.view();
        let (old, needed) = (segment.clone(), if group.is_open { group.range.start } else { self.at });
        // Asking from the same offset again lets the source add to what it has.
        let from = if needed - from < (old.end - from) / 4 { from } else { needed };
        match self.load(index, from, old.end)? {
            Some(mut view) if view.identity == identity && view.segment.end >= old.end => {
                Arc::make_mut(&mut view.segment).format = old.format;
                (self.view, self.trail) = (Some(view), PageCursor::starting_at(from));
                Ok(())
            }
            _ => Err(Error::unavailable(format!("{} changed while it was being fetched", old.place))),
        }
    }
}

/// Whether the event at `at`, which runs past the end, is damaged and not just unfinished: its own end position is
/// the end of the bytes, or a whole event lies behind it.
fn has_wrong_length(segment: &Segment, at: u64) -> bool {
    const SEARCHED_BYTES: u64 = 32 << 20;
    let rest = segment.window.range(at, segment.end);
    let is_event_at = |skip: usize| {
        let header = Header::parse(&rest[skip..])
            .filter(|header| header.end_position == (at + skip as u64 + u64::from(header.length)) as u32);
        let raw = header
            .filter(|header| header.role() != Role::Unknown)
            .and_then(|header| rest[skip..].get(..header.length as usize));
        raw.is_some_and(|raw| Event::new(raw, segment.format.checksummed).is_ok_and(|event| event.verify().is_ok()))
    };
    let ends_here =
        Header::parse(rest).is_some_and(|header| header.end_position == segment.end as u32 && header.end_position != 0);
    segment.cipher.is_none() && (ends_here || (HEADER_LEN..rest.len().min(SEARCHED_BYTES as usize)).any(is_event_at))
}
