//! Follows masked columns into the tables that statements copy them to, so that their rules cover the copies too.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::binlog::Decoded;
use crate::binlog::event::{Event, Role};
use crate::binlog::query::{self, Query};
use crate::binlog::table_map::{self, TableMap};
use crate::change::Transaction;
use crate::change::mask::Masks;
use crate::error::Result;
use crate::reader::transaction_events::{ddl_in, each_event};
use crate::schema::{Lineage, Schema, SchemaHistory};
use crate::source::SegmentRange;
use crate::sql::copy::{Copy, Destination};
use crate::sql::ddl::{Action, Create};
use crate::sql::{Cursor, Dialect, TableName};

/// Rules out most statements before they are parsed.
static MAY_COPY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?is-u)\b(select|table)\b|^(\s|/\*.*?\*/)*update\b").expect("the pattern is valid"));

struct Tracer<'a> {
    masks: &'a Masks,
    history: &'a mut SchemaHistory,
    transaction: &'a Transaction,
    /// A copy whose rows follow. Only their table map says which database it writes to.
    annotated: Option<Copy>,
    /// A CREATE ... SELECT whose own text has not been seen.
    unexplained: Option<Box<Create>>,
}

/// Call this before the transaction's rows are handed on.
pub fn trace(
    ranges: &[SegmentRange],
    transaction: &Transaction,
    masks: &Masks,
    history: &mut SchemaHistory,
) -> Result<()> {
    let mut tracer = Tracer { masks, history, transaction, annotated: None, unexplained: None };
    each_event(ranges, |events, offset, event| {
        tracer.take(events, event).map_err(|reason| events.segment.undecodable(offset, &reason))
    })?;
    if let Some(create) = tracer.unexplained.take() {
        tracer.match_by_name(&create);
    }
    Ok(())
}

impl Tracer<'_> {
    fn take(&mut self, events: &SegmentRange, event: &Event) -> Decoded<()> {
        let flavour = events.segment.format.flavour;
        match event.header.role() {
            Role::Annotation => {
                self.annotated =
                    self.parse(Cursor::new(query::annotation(event), Dialect::PLAIN, ""), query::annotation(event))
            }
            Role::TableMap if self.annotated.is_some() => {
                let map = TableMap::parse(table_map::split_id(event.body)?.1, flavour)?;
                if let Some(mut copy) =
                    self.annotated.take_if(|copy| copy.target.table.eq_ignore_ascii_case(&map.table))
                {
                    copy.target = TableName::new(map.database, map.table);
                    self.unexplained.take_if(|create| create.name == copy.target);
                    self.follow(&copy);
                }
            }
            Role::Query => {
                let mut inflated = Vec::new();
                if self.transaction.creates_from_query
                    && let Some(logged) = ddl_in(events, event, self.transaction)?
                    && let Action::CreateTable(create) = logged.ddl.action
                {
                    self.unexplained = Some(create);
                }
                let query = Query::parse(event, &mut inflated)?;
                let dialect = Dialect::of(&query, &query.session(), flavour, self.transaction.creates_from_query);
                if let Some(copy) = self.parse(Cursor::new(query.sql, dialect, query.database), query.sql) {
                    self.follow(&copy);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn parse(&self, cursor: Cursor, sql: &[u8]) -> Option<Copy> {
        if MAY_COPY.is_match(sql) { Copy::parse(cursor) } else { None }
    }

    fn follow(&mut self, copy: &Copy) {
        for written in &copy.sources {
            // The text that comes with rows does not say which database was in use.
            let mut databases = vec![written.database.as_str()];
            if written.database.is_empty() {
                databases = self.masks.databases().chain([copy.target.database.as_str()]).collect();
            }
            for database in databases {
                let source = TableName::new(database, &written.table);
                if self.masks.concern(&source, self.history.schema()) {
                    let lineage = lineage_from(&source, copy, self.masks, self.history.schema());
                    self.history.add_lineage(&copy.target, lineage);
                }
            }
        }
    }

    /// With no text to go by, a column is taken to come from any masked column of the same name.
    fn match_by_name(&mut self, create: &Create) {
        let schema = self.history.schema().clone();
        let sources = schema.tables().map(|(name, _)| name.clone()).chain(self.masks.named_tables());
        for source in sources.filter(|source| self.masks.concern(source, &schema)) {
            for column in &create.columns {
                if has_column(&schema, &source, &column.name) {
                    let lineage = self.masks.lineage_of_copy(&source, &column.name, &column.name, &schema);
                    self.history.add_lineage(&create.name, lineage);
                }
            }
        }
    }
}

/// True for any name if the table is unknown.
fn has_column(schema: &Schema, table: &TableName, column: &str) -> bool {
    schema.table(table).is_none_or(|table| table.position(column).is_some())
}

fn visible_columns<'a>(schema: &'a Schema, table: &TableName) -> impl Iterator<Item = &'a str> + use<'a> {
    let columns = schema.table(table).into_iter().flat_map(|table| &table.columns);
    columns.filter(|column| !column.invisible).map(|column| column.name.as_str())
}

fn lineage_from(source: &TableName, copy: &Copy, masks: &Masks, schema: &Schema) -> Lineage {
    let mut lineage = Lineage::default();
    let mut add = |from: &str, to: &Destination| {
        let name = match to {
            Destination::Named(name) => Some(name.as_str()),
            Destination::Position(position) => visible_columns(schema, &copy.target).nth(*position),
        };
        let name = name.unwrap_or(from);
        if masks.of(&copy.target, name, schema).is_none() {
            lineage = std::mem::take(&mut lineage).merged(masks.lineage_of_copy(source, from, name, schema));
        }
    };
    for flow in &copy.flows {
        for from in flow.from.iter().filter(|from| has_column(schema, source, from)) {
            add(from, &flow.to);
        }
    }
    if !copy.takes_all {
        return lineage;
    }
    for (position, from) in visible_columns(schema, source).enumerate() {
        // Beside other items, the place of a column of `*` is not worked out.
        let to = if copy.flows.is_empty() { copy.destination(position, from) } else { Destination::Named(from.into()) };
        add(from, &to);
    }
    if schema.table(source).is_none() && masks.single_out(source, schema) && *source != copy.target {
        lineage = lineage.merged(schema.lineage(source).cloned().unwrap_or_default()).descended_from(source);
    }
    lineage
}
