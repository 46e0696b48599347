//! Opening files, going from one to the next, and telling a tail that is still being written from damage and gaps.

use std::sync::Arc;

use super::{LogReader, ScannedTransaction, Step, View};
use crate::binlog::Malformed;
use crate::binlog::event::{Event, HEADER_LEN, Header, Role};
use crate::binlog::format::FIRST_EVENT;
use crate::binlog::gtid::GtidSet;
use crate::error::{Error, Result};
use crate::source::{BinlogName, FileHeader, PageCursor, Position, Segment};

impl LogReader<'_> {
    fn is_newest(&self, index: usize) -> bool {
        index + 1 == self.listing.logs.len()
    }

    /// The offset from which ACCEPT_GAP gives up this file.
    fn abandoned_from(&self, log: &BinlogName) -> Option<u64> {
        let prefix = format!("damage@{log}:");
        self.rules.accepted_gaps.iter().filter_map(|token| token.strip_prefix(&prefix)?.parse().ok()).min()
    }

    /// The view, and where its format description ends; `None` while the file is too short to have one.
    fn load(&mut self, index: usize, from: u64, beyond: u64) -> Result<Option<(View, u64)>> {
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
        let Some(head) = head else { return Ok(None) };
        let limit = if self.is_newest(index) { self.listing.newest_size.max(head.end) } else { u64::MAX };
        let end = fetched.window.end().min(limit).min(abandoned.unwrap_or(u64::MAX));
        let view = View {
            index,
            identity: head.identity,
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
        Ok(Some((view, head.end)))
    }

    /// Opens the first file from `index` on that has a format description.
    fn open(&mut self, mut index: usize, group: &mut ScannedTransaction) -> Result<Step> {
        while let Some(log) = self.listing.logs.get(index) {
            if let Some((view, start)) = self.load(index, 0, 0)? {
                let anchor = (FIRST_EVENT, view.identity);
                self.notes.file_time = Some(view.description.timestamp);
                self.notes.server_restarted |= view.description.at_startup && !view.description.relay;
                self.seen_maps.iter_mut().for_each(|seen| seen.clear());
                (self.view, self.at, self.trail) = (Some(view), start, PageCursor::default());
                group.range = start..start;
                if !group.is_open {
                    self.settle(anchor);
                }
                return Ok(Step::Moved);
            }
            let place = self.source.describe(log);
            if !self.is_newest(index) {
                log::warn!("{place} has no readable first event, as after a crash; it is passed over");
                if self.abandoned_from(log).is_some() {
                    self.lose();
                }
            } else if self.rules.ends_whole && index == 0 {
                return Err(Error::lasting(format!(
                    "{place} is not a whole binlog: it ends before its first event does"
                )));
            }
            index += 1;
        }
        Ok(Step::End)
    }

    pub(super) fn open_first(&mut self) -> Result<Step> {
        let (logs, mut group) = (&self.listing.logs, ScannedTransaction::default());
        let Some(saved) = self.position.clone() else { return self.open(self.first_index, &mut group) };
        let Some(oldest) = logs.first() else { return Ok(Step::End) };
        let index = logs.iter().position(|log| *log == saved.log);
        if let Some(index) = index
            && self.resume(index, &saved)?
        {
            return Ok(Step::Moved);
        }
        if self.rules.resumes_by_gtid && !self.gtids.is_empty() {
            if let Some(index) = self.find_by_gtid()? {
                log::warn!(
                    "{saved} is not in this source; going on by GTID, after {}, from {}",
                    self.gtids,
                    logs[index]
                );
                self.notes.read_elsewhere = Some(self.gtids.clone());
                return self.rebase(index, &mut group);
            }
        } else if index.is_none()
            && let Some(next) =
                logs.iter().position(|log| log.stem() == saved.log.stem() && log.number > saved.log.number)
        {
            let what = format!(
                "the saved position is {saved}, but that file is gone, and the next is {}: it was purged before it had been read to its end",
                logs[next]
            );
            let Some((view, start)) = self.load(next, 0, 0)? else { return Ok(Step::End) };
            // A purge loses nothing if the next file starts from exactly the GTIDs that have been read.
            let agrees = |list: GtidSet| {
                !list.is_empty() && self.gtids.first_missing(&list).or(list.first_missing(&self.gtids)).is_none()
            };
            if !first_gtid_list(&view.segment, start).is_some_and(agrees) {
                self.rules.gap(&format!("purged@{saved}"), &what)?;
                self.lose();
            }
            return self.open(next, &mut group);
        }
        let key_hint = if self.rules.keys.is_empty() { "" } else { ", or BINLOG_KEY_FILE changed" };
        let what = format!(
            "the saved position is {saved}, but the source's files, from {oldest} on, are of another history (GTIDs read \
             so far: {}). RESET MASTER was run, the file was replaced{key_hint}, or this is another server, for which \
             RESUME_BY=gtid is meant. Changes made before that may be missing",
            if self.gtids.is_empty() { "none".into() } else { self.gtids.to_string() }
        );
        self.rules.gap(&format!("reset@{saved}:{:08x}", saved.identity ^ saved.anchor.1.rotate_left(8)), &what)?;
        self.notes.lost = true;
        self.rebase(0, &mut group)
    }

    fn rebase(&mut self, index: usize, group: &mut ScannedTransaction) -> Result<Step> {
        let former = (self.position.take(), std::mem::take(&mut self.gtids));
        let step = self.open(index, group);
        self.notes.rebased = self.position.is_some();
        if self.position.is_none() {
            (self.position, self.gtids) = former;
        }
        step
    }

    fn lose(&mut self) {
        (self.notes.lost, self.gtids) = (true, GtidSet::default());
    }

    /// Whether the file is still the one that the position was saved in.
    fn resume(&mut self, index: usize, saved: &Position) -> Result<bool> {
        let (anchor, fingerprint) = saved.anchor;
        let Some((mut view, _)) = self.load(index, if anchor == FIRST_EVENT { 0 } else { anchor }, saved.offset)?
        else {
            return Ok(false);
        };
        Arc::make_mut(&mut view.segment).format = saved.format;
        let found = view
            .segment
            .event(anchor, &mut self.decrypted)
            .ok()
            .flatten()
            .filter(|event| event.fingerprint() == fingerprint);
        let Some(event) = found
            .filter(|_| view.identity == saved.identity && (view.segment.end >= saved.offset || view.is_abandoned))
        else {
            return Ok(false);
        };
        (self.at, self.trail) = (anchor + u64::from(event.header.length), PageCursor::starting_at(anchor));
        self.view = Some(view);
        Ok(true)
    }

    /// The newest file before which there is nothing that has not been read.
    fn find_by_gtid(&mut self) -> Result<Option<usize>> {
        for index in (0..self.listing.logs.len()).rev() {
            let list = self.load(index, 0, 0)?.and_then(|(view, start)| first_gtid_list(&view.segment, start));
            if list.is_some_and(|list| list.iter().all(|gtid| self.gtids.includes(gtid))) {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// A file's Gtid_list says what came before it, and so shows transactions that no file at hand held.
    pub(super) fn take_gtid_list(&mut self, list: GtidSet, end: u64) -> Result<Option<Step>> {
        if let Some(missing) =
            self.gtids.first_missing(&list).filter(|_| !self.gtids.is_empty() && !self.rules.hand_picked)
        {
            let log = &self.segment().log;
            let what = format!(
                "{log} follows GTID {missing}, but the files before it end at {}: one of them is cut short or out of date",
                self.gtids
            );
            self.rules.gap(&format!("before@{log}"), &what)?;
            self.notes.lost = true;
        }
        self.gtids.merge(&list);
        (self.notes.gtid_list, self.at) = (Some(list), end);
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
        let View { index, reaches_end, is_whole, is_abandoned, ref segment, ref description, ref complaint, .. } =
            *self.view();
        if !reaches_end {
            return self.widen(group).map(|()| None);
        }
        let (segment, is_cut) = (segment.clone(), self.at < segment.end);
        let (is_closed, carries) = (!description.in_use, description.relay && !is_cut);
        let is_final = is_whole && (!self.is_newest(index) || self.rules.ends_whole);
        let problem = match complaint.clone() {
            _ if is_abandoned => None,
            Some(complaint) => Some(Malformed::because(complaint)),
            None if is_cut && has_wrong_length(&segment, self.at) => {
                Some(Malformed::new("the event's length is wrong"))
            }
            None if is_final && is_closed && is_cut => {
                Some(Malformed::new("the file ends inside an event, though the server had closed it"))
            }
            None if is_final && is_closed && group.is_open && !carries => {
                Some(Malformed::new("the file ends inside a transaction, though the server had closed it"))
            }
            None => None,
        };
        if let Some(reason) = problem {
            return Err(self.blame(group, &reason));
        }
        // A damaged length can lead the walk to what only looks like an unfinished tail.
        if let Some(error) = (group.is_open && !is_abandoned).then(|| self.first_damage(group)).flatten() {
            return Err(error);
        }
        segment.check_intact()?;
        if !group.is_open
            && let Some(position) = self.position.as_mut().filter(|position| position.log == segment.log)
        {
            position.offset = self.at;
        }
        if self.is_newest(index) {
            if is_abandoned {
                log::warn!(
                    "the rest of {} is given up; reading goes on once the server has begun another file (FLUSH BINARY LOGS)",
                    segment.place
                );
            }
            return Ok(Some(Step::End));
        }

        if is_abandoned {
            log::warn!("{} is given up from offset {}, as ACCEPT_GAP says", segment.place, segment.end);
            group.is_open = false;
            self.lose();
        } else if carries {
            self.end_span(group, 0);
        } else if is_cut || group.is_open {
            log::warn!(
                "{} ends in an unfinished transaction, as after a crash; it was never committed and is left out",
                segment.place
            );
            group.is_open = false;
        }
        let (expected, next) = (segment.log.numbered(segment.log.number + 1), &self.listing.logs[index + 1]);
        if next.number != expected.number {
            let what = format!("{expected} is missing from the series: {} is followed by {next}", segment.log);
            if self.rules.hand_picked {
                log::warn!("{what}")
            } else {
                self.rules.gap(&format!("missing@{expected}"), &what)?
            }
            group.is_open = false;
            self.lose();
        }
        self.open(index + 1, group).map(Some)
    }

    /// Fetches on, keeping the open group's start in the window.
    fn widen(&mut self, group: &ScannedTransaction) -> Result<()> {
        let View { index, identity, from, ref segment, .. } = *self.view();
        let (old, needed) = (segment.clone(), if group.is_open { group.range.start } else { self.at });
        // Asking from the same offset again lets the source add to what it has.
        let from = if needed - from < (old.end - from) / 4 { from } else { needed };
        match self.load(index, from, old.end)? {
            Some((mut view, _)) if view.identity == identity && view.segment.end >= old.end => {
                Arc::make_mut(&mut view.segment).format = old.format;
                (self.view, self.trail) = (Some(view), PageCursor::starting_at(from));
                Ok(())
            }
            _ => Err(Error::unavailable(format!("{} changed while it was being fetched", old.place))),
        }
    }
}

fn first_gtid_list(segment: &Segment, mut at: u64) -> Option<GtidSet> {
    let mut decrypted = Vec::new();
    loop {
        let event = segment
            .event(at, &mut decrypted)
            .ok()?
            .filter(|event| event.header.role() == Role::Housekeeping && event.verify().is_ok())?;
        if event.header.kind == crate::binlog::event::kind::GTID_LIST {
            return GtidSet::parse_list(event.body).ok();
        }
        at += u64::from(event.header.length);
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
