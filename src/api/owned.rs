//! Changes that own their values.

use std::sync::Arc;

use crate::binlog::Decoded;
use crate::binlog::value::{self as stored, Scratch};
use crate::change::statement::Field;
use crate::change::{
    ChangeId, DdlChange, EmitResult, Emitter, Image, Operation, Origin, RowChange, StatementChange, TablePlan,
};
use crate::error::Result;
use crate::position::BinlogName;
use crate::sql::TableName;

/// A column's value, as SELECT would have shown it.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// SQL's NULL.
    Null,
    /// A signed integer column.
    Signed(i64),
    /// An unsigned integer, `BIT` or `YEAR` column.
    Unsigned(u64),
    /// `FLOAT`.
    Float(f32),
    /// `DOUBLE`.
    Double(f64),
    /// `DECIMAL` at its scale, or any number in a statement's text.
    Decimal(String),
    /// A date or time as the server spells it, which need not be a valid one; `TIMESTAMP` in UTC.
    Temporal(String),
    /// Text, an `ENUM` label, `SET` labels joined by commas, a `UUID` or an address.
    Text(String),
    /// The text of a JSON column.
    Json(String),
    /// A binary string, a `VECTOR`, or geometry as its SRID and WKB.
    Bytes(Vec<u8>),
}

/// Columns in table order. One that the log leaves out is absent, which is not [`Value::Null`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row(Vec<(String, Value)>);

impl Row {
    /// The value of the column with this name.
    pub fn get(&self, column: &str) -> Option<&Value> {
        self.iter().find(|(name, _)| *name == column).map(|(_, value)| value)
    }

    /// Names and values. Columns whose names are unknown are called `@1`, `@2` and so on.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

/// One committed change.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// Its id, the same at every reading.
    pub id: ChangeId,
    /// `FILE:OFFSET` of the end of its transaction.
    pub position: String,
    /// Its transaction's GTID, if the log has them.
    pub gtid: Option<String>,
    /// When its statement began, in Unix seconds.
    pub timestamp: u32,
    /// The database of its table.
    pub database: String,
    /// Empty if the log does not say, as for the call of a stored function.
    pub table: String,
    /// What it does.
    pub operation: Operation,
    /// The row before an update or a delete.
    pub before: Row,
    /// The row after an insert or an update.
    pub after: Row,
    /// It was logged as SQL text, so the rows hold only what that text says.
    pub from_statement: bool,
}

/// The emitter that hands each change to a closure.
pub(super) struct Collector<F>(pub F);

fn owned(value: stored::Value) -> Value {
    use stored::Value as Stored;
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match value {
        Stored::Null => Value::Null,
        Stored::Signed(number) => Value::Signed(number),
        Stored::Unsigned(number) => Value::Unsigned(number),
        Stored::Float(number) => Value::Float(number),
        Stored::Double(number) => Value::Double(number),
        Stored::Decimal(digits) => Value::Decimal(text(digits)),
        Stored::Temporal(spelled) => Value::Temporal(text(spelled)),
        Stored::Text(bytes) | Stored::Set(bytes) => Value::Text(text(bytes)),
        Stored::NoLabel => Value::Text(String::new()),
        Stored::Json(bytes) => Value::Json(text(bytes)),
        Stored::Bytes(bytes) | Stored::Geometry(bytes) => Value::Bytes(bytes.to_vec()),
    }
}

fn row_of(image: Option<&Image>) -> Decoded<Row> {
    let Some(image) = image else { return Ok(Row::default()) };
    let mut scratch = Scratch::default();
    let present = image.table.published.iter().filter(|&&at| image.has(at));
    present
        .map(|&at| Ok((image.table.layout.columns[at].name.clone(), owned(image.value(at, &mut scratch)?))))
        .collect::<Decoded<_>>()
        .map(Row)
}

impl<F: FnMut(Change) -> Result<()>> Collector<F> {
    fn hand_over(
        &mut self,
        origin: &Origin,
        name: &TableName,
        operation: Operation,
        [before, after]: [Row; 2],
        from_statement: bool,
    ) -> EmitResult {
        let commit = origin.commit;
        // An XA transaction commits in a later file than the one that has its rows.
        let file = BinlogName::parse(origin.file)
            .filter(|log| log.number != commit.file)
            .map_or(origin.file.to_owned(), |log| log.numbered(commit.file).name);
        let (position, gtid) = (format!("{file}:{}", commit.offset), commit.gtid.as_ref().map(ToString::to_string));
        let TableName { database, table } = name.clone();
        Ok(self.0(Change {
            id: origin.id(),
            position,
            gtid,
            timestamp: origin.timestamp,
            database,
            table,
            operation,
            before,
            after,
            from_statement,
        })?)
    }
}

impl<F: FnMut(Change) -> Result<()>> Emitter for Collector<F> {
    type Prepared = ();

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    fn row(&mut self, origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        self.hand_over(
            origin,
            &change.table.name,
            change.operation(),
            [row_of(change.before.as_ref())?, row_of(change.after.as_ref())?],
            false,
        )
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        let row = |fields: &[Field]| {
            Row(fields.iter().map(|field| (field.name.to_string(), owned(field.literal.value()))).collect())
        };
        self.hand_over(origin, change.name, change.operation, [row(change.old), row(change.data)], true)
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        self.hand_over(origin, &change.effect.name, Operation::Ddl, Default::default(), true)
    }
}
