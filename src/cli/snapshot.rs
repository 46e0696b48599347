//! `binferry snapshot`. It takes no lock, so it works beside a running poller.

use serde_json::{Value, json};

use super::arguments::SnapshotArguments;
use crate::base::error::{Error, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::pipeline::load::{Preflight, Trial};
use crate::run::config::{read_options, state_store};
use crate::schema::Schema;
use crate::schema::sql::{TableName, same_name};
use crate::state::loads::{Loads, Outcome, Request, RequestId};
use crate::state::{Checkpoint, Requests};

pub fn snapshot(pairs: &Pairs, arguments: SnapshotArguments) -> Result<()> {
    let store = state_store(pairs)?;
    let requests = Requests::of(&store);
    // A request's file goes only after its end is saved, so in this order none is missed.
    let waiting = requests.list()?;
    let checkpoint = Checkpoint::load(&*store)?;
    let has_state = checkpoint.is_some();
    let saved = checkpoint.unwrap_or_default().progress.loads;
    if arguments.list {
        return list(&waiting, &saved, arguments.output.json);
    } else if let Some(chosen) = &arguments.cancel {
        return cancel(chosen, &requests, &waiting, &saved);
    }
    let request = |text: &String| {
        Ok(Request { condition: arguments.condition.clone(), ..Request::new(RequestId::Initial, table_name(text)?) })
    };
    let wanted = arguments.tables.iter().map(request).collect::<Result<Vec<_>>>()?;
    let trials = try_requests(pairs, &wanted)?;
    if !has_state {
        log::warn!(
            "binferry has not yet run with the state folder {}; if it runs with another, ask again with its working \
             folder, STATE_DIR and CLIENT_ID",
            store.describe_in_full()
        );
    }
    for (request, trial) in wanted.into_iter().zip(trials) {
        let table = request.table.to_string();
        let id = requests.add(request)?.to_string();
        if arguments.output.json {
            say(json!({ "id": id, "table": table }))?;
        } else {
            let cost = trial.cost.map(|cost| format!("; {cost}")).unwrap_or_default();
            say(format!("{id}  {table} is loaded in the next pass on {}{cost}", store.describe()))?;
        }
    }
    Ok(())
}

/// Fails unless all of them can be made.
pub fn try_requests(pairs: &Pairs, requests: &[Request]) -> Result<Vec<Trial>> {
    let options = read_options(pairs)?;
    let schema = Schema::new(options.schema.name_case()?);
    let mut preflight = Preflight::connect(&options, &schema, None)?;
    requests
        .iter()
        .map(|request| preflight.try_request(request)?.ok_or_else(|| Preflight::no_such_table(&request.table)))
        .collect()
}

pub fn table_name(text: &str) -> Result<TableName> {
    TableName::from_typed(text).ok_or_else(|| Error::usage(format!("{text:?} is no table's name; write DB.TABLE")))
}

fn cancel(chosen: &str, requests: &Requests, waiting: &[Request], saved: &Loads) -> Result<()> {
    let table = TableName::from_typed(chosen);
    let is_table = |name: &TableName| {
        table
            .as_ref()
            .is_some_and(|table| same_name(&table.database, &name.database) && same_name(&table.table, &name.table))
    };
    let is_chosen = |request: &&Request| request.id.to_string() == chosen || is_table(&request.table);
    let mut has_found = false;
    for request in
        waiting.iter().filter(is_chosen).filter(|request| !request.skips_initial && saved.end_of(request.id).is_none())
    {
        if let RequestId::File(number) = request.id {
            requests.remove(number)?;
            say(format!("{}  the load of {} is cancelled", request.id, request.table))?;
            has_found = true;
        }
    }
    let initial = saved.active.as_ref().filter(|load| load.request.id == RequestId::Initial);
    if let Some(load) = initial.filter(|load| chosen == "initial" || is_table(&load.table)) {
        requests.add(Request { skips_initial: true, ..Request::new(RequestId::Initial, load.table.clone()) })?;
        return say(format!("the initial load of {} is cancelled", load.table));
    }
    if has_found {
        return Ok(());
    }
    Err(Error::usage(format!(
        "no load of {chosen:?} is under way or was asked for; `binferry snapshot --list` shows them"
    )))
}

fn list(waiting: &[Request], saved: &Loads, as_json: bool) -> Result<()> {
    let row = |request: &Request, table: &TableName, state: &str, rows: u64| json!({ "id": request.id.to_string(), "state": state, "rows": rows, "table": table.to_string(), "where": request.condition });
    let mut loads = Vec::new();
    for ended in &saved.ended {
        let state = match ended.outcome {
            Outcome::Done => "done",
            Outcome::Cancelled => "cancelled",
            Outcome::TableDropped => "dropped",
            Outcome::Failed(_) => "failed",
        };
        let mut load = row(&ended.request, &ended.request.table, state, ended.rows);
        if let Outcome::Failed(reason) = &ended.outcome {
            load["reason"] = json!(reason);
        }
        loads.push(load);
    }
    if let Some(dump) = &saved.dump {
        loads.push(json!({ "id": "dump", "state": "loading", "rows": dump.rows, "table": "*", "where": null }));
    }
    let active_id = saved.active.as_ref().map(|load| load.request.id);
    if let Some(load) = &saved.active {
        let is_cancelled = matches!(load.request.id, RequestId::File(_))
            && waiting.iter().all(|request| Some(request.id) != active_id);
        loads.push(row(&load.request, &load.table, if is_cancelled { "cancelled" } else { "loading" }, load.rows));
    }
    let has_not_begun = |request: &&Request| Some(request.id) != active_id && saved.end_of(request.id).is_none();
    for request in waiting.iter().filter(has_not_begun).filter(|request| !request.skips_initial) {
        loads.push(row(request, &request.table, "waiting", 0));
    }
    if as_json { loads.iter().try_for_each(say) } else { print_lines(&loads) }
}

fn print_lines(loads: &[Value]) -> Result<()> {
    if loads.is_empty() {
        return say("no load is under way or was asked for");
    }
    say(format!("{:14} {:10} {:>12}  TABLE", "ID", "STATE", "ROWS"))?;
    for load in loads {
        let text = |key: &str| load[key].as_str().unwrap_or_default().replace(char::is_control, " ");
        let mut line =
            format!("{:14} {:10} {:>12}  {}", text("id"), text("state"), load["rows"].to_string(), text("table"));
        for (key, lead_in) in [("where", " WHERE "), ("reason", ": ")] {
            if load[key].is_string() {
                line = line + lead_in + &text(key);
            }
        }
        say(line)?;
    }
    Ok(())
}
