//! Rows of JSON objects, printed as an aligned table or as JSON lines.

use serde_json::Value;

use crate::base::error::Result;
use crate::base::output::say;

/// Rows are aligned this many at a time, so that a long listing starts at once and needs little memory.
const BLOCK: usize = 1000;
/// A longer cell pushes the rest of its own row aside, and no other.
const WIDEST_COLUMN: usize = 80;

#[derive(Default)]
pub struct Table {
    as_json: bool,
    widths: Vec<usize>,
    rows: Vec<Vec<Cell>>,
}

struct Cell {
    text: String,
    is_number: bool,
}

impl Cell {
    fn heading(key: &str, value: &Value) -> Self {
        Self { text: key.to_uppercase().replace('_', " "), is_number: value.is_number() }
    }

    fn of(value: &Value) -> Self {
        match value {
            // A name or a statement must not move the terminal's cursor.
            Value::String(text) => Self { text: text.replace(char::is_control, " "), is_number: false },
            Value::Null => Self { text: "-".into(), is_number: false },
            other => Self { text: other.to_string(), is_number: true },
        }
    }

    fn padded(&self, width: usize) -> String {
        if self.is_number { format!("{:>width$}", self.text) } else { format!("{:width$}", self.text) }
    }
}

impl Table {
    pub fn new(as_json: bool) -> Self {
        Self { as_json, ..Self::default() }
    }

    pub fn add(&mut self, row: &Value) -> Result<()> {
        let Some(fields) = row.as_object().filter(|_| !self.as_json) else { return say(row) };
        if self.widths.is_empty() {
            self.widths = vec![0; fields.len()];
            self.rows.push(fields.iter().map(|(key, value)| Cell::heading(key, value)).collect());
        }
        self.rows.push(fields.values().map(Cell::of).collect());
        if self.rows.len() >= BLOCK { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        for row in &self.rows {
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = cell.text.chars().count().min(WIDEST_COLUMN).max(*width);
            }
        }
        for row in self.rows.drain(..) {
            let cells: Vec<_> = row.iter().zip(&self.widths).map(|(cell, &width)| cell.padded(width)).collect();
            say(cells.join("  ").trim_end())?;
        }
        Ok(())
    }
}
