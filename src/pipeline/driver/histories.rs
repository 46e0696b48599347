//! Chooses among the histories of a source: where to begin, which has a position, and which goes on from another.

use std::collections::HashMap;

use super::start::Start;
use crate::base::error::Result;
use crate::binlog::position::{Bookmark, Bound, GtidCoverage, GtidSet, Position};
use crate::input::reader::{LogReader, ReaderOptions};
use crate::input::source::{Birth, FileHeader, History, HistoryId, Listing, SizedLog, Source, SourceSettings};

pub struct Histories {
    settings: SourceSettings,
    options: ReaderOptions,
    /// How many transactions lie before each, with its own first.
    starts: HashMap<HistoryId, u128>,
    /// The GTIDs at the end of each, with its newest log then. It has none if it has been read to there.
    ends: HashMap<HistoryId, (SizedLog, GtidSet)>,
}

impl Histories {
    pub fn new(settings: &SourceSettings, options: &ReaderOptions) -> Self {
        let options = ReaderOptions { ends_whole: false, ..options.clone() };
        Self { settings: settings.clone(), options, starts: HashMap::new(), ends: HashMap::new() }
    }

    pub fn settings_of(&self, history: &History) -> SourceSettings {
        self.settings.in_history(history)
    }

    pub fn has_live_source(&self) -> bool {
        self.settings.archive.is_some()
    }

    fn open(&self, history: &History) -> Result<(Box<dyn Source>, Listing)> {
        let mut source = self.settings_of(history).open();
        let listing = source.list(Some(&history.newest.log.numbered(0)))?;
        Ok((source, listing))
    }

    /// By their eras, and within one by their first GTIDs. `open` has just been listed, and is `present` or the last.
    pub fn in_order(&mut self, open: &mut dyn Source, present: Option<&History>) -> Result<Vec<History>> {
        // A history of the archive alone knows nothing of the live source.
        let mut all = if self.settings.archive.is_some() && present.is_some_and(|present| !present.is_live) {
            let mut whole = self.settings.open();
            whole.list(present.map(|present| &present.newest.log))?;
            whole.histories()?
        } else {
            open.histories()?
        };
        for peers in all.chunk_by_mut(|a, b| a.id.era == b.id.era).filter(|peers| peers.len() > 1) {
            for history in peers.iter() {
                if !self.starts.contains_key(&history.id) {
                    let (mut source, listing) = self.open(history)?;
                    let gtids = LogReader::gtids_at_start(&mut *source, &listing, &self.options)?;
                    self.starts.insert(history.id.clone(), gtids.count());
                }
            }
            peers.sort_by_key(|history| (history.is_live, self.starts[&history.id]));
        }
        Ok(all)
    }

    /// An offset is one in the last history that has such a log.
    pub fn of_offset(&self, all: &[History], bound: &Bound) -> Result<Option<usize>> {
        let Bound::Offset(log, _) = bound else { return Ok(None) };
        for (index, history) in all.iter().enumerate().rev() {
            if self.open(history)?.1.logs.contains(log) {
                return Ok(Some(index));
            }
        }
        Ok(Some(all.len() - 1))
    }

    /// Earlier histories have the DDL that gives the names, so only those before a server began anew are left out.
    pub fn first_for(&self, all: &[History], start: Option<&Start>) -> Result<usize> {
        let time = match start {
            Some(Start::Latest) => return Ok(all.len() - 1),
            Some(Start::At(Bound::Time(time))) => *time,
            Some(Start::At(bound)) => return Ok(self.of_offset(all, bound)?.unwrap_or(0)),
            Some(Start::Earliest) | None => return Ok(0),
        };
        for index in (1..all.len()).rev() {
            let [former, own] = [&all[index - 1].id, &all[index].id];
            if (former.server_id, &former.stem) == (own.server_id, &own.stem) {
                let (mut source, listing) = self.open(&all[index])?;
                let head = listing.logs.first().map(|oldest| source.head(oldest)).transpose()?.unwrap_or_default();
                if Birth::of(&head).is_some_and(|birth| i64::from(birth.time) <= time) {
                    return Ok(index);
                }
            }
        }
        Ok(0)
    }

    /// Whether the listed history has the file that the position is in.
    pub fn is_in(&self, source: &mut dyn Source, listing: &Listing, position: &Position) -> Result<bool> {
        if !listing.logs.contains(&position.log) {
            return Ok(false);
        }
        // The reader reports a file that cannot be read.
        let header = FileHeader::parse(&source.head(&position.log)?, "", &position.log, &self.options.keys);
        Ok(header.ok().flatten().is_none_or(|header| header.identity == position.identity))
    }

    /// The history to go on in. That is the next one if more was read of the position's than the archive has.
    pub fn of_position(&self, all: &[History], position: &Position) -> Result<Option<usize>> {
        for (index, history) in all.iter().enumerate().rev() {
            let (mut source, listing) = self.open(history)?;
            if self.is_in(&mut *source, &listing, position)? {
                let is_passed = listing.logs.last() == Some(&position.log) && listing.newest_size < position.offset;
                return Ok(Some((index + usize::from(is_passed)).min(all.len() - 1)));
            }
        }
        Ok(None)
    }

    /// The history that has what comes after `read`, which is the end of the one at `present`.
    pub fn after(&mut self, all: &[History], present: usize, read: &Bookmark) -> Result<Option<usize>> {
        let own = &all[present];
        let gtids = read.all_read();
        let has_gtids = read.gtid_coverage == GtidCoverage::Complete && !gtids.is_empty();
        self.ends.insert(own.id.clone(), (own.newest.clone(), GtidSet::default()));
        for (index, other) in all.iter().enumerate() {
            let is_peer = other.id.era == own.id.era && other.id.server_id != own.id.server_id && has_gtids;
            if if is_peer { !gtids.includes_all(self.end_of(other)?) } else { index > present } {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    fn end_of(&mut self, history: &History) -> Result<&GtidSet> {
        if self.ends.get(&history.id).is_none_or(|(newest, _)| *newest != history.newest) {
            let (mut source, listing) = self.open(history)?;
            let gtids = LogReader::gtids_at_end(&mut *source, &listing, &self.options)?;
            self.ends.insert(history.id.clone(), (history.newest.clone(), gtids));
        }
        Ok(&self.ends[&history.id].1)
    }
}
