//! Sends a dump's rows while the stream stands at the dump's position.
//!
//! The same file always gives the same chunks, so a row that is sent again has the same id.

use std::sync::Arc;

use super::dump_file::{self, DumpFile};
use super::dump_rows::InsertHead;
use super::dump_survey::Share;
use super::interleaver::Interleaver;
use super::pace::Pace;
use super::reporter::Reporter;
use crate::base::error::{Error, Remedy, Result};
use crate::binlog::charset::Charset;
use crate::change::{LoadMarker, LoadOrigin, MarkerKind, PrintedRows, TablePlan};
use crate::pipeline::metrics::SharedMetrics;
use crate::pipeline::scan::chunk::LoadedContent;
use crate::schema::dump::DumpReader;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::script::ScriptItem;
use crate::schema::{Printer, TableDef};
use crate::state::loads::DumpLoad;

/// A dump's load can go on only with the same file.
pub const KEEP_SNAPSHOT_FILE: Remedy =
    Remedy::new("Set SNAPSHOT_FILE to that dump until its load has ended, or remove the state to start over");

const CHUNK_BYTES: usize = 256 << 10;

pub fn send_dump(dump: &DumpFile, stream: &mut Interleaver, pace: &mut Pace, metrics: &SharedMetrics) -> Result<()> {
    if let Some(start) = stream.point().progress.awaited_start() {
        return Err(Error::unavailable(format!("the log at hand has not reached {start}, where the dump was taken")));
    }
    dump.require_own_log(&stream.point().progress.bookmark)?;
    let saved = stream.loads().dump.clone().unwrap_or_default();
    if saved.checksum != dump.checksum {
        let problem = format!("the dump {} is not the one whose load is unfinished", dump.path.display());
        return Err(Error::usage(problem).with_remedy(KEEP_SNAPSHOT_FILE));
    }
    stream.stamp = dump.checksum;
    stream.change_schema(|history| dump.schema.records().for_each(|record| history.complete_with(record)));

    let mut sender = DumpSender {
        reporter: Reporter::new(metrics, dump.path.display().to_string(), saved.rows),
        progress: DumpLoad { statements: 0, ..saved },
        sent_before: saved.statements,
        table: None,
        rows: PrintedRows::default(),
        dump,
        stream,
        pace,
    };
    dump.each_item(|item, created, reader| sender.take(item, created, reader))?;
    sender.finish()
}

struct DumpSender<'a, 's> {
    dump: &'a DumpFile,
    stream: &'a mut Interleaver<'s>,
    pace: &'a mut Pace,
    reporter: Reporter,
    progress: DumpLoad,
    /// The statements that an earlier run has sent.
    sent_before: u64,
    /// The table whose rows follow.
    table: Option<DumpedTable>,
    rows: PrintedRows,
}

#[derive(Clone)]
struct DumpedTable {
    plan: Arc<TablePlan>,
    definition: Arc<TableDef>,
    share: Option<Share>,
    /// What `SET NAMES` had chosen when the plan was made.
    charset: Charset,
}

impl DumpedTable {
    fn origin(&self) -> LoadOrigin {
        LoadOrigin { is_partial: self.share != Some(Share::All), ..LoadOrigin::default() }
    }
}

impl DumpSender<'_, '_> {
    fn take(&mut self, item: &ScriptItem, created: Option<TableName>, reader: &DumpReader) -> Result<()> {
        if matches!(item, ScriptItem::Comment(_)) {
            return Ok(());
        } else if self.stream.options.stop.is_requested() {
            return Err(Error::stopped());
        }
        self.progress.statements += 1;
        let is_new = self.progress.statements > self.sent_before;
        match (item, created) {
            (_, Some(name)) if is_new => {
                self.end_table()?;
                self.table = self.describe(&name, reader)?;
                self.send_marker(MarkerKind::Begin)?;
                self.mark()
            }
            (_, Some(name)) => self.describe(&name, reader).map(|table| self.table = table),
            (&ScriptItem::Data(sql, line), _) if is_new => {
                if let Some(table) = self.table.clone().filter(|table| table.charset != reader.names) {
                    self.send_rows()?;
                    self.table = self.describe(&table.plan.name, reader)?;
                }
                self.take_rows(sql, line, &reader.database)
            }
            _ => Ok(()),
        }
    }

    fn describe(&self, name: &TableName, reader: &DumpReader) -> Result<Option<DumpedTable>> {
        let schema = reader.schema();
        let Some(definition) = schema.table(name).cloned() else { return Ok(None) };
        let plan = self.stream.plan(&schema.key(name), &definition, Printer::Dump(reader.names))?;
        Ok(Some(DumpedTable {
            share: self.dump.shares.get(&plan.name).copied(),
            plan,
            definition,
            charset: reader.names,
        }))
    }

    fn take_rows(&mut self, sql: &[u8], line: usize, database: &str) -> Result<()> {
        let path = &self.dump.path;
        let flaw = |problem: &str| dump_file::unusable(path, format_args!("has a statement on line {line} {problem}"));

        let mut insert = InsertHead::parse(sql, database).ok_or_else(|| flaw("that is no plain list of rows"))?;
        let name = self.dump.schema.key(&insert.table).into_owned();
        if self.stream.options.policy.filter.for_table(&name, self.dump.schema.folds_case()).is_none() {
            return Ok(());
        }
        let table = self.table.clone().filter(|table| *table.plan.name == name);
        let table =
            table.ok_or_else(|| flaw(&format!("with rows of {name} that follow no readable CREATE TABLE of it")))?;
        if !table.plan.is_published() {
            return Ok(());
        }
        let columns =
            insert.columns(&table.definition).ok_or_else(|| flaw(&format!("with a column that {name} lacks")))?;
        if self.rows.columns != columns {
            self.send_rows()?;
            self.warn_of_losses(&table, &columns);
            self.rows.columns = columns;
        }
        let mut has_sent = false;
        while insert
            .read_row(&table.definition, &mut self.rows)
            .ok_or_else(|| flaw(&format!("with a row that does not fit {name}")))?
        {
            if self.rows.bytes.len() >= CHUNK_BYTES {
                self.send_rows()?;
                has_sent = true;
            }
        }
        // A load can resume only between statements.
        if has_sent {
            self.send_rows()?;
            self.mark()?;
        }
        Ok(())
    }

    fn warn_of_losses(&self, table: &DumpedTable, given: &[usize]) {
        let name = &table.plan.name;
        for &index in &table.plan.published {
            let column = &table.definition.columns[index];
            let loss = match column.data_type {
                _ if !given.contains(&index) => "is left out of the dump, so the loaded rows lack it",
                DataType::Float => "is a FLOAT, of which a dump keeps only six digits",
                _ => continue,
            };
            let column = column.name.escape_debug();
            self.stream
                .options
                .warnings
                .warn_once(&format!("dumped {column}"), name, || format!("{name}: the column {column} {loss}"));
        }
    }

    fn send_rows(&mut self) -> Result<()> {
        let empty = PrintedRows { columns: self.rows.columns.clone(), ..PrintedRows::default() };
        let rows = std::mem::replace(&mut self.rows, empty);
        let Some(table) = self.table.as_ref().filter(|_| rows.count > 0) else { return Ok(()) };
        self.stream.options.sleep(self.pace.pause());
        self.pace.charge(rows.count);
        self.progress.rows += rows.count;
        self.stream.send(&table.plan, &table.origin(), LoadedContent::Rows(rows))?;
        let share_done = self.progress.statements as f64 / self.dump.statements as f64;
        self.reporter.report(self.progress.rows, (self.progress.rows as f64 / share_done) as u64);
        Ok(())
    }

    /// A consumer empties the table at the first marker, so only a table with all its rows gets them.
    fn send_marker(&mut self, kind: MarkerKind) -> Result<()> {
        let is_whole = |table: &&DumpedTable| table.plan.is_published() && table.share == Some(Share::All);
        let Some(table) = self.table.as_ref().filter(is_whole) else { return Ok(()) };
        let marker = LoadMarker { kind, is_partial: false };
        self.stream.send(&table.plan, &table.origin(), LoadedContent::Marker(marker))
    }

    fn end_table(&mut self) -> Result<()> {
        self.send_rows()?;
        self.rows = PrintedRows::default();
        self.send_marker(MarkerKind::End)?;
        if let Some(table) = self.table.take().filter(|table| table.plan.is_published()) {
            let name = &table.plan.name;
            match table.share {
                Some(Share::All) => self.stream.change_schema(|history| history.set_complete(name, true)),
                Some(Share::Some) => {
                    log::warn!("the dump has only the rows of {name} that met a condition, so it gets no markers")
                }
                None => log::warn!("the dump leaves out the rows of {name}, so it gets no markers"),
            }
        }
        Ok(())
    }

    fn mark(&mut self) -> Result<()> {
        self.stream.loads().dump = Some(self.progress.clone());
        self.stream.mark()
    }

    fn finish(mut self) -> Result<()> {
        self.end_table()?;
        log::info!("loaded {}: rows={}", self.dump.path.display(), self.progress.rows);
        self.stream.loads().dump = None;
        self.stream.mark()
    }
}
