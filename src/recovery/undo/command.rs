//! Reads the range and what follows it, and prints the script.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use super::cascades::{Consequences, descendants, family};
use super::checks::checks;
use super::choices::UndoChoices;
use super::conflicts::Conflicts;
use super::foreign_keys::PresentKeys;
use super::head::{Findings, events_of, listed};
use super::later::LaterChanges;
use super::reverser::{Reverser, Script};
use super::script::{Body, SAVE_SESSION};
use super::survey::{Covered, Survey};
use super::tables::UndoneTable;
use crate::base::error::{Error, Result};
use crate::binlog::value::Scratch;
use crate::change::filter::Filter;
use crate::change::{Policy, Statements, TablePlan};
use crate::input::options::ReadOptions;
use crate::pipeline::driver::{LogRange, Remainder};
use crate::pipeline::progress::LogBar;
use crate::pipeline::scan::ScanItem;
use crate::recovery::sql_text::{PREAMBLE, foreign_key_setting};
use crate::schema::Printer;
use crate::schema::layout::RowLayout;
use crate::schema::sql::TableName;
use crate::schema::sql::ddl::{Trigger, TriggerDdl};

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

pub fn undo(mut options: ReadOptions, log_range: LogRange, choices: &UndoChoices) -> Result<()> {
    let policy = Arc::make_mut(&mut options.policy);
    policy.publishes_ddl = true;
    policy.skips_truncate = false;
    policy.statements = Statements::Publish;
    policy.requires_certainty = true;
    options.reader.requires_start = true;
    let log_range = LogRange { is_exact: true, ..log_range };

    let bar = LogBar::new(&log_range.sources, false)?;
    let mut onlooker = Onlooker { bar, triggers: BTreeMap::new(), reached: String::new(), cautions: Vec::new() };
    let mut survey = Survey::new()?;
    let remainder = log_range.emit_to(&options, &mut survey, |item, survey| {
        onlooker.see(item);
        if let Some(chunk) = &item.chunk {
            survey.schema = chunk.schema.clone();
        }
    })?;
    onlooker.cautions = cautions_of_range(&survey, &log_range, &options);
    let (Some(covered), Some(remainder)) = (survey.covered.as_ref().map(describe), remainder) else {
        drop(onlooker.bar);
        return report_nothing_to_undo(&survey, &onlooker.cautions);
    };
    add_child_tables(&mut survey, &options);
    survey.has_histories = remainder.has_histories();
    let keys = read_later_changes(remainder, &options, &mut survey, &mut onlooker)?;
    let mut conflicts = survey.touches.conflicts()?;
    conflicts.join_families(&survey.cascaded, survey.changes);
    // To leave a trigger's table out is the way to leave its work to the trigger.
    let fires_triggers = choices.fires_triggers || !survey.left_out.is_empty();
    let mut script = reverse(&mut survey, &keys, &log_range, &options, choices)?;
    survey.tables.retain(|_, table| !events_of(table).is_empty());

    let Onlooker { bar, triggers, reached, mut cautions } = onlooker;
    drop(bar);
    if !script.lost_children.is_empty() {
        let tables = listed(&script.lost_children);
        cautions.push(format!("rows of {tables} that foreign keys deleted or emptied in cascade do not come back"));
    }
    let findings = Findings {
        covered,
        tables: &survey.tables,
        on_conflict: choices.on_conflict,
        conflict_count: conflicts.changes.count,
        searched_to: reached,
        triggers: &triggers,
        fires_triggers,
        longest_statement: script.body.longest_statement,
        schema: &survey.schema,
        cautions,
    };
    log::info!("{}", findings.summary());
    for caution in findings.all_cautions() {
        log::warn!("{caution}");
    }
    let comments = findings.comments(&describe_conflicts(&mut script.body, &conflicts)?);
    let setting = if script.skips_foreign_keys { foreign_key_setting(true) } else { String::new() };
    let checks = checks(&survey.tables, choices, fires_triggers, conflicts.changes.count > 0);
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout().lock());
    write!(out, "{comments}{SAVE_SESSION}{PREAMBLE}{setting}{checks}").map_err(Error::output)?;
    script.body.print(&conflicts, &script.with_children, choices.on_conflict, &mut out)?;
    out.flush().map_err(Error::output)
}

fn cascading_tables(survey: &Survey) -> impl Iterator<Item = &TableName> {
    survey.tables.iter().filter(|(_, table)| table.hides_cascades).map(|(name, _)| &**name)
}

/// The script may bring back rows of tables that the range reached only in cascade.
fn add_child_tables(survey: &mut Survey, options: &ReadOptions) {
    let schema = &survey.schema;
    let children: Vec<_> = cascading_tables(survey).flat_map(|parent| descendants(parent, schema)).collect();
    for name in children {
        let Some(definition) = schema.table(&name) else { continue };
        let plan = TablePlan::new(name, RowLayout::of_printed(definition, Printer::Select), &options.policy, schema);
        let number = survey.tables.len();
        let table = survey.tables.entry(plan.name.clone()).or_insert_with(|| UndoneTable::new(number, plan.into()));
        table.hides_cascades = true;
    }
}

fn reverse(
    survey: &mut Survey,
    keys: &PresentKeys,
    log_range: &LogRange,
    options: &ReadOptions,
    choices: &UndoChoices,
) -> Result<Script> {
    for (name, table) in &mut survey.tables {
        table.children = keys.of(name).map(|(child, key)| table.child(child, key)).collect();
        if table.hides_cascades && !choices.allows_lost_children {
            table.carrying_keys = keys.carrying(name, table.updated_columns.keys().cloned().collect(), &survey.schema);
        }
    }
    let family = family(cascading_tables(survey), &survey.schema);
    let range = survey.cascading.clone().filter(|_| !family.is_empty());
    if range.is_some() && (log_range.sources.len() > 1 || survey.has_histories) {
        return Err(Error::usage(
            "foreign keys cascade in this range, so its logs must be given as one source, and be those of one server",
        ));
    }
    let consequences = range.map(|range| Consequences::find(family, range, log_range, options)).transpose()?;
    let mut reverser = Reverser {
        choices,
        filter: &options.policy.filter,
        keys,
        consequences: consequences.as_ref(),
        survey,
        script: Script::new()?,
        scratch: Scratch::default(),
    };
    log_range.emit_to(options, &mut reverser, |_, _| {})?;
    reverser.script.end_transaction()?;
    Ok(reverser.script)
}

fn describe(Covered { count, first, last }: &Covered) -> String {
    if *count == 1 { format!("the transaction {first}") } else { format!("{count} transactions, {first} to {last}") }
}

fn cautions_of_range(survey: &Survey, log_range: &LogRange, options: &ReadOptions) -> Vec<String> {
    let not_undone = |(name, position)| format!("the DDL on {name} at {position} is not undone");
    let mut cautions: Vec<_> = survey.altered.iter().map(not_undone).collect();
    if !survey.left_out.is_empty() {
        let tables = listed(&survey.left_out);
        cautions.push(format!("this is only a part of the range: the filters leave out changes of {tables}"));
    }
    if log_range.from.is_none() {
        cautions
            .push("with no --from, the range starts with the oldest log at hand; purged ones are not undone".into());
    }
    if !options.reader.accepted_gaps.is_empty() {
        cautions.push("ACCEPT_GAP is set, so changes in such a gap are neither undone nor seen as conflicts".into());
    }
    cautions
}

fn report_nothing_to_undo(survey: &Survey, cautions: &[String]) -> Result<()> {
    if !survey.left_out.is_empty() {
        return Err(Error::usage(format!(
            "the filters leave out every change of the range, which are of {}; check INCLUDE_TABLES and the other \
             filters, also in .env",
            listed(&survey.left_out)
        )));
    }
    for caution in cautions {
        log::warn!("{caution}");
    }
    log::warn!("the range holds no row changes; note that --from starts after its GTID, and --to ends with its own");
    Ok(())
}

/// Fails if the log cannot be read to its end, as DDL there may have given the names another meaning.
fn read_later_changes(
    remainder: Remainder,
    options: &ReadOptions,
    survey: &mut Survey,
    onlooker: &mut Onlooker,
) -> Result<PresentKeys> {
    let names: Vec<_> = survey.tables.keys().map(Arc::as_ref).collect();
    let filter = Filter::of_tables(&names);
    let policy = Policy { filter, publishes_ddl: true, publishes_removals: true, ..Policy::default() };
    let options = ReadOptions { policy: Arc::new(policy), ..options.clone() };
    let mut keys = PresentKeys::new(remainder.from.schema.clone());
    let mut later = LaterChanges::new(&mut survey.tables, &survey.schema, &mut survey.touches);
    remainder.emit_to(&options, &mut later, |item, _| {
        onlooker.see(item);
        keys.see(item);
    })?;
    for (name, what) in later.blind_spots {
        onlooker.cautions.push(format!("{name} has {what}, after the range, which can hide conflicts from this list"));
    }
    keys.ask_server(&options)?;
    Ok(keys)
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
