//! `binferry maxwell-bootstrap`: puts a request into Maxwell's table, and follows it there.

use std::collections::BTreeMap;
use std::time::Duration;

use super::arguments::BootstrapArguments;
use super::snapshot::try_requests;
use crate::base::error::{Error, Result};
use crate::base::settings::Pairs;
use crate::pipeline::load::BootstrapTable;
use crate::pipeline::metrics::LoadStatus;
use crate::pipeline::progress::Bar;
use crate::run::config::{bootstrap_settings, client_id, options_from_json};
use crate::schema::sql::TableName;
use crate::state::loads::{Request, RequestId};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Maxwell's options from `--env_config` and the flags, of which the flags win.
pub fn options(arguments: &BootstrapArguments) -> Result<BTreeMap<String, String>> {
    let mut options = BTreeMap::new();
    if let Some(name) = &arguments.env_config {
        options = options_from_json(name).map_err(|problem| Error::usage(format!("--{problem}")))?;
    }
    let flags = serde_json::to_value(&arguments.options).expect("the flags are plain text");
    let given = flags.as_object().into_iter().flatten();
    options.extend(given.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))));
    Ok(options)
}

pub fn bootstrap(pairs: &Pairs, arguments: BootstrapArguments) -> Result<()> {
    let settings = bootstrap_settings(pairs, client_id(pairs)?)?
        .ok_or_else(|| Error::usage("give the server with --host, --config or DATABASE_HOST"))?;
    let mut table = BootstrapTable::connect(&settings)?;
    if let Some(id) = arguments.abort {
        table.progress(id)?.ok_or_else(|| no_such_request(id))?;
        return table.remove(id);
    } else if let Some(id) = arguments.monitor {
        return follow(&mut table, id);
    }
    let name = TableName::new(arguments.database.unwrap_or_default(), arguments.table.unwrap_or_default());
    let request = Request {
        condition: arguments.condition,
        comment: arguments.comment,
        ..Request::new(RequestId::Initial, name)
    };
    let trials = try_requests(pairs, std::slice::from_ref(&request))?;
    let id = table.add(&request, trials.iter().map(|trial| trial.estimated_rows).sum())?;
    log::info!(
        "request {id} waits for the binferry with the client id {}; it stays if this command is stopped",
        settings.client_id
    );
    follow(&mut table, id)
}

fn follow(table: &mut BootstrapTable, id: u64) -> Result<()> {
    let mut bar = Bar::new(false);
    loop {
        let progress = table.progress(id)?.ok_or_else(|| no_such_request(id))?;
        if progress.is_complete {
            bar.clear();
            log::info!("request {id} has ended: rows={}", progress.rows);
            return Ok(());
        }
        let estimated_rows = progress.total_rows.max(progress.rows);
        bar.show_load(&LoadStatus {
            name: format!("request {id}"),
            rows: progress.rows,
            estimated_rows,
            ..LoadStatus::default()
        });
        std::thread::sleep(POLL_INTERVAL);
    }
}

fn no_such_request(id: u64) -> Error {
    Error::usage(format!("the bootstrap table has no request {id}"))
}
