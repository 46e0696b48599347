//! The start of a pass with nothing sent and nothing saved, to find what a run would meet.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::log_driver::Driver;
use super::start::{Start, first_resume_point};
use crate::binlog::value::Scratch;
use crate::change::{DdlChange, EmitResult, Emitter, Origin, RowChange, StatementChange, TablePlan};
use crate::decode::Decoder;
use crate::error::{Error, ErrorKind, Result};
use crate::position::Position;
use crate::read_options::ReadOptions;
use crate::schema::Schema;
use crate::source::{Listing, SourceSettings};
use crate::sql::TableName;
use crate::state::{Delivered, ResumePoint};

/// A longer backlog is tried only in part.
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub struct DryRun {
    pub listing: Listing,
    /// The newest file's name in messages.
    pub newest: String,
    /// Where it was cut short, if it did not reach the end of the log.
    pub stopped_at: Option<Position>,
    pub schema: Arc<Schema>,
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

pub fn run(
    settings: &SourceSettings,
    options: &ReadOptions,
    start: Option<&Start>,
    saved: Option<ResumePoint>,
    delivered: &Delivered,
) -> Result<DryRun> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut reached = first_resume_point(saved, delivered, start, options.schema.name_case()?);
    let mut driver = Driver::new(settings, options, start.cloned());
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
    Ok(DryRun { listing, newest, stopped_at, schema: reached.schema, seen })
}
