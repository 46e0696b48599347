//! Walks a series of files from transaction to transaction, reading little beyond event headers.

mod file_end;
mod files;
mod payload;
mod resume;
mod successor;
mod transaction;

use std::sync::Arc;

use rustc_hash::FxHashSet;

use crate::binlog::Malformed;
use crate::binlog::event::{Role, kind};
use crate::binlog::format::{Flavour, FormatDescription};
use crate::binlog::gtid::GtidEvent;
use crate::binlog::key_file::Keys;
use crate::binlog::table_map;
use crate::error::{Error, Remedy, Result};
use crate::position::{BinlogName, Bookmark, GtidSet, Position};
use crate::source::{Listing, PageCursor, Segment, SegmentRange, Source};
pub use successor::find_successor;
use transaction::Server;
pub use transaction::{Outcome, ScannedTransaction};

#[derive(Clone, Default)]
pub struct ReaderOptions {
    pub keys: Arc<Keys>,
    /// The tokens of ACCEPT_GAP.
    pub accepted_gaps: Vec<String>,
    /// A position whose file is gone or replaced is looked for by GTID.
    pub resumes_by_gtid: bool,
    /// The files were named one by one, so a gap between them was meant.
    pub hand_picked: bool,
    /// No more bytes are expected, so the newest file may not be cut short either if it was closed.
    pub ends_whole: bool,
    /// A start that lies before the oldest file is an error, and not just a warning.
    pub requires_start: bool,
}

impl ReaderOptions {
    /// Stops at a gap unless its token has been accepted. A token names one gap, so it can stay set.
    pub fn gap(&self, token: &str, what: &str) -> Result<()> {
        if !self.accepted_gaps.iter().any(|accepted| accepted == token) {
            return Err(Error::gap(what, Remedy::AcceptGap { token: token.to_owned() }));
        }
        log::warn!("{what}; going on, as ACCEPT_GAP says");
        Ok(())
    }
}

pub enum Step {
    /// The group is complete. The position is before it until [`LogReader::pass`].
    Transaction,
    /// A file was opened, or told its GTIDs; see [`LogReader::notes`].
    Moved,
    End,
}

/// What happened on the way, for the caller to take.
#[derive(Default)]
pub struct Notes {
    pub server_restarted: bool,
    /// Part of the log was skipped, and there may have been DDL in it.
    pub lost: bool,
    /// Reading goes on in another history.
    pub rebased: bool,
    /// The file that was opened last.
    pub opened: Option<FileStart>,
}

pub struct FileStart {
    pub log: BinlogName,
    /// When the server began it.
    pub time: u32,
    pub gtids_before: Option<GtidSet>,
}

/// The open file.
struct View {
    index: usize,
    segment: Arc<Segment>,
    identity: u32,
    /// Where the format description ends.
    header_end: u64,
    description: FormatDescription,
    /// The offset that was asked of the source.
    from: u64,
    reaches_end: bool,
    /// The bytes end where the file does, and not where the pass must stop.
    is_whole: bool,
    /// ACCEPT_GAP gives up the file from the segment's end on.
    is_abandoned: bool,
    complaint: Option<String>,
}

impl View {
    #[inline]
    fn server(&self) -> Server {
        Server { flavour: self.segment.format.flavour, ignores_accents: self.description.ignores_accents_in_names }
    }
}

pub struct LogReader<'a> {
    source: &'a mut dyn Source,
    listing: &'a Listing,
    rules: &'a ReaderOptions,
    pub bookmark: Bookmark,
    pub notes: Notes,
    /// If set, groups report the table maps whose ids are not in here.
    pub seen_maps: Option<FxHashSet<u64>>,
    /// The file to start with when there is no position.
    pub first_index: usize,
    view: Option<View>,
    at: u64,
    /// The open file's Rotate or Stop event has been passed.
    has_closing_event: bool,
    /// The anchor of the group that was returned last.
    last_event: (u64, u32),
    trail: PageCursor,
    decrypted: Vec<u8>,
    inflated: Vec<u8>,
}

/// What the event loop leaves to the code that may change the view.
enum Halt {
    Done,
    OutOfBytes,
    Damage(Malformed),
    UnknownEvent(u8),
    Format(FormatDescription, u32, u64),
    GtidList(GtidSet, u64),
    Incident(u32, u64),
    Payload(u64),
}

impl<'a> LogReader<'a> {
    pub fn new(source: &'a mut dyn Source, listing: &'a Listing, rules: &'a ReaderOptions, bookmark: Bookmark) -> Self {
        Self {
            source,
            listing,
            rules,
            bookmark,
            has_closing_event: false,
            notes: Notes::default(),
            seen_maps: None,
            first_index: 0,
            view: None,
            at: 0,
            last_event: (0, 0),
            trail: PageCursor::default(),
            decrypted: Vec::new(),
            inflated: Vec::new(),
        }
    }

    fn view(&self) -> &View {
        self.view.as_ref().expect("a file is open")
    }

    /// The segment of the group that was returned last.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.view().segment
    }

    pub fn spans(&self, group: &ScannedTransaction) -> Vec<SegmentRange> {
        let last = SegmentRange { segment: self.segment().clone(), range: group.range.clone() };
        group.earlier.iter().cloned().chain([last]).filter(|span| !span.range.is_empty()).collect()
    }

    pub fn next(&mut self, group: &mut ScannedTransaction) -> Result<Step> {
        if self.view.is_none() {
            return self.open_first();
        }
        loop {
            let step = match self.read_events(group) {
                Halt::Done => Some(Step::Transaction),
                Halt::OutOfBytes => self.out_of_bytes(group)?,
                // A crash can leave a file longer than what was written to it.
                Halt::Damage(_) if self.only_zeros_remain() => self.out_of_bytes(group)?,
                Halt::Damage(reason) => return Err(self.blame(group, &reason)),
                Halt::UnknownEvent(code) => {
                    let reason = Malformed::because(format!("the event type {code} is unknown, and it may hold data"));
                    return Err(self
                        .first_damage(group)
                        .unwrap_or_else(|| self.segment().undecodable(self.at, &reason)));
                }
                Halt::Format(description, fingerprint, end) => {
                    self.change_format(group, &description, fingerprint, end)
                }
                Halt::GtidList(list, end) => self.take_gtid_list(&list, end)?,
                Halt::Incident(fingerprint, end) => {
                    let (segment, at) = (self.segment(), self.at);
                    let what = format!(
                        "{} has an Incident event at offset {at}: the server failed to log some changes",
                        segment.place
                    );
                    self.rules.gap(&format!("incident@{}:{at}", segment.log), &what)?;
                    self.step_over(group, fingerprint, end);
                    None
                }
                Halt::Payload(end) => self.unpack(group, end)?,
            };
            if let Some(step) = step {
                return Ok(step);
            }
        }
    }

    /// Moves the position past the group.
    #[inline]
    pub fn pass(&mut self, group: &ScannedTransaction) {
        self.bookmark.record(group.commit.gtid.as_ref());
        self.settle(self.last_event);
    }

    /// Puts the position where the walk is, which must be between groups.
    #[inline]
    fn settle(&mut self, anchor: (u64, u32)) {
        let Some(View { segment, identity, .. }) = &self.view else { return };
        match &mut self.bookmark.position {
            Some(position) if (position.log.number, position.identity) == (segment.log.number, *identity) => {
                (position.offset, position.anchor, position.format) = (self.at, anchor, segment.format);
            }
            other => {
                *other = Some(Position {
                    log: segment.log.clone(),
                    identity: *identity,
                    offset: self.at,
                    anchor,
                    format: segment.format,
                })
            }
        }
    }

    fn step_over(&mut self, group: &ScannedTransaction, fingerprint: u32, end: u64) {
        let anchor = (std::mem::replace(&mut self.at, end), fingerprint);
        if !group.is_open {
            self.settle(anchor);
        }
    }

    #[inline]
    fn read_events(&mut self, group: &mut ScannedTransaction) -> Halt {
        self.try_read_events(group).unwrap_or_else(Halt::Damage)
    }

    #[inline]
    fn try_read_events(&mut self, group: &mut ScannedTransaction) -> Result<Halt, Malformed> {
        let Some(view) = &self.view else { return Ok(Halt::OutOfBytes) };
        let (segment, relay) = (&*view.segment, view.description.relay);
        while let Some(event) = segment.event(self.at, &mut self.decrypted)? {
            let (role, end) = (event.header.role(), self.at + u64::from(event.header.length));
            self.trail.follow(&segment.window, self.at);
            self.trail.look_ahead(&segment.window, self.at);
            if !group.is_open || !matches!(role, Role::Rows | Role::Annotation) {
                if !matches!(role, Role::TableMap | Role::Query | Role::Xid) {
                    event.verify()?;
                }
                match role {
                    Role::Housekeeping => {
                        if !relay && let Some(list) = GtidSet::listed_in(&event)? {
                            return Ok(Halt::GtidList(list, end));
                        }
                        self.has_closing_event |= matches!(event.header.kind, kind::ROTATE | kind::STOP);
                        self.at = end;
                        continue;
                    }
                    Role::Format => {
                        return Ok(Halt::Format(FormatDescription::parse(event.raw)?, event.fingerprint(), end));
                    }
                    Role::Incident => return Ok(Halt::Incident(event.fingerprint(), end)),
                    Role::Unknown => return Ok(Halt::UnknownEvent(event.header.kind)),
                    // A replica that lost its connection fetches the transaction again from its start.
                    Role::Gtid if group.is_open && !relay => {
                        return Err(Malformed::new("a transaction begins before the one before it has ended"));
                    }
                    Role::Gtid => group.begin((segment.log.number, self.at), GtidEvent::parse(&event)?),
                    _ if group.is_open => {}
                    Role::Query | Role::QueryContext
                        if !(relay && self.bookmark.gtids.is_empty() && segment.format.flavour == Flavour::MariaDb) =>
                    {
                        group.begin(
                            (segment.log.number, self.at),
                            GtidEvent { standalone: true, ..GtidEvent::default() },
                        );
                    }
                    _ if relay => {
                        log::warn!("{} starts inside a transaction, which is left out", segment.place);
                        group.begin(
                            (segment.log.number, self.at),
                            GtidEvent { without_effect: true, ..GtidEvent::default() },
                        );
                    }
                    _ => return Err(Malformed::new("the event is outside any transaction")),
                }
                if role == Role::Payload {
                    return Ok(Halt::Payload(end));
                } else if let (Role::TableMap, Some(seen)) = (role, &mut self.seen_maps) {
                    let (id, description) = table_map::split_id(event.body)?;
                    if seen.insert(id) {
                        event.verify()?;
                        group.new_maps.push(description.to_vec());
                    }
                }
            }
            if group.feed(&event, role, view.server(), &mut self.inflated)? {
                self.last_event = (self.at, event.fingerprint());
                (self.at, group.commit.timestamp) = (end, event.header.timestamp);
                self.close(group);
                return Ok(Halt::Done);
            }
            self.at = end;
        }
        Ok(Halt::OutOfBytes)
    }

    #[inline]
    fn close(&self, group: &mut ScannedTransaction) {
        let View { segment, identity, .. } = self.view();
        (group.is_open, group.range.end) = (false, self.at);
        (group.commit.file, group.commit.offset) = (segment.log.number, self.at);
        group.commit.stamp = identity.rotate_left(16) ^ self.last_event.1;
    }

    /// Ends the open group's span in the present segment.
    fn end_span(&self, group: &mut ScannedTransaction, next_start: u64) {
        if group.is_open {
            group.earlier.push(SegmentRange { segment: self.segment().clone(), range: group.range.start..self.at });
            group.range = next_start..next_start;
        }
    }

    /// In a relay log, the source's format description follows the replica's own.
    fn change_format(
        &mut self,
        group: &mut ScannedTransaction,
        description: &FormatDescription,
        fingerprint: u32,
        end: u64,
    ) -> Option<Step> {
        self.end_span(group, end);
        if let Some(view) = &mut self.view {
            Arc::make_mut(&mut view.segment).format = description.format;
        }
        self.step_over(group, fingerprint, end);
        self.notes.server_restarted |= description.at_startup;
        (!group.is_open).then_some(Step::Moved)
    }

    /// The scan trusts lengths that it has not verified, so the first damaged event may lie before where it failed.
    #[cold]
    fn blame(&mut self, group: &ScannedTransaction, reason: &Malformed) -> Error {
        self.first_damage(group).unwrap_or_else(|| self.segment().damage(self.at, reason))
    }

    fn first_damage(&mut self, group: &ScannedTransaction) -> Option<Error> {
        let segment = self.segment().clone();
        let mut at = if group.is_open { group.range.start } else { self.at };
        let mut trail = PageCursor::starting_at(at);
        while let Ok(Some(event)) = segment.event(at, &mut self.decrypted)
            && at <= self.at
        {
            if let Err(reason) = event.verify() {
                return Some(segment.damage(at, &reason));
            }
            at += u64::from(event.header.length);
            trail.follow(&segment.window, at);
        }
        None
    }
}
