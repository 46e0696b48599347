//! Makes sure that the server logs every change that is wanted.

use crate::base::error::{Error, Remedy, Result};
use crate::input::options::ReadOptions;
use crate::input::source::server::Catalog;
use crate::pipeline::metrics::SharedMetrics;
use crate::schema::NameCase;
use crate::schema::sql::TableName;

/// With no server, there is nobody to ask.
pub fn require_whole_log(options: &ReadOptions, name_case: NameCase) -> Result<()> {
    let Some(server) = &options.schema.server else { return Ok(()) };
    let is_wanted = |table: &TableName| options.policy.filter.for_table(table, name_case == NameCase::Folded).is_some();
    let needs_rows = options.policy.addressing.outbox.is_some();
    for omission in Catalog::with(server, |catalog| catalog.omissions(is_wanted, needs_rows))? {
        let token = format!("unlogged@{}", omission.setting);
        if !options.reader.accepted_gaps.contains(&token) {
            let problem = format!("the database server {} {}", server.address(), omission.problem);
            return Err(Error::usage(problem).with_remedy(log_all_changes(&token)));
        }
    }
    Ok(())
}

/// Tells the monitor how long the server keeps its logs. If it does not answer, the last figure stays.
pub fn note_retention(options: &ReadOptions, metrics: &SharedMetrics) {
    if let Some(Ok(retention)) = options.schema.server.as_ref().map(|server| Catalog::with(server, Catalog::retention))
    {
        metrics.lock().retention = retention;
    }
}

/// The server keeps wanted changes out of its log. The token goes on without them.
fn log_all_changes(token: &str) -> Remedy {
    format!(
        "Change that on the server, or leave the tables out with a filter. What it has not logged needs `binferry \
         snapshot`. If no wanted change is affected, set ACCEPT_GAP={token}"
    )
    .into()
}
