//! The body of the script: its lines as they wait on the stack, and the SQL that makes them all or nothing.
//!
//! A client may go on after an error, as it does under `source`. So the script does not count on being ended. The
//! variable `@stop` is 0 until a step fails, every step depends on it, and so does the COMMIT.

use std::io::{self, Write};

use bytes::Buf;

use super::choices::OnConflict;
use super::conflicts::{ChangeSet, Conflicts};
use super::stack::Stack;
use super::steps::{RowCount, Step};
use crate::base::error::{Error, Result};

/// The number of no change.
const NO_CHANGE: u64 = u64::MAX;

/// Under `source`, the session goes on after the script.
pub const SAVE_SESSION: &str = "SET @session_mode = @@sql_mode, @session_zone = @@time_zone, \
    @session_keys = @@foreign_key_checks /*M!100201 , @session_checks = @@check_constraint_checks */;\n";

/// A record of the stack.
pub struct Line<'a> {
    /// The number of the change that it undoes. `None` for a comment or a setting.
    pub change: Option<u64>,
    is_alternative: bool,
    count: RowCount,
    /// The table and the key of its row.
    pub row: &'a [u8],
    sql: &'a [u8],
    proof: &'a [u8],
}

/// Lines are added in the order of the log, and so come out in the order of the script.
pub struct Body {
    stack: Stack,
    pub longest_statement: usize,
}

impl Body {
    pub fn new() -> Result<Self> {
        Ok(Self { stack: Stack::new()?, longest_statement: 0 })
    }

    /// Whole lines.
    pub fn push_text(&mut self, text: &str) -> Result<()> {
        let sql = text.as_bytes();
        self.push(&Line { change: None, is_alternative: false, count: RowCount::Function, row: &[], sql, proof: &[] })
    }

    pub fn push_steps(&mut self, change: u64, row: &[u8], steps: &[Step]) -> Result<()> {
        for &Step { ref sql, is_alternative, ref proof, count } in steps.iter().rev() {
            self.push(&Line { change: Some(change), is_alternative, count, row, sql, proof })?;
        }
        Ok(())
    }

    pub fn push(&mut self, line: &Line) -> Result<()> {
        self.longest_statement = self.longest_statement.max(line.sql.len()).max(line.proof.len());
        let change = line.change.unwrap_or(NO_CHANGE).to_le_bytes();
        let flags = [line.is_alternative.into(), (line.count == RowCount::Variable).into()];
        let [row_length, sql_length] = [line.row, line.sql].map(|part| (part.len() as u64).to_le_bytes());
        self.stack.push(&[&change, &flags, &row_length, &sql_length, line.row, line.sql, line.proof])
    }

    pub fn each_line(&mut self, mut visit: impl FnMut(Line) -> Result<()>) -> Result<()> {
        self.stack.each_newest_first(|mut record| {
            let change = Some(record.get_u64_le()).filter(|&change| change != NO_CHANGE);
            let is_alternative = record.get_u8() == 1;
            let count = if record.get_u8() == 1 { RowCount::Variable } else { RowCount::Function };
            let [row_length, sql_length] = [record.get_u64_le(), record.get_u64_le()];
            let (row, rest) = record.split_at(row_length as usize);
            let (sql, proof) = rest.split_at(sql_length as usize);
            visit(Line { change, is_alternative, count, row, sql, proof })
        })
    }

    /// `with_children` are the changes that have steps for the rows of a cascade.
    pub fn print(
        &mut self,
        conflicts: &Conflicts,
        with_children: &ChangeSet,
        on_conflict: OnConflict,
        out: &mut impl Write,
    ) -> Result<()> {
        out.write_all(b"SET @stop = @reason IS NOT NULL, @skipped = 0;\nBEGIN;\n").map_err(Error::output)?;
        let mut step = 0;
        self.each_line(|line| {
            let Some(change) = line.change else { return out.write_all(line.sql).map_err(Error::output) };
            step += 1;
            let standing = Standing {
                is_conflict: conflicts.changes.contains(change),
                is_one_of_several: conflicts.chained.contains(change) || with_children.contains(change),
            };
            print_step(&line, step, standing, on_conflict, out).map_err(Error::output)
        })?;
        print_ending(step + 1, on_conflict, out).map_err(Error::output)
    }
}

struct Standing {
    is_conflict: bool,
    /// To skip one of several steps that belong together would leave a row as it never should have been.
    is_one_of_several: bool,
}

fn print_step(
    line: &Line,
    step: u64,
    standing: Standing,
    on_conflict: OnConflict,
    out: &mut impl Write,
) -> io::Result<()> {
    let Standing { is_conflict, is_one_of_several } = standing;
    if is_conflict {
        out.write_all(b"-- Conflict: the log has a later change of this row.\n")?;
    }
    if is_conflict && on_conflict == OnConflict::Skip {
        return out.write_all(if line.is_alternative { b"" } else { b"SET @skipped = @skipped + 1;\n" });
    }
    out.write_all(line.sql)?;
    let must_find_row = !line.is_alternative
        && match on_conflict {
            OnConflict::Stop => true,
            OnConflict::Skip => is_one_of_several,
            OnConflict::Overwrite => false,
        };
    let rows = if line.count == RowCount::Variable { "@rows" } else { "ROW_COUNT()" };
    out.write_all(b" SET ")?;
    let mut write = |texts: &[&str]| texts.iter().try_for_each(|text| out.write_all(text.as_bytes()));
    if !must_find_row && !line.is_alternative {
        write(&["@skipped = @skipped + (", rows, " = 0), "])?;
    }
    // After an error the count of rows is -1. A negative number is that of a step whose row reads back otherwise.
    write(&["@stop = IF(@stop OR ", rows, if must_find_row { " >= 1, " } else { " >= 0, " }])?;
    if line.proof.is_empty() {
        return write(&["@stop, ", itoa::Buffer::new().format(step), ");\n"]);
    }
    // The proof takes the mark away in a statement of its own, as that can fail too.
    write!(out, "IF(@stop OR {rows} = 0, @stop, -{step}), {step}); SET @stop = IF(@stop <> -{step}, @stop, IF(")?;
    out.write_all(line.proof)?;
    writeln!(out, ", 0, -{step}));")
}

/// No statement raises an error on a condition in both servers, so a wrong value for sql_mode does it.
fn print_ending(commit_step: u64, on_conflict: OnConflict, out: &mut impl Write) -> io::Result<()> {
    let success = match on_conflict {
        OnConflict::Stop => "'Undone.'",
        OnConflict::Skip => "CONCAT('Undone. Row changes that were skipped as conflicts: ', @skipped)",
        OnConflict::Overwrite => {
            "CONCAT('Undone. Row changes that found nothing to do, or newer rows in the way: ', @skipped)"
        }
    };
    write!(
        out,
        "-- The end: COMMIT if every step went through, and else ROLLBACK and an error.
SET @step = IF(@stop = 0, 'COMMIT', 'DO 0'); PREPARE step FROM @step;
EXECUTE step; SET @stop = IF(@stop OR ROW_COUNT() >= 0, @stop, {commit_step});
DO (SELECT 1 FROM (SELECT 1) AS clears_warnings);
ROLLBACK; SET @outcome = IF(@@warning_count > 0, 'Undone only in tables that cannot roll back: ', 'Nothing was undone: ');
SET @outcome = IF(@stop = 0, {success}, CONCAT(@outcome, COALESCE(@reason, CONCAT('step ', ABS(@stop),
  IF(@stop > 0, ' met a conflict or an error', CONCAT(' stored other values than the log has', @suspects))))));
SELECT @outcome AS binferry;
SET SESSION sql_mode = @session_mode, time_zone = @session_zone, foreign_key_checks = @session_keys /*M!100201 , check_constraint_checks = @session_checks */;
SET SESSION sql_mode = IF(@stop = 0, @session_mode, REPLACE(@outcome, ',', ''));
"
    )
}
