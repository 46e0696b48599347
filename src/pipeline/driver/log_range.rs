//! A single read of a part of the log, which saves nothing.

use super::log_driver::Driver;
use super::overlap::Overlap;
use super::rule_check::RuleCheck;
use super::start::Start;
use crate::base::error::{Error, Result};
use crate::binlog::position::{Bookmark, Bound};
use crate::change::Emitter;
use crate::input::options::ReadOptions;
use crate::input::source::{Listing, Location, Source, SourceSettings};
use crate::pipeline::decode::Decoder;
use crate::pipeline::scan::{ChunkSizer, EmitScanItem, ScanItem};
use crate::state::ResumePoint;

#[derive(Clone)]
pub struct LogRange {
    pub sources: Vec<SourceSettings>,
    pub from: Option<Bound>,
    pub to: Option<Bound>,
    /// A bound that the log does not have is an error, and not just a warning.
    pub is_exact: bool,
}

/// The part of a source that lies after a range.
pub struct Remainder {
    driver: Driver,
    listing: Listing,
    pub from: ResumePoint,
}

impl Remainder {
    /// Whether coordinates may be those of several histories.
    pub fn has_histories(&self) -> bool {
        self.driver.has_histories()
    }

    /// As [`LogRange::emit_to`]. Of the options, only those for decoding count.
    pub fn emit_to<E: Emitter>(
        mut self,
        options: &ReadOptions,
        emitter: &mut E,
        inspect: impl FnMut(&ScanItem, &mut E),
    ) -> Result<()> {
        self.from.progress.start = None;
        let sizer = ChunkSizer::single_threaded();
        let mut emit = decoding(options, emitter, inspect);
        self.driver.until(None).scan_all(self.listing, &mut self.from, &sizer, &mut emit).map(drop)
    }
}

fn decoding<E: Emitter>(
    options: &ReadOptions,
    emitter: &mut E,
    mut inspect: impl FnMut(&ScanItem, &mut E),
) -> impl FnMut(ScanItem) -> Result<()> {
    let mut decoder = Decoder::new(options);
    move |item| {
        inspect(&item, emitter);
        let Some(chunk) = item.chunk else { return Ok(()) };
        decoder.run(&chunk, emitter)?;
        chunk.release_pages();
        chunk.segment.check_intact()
    }
}

impl LogRange {
    /// Opens and lists each history of each source, for a reader of events. An offset to start at must be in one.
    pub fn each_series(&self) -> Result<Vec<(Box<dyn Source>, Listing)>> {
        let mut all = Vec::new();
        for settings in &self.sources {
            let mut series = Vec::new();
            for history in settings.each_history()? {
                let mut source = history.open();
                let listing = source.list(None)?;
                settings.require_logs(&listing)?;
                series.push((source, listing));
            }
            let has_start = |(_, listing): &(_, Listing)| listing.require_start(self.from.as_ref()).is_ok();
            if matches!(self.from, Some(Bound::Offset(..))) {
                series.drain(..series.iter().rposition(has_start).unwrap_or(series.len() - 1));
                series[0].1.require_start(self.from.as_ref())?;
            }
            all.extend(series);
        }
        Ok(all)
    }

    /// Scans each source in turn, each with a schema of its own. Returns what follows the range in the last.
    pub fn scan(&self, options: &ReadOptions, sizer: &ChunkSizer, emit: EmitScanItem) -> Result<Option<Remainder>> {
        let name_case = options.schema.name_case()?;
        let mut start = ResumePoint::empty(name_case);
        self.check_rules(options, &mut start)?;
        let mut remainder = None;
        let mut has_chunks = false;
        let mut overlap = Overlap::default();
        for settings in &self.sources {
            let options = self.options_for(settings, options);
            overlap.begin_source(settings.describe());
            let mut driver = Driver::new(settings, &options, self.from.clone().map(Start::At)).until(self.to.clone());
            let listing = driver.list(None)?;
            settings.require_logs(&listing)?;
            let mut reached = start.clone();
            let listing = driver.scan_all(listing, &mut reached, sizer, &mut |item: ScanItem| {
                has_chunks |= item.chunk.is_some();
                if self.sources.len() > 1 {
                    overlap.see(&item)?;
                }
                emit(item)
            })?;
            self.report_missed_bound(&listing, &reached.progress.bookmark)?;
            remainder = Some(Remainder { driver, listing, from: reached });
        }
        self.require_transaction(has_chunks)?;
        Ok(remainder)
    }

    fn options_for(&self, settings: &SourceSettings, options: &ReadOptions) -> ReadOptions {
        let mut options = options.clone();
        options.reader.ends_whole = true;
        options.reader.hand_picked = matches!(settings.location, Location::Files(_));
        options.schema.is_one_of_several = self.sources.len() > 1;
        options
    }

    /// Fails on a mask or a filter that names no column. The range may be a part of the log in which it has none.
    fn check_rules(&self, options: &ReadOptions, start: &mut ResumePoint) -> Result<()> {
        let Some(first) = self.sources.first().filter(|_| options.policy.column_rules().next().is_some()) else {
            return Ok(());
        };
        let options = self.options_for(first, options);
        let check = RuleCheck::new(&options, start);
        for settings in &self.sources {
            settings.require_logs(&settings.open().list(None)?)?;
            check.see_log(settings, start, None)?;
        }
        check.conclude(start)
    }

    /// Decodes on the calling thread. `inspect` sees each item before its changes are emitted.
    pub fn emit_to<E: Emitter>(
        &self,
        options: &ReadOptions,
        emitter: &mut E,
        inspect: impl FnMut(&ScanItem, &mut E),
    ) -> Result<Option<Remainder>> {
        self.scan(options, &ChunkSizer::single_threaded(), &mut decoding(options, emitter, inspect))
    }

    /// Fails if the range is one transaction, and that was not met.
    pub fn require_transaction(&self, was_met: bool) -> Result<()> {
        match &self.from {
            Some(Bound::Transaction(gtid)) if !was_met => Err(Error::usage(format!(
                "the logs have no committed transaction with the GTID {gtid}; `binferry files` shows what they cover"
            ))),
            _ => Ok(()),
        }
    }

    /// A mistyped bound would otherwise widen or empty the range in silence.
    fn report_missed_bound(&self, listing: &Listing, reached: &Bookmark) -> Result<()> {
        let missed = match (&self.from, &self.to) {
            (Some(Bound::Transaction(_)), _) => return Ok(()),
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
