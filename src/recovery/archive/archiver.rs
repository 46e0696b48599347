//! One pass of the archiver. All that it knows can be found again in the archive, so it keeps no state.
//!
//! No file is ever replaced. A log's index is stored before the log, and its parts are removed after it, so a kill at
//! any moment leaves an archive that reads.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Write};
use std::ops::Range;
use std::time::Duration;

use super::indexer::index_of;
use super::packer::{Packer, SIGNATURE, Take, Walk, walk};
use super::retention;
use super::tail::Tail;
use crate::base::error::{Cause, Error, ErrorKind, Result};
use crate::base::stop::Stop;
use crate::binlog::position::BinlogName;
use crate::input::reader::{LogReader, ReaderOptions, find_successor};
use crate::input::source::index::Index;
use crate::input::source::stored::{StoredLog, part_in};
use crate::input::source::{Birth, Files, Listing, Repository, Source, SourceSettings, SpoolSettings};
use crate::input::storage::tree::{self, PARTS_SUFFIX};
use crate::input::storage::{Bundle, Damage, TEMPORARY_PREFIX};

/// With more parts than this, the last ones are joined.
const MOST_PARTS: usize = 32;

pub struct Archiver {
    settings: SourceSettings,
    source: Box<dyn Source>,
    archive: Repository,
    max_age: Option<Duration>,
    /// `None` at the start, and after a failure.
    shelf: Option<Shelf>,
    /// The source's series, once it is known.
    series: Option<BinlogName>,
    /// The logs that cannot be stored whole, with their sizes then.
    damaged: HashMap<String, u64>,
    /// How often changes have been found to be missing or damaged.
    pub flaws: u64,
}

/// What the archive has of the source's present history.
struct Shelf {
    folder: String,
    logs: BTreeMap<u64, StoredLog>,
    /// That of the newest log that the source has too.
    tail: Option<Tail>,
}

impl Archiver {
    pub fn new(settings: &SourceSettings, archive: Repository, max_age: Option<Duration>) -> Self {
        let source = settings.open();
        Self {
            settings: settings.clone(),
            source,
            archive,
            max_age,
            shelf: None,
            series: None,
            damaged: HashMap::new(),
            flaws: 0,
        }
    }

    pub fn describe(&self) -> String {
        format!("{} to {}", self.settings.describe(), self.archive.storage.describe(""))
    }

    /// More passes will come.
    pub fn follow(&mut self) {
        self.source.follow();
    }

    pub fn pass(&mut self, stop: &Stop) -> Result<()> {
        loop {
            let listing = self.list()?;
            let mut shelf = self.shelf.take();
            if let Some(known) = &shelf
                && !self.goes_on(known, &listing)?
            {
                shelf = None;
            }
            let is_new = shelf.is_none();
            let mut shelf = shelf.map_or_else(|| self.find_shelf(&listing), Ok)?;
            let whole_before = shelf.logs.values().filter(|stored| stored.parts.is_empty()).count();
            self.fill(&mut shelf, &listing, stop)?;
            let has_more = shelf.logs.values().filter(|stored| stored.parts.is_empty()).count() > whole_before;
            if let Some(age) = self.max_age.filter(|_| is_new || has_more) {
                let removed = retention::remove_old(&self.archive, self.settings.spool.clone(), age)?;
                shelf.logs.retain(|_, stored| !removed.contains(&stored.path));
            }
            self.shelf = Some(shelf);
            self.source.release();
            let successor = find_successor(&mut *self.source, &listing)?;
            self.series = successor.clone().or(listing.logs.last().cloned());
            if successor.is_none() {
                return Ok(());
            }
        }
    }

    fn archived_files(&self) -> Result<Files> {
        let mut files = Files::new(self.archive.clone(), None, None, self.settings.spool.clone());
        files.list(None)?;
        Ok(files)
    }

    fn list(&mut self) -> Result<Listing> {
        if self.series.is_none() {
            self.series = self.archived_files()?.logs().last().map(|stored| stored.log.clone());
        }
        let listing = self.source.list(self.series.as_ref())?;
        if listing.is_partial {
            let problem =
                format!("{} has the logs of several servers; give the folder of one", self.settings.describe());
            return Err(Error::usage(problem));
        }
        if listing.logs.is_empty() { Err(self.settings.lack_of_logs(ErrorKind::Unavailable)) } else { Ok(listing) }
    }

    /// Whether the source still has the history of the last pass.
    fn goes_on(&mut self, shelf: &Shelf, listing: &Listing) -> Result<bool> {
        match shelf.tail.as_ref().filter(|tail| listing.logs.contains(&tail.log)) {
            Some(tail) => tail.is_in(&mut *self.source),
            None => Ok(false),
        }
    }

    /// The archive's last history if the source has that one, and else a new one.
    fn find_shelf(&mut self, listing: &Listing) -> Result<Shelf> {
        let mut files = self.archived_files()?;
        self.remove_leftovers(&files)?;
        let Some(last) = files.logs().last().cloned() else {
            return Ok(Shelf { folder: String::new(), logs: BTreeMap::new(), tail: None });
        };
        let mut shelf = Shelf {
            folder: last.folder().to_owned(),
            logs: files.logs().iter().map(|stored| (stored.log.number, stored.clone())).collect(),
            tail: None,
        };
        let oldest = &listing.logs[0];
        let is_same = if listing.logs.contains(&last.log) {
            let tail = walk(&mut files, Tail::before(&last.log), Take::Nothing, &mut Packer::new()?)?.tail;
            shelf.tail.insert(tail).is_in(&mut *self.source)?
        } else {
            let births = Birth::of(&files.head(&last.log)?).zip(Birth::of(&self.source.head(oldest)?));
            let is_later = |(stored, own): (Birth, Birth)| stored.server_id == own.server_id && stored.time <= own.time;
            last.log.stem() == oldest.stem() && last.log.number < oldest.number && births.is_some_and(is_later)
        };
        if is_same {
            if last.log.number + u64::from(last.parts.is_empty()) < oldest.number && !self.is_level(&mut files, listing)
            {
                self.flaws += 1;
                log::error!(
                    "the source begins with {oldest}, and the archive ends in {}: logs were purged before they were \
                     archived. `binferry archive --check` says whether changes are missing",
                    last.log
                );
            }
            return Ok(shelf);
        }
        let folder = tree::folder_of_history(tree::history_of(last.folder()).unwrap_or(1) + 1);
        log::warn!(
            "the source has another history, as after a failover or RESET MASTER; its logs go to {}",
            self.archive.storage.describe(&folder)
        );
        self.damaged.clear();
        Ok(Shelf { folder, logs: BTreeMap::new(), tail: None })
    }

    /// Whether GTIDs show that no change lies between the archive's end and the source's oldest log.
    fn is_level(&mut self, files: &mut Files, listing: &Listing) -> bool {
        let options = ReaderOptions::default();
        let archived = files.list(None).and_then(|archived| LogReader::gtids_at_end(files, &archived, &options));
        match (archived, LogReader::gtids_before(&mut *self.source, listing, &options)) {
            (Ok(archived), Ok(Some(before))) => !archived.is_empty() && archived.is_level_with(&before),
            _ => false,
        }
    }

    /// What a kill has left: temporary files, and parts that a larger part or the whole log has taken the place of.
    fn remove_leftovers(&self, files: &Files) -> Result<()> {
        let by_parts_folder = |stored: &StoredLog| (format!("{}{PARTS_SUFFIX}", stored.bare_path()), stored.clone());
        let logs: HashMap<_, _> = files.runs().iter().flat_map(|run| &run.logs).map(by_parts_folder).collect();
        for path in self.archive.storage.list(None)? {
            let (folder, name) = tree::split(&path);
            let is_replaced = match part_in(&path).zip(logs.get(folder)) {
                Some((part, stored)) if stored.parts.is_empty() => self.has_bytes_up_to(stored, part.end)?,
                Some((part, stored)) => {
                    stored.parts.iter().any(|kept| *kept != part && kept.start <= part.start && part.end <= kept.end)
                }
                None => false,
            };
            if is_replaced || name.starts_with(TEMPORARY_PREFIX) {
                self.archive.storage.remove(&path)?;
            }
        }
        Ok(())
    }

    fn has_bytes_up_to(&self, stored: &StoredLog, end: u64) -> Result<bool> {
        if let Some(index) = Index::load(&self.archive, stored)? {
            return Ok(index.log_bytes >= end);
        }
        let count = self
            .archive
            .open(stored, 0)
            .and_then(|opened| std::io::copy(&mut opened.bytes.take(end), &mut std::io::sink()));
        count.map_or_else(|error| Damage::behind(error).map(|_| false), |count| Ok(count == end))
    }

    fn fill(&mut self, shelf: &mut Shelf, listing: &Listing, stop: &Stop) -> Result<()> {
        // Older ones have been removed for their age.
        let first = shelf.logs.keys().next().copied().unwrap_or(0);
        for log in listing.logs.iter().filter(|log| log.number >= first) {
            if stop.is_requested() {
                return Err(Error::stopped());
            }
            let is_whole = shelf.logs.get(&log.number).is_some_and(|stored| stored.parts.is_empty());
            let size = if is_whole { 0 } else { self.source.size(log)? };
            if is_whole || self.damaged.get(&log.name) == Some(&size) {
                continue;
            }
            let former = log.numbered(log.number.saturating_sub(1));
            let is_known = |log: &BinlogName| shelf.logs.contains_key(&log.number);
            if *log != listing.logs[0] && !is_known(log) && !is_known(&former) && !listing.logs.contains(&former) {
                log::error!("{former} is missing from the source, so the archive has a gap before {log}");
                self.flaws += 1;
            }
            if Some(log) != listing.logs.last() || self.store_part(shelf, log)? {
                self.store_whole(shelf, log, size)?;
            }
        }
        Ok(())
    }

    fn create(&self, path: &str, content: &File) -> Result<()> {
        if self.archive.storage.create(path, content)? {
            return Ok(());
        }
        let shown = self.archive.storage.describe(path);
        Err(Error::unavailable(format!("{shown} is there already and is left as it is; does another archiver run?")))
    }

    /// Stores what is new of a log that may still grow. Returns true, and stores nothing, if the server has closed it.
    fn store_part(&mut self, shelf: &mut Shelf, log: &BinlogName) -> Result<bool> {
        let path = tree::join(&shelf.folder, &format!("{log}{PARTS_SUFFIX}"));
        let mut stored =
            shelf.logs.get(&log.number).cloned().unwrap_or(StoredLog { log: log.clone(), path, parts: Vec::new() });
        let start = stored.parts.last().map_or(0, |last| last.end);
        let tail = match shelf.tail.clone().filter(|tail| tail.log == *log && tail.end == start) {
            Some(tail) => tail,
            None if start == 0 => Tail::before(log),
            None => return Ok(false),
        };
        let mut packer = Packer::new()?;
        let walked = walk(&mut *self.source, tail, Take::WholeEvents, &mut packer)?;
        if !walked.is_in_use && (walked.has_closing_event() || walked.is_encrypted && walked.tail.end == walked.length)
        {
            return Ok(true);
        }
        if walked.tail.end > start {
            let part = start..walked.tail.end;
            self.create(&stored.part_path(&part), &packer.finish(&[])?)?;
            stored.parts.push(part);
            self.join_parts(&mut stored)?;
            shelf.logs.insert(log.number, stored);
            shelf.advance(walked.tail);
        }
        Ok(false)
    }

    /// It takes in each earlier part that is no larger than all after it, so a byte is packed again only a few times.
    fn join_parts(&self, stored: &mut StoredLog) -> Result<()> {
        let Some(end) = stored.parts.last().map(|last| last.end).filter(|_| stored.parts.len() > MOST_PARTS) else {
            return Ok(());
        };
        let is_larger = |part: &Range<u64>| part.end - part.start > end - part.end;
        let kept = stored.parts[..MOST_PARTS / 2].iter().rposition(is_larger).map_or(0, |index| index + 1);
        let joined = stored.parts[kept].start..end;
        let damaged = |error| {
            Damage::behind(error).map_or_else(
                |error| error,
                |damage| {
                    Error::lasting(format!(
                        "{} cannot be read: {damage}; remove that folder, and it is filled again",
                        self.archive.storage.describe(&stored.path)
                    ))
                },
            )
        };
        let mut bytes = self.archive.open(stored, joined.start).map_err(damaged)?.bytes;
        let (mut packer, mut buffer) = (Packer::new()?, vec![0; 1 << 20]);
        while let length @ 1.. = bytes.read(&mut buffer).map_err(damaged)? {
            packer.write(&buffer[..length])?;
        }
        self.create(&stored.part_path(&joined), &packer.finish(&[])?)?;
        for part in stored.parts.splice(kept.., [joined]).collect::<Vec<_>>() {
            self.archive.storage.remove(&stored.part_path(&part))?;
        }
        Ok(())
    }

    /// `size` is the log's as the source lists it.
    fn store_whole(&mut self, shelf: &mut Shelf, log: &BinlogName, size: u64) -> Result<()> {
        let mut packer = Packer::new()?;
        let walked = walk(&mut *self.source, Tail::before(log), Take::ClosedLog, &mut packer)?;
        let parts = shelf.logs.get(&log.number).cloned();
        let stored_end = parts.as_ref().and_then(|stored| stored.parts.last()).map_or(0, |last| last.end);
        let stored = StoredLog::of_file(&tree::join(&shelf.folder, &format!("{log}.zst")));
        let content = packer.finish(SIGNATURE)?;
        let mut flaw = flaw_of(&walked, stored_end);
        if flaw.is_none() {
            self.archive.storage.remove(&stored.index_path())?;
        }
        if flaw.is_none() && !walked.is_encrypted {
            match index_of_file(&stored, &content, &self.settings.spool) {
                Ok(index) => store_index(&self.archive, &stored, &index)?,
                Err(error) if *error.cause() == Cause::UnreadableLog => flaw = Some(error.message().into()),
                Err(error) => log::warn!("{log} gets no index: {}", error.message()),
            }
        }
        if let Some(flaw) = flaw {
            log::error!("{} is archived only as far as it can be read: {flaw}", self.source.describe(log));
            self.flaws += 1;
            self.damaged.insert(log.name.clone(), size);
            return self.store_part(shelf, log).map(drop);
        }
        self.create(&stored.path, &content)?;
        log::info!("archived {log}: bytes={}", walked.length);
        for part in parts.iter().flat_map(|stored| &stored.parts) {
            self.archive.storage.remove(&stored.part_path(part))?;
        }
        shelf.logs.insert(log.number, stored);
        shelf.advance(walked.tail);
        Ok(())
    }
}

impl Shelf {
    fn advance(&mut self, tail: Tail) {
        if self.tail.as_ref().is_none_or(|known| known.log.number <= tail.log.number) {
            self.tail = Some(tail);
        }
    }
}

/// Why a log that the server has left is not stored as final. A copy of it may still be under way.
fn flaw_of(walked: &Walk, stored_end: u64) -> Option<String> {
    if walked.length < stored_end {
        return Some("it is shorter than the parts that the archive has of it".into());
    }
    let is_cut = !walked.is_in_use && walked.tail.end != walked.length;
    walked.damage.clone().or(is_cut.then(|| format!("it ends inside the event at offset {}", walked.tail.end)))
}

/// Reading what was packed also proves that it unpacks.
fn index_of_file(stored: &StoredLog, content: &File, spool: &SpoolSettings) -> Result<Index> {
    let bundle = Bundle::of_file(&stored.path, content).map_err(|error| Error::temporary_file(&error))?;
    let spool = SpoolSettings { most_unpacked_bytes: u64::MAX, ..spool.clone() };
    let mut files = Files::picked(Repository::new(bundle), vec![stored.clone()], spool);
    index_of(&mut files, &stored.log, &ReaderOptions::default())
}

/// Any former one must have been removed.
pub(super) fn store_index(archive: &Repository, stored: &StoredLog, index: &Index) -> Result<()> {
    let content = tempfile::tempfile().and_then(|mut file| file.write_all(&index.to_json()).map(|()| file));
    archive.storage.create(&stored.index_path(), &content.map_err(|error| Error::temporary_file(&error))?).map(drop)
}
