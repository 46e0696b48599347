//! The reader's state, and what it reports.

use std::sync::Arc;

use rayon::ThreadPool;
use rustc_hash::FxHashSet;

use super::forerunner::Forerunner;
use super::inflater::Inflater;
use super::leap::{Leap, Leaps};
use super::options::ReaderOptions;
use super::transaction::{Attention, ScannedTransaction, Server};
use crate::binlog::format::{Flavour, FormatDescription};
use crate::binlog::position::{
    Anchor, BinlogName, Bookmark, ClusterId, ClusterPlace, Coordinates, Extent, GtidSet, Position,
};
use crate::input::source::index::Index;
use crate::input::source::{Listing, PageCursor, Segment, SegmentRange, Source};

/// What the reader has met.
pub enum Encounter {
    /// A whole transaction. The position stays before it until [`LogReader::pass`].
    Transaction,
    /// The position has moved between transactions: into a file, or past one of a file's first events.
    Boundary(Boundary),
    /// There is nothing more for now.
    End,
}

/// What lay between the last transaction and the position.
#[derive(Default)]
pub struct Boundary {
    /// The file that was opened last.
    pub opened: Option<FileStart>,
    pub server_restarted: bool,
    /// Part of the log was skipped, and there may have been DDL in it.
    pub follows_gap: bool,
    /// Reading goes on in another history, as after a failover.
    pub is_new_history: bool,
    /// Set if that is another Galera node's: its own GTIDs for what was sent past the position.
    pub sent_here: Option<GtidSet>,
}

pub struct FileStart {
    pub log: BinlogName,
    /// When the server began it.
    pub time: u32,
    pub gtids_before: Option<GtidSet>,
}

pub(super) struct OpenFile {
    /// In the listing.
    pub index: usize,
    pub segment: Arc<Segment>,
    pub identity: u32,
    /// Where the format description ends.
    pub header_end: u64,
    pub description: FormatDescription,
    /// The offset that was asked of the source.
    pub fetched_from: u64,
    /// There is no more to fetch in this pass.
    pub reaches_end: bool,
    /// The bytes end where the file does, and not where the pass must stop.
    pub is_whole: bool,
    /// An accepted gap gives up the file from the segment's end on.
    pub is_abandoned: bool,
    /// What the source found wrong where the bytes end.
    pub source_damage: Option<String>,
    /// Set if the file is passed over by its index.
    pub leap: Option<Leap>,
}

impl OpenFile {
    #[inline]
    pub fn server(&self) -> Server {
        Server { flavour: self.segment.format.flavour, ignores_accents: self.description.ignores_accents_in_names }
    }
}

pub struct LogReader<'a> {
    pub(super) source: &'a mut dyn Source,
    pub(super) listing: &'a Listing,
    pub(super) options: &'a ReaderOptions,
    pub(super) bookmark: Bookmark,
    /// How far changes were sent past the bookmark.
    pub(super) sent_in_cluster: Option<ClusterPlace>,
    /// What the next [`Encounter::Boundary`] will report.
    pub(super) boundary: Boundary,
    /// The table ids that have been reported since the last DDL; `None` if maps are not reported.
    pub(super) reported_maps: Option<FxHashSet<u64>>,
    /// The file to start with when there is no position.
    pub(super) first_index: usize,
    pub(super) leaps: Leaps,
    /// The index of the next file, where that has been asked for ahead.
    pub(super) next_index: Option<(usize, Option<Index>)>,
    pub(super) file: Option<OpenFile>,
    /// Where the next event starts.
    pub(super) offset: u64,
    /// The open file's Rotate or Stop event has been passed.
    pub(super) has_closing_event: bool,
    /// The last event of the transaction that was returned last.
    pub(super) last_event: Anchor,
    pub(super) pages: PageCursor,
    pub(super) decrypted: Vec<u8>,
    pub(super) inflated: Vec<u8>,
    pub(super) inflater: Inflater,
    pub(super) forerunner: Forerunner,
}

impl<'a> LogReader<'a> {
    pub fn new(
        source: &'a mut dyn Source,
        listing: &'a Listing,
        options: &'a ReaderOptions,
        bookmark: Bookmark,
    ) -> Self {
        Self {
            source,
            listing,
            options,
            bookmark,
            sent_in_cluster: None,
            boundary: Boundary::default(),
            reported_maps: None,
            first_index: 0,
            leaps: Leaps::default(),
            next_index: None,
            file: None,
            offset: 0,
            has_closing_event: false,
            last_event: Anchor::default(),
            pages: PageCursor::default(),
            decrypted: Vec::new(),
            inflated: Vec::new(),
            inflater: Inflater::default(),
            forerunner: Forerunner::new(None, Attention::None),
        }
    }

    /// Starts at this file of the listing if the bookmark has no position.
    pub fn starting_with(self, first_index: usize) -> Self {
        Self { first_index, ..self }
    }

    pub fn having_sent(self, sent_in_cluster: Option<ClusterPlace>) -> Self {
        Self { sent_in_cluster, ..self }
    }

    pub fn leaping(self, leaps: Leaps) -> Self {
        Self { leaps, ..self }
    }

    pub fn note_start_reached(&mut self) {
        self.leaps.start = None;
    }

    /// Where the next event starts.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Whether the open file's Rotate or Stop event has been passed.
    pub fn has_passed_closing_event(&self) -> bool {
        self.has_closing_event
    }

    /// Has transactions report the table maps that are new since the last DDL.
    pub fn reporting_new_maps(self, is_wanted: bool) -> Self {
        Self { reported_maps: is_wanted.then(FxHashSet::default), ..self }
    }

    /// Has these threads find transactions ahead, and inflate compressed ones. Call it after [`Self::reporting_new_maps`].
    pub fn helped_by(self, threads: Option<Arc<ThreadPool>>, screens_texts: bool) -> Self {
        let of_maps = if self.reported_maps.is_some() { Attention::Maps } else { Attention::None };
        // Few workers are slower than the scan, and lose a little by reading the log twice.
        let is_useful = |threads: &Arc<ThreadPool>| screens_texts || threads.current_num_threads() >= 4;
        let forerunner = Forerunner::new(
            threads.clone().filter(is_useful),
            if screens_texts { Attention::MapsAndTexts } else { of_maps },
        );
        Self { inflater: Inflater::new(threads), forerunner, ..self }
    }

    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    /// The server that wrote the open file.
    pub fn server_id(&self) -> Option<u32> {
        self.file.as_ref().map(|file| file.description.server_id)
    }

    /// The kind of server that wrote the open file.
    pub fn flavour(&self) -> Option<Flavour> {
        self.file.as_ref().map(|file| file.description.format.flavour)
    }

    /// The segment in which the transaction that was returned last ends.
    pub fn segment(&self) -> &Arc<Segment> {
        &self.open_file().segment
    }

    /// All the events of the transaction that was returned last.
    pub fn ranges(&self, scanned: &ScannedTransaction) -> Vec<SegmentRange> {
        let last = SegmentRange { segment: self.segment().clone(), range: scanned.range.clone() };
        let all = scanned.earlier.iter().cloned().chain([last]).chain(scanned.unpacked.clone());
        all.filter(|events| !events.range.is_empty()).collect()
    }

    /// The transaction must not have been passed yet.
    #[inline]
    pub fn extent<'b>(&'b self, scanned: &'b ScannedTransaction) -> Extent<'b> {
        const LONGEST_XID_EVENT: u64 = 31;
        let end = scanned.transaction.end;
        let ends_in_xid = scanned.transaction.xid.is_some() && scanned.unpacked.is_none() && !scanned.has_ddl;
        Extent {
            start: scanned.start,
            end_of_changes: Coordinates::new(
                end.file,
                end.offset.saturating_sub(if ends_in_xid { LONGEST_XID_EVENT } else { 0 }),
            ),
            timestamp: scanned.transaction.timestamp,
            gtid: scanned.transaction.gtid.as_ref(),
            gtids_before: &self.bookmark.gtids,
        }
    }

    /// Moves the position past the transaction.
    #[inline]
    pub fn pass(&mut self, scanned: &ScannedTransaction) {
        self.bookmark.record(scanned.transaction.gtid.as_ref());
        // While it passes over what was read elsewhere, the place lies before that.
        self.bookmark.cluster_place =
            scanned.transaction.cluster_place.filter(|_| self.bookmark.read_elsewhere.is_empty());
        if self.bookmark.read_elsewhere.is_empty() {
            // A MySQL replica can give a transaction an earlier time than its primary did, but not another commit's.
            let committed = scanned.transaction.commit_micros.map_or(0, |micros| (micros.get() / 1_000_000) as u32);
            self.bookmark.latest_time = self.bookmark.latest_time.max(scanned.transaction.timestamp).max(committed);
        }
        self.move_position(self.last_event);
        if scanned.has_ddl {
            self.forget_reported_maps();
        }
    }

    pub(super) fn open_file(&self) -> &OpenFile {
        self.file.as_ref().expect("a file is open")
    }

    pub(super) fn forget_reported_maps(&mut self) {
        if let Some(reported) = &mut self.reported_maps {
            reported.clear();
        }
    }

    /// Puts the position at the next event, which must be between transactions.
    #[inline]
    pub(super) fn move_position(&mut self, anchor: Anchor) {
        let Some(OpenFile { segment, identity, .. }) = &self.file else { return };
        match &mut self.bookmark.position {
            // Within a file, its name need not be copied for every transaction.
            Some(position) if position.log.number == segment.log.number && position.identity == *identity => {
                position.offset = self.offset;
                position.anchor = anchor;
                position.format = segment.format;
            }
            position => {
                let log = segment.log.clone();
                *position =
                    Some(Position { log, identity: *identity, offset: self.offset, anchor, format: segment.format });
            }
        }
    }

    /// Ends the transaction at its last event, which has just been read.
    #[inline]
    pub(super) fn close(&self, scanned: &mut ScannedTransaction) {
        let file = self.open_file();
        scanned.is_open = false;
        scanned.range.end = self.offset;
        scanned.transaction.end = file.segment.log.at(self.offset);
        scanned.transaction.stamp = file.identity.rotate_left(16) ^ self.last_event.fingerprint;
        if let Some(cluster) = self.listing.cluster {
            scanned.transaction.cluster_place = self.place_after(scanned, cluster);
        }
    }

    fn place_after(&self, scanned: &ScannedTransaction, cluster: ClusterId) -> Option<ClusterPlace> {
        if let Some(seqno) = scanned.transaction.xid {
            return Some(ClusterPlace::after_commit(cluster, seqno, scanned.server_id));
        }
        let Bookmark { cluster_place, gtids, .. } = &self.bookmark;
        let before = cluster_place.or(gtids.is_empty().then(|| ClusterPlace::start(cluster)))?;
        Some(before.after_statement(scanned.server_id, scanned.last_thread_id))
    }

    /// An open transaction goes on at `next_start` of another segment.
    pub(super) fn end_range(&self, scanned: &mut ScannedTransaction, next_start: u64) {
        if scanned.is_open {
            let range = scanned.range.start..self.offset;
            scanned.earlier.push(SegmentRange { segment: self.segment().clone(), range });
            scanned.range = next_start..next_start;
        }
    }

    /// Changes are missing before what is read next.
    pub(super) fn note_gap(&mut self) {
        self.boundary.follows_gap = true;
        self.bookmark.forget_gtids();
    }
}

/// Where a method that moves the reader has left it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Arrival {
    InFile,
    AtEndOfLog,
}
