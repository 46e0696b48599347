//! The start of a pass with nothing sent and nothing saved, to find what a run would meet.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::start::{Start, resume_point};
use crate::binlog::value::Scratch;
use crate::change::{DdlChange, EmitResult, Emitter, Origin, RowChange, StatementChange, TablePlan};
use crate::decode::Decoder;
use crate::error::{Cause, Error, ErrorKind, Result};
use crate::position::Position;
use crate::reader::find_successor;
use crate::resolver::SchemaResolver;
use crate::scan::{Item, ReadOptions, Scanner, Sizing};
use crate::schema::Schema;
use crate::source::{Listing, SourceSettings};
use crate::sql::TableName;
use crate::state::{Delivered, ResumePoint};

/// A longer backlog is tried only in part.
const TIME_LIMIT: Duration = Duration::from_secs(10);

pub struct Trial {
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
    seen: std::cell::RefCell<std::collections::BTreeMap<Arc<TableName>, Arc<TablePlan>>>,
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
    reading: &ReadOptions,
    start: Option<&Start>,
    saved: Option<ResumePoint>,
    delivered: &Delivered,
) -> Result<Trial> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut reached = resume_point(saved, delivered, start, reading.schema.name_case()?);
    let mut source = settings.open();
    let mut resolver = SchemaResolver::new(reading, settings);
    let mut decoder = Decoder::new(reading);
    let mut discard = Discard::default();
    let sizing = Sizing::new(1, None);
    let mut series = reached.progress.bookmark.position.as_ref().map(|position| position.log.clone());
    let mut refreshed = Vec::new();
    loop {
        let listing = source.list(series.as_ref())?;
        settings.require_logs(&listing)?;
        let mut from = reached.clone();
        let first_index = Start::apply(start, &mut from.progress, &listing, reading);
        let mut emit = |item: Item| {
            if let Some(chunk) = item.chunk {
                decoder.run(&chunk, &mut discard)?;
            }
            if let Some(mark) = item.mark {
                reached = mark;
            }
            if Instant::now() > deadline { Err(Error::stopped()) } else { Ok(()) }
        };
        let scanner = Scanner::new(&mut *source, &listing, reading, &sizing, &mut resolver, from, &mut emit);
        let stopped_at = match scanner.starting_with(first_index).run(None) {
            Ok(()) => None,
            Err(error) if error.kind() == ErrorKind::Stopped => reached.progress.bookmark.position.clone(),
            Err(error) => {
                let Cause::StaleDefinition { database, table } = error.cause() else { return Err(error) };
                let name = TableName::new(database, table);
                if refreshed.contains(&name) || !resolver.ask_again(name.clone()) {
                    return Err(error);
                }
                refreshed.push(name);
                continue;
            }
        };
        if stopped_at.is_none()
            && let Some(successor) = find_successor(&mut *source, &listing)?
        {
            series = Some(successor);
            continue;
        }
        let newest = listing.logs.last().map(|log| source.describe(log)).unwrap_or_default();
        let seen = discard.seen.into_inner().into_values().collect();
        return Ok(Trial { listing, newest, stopped_at, schema: reached.schema, seen });
    }
}
