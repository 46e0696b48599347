//! Reads the range and what follows it, and prints the script.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use super::conflicts::{Conflicts, Touches};
use super::head::{Findings, listed};
use super::later::LaterChanges;
use super::reverser::{Covered, Reverser};
use super::script::{Body, SAVE_SESSION};
use super::steps::OnConflict;
use super::tables::{Tables, refusal};
use crate::change::filter::Filter;
use crate::change::{Policy, Statements};
use crate::cli::inspect::sql_text::{PREAMBLE, foreign_key_setting};
use crate::cli::progress::LogBar;
use crate::driver::{LogRange, Remainder};
use crate::error::{Error, Result};
use crate::read_options::ReadOptions;
use crate::scan::ScanItem;
use crate::sql::TableName;
use crate::sql::ddl::{Trigger, TriggerDdl};

/// What is taken from the scan beside its changes.
struct Onlooker {
    bar: LogBar,
    triggers: BTreeMap<TableName, Trigger>,
    reached: String,
    cautions: Vec<String>,
}

impl Onlooker {
    fn see(&mut self, item: &ScanItem) {
        self.bar.follow(item);
        match &item.trigger {
            Some(TriggerDdl::Create(trigger)) => _ = self.triggers.insert(trigger.name.clone(), trigger.clone()),
            Some(TriggerDdl::Drop(name)) => _ = self.triggers.remove(name),
            None => {}
        }
        if let Some(position) = item.resume_point.as_ref().and_then(|point| point.position()) {
            self.reached = position.to_string();
        }
    }
}

pub fn undo(mut options: ReadOptions, log_range: LogRange, on_conflict: OnConflict) -> Result<()> {
    let policy = Arc::make_mut(&mut options.policy);
    policy.publishes_ddl = true;
    policy.skips_truncate = false;
    policy.statements = Statements::Publish;
    policy.requires_certainty = true;
    options.reader.requires_start = true;
    let log_range = LogRange { is_exact: true, ..log_range };

    let bar = LogBar::new(&log_range.sources, false)?;
    let mut onlooker = Onlooker { bar, triggers: BTreeMap::new(), reached: String::new(), cautions: Vec::new() };
    let mut reverser = Reverser::new(on_conflict)?;
    let remainder = log_range.emit_to(&options, &mut reverser, |item, reverser| {
        onlooker.see(item);
        if let Some(chunk) = &item.chunk {
            reverser.schema = chunk.schema.clone();
        }
    })?;
    reverser.end_transaction()?;
    onlooker.cautions = cautions_of_range(&reverser, &log_range, &options)?;
    let (Some(covered), Some(remainder)) = (&reverser.covered, remainder) else {
        drop(onlooker.bar);
        return report_nothing_to_undo(&reverser, &onlooker.cautions);
    };
    let covered = describe(covered);
    let Reverser { mut body, mut touches, tables, skips_foreign_keys, .. } = reverser;
    read_later_changes(remainder, &options, &tables, &mut touches, &mut onlooker)?;
    let conflicts = touches.into_conflicts()?;

    let Onlooker { bar, triggers, reached, cautions } = onlooker;
    drop(bar);
    let findings = Findings {
        covered,
        tables: &tables,
        on_conflict,
        conflict_count: conflicts.changes.count,
        searched_to: reached,
        triggers: &triggers,
        longest_statement: body.longest_statement,
        cautions,
    };
    log::info!("{}", findings.summary());
    for caution in findings.all_cautions() {
        log::warn!("{caution}");
    }
    let comments = findings.comments(&describe_conflicts(&mut body, &conflicts)?);
    let setting = if skips_foreign_keys { foreign_key_setting(true) } else { String::new() };
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    write!(out, "{comments}{SAVE_SESSION}{PREAMBLE}{setting}{}", findings.checks()).map_err(Error::output)?;
    body.print(&conflicts, on_conflict, &mut out)?;
    out.flush().map_err(Error::output)
}

fn describe(Covered { count, first, last }: &Covered) -> String {
    if *count == 1 { format!("the transaction {first}") } else { format!("{count} transactions, {first} to {last}") }
}

/// Refuses a range with DDL on a table that the script would change.
fn cautions_of_range(reverser: &Reverser, log_range: &LogRange, options: &ReadOptions) -> Result<Vec<String>> {
    for name in reverser.tables.keys() {
        let database = TableName::new(&name.database, "");
        if let Some(position) = reverser.altered.get(name).or(reverser.altered.get(&database)) {
            return Err(refusal(name, position, "has DDL"));
        }
    }
    let not_undone = |(name, position)| format!("the DDL on {name} at {position} is not undone");
    let mut cautions: Vec<_> = reverser.altered.iter().map(not_undone).collect();
    if !reverser.left_out.is_empty() {
        let tables = listed(&reverser.left_out);
        cautions.push(format!("this is only a part of the range: the filters leave out changes of {tables}"));
    }
    if log_range.from.is_none() {
        cautions
            .push("with no --from, the range starts with the oldest log at hand; purged ones are not undone".into());
    }
    if !options.reader.accepted_gaps.is_empty() {
        cautions.push("ACCEPT_GAP is set, so changes in such a gap are neither undone nor seen as conflicts".into());
    }
    Ok(cautions)
}

fn report_nothing_to_undo(reverser: &Reverser, cautions: &[String]) -> Result<()> {
    if !reverser.left_out.is_empty() {
        return Err(Error::usage(format!(
            "the filters leave out every change of the range, which are of {}; check INCLUDE_TABLES and the other \
             filters, also in .env",
            listed(&reverser.left_out)
        )));
    }
    for caution in cautions {
        log::warn!("{caution}");
    }
    log::warn!("the range holds no row changes; note that --from starts after its GTID, and --to ends with its own");
    Ok(())
}

/// A log that cannot be read to its end does not stand in the way, as the script checks each row too.
fn read_later_changes(
    remainder: Remainder,
    options: &ReadOptions,
    tables: &Tables,
    touches: &mut Touches,
    onlooker: &mut Onlooker,
) -> Result<()> {
    let names: Vec<_> = tables.keys().map(Arc::as_ref).collect();
    let policy = Policy { filter: Filter::of_tables(&names), publishes_ddl: true, ..Policy::default() };
    let options = ReadOptions { policy: Arc::new(policy), ..options.clone() };
    let mut later = LaterChanges::new(tables, touches);
    if let Err(error) = remainder.emit_to(&options, &mut later, |item, _| onlooker.see(item)) {
        onlooker.cautions.push(format!("the rest of the log cannot be searched for conflicts: {}", error.message()));
    }
    for (name, what) in later.blind_spots {
        onlooker.cautions.push(format!("{name} has {what}, after the range, which can hide conflicts from this list"));
    }
    later.obstacle.map_or(Ok(()), Err)
}

fn describe_conflicts(body: &mut Body, conflicts: &Conflicts) -> Result<Vec<String>> {
    let mut described = BTreeMap::new();
    if conflicts.changes.count > 0 {
        body.each_line(|line| {
            if let Some((change, later)) = line.change.and_then(|change| conflicts.examples.get_key_value(&change)) {
                let row = String::from_utf8_lossy(line.row);
                described.insert(change, format!("{} is in conflict with the change at {later}", row.trim_end()));
            }
            Ok(())
        })?;
    }
    Ok(described.into_values().collect())
}
