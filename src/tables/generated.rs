//! From MariaDB 11, updates and deletes are logged without their generated columns. The source works the values out
//! again from the logged row, in variables of the columns' types. It reads no table, so they are those of that moment.
//! An expression that depends on the session cannot be worked out so. Its value is read from the source's row, which
//! counts only while that has the logged inputs.

use super::model::{Cell, Column, Shape, Tuple, groups, write_value};
use super::source::Source;
use super::target::Spelling;
use super::target::mysql::{MySqlSpelling, declared_type, select_list, selected_values, write_exact_match};
use crate::base::error::{ErrorKind, Result};
use crate::binlog::format::Flavour;
use crate::input::source::server::Answer;
use crate::schema::sql::ddl::DataType;
use crate::schema::sql::{TableName, quote_identifier};

pub struct Generator<'a> {
    shape: &'a Shape,
    inputs: Vec<usize>,
    outputs: Vec<&'a Column>,
    /// Computes and selects the outputs. `None` if they must be read.
    evaluation: Option<String>,
}

impl<'a> Generator<'a> {
    /// `None` if a value that it needs is masked, or if it needs a key and has none.
    pub fn new(shape: &'a Shape) -> Option<Self> {
        let outputs: Vec<_> = shape.columns.iter().filter(|column| column.is_computed()).collect();
        let is_input = |name: &str| outputs.iter().any(|output| output.is_computed_from(name));
        let is_plain_input =
            |&position: &usize| is_input(&shape.columns[position].name) && !shape.columns[position].is_computed();
        let inputs: Vec<_> = (0..shape.columns.len()).filter(is_plain_input).collect();
        let is_masked = shape.columns_at(&inputs).iter().chain(&outputs).any(|column| column.mask.is_some());
        if is_masked || outputs.is_empty() || shape.hidden.iter().any(|name| is_input(name)) {
            return None;
        }
        let assignment = |output: &&Column| {
            let expression = output.generation.as_ref()?.expression.as_ref().filter(|_| shape.can_compute(output))?;
            Some(format!("SET {} = {expression};", quote_identifier(&output.name)))
        };
        let evaluation = outputs.iter().map(assignment).collect::<Option<String>>();
        let evaluation = evaluation.map(|assignments| format!("{assignments}SELECT {};", select_list(&outputs)));
        let key = shape.columns_at(&shape.key);
        let has_key = !key.is_empty() && key.iter().all(|column| column.mask.is_none() && !column.is_computed());
        (evaluation.is_some() || has_key).then_some(Self { shape, inputs, outputs, evaluation })
    }

    /// If not, a row as it was before a change keeps its absent cells.
    pub fn knows_former_values(&self) -> bool {
        self.evaluation.is_some()
    }

    /// The rows with their absent cells filled. `None` if the source refuses to compute them, or has changed since.
    pub fn fill(&self, source: &mut dyn Source, name: &TableName, rows: &[Tuple]) -> Result<Option<Vec<Vec<u8>>>> {
        const BYTES_AT_ONCE: usize = 32 << 10;
        let mut filled = Vec::new();
        for group in groups(rows, BYTES_AT_ONCE) {
            let connection = source.catalog()?.connection();
            let program = match &self.evaluation {
                Some(evaluation) => self.program(evaluation, group),
                None => self.lookups(name, group),
            };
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
                    match column.is_computed().then(|| computed.next()).flatten() {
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

    /// Each finds one row at most, so all are found if the count is right.
    fn lookups(&self, name: &TableName, rows: &[Tuple]) -> Vec<u8> {
        let mut sql = b"BEGIN NOT ATOMIC ".to_vec();
        for row in rows {
            sql.extend_from_slice(
                format!("SELECT {} FROM {} WHERE TRUE", select_list(&self.outputs), name.quoted()).as_bytes(),
            );
            for &position in self.shape.key.iter().chain(&self.inputs) {
                sql.extend_from_slice(b" AND ");
                write_exact_match(&self.shape.columns[position], row.cell(position), &mut sql);
            }
            sql.push(b';');
        }
        sql.extend_from_slice(b"END");
        sql
    }

    fn program(&self, evaluation: &str, rows: &[Tuple]) -> Vec<u8> {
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
            sql.extend_from_slice(evaluation.as_bytes());
        }
        sql.extend_from_slice(b"END");
        sql
    }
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
