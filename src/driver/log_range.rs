//! A one-off read of files or folders, with no state.

use std::sync::Arc;

use crate::change::Emitter;
use crate::decode;
use crate::error::{Error, Result};
use crate::position::Bound;
use crate::resolver::SchemaResolver;
use crate::scan::Chunk;
use crate::scan::ReadOptions;
use crate::scan::Sizing;
use crate::scan::{Item, Scanner};
use crate::schema::Schema;
use crate::source::{Listing, Location, Source, SourceSettings};
use crate::state::{Progress, ResumePoint};

#[derive(Clone)]
pub struct LogRange {
    pub sources: Vec<SourceSettings>,
    pub from: Option<Bound>,
    pub to: Option<Bound>,
    /// A place that the log does not have is an error, and not just a warning.
    pub is_exact: bool,
}

impl LogRange {
    /// Opens one of the sources, which must have binlogs and the place to start from.
    pub fn open(&self, settings: &SourceSettings) -> Result<(Box<dyn Source>, Listing)> {
        let mut source = settings.open();
        let listing = source.list(None)?;
        settings.require_logs(&listing)?;
        listing.require_start(self.from.as_ref())?;
        Ok((source, listing))
    }

    pub fn scan(&self, reading: &ReadOptions, sizing: &Sizing, emit: &mut dyn FnMut(Item) -> Result<()>) -> Result<()> {
        let name_case = reading.schema.name_case()?;
        for settings in &self.sources {
            let mut reading = reading.clone();
            reading.rules.ends_whole = true;
            reading.rules.hand_picked = matches!(settings.location, Location::Files(_));
            let (mut source, listing) = self.open(settings)?;
            let progress = Progress { start: self.from.clone(), ..Progress::default() };
            let mark = ResumePoint { progress, schema: Arc::new(Schema::new(name_case)), ..ResumePoint::default() };
            let mut names = SchemaResolver::new(&reading, settings);
            let mut reached = Progress::default();
            let mut emit = |item: Item| {
                item.mark.iter().for_each(|mark| reached.clone_from(&mark.progress));
                emit(item)
            };
            Scanner::new(&mut *source, &listing, &reading, sizing, &mut names, mark, &mut emit)
                .run(self.to.as_ref())?;
            match self.missed_place(&listing, &reached) {
                Some(problem) if self.is_exact => return Err(Error::usage(problem)),
                Some(problem) => log::warn!("{problem}"),
                None => {}
            }
        }
        Ok(())
    }

    /// A mistyped place would else widen or empty the range in silence.
    fn missed_place(&self, listing: &Listing, reached: &Progress) -> Option<String> {
        let from = self.from.as_ref().filter(|from| reached.falls_short_of(from));
        let to = self.to.as_ref().filter(|to| match to {
            Bound::Offset(log, _) => !listing.logs.contains(log),
            Bound::Gtids(_) => reached.falls_short_of(to),
            Bound::Time(_) => false,
        });
        let (flag, place) = from.map(|from| ("--from", from)).or(to.map(|to| ("--to", to)))?;
        Some(format!(
            "reading ended at {} without meeting {flag} {place}; `binferry files` shows what the logs cover",
            reached.describe()
        ))
    }

    /// Decodes on the calling thread. `inspect` sees each chunk before its changes are emitted.
    pub fn emit_to<E: Emitter>(
        &self,
        reading: &ReadOptions,
        emitter: &mut E,
        mut inspect: impl FnMut(&Chunk, &mut E) -> Result<()>,
    ) -> Result<()> {
        let mut decoder = decode::Decoder::new(reading);
        self.scan(reading, &Sizing::new(1, None), &mut |item| {
            item.chunk.map_or(Ok(()), |chunk| {
                inspect(&chunk, emitter)?;
                decoder.run(&chunk, emitter)?;
                chunk.segment.check_intact()
            })
        })
    }
}
