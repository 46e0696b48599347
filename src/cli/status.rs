//! `binferry status`. It takes no lock, so it works beside a running poller.

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::binlog::position::{Position, local_time};
use crate::input::source::Backlog;
use crate::run::config::{NamedPairs, is_copy, source_settings, state_store};
use crate::run::copy_command::CopyCommand;
use crate::run::outcomes;
use crate::state::Checkpoint;
use crate::tables::ledger::{Ledger, TableRecord};

pub fn status(pairs: &Pairs, as_json: bool) -> Result<()> {
    show(pairs, None, as_json)
}

pub fn status_of_all(pipelines: &[NamedPairs], as_json: bool) -> Result<()> {
    outcomes::for_each(pipelines, |pipeline| show(&pipeline.pairs, Some(&pipeline.name), as_json))
}

/// The state is shown even if the source cannot be reached. The command then fails after it.
fn show(pairs: &Pairs, pipeline: Option<&str>, as_json: bool) -> Result<()> {
    let store = state_store(pairs)?;
    let saved = Checkpoint::load(&*store)?.unwrap_or_default();
    let bookmark = &saved.progress.bookmark;
    let mut facts = json!({
        "state": store.describe(),
        "position": bookmark.position.as_ref().map(ToString::to_string),
        "gtids": bookmark.gtids.to_string(),
        "awaited_start": saved.progress.awaited_start().map(ToString::to_string),
        "delivered": saved.delivered.count,
        "last_change": saved.delivered.event_time.map(local_time),
        "prepared_xa": saved.prepared_count(),
        "backlog_bytes": null,
        "backlog_files": null,
    });
    let backlog = measure_backlog(pairs, bookmark.position.as_ref());
    if let Ok(backlog) = &backlog {
        // Without the saved file, as after RESET MASTER, all that is there is unread.
        let read_to =
            bookmark.position.as_ref().filter(|position| backlog.files.iter().any(|file| file.log == position.log));
        facts["backlog_bytes"] = json!(backlog.bytes_past(read_to));
        facts["backlog_files"] = json!(backlog.files.iter().filter(|file| file.bytes_past(read_to) > 0).count());
    }
    if let (Some(name), Some(facts)) = (pipeline, facts.as_object_mut()) {
        facts.shift_insert(0, "pipeline".into(), name.into());
    }
    let tables = saved.delivered.stamp().filter(|_| is_copy(pairs)).map(|_| copied_tables(pairs)).transpose();
    let records = tables.iter().flatten().flatten();
    if as_json {
        let entry = |record: &TableRecord| {
            let reason = Some(&record.obstacle).filter(|obstacle| !obstacle.is_empty());
            json!({ "table": record.name.to_string(), "state": record.state.name(), "reason": reason })
        };
        if let Ok(Some(_)) = &tables {
            facts["tables"] = records.map(entry).collect();
        }
        say(&facts)?;
    } else {
        print_lines(&facts)?;
        for TableRecord { name, state, obstacle, .. } in records {
            say(format!("{:14} {name}{}{obstacle}", state.name(), if obstacle.is_empty() { "" } else { ": " }))?;
        }
    }
    backlog.map(drop).and(tables.map(drop))
}

fn copied_tables(pairs: &Pairs) -> Result<Vec<TableRecord>> {
    let command = CopyCommand::new(pairs)?;
    let mut target = command.context.connect()?;
    if Ledger::exists(&mut *target)? {
        Ledger::new(&command.context.config.client).records(&mut *target)
    } else {
        Ok(Vec::new())
    }
}

fn measure_backlog(pairs: &Pairs, position: Option<&Position>) -> Result<Backlog> {
    let mut source = source_settings(pairs)?.open();
    let saved_log = position.map(|position| &position.log);
    let listing = source.list(saved_log)?;
    if let Some(log) = saved_log.filter(|log| !listing.logs.contains(log)) {
        log::warn!("{log} is not in the source any more");
    }
    Backlog::measure(&mut *source, &listing, position)
}

fn print_lines(facts: &Value) -> Result<()> {
    for (name, value) in facts.as_object().into_iter().flatten() {
        let shown = match value {
            Value::String(text) if !text.is_empty() => text.clone(),
            Value::Number(number) => number.to_string(),
            _ if name.starts_with("backlog") => "unknown".into(),
            _ => "none".into(),
        };
        say(format!("{:14} {shown}", name.replace('_', " ")))?;
    }
    Ok(())
}
