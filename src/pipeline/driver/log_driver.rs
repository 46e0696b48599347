//! One source with its schema resolver: what the poller, the commands and the library all read a log through.

use std::borrow::Cow;

use super::histories::Histories;
use super::start::Start;
use crate::base::error::{Cause, Error, Result};
use crate::binlog::position::{BinlogName, Bookmark, Bound, Position};
use crate::input::options::ReadOptions;
use crate::input::reader::find_successor;
use crate::input::resolver::SchemaResolver;
use crate::input::source::server::Catalog;
use crate::input::source::{Birth, History, HistoryId, Listing, Source, SourceSettings};
use crate::pipeline::load::Log;
use crate::pipeline::scan::{self, Chunk, ChunkSizer, EmitScanItem, ScanEnd, ScanItem, ScanRequest};
use crate::schema::sql::TableName;
use crate::state::ResumePoint;

pub struct Driver {
    source: Box<dyn Source>,
    resolver: SchemaResolver,
    options: ReadOptions,
    histories: Histories,
    /// `None` until the source has shown that it has several.
    history: Option<History>,
    /// The position is known to be in the history that is open, or to lead into it.
    is_located: bool,
    /// That was found out for the listing that is being read.
    was_just_located: bool,
    /// The end of the former history, until the position is in this one.
    handover: Option<Handover>,
    /// The end is an offset in a later history.
    ends_later: bool,
    /// Where reading starts while it has no position.
    start: Option<Start>,
    until: Option<Bound>,
    stops_at_start: bool,
    /// A file of the series that the server went on in, until the position is there.
    successor: Option<BinlogName>,
    last_refresh: Option<Refresh>,
    /// A start at the end needs no older file.
    may_skip_old_files: bool,
    /// Neither does one that is given all definitions.
    begins_in_file_of_start: bool,
    is_following: bool,
    has_met_bound: bool,
}

struct Handover {
    position: Position,
    /// The histories are those of two servers, so GTIDs show where to go on.
    is_by_gtid: bool,
}

/// A table whose definition was asked for again, and where reading stood then.
#[derive(PartialEq)]
struct Refresh {
    table: TableName,
    position: Option<Position>,
}

impl Driver {
    /// Connects to nothing yet.
    pub fn new(settings: &SourceSettings, options: &ReadOptions, start: Option<Start>) -> Self {
        let (source, for_lookahead) = settings.open_with_lookahead();
        Self {
            source,
            resolver: SchemaResolver::new(options, &for_lookahead),
            options: options.clone(),
            histories: Histories::new(settings, &options.reader),
            history: None,
            is_located: false,
            was_just_located: false,
            handover: None,
            ends_later: false,
            start,
            until: None,
            stops_at_start: false,
            successor: None,
            last_refresh: None,
            may_skip_old_files: false,
            begins_in_file_of_start: false,
            is_following: false,
            has_met_bound: false,
        }
    }

    pub fn until(self, until: Option<Bound>) -> Self {
        Self { until, ..self }
    }

    /// Its scans end before the first transaction that they would publish.
    pub fn stopping_at_start(self) -> Self {
        Self { stops_at_start: true, ..self }
    }

    /// It does not read the files before that of a start at an offset.
    pub fn beginning_in_file_of_start(self) -> Self {
        Self { begins_in_file_of_start: true, ..self }
    }

    /// Whether `scan_all` has last ended before the end of the log.
    pub fn has_met_bound(&self) -> bool {
        self.has_met_bound
    }

    pub fn source(&mut self) -> &mut dyn Source {
        &mut *self.source
    }

    /// The series of the position, or the one that follows it.
    pub fn list(&mut self, position: Option<&Position>) -> Result<Listing> {
        // Older files hold DDL, which a live server makes needless, and the rows of XA transactions that are prepared.
        if let (None, Some(Start::Latest), Some(server)) = (position, &self.start, &self.options.schema.server) {
            self.may_skip_old_files = Catalog::with(server, Catalog::prepared_xa)?.is_none_or(|xids| xids.is_empty());
        }
        let saved = self.successor.clone().or(position.map(|position| position.log.clone()));
        let listing = self.source.list(saved.as_ref())?;
        self.handover.take_if(|handover| Some(&handover.position) != position);
        let is_lost = saved.as_ref().is_some_and(|saved| !listing.logs.contains(saved));
        self.was_just_located = self.handover.is_some() || !self.is_located || is_lost;
        if !listing.is_partial || self.handover.is_some() || !self.was_just_located {
            return Ok(listing);
        }
        let has_moved = self.locate(&listing, position)?;
        self.is_located = true;
        if has_moved { self.source.list(saved.as_ref()) } else { Ok(listing) }
    }

    /// Returns whether it has opened another history.
    fn locate(&mut self, listing: &Listing, position: Option<&Position>) -> Result<bool> {
        let is_live = self.histories.has_live_source() && self.history.as_ref().is_none_or(|history| history.is_live);
        if let Some(position) = position
            && is_live
            && self.histories.is_in(&mut *self.source, listing, position)?
        {
            return Ok(false);
        }
        let all = self.histories.in_order(&mut *self.source, self.history.as_ref())?;
        let chosen = match position {
            _ if all.len() < 2 && self.history.is_none() || all.is_empty() => return Ok(false),
            Some(position) => self.histories.of_position(&all, position)?.unwrap_or(all.len() - 1),
            None => self.histories.first_for(&all, self.start.as_ref())?,
        };
        self.enter(&all, chosen).map(|()| true)
    }

    fn enter(&mut self, all: &[History], index: usize) -> Result<()> {
        let end = self.until.as_ref().map(|until| self.histories.of_offset(all, until)).transpose()?.flatten();
        self.ends_later = end.is_some_and(|end| end > index);
        let (source, for_lookahead) = self.histories.settings_of(&all[index]).open_with_lookahead();
        let mut options = self.options.clone();
        // The server's definitions are dated by its own logs, which say nothing about those of another history.
        options.schema.server.take_if(|_| index + 1 < all.len());
        self.resolver = SchemaResolver::new(&options, &for_lookahead);
        self.source = source;
        self.history = Some(all[index].clone());
        if self.is_following {
            self.source.follow();
        }
        Ok(())
    }

    /// More passes will come.
    pub fn follow(&mut self) {
        self.is_following = true;
        self.source.follow();
    }

    /// Whether the scan may have gone from one history to another.
    pub fn has_histories(&self) -> bool {
        self.history.is_some()
    }

    /// Scans the listed files from a resume point to their end.
    pub fn scan(
        &mut self,
        listing: &Listing,
        mut from: ResumePoint,
        sizer: &ChunkSizer,
        emit: EmitScanItem,
    ) -> Result<ScanEnd> {
        let mut first_index = 0;
        if from.position().is_none() {
            let start = self.start.as_ref().unwrap_or(&Start::Earliest);
            from.progress.start = start.bound_in(listing);
            if self.may_skip_old_files {
                first_index = self.first_needed_for_end(listing)?;
            } else if let (true, Start::At(Bound::Offset(log, _))) = (self.begins_in_file_of_start, start) {
                first_index = listing.logs.iter().position(|listed| listed == log).unwrap_or(0);
            }
        }
        let request = ScanRequest {
            listing,
            from,
            first_index,
            until: self.until.as_ref().filter(|_| !self.ends_later),
            stops_at_start: self.stops_at_start,
            sizer,
        };
        let mut options = Cow::Borrowed(&self.options);
        if self.handover.as_ref().is_some_and(|handover| handover.is_by_gtid) {
            options.to_mut().reader.resumes_by_gtid = true;
        }
        match scan::scan(&mut *self.source, &mut self.resolver, &options, request, emit) {
            // The source may have begun another history since the last pass, and the archive have the rest of this one.
            Err(error) if *error.cause() == Cause::UnreadableLog && listing.is_partial && !self.was_just_located => {
                self.is_located = false;
                Err(Error::unavailable(format!("{}; looking for it among the other logs", error.message())))
            }
            outcome => outcome,
        }
    }

    /// A place in a cluster is known only after a commit, and the newest files may have none.
    fn first_needed_for_end(&mut self, listing: &Listing) -> Result<usize> {
        let mut wanted_bytes: u64 = if listing.cluster.is_some() { 1 << 20 } else { 0 };
        for (index, log) in listing.logs.iter().enumerate().rev() {
            wanted_bytes = wanted_bytes.saturating_sub(self.source.size(log)?);
            if wanted_bytes == 0 {
                return Ok(index);
            }
        }
        Ok(0)
    }

    /// Scans to the end of the log, through every history and series that follows. Returns the last listing.
    /// `reached` follows the items that `emit` has accepted, so it is right after a failure too.
    pub fn scan_all(
        &mut self,
        mut listing: Listing,
        reached: &mut ResumePoint,
        sizer: &ChunkSizer,
        emit: EmitScanItem,
    ) -> Result<Listing> {
        loop {
            let end = self.scan(&listing, reached.clone(), sizer, &mut |item: ScanItem| {
                let point = item.resume_point.clone();
                emit(item)?;
                point.into_iter().for_each(|point| *reached = point);
                Ok(())
            })?;
            self.has_met_bound = end == ScanEnd::AtBound;
            if self.has_met_bound || !self.find_successor(&listing, &reached.progress.bookmark)? {
                return Ok(listing);
            }
            listing = self.list(reached.position())?;
        }
    }

    /// Call this once the listing has been read to its end. Returns whether the log goes on in another history, or
    /// under another base name, which the next listing then has.
    pub fn find_successor(&mut self, listing: &Listing, read: &Bookmark) -> Result<bool> {
        let Some(position) = &read.position else { return Ok(false) };
        if self.find_next_history(listing, read, position)? {
            return Ok(true);
        }
        // A series can be listed before its first event is written.
        if self.successor.as_ref().is_some_and(|log| log.stem() != position.log.stem()) {
            return Ok(false);
        }
        self.successor = None;
        self.successor = find_successor(&mut *self.source, listing)?;
        Ok(self.successor.is_some())
    }

    fn find_next_history(&mut self, listing: &Listing, read: &Bookmark, position: &Position) -> Result<bool> {
        let is_entering = self.handover.as_ref().is_some_and(|handover| handover.position == *position);
        let Some(present) = self.history.clone().filter(|present| !present.is_live && !is_entering) else {
            return Ok(false);
        };
        let all = self.histories.in_order(&mut *self.source, Some(&present))?;
        let Some(index) = all.iter().position(|history| history.id == present.id) else { return Ok(false) };
        // An archive that was behind may have caught up with the source.
        if all[index].is_live {
            return self.enter(&all, index).map(|()| true);
        }
        // It may have grown since the listing.
        if listing.logs.last() != Some(&all[index].newest.log)
            || self.source.size(&all[index].newest.log)? != all[index].newest.size
        {
            return Ok(true);
        }
        let Some(next) = self.histories.after(&all, index, read)? else { return Ok(false) };
        let writer = Birth::of(&self.source.head(&position.log)?).unwrap_or_default().server_id;
        let is_by_gtid = all[next].id.era != HistoryId::UNARCHIVED && all[next].id.server_id != writer;
        self.enter(&all, next)?;
        self.handover = Some(Handover { position: position.clone(), is_by_gtid });
        Ok(true)
    }

    /// Gives the error back, unless it is of a stale definition that the server has not just been asked about. The next
    /// scan then asks.
    pub fn refresh_definition(&mut self, error: Error, position: Option<&Position>) -> Result<()> {
        let Cause::StaleDefinition { database, table } = error.cause() else { return Err(error) };
        let refresh = Refresh { table: TableName::new(database, table), position: position.cloned() };
        if !self.resolver.has_server() || self.last_refresh.as_ref() == Some(&refresh) {
            return Err(error);
        }
        log::warn!("{}; asking the server for its definition", error.message());
        self.resolver.ask_again(refresh.table.clone());
        self.last_refresh = Some(refresh);
        Ok(())
    }

    /// Reads all that is there now, on the calling thread. `reached` follows the items that `take` has accepted, so
    /// it is right after a failure too.
    pub fn catch_up(
        &mut self,
        reached: &mut ResumePoint,
        mut take: impl FnMut(Option<&Chunk>) -> Result<()>,
    ) -> Result<()> {
        let sizer = ChunkSizer::single_threaded();
        loop {
            let listing = self.list(reached.position())?;
            match self.scan_all(listing, reached, &sizer, &mut |item: ScanItem| take(item.chunk.as_ref())) {
                Ok(_) => return Ok(()),
                Err(error) => self.refresh_definition(error, reached.position())?,
            }
        }
    }
}

impl Log for Driver {
    fn scan_on(&mut self, from: ResumePoint, until: &Bound, sizer: &ChunkSizer, emit: EmitScanItem) -> Result<ScanEnd> {
        let listing = self.list(from.position())?;
        let request =
            ScanRequest { listing: &listing, from, first_index: 0, until: Some(until), stops_at_start: false, sizer };
        let end = scan::scan(&mut *self.source, &mut self.resolver, &self.options, request, emit)?;
        self.source.release();
        Ok(end)
    }
}
