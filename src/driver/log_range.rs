//! A single read of files or folders, with no state.

use super::log_driver::Driver;
use super::start::Start;
use crate::change::Emitter;
use crate::decode::Decoder;
use crate::error::{Error, Result};
use crate::position::{Bookmark, Bound};
use crate::read_options::ReadOptions;
use crate::scan::{Chunk, ChunkSizer, EmitScanItem, ScanItem};
use crate::source::{Listing, Location, Source, SourceSettings};
use crate::state::ResumePoint;

#[derive(Clone)]
pub struct LogRange {
    pub sources: Vec<SourceSettings>,
    pub from: Option<Bound>,
    pub to: Option<Bound>,
    /// A bound that the log does not have is an error, and not just a warning.
    pub is_exact: bool,
}

impl LogRange {
    /// Lists one of the sources, which must have binlogs and the file to start in.
    pub fn list(&self, settings: &SourceSettings, source: &mut dyn Source) -> Result<Listing> {
        let listing = source.list(None)?;
        settings.require_logs(&listing)?;
        listing.require_start(self.from.as_ref())?;
        Ok(listing)
    }

    /// Scans each source in turn, each with a schema of its own.
    pub fn scan(&self, options: &ReadOptions, sizer: &ChunkSizer, emit: EmitScanItem) -> Result<()> {
        let name_case = options.schema.name_case()?;
        for settings in &self.sources {
            let mut options = options.clone();
            options.reader.ends_whole = true;
            options.reader.hand_picked = matches!(settings.location, Location::Files(_));
            let mut driver = Driver::new(settings, &options, self.from.clone().map(Start::At)).until(self.to.clone());
            let listing = self.list(settings, driver.source())?;
            let mut reached = Bookmark::default();
            driver.scan(&listing, ResumePoint::empty(name_case), sizer, &mut |item: ScanItem| {
                if let Some(point) = &item.resume_point {
                    reached.clone_from(&point.progress.bookmark);
                }
                emit(item)
            })?;
            self.report_missed_bound(&listing, &reached)?;
        }
        Ok(())
    }

    /// Decodes on the calling thread. `inspect` sees each chunk before its changes are emitted.
    pub fn emit_to<E: Emitter>(
        &self,
        options: &ReadOptions,
        emitter: &mut E,
        mut inspect: impl FnMut(&Chunk, &mut E),
    ) -> Result<()> {
        let mut decoder = Decoder::new(options);
        self.scan(options, &ChunkSizer::single_threaded(), &mut |item| {
            let Some(chunk) = item.chunk else { return Ok(()) };
            inspect(&chunk, emitter);
            decoder.run(&chunk, emitter)?;
            chunk.segment.check_intact()
        })
    }

    /// A mistyped bound would otherwise widen or empty the range in silence.
    fn report_missed_bound(&self, listing: &Listing, reached: &Bookmark) -> Result<()> {
        let missed = match (&self.from, &self.to) {
            (Some(from), _) if from.is_ahead_of(reached) => format!("--from {from}"),
            (_, Some(to @ Bound::Offset(log, _))) if !listing.logs.contains(log) => format!("--to {to}"),
            (_, Some(to @ Bound::Gtids(_))) if to.is_ahead_of(reached) => format!("--to {to}"),
            _ => return Ok(()),
        };
        let problem =
            format!("reading ended at {reached} without meeting {missed}; `binferry files` shows what the logs cover");
        if self.is_exact {
            return Err(Error::usage(problem));
        }
        log::warn!("{problem}");
        Ok(())
    }
}
