//! Reads the dump and the logs through, and writes nothing.

use std::sync::Arc;

use super::inventory::Inventory;
use super::logs::Span;
use super::progress::Progress;
use super::request::Request;
use crate::base::error::{Error, Result};
use crate::binlog::position::{Bookmark, local_time};
use crate::change::filter::Filter;
use crate::change::{EmitResult, Emitter, LoggedQuery, Origin, Policy, RowChange, TablePlan};
use crate::input::options::ReadOptions;
use crate::pipeline::decode::Decoder;
use crate::pipeline::load::DumpFile;
use crate::pipeline::progress::LogBar;
use crate::pipeline::scan::{ChunkSizer, ScanItem};
use crate::schema::Schema;
use crate::schema::sql::ddl::{Action, Ddl, Reference};
use crate::schema::sql::script::ScriptItem;
use crate::schema::sql::statement::Statement;
use crate::schema::sql::{Cursor, TableName};

pub struct Survey {
    pub dump: Option<DumpFile>,
    pub span: Span,
    /// These three are as at the span's end.
    pub inventory: Inventory,
    pub schema: Arc<Schema>,
    pub reached: Bookmark,
    pub last_transaction: Option<String>,
    /// The server that wrote the last log.
    pub server_id: Option<u32>,
    log_bytes: u64,
}

impl Survey {
    pub fn make(request: &Request, mut span: Span, dump: Option<DumpFile>, runs_statements: bool) -> Result<Self> {
        let mut inventory = Inventory::new(span.start.schema.name_case(), runs_statements);
        if let Some(dump) = &dump {
            dump.each_item(|item, _, reader| {
                if let ScriptItem::Statement(sql, _) = item {
                    take_ddl(&mut inventory, Cursor::new(sql, reader.dialect(sql), &reader.database), None);
                }
                Ok(())
            })?;
            inventory.end_dump(dump);
        }

        let options = with_tables(&request.options, &[]);
        let mut driver = span.driver(request, &options);
        let mut decoder = Decoder::new(&options);
        let mut bar = LogBar::new(std::slice::from_ref(&request.logs), false)?;
        let mut unmet = request.options.skipped.clone();
        let (mut schema, mut server_id, mut log_bytes, mut last) =
            (span.start.schema.clone(), span.start.server_id, 0, None);
        let reached = span.read(request, &mut driver, &ChunkSizer::single_threaded(), &mut |item: ScanItem| {
            bar.follow(&item);
            if let Some(skipped) = &item.skipped {
                unmet.retain(|gtid| *gtid != skipped.gtid);
                inventory.note_skipped(skipped.tables.as_deref());
            }
            if let Some(chunk) = &item.chunk {
                decoder.run(chunk, &mut inventory)?;
                chunk.release_pages();
                log_bytes += chunk.bytes();
                last = chunk.transactions.last().map(|slice| (slice.transaction.clone(), chunk.segment.log.clone()));
            }
            if let Some(point) = item.resume_point {
                inventory.last_place =
                    point.position().map(|at| format!("{}:{}", at.log, at.offset)).unwrap_or_default();
                (schema, server_id) = (point.schema, point.server_id);
            }
            Ok(())
        })?;
        inventory.doubt.take().map_or(Ok(()), Err)?;
        span.settle_end(request, &mut driver, &reached)?;
        if let Some(gtid) = unmet.first() {
            return Err(Error::usage(format!(
                "--skip {gtid}: the logs have no such transaction between the dump and the end"
            )));
        }
        let last_transaction = last.map(|(last, log)| {
            let gtid = last.gtid.map(|gtid| format!("{gtid}, ")).unwrap_or_default();
            format!("{gtid}committed at {}, which ends at {log}:{}", local_time(last.timestamp), last.end.offset)
        });
        Ok(Self { dump, span, inventory, schema, reached, last_transaction, server_id, log_bytes })
    }

    pub fn progress(&self) -> Progress {
        Progress::new(self.dump.as_ref().map_or(0, |dump| dump.bytes), self.log_bytes)
    }
}

/// Options under which only the rows of these tables are decoded.
pub fn with_tables(options: &ReadOptions, names: &[&TableName]) -> ReadOptions {
    let policy = Policy { filter: Filter::of_tables(names), ..Policy::clone(&options.policy) };
    ReadOptions { policy: Arc::new(policy), ..options.clone() }
}

fn take_ddl(inventory: &mut Inventory, cursor: Cursor, logged: Option<&LoggedQuery>) {
    if let Statement::Definition(cursor) = Statement::classify(cursor)
        && let Some(ddl) = Ddl::parse(cursor)
    {
        if logged.is_some() {
            names_in(&ddl.action, cursor).iter().for_each(|name| inventory.check_case(name));
        }
        inventory.take_ddl(&ddl, cursor, logged);
    }
}

/// The tables and the databases that DDL takes to be there, or makes only if they are not.
fn names_in(action: &Action, cursor: Cursor) -> Vec<TableName> {
    let with_parents = |own: TableName, table: &TableName| {
        Reference::find(table, cursor).into_iter().map(|reference| reference.parent).chain([own]).collect()
    };
    match action {
        Action::CreateTable(create) if create.or_replace || create.if_not_exists => {
            with_parents(create.name.clone(), &create.name)
        }
        Action::CreateTable(create) => with_parents(TableName::new(&create.name.database, ""), &create.name),
        Action::AlterTable(alter) => with_parents(alter.name.clone(), &alter.name),
        Action::Rename { pairs, .. } => pairs.iter().map(|(from, _)| from.clone()).collect(),
        Action::Other(name) => vec![name.clone()],
        Action::CreateDatabase { or_replace: false, .. } => Vec::new(),
        other => other.touches(),
    }
}

impl Emitter for Inventory {
    type Prepared = ();
    const REPLAYS: bool = true;

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    /// Only a sequence's come here.
    fn row(&mut self, _origin: &Origin, _change: &RowChange, _prepared: &()) -> EmitResult {
        Ok(())
    }

    fn query(&mut self, logged: &LoggedQuery) -> EmitResult {
        let cursor = Cursor::new(logged.query.sql, logged.dialect, logged.query.database);
        match Statement::classify(cursor) {
            Statement::Change(cursor) => {
                self.take_statement(logged, cursor).iter().for_each(|name| self.check_case(name))
            }
            _ => take_ddl(self, cursor, Some(logged)),
        }
        Ok(())
    }

    fn left_out(&mut self, table: &Arc<TableName>) {
        self.check_case(table);
        self.note_change(table);
    }
}
