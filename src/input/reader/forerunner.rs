//! Finds transactions ahead of the reader, on the workers' threads, so that the one serial step reads few of their bytes.
//!
//! A stretch of the file is walked from a guess at its first transaction. The reader takes what was found only if it
//! arrives at that very offset, from which it would have found the same. It never waits for a stretch. It reads any
//! unusual transaction itself, and reports what is wrong with one.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use rayon::ThreadPool;
use rustc_hash::FxHashSet;

use super::transaction::{Attention, Outcome, ScannedTransaction, Server, pass_data};
use crate::base::memory;
use crate::binlog::event::{Event, Role, kind};
use crate::binlog::format::Flavour;
use crate::binlog::gtid::GtidEvent;
use crate::binlog::position::Anchor;
use crate::binlog::{query, table_map};
use crate::change::Transaction;
use crate::input::source::{PageCursor, Segment};
use crate::schema::sql::reach::plain_spelling;

const STRETCH_BYTES: u64 = 512 << 10;
/// More than the chunks under way, behind which a stretch waits for its turn.
const LEAD_BYTES: u64 = 10 << 20;
/// With less of a segment to go, the reader would be there first.
const LEAST_BYTES_LEFT: u64 = 4 * STRETCH_BYTES;
/// Where transactions are larger than this, the reader has little to do anyway.
const SEARCHED_BYTES: u64 = 32 << 10;

/// A committed transaction with no DDL, nothing rolled back and no table map to report.
pub struct Sighting {
    pub range: Range<u64>,
    pub transaction: Transaction,
    pub server_id: u32,
    pub last_thread_id: u32,
    pub has_statements: bool,
    pub is_like_earlier: bool,
    pub last_event: Anchor,
}

struct Walk {
    /// The guess.
    start: u64,
    sightings: VecDeque<Sighting>,
}

/// It stands for the transactions that start in it.
struct Stretch {
    start: u64,
    walk: Mutex<Option<Walk>>,
}

pub struct Forerunner {
    threads: Option<Arc<ThreadPool>>,
    attention: Attention,
    /// It changes whenever the reader leaves a stretch.
    pub stretch_number: u64,
    segment: Weak<Segment>,
    sightings: VecDeque<Sighting>,
    /// Those that the reader has not reached.
    stretches: VecDeque<Arc<Stretch>>,
    /// Where the next of them starts.
    next_start: u64,
    taken: u64,
}

impl Forerunner {
    /// With no threads, it finds nothing.
    pub fn new(threads: Option<Arc<ThreadPool>>, attention: Attention) -> Self {
        let (sightings, stretches) = Default::default();
        Self {
            threads,
            attention,
            stretch_number: 0,
            segment: Weak::new(),
            sightings,
            stretches,
            next_start: 0,
            taken: 0,
        }
    }

    /// The transaction that starts at `offset`.
    #[inline]
    pub fn take(&mut self, segment: &Arc<Segment>, offset: u64, server: Server) -> Option<Sighting> {
        if offset >= self.next_start || self.segment.as_ptr() != Arc::as_ptr(segment) {
            self.reach_stretch(segment, offset);
            self.plan_ahead(segment, offset, server);
        }
        self.sightings.pop_front_if(|next| next.range.start == offset).inspect(|_| self.taken += 1)
    }

    fn reach_stretch(&mut self, segment: &Arc<Segment>, offset: u64) {
        self.sightings.clear();
        self.stretch_number += 1;
        if self.segment.as_ptr() != Arc::as_ptr(segment) {
            self.segment = Arc::downgrade(segment);
            self.stretches.clear();
        }
        while let Some(stretch) = self.stretches.pop_front_if(|next| next.start <= offset) {
            let walk = stretch.walk.lock().unwrap_or_else(PoisonError::into_inner).take();
            self.sightings = walk.filter(|walk| walk.start == offset).map(|walk| walk.sightings).unwrap_or_default();
        }
    }

    fn plan_ahead(&mut self, segment: &Segment, offset: u64, server: Server) {
        let attention = self.attention;
        let is_worthwhile = !self.stretches.is_empty() || offset + LEAST_BYTES_LEFT < segment.end;
        if let Some(threads) = self.threads.as_ref().filter(|_| is_worthwhile && segment.cipher.is_none()) {
            let first = self.stretches.back().map_or(offset, |last| last.start) + STRETCH_BYTES;
            for start in (first..segment.end.min(offset + memory::share(LEAD_BYTES))).step_by(STRETCH_BYTES as usize) {
                let stretch = Arc::new(Stretch { start, walk: Mutex::default() });
                // Nothing is kept in memory for a worker that comes late.
                let (waiting, segment) = (Arc::downgrade(&stretch), self.segment.clone());
                threads.spawn(move || {
                    if let Some((stretch, segment)) = waiting.upgrade().zip(segment.upgrade()) {
                        let walk = Walk::of(&segment, start, server, attention);
                        *stretch.walk.lock().unwrap_or_else(PoisonError::into_inner) = walk;
                    }
                });
                self.stretches.push_back(stretch);
            }
        }
        self.next_start = self.stretches.front().map_or(u64::MAX, |next| next.start);
    }
}

impl Drop for Forerunner {
    fn drop(&mut self) {
        if self.taken > 0 {
            log::debug!("the workers found {} transactions for the scan", self.taken);
        }
    }
}

impl Walk {
    fn of(segment: &Segment, from: u64, server: Server, attention: Attention) -> Option<Self> {
        let segment = Segment { end: segment.end.min(from + 2 * STRETCH_BYTES), ..segment.clone() };
        let start = guess_start(&segment, from)?;
        let mut walk = Self { start, sightings: VecDeque::with_capacity(256) };
        walk.extend(&segment, from + STRETCH_BYTES, server, attention);
        Some(walk)
    }

    /// Ends before the first transaction that starts at `end` or later, or at any event that is out of the ordinary.
    fn extend(&mut self, segment: &Segment, end: u64, server: Server, attention: Attention) -> Option<()> {
        let mut offset = self.start;
        let mut pages = PageCursor::starting_at(offset);
        let mut scanned = ScannedTransaction::default();
        let (mut decrypted, mut inflated) = (Vec::new(), Vec::new());
        let (mut mapped, mut has_new_map, mut has_plain_texts) = (FxHashSet::default(), false, false);
        loop {
            let role = pass_data(segment, &mut offset, &mut pages, &mut scanned, attention).ok()??.role();
            let event = segment.event(offset, &mut decrypted).ok()??;
            match (role, scanned.is_open) {
                (Role::Gtid, false) if offset < end => {
                    event.verify().ok()?;
                    scanned.begin(segment.log.at(offset), GtidEvent::parse(&event).ok()?);
                    has_plain_texts = attention == Attention::MapsAndTexts;
                }
                (Role::TableMap, true) => has_new_map |= mapped.insert(table_map::split_id(event.body).ok()?.0),
                (Role::Annotation, true) => has_plain_texts &= plain_spelling(query::annotation(&event)).is_some(),
                (Role::QueryContext, true) => event.verify().ok()?,
                (Role::Query | Role::Xid | Role::XaPrepare, true) => {}
                _ => return None,
            }
            let event_start = offset;
            offset += u64::from(event.header.length);
            if !scanned.feed(&event, role, server, &mut inflated).ok()? {
                continue;
            }
            scanned.is_open = false;
            let is_ordinary = scanned.outcome == Outcome::Committed && scanned.undone.is_empty() && !scanned.has_ddl;
            if !std::mem::take(&mut has_new_map) && is_ordinary {
                let timestamp = event.header.timestamp;
                self.sightings.push_back(Sighting {
                    range: scanned.start.offset..offset,
                    transaction: Transaction { timestamp, ..std::mem::take(&mut scanned.transaction) },
                    server_id: event.header.server_id,
                    last_thread_id: scanned.last_thread_id,
                    has_statements: scanned.has_statements,
                    is_like_earlier: has_plain_texts && !scanned.has_statements,
                    last_event: Anchor { offset: event_start, fingerprint: event.fingerprint() },
                });
            } else if scanned.has_ddl {
                // The reader reports each table again after DDL.
                mapped.clear();
            }
        }
    }
}

/// The first bytes from `from` on that read as a sound GTID event. They may be a part of a value.
fn guess_start(segment: &Segment, from: u64) -> Option<u64> {
    const KIND_AT: u64 = 4;
    const LONGEST_GTID_EVENT: u32 = 256;
    let [one, other] = match segment.format.flavour {
        Flavour::MariaDb => [kind::GTID; 2],
        Flavour::MySql => [kind::MYSQL_GTID, kind::ANONYMOUS_GTID],
    };
    let kinds = segment.mapping.range(from + KIND_AT, segment.end.min(from + SEARCHED_BYTES));
    memchr::memchr2_iter(one, other, kinds).map(|index| from + index as u64).find(|&offset| {
        let is_sound = |event: Event| event.header.length <= LONGEST_GTID_EVENT && event.verify().is_ok();
        segment.event(offset, &mut Vec::new()).ok().flatten().is_some_and(is_sound)
    })
}
