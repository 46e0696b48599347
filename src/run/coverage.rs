//! Makes sure that the server logs every change that is wanted.

use crate::base::error::{Error, Remedy, Result};
use crate::input::options::ReadOptions;
use crate::input::source::server::Catalog;
use crate::schema::NameCase;
use crate::schema::sql::TableName;

/// With no server, there is nobody to ask.
pub fn require_whole_log(options: &ReadOptions, name_case: NameCase) -> Result<()> {
    let Some(server) = &options.schema.server else { return Ok(()) };
    let is_wanted = |table: &TableName| options.policy.filter.for_table(table, name_case == NameCase::Folded).is_some();
    for omission in Catalog::with(server, |catalog| catalog.omissions(is_wanted))? {
        let token = format!("unlogged@{}", omission.setting);
        if !options.reader.accepted_gaps.contains(&token) {
            let problem = format!("the database server {} {}", server.address(), omission.problem);
            return Err(Error::usage(problem).with_remedy(Remedy::LogAllChanges { token }));
        }
    }
    Ok(())
}
