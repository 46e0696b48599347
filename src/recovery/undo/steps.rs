//! The statements that take back one row change. Each finds its row only while that is as the change left it, and
//! reads back what it wrote.

use std::io::Write;
use std::ops::Range;

use super::choices::{OnConflict, UndoChoices};
use super::sql_row::{SqlRow, SqlValue};
use super::tables::UndoneTable;
use crate::base::escape::{quoted, sql_string};
use crate::binlog::Decoded;
use crate::binlog::rows::Cell;
use crate::binlog::value::Scratch;
use crate::change::{Image, Operation, RowChange, plain_bytes};
use crate::recovery::literal::{Comparison, Fidelity, Match};
use crate::recovery::sql_text::writable;
use crate::schema::sql::ddl::ReferentialAction;
use crate::schema::sql::{quote_identifier, same_name};

/// Once a step has failed, this keeps the later ones from running, even in a client that goes on after errors.
const GUARD: &str = "NOT @stop";
const USUAL_STEP_BYTES: usize = 1000;

pub struct Step {
    pub sql: Vec<u8>,
    /// Another step can make up for it, so it may find no row.
    pub is_alternative: bool,
    /// A condition that holds if its row has the values of the log afterwards. It may be empty.
    pub proof: Vec<u8>,
    pub count: RowCount,
}

/// Where the number of rows that a step has found is afterwards.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowCount {
    Function,
    Variable,
}

/// Why the steps would not restore a column.
#[derive(Clone, Copy)]
pub enum Flaw {
    /// It has a JSON value that no SQL writes exactly.
    Inexact,
    /// It was dropped or narrowed.
    Lost,
    /// The log does not give its value.
    Unknown,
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

    /// An update that changed nothing needs none.
    pub fn needs_step(&self, change: &RowChange) -> bool {
        change.operation() != Operation::Update || !self.checked.is_empty()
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
    /// The time zone that the steps run in, if the table has stored columns that depend on it.
    zone: Option<String>,
    sql: Vec<u8>,
    items: Vec<Item>,
    pub steps: Vec<Step>,
    pub flaw: Option<(usize, Flaw)>,
}

impl<'a> StepWriter<'a> {
    pub fn new(table: &'a UndoneTable, choices: &UndoChoices) -> Self {
        let zone = || choices.time_zone.as_deref().map_or("@session_zone".into(), quoted);
        Self {
            table,
            on_conflict: choices.on_conflict,
            zone: table.spellings().has_zoned_columns.then(zone),
            sql: Vec::with_capacity(USUAL_STEP_BYTES),
            items: Vec::new(),
            steps: Vec::new(),
            flaw: None,
        }
    }

    fn key(&self) -> &'a [usize] {
        &self.table.plan.layout.primary_key
    }

    fn writable(&self) -> impl Iterator<Item = usize> + use<'a> {
        let columns = &self.table.plan.layout.columns;
        (0..columns.len()).filter(|&column| !columns[column].generated)
    }

    /// The stored generated columns that the row has values of.
    fn stored_columns(&self, row: &SqlRow) -> Vec<usize> {
        let columns = self.table.plan.layout.definition.iter().flat_map(|table| table.columns.iter().enumerate());
        let is_there = |column: usize| row[column].is_some() && self.table.migrations.names[column].is_some();
        columns
            .filter(|&(column, definition)| definition.stored && is_there(column))
            .map(|(column, _)| column)
            .collect()
    }

    /// A stored column that depends on the time zone, and that the row gives nothing to compare with.
    pub fn unproved_column(&self, row: &SqlRow) -> Option<&'a str> {
        self.zone.as_ref()?;
        let names = &self.table.migrations.names;
        let is_proved = |name: &&str| {
            self.stored_columns(row).iter().flat_map(|&column| &names[column]).any(|known| same_name(known, name))
        };
        self.table.zoned_columns().into_iter().find(|name| !is_proved(name))
    }

    /// The table, and the conditions that name the row by its key if it has one.
    pub fn name_of(&mut self, row: Option<&SqlRow>) -> Vec<u8> {
        let zone = self.zone.take();
        self.sql.reserve(USUAL_STEP_BYTES);
        self.text(&self.table.spellings().shown);
        let table_end = self.sql.len();
        row.into_iter().for_each(|row| self.conditions(row, self.key().iter().copied(), Match::Key));
        if self.sql.len() > table_end {
            self.end_conditions("");
        }
        self.zone = zone;
        std::mem::take(&mut self.sql)
    }

    /// With `checks_children`, rows that have come to refer to it are a conflict, and are not emptied in cascade.
    pub fn undo_update(&mut self, before: &SqlRow, after: &SqlRow, changed: &Changed, checks_children: bool) {
        let layout = &self.table.plan.layout;
        let names = &self.table.migrations.names;
        // A column that is set does not move by ON UPDATE CURRENT_TIMESTAMP, which the definition may not show.
        let may_move = |column: usize| {
            names[column].is_some()
                && matches!(layout.columns[column].sql_type.as_deref(), Some("timestamp" | "datetime"))
        };
        self.begin("UPDATE");
        self.text(" SET ");
        let set = self.writable().filter(|column| changed.checked.contains(column) || may_move(*column));
        self.list(set, |writer, column| {
            let name = writer.name(column);
            let _ = write!(writer.sql, "{name} = ");
            if changed.checked.contains(&column) {
                writer.value(before, column);
            } else if changed.clocks.contains(&column) {
                writer.text("IF(");
                writer.conditions(after, [column].into_iter(), Match::Exact);
                writer.end_conditions(", ");
                writer.value(before, column);
                let _ = write!(writer.sql, ", {name})");
            } else {
                writer.text(name);
            }
        });
        self.keep_added_clocks();
        self.find_row(after, changed.checked.iter().copied());
        if checks_children {
            self.exclude_children(after, Some(&changed.checked));
        }
        let sql = self.end(" LIMIT 1");
        let proof = self.proof(before, changed.checked.iter().copied(), Some(after));
        self.steps.push(Step { sql, count: self.row_count(), is_alternative: false, proof });
    }

    fn keep_added_clocks(&mut self) {
        let migrations = &self.table.migrations;
        let clocks = migrations.present.iter().flat_map(|table| &table.columns).filter(|column| column.auto_updated);
        for clock in clocks.filter(|clock| migrations.added.iter().any(|(name, _)| *name == clock.name)) {
            let _ = write!(self.sql, ", {0} = {0}", quote_identifier(&clock.name));
        }
    }

    /// Makes the steps so far optional, and adds one that finds the row as it was, whoever has set it back.
    pub fn accept_undone(&mut self, before: &SqlRow, changed: &Changed) {
        self.steps.iter_mut().for_each(|step| step.is_alternative = true);
        self.begin("SELECT 1 INTO @found FROM");
        self.find_row(before, changed.checked.iter().copied());
        let sql = self.end(" LIMIT 1");
        self.steps.push(Step { sql, count: self.row_count(), is_alternative: false, proof: Vec::new() });
    }

    /// With `checks_children`, rows that have come to refer to it are a conflict, and are not deleted in cascade.
    pub fn undo_insert(&mut self, inserted: &SqlRow, checks_children: bool) {
        self.begin("DELETE FROM");
        let names = &self.table.migrations.names;
        self.find_row(inserted, self.writable().filter(|&column| names[column].is_some()));
        if checks_children {
            self.exclude_children(inserted, None);
        }
        let sql = self.end(" LIMIT 1");
        self.steps.push(Step { sql, count: self.row_count(), is_alternative: false, proof: Vec::new() });
    }

    /// Adds a condition for each foreign key that the step would set off, to the harm of other rows. `updated` is
    /// `None` for a delete.
    fn exclude_children(&mut self, row: &SqlRow, updated: Option<&[usize]>) {
        let table = self.table;
        for child in &table.children {
            let is_set_off = updated.map_or(child.key.on_delete.is_some(), |updated| {
                child.key.on_update == Some(ReferentialAction::SetNull)
                    && child.referenced.iter().flatten().any(|column| updated.contains(column))
            });
            if !is_set_off {
                continue;
            }
            // The inner query lets MySQL take a table that is its own child.
            let _ = write!(self.sql, "NOT EXISTS (SELECT 1 FROM (SELECT 1 FROM {} WHERE ", child.table.quoted());
            match child.referenced.as_ref().filter(|columns| columns.iter().all(|&column| row[column].is_some())) {
                Some(referenced) => {
                    for (name, &column) in child.key.columns.iter().zip(referenced) {
                        let _ = write!(self.sql, "{} = ", quote_identifier(name));
                        self.literal(row, column);
                        self.text(" AND ");
                    }
                }
                None => self.refer_through_parent(row, &child.key.columns, &child.key.parent_columns),
            }
            // A row may refer to itself.
            if child.table == *table.plan.name && !self.key().is_empty() {
                self.text("NOT (");
                self.conditions(row, self.key().iter().copied(), Match::Key);
                self.end_conditions(")");
            } else {
                self.end_conditions("");
            }
            self.text(" LIMIT 1 LOCK IN SHARE MODE) AS child) AND ");
        }
    }

    /// The log lacks the values that the key refers to, so the server looks them up.
    fn refer_through_parent(&mut self, row: &SqlRow, columns: &[String], parent_columns: &[String]) {
        if columns.is_empty() || columns.len() != parent_columns.len() {
            return self.text("TRUE AND ");
        }
        let list = |names: &[String]| names.iter().map(|name| quote_identifier(name)).collect::<Vec<_>>().join(", ");
        let parent = self.table.plan.name.quoted();
        let _ = write!(self.sql, "({}) IN (SELECT {} FROM {parent} AS parent", list(columns), list(parent_columns));
        self.find_row(row, std::iter::empty());
        self.end_conditions(") AND ");
    }

    pub fn undo_delete(&mut self, deleted: &SqlRow) {
        let key = self.key();
        let overwrites = self.on_conflict == OnConflict::Overwrite && !key.is_empty();
        if overwrites {
            let everything = Changed { checked: self.writable().collect(), clocks: Vec::new() };
            self.undo_update(deleted, deleted, &everything, false);
            self.steps.iter_mut().for_each(|step| step.is_alternative = true);
        }
        // A column that has come since gets what the row would have got, though its default may be another now.
        let added = || self.table.migrations.added.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
        let added_names: String = added().map(|(name, _)| format!(", {}", quote_identifier(name))).collect();
        let added_values: String = added().map(|(_, value)| format!(", {}", value.literal)).collect();
        self.begin("INSERT INTO");
        self.text(" (");
        self.list(self.writable(), |writer, column| {
            let name = writer.name(column);
            writer.text(name);
        });
        self.text(&format!("{added_names}) SELECT "));
        self.list(self.writable(), |writer, column| writer.value(deleted, column));
        self.text(&format!("{added_values} FROM DUAL WHERE "));
        if !key.is_empty() {
            let _ = write!(self.sql, "NOT EXISTS (SELECT 1 FROM {} WHERE ", self.table.spellings().quoted);
            self.conditions(deleted, key.iter().copied(), Match::Key);
            self.end_conditions(") AND ");
        }
        let sql = self.end("");
        // With no key, each look reads the whole table. The script's head makes sure that no trigger sets a column.
        let needs_proof = !key.is_empty() || !self.stored_columns(deleted).is_empty();
        let proof = if needs_proof { self.proof(deleted, self.writable(), None) } else { Vec::new() };
        self.steps.push(Step { sql, count: self.row_count(), is_alternative: overwrites, proof });
    }

    /// A condition that holds if a row has these values in the written columns, and in the stored ones. After an
    /// update from `former`, a stored column counts only while the others are as the range left them.
    fn proof(&mut self, row: &SqlRow, written: impl Iterator<Item = usize>, former: Option<&SqlRow>) -> Vec<u8> {
        let zone = self.zone.take();
        self.begin("EXISTS (SELECT 1 FROM");
        let written: Vec<_> = written.collect();
        let on_conflict = std::mem::replace(&mut self.on_conflict, OnConflict::Stop);
        self.find_row(row, written.iter().copied());
        self.on_conflict = on_conflict;
        let stored = self.stored_columns(row);
        if !stored.is_empty() {
            self.text("(");
            let is_untouched = |column: &usize| {
                former.is_some() && !written.contains(column) && self.table.migrations.names[*column].is_some()
            };
            let untouched: Vec<_> = self.writable().filter(is_untouched).collect();
            self.text("(TRUE AND ");
            self.conditions(row, untouched.into_iter(), Match::Exact);
            self.end_conditions(") IS NOT TRUE OR ");
            self.conditions(row, stored.into_iter(), Match::Exact);
            self.end_conditions(") AND ");
        }
        self.end_conditions(")");
        self.zone = zone;
        std::mem::take(&mut self.sql)
    }

    fn row_count(&self) -> RowCount {
        if self.zone.is_some() { RowCount::Variable } else { RowCount::Function }
    }

    fn text(&mut self, text: &str) {
        self.sql.extend_from_slice(text.as_bytes());
    }

    fn name(&mut self, column: usize) -> &'a str {
        if self.table.migrations.names[column].is_none() {
            self.flaw = Some((column, Flaw::Lost));
        }
        &self.table.spellings().columns[column]
    }

    fn known<'r>(&mut self, row: &'r SqlRow, column: usize) -> Option<&'r SqlValue> {
        if row[column].is_none() {
            self.flaw = Some((column, Flaw::Unknown));
        }
        row[column].as_ref()
    }

    /// Writes what stores the value.
    fn value(&mut self, row: &SqlRow, column: usize) {
        let Some(value) = self.known(row, column) else { return };
        if value.fidelity == Fidelity::LosesType {
            self.flaw = Some((column, Flaw::Inexact));
        } else if !self.table.migrations.takes(column, value) {
            self.flaw = Some((column, Flaw::Lost));
        }
        match &value.expression {
            Some(expression) => self.text(expression),
            None => self.literal(row, column),
        }
    }

    fn literal(&mut self, row: &SqlRow, column: usize) {
        let Some(SqlValue { literal, .. }) = self.known(row, column) else { return };
        let is_timestamp = self.table.plan.layout.columns[column].sql_type.as_deref() == Some("timestamp");
        match self.zone.as_ref().filter(|_| is_timestamp && literal != "NULL" && !literal.starts_with("'0000")) {
            Some(zone) => _ = write!(self.sql, "CONVERT_TZ({literal}, '+00:00', {zone})"),
            None => self.text(literal),
        }
    }

    fn begin(&mut self, verb: &str) {
        self.sql.reserve(USUAL_STEP_BYTES);
        [verb, " ", &self.table.spellings().quoted].into_iter().for_each(|text| self.text(text));
    }

    fn list(&mut self, columns: impl Iterator<Item = usize>, mut write: impl FnMut(&mut Self, usize)) {
        for (index, column) in columns.enumerate() {
            self.text(if index == 0 { "" } else { ", " });
            let start = self.sql.len();
            write(self, column);
            self.items.push(Item { column, bytes: start..self.sql.len(), starts_list: index == 0 });
        }
    }

    /// Each is followed by AND.
    fn conditions(&mut self, row: &SqlRow, columns: impl Iterator<Item = usize>, how: Match) {
        for column in columns {
            let Some(value) = self.known(row, column) else { continue };
            let Some(comparison) = value.comparison.or((how == Match::Key).then_some(Comparison::Plain)) else {
                continue;
            };
            let name = self.name(column);
            comparison.write_opening(name, how, &mut self.sql);
            self.literal(row, column);
            self.text(" AND ");
        }
    }

    /// Puts this text in place of the last AND.
    fn end_conditions(&mut self, text: &str) {
        self.sql.truncate(self.sql.len().saturating_sub(" AND ".len()));
        self.text(text);
    }

    /// By its key and the checked columns. With no key, it finds one of the rows that are the same byte for byte.
    fn find_row(&mut self, row: &SqlRow, checked: impl Iterator<Item = usize>) {
        let key = self.key();
        self.text(" WHERE ");
        if key.is_empty() {
            return self.conditions(row, self.writable(), Match::Exact);
        }
        self.conditions(row, key.iter().copied(), Match::Key);
        if self.on_conflict == OnConflict::Overwrite {
            return;
        }
        // Only text can match its key and still differ.
        let is_text = |value: &SqlValue| matches!(value.comparison, Some(Comparison::Text | Comparison::StoredText));
        let may_differ = |column: &usize| !key.contains(column) || row[*column].as_ref().is_some_and(is_text);
        self.conditions(row, checked.filter(may_differ), Match::Exact);
    }

    /// The statements of a step, which leave the session in UTC.
    fn end(&mut self, after_guard: &str) -> Vec<u8> {
        self.text(GUARD);
        self.text(after_guard);
        let mut sql = std::mem::take(&mut self.sql);
        if self.table.plan.layout.may_hide_generated && !self.items.is_empty() {
            sql = self.without_generated_columns(&sql);
        }
        self.items.clear();
        match &self.zone {
            Some(zone) => {
                let opening = format!("SET time_zone = {zone}; ");
                [opening.as_bytes(), &sql, b"; SET @rows = ROW_COUNT(), time_zone = '+00:00';"].concat()
            }
            None => {
                sql.push(b';');
                sql
            }
        }
    }

    /// The same statement, put together by the server from those items whose columns it does not generate.
    fn without_generated_columns(&self, sql: &[u8]) -> Vec<u8> {
        let mut out = b"SET @step = CONCAT(".to_vec();
        let mut end = 0;
        for item in &self.items {
            if item.starts_list {
                out.extend_from_slice(if end == 0 { b"" } else { b"), " });
                sql_string(&sql[end..item.bytes.start], &mut out);
                out.extend_from_slice(b", CONCAT_WS(', '");
            }
            let _ = write!(out, ", IF({}, NULL, ", self.table.generated_variable(item.column));
            sql_string(&sql[item.bytes.clone()], &mut out);
            out.push(b')');
            end = item.bytes.end;
        }
        out.extend_from_slice(b"), ");
        sql_string(&sql[end..], &mut out);
        out.extend_from_slice(b"); PREPARE step FROM @step; EXECUTE step");
        out
    }
}
