//! The rows of one of a dump's INSERT statements.

use std::borrow::Cow;
use std::sync::Arc;

use crate::binlog::charset::Charset;
use crate::change::PrintedRows;
use crate::schema::TableDef;
use crate::sql::ddl::DataType;
use crate::sql::dml::{Detail, Dml, Literal, Term, Tuples};
use crate::sql::{Cursor, Dialect, TableName};

pub struct Insert<'a> {
    pub table: TableName,
    listed: Option<Vec<Cow<'a, str>>>,
    tuples: Tuples<'a>,
    terms: Vec<Term<'a>>,
}

impl<'a> Insert<'a> {
    /// `None` unless it is a plain list of rows.
    pub fn parse(sql: &'a [u8], database: &'a str) -> Option<Self> {
        // In this charset a string keeps its bytes, whether or not they are text.
        let dialect = Dialect { charset: Charset::Binary, ..Dialect::PLAIN };
        let Dml { mut targets, detail: Detail::Tuples { columns, tuples }, .. } =
            Dml::parse(Cursor::new(sql, dialect, database))?
        else {
            return None;
        };
        Some(Self { table: targets.pop()?.table, listed: columns, tuples, terms: Vec::new() })
    }

    /// The positions of the columns that a row gives; `None` if the table lacks one.
    pub fn columns(&self, table: &TableDef) -> Option<Arc<[usize]>> {
        match &self.listed {
            Some(names) => names.iter().map(|name| table.position(name)).collect(),
            None => Some((0..table.columns.len()).filter(|&index| !table.columns[index].invisible).collect()),
        }
    }

    /// Adds the next row, and returns whether there was one. `None` if it is not one literal for each column.
    pub fn read_row(&mut self, table: &TableDef, rows: &mut PrintedRows) -> Option<bool> {
        if !self.tuples.read(&mut self.terms) {
            return Some(false);
        }
        if self.terms.len() != rows.columns.len() {
            return None;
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
