//! The rows of one of a dump's INSERT statements.

use std::borrow::Cow;
use std::sync::Arc;

use crate::binlog::charset::Charset;
use crate::change::PrintedRows;
use crate::schema::TableDef;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::dml::{ListedRows, Literal, Term, Tuples};
use crate::schema::sql::{Cursor, Dialect, TableName};

/// What stands before the rows.
pub struct InsertHead<'a> {
    pub table: TableName,
    pub ignores: bool,
    listed: Option<Vec<Cow<'a, str>>>,
    tuples: Tuples<'a>,
    terms: Vec<Term<'a>>,
}

impl<'a> InsertHead<'a> {
    /// `None` unless a list of rows follows.
    pub fn parse(sql: &'a [u8], database: &'a str) -> Option<Self> {
        // In this charset a string keeps its bytes, whether or not they are text.
        let dialect = Dialect { charset: Charset::Binary, ..Dialect::PLAIN };
        let ListedRows { table, ignores, columns, tuples } = ListedRows::parse(Cursor::new(sql, dialect, database))?;
        Some(Self { table, ignores, listed: columns, tuples, terms: Vec::new() })
    }

    /// The positions of the columns that a row gives; `None` if the table lacks one.
    pub fn columns(&self, table: &TableDef) -> Option<Arc<[usize]>> {
        match &self.listed {
            Some(names) => names.iter().map(|name| table.position(name)).collect(),
            None => Some((0..table.columns.len()).filter(|&index| !table.columns[index].invisible).collect()),
        }
    }

    /// Adds the next row unless it is history, and returns whether there was one. `None` if it is not one literal for
    /// each column, or if something else follows the last.
    pub fn read_row(&mut self, table: &TableDef, rows: &mut PrintedRows) -> Option<bool> {
        if !self.tuples.read(&mut self.terms) {
            return self.tuples.is_at_end().then_some(false);
        }
        if self.terms.len() != rows.columns.len() {
            return None;
        }
        let is_history = |(term, &column): (&Term, &usize)| table.columns[column].row_end && !is_open_end(term);
        if table.versioned && self.terms.iter().zip(rows.columns.iter()).any(is_history) {
            return Some(true);
        }
        for (index, term) in self.terms.iter().enumerate() {
            let is_bit = table.columns[rows.columns[index]].data_type == DataType::Bit;
            match term {
                Term::Literal(Literal::Null) => rows.push_value(None),
                Term::Literal(Literal::Number(digits)) if is_bit => {
                    rows.push_value(Some(&digits.parse::<u64>().ok()?.to_be_bytes()))
                }
                Term::Literal(Literal::Number(text) | Literal::Text(text)) => rows.push_value(Some(text.as_bytes())),
                Term::Literal(Literal::Bytes(bytes)) => rows.push_value(Some(bytes)),
                _ => return None,
            }
        }
        rows.count += 1;
        Some(true)
    }
}

/// Whether a row's period has not ended, in UTC or by transaction ids.
fn is_open_end(row_end: &Term) -> bool {
    const OPEN_ENDS: &[&str] = &["2038-01-19 03:14:07.999999", "2106-02-07 06:28:15.999999", "18446744073709551615"];
    matches!(row_end, Term::Literal(Literal::Number(text) | Literal::Text(text)) if OPEN_ENDS.contains(&&**text))
}
