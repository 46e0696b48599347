//! What the loads that are due would meet.

use crate::base::error::Result;
use crate::input::options::ReadOptions;
use crate::pipeline::driver::Beginning;
use crate::pipeline::load::{FirstLoad, Preflight};
use crate::run::dry_run::DryRun;
use crate::run::poller::Schedule;
use crate::state::loads::{Request, RequestId};
use crate::state::{Requests, SharedStore};

/// `None` if no load is due. What a load costs beyond its reads is added to `costs`.
pub fn examine(
    schedule: &Schedule,
    options: &ReadOptions,
    store: &SharedStore,
    beginning: &Beginning,
    dry_run: &DryRun,
    costs: &mut Vec<String>,
) -> Result<Option<String>> {
    let mut facts = Vec::new();
    let mut schema = crate::schema::SchemaHistory::new((*dry_run.schema).clone());
    if let Some(dump) = &beginning.dump {
        facts.push(format!("the dump is whole, with {} tables", dump.schema.tables().count()));
        dump.whole_tables().for_each(|name| schema.set_complete(name, true));
    }
    let mut requests = Requests::of(store).list()?;
    requests.retain(|request| !request.skips_initial);
    let loads_all = schedule.loads.snapshot == FirstLoad::Initial;
    if loads_all || !requests.is_empty() {
        let mut preflight = Preflight::connect(options, schema.schema(), dry_run.server_id)?;
        if loads_all {
            requests.extend(
                preflight.incomplete_tables()?.into_iter().map(|table| Request::new(RequestId::Initial, table)),
            );
        }
        let mut trials = Vec::new();
        for request in &requests {
            let Some(trial) = preflight.try_request(request)? else {
                if request.id == RequestId::Initial {
                    continue;
                }
                return Err(Preflight::no_such_table(&request.table));
            };
            costs.extend(trial.cost.map(|cost| format!("{}: {cost}", request.table)));
            trials.push(trial);
        }
        let rows: u64 = trials.iter().map(|trial| trial.estimated_rows).sum();
        facts.push(format!(
            "{} to load, with about {rows} rows",
            if trials.len() == 1 { "1 table".into() } else { format!("{} tables", trials.len()) }
        ));
    }
    Ok((!facts.is_empty()).then(|| facts.join("; ")))
}
