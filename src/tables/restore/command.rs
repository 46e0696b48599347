//! The steps of a restore.

use std::collections::HashMap;

use tokio::runtime::Handle;

use super::emulation;
use super::logs::Span;
use super::replay::{self, Session};
use super::request::{Outcome, Request, table_exists};
use super::selection::Selection;
use super::survey::Survey;
use crate::base::error::{Error, Result};
use crate::binlog::position::Bound;
use crate::pipeline::load::DumpFile;
use crate::tables::target::Target;

pub fn restore(request: &Request, runtime: &Handle) -> Result<Outcome> {
    let options = &request.options;
    let connect = || request.target.mysql_server().map(|address| Session::connect(address, request)).transpose();
    // A wrong URL should not wait for the survey, which may outlast the connection.
    let flavour = connect()?.map(|session| session.flavour());
    let name_case = options.schema.name_case()?;
    let dump = request.dump.as_ref().map(|path| DumpFile::survey(path, options, name_case)).transpose()?;
    let span = Span::find(request, dump.as_ref())?;
    let runs_statements = flavour == Some(span.start.flavour()) && options.policy.masks.is_empty();
    let survey = Survey::make(request, span, dump, runs_statements)?;
    if let Some(end) = end_of_tables(request, &survey) {
        drop(survey);
        log::info!("what --table names has been dropped or renamed, so it is restored as it last was, at {end}");
        return restore(&Request { to: Some(end), ..request.clone() }, runtime);
    }
    let selection = Selection::make(request, &survey, runs_statements)?;
    let mut session = connect()?;
    if let Some(session) = &mut session
        && let Some(name) = selection.tables.iter().find(|name| request.place(name) == **name)
        && session.has_written(&survey)?
    {
        return Err(Error::usage(format!(
            "the target is the server that wrote these logs, so {name} needs another name there, as with --rename {0}={0}_restored",
            name.database.escape_debug()
        )));
    }
    if let Some(session) = session.as_mut().filter(|_| runs_statements && survey.schema.folds_case())
        && session.value("SELECT @@lower_case_table_names")? == "0"
    {
        return Err(Error::usage(
            "the source takes table names in any case, and the target would not, so the log's statements could miss \
             their tables; restore into a server with lower_case_table_names=1, or into SQLite",
        ));
    }
    let require_free = |target: &mut dyn Target| require_free_names(request, &selection, target);
    let rows = match session.filter(|_| runs_statements) {
        Some(session) => replay::build(request, &survey, &selection, session, require_free)?,
        None => emulation::build(request, &survey, &selection, runtime, require_free)?,
    };
    let tables = selection.tables.iter().map(|name| request.place(name)).zip(rows).collect();
    Ok(Outcome { tables, last_transaction: survey.last_transaction })
}

/// Where the wanted tables last were, if no end is given and one statement has taken them all away.
fn end_of_tables(request: &Request, survey: &Survey) -> Option<Bound> {
    let inventory = &survey.inventory;
    let mut ends = request.tables.iter().map(|name| inventory.ended.get(&inventory.key(name)));
    let first = ends.next()??;
    // A transaction that is to be skipped may lie past that place.
    let is_open = request.to.is_none() && request.options.skipped.is_empty();
    (is_open && ends.all(|end| end == Some(first))).then(|| first.parse().ok()).flatten()
}

fn require_free_names(request: &Request, selection: &Selection, target: &mut dyn Target) -> Result<()> {
    let mut taken = HashMap::new();
    for name in &selection.tables {
        let place = request.place(name);
        let spelled = target.table_name(&place);
        let key = if target.ignores_case_of_names() { spelled.to_ascii_lowercase() } else { spelled.clone() };
        if let Some(other) = taken.insert(key, name) {
            return Err(Error::usage(format!(
                "{other} and {name} would both be {spelled} on the target; give one another name with --rename"
            )));
        } else if target.describe(&place)?.is_some() {
            return Err(table_exists(&spelled));
        }
    }
    Ok(target.roll_back()?)
}
