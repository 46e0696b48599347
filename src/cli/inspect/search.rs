//! `binferry search`.

use std::sync::Arc;

use super::table::Table;
use crate::base::error::{Error, Result};
use crate::base::output::say;
use crate::base::settings::Pairs;
use crate::change::Operation;
use crate::cli::arguments::{ChangeType, SearchArguments};
use crate::cli::snapshot::table_name;
use crate::input::options::ReadOptions;
use crate::pipeline::message::Batch;
use crate::pipeline::progress::LogBar;
use crate::pipeline::routing::Routing;
use crate::pipeline::workers::BatchConsumer;
use crate::recovery::history::Entry;
use crate::recovery::search::{Question, Search};
use crate::run::config::{inspection_options, worker_pool};
use crate::state::ResumePoint;

struct Printer {
    /// `None` for JSON.
    table: Option<Table>,
    bar: LogBar,
    has_found: bool,
}

impl BatchConsumer for Printer {
    fn batch(&mut self, batch: Batch) -> Result<()> {
        for line in String::from_utf8_lossy(batch.lines(0..batch.len())).lines() {
            self.has_found = true;
            let Some(table) = &mut self.table else {
                say(line)?;
                continue;
            };
            let entry: Entry = serde_json::from_str(line).expect("the search has written it");
            entry.table_rows().iter().try_for_each(|row| table.add(row))?;
        }
        Ok(())
    }

    fn resume_point(&mut self, point: ResumePoint) -> Result<()> {
        point.position().inspect(|position| self.bar.show(&position.log, position.offset));
        Ok(())
    }
}

pub fn search(pairs: &Pairs, arguments: SearchArguments) -> Result<()> {
    let log_range = arguments.range.log_range(pairs)?;
    let operation = |kind: &ChangeType| match kind {
        ChangeType::Insert => Operation::Insert,
        ChangeType::Update => Operation::Update,
        ChangeType::Delete => Operation::Delete,
        ChangeType::Truncate => Operation::Truncate,
        ChangeType::Ddl => Operation::Ddl,
    };
    let search = Search::of(Question {
        text: arguments.text,
        tables: arguments.table.iter().map(|text| table_name(text)).collect::<Result<_>>()?,
        columns: arguments.column,
        operations: arguments.types.iter().map(operation).collect(),
        matches_inside: arguments.contains,
        is_sql: arguments.sql,
    })?;
    let given = inspection_options(pairs)?;
    let options = ReadOptions { policy: Arc::new(search.policy(&given.policy)), leaps_over_filtered: true, ..given };
    let pool = worker_pool(pairs, &options, Box::new(search.clone()), &Routing::None)?;
    let as_json = arguments.output.json;
    let bar = LogBar::new(&log_range.sources, as_json)?;
    let mut printer = Printer { table: (!as_json).then(|| Table::new(false)), bar, has_found: false };
    let outcome = pool.run(|sizer, emit| log_range.scan(&options, sizer, emit).map(drop), &mut printer);
    let Printer { table, has_found, bar } = printer;
    drop(bar);
    table.map_or(Ok(()), |mut table| table.flush()).and(outcome.map_err(Error::from))?;
    if !has_found {
        log::warn!("nothing was found in this part of the log: {}", search.hint());
    }
    Ok(())
}
