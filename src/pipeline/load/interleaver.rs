//! The log as a load sees it: something to move on to a position, and to put messages into there.

use std::sync::Arc;

use crate::base::error::{Error, Result};
use crate::base::random;
use crate::binlog::position::{Bound, Position};
use crate::change::{LoadOrigin, TablePlan, Transaction};
use crate::input::options::ReadOptions;
use crate::pipeline::metrics::unix_now;
use crate::pipeline::scan::chunk::{LoadedChunk, LoadedContent};
use crate::pipeline::scan::{Chunk, ChunkSizer, EmitScanItem, ScanEnd, ScanItem};
use crate::schema::sql::TableName;
use crate::schema::{Printer, Schema, SchemaHistory, TableDef};
use crate::state::ResumePoint;
use crate::state::loads::Loads;

pub trait Log {
    /// Lists the files anew, and scans them.
    fn scan_on(&mut self, from: ResumePoint, until: &Bound, sizer: &ChunkSizer, emit: EmitScanItem) -> Result<ScanEnd>;
}

pub struct Interleaver<'a> {
    log: &'a mut dyn Log,
    emit: EmitScanItem<'a>,
    pub sizer: &'a ChunkSizer,
    pub options: &'a ReadOptions,
    /// Where it stands. Its records are those that have not been emitted.
    point: ResumePoint,
    /// Goes into ids. It is random, so that a range which is read again does not pass for a repeat.
    pub stamp: u32,
}

impl<'a> Interleaver<'a> {
    pub fn new(
        log: &'a mut dyn Log,
        from: ResumePoint,
        options: &'a ReadOptions,
        sizer: &'a ChunkSizer,
        emit: EmitScanItem<'a>,
    ) -> Self {
        let stamp = random::number() as u32;
        Self { log, emit, sizer, options, point: following(&from), stamp }
    }

    pub fn point(&self) -> &ResumePoint {
        &self.point
    }

    /// A load runs only once a file has been opened.
    pub fn position(&self) -> &Position {
        self.point.position().expect("the stream has a position")
    }

    /// A change holds once [`Self::mark`] is called.
    pub fn loads(&mut self) -> &mut Loads {
        &mut self.point.progress.loads
    }

    /// A change holds once [`Self::mark`] is called.
    pub fn change_schema(&mut self, change: impl FnOnce(&mut SchemaHistory)) {
        let mut history = SchemaHistory::new(Schema::clone(&self.point.schema));
        change(&mut history);
        let records = history.collect();
        if !records.is_empty() {
            self.point.records.extend(records);
            self.point.schema = history.schema().clone();
        }
    }

    /// Publishes the log up to the bound, or as far as it goes. `inspect` sees each chunk on its way.
    pub fn advance(&mut self, until: &Bound, mut inspect: impl FnMut(&Chunk)) -> Result<ScanEnd> {
        self.log.scan_on(self.point.clone(), until, self.sizer, &mut |item: ScanItem| {
            if let Some(chunk) = &item.chunk {
                inspect(chunk);
            }
            if let Some(point) = &item.resume_point {
                self.point = following(point);
            }
            (self.emit)(item)
        })
    }

    /// The table's filters and masks as they are at this position.
    pub fn plan(&self, name: &TableName, definition: &Arc<TableDef>, printer: Printer) -> Result<Arc<TablePlan>> {
        TablePlan::of_printed(name, definition, printer, &self.options.policy, &self.point.schema).map(Arc::new)
    }

    pub fn send(&mut self, table: &Arc<TablePlan>, origin: &LoadOrigin, content: LoadedContent) -> Result<()> {
        /// Sorts the chunk's ids after those of the transaction that ends at the position.
        const FIRST_NUMBER: u32 = 1 << 31;
        if self.options.stop.is_requested() {
            return Err(Error::stopped());
        }
        let position = self.position();
        let chunk = LoadedChunk {
            table: table.clone(),
            transaction: Transaction {
                end: position.coordinates(),
                stamp: self.stamp,
                timestamp: unix_now() as u32,
                ..Transaction::default()
            },
            flavour: self.point.flavour(),
            file: position.log.name.clone(),
            number: FIRST_NUMBER | self.point.progress.loads.chunks as u32,
            origin: origin.clone(),
            content,
        };
        self.loads().chunks += 1;
        (self.emit)(ScanItem { loaded: Some(chunk), ..ScanItem::default() })
    }

    /// Emits a resume point, which is saved once all that was sent before it is confirmed.
    pub fn mark(&mut self) -> Result<()> {
        let point = self.point.clone();
        self.point.records.clear();
        (self.emit)(ScanItem { resume_point: Some(point), ..ScanItem::default() })
    }
}

/// The point without what it says of the step that led to it.
fn following(point: &ResumePoint) -> ResumePoint {
    ResumePoint { records: Vec::new(), is_new_history: false, ..point.clone() }
}
