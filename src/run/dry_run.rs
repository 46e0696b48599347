//! The start of a pass with nothing sent and nothing saved, to find what a run would meet.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::error::{Error, ErrorKind, Result};
use crate::binlog::event::Role;
use crate::binlog::position::Position;
use crate::binlog::table_map::{self, TableMap};
use crate::input::options::ReadOptions;
use crate::input::reader::transaction_events::each_event;
use crate::input::source::{Listing, SegmentRange, SourceSettings};
use crate::messages::delivery::require_to_fit;
use crate::pipeline::driver::{Beginning, Driver};
use crate::pipeline::message::Batch;
use crate::pipeline::scan::{Chunk, ScanItem};
use crate::pipeline::workers::{BatchConsumer, WorkerPool};
use crate::schema::Schema;
use crate::schema::sql::TableName;
use crate::state::ResumePoint;

/// A longer backlog is tried only in part.
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub struct DryRun {
    pub listing: Listing,
    /// The newest file's name in messages.
    pub newest: String,
    /// Where it was cut short, if it did not reach the end of the log.
    pub stopped_at: Option<Position>,
    pub schema: Arc<Schema>,
    /// The server that wrote the last file that was read.
    pub server_id: Option<u32>,
    /// Every table that a table map named.
    pub seen: BTreeSet<TableName>,
    pub has_messages: bool,
}

/// Takes the messages, and keeps none.
struct Discard {
    reached: ResumePoint,
    deadline: Instant,
    most_message_bytes: usize,
    has_messages: bool,
}

impl BatchConsumer for Discard {
    fn batch(&mut self, batch: Batch) -> Result<()> {
        self.has_messages |= !batch.is_empty();
        require_to_fit(batch, self.most_message_bytes)?;
        self.idle()
    }

    fn resume_point(&mut self, point: ResumePoint) -> Result<()> {
        self.reached = point;
        self.idle()
    }

    fn idle(&mut self) -> Result<()> {
        if Instant::now() > self.deadline { Err(Error::stopped()) } else { Ok(()) }
    }
}

/// A message above `most_message_bytes` is an error.
pub fn run(
    settings: &SourceSettings,
    options: &ReadOptions,
    beginning: &Beginning,
    pool: &WorkerPool,
    most_message_bytes: usize,
) -> Result<DryRun> {
    let mut driver = Driver::new(settings, options, beginning.start.clone());
    let mut discard = Discard {
        reached: beginning.point.clone(),
        deadline: Instant::now() + TIME_LIMIT,
        most_message_bytes,
        has_messages: false,
    };
    let mut seen = BTreeSet::new();
    let mut stopped_at = None;
    let listing = loop {
        let listing = driver.list(discard.reached.position())?;
        settings.require_logs(&listing)?;
        let from = discard.reached.clone();
        let outcome = pool.run(
            |sizer, emit| {
                driver
                    .scan(&listing, from, sizer, &mut |item: ScanItem| {
                        item.chunk.iter().try_for_each(|chunk| note_tables(chunk, &mut seen))?;
                        emit(item)
                    })
                    .map(drop)
            },
            &mut discard,
        );
        let position = discard.reached.position();
        match outcome.map_err(Error::from) {
            Ok(()) if driver.find_successor(&listing, &discard.reached.progress.bookmark)? => {}
            Ok(()) => break listing,
            Err(error) if error.kind() == ErrorKind::Stopped => {
                stopped_at = position.cloned();
                break listing;
            }
            Err(error) => driver.refresh_definition(error, position)?,
        }
    };
    let newest = listing.logs.last().map(|log| driver.source().describe(log)).unwrap_or_default();
    let ResumePoint { schema, server_id, .. } = discard.reached;
    Ok(DryRun { listing, newest, stopped_at, schema, server_id, seen, has_messages: discard.has_messages })
}

/// A table map that cannot be read is for a worker to report.
fn note_tables(chunk: &Chunk, seen: &mut BTreeSet<TableName>) -> Result<()> {
    for slice in &chunk.transactions {
        let own = SegmentRange { segment: chunk.segment.clone(), range: slice.range.clone() };
        each_event(&[own].into_iter().chain(slice.unpacked.clone()).collect::<Vec<_>>(), |_, _, event| {
            if event.header.role() == Role::TableMap
                && let Ok((database, table)) =
                    table_map::split_id(event.body).and_then(|(_, rest)| TableMap::names(rest))
            {
                seen.insert(TableName::new(database, table));
            }
            Ok(())
        })?;
    }
    Ok(())
}
