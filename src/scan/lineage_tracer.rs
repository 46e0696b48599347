//! Follows masked columns into the tables that statements copy them to, so that their rules cover the copies too.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::binlog::Decoded;
use crate::binlog::event::{Event, Role};
use crate::binlog::query::{self, Query};
use crate::binlog::table_map::{self, TableMap};
use crate::change::Transaction;
use crate::change::masks::Masks;
use crate::error::Result;
use crate::reader::transaction_events::{ddl_in, each_event};
use crate::schema::{Lineage, Schema, SchemaHistory};
use crate::source::SegmentRange;
use crate::sql::copy::{self, Catalog, Copy};
use crate::sql::ddl::Action;
use crate::sql::{Cursor, Dialect, TableName};

/// Rules out most statements before they are parsed.
fn may_copy(sql: &[u8], dialect: Dialect) -> bool {
    static KEYWORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i-u)\b(select|table|update)\b").expect("the pattern is valid"));
    !copy::copies_nothing(Cursor::new(sql, dialect, "")) && KEYWORD.is_match(sql)
}

struct Tracer<'a> {
    masks: &'a Masks,
    history: &'a mut SchemaHistory,
    transaction: &'a Transaction,
    /// The text of the statement whose rows follow, if it may copy values.
    annotation: Vec<u8>,
    /// The table of a CREATE ... SELECT whose own text has not been seen.
    unexplained: Option<NewTable>,
}

struct NewTable {
    name: TableName,
    columns: Vec<String>,
}

/// Call this before the transaction's rows are handed on.
pub fn trace(
    ranges: &[SegmentRange],
    transaction: &Transaction,
    masks: &Masks,
    history: &mut SchemaHistory,
) -> Result<()> {
    let mut tracer = Tracer { masks, history, transaction, annotation: Vec::new(), unexplained: None };
    each_event(ranges, |events, offset, event| {
        tracer.take(events, event).map_err(|reason| events.segment.undecodable(offset, &reason))
    })?;
    if let Some(table) = tracer.unexplained.take() {
        for column in &table.columns {
            tracer.inherit_by_name(column, &table.name, column);
        }
    }
    Ok(())
}

impl Catalog for Schema {
    fn columns(&self, table: &TableName) -> Option<Vec<copy::Column>> {
        let columns = self.table(table)?.columns.iter();
        Some(columns.map(|column| copy::Column::stored(table, &column.name, column.invisible)).collect())
    }
}

impl Tracer<'_> {
    fn schema(&self) -> &Schema {
        self.history.schema()
    }

    fn take(&mut self, events: &SegmentRange, event: &Event) -> Decoded<()> {
        let flavour = events.segment.format.flavour;
        match event.header.role() {
            Role::Annotation => {
                self.annotation.clear();
                if may_copy(query::annotation(event), Dialect::PLAIN) {
                    self.annotation.extend_from_slice(query::annotation(event));
                }
            }
            Role::TableMap if !self.annotation.is_empty() => {
                let map = TableMap::parse(table_map::split_id(event.body)?.1, flavour)?;
                self.follow_annotation(&TableName::new(map.database, map.table));
            }
            Role::Query => {
                if self.transaction.creates_from_query
                    && let Some(logged) = ddl_in(events, event, self.transaction)?
                    && let Action::CreateTable(create) = logged.ddl.action
                {
                    let columns = create.columns.into_iter().map(|column| column.name).collect();
                    self.unexplained = Some(NewTable { name: create.name, columns });
                }
                let mut inflated = Vec::new();
                let query = Query::parse(event, &mut inflated)?;
                let dialect = Dialect::of(&query, &query.session(), flavour, self.transaction.creates_from_query);
                if may_copy(query.sql, dialect) {
                    for copy in copy::copies_in(Cursor::new(query.sql, dialect, query.database), self.schema(), &[]) {
                        self.follow(&copy);
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The text does not say which database was in use, so each that matters is tried.
    fn follow_annotation(&mut self, target: &TableName) {
        let mut databases: Vec<_> = self.masks.databases().chain([target.database.as_str()]).collect();
        databases.sort_unstable();
        databases.dedup();
        let created = self.unexplained.as_ref().map(|table| table.columns.clone()).unwrap_or_default();
        for database in databases {
            let cursor = Cursor::new(&self.annotation, Dialect::PLAIN, database);
            for mut copy in copy::copies_in(cursor, self.schema(), &created) {
                if copy.target.database.eq_ignore_ascii_case(&target.database)
                    && copy.target.table.eq_ignore_ascii_case(&target.table)
                {
                    copy.target = target.clone();
                    self.unexplained.take_if(|table| table.name == *target);
                    self.follow(&copy);
                }
            }
        }
    }

    fn follow(&mut self, copy: &Copy) {
        for flow in &copy.flows {
            for source in &flow.from {
                self.inherit(&source.table, &source.column, &copy.target, &flow.to);
                if self.may_be_unseen_copy(&source.table, copy) {
                    self.inherit_by_name(&source.column, &copy.target, &flow.to);
                }
            }
        }
        for source in copy.unknown_tables.iter().filter(|source| **source != copy.target) {
            if self.masks.single_out(source, self.schema()) {
                self.inherit_from_unknown_table(source, copy);
            } else if self.may_be_unseen_copy(source, copy) {
                for column in &copy.filled {
                    self.inherit_by_name(column, &copy.target, column);
                }
            }
        }
    }

    /// A row log shows neither temporary tables nor what is put in them, and a view may be older than the log.
    fn may_be_unseen_copy(&self, source: &TableName, copy: &Copy) -> bool {
        let schema = self.schema();
        let is_no_table = schema.database(&source.database).is_some_and(|database| database.has_all_tables);
        schema.table(source).is_none() && schema.lineage(source).is_none() && (is_no_table || copy.creates_target)
    }

    /// Gives the column `to` of the target the mask of `from` in the source, if that has one.
    fn inherit(&mut self, source: &TableName, from: &str, target: &TableName, to: &str) {
        let lineage = self.masks.lineage_of_copy(source, from, to, self.schema());
        if !lineage.is_empty() && self.masks.of(target, to, self.schema()).is_none() {
            log::info!("{target}.{} is masked too, as it gets values of {source}.{from}", to.escape_debug());
            self.history.add_lineage(target, lineage);
        }
    }

    /// Takes `from` to be a copy of any masked column of that name.
    fn inherit_by_name(&mut self, from: &str, target: &TableName, to: &str) {
        let schema = self.history.schema().clone();
        let tables = schema.tables().map(|(name, _)| name.clone()).chain(self.masks.named_tables());
        for source in tables.filter(|source| schema.table(source).is_none_or(|table| table.position(from).is_some())) {
            self.inherit(&source, from, target, to);
        }
    }

    /// The source's masks hold for the target's columns of the same names. If it has none of those, any of its columns
    /// may get the values.
    fn inherit_from_unknown_table(&mut self, source: &TableName, copy: &Copy) {
        let lineage: Lineage = self.schema().lineage(source).cloned().unwrap_or_default();
        self.history.add_lineage(&copy.target, lineage.descended_from(source));
        let is_placed = copy.filled.iter().any(|column| self.masks.of(&copy.target, column, self.schema()).is_some());
        if !is_placed
            && !copy.creates_target
            && let Some(masked) = self.masks.a_named_column(source, self.history.schema())
        {
            for column in &copy.filled {
                self.inherit(source, masked, &copy.target, column);
            }
        }
    }
}
