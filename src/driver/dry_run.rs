//! The start of a pass with nothing sent and nothing saved, to find what a run would meet.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::log_driver::Driver;
use super::start::Beginning;
use crate::binlog::value::Scratch;
use crate::change::{DdlChange, EmitResult, Emitter, Origin, RowChange, StatementChange, TablePlan};
use crate::decode::Decoder;
use crate::error::{Error, ErrorKind, Result};
use crate::position::Position;
use crate::read_options::ReadOptions;
use crate::schema::Schema;
use crate::source::{Listing, SourceSettings};
use crate::sql::TableName;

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
    /// Every table that a table map named, with the names of its columns.
    pub seen: Vec<Arc<TablePlan>>,
}

/// Decodes every value, and keeps none.
#[derive(Default)]
struct Discard {
    scratch: Scratch,
    seen: RefCell<BTreeMap<Arc<TableName>, Arc<TablePlan>>>,
}

impl Emitter for Discard {
    type Prepared = ();

    fn prepare(&self, table: &Arc<TablePlan>) {
        self.seen.borrow_mut().insert(table.name.clone(), table.clone());
    }

    fn row(&mut self, _origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        for image in change.before.iter().chain(&change.after) {
            for &column in &change.table.published {
                image.value(column, &mut self.scratch)?;
            }
        }
        Ok(())
    }

    fn statement(&mut self, _origin: &Origin, _change: &StatementChange) -> EmitResult {
        Ok(())
    }

    fn ddl(&mut self, _origin: &Origin, _change: &DdlChange) -> EmitResult {
        Ok(())
    }
}

pub fn run(settings: &SourceSettings, options: &ReadOptions, beginning: &Beginning) -> Result<DryRun> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut reached = beginning.point.clone();
    let mut driver = Driver::new(settings, options, beginning.start.clone());
    let mut decoder = Decoder::new(options);
    let mut discard = Discard::default();
    let outcome = driver.catch_up(&mut reached, |chunk| {
        if let Some(chunk) = chunk {
            decoder.run(chunk, &mut discard)?;
        }
        if Instant::now() > deadline { Err(Error::stopped()) } else { Ok(()) }
    });
    let stopped_at = match outcome {
        Ok(()) => None,
        Err(error) if error.kind() == ErrorKind::Stopped => reached.position().cloned(),
        Err(error) => return Err(error),
    };
    let listing = driver.list(reached.position())?;
    settings.require_logs(&listing)?;
    let newest = listing.logs.last().map(|log| driver.source().describe(log)).unwrap_or_default();
    let seen = discard.seen.into_inner().into_values().collect();
    Ok(DryRun { listing, newest, stopped_at, schema: reached.schema, server_id: reached.server_id, seen })
}
