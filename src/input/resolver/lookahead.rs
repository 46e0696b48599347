//! A second read of the log that only notes its DDL.

use super::timeline::Timeline;
use crate::base::error::{Cause, Error, ErrorKind, Result};
use crate::binlog::position::{Bookmark, Bound, Coordinates, Position, Side};
use crate::input::options::ReadOptions;
use crate::input::reader::transaction_events::each_ddl;
use crate::input::reader::{
    Boundary, Encounter, FileStart, Leaps, LogReader, Outcome, ReaderOptions, ScannedTransaction, WantedRows,
};
use crate::input::source::SourceSettings;
use crate::schema::Context;
use crate::schema::sql::ddl::Ddl;

pub struct Lookahead {
    start: Coordinates,
    bookmark: Bookmark,
    /// The first file that it opened.
    pub first_file: Option<FileStart>,
    pub timeline: Timeline,
    /// Why the last advance fell short, if the log did not simply end.
    pub failure: Option<Error>,
}

impl Lookahead {
    pub fn starting_at(bookmark: Bookmark, folds_case: bool) -> Self {
        let start = coordinates_of(&bookmark);
        Self { start, bookmark, first_file: None, timeline: Timeline::new(folds_case), failure: None }
    }

    /// Whether its timeline has all DDL from there on, as far as it has read.
    pub fn covers(&self, place: Coordinates) -> bool {
        (self.start..=self.coordinates()).contains(&place)
    }

    pub fn bookmark(&self) -> &Bookmark {
        &self.bookmark
    }

    pub fn coordinates(&self) -> Coordinates {
        coordinates_of(&self.bookmark)
    }

    /// Reads on to `until`, or to the end, and returns whether it got there.
    ///
    /// A flaw in the log ahead only ends the advance, since the scan will deliver what lies before it and then report
    /// it. So does a missing key or right. Any other failure, such as a full disk, is an error here.
    pub fn advance(
        &mut self,
        settings: &SourceSettings,
        options: &ReadOptions,
        until: Option<&Bound>,
        mut visit: impl FnMut(&Ddl, &Context),
    ) -> Result<bool> {
        if until.is_some_and(|until| until.is_reached_by(&self.bookmark)) {
            return Ok(true);
        }
        match self.read(settings, options, until, &mut visit) {
            Err(error) if *error.cause() == Cause::UnreadableLog || error.kind() == ErrorKind::Usage => {
                self.failure = Some(error);
                Ok(false)
            }
            outcome => outcome,
        }
    }

    fn read(
        &mut self,
        settings: &SourceSettings,
        options: &ReadOptions,
        until: Option<&Bound>,
        visit: &mut dyn FnMut(&Ddl, &Context),
    ) -> Result<bool> {
        let strict = ReaderOptions { resumes_by_gtid: false, hand_picked: false, ..options.reader.clone() };
        let mut source = settings.open();
        let listing = source.list(self.bookmark.log())?;
        let mut reader = LogReader::new(&mut *source, &listing, &strict, self.bookmark.clone()).leaping(Leaps {
            until: until.cloned(),
            rows: WantedRows::None,
            ..Leaps::default()
        });
        let outcome = self.note_ddl(&mut reader, options, until, visit);
        self.bookmark = reader.bookmark().clone();
        outcome
    }

    fn note_ddl(
        &mut self,
        reader: &mut LogReader,
        options: &ReadOptions,
        until: Option<&Bound>,
        visit: &mut dyn FnMut(&Ddl, &Context),
    ) -> Result<bool> {
        let mut scanned = ScannedTransaction::default();
        loop {
            let step = reader.next(&mut scanned)?;
            if options.stop.is_requested() {
                return Err(Error::stopped());
            }
            if let Encounter::Transaction = step {
                if until.is_some_and(|until| until.as_end(reader.extent(&scanned)) == Side::Past) {
                    return Ok(true);
                }
                if scanned.has_ddl && scanned.outcome == Outcome::Committed {
                    each_ddl(&reader.ranges(&scanned), &scanned.transaction, |ddl, context| {
                        self.timeline.note(ddl, context, scanned.transaction.end);
                        visit(ddl, context);
                    })?;
                }
                reader.pass(&scanned);
            }
            match (step, until) {
                (Encounter::Transaction, _) => {}
                (Encounter::Boundary(boundary), _) => self.cross(boundary, reader.bookmark()),
                (Encounter::End, None | Some(Bound::Time(_))) => return Ok(true),
                (Encounter::End, Some(until)) => return Ok(until.is_reached_by(reader.bookmark())),
            }
        }
    }

    fn cross(&mut self, boundary: Boundary, bookmark: &Bookmark) {
        if self.first_file.is_none() {
            self.first_file = boundary.opened;
        }
        if boundary.follows_gap {
            self.timeline.last_gap = coordinates_of(bookmark);
        }
    }
}

fn coordinates_of(bookmark: &Bookmark) -> Coordinates {
    bookmark.position.as_ref().map_or(Coordinates::ORIGIN, Position::coordinates)
}
