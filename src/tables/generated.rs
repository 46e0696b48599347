//! From MariaDB 11, updates and deletes are logged without their generated columns. The source works the values out
//! again from the logged row, in variables of the columns' types. It reads no table, so they are those of that moment.

use super::model::{Cell, Column, Shape, Tuple, groups, write_value};
use super::source::Source;
use super::target::Spelling;
use super::target::mysql::{MySqlSpelling, declared_type, select_list, selected_values};
use crate::base::error::{ErrorKind, Result};
use crate::binlog::format::Flavour;
use crate::input::source::server::Answer;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::quote_identifier;

pub struct Generator<'a> {
    shape: &'a Shape,
    inputs: Vec<usize>,
    outputs: Vec<&'a Column>,
    /// Computes and selects the outputs.
    evaluation: String,
}

impl<'a> Generator<'a> {
    /// `None` if an expression is not known, or a value that it needs is masked.
    pub fn new(shape: &'a Shape) -> Option<Self> {
        let outputs: Vec<_> = shape.columns.iter().filter(|column| is_computed(column)).collect();
        let is_input = |name: &str| outputs.iter().any(|output| output.is_computed_from(name));
        let is_plain_input =
            |&position: &usize| is_input(&shape.columns[position].name) && !is_computed(&shape.columns[position]);
        let inputs: Vec<_> = (0..shape.columns.len()).filter(is_plain_input).collect();
        let is_masked = shape.columns_at(&inputs).iter().chain(&outputs).any(|column| column.mask.is_some());
        if is_masked || outputs.is_empty() || shape.hidden.iter().any(|name| is_input(name)) {
            return None;
        }
        let mut evaluation = String::new();
        for output in &outputs {
            evaluation += &format!(
                "SET {} = {};",
                quote_identifier(&output.name),
                output.generation.as_ref()?.expression.as_ref()?
            );
        }
        evaluation += &format!("SELECT {};", select_list(&outputs));
        Some(Self { shape, inputs, outputs, evaluation })
    }

    /// The rows with their absent cells filled. `None` if the source refuses to compute them.
    pub fn fill(&self, source: &mut dyn Source, rows: &[Tuple]) -> Result<Option<Vec<Vec<u8>>>> {
        const BYTES_AT_ONCE: usize = 32 << 10;
        let mut filled = Vec::new();
        for group in groups(rows, BYTES_AT_ONCE) {
            let connection = source.catalog()?.connection();
            let program = self.program(group);
            // The server would only close the connection, at each try.
            if group.len() == 1
                && connection.value("SELECT @@max_allowed_packet")?.parse().is_ok_and(|most| program.len() >= most)
            {
                return Ok(None);
            }
            let answer = connection.each_row(program, |packet| {
                let Some(row) = rows.get(filled.len()) else { return Ok(()) };
                let mut computed = selected_values(&self.outputs, packet)?.into_iter();
                let mut whole = Vec::new();
                for (column, cell) in self.shape.columns.iter().zip(row.cells()) {
                    match is_computed(column).then(|| computed.next()).flatten() {
                        Some(value) if cell == Cell::Absent => write_value(value, &mut whole),
                        _ => cell.write(&mut whole),
                    }
                }
                filled.push(whole);
                Ok(())
            })?;
            if let Answer::Refused(refusal) = answer {
                let error = refusal.into_error(&connection.address);
                return if error.kind() == ErrorKind::Unavailable { Err(error) } else { Ok(None) };
            }
        }
        Ok(Some(filled).filter(|filled| filled.len() == rows.len()))
    }

    fn program(&self, rows: &[Tuple]) -> Vec<u8> {
        let mut sql = b"BEGIN NOT ATOMIC ".to_vec();
        for column in self.shape.columns_at(&self.inputs).iter().chain(&self.outputs) {
            sql.extend_from_slice(
                format!("DECLARE {} {};", quote_identifier(&column.name), type_on_source(column)).as_bytes(),
            );
        }
        for row in rows {
            for &position in &self.inputs {
                let column = &self.shape.columns[position];
                sql.extend_from_slice(format!("SET {} = ", quote_identifier(&column.name)).as_bytes());
                MySqlSpelling.write_literal(column, row.cell(position), &mut sql);
                sql.push(b';');
            }
            sql.extend_from_slice(self.evaluation.as_bytes());
        }
        sql.extend_from_slice(b"END");
        sql
    }
}

/// The period columns of a versioned table count as generated, and are always in the log.
fn is_computed(column: &Column) -> bool {
    column.generation.as_ref().is_some_and(|generation| {
        !generation.expression.as_deref().is_some_and(|expression| ["ROW START", "ROW END"].contains(&expression))
    })
}

/// The source rounds a `FLOAT(M,D)` as it stores it.
fn type_on_source(column: &Column) -> String {
    let declared = declared_type(column, Flavour::MariaDb, column.collation.as_deref());
    match column.data_type {
        DataType::Float | DataType::Double if column.precision > 0 => {
            format!("{declared}({},{})", column.precision, column.scale)
        }
        _ => declared,
    }
}
