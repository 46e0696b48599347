//! The statements that take back one row change. Each finds its row only while that is as the change left it.

use std::io::Write;
use std::ops::Range;

use super::tables::UndoneTable;
use crate::binlog::Decoded;
use crate::binlog::rows::Cell;
use crate::binlog::value::{Codec, Scratch};
use crate::change::{Image, RowChange, plain_bytes};
use crate::cli::inspect::literal::{Fidelity, Match, write_condition, write_stored, write_string};
use crate::cli::inspect::sql_text::writable;
use crate::sql::quote_identifier;

/// What becomes of a row that has changed since.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Stop,
    Skip,
    Overwrite,
}

/// Once a step has failed, this keeps the later ones from running, even in a client that goes on after errors.
const GUARD: &str = "NOT @stop";

pub struct Step {
    pub sql: Vec<u8>,
    /// It is one of two ways to do the same, so it may find no row.
    pub is_alternative: bool,
}

/// The columns of an update that its undo sets back.
#[derive(Default)]
pub struct Changed {
    /// They must still hold what the update wrote.
    pub checked: Vec<usize>,
    /// The server moves these with every update, so a later value is no conflict, and stays.
    pub clocks: Vec<usize>,
}

impl Changed {
    /// Empty unless the change is an update.
    pub fn of(change: &RowChange, scratch: &mut Scratch) -> Decoded<Self> {
        let mut changed = Self::default();
        let (Some(before), Some(after)) = (&change.before, &change.after) else { return Ok(changed) };
        let layout = &change.table.layout;
        for column in writable(after) {
            if before.has(column) && !differs(before, after, column, scratch)? {
                continue;
            }
            let is_clock = layout.columns[column].auto_updated && !layout.primary_key.contains(&column);
            (if is_clock { &mut changed.clocks } else { &mut changed.checked }).push(column);
        }
        if changed.checked.is_empty() {
            changed.checked = std::mem::take(&mut changed.clocks);
        }
        Ok(changed)
    }
}

/// A partial update of a JSON document is at hand as text, and may have changed nothing.
fn differs(before: &Image, after: &Image, column: usize, scratch: &mut Scratch) -> Decoded<bool> {
    match after.cells[column] {
        Cell::Rebuilt(..) => Ok(plain_bytes(before.true_value(column, scratch)?).as_deref() != after.raw(column)),
        _ => Ok(before.raw(column) != after.raw(column)),
    }
}

/// One column's part of a list in a statement.
struct Item {
    column: usize,
    bytes: Range<usize>,
    starts_list: bool,
}

pub struct StepWriter<'a> {
    table: &'a UndoneTable,
    on_conflict: OnConflict,
    scratch: &'a mut Scratch,
    sql: Vec<u8>,
    items: Vec<Item>,
    pub steps: Vec<Step>,
    /// A column whose value the steps would not restore exactly.
    pub inexact_column: Option<usize>,
}

impl<'a> StepWriter<'a> {
    pub fn new(table: &'a UndoneTable, on_conflict: OnConflict, scratch: &'a mut Scratch) -> Self {
        Self {
            table,
            on_conflict,
            scratch,
            sql: Vec::new(),
            items: Vec::new(),
            steps: Vec::new(),
            inexact_column: None,
        }
    }

    /// The conditions that name the row by its key; nothing if it has none.
    pub fn key_of(&mut self, image: &Image) -> Decoded<Vec<u8>> {
        self.conditions(image, image.table.layout.primary_key.iter().copied(), Match::Key)?;
        self.end_conditions("");
        Ok(std::mem::take(&mut self.sql))
    }

    pub fn undo_update(&mut self, before: &Image, after: &Image, changed: &Changed) -> Decoded<()> {
        let layout = &after.table.layout;
        // A column that is set does not move by ON UPDATE CURRENT_TIMESTAMP, which the definition may not show.
        let may_move =
            |column: usize| matches!(layout.columns[column].sql_type.as_deref(), Some("timestamp" | "datetime"));
        self.begin("UPDATE");
        self.text(" SET ");
        let set = writable(after).filter(|column| changed.checked.contains(column) || may_move(*column));
        self.list(set, |writer, column| {
            let name = writer.name(column);
            let _ = write!(writer.sql, "{name} = ");
            if changed.checked.contains(&column) {
                writer.value(before, column)?;
            } else if changed.clocks.contains(&column) {
                writer.text("IF(");
                write_condition(after, column, Match::Exact, writer.scratch, &mut writer.sql)?;
                writer.text(", ");
                writer.value(before, column)?;
                let _ = write!(writer.sql, ", {name})");
            } else {
                writer.text(&name);
            }
            Ok(())
        })?;
        self.find_row(after, changed.checked.iter().copied())?;
        self.end(" LIMIT 1", false);
        Ok(())
    }

    /// With `checks_children`, rows that have come to refer to it are a conflict, and are not deleted in cascade.
    pub fn undo_insert(&mut self, inserted: &Image, checks_children: bool) -> Decoded<()> {
        self.begin("DELETE FROM");
        self.find_row(inserted, writable(inserted))?;
        let is_checked = |columns: &[(String, usize)]| {
            checks_children && !columns.is_empty() && columns.iter().all(|(_, column)| inserted.has(*column))
        };
        for child in self.table.children.iter().filter(|child| is_checked(&child.columns)) {
            // The inner query lets MySQL take a table that is its own child.
            let _ = write!(self.sql, "NOT EXISTS (SELECT 1 FROM (SELECT 1 FROM {} WHERE ", child.table.quoted());
            for (name, column) in &child.columns {
                let _ = write!(self.sql, "{} = ", quote_identifier(name));
                self.value(inserted, *column)?;
                self.text(" AND ");
            }
            // A row may refer to itself.
            let key = &inserted.table.layout.primary_key;
            if child.table == *inserted.table.name && !key.is_empty() {
                self.text("NOT (");
                self.conditions(inserted, key.iter().copied(), Match::Key)?;
                self.end_conditions(")");
            } else {
                self.end_conditions("");
            }
            self.text(" LIMIT 1 LOCK IN SHARE MODE) AS child) AND ");
        }
        self.end(" LIMIT 1", false);
        Ok(())
    }

    pub fn undo_delete(&mut self, deleted: &Image) -> Decoded<()> {
        let key = &deleted.table.layout.primary_key;
        let overwrites = self.on_conflict == OnConflict::Overwrite && !key.is_empty();
        if overwrites {
            let everything = Changed { checked: writable(deleted).collect(), clocks: Vec::new() };
            self.undo_update(deleted, deleted, &everything)?;
            self.steps.iter_mut().for_each(|step| step.is_alternative = true);
        }
        self.begin("INSERT INTO");
        self.text(" (");
        self.list(writable(deleted), |writer, column| {
            writer.text(&writer.name(column));
            Ok(())
        })?;
        self.text(") SELECT ");
        self.list(writable(deleted), |writer, column| writer.value(deleted, column))?;
        self.text(" FROM DUAL WHERE ");
        if !key.is_empty() {
            let _ = write!(self.sql, "NOT EXISTS (SELECT 1 FROM {} WHERE ", deleted.table.name.quoted());
            self.conditions(deleted, key.iter().copied(), Match::Key)?;
            self.end_conditions(") AND ");
        }
        self.end("", overwrites);
        Ok(())
    }

    fn text(&mut self, text: &str) {
        self.sql.extend_from_slice(text.as_bytes());
    }

    fn name(&self, column: usize) -> String {
        quote_identifier(&self.table.plan.layout.columns[column].name)
    }

    fn value(&mut self, image: &Image, column: usize) -> Decoded<()> {
        if write_stored(image, column, self.scratch, &mut self.sql)? == Fidelity::LosesType {
            self.inexact_column = Some(column);
        }
        Ok(())
    }

    fn begin(&mut self, verb: &str) {
        let _ = write!(self.sql, "{verb} {}", self.table.plan.name.quoted());
    }

    fn list(
        &mut self,
        columns: impl Iterator<Item = usize>,
        mut write: impl FnMut(&mut Self, usize) -> Decoded<()>,
    ) -> Decoded<()> {
        for (index, column) in columns.enumerate() {
            self.text(if index == 0 { "" } else { ", " });
            let start = self.sql.len();
            write(self, column)?;
            self.items.push(Item { column, bytes: start..self.sql.len(), starts_list: index == 0 });
        }
        Ok(())
    }

    /// Each is followed by AND.
    fn conditions(&mut self, image: &Image, columns: impl Iterator<Item = usize>, how: Match) -> Decoded<()> {
        for column in columns {
            write_condition(image, column, how, self.scratch, &mut self.sql)?;
            self.text(" AND ");
        }
        Ok(())
    }

    /// Puts this text in place of the last AND.
    fn end_conditions(&mut self, text: &str) {
        self.sql.truncate(self.sql.len().saturating_sub(" AND ".len()));
        self.text(text);
    }

    /// By its key and the checked columns. With no key, it finds one of the rows that are the same byte for byte.
    fn find_row(&mut self, image: &Image, checked: impl Iterator<Item = usize>) -> Decoded<()> {
        let layout = &image.table.layout;
        self.text(" WHERE ");
        if layout.primary_key.is_empty() {
            return self.conditions(image, writable(image), Match::Exact);
        }
        self.conditions(image, layout.primary_key.iter().copied(), Match::Key)?;
        if self.on_conflict == OnConflict::Overwrite {
            return Ok(());
        }
        // Only text can match its key and still differ.
        let is_found_exactly = |column: &usize| {
            layout.primary_key.contains(column) && !matches!(layout.columns[*column].codec, Codec::Text(_))
        };
        self.conditions(image, checked.filter(|column| !is_found_exactly(column)), Match::Exact)
    }

    fn end(&mut self, after_guard: &str, is_alternative: bool) {
        self.text(GUARD);
        self.text(after_guard);
        let mut sql = std::mem::take(&mut self.sql);
        if self.table.plan.layout.may_hide_generated && !self.items.is_empty() {
            sql = self.without_generated_columns(&sql);
        }
        self.items.clear();
        sql.push(b';');
        self.steps.push(Step { sql, is_alternative });
    }

    /// The same statement, put together by the server from those items whose columns it does not generate.
    fn without_generated_columns(&self, sql: &[u8]) -> Vec<u8> {
        let mut out = b"SET @step = CONCAT(".to_vec();
        let mut end = 0;
        for item in &self.items {
            if item.starts_list {
                out.extend_from_slice(if end == 0 { b"" } else { b"), " });
                write_string(&sql[end..item.bytes.start], &mut out);
                out.extend_from_slice(b", CONCAT_WS(', '");
            }
            let _ = write!(out, ", IF({}, NULL, ", self.table.generated_variable(item.column));
            write_string(&sql[item.bytes.clone()], &mut out);
            out.push(b')');
            end = item.bytes.end;
        }
        out.extend_from_slice(b"), ");
        write_string(&sql[end..], &mut out);
        out.extend_from_slice(b"); PREPARE step FROM @step; EXECUTE step");
        out
    }
}
