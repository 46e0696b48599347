//! From a source to a sink: one thread scans, workers decode and encode, and the caller's thread delivers in order.

mod chunk;
mod cut;
pub mod decode;
mod delivery;
pub mod engine;
mod ledger;
pub mod names;
pub mod poller;
mod reorder;
mod retry;
pub mod scan;
pub mod stats;
pub mod walk;

use std::sync::Arc;

use crate::change::{Emitter, Notices, Policy};
use crate::error::Result;
use crate::schema::Schema;
use crate::source::{Bound, Listing, Location, Source, SourceSettings};
use crate::state::{Mark, Progress};
use crate::wait::Stop;
pub use chunk::{Chunk, Sizing};
pub use delivery::DeliverySettings;
use names::{Names, SchemaSources};
use scan::{Item, Scanner};
use walk::Rules;

/// All that decides which changes a log gives, whoever takes them.
#[derive(Clone, Default)]
pub struct Reading {
    pub rules: Rules,
    pub policy: Arc<Policy>,
    pub notices: Arc<Notices>,
    pub schema: SchemaSources,
    pub stop: Stop,
}

/// A one-off read of files or folders, with no state.
#[derive(Clone)]
pub struct Excerpt {
    pub sources: Vec<SourceSettings>,
    pub from: Option<Bound>,
    pub to: Option<Bound>,
}

impl Excerpt {
    /// Opens one of the sources, which must have binlogs and the place to start from.
    pub fn open(&self, settings: &SourceSettings) -> Result<(Box<dyn Source>, Listing)> {
        let mut source = settings.open();
        let listing = source.list(None)?;
        settings.require_logs(&listing)?;
        listing.require_start(self.from.as_ref())?;
        Ok((source, listing))
    }

    pub fn scan(&self, reading: &Reading, sizing: &Sizing, emit: &mut dyn FnMut(Item) -> Result<()>) -> Result<()> {
        let fold_case = reading.schema.folds_case()?;
        for settings in &self.sources {
            let mut reading = reading.clone();
            reading.rules.ends_whole = true;
            reading.rules.hand_picked = matches!(settings.location, Location::Files(_));
            let (mut source, listing) = self.open(settings)?;
            let progress = Progress { start: self.from.clone(), ..Progress::default() };
            let mark = Mark { progress, schema: Arc::new(Schema::new(fold_case)), ..Mark::default() };
            let mut names = Names::new(&reading, settings);
            Scanner::new(&mut *source, &listing, &reading, sizing, &mut names, mark, emit).run(self.to.as_ref())?;
        }
        Ok(())
    }

    /// Decodes on the calling thread. `inspect` sees each chunk before its changes are emitted.
    pub fn emit_to<E: Emitter>(
        &self,
        reading: &Reading,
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
