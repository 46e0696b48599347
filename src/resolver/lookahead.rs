//! A second read of the log that only notes its DDL.

use super::timeline::Timeline;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::position::{Bookmark, Bound, Coordinates, Position};
use crate::reader::{FileStart, LogReader, Outcome, ScannedTransaction, Step};
use crate::scan::{ReadOptions, is_past, splitter};
use crate::schema::Context;
use crate::source::SourceSettings;
use crate::sql::ddl::Ddl;

pub struct Lookahead {
    bookmark: Bookmark,
    /// The first file that it opened.
    pub first_file: Option<FileStart>,
    pub timeline: Timeline,
    /// Why the last advance fell short, if the log did not simply end.
    pub obstacle: Option<Error>,
}

impl Lookahead {
    pub fn starting_at(bookmark: Bookmark, folds_case: bool) -> Self {
        Self { bookmark, first_file: None, timeline: Timeline::new(folds_case), obstacle: None }
    }

    pub fn point(&self) -> Coordinates {
        self.bookmark.position.as_ref().map_or((0, 0), Position::point)
    }

    fn has_reached(&self, until: Option<&Bound>) -> bool {
        match until {
            Some(Bound::Offset(log, offset)) => {
                self.bookmark.position.is_some() && self.point() >= (log.number, *offset)
            }
            Some(Bound::Gtids(last)) => self.bookmark.gtids.first_missing(last).is_none(),
            Some(Bound::Time(_)) | None => false,
        }
    }

    /// Reads on to `until`, or to the end, and returns whether it got there.
    ///
    /// A flaw in the log ahead only ends the advance, since the scan will deliver what lies before it and then report
    /// it. So does a missing key or right. Any other failure, such as a full disk, is an error here.
    pub fn advance(
        &mut self,
        settings: &SourceSettings,
        reading: &ReadOptions,
        until: Option<&Bound>,
        mut visit: impl FnMut(&Ddl, &Context),
    ) -> Result<bool> {
        if self.has_reached(until) {
            return Ok(true);
        }
        match self.read(settings, reading, until, &mut visit) {
            Err(error) if *error.cause() == Cause::UnreadableLog || error.kind() == ErrorKind::Usage => {
                self.obstacle = Some(error);
                Ok(false)
            }
            outcome => outcome,
        }
    }

    fn read(
        &mut self,
        settings: &SourceSettings,
        reading: &ReadOptions,
        until: Option<&Bound>,
        visit: &mut dyn FnMut(&Ddl, &Context),
    ) -> Result<bool> {
        let mut options = reading.rules.clone();
        options.resumes_by_gtid = false;
        options.hand_picked = false;
        let mut source = settings.open();
        let listing = source.list(self.bookmark.position.as_ref().map(|position| &position.log))?;
        let mut reader = LogReader::new(&mut *source, &listing, &options, self.bookmark.clone());
        let mut transaction = ScannedTransaction::default();
        loop {
            let step = reader.next(&mut transaction)?;
            if reading.stop.is_requested() {
                return Err(Error::stopped());
            }
            if let Step::Transaction = step {
                if until.is_some_and(|until| is_past(until, &transaction, &reader.bookmark.gtids)) {
                    return Ok(true);
                }
                if transaction.has_ddl && transaction.outcome == Outcome::Committed {
                    let commit = &transaction.commit;
                    splitter::each_ddl(&reader.spans(&transaction), commit, |ddl, context| {
                        self.timeline.note(ddl, context, (commit.file, commit.offset));
                        visit(ddl, context);
                    })?;
                }
                reader.pass(&transaction);
            }
            self.bookmark.clone_from(&reader.bookmark);
            if self.first_file.is_none() {
                self.first_file = reader.notes.opened.take();
            }
            if std::mem::take(&mut reader.notes.lost) {
                self.timeline.last_gap = self.point();
            }
            if let Step::End = step {
                return Ok(matches!(until, None | Some(Bound::Time(_))) || self.has_reached(until));
            }
        }
    }
}
