//! One source with its schema resolver: what the poller, the commands and the library all read a log through.

use super::start::Start;
use crate::base::error::{Cause, Error, Result};
use crate::binlog::position::{BinlogName, Bound, Position};
use crate::input::options::ReadOptions;
use crate::input::reader::find_successor;
use crate::input::resolver::SchemaResolver;
use crate::input::source::server::Catalog;
use crate::input::source::{Listing, Source, SourceSettings};
use crate::pipeline::load::Log;
use crate::pipeline::scan::{self, Chunk, ChunkSizer, EmitScanItem, ScanEnd, ScanItem, ScanRequest};
use crate::schema::sql::TableName;
use crate::state::ResumePoint;

pub struct Driver {
    source: Box<dyn Source>,
    resolver: SchemaResolver,
    options: ReadOptions,
    /// Where reading starts while it has no position.
    start: Option<Start>,
    until: Option<Bound>,
    stops_at_start: bool,
    /// A file of the series that the server went on in, until the position is there.
    successor: Option<BinlogName>,
    last_refresh: Option<Refresh>,
    /// A start at the end needs no older file.
    may_skip_old_files: bool,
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
            start,
            until: None,
            stops_at_start: false,
            successor: None,
            last_refresh: None,
            may_skip_old_files: false,
        }
    }

    pub fn until(self, until: Option<Bound>) -> Self {
        Self { until, ..self }
    }

    /// Its scans end before the first transaction that they would publish.
    pub fn stopping_at_start(self) -> Self {
        Self { stops_at_start: true, ..self }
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
        self.source.list(self.successor.as_ref().or(position.map(|position| &position.log)))
    }

    /// Scans the listed files from a resume point to their end.
    pub fn scan(
        &mut self,
        listing: &Listing,
        mut from: ResumePoint,
        sizer: &ChunkSizer,
        emit: EmitScanItem,
    ) -> Result<()> {
        let mut first_index = 0;
        if from.position().is_none() {
            let start = self.start.as_ref().unwrap_or(&Start::Earliest);
            from.progress.start = start.bound_in(listing);
            if self.may_skip_old_files {
                first_index = listing.logs.len().saturating_sub(1);
            }
        }
        let request = ScanRequest {
            listing,
            from,
            first_index,
            until: self.until.as_ref(),
            stops_at_start: self.stops_at_start,
            sizer,
        };
        scan::scan(&mut *self.source, &mut self.resolver, &self.options, request, emit).map(drop)
    }

    /// Call this once the listing has been read to its end. Returns whether the server has gone on under another base
    /// name, which the next listing then has.
    pub fn find_successor(&mut self, listing: &Listing, position: Option<&Position>) -> Result<bool> {
        let Some(position) = position else { return Ok(false) };
        // A series can be listed before its first event is written.
        if self.successor.as_ref().is_some_and(|log| log.stem() != position.log.stem()) {
            return Ok(false);
        }
        self.successor = None;
        self.successor = find_successor(&mut *self.source, listing)?;
        Ok(self.successor.is_some())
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
            let from = reached.clone();
            let outcome = self.scan(&listing, from, &sizer, &mut |item: ScanItem| {
                take(item.chunk.as_ref())?;
                if let Some(point) = item.resume_point {
                    *reached = point;
                }
                Ok(())
            });
            if let Err(error) = outcome {
                self.refresh_definition(error, reached.position())?;
            } else if !self.find_successor(&listing, reached.position())? {
                return Ok(());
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
