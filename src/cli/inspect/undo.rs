//! `binferry sql --undo`. The reversed statements go to a temporary file, which is printed backwards only once the
//! whole range has proved fit to undo.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use super::sql::heading;
use super::sql_text::{PREAMBLE, foreign_key_setting, write_statement};
use crate::binlog::value::Scratch;
use crate::change::{
    DdlChange, EmitResult, Emitter, Operation, Origin, RowChange, StatementChange, Statements, TablePlan,
};
use crate::driver::LogRange;
use crate::error::{Error, Result};
use crate::position::Coordinates;
use crate::read_options::ReadOptions;
use crate::sql::TableName;

const CAUTION: &str = "triggers will fire again when this is applied, and rows that foreign keys deleted or changed in \
    cascade are not in the log, so they are not restored";

struct Reverser {
    /// Records, each followed by its length.
    stack: BufWriter<File>,
    record: Vec<u8>,
    scratch: Scratch,
    /// The transaction of the last change.
    transaction: Option<OpenTransaction>,
    /// That of the last change; `None` before the first.
    skips_foreign_keys: Option<bool>,
    /// The changes to each table.
    changed: BTreeMap<Arc<TableName>, u64>,
    covered: Option<Covered>,
    /// Where each table, or database, had DDL.
    altered: BTreeMap<TableName, String>,
}

struct OpenTransaction {
    end: Coordinates,
    heading: String,
}

/// The transactions that are undone, by their GTIDs or positions.
struct Covered {
    count: u64,
    first: String,
    last: String,
}

fn refusal(name: &TableName, position: &str, reason: &str) -> Error {
    Error::lasting(format!(
        "this range cannot be undone: {name} {reason} (at {position}); narrow it with --from and --to, or \
         leave the table out with EXCLUDE_TABLES"
    ))
}

fn position(origin: &Origin) -> String {
    format!("{}:{}", origin.file, origin.offset)
}

fn no_room(error: io::Error) -> Error {
    Error::temporary_file(&error)
}

impl Reverser {
    fn push(&mut self) -> Result<()> {
        self.record.extend((self.record.len() as u64).to_le_bytes());
        self.stack.write_all(&self.record).map_err(no_room)
    }

    /// A heading goes on the stack after its transaction's statements, so that it comes off before them.
    fn end_transaction(&mut self) -> Result<()> {
        let Some(transaction) = self.transaction.take() else { return Ok(()) };
        self.record = transaction.heading.into_bytes();
        self.push()
    }
}

impl Emitter for Reverser {
    type Prepared = ();

    fn prepare(&self, _table: &Arc<TablePlan>) {}

    fn row(&mut self, origin: &Origin, change: &RowChange, (): &()) -> EmitResult {
        let table = change.table;
        let columns = &change.table.layout.columns;
        let is_partial = [change.before, change.after]
            .iter()
            .flatten()
            .any(|image| (0..columns.len()).any(|index| !image.has(index) && !columns[index].generated));
        let obstacles = [
            (!table.layout.has_names(), "has unknown column names; SCHEMA_FILE or DATABASE_HOST gives them"),
            (
                table.layout.uncertainty.is_some(),
                "has text in an unknown charset; SCHEMA_FILE or DATABASE_HOST gives it",
            ),
            (table.has_masks(), "has masked columns"),
            (is_partial, "has partial row images, as binlog_row_image was not FULL"),
        ];
        if let Some((_, reason)) = obstacles.iter().find(|(holds, _)| *holds) {
            return Err(refusal(&table.name, &position(origin), reason).into());
        }
        // Like a heading, the setting goes on the stack after the statements that it is for.
        if let Some(earlier) = self.skips_foreign_keys.replace(origin.skips_foreign_keys)
            && earlier != origin.skips_foreign_keys
        {
            self.record = foreign_key_setting(earlier).into_bytes();
            self.push()?;
        }
        if self.transaction.as_ref().is_none_or(|open| open.end != origin.transaction.end) {
            self.end_transaction()?;
            self.transaction = Some(OpenTransaction { end: origin.transaction.end, heading: heading(origin) });
            let name = origin.transaction.gtid.as_ref().map_or_else(|| position(origin), ToString::to_string);
            let covered =
                self.covered.get_or_insert_with(|| Covered { count: 0, first: name.clone(), last: String::new() });
            covered.count += 1;
            covered.last = name;
        }
        *self.changed.entry(table.name.clone()).or_default() += 1;
        self.record.clear();
        write_statement(
            &RowChange { table, before: change.after, after: change.before },
            &mut self.scratch,
            &mut self.record,
        )?;
        Ok(self.push()?)
    }

    fn statement(&mut self, origin: &Origin, change: &StatementChange) -> EmitResult {
        let reason = if change.operation == Operation::Truncate {
            "was truncated, which logs no rows"
        } else {
            "has a statement event, which logs no rows"
        };
        Err(refusal(change.name, &position(origin), reason).into())
    }

    fn ddl(&mut self, origin: &Origin, change: &DdlChange) -> EmitResult {
        if change.kind == "DROP DATABASE" || !change.effect.name.table.is_empty() {
            self.altered.extend(
                [&change.effect.name]
                    .into_iter()
                    .chain(&change.effect.renamed_to)
                    .map(|name| (name.clone(), position(origin))),
            );
        }
        Ok(())
    }
}

pub fn undo(mut options: ReadOptions, log_range: LogRange) -> Result<()> {
    let policy = Arc::make_mut(&mut options.policy);
    policy.publishes_ddl = true;
    policy.skips_truncate = false;
    policy.statements = Statements::Publish;
    policy.requires_certainty = true;
    options.reader.requires_start = true;
    let stack = BufWriter::new(tempfile::tempfile().map_err(no_room)?);
    let mut reverser = Reverser {
        stack,
        record: Vec::new(),
        scratch: Scratch::default(),
        transaction: None,
        skips_foreign_keys: None,
        changed: BTreeMap::new(),
        covered: None,
        altered: BTreeMap::new(),
    };
    LogRange { is_exact: true, ..log_range }.emit_to(&options, &mut reverser, |_, _| {})?;
    reverser.end_transaction()?;
    for name in reverser.changed.keys() {
        if let Some(at_position) =
            reverser.altered.get(name).or(reverser.altered.get(&TableName::new(&name.database, "")))
        {
            return Err(refusal(name, at_position, "has DDL"));
        }
    }
    for (name, at_position) in &reverser.altered {
        log::warn!("the DDL on {name} at {at_position} is not undone");
    }
    let Some(Covered { count, first, last }) = reverser.covered else {
        log::warn!(
            "the range holds no row changes; note that --from starts after its GTID, and --to ends with its own"
        );
        return Ok(());
    };

    let covered = if count == 1 {
        format!("the transaction {first}")
    } else {
        format!("{count} transactions, {first} to {last}")
    };
    let tables: Vec<_> = reverser.changed.iter().map(|(name, changes)| format!("{changes} in {name}")).collect();
    log::info!("this undoes {covered}; row changes: {}", tables.join(", "));
    log::warn!("{CAUTION}");
    let stack = reverser.stack.into_inner().map_err(|error| no_room(error.into_error()))?;
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    let setting = if reverser.skips_foreign_keys == Some(true) { foreign_key_setting(true) } else { String::new() };
    write!(out, "-- Caution: {CAUTION}.\n{PREAMBLE}{setting}BEGIN;\n").map_err(Error::output)?;
    pop_all(&stack, |record| out.write_all(record).map_err(Error::output))?;
    out.write_all(b"COMMIT;\n").and_then(|()| out.flush()).map_err(Error::output)
}

/// Reads the file in blocks from its end, and visits each record.
fn pop_all(stack: &File, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut end = stack.metadata().map_err(no_room)?.len();
    // The length of the last record that was met, so that the next block holds it whole.
    let mut wanted = 0;
    let mut block = Vec::new();
    while end > 0 {
        block.resize(end.min(wanted + (256 << 10)) as usize, 0);
        let start = end - block.len() as u64;
        stack.read_exact_at(&mut block, start).map_err(no_room)?;
        let mut rest = &block[..];
        while let Some((before, length)) = rest.split_last_chunk() {
            wanted = u64::from_le_bytes(*length);
            let Some(start) = before.len().checked_sub(wanted as usize) else { break };
            visit(&before[start..])?;
            rest = &before[..start];
            end = end - wanted - 8;
        }
    }
    Ok(())
}
