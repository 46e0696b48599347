//! Writes an entry for each change that answers the question. As a format, it runs on all workers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use documented::DocumentedFieldsOpt;
use serde::Deserialize;

use super::needle::{Needle, Wanted};
use crate::base::error::Result;
use crate::binlog::Decoded;
use crate::binlog::position::Coordinates;
use crate::binlog::value::{Codec, Scratch};
use crate::change::filter::Filter;
use crate::change::{DdlChange, EmitResult, Operation, Origin, Policy, RowChange, StatementChange, TablePlan};
use crate::pipeline::format::{Format, MessageWriter};
use crate::pipeline::message::Encoding;
use crate::recovery::history::Entry;
use crate::schema::sql::{TableName, same_name};

#[derive(Default)]
pub struct Question {
    pub text: String,
    /// Each of these three is empty for all.
    pub tables: Vec<TableName>,
    pub columns: Vec<String>,
    pub operations: Vec<Operation>,
    /// The text may be any part of a value.
    pub matches_inside: bool,
    /// The text is looked for in statements, and not in values.
    pub is_sql: bool,
}

#[derive(Clone)]
pub struct Search {
    shared: Arc<Shared>,
    /// The statement that was last looked into, and whether it has the text.
    last_statement: Option<((Coordinates, u32, u32), bool)>,
}

struct Shared {
    question: Question,
    needle: Needle,
    has_met_table: AtomicBool,
    has_met_column: AtomicBool,
}

#[derive(Deserialize, DocumentedFieldsOpt)]
pub struct NoSettings {}

impl Search {
    pub fn of(question: Question) -> Result<Self> {
        let needle = Needle::new(&question.text, question.matches_inside)?;
        let shared = Shared { question, needle, has_met_table: false.into(), has_met_column: false.into() };
        Ok(Self { shared: Arc::new(shared), last_statement: None })
    }

    /// A stream's filters would only hide changes here, so of `given` only the masks count.
    pub fn policy(&self, given: &Policy) -> Policy {
        let Question { tables, operations, is_sql, .. } = &self.shared.question;
        // Under a filter, a statement that also names another table would lose its text.
        let filter = if tables.is_empty() || *is_sql {
            Filter::default()
        } else {
            Filter::of_tables(&tables.iter().collect::<Vec<_>>())
        };
        Policy {
            filter: Filter { operations: operations.clone(), ..filter },
            masks: given.masks.clone(),
            assumed_charset: given.assumed_charset,
            publishes_ddl: *is_sql && (operations.is_empty() || operations.contains(&Operation::Ddl)),
            ..Policy::default()
        }
    }

    /// Why nothing may have been found.
    pub fn hint(&self) -> &'static str {
        let Shared { question, has_met_table, has_met_column, .. } = &*self.shared;
        if !has_met_table.load(Ordering::Relaxed) {
            if question.tables.is_empty() {
                "it has no change at all"
            } else {
                "it has no change of a table with that name"
            }
        } else if question.is_sql {
            "a statement's text is there only if the server logs it, and if no mask holds it back"
        } else if !has_met_column.load(Ordering::Relaxed) {
            "no changed table has a column with that name"
        } else if question.matches_inside {
            "masked values are never found"
        } else {
            "the text must be a whole value; add --contains for a part of one"
        }
    }

    fn takes(&self, name: &TableName) -> bool {
        let tables = &self.shared.question.tables;
        let is_same =
            |wanted: &TableName| same_name(&wanted.database, &name.database) && same_name(&wanted.table, &name.table);
        let is_taken = tables.is_empty() || tables.iter().any(is_same);
        self.shared.has_met_table.fetch_or(is_taken, Ordering::Relaxed);
        is_taken
    }

    fn takes_column(&self, name: &str) -> bool {
        let columns = &self.shared.question.columns;
        let is_taken = columns.is_empty() || columns.iter().any(|wanted| same_name(wanted, name));
        self.shared.has_met_column.fetch_or(is_taken, Ordering::Relaxed);
        is_taken
    }

    fn is_in_statement(&mut self, origin: &Origin) -> bool {
        let place = (origin.transaction.end, origin.transaction.stamp, origin.statement);
        let known = self.last_statement.filter(|&(last, _)| last == place);
        self.last_statement
            .insert(known.unwrap_or_else(|| (place, self.shared.needle.is_in(origin.sql.to_utf8().as_bytes()))))
            .1
    }

    #[inline]
    fn is_in_row(&self, change: &RowChange, columns: &[(usize, Wanted)], scratch: &mut Scratch) -> Decoded<bool> {
        let needle = &self.shared.needle;
        for image in [&change.before, &change.after].into_iter().flatten() {
            for (column, wanted) in columns {
                let codec = &change.table.layout.columns[*column].codec;
                let may_match = image
                    .raw(*column)
                    .map_or(image.has(*column), |stored| needle.may_be_stored_as(wanted, codec, stored));
                if may_match && needle.matches(wanted, image.true_value(*column, scratch)?) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

fn write(entry: &Entry, message: &mut MessageWriter) {
    serde_json::to_writer(&mut *message.out, entry).expect("an entry is plain data");
}

impl Format for Search {
    const ENCODING: Encoding = Encoding::JSON;
    type Settings = NoSettings;
    /// The columns that can match. `None` if the table is not searched.
    type Table = Option<Vec<(usize, Wanted)>>;

    fn new(_settings: NoSettings) -> Self {
        Self::of(Question::default()).expect("an empty text is not too long")
    }

    /// A masked column is never looked at.
    fn prepare(&self, table: &TablePlan) -> Self::Table {
        let wanted = |&column: &usize| {
            let layout = &table.layout.columns[column];
            let codec: &Codec = &layout.codec;
            (self.takes_column(&layout.name) && table.masks[column].is_none())
                .then(|| Some((column, self.shared.needle.wanted_in(codec)?)))?
        };
        (table.is_published() && self.takes(&table.name)).then(|| table.published.iter().filter_map(wanted).collect())
    }

    #[inline]
    fn row(
        &mut self,
        origin: &Origin,
        change: &RowChange,
        table: &Self::Table,
        message: &mut MessageWriter,
    ) -> EmitResult {
        let Some(columns) = table else { return Ok(()) };
        let is_found = match self.shared.question.is_sql {
            true => self.is_in_statement(origin),
            false => self.is_in_row(change, columns, message.scratch)?,
        };
        if is_found {
            let entry = Entry::of_row(origin, change, message.scratch)?.with_key(change, message.scratch)?;
            write(&entry.in_table(&change.table.name), message);
        }
        Ok(())
    }

    /// Where a statement's values cannot be told apart, it counts if its text has the one that is wanted.
    fn statement(&mut self, origin: &Origin, change: &StatementChange, message: &mut MessageWriter) {
        if !self.takes(change.name) {
            return;
        }
        let Shared { question, needle, .. } = &*self.shared;
        let mut fields = change.data.iter().chain(change.old);
        let is_found = if question.is_sql {
            needle.is_in(origin.sql.to_utf8().as_bytes())
        } else {
            let is_vague = change.operation != Operation::Insert || change.data.is_empty();
            fields.any(|field| self.takes_column(&field.name) && needle.is_given_by(field.literal.value()))
                || is_vague && question.columns.is_empty() && needle.is_value_in(origin.sql.to_utf8().as_bytes())
        };
        if is_found {
            write(&Entry::of_statement(origin, change).in_table(change.name), message);
        }
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange, message: &mut MessageWriter) {
        if change.effect.tables().any(|name| self.takes(name))
            && self.shared.needle.is_in(origin.sql.to_utf8().as_bytes())
        {
            write(&Entry::new(origin, &change.kind.to_string()).in_table(&change.effect.name), message);
        }
    }
}
