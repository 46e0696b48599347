//! Rows of JSON objects, printed as an aligned table or as JSON lines.

use serde_json::Value;

use crate::cli::say;
use crate::error::Result;

/// Rows are aligned this many at a time, so that a long listing starts at once and needs little memory.
const BLOCK: usize = 1000;

#[derive(Default)]
pub struct Table {
    as_json: bool,
    widths: Vec<usize>,
    /// Each cell, and whether it is a number.
    rows: Vec<Vec<(String, bool)>>,
}

impl Table {
    pub fn new(as_json: bool) -> Self {
        Self { as_json, ..Self::default() }
    }

    pub fn add(&mut self, row: &Value) -> Result<()> {
        let Some(fields) = row.as_object().filter(|_| !self.as_json) else { return say(row) };
        if self.widths.is_empty() {
            self.widths = vec![0; fields.len()];
            self.rows.push(
                fields.iter().map(|(name, value)| (name.to_uppercase().replace('_', " "), value.is_number())).collect(),
            );
        }
        let cell = |value: &Value| match value {
            // A name or a statement must not move the terminal's cursor.
            Value::String(text) => (text.replace(char::is_control, " "), false),
            Value::Null => ("-".into(), false),
            other => (other.to_string(), true),
        };
        self.rows.push(fields.values().map(cell).collect());
        if self.rows.len() >= BLOCK { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        for row in &self.rows {
            self.widths
                .iter_mut()
                .zip(row)
                .for_each(|(width, (text, _))| *width = text.chars().count().min(80).max(*width));
        }
        self.rows.drain(..).try_for_each(|row| {
            let pad = |((text, is_number), &width): (&(String, bool), &usize)| {
                if *is_number { format!("{text:>width$}") } else { format!("{text:width$}") }
            };
            say(row.iter().zip(&self.widths).map(pad).collect::<Vec<_>>().join("  ").trim_end())
        })
    }
}
