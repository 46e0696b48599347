//! One remote source for the scan and for its lookahead, so that what the lookahead has fetched is not fetched again.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;

use super::contract::{Fetched, History, Listing, ServerGtids, Source};
use super::index::Index;
use super::mapping::Mapping;
use super::spool::SpoolSettings;
use crate::base::error::Result;
use crate::base::memory;
use crate::binlog::position::{BinlogName, Coordinates};

/// Each holds a file open.
const MOST_KEPT_FILES: usize = 256;
/// Small windows are in memory.
const MOST_KEPT_MEMORY: u64 = 24 << 20;

/// Both readers run on one thread, so neither ever waits for the other.
#[derive(Clone)]
pub struct SharedSource {
    shared: Arc<Mutex<Shared>>,
    is_lookahead: bool,
}

struct Shared {
    source: Box<dyn Source>,
    spool: SpoolSettings,
    newest: Option<BinlogName>,
    /// The scan's present window and those ahead of it, by where they end.
    kept: BTreeMap<Coordinates, Window>,
    kept_memory: u64,
    /// Where the scan's last window ends. It does not always move on from there: after a failover it searches backwards.
    scan_window: Option<Coordinates>,
    /// The windows that may still take room in the spool, kept or not.
    on_disk: Vec<Weak<Mapping>>,
}

struct Window {
    log: BinlogName,
    fetched: Fetched,
}

impl SharedSource {
    pub fn new(source: Box<dyn Source>, spool: SpoolSettings) -> Self {
        let shared = Shared {
            source,
            spool,
            newest: None,
            kept: BTreeMap::new(),
            kept_memory: 0,
            scan_window: None,
            on_disk: Vec::new(),
        };
        Self { shared: Arc::new(Mutex::new(shared)), is_lookahead: false }
    }

    pub fn for_lookahead(&self) -> Self {
        Self { shared: self.shared.clone(), is_lookahead: true }
    }

    fn lock(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Window {
    fn memory(&self) -> u64 {
        const BOOKKEEPING: u64 = 300;
        let Fetched { head, mapping, .. } = &self.fetched;
        BOOKKEEPING + head.len() as u64 + if mapping.is_in_memory() { mapping.bytes_len() } else { 0 }
    }
}

impl Shared {
    fn find(&self, log: &BinlogName, from: u64, beyond: u64) -> Option<Fetched> {
        let (_, window) = self.kept.range(log.at(beyond + 1)..).next()?;
        (window.log == *log && window.fetched.mapping.start() <= from).then(|| window.fetched.clone())
    }

    fn keep(&mut self, log: &BinlogName, fetched: &Fetched) {
        let mut window = Window { log: log.clone(), fetched: fetched.clone() };
        // The newest file may have grown by the time that the other reader gets here.
        if self.newest.as_ref() == Some(log) {
            window.fetched.reaches_end = false;
            window.fetched.damage = None;
        }
        self.kept_memory += window.memory();
        let end = log.at(fetched.mapping.end());
        self.forget(end);
        self.kept.insert(end, window);
    }

    fn forget(&mut self, end: Coordinates) {
        if let Some(window) = self.kept.remove(&end) {
            self.kept_memory -= window.memory();
        }
    }

    fn forget_through(&mut self, end: Coordinates) {
        while let Some(oldest) = self.kept.first_entry().filter(|oldest| *oldest.key() <= end) {
            self.kept_memory -= oldest.remove().memory();
        }
    }

    fn forget_all(&mut self) {
        self.kept.clear();
        self.kept_memory = 0;
    }

    /// The lookahead needs room for the window that it reads and the one that it fetches.
    fn has_room(&self) -> bool {
        let disk_bytes: u64 = self.on_disk.iter().filter_map(Weak::upgrade).map(|mapping| mapping.bytes_len()).sum();
        disk_bytes + 3 * self.spool.fetch_bytes <= self.spool.most_bytes
            && self.on_disk.len() < MOST_KEPT_FILES
            && self.kept_memory < memory::share(MOST_KEPT_MEMORY)
    }

    fn fetch_anew(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        if let Some(last) = self.on_disk.last().and_then(Weak::upgrade) {
            last.release(last.start(), last.end());
        }
        let fetched = self.source.fetch(log, from, beyond)?;
        if !fetched.mapping.is_in_memory() {
            self.on_disk.retain(|mapping| mapping.strong_count() > 0);
            self.on_disk.push(Arc::downgrade(&fetched.mapping));
        }
        Ok(fetched)
    }
}

impl Source for SharedSource {
    fn list(&mut self, saved: Option<&BinlogName>) -> Result<Listing> {
        let mut shared = self.lock();
        // A new pass must see for itself that the log is still the same one.
        if !self.is_lookahead {
            shared.forget_all();
        }
        let listing = shared.source.list(saved)?;
        shared.newest = listing.logs.last().cloned();
        Ok(listing)
    }

    fn fetch(&mut self, log: &BinlogName, from: u64, beyond: u64) -> Result<Fetched> {
        let mut shared = self.lock();
        if !self.is_lookahead {
            shared.forget_through(log.at(beyond));
        }
        if let Some(fetched) = shared.find(log, from, beyond) {
            return Ok(fetched);
        }
        if !self.is_lookahead
            && let Some(end) = shared.scan_window.take()
        {
            shared.forget(end);
        }
        let fetched = shared.fetch_anew(log, from, beyond)?;
        if !self.is_lookahead {
            shared.scan_window = Some(log.at(fetched.mapping.end()));
        }
        if !self.is_lookahead || shared.has_room() {
            shared.keep(log, &fetched);
        }
        Ok(fetched)
    }

    fn prefetch(&mut self, log: &BinlogName) {
        let mut shared = self.lock();
        if shared.find(log, 0, 0).is_none() {
            shared.source.prefetch(log);
        }
    }

    fn histories(&mut self) -> Result<Vec<History>> {
        self.lock().source.histories()
    }

    fn index(&mut self, log: &BinlogName) -> Result<Option<Index>> {
        self.lock().source.index(log)
    }

    fn head(&mut self, log: &BinlogName) -> Result<Vec<u8>> {
        self.lock().source.head(log)
    }

    fn size(&mut self, log: &BinlogName) -> Result<u64> {
        self.lock().source.size(log)
    }

    fn describe(&self, log: &BinlogName) -> String {
        self.lock().source.describe(log)
    }

    fn server_gtids(&mut self) -> Result<Option<ServerGtids>> {
        self.lock().source.server_gtids()
    }

    fn has_own_gtids(&mut self) -> Result<bool> {
        self.lock().source.has_own_gtids()
    }

    fn follow(&mut self) {
        self.lock().source.follow();
    }

    fn await_growth(&mut self, timeout: Duration) -> Option<bool> {
        self.lock().source.await_growth(timeout)
    }

    fn release(&mut self) {
        let mut shared = self.lock();
        shared.forget_all();
        shared.source.release();
    }
}
