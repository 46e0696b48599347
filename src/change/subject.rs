//! Fills templates for one message.

use std::borrow::Cow;

use super::addressing::{Addressing, Outbox, OutboxColumn, Part, Template, word};
use crate::base::error::{Error, Remedy};
use crate::binlog::value::{Scratch, Value};
use crate::change::{EmitError, EmitResult, Operation, RowChange, StatementChange, plain_bytes, plain_text};
use crate::schema::sql::{TableName, same_name};

const LOG_WHOLE_ROWS: Remedy = Remedy::new(
    "Set binlog_row_image=FULL on the server, and take a column that is not generated. To get past this row, run once \
     without the setting that names it",
);
const LOG_ROWS: Remedy =
    Remedy::new("Set binlog_format=ROW on the server. To get past this change, set STATEMENT_EVENTS=skip");

/// Kafka's limit, which is below AMQP's.
const LONGEST_ADDRESS: usize = 249;
const LONGEST_HEADER: usize = 1024;

/// What a message is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub name: &'a TableName,
    pub operation: Operation,
    /// `None` if it is about a whole table, or about rows that are not known.
    pub row: Option<&'a RowChange<'a>>,
    /// The row stands for any number of rows, and has only some of their values.
    pub is_partial: bool,
}

enum Filling<'a> {
    Text(Cow<'a, [u8]>),
    /// One of the words that stand for no value.
    Lacking(&'static [u8]),
}

impl<'a> Subject<'a> {
    pub fn whole(name: &'a TableName, operation: Operation) -> Self {
        Self { name, operation, row: None, is_partial: true }
    }

    /// The newest value, as it is published.
    #[inline]
    fn filling<'s>(self, column: &str, scratch: &'s mut Scratch) -> Result<Filling<'s>, EmitError>
    where
        'a: 's,
    {
        let Some(row) = self.row else { return Ok(Filling::Lacking(word::ALL)) };
        let Some(index) = row.table.addressed.position(column) else { return Ok(Filling::Lacking(word::NO_COLUMN)) };
        match row.latest(index) {
            Some(image) => {
                Ok(plain_bytes(image.value(index, scratch)?).map_or(Filling::Lacking(word::NULL), Filling::Text))
            }
            None if self.is_partial => Ok(Filling::Lacking(word::ALL)),
            None => Err(unlogged(column, self.name)),
        }
    }

    /// `None` for NULL, and if the table has no such column.
    pub fn value<'s>(self, column: &str, scratch: &'s mut Scratch) -> Result<Option<Value<'s>>, EmitError>
    where
        'a: 's,
    {
        let Some((row, index)) = self.row.and_then(|row| Some((row, row.table.addressed.position(column)?))) else {
            return Ok(None);
        };
        let image = row.latest(index).ok_or_else(|| unlogged(column, self.name))?;
        Ok(Some(image.value(index, scratch)?).filter(|value| !matches!(value, Value::Null)))
    }
}

fn unlogged(column: &str, table: &TableName) -> EmitError {
    let problem = format!(
        "a route, a header or the outbox takes the column {}, and the log does not give it for a row of {table}",
        column.escape_debug()
    );
    Error::lasting(problem).with_remedy(LOG_WHOLE_ROWS).into()
}

impl Addressing {
    #[inline]
    pub fn write_address(&self, subject: Subject, scratch: &mut Scratch, out: &mut Vec<u8>) -> EmitResult {
        let own = self.ddl_address.as_ref().filter(|_| subject.operation == Operation::Ddl);
        let Some(Template(parts)) = own.or(self.address.as_ref()) else { return Ok(()) };
        // A transaction's start or end is of no table.
        let names_table = |part: &Part| matches!(part, Part::Database | Part::Table | Part::Column { .. });
        if subject.operation == Operation::Transaction && parts.iter().any(names_table) {
            return self.write_topic(subject, scratch, out);
        }
        let (start, mut has_value) = (out.len(), self.outbox.is_some());
        for part in parts {
            match part {
                Part::Column { name, .. } => {
                    has_value = true;
                    match subject.filling(name, scratch)? {
                        Filling::Text(text) => word::write(&text, out),
                        Filling::Lacking(word) => out.extend_from_slice(word),
                    }
                }
                _ => self.write_name(part, subject, scratch, out)?,
            }
        }
        if has_value && out.len() - start > LONGEST_ADDRESS {
            let whole = String::from_utf8_lossy(&out.split_off(start)).into_owned();
            out.extend_from_slice(&whole.as_bytes()[..whole.floor_char_boundary(200)]);
            word::write_hashed(whole.as_bytes(), out);
        }
        Ok(())
    }

    /// Values stay as they are. `None` if the subject lacks one.
    pub fn header(
        &self,
        Template(parts): &Template,
        subject: Subject,
        scratch: &mut Scratch,
    ) -> Result<Option<Vec<u8>>, EmitError> {
        let mut value = Vec::new();
        for part in parts {
            match part {
                Part::Column { name, .. } => match subject.filling(name, scratch)? {
                    Filling::Text(text) if text.len() > LONGEST_HEADER || text.starts_with(word::HASHED) => {
                        word::write_hashed(&text, &mut value)
                    }
                    Filling::Text(text) => value.extend_from_slice(&text),
                    Filling::Lacking(_) => return Ok(None),
                },
                _ => self.write_name(part, subject, scratch, &mut value)?,
            }
        }
        Ok(Some(value))
    }

    #[inline]
    fn write_name(&self, part: &Part, subject: Subject, scratch: &mut Scratch, out: &mut Vec<u8>) -> EmitResult {
        let text = match part {
            Part::Text(text) => text,
            Part::Database => &subject.name.database[..],
            Part::Table => &subject.name.table,
            Part::Type => subject.operation.name(),
            Part::Topic | Part::Column { .. } => return self.write_topic(subject, scratch, out),
        };
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    /// An application chooses its events' topics, so their dots stay.
    pub fn write_topic(&self, subject: Subject, scratch: &mut Scratch, out: &mut Vec<u8>) -> EmitResult {
        if let Some(outbox) = &self.outbox {
            out.extend_from_slice(Outbox::TOPIC_PREFIX.as_bytes());
            match subject.filling(outbox.column(OutboxColumn::AggregateType), scratch)? {
                Filling::Text(text) => out.extend_from_slice(&text),
                Filling::Lacking(word) => out.extend_from_slice(word),
            }
        } else if let Some(topic_of) = &self.topics {
            out.extend_from_slice(topic_of(subject.name, subject.operation).as_bytes());
        }
        Ok(())
    }

    /// Whether an update takes its row from one route to another.
    #[inline]
    pub fn is_move(&self, change: &RowChange, scratch: &mut Scratch) -> Result<bool, EmitError> {
        let (Some(before), Some(after)) = (&change.before, &change.after) else { return Ok(false) };
        for name in self.routing_columns() {
            let Some(column) = change.table.addressed.position(name).filter(|&column| after.has(column)) else {
                continue;
            };
            if !before.has(column) {
                return Err(unlogged(name, &change.table.name));
            } else if change.differs(column)
                && plain_text(before.value(column, scratch)?) != plain_text(after.value(column, scratch)?)
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// SQL text does not say for certain which values its rows have.
    pub fn require_no_routing_value(&self, change: &StatementChange) -> EmitResult {
        let may_have = |name: &&str| {
            let mut names = change
                .definition
                .iter()
                .flat_map(|table| &table.columns)
                .flat_map(|column| column.former_names.iter().chain([&column.name]));
            change.definition.is_none() || names.any(|own| same_name(own, name))
        };
        match self.routing_columns().find(may_have).filter(|_| change.operation != Operation::Truncate) {
            Some(name) => {
                let problem = format!(
                    "a route takes the column {}, and a change of {} is logged as SQL text",
                    name.escape_debug(),
                    change.name
                );
                Err(Error::lasting(problem).with_remedy(LOG_ROWS).into())
            }
            None => Ok(()),
        }
    }
}
