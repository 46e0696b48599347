//! How the log's rows go into one table that has the source's own definition.

use std::sync::Arc;

use super::waiting_changes::WaitingChanges;
use crate::base::escape::quoted;
use crate::binlog::rows::Cell as LoggedCell;
use crate::binlog::value::{Codec, Scratch, Value, json, json_sql};
use crate::binlog::{Decoded, little_endian};
use crate::change::{EmitResult, Image, TablePlan};
use crate::schema::ColumnDef;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{DataType, IndexKind};
use crate::tables::apply::Followed;
use crate::tables::model::{Cell, Column, Shape, Tuple, write_value};
use crate::tables::target::mysql::write_exact_match;
use crate::tables::target::{Spelling, any_of};

pub struct StagedTable {
    /// Its shape lacks the columns that the server works out.
    pub table: Followed,
    /// For each column of the shape, its position in the log's rows.
    positions: Vec<usize>,
    /// The positions in the shape of the columns that an UPDATE sets to the time, unless it assigns them.
    auto_updated: Vec<usize>,
    /// The same for the columns of MySQL's JSON type.
    documents: Vec<usize>,
    /// The stored generated columns that a session's time zone has a part in, with their positions in the log's rows.
    zoned: Vec<(usize, Column)>,
    /// Whether a foreign key cascades from it, and if so the positions of the columns that those refer to.
    pub referenced: Option<Vec<usize>>,
    /// Of an update, it gets only the values that change.
    pub has_diverged: bool,
    pub replaces_rows: bool,
    pub changes: Option<WaitingChanges>,
    pub highest_id: u64,
    pub scratch: Scratch,
}

pub struct TypedDocument {
    /// The column's position in the shape.
    index: usize,
    /// `None` if no SQL gives the document.
    pub expression: Option<String>,
}

impl StagedTable {
    /// `None` if its definition is not known.
    pub fn of(plan: &TablePlan, place: TableName, can_insert_history: bool) -> Option<Self> {
        let definition = plan.layout.definition.as_ref().filter(|_| plan.layout.has_names())?;
        let is_row_start =
            |column: &ColumnDef| definition.versioned && column.derived_from.is_empty() && !column.row_end;
        let is_given = |position: usize| {
            let column = &definition.columns[position];
            !column.generated || can_insert_history && is_row_start(column)
        };
        let mut shape = Shape::of_columns(plan, is_given)?;
        let positions: Vec<_> = (0..plan.masks.len()).filter(|&position| is_given(position)).collect();
        for (column, &position) in shape.columns.iter_mut().zip(&positions) {
            if let Codec::Text(Some(charset)) = plan.layout.columns[position].codec {
                column.charset = column.charset.filter(|own| *own == charset);
            }
        }
        let is_timestamp = |name: &String| {
            definition
                .position(name)
                .is_some_and(|at| matches!(definition.columns[at].data_type, DataType::Timestamp { .. }))
        };
        let is_zoned = |&position: &usize| {
            let column = &definition.columns[position];
            let converts =
                |name: &String| ["FROM_UNIXTIME", "UNIX_TIMESTAMP"].iter().any(|call| name.eq_ignore_ascii_case(call));
            column.generated
                && column.stored
                && column.derived_from.iter().any(|name| is_timestamp(name) || converts(name))
        };
        // The statement that updates many rows passes a label on by its text.
        let has_twins = |column: &Column| {
            !column.has_distinct_labels() || column.data_type.labels().unwrap_or_default().iter().any(String::is_empty)
        };
        let replaces_rows = definition.versioned || shape.columns.iter().any(has_twins);
        Some(Self {
            zoned: (0..plan.masks.len()).filter(is_zoned).map(|at| (at, Column::of(definition, at, None))).collect(),
            table: Followed { place: Arc::new(place), shape: Arc::new(shape), fingerprint: 0, is_loading: false },
            auto_updated: (0..positions.len())
                .filter(|&index| definition.columns[positions[index]].auto_updated)
                .collect(),
            documents: (0..positions.len())
                .filter(|&index| matches!(plan.layout.columns[positions[index]].codec, Codec::BinaryJson))
                .collect(),
            positions,
            referenced: None,
            has_diverged: false,
            replaces_rows,
            changes: None,
            highest_id: 0,
            scratch: Scratch::default(),
        })
    }

    pub fn unique_indexes(&self) -> usize {
        self.table.shape.indexes.iter().filter(|index| index.kind != IndexKind::Plain).count()
    }

    /// Appends the tuple. Labels go by their numbers, and text as it is stored, since both can have twins.
    #[inline]
    pub fn write_image(&mut self, image: &Image, out: &mut Vec<u8>) -> EmitResult {
        for (column, &position) in self.table.shape.columns.iter().zip(&self.positions) {
            match (image.raw(position), &image.table.layout.columns[position].codec) {
                (None, _) if !image.has(position) => Cell::Absent.write(out),
                (Some(raw), Codec::Enum(_) | Codec::Set(_)) => write_value(Value::Unsigned(little_endian(raw)), out),
                (Some(raw), Codec::Text(Some(charset))) if !charset.is_utf8() && column.charset.is_some() => {
                    (if charset.extends_ascii() && raw.is_ascii() { Cell::Text(raw) } else { Cell::Bytes(raw) })
                        .write(out)
                }
                _ => {
                    let value = image.true_value(position, &mut self.scratch)?;
                    match value {
                        Value::Signed(id) if column.auto_increment => {
                            self.highest_id = self.highest_id.max(id.max(0) as u64)
                        }
                        Value::Unsigned(id) if column.auto_increment => self.highest_id = self.highest_id.max(id),
                        _ => {}
                    }
                    write_value(value, out);
                }
            }
        }
        Ok(())
    }

    /// The JSON values of an image that their text would change. `row` is the image's tuple.
    pub fn typed_documents(&self, image: &Image, row: Tuple) -> Decoded<Vec<TypedDocument>> {
        let mut found = Vec::new();
        for &index in &self.documents {
            let position = self.positions[index];
            let typed = match (image.cells[position], image.raw(position), row.cell(index)) {
                (LoggedCell::Stored(..), Some(stored), _) => Some(json::typed(stored)?),
                // It has come about by a partial update.
                (_, _, Cell::Text(text)) => str::from_utf8(text).ok().and_then(json::typed_from_text),
                _ => None,
            };
            if let Some(typed) = typed.filter(|typed| !json_sql::survives_as_text(typed)) {
                found.push(TypedDocument { index, expression: json_sql::expression(&typed, quoted) });
            }
        }
        Ok(found)
    }

    /// A query that finds the row if the target has worked out the generated values that the source did. `None` if
    /// those cannot differ.
    pub fn proof_of_zone(&mut self, spelling: &dyn Spelling, image: &Image, row: Tuple) -> Decoded<Option<Vec<u8>>> {
        if self.zoned.is_empty() {
            return Ok(None);
        }
        let shape = &self.table.shape;
        let mut sql = format!("SELECT 1 FROM {} WHERE ", self.table.place.quoted()).into_bytes();
        if shape.key.is_empty() || shape.key.iter().any(|&at| row.cell(at) == Cell::Absent) {
            sql.extend_from_slice(b"TRUE");
        } else {
            any_of(spelling, &shape.columns_at(&shape.key), &[row.project(&shape.key)], &mut sql);
        }
        for (position, column) in self.zoned.iter().filter(|(position, _)| image.has(*position)) {
            let mut cell = Vec::new();
            write_value(image.true_value(*position, &mut self.scratch)?, &mut cell);
            sql.extend_from_slice(b" AND ");
            write_exact_match(column, Tuple(&cell).cell(0), &mut sql);
        }
        Ok(Some([&sql, &b" LIMIT 1"[..]].concat()))
    }

    /// Whether the change makes a foreign key act.
    pub fn cascades(&self, before: Option<Tuple>, after: Option<Tuple>) -> bool {
        let (Some(referenced), Some(before)) = (&self.referenced, before) else { return false };
        after
            .is_none_or(|after| referenced.iter().any(|&at| ![Cell::Absent, before.cell(at)].contains(&after.cell(at))))
    }

    /// The one statement for a change, whose tuples may lack cells. `None` if it changes nothing.
    pub fn statement(
        &self,
        spelling: &dyn Spelling,
        [before, after]: [Option<Tuple>; 2],
        documents: &[TypedDocument],
    ) -> Option<Vec<u8>> {
        let (shape, table) = (&self.table.shape, self.table.place.quoted());
        let mut sql = match (before, after) {
            (None, _) => format!("INSERT INTO {table} SET "),
            (_, None) => format!("DELETE FROM {table} "),
            _ => format!("UPDATE {table} SET "),
        }
        .into_bytes();
        if let Some(after) = after {
            let mut has_change = false;
            for (index, (column, cell)) in shape.columns.iter().zip(after.cells()).enumerate() {
                let name = spelling.column_name(&column.name);
                // A dump may have lost the types of a document that stays the same.
                let expression =
                    documents.iter().find(|typed| typed.index == index).and_then(|typed| typed.expression.as_ref());
                let is_due = before.is_none_or(|before| before.cell(index) != cell)
                    || expression.is_some() && !self.has_diverged;
                if cell != Cell::Absent && is_due {
                    has_change = true;
                    sql.extend_from_slice(format!("{name} = ").as_bytes());
                    match expression {
                        Some(expression) => sql.extend_from_slice(expression.as_bytes()),
                        None => spelling.write_literal(column, cell, &mut sql),
                    }
                    sql.push(b',');
                } else if before.is_some() && self.auto_updated.contains(&index) {
                    sql.extend_from_slice(format!("{name} = {name},").as_bytes());
                }
            }
            if !has_change {
                return before.is_none().then(|| format!("INSERT INTO {table} VALUES ()").into());
            }
            sql.pop();
        }
        let Some(before) = before else { return Some(sql) };
        sql.extend_from_slice(b" WHERE ");
        if !shape.key.is_empty() && shape.key.iter().all(|&at| before.cell(at) != Cell::Absent) {
            any_of(spelling, &shape.columns_at(&shape.key), &[before.project(&shape.key)], &mut sql);
            return Some(sql);
        }
        for (column, cell) in shape.columns.iter().zip(before.cells()).filter(|(_, cell)| *cell != Cell::Absent) {
            write_exact_match(column, cell, &mut sql);
            sql.extend_from_slice(b" AND ");
        }
        Some([&sql, &b"TRUE LIMIT 1"[..]].concat())
    }
}
