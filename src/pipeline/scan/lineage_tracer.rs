//! Finds the statements that copy values from column to column, so that masks can follow those values.

use std::sync::Arc;

use super::mask_spreader::MaskSpreader;
use super::plain_transactions::{PlainTransactions, Plainness};
use crate::base::error::Result;
use crate::binlog::Decoded;
use crate::binlog::event::{Event, Role};
use crate::binlog::query::{self, Query};
use crate::binlog::table_map::{self, TableMap};
use crate::change::Transaction;
use crate::change::masks::Masks;
use crate::input::reader::ScannedTransaction;
use crate::input::reader::transaction_events::{ddl_in, each_event};
use crate::input::source::SegmentRange;
use crate::schema::sql::ddl::{Action, Ddl, Program, TriggerDdl};
use crate::schema::sql::lineage::{self, Catalog, Copy, SourceColumn};
use crate::schema::sql::reach::only_table;
use crate::schema::sql::{Cursor, Dialect, TableName, readings};
use crate::schema::{ColumnCopy, CopyMaker, Schema, SchemaHistory};

pub struct LineageTracer {
    /// The schema before the next transaction.
    former: Arc<Schema>,
    /// The last schema in which the masks had gone through all standing copies.
    settled: Arc<Schema>,
    /// Under that schema.
    plain: PlainTransactions,
    /// The last of the forerunner's stretches that had a transaction which is not known to be plain under it.
    doubted_stretch: Option<u64>,
}

impl LineageTracer {
    pub fn new(schema: Arc<Schema>) -> Self {
        Self { former: schema, settled: Arc::default(), plain: PlainTransactions::default(), doubted_stretch: None }
    }

    /// Whether it needs no trace, as the first transaction with each of its tables has shown.
    #[inline]
    pub fn knows_as_plain(&self, scanned: &ScannedTransaction, schema: &Arc<Schema>) -> bool {
        scanned.is_like_earlier && self.doubted_stretch != Some(scanned.stretch) && Arc::ptr_eq(&self.settled, schema)
    }

    /// For a transaction that is not traced.
    pub fn pass_over(&mut self, scanned: &ScannedTransaction) {
        self.doubted_stretch = Some(scanned.stretch);
    }

    /// Call this before the transaction's rows are handed on.
    pub fn trace(
        &mut self,
        ranges: &[SegmentRange],
        scanned: &ScannedTransaction,
        masks: &Masks,
        history: &mut SchemaHistory,
    ) -> Result<()> {
        let mut spreader = MaskSpreader { masks, history };
        self.settle(&mut spreader);
        let may_be_plain = Arc::ptr_eq(&self.former, &self.settled) && !scanned.has_ddl;
        let plainness = if may_be_plain { self.plain.judge(ranges, &spreader)? } else { Plainness::Unknown };
        if plainness != Plainness::Unmasked {
            self.doubted_stretch = Some(scanned.stretch);
        }
        if plainness != Plainness::Unknown {
            return Ok(());
        }
        let former = self.former.clone();
        let mut trace = Trace {
            spreader,
            former: &former,
            transaction: &scanned.transaction,
            annotation: Vec::new(),
            changed: Vec::new(),
            unexplained: None,
        };
        each_event(ranges, |events, offset, event| {
            trace.take(events, event).map_err(|reason| events.segment.undecodable(offset, &reason))?;
            self.settle(&mut trace.spreader);
            Ok(())
        })?;
        if let Some(table) = trace.unexplained {
            for column in &table.columns {
                trace.spreader.inherit_by_name(column, &table.name, column);
            }
        }
        if may_be_plain && Arc::ptr_eq(&former, history.schema()) {
            self.plain.learn_as_harmless();
        }
        self.former = history.schema().clone();
        Ok(())
    }

    /// Any change of the schema can give a standing copy a masked column to read, or a new table to write.
    fn settle(&mut self, spreader: &mut MaskSpreader) {
        while !Arc::ptr_eq(&self.settled, spreader.history.schema()) {
            self.settled = spreader.history.schema().clone();
            self.plain = PlainTransactions::default();
            for ColumnCopy { from, to } in self.settled.cascaded_copies() {
                spreader.inherit(&from.table, &from.column, &to.table, &to.column);
            }
            for ColumnCopy { from, to } in self.settled.standing_copies() {
                if let Some(column) = column_meant(to, &self.settled) {
                    spreader.inherit(&from.table, &from.column, &to.table, column);
                }
            }
        }
    }
}

/// `None` for a position that its table does not have.
fn column_meant<'a>(target: &'a SourceColumn, schema: &'a Schema) -> Option<&'a str> {
    let Some(number) = target.column.strip_prefix('@').and_then(|digits| digits.parse::<usize>().ok()) else {
        return Some(&target.column);
    };
    let mut visible = schema.table(&target.table)?.columns.iter().filter(|column| !column.invisible);
    Some(&visible.nth(number.checked_sub(1)?)?.name)
}

impl Catalog for Schema {
    fn columns(&self, table: &TableName) -> Option<Vec<lineage::Column>> {
        if let Some(definition) = self.table(table) {
            let columns = definition.columns.iter();
            return Some(
                columns.map(|column| lineage::Column::stored(table, &column.name, column.invisible)).collect(),
            );
        }
        // Each column of a view is on record as a copy of itself, in order.
        let copies = self.standing_copies_of(&CopyMaker::View(table.clone())).iter();
        let own = copies
            .filter(|copy| copy.from == copy.to)
            .map(|copy| lineage::Column::stored(table, &copy.to.column, false));
        Some(own.collect::<Vec<_>>()).filter(|columns| !columns.is_empty())
    }
}

/// The state of one transaction's trace.
struct Trace<'a> {
    spreader: MaskSpreader<'a>,
    former: &'a Schema,
    transaction: &'a Transaction,
    /// The text of the statement whose rows follow, and the tables of its table maps so far.
    annotation: Vec<u8>,
    changed: Vec<TableName>,
    /// The table of a CREATE ... SELECT whose own text has not been seen.
    unexplained: Option<NewTable>,
}

struct NewTable {
    name: TableName,
    columns: Vec<String>,
}

impl Trace<'_> {
    fn schema(&self) -> &Schema {
        self.spreader.history.schema()
    }

    fn take(&mut self, events: &SegmentRange, event: &Event) -> Decoded<()> {
        let flavour = events.segment.format.flavour;
        match event.header.role() {
            Role::Annotation => {
                query::annotation(event).clone_into(&mut self.annotation);
                self.changed.clear();
            }
            Role::TableMap if !self.annotation.is_empty() => {
                let (database, table) = TableMap::names(table_map::split_id(event.body)?.1)?;
                self.changed.push(TableName::new(database, table));
            }
            Role::Rows | Role::RowsFragment if !self.changed.is_empty() => {
                let changed = std::mem::take(&mut self.changed);
                self.follow_annotation(&changed);
            }
            Role::Query => {
                self.annotation.clear();
                let mut inflated = Vec::new();
                let query = Query::parse(event, &mut inflated)?;
                if only_table(query.sql, query.database).is_some_and(|name| self.spreader.is_unmasked_table(&name)) {
                    return Ok(());
                }
                let dialect = Dialect::of(&query, &query.session(), flavour, self.transaction.creates_from_query);
                let ddl = ddl_in(events, event, self.transaction)?.map(|logged| logged.ddl);
                self.follow_query(&query, dialect, ddl);
            }
            _ => {}
        }
        Ok(())
    }

    fn follow_query(&mut self, query: &Query, dialect: Dialect, ddl: Option<Ddl>) {
        if let Some(Ddl { program: Some(Program { kind, name }), trigger, .. }) = &ddl {
            let subject = if let Some(TriggerDdl::Create(trigger)) = trigger { Some(&trigger.table) } else { None };
            let copies = lineage::copies_in_program(
                Cursor::new(query.sql, dialect, &name.database),
                name,
                subject,
                self.schema(),
            );
            let maker = CopyMaker::Program(kind.keyword().into(), name.clone());
            return self.spreader.history.set_standing_copies(maker, copies.iter().flat_map(column_copies).collect());
        }
        let former = self.former;
        match ddl.as_ref().map(|ddl| &ddl.action) {
            Some(Action::DropTables { names, .. }) => {
                names.iter().for_each(|name| self.spreader.remember(name, former))
            }
            Some(Action::CreateTable(create)) => self.spreader.remember(&create.name, former),
            Some(Action::DropDatabase(database)) => {
                let tables = former.tables().filter(|(name, _)| name.database == former.database_key(database));
                tables.for_each(|(name, _)| self.spreader.remember(name, former));
            }
            _ => {}
        }
        let cursor = Cursor::new(query.sql, dialect, query.database);
        let copies =
            if lineage::copies_nothing(cursor) { Vec::new() } else { lineage::copies_in(cursor, self.schema(), &[]) };
        match (ddl.map(|ddl| ddl.action), &copies[..]) {
            (Some(Action::Other(_)), [view]) => {
                self.spreader.history.set_standing_copies(CopyMaker::View(view.target.clone()), copies_of_view(view));
            }
            (Some(Action::CreateTable(create)), _) if self.transaction.creates_from_query => {
                let columns = create.columns.into_iter().map(|column| column.name).collect();
                self.unexplained = Some(NewTable { name: create.name, columns });
            }
            _ => {}
        }
        for copy in &copies {
            self.spreader.follow(copy);
        }
    }

    /// The text does not say which database was in use, nor how it was read. So each way that matters is tried.
    fn follow_annotation(&mut self, changed: &[TableName]) {
        let Self { spreader, annotation, unexplained, .. } = self;
        if changed.iter().all(|name| spreader.is_unmasked_by_rules(name)) && only_table(annotation, "").is_some() {
            return;
        }
        let schema = spreader.history.schema().clone();
        let mut databases: Vec<_> =
            spreader.masks.databases().chain(changed.iter().map(|name| &*name.database)).collect();
        databases.extend(schema.databases_with_lineage());
        databases.sort_unstable();
        databases.dedup();
        let created = unexplained.as_ref().map(|table| table.columns.clone()).unwrap_or_default();
        let readings = readings(annotation, "");
        for reading in readings.into_iter().filter(|&reading| !lineage::copies_nothing(reading)) {
            let mut copies = Vec::new();
            for database in &databases {
                copies.extend(lineage::copies_in(reading.in_database(database), &*schema, &created));
            }
            let is_same = |a: &TableName, b: &TableName| a.to_string().to_lowercase() == b.to_string().to_lowercase();
            let names_changed_table = copies.iter().any(|copy| changed.iter().any(|name| is_same(name, &copy.target)));
            for mut copy in copies {
                if let Some(target) = changed.iter().find(|name| is_same(name, &copy.target)) {
                    copy.target = target.clone();
                    unexplained.take_if(|table| table.name == *target);
                    spreader.follow(&copy);
                } else if schema.is_view(&copy.target) {
                    spreader.follow(&copy);
                } else if !names_changed_table
                    && copy.target.database == changed[0].database
                    && schema.table(&copy.target).is_none()
                {
                    spreader.follow_through_unknown_view(&copy, &changed[0]);
                }
            }
        }
    }
}

fn column_copies(copy: &Copy) -> impl Iterator<Item = ColumnCopy> {
    copy.flows.iter().flat_map(|flow| {
        let to = SourceColumn { table: copy.target.clone(), column: flow.to.clone() };
        flow.from.iter().map(move |from| ColumnCopy { from: from.clone(), to: to.clone() })
    })
}

/// A view shows its tables' columns, and what is written to one of its own goes to the column that it shows.
fn copies_of_view(view: &Copy) -> Vec<ColumnCopy> {
    let mut copies: Vec<_> = column_copies(view).collect();
    for flow in &view.flows {
        let own = SourceColumn { table: view.target.clone(), column: flow.to.clone() };
        if let [shown] = &flow.from[..] {
            copies.push(ColumnCopy { from: own.clone(), to: shown.clone() });
        }
        if view.unknown_tables.is_empty() {
            copies.push(ColumnCopy { from: own.clone(), to: own });
        }
    }
    copies
}
