//! Turns the decoder's borrowed changes into ones that own their values.

use std::sync::Arc;

use super::change::{Change, Column, Row, Value};
use crate::base::error::Result;
use crate::binlog::Decoded;
use crate::binlog::position::BinlogName;
use crate::binlog::value::{Scratch, Value as Borrowed};
use crate::change::statement::Field;
use crate::change::{DdlChange, EmitResult, Emitter, Image, Operation, Origin, RowChange, StatementChange, TablePlan};
use crate::schema::sql::TableName;

/// The emitter that hands each change to a closure.
pub struct OwningEmitter<F>(pub F);

impl<F: FnMut(Change) -> Result<()>> Emitter for OwningEmitter<F> {
    type Prepared = Arc<[Column]>;

    fn prepare(&self, table: &Arc<TablePlan>) -> Arc<[Column]> {
        let column = |&index: &usize| {
            let layout = &table.layout.columns[index];
            Column {
                name: layout.name.clone(),
                sql_type: layout.sql_type.clone(),
                nullable: layout.is_nullable,
                in_primary_key: table.layout.primary_key.contains(&index),
            }
        };
        table.published.iter().map(column).collect()
    }

    fn row(&mut self, origin: &Origin, change: &RowChange, columns: &Arc<[Column]>) -> EmitResult {
        let owned = Change {
            before: row_of_image(change.before.as_ref())?,
            after: row_of_image(change.after.as_ref())?,
            columns: columns.clone(),
            from_statement: false,
            ..without_values(origin, &change.table.name, change.operation())
        };
        Ok(self.0(owned)?)
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        let owned = Change {
            before: row_of_fields(change.old),
            after: row_of_fields(change.data),
            ..without_values(origin, change.name, change.operation)
        };
        Ok(self.0(owned)?)
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        Ok(self.0(without_values(origin, &change.effect.name, Operation::Ddl))?)
    }
}

fn without_values(origin: &Origin, name: &TableName, operation: Operation) -> Change {
    let end = origin.transaction.end;
    // An XA transaction can commit in a later file than the one that has its rows.
    let file = match BinlogName::parse(origin.file) {
        Some(log) if log.number != end.file => log.numbered(end.file).name,
        _ => origin.file.to_owned(),
    };
    Change {
        id: origin.id(),
        position: format!("{file}:{}", end.offset),
        gtid: origin.transaction.gtid.as_ref().map(ToString::to_string),
        timestamp: origin.timestamp,
        database: name.database.clone(),
        table: name.table.clone(),
        operation,
        before: Row::default(),
        after: Row::default(),
        columns: Arc::default(),
        from_statement: true,
    }
}

fn row_of_image(image: Option<&Image>) -> Decoded<Row> {
    let mut row = Row::default();
    let Some(image) = image else { return Ok(row) };
    let mut scratch = Scratch::default();
    for &index in image.table.published.iter().filter(|&&index| image.has(index)) {
        row.0.push((image.table.layout.columns[index].name.clone(), owned(image.value(index, &mut scratch)?)));
    }
    Ok(row)
}

fn row_of_fields(fields: &[Field]) -> Row {
    Row(fields.iter().map(|field| (field.name.to_string(), owned(field.literal.value()))).collect())
}

fn owned(value: Borrowed) -> Value {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    match value {
        Borrowed::Null => Value::Null,
        Borrowed::EitherSign(readings) => Value::Text(text(readings)),
        Borrowed::Signed(number) => Value::Signed(number),
        Borrowed::Unsigned(number) => Value::Unsigned(number),
        Borrowed::Float(number) => Value::Float(number),
        Borrowed::Double(number) => Value::Double(number),
        Borrowed::Decimal(digits) => Value::Decimal(text(digits)),
        Borrowed::Temporal(spelled) => Value::Temporal(text(spelled)),
        Borrowed::Text(bytes) | Borrowed::Set(bytes) => Value::Text(text(bytes)),
        Borrowed::NoLabel => Value::Text(String::new()),
        Borrowed::Json(bytes) => Value::Json(text(bytes)),
        Borrowed::Bytes(bytes) | Borrowed::Geometry(bytes) => Value::Bytes(bytes.to_vec()),
    }
}
